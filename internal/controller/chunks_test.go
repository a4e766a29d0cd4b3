package controller_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func (r *running) replicas(cluster string) int64 {
	return tree.Int(r.Get(poolID(cluster)).Content, "spec", "replicas")
}

func TestALargeFleetIsPlannedInChunksButItsCostsTogether(t *testing.T) {
	var planned []int
	settings := controller.Settings{ChunkSize: 1, Work: func(decision *planner.Decision) *work.Work {
		planned = append(planned, len(decision.Draft.Clusters))
		return work.For(decision)
	}}
	inBubbleWith(t, settings, asItIs, func(r *running) {
		r.after(0, func() {
			if slices.Max(planned[:4]) != 1 || len(r.records.Clusters()) != 3 || r.records.Instance().Commit != "first" {
				t.Errorf("the first apply planned %v clusters at a time, and recorded %+v", planned, r.records.Instance())
			}
			next := *r.git
			next.Profile.Rollouts.MaxConcurrentPools, next.Profile.Exclude = 1, []string{"any change of the profile"}
			next.Objects = map[fleet.ID]*fleet.Object{poolID("a"): pool("a", 3, "small")}
			for _, name := range []string{"a", "b", "c"} {
				next.Objects[clusterID(name)] = r.git.Objects[clusterID(name)]
			}
			next.Objects[poolID("b")], next.Objects[poolID("c")] = pool("b", 2, "large"), pool("c", 2, "large")
			r.git, r.steps = &next, nil
			r.controller.Hurry()
		})
		r.after(time.Second, func() {
			if changes := r.steps[0].Plan.Changes; len(changes) != 3 || changes[0].Object != poolID("a").String() || r.replicas("a") != 3 {
				t.Errorf("the changes are %+v", changes)
			}
			if !r.records.Cluster(clusterID("b")).Follows("b-web") || r.records.Cluster(clusterID("c")).Waiting[0].For != "slot" {
				t.Error("b and c do not share the one slot")
			}
		})
	})
}

func TestAPanicInPlanningCostsOneCluster(t *testing.T) {
	isBroken := false
	settings := controller.Settings{Work: func(decision *planner.Decision) *work.Work {
		if isBroken && decision.Draft.ClusterOf(clusterID("a")) != nil {
			panic("a bug")
		}
		return work.For(decision)
	}}
	inBubbleWith(t, settings, asItIs, func(r *running) {
		r.after(0, func() { isBroken = true })
		r.commit(pool("a", 3, "small"), pool("b", 3, "small"))
		r.after(time.Second, func() {
			problems := r.records.Instance().Problems
			if r.replicas("a") != 2 || r.replicas("b") != 3 || len(problems) != 1 || problems[0].Object != clusterID("a").String() {
				t.Errorf("a has %d nodes and b %d; the problems are %+v", r.replicas("a"), r.replicas("b"), problems)
			}
			isBroken = false
		})
		r.after(time.Minute, func() {
			if r.replicas("a") != 3 || len(r.records.Instance().Problems) > 0 {
				t.Error("a has not caught up")
			}
		})
	})
}

func TestAStepInChunksReportsAllThatTheyDid(t *testing.T) {
	stepwise(t, func(r *running) {
		r.restart(controller.Settings{ChunkSize: 2})
		r.holdRolloutOfA()
		r.beforeApply = func(id fleet.ID) error {
			if id == poolID("c") {
				panic("planted")
			}
			return nil
		}
		r.revise(pool("b", 3, "small"), pool("c", 3, "small"), notes()).Profile.Prune.Limit++
		if got := r.step(); got.Writes != 2 || got.Panics != 2 || len(got.Plan.Changes) != 4 {
			t.Errorf("there were %d writes and %d panics, and the changes are %+v", got.Writes, got.Panics, got.Plan.Changes)
		}
	})
}

func TestOnlyAFleetBeyondTheChunkSizeIsSplit(t *testing.T) {
	for _, size := range []int{2, 3} {
		synctest.Test(t, func(t *testing.T) {
			var planned []int
			r := newRunning(t, controller.Settings{ChunkSize: size, Work: func(decision *planner.Decision) *work.Work {
				planned = append(planned, len(decision.Draft.Clusters))
				return work.For(decision)
			}}, asItIs)
			if writes := r.step().Writes; planned[0] != size || (len(planned) == 1) != (size == 3) || writes != 6 {
				t.Errorf("with chunks of %d the plans had %v clusters, and made %d writes", size, planned, writes)
			}
		})
	}
}
