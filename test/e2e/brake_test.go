package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	pausedUntil = "spec.pausedUntil"
	brakeEnd    = "2200-01-01T00:00:00Z"
)

// startHeldRollout gives a-web larger machines, and keeps that rollout from ending.
func (w *world) startHeldRollout() {
	w.Helper()
	w.operator.Hold("a-web", true)
	w.setType("m6i.large", "m7i.large", "a")
	w.commitAndSync(0).expectPool("a-web", plan.Replace, plan.Now)
	w.eventually("the rollout to begin", func() bool { return w.operator.Rollouts("a-web") == 1 })
}

func (w *world) mustKubectl(arguments string) {
	w.Helper()
	if out, err := w.kubectl(strings.Fields(arguments)...).CombinedOutput(); err != nil {
		w.Fatalf("kubectl %s: %v\n%s", arguments, err, out)
	}
}

// approverKubeconfig makes an account that has the Role gitsync-approver and nothing else.
func (w *world) approverKubeconfig() string {
	w.mustKubectl("-n gitsync create serviceaccount " + w.name)
	w.mustKubectl("-n gitsync create rolebinding " + w.name + " --role=gitsync-approver --serviceaccount=gitsync:" + w.name)
	token, err := kubernetes.NewForConfigOrDie(w.Config).CoreV1().ServiceAccounts("gitsync").
		CreateToken(w.Context(), w.name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	w.must(err)
	account := rest.AnonymousClientConfig(w.Config)
	account.BearerToken = token.Status.Token
	return testenv.NewProxy(w.T, account).Kubeconfig
}

func TestPauseWorksWithTheRightsThatTheDocsName(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.startHeldRollout()
	onCall := []string{"--kubeconfig", w.approverKubeconfig(), "--all", "--reason", "incident"}
	pause := func(exit int, more ...string) string {
		return w.gitsync(exit, append(append([]string{"pause"}, more...), onCall...)...)
	}

	w.expectText(pause(1, "--timeout", "1s"), "a-web is NOT stopped", "gitsync-brake")
	service := w.run()
	w.expectText(pause(0), "stopped NodePool/"+w.name+"/a-web")
	w.gitsync(0, append([]string{"resume"}, onCall...)...)
	w.await(pools, "a-web", pausedUntil, "")
	service.stop()

	w.mustKubectl("create clusterrolebinding " + w.name + " --clusterrole=gitsync-brake --serviceaccount=gitsync:" + w.name)
	w.expectText(pause(0), "stopped NodePool/"+w.name+"/a-web")
	w.expect(pools, "a-web", pausedUntil, brakeEnd)
}

func TestPauseWorksThoughARecordIsDamaged(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*world){
		"the instance's": func(w *world) {
			w.mustKubectl("-n gitsync patch configmap " + w.name + `.instance -p {"data":{"record":"{"}}`)
		},
		"the inventory": func(w *world) { w.editInventory(func(string) string { return "{" }) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			w.bringUp(standin.Options{})
			w.startHeldRollout()
			damage(w)
			w.expectText(w.gitsync(1, "status"), "is damaged")
			w.expectText(w.gitsync(0, "pause", "a", "--reason", "incident"), "stopped NodePool/"+w.name+"/a-web")
			w.expect(pools, "a-web", pausedUntil, brakeEnd)
		})
	}
}

func TestPauseFailsWhereTheOperatorPausesNothing(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.startHeldRollout()
	w.delete(configMaps, "a-kubelet")
	w.awaitCondition(pools, "a-web", "ValidMachineConfig", "False")
	w.expectText(w.gitsync(1, "pause", "a", "--reason", "incident"), "a-web is NOT stopped", "ValidMachineConfig", "kubectl annotate")
}

