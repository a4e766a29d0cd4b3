package controller

import (
	"context"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/controller/pass"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/delivery/preflight"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Try asks the registries and the API server.
func (s *server) Try(ctx context.Context, a *Attempt, planned *work.Work) {
	s.tryPullSecrets(ctx, a, planned)
	s.tryRollouts(ctx, a, planned)
}

// tryPullSecrets vetoes each new pull secret that its registry refuses, or has yet to answer for.
func (s *server) tryPullSecrets(ctx context.Context, a *Attempt, planned *work.Work) {
	for i, answer := range s.registries.ask(ctx, planned.Preflights) {
		request := planned.Preflights[i]
		if answer == nil {
			a.veto(request.Secret.ID, request.Secret.Problem(fleet.Warning, code.NotYetApplied, "",
				"the new pull secret is written once its registries have answered, or have had a minute to"))
			continue
		}
		switch detail := answer.detail; answer.verdict {
		case preflight.Refused:
			a.refuse(request.Secret, code.PullSecretRefused, "",
				"the new pull secret is not written, and the old one stays: "+detail+"; correct the credential")
		case preflight.Inconclusive:
			a.Pass.Note(0, request.Secret.Problem(fleet.Warning, code.RegistryUnreachable, "",
				"the new pull secret is written untested: "+detail+
					"; check it by hand, or set inPlace.preflight to false"))
		case preflight.Unverified:
			warning := request.Secret.Problem(fleet.Warning, code.PullSecretUnverified, "",
				"the new pull secret is written unverified: "+detail+
					"; check it by hand before you revoke the old one")
			a.Pass.Note(0, draft.Findings{{Problem: warning}}.Waived(a.Pass.Git.Profile.Waivers).Problems()...)
		}
	}
}

// tryRollouts asks the server about every write of a cluster that is to roll, and vetoes those that it refuses.
// So no rollout is left half-made, or takes a slot in vain.
func (s *server) tryRollouts(ctx context.Context, a *Attempt, planned *work.Work) {
	pass.Each(workers, a.Pass.Trials(planned), func(trial pass.Trial) {
		if problem, vetoed := trial.Veto(s.Writer.Try(ctx, trial.Request)); vetoed {
			a.veto(trial.ID, problem)
		}
	})
}
