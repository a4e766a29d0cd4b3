package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/schedule"
	"github.com/gitsync-hcp/gitsync/internal/state"
)

// gate is one thing that a candidate can have to wait for.
type gate struct {
	when  When
	kinds []Kind
	// closed says why the candidate has to wait, or returns "".
	closed func(Candidate, Fleet) string
	// waivedFor lists the candidates that pass even while the gate is closed.
	waivedFor []waiver
}

type waiver func(Candidate, Fleet) bool

// gates is in the order in which they are tried. A candidate waits at the first that is closed to it.
var gates = []gate{
	{Blocked, []Kind{Pools}, obstacle, nil},
	{Approval, []Kind{Recreation}, recreationUnapproved, nil},
	{Approval, []Kind{Pools}, unapproved, []waiver{touchesNoNode, resumesAndUndoesNothing}},
	{Paused, []Kind{Pools}, pauseMayLapse, nil},
	{ControlPlane, []Kind{Pools}, controlPlaneUpgrading, []waiver{resumes}},
	{Halted, []Kind{Pools}, anotherIsStuck, []waiver{touchesNoNode, resumes, repairs}},
	{Window, []Kind{Pools}, outsideWindows, []waiver{touchesNoNode, resumes, repairsAndStartsNothing}},
	{BootPayload, []Kind{Pools}, payloadIsStale, []waiver{resumes}},
}

func passGates(candidate Candidate, all Fleet) Verdict {
	for _, gate := range gates {
		isWaived := slices.ContainsFunc(gate.waivedFor, func(applies waiver) bool { return applies(candidate, all) })
		if isWaived || !slices.Contains(gate.kinds, candidate.Kind) {
			continue
		}
		if why := gate.closed(candidate, all); why != "" {
			return Verdict{gate.when, why}
		}
	}
	return Verdict{When: Now}
}

func obstacle(candidate Candidate, _ Fleet) string { return candidate.Obstacle }

func recreationUnapproved(candidate Candidate, _ Fleet) string {
	if candidate.Approved {
		return ""
	}
	return "making the deleted cluster again gives an empty one; run gitsync approve " + candidate.ID
}

func unapproved(candidate Candidate, _ Fleet) string {
	var why string
	switch {
	case candidate.Approved:
		return ""
	case candidate.Cause != Commit:
		why = "no commit asked for this: the cluster differs from Git"
	case candidate.OverwritesHandEdit:
		why = "this also overwrites a value that was set outside Git"
	case candidate.Policy.Approval == "required":
		why = "rollouts.approval is required"
	default:
		return ""
	}
	if candidate.ID == "" {
		return why
	}
	return why + "; run gitsync approve " + candidate.ID
}

// pauseMayLapse keeps changes out of a pool until its pause is over. Written earlier, they would roll when it ends,
// whatever the window and the slots are then.
func pauseMayLapse(candidate Candidate, _ Fleet) string {
	for _, pool := range candidate.Pools {
		switch {
		case pool.PausedUntil.Equal(hypershift.Forever):
			return fmt.Sprintf("%s is paused outside Git; remove spec.pausedUntil from it or its cluster", pool.ID)
		case !pool.PausedUntil.IsZero():
			end := pool.PausedUntil.UTC().Format(time.RFC3339)
			return fmt.Sprintf("waits for the pause of %s to end at %s", pool.ID, end)
		}
	}
	return ""
}

func controlPlaneUpgrading(candidate Candidate, _ Fleet) string {
	for _, pool := range candidate.Pools {
		if pool.AwaitsControlPlane {
			return fmt.Sprintf("waits for the control plane of %s to finish its upgrade", pool.Cluster)
		}
	}
	return ""
}

func payloadIsStale(candidate Candidate, _ Fleet) string {
	for _, pool := range candidate.Pools {
		if pool.AwaitsPayload {
			return fmt.Sprintf("waits for the boot payload of %s to have its present pull secret and CAs", pool.Cluster)
		}
	}
	return ""
}

func anotherIsStuck(_ Candidate, all Fleet) string {
	if all.Stuck == "" {
		return ""
	}
	return "the rollout of " + all.Stuck + " is stuck; fix or revert it"
}

func outsideWindows(candidate Candidate, all Fleet) string {
	if len(candidate.Policy.Windows) == 0 {
		return ""
	}
	if all.StartUnknown {
		return "waits for one of rollouts.windows"
	}
	var soonest time.Time
	for _, window := range candidate.Policy.Windows {
		times, err := schedule.Parse(window.Schedule, window.TimeZone)
		if err != nil {
			return err.Error()
		}
		open, next := times.Open(all.Now, window.Duration.Duration)
		if open {
			return ""
		}
		if soonest.IsZero() || next.Before(soonest) {
			soonest = next
		}
	}
	return "waits for the window at " + soonest.UTC().Format(time.RFC3339)
}

// touchesNoNode: its writes move rollout inputs, but they end where the nodes are already.
func touchesNoNode(candidate Candidate, _ Fleet) bool { return len(candidate.Pools) == 0 }

// admissionLasts is how long a rollout that has written nothing yet may go ahead without passing the gates again.
const admissionLasts = 10 * time.Minute

// resumes: an earlier pass admitted exactly this and was stopped.
// Half-written changes must be finished, or the pause runs out and the pools roll twice.
func resumes(candidate Candidate, all Fleet) bool {
	stillValid := false
	for _, pool := range candidate.Pools {
		running := pool.Running
		if !holdsSlot(running) || running.SlotInherited || running.Phase != state.Writing ||
			running.Target != pool.Target {
			return false
		}
		isHalfWritten := cmp.Or(running.Before, running.From) != pool.From
		stillValid = stillValid || isHalfWritten || all.Now.Sub(running.StartedAt) < admissionLasts
	}
	return stillValid
}

// resumesAndUndoesNothing: it resumes, and nobody has edited its objects by hand meanwhile.
func resumesAndUndoesNothing(candidate Candidate, all Fleet) bool {
	return resumes(candidate, all) && !candidate.OverwritesHandEdit
}

// repairs: it changes a pool whose rollout is stuck, which is the way out of a halt.
func repairs(candidate Candidate, _ Fleet) bool {
	return slices.ContainsFunc(
		candidate.Pools, func(pool Pool) bool { return pool.Running != nil && pool.Running.Stuck },
	)
}

// repairsAndStartsNothing: it repairs, and every one of its pools is rolling already.
func repairsAndStartsNothing(candidate Candidate, all Fleet) bool {
	startsAnother := slices.ContainsFunc(candidate.Pools, func(pool Pool) bool { return !pool.isUnderWay() })
	return repairs(candidate, all) && !startsAnother
}

// isUnderWay reports whether the pool has a rollout of which something has been written.
func (p Pool) isUnderWay() bool {
	if !holdsSlot(p.Running) || p.Running.MayBeUnwritten && !p.Running.SeenReplacing {
		return false
	}
	followsAnother := p.Running.Before != "" && p.Running.Before != p.Running.From
	return p.Running.Phase != state.Writing || followsAnother || p.Running.From != p.From
}
