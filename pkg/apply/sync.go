package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/propagate"
	"github.com/gitsync-hcp/gitsync/internal/rollout"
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
	// It does not wait for an approval, a window, a freeze or a resume, nor beyond a stuck rollout.
	Wait bool
}

// Sync makes passes until nothing is left half-done, and then carries the changes on to copies,
// boot payloads and Nodes.
// It returns the plan of the first pass, with the deletions and problems of the later ones.
func (c *Cluster) Sync(ctx context.Context, snapshot *fleet.Snapshot, options SyncOptions) (*plan.Plan, error) {
	c.propagator.Announce(ctx)
	defer c.propagator.Announce(ctx)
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
		var delivered propagate.Outcome
		if !result.Unfinished || c.isSettling() {
			delivered, thorough = c.deliver(ctx, snapshot.Profile, thorough), false
		}
		wasAskedToWait := options.Wait && (delivered.Busy || c.awaitsCluster(planned))
		mustWait := delivered.Urgent && time.Since(started) < bootPayloadGrace
		mayStartRollout := delivered.Refreshed && planned.Verdicts[rollout.BootPayload]
		if !result.Unfinished && !wasAskedToWait && !mustWait && !mayStartRollout {
			if delivered.Urgent {
				c.options.Logger.WarnContext(ctx,
					"a rotation has not reached the boot payload yet; run gitsync sync --wait, or leave it to gitsync run")
			}
			first.Add(nil, delivered.Problems...)
			return first, nil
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
	running, stuck, brakes := false, false, c.live.Records.Brakes()
	holdsSlotsForGood := false
	for _, record := range c.live.Records.Clusters() {
		if upgrade := record.Upgrade; upgrade != nil {
			running, stuck = true, stuck || upgrade.Stuck
			c.options.Progress("upgrading "+record.Namespace+"/"+record.Name, 0, 1)
		}
		for name, pool := range record.Pools {
			if progress := pool.Rollout; progress != nil {
				isPaused := brakes.On(record.ID()) != nil
				holdsSlotsForGood = holdsSlotsForGood || isPaused
				running, stuck = running || !isPaused, stuck || progress.Stuck
				c.options.Progress("rolling "+record.Namespace+"/"+name, progress.Updated, progress.Nodes)
			}
		}
	}
	return !stuck && (running || planned.NeedsOnlyTime() && !holdsSlotsForGood)
}

// isSettling reports whether a pool is paused with all its writes made, which may be for want of a boot payload.
func (c *Cluster) isSettling() bool {
	for _, record := range c.live.Records.Clusters() {
		for _, pool := range record.Pools {
			if pool.Rollout != nil && pool.Rollout.Phase == state.Settling {
				return true
			}
		}
	}
	return false
}

// deliver takes one step of propagation for every cluster, and returns their outcomes as one.
func (c *Cluster) deliver(ctx context.Context, profile fleet.Profile, thorough bool) (all propagate.Outcome) {
	for _, outcome := range c.propagator.ReconcileAll(ctx, profile, thorough) {
		all.Problems = append(all.Problems, outcome.Problems...)
		all.Busy, all.Urgent = all.Busy || outcome.Busy, all.Urgent || outcome.Urgent
		all.Refreshed = all.Refreshed || outcome.Refreshed
		if record := c.live.Records.Cluster(outcome.Cluster); record != nil {
			c.showDelivery(record)
		}
	}
	return all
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
