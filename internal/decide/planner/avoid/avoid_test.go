package avoid_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestRollouts(t *testing.T) {
	own, rename := plannertest.OwnStagePullSecret, plannertest.RenameStagePullSecret
	newKey := fixtures.Source("Secret/prod-ssh", "id_rsa.pub",
		fixtures.SSHKey()+"ssh-ed25519 FAKEPUBLICKEYONE ops@example.com")
	askForRollout := fixtures.Set("HostedCluster/stage", "metadata.annotations", "{gitsync.hcp/delivery: rollout}")
	renameWithAgent := append(plannertest.Edits{plannertest.EnableAgent}, rename...)
	external := fixtures.Add(
		"{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {namespace: clusters, name: old}}")
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		d := avoid.Rollouts(diff.Find(git, seen))
		for _, cluster := range d.Clusters {
			for _, alias := range cluster.Aliases {
				facts = append(facts, alias.Git+" lives in "+alias.Live)
				live, inGit := d.Target(alias.LiveSource(cluster.ID)), d.Plain(alias.GitSource(cluster.ID))
				if !tree.Equal(live["data"], inGit["data"]) {
					facts = append(facts, "with stale content")
				}
			}
			for _, withheld := range cluster.Withheld {
				facts = append(facts, "withholds "+withheld.Source)
			}
			for path := range cluster.Hints {
				facts = append(facts, "hint at "+path)
			}
			for _, pool := range cluster.Pools {
				if pool.Rolls(d.PoolOn(pool, d.Target)) {
					facts = append(facts, cluster.ID.Name+" rolls")
				}
			}
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "a renamed pull secret keeps its live name where the syncer runs", Applied: own, Commit: rename,
			Observe: plannertest.StageSyncer(observed.Present), Want: "new lives in old"},
		{Name: "without the syncer it rolls", Applied: own, Commit: rename,
			Observe: plannertest.StageSyncer(observed.Absent), Want: "stage rolls; hint at spec.pullSecret.name"},
		{Name: "the agent does as well as the syncer", Applied: own,
			Commit: append(plannertest.Edits{plannertest.EnableAgent}, rename...),
			Want:   "new lives in old"},
		{Name: "someone else's Secret is never rewritten", Applied: own,
			Commit:  append(plannertest.Edits{plannertest.EnableAgent}, rename...),
			Observe: plannertest.Unmanaged("Secret/old"), Want: "stage rolls; hint at spec.pullSecret.name"},
		{Name: "nor is one that a controller has taken over", Applied: own, Commit: renameWithAgent,
			ByHand: plannertest.Edits{plannertest.ControlledBy("Secret/old", plannertest.ExternalSecret)},
			Want:   "stage rolls; hint at spec.pullSecret.name"},
		{Name: "nor one that has only copied the label", Applied: own, Commit: renameWithAgent,
			Observe: func(seen *observed.Observed) {
				id := plannertest.ID("Secret/old")
				seen.Objects[id] = fleet.NewObject(tree.Without(seen.Objects[id].Content, "metadata", "managedFields"))
				plannertest.SetEntry(seen, id, state.Entry{})
			},
			Want: "stage rolls; hint at spec.pullSecret.name"},
		{Name: "nor one that an ExternalSecret is about to fill", Applied: own,
			Commit: append(plannertest.Edits{external}, renameWithAgent...),
			Want:   "stage rolls; hint at spec.pullSecret.name"},
		{Name: "nor one that it has filled until now", Applied: append(plannertest.Edits{external}, own...),
			Commit: append(plannertest.Edits{fixtures.Delete("ExternalSecret/old")}, renameWithAgent...),
			Want:   "stage rolls; hint at spec.pullSecret.name"},
		{Name: "a HostedCluster as the owner is no obstacle", Applied: own, Commit: renameWithAgent,
			ByHand: plannertest.Edits{plannertest.ControlledBy("Secret/old", plannertest.StageCluster)},
			Want:   "new lives in old"},
		{Name: "a cluster can ask for the rollout", Applied: own, Commit: append(plannertest.Edits{askForRollout},
			rename...),
			Observe: plannertest.StageSyncer(observed.Present), Want: "stage rolls; hint at spec.pullSecret.name"},
		{Name: "the agent delivers an added SSH key", Commit: plannertest.Edits{plannertest.EnableAgent, newKey},
			Want: "withholds prod-ssh"},
		{Name: "without the agent the key rolls", Commit: plannertest.Edits{newKey},
			Want: "prod rolls; hint at spec.sshKey.name"},
	})
}
