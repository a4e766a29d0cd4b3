package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// The tests in this file stop a rollout wherever it looks finished, and compare gitsync's word with the machines.

const oneAtATime = "rollouts: {maxConcurrentPools: 1}"

// events returns the reasons of the events about a pool.
func (w *world) events(pool string) []string {
	w.Helper()
	out, err := w.kubectl("get", "events", "-n", w.name, "--field-selector", "involvedObject.name="+pool,
		"-o", "jsonpath={.items[*].reason}").Output()
	w.must(err)
	return strings.Fields(string(out))
}

// awaitReport waits until the operator has reported on a pool's present spec.
func (w *world) awaitReport(pool string) {
	w.Helper()
	w.eventually("the operator to report on "+pool, func() bool {
		live := w.getIn(pools, w.name, pool)
		return !slices.ContainsFunc(tree.List(live, "status", "conditions"), func(condition any) bool {
			return tree.Int(condition, "observedGeneration") < tree.Int(live, "metadata", "generation")
		})
	})
}

// advanceTo lets a rollout go on to the stage, and reports whether it got there before its end.
func (w *world) advanceTo(pool string, stage standin.Stage) (reached bool) {
	w.Helper()
	w.operator.HoldAt(pool, stage)
	w.awaitReport(pool)
	w.eventually(fmt.Sprintf("%s to be %s", pool, stage), func() bool {
		census := w.operator.Census(pool)
		atStage := map[standin.Stage]int{
			standin.Counting: census.Old, standin.Booting: census.Booting, standin.Draining: census.Draining,
		}
		reached = atStage[stage] > 0
		return reached || census.Settled() && w.operator.Rollouts(pool) > 0
	})
	time.Sleep(300 * time.Millisecond) // For the reports to catch up, so that gitsync is not saved by their lag.
	return reached
}

// expectSlotKept checks that one pool still has the only slot, and that the other waits for it.
func (w *world) expectSlotKept(rolling, waiting string) {
	w.Helper()
	when := w.sync(0).pool(waiting).When
	if when != plan.Slot || w.operator.Rollouts(waiting) > 0 {
		w.Fatalf("%s starts %q, though the machines of %s are %+v; its events are %v",
			waiting, when, rolling, w.operator.Census(rolling), w.events(rolling))
	}
}

// expectSlotKeptToTheEnd takes a rollout that is held at Counting through each of its machines.
// It returns the most machines that the pool had at once.
func (w *world) expectSlotKeptToTheEnd(rolling, waiting string) (most int) {
	w.Helper()
	next := map[standin.Stage]standin.Stage{
		standin.Counting: standin.Booting, standin.Booting: standin.Draining, standin.Draining: standin.Booting,
	}
	for stage := standin.Counting; w.advanceTo(rolling, stage); stage = next[stage] {
		w.expectSlotKept(rolling, waiting)
		census := w.operator.Census(rolling)
		most = max(most, census.New+census.Old+census.Booting+census.Draining)
	}
	if most == 0 {
		w.Fatalf("%s never rolled", rolling)
	}
	w.expectBothFinish(rolling, waiting)
	return most
}

// expectBothFinish lets a rollout end, and checks that it and the one that waited for its slot are seen to finish.
func (w *world) expectBothFinish(rolling, waiting string) {
	w.Helper()
	if events := w.events(rolling); slices.Contains(events, "RolloutFinished") {
		w.Fatalf("%s finished early: %v", rolling, events)
	}
	w.operator.HoldAt(rolling, "")
	w.sync(0, "--wait", "--timeout", "1m")
	for _, pool := range []string{rolling, waiting} {
		census, events := w.operator.Census(pool), w.events(pool)
		isClean := !slices.Contains(events, "RolloutUnplanned") && !slices.Contains(events, "RolloutNotStarted")
		if !census.Settled() || !slices.Contains(events, "RolloutFinished") || !isClean {
			w.Fatalf("%s has the machines %+v, and the events %v", pool, census, events)
		}
	}
	w.expectRollouts(map[string]int{rolling: 1, waiting: 1})
}

// startWebBeforeBatch starts the rollout of a-web that the repository now asks for, and holds it at Counting.
// Then it commits one of a-batch.
func (w *world) startWebBeforeBatch() {
	w.Helper()
	w.operator.HoldAt("a-web", standin.Counting)
	w.commitAndSync(0)
	w.Replace("clusters/a/batch.yaml", "c6i.xlarge", "c7i.xlarge")
	w.Commit("the second pool")
}

