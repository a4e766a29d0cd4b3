package standin

import (
	"fmt"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// The annotations in which the operator keeps the target of a pool's last completed rollout.
const (
	completedPayload  = "nodePoolCurrentConfigVersion"
	completedConfig   = "nodePoolCurrentConfig"
	completedTemplate = "nodePoolPlatformMachineTemplate"
)

// write is one request of a reconcile. It reports whether it went through, or was not needed.
type write func() bool

type poolState struct {
	pace *pace
	// pending holds the writes that are left of the present reconcile.
	pending []write
	// token names the Secret that a new machine boots with.
	token    string
	machines *machineGroup
}

// reconcilePool does the part of the NodePool controller, and runs Cluster API for the pool.
func (o *Operator) reconcilePool(pool tree.Map) {
	name := nameOf(pool)
	if isDeleted(pool) {
		if o.mayGo(pool) && o.removeMachines(pool) && o.removeFinalizer(NodePools, pool) {
			delete(o.pools, name)
		}
		return
	}
	cluster := o.get(HostedClusters, o.Namespace, tree.String(pool, "spec", "clusterName"))
	if !o.ensureFinalizer(NodePools, pool) || cluster == nil {
		return
	}
	if filled := withAzureImage(pool); !tree.Equal(filled, pool) {
		o.save(NodePools, pool, filled)
		return
	}
	if o.pools[name] == nil {
		if _, missing := o.targetOf(pool, cluster); missing != "" {
			return
		}
		o.pools[name] = &poolState{pace: o.newPace("pool", name), machines: o.newMachineGroup(pool)}
	}
	state := o.pools[name]
	o.runClusterAPI(pool, cluster, state.machines)
	if !state.pace.due() {
		return
	}
	if len(state.pending) == 0 {
		state.pending = o.planReconcile(pool, cluster, state)
	}
	// A lag follows each write, in which others see the reconcile half done.
	for before := o.writes; len(state.pending) > 0 && o.writes == before && state.pending[0](); {
		state.pending = state.pending[1:]
	}
}

// planReconcile returns the writes of one reconcile. All rest on the pool as it is now, so the conditions come last
// at the start of a rollout, and take another reconcile at its end.
func (o *Operator) planReconcile(pool, cluster tree.Map, state *poolState) []write {
	wanted, missing := o.targetOf(pool, cluster)
	found := o.validity(pool, missing)
	status := tree.Map{}
	report := o.editPool(pool, func(latest tree.Map) tree.Map {
		for field, value := range status {
			latest = tree.With(latest, value, "status", field)
		}
		return withConditions(latest, tree.Int(pool, "metadata", "generation"), found)
	}, "status")
	if missing != "" {
		return []write{report}
	}

	// A pool of the first release's fixture has only the hash of the whole payload.
	sameConfig := annotation(pool, completedConfig) == wanted.config ||
		annotation(pool, completedPayload) == wanted.payload
	found["UpdatingConfig"] = is(!sameConfig)
	found["UpdatingVersion"] = is(tree.String(pool, "status", "version") != wanted.version)
	token := tokenName(pool, wanted.payload)
	found["ValidGeneratedPayload"] = payloadCondition(o.get(Secrets, o.controlPlane(nameOf(cluster)), token))
	found["AllMachinesReady"], found["AllNodesHealthy"] = state.machines.readiness()
	if failing := o.failing[nameOf(pool)]; failing != "" {
		found[failing] = valid(false, toldToFail)
		return []write{report}
	}
	if isPaused(pool) {
		return []write{func() bool { return o.pauseMachines(pool) }, report}
	}

	found["UpdatingPlatformMachineTemplate"] = is(annotation(pool, completedTemplate) != wanted.template)
	writes := []write{
		func() bool { return o.writeToken(pool, cluster, wanted) },
		func() bool {
			state.token = token
			return o.writeOwner(pool, wanted)
		},
	}
	if owner := o.ownerOf(pool); owner != nil {
		available := olderCount(owner, "availableReplicas")
		status["replicas"] = available
		found["Ready"] = is(available >= tree.Int(owner, "spec", "replicas"))
		if o.isComplete(pool, owner, wanted) {
			status["version"] = wanted.version
			writes = append(writes, o.editPool(pool, func(latest tree.Map) tree.Map {
				latest = withAnnotation(latest, completedPayload, wanted.payload)
				latest = withAnnotation(latest, completedConfig, wanted.config)
				return withAnnotation(latest, completedTemplate, wanted.template)
			}))
		}
	}
	return append(writes, report)
}

// validity returns the conditions that a reconcile sets however early it stops.
func (o *Operator) validity(pool tree.Map, missing string) conditions {
	found := conditions{"ReconciliationActive": is(!isPaused(pool))}
	for _, old := range tree.List(pool, "status", "conditions") {
		if strings.Contains(tree.String(old, "message"), toldToFail) {
			found[tree.String(old, "type")] = is(true)
		}
	}
	found["ValidMachineConfig"] = valid(missing == "", missing)
	return found
}

// editPool returns a write that acts as a patch: it edits the pool as that is by then.
func (o *Operator) editPool(pool tree.Map, edit func(tree.Map) tree.Map, subresources ...string) write {
	return func() bool {
		latest := o.get(NodePools, o.Namespace, nameOf(pool))
		return latest == nil || o.save(NodePools, latest, edit(latest), subresources...)
	}
}

// readiness returns AllMachinesReady and AllNodesHealthy. Both are false for a pool without machines.
func (g *machineGroup) readiness() (machines, nodes condition) {
	unready := func(count int64, reason string) condition {
		if len(g.machines) == 0 {
			return condition{"False", "NotFound", "there is no machine"}
		}
		if count == 0 {
			return is(true)
		}
		return condition{"False", reason, fmt.Sprintf("%d of %d are not ready", count, len(g.machines))}
	}
	inMotion := g.count(func(m *machine) bool { return m.phase == booting || m.phase == draining })
	unhealthy := g.count(func(m *machine) bool { return m.phase != ready })
	return unready(inMotion, "WaitingForInfrastructure"), unready(unhealthy, "NodeConditionsFailed")
}
