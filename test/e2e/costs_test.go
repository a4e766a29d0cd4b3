package e2e

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

const nodeSelector = "spec.nodeSelector.role"

func TestRestartsRemovalsAndDeletionsPassTheGatesUnlessExempt(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.bringUp(standin.Options{})
	profile := func(more string) {
		w.profile("rollouts: {approval: required" + more + "}\nprune: {allow: [HostedCluster/" + w.name + "/b]}")
	}
	expectUntouched := func() {
		t.Helper()
		w.expect(clusters, "a", nodeSelector, "")
		w.expect(pools, "a-web", "spec.replicas", "3")
		w.expect(pools, "b-web", "spec.replicas", "3")
	}
	profile("")
	w.addToSpec("clusters/a/cluster.yaml", "nodeSelector: {role: infra}")
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 1")
	w.Replace("clusters/a/batch.yaml", "replicas: 2", "replicas: 4")
	w.Remove("clusters/b")
	w.gitsync(3, "plan", "--fail-on", "restart")
	if gates := w.commitAndSync(0); len(gates.Gates()) < 3 || gates.pool("a-web").Removal.When != plan.Approval {
		t.Fatalf("the plan is %+v", gates.Plan)
	}
	w.expect(pools, "a-batch", "spec.replicas", "4")
	expectUntouched()

	w.gitsync(0, "pause", "--all", "--reason", "incident")
	profile(", exempt: [restart, removal]")
	w.commitAndSync(0)
	expectUntouched()

	w.gitsync(0, "resume", "--all")
	w.sync(0, "--wait")
	w.expect(clusters, "a", nodeSelector, "infra")
	w.expect(pools, "a-web", "spec.replicas", "1")
	w.expect(pools, "b-web", "spec.replicas", "3")

	w.gitsync(0, "approve", "b")
	w.sync(0, "--wait")
	if w.exists(clusters, "b") {
		t.Error("the approved deletion did not happen")
	}
}

func TestAnApproverLearnsHowManyNodesAnAutoscaledPoolMayLose(t *testing.T) {
	w := newWorld(t, "a")
	w.Replace("clusters/a/web.yaml", "replicas: 3", "autoScaling: {min: 3, max: 9}")
	w.bringUp(standin.Options{})
	w.profile("rollouts: {approval: required}")
	w.Replace("clusters/a/web.yaml", "{min: 3, max: 9}", "{min: 1, max: 2}")
	w.commitAndSync(0)
	w.expectText(w.gitsync(0, "status"), "the removal of 1 node (up to 7 if it grows first) from a-web")
}

func TestAPoolGoesOnlyOnceItsReplacementHasItsNodes(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.operator.Fail("a-green", "ValidPlatformImage")
	w.Replace("clusters/a/web.yaml", "name: a-web", "name: a-green")
	w.profile("prune: {allow: [NodePool/" + w.name + "/a-web]}")
	w.commitAndSync(0)
	if gate := w.sync(0).pool("a-web").Removal; gate.When != plan.Replacement || !w.exists(pools, "a-green") {
		t.Fatalf("the removal is %+v", gate)
	}
	w.operator.Fail("a-green", "")
	w.syncUntil("a", "to lose the pool that is replaced", func(status.Cluster) bool { return !w.exists(pools, "a-web") })
}

func TestAPoolIsNotEmptiedWhileAnotherStillGrowsForAnEarlierCommit(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.stopOperator()
	w.Replace("clusters/a/batch.yaml", "replicas: 2", "replicas: 5")
	w.commitAndSync(0)
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 0")
	if gate := w.commitAndSync(0).pool("a-web").Removal; gate.When != plan.Replacement {
		t.Fatalf("the removal is %+v", gate)
	}
	w.startOperator(standin.Options{})
	w.syncUntil("a", "to empty the pool", func(status.Cluster) bool { return w.field(pools, "a-web", "spec.replicas") == "0" })
}

func TestMirrorsWaitForTheEndOfTheirClustersPauseAndThenPassTheGates(t *testing.T) {
	w := newWorld(t, "a")
	w.Replace("clusters/a/web.yaml", "upgradeType: Replace", "upgradeType: InPlace")
	w.Remove("clusters/a/batch.yaml")
	w.bringUp(standin.Options{})
	w.addToSpec("clusters/a/cluster.yaml", `pausedUntil: "true"`)
	w.commitAndSync(0)
	w.addToSpec("clusters/a/cluster.yaml", "imageContentSources: [{source: apps.example.com, mirrors: [mirror.example.com]}]")
	w.commitAndSync(0).expectPool("a-web", plan.Reboot, plan.Paused)

	w.profile("rollouts: {freezes: [{from: 2020-01-01, until: 2199-01-01}]}")
	w.Replace("clusters/a/cluster.yaml", `pausedUntil: "true"`, "")
	w.commitAndSync(0).expectPool("a-web", plan.Reboot, plan.Freeze)
	w.expect(clusters, "a", "spec.imageContentSources", "")
}

func TestAMissingValueIsNoWish(t *testing.T) {
	w := newWorld(t, "a")
	w.Write("chart/Chart.yaml", "apiVersion: v2\nname: pool\nversion: 1.0.0\n")
	w.Write("chart/values.yaml", "size: 1\n")
	w.Write("chart/templates/pool.yaml", w.Read("clusters/a/web.yaml"))
	w.Replace("chart/templates/pool.yaml", "replicas: 3", "replicas: {{ .Values.size }}")
	w.Remove("clusters/a/web.yaml")
	w.Write("sizes/web.yaml", "size: 3\n")
	w.profile("charts: [{chart: chart, each: sizes/*.yaml}]\nrollouts: {exempt: [removal]}")
	w.bringUp(standin.Options{})

	w.Write("sizes/web.yaml", "")
	w.commitAndSync(2).expectProblem(code.ValueMissing, "sizes/web.yaml")
	w.Write("sizes/web.yaml", "sise: 3\n")
	w.Replace("chart/values.yaml", "size: 1", "other: 1")
	w.commitAndSync(2).expectProblem(code.ValueMissing, "replicas")
	w.expect(pools, "a-web", "spec.replicas", "3")
}

func TestAWriteThatWouldRollAnotherInstancesPoolIsRefused(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Replace("clusters/b/web.yaml", "name: b-kubelet", "name: a-kubelet")
	w.Write("other/gitsync.yaml", w.Read("gitsync.yaml"))
	w.Copy(w.Dir+"/clusters/b", "other/clusters/b")
	w.Remove("clusters/b")
	w.bringUp(standin.Options{})
	w.sync(0, "--path", "other", "--instance", w.name+"-other")
	w.awaitPools()

	before := w.field(configMaps, "a-kubelet", "data.config")
	w.Replace("clusters/a/kubelet.yaml", "maxPods: ", "maxPods: 1")
	w.commitAndSync(0).expectPool("a-web", plan.Replace, plan.Blocked)
	w.expectText(w.gitsync(0, "status", "a"), w.name+"-other")
	w.expect(configMaps, "a-kubelet", "data.config", before)
}
