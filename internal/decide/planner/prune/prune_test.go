package prune_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/check"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/prune"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/scope"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestFind(t *testing.T) {
	remove := fixtures.Delete
	spare, dropSpare := fixtures.Source("ConfigMap/spare", "a", "b"), remove("ConfigMap/spare")
	allowDB := fixtures.Profile("prune: {allow: [NodePool/clusters/prod-db]}")
	allowStage := fixtures.Profile("prune: {allow: [HostedCluster/clusters/stage]}")
	retireStage := plannertest.Edits{allowStage, remove("HostedCluster/stage"), remove("NodePool/stage-web")}
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := scope.Narrow(avoid.Rollouts(diff.Find(git, seen)))
		checks := check.Run(d)
		result := prune.Find(d, checks.HeldClusters, checks.HeldObjects)
		for _, deletion := range result.Deletions {
			if deletion.Hold == "" {
				facts = append(facts, "deletes "+deletion.ID.Name)
			} else {
				facts = append(facts, deletion.ID.Name+": "+string(deletion.Hold))
			}
		}
		for _, id := range result.Forget {
			facts = append(facts, "forgets "+id.Name)
		}
		for _, finding := range result.Findings {
			facts = append(facts, finding.Code)
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "an unused source is deleted", Applied: plannertest.Edits{spare}, Commit: plannertest.Edits{dropSpare},
			Want: "deletes spare"},
		{Name: "one that is gone is forgotten", Applied: plannertest.Edits{spare}, Commit: plannertest.Edits{dropSpare},
			ByHand: plannertest.Edits{dropSpare}, Want: "forgets spare"},
		{Name: "so is one that was handed over", Applied: plannertest.Edits{spare},
			Commit: plannertest.Edits{dropSpare},
			ByHand: plannertest.Edits{fixtures.Set("ConfigMap/spare", "metadata.labels", "null")},
			Want:   "forgets spare"},
		{Name: "and one that a controller has taken over", Applied: plannertest.Edits{spare},
			Commit: plannertest.Edits{dropSpare},
			ByHand: plannertest.Edits{plannertest.ControlledBy("ConfigMap/spare", plannertest.ExternalSecret)},
			Want:   "forgets spare"},
		{Name: "a source that is still named stays", Commit: plannertest.Edits{remove("ConfigMap/chrony")},
			Want: "DeletionDeferred"},
		{Name: "a source goes only after its last use", Want: "mirrors: in use",
			Commit: plannertest.Edits{remove("ConfigMap/mirrors"), fixtures.Set("NodePool/prod-batch", "spec.config",
				"[]")}},
		{Name: "a pool needs consent", Commit: plannertest.Edits{remove("NodePool/prod-db")},
			Want: "prod-db: error; DeletionNotAllowed"},
		{Name: "with consent it goes", Commit: plannertest.Edits{allowDB, remove("NodePool/prod-db")},
			Want: "deletes prod-db"},
		{Name: "unless its cluster is held", Commit: plannertest.Edits{allowDB, remove("NodePool/prod-db")},
			ByHand: plannertest.Edits{plannertest.SuspendProd}, Want: "prod-db: suspended"},
		{Name: "a cluster's pools go first", Commit: retireStage, Want: "deletes stage-web; stage: in use"},
		{Name: "and then the cluster", Applied: plannertest.Edits{remove("NodePool/stage-web")},
			Commit: retireStage[:2],
			Want:   "deletes stage"},
		{Name: "a cluster stays while Git has its pool", Commit: retireStage[:2],
			Want: "stage: error; DeletionNotAllowed"},
		{Name: "over the limit nothing goes", Applied: plannertest.Edits{spare, fixtures.Source("ConfigMap/extra",
			"a", "b")},
			Commit: plannertest.Edits{dropSpare, remove("ConfigMap/extra"), fixtures.Profile("prune: {limit: 1}")},
			Want:   "spare: error; extra: error; TooManyDeletions"},
	})
}
