package standin

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the operator's side of the object that owns a pool's machines: a MachineDeployment, or for an InPlace
// pool a MachineSet.

// The annotations through which a MachineSet's nodes are updated in place.
const (
	inPlaceTarget  = "nodePoolTargetConfigVersion"
	inPlaceCurrent = "nodePoolCurrentConfigVersion"
)

var pausedAnnotation = []string{"metadata", "annotations", "cluster.x-k8s.io/paused"}

func isInPlace(pool tree.Map) bool {
	return tree.String(pool, "spec", "management", "upgradeType") == "InPlace"
}

func (o *Operator) ownerKind(pool tree.Map) (resource schema.GroupVersionResource, kind string) {
	if isInPlace(pool) {
		return o.served(MachineSets), "MachineSet"
	}
	return o.served(MachineDeployments), "MachineDeployment"
}

func (o *Operator) machineNamespace(pool tree.Map) string {
	return o.controlPlane(tree.String(pool, "spec", "clusterName"))
}

// ownerOf returns the owner of a pool's machines, or nil.
func (o *Operator) ownerOf(pool tree.Map) tree.Map {
	resource, _ := o.ownerKind(pool)
	return o.get(resource, o.machineNamespace(pool), nameOf(pool))
}

func (o *Operator) writeOwner(pool tree.Map, wanted target) bool {
	resource, kind := o.ownerKind(pool)
	return o.ensure(resource, kind, o.machineNamespace(pool), nameOf(pool), func(owner tree.Map) tree.Map {
		return withTarget(owner, pool, wanted)
	})
}

func withTarget(owner, pool tree.Map, wanted target) tree.Map {
	machine := tree.Map{
		"bootstrap":         tree.Map{"dataSecretName": "user-data-" + nameOf(pool) + "-" + wanted.payload},
		"infrastructureRef": tree.Map{"name": wanted.template},
	}
	if isInPlace(pool) {
		owner = withAnnotation(owner, inPlaceTarget, wanted.payload)
		owner = withDefault(owner, wanted.payload, "metadata", "annotations", prefix+inPlaceCurrent)
	} else if wanted.zone != "" {
		machine["failureDomain"] = wanted.zone
	}
	replicas := tree.Int(pool, "spec", "replicas")
	if scaling := tree.Object(pool, "spec", "autoScaling"); scaling != nil {
		// Between the bounds the autoscaler decides. Scaling from zero is not set up, so one machine stays.
		replicas = min(max(tree.Int(owner, "spec", "replicas"), tree.Int(scaling, "min"), 1), tree.Int(scaling, "max"))
	}
	owner = tree.With(owner, nil, pausedAnnotation...)
	return tree.With(owner, tree.Map{"replicas": replicas, "template": tree.Map{"spec": machine}}, "spec")
}

func (o *Operator) pauseMachines(pool tree.Map) bool {
	resource, _ := o.ownerKind(pool)
	owner := o.ownerOf(pool)
	return owner == nil || o.save(resource, owner, tree.With(owner, "true", pausedAnnotation...))
}

// isComplete reports whether the operator takes the pool's machines to have reached their target.
func (o *Operator) isComplete(pool, owner tree.Map, wanted target) bool {
	if !tree.Equal(withTarget(owner, pool, wanted)["spec"], owner["spec"]) {
		return false
	}
	if isInPlace(pool) {
		return annotation(owner, inPlaceCurrent) == annotation(owner, inPlaceTarget)
	}
	counts := []int64{
		tree.Int(owner, "status", "replicas"),
		olderCount(owner, "updatedReplicas"), olderCount(owner, "availableReplicas"),
	}
	_, newer := countPaths(owner)
	if count, kept := tree.Get(owner, newer.Child(upToDate)...).(int64); kept && o.Release.checksNewerCounts() {
		counts = append(counts, count)
	}
	for _, count := range counts {
		if count != tree.Int(owner, "spec", "replicas") {
			return false
		}
	}
	return isObserved(owner)
}

// removeMachines removes the machines of a deleted pool and their owner, and reports whether they are gone.
func (o *Operator) removeMachines(pool tree.Map) bool {
	if state := o.pools[nameOf(pool)]; state != nil {
		state.machines.machines = nil
		if !o.writeMachines(pool, state.machines) {
			return false
		}
	}
	resource, _ := o.ownerKind(pool)
	return o.remove(resource, o.machineNamespace(pool), nameOf(pool))
}
