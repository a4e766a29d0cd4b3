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
		wanted := cluster.Record.Wanted[reference.Path]
		wanted.Name, wanted.Unreadable = reference.Name, isHidden(d, object) || isHidden(d, source)
		if digest := digestInGit(d, reference, source); digest != wanted.Digest && !wanted.Unreadable {
			wanted.Digest, wanted.Commit, wanted.Since = digest, d.Git.Revision, d.Observed.Now
		}

		digestOn := func(side draft.Side) string {
			name := hypershift.NameAt(side(cluster.ID), reference.Path)
			return d.Observed.Key.SourceDigest(reference, side(fleet.NewID(reference.Kind, cluster.ID.Namespace, name)))
		}
		before, after := digestOn(d.Before), digestOn(d.Target)
		if seen := cluster.Record.Delivery.Sources[reference.Path]; before != "" && before != after && before != seen.Digest {
			wanted.Misses, wanted.Missed = seen.Misses+1, before
		}
		if object.Before == nil {
			wanted.Original = originalOf(decision, reference, source)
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

// originalOf returns the digest of the content that a new cluster's source has by the time the cluster is written.
func originalOf(decision *planner.Decision, reference hypershift.Reference, source *draft.Object) string {
	return decision.Draft.Observed.Key.SourceDigest(reference, afterImmediateWrites(decision)(source.ID))
}
