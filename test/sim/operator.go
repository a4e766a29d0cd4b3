package sim

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const (
	operatorManager = "hypershift-operator-manager"
	// kubeconfigSecret is where every hosted cluster's status says that its admin kubeconfig is.
	kubeconfigSecret = "admin-kubeconfig"
)

// operator is the stand-in for HyperShift. It does nothing until it is told to take a step.
type operator struct {
	backend backend
	release operatorRelease
	operatorState
	// retargeted is told when the machines of a pool get a new target, and deleted when the operator deletes a pool.
	retargeted func(name ref, before pool, target inputs)
	deleted    func(ref)
}

// operatorRelease is how one release of the operator differs from the others.
type operatorRelease struct {
	name string
	// newestSupported is the OpenShift release by which it tells what it is.
	newestSupported string
	// hashesTags is set if an AWS tag replaces machines.
	hashesTags bool
	// hasOlderClusterAPI is set if MachineDeployments have only their older counts.
	hasOlderClusterAPI bool
}

var operatorReleases = []operatorRelease{
	{name: "main", newestSupported: "5.1"},
	{name: "4.21", newestSupported: "4.21"},
	{name: "4.18", newestSupported: "4.18", hashesTags: true, hasOlderClusterAPI: true},
}

// versionReport is the ConfigMap in which the operator tells its release.
var versionReport = ref{configMap, "supported-versions"}

// become makes it an operator of the given release. No machine may have a tag yet, or that would roll it.
func (o *operator) become(release operatorRelease) {
	o.release = release
	o.backend.put(versionReport, tree.Map{
		"apiVersion": "v1", "kind": configMap,
		"metadata": tree.Map{"name": versionReport.name, "labels": tree.Map{operatorPrefix + "supported-versions": "true"}},
		"data":     tree.Map{"supported-versions": `{"versions":["` + release.newestSupported + `"]}`},
	})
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
	aesKeyHash            [sha256.Size]byte
	installing, installed string
	// aesKey is the key that etcd is encrypted with. It follows the spec late.
	aesKey string
	// degradedSince is set while the cluster is unwell. No upgrade of it ends meanwhile.
	degradedSince time.Time
}

// stride is how far one step of the operator goes, and how much of that it tells.
type stride struct {
	// machines is how many of each pool it replaces.
	machines int
	// stopsAfter, if set, is the last thing that it gets to write about a pool.
	stopsAfter told
	// betweenMachines is set if it ends at a moment when no machine is on its way in or out.
	betweenMachines bool
}

// told lists what the operator writes about a pool, in the order in which it does.
type told int

const (
	everything told = iota
	machineObject
	annotations
)

var (
	onlyLook    = stride{}
	allMachines = stride{machines: 100}
	// strides are the variants of the step "operator".
	strides = []stride{
		onlyLook, {machines: 1}, allMachines,
		{stopsAfter: machineObject}, {machines: 1, betweenMachines: true},
		{machines: 100, stopsAfter: machineObject}, {machines: 100, stopsAfter: annotations},
	}
)

// step reconciles everything. Unless it only looks, it also ends deletions, upgrades and changes of key.
func (o *operator) step(by stride, now time.Time) {
	for _, cluster := range sorted(o.backend.live(), hostedCluster) {
		o.reconcileCluster(cluster, by.machines > 0)
	}
	for _, name := range sorted(o.backend.live(), nodePool) {
		o.reconcilePool(name, by, now)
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
	if progress && next.degradedSince.IsZero() || !known {
		next.installed = next.installing
	}
	if progress || !known {
		next.aesKey = tree.String(object, "spec", "secretEncryption", "aescbc", "activeKey", "name")
		key, _ := base64.StdEncoding.DecodeString(tree.String(o.backend.live()[ref{secret, next.aesKey}], "data", "key"))
		next.aesKeyHash = sha256.Sum256(key)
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
	if !c.degradedSince.IsZero() {
		degraded := tree.With(condition("Degraded", true, c.generation), c.degradedSince.Format(time.RFC3339), "lastTransitionTime")
		status["conditions"] = append(tree.List(status, "conditions"), degraded)
	}
	if c.aesKey != "" {
		status = tree.With(status, c.aesKey, "secretEncryption", "activeKey", "aescbc", "secret", "name")
		status = tree.With(status, hex.EncodeToString(c.aesKeyHash[:]), "secretEncryption", "activeKey", "aescbc", "dataHash")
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

func (o *operator) reconcilePool(name ref, by stride, now time.Time) {
	object, asked := o.backend.live()[name], o.demandOn(name)
	if isDeleting(object) {
		if by.machines > 0 {
			delete(o.pools, name)
			o.backend.remove(machinesOf(name, asked.inPlace))
			o.setFinalizers(name, nil)
			o.deleted(name)
		}
		return
	}
	o.addFinalizer(name)
	old := o.pools[name]
	next := old.reconciled(asked, by.machines, now)
	if next.target != old.target {
		o.retargeted(name, old, next.target)
	}
	truth := next.report(asked, tree.Int(object, "metadata", "generation"), now)
	truth.unready = truth.unready && !by.betweenMachines
	isJustRetargeted := next.target != old.target && by.stopsAfter == machineObject
	next.counted = machineReport{
		target: next.target, completed: next.completed,
		replicas: len(next.machines), updated: next.countMadeFrom(next.target),
		surges: truth.unready && !isJustRetargeted, isStale: isJustRetargeted,
		hasNewerCounts: !o.release.hasOlderClusterAPI,
	}
	if by.stopsAfter != machineObject {
		next.annotated = next.completed
	}
	if by.stopsAfter == everything {
		next.reported = truth
	}
	o.pools[name] = next
	o.publish(name, asked.inPlace, old, next)
}

// publish writes what has changed in what is told of a pool.
func (o *operator) publish(name ref, inPlace bool, old, next pool) {
	if next.counted != old.counted {
		machines := machinesOf(name, inPlace)
		o.backend.put(machines, next.counted.content(machines, o.backend.live()[machines]))
	}
	if next.annotated != old.annotated {
		metadata := tree.Map{"annotations": completedHashes(next.annotated)}
		o.backend.patch(name, operatorManager, tree.Map{"metadata": metadata})
	}
	if next.reported != old.reported {
		o.backend.setStatus(name, next.reported.status())
	}
}

// isAtRest reports whether a pool has the machines that it should, and says so.
func (o *operator) isAtRest(name ref, now time.Time) bool {
	object, p, asked := o.backend.live()[name], o.pools[name], o.demandOn(name)
	isCurrent := p.reported == p.report(asked, tree.Int(object, "metadata", "generation"), now) &&
		p.annotated == p.completed
	return isCurrent && p.completed == asked.inputs && !p.lacks(asked.inputs) && len(p.machines) == asked.replicas
}
