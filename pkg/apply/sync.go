package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const (
	pollEvery = 500 * time.Millisecond
	// bootPayloadGrace is how long even a sync that does not wait stays with a rotation, since new nodes may fail to boot until it is through.
	bootPayloadGrace = 15 * time.Second
)

// SyncOptions says how far a sync goes.
type SyncOptions struct {
	Scope Scope
	// Wait has Sync stay until rollouts, deletions and deliveries have ended, or the context has.
	// It does not wait for an approval or a window, nor beyond a stuck rollout.
	Wait bool
}

// Sync makes passes until nothing is left half-done, and then carries the changes on to copies, boot payloads and Nodes.
// It returns the plan of the first pass, with the deletions and problems of the later ones.
func (c *Cluster) Sync(ctx context.Context, snapshot *fleet.Snapshot, options SyncOptions) (*plan.Plan, error) {
	result, err := c.Pass(ctx, snapshot, options.Scope)
	if err != nil {
		return result.Plan, err
	}
	first, started := result.Plan, time.Now()
	later := options.Scope
	if later == CommitsAndDrift {
		later = CommitsOnly
	}
	// Correcting drift includes copies, tokens and Nodes that have gone stale without a cause.
	thorough := options.Scope == DriftOnly
	var delivery fleet.Problems
	for {
		var outstanding, urgent bool
		if !result.Unfinished {
			delivery, outstanding, urgent = c.deliver(ctx, snapshot.Profile, thorough)
			thorough = false
			outstanding = outstanding || c.awaitsCluster(result)
			if worthWaiting := options.Wait && outstanding || urgent && time.Since(started) < bootPayloadGrace; !worthWaiting {
				if urgent {
					c.log.WarnContext(ctx, "a rotation has not reached the boot payload yet; run gitsync sync --wait, or leave it to gitsync run")
				}
				break
			}
		}
		if result.Writes == 0 {
			select {
			case <-ctx.Done():
			case <-time.After(pollEvery):
			}
		}
		if result, err = c.Pass(ctx, snapshot, later); errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return first, fmt.Errorf("%w before all was finished; gitsync status shows what is left", ctx.Err())
		} else if err != nil {
			return first, err
		}
		carryOver(first, result.Plan)
	}
	first.Add(nil, delivery...)
	return first, nil
}

// carryOver updates the first plan of a sync with how a later pass went.
func carryOver(first, later *plan.Plan) {
	for i, change := range first.Changes {
		if j := slices.IndexFunc(later.Changes, func(c plan.Change) bool { return c.Object == change.Object }); j >= 0 {
			first.Changes[i].Held = later.Changes[j].Held
		} else if !change.Drift {
			first.Changes[i].Held = ""
		}
	}
	for i, pool := range first.Pools {
		if pool.When != "" && !slices.ContainsFunc(later.Rollouts, func(r plan.Rollout) bool {
			return r.When != plan.Now && slices.Contains(r.Pools, pool.Namespace+"/"+pool.Name)
		}) {
			first.Pools[i].When = plan.Now
		}
	}
	for i, rollout := range first.Rollouts {
		first.Rollouts[i].When, first.Rollouts[i].Message = plan.Now, ""
		if j := slices.IndexFunc(later.Rollouts, func(r plan.Rollout) bool { return slices.Equal(r.Pools, rollout.Pools) }); j >= 0 {
			first.Rollouts[i] = later.Rollouts[j]
		}
	}
	// Only the newest word on an error counts: it may have passed.
	first.Problems = slices.DeleteFunc(first.Problems, func(p fleet.Problem) bool { return p.Code == code.RolloutStuck })
	first.Add(nil, slices.DeleteFunc(later.Problems, func(p fleet.Problem) bool { return p.Severity != fleet.Error })...)
}

// awaitsCluster reports whether something is outstanding that needs only time, and shows how far it is.
func (c *Cluster) awaitsCluster(result Result) bool {
	running, stuck := false, false
	for _, record := range c.live.Records.Clusters() {
		for name, pool := range record.Pools {
			if rollout := pool.Rollout; rollout != nil {
				running, stuck = true, stuck || rollout.Stuck
				c.options.Progress("rolling "+record.Namespace+"/"+name, rollout.Updated, rollout.Nodes)
			}
		}
	}
	return !stuck && (running ||
		slices.ContainsFunc(result.Plan.Rollouts, func(r plan.Rollout) bool { return r.When == plan.Slot || r.When == plan.ControlPlane }) ||
		slices.ContainsFunc(result.Plan.Changes, func(change plan.Change) bool { return change.Held == "in use" }) && len(result.Plan.Rollouts) == 0)
}

// deliver takes one step of propagation for every cluster. urgent is set while an operator is at work on a boot payload.
func (c *Cluster) deliver(ctx context.Context, profile fleet.Profile, thorough bool) (problems fleet.Problems, outstanding, urgent bool) {
	for _, outcome := range c.propagator.ReconcileAll(ctx, profile, thorough) {
		problems, outstanding, urgent = append(problems, outcome.Problems...), outstanding || outcome.Busy, urgent || outcome.Urgent
		record := c.live.Records.Cluster(outcome.Cluster)
		if record == nil {
			continue
		}
		for _, rotation := range record.Delivery.Rotations {
			if i := slices.IndexFunc(rotation.Stages(), func(s state.NamedStage) bool { return s.State == state.Pending }); i >= 0 {
				c.options.Progress(fmt.Sprintf("%s in %s: %s", rotation.Object, record.Name, rotation.Stages()[i].Name), i, len(rotation.Stages()))
			}
		}
		for _, pool := range record.Delivery.Agent {
			if pool.Pending > 0 {
				c.options.Progress("agent on "+record.Namespace+"/"+pool.Pool, pool.Done, pool.Done+pool.Pending+pool.Failed)
			}
		}
	}
	return problems, outstanding, urgent
}
