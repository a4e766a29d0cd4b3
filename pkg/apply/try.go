package apply

import (
	"context"
	"fmt"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/preflight"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// tryPullSecrets vetoes each new pull secret that its registry refuses.
func (r *run) tryPullSecrets(ctx context.Context, planned *work.Work) {
	var tried sync.Map
	pass.Each(workers, planned.Preflights, func(request work.Preflight) {
		if _, repeated := tried.LoadOrStore(fmt.Sprint(request), true); repeated {
			return
		}
		switch verdict, detail := r.registries.Check(ctx, request); verdict {
		case preflight.Refused:
			r.refuse(request.Secret, code.PullSecretRefused, "",
				"the new pull secret is not written, and the old one stays: "+detail+"; correct the credential")
		case preflight.Inconclusive:
			r.pass.Note(0, request.Secret.Problem(fleet.Warning, code.RegistryUnreachable, "",
				"the new pull secret is written untested: "+detail+
					"; check it by hand, or set inPlace.preflight to false"))
		case preflight.Unverified:
			warning := request.Secret.Problem(fleet.Warning, code.PullSecretUnverified, "",
				"the new pull secret is written unverified: "+detail+
					"; check it by hand before you revoke the old one")
			r.pass.Note(0, draft.Findings{{Problem: warning}}.Waived(r.pass.Git.Profile.Waivers).Problems()...)
		}
	})
}

// tryRollouts asks the server about every write of a cluster that is to roll, and vetoes those that it refuses.
// So no rollout is left half-made, or takes a slot in vain.
func (r *run) tryRollouts(ctx context.Context, planned *work.Work) {
	pass.Each(workers, r.pass.Trials(planned), func(trial pass.Trial) {
		if problem, vetoed := trial.Veto(r.writer.Try(ctx, trial.Request)); vetoed {
			r.veto(trial.ID, problem)
		}
	})
}
