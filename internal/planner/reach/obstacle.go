// Package reach says whether new content behind an unchanged name reaches the nodes without a rollout.
//
// HyperShift hashes only the names of the pull secret and the CAs. So their content can change with no rollout,
// but then something else has to carry it to the running nodes: one of HyperShift's DaemonSets, or the node agent.
package reach

import (
	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// EnableAgent is the remedy for a change that only the node agent could deliver in place.
const EnableAgent = "set inPlace.agent.image, and the node agent delivers this in place"

// Obstacle is why content would not reach a pool's running nodes. The zero value says that it would.
type Obstacle struct {
	Why string
	// SyncerUnknown is set if it might after all, and only the hosted cluster can say.
	SyncerUnknown bool
}

// ObstacleFor judges the step from one content to another behind a reference of the pool's cluster.
func ObstacleFor(d *draft.Draft, pool *draft.Pool, path string, old, updated tree.Map) Obstacle {
	inPlace := hypershift.UpdatesInPlace(pool.Current.NodePool)
	agentOn := d.AgentOn(pool.Cluster)
	switch {
	case path == hypershift.RegistryCAPath && hypershift.RunsNodeCA(d.Before(pool.Cluster)):
		return Obstacle{}
	case path == hypershift.PullSecretPath && inPlace:
		return onlyByUpdate(pool, "gets a pull secret")
	case path == hypershift.PullSecretPath && !agentOn:
		return syncerObstacle(d, pool.Cluster)
	case !agentOn:
		return Obstacle{Why: agentRemedy(d)}
	case inPlace && path != hypershift.RegistryCAPath && dropsCA(old, updated):
		return onlyByUpdate(pool, "can lose a CA")
	}
	return Obstacle{}
}

func onlyByUpdate(pool *draft.Pool, what string) Obstacle {
	return Obstacle{
		Why: "InPlace pool " + pool.ID.Name + " " + what + " only through HyperShift's own update, " +
			"which a rename starts",
	}
}

func syncerObstacle(d *draft.Draft, cluster fleet.ID) Obstacle {
	seen := d.Observed
	presence := seen.Syncers[cluster]
	if seen.Unknown.Status {
		presence = observed.Absent
		if seen.Rules.AssumesSyncer(d.Before(cluster)) {
			presence = observed.Present
		}
	}
	if presence == observed.Present {
		return Obstacle{}
	}
	return Obstacle{
		Why:           "HyperShift's pull secret syncer is not known to run here; " + agentRemedy(d),
		SyncerUnknown: presence == observed.NoAnswer,
	}
}

func agentRemedy(d *draft.Draft) string {
	if d.Git.Profile.InPlace.Agent.Image == "" {
		return EnableAgent
	}
	return "remove the annotation " + state.AgentAnnotation + ", and the node agent delivers this in place"
}

func dropsCA(old, updated tree.Map) bool {
	was, _ := hypershift.Value(old, hypershift.BundleKey)
	is, _ := hypershift.Value(updated, hypershift.BundleKey)
	return !content.Contains(is, was) && !content.IsPlaceholderCA(was)
}
