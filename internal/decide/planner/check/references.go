package check

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// references checks each Secret and ConfigMap that a HostedCluster or NodePool names.
func references(d *draft.Draft, member *draft.Object) (found draft.Findings) {
	if member.Git == nil || member.OutOfScope {
		return nil
	}
	previous, cluster := hypershift.References(member.Before), d.ClusterOf(member.ID).ID
	for _, reference := range hypershift.References(member.Plain) {
		if _, tunes := reference.Keys[hypershift.TuningKey]; tunes && !hypershift.RunsNodeTuning(d.Plain(cluster)) {
			continue // HyperShift never reads it.
		}
		found = append(found, use{
			Reference: reference, draft: d, cluster: cluster, user: member,
			source: d.Object(fleet.NewID(reference.Kind, member.ID.Namespace, reference.Name)),
			isNew: !slices.ContainsFunc(previous, func(old hypershift.Reference) bool {
				return old.Role == reference.Role && old.Name == reference.Name
			}),
		}.findings()...)
	}
	return found
}

// use is one reference from a HostedCluster or NodePool to a source.
type use struct {
	hypershift.Reference
	draft        *draft.Draft
	cluster      fleet.ID
	user, source *draft.Object
	// isNew is set if the change adds the reference.
	isNew bool
}

func (u use) findings() draft.Findings {
	mayExistElsewhere := u.draft.Observed.Unknown.OtherObjects
	existsLive := !mayExistElsewhere && u.source.Plain != nil
	switch {
	case u.source.Git != nil || existsLive:
		if u.source.Plain == nil || hypershift.IsFilledByHostedCluster(u.source.Plain) {
			return nil
		}
		return append(u.contentFindings(), u.copyHazards()...)
	case u.draft.IsProvided(u.source.ID) || u.draft.IsRejected(u.source.ID):
		return nil
	case u.draft.Git.Profile.IsExternal(u.source.ID):
		if mayExistElsewhere {
			return nil
		}
		// A new cluster can wait for it. One that runs must not switch to it.
		return u.ofUser(u.user.Problem(errorIf(u.isNew && u.user.Before != nil), code.ReferenceMissing, u.Path,
			"%s is kept outside Git, and is not in the cluster; create it", u.source.ID))
	case mayExistElsewhere:
		return u.ofUser(u.user.Problem(fleet.Warning, code.ReferenceNotInGit, u.Path,
			"%s is not in Git; add it, or make sure that it exists in the cluster", u.source.ID))
	}
	return u.ofUser(u.user.Problem(errorIf(u.isNew), code.ReferenceMissing, u.Path,
		"%s is neither in Git nor in the cluster; create it, or correct the name", u.source.ID))
}

func (u use) ofUser(problems ...fleet.Problem) draft.Findings {
	return ofCluster(u.draft, u.user.ID, problems...)
}

// contentFindings checks the keys that the reference reads. If the source changes, an error holds it for all its users.
func (u use) contentFindings() draft.Findings {
	var problems fleet.Problems
	for _, required := range slices.Sorted(maps.Keys(u.Keys)) {
		keys := []string{required}
		if required == hypershift.AnyKey {
			keys = u.presentKeys()
		}
		for _, key := range keys {
			if u.isMade(key) {
				continue
			}
			problems = append(problems, u.keyProblems(key, u.Keys[required])...)
		}
	}
	if u.source.Differs() {
		return ofObject(u.draft, u.source.ID, problems...)
	}
	return u.ofUser(problems...)
}

// isMade reports whether a maker in Git decides on a key. madeAsNeeded judges those.
func (u use) isMade(key string) bool {
	_, isInGit := hypershift.Value(u.draft.InGit(u.source.ID), key)
	return slices.ContainsFunc(u.draft.MakersOn(u.source.ID, u.draft.InGit), func(m *maker.Maker) bool {
		return m.Writes(key) || !isInGit && (m.MayWrite(key) || !m.Merges(u.source.Plain))
	})
}

func (u use) presentKeys() []string { return tree.Keys(tree.Object(u.source.Plain, "data")) }

