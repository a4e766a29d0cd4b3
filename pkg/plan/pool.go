package plan

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Why changed inputs roll nothing.
const (
	poolPaused     = "paused"
	poolOnDelete   = "OnDelete"
	poolEmpty      = "empty"
	poolStalled    = "stalled"
	poolNoMachines = "no-machines"
)

// pool is a NodePool of a touched cluster.
type pool struct {
	*item
	planner *planner
	cluster *cluster
	record  state.Pool
	// unit is the rollout that the pool is part of, if any.
	unit *unit
	// original caches the inputs as they are before the change.
	original hypershift.Inputs
}

func (p *planner) newPool(id fleet.ID, c *cluster) *pool {
	created := &pool{item: p.item(id), planner: p, cluster: c}
	if record := c.record.Pools[id.Name]; record != nil {
		created.record = *record
	}
	return created
}

func (pl *pool) source(in view, kind, name string) tree.Map {
	return in(pl.planner.item(fleet.NewID(kind, pl.id.Namespace, name)))
}

// model returns the pool in one state, as package hypershift takes it.
func (pl *pool) model(in view) hypershift.Pool {
	return hypershift.Pool{
		NodePool: in(pl.item), Cluster: in(pl.cluster.item),
		Source: func(kind, name string) tree.Map { return pl.source(in, kind, name) },
	}
}

// allInputs computes what HyperShift builds the pool's machines from in one state.
func (pl *pool) allInputs(in view) hypershift.Inputs {
	return hypershift.Newest().RolloutInputs(pl.model(in))
}

// inputs leaves out those whose change does not roll this pool.
func (pl *pool) inputs(in view) hypershift.Inputs {
	return pl.allInputs(in).Rolling(in(pl.item))
}

func (pl *pool) inputsBefore() hypershift.Inputs {
	if pl.original == nil {
		pl.original = pl.inputs(before)
	}
	return pl.original
}

func (pl *pool) digest(inputs hypershift.Inputs) string {
	return pl.planner.live.Key.Digest(inputs.Canonical())
}

// configs returns the texts of the pool's spec.config, for the list of one state and the ConfigMaps of another.
// ok is false if one of them cannot be read.
func (pl *pool) configs(list, content view) (texts []string, ok bool) {
	ok = true
	for _, name := range hypershift.ConfigNames(list(pl.item), "config") {
		source := pl.source(content, hypershift.ConfigMap, name)
		text, _ := hypershift.Value(source, hypershift.ConfigKey)
		texts, ok = append(texts, text), ok && source != nil && !hypershift.IsCiphertext(text)
	}
	return texts, ok
}

// size returns how many nodes the pool has in one state: the live count if known, or else the range in its spec.
func (pl *pool) size(in view) (least, most int) {
	least, most = hypershift.Size(in(pl.item))
	running, known := hypershift.RunningNodes(pl.before)
	if pl.planner.liveNodes != nil {
		running, known = pl.planner.liveNodes(pl.id)
	}
	if config, _ := hypershift.CompletedHashes(pl.before); hypershift.HasOperator(pl.before) && running == 0 && config == "" && tree.Get(pl.before, "status", "version") == nil {
		return 0, 0 // It has never come up, so there is nothing to drain.
	}
	// A pool that has lost its nodes reports none, yet has machines to replace.
	if known && (running > 0 || least == 0) {
		running = min(running, most)
		return running, running
	}
	return least, most
}

// nodes returns how many existing nodes are still wanted after the change.
func (pl *pool) nodes() (least, most int) {
	if pl.before == nil {
		return hypershift.Size(pl.stock)
	}
	leastBefore, mostBefore := pl.size(before)
	leastAfter, mostAfter := hypershift.Size(pl.stock)
	if running, known := hypershift.RunningNodes(pl.before); known && running > mostBefore {
		leastBefore, mostBefore = running, running // It is still scaling down.
	}
	return min(leastBefore, mostAfter), min(mostBefore, max(leastAfter, mostAfter))
}

