package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// The tests in this file try to get a rollout past the gates.

func TestAPauseThatGetsAnEndTimePassesTheGatesWhenItEnds(t *testing.T) {
	w := newWorld(t, "a")
	w.profile("rollouts: {approval: required}")
	w.addToSpec("clusters/a/web.yaml", `pausedUntil: "true"`)
	w.commitAndSync(0)
	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	w.commitAndSync(0)
	w.expect(pools, "a-web", instanceType, "m6i.xlarge")

	later, earlier := time.Now().Add(time.Hour).UTC().Format(time.RFC3339), time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)
	w.Replace("clusters/a/web.yaml", `"true"`, `"`+later+`"`)
	w.commitAndSync(0).expectPool("a-web", plan.Patch, plan.Approval)
	w.gitsync(0, "approve", "a-web")
	w.sync(0).expectPool("a-web", plan.Patch, plan.Paused)
	w.expect(pools, "a-web", "spec.pausedUntil", "true")

	w.Replace("clusters/a/web.yaml", later, earlier)
	w.commitAndSync(0).expectPool("a-web", plan.Replace, plan.Now)
	w.expect(pools, "a-web", "spec.pausedUntil", earlier)
}

func TestNothingThatRollsIsWrittenUnderAPauseSetByHand(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	w.edit(pools, "a-web", `{"spec":{"pausedUntil":"true"}}`)
	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 4")
	w.commitAndSync(0).expectPool("a-web", plan.Patch, plan.Paused)
	w.expect(pools, "a-web", instanceType, "m6i.large")
	w.expect(pools, "a-web", "spec.replicas", "4")

	w.edit(pools, "a-web", `{"spec":{"pausedUntil":null}}`)
	w.sync(0).expectPool("a-web", plan.Replace, plan.Now)
}

func TestAPresumedStallOpensNoGate(t *testing.T) {
	w := newWorld(t, "a")
	w.profile("rollouts: {approval: required}\nwaivers: [{code: InvalidNodeConfig, object: ConfigMap/*/*, reason: our operator accepts it}]")
	w.Write("clusters/a/kubelet.yaml", w.manifest("ConfigMap", "a-kubelet", "config",
		"{apiVersion: machineconfiguration.openshift.io/v1, kind: PinnedImageSet, metadata: {name: pinned}, spec: {}}"))
	w.bringUp(standin.Options{})
	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	w.commitAndSync(0).expectPool("a-web", plan.Replace, plan.Approval)
	w.expect(pools, "a-web", instanceType, "m6i.large")
}

// lose deletes one of the instance's records.
func (w *world) lose(resource schema.GroupVersionResource, record string) {
	w.Helper()
	w.must(w.admin.Resource(resource).Namespace("gitsync").Delete(w.Context(), w.name+"."+record, metav1.DeleteOptions{}))
}

func TestALostKeyErrsTowardsAsking(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	w.edit(pools, "a-web", `{"spec":{"platform":{"aws":{"instanceType":"m6i.4xlarge"}}}}`)
	// A field that was removed by hand has no manager to tell of it.
	w.edit(pools, "a-batch", `{"spec":{"config":null}}`)
	w.lose(secrets, "digest-key")
	for range 2 {
		planned := w.sync(0)
		planned.expectPool("a-web", plan.Replace, plan.Approval)
		planned.expectPool("a-batch", plan.Replace, plan.Approval)
	}
	w.expect(pools, "a-web", instanceType, "m6i.4xlarge")
}

func TestALostRecordFreesNoSlotAndReleasesNoPause(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.profile("rollouts: {maxConcurrentPools: 1}")
	w.bringUp(standin.Options{})
	w.addToSpec("clusters/a/batch.yaml", `pausedUntil: "true"`)
	w.commitAndSync(0)
	w.operator.Hold("a-web", true)
	w.Replace("clusters/a/batch.yaml", "c6i.xlarge", "c7i.xlarge")
	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	w.commitAndSync(0)
	w.eventually("the rollout to show", func() bool { return hypershift.IsRollingOut(w.getIn(pools, w.name, "a-web")) })

	w.lose(configMaps, "cluster."+w.name+".a")
	w.Replace("clusters/b/web.yaml", "m6i.large", "m6i.xlarge")
	w.commitAndSync(0).expectPool("b-web", plan.Replace, plan.Slot)
	if cluster := w.status("a"); cluster.State != status.Rolling {
		t.Errorf("the cluster is %+v", cluster)
	}
	w.Replace("clusters/a/batch.yaml", `  pausedUntil: "true"`+"\n", "")
	w.commitAndSync(0)
	w.expect(pools, "a-batch", "spec.pausedUntil", "true")
}

func TestAnEditBetweenPlanAndWriteIsJudgedAgain(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 5")
	var once sync.Once
	w.proxy.SetHook(func(request testenv.Request, _ bool) bool {
		if request.Writes() && strings.HasSuffix(request.Path, "/a-web") {
			once.Do(func() { w.edit(pools, "a-web", `{"spec":{"platform":{"aws":{"instanceType":"r7i.large"}}}}`) })
		}
		return false
	})
	w.commitAndSync(0)
	w.expect(pools, "a-web", instanceType, "r7i.large")
	w.expect(pools, "a-web", "spec.replicas", "5")
	if cluster := w.status("a"); len(cluster.Waiting) != 1 || cluster.Waiting[0].For != "approval" {
		t.Errorf("the cluster is %+v", cluster)
	}
}
