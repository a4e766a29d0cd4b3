package plan

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// atom is a part of an object's change that is written as a whole. A nil path is the creation of the object.
type atom struct {
	it     *item
	path   tree.Path
	deltas []tree.Delta
	// pools are those whose inputs it bears on.
	pools []*pool
}

// unit is a set of atoms and pools that cannot roll apart: one write rolls several pools, or several writes one.
type unit struct {
	atoms []*atom
	pools []*pool
	// rolling are the pools that roll; gated adds those that will once a pause ends.
	rolling, gated []*pool

	id      string
	when    When
	message string
	// uninvited is set if drift or adoption is the cause, and no commit.
	uninvited bool
	// recreates is set for the one unit without atoms, which makes a deleted cluster again.
	recreates *cluster
}

func atomsOf(it *item) []*atom {
	if it.before == nil {
		return []*atom{{it: it}}
	}
	extent := hypershift.FieldGroup
	if it.id.IsSource() {
		extent = func(path tree.Path) tree.Path {
			if path[len(path)-1] == state.NextSSHKey {
				return tree.Path{"data", hypershift.SSHKeyKey} // The agent needs it until the key itself is written.
			}
			return path[:min(len(path), 2)]
		}
	}
	var atoms []*atom
	for _, delta := range tree.Diff(it.before, it.target, func(path tree.Path) bool { return len(extent(path.Child(""))) > len(path) }) {
		path := extent(delta.Path)
		i := slices.IndexFunc(atoms, func(a *atom) bool { return slices.Equal(a.path, path) })
		if i < 0 {
			i, atoms = len(atoms), append(atoms, &atom{it: it, path: path})
		}
		atoms[i].deltas = append(atoms[i].deltas, delta)
	}
	return atoms
}

// onto returns an object with the atom made.
func (a *atom) onto(object tree.Map) tree.Map {
	if a.path == nil {
		return a.it.target
	}
	for _, delta := range a.deltas {
		object = tree.With(object, delta.After, delta.Path...)
	}
	return object
}

// undone returns an object or a config with the atom's fields at their live values.
func (a *atom) undone(object tree.Map) tree.Map {
	if a.path == nil {
		return nil
	}
	for _, delta := range a.deltas {
		object = setOrDrop(object, delta.Before, delta.Path)
	}
	return object
}

// replacing returns a view in which one item has other content.
func replacing(in view, replaced *item, content tree.Map) view {
	return func(it *item) tree.Map {
		if it == replaced {
			return content
		}
		return in(it)
	}
}

// split tries each atom in writing order. One that moves no pool's inputs is written now; the rest wait for their rollout.
func (p *planner) split() {
	items := p.sortedItems()
	for _, it := range items {
		it.now = it.before
	}
	// Items that the pools look up from here on have no change.
	current := func(it *item) tree.Map {
		if it.now == nil && !it.changes() {
			return it.before
		}
		return now(it)
	}
	for _, it := range items {
		if !it.changes() {
			continue
		}
		pools := slices.DeleteFunc(p.poolsUsing(it), func(pl *pool) bool { return pl.before == nil || pl.takesChangesFreely() })
		if len(pools) == 0 || it.before == nil && !it.id.IsSource() {
			it.now = it.target
			continue
		}
		for _, a := range atomsOf(it) {
			tried := replacing(current, it, a.onto(it.now))
			moves := func(pl *pool) bool {
				return pl.inputs(tried).Canonical() != pl.inputsBefore().Canonical() || pl.rolls(tried)
			}
			if a.pools = slices.DeleteFunc(slices.Clone(pools), func(pl *pool) bool { return !moves(pl) }); len(a.pools) == 0 {
				it.now = tried(it)
				continue
			}
			// A pool that the atom moves only together with other changes belongs to the same rollout.
			without := replacing(target, it, a.undone(it.target))
			for _, pl := range pools {
				if !slices.Contains(a.pools, pl) && pl.inputs(without).Canonical() != pl.inputs(target).Canonical() {
					a.pools = append(a.pools, pl)
				}
			}
			it.held = append(it.held, a)
		}
		if len(it.held) == 0 {
			it.now = it.target
		}
	}
	p.formUnits(items)
}

// takesChangesFreely reports whether no node of the pool is at stake, before the change or after.
func (pl *pool) takesChangesFreely() bool {
	return !pl.hasNodes() || pl.hold(before) != "" && pl.hold(target) != "" && !pl.pausedLoosely()
}

// formUnits groups the held atoms by the pools that they share, and by object, since one apply writes all of an object.
func (p *planner) formUnits(items []*item) {
	for _, it := range items {
		if len(it.held) == 0 {
			continue
		}
		joined := &unit{}
		for _, a := range it.held {
			for _, pl := range a.pools {
				if other := pl.unit; other == nil {
					joined.pools, pl.unit = append(joined.pools, pl), joined
				} else if other != joined {
					for _, moved := range other.pools {
						moved.unit = joined
					}
					joined.pools, joined.atoms = append(joined.pools, other.pools...), append(joined.atoms, other.atoms...)
					other.atoms = nil
				}
			}
		}
		joined.atoms = append(joined.atoms, it.held...)
		p.units = append(p.units, joined)
	}
	p.units = slices.DeleteFunc(p.units, func(u *unit) bool { return u.atoms == nil && u.recreates == nil })
	for _, u := range p.units {
		slices.SortFunc(u.pools, func(a, b *pool) int { return a.id.Compare(b.id) })
		for _, pl := range u.pools {
			if pl.rolls(target) {
				u.rolling = append(u.rolling, pl)
			}
			if pl.rolls(target) || pl.pausedLoosely() && pl.outdated(pl.inputs(target)) {
				u.gated = append(u.gated, pl)
			}
		}
	}
	slices.SortFunc(p.units, func(a, b *unit) int { return a.leader().Compare(b.leader()) })
}

// leader returns the object by which the unit is ordered.
func (u *unit) leader() fleet.ID {
	if u.recreates != nil {
		return u.recreates.id
	}
	return u.pools[0].id
}

// coreChanges counts the pool's changed inputs that reach it late, through the control-plane operator.
func (pl *pool) coreChanges() (late, all int) {
	differences := hypershift.Compare(pl.inputsBefore(), pl.inputs(target))
	for _, reason := range []string{code.SSHKeyChanged, code.MirrorsChanged} {
		if slices.ContainsFunc(differences, func(d hypershift.Difference) bool { return d.Code == reason }) {
			late++
		}
	}
	return late, len(differences)
}

// needsPause reports whether the pool would see the unit's changes one after another, and so roll more than once.
func (u *unit) needsPause(pl *pool) bool {
	if hypershift.IsPaused(pl.before, pl.planner.now) {
		return false // Pools are written last, so its own pause lasts long enough.
	}
	var objects []*item
	for _, a := range u.atoms {
		if slices.Contains(a.pools, pl) && !slices.Contains(objects, a.it) {
			objects = append(objects, a.it)
		}
	}
	late, all := pl.coreChanges()
	return len(objects) > 1 || late > 0 && all > 1
}

func (u *unit) clusters() []*cluster {
	if u.recreates != nil {
		return []*cluster{u.recreates}
	}
	var clusters []*cluster
	for _, pl := range u.pools {
		if !slices.Contains(clusters, pl.cluster) {
			clusters = append(clusters, pl.cluster)
		}
	}
	return clusters
}

func (u *unit) nodes() int {
	total := 0
	for _, pl := range u.gated {
		_, most := pl.nodes()
		total += most
	}
	return total
}
