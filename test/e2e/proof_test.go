package e2e

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// canaryFirst gives the canary a soak that no test outlasts, or none.
func canaryFirst(soak string) string {
	return "rollouts: {stages: [{name: canary, clusters: {matchLabels: {tier: canary}}, soak: " + soak + "}]}"
}

// newCanaryWorld brings up the canary a and the cluster b.
func newCanaryWorld(t *testing.T) *world {
	w := newWorld(t, "a", "b")
	w.profile(canaryFirst("1h"))
	w.label("a", "canary")
	w.bringUp(standin.Options{})
	return w
}

func (w *world) setType(from, to string, names ...string) {
	for _, name := range names {
		w.Replace("clusters/"+name+"/web.yaml", from, to)
	}
}

// syncUntil syncs until the status of a cluster is as wanted.
func (w *world) syncUntil(name, what string, isReached func(status.Cluster) bool) {
	w.Helper()
	w.eventually(name+" "+what, func() bool {
		w.sync(0)
		return isReached(w.status(name))
	})
}

func isAtWork(cluster status.Cluster) bool { return len(cluster.Rollouts)+len(cluster.Waiting) > 0 }

func (w *world) syncUntilAtRest(name string) {
	w.Helper()
	w.syncUntil(name, "to come to rest", func(cluster status.Cluster) bool { return !isAtWork(cluster) })
}

func (w *world) syncUntilWaitingFor(name, reason string) {
	w.Helper()
	w.syncUntil(name, "to wait since "+reason, func(cluster status.Cluster) bool { return strings.Contains(tree.JSON(cluster.Waiting), reason) })
}

func TestAnotherImageOfAVersionNeedsProofThoughNoRecordMayNameIt(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.profile(canaryFirst("0s"))
	w.label("a", "canary")
	w.bringUp(standin.Options{})
	const usual = "quay.io/openshift-release-dev/ocp-release:4.20.2-multi"
	rebuilt := "mirror.example.com/" + strings.Repeat("deep/", 20) + "ocp-release:4.20.2-multi@sha256:" + strings.Repeat("a", 64)
	w.Replace("clusters/a/cluster.yaml", usual, rebuilt)
	w.commitAndSync(0)
	w.syncUntilAtRest("a")
	w.Replace("clusters/a/cluster.yaml", rebuilt, usual)
	w.commitAndSync(0)
	w.syncUntilAtRest("a")
	w.Replace("clusters/b/cluster.yaml", usual, rebuilt)
	w.commitAndSync(0)
	w.expect(clusters, "b", "spec.release.image", usual)
	w.expectText(tree.JSON(w.status("b").Waiting), "took it back")
	w.gitsync(0, "skip", "a", "--reason", "the mirror was at fault")
	w.syncUntilAtRest("b")
	w.expect(clusters, "b", "spec.release.image", rebuilt)
}

func TestACanaryThatIsNoProofHoldsTheNextStageUntilItIsSkipped(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		mishap func(*world)
		says   string
	}{
		"reverted in Git": {func(w *world) { w.setType("m7i.large", "m6i.large", "a") }, "took it back"},
		"reverted by hand": {func(w *world) {
			w.edit(pools, "a-web", `{"spec":{"platform":{"aws":{"instanceType":"m6i.large"}}}}`)
		}, "has yet to get it"},
		"deleted": {func(w *world) {
			w.Remove("clusters/a")
			w.Write("gitsync.yaml", w.Read("gitsync.yaml")+"prune: {allow: [HostedCluster/"+w.name+"/a]}\n")
		}, "is deleted"},
		"moved to the last stage": {func(w *world) { w.Replace("clusters/a/cluster.yaml", "tier: canary", "tier: other") }, "has left that stage"},
		"emptied": {func(w *world) {
			w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 0")
			w.commitAndSync(0)
			w.await(pools, "a-web", "status.replicas", "0")
		}, "has no nodes"},
		"reverted past an earlier change": {func(w *world) {
			w.setType("m7i.large", "m5.large", "a")
			w.commitAndSync(0)
			w.syncUntilAtRest("a")
			w.setType("m5.large", "m6i.large", "a")
			w.setType("m7i.large", "m5.large", "b")
		}, "took it back"},
		"paused": {func(w *world) { w.gitsync(0, "pause", "a", "--reason", "it looks odd") }, "is paused"},
		"reverted, in a stage that is then renamed": {func(w *world) {
			w.setType("m7i.large", "m6i.large", "a")
			w.Replace("clusters/a/cluster.yaml", "tier: canary", "tier: other")
			w.commitAndSync(0)
			w.Replace("gitsync.yaml", "name: canary", "name: first")
		}, "took it back"},
		"without its record": {func(w *world) {
			w.must(w.admin.Resource(configMaps).Namespace("gitsync").Delete(w.Context(), w.name+".cluster."+w.name+".a", metav1.DeleteOptions{}))
		}, "is lost"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newCanaryWorld(t)
			w.setType("m6i.large", "m7i.large", "a", "b")
			w.commitAndSync(0).expectPool("b-web", plan.Replace, plan.EarlierStage)
			w.syncUntilAtRest("a")

			row.mishap(w)
			w.Write("clusters/b/note.yaml", w.manifest("ConfigMap", "note", "why", name))
			w.commitAndSync(0)
			w.Replace("gitsync.yaml", "soak: 1h", "soak: 0s")
			w.Commit("end the soak")
			w.syncUntilWaitingFor("b", row.says)
			w.expect(pools, "b-web", instanceType, "m6i.large")

			w.gitsync(0, "skip", w.name+"/a", "--reason", "we know better")
			w.sync(0)
			if w.field(pools, "b-web", instanceType) == "m6i.large" {
				t.Fatalf("it still waits:\n%s", w.gitsync(0, "status"))
			}
			w.expectText(w.gitsync(0, "history", "a"), "skipped", "we know better")
		})
	}
}

