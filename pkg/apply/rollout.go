package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// How long gitsync gives the operator for things that it does not acknowledge.
const (
	// pauseAcknowledgement: to see a pause, before the writes go ahead anyway.
	pauseAcknowledgement = 30 * time.Second
	// cacheCatchUp: to see the writes, before the pause ends.
	cacheCatchUp = 2 * time.Second
	// coreConfigCatchUp: to pass an SSH key or mirrors through the control plane.
	coreConfigCatchUp = 3 * time.Minute
	// failureGrace: for validation to recover from failing briefly.
	failureGrace = 2 * time.Minute
	// doubtGrace: to start a rollout that may turn out not to be one.
	doubtGrace = 5 * time.Minute
)

func (r *run) setUnfinished() {
	r.results.Lock()
	defer r.results.Unlock()
	r.unfinished = true
}

// editRollout edits a pool's record. A failure is reported, and the next pass does the step again.
func (r *run) editRollout(ctx context.Context, cluster, pool fleet.ID, edit func(*state.Pool)) {
	if err := r.live.Records.UpdateCluster(ctx, cluster, func(record *state.Cluster) {
		if entry := record.Pools[pool.Name]; entry != nil && entry.Rollout != nil {
			edit(entry)
		}
	}); err != nil {
		r.report(failure(pass.Write{ID: pool}, err))
	}
}

// startRollout writes a rollout whose slots are taken. Where pools have to be paused first, that may take another pass.
func (r *run) startRollout(ctx context.Context, rollout pass.Rollout) {
	ready := true
	for _, pool := range rollout.Pools {
		if !pool.Pause {
			continue
		}
		age, err := r.pause(ctx, pool.ID)
		if err != nil {
			r.report(failure(pass.Write{ID: pool.ID}, err), pool.Cluster)
			return
		}
		paused := r.live.Objects.Content(pool.ID)
		ready = ready && (!hypershift.HasOperator(paused) || hypershift.PauseSeen(paused) || age >= pauseAcknowledgement)
	}
	if !ready {
		r.setUnfinished()
		return
	}
	for _, write := range rollout.Writes {
		if !r.write(ctx, write) {
			return
		}
	}
	for _, pool := range rollout.Pools {
		r.editRollout(ctx, pool.Cluster, pool.ID, func(record *state.Pool) {
			follow := record.Rollout
			follow.Phase, follow.ProgressedAt = state.Settling, time.Now().UTC()
			*record = pool.Record
			record.Rollout = follow
		})
		if pool.Follow.Gated {
			r.log.InfoContext(ctx, "rollout started", "pool", pool.ID.String(), "rollout", rollout.ID, "nodes", pool.Follow.Nodes)
			r.live.Event(ctx, r.live.Objects.Get(pool.ID), corev1.EventTypeNormal, "RolloutStarted",
				fmt.Sprintf("Rollout %s of %d nodes, for commit %.12s", rollout.ID, pool.Follow.Nodes, r.snapshot.Revision))
		}
	}
}

// tracked is a pool whose record has a rollout.
type tracked struct {
	cluster, pool fleet.ID
	state.Rollout
}

func (r *run) trackedRollouts() []tracked {
	var all []tracked
	for cluster, record := range r.live.Records.Clusters() {
		for name, pool := range record.Pools {
			if pool.Rollout != nil {
				all = append(all, tracked{cluster, fleet.NewID(hypershift.NodePool, cluster.Namespace, name), *pool.Rollout})
			}
		}
	}
	return all
}

// settleRollouts ends the pauses that have served, and tidies up after writes that will not be finished.
func (r *run) settleRollouts(ctx context.Context) {
	parallel(r.trackedRollouts(), func(t tracked) {
		r.results.Lock()
		r.waiting = true
		r.results.Unlock()
		if t.Stuck {
			r.report(fleet.Problem{Severity: fleet.Error, Code: code.RolloutStuck, Object: t.pool.String(),
				Message: "the rollout is stuck, and no other starts meanwhile: " + t.Message + "; commit a fix or a revert"})
		}
		keep := t.Gated
		switch outcome := r.work.Clusters[t.cluster]; {
		case t.Phase == state.Rolling:
			return
		case t.Phase == state.Writing:
			if outcome == nil || r.scope == pass.DriftOnly || r.failed(t.cluster) || slices.ContainsFunc(r.work.Rollouts, func(rollout pass.Rollout) bool {
				return slices.ContainsFunc(rollout.Pools, func(pool pass.RollingPool) bool { return pool.ID == t.pool })
			}) {
				return
			}
			// The plan has no more use for it: either all was written before a kill, or Git has moved on.
			if outcome.Current[t.pool.Name] != t.From || t.Target == t.From {
				r.editRollout(ctx, t.cluster, t.pool, func(record *state.Pool) {
					record.Rollout.Phase, record.Rollout.ProgressedAt = state.Settling, time.Now().UTC()
				})
				r.setUnfinished()
				return
			}
			keep = false
		case !r.caughtUp(ctx, t):
			r.setUnfinished()
			return
		}
		if err := r.unpause(ctx, t.pool); err != nil {
			r.report(failure(pass.Write{ID: t.pool}, err))
			return
		}
		r.editRollout(ctx, t.cluster, t.pool, func(record *state.Pool) {
			if record.Rollout.Phase, record.Rollout.CoreConfigs = state.Rolling, nil; !keep {
				record.Rollout = nil
			}
		})
	})
}