func (w *world) expectMachinesMade(pool string, want int) {
	w.Helper()
	if census := w.operator.Census(pool); census.Made != want {
		w.Fatalf("the machines of %s are %+v, want %d made", pool, census, want)
	}
}

func TestAReplacementEndsWithItsLastMachine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		size, strategy string
		nodes, most    int
	}{
		"surge":              {"replicas: 2", "{maxSurge: 2, maxUnavailable: 0}", 2, 4},
		"no surge":           {"replicas: 2", "{maxSurge: 0, maxUnavailable: 1}", 2, 2},
		"autoscaling from 0": {"autoScaling: {min: 0, max: 4}", "{maxSurge: 1, maxUnavailable: 0}", 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(c.size, "min: 0") {
				testenv.NeedCurrentCRDs(t, "autoscaling from zero")
			}
			w := newWorld(t, "a")
			w.profile(oneAtATime)
			w.Replace("clusters/a/web.yaml", "replicas: 3", c.size)
			w.Replace("clusters/a/web.yaml", "upgradeType: Replace",
				"upgradeType: Replace\n    replace: {strategy: RollingUpdate, rollingUpdate: "+c.strategy+"}")
			w.bringUp(standin.Options{})

			w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
			w.startWebBeforeBatch()
			w.expectSame("the most machines at once", w.expectSlotKeptToTheEnd("a-web", "a-batch"), c.most)
			w.expectMachinesMade("a-web", 2*c.nodes)
		})
	}
}

func TestARolloutEndsAtTheSizeThatTheAutoscalerChose(t *testing.T) {
	w := newWorld(t, "a")
	w.profile(oneAtATime)
	w.Replace("clusters/a/web.yaml", "replicas: 3", "autoScaling: {min: 1, max: 4}")
	w.bringUp(standin.Options{})

	w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
	w.startWebBeforeBatch()
	w.awaitReport("a-web")
	w.edit(standin.MachineDeployments, w.name+"-a/a-web", `{"spec":{"replicas":3}}`)
	w.expectSlotKeptToTheEnd("a-web", "a-batch")
	w.expectSame("the machines", w.operator.Census("a-web"), standin.Census{Wanted: 3, New: 3, Made: 4})
}

func TestAnUpdateInPlaceEndsWithItsLastNode(t *testing.T) {
	w := newWorld(t, "a")
	w.profile(oneAtATime)
	w.Replace("clusters/a/web.yaml", "upgradeType: Replace", "upgradeType: InPlace")
	w.Replace("clusters/a/batch.yaml", "  config:\n  - name: a-kubelet\n", "")
	w.bringUp(standin.Options{})

	w.Replace("clusters/a/kubelet.yaml", "250", "300")
	w.startWebBeforeBatch()
	w.expectSlotKeptToTheEnd("a-web", "a-batch")
	w.expectMachinesMade("a-web", 3)
}

func TestARevertEndsWhenTheSurplusMachineHasGone(t *testing.T) {
	w := newWorld(t, "a")
	w.profile(oneAtATime)
	w.bringUp(standin.Options{})
	w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
	w.startWebBeforeBatch()
	w.advanceTo("a-web", standin.Booting)

	w.operator.Hold("a-web", true)
	w.Replace("clusters/a/web.yaml", "m7i.large", "m6i.large")
	w.commitAndSync(0)
	w.advanceTo("a-web", standin.Draining)
	w.operator.Hold("a-web", false)
	w.expectSlotKept("a-web", "a-batch")
	w.expectBothFinish("a-web", "a-batch")
	w.expectMachinesMade("a-web", 4)
}

