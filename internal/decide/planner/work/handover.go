package work

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Handover passes a live source from one writer to the next, so that it exists throughout and never has two.
// It is made just before the write or deletion that it belongs to, and so waits for the same gates.
type Handover struct {
	Source fleet.ID
	// Patches are merge patches of the source's metadata, to be sent in order.
	Patches []tree.Map
	// Retire lists the makers to delete then.
	Retire []fleet.ID
	// Entry is set if no writer follows. The source then enters the inventory, and is pruned once nothing needs it.
	Entry state.Entry
}

func (h *Handover) add(patch tree.Map) {
	if patch != nil {
		h.Patches = append(h.Patches, patch)
	}
}

// handoversFor returns what has to come before the write that makes result of an object.
func handoversFor(decision *planner.Decision, object *draft.Object, result tree.Map) []Handover {
	d := decision.Draft
	if object.ID.IsSource() {
		return worthMaking(takeOver(decision, object.ID))
	}
	var taken, left Handover
	next, provides := fleet.NewObject(result).Provides()
	if provides {
		taken = takeOver(decision, next)
		if d.MayHandOver(next) {
			taken.add(maker.Of(result).Invitation(d.Before(next)))
		}
	}
	if former, provided := object.Live.Provides(); provided && former != next {
		left = leaveBehind(d, object, former)
	}
	return worthMaking(taken, left)
}

func worthMaking(handovers ...Handover) []Handover {
	return slices.DeleteFunc(handovers, func(h Handover) bool { return len(h.Patches)+len(h.Retire) == 0 })
}

// takeOver frees a source from its predecessors, which would delete it along with themselves, or overwrite it.
func takeOver(decision *planner.Decision, source fleet.ID) Handover {
	d, handover := decision.Draft, Handover{Source: source}
	for _, id := range d.Predecessors(source) {
		handover.add(maker.Of(d.Before(id)).Release(d.Before(source)))
		if deletion, found := decision.Prune.Of(id); found && deletion.Hold == "" {
			handover.Retire = append(handover.Retire, id)
		}
	}
	return handover
}

// leaveBehind keeps the former target of a maker, which its controller would delete while a cluster still names it.
func leaveBehind(d *draft.Draft, object *draft.Object, source fleet.ID) Handover {
	handover := Handover{Source: source}
	handover.add(maker.Of(object.Before).Release(d.Before(source)))
	if len(handover.Patches) > 0 && len(d.WritersOf(source)) == 0 && !d.Git.Profile.IsExternal(source) {
		handover.add(tree.With(nil, d.Observed.Instance, "metadata", "labels", state.InstanceLabel))
		handover.Entry = state.Entry{APIVersion: "v1", File: object.Git.File, EtcdKeyOf: object.Entry.EtcdKeyOf}
	}
	return handover
}

// retirementOf returns the handover that the deletion of a maker needs. byWrite is set if it is not made as a deletion,
// since it goes with the write of its successor.
func retirementOf(decision *planner.Decision, id fleet.ID) (handovers []Handover, byWrite bool) {
	d := decision.Draft
	source, provides := d.Object(id).Live.Provides()
	if !provides || !slices.Contains(d.Predecessors(source), id) {
		return nil, false
	}
	if slices.ContainsFunc(d.WritersOf(source), func(writer fleet.ID) bool { return d.Object(writer).Changes() }) {
		return nil, true
	}
	handover := Handover{Source: source}
	handover.add(maker.Of(d.Before(id)).Release(d.Before(source)))
	return worthMaking(handover), false
}
