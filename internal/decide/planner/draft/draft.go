// Package draft holds the value that the planner's stages hand on:
// the objects, clusters and pools that a change touches.
//
// No query changes a Draft. A stage that has something to add works on a Clone, and returns that.
// Objects and pools are never edited, only replaced, so a clone shares them safely.
package draft

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/index"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Draft is a change in the making.
type Draft struct {
	Git      *fleet.Snapshot
	Observed *observed.Observed

	// Objects holds what may differ, and all that the touched clusters consist of or name.
	Objects map[fleet.ID]*Object
	// Clusters are those that the change may touch, in order.
	Clusters []*Cluster
	// Removed lists, in order, the managed objects that Git no longer has.
	Removed []fleet.ID
	// KeptFields and AliasConflicts come from the stage that avoids rollouts.
	KeptFields     []KeptField
	AliasConflicts []AliasConflict

	// clusterOf gives the index in Clusters for a HostedCluster or NodePool.
	clusterOf map[fleet.ID]int
	// users lists, for each source, the HostedClusters and NodePools of the touched clusters that name it.
	// A maker has those of its target.
	users map[fleet.ID][]fleet.ID
	// Index and Ledger are the observation's, or are made when first asked for.
	Index  func() *index.Index
	Ledger func() *rollout.Ledger
	keyID  func() string
}

// KeptField is a field that keeps its live value, because writing Git's would roll nodes to no purpose.
type KeptField struct {
	Object fleet.ID
	Path   tree.Path
	// ByAgent is set if the node agent delivers Git's value. Otherwise Git's means the same as the live one.
	ByAgent bool
	// Pools are those that the field would roll.
	Pools []*Pool
	// Released is set if they all roll anyway, so that Git's value is written with that rollout.
	Released bool
}

// AliasConflict is a source that one cluster's alias fills with other content than another user wants.
type AliasConflict struct {
	Cluster fleet.ID
	Alias   state.Alias
	User    fleet.ID
}

// New returns a draft that touches nothing yet.
func New(git *fleet.Snapshot, seen *observed.Observed) *Draft {
	d := &Draft{
		Git: git, Observed: seen, keyID: sync.OnceValue(seen.Key.ID),
		Objects: map[fleet.ID]*Object{}, clusterOf: map[fleet.ID]int{}, users: map[fleet.ID][]fleet.ID{},
		Index: func() *index.Index { return seen.Index }, Ledger: func() *rollout.Ledger { return seen.Ledger },
	}
	if seen.Index == nil {
		d.Index = sync.OnceValue(func() *index.Index { return index.Of(seen.Objects, git.Objects) })
	}
	if seen.Ledger == nil {
		d.Ledger = sync.OnceValue(func() *rollout.Ledger { return seen.Survey(git, d.Index()) })
	}
	return d
}

// Clone returns a draft that may be edited without any effect on this one.
func (d *Draft) Clone() *Draft {
	clone := *d
	clone.Objects, clone.users, clone.clusterOf = maps.Clone(d.Objects), maps.Clone(d.users), maps.Clone(d.clusterOf)
	clone.KeptFields, clone.AliasConflicts = slices.Clone(d.KeptFields), slices.Clone(d.AliasConflicts)
	clone.Clusters = make([]*Cluster, len(d.Clusters))
	for i, cluster := range d.Clusters {
		clone.Clusters[i] = cluster.clone()
	}
	return &clone
}

// AddCluster adds a cluster with its pools and all that they name, live or in Git. Clusters must be added in order.
func (d *Draft) AddCluster(id fleet.ID, pools []fleet.ID) {
	cluster := &Cluster{ID: id, Record: cmp.Or(d.Observed.Records[id], &state.Cluster{})}
	for _, member := range append([]fleet.ID{id}, pools...) {
		d.Objects[member], d.clusterOf[member] = d.Object(member), len(d.Clusters)
		for _, source := range d.Objects[member].References() {
			d.AddUser(source, member)
		}
	}
	for _, pool := range pools {
		cluster.Pools = append(cluster.Pools, d.newPool(pool, cluster))
	}
	d.Clusters = append(d.Clusters, cluster)
}

// AddUser notes that a HostedCluster or NodePool names a source.
func (d *Draft) AddUser(source, user fleet.ID) {
	for _, used := range append([]fleet.ID{source}, d.MakersOf(source)...) {
		d.Objects[used] = d.Object(used)
		if users := d.users[used]; len(users) == 0 || users[len(users)-1] != user {
			d.users[used] = append(users, user)
		}
	}
}

