package pass

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/decide/guard"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// deleteAll makes the deletions, apart from those that a failed write may have been meant to make up for.
func (p *Pass) deleteAll(ctx context.Context) {
	deletions := slices.DeleteFunc(slices.Clone(p.work.Deletes), func(deletion work.Delete) bool {
		return slices.ContainsFunc(deletion.Clusters, p.hasFailed) || slices.ContainsFunc(deletion.Successors, p.isMissing)
	})
	if len(deletions) < len(p.work.Deletes) {
		p.result.AwaitsDeletion = true
	}
	if len(deletions) == 0 {
		return
	}
	current := guard.NewIndex(p.Server.All())
	events := map[fleet.ID]event.Event{}
	for _, deletion := range deletions {
		events[deletion.ID] = p.eventOfDeletion(ctx, deletion)
	}
	p.foresee(ctx, slices.Collect(maps.Values(events))...)
	Each(p.Workers, deletions, func(deletion work.Delete) {
		defer p.contain(deletion.ID, deletion.Clusters...)
		if err := p.delete(ctx, deletion, current, events[deletion.ID]); err != nil {
			p.fail(deletion.ID, nil, err, deletion.Clusters...)
			p.locked(func() { p.result.AwaitsDeletion = true })
		}
	})
}

func (p *Pass) isMissing(id fleet.ID) bool { return p.Server.Get(id) == nil }

func (p *Pass) delete(ctx context.Context, deletion work.Delete, current *guard.Index, onceDeleted event.Event) error {
	id := deletion.ID
	if err := p.handOver(ctx, deletion.Handovers, deletion.Clusters); err != nil {
		return err
	}
	if err := p.checkDelete(deletion, current); err != nil {
		return err
	}
	if err := p.Server.Delete(ctx, p.asJudged(id)); err != nil {
		return err
	}
	p.Events(ctx, onceDeleted)
	// A cluster or pool stays in the inventory for one more pass, which then tidies up its record.
	isGone := p.isMissing(id) && !id.IsCluster() && !id.IsPool()
	p.locked(func() {
		p.result.Writes++
		// Without its digests, the object is a commit and no drift if Git brings it back.
		known := p.seen.Inventory.Entry(id)
		p.entries[id] = state.Entry{APIVersion: known.APIVersion, File: known.File, Secrecy: known.Secrecy}
		if isGone {
			p.entries[id] = state.Entry{}
		}
	})
	return nil
}

// unpauseDeleted ends the pauses that would make deletions hang. Doing so only once the deletions have begun
// keeps the changes that wait behind a pause from rolling.
func (p *Pass) unpauseDeleted(ctx context.Context) {
	Each(p.Workers, p.work.Unpause, func(unpause work.Unpause) {
		object := p.Server.Get(unpause.ID)
		stillLives := func(id fleet.ID) bool { return !p.isMissing(id) && !hypershift.IsBeingDeleted(p.content(id)) }
		if object == nil || slices.ContainsFunc(unpause.After, stillLives) {
			return
		}
		if _, err := p.Server.Patch(ctx, object, tree.Map{"spec": tree.Map{"pausedUntil": nil}}); err != nil {
			p.fail(unpause.ID, nil, err)
		}
	})
}

// freeMachines lifts Cluster API's pause from the pools that are being deleted, or they would never go. The operator
// passes no spec on by then, so nothing that the pause held is released.
func (p *Pass) freeMachines(ctx context.Context) {
	Each(p.Workers, p.work.Leaving, func(id fleet.ID) {
		pool := p.Server.Get(id)
		if pool == nil || !hypershift.IsBeingDeleted(pool.Content) {
			return
		}
		machines, err := p.Server.Machines(ctx, pool)
		if hypershift.AreMachinesPaused(machines) {
			patch := tree.Map{"metadata": tree.Map{"annotations": tree.Map{hypershift.MachinesPauseAnnotation: nil}}}
			err = p.Server.PatchMachines(ctx, pool, patch)
		}
		if err != nil {
			p.fail(id, nil, fmt.Errorf("it cannot go while its %s has the annotation %s: %w",
				hypershift.MachinesKind(pool.Content), hypershift.MachinesPauseAnnotation, err), pool.Cluster())
		}
	})
}
