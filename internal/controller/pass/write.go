package pass

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/decide/guard"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// failure is a write that did not land.
type failure struct {
	object fleet.ID
	// problem is nil if the write only lost a race.
	problem *fleet.Problem
}

// fail records that a write did not land, against the clusters whose later writes depend on it.
func (p *Pass) fail(id fleet.ID, origin *fleet.Object, err error, clusters ...fleet.ID) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	failed := failure{object: id}
	if errors.Is(err, kube.ErrChanged) {
		p.result.Raced = true
	} else {
		failed.problem = new(problemOf(id, origin, err))
		p.result.Problems = append(p.result.Problems, *failed.problem)
	}
	for _, cluster := range clusters {
		p.failures[cluster] = append(p.failures[cluster], failed)
	}
}

// hasFailed reports whether a write for the cluster has not landed in this pass.
func (p *Pass) hasFailed(cluster fleet.ID) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return len(p.failures[cluster]) > 0
}

// problemsOf returns why writes for the cluster have failed in this pass.
func (p *Pass) problemsOf(cluster fleet.ID) (problems fleet.Problems) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, failed := range p.failures[cluster] {
		if failed.problem != nil {
			problems = append(problems, *failed.problem)
		}
	}
	return problems
}

// lacksPrerequisite reports whether something that the write needs has not landed. A pool needs no other pool.
func (p *Pass) lacksPrerequisite(write work.Write) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return write.ID.IsMember() && slices.ContainsFunc(write.Clusters, func(cluster fleet.ID) bool {
		return slices.ContainsFunc(p.failures[cluster], func(failed failure) bool { return !failed.object.IsPool() })
	})
}

// asJudged returns an object as the plan saw it, with this pass's own writes made. Every write is conditional on that.
func (p *Pass) asJudged(id fleet.ID) *fleet.Object {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return cmp.Or(p.judged[id], p.seen.Objects[id])
}

// announceCreations puts new objects and new secrets in the inventory before they are written, so that a kill cannot
// leave one untracked.
func (p *Pass) announceCreations(ctx context.Context) error {
	writes, entries := slices.Clip(p.work.Writes), map[fleet.ID]state.Entry{}
	for _, next := range p.work.Rollouts {
		writes = append(writes, next.Writes...)
	}
	for _, late := range p.work.LateWrites {
		writes = append(writes, late.Write)
	}
	for _, write := range writes {
		entry, known := p.seen.Inventory.Entry(write.ID), p.seen.Inventory.Has(write.ID)
		if both := entry.Secrecy.And(write.Entry.Secrecy); known && both != entry.Secrecy {
			entry.Secrecy = both
			entries[write.ID] = entry
		} else if !known && p.seen.Objects[write.ID] == nil {
			entries[write.ID] = state.Entry{
				APIVersion: write.Entry.APIVersion, File: write.Entry.File, Respellable: write.Entry.Respellable,
				Secrecy: write.Entry.Secrecy,
			}
		}
	}
	return p.Records.UpdateInventory(ctx, entries)
}

// applyWrites makes the writes that roll nothing: Namespaces first, and then each cluster's in dependency order.
func (p *Pass) applyWrites(ctx context.Context, events map[fleet.ID]event.Event) {
	var done atomic.Int64
	apply := func(write *work.Write) {
		p.write(ctx, *write, guard.Permit{}, events[write.ID])
		write.Config, write.Result = nil, nil // The cache has the object now, and a first apply is short of memory.
		if p.Progress != nil {
			p.Progress(int(done.Add(1)), len(p.work.Writes))
		}
	}
	writes, namespaces := p.work.Writes, 0
	for namespaces < len(writes) && draft.IsNamespace(writes[namespaces].ID) {
		namespaces++
	}
	inDependencyOrder(p.Workers, writes[:namespaces], apply)
	inDependencyOrder(p.Workers, writes[namespaces:], apply)
}

