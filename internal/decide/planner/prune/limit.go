package prune

import (
	"fmt"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// sourcesPerCluster is how many deletions the consent to delete one cluster adds to the limit.
// A retired cluster takes its sources along, a pass later.
const sourcesPerCluster = 20

// limit refuses a pass that would shrink the fleet by more than anyone is likely to have meant.
func (r *Result) limit(d *draft.Draft) {
	policy := d.Git.Profile.Prune
	var unlisted []int
	for i, deletion := range r.Deletions {
		hasConsent := policy.Allows(deletion.ID) || deletion.ID.IsPool()
		isReplaced := len(d.Users(deletion.ID)) > 0
		if deletion.Hold == "" && !hasConsent && !isReplaced {
			unlisted = append(unlisted, i)
		}
	}
	if len(unlisted) <= allowance(d) {
		return
	}
	for _, i := range unlisted {
		r.Deletions[i].Hold = draft.HeldByError
	}
	r.Findings.Add(
		fleet.Problem{Severity: fleet.Error, Code: code.TooManyDeletions, Path: "prune.limit", Message: fmt.Sprintf(
			"%d objects would be deleted, so none is; restore them, or raise prune.limit above %d", len(unlisted),
			policy.Limit,
		)},
	)
}

// allowance returns how many unlisted objects may go: the limit, one for each new object,
// and some for each retired cluster.
func allowance(d *draft.Draft) int {
	allowed := d.Git.Profile.Prune.Limit
	for _, object := range d.Objects {
		if object.Before == nil && object.Target != nil {
			allowed++
		}
	}
	for _, name := range d.Git.Profile.Prune.Allow {
		if fleet.Pattern(hypershift.HostedCluster + "/*/*").Matches(name) {
			allowed += sourcesPerCluster
		}
	}
	return allowed
}
