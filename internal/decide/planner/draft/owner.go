package draft

import (
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// Controller names, as Kind/name, what controls a live Secret or ConfigMap. It is empty if nothing does.
// A HostedCluster does not count: HyperShift makes it the owner only to have the source deleted with it.
func (o *Object) Controller() string {
	if !o.ID.IsSource() {
		return ""
	}
	return hypershift.ControllerOf(o.Before)
}

// IsFilledByOthers reports whether someone else keeps a source's content, with an owner reference or without.
func (d *Draft) IsFilledByOthers(source *Object) bool {
	return source.Controller() != "" || len(d.MakersOf(source.ID)) > 0 || d.Git.Profile.IsExternal(source.ID)
}

// HasApplied reports whether this instance has applied a live object.
// The label alone is no proof, since controllers copy it to what they create.
func (d *Draft) HasApplied(object *Object) bool {
	if !d.Observed.IsOurs(object.Before) {
		return false
	}
	label := tree.Path{"metadata", "labels", state.InstanceLabel}
	return d.Observed.Unknown.History || object.Managed() || object.Owners().Ours(label)
}
