// Package status turns an instance's records into an account of what is applied, waiting, rolling or partly delivered.
// The command, the page, the metrics and the commit statuses all read this one value.
//
// Like the records, it has no secret. Its types are its own, so the records can change while its JSON does not.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// State is the most pressing thing about a cluster.
type State string

// The states of a cluster.
const (
	Failed    State = "failed"
	Waiting   State = "waiting"
	Suspended State = "suspended"
	Rolling   State = "rolling"
	// Drifted: one of its objects was edited or deleted outside Git.
	Drifted    State = "drifted"
	Delivering State = "delivering"
	Partial    State = "partly delivered"
	// Unknown: all was well when last seen, but that cannot be confirmed now.
	Unknown State = "unknown"
	InSync  State = "in sync"
)

// States lists them from the most pressing to the least.
var States = []State{Failed, Waiting, Suspended, Rolling, Drifted, Delivering, Partial, Unknown, InSync}

// Status is the state of one instance. Its JSON form is a promise, like a plan's.
type Status struct {
	FormatVersion int       `json:"formatVersion"`
	Instance      string    `json:"instance"`
	Commit        string    `json:"commit"`
	SyncedAt      time.Time `json:"syncedAt,omitzero"`
	SourceError   string    `json:"sourceError,omitempty"`
	// Unreadable is set if a part of Commit could not be read. LastReadable is then the last commit that could be.
	Unreadable   bool   `json:"unreadable,omitempty"`
	LastReadable string `json:"lastReadableCommit,omitempty"`
	// ServerError says why the management cluster cannot be seen, and PassError why the last pass could not run.
	ServerError string    `json:"serverError,omitempty"`
	PassError   string    `json:"passError,omitempty"`
	Overdue     []Overdue `json:"overdue,omitempty"`
	// Operator says by whose rules the last pass planned.
	Operator plan.Operator `json:"operator,omitzero"`
	// Problems are those that belong to no one cluster.
	Problems fleet.Problems `json:"problems,omitempty"`
	Drift    []string       `json:"drift,omitempty"`
	// DriftDetails describes the first of the objects in Drift.
	DriftDetails []DriftDetail `json:"driftDetails,omitempty"`
	Totals       map[State]int `json:"totals"`
	// Health and Versions count the clusters by those.
	Health   map[Health]int `json:"health,omitempty"`
	Versions map[string]int `json:"versions,omitempty"`
	// Credentials has a verdict for each source that has been rotated, or that Git wants to rotate.
	Credentials []Credential `json:"credentials,omitempty"`
	// Paused is set while gitsync pause --all holds.
	Paused *Pause `json:"paused,omitempty"`
	// Stages is in order, and ends with "rest". Other instances go by it.
	Stages []FleetStage `json:"stages,omitempty"`
	// Peers are the other instances that the service asks.
	Peers []Peer `json:"peers,omitempty"`
	// Clusters has those that need attention first.
	Clusters []Cluster `json:"clusters"`
}

// Cluster is the state of one hosted cluster.
type Cluster struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     State  `json:"state"`
	// Health is one of healthy, progressing, degraded and unknown. HealthCause says why it is not the first.
	Health      Health `json:"health,omitempty"`
	HealthCause string `json:"healthCause,omitempty"`
	// Version is the newest that its control plane has finished installing. PoolVersions is the same, by pool.
	Version      string            `json:"version,omitempty"`
	PoolVersions map[string]string `json:"poolVersions,omitempty"`
	Certificates []Certificate     `json:"certificates,omitempty"`
	Stage        string            `json:"stage,omitempty"`
	Pools        []string          `json:"pools,omitempty"`
	Problems     fleet.Problems    `json:"problems,omitempty"`
	Waiting      []WaitingRollout  `json:"waiting,omitempty"`
	Rollouts     []Rollout         `json:"rollouts,omitempty"`
	Upgrade      *Upgrade          `json:"upgrade,omitempty"`
	Restart      *Restart          `json:"restart,omitempty"`
	Paused       *Pause            `json:"paused,omitempty"`
	Skipped      *Pause            `json:"skipped,omitempty"`
	// NotStarted lists the pools whose last rollout was predicted, and never started by the operator.
	NotStarted []NotStarted `json:"notStarted,omitempty"`
	// Drift names its objects that differ from Git.
	Drift           []string       `json:"drift,omitempty"`
	Aliases         []Alias        `json:"aliases,omitempty"`
	PartlyDelivered []plan.Partial `json:"partlyDelivered,omitempty"`
	Rotations       []Rotation     `json:"rotations,omitempty"`
	// BootPayload is set while new nodes may not get the present pull secret and CAs.
	BootPayload    Stage       `json:"bootPayload,omitzero"`
	NodeLabels     Stage       `json:"nodeLabels,omitzero"`
	Agent          []AgentPool `json:"agent,omitempty"`
	AgentError     string      `json:"agentError,omitempty"`
	UnmanagedNodes int         `json:"unmanagedNodes,omitempty"`
}

