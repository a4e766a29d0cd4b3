package work

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Outcome is what to record of a cluster.
type Outcome struct {
	Managed, Suspended bool
	Stage              string
	// Held is set if nothing is written for the cluster, so that only Waiting and Problems are news.
	Held bool
	// Untried is set if that is only until a trial has its answer.
	Untried bool
	// Retired is set if the record has no use once the HostedCluster is gone.
	Retired  bool
	Declared hypershift.Declared
	Aliases  []state.Alias
	Withheld []state.Withheld
	Waiting  []state.Waiting
	Problems fleet.Problems
	// Needless lists what waited for a commit's sake, and would change nothing now.
	Needless []state.Waiting
	// Admitted lists the IDs of what starts, and needs its approval to last until it has.
	Admitted []string
	// Behind says, by pool, why a running rollout is not towards what Git now says.
	// Retracted lists those of them that Git has taken back, and that must not roll on meanwhile.
	Behind    map[string]string
	Retracted []fleet.ID
	// Patches lists the kinds of write that are to roll nothing, and Surprise earlier ones that a pool has rolled after.
	Patches, Surprise []string
	// Drifted is set if the pass leaves drift alone. ToCorrect lists the drifted objects that it does not,
	// apart from those that a starting rollout corrects.
	Drifted   bool
	ToCorrect []fleet.ID
	Pools     map[string]state.Pool
	// Wanted is what Git gives each source of the HostedCluster.
	Wanted map[string]state.Wanted
	// Inputs holds the digest of each live pool's rollout inputs.
	Inputs map[string]string
	// InputsHaveMoved is set if someone else has changed them, which explains a rollout better than any earlier patch.
	InputsHaveMoved bool
	// Unplanned holds, by pool, the rollouts that are under way without a record.
	Unplanned map[string]*state.Rollout
}

func outcomeFor(
	decision *planner.Decision, cluster *draft.Cluster, problems fleet.Problems, waiting []state.Waiting,
) *Outcome {
	d, hold := decision.Draft, decision.Checks.HeldClusters[cluster.ID]
	object := d.Object(cluster.ID)
	outcome := &Outcome{
		Managed: object.Git != nil || object.Managed(), Suspended: hold == draft.HeldBySuspension, Held: hold != "",
		Declared: cluster.Record.Declared, Aliases: cluster.Aliases, Withheld: withheldAfterPass(decision, cluster),
		Waiting: waiting, Needless: needlessIn(d, cluster), Problems: standingProblems(problems, cluster.ID, hold),
		Wanted: wantedBy(decision, cluster), Stage: d.StageToRecord(cluster.ID),
		Pools: map[string]state.Pool{}, Inputs: map[string]string{}, Unplanned: map[string]*state.Rollout{},
	}
	if hold != "" {
		outcome.keepSuccessors(d, cluster)
	}
	outcome.Untried = hold == draft.HeldByError && outcome.Problems.Errors() == 0
	if object.Git != nil && !object.OutOfScope {
		outcome.Declared = hypershift.DeclaredIn(object.Git.Content)
	}
	for _, used := range d.ObjectsOf(cluster) {
		isFollowed := slices.ContainsFunc(decision.Split.Rolling[used.ID], func(edit split.Edit) bool {
			return edit.Cost != split.Removal && decision.RolloutOfEdit(edit).Starts()
		})
		if used.Drifted && used.Changes() && !isFollowed {
			outcome.ToCorrect = append(outcome.ToCorrect, used.ID)
		}
		outcome.Drifted = outcome.Drifted || used.LeftDrifted
		if decision.Checks.HeldObjects[used.ID] == "" {
			outcome.Patches = sortedSet(append(outcome.Patches, decision.Split.Patches[used.ID]...))
		}
	}
	if surprise := d.Surprise(cluster); len(surprise) > 0 {
		outcome.Surprise = sortedSet(slices.Concat(cluster.Record.Surprise, surprise))
	}
	outcome.noteBehind(decision, cluster)
	written := afterImmediateWrites(decision)
	for _, pool := range cluster.Pools {
		if pool.Exists {
			outcome.Inputs[pool.ID.Name] = pool.Current.Digest
		}
		outcome.InputsHaveMoved = outcome.InputsHaveMoved || pool.HasMovedByOthers()
		if pool.Unplanned {
			outcome.Unplanned[pool.ID.Name] = pool.Record.Rollout
		}
		if len(rolloutsAheadOf(decision, d.Object(pool.ID))) > 0 {
			outcome.Pools[pool.ID.Name] = poolRecord(decision, pool, decision.Split.Targets[pool.ID])
		} else if d.Target(pool.ID) != nil {
			outcome.Pools[pool.ID.Name] = poolRecord(decision, pool, d.PoolOn(pool, written))
		}
	}
	if d.Observed.Scope == observed.DriftOnly {
		outcome.keepWhatCommitsLeft(cluster.Record, object.Committed())
	}
	mayBeInGit := object.Git != nil || d.IsRejected(cluster.ID) || outcome.Managed && len(d.Git.Unreadable) > 0
	outcome.Retired = !mayBeInGit && len(outcome.Pools)+len(outcome.Problems) == 0
	return outcome
}

