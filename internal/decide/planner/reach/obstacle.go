// Package reach says whether new content behind an unchanged name reaches the nodes without a rollout.
//
// HyperShift hashes only the names of the pull secret and the CAs. So their content can change with no rollout,
// but then something else has to carry it to the running nodes: one of HyperShift's DaemonSets, or the node agent.
package reach

import (
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// Obstacle is why content would not reach a pool's running nodes. Without a Why, it would.
type Obstacle struct {
	Why string
	// Doubt names the assumption that the answer rests on, whichever that is. A plan is then not certain.
	Doubt string
	// SyncerUnknown is set if it might after all, and only the hosted cluster can say.
	SyncerUnknown bool
}

// ObstacleFor judges the step from one content to another behind a reference of the pool's cluster.
func ObstacleFor(d *draft.Draft, pool *draft.Pool, path string, old, updated tree.Map) Obstacle {
	inPlace := hypershift.UpdatesInPlace(pool.Current.NodePool)
	agent := Agent(d, pool.Cluster)
	switch {
	case path == hypershift.RegistryCAPath && hypershift.RunsNodeCA(d.Before(pool.Cluster)):
		return Obstacle{}
	case path == hypershift.PullSecretPath && inPlace:
		return onlyByUpdate(pool, "gets a pull secret")
	case path == hypershift.PullSecretPath && agent.Why != "":
		return syncer(d, pool.Cluster, agent.Why)
	case agent.Why != "":
		return agent
	case inPlace && path != hypershift.RegistryCAPath && dropsCA(old, updated):
		return onlyByUpdate(pool, "can lose a CA")
	}
	return agent
}

func onlyByUpdate(pool *draft.Pool, what string) Obstacle {
	return Obstacle{
		Why: "InPlace pool " + pool.ID.Name + " " + what + " only through HyperShift's own update, " +
			"which a rename starts",
	}
}

func dropsCA(old, updated tree.Map) bool {
	was, _ := hypershift.Value(old, hypershift.BundleKey)
	is, _ := hypershift.Value(updated, hypershift.BundleKey)
	return !content.Contains(is, was) && !content.IsPlaceholderCA(was)
}
