package standin

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Cluster API counts machines in two ways. The older goes by the set that a machine is in, and is right at once.
// The newer goes by a condition on each Machine, which follows a while later.

const upToDate = "upToDateReplicas"

// countPaths returns where the status has each way of counting, which depends on the object's version.
func countPaths(owner tree.Map) (older, newer tree.Path) {
	if owner["apiVersion"] == clusterAPI.String() {
		return tree.Path{"status", "deprecated", "v1beta1"}, tree.Path{"status"}
	}
	return tree.Path{"status"}, tree.Path{"status", "v1beta2"}
}

func olderCount(owner tree.Map, field string) int64 {
	older, _ := countPaths(owner)
	return tree.Int(owner, older.Child(field)...)
}

func isObserved(owner tree.Map) bool {
	return tree.Int(owner, "status", "observedGeneration") >= tree.Int(owner, "metadata", "generation")
}

// withCounts returns the owner with the status that Cluster API would give it now.
func (g *machineGroup) withCounts(owner tree.Map, bothWays bool) tree.Map {
	older, newer := countPaths(owner)
	since := tree.String(owner, slices.Concat(newer, tree.Path{"conditions", "[0]", "lastTransitionTime"})...)
	owner = tree.With(owner, tree.Map{
		"observedGeneration": tree.Int(owner, "metadata", "generation"), "replicas": int64(len(g.machines)),
	}, "status")
	available := g.count(func(m *machine) bool { return m.phase == ready })
	owner = tree.With(owner, available, older.Child("availableReplicas")...)
	if !g.inPlace {
		owner = tree.With(owner, g.count(g.isNew), older.Child("updatedReplicas")...)
	}
	if !bothWays {
		return owner
	}
	owner = tree.With(owner, available, newer.Child("availableReplicas")...)
	if g.inPlace {
		return owner
	}
	owner = tree.With(owner, g.count(func(m *machine) bool { return m.upToDate == "True" }), newer.Child(upToDate)...)
	if since == "" {
		since = time.Now().UTC().Format(time.RFC3339)
	}
	rollingOut := is(g.count(func(m *machine) bool { return m.upToDate == "False" }) > 0)
	return tree.With(owner, []any{
		tree.Map{"type": "RollingOut", "status": rollingOut.status, "lastTransitionTime": since},
	}, newer.Child("conditions")...)
}

// recountOne sets right the condition of one machine that has it wrong, or not at all.
func (g *machineGroup) recountOne() {
	for _, i := range g.pace.Perm(len(g.machines)) {
		if m := g.machines[i]; m.upToDate != is(g.isNew(m)).status {
			m.upToDate = is(g.isNew(m)).status
			return
		}
	}
}
