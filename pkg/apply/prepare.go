package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/preflight"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// prepare brings the cache up to what the snapshot needs, and plans. Of the cluster's objects it writes only CRDs.
func (r *run) prepare(ctx context.Context) error {
	if err := r.live.Records.Err(); err != nil {
		return err
	}
	key, err := r.live.Records.Key(ctx, r.writing)
	if err != nil {
		return err
	}
	if profile := tree.JSON(r.snapshot.Profile); profile != r.settledProfile || len(r.live.Records.Inventory()) < len(r.settled) {
		r.settled, r.settledProfile = map[fleet.ID]*fleet.Object{}, profile
	}
	if r.scope != pass.CommitsOnly {
		r.live.Mapper.Reset()
		r.live.Objects.Sweep()
		r.installed = nil
	}
	r.view = &pass.View{
		Instance: r.live.Instance, Scope: r.scope, Key: key, Approved: r.live.Records.Approved, Settled: r.settled,
		Vetoes: map[fleet.ID]fleet.Problem{},
		Syncer: func(id fleet.ID) pass.Presence { return r.propagator.Syncer(ctx, id) },
	}
	if r.snapshot.Profile.InPlace.Agent.Image != "" {
		if r.view.PlaceholderCA, err = content.NewPlaceholderCA(r.now); err != nil {
			return err
		}
	}

	if err := r.syncCRDs(ctx); err != nil {
		return r.live.Explain(err)
	}
	if err := r.load(ctx); err != nil {
		return r.live.Explain(err)
	}
	if r.writing {
		r.followRollouts(ctx)
	}
	return r.planUntilStable(ctx)
}

// load has the cache cover the objects that may have changed, and vetoes those that cannot be applied at all.
func (r *run) load(ctx context.Context) error {
	served, err := r.live.Objects.WatchFleet(ctx)
	if err != nil {
		return err
	}
	if served && r.installed == nil && r.options.CRDs == nil && r.snapshot.CRDs == nil {
		if r.installed, err = live.InstalledSchemas(ctx, r.live.Config); err != nil {
			return err
		}
	}
	willInstall := !r.writing && r.snapshot.CRDs != nil

	var wanted []fleet.ID
	kinds, rescoped := map[string]error{}, map[*fleet.Object]*fleet.Object{}
	for id, object := range r.snapshot.Objects {
		if r.scope == pass.CommitsOnly && r.settled[id] == object {
			continue
		}
		veto := func(problem, path, message string) {
			r.view.Vetoes[id] = object.Problem(fleet.Error, problem, path, message)
		}
		switch {
		case object.Encrypted && r.writing:
			veto(code.DecryptionFailed, "", "no key at hand opens this object, and ciphertext is never applied; give its SOPS key")
		case (id.IsCluster() || id.IsPool()) && !served && !willInstall:
			veto(code.UnservedVersion, "kind", "the cluster has no HyperShift CRDs; install HyperShift, or set crds.source in the profile")
		case !id.IsSource() && object.Cluster() == (fleet.ID{}):
			apiVersion := tree.String(object.Content, "apiVersion")
			if _, tried := kinds[apiVersion+id.Kind]; !tried {
				kinds[apiVersion+id.Kind] = r.live.Objects.Watch(ctx, id, apiVersion)
			}
			_, namespaced, _ := r.live.Resource(id, apiVersion)
			switch err := kinds[apiVersion+id.Kind]; {
			case errors.Is(err, live.ErrKindNotServed):
				veto(code.UnservedVersion, "apiVersion", "the cluster does not serve "+id.Kind+" of "+apiVersion+"; install its CRD, or correct the version")
			case apierrors.IsForbidden(err):
				veto(code.ApplyFailed, "kind", err.Error()+"; add the kind to gitsync's ClusterRole")
			case err != nil:
				return err
			case namespaced && id.Namespace == "":
				veto(code.InvalidObject, "metadata.namespace", "the namespace is missing; set it")
			case !namespaced && id.Namespace != "":
				// kustomize gives its namespace to every kind that it does not know.
				rescoped[object] = cmp.Or(r.rescoped[object], withoutNamespace(object))
				id = rescoped[object].ID
			}
		}
		wanted = append(wanted, id)
	}
	if r.rescoped = rescoped; len(rescoped) > 0 {
		corrected := *r.snapshot
		corrected.Objects = maps.Clone(corrected.Objects)
		for original, object := range rescoped {
			delete(corrected.Objects, original.ID)
			corrected.Objects[object.ID] = object
		}
		r.snapshot = &corrected
	}
	for _, problem := range r.snapshot.Problems {
		if problem.Code == code.SecretEncrypted && r.writing {
			problem.Severity, problem.Code = fleet.Error, code.DecryptionFailed
			r.report(problem)
		}
	}

	for id, entry := range r.live.Records.Inventory() {
		if r.snapshot.Objects[id] == nil {
			if err := r.live.Objects.Watch(ctx, id, ""); err != nil && !errors.Is(err, live.ErrKindNotServed) {
				return fmt.Errorf("reading %s of %s: %w", id, entry.APIVersion, err)
			}
			wanted = append(wanted, id)
		}
	}
	_, err = r.live.Objects.Follow(ctx, wanted...)
	return err
}

