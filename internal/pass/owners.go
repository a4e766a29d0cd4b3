package pass

import (
	"encoding/json"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// FieldManager is the name under which gitsync writes.
const FieldManager = "gitsync"

// Owners tells who manages the fields of a live object.
type Owners struct {
	// The tries are in the API server's FieldsV1 form.
	ours     tree.Map
	operator []tree.Map
	others   []tree.Map
}

// OwnersOf reads the managed fields of a cached object, which holds them as JSON text to save memory.
func OwnersOf(live tree.Map) *Owners {
	var entries []struct {
		Manager, Operation, Subresource string
		FieldsV1                        tree.Map
	}
	owners := &Owners{}
	if json.Unmarshal([]byte(tree.String(live, "metadata", "managedFields")), &entries) != nil {
		return owners
	}
	for _, entry := range entries {
		switch {
		case entry.Subresource == "status":
		case entry.Manager == FieldManager && entry.Operation == "Apply":
			owners.ours = entry.FieldsV1
		case entry.Manager == hypershift.OperatorManager:
			owners.operator = append(owners.operator, entry.FieldsV1)
			fallthrough
		default:
			owners.others = append(owners.others, entry.FieldsV1)
		}
	}
	return owners
}

// TriePath returns where a field is in a FieldsV1 trie.
func TriePath(path tree.Path) tree.Path {
	keys := make(tree.Path, len(path))
	for i, key := range path {
		keys[i] = "f:" + key
	}
	return keys
}

func anyHolds(path tree.Path, tries ...tree.Map) bool {
	keys := TriePath(path)
	for _, trie := range tries {
		if tree.Object(trie, keys...) != nil {
			return true
		}
	}
	return false
}

// Ours reports whether gitsync manages the field or something in it.
func (o *Owners) Ours(path tree.Path) bool { return anyHolds(path, o.ours) }

// Operators reports whether the HyperShift operator manages the field or something in it.
func (o *Owners) Operators(path tree.Path) bool { return anyHolds(path, o.operator...) }

// Others reports whether anyone but gitsync manages the field or something in it.
func (o *Owners) Others(path tree.Path) bool { return anyHolds(path, o.others...) }

// Atomic reports whether a map or list is managed as one value, as the schema of a selector demands.
func (o *Owners) Atomic(path tree.Path) bool {
	held := false
	for _, trie := range append([]tree.Map{o.ours}, o.others...) {
		node := tree.Object(trie, TriePath(path)...)
		if len(node) > 0 {
			return false
		}
		held = held || node != nil
	}
	return held
}
