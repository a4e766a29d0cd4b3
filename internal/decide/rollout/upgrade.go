package rollout

import (
	"fmt"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

const (
	// ailmentGrace is how long an upgrade may be unwell before it counts as stuck. HyperShift calls a cluster degraded
	// whenever a pod of its control plane is unavailable, as each is in turn during an upgrade.
	ailmentGrace = 10 * time.Minute
	// overrideCatchUp is how long a new spec.controlPlaneRelease gets to show its effect. It leaves no trace in the
	// version history.
	overrideCatchUp = 2 * time.Minute
)

// UpgradeObservation is what is seen of one control plane.
type UpgradeObservation struct {
	// Cluster is nil if the HostedCluster is gone.
	Cluster tree.Map
	// Dropped is set if the pass has planned the cluster, and has no use for an upgrade that is not written yet.
	Dropped         bool
	ProgressTimeout time.Duration
}

// NextUpgrade returns an upgrade's next record, which is nil once it has ended, and whether it ended by finishing.
func NextUpgrade(record state.Upgrade, seen UpgradeObservation, now time.Time) (next *state.Upgrade, finished bool) {
	if seen.Cluster == nil || hypershift.IsBeingDeleted(seen.Cluster) {
		return nil, false
	}
	live := hypershift.ControlPlaneOf(seen.Cluster)
	if record.Phase == state.Writing {
		switch {
		case live == record.Step.To, seen.Dropped && record.TakesOver:
			record.Phase, record.ProgressedAt = state.Rolling, now
		case seen.Dropped:
			return nil, false
		}
		return &record, false
	}
	record.Step.To = live // Whoever sets another release, the slot is taken until that one is installed.
	return whileUpgrading(record, seen, now)
}

func whileUpgrading(record state.Upgrade, seen UpgradeObservation, now time.Time) (*state.Upgrade, bool) {
	awaited := hypershift.UpgradeUnsettled(seen.Cluster)
	if awaited == "" && record.Step.From.Override != record.Step.To.Override && now.Sub(record.StartedAt) < overrideCatchUp {
		awaited = "the new spec.controlPlaneRelease gets time to show its effect"
	}
	if awaited != "" && hypershift.IsPaused(seen.Cluster, now) {
		// Time in a pause is not time without progress.
		awaited, record.ProgressedAt = "the HostedCluster is paused", now.Truncate(time.Minute)
	}
	if awaited = fmt.Sprintf("%.500s", awaited); awaited != record.Progress {
		record.Progress, record.ProgressedAt = awaited, now
	}
	blocked, isBlocked := hypershift.UpgradeBlocked(seen.Cluster)
	ailment, isUnwell := hypershift.Ailment(seen.Cluster)
	switch {
	case isBlocked:
		record.Trouble, record.Stuck = blocked.String(), true
	case isUnwell:
		record.Trouble = ailment.String()
		record.Stuck = now.Sub(ailment.Since) >= min(ailmentGrace, seen.ProgressTimeout)
	case awaited == "":
		return nil, true
	case now.Sub(record.ProgressedAt) > seen.ProgressTimeout:
		record.Trouble, record.Stuck = fmt.Sprintf("no progress for %s: %s", seen.ProgressTimeout, awaited), true
	default:
		record.Trouble, record.Stuck = "", false
	}
	record.Trouble = fmt.Sprintf("%.500s", record.Trouble)
	return &record, false
}
