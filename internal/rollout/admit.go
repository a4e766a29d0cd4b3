// Package rollout decides when a rollout may start, and what comes next for one that has.
//
// Admit tries an ordered list of gates on each candidate, and then hands out the slots. Next takes the record of a
// started rollout through its phases. Both are pure: they do no I/O, and the caller supplies the time.
package rollout

import (
	"fmt"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Kind is what a candidate disrupts.
type Kind int

// The kinds.
const (
	// Pools replaces or reboots the nodes of some pools.
	Pools Kind = iota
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
	Window       When = "window"
	BootPayload  When = "boot-payload"
	Slot         When = "slot"
)

// Candidate is a disruption that wants to start.
type Candidate struct {
	// ID changes with anything that the candidate would do to a node. It is empty where no approval could name it.
	ID     string
	Kind   Kind
	Cause  Cause
	Policy fleet.RolloutPolicy
	// Pools are those whose nodes are at stake.
	Pools []Pool

	// Obstacle, if set, says what keeps its writes from being made at all.
	Obstacle string
	// OverwritesHandEdit is set if it would undo a value that someone set outside Git, whatever its cause.
	OverwritesHandEdit bool
	Approved           bool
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
	// SlotsTaken counts the pools that are rolling.
	SlotsTaken int
	// Stuck names a pool whose rollout is stuck, or is empty.
	Stuck string
}

// Survey returns the state of the fleet's rollouts, from its records.
func Survey(records map[fleet.ID]*state.Cluster, now time.Time) Fleet {
	survey := Fleet{Now: now}
	for id, record := range records {
		for name, pool := range record.Pools {
			if !holdsSlot(pool.Rollout) {
				continue
			}
			survey.SlotsTaken++
			if pool.Rollout.Stuck {
				survey.Stuck = max(survey.Stuck, id.Namespace+"/"+name)
			}
		}
	}
	return survey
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
	for i, candidate := range candidates {
		verdicts[i] = passGates(candidate, all)
	}
	if !all.StartUnknown {
		handOutSlots(candidates, verdicts, all.SlotsTaken)
	}
	return verdicts
}

// handOutSlots serves the admitted candidates in order, and turns the verdict of those that get no slot.
// One that does not fit keeps those behind it waiting, or it might never run.
func handOutSlots(candidates []Candidate, verdicts []Verdict, taken int) {
	someoneWaits := false
	for i, candidate := range candidates {
		needed, own := slotsOf(candidate)
		if verdicts[i].When != Now || needed == 0 {
			continue
		}
		limit := candidate.Policy.MaxConcurrentPools
		fits, runsAlone := taken+needed <= limit, taken == own
		if !someoneWaits && (fits || runsAlone) {
			taken += needed
			continue
		}
		someoneWaits = true
		verdicts[i] = Verdict{Slot, fmt.Sprintf("waits for a free slot under rollouts.maxConcurrentPools (%d)", limit)}
	}
}

// slotsOf counts the slots that a candidate needs, and those that its pools have already.
func slotsOf(candidate Candidate) (needed, own int) {
	for _, pool := range candidate.Pools {
		// A pool that may have come to rest must not carry its slot over: it may have had it beyond the limit.
		if holdsSlot(pool.Running) && !pool.Running.LooksOver {
			own++
		} else {
			needed++
		}
	}
	return needed, own
}
