package standin

import "github.com/gitsync-hcp/gitsync/internal/base/tree"

// Stage is a moment in a rollout at which some of what is reported looks like its end.
type Stage string

// The stages.
const (
	// Counting: Cluster API has seen the change and moved no machine. By its newer counts all are up to date.
	Counting Stage = "counting"
	// Booting: a machine counts as up to date, and is not ready.
	Booting Stage = "booting"
	// Draining: as many machines are ready as are wanted, and another is on its way out.
	Draining Stage = "draining"
)

// HoldAt stops a pool's rollout when it next comes to the stage. The empty stage lets it go on.
func (o *Operator) HoldAt(pool string, stage Stage) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.heldAt[pool] = stage
}

func (o *Operator) isHeld(pool tree.Map, g *machineGroup, stage Stage) bool {
	stalled := o.stalled[nameOf(pool)] && stage != Counting
	return g.rolling && (stalled || o.heldAt[nameOf(pool)] == stage)
}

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

// Census counts a pool's machines.
func (o *Operator) Census(pool string) Census {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.pools[pool] == nil {
		return Census{}
	}
	return o.pools[pool].machines.census()
}

func (g *machineGroup) census() Census {
	census := Census{Wanted: int(g.wanted), Made: g.made}
	for _, m := range g.machines {
		switch {
		case m.phase == draining:
			census.Draining++
		case m.phase != ready:
			census.Booting++
		case g.isNew(m):
			census.New++
		default:
			census.Old++
		}
	}
	return census
}

// Rollouts counts how often the pool's machines have been given a target that none of them had.
func (o *Operator) Rollouts(pool string) int {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.pools[pool] == nil {
		return 0
	}
	return o.pools[pool].machines.rollouts
}
