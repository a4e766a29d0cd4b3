package observed

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/index"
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

// Member returns how a cluster stands, as its record and its status have it.
func (o *Observed) Member(git *fleet.Snapshot, members *index.Index, cluster fleet.ID) rollout.Member {
	member := rollout.Member{ID: cluster}
	for _, id := range members.Members(cluster) {
		if live := o.Objects[id]; live != nil && live.Cluster() == cluster {
			member.Live = append(member.Live, live)
		}
	}
	mayBeInGit := len(git.Unreadable) > 0 && o.Inventory.Has(cluster) && len(member.Live) > 0
	isStillOurs := !o.Unknown.Status && o.Objects[cluster] != nil && o.Records[cluster] != nil && o.Records[cluster].Managed
	if git.Objects[cluster] != nil || slices.Contains(git.Rejected, cluster) || mayBeInGit || isStillOurs {
		member.Stage, member.IsHandsOff = o.StageOf(git, cluster), slices.Contains(git.Skipped, cluster)
	}
	if isOurs := member.Stage != "" || o.Records[cluster] != nil; !isOurs || o.Unknown.Status {
		return rollout.Member{ID: cluster, Stage: member.Stage, StatusUnknown: true}
	}
	member.Record = o.Records[cluster]
	member.FillFromRecord()
	return member
}

// Survey returns a ledger of the whole fleet.
func (o *Observed) Survey(git *fleet.Snapshot, members *index.Index) *rollout.Ledger {
	clusters := map[fleet.ID]bool{}
	for _, ids := range []iter.Seq[fleet.ID]{members.Clusters(), maps.Keys(o.Records), slices.Values(git.Rejected)} {
		for id := range ids {
			clusters[id] = true
		}
	}
	ledger := &rollout.Ledger{}
	for id := range clusters {
		if id.IsCluster() {
			ledger.Enter(o.Member(git, members, id))
		}
	}
	return ledger
}

// Progress returns how the clusters of a revision stand, for rollout.Stages.
func (o *Observed) Progress(git *fleet.Snapshot, ledger *rollout.Ledger) rollout.Progress {
	return rollout.Progress{
		Policy: git.Profile.Rollouts, Ledger: ledger, Before: o.Stages, Commit: git.Revision, Now: o.Now, Steady: o.Steady,
		Unreadable: o.unreadableOfNobody(git), Peer: o.whyPeerIsAwaited, Brakes: o.Brakes,
	}
}

// unreadableOfNobody returns a file, root or cluster that cannot be read and may be for any stage, or "": no managed object has
// come from it, or a cluster has whose labels nothing else tells. Any other holds the clusters that had objects in it,
// and so their stages.
func (o *Observed) unreadableOfNobody(git *fleet.Snapshot) string {
	if i := slices.IndexFunc(git.Rejected, func(id fleet.ID) bool { return id.IsCluster() && o.Objects[id] == nil }); i >= 0 {
		return git.Rejected[i].String()
	}
	for _, place := range git.Unreadable {
		isKnown := false
		for id, entry := range o.Inventory.All {
			isHidden := (id.IsMember() || id.IsSource()) && git.Objects[id] == nil && git.Hides(place, entry.File)
			if isHidden && id.IsCluster() && o.Objects[id] == nil {
				return place
			}
			isKnown = isKnown || isHidden
		}
		if !isKnown {
			return place
		}
	}
	return ""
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
