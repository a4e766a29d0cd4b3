package planner

import (
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func upgradesOf(d *draft.Draft, unit split.Unit, halves split.Result) (upgrades []rollout.Upgrade) {
	for _, cluster := range unit.Upgrades {
		object, now := d.Object(cluster), d.Observed.Now
		// A unit with pools writes all of the HostedCluster. Any other leaves the edits that roll pools, and the end of
		// a pause may be one.
		written := object.Target
		if len(unit.Pools) == 0 && !d.Observed.Unknown.StartTime {
			written = halves.Immediate(d)(cluster)
		}
		upgrade := rollout.Upgrade{
			Cluster: cluster, Step: stepOf(object),
			Paused: hypershift.IsPaused(written, now) || hypershift.IsPaused(object.Target, now),
		}
		if !d.Observed.Unknown.History {
			upgrade.Running, upgrade.Unrecorded = d.ClusterOf(cluster).Record.Upgrade, upgradesUnrecorded(d, cluster)
		}
		upgrades = append(upgrades, upgrade)
	}
	return upgrades
}

func stepOf(cluster *draft.Object) state.Step {
	return state.Step{From: hypershift.ControlPlaneOf(cluster.Before), To: hypershift.ControlPlaneOf(cluster.Target)}
}

// upgradesUnrecorded reports whether a control plane is upgrading though no record says so.
func upgradesUnrecorded(d *draft.Draft, cluster fleet.ID) bool {
	record, live := d.Observed.Records[cluster], d.Observed.Objects[cluster]
	isOurs := record != nil || d.Git.Objects[cluster] != nil
	isRecorded := record != nil && record.Upgrade != nil
	return isOurs && !isRecorded && live != nil && hypershift.IsBetweenReleases(live.Content)
}
