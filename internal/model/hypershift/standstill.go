package hypershift

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// IsPaused reports whether a pause keeps the pool from rolling.
// A paused cluster pauses Cluster API, which in-place updates do not go through.
func (p Pool) IsPaused(now time.Time) bool {
	pausedByCluster := IsPaused(p.Cluster, now) && !UpdatesInPlace(p.NodePool)
	return pausedByCluster || IsPaused(p.NodePool, now)
}

// IsPausedForGood reports whether a HostedCluster or NodePool has a pause that does not end by itself.
func IsPausedForGood(object tree.Map) bool {
	until := tree.String(object, "spec", "pausedUntil")
	if until == "" {
		return false
	}
	isPaused, _ := strconv.ParseBool(until) // As HyperShift reads it.
	return isPaused
}

// ConfigTexts returns the texts behind the pool's spec.config. complete is false if one of them cannot be read.
func (p Pool) ConfigTexts() (texts []string, complete bool) {
	complete = true
	for _, name := range ConfigNames(p.NodePool, "config") {
		source := p.Source(ConfigMap, name)
		text, _ := Value(source, ConfigKey)
		texts = append(texts, text)
		complete = complete && source != nil && !IsCiphertext(text) && !isUnknown(text)
	}
	return texts, complete
}

// Stalls reports whether the operator is expected to refuse the pool's spec or configuration, and so to roll nothing.
func (p Pool) Stalls() bool {
	texts, complete := p.ConfigTexts()
	for _, text := range texts {
		if complete && slices.ContainsFunc(ParseConfig(text), func(d Document) bool { return d.Err != nil }) {
			return true
		}
	}
	return len(p.ConfigFaults())+len(SpecFaults(p.NodePool, nil))+len(ClusterFaults(p.Cluster)) > 0
}

// RefusesRelease reports whether the operator says that the pool's release is invalid.
func RefusesRelease(pool tree.Map) bool {
	return ConditionOf(pool, "ValidReleaseImage").Status == "False"
}

// NeverCameUp reports whether the operator knows the pool and has never finished building it.
func NeverCameUp(pool tree.Map) bool {
	config, _ := CompletedHashes(pool)
	return HasOperator(pool) && config == "" && tree.Get(pool, "status", "version") == nil
}

// IsBeingDeleted reports whether someone has deleted the object, and only its finalizers keep it.
func IsBeingDeleted(object tree.Map) bool {
	return tree.Get(object, "metadata", "deletionTimestamp") != nil
}

// Forever is the end of a pause that does not end by itself.
var Forever = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// RestsUntil returns when the pool starts to roll out its spec if nobody acts. It is the zero time if it does now.
func (p Pool) RestsUntil(now time.Time) time.Time {
	if WaitsForDeletion(p.NodePool) {
		return Forever
	}
	until := pausedUntil(p.NodePool, now)
	if byCluster := pausedUntil(p.Cluster, now); byCluster.After(until) && !UpdatesInPlace(p.NodePool) {
		return byCluster
	}
	return until
}

func pausedUntil(object tree.Map, now time.Time) time.Time {
	if IsPausedForGood(object) {
		return Forever
	}
	if !IsPaused(object, now) {
		return time.Time{}
	}
	until, _ := time.Parse(time.RFC3339, tree.String(object, "spec", "pausedUntil")) // IsPaused has parsed it.
	return until
}

// IsStalled reports whether the operator is known to roll nothing of the pool's spec: a ConfigMap is missing, or it
// has confirmed what Stalls expects. The expectation alone is no proof, since a newer operator may accept more.
func (p Pool) IsStalled() bool {
	isMissing := func(name string) bool { return p.Source(ConfigMap, name) == nil }
	return slices.ContainsFunc(ConfigNames(p.NodePool, "config"), isMissing) || ReportsInvalid(p.NodePool) && p.Stalls()
}

// ReportsInvalid reports whether the operator says that it cannot use the pool's spec or configuration.
func ReportsInvalid(pool tree.Map) bool {
	return slices.ContainsFunc(tree.List(pool, "status", "conditions"), func(condition any) bool {
		name := tree.String(condition, "type")
		isValidation := strings.HasPrefix(name, "Valid") || name == "UpdateManagementEnabled"
		return isValidation && tree.String(condition, "status") == "False"
	})
}

// MayLag reports whether the pool's nodes may have been built from other inputs than its present ones.
func (p Pool) MayLag(now time.Time) bool {
	return !p.RestsUntil(now).IsZero() || RefusesRelease(p.NodePool) || p.IsStalled()
}

// PresentSize returns how many nodes the pool has: the running count if that is known, or else the range in its spec.
func (p Pool) PresentSize(running int, known bool, now time.Time) (least, most int) {
	least, most = Size(p.NodePool)
	// The count of a stalled or paused pool stands still, while machines that it had already go on to boot.
	machines := ConditionOf(p.NodePool, "AllMachinesReady")
	isPausedWithMachines := IsPaused(p.NodePool, now) && machines.Reason != "NotFound"
	mayHaveBooted := running == 0 && machines.Type != "" && (p.IsStalled() || isPausedWithMachines)
	switch {
	case running == 0 && NeverCameUp(p.NodePool) && !mayHaveBooted:
		return 0, 0 // There is nothing to drain.
	case known && running > most && p.IsPaused(now):
		return running, running // A paused pool does not scale down.
	case known && (running > 0 || least == 0):
		return min(running, most), min(running, most)
	}
	// A pool that has lost its nodes reports none, yet has machines to replace.
	return least, most
}

// HasNodes reports whether the pool has nodes that HyperShift could replace or reboot.
func (p Pool) HasNodes(now time.Time) bool {
	running, known := RunningNodes(p.NodePool)
	_, most := p.PresentSize(running, known, now)
	return HasMachines(p.NodePool) && most > 0
}

// IsRollingOut reports whether the operator says that it is bringing the pool's nodes up to its present spec.
func IsRollingOut(pool tree.Map) bool {
	return slices.ContainsFunc(tree.List(pool, "status", "conditions"), func(condition any) bool {
		return tree.String(condition, "status") == "True" &&
			slices.Contains(updatingConditions, tree.String(condition, "type")) &&
			tree.Int(condition, "observedGeneration") >= tree.Int(pool, "metadata", "generation")
	})
}

// CanRollUnseen reports whether the pool has a rollout input that moves none of the operator's hashes: its zone.
func CanRollUnseen(pool tree.Map) bool {
	return templateRules[Platform(pool)].failureDomain != "" && !UpdatesInPlace(pool)
}

// MayHaveOldMachines reports whether the pool's status leaves room for a rollout that is not over.
// A stall hides one, since the operator then reports on the last spec that it accepted.
func MayHaveOldMachines(pool tree.Map) bool {
	return HasUnreadyMachines(pool) || IsUpdating(pool) || ConditionOf(pool, "ValidMachineConfig").Status == "False"
}

// HasUnreadyMachines reports whether some machine is on its way in or out, as in the middle of a rollout.
func HasUnreadyMachines(pool tree.Map) bool {
	return ConditionOf(pool, "AllMachinesReady").Status == "False"
}