// applyLateWrites makes the writes whose rollouts have been written. The next pass plans the others again.
func (p *Pass) applyLateWrites(ctx context.Context) {
	Each(p.Workers, p.work.LateWrites, func(late work.LateWrite) {
		if !slices.ContainsFunc(late.After, func(id string) bool { return p.progress[id] != written }) {
			outcome := p.eventOf(ctx, late.Write, "")
			p.foresee(ctx, outcome)
			p.write(ctx, late.Write, guard.Permit{}, outcome)
		}
	})
}

// lookAhead is how many writes may wait for their turn at once, each in a goroutine.
const lookAhead = 1024

// inDependencyOrder runs apply on every write. Each waits only for the earlier writes that its own clusters need:
// a source or its maker needs nothing, a HostedCluster needs its sources, and a pool needs both.
func inDependencyOrder(workers int, writes []work.Write, apply func(*work.Write)) {
	if workers <= 1 {
		for i := range writes {
			apply(&writes[i])
		}
		return
	}
	needed, slots := map[fleet.ID][]chan struct{}{}, make(chan struct{}, workers)
	running := newCrew(lookAhead)
	for i, write := range writes {
		var after []chan struct{}
		done := make(chan struct{})
		for _, cluster := range write.Clusters {
			if write.ID.IsMember() {
				after = needed[cluster]
			}
			if !write.ID.IsPool() {
				needed[cluster] = append(slices.Clip(needed[cluster]), done)
			}
		}
		running.start(func() {
			defer close(done)
			for _, earlier := range after {
				<-earlier
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			apply(&writes[i])
		})
	}
	running.wait()
}

// write applies one object and notes the outcome. It returns whether the object was written.
func (p *Pass) write(ctx context.Context, write work.Write, permit guard.Permit, onceLanded event.Event) bool {
	defer p.contain(write.ID, write.Clusters...)
	landed := false
	if !p.lacksPrerequisite(write) {
		err := p.send(ctx, write, permit)
		if _, refused := errors.AsType[*guard.Refusal](err); refused {
			problem := problemOf(write.ID, write.Origin, err)
			p.Events(ctx, event.WriteRefused{About: event.About{Object: write.ID}, Problem: problem})
		}
		if err != nil {
			p.fail(write.ID, write.Origin, err, write.Clusters...)
		}
		landed = err == nil
	}
	if !landed {
		p.locked(func() { p.unsettled = append(p.unsettled, write.ID) })
		return false
	}
	p.locked(func() {
		p.result.Writes++
		p.entries[write.ID] = write.Entry
	})
	p.Events(ctx, onceLanded)
	return true
}

func (p *Pass) send(ctx context.Context, write work.Write, permit guard.Permit) error {
	isEncrypted := write.Origin != nil && (write.Origin.Encrypted || write.Origin.Provisional)
	if isEncrypted || write.ID.IsSource() && hypershift.HoldsCiphertext(write.Config) {
		return errors.New("it is still encrypted")
	}
	if err := p.handOver(ctx, write.Handovers, write.Clusters); err != nil {
		return err
	}
	result, err := p.Server.Apply(ctx, p.request(write, p.inspect(write.ID, permit)))
	if err == nil {
		p.index().Add(result.Object)
		p.locked(func() { p.judged[write.ID] = result.Object })
	}
	return err
}

// request returns what to send for a write.
func (p *Pass) request(write work.Write, inspect func(live, result tree.Map) error) kube.Request {
	request := kube.Request{
		ID: write.ID, Config: write.Config, Live: p.asJudged(write.ID), Claims: write.Claims, Inspect: inspect,
	}
	// A pausedUntil from Git that pauses nothing must not end gitsync's own pause.
	if request.Live != nil && rollout.HasOwnPause(request.Live.Content) && !hypershift.IsPaused(write.Config, p.Now) {
		request.Config = tree.With(write.Config, nil, "spec", "pausedUntil")
	}
	return request
}

// patch sends a merge patch for an object as it was judged.
func (p *Pass) patch(ctx context.Context, id fleet.ID, patch tree.Map) error {
	patched, err := p.Server.Patch(ctx, p.asJudged(id), patch)
	if err == nil {
		p.locked(func() { p.judged[id] = patched })
	}
	return err
}
