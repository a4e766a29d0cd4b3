package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-multierror"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// execute does the planned work. A record says that something is done only after it is.
func (r *run) execute(ctx context.Context) error {
	if err := r.announceCreations(ctx); err != nil {
		return fmt.Errorf("keeping the records failed: %w", r.live.Explain(err))
	}
	r.applyWrites(ctx)

	errs := multierror.Append(nil, r.recordClusters(ctx))
	if errs.ErrorOrNil() == nil {
		parallel(r.work.Rollouts, func(rollout pass.Rollout) { r.startRollout(ctx, rollout) })
		r.settleRollouts(ctx)
		parallel(r.work.Deletes, func(deletion pass.Delete) { r.delete(ctx, deletion) })
	}

	for _, id := range r.work.Forget {
		r.work.Entries[id] = state.Entry{}
	}
	errs = multierror.Append(errs, r.live.Records.UpdateInventory(ctx, r.work.Entries), r.recordFailures(ctx), r.recordInstance(ctx))
	if errs.ErrorOrNil() != nil {
		clear(r.settled)
		errs.ErrorFormat = func(all []error) string {
			return fmt.Sprintf("keeping the records failed %d times, first with: %v", len(all), r.live.Explain(all[0]))
		}
		return errs
	}
	r.markSettled()
	r.unfinished = r.unfinished || r.work.Deferred && r.writes > 0 || r.writes > 0 && r.leftSourcesUnused()
	for _, outcome := range r.work.Clusters {
		r.waiting = r.waiting || outcome.Blocked
	}
	r.waiting = r.waiting || r.work.Deferred || slices.ContainsFunc(r.plan.Rollouts, func(rollout plan.Rollout) bool { return rollout.When != plan.Now })
	return nil
}

// announceCreations puts new objects in the inventory before they exist, so that a kill cannot leave one untracked.
func (r *run) announceCreations(ctx context.Context) error {
	writes, entries := slices.Clip(r.work.Writes), map[fleet.ID]state.Entry{}
	for _, rollout := range r.work.Rollouts {
		writes = append(writes, rollout.Writes...)
	}
	for _, write := range writes {
		if _, known := r.view.Inventory[write.ID]; !known && write.Live == nil {
			entries[write.ID] = state.Entry{APIVersion: write.Entry.APIVersion, File: write.Entry.File}
		}
	}
	return r.live.Records.UpdateInventory(ctx, entries)
}

// leftSourcesUnused reports whether the pass deleted something, after which the sources of that may go too.
func (r *run) leftSourcesUnused() bool {
	return slices.ContainsFunc(r.work.Deletes, func(deletion pass.Delete) bool { return !deletion.Live.ID.IsSource() })
}

// applyWrites writes the objects in dependency order. Each waits only for the earlier ones of its own clusters.
func (r *run) applyWrites(ctx context.Context) {
	writes := r.work.Writes
	namespaces := 0
	for namespaces < len(writes) && writes[namespaces].ID.Kind == "Namespace" {
		namespaces++
	}
	var done atomic.Int64
	apply := func(write pass.Write) {
		r.write(ctx, write)
		r.options.Progress("applying", int(done.Add(1)), len(writes))
	}
	parallel(writes[:namespaces], apply)

	type step struct {
		write pass.Write
		after []chan struct{}
		done  chan struct{}
	}
	var steps []step
	// Sources need nothing, a HostedCluster needs its sources, and a pool needs both.
	needed := map[fleet.ID][]chan struct{}{}
	for _, write := range writes[namespaces:] {
		next := step{write: write, done: make(chan struct{})}
		for _, cluster := range write.Clusters {
			if !write.ID.IsSource() {
				next.after = needed[cluster]
			}
			if !write.ID.IsPool() {
				needed[cluster] = append(slices.Clip(needed[cluster]), next.done)
			}
		}
		steps = append(steps, next)
	}
	slots := make(chan struct{}, 8)
	var running sync.WaitGroup
	for _, next := range steps {
		running.Go(func() {
			defer close(next.done)
			for _, earlier := range next.after {
				<-earlier
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			apply(next.write)
		})
	}
	running.Wait()
}

// failed reports whether an earlier write for the cluster has failed in this pass.
func (r *run) failed(cluster fleet.ID) bool {
	r.results.Lock()
	defer r.results.Unlock()
	return len(r.failures[cluster]) > 0
}

// write applies one object and notes the outcome. It returns whether the object was written.
func (r *run) write(ctx context.Context, write pass.Write) bool {
	// What needs a source that was refused is held back. A pool beside a refused pool is not.
	r.results.Lock()
	held := !write.ID.IsSource() && slices.ContainsFunc(write.Clusters, func(id fleet.ID) bool {
		return slices.ContainsFunc(r.failures[id], func(problem fleet.Problem) bool { return !fleet.Pattern("NodePool/*/*").Matches(problem.Object) })
	})
	r.results.Unlock()
	var err error
	if !held {
		if err = r.send(ctx, write); err != nil {
			r.report(failure(write, err), write.Clusters...)
		}
	}
	r.results.Lock()
	if held || err != nil {
		r.work.Unsettled = append(r.work.Unsettled, write.ID)
		r.results.Unlock()
		return false
	}
	r.writes++
	r.work.Entries[write.ID] = write.Entry
	r.results.Unlock()

	r.log.DebugContext(ctx, "applied", "object", write.ID.String())
	// A first sync would otherwise leave an event on every object of the fleet.
	if previous := r.view.Inventory[write.ID]; previous.Applied != "" {
		reason, message := "Applied", fmt.Sprintf("Applied commit %.12s", r.snapshot.Revision)
		if previous == write.Entry && previous.Declared != state.PartlyApplied {
			reason, message = "DriftCorrected", fmt.Sprintf("Restored to commit %.12s", r.snapshot.Revision)
		}
		r.live.Event(ctx, r.live.Objects.Get(write.ID), corev1.EventTypeNormal, reason, message)
	}
	return true
}

func (r *run) delete(ctx context.Context, deletion pass.Delete) {
	id, content := deletion.Live.ID, deletion.Live.Content
	err := func() error {
		for _, paused := range deletion.Unpause {
			if err := r.live.Objects.Patch(ctx, paused.ID, tree.Map{"spec": tree.Map{"pausedUntil": nil}}); err != nil {
				return err
			}
		}
		client, err := r.live.Client(id, tree.String(content, "apiVersion"))
		if err != nil {
			return err
		}
		options := metav1.NewPreconditionDeleteOptions(tree.String(content, "metadata", "uid"))
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
		if err := client.Delete(ctx, id.Name, *options); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		return r.live.Objects.Refresh(ctx, id)
	}()
	if err != nil {
		r.report(failure(pass.Write{ID: id}, err))
		return
	}
	r.log.InfoContext(ctx, "deleted", "object", id.String())
	r.results.Lock()
	defer r.results.Unlock()
	if r.writes++; r.live.Objects.Get(id) == nil && !id.IsCluster() && !id.IsPool() {
		r.work.Forget = append(r.work.Forget, id)
	}
}

// markSettled notes which objects the next pass for commits may skip.
func (r *run) markSettled() {
	if r.scope == pass.DriftOnly {
		return
	}
	for id, object := range r.snapshot.Objects {
		if r.settled[id] != object {
			r.settled[id] = object
		}
	}
	if len(r.settled) > len(r.snapshot.Objects) {
		maps.DeleteFunc(r.settled, func(id fleet.ID, _ *fleet.Object) bool { return r.snapshot.Objects[id] == nil })
	}
	for _, id := range r.work.Unsettled {
		delete(r.settled, id)
	}
}
