package prune

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// need says who needs a source or a Namespace.
type need struct {
	// isUsed is set if a HostedCluster or NodePool needs it now.
	isUsed bool
	// keeper is the first of those that still will once gitsync is done, or the zero ID.
	keeper fleet.ID
}

func (n need) lasts() bool { return n.keeper != (fleet.ID{}) }

// neededAs returns the object whose users a deletion would hurt.
// That is the object itself, or the Secret that would be garbage-collected with it.
func neededAs(object *draft.Object) fleet.ID {
	if secret, provides := object.Live.Provides(); provides {
		return secret
	}
	return object.ID
}

// needsOf finds who needs each of the objects, given which clusters and pools are deleted.
func needsOf(d *draft.Draft, objects []*draft.Object, members Result) map[fleet.ID]need {
	needs := map[fleet.ID]need{}
	for _, object := range objects {
		needs[neededAs(object)] = need{}
	}
	if len(needs) == 0 {
		return needs
	}
	for id := range d.Git.Objects {
		// Deleting a Namespace would delete what Git still has in it.
		namespace := fleet.ID{Kind: "Namespace", Name: id.Namespace}
		if found, asked := needs[namespace]; asked && (!found.lasts() || id.Compare(found.keeper) < 0) {
			needs[namespace] = need{isUsed: true, keeper: id}
		}
	}
	for template := range needs {
		for _, id := range d.Index().Readers(template) {
			reader := d.Object(id)
			if reader.Git == nil && reader.Managed() || reader.Git != nil && !slices.Contains(reader.Git.Templates(), template) {
				needs[template] = need{isUsed: true, keeper: needs[template].keeper}
			} else {
				needs[template] = need{isUsed: true, keeper: id}
			}
		}
	}
	for user := range d.Fleet() {
		namespace := fleet.ID{Kind: "Namespace", Name: user.ID.Namespace}
		for _, needed := range append(user.Uses(), namespace) {
			found, asked := needs[needed]
			if !asked {
				continue
			}
			found.isUsed = true
			isFirst := !found.lasts() || user.ID.Compare(found.keeper) < 0
			if isFirst && keepsNeeding(d, user.ID, needed, members) {
				found.keeper = user.ID
			}
			needs[needed] = found
		}
	}
	return needs
}

func keepsNeeding(d *draft.Draft, user, needed fleet.ID, members Result) bool {
	object, touched := d.Objects[user]
	switch {
	case !touched:
		return true
	case members.Goes(user):
		return false
	case draft.IsNamespace(needed), encryptsEtcd(object, needed):
		return true
	}
	return object.Target != nil && slices.Contains(fleet.NewObject(object.Target).References(), needed)
}

// encryptsEtcd reports whether a cluster's etcd data is, or may still be, encrypted with the key in a Secret.
func encryptsEtcd(cluster *draft.Object, secret fleet.ID) bool {
	names := append(hypershift.SecretsInStatus(cluster.Before), hypershift.NameAt(cluster.Before, hypershift.ActiveKeyPath))
	return secret.Kind == hypershift.Secret && slices.Contains(names, secret.Name)
}