// caughtUp reports whether the operator has had the time to see every write of a rollout.
func (r *run) caughtUp(ctx context.Context, t tracked) bool {
	pool, waited := r.live.Objects.Content(t.pool), time.Since(t.ProgressedAt)
	if _, paused := ownPause(pool); !paused || !hypershift.HasOperator(pool) || waited > coreConfigCatchUp {
		return true
	}
	if len(t.CoreConfigs) > 0 {
		current, err := r.coreConfigs(ctx, t.cluster)
		changed := 0
		for name, version := range current {
			if t.CoreConfigs[name] != version {
				changed++
			}
		}
		if err != nil || changed+max(0, len(t.CoreConfigs)-len(current)) < t.CoreChanges {
			return false
		}
	}
	return waited >= cacheCatchUp
}

// coreConfigs returns the resource version of each of the cluster's core ignition ConfigMaps.
func (r *run) coreConfigs(ctx context.Context, cluster fleet.ID) (map[string]string, error) {
	list, err := r.live.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).
		Namespace(hypershift.ControlPlaneNamespace(cluster.Namespace, cluster.Name)).List(ctx, metav1.ListOptions{LabelSelector: hypershift.CoreConfigSelector})
	if err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for _, item := range list.Items {
		versions[item.Name] = item.ResourceVersion
	}
	return versions, nil
}

// followRollouts notes the progress of the running rollouts, and frees the slots of those that have ended.
func (r *run) followRollouts(ctx context.Context) {
	parallel(r.trackedRollouts(), func(t tracked) {
		if t.Phase != state.Rolling {
			return
		}
		pool := r.live.Objects.Get(t.pool)
		if pool == nil || hypershift.WaitsForDeletion(pool.Content) {
			r.editRollout(ctx, t.cluster, t.pool, func(record *state.Pool) { record.Rollout = nil })
			return
		}
		next, finished := r.progress(ctx, t, pool)
		r.editRollout(ctx, t.cluster, t.pool, func(record *state.Pool) {
			if record.Rollout = &next; finished {
				record.Rollout = nil
			}
		})
		switch {
		case finished:
			r.log.InfoContext(ctx, "rollout finished", "pool", t.pool.String(), "rollout", t.ID)
			r.live.Event(ctx, pool, corev1.EventTypeNormal, "RolloutFinished", "Rollout "+t.ID+" has finished")
		case next.Stuck && !t.Stuck:
			r.live.Event(ctx, pool, corev1.EventTypeWarning, code.RolloutStuck, next.Message)
		}
	})
}

func (r *run) progress(ctx context.Context, t tracked, pool *fleet.Object) (next state.Rollout, finished bool) {
	next = t.Rollout
	next.Stuck, next.Message = false, hypershift.PoolUnsettled(pool.Content)
	if hypershift.IsPaused(pool.Content, r.now) || hypershift.IsPaused(r.live.Objects.Content(t.cluster), r.now) && !hypershift.UpdatesInPlace(pool.Content) {
		// Time in a pause is not time without progress.
		next.Message, next.ProgressedAt = "the pool is paused", r.now.Truncate(time.Minute)
		return next, false
	}

	// Some rollouts set no condition at all, and show only in Cluster API.
	switch object, err := r.live.Machines(ctx, pool); {
	case err != nil:
		next.Message = "its machines cannot be read: " + err.Error()
	case object != nil:
		machines := hypershift.ReadMachines(pool.Content, object)
		if !machines.Converged && machines.Updated != next.Updated {
			next.Updated, next.ProgressedAt = machines.Updated, r.now
		}
		if !machines.Converged && next.Message == "" {
			next.Message = fmt.Sprintf("%d of %d machines are up to date", machines.Updated, t.Nodes)
		}
	}
	if next.Message == "" {
		config, template := hypershift.CompletedHashes(pool.Content)
		unmoved := t.ExpectConfig && config == t.ConfigHash && config != "" || t.ExpectTemplate && template == t.TemplateHash && template != ""
		if !unmoved || !t.Certain && r.now.Sub(t.StartedAt) > doubtGrace {
			return next, true
		}
		next.Message = "the operator has not started it"
	}

	patience := r.snapshot.Profile.Rollouts.ProgressTimeout.Duration
	if hypershift.UpdatesInPlace(pool.Content) {
		patience *= time.Duration(max(1, t.Nodes/hypershift.BatchSize(pool.Content, t.Nodes))) // It reports no progress until its end.
	}
	if condition, failed := hypershift.PoolFailure(pool.Content, r.now, min(failureGrace, patience)); failed {
		next.Stuck, next.Message = true, condition.String()
	} else if r.now.Sub(next.ProgressedAt) > patience {
		next.Stuck, next.Message = true, fmt.Sprintf("no progress for %s: %s", patience, next.Message)
	}
	next.Message = fmt.Sprintf("%.500s", next.Message)
	return next, false
}
