package observed

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Hints are the live facts that may inform a plan between two revisions. They hold no content of any Secret.
type Hints struct {
	Records map[fleet.ID]*state.Cluster
	// NodeCounts gives the running nodes of each pool.
	NodeCounts map[fleet.ID]int
	// Running gives what each control plane runs, and each pool that is not at the minor version of its spec.
	Running map[fleet.ID]hypershift.Running
	// Operator is what the running operator says of its version.
	Operator []hypershift.VersionReport
}

// FromRevision returns the world as it would be with one revision applied, for planning the step to the next.
// The caller adds the time, the rules and the schemas.
func FromRevision(applied, next *fleet.Snapshot, hints Hints) *Observed {
	o := &Observed{
		Unknown: Unknown{FieldOwners: true, History: true, OtherObjects: true, Status: true, StartTime: true},
		Objects: asDelivered(applied.Objects, hints.Records), Revision: applied.Revision, Profile: &applied.Profile,
		Records: hints.Records, NodeCounts: hints.NodeCounts, Running: hints.Running,
		Batch: &Batch{Clusters: slices.Collect(maps.Keys(hints.Records))},
	}
	entries := make(map[fleet.ID]state.Entry, len(applied.Objects))
	for id, object := range applied.Objects {
		entries[id] = state.Entry{APIVersion: tree.String(object.Content, "apiVersion"), File: object.File}
		if next.Objects[id] == nil {
			o.Batch.Removed = append(o.Batch.Removed, id)
		}
	}
	o.Inventory = o.Inventory.With(entries)
	for id, object := range next.Objects {
		if old := applied.Objects[id]; old == nil || old != object && !tree.Equal(old.Content, object.Content) {
			o.Batch.Objects = append(o.Batch.Objects, id)
		}
	}
	return o
}

// asDelivered returns a revision's objects as the records say that they stand in the cluster:
// with their aliases, and without their withheld fields.
func asDelivered(objects map[fleet.ID]*fleet.Object, records map[fleet.ID]*state.Cluster) map[fleet.ID]*fleet.Object {
	if len(records) == 0 {
		return objects
	}
	delivered := maps.Clone(objects)
	for id, record := range records {
		if objects[id] == nil || len(record.Aliases)+len(record.Withheld) == 0 {
			continue
		}
		cluster := objects[id].Content
		for _, alias := range record.Aliases {
			source := &fleet.Object{Content: tree.Map{
				"apiVersion": "v1",
				"kind":       hypershift.ConfigMap,
				"metadata":   tree.Map{"namespace": id.Namespace},
			}}
			if inGit := objects[alias.GitSource(id)]; inGit != nil {
				source = inGit
			}
			delivered[alias.LiveSource(id)] = source.WithContent(tree.With(source.Content, alias.Live, "metadata", "name"))
			cluster = tree.With(cluster, alias.Live, tree.ParsePath(alias.Path)...)
		}
		for _, withheld := range record.Withheld {
			if withheld.Object == id.String() {
				cluster = tree.SetOrDrop(cluster, withheld.Kept, tree.ParsePath(withheld.Path)...)
			}
		}
		delivered[id] = objects[id].WithContent(cluster)
	}
	return delivered
}
