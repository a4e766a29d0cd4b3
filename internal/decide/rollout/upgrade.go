package rollout

import (
	"cmp"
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
	// refusalGrace is how long the operator may fail to get on with an upgrade. One look-up that fails looks the same.
	refusalGrace = 3 * time.Minute
	// overrideCatchUp is how long a restart, or a new spec.controlPlaneRelease, gets to show its effect. Neither need
	// leave a trace in a version history.
	overrideCatchUp = 2 * time.Minute
)

// UpgradeObservation is what is seen of one control plane.
type UpgradeObservation struct {
	hypershift.Hosted
	// Settings is the digest of its settings, which only a restart needs.
	Settings string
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
		restarts := record.Restart != nil && seen.Settings != record.Restart.Before
		upgrades := !record.OnlyRestarts && live == record.Step.To
		switch isWhole := (record.Restart == nil || restarts) && live == record.Step.To; {
		case isWhole, seen.Dropped && (record.TakesOver || restarts || upgrades):
			record.Phase, record.ProgressedAt = state.Rolling, now
		case seen.Dropped:
			return nil, false
		}
		return &record, false
	}
	record.Step.To = live // Whoever sets another release, the slot is taken until that one is installed.
	if record.OnlyRestarts = record.OnlyRestarts && live == record.Step.From; record.OnlyRestarts {
		return whileRestarting(record, seen, now)
	}
	return whileUpgrading(record, seen, now)
}

// whileRestarting follows a control plane until it is well again. To be degraded meanwhile is no trouble yet.
func whileRestarting(record state.Upgrade, seen UpgradeObservation, now time.Time) (*state.Upgrade, bool) {
	awaited, patience := restartUnsettled(record, seen.Cluster, now), seen.ProgressTimeout
	if ailment, isUnwell := ailmentOf(record, seen.Hosted); isUnwell {
		awaited, patience = ailment.String(), min(ailmentGrace, patience)
	}
	if awaited == "" {
		return nil, true
	}
	record.Progress, record.Trouble = fmt.Sprintf("%.500s", awaited), ""
	if record.Stuck = now.Sub(record.ProgressedAt) >= patience; record.Stuck {
		record.Trouble = record.Progress
	}
	return &record, false
}

// restartUnsettled says why a control plane that is well may yet have to restart, or returns "".
func restartUnsettled(record state.Upgrade, cluster tree.Map, now time.Time) string {
	switch {
	case record.Restart == nil || !hypershift.HasOperator(cluster):
		return "" // It has no pods.
	case hypershift.WhyHealthIsUnknown(cluster) != "":
		return "the operator has not seen the change yet"
	case now.Sub(record.StartedAt) < overrideCatchUp && !hypershift.HasComeBack(cluster, record.StartedAt):
		return "the restart gets time to show its effect"
	}
	return ""
}

// ailmentOf leaves out an identity provider that was out of order before.
func ailmentOf(record state.Upgrade, hosted hypershift.Hosted) (hypershift.Condition, bool) {
	if hypershift.ConditionOf(hosted.Cluster, hypershift.IdentityProviders).Since.Before(record.StartedAt) && !record.TakesOver {
		return hosted.Ailment(hosted.Cluster, hypershift.IdentityProviders)
	}
	return hosted.Ailment(hosted.Cluster)
}

func whileUpgrading(record state.Upgrade, seen UpgradeObservation, now time.Time) (*state.Upgrade, bool) {
	if seen.HasBegun() {
		record.Begun = record.Step.To
	}
	awaited := cmp.Or(seen.Unsettled(), restartUnsettled(record, seen.Cluster, now))
	if awaited == "" && record.Step.From.Override != record.Step.To.Override && now.Sub(record.StartedAt) < overrideCatchUp {
		awaited = "the new spec.controlPlaneRelease gets time to show its effect"
	}
	ailment, isUnwell := ailmentOf(record, seen.Hosted)
	if hypershift.IsPaused(seen.Cluster, now) && (awaited != "" || isUnwell) {
		// Time in a pause is not time without progress, and nothing that a pause brings about is trouble.
		record.Progress, record.ProgressedAt = "the HostedCluster is paused", now.Truncate(time.Minute)
		if !record.Stuck {
			record.Trouble = ""
		}
		return &record, false
	}
	refusal, isRefused := seen.Refusal()
	if isRefused = isRefused && !hypershift.IsPaused(seen.Cluster, now); isRefused {
		awaited, record.RefusedAt = refusal.String(), cmp.Or(record.RefusedAt, now)
	} else {
		record.RefusedAt = time.Time{}
	}
	if awaited = fmt.Sprintf("%.500s", awaited); awaited != record.Progress {
		record.Progress, record.ProgressedAt = awaited, now
	}
	switch {
	case isRefused && now.Sub(record.RefusedAt) >= min(refusalGrace, seen.ProgressTimeout):
		record.Trouble, record.Stuck = awaited, true
	case isUnwell && !ailment.IsRefusal():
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
