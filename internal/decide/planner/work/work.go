// Package work turns a decision into what a pass must do now: writes, rollouts, deletions and records.
//
// It is pure, like the stages before it. Unlike a plan it holds secret values, and so is never printed.
package work

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/proof"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Work is what a pass must do.
type Work struct {
	// Writes start no rollout. They are in dependency order.
	Writes   []Write
	Rollouts []Rollout
	// LateWrites create pools once the rollouts that change their inputs have been written.
	LateWrites []LateWrite
	Deletes    []Delete
	Unpause    []Unpause
	// Leaving lists the pools that are being deleted, or are about to be. Their machines must not stay paused.
	Leaving []fleet.ID
	// Trials holds what is new of each cluster's trials, whether or not it is among Clusters.
	Trials map[fleet.ID]proof.News
	// Preflights are the pull secrets to try before they are written.
	Preflights []Preflight

	// Clusters holds what to record of each cluster that the pass touches.
	Clusters map[fleet.ID]*Outcome
	// Entries are inventory entries for objects that need no write. Forget leave the inventory.
	Entries map[fleet.ID]state.Entry
	Forget  []fleet.ID
	// Problems are all that the planner found.
	Problems fleet.Problems
	// Unsettled lists the objects from Git that this pass will not get applied whole.
	Unsettled []fleet.ID
	// DeletionWaits is set if a deletion has to wait for something else to happen first.
	DeletionWaits bool
	// AwaitsCluster is set if something waits for a soak, or for an upgrade or a deletion that has begun.
	AwaitsCluster bool
	// Verdicts has an entry for each thing that a rollout waits for, and for Now if one starts.
	Verdicts map[rollout.When]bool
}

// RolloutWaits reports whether some rollout may not start yet.
func (w *Work) RolloutWaits() bool {
	return len(w.Verdicts) > 1 || len(w.Verdicts) == 1 && !w.Verdicts[rollout.Now]
}

// NeedsOnlyTime reports whether something waits that will get its turn without anyone's help.
func (w *Work) NeedsOnlyTime() bool {
	nothingWaits := len(w.Verdicts) == 0 || len(w.Verdicts) == 1 && w.Verdicts[rollout.Now]
	deletionIsNext := w.DeletionWaits && nothingWaits
	return deletionIsNext || w.AwaitsCluster || w.Verdicts[rollout.Slot] || w.Verdicts[rollout.BootPayload]
}

// Write is one server-side apply.
type Write struct {
	ID     fleet.ID
	Config tree.Map
	// Result is what the apply is expected to make of the object.
	Result tree.Map
	// Claims are the fields that other managers must give up first, or they would survive the apply.
	Claims []tree.Path
	Entry  state.Entry
	// Clusters are those that use the object. A failure holds their later writes.
	Clusters []fleet.ID
	// Origin locates problems. It is nil for an object that gitsync adds by itself.
	Origin    *fleet.Object
	Handovers []Handover
}

// LateWrite is a write that waits for some rollouts, named by their IDs.
type LateWrite struct {
	Write
	After []string
}

// Delete is one deletion that may happen now.
type Delete struct {
	ID fleet.ID
	// It is not made if a write for one of Clusters fails, or one of Successors does not come to exist.
	Clusters, Successors []fleet.ID
	Handovers            []Handover
	// Admitted is set for a HostedCluster or NodePool that has passed the gates, and AdmittedAs is the ID that it had there.
	Admitted   bool
	AdmittedAs string
}

// Unpause is a paused HostedCluster or NodePool that is being deleted, which its pause would make hang.
type Unpause struct {
	ID fleet.ID
	// After lists the objects whose deletion must have begun first.
	After []fleet.ID
}