// keepSuccessors keeps listed the deletions that wait for a replacement, which a hold takes out of the plan.
// Nothing else would remember which pools they wait for.
func (o *Outcome) keepSuccessors(d *draft.Draft, cluster *draft.Cluster) {
	for _, waiting := range cluster.Record.Waiting {
		isListed := slices.ContainsFunc(o.Waiting, func(listed state.Waiting) bool { return listed.ID == waiting.ID })
		if !isListed && slices.ContainsFunc(waiting.Removals, func(removal state.Removal) bool {
			pool := d.Object(fleet.NewID(hypershift.NodePool, cluster.ID.Namespace, removal.Pool))
			return removal.Deletes && len(removal.Successors) > 0 && pool.Git == nil && pool.Before != nil
		}) {
			o.Waiting = append(slices.Clip(o.Waiting), waiting)
		}
	}
}

// afterImmediateWrites returns the Side on which all is written that neither rolls nor is held.
func afterImmediateWrites(decision *planner.Decision) draft.Side {
	immediate := decision.Split.Immediate(decision.Draft)
	return func(id fleet.ID) tree.Map {
		if decision.Checks.HeldObjects[id] != "" {
			return decision.Draft.Before(id)
		}
		return immediate(id)
	}
}

// standingProblems returns what stands in a cluster's way. Warnings about a change end with it.
func standingProblems(problems fleet.Problems, cluster fleet.ID, hold draft.Hold) fleet.Problems {
	aWarningHoldsIt := hold == draft.HeldBySuspension || hold == draft.HeldByDeletion
	return slices.DeleteFunc(problems.Sorted(), func(problem fleet.Problem) bool {
		explainsHold := aWarningHoldsIt && problem.Object == cluster.String()
		isLeftOver := problem.Code == code.SourceHeld || problem.Code == code.NotYetApplied || problem.Code == code.PoolStalled
		return problem.Severity != fleet.Error && !explainsHold && !isLeftOver
	})
}

// keepWhatCommitsLeft is for a pass for drift alone, which knows nothing of what commits deliver or wait for.
func (o *Outcome) keepWhatCommitsLeft(record *state.Cluster, clusterHasCommit bool) {
	o.Aliases, o.Withheld = record.Aliases, record.Withheld
	for _, waiting := range record.Waiting {
		isListed := slices.ContainsFunc(o.Waiting, func(listed state.Waiting) bool { return listed.ID == waiting.ID })
		if !isListed && (!waiting.Drift || clusterHasCommit) {
			o.Waiting = append(o.Waiting, waiting)
		}
	}
	o.Problems = slices.Concat(o.Problems, record.Problems).Sorted()
}

func appendNew(texts []string, text string) []string {
	if slices.Contains(texts, text) {
		return texts
	}
	return append(texts, text)
}

// withheldAfterPass returns what the agent has to go on delivering. That includes what is no longer
// to be withheld but has not gone live either, or the agent would take it off the nodes meanwhile.
func withheldAfterPass(decision *planner.Decision, cluster *draft.Cluster) []state.Withheld {
	withheld := decision.StillWithheld(cluster, (*planner.Rollout).Starts)
	for _, old := range cluster.Record.Withheld {
		isListed := slices.ContainsFunc(withheld, func(listed state.Withheld) bool {
			return listed.Object == old.Object && listed.Path == old.Path && listed.Pool == old.Pool
		})
		if !isListed && staysUnwritten(decision, cluster, old) {
			withheld = append(withheld, old)
		}
	}
	return withheld
}

// staysUnwritten reports whether a field that was withheld gets no new value in this pass.
func staysUnwritten(decision *planner.Decision, cluster *draft.Cluster, field state.Withheld) bool {
	for _, object := range decision.Draft.ObjectsOf(cluster) {
		if object.ID.String() != field.Object {
			continue
		}
		waits := slices.ContainsFunc(decision.Split.Rolling[object.ID], func(edit split.Edit) bool {
			return tree.ParsePath(field.Path).Within(edit.Path) && !decision.RolloutOfEdit(edit).Starts()
		})
		return waits || object.Git == nil || decision.Checks.HeldObjects[object.ID] != ""
	}
	return false
}