// Users returns the HostedClusters and NodePools of the touched clusters that name a source, live or in Git.
func (d *Draft) Users(source fleet.ID) []fleet.ID { return d.users[source] }

// ClusterOf returns the touched cluster that a HostedCluster is or a NodePool belongs to, or nil.
func (d *Draft) ClusterOf(member fleet.ID) *Cluster {
	if i, touched := d.clusterOf[member]; touched {
		return d.Clusters[i]
	}
	return nil
}

// ClustersUsing returns the touched clusters that an object belongs to or is named by.
func (d *Draft) ClustersUsing(id fleet.ID) []*Cluster {
	if cluster := d.ClusterOf(id); cluster != nil {
		return []*Cluster{cluster}
	}
	var clusters []*Cluster
	for _, user := range d.users[id] {
		clusters = append(clusters, d.ClusterOf(user))
	}
	return slices.Compact(clusters)
}

// PoolsUsing returns the pools whose nodes may be built from an object.
func (d *Draft) PoolsUsing(id fleet.ID) []*Pool {
	users := d.users[id]
	if d.ClusterOf(id) != nil {
		users = []fleet.ID{id}
	}
	var pools []*Pool
	seen := map[*Pool]bool{}
	for _, user := range users {
		for _, pool := range d.ClusterOf(user).Pools {
			if (user.IsCluster() || pool.ID == user) && !seen[pool] {
				pools, seen[pool] = append(pools, pool), true
			}
		}
	}
	return pools
}

// ObjectsOf returns a cluster's HostedCluster and pools, the sources that they name live or in Git,
// and the makers of those.
func (d *Draft) ObjectsOf(cluster *Cluster) []*Object {
	ids := cluster.Members()
	for _, member := range cluster.Members() {
		for _, source := range d.Object(member).References() {
			ids = append(append(ids, source), d.MakersOf(source)...)
		}
	}
	for _, alias := range cluster.Aliases {
		ids = append(ids, alias.LiveSource(cluster.ID))
	}
	var objects []*Object
	for i, id := range ids {
		if !slices.Contains(ids[:i], id) {
			objects = append(objects, d.Object(id))
		}
	}
	return objects
}

// InWritingOrder returns the objects with what is needed before what needs it.
func (d *Draft) InWritingOrder() []*Object {
	return slices.SortedFunc(maps.Values(d.Objects), func(a, b *Object) int {
		return cmp.Or(writingRank(a.ID)-writingRank(b.ID), a.ID.Compare(b.ID))
	})
}

func writingRank(id fleet.ID) int {
	switch {
	case IsNamespace(id):
		return 0
	case id.IsCluster():
		return 2
	case id.IsPool():
		return 3
	}
	return 1
}

// IsNamespace reports whether the ID is that of a Namespace.
func IsNamespace(id fleet.ID) bool { return id.Kind == "Namespace" && id.Group == "" }

// IsRejected reports whether Git names the object, though in a form too broken to be applied.
func (d *Draft) IsRejected(id fleet.ID) bool { return slices.Contains(d.Git.Rejected, id) }

// Fleet yields every HostedCluster and NodePool, touched or not: first the live ones, then those in Git.
func (d *Draft) Fleet() iter.Seq[*fleet.Object] {
	return func(yield func(*fleet.Object) bool) {
		for _, objects := range []map[fleet.ID]*fleet.Object{d.Observed.Objects, d.Git.Objects} {
			for _, object := range objects {
				if object.Cluster().Kind != "" && !yield(object) {
					return
				}
			}
		}
	}
}

// Sides yields an object as it is live and as Git has it, where it exists.
func (d *Draft) Sides(id fleet.ID) iter.Seq[*fleet.Object] {
	return func(yield func(*fleet.Object) bool) {
		for _, object := range []*fleet.Object{d.Observed.Objects[id], d.Git.Objects[id]} {
			if object != nil && !yield(object) {
				return
			}
		}
	}
}

// KeptFieldAt returns the kept field that overlaps a field of the named object.
func (d *Draft) KeptFieldAt(object string, path tree.Path) (KeptField, bool) {
	for _, kept := range d.KeptFields {
		overlaps := path.Within(kept.Path) || kept.Path.Within(path)
		if overlaps && kept.Object.String() == object {
			return kept, true
		}
	}
	return KeptField{}, false
}
