package prune_test

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/avoid"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/check"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/plannertest"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/prune"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/scope"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

type edits = plannertest.Edits

var (
	remove, set      = fixtures.Delete, fixtures.Set
	spare, dropSpare = fixtures.Source("ConfigMap/spare", "a", "b"), remove("ConfigMap/spare")
	allowDB          = allow("NodePool/clusters/prod-db")
	retireStage      = edits{allow("HostedCluster/clusters/stage"), remove("HostedCluster/stage"), remove("NodePool/stage-web")}
)

func allow(object string) fixtures.Edit { return fixtures.Profile("prune: {allow: [" + object + "]}") }

// offline has the plan show where a change ends, and not its next step.
func offline(seen *observed.Observed) { seen.Unknown.StartTime = true }

func find(git *fleet.Snapshot, seen *observed.Observed) prune.Result {
	d := scope.Narrow(avoid.Rollouts(diff.Find(git, seen)))
	checks := check.Run(d)
	return prune.Find(d, checks.HeldClusters, checks.HeldObjects)
}

func outcome(git *fleet.Snapshot, seen *observed.Observed) (facts []string) {
	result := find(git, seen)
	for _, deletion := range result.Deletions {
		if deletion.Hold != "" {
			facts = append(facts, deletion.ID.Name+": "+string(deletion.Hold))
			continue
		}
		fact := "deletes " + deletion.ID.Name
		for _, successor := range deletion.Successors {
			fact += " after " + successor.Name
		}
		facts = append(facts, fact)
	}
	for _, id := range result.Forget {
		facts = append(facts, "forgets "+id.Name)
	}
	for _, finding := range result.Findings {
		facts = append(facts, finding.Code)
	}
	return facts
}

