// Package apply makes a management cluster equal to a snapshot: CRDs, in-place patches, rollouts and deletions.
//
// Every pass compares the snapshot with the live cluster and does what may be done now, so a process that is
// killed at any point is mended by the next pass. A hosted cluster is the unit of failure: what one cannot take
// holds back no other. No object is ever deleted in order to be replaced, and no finalizer is ever removed.
package apply

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gitsync-hcp/gitsync/internal/crdsync"
	"github.com/gitsync-hcp/gitsync/internal/kube"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/preflight"
	"github.com/gitsync-hcp/gitsync/internal/propagate"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Options says which gitsync this is.
type Options struct {
	// Instance tells apart several that share a cluster. Namespace holds its records. They default to "default" and "gitsync".
	Instance, Namespace string
	// CRDs, if set, are the schemas to check against, in place of the snapshot's or the cluster's.
	CRDs []*fleet.CRD
	// Progress, if set, is told how far a long step has come. It may be called from several goroutines.
	Progress func(step string, done, total int)
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Scope says which differences between Git and the cluster to deal with.
type Scope int

// An object has drifted if it differs though Git has not changed it since it was applied.
const (
	CommitsAndDrift = Scope(pass.CommitsAndDrift)
	CommitsOnly     = Scope(pass.CommitsOnly)
	DriftOnly       = Scope(pass.DriftOnly)
)

// Cluster is a management cluster. It is safe for concurrent use, and makes one pass at a time.
type Cluster struct {
	live       *live.Cluster
	propagator *propagate.Propagator
	options    Options
	log        *slog.Logger
	registries *preflight.Checker
	schemas    atomic.Pointer[[]*fleet.CRD]
	manager    func() (*ssa.ResourceManager, error)

	mutex sync.Mutex
	// settled holds the objects that a pass found applied under settledProfile, which lets the next skip them.
	settled        map[fleet.ID]*fleet.Object
	settledProfile string
	// rescoped holds the cluster-scoped objects that came with a namespace, without it.
	rescoped map[*fleet.Object]*fleet.Object
	// installed are the cluster's own HostedCluster and NodePool CRDs.
	installed []*fleet.CRD
	crds      *crdsync.Syncer
}

// Connect reaches a cluster. It writes nothing, and fails if the cluster holds records of a newer format.
func Connect(ctx context.Context, config *rest.Config, options Options) (*Cluster, error) {
	connection, err := live.Connect(ctx, config, cmp.Or(options.Instance, "default"), cmp.Or(options.Namespace, "gitsync"))
	if err != nil {
		return nil, err
	}
	return Attach(connection, propagate.New(connection, options.Logger), options), nil
}

// Attach is Connect for gitsync's own service, which shares the connection and runs the propagator itself.
func Attach(connection *live.Cluster, propagator *propagate.Propagator, options Options) *Cluster {
	if options.Progress == nil {
		options.Progress = func(string, int, int) {}
	}
	return &Cluster{
		live: connection, propagator: propagator, options: options, log: cmp.Or(options.Logger, slog.Default()), registries: preflight.NewChecker(),
		crds: crdsync.New(connection, kube.NewWriter(connection)),
		manager: sync.OnceValues(func() (*ssa.ResourceManager, error) {
			kube, err := client.New(connection.Config, client.Options{Scheme: runtime.NewScheme(), Mapper: connection.Mapper})
			if err != nil {
				return nil, err
			}
			poller := polling.NewStatusPoller(kube, connection.Mapper, polling.Options{})
			return ssa.NewResourceManager(kube, poller, ssa.Owner{Field: pass.FieldManager, Group: "gitsync.hcp"}), nil
		}),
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
	r := c.newRun(snapshot, scope, false)
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}
	return r.result(), nil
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
// It returns an error only if it could not plan or keep its records; what single objects suffer is in the plan's problems.
func (c *Cluster) Pass(ctx context.Context, snapshot *fleet.Snapshot, scope Scope) (Result, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	r := c.newRun(snapshot, scope, true)
	if err := r.prepare(ctx); err != nil {
		return Result{}, err
	}
	err := r.execute(ctx)
	return Result{Plan: r.result(), Writes: r.writes, Unfinished: r.unfinished, Waiting: r.waiting}, err
}

// run is one pass.
type run struct {
	*Cluster
	snapshot *fleet.Snapshot
	scope    pass.Scope
	writing  bool
	now      time.Time

	view *pass.View
	plan *plan.Plan
	work *pass.Work

	// results guards what follows, which parallel writes add to.
	results             sync.Mutex
	crdChanges          []plan.Change
	problems            fleet.Problems
	failures            map[fleet.ID]fleet.Problems
	writes              int
	unfinished, waiting bool
}

func (c *Cluster) newRun(snapshot *fleet.Snapshot, scope Scope, writing bool) *run {
	return &run{Cluster: c, snapshot: snapshot, scope: pass.Scope(scope), writing: writing, now: time.Now().UTC().Truncate(time.Second), failures: map[fleet.ID]fleet.Problems{}}
}

func (r *run) result() *plan.Plan {
	r.plan.Add(r.crdChanges, r.problems...)
	return r.plan
}

// report records a problem, against the clusters that it holds back if there are any.
func (r *run) report(problem fleet.Problem, clusters ...fleet.ID) {
	r.results.Lock()
	defer r.results.Unlock()
	r.problems = append(r.problems, problem)
	for _, id := range clusters {
		r.failures[id] = append(r.failures[id], problem)
	}
}
