package standin

// Census is the truth about a pool's machines, whatever any status says.
type Census struct {
	Wanted int
	// New and Old count the ready machines that are, and are not, what Cluster API was last asked for.
	New, Old int
	// Booting includes the nodes that reboot in an update in place.
	Booting, Draining int
	// Made counts every machine that the pool has ever had.
	Made int
}

// Settled reports whether the pool has just the machines that are wanted, all new and ready.
func (c Census) Settled() bool { return c.New == c.Wanted && c.Old+c.Booting+c.Draining == 0 }

// Census counts the pool's machines.
func (p *Pool) Census() Census {
	census := Census{Wanted: p.Wanted, Made: p.Made}
	for i := range p.Machines {
		switch machine := &p.Machines[i]; {
		case machine.Leaving:
			census.Draining++
		case !machine.isReady():
			census.Booting++
		case p.isNew(machine):
			census.New++
		default:
			census.Old++
		}
	}
	return census
}

// HasOldNodes reports whether some machine has yet to be replaced or updated for Target. In an InPlace pool that is the
// upgrader's word, since a Node that it has passed over stays as it is.
func (p *Pool) HasOldNodes() bool {
	if p.InPlace {
		return p.updatedTo != p.Target.Payload
	}
	return p.countMachines(func(machine *Machine) bool { return !p.isNew(machine) }) > 0
}

// isSettled reports whether no machine is going to move.
func (p *Pool) isSettled() bool {
	return !p.HasOldNodes() && len(p.Machines) == p.Wanted && p.countMachines((*Machine).isReady) == p.Wanted
}

func (p *Pool) countMachines(matches func(*Machine) bool) (count int) {
	for i := range p.Machines {
		if matches(&p.Machines[i]) {
			count++
		}
	}
	return count
}
