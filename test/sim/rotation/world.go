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
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// Player plays histories of the steps that Draw makes.
type Player struct {
	// Salt changes the order in which the controllers take their turns in a history.
	Salt int
}

// world plays one history.
type world struct {
	server sim.MemoryServer
	model  *hyperShift
	oracle *oracle
	leader
	interruption interruption
	salt         int
	// unreachable holds the hosted clusters that do not answer.
	unreachable map[string]bool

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
	return &world{
		commits: []*commit{firstCommit()}, unreachable: map[string]bool{},
		trace: trace, counts: sim.Counts{}, reached: map[string]bool{},
	}
}

func (w *world) start(model *standin.Model) {
	w.model = hostOn(w.server, model)
	w.oracle = newOracle(w)
	w.changeLeader(sim.Step{})
}

// settled is the world from which every history starts: the first commit, with all its machines.
var settled = sync.OnceValue(func() *world {
	w := newWorld(nil)
	w.server = sim.NewMemoryServer(w.fate)
	w.start(standin.New(nil, optionsFor(0), beginning))
	w.model.PublishRelease(sim.MemoryNamespace)
	for range 3 {
		w.makePass(observed.CommitsAndDrift)
		w.deliver("", false)
		w.model.settle()
	}
	w.model.Now = w.model.Now.Add(time.Hour)
	return w
})

// Play takes the steps until a promise breaks, and then puts the fleet in good order.
func (p Player) Play(history sim.History, trace sim.Trace) (outcome sim.Outcome) {
	w := newWorld(trace)
	w.server, w.git = settled().server.Clone(w.fate), settled().git
	w.salt = p.Salt
	w.start(settled().model.Model)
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
	w.tell("%s %v", w.model.Now.Format("15:04:05.0"), step)
	// The dice depend on the step alone, so that leaving out another step changes as little as it can.
	w.model.Dice.Seed(uint64(step.N), uint64(i+w.salt*len(kinds)))
	w.interruption = interruption{with: step.With, at: step.At}
	kinds[i].take(w, step)
	w.interruption = interruption{}
	w.oracle.checkHolders()
	w.tellState()
}

func (w *world) head() *commit { return w.commits[len(w.commits)-1] }

func (w *world) chooseTraits(step sim.Step) {
	w.model.Become(optionsFor(step.N))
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
	w.model.stepAtRandom(w.model.Roll(40))
	w.deliver("", false)
	w.model.Now = w.model.Now.Add(2 * time.Second)
	w.model.stepAtRandom(70 + w.model.Roll(400))
	w.oracle.checkHolders()
	w.tellState()
}

func (w *world) operate(step sim.Step) {
	if turns := []int{14, 55, 200, 0}[step.N%4]; turns > 0 {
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
	clear(w.unreachable)
}

var waits = []time.Duration{
	10 * time.Second, 45 * time.Second, 2 * time.Minute, 6 * time.Minute, 16 * time.Minute, 65 * time.Minute,
	125 * time.Minute,
}

func (w *world) wait(step sim.Step) {
	w.model.Now = w.model.Now.Add(waits[step.N])
	w.oracle.sawTimePass()
}

func (w *world) cutOff(step sim.Step) { w.unreachable[step.On] = true }

// crash ends one of ignition-server's pods, or only its process. Either way its cache is lost.
func (w *world) crash(step sim.Step) {
	c, skipped := w.model.Cluster(step.On), step.N%2
	for i := range c.Pods {
		if p := &c.Pods[i]; p.IsIgnitionServer() && skipped > 0 {
			skipped--
		} else if p.IsIgnitionServer() {
			if w.model.Crash(c, p); step.N >= 2 {
				w.model.DeletePod(c, p)
			}
			w.oracle.sawCrash(c)
			return
		}
	}
}

func (w *world) restartControlPlanes(sim.Step) {
	for _, c := range w.model.Clusters {
		w.model.RestartPods(c)
		w.oracle.sawCrash(c)
	}
}

func (w *world) deleteMachine(step sim.Step) {
	c := w.model.Cluster(clusterOf(step.On))
	if p := c.Pool(step.On); p != nil && len(p.Machines) > 0 {
		w.model.DeleteMachine(c, p, &p.Machines[step.N%len(p.Machines)])
	}
}

func (w *world) replaceKarpenterNodes(step sim.Step) {
	for _, c := range w.model.Clusters {
		w.model.ReplaceKarpenterNodes(c, step.N)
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
