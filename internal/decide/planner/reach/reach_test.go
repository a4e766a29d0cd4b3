package reach_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/reach"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/scope"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestForPools(t *testing.T) {
	own, rotate := plannertest.OwnStagePullSecret, fixtures.PullSecret("old", "two")
	upgrade := fixtures.Set("HostedCluster/stage", "spec.release.image", fixtures.Release("4.20.2"))
	on420 := append(plannertest.Edits{upgrade}, own...)
	extents := map[reach.Extent]string{
		reach.NewNodes: "new nodes", reach.AllNodes: "all nodes", reach.NewNodesOnly: "not the running nodes",
	}
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := scope.Narrow(avoid.Rollouts(diff.Find(git, seen)))
		for _, cluster := range d.Clusters {
			forecast := reach.ForPools(d, cluster.Pools, split.Halves(d, nil).Targets)
			for pool, rotations := range forecast.Rotations {
				facts = append(facts, pool.Name+": "+extents[rotations[0].Extent])
				if rotations[0].Doubt != "" {
					facts = append(facts, "in doubt")
				}
			}
			for _, finding := range forecast.Findings {
				facts = append(facts, finding.Code)
			}
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "the syncer reaches running nodes", Applied: on420, Commit: plannertest.Edits{rotate},
			Observe: plannertest.StageSyncer(observed.Present), Want: "stage-web: all nodes"},
		{Name: "before 4.20 it may not notice", Applied: own, Commit: plannertest.Edits{rotate},
			Observe: plannertest.StageSyncer(observed.Present), Want: "stage-web: all nodes; in doubt"},
		{Name: "nor until the upgrade to 4.20 is complete", Applied: on420, Commit: plannertest.Edits{rotate},
			ByHand: plannertest.Edits{fixtures.Set("HostedCluster/stage", "status.version.history",
				"[{version: 4.20.2, state: Partial}, {version: 4.19.3, state: Completed}]")},
			Observe: plannertest.StageSyncer(observed.Present), Want: "stage-web: all nodes; in doubt"},
		{Name: "a syncer that is seen to be absent does not", Applied: on420, Commit: plannertest.Edits{rotate},
			Observe: plannertest.StageSyncer(observed.Absent),
			Want:    "stage-web: not the running nodes; NotDeliveredToNodes"},
		{Name: "nor does one that is not known to run", Applied: own, Commit: plannertest.Edits{rotate},
			Want: "stage-web: not the running nodes; NotDeliveredToNodes; in doubt"},
		{Name: "a pool that rolls anyway needs neither", Applied: own, Commit: plannertest.Edits{rotate,
			plannertest.EditChrony},
			Want: "stage-web: new nodes"},
		{Name: "the agent reaches all but an InPlace pool", Applied: own,
			Commit: plannertest.Edits{plannertest.EnableAgent, fixtures.PullSecret("pull-secret", "two")},
			Want:   "prod-web: all nodes; prod-batch: all nodes; prod-db: not the running nodes; NotDeliveredToNodes"},
	})
}
