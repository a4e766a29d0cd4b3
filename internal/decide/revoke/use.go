package revoke

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// use is all that one cluster's record has on one of its references.
type use struct {
	cluster *state.Cluster
	path    string
	// source has the name that Git gives it.
	source fleet.ID
	// wanted has no name if Git has no such reference, and live none if the live cluster was not seen with one.
	wanted   state.Wanted
	live     state.Source
	rotation *state.Rotation
}

func usesIn(cluster *state.Cluster) (uses []*use) {
	add := func(path string) {
		wanted, live := cluster.Wanted[path], cluster.Delivery.Sources[path]
		source := fleet.NewID(hypershift.KindOfReference(path), cluster.Namespace, cmp.Or(wanted.Name, live.Name))
		uses = append(uses, &use{cluster, path, source, wanted, live, cluster.Delivery.RotationAt(path)})
	}
	for path := range cluster.Wanted {
		add(path)
	}
	for path := range cluster.Delivery.Sources {
		if _, isWanted := cluster.Wanted[path]; !isWanted {
			add(path)
		}
	}
	return uses
}

func (u *use) compare(other *use) int {
	return cmp.Or(u.cluster.ID().Compare(other.cluster.ID()), cmp.Compare(u.path, other.path))
}

func sortedUses[V any](set map[*use]V) []*use {
	return slices.SortedFunc(maps.Keys(set), (*use).compare)
}

func (u use) isKnownAs(id fleet.ID) bool {
	wasNamedSo := u.live.Name == id.Name || u.rotation != nil && u.rotation.Previous == id.Name
	return u.source.Kind == id.Kind && u.source.Namespace == id.Namespace && (u.source.Name == id.Name || wasNamedSo)
}

// isBehindGit reports whether Git gives the source other content than the cluster was last seen with.
func (u use) isBehindGit() bool {
	if u.wanted.Digest == "" {
		// Content from outside Git is known only by its name.
		return u.wanted.Name != "" && u.wanted.Name != u.live.Name
	}
	return u.wanted.Digest != u.live.Digest
}

func (u use) hasChanged() bool { return u.rotation != nil || u.live.Digest != "" && u.isBehindGit() }

// content names what the source is to have.
func (u use) content() (commit string, since time.Time) {
	if u.wanted.Digest == "" && u.rotation != nil {
		return "", u.rotation.StartedAt
	}
	return u.wanted.Commit, u.wanted.Since
}

func (u use) isUnderWay() bool { return u.rotation != nil && !u.rotation.IsProven() }

// isUncompared reports whether nothing says which credentials the latest change dropped.
func (u *use) isUncompared() bool { return u.rotation != nil && !u.rotation.Compared }

func (u use) keyID() string { return cmp.Or(u.live.KeyID, u.cluster.KeyID) }

// mayHold returns the credentials that something in the cluster may still have, or is about to get.
func (u use) mayHold() []state.Credentials {
	sets := []state.Credentials{u.live.Credentials}
	if !u.cluster.Managed || u.cluster.Suspended || u.isBehindGit() || u.wanted.IsAheadOf(u.live) {
		sets = append(sets, u.wanted.Credentials)
	}
	if u.wanted.IsAheadOf(u.live) {
		sets = append(sets, u.wanted.Unseen)
	}
	if u.isUnderWay() {
		sets = append(sets, u.rotation.Dropped.Credentials)
	}
	return sets
}

// mayHoldContents is mayHold in digests of whole contents.
func (u use) mayHoldContents() []string {
	if !u.cluster.Managed {
		return []string{u.wanted.Digest, u.wanted.Missed}
	}
	if u.isUnderWay() {
		return append(slices.Clone(u.rotation.Earlier), u.live.Digest)
	}
	return []string{u.live.Digest}
}

// whyUnknown says why mayHold may lack something, and how to end that. It is empty if mayHold is whole.
func (u use) whyUnknown() string {
	switch {
	case slices.Contains(u.mayHold(), state.TooMany):
		return fmt.Sprintf("it has or had more than %d, which are too many to compare; trim it", state.MaxCredentials)
	case u.wanted.Name != "" && u.wanted.Origin == "":
		return "its record is from an earlier release; the next sync completes it"
	case u.cluster.Managed && u.live.Digest != "" && u.live.KeyID == "":
		return "its record is from an earlier release; the next sync completes it, unless the cluster is suspended"
	case u.isUnderWay() && !u.rotation.HasWholeAccount():
		return "not all that it had is on record; finish its rotation"
	}
	return ""
}

