package rollout

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

const (
	// failureGrace is how long the operator's validation gets to recover from failing briefly.
	failureGrace = 2 * time.Minute
	// startGrace is how long the operator gets to start a rollout, once its status covers the pool's spec.
	startGrace = 5 * time.Minute
)

func whileRolling(record state.Rollout, seen Observation, now time.Time) (*state.Rollout, Action) {
	if seen.Pool == nil {
		return nil, Nothing
	}
	if hypershift.WaitsForDeletion(seen.Pool) {
		return nil, Abandon
	}
	if record.Braked, record.Stopped = IsBraked(seen.Pool), false; record.Braked {
		return whileBraked(record, seen, now), Nothing
	}
	record.Behind = ""
	record.Stuck = false
	if (hypershift.Pool{NodePool: seen.Pool, Cluster: seen.Cluster}).IsPaused(now) {
		// Time in a pause is not time without progress.
		record.Message, record.ProgressedAt = "the pool is paused", now.Truncate(time.Minute)
		return &record, Nothing
	}

	if seen.Machines != nil {
		machines := hypershift.ReadMachines(seen.Pool, seen.Machines)
		// The count falls as well as rises, and any move is progress.
		if machines.Awaited != "" && !machines.Stale && machines.Updated != record.Updated {
			record.Updated, record.ProgressedAt = machines.Updated, now
		}
		record.SeenReplacing = record.SeenReplacing || machines.Replacing
	}
	awaited := whatIsAwaited(seen)
	// Where one rollout has taken over from another, the hashes may have moved for the other change alone.
	mayLackCore := record.FollowsCoreChange || record.CoreChanges > 0 && (record.Before != "" || hashesUnmoved(record, seen.Pool))
	if why := hypershift.CopyObstacle(seen.Cluster, now); awaited == "" && why != "" && mayLackCore {
		if hypershift.IsPaused(seen.Cluster, now) {
			record.ProgressedAt = now.Truncate(time.Minute) // A pool that updates in place goes on in that pause.
		}
		awaited = "the control plane may lack the new SSH key or mirrors; " + why
	}
	if awaited == "" {
		// The end that the operator reports may be that of a rollout which this one took over from, or of the
		// pool's creation.
		mayBeAnothersEnd := record.Before != "" || record.ConfigHash == ""
		if mayBeAnothersEnd && !operatorHasLooked(record, seen.Pool) {
			return makeOperatorLook(record)
		}
		if !hashesUnmoved(record, seen.Pool) {
			return nil, Finish
		}
		if now.Sub(record.ProgressedAt) > startGrace {
			return whenNothingRolls(record, seen.Pool)
		}
		awaited = "the operator has not started it"
	}
	if why := whyStuck(&record, seen, awaited, now); why != "" {
		record.Stuck, awaited = true, why
	}
	record.LooksOver = record.LooksOver && hypershift.StatusLags(seen.Pool) && !record.Stuck
	record.Message = fmt.Sprintf("%.500s", awaited)
	return &record, Nothing
}

// whileBraked keeps a stuck rollout stuck: to pause it must not set the rest of the fleet going again.
func whileBraked(record state.Rollout, seen Observation, now time.Time) *state.Rollout {
	why, isRefused := WhyNotStopped(seen.Pool, seen.Machines, seen.MachinesErr)
	// Time in a pause is not time without progress.
	record.Stopped, record.ProgressedAt = why == "", now.Truncate(time.Minute)
	switch {
	case isRefused:
		record.Stuck, record.Message = true, fmt.Sprintf("it is not stopped: %.700s", why)
	case record.Stuck && !strings.HasPrefix(record.Message, "it is not stopped"):
	case why != "":
		record.Message = fmt.Sprintf("it is not stopped yet: %.700s", why)
	default:
		record.Message = "the pool is stopped"
	}
	return &record
}

// whenNothingRolls deals with a pool that is at rest though it should have rolled. Either the prediction was wrong,
// and waiting on would keep a slot and halt the fleet for nothing, or the operator is away.
func whenNothingRolls(record state.Rollout, pool tree.Map) (*state.Rollout, Action) {
	switch {
	case !operatorHasLooked(record, pool):
		return makeOperatorLook(record)
	case record.SeenReplacing:
		return nil, Finish // Machines can be replaced while no hash moves.
	}
	return nil, GiveUp
}

// operatorHasLooked reports whether a status that is current for the pool is also newer than the rollout's writes.
// After a change to another object alone, it need not be.
func operatorHasLooked(record state.Rollout, pool tree.Map) bool {
	return tree.Int(pool, "metadata", "generation") > record.Generation
}

// makeOperatorLook pauses the pool for a moment, which the operator has to report on.
func makeOperatorLook(record state.Rollout) (*state.Rollout, Action) {
	record.Phase, record.LooksOver = state.Settling, true
	return &record, Pause
}

// whatIsAwaited says why the pool is not at rest, or returns "".
func whatIsAwaited(seen Observation) string {
	if seen.MachinesErr != nil {
		return "its machines cannot be read: " + seen.MachinesErr.Error()
	}
	if unsettled := hypershift.PoolUnsettled(seen.Pool); unsettled != "" {
		return unsettled
	}
	if seen.Machines == nil {
		return ""
	}
	// Some rollouts set no condition at all, and show only in Cluster API.
	return hypershift.ReadMachines(seen.Pool, seen.Machines).Awaited
}

// hashesUnmoved reports whether a hash that the rollout should change is still the one from before.
// Without this, the status from before the change would look like its end.
func hashesUnmoved(record state.Rollout, pool tree.Map) bool {
	config, template := hypershift.CompletedHashes(pool)
	configUnmoved := record.ExpectConfig && config != "" && config == record.ConfigHash
	templateUnmoved := record.ExpectTemplate && template != "" && template == record.TemplateHash
	bothUnmoved := record.ExpectEither && config != "" && config == record.ConfigHash && template == record.TemplateHash
	return configUnmoved || templateUnmoved || bothUnmoved
}

// whyStuck says why a rollout counts as stuck, or returns "". It notes in the record since when the pool has failed.
func whyStuck(record *state.Rollout, seen Observation, awaited string, now time.Time) string {
	patience := seen.ProgressTimeout
	if hypershift.UpdatesInPlace(seen.Pool) {
		// It reports no progress until its end, so it gets the timeout for each wave.
		patience *= time.Duration(max(1, record.Nodes/hypershift.BatchSize(seen.Pool, record.Nodes)))
	}
	if failure, hasFailed, mayPass := hypershift.PoolFailure(seen.Pool); !hasFailed {
		record.FailingSince = time.Time{}
	} else if record.FailingSince = cmp.Or(record.FailingSince, failure.Since, now); !mayPass ||
		now.Sub(record.FailingSince) >= min(failureGrace, patience) {
		return failure.String()
	}
	if now.Sub(record.ProgressedAt) > patience {
		return fmt.Sprintf("no progress for %s: %s", patience, awaited)
	}
	return ""
}
