// Package diff is the planner's first stage. It finds the objects that may differ between Git and the observation,
// and from them the clusters that the change touches.
//
// It is the only stage that looks at every object. The later ones cost what the change does, not what the fleet does.
package diff

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Find returns the first draft of a change.
func Find(git *fleet.Snapshot, seen *observed.Observed) *draft.Draft {
	d := draft.New(git, seen)
	for _, id := range unsettled(git, seen) {
		if object := d.Object(id); mayDiffer(object, seen) {
			d.Objects[id] = object
		}
	}
	d.Removed = removed(git, seen)
	for _, id := range slices.Concat(d.Removed, git.Rejected) {
		d.Objects[id] = d.Object(id)
	}

	for _, object := range slices.Collect(maps.Values(d.Objects)) {
		for _, source := range object.Makes() {
			d.Objects[source] = d.Object(source)
		}
	}
	touched := touchedClusters(d)
	for _, id := range slices.SortedFunc(maps.Keys(touched.clusters), fleet.ID.Compare) {
		d.AddCluster(id, touched.poolsOf(id))
	}
	return d
}

// unsettled returns the objects from Git that have to be compared.
func unsettled(git *fleet.Snapshot, seen *observed.Observed) []fleet.ID {
	if seen.Local {
		return seen.Changed
	}
	var ids []fleet.ID
	for id, object := range git.Objects {
		if !seen.Settled[object] {
			ids = append(ids, id)
		}
	}
	return ids
}

// mayDiffer reports whether an object from Git is worth planning.
func mayDiffer(object *draft.Object, seen *observed.Observed) bool {
	if object.Differs() {
		return true
	}
	if seen.Unknown.History {
		// It has changed in Git, perhaps in a field that is never written, which the plan has to tell.
		return len(hypershift.Bookkeeping(object.Git.Content)) > 0
	}
	deviatesFromGit := object.Entry.Declared != object.Entry.Applied
	return object.Committed() || deviatesFromGit || object.Entry.File != object.Git.File || object.HasStaleSecrecy()
}

// removed returns the managed objects that Git no longer has.
func removed(git *fleet.Snapshot, seen *observed.Observed) []fleet.ID {
	if seen.Scope == observed.DriftOnly || seen.Local {
		return nil
	}
	var ids []fleet.ID
	for id := range seen.Inventory {
		if git.Objects[id] == nil {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, fleet.ID.Compare)
	return ids
}
