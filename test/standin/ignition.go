package standin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

const ignitionReplicas = 2

// runIgnitionServer keeps two pods, each of which builds a payload once per token and then serves it from memory.
func (o *Operator) runIgnitionServer(cluster string, state *clusterState) {
	namespace := o.controlPlane(cluster)
	pods := o.list(Pods, namespace)
	if len(pods) < ignitionReplicas {
		name := fmt.Sprintf("ignition-server-%d", state.started)
		if o.ensure(Pods, "Pod", namespace, name, func(pod tree.Map) tree.Map {
			pod = tree.With(pod, tree.Map{"app": "ignition-server"}, "metadata", "labels")
			return tree.With(pod, []any{tree.Map{"name": "server", "image": "stand-in"}}, "spec", "containers")
		}) {
			state.started++
		}
	}
	isGone := func(pod string, _ map[string]string) bool { return o.get(Pods, namespace, pod) == nil }
	maps.DeleteFunc(state.payloads, isGone)

	pullSecret := decode(o.get(Secrets, namespace, "pull-secret"), ".dockerconfigjson")
	bundle := tree.String(o.get(ConfigMaps, namespace, "user-ca-bundle"), "data", "ca-bundle.crt")
	for _, pod := range pods {
		name := tree.String(pod, "metadata", "name")
		if tree.Get(pod, "metadata", "deletionTimestamp") != nil {
			// A deletion whose client dies half-way leaves the pod terminating, for the kubelet to finish.
			o.remove(Pods, namespace, name)
			continue
		}
		if tree.Get(pod, "status", "conditions") == nil {
			ready := []any{tree.Map{"type": "Ready", "status": "True"}}
			o.save(Pods, pod, tree.With(pod, ready, "status", "conditions"), "status")
		}
		if state.payloads[name] == nil {
			state.payloads[name] = map[string]string{}
		}
		for _, token := range o.list(Secrets, namespace) {
			tokenName := tree.String(token, "metadata", "name")
			_, cached := state.payloads[name][tokenName]
			isToken := tree.Get(token, "metadata", "annotations", prefix+"ignition-config") != nil
			if cached || !isToken {
				continue
			}
			samePullSecret := decode(token, "pull-secret-hash") == hash([]byte(pullSecret))
			sameBundle := decode(token, "additional-trust-bundle-hash") == hash(bundle)
			if !samePullSecret || !sameBundle {
				o.save(Secrets, token, tree.With(token, encode("InvalidConfig"), "data", "reason"))
			} else if o.save(Secrets, token, tree.With(token, encode("AsExpected"), "data", "reason")) {
				state.payloads[name][tokenName] = pullSecret + bundle
			}
		}
	}
}

// Payloads returns what each ignition-server pod would give a new node of the pool:
// the pull secret and the trust bundle, or "".
func (o *Operator) Payloads(cluster, pool string) []string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.clusters[cluster] == nil || o.pools[pool] == nil {
		return nil
	}
	var payloads []string
	for _, pod := range slices.Sorted(maps.Keys(o.clusters[cluster].payloads)) {
		payloads = append(payloads, o.clusters[cluster].payloads[pod]["token-"+pool+"-"+o.pools[pool].config])
	}
	return payloads
}

// Restarts counts the ignition-server pods that have had to be replaced.
func (o *Operator) Restarts(cluster string) int {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.clusters[cluster].started - ignitionReplicas
}
