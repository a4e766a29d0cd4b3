package controller

import (
	"context"
	"time"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	// leastRest lets the changes of a moment be seen together.
	leastRest = 100 * time.Millisecond
	// restFactor keeps looking at the fleet from taking most of the time.
	restFactor = 4
)

// Host is the program that a running controller serves.
type Host interface {
	// Revision returns the newest one, or nil while there is none. The host calls Hurry when that changes.
	Revision(context.Context) *fleet.Snapshot
	// Around calls step once. It may make passes of its own afterwards, and returns the first error of all.
	Around(ctx context.Context, git *fleet.Snapshot, step func() (Result, error)) error
}

// Run makes a step whenever there is something to do, until the context ends.
func (c *Controller) Run(ctx context.Context, host Host) {
	var last *fleet.Snapshot
	var rest, due, backoff time.Duration
	for c.alarm.wait(ctx, rest, due) {
		git := host.Revision(ctx)
		if git == nil {
			rest, due = leastRest, time.Minute
			continue
		}
		err := host.Around(ctx, git, func() (Result, error) {
			began := time.Now()
			result, err := c.Step(ctx, git, c.runner.Clock())
			rest, due = c.restAfter(result, time.Since(began), git != last), result.Next.Sub(c.runner.Clock())
			return result, err
		})
		if last = git; err == nil {
			backoff = 0
			continue
		}
		backoff = max(soon, min(2*backoff, 12*c.settings.FollowEvery))
		rest, due = backoff, 0
	}
}

// restAfter returns how long changes in the cluster wait after a step.
func (c *Controller) restAfter(result Result, took time.Duration, wasForCommit bool) time.Duration {
	rest := min(max(leastRest, restFactor*took), time.Minute)
	switch {
	case result.Unfinished, wasForCommit:
		return leastRest
	case result.Plan != nil && result.Plan.Summary.Errors > 0:
		return max(rest, c.settings.FollowEvery/5) // Each step may send a refused write again.
	}
	return rest
}

// Hurry has the next step come at once. It never blocks.
func (c *Controller) Hurry() { signal(c.alarm.urgent) }

// Reconsider is Hurry for a step that covers all the work that is open.
func (c *Controller) Reconsider() {
	c.isOrdered.Store(true)
	c.Hurry()
}

// alarm wakes Run. Ringing never blocks, and is not lost while a step is under way.
type alarm struct {
	// changed is for the cluster, which changes all the time. urgent is for what a person waits for.
	changed, urgent chan struct{}
}

func newAlarm() alarm { return alarm{make(chan struct{}, 1), make(chan struct{}, 1)} }

func (a alarm) noteChange() { signal(a.changed) }

func signal(on chan struct{}) {
	select {
	case on <- struct{}{}:
	default:
	}
}

// wait returns once the rest is over, and something has changed or is due. What is urgent ends it at once.
// It returns false if the context ends first.
func (a alarm) wait(ctx context.Context, rest, due time.Duration) bool {
	isDue := time.After(due)
	select {
	case <-ctx.Done():
		return false
	case <-a.urgent:
		return ctx.Err() == nil
	case <-time.After(rest):
	}
	select {
	case <-ctx.Done():
	case <-a.urgent:
	case <-a.changed:
	case <-isDue:
	}
	return ctx.Err() == nil
}
