package tree

import (
	"hash/maphash"
	"sync"
)

// maxShared bounds the table. Emptying it loses only sharing that is yet to come.
const maxShared = 1 << 14

var shared = struct {
	sync.Mutex
	seed  maphash.Seed
	nodes map[uint64]any
	keys  map[string]string
}{seed: maphash.MakeSeed(), nodes: map[uint64]any{}, keys: map[string]string{}}

// Share returns a tree equal to node that reuses the equal branches of trees seen lately.
// The specs of a fleet are mostly alike, so this halves the memory that a fleet takes.
// It edits node, which must be the caller's own.
func Share(node any) any {
	shared.Lock()
	defer shared.Unlock()
	if len(shared.nodes) > maxShared {
		clear(shared.nodes)
	}
	node, _ = share(node)
	return node
}

// ShareFields calls Share for those of the given fields that a map has. It edits the map.
func ShareFields(node Map, keys ...string) {
	for _, key := range keys {
		if node[key] != nil {
			node[key] = Share(node[key])
		}
	}
}

func share(node any) (any, uint64) {
	var sum uint64
	switch branch := node.(type) {
	case Map:
		for key, value := range branch {
			var child uint64
			branch[key], child = share(value)
			sum += maphash.String(shared.seed, key) * (child | 1) // A sum, since the order of keys varies.
		}
	case []any:
		for i, item := range branch {
			var child uint64
			branch[i], child = share(item)
			sum = sum*31 + child + 1
		}
	case string:
		sum = maphash.String(shared.seed, branch)
	default:
		return node, maphash.Comparable(shared.seed, node)
	}
	sum = maphash.Comparable(shared.seed, sum)
	if known, seen := shared.nodes[sum]; seen && Equal(known, node) {
		return known, sum
	}
	shared.nodes[sum] = node
	return node, sum
}

// ShareKeys has the maps of a tree use one copy of each key, where a decoder has made one for each map.
// It edits node, which must be the caller's own.
func ShareKeys(node any) {
	switch branch := node.(type) {
	case Map:
		for key, value := range branch {
			ShareKeys(value)
			branch[sharedKey(key)] = value
		}
	case []any:
		for _, item := range branch {
			ShareKeys(item)
		}
	}
}

func sharedKey(key string) string {
	shared.Lock()
	defer shared.Unlock()
	if known, seen := shared.keys[key]; seen {
		return known
	}
	if len(shared.keys) > maxShared {
		clear(shared.keys)
	}
	shared.keys[key] = key
	return key
}
