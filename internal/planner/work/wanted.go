package work

import (
	"cmp"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// wantedBy returns what Git gives each source of a cluster, whether or not the pass can write it.
// A cluster that is not in Git wants what Git gives the sources that it names.
func wantedBy(decision *planner.Decision, cluster *draft.Cluster) map[string]state.Wanted {
	d, all := decision.Draft, map[string]state.Wanted{}
	object := d.Object(cluster.ID)
	naming := cmp.Or(object.Git, object.Live)
	if naming == nil {
		return all
	}
	for _, reference := range hypershift.References(naming.Content) {
		source := d.Object(fleet.NewID(reference.Kind, cluster.ID.Namespace, reference.Name))
		wanted, seen := cluster.Record.Wanted[reference.Path], cluster.Record.Delivery.Sources[reference.Path]
		wanted.Origin = d.OriginOf(source.ID, wanted)
		wanted.Name, wanted.Unreadable = reference.Name, isHidden(d, object) || isHidden(d, source)
		// A file that has been lost changes nothing, so that restoring it does not either.
		isLost := wanted.Unreadable || wanted.Origin == state.GoneFromGit && wasNamedSo(cluster, reference)
		if digest := digestInGit(d, reference, source); digest != wanted.Digest && !isLost {
			wanted.Digest, wanted.Commit, wanted.Since = digest, d.Git.Revision, d.Observed.Now
		}

		key := d.Observed.Key
		digestOf := func(content tree.Map) string {
			if !reference.IsFilled(content) {
				return ""
			}
			return key.SourceDigest(reference, content)
		}
		namedOn := func(side draft.Side) tree.Map {
			return side(fleet.NewID(reference.Kind, cluster.ID.Namespace, hypershift.NameAt(side(cluster.ID), reference.Path)))
		}
		if !wanted.IsAheadOf(seen) {
			wanted.Unseen = ""
		}
		live := namedOn(d.Before)
		before := digestOf(live)
		if before != "" && before != seen.Digest && before != digestOf(namedOn(d.Target)) {
			wanted.Misses, wanted.Missed = seen.Misses+1, before
			wanted.Unseen = wanted.Unseen.With(key.Credentials(reference, live))
		}
		if object.Before == nil {
			// A new cluster starts with what the source has by the time that the cluster is written.
			first := afterImmediateWrites(decision)(source.ID)
			wanted.Original, wanted.Unseen = digestOf(first), key.Credentials(reference, first)
		}

		wanted.Credentials = ""
		if before != seen.Digest {
			wanted.Credentials = key.Credentials(reference, live)
		}
		if wanted.Digest != seen.Digest && (wanted.Digest != "" || wanted.Name != seen.Name) {
			wanted.Credentials = wanted.Credentials.With(key.Credentials(reference, contentFor(source)))
		}
		all[reference.Path] = wanted
	}
	return all
}

// isHidden reports whether Git may have an object that could not be read.
func isHidden(d *draft.Draft, object *draft.Object) bool {
	return d.IsRejected(object.ID) || object.Git == nil && object.Managed() && len(d.Git.Unreadable) > 0
}

// digestInGit returns the digest that a source has once Git's content is live, or "" if Git does not decide that.
func digestInGit(d *draft.Draft, reference hypershift.Reference, source *draft.Object) string {
	if source.Git == nil {
		return ""
	}
	// An edit that means nothing leaves the live bytes as they are.
	meansTheSame := slices.ContainsFunc(d.KeptFields, func(kept draft.KeptField) bool {
		return kept.Object == source.ID && !kept.ByAgent
	})
	if meansTheSame {
		return d.Observed.Key.SourceDigest(reference, source.Target)
	}
	applied := d.Applied(source, source.Git.Content)
	if othersAddToIt := !tree.Equal(reference.UsedData(applied), reference.UsedData(source.Git.Content)); othersAddToIt {
		if tree.Equal(applied["data"], source.Before["data"]) {
			return ""
		}
		return d.Observed.Key.SourceDigest(reference, applied)
	}
	return d.Observed.Key.SourceDigest(reference, source.Git.Content)
}

// contentFor returns a source as Git has it, or else as it is.
func contentFor(source *draft.Object) tree.Map {
	if source.Git != nil {
		return source.Git.Content
	}
	return source.Before
}

func wasNamedSo(cluster *draft.Cluster, reference hypershift.Reference) bool {
	return cluster.Record.Wanted[reference.Path].Name == reference.Name
}
