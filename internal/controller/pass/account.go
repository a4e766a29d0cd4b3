package pass

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// This file makes the events that say who asked for what. Each is made, and foreseen, before what it tells of is done.

// foresee passes on the events that are about to come, so that a kill cannot lose them.
func (p *Pass) foresee(ctx context.Context, events ...event.Event) {
	if p.Foresee != nil && len(events) > 0 {
		p.Foresee(ctx, events)
	}
}

func (p *Pass) emit(ctx context.Context, events ...event.Event) {
	for _, outcome := range events {
		p.Events(ctx, outcome)
	}
}

// askerOf returns the commit that gave a field its value and how many have come since, or "" if that is unknown.
func (p *Pass) askerOf(ctx context.Context, field event.Field, clusters []fleet.ID) (commit string, age int) {
	since := p.Records.Instance().Commit
	if p.Blame == nil || since == "" || p.Git.Revision == "" {
		return p.Git.Revision, 0
	}
	// Only where something was left to do can the value be older than the last pass.
	if since == p.Git.Revision || slices.ContainsFunc(clusters, func(id fleet.ID) bool {
		return p.seen.Records[id] != nil && p.seen.Records[id].HasOpenWork()
	}) {
		since = ""
	}
	if p.Git.Objects[field.Object] == nil && len(field.Path) > 0 && since == "" {
		return "", 0 // gitsync has made it, as for an alias.
	}
	return p.Blame(ctx, p.Git, since, field.Object, field.Path)
}

// newestAsker returns the last commit that asked for any of the fields. If none is known it is "": the pass's own
// commit may be anyone's.
func (p *Pass) newestAsker(ctx context.Context, fields []event.Field, clusters []fleet.ID) string {
	if len(fields) == 0 {
		return p.Git.Revision
	}
	newest, youngest := "", 0
	for _, field := range fields {
		if commit, age := p.askerOf(ctx, field, clusters); commit != "" && (newest == "" || age < youngest) {
			newest, youngest = commit, age
		}
	}
	return newest
}

func fieldsOf(edits []state.Edit) (fields []event.Field) {
	for _, edit := range edits {
		if id, isID := fleet.ParseID(edit.Object); isID && edit.Path == "" {
			fields = append(fields, event.Field{Object: id})
		} else if isID {
			fields = append(fields, event.Field{Object: id, Path: tree.ParsePath(edit.Path)})
		}
	}
	return fields
}

// recordedWait returns what a cluster's record had of a change that waited, or the zero value.
func (p *Pass) recordedWait(cluster fleet.ID, id string) state.Waiting {
	waits := cmp.Or(p.seen.Records[cluster], &state.Cluster{}).Waiting
	if i := slices.IndexFunc(waits, func(waiting state.Waiting) bool { return waiting.ID == id }); i >= 0 {
		return waits[i]
	}
	return state.Waiting{}
}

// attribute enters in the work which commit has asked for each change that waits or starts.
func (p *Pass) attribute(ctx context.Context) {
	for cluster, outcome := range p.work.Clusters {
		for i := range outcome.Waiting {
			p.attributeWait(ctx, cluster, &outcome.Waiting[i])
		}
	}
	for _, next := range p.work.Rollouts {
		commitOf := func(id string) string {
			if commit := p.recordedWait(next.Clusters[0], id).Commit; commit != "" {
				return commit
			}
			return p.newestAsker(ctx, fieldsOf(next.Edits[id]), next.Clusters)
		}
		// One that is being written already has its commit from then.
		for i, pool := range next.Pools {
			if pool.Follow.Commit == p.Git.Revision {
				next.Pools[i].Follow.Commit = commitOf(pool.Follow.ID)
			}
		}
		for cluster, upgrade := range next.Upgrades {
			if upgrade.Commit == p.Git.Revision {
				upgrade.Commit = commitOf(upgrade.ID)
				next.Upgrades[cluster] = upgrade
			}
		}
	}
}

