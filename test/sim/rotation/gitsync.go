package rotation

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/event"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/planner"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/propagate"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/state/store"
	"github.com/gitsync-hcp/gitsync/internal/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// This file runs the real pass, delivery and status, and brings about the faults of their writes.

const instance = "default"

// leader is one gitsync process.
type leader struct {
	runner     *pass.Runner
	propagator *propagate.Propagator
	records    *store.Store
}

func (w *world) changeLeader(sim.Step) {
	records, server := store.New(w.server.Records(), instance, "gitsync"), management{w}
	clock, events := func() time.Time { return w.model.now }, func(context.Context, event.Event) {}
	connection := propagate.Connection{Server: server, Records: records, Clock: clock, Events: events}
	w.leader = leader{
		records: records, propagator: propagate.Over(connection, slog.New(slog.DiscardHandler)),
		runner: &pass.Runner{
			Instance: instance, Server: passServer{w.server.Objects(), server}, Workers: 1,
			Records: records, Clock: clock, Events: events,
		},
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
		w.model.stepAtRandom(w.model.roll(8 * w.interruption.at))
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

var noSchemas = map[string]observed.Schema{hostedCluster: {}, nodePool: {}, externalSecret: {}}

// makePass makes one pass over the newest commit.
func (w *world) makePass(scope observed.Scope) {
	if w.git == nil || w.git.Revision != w.head().revision() {
		w.git = w.head().snapshot(w.git)
	}
	w.counts["passes"]++
	w.interruption.failed = false
	ctx, p := context.Background(), w.runner.Begin(w.git, scope)
	key, err := w.records.Key(ctx, true)
	if err == nil {
		p.Follow(ctx)
		p.Rules = observed.RulesFor(w.git.Profile, operatorReports, nil)
		err = p.Execute(ctx, work.For(w.decide(ctx, p, key)))
	}
	for _, problem := range p.Result().Problems {
		w.tell("    problem: %v", problem)
		if problem.Code == code.GuardRefused {
			w.reached["a refusal by the guard"] = true
		}
	}
	w.oracle.sawPass(w.head(), err == nil && !w.interruption.failed)
	w.afterWork()
}

// decide plans, and plans again if that turns out to depend on a syncer.
func (w *world) decide(ctx context.Context, p *pass.Pass, key state.Key) *planner.Decision {
	syncers := map[fleet.ID]observed.Presence{}
	for {
		seen := p.Observe(ctx, key)
		seen.Schemas, seen.Syncers = noSchemas, maps.Clone(syncers)
		decision := planner.Decide(w.git, seen)
		for _, cluster := range decision.Needs.Syncers {
			syncers[cluster] = w.propagator.Syncer(ctx, cluster)
		}
		if len(syncers) == len(seen.Syncers) {
			return decision
		}
	}
}

// deliver takes one step of delivery for a cluster, or for all of them.
func (w *world) deliver(cluster string, thorough bool) {
	for _, id := range w.recordedClusters() {
		if cluster != "" && id.Name != cluster {
			continue
		}
		w.counts["deliveries"]++
		w.oracle.sawDeliveryBegin(w.model.cluster(id.Name))
		outcome := w.propagator.Reconcile(context.Background(), id, w.git.Profile, thorough)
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
