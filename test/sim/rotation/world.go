package rotation

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// Player plays histories of the steps that Draw makes.
type Player struct{}

// world plays one history.
type world struct {
	server sim.MemoryServer
	model  *hyperShift
	oracle *oracle
	leader
	interruption interruption

	commits []*commit
	// git is the last commit that a pass has read.
	git        *fleet.Snapshot
	valuesUsed [credentialCount]int
	// verdicts are those of the records at the version verdictsAt.
	verdicts   []status.Credential
	verdictsAt int64

	trace  sim.Trace
	counts sim.Counts
	// reached holds what is counted once for each history.
	reached map[string]bool
}

var beginning = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)

func newWorld(trace sim.Trace) *world {
	return &world{commits: []*commit{firstCommit()}, trace: trace, counts: sim.Counts{}, reached: map[string]bool{}}
}

func (w *world) start(model *hyperShift) {
	w.model, model.server = model, w.server
	w.oracle = newOracle(w)
	w.changeLeader(sim.Step{})
}

// settled is the world from which every history starts: the first commit, with all its machines.
var settled = sync.OnceValue(func() *world {
	w := newWorld(nil)
	w.server = sim.NewMemoryServer(w.fate)
	w.start(&hyperShift{now: beginning})
	for range 3 {
		w.makePass(observed.CommitsAndDrift)
		w.deliver("", false)
		w.model.settle()
	}
	w.model.now = w.model.now.Add(time.Hour)
	return w
})

// Play takes the steps until a promise breaks, and then puts the fleet in good order.
func (Player) Play(history sim.History, trace sim.Trace) (outcome sim.Outcome) {
	w := newWorld(trace)
	w.server, w.git = settled().server.Clone(w.fate), settled().git
	w.start(settled().model.clone())
	defer func() {
		// A broken promise ends the history by a panic too, since it is often seen in the middle of a pass.
		if cause := recover(); cause != nil && w.oracle.failure == nil {
			w.oracle.failure = &sim.Failure{Kind: "panic", Detail: fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
		for name := range w.reached {
			w.counts["histories with: "+name]++
		}
		outcome = sim.Outcome{Failure: w.oracle.failure, Counts: w.counts}
	}()
	for _, step := range history {
		w.counts["step "+step.Do]++
		w.take(step)
	}
	w.endInGoodOrder()
	return outcome
}

func (w *world) take(step sim.Step) {
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == step.Do })
	if i < 0 {
		panic("there is no step " + step.Do)
	}
	w.tell("%s %v", w.model.now.Format("15:04:05.0"), step)
	// The dice depend on the step alone, so that leaving out another step changes as little as it can.
	w.model.dice.Seed(uint64(step.N), uint64(i))
	w.interruption = interruption{with: step.With, at: step.At}
	kinds[i].take(w, step)
	w.interruption = interruption{}
	w.oracle.checkHolders()
	w.tellState()
}

func (w *world) head() *commit { return w.commits[len(w.commits)-1] }

func (w *world) chooseTraits(step sim.Step) {
	w.model.traits = traits{
		hasSyncer: step.N&1 != 0, restartsPods: step.N&2 != 0, needsNudge: step.N&4 != 0, reportsEncryption: step.N&8 != 0,
	}
	w.model.settle()
}

func (w *world) pass(sim.Step)          { w.makePass(observed.CommitsOnly) }
func (w *world) passWithDrift(sim.Step) { w.makePass(observed.CommitsAndDrift) }
func (w *world) deliverTo(s sim.Step)   { w.deliver(s.On, s.N == 1) }

// run has gitsync and the controllers take turns, as they do when all are at work.
func (w *world) run(step sim.Step) {
	for range []int{1, 2, 4, 8}[step.N%4] {
		w.round(observed.CommitsOnly)
	}
}

func (w *world) round(scope observed.Scope) {
	w.makePass(scope)
	w.model.stepAtRandom(w.model.roll(30))
	w.deliver("", false)
	w.model.now = w.model.now.Add(2 * time.Second)
	w.model.stepAtRandom(50 + w.model.roll(300))
	w.oracle.checkHolders()
	w.tellState()
}

func (w *world) operate(step sim.Step) {
	if turns := []int{10, 40, 150, 0}[step.N%4]; turns > 0 {
		w.model.stepAtRandom(turns)
	} else {
		w.model.settle()
	}
}

// stall stops a controller in every cluster, or in one.
func (w *world) stall(step sim.Step) {
	w.model.stalled[step.On+[]string{"", "/a", "/b"}[step.N]] = true
}

func (w *world) resume(sim.Step) {
	clear(w.model.stalled)
	for _, c := range w.model.clusters {
		c.unreachable = false
	}
}

var waits = []time.Duration{
	10 * time.Second, 45 * time.Second, 2 * time.Minute, 6 * time.Minute, 16 * time.Minute, 65 * time.Minute,
	125 * time.Minute,
}

func (w *world) wait(step sim.Step) {
	w.model.now = w.model.now.Add(waits[step.N])
	w.oracle.sawTimePass()
}

func (w *world) cutOff(step sim.Step) { w.model.cluster(step.On).unreachable = true }

// crash ends one of ignition-server's pods, or only its process. Either way its cache is lost.
func (w *world) crash(step sim.Step) {
	c, skipped := w.model.cluster(step.On), step.N%2
	for i := range c.pods {
		if p := &c.pods[i]; p.name == ignitionServer && skipped > 0 {
			skipped--
		} else if p.name == ignitionServer {
			p.payloads, p.building, p.startedAt = nil, payload{}, time.Time{}
			if step.N >= 2 {
				p.deletedAt = w.model.now
			}
			w.oracle.sawCrash(c)
			return
		}
	}
}

func (w *world) restartControlPlanes(sim.Step) {
	for _, c := range w.model.clusters {
		c.restartedAt = w.model.nextSerial()
		w.oracle.sawCrash(c)
	}
}

// deleteMachine is what a health check does, or a person. Cluster API makes another.
func (w *world) deleteMachine(step sim.Step) {
	if p := w.model.cluster(clusterOf(step.On)).pool(step.On); p != nil && len(p.machines) > 0 {
		p.machines[step.N%len(p.machines)].deletedAt = w.model.now
	}
}

// replaceKarpenterNodes deletes them all, and has Karpenter keep that many from now on.
func (w *world) replaceKarpenterNodes(step sim.Step) {
	for _, c := range w.model.clusters {
		if p := c.pool(karpenter); p != nil {
			p.replicas, p.machines = step.N, nil
		}
	}
}

// editSource gives cluster a's live source a content that is not from Git.
func (w *world) editSource(step sim.Step) {
	of := credentialOf(step.On)
	name, before := w.model.source("a", of)
	if w.server.Content(externalSecret, name) != nil {
		return // External Secrets watches its Secrets, and puts them back at once.
	}
	if value := w.unusedValue(of); value != 0 && before != 0 {
		w.server.Patch(idOf(of.kind(), name), "kubectl-edit", tree.Map{"data": of.data(value)})
		w.oracle.sawOutsideEdit(name, before, value)
	}
}
