package draft

import (
	"cmp"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// OriginOf says where a source's content comes from. recorded is what the last pass found at the same reference.
func (d *Draft) OriginOf(source fleet.ID, recorded state.Wanted) state.Origin {
	switch {
	case d.Git.Profile.IsExternal(source):
		return state.FromOutside
	case d.Git.Objects[source] != nil:
		return state.FromGit
	case d.IsProvided(source):
		return state.FromController
	case slices.Contains(d.Git.Skipped, source):
		return state.HandsOff
	}
	// The inventory forgets a source that someone else takes over, and never lists one that a controller makes.
	wasInGit := recorded.Name == source.Name && recorded.WasInGit()
	if d.Observed.Inventory.Has(source) || wasInGit {
		return state.GoneFromGit
	}
	return state.FromOutside
}

// HasChangedOrigin reports whether a cluster's record is out of date about where one of its sources comes from.
// That takes no change to any of its objects: a file may be restored as it was, or the profile edited.
func (d *Draft) HasChangedOrigin(cluster fleet.ID) bool {
	record := d.Observed.Records[cluster]
	if record == nil || d.Observed.Unknown.History {
		return false
	}
	for path, wanted := range record.Wanted {
		source := fleet.NewID(hypershift.KindOfReference(path), cluster.Namespace, wanted.Name)
		if wanted.Unreadable || wanted.Origin != d.OriginOf(source, wanted) {
			return true
		}
	}
	return false
}

// IsHidden reports whether Git may have an object that could not be read.
func (d *Draft) IsHidden(object *Object) bool {
	return d.IsRejected(object.ID) || object.Git == nil && object.Managed() && len(d.Git.Unreadable) > 0
}

// MarkInGit returns the mark against deleting an object that it has in Git, or had when it left, or "".
func (d *Draft) MarkInGit(object *Object) string {
	if last := cmp.Or(d.Git.InAnyForm(object.ID), d.Observed.LastInGit[object.ID]); last != nil {
		return hypershift.MarkAgainstDeleting(last.Content)
	}
	return object.Entry.KeptBy
}

// MarkAgainstDeleting returns the mark that keeps an object, whether it is live or was only in Git, or "".
func (d *Draft) MarkAgainstDeleting(object *Object) string {
	return cmp.Or(hypershift.MarkAgainstDeleting(object.Before), d.MarkInGit(object))
}
