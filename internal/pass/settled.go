package pass

import (
	"iter"
	"reflect"

	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Settled returns the objects from Git that this pass need not look at.
func (p *Pass) Settled() map[*fleet.Object]bool {
	if p.Scope != observed.CommitsOnly {
		return nil
	}
	return p.settled
}

// Unsettled yields the objects from Git that this pass looks at.
func (p *Pass) Unsettled() iter.Seq[*fleet.Object] {
	return func(yield func(*fleet.Object) bool) {
		if p.isLocal {
			for _, id := range p.changed {
				if !yield(p.Git.Objects[id]) {
					return
				}
			}
			return
		}
		settled := p.Settled()
		for _, object := range p.Git.Objects {
			if !settled[object] && !yield(object) {
				return
			}
		}
	}
}

// markSettled notes which objects the next pass for commits may skip.
func (p *Pass) markSettled() {
	switch {
	case len(p.unrecorded) > 0:
		clear(p.settled) // What the records lack has to be found again.
		return
	case p.Scope == observed.DriftOnly:
		return
	case p.isLocal:
		for _, id := range p.changed {
			delete(p.settled, p.settledCommit.Objects[id])
			p.settled[p.Git.Objects[id]] = true
		}
	default:
		p.settled = make(map[*fleet.Object]bool, len(p.Git.Objects))
		for _, object := range p.Git.Objects {
			p.settled[object] = true
		}
	}
	for _, id := range p.unsettled {
		delete(p.settled, p.Git.Objects[id])
	}
	p.settledCommit, p.settledInventory = p.commit, p.Records.Inventory()
}

// isSameMap is enough to compare inventories, since the store replaces its own and never edits it.
func isSameMap(a, b map[fleet.ID]state.Entry) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