func TestAPoolWithoutMachinesKeepsNoSlot(t *testing.T) {
	w := newWorld(t, "a")
	w.profile(oneAtATime)
	w.bringUp(standin.Options{})
	w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
	w.startWebBeforeBatch()
	w.advanceTo("a-web", standin.Booting)

	// Scaled to zero in mid-rollout, it has the slot until its machines have gone.
	w.operator.HoldAt("a-web", standin.Draining)
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 0")
	w.commitAndSync(0)
	w.advanceTo("a-web", standin.Draining)
	w.expectSlotKept("a-web", "a-batch")
	w.expectBothFinish("a-web", "a-batch")

	// From then on its changes need none.
	w.Replace("clusters/a/web.yaml", "m7i.large", "m8i.large")
	w.Replace("clusters/a/batch.yaml", "c7i.xlarge", "c8i.xlarge")
	w.commitAndSync(0).expectPool("a-batch", plan.Replace, plan.Now)
	w.expect(pools, "a-web", instanceType, "m8i.large")
	w.sync(0, "--wait", "--timeout", "1m")
	w.expectSame("the state", w.status("a").State, status.InSync)
}

func TestAnUpgradeEndsThoughThePayloadsVersionIsNotItsTag(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.Replace("clusters/a/cluster.yaml", "4.20.2-multi", "4.20.5-approved")
	w.commitAndSync(0)
	w.await(clusters, "a", "status.version.history[0].version", "4.20.5")

	w.Replace("clusters/a/web.yaml", "4.20.2-multi", "4.20.5-approved")
	w.commitAndSync(0).expectPool("a-web", plan.Replace, plan.Now)
	w.await(pools, "a-web", "status.version", "4.20.5")
	w.awaitPools()
	w.sync(0)
	if cluster := w.status("a"); cluster.State != status.InSync || !w.operator.Census("a-web").Settled() {
		t.Fatalf("the cluster is %+v, and the machines are %+v", cluster, w.operator.Census("a-web"))
	}
	w.expectRollouts(map[string]int{"a-web": 1, "a-batch": 0})
	w.expectIdle()
}

func TestARolloutThatNeverStartsHaltsNothing(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.profile(oneAtATime)
	w.bringUp(standin.Options{})
	w.Replace("clusters/a/web.yaml", "instanceType:", "ami: "+standin.BootImage+"\n      instanceType:")
	id := w.commitAndSync(0).expectPool("a-web", plan.Replace, plan.Now).Rollout
	w.awaitReport("a-web")
	w.Replace("clusters/b/web.yaml", "m6i.large", "m7i.large")
	w.Commit("another cluster")
	w.expectSlotKept("a-web", "b-web")

	// Two hours are beyond both the operator's grace and the progress timeout.
	record := "gitsync/" + w.name + ".cluster." + w.name + ".a"
	aged := shiftTimes(w.field(configMaps, record, "data[record]"), -2*time.Hour)
	w.edit(configMaps, record, tree.JSON(tree.Map{"data": tree.Map{"record": aged}}))
	w.sync(0, "--wait", "--timeout", "1m")
	w.expectRollouts(map[string]int{"a-web": 0, "b-web": 1})
	cluster := w.status("a")
	if len(cluster.Rollouts) > 0 || len(cluster.NotStarted) != 1 || cluster.NotStarted[0].ID != id {
		t.Fatalf("the cluster is %+v", cluster)
	}
	w.expectText(w.gitsync(0, "status"), "not started a-web")
	w.expectSame("the events", slices.Compact(slices.Sorted(slices.Values(w.events("a-web")))),
		[]string{"Applied", "RolloutNotStarted", "RolloutStarted"})

	// The next rollout of the pool wipes it out.
	service := w.run()
	service.awaitText("/metrics", "gitsync_rollouts_not_started 1")
	w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
	service.awaitCommit(w.Commit("a real change"))
	service.awaitState("a", status.InSync)
	service.awaitText("/metrics", "gitsync_rollouts_not_started 0")
}

func TestAPoolThatComesUpOrGrowsIsNoSurprise(t *testing.T) {
	w := newWorld(t, "a")
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 6")
	w.startOperator(standin.Options{Lag: 400 * time.Millisecond})
	for _, replicas := range []string{"6", "12"} {
		w.Replace("clusters/a/web.yaml", "replicas: 6", "replicas: "+replicas)
		w.Commit("more machines")
		w.eventually(replicas+" machines", func() bool {
			w.sync(0)
			return w.field(pools, "a-web", "status.replicas") == replicas && isAtRest(w.getIn(pools, w.name, "a-web"))
		})
	}
	for _, pool := range []string{"a-web", "a-batch"} {
		if events := w.events(pool); slices.Contains(events, "RolloutUnplanned") {
			t.Errorf("the events of %s are %v", pool, events)
		}
	}
}
