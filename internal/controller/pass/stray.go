package pass

import (
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// straysIn finds the objects that gitsync has applied and that the inventory lacks.
// That happens when the inventory is lost, or restored from an older copy. The label alone is no proof,
// since the operator's copies inherit it: the managed fields must say that gitsync set it.
func (p *Pass) straysIn(objects map[fleet.ID]*fleet.Object, inventory state.Inventory) map[fleet.ID]state.Entry {
	strays, label := map[fleet.ID]state.Entry{}, tree.Path{"metadata", "labels", state.InstanceLabel}
	for id, object := range objects {
		if inventory.Has(id) || state.InstanceOf(object.Content) != p.Instance {
			continue
		}
		if ownership.Of(object.Content).Ours(label) {
			strays[id] = state.Entry{APIVersion: tree.String(object.Content, "apiVersion")}
		}
	}
	return strays
}
