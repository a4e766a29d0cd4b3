package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Records is where the status comes from.
type Records interface {
	Instance() state.Instance
	Clusters() map[fleet.ID]*state.Cluster
}

// Read returns the present status of an instance.
func Read(instance string, records Records) *Status {
	own := records.Instance()
	s := &Status{
		FormatVersion: 1, Instance: instance, Commit: own.Commit, SyncedAt: own.SyncedAt, SourceError: own.SourceError,
		Problems: own.Problems, Drift: own.Drift, Totals: map[State]int{}, Clusters: []Cluster{},
	}
	for _, record := range records.Clusters() {
		cluster := describe(record)
		// A cluster that is not in Git is shown only while something is going on in it.
		if record.Managed || cluster.State != InSync {
			s.Clusters = append(s.Clusters, cluster)
			s.Totals[cluster.State]++
		}
	}
	slices.SortFunc(s.Clusters, func(a, b Cluster) int {
		return cmp.Or(
			slices.Index(States, a.State)-slices.Index(States, b.State),
			strings.Compare(a.Namespace, b.Namespace),
			strings.Compare(a.Name, b.Name),
		)
	})
	return s
}

// describe copies a record field by field, so that a change to the records cannot change the JSON by accident.
func describe(record *state.Cluster) Cluster {
	delivery := record.Delivery
	cluster := Cluster{
		Namespace:      record.Namespace,
		Name:           record.Name,
		Problems:       record.Problems,
		Rollouts:       describeRollouts(record.Pools),
		NodeLabels:     describeStage(delivery.Nodes),
		AgentError:     delivery.AgentError,
		UnmanagedNodes: delivery.UnmanagedNodes,
	}
	for _, waiting := range record.Waiting {
		cluster.Waiting = append(cluster.Waiting, WaitingRollout{
			ID: waiting.ID, Pools: waiting.Pools, Nodes: waiting.Nodes, Reasons: waiting.Reasons,
			For: waiting.For, Message: waiting.Message, Drift: waiting.Drift, Drifted: waiting.Drifted,
		})
	}
	for _, alias := range record.Aliases {
		cluster.Aliases = append(cluster.Aliases, Alias{Path: alias.Path, Git: alias.Git, Live: alias.Live})
	}
	for _, withheld := range record.Withheld {
		partial := plan.Partial{Object: withheld.Object, Path: withheld.Path, Lacking: withheld.Lacking}
		cluster.PartlyDelivered = append(cluster.PartlyDelivered, partial)
	}
	cluster.PartlyDelivered = slices.Compact(cluster.PartlyDelivered)
	for _, rotation := range delivery.Rotations {
		cluster.Rotations = append(cluster.Rotations, describeRotation(rotation))
	}
	for _, pool := range delivery.Agent {
		cluster.Agent = append(cluster.Agent, AgentPool{
			Pool: pool.Pool, Done: pool.Done, Pending: pool.Pending, Failed: pool.Failed,
			Halted: pool.Halted, Message: pool.Message,
		})
	}
	cluster.State = stateOf(cluster, record)
	return cluster
}

// describeRollouts leaves out the pools that are only paused for some writes.
func describeRollouts(pools map[string]*state.Pool) []Rollout {
	var rollouts []Rollout
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		rollout := pools[name].Rollout
		if rollout == nil || !rollout.Gated {
			continue
		}
		rollouts = append(rollouts, Rollout{
			ID: rollout.ID, Pool: name, Commit: rollout.Commit, StartedAt: rollout.StartedAt, Nodes: rollout.Nodes,
			Updated: min(rollout.Updated, rollout.Nodes), Stuck: rollout.Stuck, Message: rollout.Message,
		})
	}
	return rollouts
}

func describeRotation(rotation state.Rotation) Rotation {
	return Rotation{
		Object:      rotation.Object,
		Path:        rotation.Path,
		StartedAt:   rotation.StartedAt,
		ByRollout:   rotation.ByRollout,
		Source:      describeStage(rotation.Source),
		Copy:        describeStage(rotation.Copy),
		BootPayload: describeStage(rotation.BootPayload),
		Nodes:       describeStage(rotation.Nodes),
		Revocable:   rotation.Revocable(),
	}
}

func describeStage(stage state.Stage) Stage {
	return Stage{State: StageState(stage.State), Message: stage.Message}
}

func stateOf(cluster Cluster, record *state.Cluster) State {
	agentFailed := slices.ContainsFunc(cluster.Agent, func(pool AgentPool) bool { return pool.Failed > 0 || pool.Halted })
	stuck := slices.ContainsFunc(cluster.Rollouts, func(rollout Rollout) bool { return rollout.Stuck })
	fallsShort := slices.ContainsFunc(cluster.Rotations, func(r Rotation) bool { return r.Count(NotReachable) > 0 })
	switch {
	case cluster.Problems.Errors() > 0 || agentFailed || stuck:
		return Failed
	case record.Suspended:
		return Suspended
	case len(cluster.Waiting) > 0 || len(cluster.Problems) > 0:
		return Waiting
	case len(cluster.Rollouts) > 0:
		return Rolling
	case record.Delivery.Busy():
		return Delivering
	case len(cluster.PartlyDelivered) > 0 || fallsShort:
		return Partial
	default:
		return InSync
	}
}
