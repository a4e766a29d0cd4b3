// Package upgrade is the planner's stage that finds the pools which replacing the operator would roll.
//
// Such a rollout needs no change in Git and passes no gate, so the stage looks at the whole fleet and steers no write.
package upgrade

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Pool is a pool that the two operators build differently.
type Pool struct {
	*draft.Pool
	Nodes  draft.Range
	Causes []hypershift.UpgradeCause
}

// Find returns the pools that the observation's upgrade concerns, in order. It returns none if there is no upgrade.
// A pool counts with the spec that it has now, and with the one that Git gives it, since either may meet the upgrade.
func Find(git *fleet.Snapshot, seen *observed.Observed) (found []Pool) {
	if !seen.Upgrade.To.IsKnown() || seen.Upgrade.From.IsPresumed() {
		return nil
	}
	poolsOf := map[fleet.ID][]fleet.ID{}
	for id, object := range seen.Objects {
		if id.IsPool() {
			poolsOf[object.Cluster()] = append(poolsOf[object.Cluster()], id)
		}
	}
	whole := draft.New(git, seen)
	for _, cluster := range slices.SortedFunc(maps.Keys(poolsOf), fleet.ID.Compare) {
		whole.AddCluster(cluster, slices.SortedFunc(slices.Values(poolsOf[cluster]), fleet.ID.Compare))
		for _, pool := range whole.ClusterOf(cluster).Pools {
			causes := seen.Upgrade.From.UpgradeCauses(seen.Upgrade.To, draft.ModelOf(pool, whole.Before))
			if len(causes) == 0 {
				causes = seen.Upgrade.From.UpgradeCauses(seen.Upgrade.To, draft.ModelOf(pool, whole.Plain))
			}
			if len(causes) > 0 {
				found = append(found, Pool{Pool: pool, Nodes: whole.NodesAtStake(pool), Causes: causes})
			}
		}
	}
	return found
}