func (p *Pass) attributeWait(ctx context.Context, cluster fleet.ID, waiting *state.Waiting) {
	known, clusters := p.recordedWait(cluster, waiting.ID), []fleet.ID{cluster}
	waiting.Edits, waiting.Commit = slices.Clone(waiting.Edits), known.Commit
	if waiting.Drift {
		return
	}
	for i, edit := range waiting.Edits {
		isSame := func(old state.Edit) bool { return old.Object == edit.Object && old.Path == edit.Path }
		if at := slices.IndexFunc(known.Edits, isSame); at >= 0 && known.Edits[at].Commit != "" {
			waiting.Edits[i].Commit = known.Edits[at].Commit
		} else if fields := fieldsOf([]state.Edit{edit}); len(fields) > 0 {
			waiting.Edits[i].Commit, _ = p.askerOf(ctx, fields[0], clusters)
		}
	}
	if waiting.Commit == "" {
		waiting.Commit = p.newestAsker(ctx, fieldsOf(waiting.Edits), clusters)
	}
}

// approverOf returns who has approved the part of a rollout that edits the object, or "".
func (p *Pass) approverOf(next work.Rollout, object fleet.ID) string {
	editsIt := func(edit state.Edit) bool { return edit.Object == object.String() }
	for _, id := range slices.Sorted(maps.Keys(next.Edits)) {
		if approver := p.Records.Approver(next.Clusters[0], id); approver != "" && slices.ContainsFunc(next.Edits[id], editsIt) {
			return approver
		}
	}
	return ""
}

// eventOf returns the event for a write that has yet to be made.
func (p *Pass) eventOf(ctx context.Context, write work.Write, approver string) event.Event {
	before := contentOf(p.asJudged(write.ID))
	fields, paths := []event.Field{{Object: write.ID}}, []tree.Path(nil)
	if before != nil {
		fields = nil
		for _, delta := range tree.Diff(rollout.WithoutOwnPause(before), rollout.WithoutOwnPause(write.Result), func(path tree.Path) bool { return path[0] != "status" }) {
			if !slices.ContainsFunc(serversFields, delta.Path.Within) {
				fields, paths = append(fields, event.Field{Object: write.ID, Path: delta.Path}), append(paths, delta.Path)
			}
		}
	}
	about, previous := event.About{Object: write.ID, Clusters: write.Clusters}, p.seen.Inventory.Entry(write.ID)
	previous.Secrecy = write.Entry.Secrecy // It tells nothing of whether Git has changed.
	if previous == write.Entry && previous.Applied != "" && previous.Declared != state.PartlyApplied {
		return event.DriftCorrected{About: about, Commit: p.Git.Revision, Fields: fields, Managers: ownership.ManagersOf(before, paths)}
	}
	applied := event.Applied{About: about, Commit: p.Git.Revision, Fields: fields, Approver: approver, First: previous.Applied == ""}
	applied.ChangesNoValue = !applied.First && len(fields) == 0
	if isAdoption := applied.First && before != nil; !isAdoption {
		applied.Commit = p.newestAsker(ctx, fields, write.Clusters)
		applied.Managers = ownership.ManagersOf(before, slices.DeleteFunc(paths, func(path tree.Path) bool {
			return !ownership.Of(before).SetByHand(path)
		}))
	}
	return applied
}

func (p *Pass) eventOfDeletion(ctx context.Context, deletion work.Delete) event.Event {
	deleted := event.Deleted{About: event.About{Object: deletion.ID, Clusters: deletion.Clusters}}
	deleted.Commit = p.newestAsker(ctx, []event.Field{{Object: deletion.ID}}, deletion.Clusters)
	if deletion.Admitted && len(deletion.Clusters) > 0 {
		deleted.Approver = p.Records.Approver(deletion.Clusters[0], deletion.AdmittedAs)
	}
	return deleted
}

