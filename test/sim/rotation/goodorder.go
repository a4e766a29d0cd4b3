package rotation

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// This file is what a careful person does to finish a rotation.

// mostRounds is far more than a refresh of the payloads and a rollout of every pool need.
const mostRounds = 80

// bringToGoodOrder ends every fault and hold, lets gitsync finish, and then replaces all that nothing else replaces.
// The controllers keep lagging, so a yes that comes too early shows here as well.
func (w *world) bringToGoodOrder(step sim.Step) {
	w.resume(step)
	pushing(openEverything)(w, step)
	w.runUntilQuiet()
	if w.allSayYes() {
		return
	}
	// The remedies come in either order, so that each is sometimes all that stands before a yes.
	remedies := []func(){
		func() { pushing(rollEveryPool)(w, step) },
		func() { w.restartControlPlanes(step) },
		func() {
			w.wait(sim.Step{N: slices.Index(waits, 16*time.Minute)})
			w.replaceKarpenterNodes(sim.Step{N: 1})
		},
	}
	for i := range remedies {
		remedies[(i+step.N)%len(remedies)]()
		w.runUntilQuiet()
		if w.allSayYes() {
			return
		}
	}
}

func openEverything(w *world, next *commit, step sim.Step) {
	unpause(w, next, step)
	mend(w, next, step)
	mendEtcdKeys(w, next, step)
	for name, file := range next.clusters {
		file.suspended = false
		next.clusters[name] = file
	}
}

// runUntilQuiet goes on until neither gitsync nor HyperShift does anything, even after some minutes.
func (w *world) runUntilQuiet() {
	scope, quietRounds := observed.CommitsAndDrift, 0
	for range mostRounds {
		records, serial := w.server.RecordVersion(), w.model.Serial()
		w.approve(sim.Step{})
		w.overrideWhereAsked()
		w.round(scope)
		scope = observed.CommitsOnly
		if records != w.server.RecordVersion() || serial != w.model.Serial() || w.model.settle() {
			quietRounds = 0
			continue
		}
		if quietRounds++; quietRounds == 3 || w.allSayYes() && !w.hasOpenWork() {
			return
		}
		// The first wait outlasts gitsync's short timers, and the second brings its next look.
		w.model.Now = w.model.Now.Add([]time.Duration{70 * time.Second, 4 * time.Minute}[quietRounds-1])
	}
}

// overrideWhereAsked lets a rollout pass its stage where gitsync says that it never will, as when a rename of a shared
// source would roll two stages together. All others wait for their turn.
func (w *world) overrideWhereAsked() {
	for _, id := range w.recordedClusters() {
		for _, waiting := range w.records.Cluster(id).Waiting {
			if waiting.For == "stage" && strings.Contains(waiting.Message, "approve --now") {
				must(w.records.Override(context.Background(), id, waiting.ID, "approved"))
				w.oracle.sawOverride(waiting.Pools)
			}
		}
	}
}

func (w *world) hasOpenWork() bool {
	for _, record := range w.records.Clusters() {
		for _, pool := range record.Pools {
			if pool.Rollout != nil {
				return true
			}
		}
		if len(record.Waiting) > 0 {
			return true
		}
	}
	return false
}

func (w *world) allSayYes() bool {
	return !slices.ContainsFunc(w.verdicts, func(verdict status.Credential) bool {
		return !verdict.Revocable && w.canReachYes(path.Base(verdict.Object))
	})
}

// endInGoodOrder checks promise 4.
func (w *world) endInGoodOrder() {
	step := sim.Step{N: len(w.commits)}
	w.tell("the fleet is put in good order")
	w.oracle.isEnding = true
	pushing(reunite)(w, step)
	w.bringToGoodOrder(step)
	// A remedy that was taken while a restart of ignition-server was overdue has to be taken again.
	if !w.allSayYes() {
		w.reached["a second round of remedies"] = true
		w.rotateWhereAsked()
		w.bringToGoodOrder(step)
	}
	w.oracle.checkAllSayYes(w.verdicts)
}

// reunite finishes a rename that left clusters behind, since what they use cannot be revoked.
func reunite(_ *world, next *commit, _ sim.Step) {
	for name, file := range next.clusters {
		file.sources, file.keys = next.clusters["a"].sources, next.clusters["a"].keys
		next.clusters[name] = file
	}
}

// rotateWhereAsked follows the remedy for a cluster whose first content gitsync has no record of,
// as after a kill in the pass that created it, for an etcd key that was taken back before the operator acted,
// and for an edit of an ExternalSecret that brought no new content.
func (w *world) rotateWhereAsked() {
	for _, verdict := range w.verdicts {
		isAsking := func(holder status.Holder) bool {
			mayAsk := path.Base(holder.Cluster) == spareCluster || strings.Contains(holder.Message, "no encryption of etcd")
			return mayAsk && strings.HasSuffix(holder.Message, "rotate once more") ||
				strings.HasSuffix(holder.Message, "give it another credential")
		}
		switch source := path.Base(verdict.Object); {
		case !slices.ContainsFunc(verdict.Holders, isAsking):
		case isEtcdKey(source):
			pushing(rotateEtcdKey)(w, sim.Step{})
		default:
			pushing(rotate)(w, sim.Step{On: source})
		}
	}
}
