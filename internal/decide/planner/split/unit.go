package split

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Unit is a set of edits and pools that cannot roll apart: one write rolls several pools, or several writes roll one.
type Unit struct {
	Edits []Edit
	// Upgrades are the clusters whose control planes it upgrades.
	Upgrades []fleet.ID
	// Pools is in order. It is empty if the unit only upgrades a control plane.
	Pools []*draft.Pool
	// Gated are the pools that roll, and those that would once their pause lapses.
	Gated []*draft.Pool
}

// formUnits joins the edits that share a pool or an object, since one apply writes all of an object.
func formUnits(d *draft.Draft, editsByObject [][]Edit, targets map[fleet.ID]draft.PoolState) []Unit {
	var upgrades []Unit
	unitOf := map[*draft.Pool]*Unit{}
	for _, all := range editsByObject {
		upgrade, edits := separateUpgrade(all)
		if len(upgrade) > 0 {
			upgrades = append(upgrades, completed(d, Unit{Edits: upgrade}, targets))
		}
		if len(edits) == 0 {
			continue
		}
		var joined *Unit
		for _, edit := range edits {
			for _, pool := range edit.Pools {
				joined = join(unitOf, joined, pool)
			}
		}
		joined.Edits = append(joined.Edits, edits...)
	}

	var units []Unit
	for pool, unit := range unitOf {
		if pool == unit.Pools[0] {
			units = append(units, completed(d, *unit, targets))
		}
	}
	slices.SortFunc(units, func(a, b Unit) int { return a.Pools[0].ID.Compare(b.Pools[0].ID) })
	return append(upgrades, units...)
}

// separateUpgrade takes the upgrade out of one object's edits, unless it bears on a pool. Together with a rollout it
// could never start, since pools wait for their control plane.
func separateUpgrade(edits []Edit) (upgrade, rest []Edit) {
	for _, edit := range edits {
		switch {
		case !edit.Upgrades:
			rest = append(rest, edit)
		case len(edit.Pools) > 0:
			return nil, edits
		default:
			upgrade = append(upgrade, edit)
		}
	}
	return upgrade, rest
}

// join returns one unit that has a pool, all that the pool's own unit had, and all of unit, which may be nil.
func join(unitOf map[*draft.Pool]*Unit, unit *Unit, pool *draft.Pool) *Unit {
	other := unitOf[pool]
	if other == nil {
		other = &Unit{Pools: []*draft.Pool{pool}}
		unitOf[pool] = other
	}
	if unit == nil || unit == other {
		return other
	}
	for _, moved := range other.Pools {
		unitOf[moved] = unit
	}
	unit.Pools, unit.Edits = append(unit.Pools, other.Pools...), append(unit.Edits, other.Edits...)
	return unit
}

func completed(d *draft.Draft, unit Unit, targets map[fleet.ID]draft.PoolState) Unit {
	unit.Pools = slices.SortedFunc(slices.Values(unit.Pools), func(a, b *draft.Pool) int { return a.ID.Compare(b.ID) })
	for _, edit := range unit.Edits {
		if edit.Upgrades && !slices.Contains(unit.Upgrades, edit.Object) {
			unit.Upgrades = append(unit.Upgrades, edit.Object)
		}
	}
	for _, pool := range unit.Pools {
		target := targets[pool.ID]
		rollsLater := pauseCanLapse(d, pool, target) && pool.Outdated(target)
		// Restoring a ConfigMap takes a pool back to inputs that it may be only halfway to.
		goesOnRolling := pool.Record.HoldsSlot() && target.Standstill == "" && pool.Moves(target)
		if pool.Rolls(target) || rollsLater || goesOnRolling {
			unit.Gated = append(unit.Gated, pool)
		}
	}
	return unit
}

// Clusters returns the clusters that the unit bears on.
func (u Unit) Clusters() []fleet.ID {
	if len(u.Pools) == 0 {
		return u.Upgrades
	}
	var clusters []fleet.ID
	seen := map[fleet.ID]bool{}
	for _, pool := range u.Pools {
		if !seen[pool.Cluster] {
			clusters, seen[pool.Cluster] = append(clusters, pool.Cluster), true
		}
	}
	return clusters
}

// ObjectsMoving returns the objects whose edits move one of the unit's pools.
func (u Unit) ObjectsMoving(pool *draft.Pool) []fleet.ID {
	var objects []fleet.ID
	for _, edit := range u.Edits {
		if slices.Contains(edit.Pools, pool) && !slices.Contains(objects, edit.Object) {
			objects = append(objects, edit.Object)
		}
	}
	return objects
}
