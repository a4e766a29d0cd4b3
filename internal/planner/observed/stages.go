package observed

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/rollout"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// StageOf returns the stage of a cluster. It goes by the labels in Git, so that a preview gives the same answer
// and no label set by hand moves a cluster up. Only a cluster that is not in Git goes by its live labels.
func (o *Observed) StageOf(git *fleet.Snapshot, cluster fleet.ID) string {
	object := cmp.Or(git.Objects[cluster], o.Objects[cluster])
	if object == nil || len(git.Profile.Rollouts.Stages) == 0 {
		return fleet.LastStage
	}
	labels := map[string]string{}
	for key, value := range tree.Object(object.Content, "metadata", "labels") {
		labels[key] = tree.String(value)
	}
	return git.Profile.Rollouts.StageOf(labels)
}

// Progress returns how the clusters of a revision stand, for rollout.Stages. The caller marks those that are pending
// or held.
func (o *Observed) Progress(git *fleet.Snapshot) rollout.Progress {
	live := map[fleet.ID][]*fleet.Object{}
	for id := range git.Objects {
		if id.IsCluster() {
			live[id] = nil
		}
	}
	for _, id := range git.Rejected {
		if id.IsCluster() {
			live[id] = nil
		}
	}
	for _, object := range o.Objects {
		cluster := object.Cluster()
		objects, isInGit := live[cluster]
		mayBeInGit := len(git.Unreadable) > 0 && o.Inventory[cluster].APIVersion != ""
		if isInGit || mayBeInGit {
			live[cluster] = append(objects, object)
		}
	}
	progress := rollout.Progress{
		Policy: git.Profile.Rollouts, Before: o.Stages, Commit: git.Revision, Now: o.Now,
		Unreadable: len(git.Unreadable) > 0, Peer: o.whyPeerIsAwaited,
	}
	for _, id := range slices.SortedFunc(maps.Keys(live), fleet.ID.Compare) {
		member := rollout.Member{ID: id, Stage: o.StageOf(git, id)}
		if !o.Unknown.Status {
			slices.SortFunc(live[id], func(a, b *fleet.Object) int { return a.ID.Compare(b.ID) })
			member.Record, member.Live = o.Records[id], live[id]
		}
		progress.Members = append(progress.Members, member)
	}
	return progress
}

func (o *Observed) whyPeerIsAwaited(after string) string {
	if why, asked := o.Peers[after]; asked {
		return why
	}
	if o.Unknown.StartTime {
		return "it goes first"
	}
	instance, _, _ := strings.Cut(after, "/")
	return "only gitsync run --peer " + instance + "=URL can ask it"
}