// holders lists what keeps the cluster from giving its yes. isRotated says whether the source has changed anywhere.
// It is empty only if all has been seen to be as it should: where the content comes from, that it is live, and that
// the cluster has nothing older.
func (u use) holders(isRotated bool) []state.NamedStage {
	doubt := cmp.Or(u.doubtOfRecord(), u.doubtOfOrigin(), u.doubtOfLiveContent())
	switch {
	case doubt != state.Stage{}:
	case u.rotation != nil:
		open := slices.DeleteFunc(u.rotation.Stages(), func(stage state.NamedStage) bool { return stage.State == state.Done })
		if doubt = u.doubtOfAccount(); doubt == (state.Stage{}) || len(open) > 0 {
			return open
		}
	case !isRotated, u.wanted.Original == u.live.Digest:
		return nil
	default:
		doubt = unverified("gitsync did not see this cluster get the content, so what its nodes were built " +
			"with is unknown; rotate once more")
	}
	return []state.NamedStage{{Name: state.SourceStage, Stage: doubt}}
}

func (u use) doubtOfRecord() state.Stage {
	switch {
	case !u.cluster.Managed:
		return unverified("the cluster is not in Git, so gitsync does not follow what it holds; add it")
	case u.cluster.Suspended:
		return pending("the cluster is suspended; remove the annotation " + state.SuspendAnnotation)
	case u.cluster.Wanted == nil || u.rotation != nil && u.rotation.LacksStages():
		return fromEarlierRelease
	case u.wanted.Unreadable:
		return pending("an error hides what Git has for it; correct the file that gitsync status names")
	}
	return state.Stage{}
}

var (
	fromEarlierRelease = pending("its record is from an earlier release; the next sync completes it")
	changedUnseen      = pending("its content has changed since it was last looked at; the next sync does that")
)

func (u use) doubtOfOrigin() state.Stage {
	const orExternal = ", or list it under external in the profile if it is now kept elsewhere"
	switch origin := u.wanted.Origin; {
	case origin == state.FromGit, origin == state.FromController, origin == state.FromOutside:
		return state.Stage{}
	case u.wanted.Name == "":
		return state.Stage{} // Only the live cluster has the reference.
	case origin == state.GoneFromGit:
		return notReachable("it is gone from Git, or what made it is, so what it has now may be what a commit meant " +
			"to replace; restore it" + orExternal)
	case origin == state.HandsOff:
		return notReachable("Git marks it hands-off, so its content there is not applied; remove the mark" + orExternal)
	}
	return fromEarlierRelease
}

func (u use) doubtOfLiveContent() state.Stage {
	switch {
	case u.isBehindGit():
		return pending("it does not have Git's content: " + u.whyBehind())
	case u.live.Missing:
		return pending("it is missing from the cluster, or lacks a key that HyperShift needs; create it with that key")
	case u.wanted.Outgoing != "" && u.wanted.Outgoing == u.live.Digest:
		return pending("a commit has changed " + u.wanted.Makers + ", and the content is still the one from before; " +
			"only new content ends this, so wait for its controller, or give it another credential")
	case u.live.Awaits != "":
		return pending("the status of " + u.live.Awaits + " says that it has not delivered what it asks for; see to that")
	case u.wanted.Misses != u.live.Misses:
		return changedUnseen
	case u.live.KeyID == "":
		return fromEarlierRelease
	}
	return state.Stage{}
}

// doubtOfAccount says why it is unknown whether the source itself still has a credential that it has dropped.
func (u use) doubtOfAccount() state.Stage {
	switch {
	case u.rotation.Dropped.Credentials == state.TooMany:
		return unverified(fmt.Sprintf("it has, or has dropped, more than %d credentials, which are too many to compare; "+
			"keep it below that, and rotate once more", state.MaxCredentials))
	case u.isUncompared() && (u.live.Credentials.CountRegistryEntries() > 1 || u.live.Credentials == state.TooMany):
		return unverified("gitsync has no record of the credentials that it had before, and one may be left in " +
			"another of its entries; rotate once more")
	}
	return state.Stage{}
}

func (u use) whyBehind() string {
	isWithheld := slices.ContainsFunc(u.cluster.Withheld, func(field state.Withheld) bool { return field.Path == u.path })
	switch {
	case len(u.cluster.Problems) > 0:
		return u.cluster.Problems[0].Message
	case len(u.cluster.Waiting) > 0:
		return u.cluster.Waiting[0].Message
	case isWithheld:
		return "only the agent delivers it; annotate the HostedCluster with " + state.DeliveryAnnotation + ": rollout"
	}
	return "it has not arrived yet, or was edited outside Git; gitsync drift tells"
}

func pending(message string) state.Stage { return state.Stage{State: state.Pending, Message: message} }

func unverified(message string) state.Stage {
	return state.Stage{State: state.Unverified, Message: message}
}

func notReachable(message string) state.Stage {
	return state.Stage{State: state.NotReachable, Message: message}
}
