package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// disruptsNothing: its writes move rollout inputs, but they end where the nodes are already.
func disruptsNothing(candidate Candidate, _ Fleet) bool { return !candidate.HasCost() }

// movesNothing: it sets no pool and no control plane in motion. To take nodes away may well be the cure for a halt.
func movesNothing(candidate Candidate, _ Fleet) bool {
	return len(candidate.Pools)+len(candidate.ControlPlanes) == 0
}

// exempt: the profile exempts every cost that it has.
func exempt(candidate Candidate, _ Fleet) bool {
	isExempt := func(cost string) bool { return slices.Contains(candidate.Policy.Exempt, cost) }
	return !candidate.rollsOrUpgrades() && candidate.Deletes == fleet.ID{} &&
		(len(candidate.ControlPlanes) == 0 || isExempt(fleet.ExemptRestart)) &&
		(len(candidate.Removals) == 0 || isExempt(fleet.ExemptRemoval))
}

// onlyUndoesDrift: it restarts or shrinks only to get back to what Git has long had, which no stage has to try.
func onlyUndoesDrift(candidate Candidate, _ Fleet) bool {
	return candidate.Cause == Drift && !candidate.rollsOrUpgrades() && candidate.Unproven == ""
}

// overridden: someone has approved exactly this to go now.
func overridden(candidate Candidate, _ Fleet) bool { return candidate.Overridden }

// reverts: all that it does is to take running rollouts and restarts back to where they came from. An upgrade counts
// only if it never began, since its way back is otherwise a downgrade.
func reverts(candidate Candidate, _ Fleet) bool {
	for _, pool := range candidate.Pools {
		if !pool.Reverts() && !pool.FollowsRevert {
			return false
		}
	}
	for _, plane := range candidate.ControlPlanes {
		running := plane.Running
		neverBegan := running.IsRefused() && running.Begun == hypershift.ControlPlane{}
		if !running.IsUnderWay() || plane.IsUpgraded() && (!neverBegan || plane.To != running.Step.From) ||
			plane.Restart != nil && (running.Restart == nil || plane.Restart.To != running.Restart.From) {
			return false
		}
	}
	return candidate.HasCost() && !candidate.takesAway()
}

// revertsByCommit: it reverts because Git says so, and overwrites nothing that was set by hand.
func revertsByCommit(candidate Candidate, all Fleet) bool {
	return reverts(candidate, all) && candidate.Cause == Commit && !candidate.OverwritesHandEdit
}

// Reverts reports whether the pool goes back to where its running rollout came from.
func (p Pool) Reverts() bool {
	return p.isUnderWay() && !p.Running.Unplanned && !p.Running.LooksOver && !p.Running.FromIsUntried &&
		p.Target == p.Running.From
}

// IsBeingWritten reports whether an earlier pass has admitted the pool to the same target, and has not got through.
func (p Pool) IsBeingWritten() bool {
	return p.Running != nil && p.Running.Phase == state.Writing && p.Running.Target == p.Target
}

// admissionLasts is how long a rollout that has written nothing yet may go ahead without passing the gates again.
const admissionLasts = 10 * time.Minute

// resumes: an earlier pass admitted exactly this and was stopped.
// Half-written changes must be finished, or the pause runs out and the pools roll twice.
func resumes(candidate Candidate, all Fleet) bool {
	return resumesWhatMoves(candidate, all) && !candidate.takesAway()
}

// resumesWhatMoves: it resumes, apart from any removal, of whose admission no record tells.
func resumesWhatMoves(candidate Candidate, all Fleet) bool {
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
	for _, plane := range candidate.ControlPlanes {
		running := plane.Running
		if !running.IsBeingWritten() || plane.IsUpgraded() && running.Step.To != plane.To ||
			plane.Restart != nil && (running.Restart == nil || running.Restart.To != plane.Restart.To) {
			return false
		}
		stillValid = stillValid || all.Now.Sub(running.StartedAt) < admissionLasts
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
		slices.ContainsFunc(candidate.ControlPlanes, func(plane Plane) bool { return plane.Running.IsStuck() }) ||
		candidate.ReachesStuckPool
}

// precedesRepair: it upgrades a control plane for which the repair of a stuck pool waits.
func precedesRepair(candidate Candidate, all Fleet) bool {
	return slices.ContainsFunc(candidate.ControlPlanes, func(plane Plane) bool {
		return plane.IsUpgraded() && all.awaitedByRepair[plane.Cluster]
	})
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
		slices.ContainsFunc(candidate.ControlPlanes, func(plane Plane) bool {
			return !plane.Running.IsUnderWay() || plane.IsUpgraded() && plane.Running.OnlyRestarts
		})
	return repairs(candidate, all) && !startsAnother && !candidate.takesAway()
}

// isUnderWay reports whether the pool has a rollout of which something has been written.
func (p Pool) isUnderWay() bool {
	if !holdsSlot(p.Running) || p.Running.MayBeUnwritten && !p.Running.SeenReplacing {
		return false
	}
	followsAnother := p.Running.Before != "" && p.Running.Before != p.Running.From
	return p.Running.Phase != state.Writing || followsAnother || p.Running.From != p.From
}