func TestARevertParksOnlyItsOwnChangeAndAnUntriedOneGoesInItsTurn(t *testing.T) {
	w := newCanaryWorld(t)
	w.profile(canaryFirst("0s"))
	w.operator.Hold("a-web", true)
	w.setType("m6i.large", "m7i.large", "a", "b")
	w.commitAndSync(0)
	w.setType("m7i.large", "m6i.large", "a")
	w.Replace("clusters/b/batch.yaml", "c6i.xlarge", "c7i.xlarge")
	if batch := w.commitAndSync(0).expectPool("b-batch", plan.Replace, plan.EarlierStage); !batch.Untried {
		t.Errorf("the plan does not call it untried: %+v", batch)
	}
	w.operator.Hold("a-web", false)
	w.syncUntil("b", "to get what no canary was given", func(status.Cluster) bool { return w.field(pools, "b-batch", instanceType) == "c7i.xlarge" })
	w.sync(0).expectPool("b-web", plan.Replace, plan.EarlierStage)
	w.gitsync(0, "approve", "b-web", "--now", "--reason", "it failed for another cause")
	w.sync(0).expectPool("b-web", plan.Replace, plan.Now)
}

func TestAFurtherEditOfAFieldDoesNotReleaseWhatIsParkedInIt(t *testing.T) {
	w := newCanaryWorld(t)
	w.profile(canaryFirst("0s"))
	w.operator.Hold("a", true)
	for _, name := range []string{"a", "b"} {
		w.addToSpec("clusters/"+name+"/cluster.yaml", "nodeSelector: {role: bad}")
	}
	w.commitAndSync(0)
	w.Replace("clusters/a/cluster.yaml", "  nodeSelector: {role: bad}\n", "")
	w.commitAndSync(0)
	w.operator.Hold("a", false)
	w.addToSpec("clusters/a/cluster.yaml", "nodeSelector: {zone: x}")
	w.Replace("clusters/b/cluster.yaml", "role: bad", "role: bad, zone: x")
	w.Commit("an edit for the whole fleet")
	w.syncUntilWaitingFor("b", "an earlier change of spec.nodeSelector")
	w.expect(clusters, "b", nodeSelector, "")

	w.Replace("clusters/b/cluster.yaml", "role: bad, ", "")
	w.commitAndSync(0)
	w.expect(clusters, "b", "spec.nodeSelector.zone", "x")
}

func TestANewPoolInTheCanaryIsATrial(t *testing.T) {
	w := newCanaryWorld(t)
	w.profile(canaryFirst("0s"))
	w.Write("clusters/a/new.yaml", strings.NewReplacer("a-web", "a-new", "m6i.large", "m7i.large").Replace(w.Read("clusters/a/web.yaml")))
	w.setType("m6i.large", "m7i.large", "b")
	w.commitAndSync(0).expectPool("b-web", plan.Replace, plan.EarlierStage)
	w.syncUntil("b", "to follow", func(status.Cluster) bool { return w.field(pools, "b-web", instanceType) == "m7i.large" })
}

func TestASkipEndsWithTheClustersNextChange(t *testing.T) {
	w := newCanaryWorld(t)
	w.gitsync(0, "skip", "a", "--reason", "its region is down")
	w.sync(0)
	if w.status("a").Skipped == nil {
		t.Fatal("the status does not show the skip")
	}
	w.setType("m6i.large", "m7i.large", "a", "b")
	w.commitAndSync(0).expectPool("b-web", plan.Replace, plan.EarlierStage)
	if skipped := w.status("a").Skipped; skipped != nil {
		t.Errorf("the skip outlasts the change: %+v", skipped)
	}
}

func TestABadOAuthChangeStopsAtTheCanary(t *testing.T) {
	t.Parallel()
	w := newWorldIn(t, newManagementWithCRDs(t))
	w.patience = 4 * time.Minute
	names := w.addStagedFleet(20)
	w.bringUp(standin.Options{})
	service, sightings := w.run(), w.watchFleet()
	for _, name := range names {
		w.Write("clusters/"+name+"/sso.yaml", w.manifest("Secret", name+"-sso", "clientSecret", "not-a-real-password"))
		w.addToSpec("clusters/"+name+"/cluster.yaml", "configuration: {oauth: {identityProviders: [{name: sso, type: OpenID, openID: "+
			"{issuer: '"+standin.UnreachableIssuer+"', clientID: console, clientSecret: {name: "+name+"-sso}}}]}}")
	}
	service.awaitCommit(w.Commit("log in through a provider that nobody can reach"))
	w.eventually("the canary to show the symptom", func() bool {
		return strings.Contains(tree.JSON(service.cluster("c000").Restart), "ValidIDPConfiguration")
	})
	time.Sleep(2 * soak)
	if rotations := service.cluster("c000").Rotations; len(rotations) > 0 {
		t.Errorf("the provider's first secret counts as a rotation: %v", rotations)
	}
	for _, seen := range sightings() {
		if seen.GetName() != "c000" && tree.Get(seen.Object, "spec", "configuration", "oauth") != nil {
			t.Fatalf("%s got the change though it fails in the canary", seen.GetName())
		}
	}

	for _, name := range names {
		w.Replace("clusters/"+name+"/cluster.yaml", standin.UnreachableIssuer, "https://sso.example.com")
	}
	w.Commit("correct the issuer")
	w.await(clusters, names[len(names)-1], "spec.configuration.oauth.identityProviders[0].openID.issuer", "https://sso.example.com")
	w.expectRollouts(map[string]int{"c000-web": 0, "c019-web": 0})
}