// serversFields differ between two states of an object without anyone's asking.
var serversFields = []tree.Path{
	{"status"}, {"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"metadata", "generation"},
	{"metadata", "annotations", state.PauseAnnotation},
}

// startOf returns the part that the events of a candidate's start share.
func (p *Pass) startOf(next work.Rollout, cluster fleet.ID, id, commit string) event.Start {
	return event.Start{Rollout: id, Commit: commit, Approver: p.Records.Approver(cluster, id), Fields: fieldsOf(next.Edits[id])}
}

// startsOf returns the events for when all of a rollout has been written.
func (p *Pass) startsOf(next work.Rollout) (events []event.Event) {
	for _, cluster := range next.Clusters {
		upgrade, about := next.Upgrades[cluster], event.About{Object: cluster}
		switch start := p.startOf(next, cluster, upgrade.ID, upgrade.Commit); {
		case upgrade.ID == "":
		case upgrade.OnlyRestarts:
			events = append(events, event.RestartStarted{About: about, Start: start, Components: upgrade.Restart.Components})
		default:
			events = append(events, event.UpgradeStarted{About: about, Start: start, Step: upgrade.Step})
		}
	}
	for _, pool := range next.Pools {
		if follow := pool.Follow; follow.Gated {
			events = append(events, event.RolloutStarted{
				About: aboutPool(pool.ID, pool.Cluster), Start: p.startOf(next, pool.Cluster, next.ID, follow.Commit), Nodes: follow.Nodes,
			})
		}
	}
	return events
}

func queued(waiting state.Waiting, commit string) event.Queued {
	return event.Queued{Rollout: waiting.ID, Pools: waiting.Pools, Upgrade: waiting.Upgrade, What: waiting.OtherCosts(), Commit: commit}
}

// newsOf returns an event for each wait, problem and suspension that the cluster's old record did not have,
// and for each wait that a commit has taken back.
func (p *Pass) newsOf(ctx context.Context, id fleet.ID, problems fleet.Problems) (news []event.Event) {
	about, outcome, old := event.About{Object: id}, p.work.Clusters[id], cmp.Or(p.seen.Records[id], &state.Cluster{})
	for _, waiting := range outcome.Waiting {
		if p.recordedWait(id, waiting.ID).For != waiting.For {
			news = append(news, event.RolloutWaiting{
				About: about, Queued: queued(waiting, waiting.Commit), Fields: fieldsOf(waiting.Edits),
				For: waiting.For, Why: waiting.Message, First: !old.Awaits(waiting.ID),
			})
		}
	}
	for _, waiting := range outcome.Needless {
		// One that still has its own commit was not taken back: somebody has made the change.
		if commit := p.newestAsker(ctx, fieldsOf(waiting.Edits), []fleet.ID{id}); commit != "" && commit != waiting.Commit {
			news = append(news, event.RolloutWithdrawn{About: about, Queued: queued(waiting, commit)})
		}
	}
	for _, problem := range problems {
		if !slices.Contains(old.Problems, problem) {
			news = append(news, p.problemEvent(ctx, about, problem))
		}
	}
	if outcome.Suspended != old.Suspended {
		news = append(news, p.suspensionOf(ctx, id, old.Suspended))
	}
	for _, name := range slices.Sorted(maps.Keys(outcome.Unplanned)) {
		pool := fleet.NewID(hypershift.NodePool, id.Namespace, name)
		news = append(news, event.RolloutUnplanned{About: aboutPool(pool, id), Nodes: outcome.Unplanned[name].Nodes})
	}
	return news
}

func (p *Pass) problemEvent(ctx context.Context, about event.About, problem fleet.Problem) event.Event {
	found := event.ProblemFound{About: about, Problem: problem, Commit: p.Git.Revision}
	if id, isID := fleet.ParseID(problem.Object); isID && problem.Severity == fleet.Error && p.Records.Instance().Commit != p.Git.Revision {
		found.Commit = p.newestAsker(ctx, []event.Field{{Object: id}}, nil)
	}
	return found
}

func (p *Pass) suspensionOf(ctx context.Context, id fleet.ID, hasEnded bool) event.Event {
	path, live := tree.Path{"metadata", "annotations", state.SuspendAnnotation}, contentOf(p.seen.Objects[id])
	suspended := event.Suspended{About: event.About{Object: id}, Ended: hasEnded, Managers: ownership.ManagersOf(live, []tree.Path{path})}
	isByCommit := state.AsksForSuspension(contentOf(p.Git.Objects[id])) != hasEnded && p.Records.Instance().Commit != p.Git.Revision
	if isByCommit && len(suspended.Managers) == 0 {
		suspended.Commit = p.newestAsker(ctx, []event.Field{{Object: id, Path: path}}, nil)
	}
	return suspended
}

// foreseeWork returns the events of the writes that have no cost, and foresees them with the clusters' news.
func (p *Pass) foreseeWork(ctx context.Context) map[fleet.ID]event.Event {
	ofWrites, all := make(map[fleet.ID]event.Event, len(p.work.Writes)), []event.Event(nil)
	for _, write := range p.work.Writes {
		ofWrites[write.ID] = p.eventOf(ctx, write, "")
		all = append(all, ofWrites[write.ID])
	}
	for id, outcome := range p.work.Clusters {
		if p.Foresee != nil && p.Records.CanRecord(id) {
			all = append(all, p.newsOf(ctx, id, state.Bounded(outcome.Problems))...)
		}
	}
	p.foresee(ctx, all...)
	return ofWrites
}
