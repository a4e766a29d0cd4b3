// Package split is the planner's stage that separates what may be written at once from what rolls nodes.
//
// It tries each edit in writing order. One that moves no pool's rollout inputs is immediate. The others form units
// with the pools that they move, and are written only when their unit has passed the gates.
package split

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Result is a change in two halves.
type Result struct {
	// Targets holds each pool's state once gitsync is done, for the pools of clusters that are not idle.
	Targets map[fleet.ID]draft.PoolState
	// Rolling holds, by object, the edits that wait for a unit.
	Rolling map[fleet.ID][]Edit
	// Units is in the order of their first pools.
	Units []Unit

	// immediate holds the changed objects with only their immediate edits made.
	immediate map[fleet.ID]tree.Map
}

// Immediate returns the Side on which the immediate edits have been written.
func (r Result) Immediate(d *draft.Draft) draft.Side {
	return func(id fleet.ID) tree.Map {
		if content, changed := r.immediate[id]; changed {
			return content
		}
		return d.Before(id)
	}
}

// Halves splits the draft's change.
func Halves(d *draft.Draft) Result {
	result := Result{
		Targets: map[fleet.ID]draft.PoolState{}, Rolling: map[fleet.ID][]Edit{}, immediate: map[fleet.ID]tree.Map{},
	}
	for _, cluster := range d.Clusters {
		for _, pool := range cluster.Pools {
			if !cluster.Idle {
				result.Targets[pool.ID] = d.PoolOn(pool, d.Target)
			}
		}
	}
	var rolling [][]Edit
	for _, object := range d.InWritingOrder() {
		if !object.Changes() {
			continue
		}
		immediate, edits := result.halve(d, object)
		result.immediate[object.ID] = immediate
		if len(edits) > 0 {
			result.Rolling[object.ID], rolling = edits, append(rolling, edits)
		}
	}
	result.Units = formUnits(d, rolling, result.Targets)
	return result
}

// halve returns an object with its immediate edits made, and the edits that roll.
func (r Result) halve(d *draft.Draft, object *draft.Object) (immediate tree.Map, rolling []Edit) {
	atStake := slices.DeleteFunc(d.PoolsUsing(object.ID), func(pool *draft.Pool) bool {
		return !hasNodesAtStake(d, pool, r.Targets[pool.ID])
	})
	isNewMember := object.Before == nil && !object.ID.IsSource()
	if len(atStake) == 0 || isNewMember {
		return object.Target, nil
	}
	immediate = object.Before
	for _, edit := range editsOf(object) {
		tried := edit.made(immediate, object)
		edit.Pools = movedOn(d, r.Immediate(d).With(object.ID, tried), atStake)
		if len(edit.Pools) == 0 {
			immediate = tried
			continue
		}
		// A pool that the edit moves only together with other changes belongs to the same rollout.
		allButThis := draft.Side(d.Target).With(object.ID, edit.Undone(object.Target))
		for _, pool := range atStake {
			if !slices.Contains(edit.Pools, pool) && d.PoolOn(pool, allButThis).Digest != r.Targets[pool.ID].Digest {
				edit.Pools = append(edit.Pools, pool)
			}
		}
		rolling = append(rolling, edit)
	}
	if len(rolling) == 0 {
		return object.Target, nil
	}
	return immediate, rolling
}

// movedOn returns the pools that have other rollout inputs on the given side, or start to roll there.
func movedOn(d *draft.Draft, side draft.Side, pools []*draft.Pool) []*draft.Pool {
	var moved []*draft.Pool
	for _, pool := range pools {
		if next := d.PoolOn(pool, side); pool.Moves(next) || pool.Rolls(next) {
			moved = append(moved, pool)
		}
	}
	return moved
}

// hasNodesAtStake reports whether a change to the pool's inputs could reach a node without another commit.
func hasNodesAtStake(d *draft.Draft, pool *draft.Pool, target draft.PoolState) bool {
	standsStillThroughout := pool.Current.Standstill != "" && target.Standstill != ""
	return pool.HasNodes && (!standsStillThroughout || pauseCanLapse(d, pool, target))
}

// pauseCanLapse reports whether the pool's pause can end without a commit: it expires, or someone set it by hand.
// Changes to such a pool pass the same gates as a rollout, since nothing will gate them later.
func pauseCanLapse(d *draft.Draft, pool *draft.Pool, target draft.PoolState) bool {
	if d.Observed.Unknown.History || target.Standstill != draft.Paused || hypershift.WaitsForDeletion(target.NodePool) {
		return false
	}
	gitPausesPool := hypershift.IsPausedForGood(d.Object(pool.ID).Declared)
	gitPausesCluster := hypershift.IsPausedForGood(d.Object(pool.Cluster).Declared) &&
		!hypershift.UpdatesInPlace(target.NodePool)
	return !gitPausesPool && !gitPausesCluster
}
