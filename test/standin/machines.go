package standin

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

type phase int

const (
	booting phase = iota
	ready
	// rebooting: its node is being updated in place.
	rebooting
	draining
)

type machine struct {
	name string
	// set hashes what it was made from, or in an InPlace pool what its node was last updated to.
	set   string
	phase phase
	// until is the earliest end of its phase.
	until time.Time
	// upToDate is the status of its condition of that name, which is empty at first.
	upToDate string
	// served holds every payload that ignition-server would have given it while it booted.
	served []string
}

// machineGroup is the truth about a pool's machines. The objects of Cluster API only report on it.
type machineGroup struct {
	pace     *pace
	inPlace  bool
	machines []*machine
	// set is that of an up-to-date machine, and wanted how many there should be.
	set    string
	wanted int64
	// rolling lasts from a change of set until the machines have settled.
	rolling        bool
	rollouts, made int
}

// newMachineGroup takes over the machines of an owner that is there already, as up to date.
func (o *Operator) newMachineGroup(pool tree.Map) *machineGroup {
	g := &machineGroup{pace: o.newPace("machines", nameOf(pool)), inPlace: isInPlace(pool)}
	if owner := o.ownerOf(pool); owner != nil {
		g.aimAt(owner)
		for range g.wanted {
			m := g.add(nameOf(pool), 0)
			m.phase, m.upToDate = ready, "True"
		}
	}
	return g
}

// runClusterAPI takes one step towards what the owner of a pool's machines asks for, and reports on it.
func (o *Operator) runClusterAPI(pool, cluster tree.Map, g *machineGroup) {
	owner := o.ownerOf(pool)
	if owner == nil || tree.Get(owner, pausedAnnotation...) != nil || !g.pace.due() {
		return
	}
	resource, _ := o.ownerKind(pool)
	g.aimAt(owner)
	// The first answer to a new spec says that it has been seen, before any machine has moved.
	if isObserved(owner) && !o.isHeld(pool, g, Counting) {
		g.recountOne()
		switch {
		case o.endPhases(pool, g): // So that all machines are ready for a moment between two of them.
		case g.scaleDown():
		case !g.inPlace:
			o.replace(pool, g)
		case !o.updateInPlace(pool, owner, g):
			o.save(resource, owner, withAnnotation(owner, inPlaceCurrent, annotation(owner, inPlaceTarget)))
			owner = o.ownerOf(pool)
		}
		o.serveBooting(pool, g)
		g.rolling = g.rolling && !g.census().Settled()
	}
	if owner != nil && o.writeMachines(pool, g) {
		o.save(resource, owner, g.withCounts(owner, o.keepsNewerCounts(cluster)), "status")
	}
}

func (g *machineGroup) aimAt(owner tree.Map) {
	g.wanted = tree.Int(owner, "spec", "replicas")
	set := hash(tree.JSON(tree.Get(owner, "spec", "template")))
	if g.inPlace {
		set = annotation(owner, inPlaceTarget)
	}
	isChange := g.set != "" && g.set != set
	g.set, g.rolling = set, g.rolling || isChange
	// A revert goes back to a set that still has machines, and keeps those.
	if isChange && g.count(g.isNew) == 0 {
		g.rollouts++
	}
}

func (g *machineGroup) isNew(m *machine) bool { return m.set == g.set }

func (g *machineGroup) count(matches func(*machine) bool) (count int64) {
	for _, m := range g.machines {
		if matches(m) {
			count++
		}
	}
	return count
}

func (g *machineGroup) add(pool string, nodeTime time.Duration) *machine {
	m := &machine{name: fmt.Sprintf("%s-%s-%d", pool, g.set, g.made), set: g.set, phase: booting}
	if g.rolling {
		m.until = time.Now().Add(nodeTime)
	}
	g.machines, g.made = append(g.machines, m), g.made+1
	return m
}

