package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/check"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/prune"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/reach"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/scope"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestDecide(t *testing.T) {
	own, rename := plannertest.OwnStagePullSecret, plannertest.RenameStagePullSecret
	plannertest.Run(t, func(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
		decision := planner.Decide(git, seen)
		for _, kind := range decision.Needs.Schemas {
			facts = append(facts, "needs the schema of "+kind)
		}
		for _, id := range decision.Needs.Sources {
			facts = append(facts, "needs "+id.Name)
		}
		for _, id := range decision.Needs.Syncers {
			facts = append(facts, "asks "+id.Name)
		}
		for _, next := range decision.Rollouts {
			facts = append(facts, []string{"commit", "drift", "adoption"}[next.Cause]+": "+string(next.When))
		}
		return facts
	}, []plannertest.Scenario{
		{Name: "a commit's rollout starts", Commit: plannertest.Edits{plannertest.ResizeWeb}, Want: "commit: now"},
		{Name: "undoing a hand edit asks first", ByHand: plannertest.Edits{plannertest.ResizeWeb},
			Want: "drift: approval"},
		{Name: "so does adopting a pool that differs", ByHand: plannertest.Edits{plannertest.ResizeWeb},
			Observe: plannertest.Unmanaged("NodePool/prod-web"), Want: "adoption: approval"},
		{Name: "a missing schema is asked for before all else", Commit: plannertest.Edits{plannertest.ResizeWeb},
			Observe: func(seen *observed.Observed) { seen.Schemas = nil }, Want: "needs the schema of NodePool"},
		{Name: "a missing source is asked for", Commit: plannertest.Edits{plannertest.BreakWeb},
			Want: "needs typo; commit: blocked"},
		{Name: "a rename waits for word of the syncer", Applied: own, Commit: rename,
			Want: "needs new; asks stage; commit: blocked"},
		{Name: "a silent cluster is not asked twice", Applied: own, Commit: rename,
			Observe: plannertest.StageSyncer(observed.NoAnswer), Want: "needs new; commit: blocked"},
	})
}

func TestAnApprovalCoversOneChange(t *testing.T) {
	decide := func(approval string, edits ...fixtures.Edit) planner.Rollout {
		git,
			seen := plannertest.Scenario{Applied: plannertest.Edits{fixtures.Profile("rollouts: {approval: required}")}, Commit: edits}.Build()
		seen.Approvals = map[fleet.ID][]string{plannertest.ID("HostedCluster/prod"): {approval}}
		return planner.Decide(git, seen).Rollouts[0]
	}
	id := decide("", plannertest.ResizeWeb).ID
	if same := decide(id, plannertest.ResizeWeb, plannertest.ScaleWeb); !same.Starts() {
		t.Errorf("scaling the pool voided the approval: %s", same.Message)
	}
	other := decide(id, fixtures.Set("NodePool/prod-web", "spec.platform.aws.instanceType", "m6i.metal"))
	if other.Starts() {
		t.Error("the approval admitted another instance type")
	}
}

// contentOf prints all that a draft holds. JSON cannot take the maps that are keyed by ID, or the functions.
func contentOf(d *draft.Draft) string {
	var lines []string
	add := func(values ...any) { lines = append(lines, tree.JSON(values)) }
	for id, object := range d.Objects {
		add(id, object.Before, object.Plain, object.Target, object.Declared, object.Config, object.Entry, d.Users(id),
			object.DeclaredDigest, object.Postponed, object.Drifted, object.OutOfScope, object.SharedNamespace)
	}
	slices.Sort(lines)
	return fmt.Sprintf("%s %+v %v %v %v", lines, d.KeptFields, d.Removed, d.AliasConflicts, clustersOf(d))
}

func clustersOf(d *draft.Draft) (lines []string) {
	for _, cluster := range d.Clusters {
		lines = append(lines, fmt.Sprint(*cluster))
		for _, pool := range cluster.Pools {
			lines = append(lines, fmt.Sprint(*pool))
		}
	}
	return lines
}

func inputOf(git *fleet.Snapshot, seen *observed.Observed) string {
	lines := []string{fmt.Sprint(*seen), tree.JSON(git.Profile), tree.JSON(git.Problems)}
	for _, objects := range []map[fleet.ID]*fleet.Object{git.Objects, seen.Objects} {
		for _, object := range objects {
			lines = append(lines, tree.JSON([]any{object.Content, object.References()}))
		}
	}
	for _, record := range seen.Records {
		lines = append(lines, tree.JSON(record))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestNoStageEditsItsInput(t *testing.T) {
	git, seen := plannertest.Scenario{
		Applied: plannertest.OwnStagePullSecret,
		ByHand:  plannertest.Edits{fixtures.Set("ConfigMap/prod-trust", "data.extra", "x")},
		Commit: append(plannertest.Edits{
			plannertest.EnableAgent, plannertest.EditChrony, plannertest.ScaleWeb, plannertest.ResizeWeb,
			fixtures.Source("Secret/prod-ssh", "id_rsa.pub",
				fixtures.SSHKey()+"ssh-ed25519 FAKEPUBLICKEYONE ops@example.com"),
			fixtures.Delete("ConfigMap/mirrors"), fixtures.Set("NodePool/prod-batch", "spec.config",
				"[{name: chrony}]"),
		}, plannertest.RenameStagePullSecret...),
	}.Build()
	input, d := inputOf(git, seen), draft.New(git, seen)
	run := func(name string, stage func()) {
		given, before := d, contentOf(d)
		stage()
		if contentOf(given) != before || inputOf(git, seen) != input {
			t.Fatalf("%s edited its input", name)
		}
	}
	run("diff", func() { d = diff.Find(git, seen) })
	run("avoid", func() { d = avoid.Rollouts(d) })
	run("scope", func() { d = scope.Narrow(d) })
	run("check", func() { check.Run(d) })
	run("prune", func() { prune.Find(d, nil, nil) })
	run("split", func() { split.Halves(d, nil) })
	run("reach", func() { reach.ForPools(d, d.Clusters[0].Pools, split.Halves(d, nil).Targets) })
	var decision *planner.Decision
	run("Decide", func() { decision = planner.Decide(git, seen) })
	d = decision.Draft
	run("work", func() { work.For(decision) })

	avoids := len(d.KeptFields) > 0 && len(d.Clusters[1].Aliases) > 0
	if !avoids || len(decision.Rollouts) == 0 || len(decision.Prune.Deletions) == 0 {
		t.Error("the scenario must have a kept field, an alias, a rollout and a deletion")
	}
}
