package sim

import (
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// scopes holds the steps that run gitsync.
var scopes = map[string]scope{
	"pass":            {commits: true},
	"pass-with-drift": {commits: true, drift: true},
	"fix-drift":       {drift: true},
}

// pass runs gitsync on the newest commit.
func (w *world) pass(step Step) {
	asked := scopes[step.Do]
	asked.drift = asked.drift && !w.head().reportsDrift
	if asked == (scope{}) {
		return
	}
	run := &syncRun{world: w, step: step}
	w.oracle.beforeSync()
	result := w.backend.sync(w.head(), asked, run)
	w.shown = nil
	w.counts["syncs"]++
	if run.interrupted {
		w.counts["interruption "+step.With]++
	}
	for _, cluster := range w.status().Clusters {
		for _, waiting := range cluster.Waiting {
			w.counts["gate "+waiting.For]++
		}
		if w.trace != nil {
			w.trace("      %s is %s: %s %s %s", cluster.Name, cluster.State, tree.JSON(cluster.Waiting),
				tree.JSON(cluster.Rollouts), tree.JSON(cluster.Problems))
		}
	}
	w.oracle.afterSync(result, run.interrupted)
	if kind, detail, _ := strings.Cut(result.unnoticed, ": "); kind != "" && !w.oracle.plannerIsBroken {
		w.oracle.fail(5, "the queue is empty, and "+kind, "%s", detail)
	}
}

// syncRun is the witness of one sync. It brings about the step's interruption, and tells the oracle what it sees.
type syncRun struct {
	*world
	step Step

	writes      int
	interrupted bool
	// inInventory is set while the last write was for the inventory.
	inInventory bool
}

func (r *syncRun) now() time.Time { return r.clock }

func (r *syncRun) beforeWrite(sent write) string {
	// The parts of the inventory are written in no fixed order, so they count as one write.
	isInventory := recordNamed(sent.record) == inventoryRecord
	isNext := !isInventory || !r.inInventory
	r.inInventory = isInventory
	if isNext {
		r.writes++
	}
	fault := r.faultFor(sent, isNext)
	r.oracle.beforeWrite = r.backend.live()[sent.object]
	if r.trace != nil && (fault != "" || !isInventory) {
		r.trace("    write %d: %s %s%s %s", r.writes, sent.verb, sent.object.name, sent.record, fault)
	}
	if fault != "" {
		r.oracle.sawFailedWrite(sent, fault)
	}
	return fault
}

func (r *syncRun) faultFor(sent write, isNext bool) string {
	switch {
	case r.step.With == "" || r.writes < r.step.At:
		return ""
	case r.writes > r.step.At && r.step.With == killed:
		return killed
	case r.writes > r.step.At:
		return ""
	}
	r.interrupted = true
	if _, isStep := r.kinds[r.step.With]; isStep {
		if isNext {
			r.take(Step{Do: r.step.With, On: r.step.On, N: r.step.N})
		}
		return ""
	}
	// With an N of 1, half of the inventory lands.
	if r.inInventory && r.step.N == 1 && sent.record[len(sent.record)-1]%2 == 0 {
		return ""
	}
	return r.step.With
}

func (r *syncRun) afterWrite(sent write) {
	if r.trace != nil {
		object := r.backend.live()[sent.object]
		r.trace("        %.300s", tree.JSON(object["spec"])+tree.JSON(object["data"]))
	}
	r.oracle.sawWrite(sent)
}

func (r *syncRun) stepped(wasNarrow bool) {
	if wasNarrow {
		r.counts["writes with few clusters in view"]++
	}
}

func (r *syncRun) wasInterrupted() bool { return r.interrupted }

func (r *syncRun) passEnded() { r.oracle.sawPassEnd() }

// idle lets the few seconds go by that gitsync gives the operator to see a pause or a write.
func (r *syncRun) idle() {
	r.clock = r.clock.Add(3 * time.Second)
	r.operator.step(onlyLook, r.clock)
}

func (r *syncRun) copySources() { r.operator.model.CopyAtOnce() }

func (r *syncRun) output(where, text string) { r.oracle.sawOutput(where, text) }
