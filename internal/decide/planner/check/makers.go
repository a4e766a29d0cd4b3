package check

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// The checks in this file judge a source by its makers, such as an ExternalSecret, since Git does not have its content.

// madeSource is a source that has a maker, live or in Git.
type madeSource struct {
	*draft.Object
	draft *draft.Draft
	// was holds its makers now, and is those in Git.
	was, is []*maker.Maker
	// writers holds what Git has for it.
	writers []*draft.Object
}

func madeAsNeeded(d *draft.Draft, object *draft.Object) (found draft.Findings) {
	if len(d.MakersOf(object.ID)) == 0 {
		return nil
	}
	s := madeSource{Object: object, draft: d, was: d.MakersOn(object.ID, d.Before), is: d.MakersOn(object.ID, d.InGit)}
	for _, id := range d.WritersOf(object.ID) {
		s.writers = append(s.writers, d.Object(id))
	}
	found = append(s.hasOneWriter(), s.canBeFilled()...)
	for _, id := range d.Users(object.ID) {
		user := d.Object(id)
		if user.Git == nil && d.Git.Profile.Prune.Allows(d.ClusterOf(id).ID) {
			continue // It is being retired.
		}
		for _, reference := range hypershift.References(user.Plain) {
			if reference.Kind == object.ID.Kind && reference.Name == object.ID.Name {
				found = append(found, s.serves(user, reference)...)
			}
		}
	}
	return found
}

// isNews reports whether the change writes an object for a commit's sake.
func isNews(object *draft.Object) bool {
	return !object.OutOfScope && (object.Differs() || object.Committed())
}

// hasOneWriter keeps gitsync and the controllers from a tug of war, in which an old credential would keep coming back.
func (s madeSource) hasOneWriter() (found draft.Findings) {
	d, leaving := s.draft, s.draft.Predecessors(s.ID)
	var rivals []fleet.ID
	if s.Git != nil && s.Git.Content["data"] != nil {
		rivals = append(rivals, s.ID)
	}
	isReplacedWhole := false
	for _, id := range d.MakersOf(s.ID) {
		if m := maker.Of(d.Plain(id)); m != nil && !slices.Contains(leaving, id) && !hypershift.IsBeingDeleted(d.Before(id)) {
			rivals, isReplacedWhole = append(rivals, id), isReplacedWhole || !m.Merges(s.Plain)
		}
	}
	if len(rivals) < 2 || !isReplacedWhole {
		return nil
	}
	for _, writer := range s.writers {
		found = append(found, ofObject(d, writer.ID, writer.Problem(errorIf(writer.Changes()), code.OwnedByController, "",
			"%s and %s both write the content of %s, and would undo one another; keep one of them",
			rivals[0], rivals[1], s.ID.Name))...)
	}
	return found
}

// canBeFilled finds the makers whose controller would leave the source as it is.
func (s madeSource) canBeFilled() (found draft.Findings) {
	d := s.draft
	isRemade := d.StepTo(s.ID, d.Plain).Remakes(hypershift.AnyKey)
	for _, writer := range s.writers {
		m := maker.Of(writer.Plain)
		report := func(severity fleet.Severity, format string) {
			found = append(found, ofObject(d, writer.ID, writer.Problem(severity, code.NotFilled, "", format, s.ID))...)
		}
		switch {
		case m == nil:
		case isRemade && s.Before["immutable"] == true:
			report(fleet.Error, "%s is immutable, so the controller cannot give it other content; make one under another name")
		case isRemade && writer.Before != nil && m.FetchesOnce:
			report(fleet.Warning, "this is fetched only once, so the edit reaches %s only if you delete that; "+
				"set a refreshInterval, or refreshPolicy: OnChange")
		case !d.Observed.Unknown.FieldOwners && m.Invitation(s.Plain) != nil && (!writer.Changes() || !d.MayHandOver(s.ID)):
			report(fleet.Warning, "the controller refuses to overwrite %s, which it did not make; "+
				`annotate that with sealedsecrets.bitnami.com/managed: "true", and seal it again`)
		}
	}
	return found
}

// serves checks that one reference to the source gets what it needs.
func (s madeSource) serves(user *draft.Object, reference hypershift.Reference) (found draft.Findings) {
	if len(s.writers) == 0 {
		return s.isNotRenamedAway(user, reference)
	}
	isNewUse := hypershift.NameAt(user.Before, reference.Path) != reference.Name
	// An error holds the maker for all its users only if it is the maker that changes.
	report := func(severity fleet.Severity, problemCode, format string, arguments ...any) {
		for _, writer := range s.writers {
			if isNews(writer) {
				found = append(found, ofObject(s.draft, writer.ID, writer.Problem(severity, problemCode, "", format, arguments...))...)
				return
			}
		}
		found = append(found, ofCluster(s.draft, user.ID, s.writers[0].Problem(severity, problemCode, "", format, arguments...))...)
	}
	isIntroduced := isNewUse || slices.ContainsFunc(s.writers, isNews) || len(s.draft.Predecessors(s.ID)) > 0

	for _, key := range slices.Sorted(maps.Keys(reference.Keys)) {
		if !s.willHave(key) {
			report(errorIf(isIntroduced && !reference.KeysOptional), code.MissingKey,
				"%s of %s needs the key %q, which nothing in Git gives %s; rename or add it", reference.Path, user.ID, key, s.ID)
		}
		if reference.Keys[key] != hypershift.AESKey {
			continue
		}
		regenerates := func(m *maker.Maker) bool { return m.Regenerates && m.MayWrite(key) }
		wasInUse := slices.Contains(hypershift.AESKeySecrets(user.Before), s.ID.Name) &&
			!hasEncryptedNothing(s.draft, user, tree.Map{"name": s.ID.Name})
		switch exists := s.Before != nil || len(s.was) > 0; {
		case slices.ContainsFunc(s.is, regenerates) && (isNewUse || !slices.ContainsFunc(s.was, regenerates)):
			report(fleet.Error, code.EncryptionKeyChanged, regeneratedKey, s.ID, user.ID)
		case wasInUse && s.draft.StepTo(s.ID, s.draft.Plain).Remakes(key) && (exists || s.draft.Observed.Unknown.OtherObjects):
			report(errorIf(exists), code.EncryptionKeyChanged,
				"this may overwrite the key in %s, which leaves the etcd data of %s unreadable; "+
					"make a new Secret, name that as activeKey and this one as backupKey", s.ID, user.ID)
		case slices.ContainsFunc(s.is, regenerates):
			report(fleet.Warning, code.EncryptionKeyChanged, regeneratedKey, s.ID, user.ID)
		case wasInUse && s.Git != nil && s.Before == nil && s.draft.Observed.Unknown.OtherObjects:
			report(fleet.Warning, code.EncryptionKeyChanged,
				"%s must get the very key that it has now, or the etcd data of %s is unreadable; gitsync plan --live compares them",
				s.ID, user.ID)
		}
	}
	return found
}