func TestAPauseKeepsHandEditsLetsASharedRotationThroughAndEndsByItself(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Replace("clusters/b/cluster.yaml", "name: b-pull-secret", "name: a-pull-secret")
	w.bringUp(standin.Options{})
	const length = 15 * time.Second
	began := time.Now()
	w.gitsync(0, "pause", "a", "--for", length.String(), "--reason", "night")
	w.edit(pools, "a-web", `{"spec":{"replicas":6}}`)
	w.edit(pools, "a-batch", `{"spec":{"replicas":1}}`)
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	w.Replace("clusters/a/batch.yaml", "c6i.xlarge", "c7i.xlarge")
	w.Commit("rotate, and edit a pool that has a hand edit")
	service := w.run()
	w.await(secrets, "a-pull-secret", pullSecretKey, w.credential("second"))
	w.await(pools, "a-batch", "spec.replicas", "2")
	if kept := time.Since(began); kept < length-time.Second {
		t.Errorf("the hand edit was undone after %s", kept)
	}
	w.await(pools, "a-batch", instanceType, "c7i.xlarge")
	if paused := service.cluster("a").Paused; paused != nil {
		t.Errorf("the pause outlasts its time: %+v", paused)
	}
}

func TestPauseStopsARolloutThatNoRecordHas(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.operator.Hold("a-web", true)
	w.edit(pools, "a-web", `{"spec":{"platform":{"aws":{"instanceType":"m7i.large"}}}}`)
	w.awaitCondition(pools, "a-web", "AllMachinesReady", "False")
	w.expectText(w.gitsync(0, "pause", "--all", "--reason", "incident"), "stopped NodePool/"+w.name+"/a-web")
	w.expectText(w.gitsync(0, "pause", "--all", "--for", "1s", "--reason", "a later one"), "the longer pause", "incident")
	w.sync(0)
	w.expect(pools, "a-web", pausedUntil, brakeEnd)
}

func TestAPauseThatRunsOutReleasesNothingIntoAFreeze(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.startHeldRollout()
	w.profile("rollouts: {freezes: [{from: 2020-01-01, until: 2199-12-31}]}")
	w.Commit("freeze")
	w.gitsync(0, "pause", "a", "--for", "3s", "--reason", "incident")
	w.syncUntil("a", "to outlast its pause", func(cluster status.Cluster) bool { return strings.Contains(cluster.Rollouts[0].Behind, "has run out") })
	w.expect(pools, "a-web", pausedUntil, brakeEnd)
	w.gitsync(0, "resume", "a")
	w.sync(0)
	w.expect(pools, "a-web", pausedUntil, "")
}

func TestAPauseBeforeTheFirstSyncHoldsTheCreationOfClusters(t *testing.T) {
	w := newWorld(t, "a")
	w.expectText(w.gitsync(0, "pause", "--all", "--reason", "not yet"), "creates no cluster")
	w.commitAndSync(0)
	if w.exists(clusters, "a") || w.exists(pools, "a-web") {
		t.Fatal("the cluster was created under the brake")
	}
	w.gitsync(0, "resume", "--all")
	w.sync(0)
	w.expect(pools, "a-web", "spec.replicas", "3")
}

func TestAResumedPoolStaysStoppedWhileAnErrorHoldsItsRevert(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.startHeldRollout()
	w.gitsync(0, "pause", "a", "--reason", "bad nodes")
	w.setType("m7i.large", "m6i.large", "a")
	w.Replace("clusters/a/batch.yaml", "replicas:", "replica:")
	w.commitAndSync(2)
	w.expectText(w.gitsync(0, "resume", "a"), "a-web stays stopped, since its cluster is held back")
	w.sync(2)
	w.expect(pools, "a-web", pausedUntil, brakeEnd)

	w.Replace("clusters/a/batch.yaml", "replica:", "replicas:")
	w.commitAndSync(0)
	w.expect(pools, "a-web", instanceType, "m6i.large")
	w.expect(pools, "a-web", pausedUntil, "")
}

func TestAStoppedPoolIsDeletedWithoutRollingOn(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.addToSpec("clusters/a/web.yaml", `pausedUntil: "True"`)
	w.commitAndSync(0)
	w.setType("m6i.large", "m7i.large", "a")
	w.commitAndSync(0)
	w.Remove("clusters/a/web.yaml")
	w.profile("prune: {allow: [NodePool/" + w.name + "/a-web]}")
	w.commitAndSync(0, "--wait")
	if w.exists(pools, "a-web") || w.operator.Rollouts("a-web") > 0 {
		t.Errorf("the pool is still there, or it rolled %d times", w.operator.Rollouts("a-web"))
	}
}

