package standin

import (
	"cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Counts is all that the status of a MachineDeployment or MachineSet tells.
//
// Cluster API counts machines in two ways. The older goes by the set that a machine is in, and is right at once.
// The newer goes by a condition on each Machine, which follows a while later.
type Counts struct {
	// Updated includes the machines that have not booted.
	Existing, Updated, Ready int

	generation         int64
	bothWays           bool
	upToDate, outdated int
}

// countsIn returns the parts of an owner's status that have each way of counting, which depends on its version.
func countsIn(owner tree.Map) (older, newer tree.Map) {
	status := tree.Object(owner, "status")
	if hasNewerAPI(owner) {
		return tree.Object(status, "deprecated", "v1beta1"), status
	}
	return status, tree.Object(status, "v1beta2")
}

var newerAPIVersion = clusterAPI.String()

func hasNewerAPI(owner tree.Map) bool { return owner["apiVersion"] == newerAPIVersion }

func isObserved(owner tree.Map) bool {
	return tree.Int(owner, "status", "observedGeneration") >= generationOf(owner)
}

func (m *Model) count(p *Pool) (counts Counts) {
	for i := range p.Machines {
		machine := &p.Machines[i]
		if machine.Leaving && m.OverlooksLeaving {
			continue
		}
		counts.Existing++
		if p.isNew(machine) {
			counts.Updated++
		}
		if machine.isReady() {
			counts.Ready++
		}
		switch machine.upToDate {
		case "True":
			counts.upToDate++
		case "False":
			counts.outdated++
		}
	}
	return counts
}

// recountOne sets right the condition of one machine that has it wrong, or not at all.
func (m *Model) recountOne(p *Pool) bool {
	first := m.Roll(len(p.Machines))
	for offset := range p.Machines {
		machine := &p.Machines[(first+offset)%len(p.Machines)]
		if truth := is(p.isNew(machine)).status; machine.upToDate != truth {
			machine.upToDate = truth
			return true
		}
	}
	return false
}

func (m *Model) writeCounts(p *Pool, owner tree.Map, bothWays bool) bool {
	counts := m.count(p)
	counts.generation, counts.bothWays = generationOf(owner), bothWays
	if counts == p.Counted {
		return false
	}
	older, newer := tree.Map{"availableReplicas": int64(counts.Ready)}, tree.Map{}
	if !p.InPlace {
		older["updatedReplicas"] = int64(counts.Updated)
	}
	if bothWays {
		newer["availableReplicas"] = int64(counts.Ready)
	}
	if bothWays && !p.InPlace {
		_, before := countsIn(owner)
		since := cmp.Or(tree.String(before, "conditions", "[0]", "lastTransitionTime"), timestamp(m.Now))
		newer["upToDateReplicas"], newer["conditions"] = int64(counts.upToDate), []any{
			tree.Map{"type": "RollingOut", "status": is(counts.outdated > 0).status, "lastTransitionTime": since},
		}
	}
	status := older
	if hasNewerAPI(owner) {
		status, newer["deprecated"] = newer, tree.Map{"v1beta1": older}
	} else if bothWays {
		older["v1beta2"] = newer
	}
	status["observedGeneration"], status["replicas"] = counts.generation, int64(counts.Existing)
	if !m.saveStatus(owner, tree.With(owner, status, "status")) || !m.conflicted {
		p.Counted = counts
	}
	return true
}
