package split

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Edit is a part of an object's change that is written as a whole.
type Edit struct {
	Object fleet.ID
	// Path is nil if the edit creates the object.
	Path   tree.Path
	Deltas []tree.Delta
	// Pools are those whose rollout inputs it bears on.
	Pools []*draft.Pool
	// Upgrades is set if it moves a control plane to another release.
	Upgrades bool
}

// editsOf cuts an object's change into its edits.
func editsOf(object *draft.Object) []Edit {
	if object.Before == nil {
		return []Edit{{Object: object.ID}}
	}
	groupOf := hypershift.FieldGroup
	if object.ID.IsSource() {
		groupOf = sourceFieldGroup
	} else if len(object.Makes()) > 0 {
		// Half an edit of a maker would have its controller deliver what nobody asked for.
		groupOf = func(tree.Path) tree.Path { return tree.Path{"spec"} }
	}
	spansGroups := func(path tree.Path) bool { return len(groupOf(path.Child(""))) > len(path) }

	var edits []Edit
	for _, delta := range tree.Diff(object.Before, object.Target, spansGroups) {
		group := groupOf(delta.Path)
		i := slices.IndexFunc(edits, func(edit Edit) bool { return slices.Equal(edit.Path, group) })
		if i < 0 {
			i, edits = len(edits), append(edits, Edit{Object: object.ID, Path: group})
			edits[i].Upgrades = object.Upgrades() && hypershift.IsUpgradePath(group)
		}
		edits[i].Deltas = append(edits[i].Deltas, delta)
	}
	return edits
}

// sourceFieldGroup makes each key of a Secret or ConfigMap an edit of its own.
func sourceFieldGroup(path tree.Path) tree.Path {
	if path[len(path)-1] == state.NextSSHKey {
		return tree.Path{"data", hypershift.SSHKeyKey} // The agent needs it until the key itself is written.
	}
	return path[:min(len(path), 2)]
}

// made returns some content of an object with the edit made.
func (e Edit) made(content tree.Map, object *draft.Object) tree.Map {
	if e.Path == nil {
		return object.Target
	}
	for _, delta := range e.Deltas {
		content = tree.With(content, delta.After, delta.Path...)
	}
	return content
}

// Undone returns an object or a config with the edit's fields at their live values.
func (e Edit) Undone(content tree.Map) tree.Map {
	if e.Path == nil {
		return nil
	}
	for _, delta := range e.Deltas {
		content = tree.SetOrDrop(content, delta.Before, delta.Path...)
	}
	return content
}
