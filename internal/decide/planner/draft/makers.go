package draft

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// A maker, such as an ExternalSecret, has the users of the source that it makes. So the stages hold it, split it and
// gate it as they would that source. This file has what is particular to makers.

// MakersOf returns, in order, the makers that target a source live or in Git.
func (d *Draft) MakersOf(source fleet.ID) []fleet.ID { return d.Index().Makers(source) }

// Makes returns the sources that the object targets, live and in Git. There are none unless it is a maker.
func (o *Object) Makes() []fleet.ID {
	var sources []fleet.ID
	for _, object := range []*fleet.Object{o.Live, o.Git} {
		if source, provides := object.Provides(); provides {
			sources = append(sources, source)
		}
	}
	return slices.Compact(sources)
}

// MakersOn returns the makers that target a source on one side.
func (d *Draft) MakersOn(source fleet.ID, side Side) []*maker.Maker {
	var makers []*maker.Maker
	for _, id := range d.MakersOf(source) {
		if m := maker.Of(side(id)); m != nil && m.TargetKind == source.Kind && m.Target == source.Name {
			makers = append(makers, m)
		}
	}
	return makers
}

// InGit is the Side that has only what Git declares.
func (d *Draft) InGit(id fleet.ID) tree.Map {
	if object := d.Git.Objects[id]; object != nil {
		return object.Content
	}
	return nil
}

// StepTo returns what becomes of a source's makers on the way to one side.
func (d *Draft) StepTo(source fleet.ID, side Side) maker.Step {
	if !slices.ContainsFunc(d.MakersOf(source), func(id fleet.ID) bool { return !tree.Same(d.Before(id), side(id)) }) {
		return maker.Step{}
	}
	return maker.Step{Was: d.MakersOn(source, d.Before), Is: d.MakersOn(source, side)}
}

// Made returns a side as it is once the controllers have acted on its makers.
func (d *Draft) Made(side Side) Side {
	return func(id fleet.ID) tree.Map { return d.StepTo(id, side).Expected(side(id)) }
}

// IsProvided reports whether a maker in Git creates the source.
func (d *Draft) IsProvided(source fleet.ID) bool {
	return slices.ContainsFunc(d.MakersOn(source, d.InGit), func(m *maker.Maker) bool { return m.Creates })
}

// IsNamedLive reports whether a live HostedCluster or NodePool names a source.
func (d *Draft) IsNamedLive(source fleet.ID) bool {
	for user := range d.Index().Users(source) {
		if live := d.Observed.Objects[user]; live != nil && slices.Contains(live.References(), source) {
			return true
		}
	}
	return false
}

// WritersOf returns what Git has for a source: the source itself, and its makers.
func (d *Draft) WritersOf(source fleet.ID) []fleet.ID {
	return slices.DeleteFunc(append([]fleet.ID{source}, d.MakersOf(source)...), func(id fleet.ID) bool {
		made, _ := d.Git.Objects[id].Provides()
		return d.Git.Objects[id] == nil || id != source && made != source
	})
}

// Predecessors returns the live makers that hand a source over to something else in Git:
// those that Git has given another target, and those that it has dropped and gitsync may delete.
func (d *Draft) Predecessors(source fleet.ID) []fleet.ID {
	if len(d.MakersOf(source)) == 0 || d.Git.Objects[source] == nil && !d.IsProvided(source) {
		return nil
	}
	writers := d.WritersOf(source)
	return slices.DeleteFunc(slices.Clone(d.MakersOf(source)), func(id fleet.ID) bool {
		isRetargeted := d.Git.Objects[id] != nil && !slices.Contains(writers, id)
		return !isRetargeted && !d.mayRetire(id)
	})
}

// MayHandOver reports whether a live source is gitsync's to give to a maker: it applied that, or what has made it.
func (d *Draft) MayHandOver(source fleet.ID) bool {
	return !d.Git.Profile.IsExternal(source) && (d.HasApplied(d.Object(source)) || len(d.Predecessors(source)) > 0)
}

func (d *Draft) mayRetire(id fleet.ID) bool {
	live, entry := d.Observed.Objects[id], d.Observed.Inventory.Entry(id)
	hasLeftGit := slices.Contains(d.Removed, id) && !d.Git.Has(id) && len(d.Git.Unreadable) == 0
	hasConsent := !entry.IsStray() || d.Git.Profile.Prune.Allows(id)
	return hasLeftGit && hasConsent && live != nil && d.Observed.IsOurs(live.Content) &&
		hypershift.MarkAgainstDeleting(live.Content) == ""
}

// makersKeys returns the keys of a live source that are a controller's to fill, although Git has the source.
func (d *Draft) makersKeys(source *Object) []string {
	if !source.ID.IsSource() || source.Git == nil {
		return nil
	}
	makers, isHandedOver := d.MakersOn(source.ID, d.InGit), len(d.Predecessors(source.ID)) > 0
	return slices.DeleteFunc(tree.Keys(tree.Object(source.Before, "data")), func(key string) bool {
		if slices.ContainsFunc(makers, func(m *maker.Maker) bool { return m.Writes(key) }) {
			return false
		}
		// The name of the key may come from a secret store, and its maker from outside this repository.
		mayBeFetched := slices.ContainsFunc(makers, func(m *maker.Maker) bool { return m.MayWrite(key) })
		isUnclaimed := tree.Get(source.Git.Content, "data", key) == nil && !isHandedOver
		return !mayBeFetched && !isUnclaimed || !source.Owners().Makers(tree.Path{"data", key})
	})
}

// withoutMakersKeys returns a config that leaves those keys as they are. What Git has for one serves only to create it.
func withoutMakersKeys(source *Object, config tree.Map, keys []string) tree.Map {
	for _, key := range keys {
		var kept any
		if source.Owners().Ours(tree.Path{"data", key}) {
			kept = tree.Get(source.Before, "data", key) // To leave it out would remove it.
		}
		config = tree.With(config, kept, "data", key)
	}
	return config
}
