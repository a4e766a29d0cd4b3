package standin

import (
	"fmt"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

type poolState struct {
	// config and template are the hashes that the machines are heading for.
	config, template string
	startedAt        time.Time
	rollouts         int
}

// Rollouts counts how often the pool's machines have been given a new target.
func (o *Operator) Rollouts(pool string) int {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.pools[pool] == nil {
		return 0
	}
	return o.pools[pool].rollouts
}

// hashes returns what decides a rollout. ok is false while something is missing.
func (o *Operator) hashes(pool, cluster tree.Map) (config, template string, ok bool) {
	core := o.get(ConfigMaps, o.controlPlane(tree.String(cluster, "metadata", "name")), "ignition-config-worker-ssh")
	spec := cluster["spec"]
	inputs := []any{
		versionOf(pool), core["data"], tree.Get(spec, "pullSecret"), tree.Get(spec, "additionalTrustBundle"),
		tree.Get(spec, "imageContentSources"),
		tree.Get(spec, "configuration", "image"), tree.Get(spec, "configuration", "proxy"),
	}
	for _, entry := range tree.List(pool, "spec", "config") {
		configMap := o.get(ConfigMaps, o.Namespace, tree.String(entry, "name"))
		if configMap == nil {
			return "", "", false
		}
		inputs = append(inputs, tree.String(configMap, "data", "config"))
	}
	platform := tree.Without(tree.Object(pool, "spec", "platform"), "aws", "resourceTags")
	return hash(tree.JSON(inputs)), hash(tree.JSON(platform)), core != nil
}

func (o *Operator) reconcilePool(pool tree.Map) {
	name := tree.String(pool, "metadata", "name")
	cluster := o.get(HostedClusters, o.Namespace, tree.String(pool, "spec", "clusterName"))
	if !o.finalize(NodePools, pool) || cluster == nil {
		return
	}
	imagePath := []string{"spec", "platform", "azure", "image"}
	image := tree.Get(pool, imagePath...)
	if tree.String(image, "type") == "AzureMarketplace" && tree.Get(image, "azureMarketplace", "sku") == nil {
		defaultImage := tree.Map{
			"type":             "AzureMarketplace",
			"azureMarketplace": tree.Map{"publisher": "stand-in", "offer": "os", "sku": "default", "version": "1.0.0"},
		}
		o.save(NodePools, pool, tree.With(pool, defaultImage, imagePath...))
		return
	}
	config, template, complete := o.hashes(pool, cluster)
	state := o.pools[name]
	if state == nil && !complete {
		return
	}
	conditions := map[string]bool{
		"ReconciliationActive": !isPaused(pool),
		"ValidMachineConfig":   complete,
		"Ready":                true,
		"UpdatingVersion":      false,
	}
	if o.failing[name] != "" {
		conditions[o.failing[name]] = false
	}
	working := complete && !isPaused(pool) && o.failing[name] == ""
	if state == nil {
		state = &poolState{config: config, template: template}
		o.pools[name] = state
	} else if working && (config != state.config || template != state.template) {
		state.config, state.template = config, template
		state.startedAt = time.Now()
		state.rollouts++
	}

	replicas := max(tree.Int(pool, "spec", "replicas"), tree.Int(pool, "spec", "autoScaling", "min"))
	updated := replicas
	if o.stalled[name] && !state.startedAt.IsZero() {
		updated = replicas / 2
	} else if o.NodeTime > 0 && !state.startedAt.IsZero() {
		updated = min(replicas, int64(time.Since(state.startedAt)/o.NodeTime))
	}
	if working {
		if !o.reconcileMachines(pool, cluster, state, replicas, updated) {
			return
		}
		completed := tree.With(pool, state.config, "metadata", "annotations", prefix+"nodePoolCurrentConfigVersion")
		completed = tree.With(completed, state.template,
			"metadata", "annotations", prefix+"nodePoolPlatformMachineTemplate")
		if updated == replicas && !tree.Equal(completed, pool) {
			o.save(NodePools, pool, completed)
			return
		}
	}

	// As in HyperShift, a change of the cluster's image or proxy settings sets no condition.
	silent := tree.Get(cluster, "spec", "configuration", "image") != nil
	currentConfig := tree.String(pool, "metadata", "annotations", prefix+"nodePoolCurrentConfigVersion")
	currentTemplate := tree.String(pool, "metadata", "annotations", prefix+"nodePoolPlatformMachineTemplate")
	conditions["UpdatingConfig"] = complete && !silent && config != currentConfig
	conditions["UpdatingPlatformMachineTemplate"] = working && template != currentTemplate
	token := o.get(Secrets, o.controlPlane(tree.String(cluster, "metadata", "name")), "token-"+name+"-"+state.config)
	conditions["ValidGeneratedPayload"] = decode(token, "reason") != "InvalidConfig"
	status := withConditions(pool, conditions)
	if working {
		status = tree.With(status, replicas, "status", "replicas")
		if updated == replicas {
			status = tree.With(status, versionOf(pool), "status", "version")
		}
	}
	o.save(NodePools, pool, status, "status")
}

func (o *Operator) reconcileMachines(pool, cluster tree.Map, state *poolState, replicas, updated int64) bool {
	name, namespace := tree.String(pool, "metadata", "name"), o.controlPlane(tree.String(cluster, "metadata", "name"))
	tokenName := "token-" + name + "-" + state.config
	for _, token := range o.list(Secrets, namespace) {
		if tree.String(token, "metadata", "annotations", prefix+"nodePool") == o.Namespace+"/"+name {
			var expiry any
			if tree.String(token, "metadata", "name") != tokenName {
				expiry = "2100-01-01T00:00:00Z"
			}
			edited := tree.With(token, expiry, "metadata", "annotations", prefix+"ignition-token-expiration-timestamp")
			o.save(Secrets, token, edited)
		}
	}
	// A token gets the hashes of the cluster's own pull secret and trust bundle, once, when it is made.
	newToken := func(token tree.Map) tree.Map {
		pullSecretName := tree.String(cluster, "spec", "pullSecret", "name")
		pullSecret := decode(o.get(Secrets, o.Namespace, pullSecretName), ".dockerconfigjson")
		bundleName := tree.String(cluster, "spec", "additionalTrustBundle", "name")
		bundle := tree.String(o.get(ConfigMaps, o.Namespace, bundleName), "data", "ca-bundle.crt")
		annotations := tree.Map{prefix + "ignition-config": "true", prefix + "nodePool": o.Namespace + "/" + name}
		token = tree.With(token, annotations, "metadata", "annotations")
		return tree.With(token, tree.Map{
			"token":                        encode(tokenName),
			"pull-secret-hash":             encode(hash([]byte(pullSecret))),
			"additional-trust-bundle-hash": encode(hash(bundle)),
		}, "data")
	}
	if o.get(Secrets, namespace, tokenName) == nil && !o.ensure(Secrets, "Secret", namespace, tokenName, newToken) {
		return false
	}
	if o.Machines && !o.replaceMachines(namespace, name, hash(state.config+state.template), replicas, updated) {
		return false
	}
	return o.ensure(MachineDeployments, "MachineDeployment", namespace, name, func(machines tree.Map) tree.Map {
		machines = tree.With(machines, tree.Map{"replicas": replicas, "template": tree.Map{"spec": tree.Map{
			"bootstrap":         tree.Map{"dataSecretName": "user-data-" + name + "-" + state.config},
			"infrastructureRef": tree.Map{"name": state.template},
		}}}, "spec")
		// Without a status subresource every write bumps the generation, so the observed one is set beyond reach.
		status := tree.Map{
			"replicas": replicas, "updatedReplicas": updated, "availableReplicas": replicas,
			"observedGeneration": int64(1 << 30),
		}
		return tree.With(machines, status, "status")
	})
}

// replaceMachines gives each of a pool's slots below updated a Machine made from the given target. It deletes
// the older Machines in those slots, and any beyond the pool's replicas.
func (o *Operator) replaceMachines(namespace, pool, target string, replicas, updated int64) bool {
	owner := o.Namespace + "/" + pool
	name := func(slot int64) string { return fmt.Sprintf("%s-%s-%d", pool, target, slot) }
	for slot := range updated {
		if !o.ensure(Machines, "Machine", namespace, name(slot), func(machine tree.Map) tree.Map {
			machine = tree.With(machine, owner, "metadata", "annotations", prefix+"nodePool")
			return tree.With(machine, slot, "spec", "slot")
		}) {
			return false
		}
	}
	for _, machine := range o.list(Machines, namespace) {
		slot, existing := tree.Int(machine, "spec", "slot"), tree.String(machine, "metadata", "name")
		inPool := tree.String(machine, "metadata", "annotations", prefix+"nodePool") == owner
		replaced := slot < updated && existing != name(slot)
		stillWanted := slot < replicas && !replaced
		if !inPool || stillWanted {
			continue
		}
		if !o.remove(Machines, namespace, existing) {
			return false
		}
	}
	return true
}
