package sim

import (
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// This file is the model of a NodePool: what its machines are made from, what holds them, and what it reports.

// The inputs that a machine is made from.
const (
	releaseInput = iota
	nodeConfigInput
	sshKeyInput
	pullSecretNameInput
	// instanceTypeInput is the one that belongs to the machine template. It does not roll an InPlace pool.
	instanceTypeInput
	inputCount
)

var inputNames = [inputCount]string{"release", "node configuration", "SSH key", "pull secret name", "instance type"}

type inputs [inputCount]string

func (i inputs) configHash() string   { return hashOf(i[:instanceTypeInput]) }
func (i inputs) templateHash() string { return hashOf(i[instanceTypeInput:]) }

func (i inputs) sameConfig(other inputs) bool {
	return slices.Equal(i[:instanceTypeInput], other[:instanceTypeInput])
}

func hashOf(values []string) string {
	hash := fnv.New32()
	for _, value := range values {
		hash.Write([]byte(value + "\n"))
	}
	return fmt.Sprintf("%08x", hash.Sum32())
}

// demand is what the live objects ask of a pool.
type demand struct {
	inputs
	replicas int
	inPlace  bool
	// pause and clusterPause are the values of pausedUntil. A cluster's pause does not stop an InPlace pool.
	pause, clusterPause string
	onDelete            bool
	// stalled is set while something that the pool names is missing.
	stalled bool
}

func demandOn(live objects, pool ref) demand {
	spec := tree.Object(live[pool], "spec")
	cluster := tree.Object(live[ref{hostedCluster, tree.String(spec, "clusterName")}], "spec")
	d := demand{
		replicas: int(tree.Int(spec, "replicas")), pause: tree.String(spec, "pausedUntil"),
		inPlace: tree.String(spec, "management", "upgradeType") == "InPlace", stalled: cluster == nil,
	}
	read := func(kind, name string) string {
		if name == "" {
			return ""
		}
		content := live.contentOf(ref{kind, name})
		d.stalled = d.stalled || content == ""
		return content
	}
	d.inputs[releaseInput] = tree.String(spec, "release", "image")
	d.inputs[nodeConfigInput] = read(configMap, tree.String(spec, "config", "[0]", "name"))
	d.inputs[sshKeyInput] = read(secret, tree.String(cluster, "sshKey", "name"))
	d.inputs[pullSecretNameInput] = tree.String(cluster, "pullSecret", "name")
	read(secret, d.inputs[pullSecretNameInput])
	if !d.inPlace {
		d.inputs[instanceTypeInput] = tree.String(spec, "platform", "aws", "instanceType")
		d.clusterPause = tree.String(cluster, "pausedUntil")
		d.onDelete = tree.String(spec, "management", "replace", "strategy") == "OnDelete"
	}
	return d
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// endOfPause returns when a pausedUntil ends, which is the zero time for one that pauses nothing.
func endOfPause(pausedUntil string) time.Time {
	switch pausedUntil {
	case "":
		return time.Time{}
	case "true":
		return endOfTime
	}
	end, _ := time.Parse(time.RFC3339, pausedUntil)
	return end
}

// heldUntil returns the time from which the pool's machines may move. It is never before now.
func (d demand) heldUntil(now time.Time) time.Time {
	if d.onDelete || d.stalled {
		return endOfTime
	}
	ends := []time.Time{now, endOfPause(d.pause), endOfPause(d.clusterPause)}
	return slices.MaxFunc(ends, time.Time.Compare)
}

func (d demand) isHeld(now time.Time) bool { return d.heldUntil(now).After(now) }

// pool is what the operator knows of a NodePool. It is copied by value, and its slice is never edited.
type pool struct {
	// machines holds what each machine was made from, and target is what they are heading for.
	machines []inputs
	target   inputs
	// completed is the last target that all the machines reached.
	completed inputs
	// jam is set while no machine of the present target comes up.
	jam jam
	// reported is what the pool's status says.
	reported report
}

type jam struct {
	since time.Time
	// silent is set if no condition tells.
	silent bool
}

// countMadeFrom counts the machines that were made from the inputs.
func (p pool) countMadeFrom(wanted inputs) int {
	count := 0
	for _, machine := range p.machines {
		if machine == wanted {
			count++
		}
	}
	return count
}

func (p pool) lacks(wanted inputs) bool { return p.countMadeFrom(wanted) < len(p.machines) }

// reconciled returns the pool once it has taken up a demand, and has replaced up to the given number of machines.
func (p pool) reconciled(d demand, replace int, now time.Time) pool {
	isNew := len(p.machines) == 0
	if d.stalled || endOfPause(d.pause).After(now) || endOfPause(d.clusterPause).After(now) {
		return p
	}
	if p.target != d.inputs && (isNew || !d.onDelete) {
		p.target, p.jam = d.inputs, jam{}
	}
	p.machines = slices.Clone(p.machines[:min(len(p.machines), d.replicas)])
	for len(p.machines) < d.replicas {
		p.machines = append(p.machines, p.target)
	}
	for i, machine := range p.machines {
		if machine != p.target && replace > 0 && !d.onDelete && p.jam.since.IsZero() {
			p.machines[i] = p.target
			replace--
		}
	}
	if !p.lacks(p.target) {
		p.completed, p.jam = p.target, jam{}
	}
	return p
}

// report is all that a pool's status, annotations and MachineDeployment tell.
type report struct {
	generation                       int64
	updatingConfig, updatingTemplate bool
	paused, stalled, inMotion        bool
	// failingSince is when the pool stalled or jammed.
	failingSince      time.Time
	replicas, updated int
	target, completed inputs
}

func (p pool) report(d demand, generation int64, now time.Time) report {
	heading := d.inputs
	if d.stalled {
		heading = p.target
	}
	r := report{
		generation: generation, paused: endOfPause(d.pause).After(now), stalled: d.stalled,
		updatingConfig:   !heading.sameConfig(p.completed),
		updatingTemplate: heading[instanceTypeInput] != p.completed[instanceTypeInput],
		inMotion:         p.lacks(p.target) && !d.isHeld(now),
		replicas:         len(p.machines), updated: p.countMadeFrom(p.target), target: p.target, completed: p.completed,
	}
	switch {
	case d.stalled && p.reported.stalled:
		r.failingSince = p.reported.failingSince
	case d.stalled:
		r.failingSince = now
	case !p.jam.silent:
		r.failingSince = p.jam.since
	}
	return r
}

func (r report) status() tree.Map {
	conditions := []any{
		condition("UpdatingConfig", r.updatingConfig, r.generation),
		condition("UpdatingPlatformMachineTemplate", r.updatingTemplate, r.generation),
		condition("ReconciliationActive", !r.paused, r.generation),
		condition("AllMachinesReady", !r.inMotion, r.generation),
	}
	validConfig := condition("ValidMachineConfig", !r.stalled, r.generation)
	conditions = append(conditions, validConfig)
	if r.stalled {
		validConfig["lastTransitionTime"] = r.failingSince.Format(time.RFC3339)
	} else if !r.failingSince.IsZero() {
		payload := condition("ValidGeneratedPayload", false, r.generation)
		payload["lastTransitionTime"] = r.failingSince.Format(time.RFC3339)
		conditions = append(conditions, payload)
	}
	status := tree.Map{"replicas": int64(r.replicas), "conditions": conditions}
	if r.replicas > 0 {
		status["version"] = versionOfImage(r.completed[releaseInput])
	}
	return status
}

const operatorPrefix = "hypershift.openshift.io/"

// completedHashes returns the annotations that advance when a rollout ends.
func (r report) completedHashes() tree.Map {
	return tree.Map{
		operatorPrefix + "nodePoolCurrentConfigVersion":    r.completed.configHash(),
		operatorPrefix + "nodePoolPlatformMachineTemplate": r.completed.templateHash(),
	}
}

func machinesOf(pool ref, inPlace bool) ref {
	if inPlace {
		return ref{machineSet, pool.name}
	}
	return ref{machineDeployment, pool.name}
}

// machines returns the next content of the pool's MachineDeployment or MachineSet.
func (r report) machines(object ref, old tree.Map) tree.Map {
	metadata, spec := tree.Map{"name": object.name}, tree.Map{"replicas": int64(r.replicas)}
	if object.kind == machineSet {
		metadata["annotations"] = tree.Map{
			operatorPrefix + "nodePoolTargetConfigVersion":  r.target.configHash(),
			operatorPrefix + "nodePoolCurrentConfigVersion": r.completed.configHash(),
		}
	} else {
		userData := "user-data-" + object.name + "-" + r.target.configHash()
		spec["template"] = tree.Map{"spec": tree.Map{
			"bootstrap": tree.Map{"dataSecretName": userData}, "infrastructureRef": tree.Map{"name": r.target.templateHash()},
		}}
	}
	return tree.Map{
		"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": object.kind, "metadata": metadata, "spec": spec,
		"status": tree.Map{
			"replicas": int64(r.replicas), "updatedReplicas": int64(r.updated), "availableReplicas": int64(r.replicas),
			"observedGeneration": tree.Int(old, "metadata", "generation") + 1,
		},
	}
}
