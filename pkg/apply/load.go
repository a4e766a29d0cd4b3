package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// load has the cache cover the objects that may have changed, and vetoes those that cannot be applied at all.
func (r *run) load(ctx context.Context) error {
	git := r.pass.Git
	served, err := r.live.Objects.WatchFleet(ctx)
	if err != nil {
		return err
	}
	if hasNoSchemas := r.installed == nil && r.options.CRDs == nil && git.CRDs == nil; served && hasNoSchemas {
		if r.installed, err = live.InstalledSchemas(ctx, r.live.Config); err != nil {
			return err
		}
	}
	// A plan takes for granted the CRDs that a sync would install first.
	willBeServed := served || !r.writing && git.CRDs != nil && git.Profile.CRDs.Installs()

	var wanted []fleet.ID
	kinds, rescoped := map[string]error{}, map[*fleet.Object]*fleet.Object{}
	for object := range r.pass.Unsettled() {
		id := object.ID
		switch {
		case (object.Encrypted || object.Provisional) && r.writing:
			r.refuse(object, code.DecryptionFailed, "",
				"no key at hand opens this object, and ciphertext is never applied; give its SOPS key")
		case id.IsCluster() || id.IsPool():
			if !willBeServed {
				r.refuse(object, code.UnservedVersion, "kind",
					"the cluster has no HyperShift CRDs; install HyperShift, or set crds.source in the profile")
			}
		case !id.IsSource():
			hasStrayNamespace, err := r.watchKind(ctx, object, kinds)
			if err != nil {
				return err
			} else if hasStrayNamespace {
				rescoped[object] = cmp.Or(r.rescoped[object], withoutNamespace(object))
				id = rescoped[object].ID
			}
		}
		wanted = append(wanted, id)
	}
	r.reportUndecrypted()
	if !r.pass.IsLocal() {
		r.rescoped, r.pass.Git = rescoped, withReplaced(git, rescoped)
		removed, err := r.watchRemoved(ctx)
		if err != nil {
			return err
		}
		wanted = append(wanted, removed...)
	}
	_, err = r.live.Objects.Follow(ctx, wanted...)
	return err
}

func (r *run) refuse(object *fleet.Object, problemCode, path, message string) {
	r.veto(object.ID, object.Problem(fleet.Error, problemCode, path, message))
}

// watchKind has the cache keep the kind of an object, and vetoes the object if the cluster cannot take it.
// tried remembers the outcome for each kind. It reports whether the object has a namespace though its kind has none,
// since kustomize gives one to every kind that it does not know.
func (r *run) watchKind(
	ctx context.Context, object *fleet.Object, tried map[string]error,
) (hasStrayNamespace bool, err error) {
	id, apiVersion := object.ID, tree.String(object.Content, "apiVersion")
	err, known := tried[apiVersion+id.Kind]
	if !known {
		err = r.live.Objects.Watch(ctx, id, apiVersion)
		tried[apiVersion+id.Kind] = err
	}
	switch _, namespaced, _ := r.live.Resource(id, apiVersion); {
	case errors.Is(err, live.ErrKindNotServed):
		r.refuse(object, code.UnservedVersion, "apiVersion",
			"the cluster does not serve "+id.Kind+" of "+apiVersion+"; install its CRD, or correct the version")
	case apierrors.IsForbidden(err):
		r.refuse(object, code.ApplyFailed, "kind", err.Error()+"; add the kind to gitsync's ClusterRole")
	case err != nil:
		return false, err
	case namespaced && id.Namespace == "":
		r.refuse(object, code.InvalidObject, "metadata.namespace", "the namespace is missing; set it")
	default:
		return !namespaced && id.Namespace != "", nil
	}
	return false, nil
}

// watchRemoved has the cache keep the kinds of the managed objects that Git no longer has, and returns those objects.
func (r *run) watchRemoved(ctx context.Context) ([]fleet.ID, error) {
	var removed []fleet.ID
	for id, entry := range r.live.Records.Inventory() {
		if r.pass.Git.Objects[id] != nil {
			continue
		}
		if err := r.live.Objects.Watch(ctx, id, ""); err != nil && !errors.Is(err, live.ErrKindNotServed) {
			return nil, fmt.Errorf("reading %s of %s: %w", id, entry.APIVersion, err)
		}
		removed = append(removed, id)
	}
	return removed, nil
}

// reportUndecrypted makes an error of each file that no key opens. A plan only warns of one.
func (r *run) reportUndecrypted() {
	for _, problem := range r.pass.Git.Problems {
		if problem.Code == code.SecretEncrypted && r.writing {
			problem.Severity, problem.Code = fleet.Error, code.DecryptionFailed
			r.pass.Note(0, problem)
		}
	}
}

func withoutNamespace(object *fleet.Object) *fleet.Object {
	corrected := *object
	corrected.ID.Namespace, corrected.Content = "", tree.With(object.Content, nil, "metadata", "namespace")
	return &corrected
}

// withReplaced returns a snapshot in which some objects stand in place of others.
func withReplaced(snapshot *fleet.Snapshot, replacements map[*fleet.Object]*fleet.Object) *fleet.Snapshot {
	if len(replacements) == 0 {
		return snapshot
	}
	corrected := *snapshot
	corrected.Objects = maps.Clone(corrected.Objects)
	for original, object := range replacements {
		delete(corrected.Objects, original.ID)
		corrected.Objects[object.ID] = object
	}
	return &corrected
}
