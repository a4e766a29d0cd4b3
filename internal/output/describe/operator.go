package describe

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/upgrade"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan/format"
)

func describeOperator(seen *observed.Observed) format.Operator {
	if seen.Upgrade.To.IsKnown() {
		from := seen.Upgrade.From
		return format.Operator{Rules: from.Name(), Basis: string(from.Basis), UpgradeTo: seen.Upgrade.To.Name()}
	}
	return format.Operator{Rules: seen.Rules.Name(), Basis: string(seen.Rules.Basis)}
}

// addDissent takes the certainty from a verdict that another release of the operator would reverse.
func addDissent(p *format.Pool, d *draft.Draft, pool *draft.Pool, states ...draft.PoolState) {
	for _, next := range states {
		if !d.Observed.Rules.IsPresumed() || !pool.HasNodes || next.Standstill != "" || pool.IsUntouchedIn(next) {
			continue
		}
		releases, rollThere := d.Observed.Rules.Dissent(pool.Current.Pool, next.Pool)
		if releases == "" {
			continue
		}
		verb := "does not roll"
		if rollThere {
			verb = "rolls"
		}
		p.Certain, p.Reasons = false, append(p.Reasons, format.Reason{
			Code: code.DependsOnOperator, Object: pool.ID.String(), Path: "spec",
			Message: fmt.Sprintf("on HyperShift %s this %s the pool; set operator.version in the profile", releases, verb),
		})
		return
	}
}

// withUpgrade adds to a plan's pools what replacing the operator does to them.
func withUpgrade(pools []format.Pool, concerned []upgrade.Pool) []format.Pool {
	if len(concerned) == 0 {
		return pools
	}
	indexOf := map[fleet.ID]int{}
	for i, pool := range pools {
		indexOf[fleet.NewID(hypershift.NodePool, pool.Namespace, pool.Name)] = i
	}
	for _, pool := range concerned {
		i, isListed := indexOf[pool.ID]
		if !isListed {
			i, pools = len(pools), append(pools, unchangedPool(pool.Pool, pool.Nodes))
		}
		if pools[i].Action != format.Delete {
			addUpgrade(&pools[i], pool)
		}
	}
	slices.SortFunc(pools, func(a, b format.Pool) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name))
	})
	return pools
}

func addUpgrade(p *format.Pool, pool upgrade.Pool) {
	isCertain := false
	for _, cause := range pool.Causes {
		reason := format.Reason{
			Code: code.OperatorUpgraded, Object: fleet.NewID(cause.Kind, pool.ID.Namespace, cause.Name).String(),
			Path: cause.Path, Message: "with the other operator, " + cause.Message,
		}
		if cause.Doubt != "" {
			reason.Message += "; " + cause.Doubt
		}
		p.Reasons, isCertain = append(p.Reasons, reason), isCertain || cause.Doubt == ""
	}
	switch {
	case p.Action.Rolls():
		p.Certain = p.Certain || isCertain
	case pool.Current.Standstill != "":
		p.Held = string(pool.Current.Standstill)
	default:
		p.StockRollout, p.Certain, p.When = true, isCertain, format.OperatorUpgrade
		setRolling(p, pool.Current.NodePool)
	}
}
