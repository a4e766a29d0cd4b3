package pass

import (
	"context"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// progress is how far a pass has got with an admitted rollout.
type progress int

const (
	cutShort progress = iota
	// pausing: it waits only for the operator to see its pauses.
	pausing
	written
)

// running is a pool whose record has a rollout.
type running struct {
	cluster, pool fleet.ID
	state.Rollout
}

func runningIn(records map[fleet.ID]*state.Cluster) []running {
	var all []running
	for cluster, record := range records {
		for name, pool := range record.Pools {
			if pool.Rollout != nil {
				id := fleet.NewID(hypershift.NodePool, cluster.Namespace, name)
				all = append(all, running{cluster, id, *pool.Rollout})
			}
		}
	}
	slices.SortFunc(all, func(a, b running) int { return a.pool.Compare(b.pool) })
	return all
}

// Follow stops the rollouts of paused clusters, notes the progress of the other pools and of the control planes,
// and frees the slots of those that have finished.
func (p *Pass) Follow(ctx context.Context) {
	p.applyBrakes(ctx)
	Each(p.Workers, upgradingIn(p.Covered()), func(cluster fleet.ID) { p.advanceUpgrade(ctx, cluster, false) })
	Each(p.Workers, runningIn(p.Covered()), func(r running) {
		if r.Phase == state.Rolling {
			p.advance(ctx, r, rollout.NotJudged)
		}
	})
}

// startRollout writes a rollout whose slots are taken. Where pools have to be paused first, that may take another pass.
func (p *Pass) startRollout(ctx context.Context, next work.Rollout) {
	defer p.contain(next.Clusters[0], next.Clusters...)
	allReady := true
	for _, pool := range next.Pools {
		ready, err := p.prepare(ctx, pool)
		if err != nil {
			p.fail(pool.ID, nil, err, pool.Cluster)
			return
		}
		allReady = allReady && ready
	}
	if !allReady {
		p.locked(func() { p.result.Unfinished, p.progress[next.ID] = true, pausing })
		return
	}
	permit, starts := permitFor(next, next.Writes), p.startsOf(next)
	var ofWrites []event.Event
	for _, write := range next.Writes {
		ofWrites = append(ofWrites, p.eventOf(ctx, write, p.approverOf(next, write.ID)))
	}
	p.foresee(ctx, slices.Concat(ofWrites, starts)...)
	for i, write := range next.Writes {
		delete(permit.Outstanding, write.ID)
		if !p.write(ctx, write, permit, ofWrites[i]) {
			return
		}
	}
	p.locked(func() { p.progress[next.ID] = written })
	for _, cluster := range next.Clusters {
		if _, upgrades := next.Upgrades[cluster]; upgrades {
			p.advanceUpgrade(ctx, cluster, false)
		}
	}
	for _, pool := range next.Pools {
		p.editRollout(ctx, pool.Cluster, pool.ID, func(record *state.Pool) {
			written, _ := rollout.Next(*record.Rollout, rollout.Observation{Standing: rollout.Written}, p.Clock().UTC())
			*record = pool.Record
			record.Rollout = written
		})
	}
	p.emit(ctx, starts...)
}

// prepare pauses a pool if it needs that, and reports whether it is ready for its rollout's writes.
func (p *Pass) prepare(ctx context.Context, pool work.RollingPool) (ready bool, err error) {
	next := func() rollout.Action {
		seen := rollout.Observation{Pool: p.content(pool.ID), Standing: rollout.Admitted, NeedsPause: pool.NeedsPause}
		_, action := rollout.Next(pool.Follow, seen, p.Now)
		return action
	}
	if next() == rollout.Pause {
		if err := p.patch(ctx, pool.ID, rollout.PausePatch(p.asJudged(pool.ID).Content, p.Now)); err != nil {
			return false, err
		}
	}
	return next() == rollout.Write, nil
}

// settleRollouts ends the pauses that have served, and tidies up after writes that will not be finished.
func (p *Pass) settleRollouts(ctx context.Context, starting []work.Rollout) {
	admitted := map[fleet.ID]bool{}
	for _, next := range starting {
		for _, pool := range next.Pools {
			admitted[pool.ID] = true
		}
	}
	Each(p.Workers, runningIn(p.Covered()), func(r running) {
		p.locked(func() { p.result.Waiting = true })
		if r.Stuck {
			p.Note(0, fleet.Problem{
				Severity: fleet.Error, Code: code.RolloutStuck, Object: r.pool.String(),
				Message: "the rollout is stuck, and no other starts meanwhile: " + r.Message +
					"; commit a fix or a revert",
			})
		}
		wasJudged := p.work.Clusters[r.cluster] != nil && p.Scope != observed.DriftOnly && !p.hasFailed(r.cluster)
		switch {
		case r.Phase == state.Settling:
			p.advance(ctx, r, rollout.NotJudged)
		case r.Phase == state.Writing && wasJudged && !admitted[r.pool]:
			p.advance(ctx, r, rollout.Dropped)
		}
	})
}

// advance takes a rollout one step: it looks at the pool, does what package rollout says, and stores the next record.
func (p *Pass) advance(ctx context.Context, r running, standing rollout.Standing) {
	defer p.contain(r.pool, r.cluster)
	next, action := rollout.Next(r.Rollout, p.observeRollout(ctx, r, standing), p.Clock().UTC())
	if next == nil && rollout.IsBraked(p.content(r.pool)) {
		// Without the record, nothing would ever release it.
		if err := p.unpause(ctx, r.pool, rollout.ReleasePatch); err != nil {
			p.fail(r.pool, nil, err)
			return
		}
	}
	switch action {
	case rollout.ComeBack:
		p.locked(func() { p.result.Unfinished = true })
	case rollout.Pause:
		// The record comes first, or a kill would leave a pause that nothing ends.
		p.editRollout(ctx, r.cluster, r.pool, func(record *state.Pool) { record.Rollout = next })
		pool := p.Server.Get(r.pool)
		if pool == nil {
			return // It has just been deleted, which the next look finds.
		}
		if _, err := p.Server.Patch(ctx, pool, rollout.PausePatch(pool.Content, p.Now)); err != nil {
			p.fail(r.pool, nil, err)
		}
		return
	case rollout.Unpause:
		if err := p.unpause(ctx, r.pool, rollout.UnpausePatch); err != nil {
			p.fail(r.pool, nil, err)
			return
		}
	}
	news := newsOfRollout(r, next, action)
	p.foresee(ctx, news...)
	p.editRollout(ctx, r.cluster, r.pool, func(record *state.Pool) {
		record.Rollout = next
		switch action {
		case rollout.Abandon:
			record.Built = state.BuiltUnknown
		case rollout.GiveUp:
			record.NotStarted = &state.NotStarted{ID: r.ID, Commit: r.Commit}
		}
	})
	p.emit(ctx, news...)
}

func newsOfRollout(r running, next *state.Rollout, action rollout.Action) []event.Event {
	switch about := aboutPool(r.pool, r.cluster); {
	case action == rollout.Finish:
		return []event.Event{event.RolloutFinished{About: about, Rollout: r.ID, Commit: r.Commit}}
	case action == rollout.GiveUp:
		return []event.Event{event.RolloutNotStarted{About: about, Rollout: r.ID}}
	case next != nil && next.Stuck && !r.Stuck:
		return []event.Event{event.RolloutStuck{About: about, Rollout: r.ID, Commit: r.Commit, Why: next.Message}}
	}
	return nil
}

// observeRollout gathers what the rollout's phase needs to know.
func (p *Pass) observeRollout(ctx context.Context, r running, standing rollout.Standing) rollout.Observation {
	pool := p.Server.Get(r.pool)
	seen := rollout.Observation{
		Pool: p.content(r.pool), Cluster: p.content(r.cluster), Standing: standing,
		ProgressTimeout: p.Git.Profile.Rollouts.ProgressTimeout.Duration,
	}
	switch {
	case r.Phase == state.Writing:
		seen.Inputs = p.work.Clusters[r.cluster].Inputs[r.pool.Name]
	case r.Phase == state.Settling:
		seen.PayloadIsStale = p.seen.MayBootStale(p.Git.Profile, r.cluster, p.Records.Cluster(r.cluster), p.content)
		if len(r.CoreConfigs) > 0 {
			// If that fails, the pause lasts until the next look.
			seen.CoreConfigs, _ = p.Server.CoreConfigs(ctx, r.cluster)
		}
	case r.Phase == state.Rolling && pool != nil:
		seen.Machines, seen.MachinesErr = p.Server.Machines(ctx, pool)
	}
	return seen
}

// unpause ends gitsync's pause of a pool, whatever else has happened to the pool since it was judged.
func (p *Pass) unpause(ctx context.Context, id fleet.ID, patchFor func(pool tree.Map) tree.Map) error {
	pool := p.Server.Get(id)
	if pool == nil {
		return nil
	}
	patch := patchFor(pool.Content)
	if patch == nil {
		return nil
	}
	_, err := p.Server.Patch(ctx, pool, patch)
	return err
}

// editRollout edits the record of a pool that has a rollout.
// A failure is reported, and the next pass does the step again.
func (p *Pass) editRollout(ctx context.Context, cluster, pool fleet.ID, edit func(*state.Pool)) {
	err := p.Records.UpdateCluster(ctx, cluster, func(record *state.Cluster) {
		if entry := record.Pools[pool.Name]; entry != nil && entry.Rollout != nil {
			wasRolling := entry.HoldsSlot() && !entry.IsBeingWritten()
			edit(entry)
			if wasRolling && entry.Rollout == nil {
				record.DisruptedAt = rollout.Latest(p.Now, p.steadyNow)
			}
		}
	})
	if err != nil {
		p.failToRecord(cluster, err)
	}
}

func (p *Pass) content(id fleet.ID) tree.Map { return contentOf(p.Server.Get(id)) }

func aboutPool(pool, cluster fleet.ID) event.About {
	return event.About{Object: pool, Clusters: []fleet.ID{cluster}}
}
