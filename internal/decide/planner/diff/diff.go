// Package diff is the planner's first stage. It finds the objects that may differ between Git and the observation,
// and from them the clusters that the change touches.
//
// It looks at a batch, which may be the whole fleet. The later stages cost what the change does.
package diff

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Find returns the first draft of a change.
func Find(git *fleet.Snapshot, seen *observed.Observed) *draft.Draft {
	d := draft.New(git, seen)
	batch := seen.Batch
	if batch == nil {
		batch = everything(d)
	}
	batch = withoutBroken(d, batch)
	for _, id := range batch.Objects {
		if object := d.Object(id); mayDiffer(object, seen) {
			d.Objects[id] = object
		}
	}
	if seen.Scope != observed.DriftOnly {
		d.Removed = slices.SortedFunc(slices.Values(batch.Removed), fleet.ID.Compare)
	}
	for _, id := range slices.Concat(d.Removed, git.Rejected) {
		d.Objects[id] = d.Object(id)
	}

	for _, object := range slices.Collect(maps.Values(d.Objects)) {
		for _, source := range object.Makes() {
			d.Objects[source] = d.Object(source)
		}
	}
	touched := touchedClusters(d, batch)
	for _, id := range slices.SortedFunc(maps.Keys(touched.clusters), fleet.ID.Compare) {
		if !seen.Broken[id] {
			d.AddCluster(id, touched.poolsOf(id))
		}
	}
	return d
}

// everything returns the batch that is the whole fleet.
func everything(d *draft.Draft) *observed.Batch {
	batch := &observed.Batch{}
	for id := range d.Git.Objects {
		if !d.Observed.Settled[id] {
			batch.Objects = append(batch.Objects, id)
		}
	}
	for id := range d.Observed.Inventory.All {
		if d.Git.Objects[id] == nil {
			batch.Removed = append(batch.Removed, id)
		}
	}
	for id := range d.Index().Clusters() {
		if d.Observed.Records[id] == nil {
			batch.Clusters = append(batch.Clusters, id)
		}
	}
	batch.Clusters = slices.AppendSeq(batch.Clusters, maps.Keys(d.Observed.Records))
	return batch
}

// withoutBroken returns a batch less all that belongs to a cluster which cannot be planned.
func withoutBroken(d *draft.Draft, batch *observed.Batch) *observed.Batch {
	if len(d.Observed.Broken) == 0 {
		return batch
	}
	others := func(ids []fleet.ID) []fleet.ID {
		return slices.DeleteFunc(slices.Clone(ids), func(id fleet.ID) bool { return d.Observed.LeftOut[id] })
	}
	return &observed.Batch{
		Objects: others(batch.Objects), Removed: others(batch.Removed), Clusters: others(batch.Clusters), IsNarrow: batch.IsNarrow,
	}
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
