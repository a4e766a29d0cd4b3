package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/controller/pass"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/delivery/propagate"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// This file runs the real controller, delivery and status, and brings about the faults of their writes.

const instance = "default"

// leader is one gitsync process.
type leader struct {
	controller *controller.Controller
	propagator *propagate.Propagator
	records    *store.Store
}

func (w *world) changeLeader(sim.Step) {
	records, server := store.New(w.server.Records(), instance, "gitsync"), management{w}
	clock, events := func() time.Time { return w.model.Now }, func(context.Context, event.Event) {}
	connection := propagate.Connection{Server: server, Records: records, Clock: clock, Events: events}
	runner := &pass.Runner{Instance: instance, Workers: 1, Records: records, Clock: clock, Events: events}
	w.leader = leader{
		records: records, propagator: propagate.Over(connection, slog.New(slog.DiscardHandler)),
		controller: controller.New(passServer{w.server.Objects(), server}, runner, controller.Settings{}),
	}
	w.server.DeliverRecords(records)
}

// busy is the value of Step.With for which the controllers go on working between gitsync's requests.
const busy = "busy"

// interruption is what Step.With does to the present step.
type interruption struct {
	with string
	at   int

	writes           int
	lastWrite        string
	failed, isKilled bool
}

func (w *world) beforeRequest() {
	if w.interruption.with == busy {
		w.model.stepAtRandom(w.model.Roll(11 * w.interruption.at))
	}
}

// fate returns the fault that a write suffers, or "".
func (w *world) fate(what string) (fault string) {
	i := &w.interruption
	if isNext := what != "inventory" || i.lastWrite != what; isNext {
		i.writes, i.lastWrite = i.writes+1, what
		w.beforeRequest()
		defer func() { w.tell("    write %d: %s %s", i.writes, what, fault) }()
	}
	switch {
	case i.isKilled:
		return sim.Killed
	case i.with == busy || i.with == "" || i.writes != i.at:
		return ""
	}
	if !i.failed {
		w.counts["interruption "+i.with]++
	}
	i.failed, i.isKilled = true, i.with == sim.Killed
	return i.with
}

// afterWork is what follows each pass and each delivery: the watch catches up, and the oracle asks for the verdicts.
func (w *world) afterWork() {
	w.server.DeliverRecords(w.records)
	if w.interruption.isKilled {
		w.interruption.isKilled = false
		w.changeLeader(sim.Step{})
	}
	if version := w.server.RecordVersion(); version != w.verdictsAt {
		w.verdicts, w.verdictsAt = status.Read(instance, w.records, status.Observations{}).Credentials, version
		w.countStages()
	}
	w.oracle.sawVerdicts(w.verdicts)
}

func (w *world) countStages() {
	for _, verdict := range w.verdicts {
		for _, holder := range verdict.Holders {
			w.reached["held by "+holder.Name] = true
		}
	}
	for _, record := range w.records.Clusters() {
		for _, waiting := range record.Waiting {
			w.reached["gate "+waiting.For] = true
		}
	}
}

// makePass makes one pass over the newest commit.
func (w *world) makePass(scope observed.Scope) {
	if w.git == nil || w.git.Revision != w.head().revision() {
		w.git = w.head().snapshot(w.git)
	}
	w.counts["passes"]++
	w.interruption.failed = false
	w.oracle.sawPassBegin(w.head())
	result, err := w.step(scope)
	if bug, isBug := errors.AsType[*controller.PanicError](err); isBug {
		panic(fmt.Sprint(bug.Cause, "\n", bug.Stack))
	}
	if result.Panics > 0 {
		panic("the log has a panic of the pass")
	}
	for _, problem := range cmp.Or(result.Plan, &plan.Plan{}).Problems {
		w.tell("    problem: %v", problem)
		if problem.Code == code.GuardRefused {
			w.reached["a refusal by the guard"] = true
		}
	}
	w.oracle.sawPass(w.head(), err == nil && !w.interruption.failed)
	w.afterWork()
}

// step has the controller look at what has changed, and at all that it has put off.
func (w *world) step(scope observed.Scope) (controller.Result, error) {
	if scope == observed.CommitsOnly {
		return w.controller.Step(context.Background(), w.git, w.model.Now.Add(time.Minute))
	}
	return w.controller.Pass(context.Background(), w.git, scope, controller.Fleet)
}

// deliver takes one step of delivery for a cluster, or for all of them.
func (w *world) deliver(cluster string, thorough bool) {
	for _, id := range w.recordedClusters() {
		if cluster != "" && id.Name != cluster {
			continue
		}
		w.counts["deliveries"]++
		w.oracle.sawDeliveryBegin(w.model.Cluster(id.Name))
		outcome := w.propagator.Reconcile(context.Background(), id, w.git.Profile, thorough)
		if outcome.Panic != nil {
			panic(outcome.Panic)
		}
		for _, problem := range outcome.Problems {
			w.tell("    problem: %v", problem)
		}
		w.afterWork()
	}
}

func (w *world) recordedClusters() []fleet.ID {
	return slices.SortedFunc(maps.Keys(w.records.Clusters()), fleet.ID.Compare)
}

// approve approves all that waits for it.
func (w *world) approve(sim.Step) {
	for _, id := range w.recordedClusters() {
		for _, waiting := range w.records.Cluster(id).Waiting {
			if waiting.For == "approval" {
				must(w.records.Approve(context.Background(), id, waiting.ID, "approved"))
			}
		}
	}
}
