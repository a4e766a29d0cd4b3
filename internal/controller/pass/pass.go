// Package pass carries out one pass: it follows the running rollouts, observes the cluster for the planner,
// does the planner's work, and keeps the records.
//
// It decides nothing that the planner or package rollout could, and never sees the plan that people read.
// A record says that something is done only after it is. A failed write holds the later writes of its own clusters,
// and of no others. All I/O goes through a Server and a store, so a simulation can run it in memory.
package pass

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/controller/view"
	"github.com/gitsync-hcp/gitsync/internal/decide/guard"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Server is the management cluster. Its reads come from a cache that has taken in every write made through it.
type Server interface {
	Get(fleet.ID) *fleet.Object
	// All returns the cached objects, in a map that is the caller's own.
	All() map[fleet.ID]*fleet.Object
	// Machines returns the MachineDeployment or MachineSet that carries out a pool's rollouts, or nil.
	Machines(ctx context.Context, pool *fleet.Object) (tree.Map, error)
	// CoreConfigs returns the resource version of each of a cluster's core ignition ConfigMaps.
	CoreConfigs(ctx context.Context, cluster fleet.ID) (map[string]string, error)

	// PatchMachines sends a merge patch for what Machines returns.
	PatchMachines(ctx context.Context, pool *fleet.Object, patch tree.Map) error
	// These are the methods of kube.Writer.
	Apply(context.Context, kube.Request) (kube.Result, error)
	Patch(ctx context.Context, object *fleet.Object, patch tree.Map) (*fleet.Object, error)
	Delete(context.Context, *fleet.Object) error
}

// Runner holds what lasts from one pass to the next. It makes one pass at a time.
type Runner struct {
	Instance string
	Server   Server
	Records  *store.Store
	Clock    func() time.Time
	// Steady, if set, is a second clock that does not jump with the first.
	Steady func() time.Time
	Events event.Sink
	// Foresee, if set, is told of events before they happen. Some of them may then not.
	Foresee func(context.Context, []event.Event)
	// Blame, if set, is blame.Blamer's Find. Without it, every change is put down to the pass's commit.
	Blame func(ctx context.Context, head *fleet.Snapshot, since string, id fleet.ID, field tree.Path) (commit string, age int)
	// Progress, if set, is told how many objects have been applied.
	Progress func(done, total int)
	// Workers is how many requests may be under way at once. With one, a pass is deterministic.
	Workers int
	View    *view.View

	// notReplacing holds the pools that looked as if they might be rolling, and have no machine of an older spec.
	notReplacing map[fleet.ID]*fleet.Object
}

// Result is how a pass went.
type Result struct {
	// Problems are those that came up in doing the work, beside the planner's.
	Problems fleet.Problems
	// Writes counts the objects that were applied or deleted.
	Writes int
	// Panics counts the bugs that were contained.
	Panics int
	// Raced is set if someone changed an object between the plan and its write, so that it has to be judged again.
	Raced bool
	// Unfinished is set if the next pass has more to do at once, such as ending a pause.
	Unfinished bool
	// Waiting is set if time alone may bring more to do: a rollout, a deletion or a window is outstanding.
	Waiting bool
	// AwaitsDeletion is set if a deletion has to wait.
	AwaitsDeletion bool
	// Unrecorded holds the clusters whose record could not be written.
	Unrecorded map[fleet.ID]bool
	// Unsettled lists the objects from Git that are not applied whole.
	Unsettled []fleet.ID
}

// Pass is one pass. Its steps are Follow, Observe and Execute; a read-only plan takes only the second.
type Pass struct {
	*Runner
	Git   *fleet.Snapshot
	Scope observed.Scope
	Now   time.Time
	// steadyNow is the same moment by the second clock.
	steadyNow time.Time

	// The caller sets these before Follow. Batch is nil for the whole fleet.
	Batch *observed.Batch
	// IsChunk is set if the batch is a part of a pass over the whole fleet, which has yet to end.
	// Settled holds, for its end, the objects that the chunks have dealt with.
	IsChunk bool
	Settled map[fleet.ID]bool
	// SeesOpenWork is set if the batch has every cluster with something running or waiting.
	SeesOpenWork bool
	Peers        map[string]string
	PeerDoubts   map[string][]state.Doubt
	// Rules are those of the operator. The caller sets them before Observe.
	Rules hypershift.Rules

	// seen is the last observation, and work what the planner made of it.
	seen *observed.Observed
	work *work.Work
	// strays are the managed objects that the inventory had lost, and index tells the guard who depends on what.
	strays map[fleet.ID]state.Entry
	index  func() *guard.Index

	// mutex guards what follows, which parallel writes add to.
	mutex  sync.Mutex
	result Result
	// judged holds the objects that are not as seen has them: gitsync has paused them, or written them since.
	judged map[fleet.ID]*fleet.Object
	// failures holds, by cluster, the writes that did not land.
	failures map[fleet.ID][]failure
	// unrecorded holds the clusters whose record could not be written.
	unrecorded map[fleet.ID]bool
	// progress says, by ID, how far each admitted rollout has come.
	progress map[string]progress
	// entries are the inventory's new entries, and unsettled the objects from Git that are not applied whole.
	entries   map[fleet.ID]state.Entry
	unsettled []fleet.ID
}

// Begin starts a pass.
func (r *Runner) Begin(git *fleet.Snapshot, scope observed.Scope) *Pass {
	p := &Pass{
		Runner: r, Git: git, Scope: scope, Now: r.Clock().UTC().Truncate(time.Second),
		failures: map[fleet.ID][]failure{}, unrecorded: map[fleet.ID]bool{}, progress: map[string]progress{},
	}
	if r.Steady != nil {
		p.steadyNow = r.Steady().UTC().Truncate(time.Second)
	}
	return p
}