func TestFind(t *testing.T) {
	keep := func(object string) fixtures.Edit {
		return set(object, "metadata.annotations", "{helm.sh/resource-policy: keep}")
	}
	stray := func(seen *observed.Observed) {
		plannertest.SetEntry(seen, plannertest.ID("ConfigMap/spare"), state.Entry{APIVersion: "v1"})
	}
	dropMirrors := edits{remove("ConfigMap/mirrors"), set("NodePool/prod-batch", "spec.config", "[]")}
	account := fixtures.Add("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: clusters, name: robot}}")
	plannertest.Run(t, outcome, []plannertest.Scenario{
		{Name: "an unused source is deleted", Applied: edits{spare}, Commit: edits{dropSpare},
			Want: "deletes spare"},
		{Name: "one that is gone is forgotten", Applied: edits{spare}, Commit: edits{dropSpare},
			ByHand: edits{dropSpare}, Want: "forgets spare"},
		{Name: "so is one that was handed over", Applied: edits{spare},
			Commit: edits{dropSpare},
			ByHand: edits{set("ConfigMap/spare", "metadata.labels", "null")},
			Want:   "forgets spare"},
		{Name: "and one that a controller has taken over", Applied: edits{spare},
			Commit: edits{dropSpare},
			ByHand: edits{plannertest.ControlledBy("ConfigMap/spare", plannertest.ExternalSecret)},
			Want:   "forgets spare"},
		{Name: "a source that is still named stays", Commit: edits{remove("ConfigMap/chrony")},
			Want: "DeletionDeferred"},
		{Name: "a source goes only after its last use", Want: "mirrors: in use",
			Commit: edits{remove("ConfigMap/mirrors"), set("NodePool/prod-batch", "spec.config",
				"[]")}},
		{Name: "a pool needs consent", Commit: edits{remove("NodePool/prod-db")},
			Want: "prod-db: error; DeletionNotAllowed"},
		{Name: "with consent it goes", Commit: edits{allowDB, remove("NodePool/prod-db")},
			Want: "deletes prod-db"},
		{Name: "unless its cluster is held", Commit: edits{allowDB, remove("NodePool/prod-db")},
			ByHand: edits{plannertest.SuspendProd}, Want: "prod-db: suspended"},
		{Name: "a cluster's pools go first", Commit: retireStage, Want: "deletes stage-web; stage: in use"},
		{Name: "and then the cluster", Applied: edits{remove("NodePool/stage-web")},
			Commit: retireStage[:2],
			Want:   "deletes stage"},
		{Name: "a cluster stays while Git has its pool", Commit: retireStage[:2],
			Want: "stage: error; DeletionNotAllowed"},
		{Name: "over the limit nothing goes", Applied: edits{spare, fixtures.Source("ConfigMap/extra",
			"a", "b")},
			Commit: edits{dropSpare, remove("ConfigMap/extra"), fixtures.Profile("prune: {limit: 1}")},
			Want:   "spare: error; extra: error; TooManyDeletions"},
		{Name: "offline, a source goes with its last use", Commit: dropMirrors, Observe: offline, Want: "deletes mirrors"},
		{Name: "and a cluster with its pools", Commit: retireStage, Observe: offline, Want: "deletes stage-web; deletes stage"},
		{Name: "a pool outside Git goes with its cluster", Commit: retireStage, Observe: plannertest.Unmanaged("NodePool/stage-web"),
			Want: "deletes stage; DeletionCascades"},
		{Name: "consent for a cluster that stays covers no pool", Commit: edits{retireStage[0], retireStage[2]},
			Want: "stage-web: error; DeletionNotAllowed"},
		{Name: "a retired cluster's source goes after it", Applied: plannertest.OwnStagePullSecret,
			Commit: append(edits{remove("Secret/old")}, retireStage...), Want: "deletes stage-web; stage: in use; old: in use"},
		{Name: "a refused cluster keeps its source", Applied: plannertest.OwnStagePullSecret,
			Commit: append(edits{remove("Secret/old")}, retireStage[1:]...),
			Want:   "stage-web: error; stage: error; DeletionNotAllowed; DeletionDeferred"},
		{Name: "so does a refused pool, though another goes", Want: "prod-batch: error; deletes prod-db; DeletionNotAllowed; DeletionDeferred",
			Commit: edits{allowDB, remove("NodePool/prod-db"), remove("NodePool/prod-batch"), remove("ConfigMap/mirrors")}},
		{Name: "a Secret goes after its last use too", Want: "prod-ssh: in use",
			Commit: edits{remove("Secret/prod-ssh"), set("HostedCluster/prod", "spec.sshKey", "null")}},
		{Name: "a pool and a source go together", Applied: edits{spare}, Commit: edits{allowDB, remove("NodePool/prod-db"), dropSpare},
			Want: "deletes prod-db; deletes spare"},
		{Name: "a refused pool holds what may be its own, but no unused source",
			Applied: edits{spare, account, fixtures.Profile("extraKinds: [ServiceAccount]")},
			Commit:  edits{dropSpare, remove("ServiceAccount/robot"), remove("NodePool/prod-db")},
			Want:    "prod-db: error; DeletionNotAllowed; robot: error; deletes spare"},
		{Name: "a source that an alias keeps is not deleted", Applied: plannertest.OwnStagePullSecret,
			Commit: plannertest.RenameStagePullSecret, Observe: plannertest.StageSyncer(observed.Present)},
		{Name: "nor is one that only a live pool names, and that is no mistake in Git", Applied: edits{spare}, Commit: edits{dropSpare},
			ByHand: edits{set("NodePool/prod-web", "spec.config", "[{name: spare}]")}, Scope: observed.CommitsOnly},
		{Name: "another tool's mark keeps a source", Applied: edits{spare, keep("ConfigMap/spare")}, Commit: edits{dropSpare},
			Want: "DeletionDeferred"},
		{Name: "and a pool", Applied: edits{keep("NodePool/prod-db")}, Commit: edits{allowDB, remove("NodePool/prod-db")},
			Want: "prod-db: error; DeletionNotAllowed"},
		{Name: "but no other pool", Applied: edits{keep("NodePool/prod-web")}, Commit: edits{allowDB, remove("NodePool/prod-db")},
			Want: "deletes prod-db"},
		{Name: "unless their cluster goes too", Applied: edits{keep("HostedCluster/stage")}, Commit: retireStage,
			Want: "stage-web: error; stage: error; DeletionNotAllowed"},
		{Name: "a mark counts that was in Git, and never written", Applied: edits{spare}, Commit: edits{dropSpare}, Want: "DeletionDeferred",
			Observe: func(seen *observed.Observed) {
				entry := seen.Inventory.Entry(plannertest.ID("ConfigMap/spare"))
				entry.KeptBy = "helm.sh/resource-policy"
				plannertest.SetEntry(seen, plannertest.ID("ConfigMap/spare"), entry)
			}},
		{Name: "consent for what is gone is spent", Commit: edits{allow("NodePool/clusters/gone")}, Want: "SpentConsent"},
		{Name: "and so is consent that a new object would inherit", Commit: edits{allow("ConfigMap/clusters/spare"), spare}, Want: "SpentConsent"},
		{Name: "but not consent that comes ahead of the deletion", Commit: edits{allowDB}},
		{Name: "what the inventory had lost stays", Applied: edits{spare}, Commit: edits{dropSpare}, Observe: stray,
			Want: "DeletionDeferred"},
		{Name: "unless it is listed", Applied: edits{spare}, Commit: edits{dropSpare, allow("ConfigMap/clusters/spare")}, Observe: stray,
			Want: "deletes spare"},
	})
}

func TestARevisionInDoubtDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(*fleet.Snapshot)
		byHand edits
		want   string
	}{
		"a part cannot be read":         {spoil: func(git *fleet.Snapshot) { git.Unreadable = []string{"x"} }, want: "DeletionDeferred"},
		"and nothing is forgotten then": {spoil: func(git *fleet.Snapshot) { git.Unreadable = []string{"x"} }, byHand: edits{dropSpare}},
		"it is empty":                   {spoil: func(git *fleet.Snapshot) { clear(git.Objects) }, want: "EmptyRevision"},
	} {
		git, seen := plannertest.Scenario{Applied: edits{spare}, Commit: edits{dropSpare}, ByHand: c.byHand}.Build()
		c.spoil(git)
		if got := strings.Join(outcome(git, seen), "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheLimit(t *testing.T) {
	one, two := fixtures.Profile("prune: {limit: 1}"), edits{spare, fixtures.Source("ConfigMap/extra", "a", "b")}
	dropBoth := func(more ...fixtures.Edit) edits {
		return append(edits{one, dropSpare, remove("ConfigMap/extra")}, more...)
	}
	const bothGo = "deletes spare; deletes extra"
	plannertest.Run(t, outcome, []plannertest.Scenario{
		{Name: "what is listed does not count", Applied: two, Commit: dropBoth(allow("ConfigMap/clusters/extra")), Want: bothGo},
		{Name: "nor what has to wait", Applied: edits{spare}, Want: "deletes spare; mirrors: in use",
			Commit: edits{one, dropSpare, remove("ConfigMap/mirrors"), set("NodePool/prod-batch", "spec.config", "[]")}},
		{Name: "a new object makes up for one", Applied: two, Commit: dropBoth(fixtures.Source("Secret/new", "a", "b")), Want: bothGo},
		{Name: "an edited one does not", Applied: two, Commit: dropBoth(plannertest.ScaleWeb),
			Want: "spare: error; extra: error; TooManyDeletions"},
		{Name: "a retired cluster takes some along", Applied: two, Commit: dropBoth(retireStage[0]), Want: bothGo},
	})
}

func TestWhatMayBeRenamedWaitsForItsSuccessor(t *testing.T) {
	base := fixtures.Base("aws")
	copyOf := func(object, name string) fixtures.Edit {
		return fixtures.Add(tree.JSON(tree.With(base.Objects[object], name, "metadata", "name")))
	}
	renameDB := func(more ...fixtures.Edit) edits {
		return append(edits{allowDB, remove("NodePool/prod-db"), copyOf("NodePool/prod-db", "new")}, more...)
	}
	inCluster := func(name string) fixtures.Edit { return set("NodePool/new", "spec.clusterName", name) }
	replaceStage := edits{retireStage[0], retireStage[1], copyOf("HostedCluster/stage", "new"), set("HostedCluster/new", "spec.infraID", "new"),
		set("HostedCluster/new", "spec.clusterID", "null")}
	plannertest.Run(t, outcome, []plannertest.Scenario{
		{Name: "a new pool of its cluster", Commit: renameDB(), Want: "deletes prod-db after new"},
		{Name: "not one of another cluster", Commit: renameDB(inCluster("stage")), Want: "deletes prod-db"},
		{Name: "nor one of an unknown cluster", Commit: renameDB(inCluster("unknown")), Want: "deletes prod-db"},
		{Name: "but one whose cluster is mistyped", Commit: renameDB(inCluster("Prod")), Want: "prod-db: error; DeletionDeferred"},
		{Name: "a cluster in another file replaces none", Applied: edits{retireStage[2]}, Commit: replaceStage, Want: "deletes stage"},
		{Name: "the pools stay with a cluster whose successor is held", Want: "stage: error; stage-web: error; DeletionDeferred",
			Commit: edits{copyOf("HostedCluster/stage", "new"), retireStage[0], retireStage[1], retireStage[2]},
			Observe: func(seen *observed.Observed) {
				entry := seen.Inventory.Entry(plannertest.ID("HostedCluster/stage"))
				entry.File = fixtures.File("HostedCluster/new")
				plannertest.SetEntry(seen, plannertest.ID("HostedCluster/stage"), entry)
			}},
		{Name: "a cluster in its file does", Applied: edits{retireStage[2]}, Commit: replaceStage, Want: "deletes stage after new",
			Observe: func(seen *observed.Observed) {
				entry := seen.Inventory.Entry(plannertest.ID("HostedCluster/stage"))
				entry.File = fixtures.File("HostedCluster/new")
				plannertest.SetEntry(seen, plannertest.ID("HostedCluster/stage"), entry)
			}},
		{Name: "a new source that nothing names", Applied: edits{spare},
			Commit: edits{dropSpare, fixtures.Source("ConfigMap/new", "a", "b")}, Want: "deletes spare after new"},
		{Name: "not one that a pool names", Applied: edits{spare}, Want: "deletes spare",
			Commit: edits{dropSpare, copyOf("ConfigMap/kubelet", "new"), set("NodePool/prod-web", "spec.config", "[{name: new}]")}},
		{Name: "one that is broken holds it", Applied: edits{spare}, Want: "spare: error; DeletionDeferred",
			Commit: edits{dropSpare, fixtures.Source("ConfigMap/new"), set("ConfigMap/new", "data", "[broken]")}},
		{Name: "a deletion that is held hides no other", Applied: edits{spare}, Want: "mirrors: in use; deletes spare after new",
			Commit: edits{
				dropSpare, fixtures.Source("ConfigMap/new", "a", "b"),
				remove("ConfigMap/mirrors"), set("NodePool/prod-batch", "spec.config", "[]"),
			}},
	})
}

func TestANamespaceGoesOnlyIfListedAndEmpty(t *testing.T) {
	namespace := func(name string) fixtures.Edit {
		return fixtures.Add("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
	}
	drop := func(name string) fixtures.Edit { return fixtures.Edit{Op: "delete", Kind: "Namespace", Name: name} }
	inOld := fixtures.Add("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: old, name: a}}")
	plannertest.Run(t, outcome, []plannertest.Scenario{
		{Name: "unlisted", Applied: edits{namespace("old")}, Commit: edits{drop("old")}, Want: "DeletionDeferred"},
		{Name: "listed", Applied: edits{namespace("old")}, Commit: edits{drop("old"), allow("Namespace/old")}, Want: "deletes old"},
		{Name: "Git has something in it", Applied: edits{namespace("old"), inOld}, Commit: edits{drop("old"), allow("Namespace/old")},
			Want: "DeletionDeferred"},
	})
}

func TestTheFirstThatNeedsAnObjectIsNamed(t *testing.T) {
	for want, scenario := range map[string]plannertest.Scenario{
		"NodePool/clusters/prod-batch needs it": {Commit: edits{remove("ConfigMap/chrony")}},
		"ConfigMap/clusters/chrony needs it": {
			Applied: edits{fixtures.Add("{apiVersion: v1, kind: Namespace, metadata: {name: clusters}}")},
			Commit:  edits{{Op: "delete", Kind: "Namespace", Name: "clusters"}, allow("Namespace/clusters")},
		},
	} {
		git, seen := scenario.Build()
		for range 20 { // The order of a map could give the right answer by chance.
			if got := find(git, seen).Findings; len(got) != 1 || !strings.Contains(got[0].Message, want) {
				t.Fatalf("got %v, want %q", got, want)
			}
		}
	}
}

func fetched(name, target, key string) fixtures.Edit {
	return fixtures.Add("{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {namespace: clusters, name: " + name +
		"}, spec: {target: {name: " + target + "}, data: [{secretKey: " + key + ", remoteRef: {key: remote}}]}}")
}

func TestMakers(t *testing.T) {
	ssh, dropSSH := fetched("ssh", "prod-ssh", "id_rsa.pub"), remove("ExternalSecret/ssh")
	made := edits{remove("Secret/prod-ssh"), ssh}
	templated := edits{
		spare, fetched("idle", "unused", "key"),
		set("ExternalSecret/idle", "spec.target.template.templateFrom", "[{configMap: {name: spare, items: [{key: a}]}}]"),
	}
	plannertest.Run(t, outcome, []plannertest.Scenario{
		{Name: "a maker takes a source over", Commit: made, Want: "forgets prod-ssh"},
		{Name: "a maker stays while its source is named", Applied: made, Commit: edits{dropSSH}, Want: "DeletionDeferred"},
		{Name: "it goes once another makes that", Applied: made, Commit: edits{dropSSH, fetched("next", "prod-ssh", "id_rsa.pub")},
			Want: "deletes ssh after next"},
		{Name: "a template stays while a maker reads it", Applied: templated, Commit: edits{dropSpare}, Want: "DeletionDeferred"},
		{Name: "it goes after a maker that goes", Applied: templated, Commit: edits{dropSpare, remove("ExternalSecret/idle")},
			Want: "spare: in use; deletes idle"},
		{Name: "and after one that stops reading it", Applied: templated,
			Commit: edits{dropSpare, set("ExternalSecret/idle", "spec.target.template", "null")}, Want: "spare: in use"},
	})
}

func TestAFormerEtcdKeyStaysUntilTheOperatorIsDoneWithIt(t *testing.T) {
	aesKey := func(name string) fixtures.Edit {
		return fixtures.Source("Secret/"+name, "key", strings.Repeat(name[:1], 32))
	}
	encrypts := func(cluster, key string) fixtures.Edit {
		return set("HostedCluster/"+cluster, "spec.secretEncryption", "{type: aescbc, aescbc: {activeKey: {name: "+key+"}}}")
	}
	reports := func(key string) edits {
		return edits{set("HostedCluster/stage", "status.secretEncryption.activeKey.aescbc.secret.name", key)}
	}
	keyOf := func(cluster string) func(*observed.Observed) {
		return func(seen *observed.Observed) {
			entry := seen.Inventory.Entry(plannertest.ID("Secret/former"))
			entry.EtcdKeyOf = cluster
			plannertest.SetEntry(seen, plannertest.ID("Secret/former"), entry)
		}
	}
	rotated, drop := edits{aesKey("former"), aesKey("active"), encrypts("stage", "active")}, edits{remove("Secret/former")}
	blind := func(seen *observed.Observed) { seen.Unknown.OtherObjects = true }
	madeKey := edits{fetched("former", "former", "key"), aesKey("active"), encrypts("stage", "active")}
	plannertest.Run(t, outcome, []plannertest.Scenario{
		{Name: "no cluster has a key", Applied: rotated[:1], Commit: drop, Want: "deletes former"},
		{Name: "none in its namespace", Applied: rotated[:1], Commit: drop, Want: "deletes former", Observe: func(seen *observed.Observed) {
			elsewhere := tree.With(fixtures.Base("aws").With(rotated...).Objects["HostedCluster/stage"], "other", "metadata", "namespace")
			seen.Objects[fleet.NewObject(elsewhere).ID] = fleet.NewObject(elsewhere)
		}},
		{Name: "it may have been anyone's", Applied: rotated, Commit: drop, Want: "DeletionDeferred"},
		{Name: "what cannot be a key goes", Applied: append(edits{fixtures.Source("Secret/former", "key", "short")}, rotated[1:]...),
			Commit: drop, Want: "deletes former"},
		{Name: "the inventory knows whose it was", Applied: rotated[:1], Commit: drop, Observe: keyOf("prod"), Want: "DeletionDeferred"},
		{Name: "and that this cluster is gone", Applied: rotated, Commit: drop, Observe: keyOf("gone"), Want: "deletes former"},
		{Name: "the operator is done", Applied: rotated, ByHand: reports("active"), Commit: drop, Want: "deletes former"},
		{Name: "the operator still uses it", Applied: rotated, ByHand: reports("former"), Commit: drop, Want: "DeletionDeferred"},
		{Name: "someone lists it", Applied: rotated, Commit: append(edits{allow("Secret/clusters/former")}, drop...), Want: "deletes former"},
		{Name: "it goes after its cluster", Applied: rotated, Commit: append(drop, retireStage...),
			Want: "deletes stage-web; stage: in use; former: in use"},
		{Name: "a maker whose Secret is known to be absent goes", Applied: madeKey, Commit: edits{remove("ExternalSecret/former")},
			Want: "deletes former"},
		{Name: "one whose Secret cannot be seen stays", Applied: madeKey, Commit: edits{remove("ExternalSecret/former")},
			Observe: blind, Want: "DeletionDeferred"},
		{Name: "unless that Secret is listed", Applied: madeKey, Commit: edits{remove("ExternalSecret/former"), allow("Secret/clusters/former")},
			Observe: blind, Want: "deletes former"},
	})
}
