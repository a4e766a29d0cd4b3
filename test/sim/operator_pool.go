package sim

import (
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the model of a NodePool: what its machines are made from, and what holds them.

// The inputs that a machine is made from.
const (
	releaseInput = iota
	nodeConfigInput
	sshKeyInput
	pullSecretNameInput
	// The next two belong to the machine template, and the zone to no hash at all. None rolls an InPlace pool.
	instanceTypeInput
	tagInput
	zoneInput
	inputCount
)

var inputNames = [inputCount]string{
	"release", "node configuration", "SSH key", "pull secret name", "instance type", "tag", "zone",
}

type inputs [inputCount]string

func (i inputs) configHash() string   { return hashOf(i[:instanceTypeInput]) }
func (i inputs) templateHash() string { return hashOf(i[instanceTypeInput:zoneInput]) }

func (i inputs) sameConfig(other inputs) bool {
	return slices.Equal(i[:instanceTypeInput], other[:instanceTypeInput])
}

func (i inputs) sameTemplate(other inputs) bool {
	return slices.Equal(i[instanceTypeInput:zoneInput], other[instanceTypeInput:zoneInput])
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

func (o *operator) demandOn(pool ref) demand {
	live := o.backend.live()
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
		d.inputs[instanceTypeInput] = tree.String(live[pool], instanceTypePath(pool)...)
		d.inputs[zoneInput] = tree.String(live[pool], zonePath...)
		if o.release.hashesTags {
			d.inputs[tagInput] = tree.String(cluster, tagPath[1:]...)
		}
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
	// reported, annotated and counted are what the pool's status, its annotations and Cluster API say.
	reported  report
	annotated inputs
	counted   machineReport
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
	if d.inPlace && p.target == p.completed {
		// The upgrader takes a revert for done at once, and so nothing moves any more.
		p.machines = slices.Repeat([]inputs{p.target}, len(p.machines))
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