func withoutNamespace(object *fleet.Object) *fleet.Object {
	corrected := *object
	corrected.ID.Namespace, corrected.Content = "", tree.With(object.Content, nil, "metadata", "namespace")
	return &corrected
}

// planUntilStable plans, and plans again for as long as that turns up sources to look up or changes to refuse.
func (r *run) planUntilStable(ctx context.Context) error {
	options := plan.Options{CRDs: r.options.CRDs, Now: r.now}
	if options.CRDs == nil && r.snapshot.CRDs == nil {
		options.CRDs = r.installed
	}
	r.schemas.Store(&options.CRDs)
	for {
		r.view.Objects, r.view.Records, r.view.Inventory = r.live.Objects.All(), r.live.Records.Clusters(), r.live.Records.Inventory()
		hideOwnPauses(r.view)
		r.plan, r.work = plan.Against(r.view, r.snapshot, options)

		found, err := r.live.Objects.Follow(ctx, r.work.Absent...)
		if err != nil {
			return r.live.Explain(err)
		}
		vetoes := len(r.view.Vetoes)
		if found == 0 && r.writing {
			r.tryPullSecrets(ctx)
			r.tryRollouts(ctx)
		}
		if found == 0 && len(r.view.Vetoes) == vetoes {
			return ctx.Err()
		}
	}
}

// parallel runs work on each item, a few at a time.
func parallel[T any](items []T, work func(T)) {
	var workers errgroup.Group
	workers.SetLimit(8)
	for _, item := range items {
		workers.Go(func() error {
			work(item)
			return nil
		})
	}
	_ = workers.Wait() // No worker returns an error.
}

func (r *run) veto(id fleet.ID, problem fleet.Problem) {
	r.results.Lock()
	defer r.results.Unlock()
	r.view.Vetoes[id] = problem
}

func (r *run) tryPullSecrets(ctx context.Context) {
	var tried sync.Map
	parallel(r.work.Preflights, func(request pass.Preflight) {
		if _, repeated := tried.LoadOrStore(fmt.Sprint(request), true); repeated {
			return
		}
		switch verdict, detail := r.registries.Check(ctx, request); verdict {
		case preflight.Refused:
			r.veto(request.Secret.ID, request.Secret.Problem(fleet.Error, code.PullSecretRefused, "",
				"the new pull secret is not written, and the old one stays: "+detail+"; correct the credential"))
		case preflight.Inconclusive:
			r.report(request.Secret.Problem(fleet.Warning, code.RegistryUnreachable, "",
				"the new pull secret is written untested: "+detail+"; check it by hand, or set inPlace.preflight to false"))
		}
	})
}

// tryRollouts asks the server about every write of a cluster that is to roll, so that no rollout is left half-made or holds a slot in vain.
func (r *run) tryRollouts(ctx context.Context) {
	var writes []pass.Write
	starting := map[fleet.ID]bool{}
	for _, rollout := range r.work.Rollouts {
		writes = append(writes, rollout.Writes...)
		for _, pool := range rollout.Pools {
			starting[pool.Cluster] = true
		}
	}
	for _, write := range r.work.Writes {
		if slices.ContainsFunc(write.Clusters, func(id fleet.ID) bool { return starting[id] }) {
			writes = append(writes, write)
		}
	}
	// A dry run cannot see the effect of claims, without which the object may look invalid.
	writes = slices.DeleteFunc(writes, func(write pass.Write) bool { return len(write.Claims) > 0 })
	parallel(writes, func(write pass.Write) {
		// An internal error is what a webhook that is down looks like.
		if err := r.dryRun(ctx, write); apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
			r.veto(write.ID, failure(write, err))
		}
	})
}
