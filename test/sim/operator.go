package sim

import (
	"maps"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

const (
	operatorManager = "hypershift-operator-manager"
	// kubeconfigSecret is where every hosted cluster's status says that its admin kubeconfig is.
	kubeconfigSecret = "admin-kubeconfig"
)

// operator is the stand-in for HyperShift. It does nothing until it is told to take a step.
type operator struct {
	backend backend
	operatorState
	// retargeted is told when the machines of a pool get a new target, and deleted when the operator deletes a pool.
	retargeted func(name ref, before pool, target inputs)
	deleted    func(ref)
}

// operatorState is what a backup holds of the operator.
type operatorState struct {
	pools    map[ref]pool
	clusters map[ref]controlPlane
}

func (s operatorState) clone() operatorState {
	return operatorState{maps.Clone(s.pools), maps.Clone(s.clusters)}
}

// controlPlane is what a HostedCluster's status says.
type controlPlane struct {
	generation int64
	// installing is the release in the spec, and installed the last one that was completed.
	installing, installed string
	// aesKey is the key that etcd is encrypted with. It follows the spec late.
	aesKey string
}

// The lengths of the operator's steps, in machines of each pool.
const (
	onlyLook    = 0
	allMachines = 100
)

// step reconciles everything. Unless it only looks, it also ends deletions, upgrades and changes of key.
func (o *operator) step(machines int, now time.Time) {
	for _, cluster := range sorted(o.backend.live(), hostedCluster) {
		o.reconcileCluster(cluster, machines > onlyLook)
	}
	for _, name := range sorted(o.backend.live(), nodePool) {
		o.reconcilePool(name, machines, now)
	}
}

func isDeleting(object tree.Map) bool {
	return tree.Get(object, "metadata", "deletionTimestamp") != nil
}

func (o *operator) setFinalizers(object ref, finalizers any) {
	o.backend.patch(object, operatorManager, tree.Map{"metadata": tree.Map{"finalizers": finalizers}})
}

func (o *operator) addFinalizer(object ref) {
	if tree.Get(o.backend.live()[object], "metadata", "finalizers") == nil {
		o.setFinalizers(object, []any{operatorPrefix + "finalizer"})
	}
}

func (o *operator) reconcileCluster(name ref, progress bool) {
	object := o.backend.live()[name]
	if isDeleting(object) {
		o.tearDown(name, progress)
		return
	}
	o.addFinalizer(name)
	old, known := o.clusters[name]
	next := old
	next.generation = tree.Int(object, "metadata", "generation")
	next.installing = tree.String(object, "spec", "release", "image")
	if progress || !known {
		next.installed = next.installing
		next.aesKey = tree.String(object, "spec", "secretEncryption", "aescbc", "activeKey", "name")
	}
	if next != old {
		o.clusters[name] = next
		o.backend.setStatus(name, next.status())
	}
}

// tearDown deletes the pools of a cluster, and lets the cluster go once they have.
func (o *operator) tearDown(cluster ref, progress bool) {
	hasPools := false
	for _, name := range sorted(o.backend.live(), nodePool) {
		if name.cluster() != cluster.name {
			continue
		}
		hasPools = true
		if !isDeleting(o.backend.live()[name]) {
			o.backend.remove(name)
			o.deleted(name)
		}
	}
	if progress && !hasPools {
		delete(o.clusters, cluster)
		o.setFinalizers(cluster, nil)
		o.deleted(cluster)
	}
}

func (c controlPlane) status() tree.Map {
	entry := func(image, state string) any {
		return tree.Map{"image": image, "version": versionOfImage(image), "state": state}
	}
	history := []any{entry(c.installed, "Completed")}
	if c.installing != c.installed {
		history = []any{entry(c.installing, "Partial"), history[0]}
	}
	status := tree.Map{
		"conditions": []any{condition("Available", true, c.generation)},
		"version":    tree.Map{"history": history},
		"kubeconfig": tree.Map{"name": kubeconfigSecret},
	}
	if c.aesKey != "" {
		status = tree.With(status, c.aesKey, "secretEncryption", "activeKey", "aescbc", "secret", "name")
	}
	return status
}

func condition(name string, holds bool, generation int64) tree.Map {
	status := "False"
	if holds {
		status = "True"
	}
	return tree.Map{"type": name, "status": status, "reason": "AsExpected", "observedGeneration": generation}
}

func (o *operator) reconcilePool(name ref, machines int, now time.Time) {
	object, asked := o.backend.live()[name], demandOn(o.backend.live(), name)
	if isDeleting(object) {
		if machines > onlyLook {
			delete(o.pools, name)
			o.backend.remove(machinesOf(name, asked.inPlace))
			o.setFinalizers(name, nil)
			o.deleted(name)
		}
		return
	}
	o.addFinalizer(name)
	old := o.pools[name]
	next := old.reconciled(asked, machines, now)
	if next.target != old.target {
		o.retargeted(name, old, next.target)
	}
	next.reported = next.report(asked, tree.Int(object, "metadata", "generation"), now)
	o.pools[name] = next
	o.publish(name, asked.inPlace, old.reported, next.reported)
}

// publish writes what has changed between two reports.
func (o *operator) publish(name ref, inPlace bool, old, next report) {
	if next.target != old.target || next.replicas != old.replicas || next.updated != old.updated || next.completed != old.completed {
		machines := machinesOf(name, inPlace)
		o.backend.put(machines, next.machines(machines, o.backend.live()[machines]))
	}
	if next.completed != old.completed {
		o.backend.patch(name, operatorManager, tree.Map{"metadata": tree.Map{"annotations": next.completedHashes()}})
	}
	if next != old {
		o.backend.setStatus(name, next.status())
	}
}

// isAtRest reports whether a pool has the machines that it should, and says so.
func (o *operator) isAtRest(name ref, now time.Time) bool {
	object, p, asked := o.backend.live()[name], o.pools[name], demandOn(o.backend.live(), name)
	isCurrent := p.reported == p.report(asked, tree.Int(object, "metadata", "generation"), now)
	return isCurrent && p.completed == asked.inputs && !p.lacks(asked.inputs) && len(p.machines) == asked.replicas
}
