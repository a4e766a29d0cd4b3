package state

import (
	"hash/maphash"
	"maps"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// PartlyApplied stands in Entry.Declared while only a part of a commit has been written.
const PartlyApplied = "partial"

// Entry is one managed object in the inventory, which alone decides what may be deleted.
type Entry struct {
	APIVersion string `json:"apiVersion"`
	File       string `json:"file,omitempty"`
	// Declared is the digest of the object in Git when it was last applied whole, and Applied that of
	// what was sent for it; they differ under an alias or a withheld field. Both are empty until then.
	Declared string `json:"declared,omitempty"`
	Applied  string `json:"applied,omitempty"`
	// Respellable lists, with spaces between them, the declared fields that the operator may take over by respelling
	// them. The managed fields then no longer show that they came from Git.
	Respellable string `json:"respellable,omitempty"`
	// Secrecy covers all that gitsync may have written to the live object.
	Secrecy Secrecy `json:"secrecy,omitzero"`
	// EtcdKeyOf lists, with spaces between them, the clusters that have had the object, or what it makes, as an etcd key.
	EtcdKeyOf string `json:"etcdKeyOf,omitempty"`
	// KeptBy is another tool's mark against deleting the object, as Git last had it. It may never have been written.
	KeptBy string `json:"keptBy,omitempty"`
}

// Inventory lists the managed objects. It is immutable, so a pass can keep it, and in parts, so that a change copies
// little. The zero value is empty. Two are == if no entry has changed between them.
type Inventory struct{ parts *inventoryParts }

type inventoryParts [256]map[fleet.ID]Entry

var partSeed = maphash.MakeSeed()

func partOf(id fleet.ID) uint8 { return uint8(maphash.Comparable(partSeed, id)) }

// Entry returns that of one object, or the zero value.
func (i Inventory) Entry(id fleet.ID) Entry {
	if i.parts == nil {
		return Entry{}
	}
	return i.parts[partOf(id)][id]
}

// Has reports whether an object is managed.
func (i Inventory) Has(id fleet.ID) bool { return i.Entry(id) != Entry{} }

// All yields the entries, in no order.
func (i Inventory) All(yield func(fleet.ID, Entry) bool) {
	if i.parts == nil {
		return
	}
	for _, part := range i.parts {
		for id, entry := range part {
			if !yield(id, entry) {
				return
			}
		}
	}
}

// With returns an inventory in which the given entries are set. One that is the zero value is removed.
func (i Inventory) With(entries map[fleet.ID]Entry) Inventory {
	var edited inventoryParts
	if i.parts != nil {
		edited = *i.parts
	}
	copied := map[uint8]bool{}
	for id, entry := range entries {
		at := partOf(id)
		if edited[at][id] == entry {
			continue
		}
		if !copied[at] {
			part := make(map[fleet.ID]Entry, len(edited[at]))
			maps.Copy(part, edited[at])
			edited[at], copied[at] = part, true
		}
		if edited[at][id] = entry; entry == (Entry{}) {
			delete(edited[at], id)
		}
	}
	if len(copied) == 0 {
		return i
	}
	return Inventory{&edited}
}
