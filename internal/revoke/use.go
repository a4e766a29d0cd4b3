package revoke

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// use is all that one cluster's record has on one of its references.
type use struct {
	cluster *state.Cluster
	path    string
	// wanted has no name if Git has no such reference, and live none if the live cluster was not seen with one.
	wanted   state.Wanted
	live     state.Source
	rotation *state.Rotation
}

func usesIn(clusters map[fleet.ID]*state.Cluster, seen Observations) iter.Seq[use] {
	return func(yield func(use) bool) {
		for id, cluster := range clusters {
			if !cluster.Managed && seen.Exists != nil && !seen.Exists(id) {
				continue
			}
			at := func(path string) use {
				delivery := &cluster.Delivery
				return use{cluster, path, cluster.Wanted[path], delivery.Sources[path], delivery.RotationAt(path)}
			}
			for path := range cluster.Wanted {
				if !yield(at(path)) {
					return
				}
			}
			for path := range cluster.Delivery.Sources {
				if _, isWanted := cluster.Wanted[path]; !isWanted && !yield(at(path)) {
					return
				}
			}
		}
	}
}

func (u use) compare(other use) int {
	return cmp.Or(u.cluster.ID().Compare(other.cluster.ID()), cmp.Compare(u.path, other.path))
}

func (u use) source() fleet.ID {
	return fleet.NewID(hypershift.KindOfReference(u.path), u.cluster.Namespace, cmp.Or(u.wanted.Name, u.live.Name))
}

func (u use) isKnownAs(id fleet.ID) bool {
	source := u.source()
	wasNamedSo := u.live.Name == id.Name || u.rotation != nil && u.rotation.Previous == id.Name
	return source.Kind == id.Kind && source.Namespace == id.Namespace && (source.Name == id.Name || wasNamedSo)
}

// isBehindGit reports whether Git gives the source other content than the cluster was last seen with.
func (u use) isBehindGit() bool {
	if u.wanted.Digest == "" {
		// Content from outside Git is known only by its name.
		return u.wanted.Name != "" && u.wanted.Name != u.live.Name
	}
	return u.wanted.Digest != u.live.Digest
}

func (u use) hasChanged() bool { return u.rotation != nil || u.live.Name != "" && u.isBehindGit() }

// content names what the source is to have.
func (u use) content() (commit string, since time.Time) {
	if u.wanted.Digest == "" && u.rotation != nil {
		return "", u.rotation.StartedAt
	}
	return u.wanted.Commit, u.wanted.Since
}

// mayHold returns the digests of the contents that something in the cluster may still have.
func (u use) mayHold() []string {
	if !u.cluster.Managed {
		return []string{u.wanted.Digest, u.wanted.Missed}
	}
	if u.rotation == nil || u.rotation.IsProven() {
		return []string{u.live.Digest}
	}
	return append(slices.Clone(u.rotation.Earlier), u.live.Digest)
}

// holders lists what keeps the cluster from giving its yes. isRotated says whether the source has changed anywhere.
func (u use) holders(isRotated bool) []state.NamedStage {
	one := func(progress state.StageState, message string) []state.NamedStage {
		return []state.NamedStage{stage(state.SourceStage, progress, message)}
	}
	switch {
	case !u.cluster.Managed:
		return one(state.Unverified, "the cluster is not in Git, so gitsync does not follow what it holds; add it")
	case u.cluster.Suspended:
		return one(state.Pending, "the cluster is suspended; remove the annotation "+state.SuspendAnnotation)
	case u.cluster.Wanted == nil || u.rotation != nil && u.rotation.LacksStages():
		return one(state.Pending, "its record is from an earlier release; the next sync completes it")
	case u.wanted.Unreadable:
		return one(state.Pending, "an error hides what Git has for it; gitsync status names the file")
	case u.isBehindGit():
		return one(state.Pending, "it does not have Git's content: "+u.whyBehind())
	case u.wanted.Misses != u.live.Misses:
		return one(state.Pending, "its content has changed since it was last looked at")
	case u.rotation != nil:
		return slices.DeleteFunc(u.rotation.Stages(), func(stage state.NamedStage) bool { return stage.State == state.Done })
	case isRotated && u.wanted.Original != u.live.Digest:
		return one(state.Unverified, "gitsync did not see this cluster get the content, so what its nodes were built "+
			"with is unknown; rotate once more")
	}
	return nil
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
