// Package index says which objects belong together: the members of a cluster, and the users and makers of a source.
//
// An index may hold several sides of the fleet, such as Git and the live objects, and answers for all of them at once.
// Keeping one up to date costs what has changed. The package is pure, and an index is not safe for concurrent edits.
package index

import (
	"iter"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Index relates objects by their IDs.
type Index struct{ members, users, makers, readers relation }

// relation counts on how many sides one object is related to another.
type relation map[fleet.ID]map[fleet.ID]int8

// Of indexes some sides of the fleet.
func Of(sides ...map[fleet.ID]*fleet.Object) *Index {
	index := &Index{members: relation{}, users: relation{}, makers: relation{}, readers: relation{}}
	for _, objects := range sides {
		for _, object := range objects {
			index.count(object, 1)
		}
	}
	return index
}

// Replace takes in the change of one object on one side. Either may be nil.
func (i *Index) Replace(old, current *fleet.Object) {
	// In this order, a set that both belong to is never emptied and made again.
	i.count(current, 1)
	i.count(old, -1)
}

func (i *Index) count(object *fleet.Object, by int8) {
	if object == nil {
		return
	}
	if source, provides := object.Provides(); provides {
		i.makers.count(source, object.ID, by)
	}
	for _, template := range object.Templates() {
		i.readers.count(template, object.ID, by)
	}
	if !object.ID.IsMember() {
		return
	}
	i.members.count(object.Cluster(), object.ID, by)
	for _, source := range object.References() {
		i.users.count(source, object.ID, by)
	}
}

func (r relation) count(key, related fleet.ID, by int8) {
	if r[key] == nil {
		r[key] = map[fleet.ID]int8{}
	}
	if r[key][related] += by; r[key][related] == 0 {
		delete(r[key], related)
	}
	if len(r[key]) == 0 {
		delete(r, key)
	}
}

func (r relation) sorted(key fleet.ID) []fleet.ID {
	if r[key] == nil {
		return nil
	}
	return slices.SortedFunc(maps.Keys(r[key]), fleet.ID.Compare)
}

// Clusters yields every cluster that has a member, in no order.
func (i *Index) Clusters() iter.Seq[fleet.ID] { return maps.Keys(i.members) }

// CountClusters returns how many those are.
func (i *Index) CountClusters() int { return len(i.members) }

// Members returns a cluster's HostedCluster and NodePools, in order.
func (i *Index) Members(cluster fleet.ID) []fleet.ID { return i.members.sorted(cluster) }

// Users yields the HostedClusters and NodePools that name a source, in no order. They may be the whole fleet.
func (i *Index) Users(source fleet.ID) iter.Seq[fleet.ID] { return maps.Keys(i.users[source]) }

// Makers returns the makers that target a source, in order.
func (i *Index) Makers(source fleet.ID) []fleet.ID { return i.makers.sorted(source) }

// Readers returns the makers that take a template from a source, in order.
func (i *Index) Readers(source fleet.ID) []fleet.ID { return i.readers.sorted(source) }
