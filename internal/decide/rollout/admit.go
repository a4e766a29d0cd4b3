// Package rollout decides when a rollout may start, and what comes next for one that has.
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
	// Change upgrades control planes, or replaces or reboots the nodes of some pools, or both.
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
	// Pools are those whose nodes are at stake, and Upgrades the control planes that it moves to another release.
	Pools    []Pool
	Upgrades []Upgrade
	// WaitingSince is when it was first kept waiting, if that is known.
	WaitingSince time.Time

	// Obstacle, if set, says what keeps its writes from being made at all.
	Obstacle string
	// OverwritesHandEdit is set if it would undo a value that someone set outside Git, whatever its cause.
	OverwritesHandEdit bool
	Approved           bool
	// Overridden is set if someone has approved it to go now.
	Overridden bool
}

// Upgrade is one control plane of a candidate.
type Upgrade struct {
	Cluster fleet.ID
	state.Step
	// Paused is set if the HostedCluster would still be paused once the release is written.
	Paused bool
	// Running is the upgrade that it is in already, or nil. Unrecorded is set if it is in one that has no record.
	Running    *state.Upgrade
	Unrecorded bool
}

// Disrupted returns the clusters in which the candidate replaces nodes or upgrades the control plane.
func (c Candidate) Disrupted() []fleet.ID {
	var clusters []fleet.ID
	for _, pool := range c.Pools {
		clusters = append(clusters, pool.Cluster)
	}
	for _, upgrade := range c.Upgrades {
		clusters = append(clusters, upgrade.Cluster)
	}
	slices.SortFunc(clusters, fleet.ID.Compare)
	return slices.Compact(clusters)
}

// Pool is one pool of a candidate.
type Pool struct {
	ID, Cluster fleet.ID
	// From and Target are digests of its rollout inputs, now and afterwards.
	From, Target string
	// PausedUntil is set if it has a pause that can end without a commit. For one set by hand it is hypershift.Forever.
	PausedUntil time.Time
	// AwaitsControlPlane is set if its new release is one that its control plane has yet to finish installing.
	AwaitsControlPlane bool
	// AwaitsPayload is set if its new machines could boot with an earlier pull secret or earlier CAs.
	AwaitsPayload bool
	// Running is the rollout that the pool is in already, or nil.
	Running *state.Rollout
}

// Fleet is what the gates know of everything beside the candidate.
type Fleet struct {
	Now time.Time
	// StartUnknown is set if the change is applied at some later time, so that no window or slot can be promised.
	StartUnknown bool
	// SlotsTaken counts the pools that are rolling, and Upgrading the control planes.
	SlotsTaken, Upgrading int
	// Halt says which rollout or upgrade keeps all others from starting, or is empty.
	Halt string
	// Troubled holds the clusters whose upgrade is in trouble.
	Troubled map[fleet.ID]bool
	Brakes   state.Brakes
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
