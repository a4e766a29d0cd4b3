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

	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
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

// Cluster is a management cluster. It is safe for concurrent use, and makes one pass at a time.
type Cluster struct{ controller *controller.Live }

// Connect reaches a cluster. It writes nothing, and fails if the cluster holds records of a newer format.
func Connect(ctx context.Context, config *rest.Config, options Options) (*Cluster, error) {
	connection, err := live.Connect(ctx, config, cmp.Or(options.Instance, "default"),
		cmp.Or(options.Namespace, "gitsync"))
	if err != nil {
		return nil, err
	}
	return &Cluster{controller.Over(connection, controller.Options{
		Settings: controller.Settings{OperatorUpgrade: options.OperatorUpgrade, Peers: options.Peers},
		CRDs:     options.CRDs, Progress: options.Progress, Logger: options.Logger,
	})}, nil
}

// Close ends the cluster's watches.
func (c *Cluster) Close() { c.controller.Cluster.Close() }

// Schemas returns the CRDs that the last pass checked against.
func (c *Cluster) Schemas() []*fleet.CRD { return c.controller.Schemas() }

// Plan says what a pass would do. It writes nothing and calls no registry.
func (c *Cluster) Plan(ctx context.Context, snapshot *fleet.Snapshot, scope Scope) (*plan.Plan, error) {
	planned, _, err := c.controller.Plan(ctx, snapshot, observed.Scope(scope))
	return planned, err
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
	done, err := c.controller.Pass(ctx, snapshot, observed.Scope(scope), controller.Fleet)
	return Result{Plan: done.Plan, Writes: done.Writes, Unfinished: done.Unfinished, Waiting: done.Waiting},
		c.controller.Cluster.Explain(err)
}

// SyncOptions says how far a sync goes.
type SyncOptions struct {
	Scope Scope
	// Wait has Sync stay until rollouts, deletions and deliveries have ended, or the context has.
	// It does not wait for an approval, a window, a freeze or a resume, nor beyond a stuck rollout.
	Wait bool
}

// Sync makes passes until nothing is left half-done, and then carries the changes on to copies, boot payloads and Nodes.
// It returns the plan of the first pass, with the deletions and problems of the later ones.
func (c *Cluster) Sync(ctx context.Context, snapshot *fleet.Snapshot, options SyncOptions) (*plan.Plan, error) {
	return c.controller.Sync(ctx, snapshot, observed.Scope(options.Scope), options.Wait)
}
