// Package guard is the last check before a write: it refuses whatever has a cost without the gates' consent:
// a rollout, an upgrade, a restart, a removal or a deletion.
//
// It does not trust the planner, and imports none of it. It works from the live objects and the server's own dry run,
// so it also catches what no plan could foresee, such as a webhook that edits the object. In a correct gitsync it
// never refuses anything. It is pure, and its errors hold no value of any object.
package guard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Refusal is a write or deletion that the guard has stopped.
type Refusal struct{ Why string }

func (r *Refusal) Error() string { return r.Why }

// World gives each object's content, or nil if it does not exist.
type World func(fleet.ID) tree.Map

func (w World) with(id fleet.ID, content tree.Map) World {
	return func(other fleet.ID) tree.Map {
		if other == id {
			return content
		}
		return w(other)
	}
}

// Permit is what the gates have admitted. The zero value admits nothing.
type Permit struct {
	// Targets holds, by pool, the digest of the rollout inputs that it may roll to.
	Targets map[fleet.ID]string
	// Upgrades holds, by cluster, what its control plane may be upgraded to.
	Upgrades map[fleet.ID]hypershift.ControlPlane
	// Restarts holds, by cluster, the fields whose edit may restart it. Sizes holds what each pool may shrink to.
	Restarts map[fleet.ID][]string
	Sizes    map[fleet.ID]int
	// Outstanding holds the expected results of the writes that follow as a part of the same rollout.
	// The last write has none, so it is held to the exact target.
	Outstanding map[fleet.ID]tree.Map
}

// Guard judges the writes of one pass.
type Guard struct {
	Rules hypershift.Rules
	Key   state.Key
	Now   time.Time
	// Start is the cluster before the pass, without gitsync's own pauses.
	Start   World
	Records map[fleet.ID]*state.Cluster
}

// Write is one write, with all that it bears on.
type Write struct {
	ID fleet.ID
	// Live is the object as it is, and Result what the server would make of it.
	Live, Result tree.Map
	// Others gives every other object as it is, and Pools lists those that may be built from this one.
	Others World
	Pools  []fleet.ID
	// Makers lists the live makers of a source. It may be nil if there are none.
	Makers func(source fleet.ID) []fleet.ID
	Permit Permit
}

// CheckWrite returns a Refusal if the write has a cost, and the gates did not admit exactly that.
func (g Guard) CheckWrite(write Write) error {
	if err := cmp.Or(checkUpgrade(write), checkRestart(write), checkRemoval(write)); err != nil {
		return err
	}
	before, after := write.Others.with(write.ID, write.Live), write.Others.with(write.ID, write.Result)
	inTheEnd := World(func(id fleet.ID) tree.Map {
		if expected, follows := write.Permit.Outstanding[id]; follows && id != write.ID {
			return expected
		}
		return after(id)
	})
	before, after, inTheEnd = g.made(write, before), g.made(write, after), g.made(write, inTheEnd)
	for _, id := range write.Pools {
		was, is := modelOf(id, before), modelOf(id, after)
		if was.NodePool == nil || was.Cluster == nil || !g.hasNodes(was) {
			continue
		}
		if rollout.IsBraked(was.NodePool) && hypershift.IsPaused(is.NodePool, g.Now) {
			was.NodePool = rollout.WithoutOwnPause(was.NodePool) // The pass puts the brake back over Git's pause.
		}
		movesInputs := g.digest(is) != g.digest(was)
		releases := is.RestsUntil(g.Now).Before(was.RestsUntil(g.Now))
		if !movesInputs && !releases {
			continue
		}

		end := modelOf(id, inTheEnd)
		target, admitted := write.Permit.Targets[id]
		switch {
		case admitted && target == g.digest(end), g.leavesNodesAlone(id, end):
		case admitted:
			return &Refusal{fmt.Sprintf("it would roll %s to something other than what was admitted", id)}
		case movesInputs:
			return &Refusal{fmt.Sprintf("it would roll %s, which no gate has admitted", id)}
		default:
			return &Refusal{fmt.Sprintf("it would release the changes that wait in %s, which no gate has admitted", id)}
		}
	}
	return nil
}

// made returns a world as it is once the controllers have acted on each maker that the pass writes,
// whether or not they have yet.
func (g Guard) made(write Write, world World) World {
	written := slices.DeleteFunc(append(slices.Collect(maps.Keys(write.Permit.Outstanding)), write.ID),
		func(id fleet.ID) bool { return !maker.Is(id.Group, id.Kind) })
	makersIn := func(world World, source fleet.ID) (makers []*maker.Maker) {
		candidates := slices.Clip(written)
		if write.Makers != nil {
			candidates = append(candidates, write.Makers(source)...)
		}
		for _, id := range candidates {
			if id.Namespace != source.Namespace {
				continue
			}
			if m := maker.Of(world(id)); m != nil && m.TargetKind == source.Kind && m.Target == source.Name {
				makers = append(makers, m)
			}
		}
		return makers
	}
	return func(id fleet.ID) tree.Map {
		if !id.IsSource() {
			return world(id)
		}
		return maker.Step{Was: makersIn(g.Start, id), Is: makersIn(world, id)}.Expected(world(id))
	}
}

