package source

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// assembly is a snapshot with what it was made of. Most commits only edit a few sound files, and their snapshot is
// then made from the last one, without a look at every object.
type assembly struct {
	// frame is what the snapshot held before it got its objects.
	frame    string
	units    []*unit
	snapshot fleet.Snapshot
}

// next completes a snapshot that has its profile, and remembers it.
func (a *assembly) next(snapshot *fleet.Snapshot, units []*unit) *fleet.Snapshot {
	frame := tree.JSON([]any{snapshot.Profile, snapshot.Problems, snapshot.Unreadable})
	if edits, areAll := a.editsTo(units, snapshot.Profile); areAll && frame == a.frame {
		revision := snapshot.Revision
		snapshot = a.snapshot.With(edits)
		snapshot.Revision = revision
	} else {
		assemble(snapshot, units)
		dropExternal(snapshot)
	}
	// Whoever adds a problem must not write into the list that is kept.
	snapshot.Problems = slices.Clip(snapshot.Problems)
	*a = assembly{frame: frame, units: units, snapshot: *snapshot}
	return snapshot
}

// editsTo returns the objects that other units edit. areAll is false if anything else may differ.
func (a *assembly) editsTo(units []*unit, profile fleet.Profile) (edits map[fleet.ID]*fleet.Object, areAll bool) {
	if len(units) != len(a.units) || len(a.snapshot.Objects) == 0 {
		return nil, false
	}
	edits = map[fleet.ID]*fleet.Object{}
	for i, is := range units {
		was := a.units[i]
		if was == is {
			continue
		}
		// Several units may yield one object, but only if it is a Namespace or comes from a build.
		if !was.isPlain() || !is.isPlain() || len(was.objects) != len(is.objects) {
			return nil, false
		}
		for j, object := range is.objects {
			old := was.objects[j]
			_, isSkipped := whySkipped(object, is, profile)
			isEdit := old.ID == object.ID && a.snapshot.Objects[old.ID] == old && old.ID.Kind != "Namespace"
			if !isEdit || isSkipped || len(old.Templates())+len(object.Templates()) > 0 {
				return nil, false
			}
			edits[object.ID] = object
		}
	}
	return edits, true
}

// isPlain reports whether a unit is a file that adds nothing to a snapshot but its objects.
func (u *unit) isPlain() bool {
	return !u.built && !u.unreadable && len(u.problems)+len(u.rejected)+len(u.wrapped)+len(u.marks) == 0
}
