package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// A stage is judged by what it has left to do, not by which commits it has seen. Every pass plans the newest commit for
// all stages at once, so a commit in mid-flight gives the canary work in the very pass that would start the others.

// Member is one cluster of a stage.
type Member struct {
	ID    fleet.ID
	Stage string
	// Record is nil if it has none yet.
	Record *state.Cluster
	// Live holds its HostedCluster and NodePools, if they exist and have a status to go by.
	Live []*fleet.Object
	// Pending is set if a commit has a rollout or an upgrade for it that has not started.
	Pending bool
	// Held is set if an error keeps the commit from it.
	Held bool
}

// TakeRecordsWord marks the member as pending or held if its record says that it is.
func (m *Member) TakeRecordsWord() {
	if m.Record == nil {
		return
	}
	m.Held = m.Held || m.Record.Problems.Errors() > 0
	m.Pending = m.Pending || slices.ContainsFunc(m.Record.Waiting, func(waiting state.Waiting) bool {
		return !waiting.Recreates() && (!waiting.Drift || len(waiting.Drifted) == 0)
	})
}

// Progress is what Stages needs to know.
type Progress struct {
	Policy  fleet.RolloutPolicy
	Members []Member
	// Healths may hold what is known already of the members' live objects.
	Healths Healths
	// Before holds the stages' records from the last pass.
	Before []state.FleetStage
	Commit string
	// Unreadable is set if a part of the commit could not be read. It might have been a change for any stage.
	Unreadable bool
	// Peer says why a stage of another instance, named as INSTANCE/STAGE, has not finished the commit, or returns "".
	Peer func(after string) string
	Now  time.Time
}

// Turn says whether the rollouts of a stage may start.
type Turn struct {
	// Awaited says what the stage waits for, or is empty. It holds no count, so that it rarely changes.
	Awaited string
	// RevertedAt is when a cluster of an earlier stage, RevertedIn, last took a running change back.
	RevertedAt time.Time
	RevertedIn fleet.ID
}

// Stages returns the next record of each stage, in order, and by name whether it is its turn.
func Stages(p Progress) ([]state.FleetStage, map[string]Turn) {
	var records []state.FleetStage
	var turn Turn
	turns := map[string]Turn{}
	for _, stage := range p.Policy.Sequence() {
		for _, after := range stage.After {
			if why := p.Peer(after); why != "" && turn.Awaited == "" {
				turn.Awaited = "waits for stage " + after + ": " + why
			}
		}
		turns[stage.Name] = turn

		found := p.examine(stage.Name)
		record := p.standingOf(stage, found)
		switch {
		case turn.Awaited != "":
			record.Standing, record.Message = state.StageWaiting, turn.Awaited
		case record.Standing == state.StageFinished:
			record.Finished, record.HasWorked = p.Commit, false
		default:
			turn.Awaited = "waits for stage " + stage.Name + ": " + record.Message
		}
		if found.revertedAt.After(turn.RevertedAt) {
			turn.RevertedAt, turn.RevertedIn = found.revertedAt, found.revertedIn
		}
		records = append(records, record)
	}
	return records, turns
}

// findings sum up the members of one stage.
type findings struct {
	clusters, busy int
	isDisrupted    bool
	// fault is what keeps it from finishing the commit, and ailment what is wrong with a cluster that has.
	fault, ailment                     string
	disruptedAt, wellSince, revertedAt time.Time
	revertedIn                         fleet.ID
}

func (p Progress) examine(stage string) (found findings) {
	for _, member := range p.Members {
		if member.Stage != stage {
			continue
		}
		found.clusters++
		record := cmp.Or(member.Record, &state.Cluster{})
		found.isDisrupted = found.isDisrupted || record.IsDisrupted()
		found.disruptedAt = later(found.disruptedAt, record.DisruptedAt)
		if record.RevertedAt.After(found.revertedAt) {
			found.revertedAt, found.revertedIn = record.RevertedAt, member.ID
		}
		found.fault = cmp.Or(found.fault, haltBy(member.ID, record))
		if member.Held || p.Unreadable {
			found.fault = cmp.Or(found.fault, fmt.Sprintf("an error may keep the commit from %s", member.ID))
		}
		if member.Pending || record.IsDisrupted() || slices.ContainsFunc(member.Live, isBetweenReleases) {
			found.busy++
			continue // Nodes come and go in a rollout, which has its own test of health.
		}
		for _, object := range member.Live {
			health := p.Healths.of(object)
			found.ailment, found.wellSince = cmp.Or(found.ailment, health.ailment), later(found.wellSince, health.wellSince)
		}
	}
	return found
}

func isBetweenReleases(object *fleet.Object) bool {
	return object.ID.IsCluster() && hypershift.IsBetweenReleases(object.Content)
}

// standingOf returns a stage's next record as its own clusters decide it, whatever the stages before it do.
func (p Progress) standingOf(stage fleet.Stage, found findings) state.FleetStage {
	record := state.FleetStage{Name: stage.Name}
	if i := slices.IndexFunc(p.Before, func(old state.FleetStage) bool { return old.Name == stage.Name }); i >= 0 {
		record = p.Before[i]
	}
	if record.Unwell && found.ailment == "" {
		record.RecoveredAt = p.Now
	}
	policy := p.Policy.In(stage.Name)
	record.Clusters, record.Busy, record.Unwell = found.clusters, found.busy, found.ailment != ""
	record.HasWorked, record.Freeze = record.HasWorked || found.isDisrupted, FreezeAt(policy, p.Now)
	record.NextWindow, _ = NextWindow(policy, p.Now) // The gate reports a window that cannot be read.

	soak := stage.Soak.Duration
	soakEnds := later(found.disruptedAt, later(found.wellSince, record.RecoveredAt)).Add(soak)
	// Once it has soaked, a passing ailment holds the next stage only while it lasts.
	hasSoaked := soak == 0 || found.clusters == 0 ||
		!record.SoakedAt.IsZero() && !record.SoakedAt.Before(found.disruptedAt.Add(soak))
	switch {
	case found.fault != "" || found.ailment != "":
		record.Standing, record.Message = state.StageUnhealthy, cmp.Or(found.fault, found.ailment)
	case found.busy > 0:
		record.Standing, record.Message = state.StageRolling, "it has rollouts or upgrades to finish"
	case !hasSoaked && p.Now.Before(soakEnds):
		record.Standing, record.Message = state.StageSoaking, "it soaks until "+soakEnds.UTC().Format(time.RFC3339)
	default:
		record.Standing, record.Message = state.StageFinished, ""
		if !hasSoaked {
			record.SoakedAt = p.Now
		}
	}
	return record
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
