package work

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Rollout is a set of writes that must land together, and may land now.
type Rollout struct {
	ID     string
	Writes []Write
	Pools  []RollingPool
	// Targets holds the digest of the rollout inputs that the gates have admitted each pool to. The guard allows no more.
	Targets map[fleet.ID]string
	// Upgrades holds, by cluster, the first record by which the upgrade or restart of its control plane is followed.
	Upgrades map[fleet.ID]state.Upgrade
	// Restarts holds the fields by which it may restart each of those, and Sizes what each pool may shrink to.
	Restarts map[fleet.ID][]string
	Sizes    map[fleet.ID]int
	// Clusters are all that it bears on, in order.
	Clusters []fleet.ID
	// Edits are the fields that it writes, by the ID of the candidate that each is of.
	Edits map[string][]state.Edit
}

// startingRollouts returns the rollouts that start, as yet without their writes: in order, and by what was admitted.
// Those that edit the same object and start together become one, since one write makes them all.
func startingRollouts(decision *planner.Decision) (inOrder []*Rollout, byObject map[fleet.ID]*Rollout) {
	d, byObject := decision.Draft, map[fleet.ID]*Rollout{}
	for i := range slices.Backward(decision.Rollouts) { // The units with pools come last.
		admitted := &decision.Rollouts[i]
		if !admitted.Starts() || len(admitted.Unit.Edits) == 0 {
			continue
		}
		started := byObject[admitted.Unit.Edits[0].Object]
		if started == nil {
			started = rolloutFor(decision, admitted)
			inOrder = append(inOrder, started)
		}
		started.Edits[admitted.ID] = editsOf(d, *admitted)
		for _, edit := range admitted.Unit.Edits {
			switch byObject[edit.Object] = started; edit.Cost {
			case split.Restart:
				started.Restarts[edit.Object] = append(started.Restarts[edit.Object], edit.Path.String())
			case split.Removal:
				_, started.Sizes[edit.Object] = hypershift.Size(d.Target(edit.Object))
			}
		}
		for _, plane := range admitted.ControlPlanes {
			record, isBegun := started.Upgrades[plane.Cluster]
			if !isBegun {
				record = firstRecord(d, admitted.ID, plane)
			}
			started.Upgrades[plane.Cluster] = withPlane(record, plane)
		}
	}
	slices.Reverse(inOrder)
	return inOrder, byObject
}