// For returns the work of a decision that was made against a live cluster.
func For(decision *planner.Decision) *Work {
	d := decision.Draft
	findings := decision.Findings()
	w := &Work{
		Clusters: map[fleet.ID]*Outcome{}, Entries: map[fleet.ID]state.Entry{}, Verdicts: map[rollout.When]bool{},
		Forget: decision.Prune.Forget, Problems: findings.Problems(), Trials: decision.Proof.News,
	}
	for _, next := range decision.Rollouts {
		if next.Disrupts() {
			w.Verdicts[next.When] = true
		}
		w.AwaitsCluster = w.AwaitsCluster || awaitsCluster(decision, next)
	}
	inOrder, starting := startingRollouts(decision)
	for _, object := range d.InWritingOrder() {
		isPlanned := object.Declared != nil && !object.OutOfScope
		if entry := object.Entry; object.Managed() && !entry.IsStray() {
			// The mark counts even if the object is held, or its write fails.
			if entry.KeptBy = d.MarkInGit(object); !isPlanned {
				entry.EtcdKeyOf = d.EtcdKeyOf(object)
			}
			w.setEntry(object, entry)
		}
		if isPlanned {
			w.addObject(decision, object, starting[object.ID])
		}
	}
	for _, started := range inOrder {
		started.emptyPoolsFirst()
		w.Rollouts = append(w.Rollouts, *started)
	}
	w.addDeletions(decision)

	problems, waiting, admitted := findings.ByCluster(), waitingByCluster(decision), admittedByCluster(decision)
	for _, cluster := range d.Clusters {
		if !cluster.Idle {
			w.Clusters[cluster.ID] = outcomeFor(decision, cluster, problems[cluster.ID], waiting[cluster.ID])
			w.Clusters[cluster.ID].Admitted, w.Leaving = admitted[cluster.ID], append(w.Leaving, leavingPools(decision, cluster)...)
			w.Preflights = append(w.Preflights, preflightsFor(decision, cluster)...)
		}
	}
	return w
}

func awaitsCluster(decision *planner.Decision, next planner.Rollout) bool {
	switch next.When {
	case rollout.Replacement:
		// One that is held is not even made yet.
		return !slices.ContainsFunc(decision.Draft.ClusterOf(next.Clusters[0]).Pools, func(pool *draft.Pool) bool {
			return decision.Checks.HeldObjects[pool.ID] != ""
		})
	case rollout.Stage:
		return slices.ContainsFunc(decision.Stages, func(s state.FleetStage) bool { return s.Standing == state.StageSoaking })
	case rollout.ControlPlane:
		// An upgrade that has yet to be admitted has a verdict of its own.
		return !slices.ContainsFunc(next.Clusters, func(cluster fleet.ID) bool { return decision.WithCost(cluster, split.Upgrade) != nil })
	}
	return false
}

// addObject adds what is to be done for one object. started is its rollout, if it has one and that starts now.
func (w *Work) addObject(decision *planner.Decision, object *draft.Object, started *Rollout) {
	isHeld, rolling := decision.Checks.HeldObjects[object.ID] != "", decision.Split.Rolling[object.ID]
	if isHeld || len(rolling) > 0 || object.Postponed {
		w.Unsettled = append(w.Unsettled, object.ID)
	}
	d := decision.Draft
	switch {
	case isHeld:
	case len(rolling) > 0:
		w.addHalves(decision, object, started)
	case object.Pending() && needsWrite(object):
		write := writeOf(decision, object, object.Config, object.Target, wholeEntry(d, object))
		if after := rolloutsAheadOf(decision, object); len(after) > 0 {
			w.LateWrites, w.Unsettled = append(w.LateWrites, LateWrite{write, after}), append(w.Unsettled, object.ID)
		} else {
			w.Writes = append(w.Writes, write)
		}
	default:
		w.setEntry(object, wholeEntry(d, object))
	}
}

