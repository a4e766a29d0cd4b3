// Package rollout decides when a change with a cost may start, and what comes next for one that has.
//
// Admit tries an ordered list of gates on each candidate, and then hands out the slots. Next and NextUpgrade take
// the record of what has started through its phases, and Stages says how far each stage of the fleet has come.
// All are pure: they do no I/O, and the caller supplies the time.
package rollout

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Kind is what a candidate disrupts.
type Kind int

// The kinds.
const (
	// Change has one or more of the costs: a rollout, an upgrade, a restart, a removal or a deletion.
	Change Kind = iota
	// Recreation makes a deleted cluster again.
	Recreation
)

// Cause is why the cluster differs from Git.
type Cause int

// The causes. Only a commit counts as someone's wish for a rollout.
const (
	Commit Cause = iota
	Drift
	Adoption
)

// When says what a candidate waits for. The values appear in plans, records and metrics.
type When string

// What a candidate can wait for.
const (
	Now          When = "now"
	Blocked      When = "blocked"
	Approval     When = "approval"
	Paused       When = "paused"
	ControlPlane When = "control-plane"
	Replacement  When = "replacement"
	Halted       When = "halted"
	Stage        When = "stage"
	Freeze       When = "freeze"
	Window       When = "window"
	BootPayload  When = "boot-payload"
	Slot         When = "slot"
)

// Candidate is a disruption that wants to start.
type Candidate struct {
	// ID changes with anything that the candidate would disrupt. It is empty where no approval could name it.
	ID    string
	Kind  Kind
	Cause Cause
	// Stages are those of its clusters, in order. Policy is that of the last.
	Stages []string
	Policy fleet.RolloutPolicy
	// Pools are those that it rolls, and ControlPlanes those that it upgrades or restarts.
	Pools         []Pool
	ControlPlanes []Plane
	Removals      []Removal
	// Deletes is the cluster that it deletes, or the zero ID.
	Deletes fleet.ID
	// Unproven, if set, says which earlier stage was given the same change, and has not proven it.
	Unproven string
	// WaitingSince is when it was first kept waiting, if that is known.
	WaitingSince time.Time

	// Obstacle, if set, says what keeps its writes from being made at all.
	Obstacle string
	// ReachesStuckPool is set if it empties a pool whose rollout is stuck, or changes one that it does not roll.
	ReachesStuckPool bool
	// RollsStranger is set if it rolls a cluster that no gitsync manages.
	RollsStranger bool
	// RolledIn is a cluster in which the same kind of write set a pool rolling against the prediction, or the zero ID.
	RolledIn fleet.ID
	// OverwritesHandEdit is set if it would undo a value that someone set outside Git, whatever its cause.
	OverwritesHandEdit bool
	Approved           bool
	// Overridden is set if someone has approved it to go now.
	Overridden bool
}

// Plane is one control plane of a candidate.
type Plane struct {
	Cluster fleet.ID
	// Step has two equal ends unless it is upgraded. Restart is nil unless it is restarted.
	state.Step
	Restart *state.Restart
	// Paused is set if the HostedCluster would still be paused once that is written.
	Paused bool
	// Running is the upgrade or restart that it is in already, or nil. HasSlot is set if something takes one.
	Running *state.Upgrade
	HasSlot bool
}

// IsUpgraded reports whether the control plane gets another release.
func (p Plane) IsUpgraded() bool { return p.From != p.To }

// Removal is a pool that a candidate shrinks or deletes.
type Removal struct {
	ID, Cluster fleet.ID
	// Nodes counts those that would go now, and AtMost is set for an autoscaled pool that loses more if it first grows.
	Nodes, AtMost int
	Deletes       bool
	// Paused is set if the pool would keep its nodes until a pause ends.
	Paused bool
	// Successors name the pools that have yet to get the nodes which may be meant to replace these.
	Successors []string
}

// Disrupted returns, in order, the clusters in which the candidate has a cost.
func (c Candidate) Disrupted() []fleet.ID {
	var clusters []fleet.ID
	for _, pool := range c.Pools {
		clusters = append(clusters, pool.Cluster)
	}
	for _, plane := range c.ControlPlanes {
		clusters = append(clusters, plane.Cluster)
	}
	for _, removal := range c.Removals {
		clusters = append(clusters, removal.Cluster)
	}
	if c.Deletes != (fleet.ID{}) {
		clusters = append(clusters, c.Deletes)
	}
	slices.SortFunc(clusters, fleet.ID.Compare)
	return slices.Compact(clusters)
}

// HasCost reports whether anyone would notice the change. One that has none is only a way to write several edits at once.
func (c Candidate) HasCost() bool {
	return len(c.Pools)+len(c.ControlPlanes) > 0 || c.takesAway()
}

func (c Candidate) takesAway() bool { return len(c.Removals) > 0 || c.Deletes != fleet.ID{} }

func (c Candidate) rollsOrUpgrades() bool {
	return len(c.Pools) > 0 || slices.ContainsFunc(c.ControlPlanes, Plane.IsUpgraded)
}

// Pool is one pool of a candidate.
type Pool struct {
	ID, Cluster fleet.ID
	// From and Target are digests of its rollout inputs, now and afterwards.
	From, Target string
	// PausedUntil is set if it has a pause that can end without a commit. For one set by hand it is hypershift.Forever.
	PausedUntil time.Time
	// ClusterKeepsItBack is set if its change would reach it only once its cluster's pause ends, which no gate sees.
	ClusterKeepsItBack bool
	// AwaitsControlPlane is set if its new release is one that its control plane has yet to finish installing.
	AwaitsControlPlane bool
	// AwaitsPayload is set if its new machines could boot with an earlier pull secret or earlier CAs.
	AwaitsPayload bool
	// Running is the rollout that the pool is in already, or nil. HasSlot is set if that takes one.
	Running *state.Rollout
	HasSlot bool
	// FollowsRevert is set if all that moves it also takes another pool's running rollout back.
	FollowsRevert bool
}

// Fleet is what the gates know of everything beside the candidate.
type Fleet struct {
	Now time.Time
	// StartUnknown is set if the change is applied at some later time, so that no window or slot can be promised.
	StartUnknown bool
	// SlotsTaken counts the pools that are rolling, and Upgrading the control planes.
	SlotsTaken, Upgrading int
	// Halt says which rollout, upgrade or restart keeps all others from starting, or is empty.
	Halt string
	// Troubled holds the clusters whose upgrade is in trouble.
	Troubled map[fleet.ID]bool
	// Refused holds the release images that the operator does not get on with, each with a cluster that has it.
	Refused map[string]fleet.ID
	Brakes  state.Brakes
	// Turns says, by name, whether each stage may start. One that is not listed may.
	Turns map[string]Turn

	// awaitedByRepair holds the clusters whose upgrade must come before the repair of a stuck pool can.
	awaitedByRepair map[fleet.ID]bool
}

func holdsSlot(running *state.Rollout) bool { return running != nil && running.Gated }

// Verdict says whether a candidate starts, and if not, why.
type Verdict struct {
	When    When
	Message string
}

// Admit returns the verdict on each candidate.
func Admit(candidates []Candidate, all Fleet) []Verdict {
	verdicts := make([]Verdict, len(candidates))
	all.awaitedByRepair = awaitedByRepair(candidates, all)
	for i, candidate := range candidates {
		verdicts[i] = passGates(candidate, all)
	}
	if !all.StartUnknown {
		handOutSlots(candidates, verdicts, all)
	}
	return verdicts
}