// emptyPoolsFirst orders the writes so that a pool which is spared a rollout by losing its nodes is so even after a kill.
func (r *Rollout) emptyPoolsFirst() {
	rank := func(write Write) int {
		if size, shrinks := r.Sizes[write.ID]; shrinks && size == 0 {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(r.Writes, func(a, b Write) int { return rank(a) - rank(b) })
}

// firstRecord returns the record of a control plane that is admitted, with nothing but what it takes over.
func firstRecord(d *draft.Draft, id string, plane rollout.Plane) state.Upgrade {
	earlier, now := plane.Running, d.Observed.Now
	if earlier.IsBeingWritten() && earlier.ID == id {
		return *earlier
	}
	record := state.Upgrade{
		ID: id, Commit: d.Git.Revision, Phase: state.Writing, Step: state.Step{From: plane.From, To: plane.From},
		OnlyRestarts: true, StartedAt: now, ProgressedAt: now,
	}
	if earlier.IsUnderWay() {
		// The fleet stays halted until the operator's word on the new spec is in.
		record.TakesOver, record.Step.From, record.Trouble = true, earlier.Step.From, earlier.Trouble
		record.OnlyRestarts, record.Restart = earlier.OnlyRestarts, earlier.Restart
		if record.Begun = earlier.Begun; !earlier.IsRefused() && !earlier.OnlyRestarts {
			record.Begun = plane.From // Nothing has shown that it did not.
		}
	}
	return record
}

func withPlane(record state.Upgrade, plane rollout.Plane) state.Upgrade {
	if plane.IsUpgraded() {
		record.Step.To, record.OnlyRestarts = plane.To, false
	}
	if earlier := record.Restart; plane.Restart != nil {
		if record.Restart = new(*plane.Restart); earlier != nil {
			record.Restart.From = earlier.From
			record.Restart.Components = hypershift.Restarts(nil, slices.Concat(earlier.Components, plane.Restart.Components)...)
		}
	}
	return record
}

// RollingPool is one pool of a Rollout.
type RollingPool struct {
	ID, Cluster fleet.ID
	// NeedsPause is set if the pool would otherwise start to roll between two of the writes.
	NeedsPause bool
	// Follow is the first record by which the rollout is followed.
	Follow state.Rollout
	// Record is the rest of the pool's record once the writes have landed.
	Record state.Pool
}

func rolloutFor(decision *planner.Decision, admitted *planner.Rollout) *Rollout {
	d, started := decision.Draft, &Rollout{
		ID: admitted.ID, Targets: map[fleet.ID]string{}, Upgrades: map[fleet.ID]state.Upgrade{},
		Restarts: map[fleet.ID][]string{}, Sizes: map[fleet.ID]int{}, Edits: map[string][]state.Edit{},
		Clusters: slices.SortedFunc(slices.Values(admitted.Clusters), fleet.ID.Compare),
	}
	for _, pool := range admitted.Pools {
		started.Targets[pool.ID] = pool.Target
	}
	for _, pool := range admitted.Unit.Pools {
		target := decision.Split.Targets[pool.ID]
		started.Pools = append(started.Pools, RollingPool{
			ID: pool.ID, Cluster: pool.Cluster, NeedsPause: needsPause(d, admitted.Unit, pool, target),
			Follow: followRecord(d, admitted, pool, target), Record: poolRecord(decision, pool, target),
		})
	}
	return started
}

// needsPause reports whether the pool would see the unit's changes one after another, and so roll more than once,
// or would begin to roll before its boot payload has them.
func needsPause(d *draft.Draft, unit split.Unit, pool *draft.Pool, target draft.PoolState) bool {
	if hypershift.IsPaused(pool.Current.NodePool, d.Observed.Now) {
		return false // Pools are written last, so its own pause lasts long enough.
	}
	differences := pool.Differences(target)
	arrivesInTwoSteps := hypershift.CountLate(differences) > 0 && len(differences) > 1
	outrunsPayload := pool.Rolls(target) && d.MayBootStale(pool.Cluster, d.Target)
	return arrivesInTwoSteps || outrunsPayload || len(unit.ObjectsMoving(pool)) > 1
}

func followRecord(d *draft.Draft, admitted *planner.Rollout, pool *draft.Pool, target draft.PoolState) state.Rollout {
	earlier := pool.Record.Rollout
	passedGates := slices.Contains(admitted.Unit.Gated, pool)
	isSuspected := admitted.Unit.Suspects(pool, target)
	hasTheSlotItNeeds := pool.Record.HoldsSlot() && !earlier.SlotInherited || !pool.Rolls(target)
	if pool.Record.IsBeingWritten() && earlier.Target == target.Digest && hasTheSlotItNeeds {
		return *earlier
	}
	differences := pool.Differences(target)
	follow := state.Rollout{
		ID: admitted.ID, Commit: d.Git.Revision, Phase: state.Writing, Gated: pool.Rolls(target) || isSuspected,
		From: pool.Current.Digest, Target: target.Digest, StartedAt: d.Observed.Now, ProgressedAt: d.Observed.Now,
		Generation:  tree.Int(pool.Current.NodePool, "metadata", "generation"),
		CoreChanges: hypershift.CountLate(differences), Nodes: d.NodesAtStake(pool).Most,
	}
	follow.ConfigHash, follow.TemplateHash = hypershift.CompletedHashes(pool.Current.NodePool)
	// A change that takes back one which never completed leaves the operator's hashes where they are.
	mayUndo := pool.Lagging || hypershift.IsUpdating(pool.Current.NodePool) || admitted.Cause != rollout.Commit
	follow.Certain = hypershift.AnyCertain(differences) && !mayUndo
	undoesHandEdit := admitted.Cause == rollout.Drift || admitted.OverwritesHandEdit
	follow.FromIsUntried = undoesHandEdit && hypershift.StatusLags(pool.Current.NodePool)

	if earlier != nil {
		follow.Before, follow.Gated = follow.From, follow.Gated || earlier.Gated
		follow.SlotInherited = earlier.Gated && !passedGates
		follow.FollowsCoreChange = earlier.CoreChanges > 0 || earlier.FollowsCoreChange
		follow.Braked, follow.Stopped = earlier.Braked, earlier.Stopped
		if earlier.Gated && follow.ConfigHash == earlier.ConfigHash && follow.TemplateHash == earlier.TemplateHash {
			return withExpectationsSince(*earlier, follow)
		}
	}
	if pool.Lagging {
		// Its nodes are older than its spec, so the differences from that do not tell which hash will move.
		built, known := pool.Record.BuiltFrom(pool.Current.NodePool, pool.Current.Digest)
		follow.ExpectEither = !known || built != target.Digest
		return follow
	}
	follow.ExpectEither = isSuspected && len(differences) == 0
	for _, difference := range differences {
		follow.ExpectConfig = follow.ExpectConfig || difference.Class == hypershift.Config
		follow.ExpectTemplate = follow.ExpectTemplate || difference.Class == hypershift.Template
	}
	return follow
}

// withExpectationsSince completes the record of a rollout that takes over from an unfinished one.
// The operator's hashes still stand for the earlier one's From.
func withExpectationsSince(earlier, follow state.Rollout) state.Rollout {
	follow.From, follow.FromIsUntried = earlier.From, earlier.FromIsUntried
	if follow.Target == earlier.Target {
		follow.ExpectConfig, follow.ExpectTemplate = earlier.ExpectConfig, earlier.ExpectTemplate
		follow.ExpectEither, follow.Certain = earlier.ExpectEither, earlier.Certain
		return follow
	}
	// Digests do not tell which of the hashes will move, and a change that goes back to From moves neither.
	follow.ExpectEither, follow.Certain = follow.Target != earlier.From, false
	return follow
}

// rolloutsAheadOf returns the IDs of the starting rollouts that change what a pool's first machines are
// built from. Made before them, those would boot only to roll, and no gate has admitted that.
func rolloutsAheadOf(decision *planner.Decision, object *draft.Object) (ids []string) {
	if _, size := hypershift.Size(object.Before); !object.ID.IsPool() || object.Before != nil && size > 0 {
		return nil
	}
	for _, read := range decision.Split.Targets[object.ID].Read {
		if awaited := decision.RolloutOfObject(read); awaited != nil && awaited.Starts() && read != object.ID {
			ids = appendNew(ids, awaited.ID)
		}
	}
	return ids
}

// poolRecord returns a pool's record for when the given state has been written.
func poolRecord(decision *planner.Decision, pool *draft.Pool, written draft.PoolState) state.Pool {
	d := decision.Draft
	record := state.Pool{Applied: pool.Record.Applied, Built: written.Digest, Operator: d.Observed.Rules.Running}
	record.ConfigHash, record.TemplateHash = hypershift.CompletedHashes(pool.Current.NodePool)

	// Drift that this pass leaves alone is in the target too, and must not be remembered as gitsync's doing.
	leavesDrift := d.Object(pool.ID).OutOfScope || d.Object(pool.Cluster).OutOfScope
	targetIsGits := !leavesDrift || decision.RolloutOfPool(pool.ID) != nil || record.Applied == ""
	if targetIsGits && written.Digest == decision.Split.Targets[pool.ID].Digest {
		record.Applied = written.Digest
	}

	if keepsItsNodes := pool.HasNodes && written.Standstill != "" && written.Standstill != draft.Empty; keepsItsNodes {
		record.Built, record.Pending = pool.Current.Digest, slices.Clone(pool.Record.Pending)
		if built, known := pool.Record.BuiltFrom(pool.Current.NodePool, pool.Current.Digest); pool.Lagging && known {
			record.Built = built
		} else if pool.Lagging || wasBehind(pool) ||
			pool.Record.MayRollUnseen(pool.Current.NodePool, pool.Current.Digest) {
			record.Built = state.BuiltUnknown
		}
		for _, difference := range pool.Differences(written) {
			record.Pending = append(record.Pending,
				fmt.Sprintf("%s (%s %s %s)", difference.Code, difference.Kind, difference.Name, difference.Path))
		}
		record.Pending = sortedSet(record.Pending)
	}
	if pool.HasNodes && written.Standstill == draft.Empty && (pool.Lagging || pool.Moves(written)) {
		record.Built = state.BuiltUnknown // It may be given a size again before they have gone.
	}
	if !pool.Lagging && !pool.Rolls(written) && awaitsOperator(pool) {
		record.Built = state.BuiltUnknown
	}
	record.NodeKeys = sortedSet(slices.Concat(
		pool.Record.NodeKeys, hypershift.NodeKeys(pool.Current.NodePool), hypershift.NodeKeys(written.NodePool)))
	record.NodeMarks = pool.Record.NodeMarks
	if pool.Exists && len(record.NodeKeys) > 0 && record.NodeMarks.KeyID != d.Observed.Key.ID() {
		// After the write, nothing else would tell which labels and taints the Nodes have had.
		record.NodeMarks = pool.Record.MarksFor(pool.Current.NodePool, d.Observed.Key, d.Observed.Now)
	}
	return record
}

// wasBehind reports whether the pool's nodes were older than its present inputs, and no rollout has finished since.
func wasBehind(pool *draft.Pool) bool {
	built, known := pool.Record.BuiltFrom(pool.Current.NodePool, pool.Current.Digest)
	return known && built != pool.Current.Digest
}

// awaitsOperator reports whether someone else has moved the pool's inputs, and the operator has yet to see that.
func awaitsOperator(pool *draft.Pool) bool {
	movedByOthers := pool.Record.Applied != "" && pool.Record.Applied != pool.Current.Digest
	isInDoubt := movedByOthers || wasBehind(pool) || pool.Record.Built == state.BuiltUnknown
	return pool.HasNodes && isInDoubt && hypershift.StatusLags(pool.Current.NodePool)
}

func sortedSet(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
