package pass

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// maxLocalEdits keeps a commit to the whole fleet, which seldom stays local, from being planned twice.
const maxLocalEdits = 50

// BeginLocal starts a pass that plans only the clusters whose objects a commit has edited, so that its cost does not
// depend on what the rest of the fleet is waiting for. It returns nil for a commit that does more than edit.
//
// A local pass is a guess. It has no step Follow, and its work may be executed only if StaysLocal agrees.
// Otherwise the caller makes an ordinary pass, as it must in any case before long.
func (r *Runner) BeginLocal(git *fleet.Snapshot) *Pass {
	p, last := r.Begin(git, observed.CommitsOnly), r.settledCommit
	if len(r.settled) == 0 || !readsClean(last) || !readsClean(git) || !hasSameCRDs(last, git) {
		return nil
	}
	// An error that no cluster's record has would be forgotten by a pass that does not come across it.
	if len(r.Records.Instance().Problems) > 0 || len(git.Objects) != len(last.Objects) {
		return nil
	}
	for id, object := range git.Objects {
		old := last.Objects[id]
		if old == object {
			continue
		}
		if old == nil || !isPlainEdit(old, object) || len(p.changed) == maxLocalEdits {
			return nil
		}
		p.changed = append(p.changed, id)
	}
	p.isLocal = true
	return p
}

// IsLocal reports whether BeginLocal started the pass.
func (p *Pass) IsLocal() bool { return p.isLocal }

func readsClean(git *fleet.Snapshot) bool {
	return git.Problems.Errors()+len(git.Rejected)+len(git.Unreadable) == 0
}

func hasSameCRDs(a, b *fleet.Snapshot) bool {
	return slices.EqualFunc(a.CRDs, b.CRDs, func(a, b *fleet.CRD) bool { return a.Digest == b.Digest })
}

// isPlainEdit reports whether an edit leaves it as it was which objects belong together.
func isPlainEdit(old, edited *fleet.Object) bool {
	isOfACluster := edited.ID.IsSource() || edited.ID.IsCluster() || edited.ID.IsPool()
	return isOfACluster && old.Cluster() == edited.Cluster() && slices.Equal(old.References(), edited.References())
}

// StaysLocal reports whether a local pass's work is nothing but patches to the edited objects, with every decision that
// needs a view of the whole fleet coming out as the records have it.
func (p *Pass) StaysLocal(planned *work.Work) bool {
	if len(planned.Rollouts)+len(planned.LateWrites)+len(planned.Deletes)+len(planned.Unpause)+len(planned.Forget) > 0 {
		return false
	}
	isEdited := map[fleet.ID]bool{}
	for _, id := range p.changed {
		isEdited[id] = true
	}
	for _, write := range planned.Writes {
		if !isEdited[write.ID] || p.seen.Objects[write.ID] == nil {
			return false
		}
	}
	for id := range planned.Entries {
		if !isEdited[id] {
			return false
		}
	}
	for id, outcome := range planned.Clusters {
		if record := p.seen.Records[id]; record == nil || !standsAsRecorded(outcome, record) {
			return false
		}
	}
	return planned.Problems.Errors() == 0
}

func standsAsRecorded(outcome *work.Outcome, record *state.Cluster) bool {
	waitsAlike := func(a, b state.Waiting) bool { return a.ID == b.ID }
	withholdsAlike := func(a, b state.Withheld) bool { return tree.JSON(a) == tree.JSON(b) }
	isUntroubled := !outcome.Held && !record.Suspended &&
		len(outcome.Problems)+len(record.Problems)+len(outcome.Unplanned) == 0
	return isUntroubled && slices.Equal(outcome.Aliases, record.Aliases) &&
		slices.EqualFunc(outcome.Withheld, record.Withheld, withholdsAlike) &&
		slices.EqualFunc(outcome.Waiting, record.Waiting, waitsAlike)
}
