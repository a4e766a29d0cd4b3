package source

import (
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// entriesPerGeneration has room for the directories of a large fleet.
const entriesPerGeneration = 30_000

// listings caches decoded trees. It is bounded in entries rather than trees, since every commit brings
// a new copy of the directory that lists all clusters. What goes unused for a generation is dropped.
type listings struct {
	mutex             sync.Mutex
	current, previous map[plumbing.Hash][]*entry
	entries           int
}

func (l *listings) get(hash plumbing.Hash) ([]*entry, bool) {
	l.mutex.Lock()
	entries, current := l.current[hash]
	older, previous := l.previous[hash]
	l.mutex.Unlock()
	if !current && previous {
		l.add(hash, older)
		return older, true
	}
	return entries, current
}

func (l *listings) add(hash plumbing.Hash, entries []*entry) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.current == nil || l.entries > entriesPerGeneration {
		l.current, l.previous, l.entries = map[plumbing.Hash][]*entry{}, l.current, 0
	}
	l.current[hash] = entries
	l.entries += len(entries) + 1
}
