// Package status turns an instance's records into an account of what is applied, waiting, rolling or partly delivered.
// The command, the page, the metrics and the commit statuses all read this one value. Like the records, it holds no secret.
package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// State is the most pressing thing about a cluster.
type State string

// The states of a cluster.
const (
	Failed     State = "failed"
	Waiting    State = "waiting"
	Suspended  State = "suspended"
	Rolling    State = "rolling"
	Delivering State = "delivering"
	Partial    State = "partly delivered"
	InSync     State = "in sync"
)

// States lists them from the most pressing to the least.
var States = []State{Failed, Waiting, Suspended, Rolling, Delivering, Partial, InSync}

// Status is the state of one instance. Its JSON form is a promise, like a plan's.
type Status struct {
	FormatVersion int       `json:"formatVersion"`
	Instance      string    `json:"instance"`
	Commit        string    `json:"commit"`
	SyncedAt      time.Time `json:"syncedAt,omitzero"`
	SourceError   string    `json:"sourceError,omitempty"`
	// Problems are those that belong to no one cluster.
	Problems fleet.Problems `json:"problems,omitempty"`
	Drift    []string       `json:"drift,omitempty"`
	Totals   map[State]int  `json:"totals"`
	// Clusters has those that need attention first.
	Clusters []Cluster `json:"clusters"`
}

// Cluster is the state of one hosted cluster.
type Cluster struct {
	Namespace       string            `json:"namespace"`
	Name            string            `json:"name"`
	State           State             `json:"state"`
	Problems        fleet.Problems    `json:"problems,omitempty"`
	Waiting         []state.Waiting   `json:"waiting,omitempty"`
	Rollouts        []Rollout         `json:"rollouts,omitempty"`
	Aliases         []state.Alias     `json:"aliases,omitempty"`
	PartlyDelivered []plan.Partial    `json:"partlyDelivered,omitempty"`
	Rotations       []Rotation        `json:"rotations,omitempty"`
	NodeLabels      state.Stage       `json:"nodeLabels,omitzero"`
	Agent           []state.AgentPool `json:"agent,omitempty"`
	AgentError      string            `json:"agentError,omitempty"`
	UnmanagedNodes  int               `json:"unmanagedNodes,omitempty"`
}

// Rollout is a pool that is rolling.
type Rollout struct {
	ID        string    `json:"id"`
	Pool      string    `json:"pool"`
	Commit    string    `json:"commit,omitempty"`
	StartedAt time.Time `json:"startedAt"`
	Nodes     int       `json:"nodes"`
	Updated   int       `json:"updated"`
	Stuck     bool      `json:"stuck,omitempty"`
	Message   string    `json:"message,omitempty"`
}

// Rotation is the latest change of one source, with whether its old content may be revoked.
type Rotation struct {
	state.Rotation
	Revocable bool `json:"revocable"`
}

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
		if cluster := describe(record); record.Managed || cluster.State != InSync {
			s.Clusters = append(s.Clusters, cluster)
			s.Totals[cluster.State]++
		}
	}
	slices.SortFunc(s.Clusters, func(a, b Cluster) int {
		return cmp.Or(slices.Index(States, a.State)-slices.Index(States, b.State), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return s
}

func describe(record *state.Cluster) Cluster {
	delivery := record.Delivery
	cluster := Cluster{
		Namespace: record.Namespace, Name: record.Name, Problems: record.Problems, Waiting: record.Waiting, Aliases: record.Aliases,
		NodeLabels: delivery.Nodes, Agent: delivery.Agent, AgentError: delivery.AgentError, UnmanagedNodes: delivery.UnmanagedNodes,
	}
	failed := record.Problems.Errors() > 0 || slices.ContainsFunc(delivery.Agent, func(pool state.AgentPool) bool { return pool.Failed > 0 || pool.Halted })
	for _, name := range slices.Sorted(maps.Keys(record.Pools)) {
		if r := record.Pools[name].Rollout; r != nil && r.Gated {
			cluster.Rollouts = append(cluster.Rollouts, Rollout{r.ID, name, r.Commit, r.StartedAt, r.Nodes, min(r.Updated, r.Nodes), r.Stuck, r.Message})
			failed = failed || r.Stuck
		}
	}
	for _, withheld := range record.Withheld {
		cluster.PartlyDelivered = slices.Compact(append(cluster.PartlyDelivered, plan.Partial{Object: withheld.Object, Path: withheld.Path, Lacking: withheld.Lacking}))
	}
	partial := len(record.Withheld) > 0
	for _, rotation := range delivery.Rotations {
		cluster.Rotations = append(cluster.Rotations, Rotation{rotation, rotation.Revocable()})
		partial = partial || rotation.Count(state.NotReachable) > 0
	}

	switch {
	case failed:
		cluster.State = Failed
	case record.Suspended:
		cluster.State = Suspended
	case len(record.Waiting)+len(record.Problems) > 0:
		cluster.State = Waiting
	case len(cluster.Rollouts) > 0:
		cluster.State = Rolling
	case delivery.Busy():
		cluster.State = Delivering
	case partial:
		cluster.State = Partial
	default:
		cluster.State = InSync
	}
	return cluster
}

// Headline counts the clusters by state: "1 waiting, 199 in sync".
func (s *Status) Headline() string {
	var parts []string
	for _, state := range States {
		if s.Totals[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", s.Totals[state], state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no clusters")
}

// Errors counts the problems of severity error, stuck rollouts and failed agents.
func (s *Status) Errors() int {
	count := s.Problems.Errors()
	for _, cluster := range s.Clusters {
		if cluster.State == Failed {
			count += max(1, cluster.Problems.Errors())
		}
	}
	return count
}
