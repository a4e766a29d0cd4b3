package pass

import (
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/rollout"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// findCalm returns the live HostedClusters and NodePools that are calm, each with the record that shows it.
// Objects and records are immutable, so a member is read again only when one of the two has been replaced.
// That keeps the cost of a commit from growing with the fleet.
func (p *Pass) findCalm(seen *observed.Observed) map[*fleet.Object]*state.Cluster {
	calm, keyID := make(map[*fleet.Object]*state.Cluster, len(p.calm)), seen.Key.ID()
	for _, member := range seen.Objects {
		if member.Cluster().Kind == "" {
			continue
		}
		record := seen.Records[member.Cluster()]
		if record != nil && record.KeyID == keyID && (p.calm[member] == record || isCalm(member, record)) {
			calm[member] = record
		}
	}
	p.calm = calm
	return calm
}

// isCalm reports whether a live member is as its record has it, and shows no sign of a pause, a rollout or a deletion.
// It must not depend on the time or on any other object.
func isCalm(member *fleet.Object, record *state.Cluster) bool {
	live := member.Content
	if hypershift.IsBeingDeleted(live) || tree.Get(live, "spec", "pausedUntil") != nil {
		return false
	}
	if member.ID.IsCluster() {
		return record.Describes(live)
	}
	pool := record.Pools[member.ID.Name]
	mayRest := rollout.HasOwnPause(live) || hypershift.WaitsForDeletion(live)
	mayRoll := hypershift.MayHaveOldMachines(live) || hypershift.IsRollingOut(live)
	return pool != nil && pool.HasSeen(live) && !mayRest && !mayRoll
}

// restlessPools returns the live pools that are not calm, and those whose HostedCluster is not.
func restlessPools(seen *observed.Observed) []*fleet.Object {
	var pools []*fleet.Object
	restless := map[fleet.ID]bool{}
	for id, member := range seen.Objects {
		switch {
		case seen.Calm[member] != nil:
		case id.IsPool():
			pools = append(pools, member)
		case id.IsCluster():
			restless[id] = true
		}
	}
	if len(restless) == 0 {
		return pools
	}
	for member := range seen.Calm {
		if restless[member.Cluster()] {
			pools = append(pools, member)
		}
	}
	return pools
}