// AgentFailed reports whether the node agent has failed on a Node.
func (c Cluster) AgentFailed() bool {
	return slices.ContainsFunc(c.Agent, func(pool AgentPool) bool { return pool.Failed > 0 || pool.Halted })
}

// RunningCommits returns those that have asked for its upgrade, restart and rollouts.
func (c Cluster) RunningCommits() (commits []string) {
	if c.Upgrade != nil {
		commits = append(commits, c.Upgrade.Commit)
	}
	if c.Restart != nil {
		commits = append(commits, c.Restart.Commit)
	}
	for _, rollout := range c.Rollouts {
		commits = append(commits, rollout.Commit)
	}
	return commits
}

// IsMoving reports whether its control plane or one of its pools is in motion, and not stopped.
func (c Cluster) IsMoving() bool {
	return c.Upgrade != nil || c.Restart != nil || slices.ContainsFunc(c.Rollouts, func(rollout Rollout) bool { return !rollout.Paused })
}

// Overdue is a pass or a poll that has run for too long.
type Overdue struct {
	Activity string    `json:"activity"`
	Since    time.Time `json:"since"`
}

// DriftDetail says how an object differs from Git. It has paths, and never a value.
type DriftDetail struct {
	Object  string   `json:"object"`
	Deleted bool     `json:"deleted,omitempty"`
	Fields  []string `json:"fields,omitempty"`
	// Clusters are those that use the object, as namespace/name.
	Clusters []string `json:"clusters,omitempty"`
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
	// Unplanned is set if gitsync found it under way, and neither predicted nor started it.
	Unplanned bool `json:"unplanned,omitempty"`
	// Paused is set from gitsync pause until the pool has its turn again after gitsync resume.
	Paused bool `json:"paused,omitempty"`
	// Stopped is set while Cluster API is seen to obey. Behind says why the pool cannot go on, even once it is resumed.
	Stopped bool   `json:"stopped,omitempty"`
	Behind  string `json:"behind,omitempty"`
}

// NotStarted is a rollout for which the operator replaced no node.
type NotStarted struct {
	ID     string `json:"id"`
	Pool   string `json:"pool"`
	Commit string `json:"commit,omitempty"`
}