// endPhases lets machines finish booting and draining, and reports whether any did.
func (o *Operator) endPhases(pool tree.Map, g *machineGroup) bool {
	before := len(g.machines)
	if !o.isHeld(pool, g, Draining) {
		g.machines = slices.DeleteFunc(g.machines, func(m *machine) bool { return m.phase == draining })
	}
	ended := len(g.machines) < before
	for _, m := range g.machines {
		isStarting := m.phase == booting || m.phase == rebooting
		if !isStarting || o.isHeld(pool, g, Booting) || time.Now().Before(m.until) {
			continue
		}
		m.phase, ended = ready, true
		if g.pace.IntN(2) == 0 {
			break // The others take longer.
		}
	}
	return ended
}

// scaleDown drains the machines that are not wanted even of the right set, and reports whether there were any.
func (g *machineGroup) scaleDown() (drained bool) {
	var kept int64
	for _, m := range g.machines {
		if m.phase == draining || !g.inPlace && !g.isNew(m) {
			continue
		}
		if kept++; kept > g.wanted {
			m.phase, drained = draining, true
		}
	}
	return drained
}

// replace adds new machines and drains old ones, as far as the pool's strategy allows.
func (o *Operator) replace(pool tree.Map, g *machineGroup) {
	strategy := tree.Object(pool, "spec", "management", "replace")
	limit := func(field string, roundUp bool) int64 {
		amount := intstr.Parse(fmt.Sprint(tree.Get(strategy, "rollingUpdate", field)))
		count, _ := intstr.GetScaledValueFromIntOrPercent(&amount, int(g.wanted), roundUp) // It is 0 if absent.
		return int64(count)
	}
	surge, unavailable := limit("maxSurge", true), limit("maxUnavailable", false)
	onDelete := strategy["strategy"] == "OnDelete"
	if surge+unavailable == 0 && !onDelete {
		surge = 1
	}
	for g.count(g.isNew) < g.wanted && int64(len(g.machines)) < g.wanted+surge {
		g.add(nameOf(pool), o.NodeTime)
	}
	for _, m := range g.machines {
		spare := g.count(func(m *machine) bool { return m.phase == ready }) > g.wanted-unavailable
		if !g.isNew(m) && !onDelete && (m.phase != ready || spare) {
			m.phase = draining
		}
	}
}

// updateInPlace reboots one node at a time into the target, and reports whether that is still going on.
// As in HyperShift, it does nothing once the annotations agree, whatever the nodes have.
func (o *Operator) updateInPlace(pool, owner tree.Map, g *machineGroup) bool {
	for int64(len(g.machines)) < g.wanted {
		g.add(nameOf(pool), 0)
	}
	if annotation(owner, inPlaceCurrent) == annotation(owner, inPlaceTarget) {
		return false
	}
	if g.count(func(m *machine) bool { return m.phase != ready }) > 0 {
		return true
	}
	for _, m := range g.machines {
		if !g.isNew(m) {
			m.set, m.phase, m.until = g.set, rebooting, time.Now().Add(o.NodeTime)
			return true
		}
	}
	return false
}

// writeMachines keeps a Machine object for each machine, if the options ask for that.
func (o *Operator) writeMachines(pool tree.Map, g *machineGroup) bool {
	if !o.Machines {
		return true
	}
	resource, namespace, owner := o.served(Machines), o.machineNamespace(pool), o.Namespace+"/"+nameOf(pool)
	owned := func(object tree.Map) tree.Map { return withAnnotation(object, "nodePool", owner) }
	for _, m := range g.machines {
		if !o.ensure(resource, "Machine", namespace, m.name, owned) {
			return false
		}
	}
	for _, object := range o.list(resource, namespace) {
		exists := slices.ContainsFunc(g.machines, func(m *machine) bool { return m.name == nameOf(object) })
		if !exists && annotation(object, "nodePool") == owner && !o.remove(resource, namespace, nameOf(object)) {
			return false
		}
	}
	return true
}
