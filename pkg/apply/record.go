package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"
	corev1 "k8s.io/api/core/v1"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// recordClusters writes each touched cluster's outcome, and takes the slots of the rollouts that are about to start.
func (r *run) recordClusters(ctx context.Context) error {
	starting := map[fleet.ID][]pass.RollingPool{}
	r.work.Rollouts = slices.DeleteFunc(r.work.Rollouts, func(rollout pass.Rollout) bool {
		failed := slices.ContainsFunc(rollout.Pools, func(pool pass.RollingPool) bool { return r.failed(pool.Cluster) })
		for _, pool := range rollout.Pools {
			if !failed {
				starting[pool.Cluster] = append(starting[pool.Cluster], pool)
			}
		}
		return failed
	})
	var mutex sync.Mutex
	var errs *multierror.Error
	parallel(slices.Collect(maps.Keys(r.work.Clusters)), func(id fleet.ID) {
		if err := r.recordCluster(ctx, id, starting[id]); err != nil {
			mutex.Lock()
			defer mutex.Unlock()
			errs = multierror.Append(errs, err)
		}
	})
	return errs.ErrorOrNil()
}

func (r *run) recordCluster(ctx context.Context, id fleet.ID, starting []pass.RollingPool) error {
	outcome, object, old := r.work.Clusters[id], r.live.Objects.Get(id), cmp.Or(r.view.Records[id], &state.Cluster{})
	if object == nil && len(outcome.Pools)+len(outcome.Problems) == 0 && r.snapshot.Objects[id] == nil && !slices.Contains(r.snapshot.Rejected, id) &&
		(len(r.snapshot.Unreadable) == 0 || !outcome.Managed) {
		return r.live.Records.DeleteCluster(ctx, id)
	}
	for i, pool := range starting {
		if pool.Pause && pool.Follow.CoreChanges > 0 && pool.Follow.CoreConfigs == nil {
			var err error
			if starting[i].Follow.CoreConfigs, err = r.coreConfigs(ctx, id); err != nil {
				return err
			}
		}
	}
	r.results.Lock()
	problems := slices.Concat(outcome.Problems, r.failures[id]).Sorted()
	failed := len(r.failures[id]) > 0
	r.results.Unlock()

	err := r.live.Records.UpdateCluster(ctx, id, func(record *state.Cluster) {
		record.Managed, record.Suspended, record.Waiting, record.Problems = outcome.Managed, outcome.Suspended, outcome.Waiting, problems
		if object != nil {
			if uid := tree.String(object.Content, "metadata", "uid"); uid != record.UID {
				record.UID, record.Delivery = uid, state.Delivery{}
			}
		}
		if failed {
			record.Waiting = slices.Concat(record.Waiting, slices.DeleteFunc(slices.Clone(old.Waiting), func(w state.Waiting) bool { return record.Awaits(w.ID) }))
			return
		}
		if !outcome.Blocked {
			record.Declared, record.Aliases, record.Withheld = outcome.Declared, outcome.Aliases, outcome.Withheld
		}
		maps.DeleteFunc(record.Pools, func(name string, _ *state.Pool) bool { _, exists := outcome.Pools[name]; return !exists })
		for name, next := range outcome.Pools {
			if pool := record.Pool(name); !outcome.Blocked || pool.Built != "" {
				next.Rollout = pool.Rollout
				*pool = next
			}
		}
		for _, pool := range starting {
			record.Pool(pool.ID.Name).Rollout = &pool.Follow
		}
	})
	if err != nil {
		return err
	}
	for _, waiting := range outcome.Waiting {
		if !slices.ContainsFunc(old.Waiting, func(w state.Waiting) bool { return w.ID == waiting.ID && w.For == waiting.For }) {
			r.log.InfoContext(ctx, "rollout waits", "cluster", id.String(), "rollout", waiting.ID, "pools", waiting.Pools, "why", waiting.Message)
			r.live.Event(ctx, object, corev1.EventTypeNormal, "RolloutWaiting", fmt.Sprintf("Rollout %s of %v: %s", waiting.ID, waiting.Pools, waiting.Message))
		}
	}
	for _, problem := range problems {
		if !slices.Contains(old.Problems, problem) {
			r.live.Event(ctx, object, corev1.EventTypeWarning, problem.Code, problem.Error())
		}
	}
	return nil
}

// recordFailures adds to the records what failed after recordClusters.
func (r *run) recordFailures(ctx context.Context) error {
	var errs *multierror.Error
	for id, problems := range r.failures {
		if r.live.Records.Cluster(id) != nil {
			errs = multierror.Append(errs, r.live.Records.UpdateCluster(ctx, id, func(record *state.Cluster) {
				record.Problems = slices.Concat(record.Problems, problems).Sorted()
			}))
		}
	}
	return errs.ErrorOrNil()
}

// maxRecordedProblems keeps a revision with thousands of errors from outgrowing the record.
const maxRecordedProblems = 100

func (r *run) recordInstance(ctx context.Context) error {
	if r.scope == pass.DriftOnly {
		return nil
	}
	ofClusters := map[fleet.Problem]bool{}
	for id, outcome := range r.work.Clusters {
		for _, problem := range slices.Concat(outcome.Problems, r.failures[id]) {
			ofClusters[problem] = true
		}
	}
	problems := slices.DeleteFunc(slices.Concat(r.plan.Problems, r.problems).Sorted(), func(problem fleet.Problem) bool {
		return problem.Severity != fleet.Error || ofClusters[problem] || problem.Code == code.RolloutStuck
	})
	return r.live.Records.UpdateInstance(ctx, func(record *state.Instance) {
		if record.Commit != r.snapshot.Revision || record.SyncedAt.IsZero() || r.writes > 0 {
			record.Commit, record.SyncedAt = r.snapshot.Revision, r.now
		}
		record.Problems = problems[:min(len(problems), maxRecordedProblems)]
	})
}
