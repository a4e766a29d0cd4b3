package reach_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/planner/reach"
	"github.com/gitsync-hcp/gitsync/internal/planner/scope"
	"github.com/gitsync-hcp/gitsync/internal/planner/split"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestForPools(t *testing.T) {
	own, rotate := plannertest.OwnStagePullSecret, fixtures.PullSecret("old", "two")
	extents := map[reach.Extent]string{
		reach.NewNodes: "new nodes", reach.AllNodes: "all nodes", reach.NewNodesOnly: "not the running nodes",
	}
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := scope.Narrow(avoid.Rollouts(diff.Find(git, seen)))
		for _, cluster := range d.Clusters {
			forecast := reach.ForPools(d, cluster.Pools, split.Halves(d, nil).Targets)
			for pool, rotations := range forecast.Rotations {
				facts = append(facts, pool.Name+": "+extents[rotations[0].Extent])
			}
			for _, finding := range forecast.Findings {
				facts = append(facts, finding.Code)
			}
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "the syncer reaches running nodes", Applied: own, Commit: plannertest.Edits{rotate},
			Observe: plannertest.StageSyncer(observed.Present), Want: "stage-web: all nodes"},
		{Name: "a syncer that is not known to run does not", Applied: own, Commit: plannertest.Edits{rotate},
			Want: "stage-web: not the running nodes; NotDeliveredToNodes"},
		{Name: "a pool that rolls anyway needs neither", Applied: own, Commit: plannertest.Edits{rotate,
			plannertest.EditChrony},
			Want: "stage-web: new nodes"},
		{Name: "the agent reaches all but an InPlace pool", Applied: own,
			Commit: plannertest.Edits{plannertest.EnableAgent, fixtures.PullSecret("pull-secret", "two")},
			Want:   "prod-web: all nodes; prod-batch: all nodes; prod-db: not the running nodes; NotDeliveredToNodes"},
	})
}
