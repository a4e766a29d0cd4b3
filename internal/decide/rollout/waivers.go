package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// disruptsNothing: its writes move rollout inputs, but they end where the nodes are already.
func disruptsNothing(candidate Candidate, _ Fleet) bool {
	return len(candidate.Pools)+len(candidate.Upgrades) == 0
}

// overridden: someone has approved exactly this to go now.
func overridden(candidate Candidate, _ Fleet) bool { return candidate.Overridden }

// reverts: all that it does is to take running rollouts back to where they came from. A control plane is left out,
// since for one that has begun to upgrade, the way back is a downgrade.
func reverts(candidate Candidate, _ Fleet) bool {
	return candidate.Reverts() && len(candidate.Upgrades) == 0
}

// revertsByCommit: it reverts because Git says so, and overwrites nothing that was set by hand.
func revertsByCommit(candidate Candidate, all Fleet) bool {
	return reverts(candidate, all) && candidate.Cause == Commit && !candidate.OverwritesHandEdit
}

// Reverts reports whether all that the candidate does is to take running rollouts and upgrades back.
func (c Candidate) Reverts() bool {
	for _, pool := range c.Pools {
		if !pool.isUnderWay() || pool.Running.Unplanned || pool.Running.LooksOver || pool.Target != pool.Running.From {
			return false
		}
	}
	for _, upgrade := range c.Upgrades {
		if !upgrade.Running.IsUnderWay() || upgrade.To != upgrade.Running.Step.From {
			return false
		}
	}
	return len(c.Pools)+len(c.Upgrades) > 0
}

// admissionLasts is how long a rollout that has written nothing yet may go ahead without passing the gates again.
const admissionLasts = 10 * time.Minute

// resumes: an earlier pass admitted exactly this and was stopped.
// Half-written changes must be finished, or the pause runs out and the pools roll twice.
func resumes(candidate Candidate, all Fleet) bool {
	stillValid := false
	for _, pool := range candidate.Pools {
		running := pool.Running
		if !holdsSlot(running) || running.SlotInherited || running.Phase != state.Writing ||
			running.Target != pool.Target {
			return false
		}
		isHalfWritten := cmp.Or(running.Before, running.From) != pool.From
		stillValid = stillValid || isHalfWritten || all.Now.Sub(running.StartedAt) < admissionLasts
	}
	for _, upgrade := range candidate.Upgrades {
		if !upgrade.Running.IsBeingWritten() || upgrade.Running.Step.To != upgrade.To {
			return false
		}
		stillValid = stillValid || all.Now.Sub(upgrade.Running.StartedAt) < admissionLasts
	}
	return stillValid
}

// resumesAndUndoesNothing: it resumes, and nobody has edited its objects by hand meanwhile.
func resumesAndUndoesNothing(candidate Candidate, all Fleet) bool {
	return resumes(candidate, all) && !candidate.OverwritesHandEdit
}

// repairs: it changes a pool or a control plane that is stuck, which is the way out of a halt.
func repairs(candidate Candidate, _ Fleet) bool {
	return slices.ContainsFunc(candidate.Pools, func(pool Pool) bool { return pool.Running != nil && pool.Running.Stuck }) ||
		slices.ContainsFunc(candidate.Upgrades, func(u Upgrade) bool { return u.Running != nil && u.Running.Stuck })
}

// precedesRepair: it upgrades a control plane for which the repair of a stuck pool waits.
func precedesRepair(candidate Candidate, all Fleet) bool {
	return slices.ContainsFunc(candidate.Upgrades, func(u Upgrade) bool { return all.awaitedByRepair[u.Cluster] })
}

func awaitedByRepair(candidates []Candidate, all Fleet) map[fleet.ID]bool {
	awaited := map[fleet.ID]bool{}
	for _, candidate := range candidates {
		if !repairs(candidate, all) {
			continue
		}
		for _, pool := range candidate.Pools {
			awaited[pool.Cluster] = awaited[pool.Cluster] || pool.AwaitsControlPlane
		}
	}
	return awaited
}

// mayMendUpgrade: it disrupts only clusters whose upgrade is in trouble. The cure may well be new nodes.
func mayMendUpgrade(candidate Candidate, all Fleet) bool {
	return !slices.ContainsFunc(candidate.Disrupted(), func(cluster fleet.ID) bool { return !all.Troubled[cluster] })
}

// repairsAndStartsNothing: it repairs, and every one of its pools and control planes is in motion already.
func repairsAndStartsNothing(candidate Candidate, all Fleet) bool {
	startsAnother := slices.ContainsFunc(candidate.Pools, func(pool Pool) bool { return !pool.isUnderWay() }) ||
		slices.ContainsFunc(candidate.Upgrades, func(upgrade Upgrade) bool { return !upgrade.Running.IsUnderWay() })
	return repairs(candidate, all) && !startsAnother
}

// isUnderWay reports whether the pool has a rollout of which something has been written.
func (p Pool) isUnderWay() bool {
	if !holdsSlot(p.Running) || p.Running.MayBeUnwritten && !p.Running.SeenReplacing {
		return false
	}
	followsAnother := p.Running.Before != "" && p.Running.Before != p.Running.From
	return p.Running.Phase != state.Writing || followsAnother || p.Running.From != p.From
}
