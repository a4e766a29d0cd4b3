package diff_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestFind(t *testing.T) {
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := diff.Find(git, seen)
		for _, cluster := range d.Clusters {
			facts = append(facts, "touches "+cluster.ID.Name)
		}
		for _, id := range d.Removed {
			facts = append(facts, "removed "+id.Name)
		}
		for id, object := range d.Objects {
			if object.Differs() {
				facts = append(facts, id.Name+" differs")
			}
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "a fleet at rest is not touched"},
		{Name: "a pool touches its own cluster", Commit: plannertest.Edits{plannertest.ScaleWeb},
			Want: "prod-web differs; touches prod"},
		{Name: "a shared source touches all its users", Commit: plannertest.Edits{plannertest.EditChrony},
			Want: "chrony differs; touches prod; touches stage"},
		{Name: "an unused source touches none", Commit: plannertest.Edits{fixtures.Source("ConfigMap/new", "a", "b")},
			Want: "new differs"},
		{Name: "a hand edit is found", ByHand: plannertest.Edits{plannertest.ScaleWeb},
			Want: "prod-web differs; touches prod"},
		{Name: "even by a pass for commits, which has to tell of it", ByHand: plannertest.Edits{plannertest.ScaleWeb},
			Scope: observed.CommitsOnly, Want: "prod-web differs; touches prod"},
		{Name: "a field that Git never set is no difference",
			ByHand: plannertest.Edits{fixtures.Set("NodePool/prod-web", "metadata.labels.team", "web")}},
		{Name: "what left Git is removed", Commit: plannertest.Edits{fixtures.Delete("NodePool/prod-db")},
			Want: "removed prod-db; touches prod"},
		{Name: "but not by a pass for drift", Commit: plannertest.Edits{fixtures.Delete("NodePool/prod-db")},
			Scope: observed.DriftOnly},
		{Name: "what gitsync never applied is not removed",
			ByHand: plannertest.Edits{fixtures.Source("ConfigMap/theirs", "a", "b")}},
		{Name: "a waiting rollout keeps its cluster in view", Want: "touches stage",
			Observe: func(seen *observed.Observed) {
				seen.Records[plannertest.ID("HostedCluster/stage")].Waiting = []state.Waiting{{ID: "abc"}}
			}},
	})
}
