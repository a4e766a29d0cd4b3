package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const (
	pollEvery = 500 * time.Millisecond
	// bootPayloadGrace is how long even a sync that does not wait stays with a rotation,
	// since new nodes may fail to boot until it is through.
	bootPayloadGrace = 15 * time.Second
)

// SyncOptions says how far a sync goes.
type SyncOptions struct {
	Scope Scope
	// Wait has Sync stay until rollouts, deletions and deliveries have ended, or the context has.
	// It does not wait for an approval or a window, nor beyond a stuck rollout.
	Wait bool
}

// Sync makes passes until nothing is left half-done, and then carries the changes on to copies,
// boot payloads and Nodes.
// It returns the plan of the first pass, with the deletions and problems of the later ones.
func (c *Cluster) Sync(ctx context.Context, snapshot *fleet.Snapshot, options SyncOptions) (*plan.Plan, error) {
	result, planned, err := c.makePass(ctx, snapshot, options.Scope)
	if err != nil {
		return result.Plan, err
	}
	first, started := result.Plan, time.Now()
	laterScope := options.Scope
	if laterScope == CommitsAndDrift {
		laterScope = CommitsOnly
	}
	// Correcting drift includes copies, tokens and Nodes that have gone stale without a cause.
	thorough := options.Scope == DriftOnly
	for {
		if !result.Unfinished {
			problems, outstanding, urgent := c.deliver(ctx, snapshot.Profile, thorough)
			thorough = false
			wasAskedToWait := options.Wait && (outstanding || c.awaitsCluster(planned))
			mustWait := urgent && time.Since(started) < bootPayloadGrace
			if !wasAskedToWait && !mustWait {
				if urgent {
					c.options.Logger.WarnContext(ctx,
						"a rotation has not reached the boot payload yet; "+
							"run gitsync sync --wait, or leave it to gitsync run")
				}
				first.Add(nil, problems...)
				return first, nil
			}
		}
		if result.Writes == 0 {
			select {
			case <-ctx.Done():
			case <-time.After(pollEvery):
			}
		}
		result, planned, err = c.makePass(ctx, snapshot, laterScope)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return first, fmt.Errorf("%w before all was finished; gitsync status shows what is left", ctx.Err())
		} else if err != nil {
			return first, err
		}
		carryOver(first, result.Plan)
	}
}

// awaitsCluster reports whether something is outstanding that needs only time, and shows how far it is.
func (c *Cluster) awaitsCluster(planned *work.Work) bool {
	running, stuck := false, false
	for _, record := range c.live.Records.Clusters() {
		for name, pool := range record.Pools {
			if rollout := pool.Rollout; rollout != nil {
				running, stuck = true, stuck || rollout.Stuck
				c.options.Progress("rolling "+record.Namespace+"/"+name, rollout.Updated, rollout.Nodes)
			}
		}
	}
	return !stuck && (running || planned.NeedsOnlyTime())
}

// deliver takes one step of propagation for every cluster.
// urgent is set while an operator is at work on a boot payload.
func (c *Cluster) deliver(
	ctx context.Context, profile fleet.Profile, thorough bool,
) (problems fleet.Problems, outstanding, urgent bool) {
	for _, outcome := range c.propagator.ReconcileAll(ctx, profile, thorough) {
		problems = append(problems, outcome.Problems...)
		outstanding, urgent = outstanding || outcome.Busy, urgent || outcome.Urgent
		if record := c.live.Records.Cluster(outcome.Cluster); record != nil {
			c.showDelivery(record)
		}
	}
	return problems, outstanding, urgent
}

func (c *Cluster) showDelivery(record *state.Cluster) {
	for _, rotation := range record.Delivery.Rotations {
		stages := rotation.Stages()
		if i := slices.IndexFunc(
			stages, func(stage state.NamedStage) bool { return stage.State == state.Pending },
		); i >= 0 {
			c.options.Progress(fmt.Sprintf("%s in %s: %s", rotation.Object, record.Name, stages[i].Name), i,
				len(stages))
		}
	}
	for _, pool := range record.Delivery.Agent {
		if pool.Pending > 0 {
			c.options.Progress("agent on "+record.Namespace+"/"+pool.Pool, pool.Done,
				pool.Done+pool.Pending+pool.Failed)
		}
	}
}
