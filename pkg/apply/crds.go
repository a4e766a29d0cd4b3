package apply

import (
	"context"

	"github.com/gitsync-hcp/gitsync/internal/crdsync"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// syncCRDs installs the profile's CRDs and deals with those of dropped platforms.
// Unless the pass writes, it only says what it would do.
func (r *run) syncCRDs(ctx context.Context) error {
	result, err := r.crds.Sync(ctx, r.snapshot, crdsync.Options{
		Commits:  r.scope != pass.DriftOnly,
		Drift:    r.scope != pass.CommitsOnly,
		Write:    r.writing,
		Progress: r.options.Progress,
	})
	r.problems = append(r.problems, result.Problems...)
	r.writes += result.Writes
	for _, crd := range result.Changes {
		change := plan.Change{Object: crd.ID.String(), Action: plan.Action(crd.Action), File: crd.File, Drift: crd.Drift}
		if crd.Held {
			change.Held = "error"
		}
		r.crdChanges = append(r.crdChanges, change)
	}
	return err
}