// The steps are those of "Handle an incident" in docs/fleet.md.
func TestAMinorUpgradeIsPausedInMidFlightAndRecoveredByTheRunbook(t *testing.T) {
	t.Parallel()
	w := newWorldIn(t, newManagementWithCRDs(t))
	w.patience = 4 * time.Minute
	names := w.addStagedFleet(20)
	w.bringUp(standin.Options{})
	service, sightings := w.run(), w.watchFleet()
	w.operator.HoldAt("c002-web", standin.BetweenMachines)
	w.operator.HoldAt("c003-web", standin.BetweenMachines)
	w.operator.Hold("c005", true)
	w.setRelease("4.21.3", names...)
	w.Commit("upgrade the fleet")
	w.await(clusters, "c005", "status.version.history[0].version", "4.21.3")
	w.await(clusters, "c004", "status.version.history[0].state", "Completed")
	w.eventually("two pools to roll", func() bool { return w.operator.Rollouts("c002-web")+w.operator.Rollouts("c003-web") == 2 })

	w.expectText(w.gitsync(0, "pause", "--all", "--reason", "ingress fails on new nodes"),
		"stopped NodePool/"+w.name+"/c002-web", "stopped NodePool/"+w.name+"/c003-web", "cannot stop the upgrade of HostedCluster/"+w.name+"/c005")
	w.operator.HoldAt("c002-web", "")
	w.operator.HoldAt("c003-web", "")
	w.operator.Hold("c005", false)

	w.Git("revert", "--no-edit", "HEAD")
	revert := strings.TrimSpace(w.Git("rev-parse", "--short=12", "HEAD"))
	w.eventually("the status to show the revert", func() bool { return strings.Contains(w.gitsync(0, "status"), revert) })

	w.gitsync(0, "resume", "c002")
	w.await(pools, "c002-web", pausedUntil, "")
	w.expect(pools, "c003-web", pausedUntil, brakeEnd)
	w.gitsync(0, "resume", "--all")
	w.await(pools, "c003-web", pausedUntil, "")

	var fleet status.Status
	w.decode(&fleet, 0, "status")
	for _, cluster := range fleet.Clusters {
		for _, problem := range cluster.Problems {
			if problem.Code == code.MinorDowngrade {
				w.Write(problem.File, releaseTag.ReplaceAllString(w.Read(problem.File), ":4.21.3-"))
			}
		}
	}
	service.awaitCommit(w.Commit("keep what cannot go back"))
	for _, name := range names {
		service.awaitState(name, status.InSync)
	}

	for i, name := range names {
		w.expectUpgraded(i < 6, "4.21.3", name)
	}
	for _, seen := range sightings() {
		isCanary := stageOf(seen.GetName()) == 0
		if seen.GetKind() == "NodePool" && !isCanary && tree.String(seen.Object, "status", "version") != "4.20.2" {
			t.Fatalf("%s finished the upgrade that was taken back", seen.GetName())
		}
	}
	w.expectRollouts(map[string]int{"c004-web": 0, "c005-web": 0, "c019-web": 0})
}

func TestSyncRefusesALeadingServiceAndAnOlderRevision(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	stale := filepath.Join(t.TempDir(), "stale")
	w.must(os.CopyFS(stale, os.DirFS(w.Dir)))
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	service := w.run("--lease", "6s")
	service.awaitCommit(w.Commit("rotate"))
	w.expectText(w.gitsync(1, "sync"), "the service leads", "--force")
	service.stop()

	w.expectText(w.gitsync(1, "sync", "--ref", "HEAD~1"), "is older than the applied commit")
	w.expectText(w.gitsync(1, "sync", "--repo", stale), "is older than the applied commit")
	time.Sleep(time.Second) // Commits have whole seconds.
	w.Git("-C", stale, "commit", "--allow-empty", "-m", "something of its own")
	w.expectText(w.gitsync(1, "sync", "--repo", stale), "is older than the applied commit")
	w.expect(secrets, "a-pull-secret", pullSecretKey, w.credential("second"))
	w.sync(0, "--repo", stale, "--force")
	if w.field(secrets, "a-pull-secret", pullSecretKey) == w.credential("second") {
		t.Error("--force applied nothing")
	}
}
