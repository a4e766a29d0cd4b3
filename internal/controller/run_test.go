package controller_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/controller/pass"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// These tests run the loop on synctest's clock, which no real server can follow, so they use the simulation's stand-in.

// running is a controller at work on the clusters a, b and c, each with one pool.
type running struct {
	*testing.T
	controller.Server
	memory     sim.MemoryServer
	records    *store.Store
	controller *controller.Controller
	// turn is held by whoever uses the stand-in, which has no lock of its own.
	turn chan struct{}

	git   *fleet.Snapshot
	steps []controller.Result
	// beforeApply may fail a write, or panic.
	beforeApply func(fleet.ID) error
}

func poolID(cluster string) fleet.ID {
	return fleet.NewID("NodePool", sim.MemoryNamespace, cluster+"-web")
}

func clusterID(name string) fleet.ID { return fleet.NewID("HostedCluster", sim.MemoryNamespace, name) }

func manifest(id fleet.ID, spec tree.Map) *fleet.Object {
	spec["release"] = tree.Map{"image": "registry.example.com/release:4.20.1-multi"}
	return fleet.NewObject(tree.Map{
		"apiVersion": "hypershift.openshift.io/v1beta1", "kind": id.Kind,
		"metadata": tree.Map{"name": id.Name, "namespace": id.Namespace}, "spec": spec,
	})
}

func pool(cluster string, replicas int64, size string) *fleet.Object {
	return manifest(poolID(cluster), tree.Map{
		"clusterName": cluster, "replicas": replicas, "management": tree.Map{"upgradeType": "Replace"},
		"platform": tree.Map{"type": "AWS", "aws": tree.Map{"instanceType": size}},
	})
}

func inBubble(t *testing.T, policy func(*fleet.RolloutPolicy), test func(*running)) {
	inBubbleWith(t, controller.Settings{}, policy, test)
}

func inBubbleWith(t *testing.T, settings controller.Settings, policy func(*fleet.RolloutPolicy), test func(*running)) {
	synctest.Test(t, func(t *testing.T) {
		r := &running{T: t, memory: sim.NewMemoryServer(func(string) string { return "" }), turn: make(chan struct{}, 1)}
		r.Server, r.records = r.memory.Objects(), store.New(r.memory.Records(), "default", "gitsync")
		r.git = &fleet.Snapshot{Revision: "first", Profile: fleet.DefaultProfile(), Objects: map[fleet.ID]*fleet.Object{}}
		policy(&r.git.Profile.Rollouts)
		for _, name := range []string{"a", "b", "c"} {
			r.git.Objects[clusterID(name)] = manifest(clusterID(name), tree.Map{"platform": tree.Map{"type": "AWS"}})
			r.git.Objects[poolID(name)] = pool(name, 2, "small")
		}
		r.controller = controller.New(r, &pass.Runner{
			Instance: "default", Records: r.records, Clock: time.Now, Workers: 1, Events: func(context.Context, event.Event) {},
		}, settings)
		go r.controller.Run(t.Context(), r)
		r.after(time.Second, func() {
			for _, name := range []string{"a", "b", "c"} {
				r.memory.SetStatus(poolID(name), tree.Map{"replicas": int64(2), "version": "4.20.1"})
			}
		})
		r.after(time.Second, func() { r.steps = nil })
		test(r)
	})
}

func asItIs(*fleet.RolloutPolicy) {}

// after lets some time go by, and then does something between two steps.
func (r *running) after(wait time.Duration, do func()) {
	time.Sleep(wait)
	synctest.Wait()
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	do()
}

func (r *running) Revision(context.Context) *fleet.Snapshot {
	r.turn <- struct{}{}
	return r.git
}

func (r *running) Around(_ context.Context, _ *fleet.Snapshot, step func() (controller.Result, error)) error {
	defer func() { <-r.turn }()
	result, err := step()
	if r.steps = append(r.steps, result); err != nil && r.Context().Err() == nil {
		r.Error(err)
	}
	return err
}

