package check

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// The checks in this file tell of the fields whose values come from HyperShift, and not from Git.

// completions returns the fields of a HostedCluster or NodePool that are left to the defaulting webhook.
// A live object is past it. One from an older revision has had what it lacked filled in, and nothing else will be.
func completions(d *draft.Draft, member *draft.Object) []hypershift.Completion {
	switch {
	case member.Before == nil:
		return hypershift.Completions(member.Plain)
	case !d.Observed.Unknown.FieldOwners:
		return nil
	}
	earlier := hypershift.Completions(member.Before)
	return slices.DeleteFunc(hypershift.Completions(member.Plain), func(now hypershift.Completion) bool {
		return !slices.ContainsFunc(earlier, func(old hypershift.Completion) bool {
			return slices.Equal(old.Path, now.Path)
		})
	})
}

// asCompleted returns a member before and after the change, as it is if the defaulting webhook is on.
func asCompleted(d *draft.Draft, member *draft.Object) (before, plain tree.Map) {
	before = member.Before
	if d.Observed.Unknown.FieldOwners {
		before = hypershift.Complete(before, hypershift.Completions(before))
	}
	return before, hypershift.Complete(member.Plain, completions(d, member))
}

// leftToWebhook only warns, since it takes a write to learn whether the webhook is on. The server then decides.
func leftToWebhook(d *draft.Draft, member *draft.Object) draft.Findings {
	if member.Git == nil || member.OutOfScope || !member.Differs() {
		return nil
	}
	var problems fleet.Problems
	for _, completion := range completions(d, member) {
		problems = append(problems, member.Problem(fleet.Warning, code.NeedsDefaulting, completion.Path.String(),
			"this works only if HyperShift's defaulting webhook is on, which fills in %s; otherwise complete the field",
			completion.With))
	}
	return ofCluster(d, member.ID, problems...)
}

// operatorsOwn tells of the operator's notes to itself that a commit declares with another value than they have.
func operatorsOwn(d *draft.Draft, object *draft.Object) draft.Findings {
	mayBeNews := object.Committed() || d.Observed.Unknown.History
	if object.Git == nil || object.OutOfScope || !mayBeNews {
		return nil
	}
	var problems fleet.Problems
	for _, path := range hypershift.Bookkeeping(object.Git.Content) {
		if !tree.Equal(tree.Get(object.Git.Content, path...), tree.Get(object.Before, path...)) {
			problems = append(problems, object.Problem(fleet.Warning, code.FieldNotWritten, path.String(),
				"the operator keeps its own state here, so this value is never written; remove it from Git"))
		}
	}
	return ofObject(d, object.ID, problems...)
}