func checkUpgrade(write Write) error {
	if !write.ID.IsCluster() || write.Live == nil {
		return nil
	}
	result := hypershift.ControlPlaneOf(write.Result)
	target, admitted := write.Permit.Upgrades[write.ID]
	switch {
	case result == hypershift.ControlPlaneOf(write.Live), admitted && result == target:
		return nil
	case admitted:
		return &Refusal{"it would upgrade the control plane to something other than what was admitted"}
	}
	return &Refusal{"it would upgrade the control plane, which no gate has admitted"}
}

func checkRestart(write Write) error {
	if !write.ID.IsCluster() {
		return nil
	}
	for _, field := range hypershift.RestartingFields(write.Live, write.Result) {
		if !slices.Contains(write.Permit.Restarts[write.ID], field) {
			return &Refusal{fmt.Sprintf("its %s would restart the control plane, which no gate has admitted", field)}
		}
	}
	return nil
}

func checkRemoval(write Write) error {
	if !write.ID.IsPool() || write.Live == nil || hypershift.NodesRemoved(write.Live, write.Result) == 0 {
		return nil
	}
	_, size := hypershift.Size(write.Result)
	if least, admitted := write.Permit.Sizes[write.ID]; !admitted || size < least {
		return &Refusal{"it would remove nodes, which no gate has admitted"}
	}
	return nil
}

// hasNodes looks past gitsync's own pause, or a new pool would gain nodes by being paused for a write.
func (g Guard) hasNodes(pool hypershift.Pool) bool {
	pool.NodePool = rollout.WithoutOwnPause(pool.NodePool)
	return pool.HasNodes(g.Now)
}

// leavesNodesAlone reports whether the pool's nodes stay as they are in the given state, until someone acts again.
func (g Guard) leavesNodesAlone(id fleet.ID, end hypershift.Pool) bool {
	_, wanted := hypershift.Size(end.NodePool)
	// gitsync's own pause only puts that off for a moment.
	afterOwnPause := end
	afterOwnPause.NodePool = rollout.WithoutOwnPause(end.NodePool)
	losesAllNodes := wanted == 0 && !afterOwnPause.IsPaused(g.Now)
	if losesAllNodes || end.RestsUntil(g.Now).Equal(hypershift.Forever) {
		return true
	}

	start := modelOf(id, g.Start)
	if !start.MayLag(g.Now) {
		return g.digest(end) == g.digest(start)
	}
	// The pool has stood still, so only its record knows what its nodes were built from.
	record := g.Records[fleet.NewObject(start.NodePool).Cluster()]
	if record == nil || record.Pools[id.Name] == nil {
		return false
	}
	built, known := record.Pools[id.Name].Under(g.Rules).BuiltFrom(start.NodePool, g.digest(start))
	return known && built == g.digest(end)
}

func (g Guard) digest(pool hypershift.Pool) string {
	return g.Key.Digest(g.Rules.RolloutInputs(pool).Rolling(pool.NodePool).Canonical())
}

func modelOf(id fleet.ID, world World) hypershift.Pool {
	pool := world(id)
	return hypershift.Pool{
		NodePool: pool,
		Cluster:  world(fleet.NewID(hypershift.HostedCluster, id.Namespace, tree.String(pool, "spec", "clusterName"))),
		Source:   func(kind, name string) tree.Map { return world(fleet.NewID(kind, id.Namespace, name)) },
	}
}

// CheckDelete returns a Refusal if Git still has the object, or a live HostedCluster or NodePool needs it
// or the source that would be deleted with it. A HostedCluster or NodePool must also have been admitted.
func CheckDelete(id fleet.ID, admitted bool, git *fleet.Snapshot, live *Index, world World) error {
	if id.IsMember() && !admitted {
		return &Refusal{"no gate has admitted its deletion"}
	}
	if git.Has(id) {
		return &Refusal{"Git still has it"}
	}
	if users := live.Users(id); len(users) > 0 {
		return &Refusal{fmt.Sprintf("%s names it", slices.MinFunc(users, fleet.ID.Compare))}
	}
	if m := maker.Of(world(id)); m != nil {
		source := fleet.NewID(m.TargetKind, id.Namespace, m.Target)
		if users := live.Users(source); len(users) > 0 && m.Owns(world(source)) {
			return &Refusal{fmt.Sprintf("%s would go with it, and %s names that", source, slices.MinFunc(users, fleet.ID.Compare))}
		}
	}
	return nil
}
