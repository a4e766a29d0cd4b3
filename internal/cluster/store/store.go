// Package store reads and writes the records of one gitsync instance. They are named <instance>.instance,
// <instance>.inventory.<shard> and <instance>.cluster.<namespace>.<name>.
//
// Reads are answered from memory. The store takes in its own writes at once, and learns of everyone else's through
// Put, Drop and Replace. A record that is damaged, or newer than this binary knows, is never rewritten.
// A value that was handed out is immutable; the Update methods edit a copy.
//
// The package imports no Kubernetes client: where records are kept is the business of a Backend.
package store

import (
	"maps"
	"sync"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/gitsync-hcp/gitsync/internal/base/clock"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Store holds one instance's records. It is safe for concurrent use.
type Store struct {
	// Namespace is where the records are kept.
	Namespace string
	// RetryPause is about how long a write that lost a race waits before it tries again. Set it before the first write.
	RetryPause time.Duration
	// Clock is the one by which a brake runs out.
	Clock func() time.Time

	backend Backend
	// owner is the name of the instance.
	owner string
	// writers lets one write to a record run at a time.
	writers keymutex.KeyMutex

	keyMutex  sync.Mutex
	key       state.Key
	keyStored bool

	mutex  sync.RWMutex
	stored map[string]*stored
	// notable holds the few of those that have an order or an error.
	notable   map[string]*stored
	instance  state.Instance
	clusters  map[fleet.ID]*state.Cluster
	inventory state.Inventory
	listeners []func(cluster fleet.ID, ordered bool)
}

// stored is a record with what came of decoding it.
type stored struct {
	Record
	// err is set if this binary must not use or rewrite the record.
	err error
	// concernsOneCluster is set if err leaves the other clusters free to go on.
	concernsOneCluster bool
	// listed names the objects, if this is a part of the inventory.
	listed []fleet.ID
}

// New returns a store that knows no record yet. Replace gives it those that the backend has.
func New(backend Backend, instance, namespace string) *Store {
	return &Store{
		Namespace: namespace,
		Clock:     clock.Now,
		backend:   backend,
		owner:     instance,
		writers:   keymutex.NewHashed(64),
		stored:    map[string]*stored{},
		notable:   map[string]*stored{},
		clusters:  map[fleet.ID]*state.Cluster{},
	}
}

// Err reports a record that is newer than this binary, or damaged. Nothing may be written while there is one.
// A damaged record of a cluster does not count: Cluster returns a stand-in for it, which fails that cluster alone.
func (s *Store) Err() error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	for _, record := range s.notable {
		if record.err != nil && !record.concernsOneCluster {
			return record.err
		}
	}
	return nil
}

// OnChange has listener called whenever a record changes, and told if someone has given an order: an approval, a pause
// or its end. The ID is the zero value unless the record is a cluster's. The store is locked meanwhile, so that nobody
// sees a change before the listeners have heard of it. They must neither block nor call the store.
func (s *Store) OnChange(listener func(cluster fleet.ID, ordered bool)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listeners = append(s.listeners, listener)
}

// Instance returns the instance's own record.
func (s *Store) Instance() state.Instance {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.instance
}

// Cluster returns one cluster's record, or nil.
func (s *Store) Cluster(id fleet.ID) *state.Cluster {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.clusters[id]
}

// Clusters returns every cluster's record.
func (s *Store) Clusters() map[fleet.ID]*state.Cluster {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return maps.Clone(s.clusters)
}

// Inventory returns the managed objects.
func (s *Store) Inventory() state.Inventory {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.inventory
}

// lookUp returns the record of that name, or nil.
func (s *Store) lookUp(name string) *stored {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.stored[name]
}

// IsNew reports whether the instance has no record of its own, not even an order.
func (s *Store) IsNew() bool { return s.lookUp(s.instanceName()) == nil }
