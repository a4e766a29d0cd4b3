package draft

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// Secrecy says which values of an object are secret, before the change or after it.
// It is not Known if nothing vouches for the live values.
func (d *Draft) Secrecy(object *Object) state.Secrecy {
	return d.secrecyInGit(object).And(d.liveSecrecy(object))
}

// MayShow reports whether the value at a path is known not to be secret, before the change and after it.
func (d *Draft) MayShow(object *Object, path tree.Path) bool {
	secrecy := d.Secrecy(object)
	return !secrecy.Hides(path) && (secrecy.Known || isNeverSecret(object, path))
}

// isNeverSecret reports whether a live value is one that plans tell of in any case: a size, a switch, a release or a name.
func isNeverSecret(object *Object, path tree.Path) bool {
	value := tree.Get(object.Before, path...)
	if _, isSwitch := value.(bool); isSwitch || value == nil {
		return true
	}
	shown := []string{"spec.replicas", "spec.autoScaling", "spec.release", "spec.controlPlaneRelease"}
	for _, reference := range hypershift.References(object.Before) {
		shown = append(shown, reference.Path)
	}
	return hasSchema(object.ID) && slices.ContainsFunc(shown, func(field string) bool { return path.Within(tree.ParsePath(field)) })
}

// secrecyInGit covers the object from Git, and any that an alias fills it from.
func (d *Draft) secrecyInGit(object *Object) state.Secrecy {
	secrecy := state.SecrecyOf(object.Git)
	if !object.ID.IsSource() {
		return secrecy
	}
	for _, cluster := range d.ClustersUsing(object.ID) {
		for _, alias := range slices.Concat(cluster.Aliases, cluster.Record.Aliases) {
			if alias.LiveSource(cluster.ID) == object.ID {
				secrecy = secrecy.And(state.SecrecyOf(d.Git.Objects[alias.GitSource(cluster.ID)]))
			}
		}
	}
	return secrecy
}

// liveSecrecy goes by the evidence that there is for the live values.
func (d *Draft) liveSecrecy(object *Object) state.Secrecy {
	recorded := object.Entry.Secrecy
	switch {
	case d.Observed.Unknown.History:
		return state.SecrecyOf(object.Live) // It is from a revision.
	case recorded.Known:
	case object.Git != nil && !object.Committed():
		recorded.Known = true // What was applied is what Git has, and Git tells.
	case !object.Managed() && !object.Owners().Ours(nil):
		recorded.Known = true // gitsync has put nothing in it.
	}
	return recorded
}

// SecrecyOnceApplied returns what the inventory is to remember when the object has been applied whole.
func (d *Draft) SecrecyOnceApplied(object *Object) state.Secrecy {
	secrecy, live := d.secrecyInGit(object), d.liveSecrecy(object)
	if keepsLiveValues := object.Git != nil && !tree.Equal(object.Declared, object.Git.Content); keepsLiveValues {
		return secrecy.And(live)
	}
	for _, field := range live.Paths() {
		// The operator or an ignore rule may keep a value that Git has dropped.
		path := tree.ParsePath(field)
		value := tree.Get(object.Target, path...)
		isLeft := value != nil && tree.Equal(value, tree.Get(object.Before, path...))
		if isLeft && !tree.Equal(value, tree.Get(object.Declared, path...)) {
			secrecy = secrecy.With(field)
		}
	}
	return secrecy
}

// HasStaleSecrecy reports whether the inventory lacks something that Git says of the object's secrets.
func (o *Object) HasStaleSecrecy() bool {
	recorded := o.Entry.Secrecy
	return !recorded.Known || recorded != recorded.And(state.SecrecyOf(o.Git))
}