func (u use) keyProblems(key string, format hypershift.Format) fleet.Problems {
	value, has := hypershift.Value(u.source.Plain, key)
	old, had := hypershift.Value(u.source.Before, key)
	introduced := u.isNew || u.source.Before == nil || had != has || old != value
	path := tree.Path{"data", key}.String()
	switch {
	case !has:
		return fleet.Problems{
			u.source.Problem(errorIf(introduced && !u.KeysOptional), code.MissingKey, "data",
				"%s of %s needs the key %q, and this %s has %q; rename or add it", u.Path, u.user.ID, key, u.Kind,
				u.presentKeys()),
		}
	case format == hypershift.AESKey && u.overwritesKeyInUse():
		return fleet.Problems{
			u.source.Problem(errorIf(!hypershift.IsCiphertext(value+old)), code.EncryptionKeyChanged, path,
				"overwriting this key leaves the etcd data of %s unreadable; "+
					"put the new key in a new Secret, name that as activeKey and this one as backupKey", u.user.ID),
		}
	case hypershift.IsCiphertext(value):
		return nil
	case u.user.ID.IsPool():
		return documentProblems(u.source, key, value, errorIf(introduced))
	}
	problemCode, message := content.Check(format, value, u.draft.Observed.Now)
	if problemCode == "" {
		return nil
	}
	return fleet.Problems{
		u.source.Problem(errorIf(introduced && problemCode == code.InvalidContent), problemCode, path, "%s", message),
	}
}

// overwritesKeyInUse reports whether the source gets another etcd key than the cluster has, or had before it lost it.
func (u use) overwritesKeyInUse() bool {
	if !slices.Contains(hypershift.AESKeySecrets(u.user.Before), u.Name) {
		return false
	}
	value, _ := hypershift.Value(u.source.Plain, hypershift.AESKeyKey)
	if old, had := hypershift.Value(u.source.Before, hypershift.AESKeyKey); had {
		return old != value
	}
	if last := lastSeenKey(u.draft, u.cluster, u.source.ID); last != "" && u.source.Committed() {
		return last != u.draft.Observed.Key.SourceDigest(u.Reference, u.source.Plain)
	}
	return u.source.Before == nil && u.source.Entry.Applied != "" && u.source.Committed()
}

// documentProblems checks the node configuration or tuning in a pool's ConfigMap.
func documentProblems(source *draft.Object, key, text string, severity fleet.Severity) (problems fleet.Problems) {
	documents := hypershift.ParseConfig(text)
	if key == hypershift.TuningKey {
		documents = []hypershift.Document{hypershift.ParseTuning(text)}
	}
	for i, document := range documents {
		if document.Err == nil {
			continue
		}
		fault := document.Err.Error()
		if source.Git == nil || source.Git.Decrypted {
			fault = "cannot be decoded by HyperShift; correct it" // The parser may quote the text.
		}
		problems = append(problems, source.Problem(severity, code.InvalidNodeConfig, tree.Path{"data", key}.String(),
			"document %d stalls every pool that uses it: it %s", i+1, fault))
	}
	return problems
}

// copyHazards finds what goes wrong when the operator copies the source into the control-plane namespace.
func (u use) copyHazards() draft.Findings {
	dropped := u.LeftInCopy(u.source.Plain, u.source.Before)
	switch {
	case !u.isNew && !u.source.Differs():
	case u.OverwritesOwnObject(u.draft.Plain(u.cluster)):
		return u.ofUser(u.user.Problem(errorIf(u.isNew), code.CopyHazard, u.Path,
			"the copy of %s would overwrite HyperShift's own object of that name in the control-plane "+
				"namespace; rename it",
			u.source.ID))
	case u.Copy == hypershift.CopiesVerbatim && u.source.Plain["immutable"] == true:
		return u.ofUser(u.source.Problem(fleet.Warning, code.CopyHazard, "immutable",
			"its copy in the control plane of %s can never be updated; leave out immutable", u.cluster))
	case !u.isNew && len(dropped) > 0:
		return u.ofUser(u.source.Problem(fleet.Warning, code.CopyHazard, "data",
			"HyperShift never removes %s from its copy, so the control plane of %s goes on using it; "+
				"remove it from the Secret %s/%s by hand", dropped[0], u.cluster,
			hypershift.ControlPlaneNamespace(u.cluster.Namespace, u.cluster.Name), u.CopyName()))
	case hypershift.DiesWithCluster(u.source.Plain) && len(u.draft.ClustersUsing(u.source.ID)) > 1:
		return u.ofUser(u.source.Problem(fleet.Warning, code.CopyHazard, "metadata.labels",
			"HyperShift deletes this shared Secret with the first of its clusters; "+
				"remove the label %s/safe-to-delete-with-cluster",
			hypershift.Group))
	}
	return nil
}
