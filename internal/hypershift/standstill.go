package hypershift

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// IsPaused reports whether a pause keeps the pool from rolling.
// A paused cluster pauses Cluster API, which in-place updates do not go through.
func (p Pool) IsPaused(now time.Time) bool {
	pausedByCluster := IsPaused(p.Cluster, now) && !UpdatesInPlace(p.NodePool)
	return pausedByCluster || IsPaused(p.NodePool, now)
}

// IsPausedForGood reports whether a HostedCluster or NodePool has a pause that does not end by itself.
func IsPausedForGood(object tree.Map) bool {
	return tree.String(object, "spec", "pausedUntil") == "true"
}

// ConfigTexts returns the texts behind the pool's spec.config. complete is false if one of them cannot be read.
func (p Pool) ConfigTexts() (texts []string, complete bool) {
	complete = true
	for _, name := range ConfigNames(p.NodePool, "config") {
		source := p.Source(ConfigMap, name)
		text, _ := Value(source, ConfigKey)
		texts = append(texts, text)
		complete = complete && source != nil && !IsCiphertext(text)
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
