package rotation

import (
	"slices"
	"strconv"
	"time"
)

// This file is the life of a machine: Cluster API makes it, it fetches its payload, it joins, and it is drained.

type machine struct {
	serial int
	// target is what it was made from, or updated to. isReplacement is set if a rollout made or updated it.
	target
	isReplacement bool
	// holds is what it has on its disk: nothing until it has fetched a payload.
	holds contents
	// updatedTo is the hash that the upgrader last gave it, or found it at.
	updatedTo string
	// madeFrom is the hash of its user data, which no update changes.
	madeFrom string

	createdAt, bootedAt, joinedAt, deletedAt time.Time
}

func (m *machine) name() string    { return "node-" + strconv.Itoa(m.serial) }
func (m *machine) hasJoined() bool { return !m.joinedAt.IsZero() }
func (m *machine) isLeaving() bool { return !m.deletedAt.IsZero() }

// machineCounts is the status of a MachineDeployment or MachineSet. It leaves out machines that are being deleted.
type machineCounts struct {
	generation               int64
	existing, updated, ready int
}

func (p *pool) isOutdated(m *machine) bool { return !p.inPlace && m.target != p.target }

func (p *pool) count() machineCounts {
	counts := machineCounts{generation: p.generation}
	for i := range p.machines {
		m := &p.machines[i]
		if m.isLeaving() {
			continue
		}
		counts.existing++
		if !p.isOutdated(m) {
			counts.updated++
		}
		if m.hasJoined() {
			counts.ready++
		}
	}
	return counts
}

// makeMachines takes one step of scaling, or of a rolling update with a surge of one.
func (h *hyperShift) makeMachines(c *cluster) (acted bool) {
	for _, p := range c.pools {
		if p.paused || p.hash == "" {
			continue
		}
		counts, surge := p.count(), 0
		if counts.updated < counts.existing && p.name != karpenter {
			surge = 1
		}
		if leaver := p.nextToLeave(counts); leaver != nil {
			leaver.deletedAt, acted = h.now, true
		} else if counts.existing < p.replicas+surge && counts.updated < p.replicas {
			p.machines = append(p.machines, machine{
				serial: h.nextSerial(), target: p.target, madeFrom: p.hash, createdAt: h.now,
				isReplacement: counts.existing == p.replicas,
			})
			acted = true
		}
		if counts = p.count(); counts != p.counted {
			p.counted, acted = counts, true
		}
	}
	return acted
}

// nextToLeave returns a machine that can go without leaving the pool short, or nil.
func (p *pool) nextToLeave(counts machineCounts) *machine {
	for i := range p.machines {
		m := &p.machines[i]
		isSpare := !m.hasJoined() || counts.ready > p.replicas
		isUnwanted := p.isOutdated(m) || counts.updated > p.replicas
		// Karpenter lets a Node stay whose configuration has drifted.
		if p.name == karpenter && m.hasJoined() {
			isUnwanted = counts.existing > p.replicas
		}
		if !m.isLeaving() && isSpare && isUnwanted {
			return m
		}
	}
	return nil
}

// eachMachine applies a step to the first machine of each pool for which it does something.
func (c *cluster) eachMachine(step func(*pool, *machine) bool) (acted bool) {
	for _, p := range c.pools {
		for i := range p.machines {
			if step(p, &p.machines[i]) {
				acted = true
				break
			}
		}
	}
	return acted
}

func (h *hyperShift) bootMachines(c *cluster) bool {
	return c.eachMachine(func(p *pool, m *machine) bool {
		if m.holds != 0 || m.isLeaving() || h.isAbandoned(p, m) || h.now.Sub(m.createdAt) < time.Second {
			return false
		}
		return h.install(p, m, h.serve(c, c.token(tokenName(p.name, m.hash))))
	})
}

func (h *hyperShift) install(p *pool, m *machine, payload contents) bool {
	if payload == 0 {
		return false
	}
	m.holds, m.bootedAt = payload, h.now
	if h.booted != nil {
		h.booted(p, m)
	}
	return true
}

func (h *hyperShift) joinMachines(c *cluster) bool {
	return c.eachMachine(func(p *pool, m *machine) bool {
		switch {
		case m.hasJoined() || m.isLeaving():
			return false
		case h.isAbandoned(p, m):
			m.deletedAt = h.now
		case m.holds == 0:
			return false
		default:
			m.joinedAt = h.now
		}
		return true
	})
}

// isAbandoned reports whether Karpenter has given up on a machine, as it does after a quarter of an hour.
func (h *hyperShift) isAbandoned(p *pool, m *machine) bool {
	return p.name == karpenter && !m.hasJoined() && h.now.Sub(m.createdAt) >= 15*time.Minute
}

func (h *hyperShift) drainMachines(c *cluster) (acted bool) {
	for _, p := range c.pools {
		if i := slices.IndexFunc(p.machines, func(m machine) bool { return m.isLeaving() }); i >= 0 {
			p.machines, acted = slices.Delete(p.machines, i, i+1), true
		}
	}
	return acted
}

// updateInPlace gives one Node of an InPlace pool the payload in its target's token.
// It takes a revert for done at once, and does not wait for a machine that has yet to join.
func (h *hyperShift) updateInPlace(c *cluster) (acted bool) {
	for _, p := range c.pools {
		if !p.inPlace || p.updatedTo == p.hash {
			continue
		}
		t := c.token(tokenName(p.name, p.hash))
		if t == nil || t.forUpdates == 0 {
			continue
		}
		acted = true
		i := slices.IndexFunc(p.machines, func(m machine) bool { return m.hasJoined() && m.updatedTo != p.hash })
		if i < 0 {
			p.updatedTo = p.hash
			continue
		}
		m := &p.machines[i]
		m.target, m.updatedTo, m.isReplacement = p.target, p.hash, true
		h.install(p, m, t.forUpdates)
	}
	return acted
}
