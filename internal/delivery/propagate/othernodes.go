package propagate

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// karpenterBoot is the longest that Karpenter lets a machine take to become a Node.
const karpenterBoot = 15 * time.Minute

// otherNodesStage judges the Nodes and Machines that belong to none of the cluster's pools. Nothing is carried to them.
func (s *step) otherNodesStage(rotation *state.Rotation) (state.Stage, error) {
	set, err := s.fleetNodes()
	if err != nil {
		return state.Stage{}, err
	}
	machines, _ := s.machines() // The Nodes were sorted by these.
	isKnown := func(pool string) bool {
		return slices.ContainsFunc(s.pools, func(known *fleet.Object) bool { return known.ID.Name == pool })
	}
	var holders []string
	for _, machine := range machines {
		if !isKnown(hypershift.PoolOfMachine(machine)) && !isNewer(machine, rotation) {
			holders = append(holders, tree.String(machine, "metadata", "name"))
		}
	}
	for pool, nodes := range set.byPool {
		if len(machines) == 0 && !isKnown(pool) {
			holders = append(holders, nodes[0].Name)
		}
	}
	bootedBy := rotation.PayloadAt.Add(karpenterBoot)
	for _, node := range set.withoutPool {
		joinedLater := !rotation.PayloadAt.IsZero() && node.CreationTimestamp.After(bootedBy)
		if !joinedLater || node.Labels[hypershift.KarpenterLabel] == "" {
			holders = append(holders, node.Name)
		}
	}
	switch {
	case len(holders) > 0:
		return notReachable("these keep the old content until they are replaced: " + someOf(holders) + "; replace them"), nil
	case hypershift.UsesKarpenter(s.cluster) && s.now.Before(bootedBy):
		return pending("a machine of Karpenter's may join with the old content until %s", bootedBy.Format(time.RFC3339)), nil
	}
	return done, nil
}