func (r *running) Apply(ctx context.Context, request kube.Request) (kube.Result, error) {
	if r.beforeApply != nil {
		if err := r.beforeApply(request.ID); err != nil {
			return kube.Result{}, err
		}
	}
	return r.Server.Apply(ctx, request)
}

func (r *running) commit(objects ...*fleet.Object) {
	r.after(0, func() {
		next := *r.git
		next.Revision, next.Objects = next.Revision+"+", maps.Clone(next.Objects)
		for _, object := range objects {
			next.Objects[object.ID] = object
		}
		r.git = &next
		r.controller.Hurry()
	})
}

// expect checks a cluster's pool after some time, as "replicas size what it waits for".
func (r *running) expect(wait time.Duration, cluster, want string) {
	r.Helper()
	r.after(wait, func() {
		r.Helper()
		spec := tree.Object(r.Get(poolID(cluster)).Content, "spec")
		got := fmt.Sprint(spec["replicas"], " ", tree.String(spec, "platform", "aws", "instanceType"))
		for _, waiting := range r.records.Cluster(clusterID(cluster)).Waiting {
			got += " " + waiting.For
		}
		if got != want {
			r.Errorf("at %s the pool of %s is %q, want %q", time.Now().UTC().Format(time.TimeOnly), cluster, got, want)
		}
	})
}

func (r *running) must(err error) {
	if err != nil {
		r.Fatal(err)
	}
}

func TestAPatchAndAStatusPlanOnlyTheirOwnCluster(t *testing.T) {
	inBubble(t, func(policy *fleet.RolloutPolicy) { policy.Approval = "required" }, func(r *running) {
		r.commit(pool("c", 2, "large"))
		r.expect(time.Second, "c", "2 small approval")
		r.after(0, func() { r.steps = nil })

		r.commit(pool("a", 3, "small"))
		r.expect(0, "a", "3 small")
		r.after(0, func() { r.memory.SetStatus(poolID("b"), tree.Map{"replicas": int64(3), "version": "4.20.1"}) })
		r.after(time.Hour, func() {
			for _, step := range r.steps {
				if step.Reach != controller.Changes || step.Work.Clusters[clusterID("c")] != nil {
					r.Fatalf("a step had the reach %d, and planned %v", step.Reach, step.Work.Clusters)
				}
			}
		})
	})
}

func TestChangesThatKeepComingShareTheirSteps(t *testing.T) {
	inBubble(t, asItIs, func(r *running) {
		for i := range int64(1000) {
			r.after(time.Millisecond, func() { r.memory.SetStatus(poolID("a"), tree.Map{"replicas": i, "version": "4.20.1"}) })
		}
		r.after(0, func() {
			if len(r.steps) < 5 || len(r.steps) > 11 {
				r.Errorf("a second of changes took %d steps", len(r.steps))
			}
		})
	})
}

func TestAnApprovalStartsItsRolloutAtOnce(t *testing.T) {
	inBubble(t, func(policy *fleet.RolloutPolicy) { policy.Approval = "required" }, func(r *running) {
		r.commit(pool("a", 2, "large"))
		r.expect(time.Hour, "a", "2 small approval")
		r.after(time.Second, func() {
			r.must(r.records.Approve(r.Context(), clusterID("a"), r.records.Cluster(clusterID("a")).Waiting[0].ID, "yes"))
		})
		r.expect(0, "a", "2 large")
	})
}

func TestAWindowOpensWithNothingElseHappening(t *testing.T) {
	window := fleet.Window{Schedule: "0 2 * * *", TimeZone: "UTC"}
	window.Duration.Duration = time.Hour
	inBubble(t, func(policy *fleet.RolloutPolicy) { policy.Windows = []fleet.Window{window} }, func(r *running) {
		r.commit(pool("a", 2, "large"))
		r.expect(119*time.Minute, "a", "2 small window") // The clock starts at midnight.
		r.expect(time.Minute+10*time.Second, "a", "2 large")
	})
}

