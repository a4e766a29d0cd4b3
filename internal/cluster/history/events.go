package history

import (
	"cmp"

	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// entryFor returns the entry that an event deserves, and the fields that are to be described in it.
// The entry has no Kind if the event deserves none.
func entryFor(outcome event.Event) (entry Entry, fields []event.Field) {
	entry, fields = gistOf(outcome)
	subject := outcome.Subject()
	if entry.Event = outcome.Reason(); subject != (fleet.ID{}) {
		entry.Objects = []string{subject.String()}
	}
	for _, cluster := range outcome.Concerned() {
		entry.Clusters = append(entry.Clusters, cluster.Namespace+"/"+cluster.Name)
	}
	var pools []string
	if subject.IsPool() {
		pools = []string{subject.Name}
	}
	switch e := outcome.(type) {
	case event.Applied:
		if e.First {
			pools = nil // A first sync would list the whole fleet.
		}
	case event.RolloutWaiting:
		pools = e.Pools
	case event.RolloutWithdrawn:
		pools = e.Pools
	}
	if len(pools) > 0 && len(entry.Clusters) > 0 {
		entry.Pools = map[string][]string{entry.Clusters[0]: pools}
	}
	return entry, fields
}

func gistOf(outcome event.Event) (Entry, []event.Field) {
	const restart = "a restart of the control plane"
	started := func(what string, start event.Start) (Entry, []event.Field) {
		return Entry{Kind: Started, What: what, Rollouts: []string{start.Rollout}, Commit: start.Commit, Approver: start.Approver}, start.Fields
	}
	finished := func(what, id, commit string) (Entry, []event.Field) {
		return Entry{Kind: Finished, What: what, Rollouts: []string{id}, Commit: commit}, nil
	}
	switch e := outcome.(type) {
	case event.Applied:
		entry := Entry{Kind: Applied, What: theCommit(e.Commit), Commit: e.Commit, Approver: e.Approver, Managers: e.Managers}
		if len(e.Managers) > 0 {
			entry.What += ", over an edit made outside Git"
		}
		if !e.ChangesNoValue {
			return entry, e.Fields
		}
	case event.Deleted:
		return Entry{Kind: Deleted, What: deletedWhat(e.Object), Commit: e.Commit, Approver: e.Approver}, nil
	case event.DriftCorrected:
		return Entry{Kind: Corrected, What: "an edit made outside Git", Managers: e.Managers}, e.Fields
	case event.RolloutWaiting:
		if e.First || e.For == string(rollout.Approval) {
			return Entry{Kind: Queued, What: waitingWhat(e.Upgrade, e.What), Rollouts: []string{e.Rollout}, Commit: e.Commit, For: e.For}, e.Fields
		}
	case event.RolloutWithdrawn:
		return Entry{Kind: Withdrawn, What: waitingWhat(e.Upgrade, e.What), Rollouts: []string{e.Rollout}, Commit: e.Commit}, nil
	case event.RolloutStarted:
		return started("a rollout", e.Start)
	case event.UpgradeStarted:
		return started("the upgrade from "+e.Step.String(), e.Start)
	case event.RestartStarted:
		return started(restart, e.Start)
	case event.RolloutUnplanned:
		return Entry{Kind: Started, What: "a rollout that gitsync did not start"}, nil
	case event.RolloutFinished:
		return finished("a rollout", e.Rollout, e.Commit)
	case event.UpgradeFinished:
		return finished("the upgrade from "+e.Step.String(), e.Rollout, e.Commit)
	case event.RestartFinished:
		return finished(restart, e.Rollout, e.Commit)
	case event.RolloutStuck:
		return Entry{Kind: Stuck, What: "a rollout or upgrade", Rollouts: []string{e.Rollout}, Commit: e.Commit, Reason: e.Why}, nil
	case event.NotRevocable:
		return Entry{Kind: Started, What: rotationWhat(e.Object, e.Commit), Commit: e.Commit}, nil
	case event.Revocable:
		reason := "all that it held " + event.NameRevocable(e.From, e.Commit, e.Since) + " may be revoked"
		return Entry{Kind: Finished, What: rotationWhat(e.Object, e.Commit), Commit: e.Commit, Reason: reason}, nil
	case event.StageFinished:
		return Entry{Kind: Finished, What: "stage " + e.Stage, Commit: e.Commit}, nil
	case event.Suspended:
		if e.Ended {
			return Entry{Kind: Resumed, What: "all writes, after a suspension", Commit: e.Commit, Managers: e.Managers}, nil
		}
		return Entry{Kind: Suspended, What: "all writes", Commit: e.Commit, Managers: e.Managers}, nil
	case event.ProblemFound:
		if e.Problem.Severity == fleet.Error {
			return Entry{Kind: Failed, What: theCommit(e.Commit) + ", with " + e.Problem.Code, Commit: e.Commit, Reason: e.Problem.Error()}, nil
		}
	}
	return Entry{}, nil
}

// These are the What of a deletion that people notice.
const (
	DeletedCluster = "the cluster"
	DeletedPool    = "a pool"
)

func deletedWhat(id fleet.ID) string {
	switch {
	case id.IsCluster():
		return DeletedCluster
	case id.IsPool():
		return DeletedPool
	}
	return "what Git no longer has"
}

func waitingWhat(upgrade *state.Step, otherCosts string) string {
	if upgrade != nil {
		return "the upgrade from " + upgrade.String()
	}
	return cmp.Or(otherCosts, "a rollout")
}

func rotationWhat(source fleet.ID, commit string) string {
	if commit == "" {
		return "the rotation of " + source.String() + ", from outside Git"
	}
	return "the rotation of " + source.String()
}

func theCommit(commit string) string {
	if commit == "" {
		return event.UntracedCommit
	}
	return "the commit"
}
