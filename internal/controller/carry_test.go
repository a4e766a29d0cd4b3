package controller

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

func TestTheFirstPlanOfASyncEndsUpCurrent(t *testing.T) {
	pool := func(name string, when plan.When) plan.Pool { return plan.Pool{Namespace: "ns", Name: name, When: when} }
	rollout := func(pool string, when plan.When) plan.Rollout {
		return plan.Rollout{Pools: []string{"ns/" + pool}, When: when}
	}
	upgrade := func(namespace, name string, when plan.When) plan.Cluster {
		return plan.Cluster{Namespace: namespace, Name: name, Upgrade: &plan.Upgrade{When: when}}
	}
	var (
		stuck   = fleet.Problem{Severity: fleet.Error, Code: code.RolloutStuck}
		failure = fleet.Problem{Severity: fleet.Error, Code: code.ApplyFailed}
		early   = fleet.Problem{Severity: fleet.Warning, Code: code.DeletionDeferred}
		late    = fleet.Problem{Severity: fleet.Warning, Code: code.NotYetApplied}
	)
	first := plan.Plan{
		Changes: []plan.Change{
			{Object: "a written", Held: "in use"}, {Object: "b held"}, {Object: "c drift", Held: "error", Drift: true},
		},
		Pools: []plan.Pool{
			pool("waits", plan.Slot), pool("starts", plan.Slot), pool("started", plan.Slot), pool("patched", ""),
		},
		Rollouts: []plan.Rollout{rollout("waits", plan.Slot), rollout("started", plan.Slot)},
		Clusters: []plan.Cluster{{Name: "idle"}, upgrade("ns", "waits", plan.Slot), upgrade("ns", "started", plan.Slot)},
		Problems: fleet.Problems{stuck, early},
	}
	carryOver(&first, &plan.Plan{
		Changes:  []plan.Change{{Object: "b held", Held: "error"}},
		Rollouts: []plan.Rollout{rollout("waits", plan.Window), rollout("starts", plan.Now)},
		Clusters: []plan.Cluster{
			upgrade("ns", "waits", plan.Window), upgrade("other", "started", plan.Window), {Namespace: "ns", Name: "started"},
		},
		Problems: fleet.Problems{failure, late},
	})
	want := plan.Plan{
		Changes: []plan.Change{{Object: "a written"}, {Object: "b held", Held: "error"}, {Object: "c drift", Held: "error", Drift: true}},
		Pools: []plan.Pool{
			pool("waits", plan.Slot), pool("starts", plan.Now), pool("started", plan.Now), pool("patched", ""),
		},
		Rollouts: []plan.Rollout{rollout("waits", plan.Window), rollout("started", plan.Now)},
		Clusters: []plan.Cluster{{Name: "idle"}, upgrade("ns", "waits", plan.Window), upgrade("ns", "started", plan.Now)},
		Problems: fleet.Problems{failure, early},
		Summary:  first.Summary,
	}
	if diff := cmp.Diff(want, first); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