func TestAFreedSlotGoesToTheFirstInLine(t *testing.T) {
	inBubble(t, func(policy *fleet.RolloutPolicy) { policy.MaxConcurrentPools = 1 }, func(r *running) {
		r.commit(pool("a", 2, "large"), pool("b", 2, "large"), pool("c", 2, "large"))
		r.expect(time.Second, "a", "2 large")
		r.after(0, func() {
			r.must(r.records.UpdateCluster(r.Context(), clusterID("a"), func(record *state.Cluster) {
				record.Pools["a-web"].Rollout = nil
			}))
			// Only the last in line has a reason of its own to be looked at.
			r.memory.SetStatus(poolID("c"), tree.Map{"replicas": int64(2), "version": "4.20.1", "more": true})
		})
		r.expect(time.Second, "b", "2 large")
		r.expect(0, "c", "2 small slot")
	})
}

func TestAResumedPoolMovesOnlyAfterItsRevertIsWritten(t *testing.T) {
	inBubble(t, asItIs, func(r *running) {
		isBraked := func() bool { return rollout.IsBraked(r.Get(poolID("a")).Content) }
		r.commit(pool("a", 2, "large"))
		r.after(time.Second, func() { r.must(r.records.SetBrake(r.Context(), fleet.ID{}, &state.Brake{By: "someone"})) })
		r.commit(pool("a", 2, "small"))
		r.expect(time.Second, "a", "2 large paused")

		// The resume comes together with a commit for another cluster.
		r.after(0, func() {
			r.beforeApply = func(id fleet.ID) error {
				if id == poolID("a") && !isBraked() {
					r.Error("the pool was released before the revert")
				}
				return nil
			}
			r.git = &fleet.Snapshot{Revision: "other", Profile: r.git.Profile, Objects: maps.Clone(r.git.Objects)}
			r.git.Objects[poolID("b")] = pool("b", 3, "small")
			r.must(r.records.SetBrake(r.Context(), fleet.ID{}, nil))
		})
		r.expect(time.Second, "a", "2 small")
		r.expect(0, "b", "3 small")
	})
}

func TestARefusedWriteIsTriedAgainEverMoreSlowly(t *testing.T) {
	inBubble(t, asItIs, func(r *running) {
		tries := 0
		r.after(0, func() {
			r.beforeApply = func(fleet.ID) error {
				tries++
				return fmt.Errorf("refusal")
			}
		})
		r.commit(pool("a", 3, "small"))
		r.after(10*time.Minute, func() {
			if r.beforeApply = nil; tries < 20 || tries > 40 {
				r.Errorf("in ten minutes there were %d tries", tries)
			}
		})
		r.expect(25*time.Second, "a", "3 small")
	})
}

func TestAPanicInAWriteCostsOneCluster(t *testing.T) {
	inBubble(t, asItIs, func(r *running) {
		r.after(0, func() {
			r.beforeApply = func(id fleet.ID) error {
				if id == poolID("a") {
					panic("planted")
				}
				return nil
			}
		})
		r.commit(pool("a", 3, "small"), pool("b", 3, "small"))
		r.expect(0, "b", "3 small")
		r.after(0, func() {
			if problems := tree.JSON(r.records.Cluster(clusterID("a")).Problems); !strings.Contains(problems, "has panicked") {
				r.Errorf("the problems of a are %s", problems)
			}
			r.beforeApply = nil
		})
		r.expect(time.Minute, "a", "3 small")
	})
}

func TestAnErrorInTheCanaryHoldsTheRest(t *testing.T) {
	stages := func(policy *fleet.RolloutPolicy) {
		policy.Stages = []fleet.Stage{{Name: "canary"}}
		policy.Stages[0].Clusters.MatchLabels = map[string]string{"canary": "yes"}
	}
	inBubble(t, stages, func(r *running) {
		r.commit(fleet.NewObject(tree.With(r.git.Objects[clusterID("a")].Content, "yes", "metadata", "labels", "canary")))
		broken := pool("a", 2, "small")
		broken = fleet.NewObject(tree.With(broken.Content, []any{tree.Map{"name": "missing"}}, "spec", "config"))
		r.commit(broken, pool("b", 2, "large"))
		r.expect(time.Minute, "b", "2 small stage")
		r.commit(pool("a", 2, "small"))
		r.expect(time.Second, "b", "2 large")
	})
}