// addHalves writes the half of an object that disrupts nothing, and as much of the rest as the gates have admitted.
func (w *Work) addHalves(decision *planner.Decision, object *draft.Object, started *Rollout) {
	d, rolling := decision.Draft, decision.Split.Rolling[object.ID]
	if started != nil {
		started.Writes = append(started.Writes, admittedWrite(decision, object))
		// One write does for both halves, unless the rollout first has to pause pools. Nor may the first half wait for
		// another cost, since a new pool would be made without it.
		if len(started.Pools) > 0 && !slices.ContainsFunc(started.Pools, func(pool RollingPool) bool { return pool.NeedsPause }) {
			return
		}
	}
	if object.Before == nil {
		return
	}
	// A handover waits for the gates as a whole.
	first := writeWithout(decision, object, rolling)
	if !tree.Equal(first.Result, object.Before) && len(first.Handovers) == 0 {
		w.Writes = append(w.Writes, first)
	} else {
		w.setEntry(object, partialEntry(d, object))
	}
}

// admittedWrite leaves out the edits that still wait. A HostedCluster's upgrade and its rollout may start apart.
func admittedWrite(decision *planner.Decision, object *draft.Object) Write {
	waiting := slices.DeleteFunc(slices.Clone(decision.Split.Rolling[object.ID]), func(edit split.Edit) bool {
		return decision.RolloutOfEdit(edit).Starts()
	})
	if len(waiting) == 0 {
		return writeOf(decision, object, object.Config, object.Target, wholeEntry(decision.Draft, object))
	}
	return writeWithout(decision, object, waiting)
}

func (w *Work) setEntry(object *draft.Object, entry state.Entry) {
	if entry != object.Entry {
		w.Entries[object.ID] = entry
	}
}

func (w *Work) addDeletions(decision *planner.Decision) {
	d := decision.Draft
	for _, deletion := range decision.Prune.Deletions {
		id := deletion.ID
		w.DeletionWaits = w.DeletionWaits || deletion.Hold == draft.HeldByUse
		w.AwaitsCluster = w.AwaitsCluster || id.IsMember() && deletion.Hold == draft.HeldByUse
		if handovers, byWrite := retirementOf(decision, id); deletion.Hold == "" && !byWrite {
			next := Delete{ID: id, Clusters: draft.IDs(d.ClustersUsing(id)), Successors: deletion.Successors, Handovers: handovers}
			if candidate := decision.DeletionOf(id); candidate != nil && candidate.Starts() {
				next.Admitted, next.AdmittedAs = true, candidate.ID
			}
			w.Deletes = append(w.Deletes, next)
		}
		cluster := d.ClusterOf(id)
		if cluster == nil || !decision.Prune.Goes(id) || decision.Checks.HeldClusters[cluster.ID] != "" {
			continue
		}
		if hypershift.IsPaused(d.Before(id), d.Observed.Now) {
			w.Unpause = append(w.Unpause, Unpause{ID: id, After: deletedBefore(d, cluster, id)})
		}
	}
}

func leavingPools(decision *planner.Decision, cluster *draft.Cluster) (pools []fleet.ID) {
	for _, pool := range cluster.Pools {
		object := decision.Draft.Object(pool.ID)
		isLeaving := hypershift.IsBeingDeleted(object.Before) || decision.Prune.Goes(pool.ID)
		isOurs := object.Managed() || decision.Draft.Object(cluster.ID).Managed()
		if isLeaving && isOurs && decision.Checks.HeldClusters[cluster.ID] != draft.HeldBySuspension {
			pools = append(pools, pool.ID)
		}
	}
	return pools
}

// deletedBefore returns what must be on its way out before a member of a cluster is unpaused: the pool itself, or all
// the cluster's managed pools.
func deletedBefore(d *draft.Draft, cluster *draft.Cluster, member fleet.ID) []fleet.ID {
	if member.IsPool() {
		return []fleet.ID{member}
	}
	return slices.DeleteFunc(cluster.Members()[1:], func(pool fleet.ID) bool { return !d.Object(pool).Managed() })
}
