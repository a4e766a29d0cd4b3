package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// The tests in this file are about the order of boot payloads and rollouts.

// slowBoot gives a machine the time to be served by each ignition-server pod.
const slowBoot = 400 * time.Millisecond

// expectBootedWith checks that the machines of a pool can have got no payload but one.
func (w *world) expectBootedWith(pool, want string) {
	w.Helper()
	if got := w.operator.BootedWith(pool); !slices.Equal(got, []string{want}) {
		w.Fatalf("the machines of %s may have booted from %d payloads; the new one is among them: %t",
			pool, len(got), slices.Contains(got, want))
	}
}

func TestARolloutWaitsForThePayloadOfItsCommit(t *testing.T) {
	w := newWorld(t, "a")
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "first"))
	w.bringUp(standin.Options{NodeTime: slowBoot})

	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
	w.Commit("rotate and roll")
	planned := w.sync(0, "--dry-run")
	w.sync(0, "--wait")
	w.expectBootedWith("a-web", w.credential("second"))
	planned.expectPool("a-web", plan.Replace, plan.BootPayload)
	w.expectRollouts(map[string]int{"a-web": 1, "a-batch": 0})

	// The service goes on by itself, and so does a sync that does not wait.
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "third"))
	w.Replace("clusters/a/web.yaml", "m7i.large", "m8i.large")
	w.commitAndSync(0)
	w.expect(pools, "a-web", "spec.platform.aws.instanceType", "m8i.large")
	w.sync(0, "--wait")
	w.expectBootedWith("a-web", w.credential("third"))

	running := w.run()
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "fourth"))
	w.Replace("clusters/a/web.yaml", "m8i.large", "m9i.large")
	running.awaitCommit(w.Commit("rotate and roll"))
	w.eventually("the third rollout", func() bool { return w.operator.Rollouts("a-web") == 3 && w.operator.Census("a-web").Settled() })
	w.expectBootedWith("a-web", w.credential("fourth"))
}

func TestARenamedBundleRollsOnlyOnceThePayloadHasIt(t *testing.T) {
	w := newWorld(t, "a")
	oldCA, newCA := string(testenv.NewCA(t)), string(testenv.NewCA(t))
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "first"))
	w.Write("clusters/a/trust.yaml", w.manifest("ConfigMap", "trust-1", "ca-bundle.crt", oldCA))
	w.addToSpec("clusters/a/cluster.yaml", "additionalTrustBundle: {name: trust-1}")
	w.bringUpHosted(standin.Options{LateCAs: 4 * time.Second, NodeTime: slowBoot})

	w.Write("clusters/a/trust.yaml", w.manifest("ConfigMap", "trust-2", "ca-bundle.crt", newCA))
	w.Replace("clusters/a/cluster.yaml", "trust-1", "trust-2")
	w.commitAndSync(0, "--wait")
	for _, pool := range []string{"a-web", "a-batch"} {
		w.expectBootedWith(pool, w.credential("first")+newCA)
		w.expect(pools, pool, "spec.pausedUntil", "")
	}
	w.expectRollouts(map[string]int{"a-web": 1, "a-batch": 1})
	w.expectVerdict("ConfigMap", "trust-2", true)
	w.expectVerdict("ConfigMap", "trust-1", true)
}

func TestAPausedPoolCanBootAfterTheRestart(t *testing.T) {
	w := newWorld(t, "a")
	w.Remove("clusters/a/batch.yaml")
	w.bringUp(standin.Options{ConfigurationHash: true})
	w.addToSpec("clusters/a/web.yaml", `pausedUntil: "true"`)
	w.commitAndSync(0)
	w.eventually("the pause", func() bool { return hypershift.PauseSeen(w.getIn(pools, w.name, "a-web")) })
	before := w.field(configMaps, w.name+"-a/machine-config-server", "data[configuration-hash]")
	w.addToSpec("clusters/a/cluster.yaml", "configuration: {scheduler: {profile: HighNodeUtilization}}")
	w.commitAndSync(0)
	w.eventually("the new configuration", func() bool {
		return w.field(configMaps, w.name+"-a/machine-config-server", "data[configuration-hash]") != before
	})

	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	w.commitAndSync(0)
	w.expectPayload("a", "a-web", w.credential("second"))
}

func TestAFailedRefreshKeepsAWarmPodAndHasAWayBack(t *testing.T) {
	w := newWorld(t, "a")
	w.profile("rollouts: {progressTimeout: 2s}")
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "first"))
	w.bringUp(standin.Options{Refused: w.credential("refused")})

	running := w.run()
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "refused"))
	w.Commit("rotate")
	w.eventually("a pod to be replaced", func() bool { return w.operator.Restarts("a") > 0 })
	w.eventually("the failure, or the loss of the last payload", func() bool {
		return running.cluster("a").State == status.Failed || w.operator.Restarts("a") > 1
	})
	if !slices.Contains(w.operator.Payloads("a", "a-web"), w.credential("first")) {
		t.Fatal("no pod is left that can boot a node")
	}
	w.expectText(w.gitsync(0, "status"), "cannot build the payload", "revert the commit")

	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "first"))
	w.Commit("revert")
	w.eventually("the way back", func() bool { return running.cluster("a").State != status.Failed && w.operator.Restarts("a") == 3 })
	w.expectPayload("a", "a-web", w.credential("first"))
}
