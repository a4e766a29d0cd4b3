package pass

import (
	"context"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Pools is the part of a Server that the brake needs.
type Pools interface {
	Get(fleet.ID) *fleet.Object
	Patch(ctx context.Context, object *fleet.Object, patch tree.Map) (*fleet.Object, error)
}

// Stop is the outcome of stopping one pool.
type Stop struct {
	Pool fleet.ID
	Err  error
}

// ApplyBrakes pauses every rolling pool of a paused cluster. It needs no revision and writes no record,
// so gitsync pause can call it too, and the brake works while the service is down.
func ApplyBrakes(ctx context.Context, server Pools, records *store.Store) (stops []Stop) {
	brakes := records.Brakes()
	if brakes.Fleet == nil && len(brakes.Clusters) == 0 {
		return nil
	}
	for _, r := range runningIn(records.Clusters()) {
		pool := server.Get(r.pool)
		if !r.Gated || pool == nil || brakes.On(r.cluster) == nil || hypershift.IsBeingDeleted(pool.Content) {
			continue
		}
		stop := Stop{Pool: r.pool}
		if !rollout.IsBraked(pool.Content) && !hypershift.IsPausedForGood(pool.Content) {
			_, stop.Err = server.Patch(ctx, pool, rollout.BrakePatch(pool.Content))
		}
		stops = append(stops, stop)
	}
	return stops
}

// MayReleaseBrakes reports whether the pass has come upon a pool that is stopped though its cluster is resumed.
func (p *Pass) MayReleaseBrakes() bool {
	return slices.ContainsFunc(runningIn(p.Covered()), func(r running) bool {
		return rollout.IsBraked(p.content(r.pool)) && p.seen.Brakes.On(r.cluster) == nil
	})
}

// releaseBrakes lets the pools of resumed clusters roll again, as many as the limit allows.
// It comes after the writes, so that a revert which was committed during the pause lands before any node moves.
func (p *Pass) releaseBrakes(ctx context.Context) {
	if p.Scope == observed.DriftOnly || !p.SeesOpenWork {
		return
	}
	var resumed []running
	moving, brakes := 0, p.Records.Brakes()
	for _, r := range runningIn(p.Covered()) {
		// A resume that has come since the plan was made must wait for the next, which may have a revert to write.
		isHeld := p.seen.Brakes.On(r.cluster) != nil || brakes.On(r.cluster) != nil || p.hasFailed(r.cluster)
		if outcome := p.work.Clusters[r.cluster]; outcome != nil && outcome.Held {
			isHeld = true // So is whatever Git now says of the pool.
		}
		switch isBraked := rollout.IsBraked(p.content(r.pool)); {
		case !isBraked && r.Gated:
			moving++
		case isBraked && !isHeld && r.Phase == state.Rolling:
			resumed = append(resumed, r)
		}
	}
	for _, r := range resumed {
		if moving >= p.Git.Profile.Rollouts.In(p.seen.StageOf(p.Git, r.cluster)).MaxConcurrentPools {
			continue
		}
		moving++
		if err := p.unpause(ctx, r.pool, rollout.ReleasePatch); err != nil {
			p.fail(r.pool, nil, err)
			continue
		}
		p.editRollout(ctx, r.cluster, r.pool, func(record *state.Pool) {
			record.Rollout.Braked = false
			if !record.Rollout.Stuck {
				record.Rollout.ProgressedAt = p.Now
			}
		})
	}
}
