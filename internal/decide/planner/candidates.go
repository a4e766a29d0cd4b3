package planner

import (
	"cmp"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/check"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/proof"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Rollout is a candidate with the gates' verdict on it.
type Rollout struct {
	rollout.Candidate
	rollout.Verdict
	Clusters []fleet.ID
	// Unit is empty for a recreation and a deletion. Deleted lists the members that the latter takes.
	Unit    split.Unit
	Deleted []fleet.ID
	// Untried is set if there are earlier stages, and none was given this change.
	Untried bool
}

// Disrupts reports whether anyone would notice the rollout.
// One that does not is only a way to write several edits at once.
func (r *Rollout) Disrupts() bool {
	return r.Kind == rollout.Recreation || r.HasCost()
}

// Starts reports whether the gates have admitted it.
func (r *Rollout) Starts() bool { return r.When == rollout.Now }

// NodesOf returns how many nodes of one of its pools it replaces or reboots.
func (r *Rollout) NodesOf(d *draft.Draft, pool *draft.Pool) draft.Range {
	if r.Starts() {
		return d.NodesAtStake(pool)
	}
	return d.NodesOnceGrown(pool)
}

// Nodes is the most that NodesOf comes to for all its pools.
func (r *Rollout) Nodes(d *draft.Draft) (nodes int) {
	for _, pool := range r.Unit.Gated {
		nodes += r.NodesOf(d, pool).Most
	}
	return nodes
}

// Stage returns the last of its stages, or "" if it has none.
func (r *Rollout) Stage() string {
	if len(r.Stages) == 0 {
		return ""
	}
	return r.Stages[len(r.Stages)-1]
}

// DriftedIn names the objects that it would restore in a cluster. One that gitsync itself has written is not among
// them, since the record of that write was lost.
func (r *Rollout) DriftedIn(d *draft.Draft, cluster fleet.ID) (objects []string) {
	for _, edit := range r.Unit.Edits {
		object := d.Object(edit.Object)
		isOfCluster := edit.Cost != split.NoCost && d.ClusterOf(edit.Object).ID == cluster ||
			slices.ContainsFunc(edit.Pools, func(pool *draft.Pool) bool { return pool.Cluster == cluster })
		if isOfCluster && object.Drifted && !object.HasStaleWrite(object.Target) && !slices.Contains(objects, object.ID.String()) {
			objects = append(objects, object.ID.String())
		}
	}
	return objects
}

// IsUnasked reports whether no commit has asked for it, or none for one of the clusters that it rolls.
func (r *Rollout) IsUnasked() bool { return r.Cause != rollout.Commit || r.RollsStranger }

// admit puts every recreation, deletion and unit before the gates.
func admit(decision *Decision) []Rollout {
	d, checks := decision.Draft, decision.Checks
	var rollouts []Rollout
	for _, recreation := range checks.Recreations {
		rollouts = append(rollouts, Rollout{Clusters: []fleet.ID{recreation.Cluster}, Candidate: rollout.Candidate{
			ID: recreation.ID, Kind: rollout.Recreation, Cause: rollout.Drift, Approved: recreation.Approved,
			Policy: d.Git.Profile.Rollouts,
		}})
	}
	rollouts = append(rollouts, deletionsOf(d, decision.Prune)...)
	for _, unit := range decision.Split.Units {
		rollouts = append(rollouts, Rollout{Clusters: unit.Clusters(d), Unit: unit, Candidate: candidateFor(d, checks, unit, decision.Split)})
	}
	candidates := make([]rollout.Candidate, len(rollouts))
	for i := range rollouts {
		if rollouts[i].Kind == rollout.Change {
			complete(decision, &rollouts[i])
		}
		candidates[i] = rollouts[i].Candidate
	}
	all := rollout.Fleet{Now: d.Observed.Now, StartUnknown: true}
	if !d.Observed.Unknown.StartTime && len(rollouts) > 0 {
		all = d.Ledger().Fleet(d.Observed.Now)
		all.SlotsTaken += countUnplanned(d)
		all.Brakes = d.Observed.Brakes
	}
	decision.Stages, all.Turns = surveyStages(decision, rollouts)
	for i, verdict := range rollout.Admit(candidates, all) {
		rollouts[i].Verdict = verdict
	}
	return rollouts
}

// complete adds what every candidate has: its stage, the orders that name it, and the proof that there is for it.
func complete(decision *Decision, next *Rollout) {
	d := decision.Draft
	next.Stages, next.Policy = stagesOf(d, next.Disrupted())
	if !d.Observed.Unknown.History {
		allHave := func(orders map[fleet.ID][]string) bool {
			return !slices.ContainsFunc(next.Clusters, func(cluster fleet.ID) bool { return !slices.Contains(orders[cluster], next.ID) })
		}
		next.Approved, next.Overridden = allHave(d.Observed.Approvals), allHave(d.Observed.Overrides)
		next.WaitingSince = waitingSince(d.ClusterOf(next.Clusters[0]).Record, next.ID)
	}
	var verdicts []proof.Verdict
	for _, pool := range next.Pools {
		verdicts = append(verdicts, decision.Proof.OnRollout(pool.ID)...)
	}
	for _, edit := range next.Unit.Edits {
		if edit.Cost != split.NoCost {
			verdicts = append(verdicts, decision.Proof.OnEdit(edit)...)
		}
	}
	for _, pool := range next.Deleted {
		verdicts = append(verdicts, decision.Proof.OnRemoval(pool)...)
	}
	for _, verdict := range verdicts {
		next.Unproven, next.Untried = cmp.Or(next.Unproven, verdict.Unproven), next.Untried || verdict.Untried
	}
}

// countUnplanned counts the pools that are rolling though no record says so.
func countUnplanned(d *draft.Draft) int {
	count := 0
	for _, cluster := range d.Clusters {
		for _, pool := range cluster.Pools {
			if pool.RollsUncounted {
				count++
			}
		}
	}
	return count
}

func candidateFor(d *draft.Draft, checks check.Result, unit split.Unit, halves split.Result) rollout.Candidate {
	hasHistory, targets := !d.Observed.Unknown.History, halves.Targets
	// A unit with pools writes all that bears on them. Any other leaves those edits, and the end of a pause may be one.
	written := draft.Side(d.Target)
	if len(unit.Pools) == 0 && !d.Observed.Unknown.StartTime {
		written = halves.Immediate(d)
	}
	candidate := rollout.Candidate{
		Kind: rollout.Change, ControlPlanes: planesOf(d, unit, written), Removals: removalsOf(d, unit, written),
	}
	for _, pool := range unit.Gated {
		target := targets[pool.ID]
		entry := rollout.Pool{
			ID: pool.ID, Cluster: pool.Cluster, From: pool.Current.Digest, Target: target.Digest,
			PausedUntil: target.RestsUntil, AwaitsControlPlane: d.AwaitsControlPlane(pool),
			AwaitsPayload: awaitsPayload(d, unit, pool.Cluster, halves.Immediate(d)),
		}
		if hasHistory {
			entry.Running = pool.Record.Rollout
			entry.HasSlot = rollout.TakesPoolSlot(entry.Running, d.ClusterOf(pool.ID).Record.Skip)
			candidate.RollsStranger = candidate.RollsStranger || isStranger(d, pool)
		}
		if hypershift.IsPaused(target.Cluster, d.Observed.Now) && !entry.Reverts() {
			entry.ClusterKeepsItBack = hypershift.CountLate(pool.Differences(target)) > 0
		}
		candidate.Pools = append(candidate.Pools, entry)
	}
	markFollowers(unit, candidate.Pools)
	candidate.ReachesStuckPool = reachesStuckPool(d, unit)
	for _, edit := range unit.Edits {
		candidate.RolledIn = cmp.Or(candidate.RolledIn, edit.RolledIn)
	}
	candidate.Obstacle = cmp.Or(obstacleTo(d, checks, unit, targets), obstacleInPools(d, candidate.Pools))
	if hasHistory {
		candidate.ID, candidate.Cause = identify(d, unit, targets), causeOf(d, unit, targets)
		candidate.OverwritesHandEdit = overwritesHandEdit(d, unit)
	}
	return candidate
}

func reachesStuckPool(d *draft.Draft, unit split.Unit) bool {
	reached := slices.DeleteFunc(unit.Paying(split.Removal), func(pool fleet.ID) bool {
		_, size := hypershift.Size(d.Target(pool))
		return size > 0
	})
	for _, pool := range unit.Pools {
		reached = append(reached, pool.ID)
	}
	return slices.ContainsFunc(reached, func(pool fleet.ID) bool {
		record := d.ClusterOf(pool).Record
		return record.Follows(pool.Name) && record.Pools[pool.Name].Rollout.Stuck
	})
}

// isStranger reports whether neither a pool nor its cluster is this instance's.
func isStranger(d *draft.Draft, pool *draft.Pool) bool {
	return !slices.ContainsFunc([]fleet.ID{pool.ID, pool.Cluster}, func(id fleet.ID) bool {
		return d.Git.Has(id) || d.Object(id).Managed()
	})
}

// markFollowers finds the pools that a revert cannot leave out: those that have finished what another is still in.
func markFollowers(unit split.Unit, pools []rollout.Pool) {
	reverting, movedOtherwise := map[fleet.ID]bool{}, map[fleet.ID]bool{}
	for _, pool := range pools {
		reverting[pool.ID] = pool.Reverts()
	}
	for _, edit := range unit.Edits {
		if !slices.ContainsFunc(edit.Pools, func(pool *draft.Pool) bool { return reverting[pool.ID] }) {
			for _, pool := range edit.Pools {
				movedOtherwise[pool.ID] = true
			}
		}
	}
	for i, pool := range pools {
		// One that lags would take along whatever else waits in it.
		pools[i].FollowsRevert = !movedOtherwise[pool.ID] && !unit.Gated[i].Lagging
	}
}

// awaitsPayload reports whether a cluster's boot payload can and must be refreshed before the unit is written.
// If only the unit's own writes let that happen, its pools are paused for it instead.
func awaitsPayload(d *draft.Draft, unit split.Unit, cluster fleet.ID, immediate draft.Side) bool {
	editsCluster := slices.ContainsFunc(unit.Edits, func(edit split.Edit) bool { return edit.Object == cluster })
	cannotCopy := hypershift.CopyObstacle(d.Before(cluster), d.Observed.Now) != ""
	isStuckWithoutIt := cannotCopy || !d.BootsWhole(cluster, immediate)
	unblocksIt := editsCluster && isStuckWithoutIt
	return d.MayBootStale(cluster, immediate) && !unblocksIt
}

// identify returns an ID that changes with anything that the unit would disrupt. Stored approvals name it.
func identify(d *draft.Draft, unit split.Unit, targets map[fleet.ID]draft.PoolState) string {
	parts := []string{"rollout"}
	for _, pool := range unit.Pools {
		parts = append(append(parts, pool.ID.String()), digestsOfStep(d, pool, targets[pool.ID])...)
		if !slices.Contains(unit.Gated, pool) {
			// An approval given while this pool was not to roll must not cover it later.
			parts = append(parts, "does not roll")
		}
	}
	for _, edit := range unit.Edits {
		switch object := d.Object(edit.Object); {
		case edit.Cost == split.Upgrade && len(edit.Pools) == 0: // Otherwise it is in those pools' digests.
			parts = append(parts, edit.Object.String(), tree.JSON(stepOf(object)))
		case edit.Cost == split.Restart, edit.Cost == split.Removal, edit.IsSuspect():
			step := []any{tree.Get(object.Before, edit.Path...), tree.Get(object.Target, edit.Path...)}
			parts = append(parts, edit.Object.String(), edit.Path.String(), tree.JSON(step))
		}
	}
	return d.Observed.Key.Digest(parts...)[:12]
}

// digestsOfStep pins a pool's inputs before and after. It goes by the newest rules whatever the operator, so that an
// approval outlasts an upgrade of the operator, and adds the target if those rules miss a part of the step.
func digestsOfStep(d *draft.Draft, pool *draft.Pool, target draft.PoolState) []string {
	inputsOf := func(on draft.PoolState) hypershift.Inputs {
		return hypershift.Newest().RolloutInputs(on.Pool).Rolling(on.NodePool)
	}
	from, to := inputsOf(pool.Current), inputsOf(target)
	digests := []string{d.Observed.Key.Digest(from.Canonical()), d.Observed.Key.Digest(to.Canonical())}
	pinned := hypershift.Compare(from, to)
	for _, difference := range pool.Differences(target) {
		isSame := func(other hypershift.Difference) bool { return other.Origin == difference.Origin }
		if !slices.ContainsFunc(pinned, isSame) {
			return append(digests, target.Digest)
		}
	}
	return digests
}

func causeOf(d *draft.Draft, unit split.Unit, targets map[fleet.ID]draft.PoolState) rollout.Cause {
	if len(unit.Gated)+len(unit.Paying(split.Upgrade, split.Restart, split.Removal)) == 0 {
		return rollout.Commit
	}
	anyObject := func(is func(*draft.Object) bool) bool {
		return slices.ContainsFunc(unit.Edits, func(edit split.Edit) bool { return is(d.Object(edit.Object)) })
	}
	adoptsObject := anyObject(
		func(object *draft.Object) bool { return object.Before != nil && object.Entry.Applied == "" },
	)
	adoptsPool := slices.ContainsFunc(unit.Gated, func(pool *draft.Pool) bool {
		return d.Object(pool.ID).Git != nil && pool.Record.Applied == ""
	})
	if adoptsObject || adoptsPool {
		return rollout.Adoption
	}

	// If the target is what gitsync last set, it is the cluster that moved.
	restores := slices.ContainsFunc(unit.Gated, func(pool *draft.Pool) bool {
		target := targets[pool.ID]
		return target.Digest == pool.Record.Applied && pool.Moves(target) && !pool.Record.IsBeingWritten()
	})
	committed := anyObject((*draft.Object).Committed)
	requested := len(unit.Gated) > 0 && anyObject(func(object *draft.Object) bool { return !object.Drifted }) &&
		slices.ContainsFunc(unit.Clusters(d), func(cluster fleet.ID) bool { return asksForWhatWasKept(d, cluster) })
	if restores || !committed && !requested {
		return rollout.Drift
	}
	return rollout.Commit
}

// overwritesHandEdit asks the objects' managed fields, which know of a hand edit even if the records are lost or old.
func overwritesHandEdit(d *draft.Draft, unit split.Unit) bool {
	for _, edit := range unit.Edits {
		for _, delta := range edit.Deltas {
			if delta.Before != nil && d.Object(edit.Object).Owners().SetByHand(delta.Path) {
				return true
			}
		}
	}
	return false
}

// asksForWhatWasKept reports whether an annotation, or turning the agent off,
// ends a cluster's aliases or withheld fields.
// That is a commit's wish, though it does not change the objects concerned.
func asksForWhatWasKept(d *draft.Draft, cluster fleet.ID) bool {
	lostItsAgent := len(d.ClusterOf(cluster).Record.Withheld) > 0 && !d.AgentOn(cluster)
	return d.WantsRollout(cluster) || lostItsAgent
}
