package revoke

import (
	"maps"
	"slices"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Book indexes the records for the verdicts, and reads again only those that have changed.
// The zero value is empty. It is safe for concurrent use.
type Book struct {
	mutex     sync.Mutex
	records   map[fleet.ID]*state.Cluster
	byCluster map[fleet.ID][]*use
	// bySource has every use, and changed those that have been rotated or are to be.
	bySource, changed relation[fleet.ID, *use]

	// bySet says which uses may have a set of credentials. A fleet repeats a few sets many times.
	bySet relation[state.Credentials, *use]
	// sets lists, by the digest of a credential, the sets that have it.
	sets relation[string, state.Credentials]
	// byContent goes by the digests of whole contents, which is all that an earlier release recorded.
	byContent relation[string, *use]
	// byKey lists the uses by the key of their digests. Those under different keys cannot be compared.
	byKey relation[string, *use]
	// unknown holds the uses that may have any credential.
	unknown map[*use]bool
}

// relation holds a list for each key. Most have one entry, for which a map would be wasteful.
type relation[K, V comparable] map[K]*members[V]

type members[V comparable] struct {
	first  V
	others map[V]bool
}

func (r relation[K, V]) put(key K, value V, isIn bool) {
	switch m := r[key]; {
	case m == nil && isIn:
		r[key] = &members[V]{first: value}
	case m == nil, isIn && m.first == value:
	case isIn && m.others == nil:
		m.others = map[V]bool{value: true}
	case isIn:
		m.others[value] = true
	case m.first != value:
		delete(m.others, value)
	default:
		for m.first = range m.others {
			delete(m.others, m.first)
			return
		}
		delete(r, key)
	}
}

// of returns the entries for a key, in no order.
func (r relation[K, V]) of(key K) []V {
	m := r[key]
	if m == nil {
		return nil
	}
	return slices.AppendSeq([]V{m.first}, maps.Keys(m.others))
}

func (b *Book) update(records Records, seen Observations) {
	if b.byCluster == nil {
		b.byCluster, b.unknown = map[fleet.ID][]*use{}, map[*use]bool{}
		b.bySource, b.changed = relation[fleet.ID, *use]{}, relation[fleet.ID, *use]{}
		b.bySet, b.sets = relation[state.Credentials, *use]{}, relation[string, state.Credentials]{}
		b.byContent, b.byKey = relation[string, *use]{}, relation[string, *use]{}
	}
	b.records = records.Clusters()
	counts := func(id fleet.ID, record *state.Cluster) bool {
		return record != nil && (record.Managed || seen.Exists == nil || seen.Exists(id))
	}
	for id, uses := range b.byCluster {
		if record := b.records[id]; record != uses[0].cluster || !counts(id, record) {
			b.enter(uses, false)
			delete(b.byCluster, id)
		}
	}
	for id, record := range b.records {
		if b.byCluster[id] != nil || !counts(id, record) {
			continue
		}
		if uses := usesIn(record); len(uses) > 0 {
			b.enter(uses, true)
			b.byCluster[id] = uses
		}
	}
}

// enter adds some uses, or takes them out.
func (b *Book) enter(uses []*use, isIn bool) {
	for _, u := range uses {
		b.bySource.put(u.source, u, isIn)
		b.changed.put(u.source, u, isIn && u.hasChanged())
		b.byKey.put(u.keyID(), u, isIn)
		for _, digest := range u.mayHoldContents() {
			b.byContent.put(digest, u, isIn)
		}
		for _, set := range u.mayHold() {
			wasHeld := b.bySet[set] != nil
			b.bySet.put(set, u, isIn)
			if isHeld := b.bySet[set] != nil; isHeld != wasHeld {
				for _, digest := range set.Digests() {
					b.sets.put(digest, set, isHeld)
				}
			}
		}
		if b.unknown[u] = true; !isIn || u.whyUnknown() == "" {
			delete(b.unknown, u)
		}
	}
}
