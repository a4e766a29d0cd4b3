package standin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const ignitionReplicas = 2

type ignitionState struct {
	pace *pace
	// payloads holds each pod's cache, by token Secret.
	payloads map[string]map[string]string
	started  int
}

// runIgnitionServer keeps two pods, each of which builds a payload once per token and then serves it from memory.
// A pod is ready before it has built any.
func (o *Operator) runIgnitionServer(namespace string, state *ignitionState) {
	if !state.pace.due() {
		return
	}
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

	for _, pod := range pods {
		name := nameOf(pod)
		if state.payloads[name] == nil {
			state.payloads[name] = map[string]string{}
		}
		switch {
		case isDeleted(pod):
			// A deletion whose client dies half-way leaves the pod terminating, for the kubelet to finish.
			o.remove(Pods, namespace, name)
		case tree.Get(pod, "status", "conditions") == nil:
			ready := []any{tree.Map{"type": "Ready", "status": "True"}}
			o.save(Pods, pod, tree.With(pod, ready, "status", "conditions"), "status")
		default:
			o.buildOnePayload(namespace, state.payloads[name])
		}
	}
}

// buildOnePayload goes through the tokens that a pod has no payload for, until it can build one.
func (o *Operator) buildOnePayload(namespace string, cache map[string]string) {
	pullSecret := decode(o.get(Secrets, namespace, "pull-secret"), ".dockerconfigjson")
	checkedBundle := tree.String(o.get(ConfigMaps, namespace, "user-ca-bundle"), "data", "ca-bundle.crt")
	usedBundle := tree.String(o.get(ConfigMaps, namespace, managedBundle), "data", "ca-bundle.crt")
	configuration := tree.String(o.get(ConfigMaps, namespace, serverConfig), "data", "configuration-hash")
	for _, token := range o.list(Secrets, namespace) {
		if _, cached := cache[nameOf(token)]; cached || annotation(token, "ignition-config") == "" {
			continue
		}
		samePullSecret := decode(token, "pull-secret-hash") == hash([]byte(pullSecret))
		sameBundle := decode(token, "additional-trust-bundle-hash") == hash(checkedBundle)
		sameConfiguration := !o.ConfigurationHash || decode(token, "hc-configuration-hash") == configuration
		if !samePullSecret || !sameBundle || !sameConfiguration || pullSecret == o.Refused {
			o.save(Secrets, token, tree.With(token, encode("InvalidConfig"), "data", "reason"))
		} else if o.save(Secrets, token, tree.With(token, encode("AsExpected"), "data", "reason")) {
			cache[nameOf(token)] = pullSecret + usedBundle
			return
		}
	}
}

// Payloads returns what each ignition-server pod would give a new node of the pool:
// the pull secret and the trust bundle, or "".
func (o *Operator) Payloads(cluster, pool string) []string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.payloads(cluster, pool)
}

func (o *Operator) payloads(cluster, pool string) []string {
	if o.clusters[cluster] == nil || o.pools[pool] == nil || o.pools[pool].token == "" {
		return nil
	}
	caches := o.clusters[cluster].ignition.payloads
	var payloads []string
	for _, pod := range slices.Sorted(maps.Keys(caches)) {
		payloads = append(payloads, caches[pod][o.pools[pool].token])
	}
	return payloads
}

func (o *Operator) serveBooting(pool tree.Map, g *machineGroup) {
	for _, m := range g.machines {
		for _, payload := range o.payloads(tree.String(pool, "spec", "clusterName"), nameOf(pool)) {
			if m.phase == booting && payload != "" && !slices.Contains(m.served, payload) {
				m.served = append(m.served, payload)
			}
		}
	}
}

// BootedWith returns each payload that one of the pool's present machines may have booted from.
func (o *Operator) BootedWith(pool string) []string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	var payloads []string
	for _, m := range o.pools[pool].machines.machines {
		payloads = append(payloads, m.served...)
	}
	slices.Sort(payloads)
	return slices.Compact(payloads)
}

// Restarts counts the ignition-server pods that have had to be replaced.
func (o *Operator) Restarts(cluster string) int {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.clusters[cluster].ignition.started - ignitionReplicas
}
