package split_test

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/scope"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestHalves(t *testing.T) {
	pause := func(until string) fixtures.Edit { return fixtures.Set("NodePool/prod-web", "spec.pausedUntil", until) }
	resizeStage := fixtures.Set("NodePool/stage-web", "spec.platform.aws.instanceType", "m6i.xlarge")
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := scope.Narrow(avoid.Rollouts(diff.Find(git, seen)))
		result := split.Halves(d, nil)
		for id, object := range d.Objects {
			if !tree.Equal(result.Immediate(d)(id), object.Before) {
				facts = append(facts, "writes "+id.Name)
			}
		}
		for _, unit := range result.Units {
			names := []string{"gates"}
			for _, pool := range unit.Gated {
				names = append(names, pool.ID.Name)
			}
			facts = append(facts, strings.Join(names, " "))
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "scaling is immediate", Commit: plannertest.Edits{plannertest.ScaleWeb}, Want: "writes prod-web"},
		{Name: "a new instance type waits", Commit: plannertest.Edits{plannertest.ResizeWeb}, Want: "gates prod-web"},
		{Name: "one object can have both halves", Commit: plannertest.Edits{plannertest.ScaleWeb,
			plannertest.ResizeWeb},
			Want: "writes prod-web; gates prod-web"},
		{Name: "unrelated pools roll apart", Commit: plannertest.Edits{plannertest.ResizeWeb, resizeStage},
			Want: "gates prod-web; gates stage-web"},
		{Name: "a shared source ties pools together", Commit: plannertest.Edits{plannertest.EditChrony, resizeStage},
			Want: "gates prod-batch prod-web stage-web"},
		{Name: "undoing a hand edit rolls too", ByHand: plannertest.Edits{plannertest.ResizeWeb},
			Want: "gates prod-web"},
		{Name: "a pool that Git pauses for good takes any edit", Applied: plannertest.Edits{pause("'true'")},
			Commit: plannertest.Edits{plannertest.ResizeWeb},
			Want:   "writes prod-web"},
		{Name: "a pause by hand opens no gate", ByHand: plannertest.Edits{pause("'true'")},
			Commit: plannertest.Edits{plannertest.ResizeWeb},
			Want:   "gates prod-web"},
		{Name: "ending a pause that held changes is a rollout", Applied: plannertest.Edits{pause("'true'")},
			Commit: plannertest.Edits{pause("null")},
			Want:   "gates prod-web", Observe: func(seen *observed.Observed) {
				seen.Records[plannertest.ID("HostedCluster/prod")].Pools["prod-web"].Built = "earlier inputs"
			}},
	})
}
