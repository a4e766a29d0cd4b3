package observed

import (
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Upgrade is a change of operator. To is unknown if there is none.
type Upgrade struct{ From, To hypershift.Rules }

// RulesFor returns the rules by which to plan a revision: those of the running operator if it has reported,
// or else those that the profile or the CRDs give.
func RulesFor(profile fleet.Profile, reports []hypershift.VersionReport, crds []*fleet.CRD) hypershift.Rules {
	evidence := hypershift.Evidence{Reports: reports, Declared: profile.Operator.Version}
	if len(reports) == 0 && evidence.Declared == "" {
		// A CRD that cannot be read is reported by the plan that needs it.
		if pool, err := schema.For(hypershift.NodePool, crds, profile.CRDs.FeatureSet); err == nil {
			evidence.PoolHas = pool.HasField
		}
	}
	return evidence.Rules()
}

// OperatorBetween returns the rules for the step from one profile to the next, and the upgrade that it declares.
// The rest of such a step may land before the upgrade or after it, so the rules are those of both releases.
func OperatorBetween(
	applied, next fleet.Profile, reports []hypershift.VersionReport, crds []*fleet.CRD,
) (hypershift.Rules, Upgrade) {
	was, is := applied.Operator.Version, next.Operator.Version
	if was == "" || is == "" || was == is {
		return RulesFor(next, reports, crds), Upgrade{}
	}
	// A running operator may differ from either profile without anyone being wrong.
	// If it fits only the new one, it has been upgraded already.
	from := RulesFor(applied, reports, nil).NarrowedTo(was).NarrowedTo(is)
	upgrade := Upgrade{From: from, To: RulesFor(next, nil, nil)}
	rules := RulesFor(applied, reports, nil).Or(upgrade.To)
	rules.Warning = upgrade.To.Warning
	return rules, upgrade
}