const regeneratedKey = "each refresh generates another key in %s, which leaves the etcd data of %s unreadable; " +
	"set refreshPolicy: CreatedOnce, or refreshInterval: \"0\""

// willHave reports whether the source may have a key once the controllers are done.
// What is missing from a source that never had a maker for that key is left to the check of references.
func (s madeSource) willHave(key string) bool {
	_, isInGit := hypershift.Value(s.draft.InGit(s.ID), key)
	if isInGit || slices.ContainsFunc(s.is, func(m *maker.Maker) bool { return m.MayWrite(key) }) {
		return true
	}
	// A first maker that names no key at all is for its controller's webhook to refuse.
	isFirst := s.Before == nil && len(s.was) == 0
	isWiped := slices.ContainsFunc(s.is, func(m *maker.Maker) bool {
		return !m.Merges(s.Plain) && (!isFirst || m.MayWrite(hypershift.AnyKey))
	})
	return !isWiped && !slices.ContainsFunc(s.was, func(m *maker.Maker) bool { return m.Writes(key) })
}

// isNotRenamedAway finds the maker that has taken another target while a cluster goes on naming this one.
func (s madeSource) isNotRenamedAway(user *draft.Object, reference hypershift.Reference) (found draft.Findings) {
	d := s.draft
	if d.Git.Profile.IsExternal(s.ID) || d.Git.Has(s.ID) {
		return nil
	}
	for _, id := range d.MakersOf(s.ID) {
		renamed := d.Object(id)
		if renamed.Git == nil {
			renamed = renamedFrom(d, renamed)
		}
		if renamed == nil || !renamed.Changes() {
			continue
		}
		problem := renamed.Problem(fleet.Error, code.ReferenceMissing, maker.Of(d.Before(id)).TargetPath,
			"nothing would make %s any more, which %s of %s still names; name the new one there too, or keep the old name",
			s.ID, reference.Path, user.ID)
		found = append(found, draft.Finding{Problem: problem, Clusters: draft.IDs(d.ClustersUsing(id)), Refuses: renamed.ID})
	}
	return found
}

// renamedFrom returns the new maker that seems to be a removed one under another name: nobody uses what it makes.
func renamedFrom(d *draft.Draft, removed *draft.Object) *draft.Object {
	if d.Git.Has(removed.ID) || !removed.Managed() {
		return nil
	}
	for _, object := range d.InWritingOrder() {
		isAlike := object.ID.Kind == removed.ID.Kind && object.ID.Namespace == removed.ID.Namespace
		if isAlike && object.Before == nil && object.Git != nil && len(d.Users(object.ID)) == 0 {
			return object
		}
	}
	return nil
}

// templateStays finds the edit of a template that a live maker reads. Its controller does not watch that, so the edit
// would arrive with some later refresh, which no gate can wait for.
func templateStays(d *draft.Draft, template *draft.Object) (found draft.Findings) {
	if template.Before == nil || !isNews(template) || tree.Equal(template.Before["data"], template.Plain["data"]) {
		return nil
	}
	for _, id := range d.Index().Readers(template.ID) {
		reader := d.Observed.Objects[id]
		target, _ := reader.Provides()
		if !slices.Contains(reader.Templates(), template.ID) || !d.IsNamedLive(target) {
			continue
		}
		found = append(found, ofObject(d, template.ID, template.Problem(errorIf(mustNotChangeUnseen(d, target)),
			code.NotFilled, "data", "this changes %s at some later refresh of %s, past the gates; "+
				"put the new template under a new name, and name that there", target, id))...)
	}
	return found
}

// mustNotChangeUnseen reports whether other content in a source would roll nodes, or be another etcd key.
func mustNotChangeUnseen(d *draft.Draft, source fleet.ID) bool {
	for user := range d.Index().Users(source) {
		for _, reference := range hypershift.References(d.Before(user)) {
			isCostly := user.IsPool() || reference.Path == hypershift.SSHKeyPath ||
				reference.Keys[hypershift.AESKeyKey] == hypershift.AESKey
			if isCostly && reference.Kind == source.Kind && reference.Name == source.Name {
				return true
			}
		}
	}
	return false
}
