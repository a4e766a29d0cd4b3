// Package apply makes a management cluster equal to a snapshot: CRDs, in-place patches, rollouts and deletions.
//
// Every pass compares the snapshot with the live cluster and does what may be done now, so a process that is
// killed at any point is mended by the next pass. A hosted cluster is the unit of failure: what one cannot take
// holds back no other. No object is ever deleted in order to be replaced, and no finalizer is ever removed.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-multierror"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/clock"
	"github.com/gitsync-hcp/gitsync/internal/crdsync"
	"github.com/gitsync-hcp/gitsync/internal/event"
	"github.com/gitsync-hcp/gitsync/internal/history"
	"github.com/gitsync-hcp/gitsync/internal/kube"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/preflight"
	"github.com/gitsync-hcp/gitsync/internal/propagate"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Options says which gitsync this is.
type Options struct {
	// Instance tells apart several that share a cluster. Namespace holds its records.
	// They default to "default" and "gitsync".
	Instance, Namespace string
	// CRDs, if set, are the schemas to check against, in place of the snapshot's or the cluster's.
	CRDs []*fleet.CRD
	// OperatorUpgrade, if set, has Plan include what replacing the operator with this release would roll.
	OperatorUpgrade string
	// Progress, if set, is told how far a long step has come. It may be called from several goroutines.
	Progress func(step string, done, total int)
	// Peers, if set, says why a stage of another instance, named as INSTANCE/STAGE, has not finished a commit,
	// or returns "" if it has. It must not block. Without it, a stage that has an "after" never starts.
	Peers func(commit, stage string) string
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Scope says which differences between Git and the cluster to deal with.
type Scope int

// An object has drifted if it differs though Git has not changed it since it was applied.
const (
	CommitsAndDrift = Scope(observed.CommitsAndDrift)
	CommitsOnly     = Scope(observed.CommitsOnly)
	DriftOnly       = Scope(observed.DriftOnly)
)

// workers is how many requests a pass has under way at once.
const workers = 8

// Cluster is a management cluster. It is safe for concurrent use, and makes one pass at a time.
type Cluster struct {
	live         *live.Cluster
	writer       *kube.Writer
	propagator   *propagate.Propagator
	registries   *preflight.Checker
	syncerFinder *syncerFinder
	history      *history.Log
	options      Options
	schemas      atomic.Pointer[[]*fleet.CRD]

	// mutex is locked for the length of a pass, and guards what follows.
	mutex  sync.Mutex
	runner *pass.Runner
	crds   *crdsync.Syncer
	// rescoped holds the cluster-scoped objects that came with a namespace, without it.
	rescoped map[*fleet.Object]*fleet.Object
	// installed are the cluster's own HostedCluster and NodePool CRDs.
	installed []*fleet.CRD
}

// Connect reaches a cluster. It writes nothing, and fails if the cluster holds records of a newer format.
func Connect(ctx context.Context, config *rest.Config, options Options) (*Cluster, error) {
	connection, err := live.Connect(ctx, config, cmp.Or(options.Instance, "default"),
		cmp.Or(options.Namespace, "gitsync"))
	if err != nil {
		return nil, err
	}
	return Attach(connection, propagate.New(connection, options.Logger), options), nil
}

// Attach is Connect over a connection that is shared.
//
// Deprecated: It takes internal types, and serves only gitsync's own commands. Use Connect.
func Attach(connection *live.Cluster, propagator *propagate.Propagator, options Options) *Cluster {
	if options.Progress == nil {
		options.Progress = func(string, int, int) {}
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	writer := kube.NewWriter(connection)
	past := history.Open(connection.Core, connection.Instance, connection.Records.Namespace, clock.Now)
	return &Cluster{
		live: connection, writer: writer, propagator: propagator, history: past, options: options,
		registries: preflight.NewChecker(), crds: crdsync.New(connection, writer),
		syncerFinder: &syncerFinder{find: propagator.Syncer, silent: map[fleet.ID]bool{}},
		runner: &pass.Runner{
			Instance: connection.Instance, Server: server{writer, connection}, Records: connection.Records,
			Clock: clock.Now, Workers: workers,
			Events:   event.ToAll(event.Log(options.Logger), connection.RecordEvent, past.Notice),
			Progress: func(done, total int) { options.Progress("applying", done, total) },
		},
	}
}

// Close ends the cluster's watches.
func (c *Cluster) Close() {
	c.live.Close()
}

// Schemas returns the CRDs that the last pass checked against.
func (c *Cluster) Schemas() []*fleet.CRD {
	if schemas := c.schemas.Load(); schemas != nil {
		return *schemas
	}
	return nil
}

// Plan says what a pass would do. It writes nothing and calls no registry.
func (c *Cluster) Plan(ctx context.Context, snapshot *fleet.Snapshot, scope Scope) (*plan.Plan, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	r := c.newRun(c.runner.Begin(snapshot, observed.Scope(scope)), false)
	described, _, err := r.prepare(ctx)
	if err != nil {
		return nil, err
	}
	return r.result(described), nil
}

// Result is the outcome of one pass.
type Result struct {
	// Plan is what the pass set out to do. Its problems include every failure on the way.
	Plan *plan.Plan
	// Writes counts the objects that were applied or deleted.
	Writes int
	// Unfinished is set if the next pass has more to do at once, such as ending a pause.
	Unfinished bool
	// Waiting is set if time alone may bring more to do: a rollout, a deletion or a window is outstanding.
	Waiting bool
}

// Pass does all that may be done now, without waiting for anything. It leaves copies, boot payloads and Nodes to Sync.
// It returns an error only if it could not plan or keep its records;
// what single objects suffer is in the plan's problems.
func (c *Cluster) Pass(ctx context.Context, snapshot *fleet.Snapshot, scope Scope) (Result, error) {
	result, _, err := c.makePass(ctx, snapshot, scope)
	return result, err
}

// maxJudgements is how often a pass plans again because someone changed an object under it,
// before it leaves that to the next.
const maxJudgements = 3

// makePass is Pass. It also returns the work that it planned last.
func (c *Cluster) makePass(ctx context.Context, snapshot *fleet.Snapshot, scope Scope) (Result, *work.Work, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	defer c.writeHistory(ctx, snapshot)
	var result Result
	for judgements := 1; ; judgements++ {
		r := c.newRun(c.runner.Begin(snapshot, observed.Scope(scope)), true)
		described, planned, err := r.prepare(ctx)
		if err != nil {
			return result, nil, err
		}
		err = r.pass.Execute(ctx, planned)

		done := r.pass.Result()
		result.Writes, result.Unfinished, result.Waiting = result.Writes+done.Writes, done.Unfinished, done.Waiting
		if result.Plan == nil {
			result.Plan = r.result(described)
		} else {
			carryOver(result.Plan, r.result(described))
		}
		if err != nil {
			return result, planned, c.explainRecordFailure(err)
		}
		if !done.Raced || judgements == maxJudgements {
			return result, planned, nil
		}
	}
}

func (c *Cluster) writeHistory(ctx context.Context, snapshot *fleet.Snapshot) {
	if err := c.history.Flush(ctx, snapshot.Revision, snapshot.Author); err != nil && ctx.Err() == nil {
		c.options.Logger.WarnContext(ctx, "the history could not be written; the next pass tries again", "error", err)
	}
}

func (c *Cluster) explainRecordFailure(err error) error {
	all := multierror.Append(nil, err)
	all.ErrorFormat = func(errs []error) string {
		return fmt.Sprintf("keeping the records failed %d times, first with: %v", len(errs), c.live.Explain(errs[0]))
	}
	return all
}

func (c *Cluster) newRun(begun *pass.Pass, writing bool) *run {
	return &run{
		Cluster: c, pass: begun, writing: writing,
		vetoes: map[fleet.ID]fleet.Problem{}, syncers: map[fleet.ID]observed.Presence{},
	}
}
