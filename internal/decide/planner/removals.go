package planner

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/prune"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// removalsOf returns the pools that a unit shrinks. written is the side on which it has landed.
func removalsOf(d *draft.Draft, unit split.Unit, written draft.Side) (removals []rollout.Removal) {
	for _, id := range unit.Paying(split.Removal) {
		removal := removalOf(d, id, d.Object(id).Target)
		isPausedOn := func(side draft.Side) bool {
			return hypershift.Pool{NodePool: side(id), Cluster: side(removal.Cluster)}.IsPaused(d.Observed.Now)
		}
		removal.Paused = isPausedOn(written) || isPausedOn(d.Target)
		removals = append(removals, removal)
	}
	return removals
}

// removalOf says what a pool loses by an edit. With nil for after, it is deleted.
func removalOf(d *draft.Draft, pool fleet.ID, after tree.Map) rollout.Removal {
	before := d.Before(pool)
	removal := rollout.Removal{ID: pool, Cluster: d.ClusterOf(pool).ID, Nodes: hypershift.NodesRemoved(before, after), Deletes: after == nil}
	_, was := hypershift.Size(before)
	_, size := hypershift.Size(after)
	if removal.Nodes > 0 && was-size > removal.Nodes {
		removal.AtMost = was - size
	}
	if size == 0 {
		removal.Successors = successorsOf(d, pool)
	}
	return removal
}

// deletionsOf returns a candidate for each cluster that is to be deleted, and for each pool that goes by itself.
func deletionsOf(d *draft.Draft, pruned prune.Result) (rollouts []Rollout) {
	for _, cluster := range d.Clusters {
		goes := func(id fleet.ID) bool { return pruned.Goes(id) && !hypershift.IsBeingDeleted(d.Before(id)) }
		leaving := slices.DeleteFunc(cluster.Members(), func(id fleet.ID) bool { return !goes(id) })
		add := func(subject fleet.ID, candidate rollout.Candidate, members ...fleet.ID) {
			if !d.Observed.Unknown.History {
				candidate.ID = d.Observed.Key.Digest("delete", tree.String(d.Before(subject), "metadata", "uid"))[:12]
			}
			rollouts = append(rollouts, Rollout{Candidate: candidate, Clusters: []fleet.ID{cluster.ID}, Deleted: members})
		}
		if len(leaving) > 0 && d.Before(cluster.ID) != nil && !d.Git.Has(cluster.ID) && d.Object(cluster.ID).Managed() {
			add(cluster.ID, rollout.Candidate{Deletes: cluster.ID}, leaving...)
			continue
		}
		for _, pool := range leaving {
			add(pool, rollout.Candidate{Removals: []rollout.Removal{removalOf(d, pool, nil)}}, pool)
		}
	}
	return rollouts
}

// successorsOf returns the pools that have to get their nodes before the given one loses all of its own. No manifest
// says which replaces which, so they are those of its cluster that are short of nodes.
func successorsOf(d *draft.Draft, leaving fleet.ID) (successors []string) {
	if nodes, _ := hypershift.RunningNodes(d.Before(leaving)); nodes == 0 {
		return nil
	}
	cluster, awaited := d.ClusterOf(leaving), []string{}
	for _, waiting := range cluster.Record.Waiting {
		for _, removal := range waiting.Removals {
			awaited = append(awaited, removal.Successors...)
		}
	}
	for _, pool := range cluster.Pools {
		object := d.Object(pool.ID)
		wanted, _ := hypershift.Size(object.Target)
		if !hypershift.GivesSize(object.Target) {
			wanted = 1 // A missing value is no wish for an empty pool.
		}
		nodes, _ := hypershift.RunningNodes(object.Before)
		isAwaited := slices.Contains(awaited, pool.ID.Name)
		isUnrecorded := cluster.Record.Pools[pool.ID.Name] == nil && !d.Observed.Unknown.History
		// One that the operator has yet to see can only be a replacement if it is new or changed.
		isNew := isAwaited || isUnrecorded || object.Committed() || createdAt(object.Before) > createdAt(d.Before(leaving))
		isShort := nodes < wanted && (hypershift.HasOperator(object.Before) || isNew)
		isUnwell := isAwaited && wanted > 0 && hypershift.ConditionOf(object.Before, "AllNodesHealthy").Status == "False"
		if object.Git != nil && hypershift.HasMachines(object.Target) && (isShort || isUnwell) {
			successors = append(successors, pool.ID.Name)
		}
	}
	return successors
}

// createdAt returns a time that sorts as text.
func createdAt(object tree.Map) string { return tree.String(object, "metadata", "creationTimestamp") }
