package standin

import (
	"slices"
	"strconv"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the life of a machine: it fetches its payload, joins, may be updated in place, and is drained.

// Machine is the truth about a machine and its Node.
type Machine struct {
	Name   string
	Serial int
	// Target is what it was made from, or updated to. IsReplacement is set if a rollout made or updated it.
	Target        Target
	IsReplacement bool
	// Holds is what it has on its disk: nothing until it has fetched a payload.
	Holds Content
	// Offered lists every payload that it could have got before it joined. It is never edited in place.
	Offered []Content
	// UpdatedTo is the hash that the last update in place gave its Node.
	UpdatedTo           string
	CreatedAt, JoinedAt time.Time
	Leaving             bool

	booted, rebooting bool
	// readyAt is the earliest end of its boot or reboot.
	readyAt time.Time
	// madeFrom is the hash of its user data, which no update changes.
	madeFrom string
	// upToDate is the status of its condition of that name, which is empty at first.
	upToDate string
	shown    shownMachine
}

// shownMachine is what a Machine object says.
type shownMachine struct{ exists, joined, leaving bool }

// HasJoined reports whether it has a Node.
func (m *Machine) HasJoined() bool { return !m.JoinedAt.IsZero() }

func (m *Machine) isReady() bool { return m.HasJoined() && !m.rebooting && !m.Leaving }

func (p *Pool) isNew(machine *Machine) bool { return machine.Target.Set == p.Target.Set }

func (m *Model) addMachine(p *Pool) *Machine {
	machine := Machine{Serial: m.nextSerial(), Target: p.Target, CreatedAt: m.Now, madeFrom: p.Target.Payload, booted: m.NoPayloads}
	machine.Name = p.Name + "-" + strconv.Itoa(machine.Serial)
	if p.rolling {
		machine.readyAt = m.Now.Add(m.NodeTime)
	}
	p.Machines, p.Made = append(p.Machines, machine), p.Made+1
	return &p.Machines[len(p.Machines)-1]
}

// bootMachine gives one machine its payload, and notes what each that has yet to join could get.
func (m *Model) bootMachine(c *Cluster, p *Pool) (acted bool) {
	for i := range p.Machines {
		machine := &p.Machines[i]
		if m.NoPayloads || machine.HasJoined() || machine.Leaving || m.IsAbandoned(p, machine) {
			continue
		}
		offers := c.offers(m.token(c, p.Name, machine.madeFrom))
		for _, offer := range offers {
			if !slices.Contains(machine.Offered, offer) {
				machine.Offered = append(slices.Clip(machine.Offered), offer)
			}
		}
		if !acted && !machine.booted && len(offers) > 0 && m.hasPassed(machine.CreatedAt.Add(m.StartTime)) {
			m.install(p, machine, offers[m.Roll(len(offers))])
			acted = true
		}
	}
	return acted
}

func (m *Model) install(p *Pool, machine *Machine, payload Content) {
	machine.Holds, machine.booted = payload, true
	if m.Booted != nil {
		m.Booted(p, machine)
	}
}

// joinMachine lets one machine finish its boot, or its reboot.
func (m *Model) joinMachine(_ *Cluster, p *Pool) bool {
	for i := range p.Machines {
		machine := &p.Machines[i]
		isStarting := machine.booted && !machine.Leaving && !machine.isReady() && !m.IsAbandoned(p, machine)
		if isStarting && p.Jam == NoJam && m.hasPassed(machine.readyAt) && m.mayRollPast(p, Booting) {
			if machine.rebooting = false; !machine.HasJoined() {
				machine.JoinedAt = m.Now
			}
			return true
		}
	}
	return false
}

func (m *Model) drainMachine(c *Cluster, p *Pool) bool {
	i := slices.IndexFunc(p.Machines, func(machine Machine) bool { return machine.Leaving })
	if i < 0 || !m.mayRollPast(p, Draining) {
		return false
	}
	if !m.Machines || !m.remove(m.Server.Get(machineKind, c.Namespace, p.Machines[i].Name)) || !m.conflicted {
		p.Machines = slices.Delete(p.Machines, i, i+1)
	}
	return true
}

// updateInPlace reboots one Node at a time into the payload in its target's token. As in HyperShift, it does nothing
// once the annotations agree, so it takes a revert for done at once. Nor does it wait for a machine to join.
func (m *Model) updateInPlace(c *Cluster, p *Pool) bool {
	if !p.InPlace || p.deleting {
		return false
	}
	owner := m.ownerOf(c, p)
	if owner == nil || annotation(owner, ownerPaused) != "" && !m.UpdatesInPause {
		return false
	}
	if m.aim(p, owner) {
		return true
	}
	hash := p.Target.Payload
	if p.updatedTo == hash || p.countMachines(func(machine *Machine) bool { return machine.rebooting && !machine.Leaving }) > 0 {
		return false
	}
	payload := c.tokens[m.token(c, p.Name, hash).UID()].forUpdates
	if payload == (Content{}) && !m.NoPayloads {
		return false
	}
	i := slices.IndexFunc(p.Machines, func(machine Machine) bool { return machine.HasJoined() && machine.UpdatedTo != hash })
	if i < 0 {
		return m.save(owner, withAnnotation(owner, inPlaceCurrent, hash))
	}
	if p.Jam != NoJam || !m.mayRollPast(p, Counting) || !m.mayRollPast(p, BetweenMachines) {
		return false
	}
	machine := &p.Machines[i]
	machine.Target, machine.UpdatedTo, machine.IsReplacement = p.Target, hash, true
	machine.rebooting, machine.readyAt = true, m.Now.Add(m.NodeTime)
	m.install(p, machine, payload)
	return true
}

// showMachines keeps a Machine object for each machine, if the options ask for that.
func (m *Model) showMachines(c *Cluster, p *Pool) (wrote bool) {
	for i := 0; m.Machines && p.Name != Karpenter && i < len(p.Machines); i++ {
		machine := &p.Machines[i]
		truth := shownMachine{exists: true, joined: machine.HasJoined() && m.AllHolders, leaving: machine.Leaving}
		if truth == machine.shown {
			continue
		}
		wrote, m.conflicted = true, false
		m.ensure(machineKind, c.Namespace, machine.Name, func(object tree.Map) tree.Map {
			object = withAnnotation(withFinalizer(object), PoolKey, m.Namespace+"/"+p.Name)
			return with(object, userData(p.Name, machine.madeFrom), "spec", "bootstrap", "dataSecretName")
		})
		if m.conflicted {
			continue
		}
		object := m.Server.Get(machineKind, c.Namespace, machine.Name)
		if truth.joined {
			m.saveStatus(object, with(object, machine.Name, "status", "nodeRef", "name"))
		}
		if machine.shown = truth; truth.leaving {
			m.Server.Delete(object)
		}
	}
	return wrote
}
