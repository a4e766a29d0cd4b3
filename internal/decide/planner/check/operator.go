package check

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// The checks in this file depend on the release of the operator.

func knownOperator(d *draft.Draft) (found draft.Findings) {
	seen := d.Observed
	report := func(severity fleet.Severity, message string) {
		found.Add(fleet.Problem{
			Severity: severity, Code: code.OperatorVersion, Path: "operator.version", Message: message,
		})
	}
	for _, warning := range slices.Compact([]string{seen.Rules.Warning, seen.Upgrade.To.Warning}) {
		if warning != "" {
			report(fleet.Warning, warning)
		}
	}
	if seen.Upgrade.To.IsKnown() && seen.Upgrade.From.IsPresumed() {
		report(fleet.Error, "nothing tells which release the upgrade starts from; "+
			"set operator.version in the profile, or plan against a cluster whose operator runs")
	}
	return found
}

// acceptedByOperator finds what only an older operator stalls on.
func acceptedByOperator(d *draft.Draft, pool *draft.Pool) draft.Findings {
	rules, object := d.Observed.Rules, d.Object(pool.ID)
	refusals := rules.Refusals(draft.ModelOf(pool, d.Plain))
	if len(refusals) == 0 {
		return nil
	}
	known := rules.Refusals(draft.ModelOf(pool, d.Before))
	var problems fleet.Problems
	for _, refusal := range refusals {
		// A mere possibility is worth a word only when a change brings it in.
		if isNew := !slices.Contains(known, refusal); isNew || refusal.Certain {
			severity := errorIf(isNew && refusal.Certain)
			problems = append(problems,
				object.Problem(severity, code.InvalidPoolSpec, refusal.Path, "%s", refusal.Message))
		}
	}
	return ofCluster(d, pool.ID, problems...)
}