// Observe returns what the cache and the records hold, and which pools are in motion. The caller adds the other facts.
func (p *Pass) Observe(ctx context.Context, key state.Key) *observed.Observed {
	p.View.Refresh(p.Git)
	seen := p.View.Observed()
	seen.Now, seen.Rules, seen.Scope, seen.Instance, seen.Key = p.Now, p.Rules, p.Scope, p.Instance, key
	seen.Approvals, seen.Overrides, seen.Brakes = p.Records.Approvals(), p.Records.Overrides(), p.Records.Brakes()
	seen.Batch, seen.Stages, seen.Peers = p.Batch, p.Records.Instance().Stages, p.Peers
	seen.Settled, seen.PeerDoubts, seen.Steady = p.Settled, p.PeerDoubts, p.steadyNow
	seen.Replacing = p.findReplacing(ctx, seen)
	if p.Batch == nil {
		p.strays = p.straysIn(seen.Objects, seen.Inventory)
	}
	seen.Inventory = seen.Inventory.With(p.strays)
	p.seen, p.index, p.judged = seen, p.View.GuardIndex, maps.Clone(p.View.Paused)
	return seen
}

// Compared returns the objects from Git that the pass compares, and the managed ones that it finds gone from there.
func (p *Pass) Compared() (inGit, removed []fleet.ID) {
	if p.Batch != nil {
		return p.Batch.Objects, p.Batch.Removed
	}
	for id := range p.Records.Inventory().All {
		if p.Git.Objects[id] == nil {
			removed = append(removed, id)
		}
	}
	return slices.Collect(maps.Keys(p.Git.Objects)), removed
}

// Covered returns the present records of the clusters that the pass looks at: its batch, and those that were tied in.
func (p *Pass) Covered() map[fleet.ID]*state.Cluster {
	if p.Batch == nil {
		return p.Records.Clusters()
	}
	clusters, records := slices.Clip(p.Batch.Clusters), map[fleet.ID]*state.Cluster{}
	if p.work != nil {
		clusters = slices.AppendSeq(clusters, maps.Keys(p.work.Clusters))
	}
	for _, id := range clusters {
		if record := p.Records.Cluster(id); record != nil {
			records[id] = record
		}
	}
	return records
}

// Execute does the work that was planned from the last observation, and drops the content of its Writes.
// It returns an error only if the records cannot be kept.
func (p *Pass) Execute(ctx context.Context, planned *work.Work) error {
	p.work, p.entries, p.unsettled = planned, map[fleet.ID]state.Entry{}, slices.Clone(planned.Unsettled)
	maps.Copy(p.entries, p.strays)
	maps.Copy(p.entries, planned.Entries)
	for _, id := range planned.Forget {
		p.entries[id] = state.Entry{}
	}
	if err := p.announceCreations(ctx); err != nil {
		return err
	}
	p.announceMisses(ctx)
	p.attribute(ctx)
	p.applyWrites(ctx, p.foreseeWork(ctx))

	// A rollout starts only once the records of all its clusters hold its slots.
	p.recordClusters(ctx, p.startable())
	p.recordTrials(ctx)
	starting := p.startable()
	Each(p.Workers, starting, func(next work.Rollout) { p.startRollout(ctx, next) })
	p.applyLateWrites(ctx)
	p.settleRollouts(ctx, starting)
	p.settleUpgrades(ctx, starting)
	p.applyBrakes(ctx) // The plan may have found a rollout that no record had.
	p.stopRetracted(ctx)
	p.releaseBrakes(ctx)
	p.deleteAll(ctx)
	p.unpauseDeleted(ctx)
	p.freeMachines(ctx)

	p.recordFailures(ctx)
	errs := multierror.Append(p.Records.UpdateInventory(ctx, p.entries), p.recordInstance(ctx))
	errs.ErrorFormat = func(all []error) string { return all[0].Error() }
	if errs.ErrorOrNil() != nil {
		return errs
	}
	p.noteWhatIsLeft()
	return nil
}

// startable returns the admitted rollouts, less those with a cluster for which something has failed.
func (p *Pass) startable() []work.Rollout {
	return slices.DeleteFunc(slices.Clone(p.work.Rollouts), func(next work.Rollout) bool {
		return slices.ContainsFunc(next.Clusters, p.hasFailed)
	})
}

// Result returns how the pass has gone so far.
func (p *Pass) Result() Result {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.result
}

// Note adds to the result what was done for the pass outside this package, such as for CRDs.
func (p *Pass) Note(writes int, problems ...fleet.Problem) {
	p.locked(func() {
		p.result.Writes += writes
		p.result.Problems = append(p.result.Problems, problems...)
	})
}

func (p *Pass) locked(change func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change()
}

func (p *Pass) noteWhatIsLeft() {
	// Once a cluster or pool is deleted, its sources may go too.
	freedSources := slices.ContainsFunc(p.work.Deletes, func(deletion work.Delete) bool {
		return !deletion.ID.IsSource()
	})
	if p.result.Raced || p.result.Writes > 0 && (p.work.DeletionWaits || freedSources) {
		p.result.Unfinished = true
	}
	p.result.Unsettled, p.result.Unrecorded = p.unsettled, p.unrecorded
	p.result.AwaitsDeletion = p.result.AwaitsDeletion || p.work.DeletionWaits
	p.result.Waiting = p.result.Waiting || p.result.AwaitsDeletion || p.work.RolloutWaits()
	for _, outcome := range p.work.Clusters {
		p.result.Waiting = p.result.Waiting || outcome.Held || len(outcome.Problems) > 0
	}
}
