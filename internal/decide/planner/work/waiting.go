package work

import (
	"cmp"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/wording"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// waitingByCluster lists each rollout that may not start under every cluster that it spans.
func waitingByCluster(decision *planner.Decision) map[fleet.ID][]state.Waiting {
	byCluster := map[fleet.ID][]state.Waiting{}
	for _, next := range decision.Rollouts {
		if next.Starts() || !next.Disrupts() {
			continue
		}
		shared := state.Waiting{
			ID: next.ID, Nodes: next.Nodes(decision.Draft), For: string(next.When), Message: next.Message,
			Drift: next.IsUnasked(), Untried: next.Untried,
			Edits: editsOf(decision.Draft, next), Unusual: next.OverwritesHandEdit || next.RolledIn != fleet.ID{},
		}
		if next.Stage() != "" {
			shared.Stage, shared.Since = next.Stage(), cmp.Or(next.WaitingSince, decision.Draft.Observed.Now)
		}
		entries := map[fleet.ID]*state.Waiting{}
		for _, cluster := range next.Clusters {
			entries[cluster] = new(shared)
			entries[cluster].Drifted = next.DriftedIn(decision.Draft, cluster)
		}
		addCosts(entries, next)
		for _, pool := range next.Unit.Gated {
			entry := entries[pool.Cluster]
			entry.Pools = append(entry.Pools, pool.ID.Name)
			for _, difference := range pool.Differences(decision.Split.Targets[pool.ID]) {
				entry.Reasons = appendNew(entry.Reasons, difference.Code+" "+difference.Path)
				entry.Changes = appendNew(entry.Changes, difference.Path+": "+wording.Change(decision.Draft, pool, difference))
			}
			if nodes := decision.Draft.NodesOnceGrown(pool).Most; hypershift.UpdatesInPlace(pool.Current.NodePool) {
				entry.Rebooted += nodes
			} else {
				entry.Replaced += nodes
			}
		}
		for cluster, entry := range entries {
			byCluster[cluster] = append(byCluster[cluster], *entry)
		}
	}
	return byCluster
}

// needlessIn returns the waits of a cluster's record whose fields are all as Git wants them.
func needlessIn(d *draft.Draft, cluster *draft.Cluster) (needless []state.Waiting) {
	mayDiffer := func(edit state.Edit) bool {
		id, _ := fleet.ParseID(edit.Object)
		object, path := d.Objects[id], tree.ParsePath(edit.Path)
		if object == nil || object.Git == nil || object.Before == nil || object.OutOfScope {
			return true
		}
		return edit.Path != "" && !tree.Equal(tree.Get(object.Before, path...), tree.Get(object.Plain, path...))
	}
	for _, waiting := range cluster.Record.Waiting {
		if !waiting.Drift && len(waiting.Edits) > 0 && !slices.ContainsFunc(waiting.Edits, mayDiffer) {
			needless = append(needless, waiting)
		}
	}
	return needless
}

// maxEdits bounds a record. Beyond it, one edit of no object stands for the rest.
const maxEdits = 100

// editsOf lists the fields that a candidate writes, short of any key that may be secret.
func editsOf(d *draft.Draft, next planner.Rollout) (edits []state.Edit) {
	for _, deleted := range next.Deleted {
		edits = append(edits, state.Edit{Object: deleted.String()})
	}
	for _, edit := range next.Unit.Edits {
		secrecy := d.Secrecy(d.Object(edit.Object))
		if edit.Path == nil {
			edits = append(edits, state.Edit{Object: edit.Object.String()})
		}
		for _, delta := range edit.Deltas {
			path := secrecy.Shown(delta.Path)
			if edit.Object.IsSource() {
				path = path[:1]
			} else if !secrecy.Known || secrecy.Whole {
				path = path[:min(len(path), 2)]
			}
			edits = append(edits, state.Edit{Object: edit.Object.String(), Path: path.String()})
		}
	}
	if edits = slices.Compact(edits); len(edits) > maxEdits {
		return append(edits[:maxEdits], state.Edit{})
	}
	return edits
}

// addCosts enters all that a candidate costs beside its rollouts.
func addCosts(entries map[fleet.ID]*state.Waiting, next planner.Rollout) {
	for _, plane := range next.ControlPlanes {
		if plane.IsUpgraded() {
			entries[plane.Cluster].Upgrade = &plane.Step
		}
		if plane.Restart != nil {
			entries[plane.Cluster].Restarts = plane.Restart.Components
		}
	}
	for _, edit := range next.Unit.Edits {
		if edit.Cost == split.Restart && len(edit.Pools) == 0 {
			entries[edit.Object].Reasons = append(entries[edit.Object].Reasons, edit.Path.String())
		}
	}
	for _, removal := range next.Removals {
		entry := entries[removal.Cluster]
		entry.Removals = append(entry.Removals, state.Removal{
			Pool: removal.ID.Name, Nodes: removal.Nodes, AtMost: removal.AtMost, Deletes: removal.Deletes, Successors: removal.Successors,
		})
	}
	if entry := entries[next.Deletes]; entry != nil {
		entry.Deletes = true
	}
}

// admittedByCluster lists the IDs of what starts on someone's order. The record of a rollout or an upgrade keeps only
// one such order alive, and a removal has none.
func admittedByCluster(decision *planner.Decision) map[fleet.ID][]string {
	admitted := map[fleet.ID][]string{}
	for _, next := range decision.Rollouts {
		isRecorded := len(next.Pools) > 0 || next.Kind == rollout.Recreation
		if next.Starts() && (next.Approved || next.Overridden) && !isRecorded {
			for _, cluster := range next.Clusters {
				admitted[cluster] = append(admitted[cluster], next.ID)
			}
		}
	}
	return admitted
}
