package guard

import (
	"slices"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Index says which HostedClusters and NodePools depend on an object. It is safe for concurrent use.
type Index struct {
	mutex sync.Mutex
	// users lists who names each source, in a spec or a status, pools lists each cluster's pools,
	// and makers lists the makers of each source.
	users, pools, makers map[fleet.ID][]fleet.ID
}

// NewIndex indexes the given live objects.
func NewIndex(objects map[fleet.ID]*fleet.Object) *Index {
	index := &Index{
		users: make(map[fleet.ID][]fleet.ID, len(objects)), pools: map[fleet.ID][]fleet.ID{}, makers: map[fleet.ID][]fleet.ID{},
	}
	for _, object := range objects {
		index.Add(object)
	}
	return index
}

// Add takes in an object that has been written since. What it named before stays in the index.
func (i *Index) Add(object *fleet.Object) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for _, source := range object.Uses() {
		i.users[source] = append(i.users[source], object.ID)
	}
	if source, provides := object.Provides(); provides {
		i.makers[source] = append(i.makers[source], object.ID)
	}
	if object.ID.IsPool() {
		i.pools[object.Cluster()] = append(i.pools[object.Cluster()], object.ID)
	}
}

// Users returns the HostedClusters and NodePools that name a source.
func (i *Index) Users(source fleet.ID) []fleet.ID {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return slices.Clone(i.users[source])
}

// Makers returns the makers that fill a source.
func (i *Index) Makers(source fleet.ID) []fleet.ID {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return slices.Clone(i.makers[source])
}

// PoolsBuiltFrom returns, in order, the pools whose nodes may be built from an object, or from what it makes.
func (i *Index) PoolsBuiltFrom(id fleet.ID, content tree.Map) []fleet.ID {
	if m := maker.Of(content); m != nil {
		id = fleet.NewID(m.TargetKind, id.Namespace, m.Target)
	}
	i.mutex.Lock()
	defer i.mutex.Unlock()
	var pools []fleet.ID
	for _, user := range append([]fleet.ID{id}, i.users[id]...) {
		if user.IsPool() {
			pools = append(pools, user)
		}
		pools = append(pools, i.pools[user]...)
	}
	slices.SortFunc(pools, fleet.ID.Compare)
	return slices.Compact(pools)
}
