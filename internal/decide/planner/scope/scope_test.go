package scope_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/scope"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestNarrow(t *testing.T) {
	scaleDB := fixtures.Set("NodePool/prod-db", "spec.replicas", "9")
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := scope.Narrow(avoid.Rollouts(diff.Find(git, seen)))
		for id, object := range d.Objects {
			switch {
			case object.Pending() && object.Drifted:
				facts = append(facts, "corrects "+id.Name)
			case object.Pending():
				facts = append(facts, "applies "+id.Name)
			case object.Changes():
				facts = append(facts, "changes "+id.Name+" though it is not pending")
			}
		}
		for _, cluster := range d.Clusters {
			if cluster.Idle {
				facts = append(facts, cluster.ID.Name+" is idle")
			}
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "drift is told from a commit", Commit: plannertest.Edits{plannertest.ScaleWeb},
			ByHand: plannertest.Edits{scaleDB},
			Want:   "applies prod-web; corrects prod-db"},
		{Name: "a pass for commits leaves drift", Commit: plannertest.Edits{plannertest.ScaleWeb},
			ByHand: plannertest.Edits{scaleDB},
			Scope:  observed.CommitsOnly, Want: "applies prod-web"},
		{Name: "a pass for drift leaves commits", Commit: plannertest.Edits{plannertest.ScaleWeb},
			ByHand: plannertest.Edits{scaleDB},
			Scope:  observed.DriftOnly, Want: "corrects prod-db"},
		{Name: "a cluster with nothing in scope is idle", Commit: plannertest.Edits{plannertest.ScaleWeb},
			Scope: observed.DriftOnly,
			Want:  "prod is idle"},
		{Name: "adoption is not drift", Observe: plannertest.Unmanaged("NodePool/prod-db"), Want: "applies prod-db"},
		{Name: "an ignored object keeps its hand edits", ByHand: plannertest.Edits{scaleDB}, Want: "prod is idle",
			Applied: plannertest.Edits{fixtures.Profile("drift: {ignore: [{object: NodePool/clusters/prod-db}]}")}},
		{Name: "a correction that waits stays in scope", ByHand: plannertest.Edits{scaleDB},
			Scope: observed.CommitsOnly,
			Want:  "corrects prod-db", Observe: func(seen *observed.Observed) {
				seen.Records[plannertest.ID("HostedCluster/prod")].Waiting = []state.Waiting{
					{Pools: []string{"prod-db"}, Drifted: []string{"NodePool/clusters/prod-db"}},
				}
			}},
	})
}
