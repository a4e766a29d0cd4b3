package work_test

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestFor(t *testing.T) {
	required := fixtures.Profile("rollouts: {approval: required}")
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		todo := work.For(planner.Decide(git, seen))
		for _, write := range todo.Writes {
			size := tree.String(write.Config, "spec", "platform", "aws", "instanceType")
			facts = append(facts, strings.TrimSpace("writes "+write.ID.Name+" "+size))
			for _, claim := range write.Claims {
				facts = append(facts, "claims "+claim.String())
			}
			if write.Entry.Declared == state.PartlyApplied {
				facts = append(facts, "in part")
			}
		}
		for _, started := range todo.Rollouts {
			for _, write := range started.Writes {
				facts = append(facts, "rolls out "+write.ID.Name)
			}
			for _, pool := range started.Pools {
				if pool.NeedsPause {
					facts = append(facts, "pauses "+pool.ID.Name)
				}
			}
		}
		for _, deletion := range todo.Deletes {
			facts = append(facts, "deletes "+deletion.ID.Name)
		}
		for id, outcome := range todo.Clusters {
			for _, waiting := range outcome.Waiting {
				facts = append(facts, id.Name+" waits: "+waiting.For)
			}
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "a fleet at rest needs nothing"},
		{Name: "an admitted rollout is one write", Commit: plannertest.Edits{plannertest.ScaleWeb,
			plannertest.ResizeWeb}, Want: "rolls out prod-web"},
		{Name: "while it waits, only the harmless half is written", Commit: plannertest.Edits{required,
			plannertest.ScaleWeb, plannertest.ResizeWeb},
			Want: "writes prod-web m6i.large; in part; prod waits: approval"},
		{Name: "a pool that two writes move is paused", Commit: plannertest.Edits{plannertest.EditChrony,
			plannertest.ResizeWeb},
			Want: "rolls out chrony; rolls out prod-web; pauses prod-web"},
		{Name: "a held cluster gets no write", Commit: plannertest.Edits{plannertest.ScaleWeb},
			ByHand: plannertest.Edits{plannertest.SuspendProd}},
		{Name: "an adopted object is written, to own its fields", Observe: plannertest.Unmanaged("ConfigMap/chrony"),
			Want: "writes chrony"},
		{Name: "a foreign key of a source is claimed", ByHand: plannertest.Edits{fixtures.Set("ConfigMap/prod-trust",
			"data.extra", "x")},
			Want: "writes prod-trust; claims data[extra]"},
		{Name: "a field of gitsync's own needs no claim", Want: "writes prod-web m6i.large",
			Applied: plannertest.Edits{fixtures.Set("NodePool/prod-web", "metadata.labels.team", "web")},
			Commit:  plannertest.Edits{fixtures.Set("NodePool/prod-web", "metadata.labels", "null")}},
		{Name: "only a deletion that is not held is made", Want: "deletes stage-web", Commit: plannertest.Edits{
			fixtures.Profile("prune: {allow: [HostedCluster/clusters/stage]}"),
			fixtures.Delete("HostedCluster/stage"), fixtures.Delete("NodePool/stage-web"),
		}},
	})
}
