package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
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
	{Blocked, []Kind{Change}, obstacle, nil},
	{Approval, []Kind{Recreation}, recreationUnapproved, nil},
	{Approval, []Kind{Change}, unapproved, []waiver{disruptsNothing, exempt, resumesAndUndoesNothing, revertsByCommit}},
	{Paused, []Kind{Change}, brakeIsOn, nil},
	{Paused, []Kind{Change}, pauseMayLapse, nil},
	{Stage, []Kind{Change}, notItsTurn, append([]waiver{onlyUndoesDrift}, untimed...)},
	{ControlPlane, []Kind{Change}, controlPlaneUpgrading, []waiver{resumes, reverts}},
	{Replacement, []Kind{Change}, successorLacksNodes, []waiver{overridden}},
	{Halted, []Kind{Change}, anotherIsStuck, []waiver{
		movesNothing, exempt, resumesWhatMoves, reverts, repairs, precedesRepair, mayMendUpgrade,
	}},
	{Halted, []Kind{Change}, releaseIsRefused, []waiver{resumes, reverts}},
	{Freeze, []Kind{Change}, frozen, untimed},
	{Window, []Kind{Change}, outsideWindows, untimed},
	{BootPayload, []Kind{Change}, payloadIsStale, []waiver{resumes}},
}

// untimed are the candidates that wait for no stage, freeze or window.
var untimed = []waiver{disruptsNothing, exempt, resumes, reverts, repairsAndStartsNothing, overridden}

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
	case candidate.RollsStranger:
		why = "this rolls a cluster that Git does not have, and that has no gates of its own"
	case candidate.RolledIn != fleet.ID{}:
		name := candidate.RolledIn.Namespace + "/" + candidate.RolledIn.Name
		why = "a pool of " + name + " rolled after the same kind of write; if that had another cause, run gitsync skip " + name
	case candidate.Cause != Commit && candidate.rollsOrUpgrades():
		why = "no commit asked for this: the cluster differs from Git"
	case candidate.OverwritesHandEdit && candidate.rollsOrUpgrades():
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
	for _, plane := range candidate.ControlPlanes {
		if plane.Paused {
			return fmt.Sprintf("waits for spec.pausedUntil of %s to end or be removed", plane.Cluster)
		}
	}
	for _, removal := range candidate.Removals {
		if removal.Paused {
			return fmt.Sprintf("waits for spec.pausedUntil of %s, or of its cluster, to end or be removed", removal.ID)
		}
	}
	for _, pool := range candidate.Pools {
		switch {
		case pool.PausedUntil.Equal(hypershift.Forever):
			return fmt.Sprintf("%s is paused outside Git; remove spec.pausedUntil from it or its cluster", pool.ID)
		case !pool.PausedUntil.IsZero():
			end := pool.PausedUntil.UTC().Format(time.RFC3339)
			return fmt.Sprintf("waits for the pause of %s to end at %s", pool.ID, end)
		case pool.ClusterKeepsItBack:
			return fmt.Sprintf("waits for spec.pausedUntil of %s to end or be removed, which keeps an SSH key and mirrors from its pools", pool.Cluster)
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

func successorLacksNodes(candidate Candidate, _ Fleet) string {
	for _, removal := range candidate.Removals {
		if len(removal.Successors) > 0 {
			return fmt.Sprintf("waits for the pool %s to have its nodes; if that one replaces nothing, run gitsync approve --now",
				removal.Successors[0])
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

func brakeIsOn(candidate Candidate, all Fleet) string {
	for _, cluster := range candidate.Disrupted() {
		if brake := all.Brakes.On(cluster); brake != nil {
			return fmt.Sprintf("paused by %s (%s); run gitsync resume", brake.By, brake.Reason)
		}
	}
	return ""
}

func notItsTurn(candidate Candidate, all Fleet) string {
	if len(candidate.Stages) == 0 {
		return ""
	}
	if len(candidate.Stages) > 1 {
		return fmt.Sprintf("one write would roll the stages %s together; give each stage its own copy of what they share, "+
			"or run gitsync approve --now", strings.Join(candidate.Stages, " and "))
	}
	turn := all.Turns[candidate.Stages[0]]
	if turn.Awaited != "" || candidate.Unproven != "" {
		return cmp.Or(turn.Awaited, candidate.Unproven)
	}
	if !candidate.WaitingSince.IsZero() && candidate.WaitingSince.Before(turn.RevertedAt) {
		return fmt.Sprintf("%s, in an earlier stage, took a change back while this one waited; "+
			"revert this one too, or run gitsync approve --now", turn.RevertedIn)
	}
	return ""
}

func anotherIsStuck(_ Candidate, all Fleet) string {
	if all.Halt == "" {
		return ""
	}
	return all.Halt + ", or run gitsync skip on its cluster"
}

func releaseIsRefused(candidate Candidate, all Fleet) string {
	for _, plane := range candidate.ControlPlanes {
		for _, image := range plane.NewImages() {
			if other, isRefused := all.Refused[image]; isRefused && other != plane.Cluster {
				return fmt.Sprintf("the operator does not get on with the same release in %s; mend that, or run gitsync skip on it", other)
			}
		}
	}
	return ""
}

// WhyCalendarIsClosed says which freeze or window keeps anything from starting now, or returns "".
func WhyCalendarIsClosed(policy fleet.RolloutPolicy, now time.Time) string {
	return cmp.Or(FreezeAt(policy, now), outsideWindows(Candidate{Policy: policy}, Fleet{Now: now}))
}

func frozen(candidate Candidate, all Fleet) string { return FreezeAt(candidate.Policy, all.Now) }

func outsideWindows(candidate Candidate, all Fleet) string {
	if all.StartUnknown && len(candidate.Policy.Windows) > 0 {
		return "waits for one of rollouts.windows"
	}
	switch next, err := NextWindow(candidate.Policy, all.Now); {
	case err != nil:
		return err.Error()
	case !next.IsZero():
		return "waits for the window at " + next.Format(time.RFC3339)
	}
	return ""
}
