package sim

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is what the operator and Cluster API tell of a pool, which is less than the truth and comes late.

// report is all that a pool's status tells.
type report struct {
	generation                       int64
	updatingConfig, updatingTemplate bool
	paused, stalled                  bool
	// inMotion is set while machines are being replaced, and unready if one is on its way in or out just now.
	inMotion, unready bool
	// failingSince is when the pool stalled or jammed.
	failingSince time.Time
	replicas     int
	release      string
}

// showsMotion reports whether the pool is rolling, and its status gives some sign of that. A change of zone, or a
// revert, gives none between two machines.
func (p pool) showsMotion() bool {
	r := p.reported
	return p.lacks(p.target) && r.inMotion && (r.unready || r.updatingConfig || r.updatingTemplate)
}

func (p pool) report(d demand, generation int64, now time.Time) report {
	heading := d.inputs
	if d.stalled {
		heading = p.target
	}
	r := report{
		generation: generation, paused: endOfPause(d.pause).After(now), stalled: d.stalled,
		updatingConfig:   !heading.sameConfig(p.completed),
		updatingTemplate: !heading.sameTemplate(p.completed),
		inMotion:         p.lacks(p.target) && !d.isHeld(now),
		replicas:         len(p.machines), release: p.completed[releaseInput],
	}
	r.unready = r.inMotion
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
		condition("AllMachinesReady", !r.unready, r.generation),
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
		status["version"] = versionOfImage(r.release)
	}
	return status
}

const operatorPrefix = "hypershift.openshift.io/"

// completedHashes returns the annotations that advance when a rollout ends.
func completedHashes(completed inputs) tree.Map {
	return tree.Map{
		operatorPrefix + "nodePoolCurrentConfigVersion":    completed.configHash(),
		operatorPrefix + "nodePoolPlatformMachineTemplate": completed.templateHash(),
	}
}

func machinesOf(pool ref, inPlace bool) ref {
	if inPlace {
		return ref{machineSet, pool.name}
	}
	return ref{machineDeployment, pool.name}
}

// machineReport is all that a pool's MachineDeployment or MachineSet tells.
type machineReport struct {
	target, completed inputs
	replicas, updated int
	// surges is set while there is one machine more than is wanted, which is up to date and has not booted.
	surges bool
	// isStale is set while the newer way of counting has yet to notice a new target.
	isStale bool
	// hasNewerCounts is false for a Cluster API that counts only in the older way.
	hasNewerCounts bool
}

// content returns the next content of the object.
func (r machineReport) content(object ref, old tree.Map) tree.Map {
	// Without a status subresource, every write makes a new generation.
	generation := tree.Int(old, "metadata", "generation") + 1
	metadata, spec := tree.Map{"name": object.name, "generation": generation}, tree.Map{"replicas": int64(r.replicas)}
	if object.kind == machineSet {
		metadata["annotations"] = tree.Map{
			operatorPrefix + "nodePoolTargetConfigVersion":  r.target.configHash(),
			operatorPrefix + "nodePoolCurrentConfigVersion": r.completed.configHash(),
		}
	} else {
		spec["template"] = tree.Map{"spec": tree.Map{
			"bootstrap":         tree.Map{"dataSecretName": "user-data-" + object.name + "-" + r.target.configHash()},
			"infrastructureRef": tree.Map{"name": r.target.templateHash()},
			"failureDomain":     r.target[zoneInput],
		}}
	}
	return tree.Map{
		"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": object.kind, "metadata": metadata, "spec": spec,
		"status": r.status(generation),
	}
}

func (r machineReport) status(generation int64) tree.Map {
	wanted, existing, updated := int64(r.replicas), int64(r.replicas), int64(r.updated)
	if r.surges {
		existing, updated = existing+1, updated+1
	}
	status := tree.Map{
		"observedGeneration": generation, "replicas": existing,
		"deprecated": tree.Map{"v1beta1": tree.Map{"updatedReplicas": updated, "availableReplicas": wanted}},
	}
	if r.isStale {
		updated = wanted
	}
	if r.hasNewerCounts {
		status["upToDateReplicas"], status["availableReplicas"] = updated, wanted
	}
	return status
}