// WaitingRollout is a change with a cost, or the recreation of a cluster, that may not start yet.
type WaitingRollout struct {
	// ID is bound to the exact change, and is what an approval names.
	ID      string   `json:"id"`
	Pools   []string `json:"pools,omitempty"`
	Nodes   int      `json:"nodes,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
	// Changes has the reasons in words. Replaced and Rebooted count the nodes of this cluster, where Nodes counts those
	// of every cluster that the rollout spans.
	Changes  []string `json:"changes,omitempty"`
	Replaced int      `json:"nodesReplaced,omitempty"`
	Rebooted int      `json:"nodesRebooted,omitempty"`
	// For is what it waits for, and Message says so in a sentence.
	For     string `json:"for"`
	Message string `json:"message"`
	// Drift is set if no commit asked for it.
	Drift bool `json:"drift,omitempty"`
	// Drifted names the objects that it would restore.
	Drifted []string `json:"drifted,omitempty"`
	// Upgrade is set if it upgrades the cluster's control plane.
	Upgrade *Step `json:"upgrade,omitempty"`
	// Restarts lists the components of the control plane that it restarts, and Removals the pools that lose nodes.
	Restarts []string  `json:"restarts,omitempty"`
	Removals []Removal `json:"removals,omitempty"`
	// Deletes is set if it deletes the cluster.
	Deletes bool   `json:"deletes,omitempty"`
	Stage   string `json:"stage,omitempty"`
	// Untried is set if no earlier stage was given this change.
	Untried bool `json:"untried,omitempty"`
	// Commits are those that are known to have asked for it, and Commit is the newest.
	Commit  string   `json:"commit,omitempty"`
	Commits []string `json:"commits,omitempty"`
}

// OtherCosts words what it costs beside rollouts and an upgrade, or returns "".
func (w WaitingRollout) OtherCosts() string {
	record := state.Waiting{Restarts: w.Restarts, Deletes: w.Deletes}
	for _, removal := range w.Removals {
		record.Removals = append(record.Removals, state.Removal{Pool: removal.Pool, Nodes: removal.Nodes, AtMost: removal.AtMost, Deletes: removal.Deletes})
	}
	return record.OtherCosts()
}

// Recreates reports whether what waits is the making again of a deleted cluster.
func (w WaitingRollout) Recreates() bool {
	return w.Nodes == 0 && w.CostsNothingHere()
}

// CostsNothingHere reports whether it rolls, upgrades, restarts and removes nothing in this cluster.
// Unless it Recreates, it is a write that also reaches other clusters, and costs something there.
func (w WaitingRollout) CostsNothingHere() bool {
	return len(w.Pools) == 0 && w.Upgrade == nil && w.OtherCosts() == ""
}

// Removal is a pool that shrinks, or is deleted.
type Removal struct {
	Pool  string `json:"pool"`
	Nodes int    `json:"nodes"`
	// AtMost is set for an autoscaled pool, which loses that many if it first grows to its maximum.
	AtMost  int  `json:"atMost,omitempty"`
	Deletes bool `json:"deletes,omitempty"`
}

// Alias says that a reference keeps its live name while Git uses another.
type Alias struct {
	Path string `json:"path"`
	// Git is empty for the placeholder trust bundle.
	Git  string `json:"git"`
	Live string `json:"live"`
}

// AgentPool is the agent's progress on one pool.
type AgentPool struct {
	Pool    string `json:"pool"`
	Done    int    `json:"done"`
	Pending int    `json:"pending"`
	Failed  int    `json:"failed"`
	Halted  bool   `json:"halted,omitempty"`
	Message string `json:"message,omitempty"`
}

// Headline counts the errors that belong to no cluster, and the clusters by state, and those that are
// not healthy: "1 waiting, 199 in sync; 1 degraded".
func (s *Status) Headline() string {
	var parts []string
	switch errors := s.Problems.Errors(); {
	case errors == 1:
		parts = append(parts, "1 general error")
	case errors > 1:
		parts = append(parts, fmt.Sprintf("%d general errors", errors))
	}
	for _, state := range States {
		if s.Totals[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", s.Totals[state], state))
		}
	}
	if unwell := s.healthHeadline(); unwell != "" {
		return strings.Join(parts, ", ") + "; " + unwell
	}
	return cmp.Or(strings.Join(parts, ", "), "no clusters")
}

// Resumed names the clusters that go on while the fleet is paused.
func (s *Status) Resumed() (names []string) {
	for _, cluster := range s.Clusters {
		if s.Paused != nil && cluster.Paused == nil {
			names = append(names, cluster.Namespace+"/"+cluster.Name)
		}
	}
	return names
}

// InDoubt reports whether something keeps gitsync from comparing the newest commit with the cluster as it is now.
func (s *Status) InDoubt() bool {
	return s.SourceError != "" || s.ServerError != "" || s.PassError != "" || len(s.Overdue) > 0
}

// AppliedCommit returns the newest commit that a pass could read whole.
func (s *Status) AppliedCommit() string {
	if s.Unreadable {
		return s.LastReadable
	}
	return s.Commit
}

// HeldBack reports whether an error keeps some or all of Commit from being applied.
func (s *Status) HeldBack() bool {
	hasError := func(cluster Cluster) bool { return cluster.Problems.Errors() > 0 }
	return s.Unreadable || s.Problems.Errors() > 0 || slices.ContainsFunc(s.Clusters, hasError)
}

// HowDrifted says in a few words how an object in Drift differs, or returns "" if that is not recorded.
func (s *Status) HowDrifted(object string) string {
	for _, detail := range s.DriftDetails {
		if detail.Object == object && detail.Deleted {
			return "deleted"
		} else if detail.Object == object {
			return strings.Join(detail.Fields, ", ")
		}
	}
	return ""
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