// hasNodes reports whether the pool has nodes that HyperShift could replace or reboot.
func (pl *pool) hasNodes() bool {
	_, most := pl.size(before)
	return pl.before != nil && hypershift.HasMachines(pl.before) && most > 0
}

// hold says why the pool would not roll in one state even if its inputs changed, or returns "".
func (pl *pool) hold(in view) string {
	spec, clock := in(pl.item), pl.planner.now
	_, wanted := hypershift.Size(spec)
	switch {
	case !hypershift.HasMachines(spec):
		return poolNoMachines
	case !pl.hasNodes() || wanted == 0:
		return poolEmpty
	// A paused cluster pauses Cluster API, which in-place updates do not go through.
	case hypershift.IsPaused(spec, clock), hypershift.IsPaused(in(pl.cluster.item), clock) && !hypershift.UpdatesInPlace(spec):
		return poolPaused
	case hypershift.WaitsForDeletion(spec):
		return poolOnDelete
	case pl.stalled(in):
		return poolStalled
	}
	return ""
}

func (pl *pool) stalled(in view) bool {
	texts, complete := pl.configs(in, in)
	for _, text := range texts {
		if complete && slices.ContainsFunc(hypershift.ParseConfig(text), func(d hypershift.Document) bool { return d.Err != nil }) {
			return true
		}
	}
	missing := pl.planner.live != nil && slices.ContainsFunc(hypershift.ConfigNames(in(pl.item), "config"), func(name string) bool {
		// One that the pool is yet to name may arrive, and the rollout with it.
		return pl.source(in, hypershift.ConfigMap, name) == nil && slices.Contains(hypershift.ConfigNames(pl.before, "config"), name)
	})
	return missing || len(slices.Concat(pl.model(in).ConfigFaults(), hypershift.SpecFaults(in(pl.item), nil), hypershift.ClusterFaults(in(pl.cluster.item)))) > 0
}

// lagging reports whether the live pool's nodes may have been built from other inputs than its present ones.
func (pl *pool) lagging() bool {
	return pl.planner.live != nil && pl.hasNodes() &&
		(pl.hold(before) != "" || hypershift.ConditionOf(pl.before, "ValidReleaseImage").Status == "False")
}

// outdated reports whether the pool's nodes would differ from the given inputs.
func (pl *pool) outdated(inputs hypershift.Inputs) bool {
	differs := inputs.Canonical() != pl.inputsBefore().Canonical()
	if !pl.lagging() {
		return differs
	}
	updating := hypershift.IsUpdating(pl.before)
	if pl.record.Built == "" {
		return differs || updating
	}
	return pl.digest(inputs) != pl.record.Built || updating && !differs
}

// rolls reports whether going from before to the given state replaces or reboots the pool's nodes.
func (pl *pool) rolls(in view) bool {
	if pl.before == nil || pl.hold(in) != "" {
		return false
	}
	inputs := pl.inputs(in)
	return pl.outdated(inputs) && (pl.hold(before) != "" || inputs.Canonical() != pl.inputsBefore().Canonical())
}

// pausedLoosely reports whether the pool's pause can end without a commit: it expires, or someone set it by hand.
// Changes to such a pool pass the same gates as a rollout, since nothing will gate them later.
func (pl *pool) pausedLoosely() bool {
	if pl.planner.live == nil || pl.hold(target) != poolPaused || hypershift.WaitsForDeletion(pl.target) {
		return false
	}
	pausedInGit := func(it *item) bool { return tree.String(it.declared, "spec", "pausedUntil") == "true" }
	return !pausedInGit(pl.item) && (!pausedInGit(pl.cluster.item) || hypershift.UpdatesInPlace(pl.target))
}

// resuming reports whether an earlier pass was stopped in the middle of this pool's writes.
func (pl *pool) resuming() bool {
	return pl.record.Rollout != nil && pl.record.Rollout.Phase == state.Writing
}
