package draft

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Standstill is why a pool does not roll even if its rollout inputs change. It is empty for a pool that does.
type Standstill string

// The values appear in a plan's JSON.
const (
	Paused     Standstill = "paused"
	OnDelete   Standstill = "OnDelete"
	Empty      Standstill = "empty"
	Stalled    Standstill = "stalled"
	NoMachines Standstill = "no-machines"
)

// Pool is a NodePool of a touched cluster, with what is known of it before the change.
type Pool struct {
	ID, Cluster fleet.ID
	Record      state.Pool
	// Exists is false for a pool that the change creates.
	Exists bool
	// HasNodes is set if it has nodes that HyperShift could replace or reboot.
	HasNodes bool
	// Size is how many nodes it has.
	Size Range
	// Current is the pool before the change.
	Current PoolState
	// Lagging is set if its nodes may have been built from other inputs than Current's.
	Lagging bool
}

// Range is a number of nodes that may be known only by its bounds.
type Range struct{ Least, Most int }

// PoolState is a pool on one Side.
type PoolState struct {
	hypershift.Pool
	// AllInputs is what HyperShift builds machines from. Inputs leaves out those whose change does not roll this pool.
	AllInputs, Inputs hypershift.Inputs
	// Digest is equal for two states exactly if their Inputs hash alike.
	Digest     string
	Standstill Standstill
}

func (d *Draft) newPool(id fleet.ID, cluster *Cluster) *Pool {
	object := d.Object(id)
	pool := &Pool{ID: id, Cluster: cluster.ID, Exists: object.Before != nil, Current: PoolState{Standstill: Empty}}
	if record := cluster.Record.Pools[id.Name]; record != nil {
		pool.Record = *record
	}
	if !pool.Exists {
		return pool
	}

	pool.Size = d.presentSize(object)
	pool.HasNodes = hypershift.HasMachines(object.Before) && pool.Size.Most > 0
	if running, reported := hypershift.RunningNodes(object.Before); reported && running > pool.Size.Most {
		pool.Size = Range{running, running} // It is still scaling down.
	}
	pool.Current = d.PoolOn(pool, d.Before)
	isBehind := pool.Current.Standstill != "" || hypershift.RefusesRelease(object.Before)
	pool.Lagging = pool.HasNodes && isBehind && !d.Observed.Unknown.History
	return pool
}

// presentSize returns how many nodes a pool has: the live count if that is known, or else the range in its spec.
func (d *Draft) presentSize(pool *Object) Range {
	least, most := hypershift.Size(pool.Before)
	running, known := hypershift.RunningNodes(pool.Before)
	if d.Observed.NodeCounts != nil {
		running, known = d.Observed.NodeCounts[pool.ID]
	}
	if running == 0 && hypershift.NeverCameUp(pool.Before) {
		return Range{} // There is nothing to drain.
	}
	// A pool that has lost its nodes reports none, yet has machines to replace.
	if known && (running > 0 || least == 0) {
		return Range{min(running, most), min(running, most)}
	}
	return Range{least, most}
}

// NodesAtStake returns how many of a pool's nodes are still wanted after the change. For a new pool that is its size.
func (d *Draft) NodesAtStake(pool *Pool) Range {
	least, most := hypershift.Size(d.Plain(pool.ID))
	if !pool.Exists {
		return Range{least, most}
	}
	return Range{min(pool.Size.Least, most), min(pool.Size.Most, max(least, most))}
}

// PoolOn returns the state of a pool on one side.
func (d *Draft) PoolOn(pool *Pool, side Side) PoolState {
	model := ModelOf(pool, side)
	on := PoolState{Pool: model, AllInputs: d.Observed.Rules.RolloutInputs(model)}
	on.Inputs = on.AllInputs.Rolling(model.NodePool)
	on.Digest = d.Observed.Key.Digest(on.Inputs.Canonical())
	on.Standstill = d.standstill(pool, model)
	return on
}

// ModelOf returns a pool on one side, as package hypershift takes it.
func ModelOf(pool *Pool, side Side) hypershift.Pool {
	return hypershift.Pool{
		NodePool: side(pool.ID), Cluster: side(pool.Cluster),
		Source: func(kind, name string) tree.Map { return side(fleet.NewID(kind, pool.ID.Namespace, name)) },
	}
}

func (d *Draft) standstill(pool *Pool, model hypershift.Pool) Standstill {
	_, wanted := hypershift.Size(model.NodePool)
	switch {
	case !hypershift.HasMachines(model.NodePool):
		return NoMachines
	case !pool.HasNodes || wanted == 0:
		return Empty
	case model.IsPaused(d.Observed.Now):
		return Paused
	case hypershift.WaitsForDeletion(model.NodePool):
		return OnDelete
	case model.Stalls() || d.lacksConfig(pool, model):
		return Stalled
	}
	return ""
}

// lacksConfig reports whether a ConfigMap that the live pool names is known to be missing.
// One that the pool is yet to name does not count: it may arrive, and the rollout with it.
func (d *Draft) lacksConfig(pool *Pool, model hypershift.Pool) bool {
	if d.Observed.Unknown.OtherObjects {
		return false
	}
	namedNow := hypershift.ConfigNames(d.Before(pool.ID), "config")
	return slices.ContainsFunc(hypershift.ConfigNames(model.NodePool, "config"), func(name string) bool {
		return model.Source(hypershift.ConfigMap, name) == nil && slices.Contains(namedNow, name)
	})
}

// Moves reports whether the pool's rollout inputs differ in the given state.
func (p *Pool) Moves(next PoolState) bool { return next.Digest != p.Current.Digest }

// Outdated reports whether the pool's nodes would differ from what the given state asks for.
func (p *Pool) Outdated(next PoolState) bool {
	if !p.Lagging {
		return p.Moves(next)
	}
	updating := hypershift.IsUpdating(p.Current.NodePool)
	if p.Record.Built == "" {
		return p.Moves(next) || updating
	}
	// The record can miss a hand edit, which the operator's conditions then show.
	operatorSaysSo := updating && !p.Moves(next)
	return next.Digest != p.Record.Built || operatorSaysSo
}

// Rolls reports whether going to the given state replaces or reboots the pool's nodes.
func (p *Pool) Rolls(next PoolState) bool {
	if !p.Exists || next.Standstill != "" {
		return false
	}
	setsInMotion := p.Current.Standstill != "" || p.Moves(next)
	return setsInMotion && p.Outdated(next)
}

// Differences lists the rollout inputs that differ in the given state.
func (p *Pool) Differences(next PoolState) []hypershift.Difference {
	return hypershift.Compare(p.Current.Inputs, next.Inputs)
}

// AwaitsControlPlane reports whether the pool's new release is one that its control plane has yet to finish installing.
func (d *Draft) AwaitsControlPlane(pool *Pool) bool {
	release, cluster := hypershift.ReleaseOf(d.Target(pool.ID)), d.Object(pool.Cluster)
	if release.Image == hypershift.ReleaseOf(d.Before(pool.ID)).Image {
		return false
	}
	completed, reported := hypershift.CompletedVersion(cluster.Before)
	if d.Observed.Unknown.Status {
		// The version in Git stands in for the one that only the cluster knows.
		completed, reported = hypershift.ReleaseOf(cluster.Before).Version, true
	}
	isInstalled := release.Version != nil && completed != nil && release.Version.LTE(*completed)
	if !reported || isInstalled {
		return false
	}
	upgradesNow := hypershift.ReleaseOf(cluster.Before).Image != hypershift.ReleaseOf(cluster.Target).Image
	return upgradesNow || hypershift.IsUpgrading(cluster.Before)
}
