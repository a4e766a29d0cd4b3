package proof

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/prune"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	// maxTrials bounds a record. Proven ones go first.
	maxTrials = 64
	// maxCarried bounds state.Trial.Carries. The oldest stay, since later ones were judged together with them.
	maxCarried = 4
	// memory is how long the trials of a cluster outlast it.
	memory = 90 * 24 * time.Hour
)

// account is the trials of one cluster, while they are brought up to date.
type account struct {
	News
	draft   *draft.Draft
	cluster *draft.Cluster
	stage   string
	// members holds the HostedCluster under the empty name, and the pools.
	members map[string]*member
}

func newAccount(d *draft.Draft, cluster *draft.Cluster, halves split.Result, pruned prune.Result) *account {
	a := &account{
		News: News{Trials: slices.Clone(cluster.Record.Trials)}, draft: d, cluster: cluster,
		stage: d.Observed.StageOf(d.Git, cluster.ID), members: map[string]*member{},
	}
	if len(a.Trials) == 0 && !slices.ContainsFunc(d.ObjectsOf(cluster), func(object *draft.Object) bool {
		_, leaves := pruned.Of(object.ID)
		return leaves || object.Changes()
	}) {
		return a
	}
	a.members[""] = controlPlaneIn(d, cluster, halves)
	for _, pool := range cluster.Pools {
		a.members[pool.ID.Name] = poolIn(d, pool, pruned)
	}
	return a
}

func (a *account) memberOf(trial state.Trial) fleet.ID {
	if trial.Pool == "" {
		return a.cluster.ID
	}
	return fleet.NewID(hypershift.NodePool, a.cluster.ID.Namespace, trial.Pool)
}

// member returns the subject of a trial. One that is gone has no values.
func (a *account) member(trial state.Trial) *member {
	return cmp.Or(a.members[trial.Pool], &member{key: a.draft.Observed.Key, isGone: true, whyIdle: whyGone})
}

func (a *account) update() {
	d, seen := a.draft, a.draft.Observed
	// A pass for drift does not look at what Git has changed, and a file that cannot be read tells nothing.
	if seen.Scope == observed.DriftOnly || slices.ContainsFunc(d.ObjectsOf(a.cluster), d.IsHidden) {
		return
	}
	hasStages, object := len(d.Git.Profile.Rollouts.Stages) > 0, d.Object(a.cluster.ID)
	if hasStages && seen.Records[a.cluster.ID] == nil && hypershift.HasOperator(object.Before) {
		a.FirstSeenAt = rollout.Latest(seen.Now, seen.Steady)
	}
	for _, name := range slices.Sorted(maps.Keys(a.members)) {
		for _, field := range a.members[name].given {
			a.begin(name, field)
		}
	}
	for i := range a.Trials {
		if !seen.Unknown.Status {
			a.assess(&a.Trials[i], a.Trials[:i+1])
		}
	}
	a.forget()
}

// begin opens the trial of a value, unless it is open.
func (a *account) begin(pool, field string) {
	m, revision := a.members[pool], a.draft.Git.Revision
	trial := state.Trial{Pool: pool, Change: state.Change{Field: field, To: m.spell(m.wants[field])}}
	for _, old := range a.Trials {
		isUnwritten := old.Pool == pool && old.Field == field && old.Outcome == state.Given && m.is(old.From, m.has[field])
		if isUnwritten && old.IsOpaque() && !m.is(old.To, m.wants[field]) {
			trial.Carries = append(slices.Clip(old.Carries[:min(maxCarried-1, len(old.Carries))]), old.Change)
		}
	}
	for i, old := range slices.Backward(a.Trials) {
		switch isSame := m.is(old.To, m.wants[field]); {
		case old.Pool != pool || old.Field != field:
			continue
		case isSame && old.Outcome == state.Given:
			return
		case isSame:
			trial.Commits, trial.After = slices.Clip(old.Commits[:min(1, len(old.Commits))]), old.After
		case old.Outcome == state.Given && !m.is(old.From, m.has[field]) && !m.is(old.To, m.has[field]):
			// Its values are spelled otherwise now, as under a new key.
			trial.Commits, trial.After = slices.Clip(old.Commits[:min(1, len(old.Commits))]), old.After
			continue
		default:
			continue
		}
		a.Trials = slices.Delete(a.Trials, i, i+1)
		break
	}
	a.noteUnrecordedRevert(pool, field)
	trial.From, trial.Stage, trial.At, trial.Outcome = m.spell(m.has[field]), a.stage, a.draft.Observed.Now, state.Given
	trial.Commits, trial.Why = slices.Compact(append(trial.Commits, revision)), whyUnwritten
	a.Trials, a.HasNewChange = append(a.Trials, trial), true
}

// borne returns a trial, which no record keeps, for each change that reaches a pool which Git no longer has.
func (a *account) borne() (trials []state.Trial) {
	for name, m := range a.members {
		for _, field := range m.borne {
			change := state.Change{Field: field, To: m.spell(m.wants[field]), Commits: []string{a.draft.Git.Revision}}
			trials = append(trials, state.Trial{Pool: name, Change: change})
		}
	}
	return trials
}

// noteUnrecordedRevert makes up for the trial of a rollout that an earlier release began, and that is now taken back.
func (a *account) noteUnrecordedRevert(pool, field string) {
	m := a.members[pool]
	if m.revertsRolloutOf == "" || slices.ContainsFunc(a.Trials, func(old state.Trial) bool { return old.Pool == pool && old.Field == field }) {
		return
	}
	a.Trials = append(a.Trials, state.Trial{
		Pool: pool, Change: state.Change{Field: field, To: m.spell(m.has[field]), Commits: []string{m.revertsRolloutOf}},
		From: m.spell(m.wants[field]), Stage: a.stage, At: a.draft.Observed.Now,
	})
}

const (
	whyUnwritten = "has yet to get it"
	whyGone      = "is deleted, or no longer managed"
)

const whyLeft = "has left that stage"

// followStage moves a trial to an earlier stage with its cluster, or to another if the profile has lost its own.
func (a *account) followStage(trial *state.Trial) {
	policy := a.draft.Git.Profile.Rollouts
	switch rank := policy.Rank(trial.Stage); {
	case rank < 0 && (trial.Outcome == state.TakenBack || trial.Outcome == state.Lapsed || trial.Why == whyLeft):
		trial.Stage = policy.Sequence()[0].Name // Nothing tells which stages it came before.
	case rank < 0, policy.Rank(a.stage) < rank && !a.member(state.Trial{}).isGone:
		trial.Stage = a.stage
	}
}

// assess works out how far a trial has come. upToIt holds the cluster's trials up to that one.
func (a *account) assess(trial *state.Trial, upToIt state.Trials) {
	a.followStage(trial)
	m := a.member(*trial)
	was, has, wants := trial.Outcome, m.has[trial.Field], m.wants[trial.Field]
	isThere := !m.isGone || trial.Field == state.SizeField
	set := func(outcome state.TrialOutcome, why string) {
		trial.Outcome, trial.Why, trial.RunsSince = outcome, why, time.Time{}
	}
	// One revert can take several changes back.
	isBack := !m.isTarget(*trial, wants) && slices.ContainsFunc(upToIt, func(old state.Trial) bool {
		return old.Pool == trial.Pool && old.Field == trial.Field && m.is(old.From, wants)
	})
	switch {
	case !m.isGone && (isBack || m.is(trial.From, wants)):
		set(state.TakenBack, "took it back")
	case isThere && m.isTarget(*trial, wants) && !m.isTarget(*trial, has):
		set(state.Given, whyUnwritten)
	case was == state.Proven || was == state.Soaking && a.hasSoaked(*trial):
		trial.Outcome = state.Proven
	case was == state.TakenBack && (!isThere || !m.isTarget(*trial, wants)):
	case !isThere:
		set(state.Lapsed, whyGone)
	case !m.isTarget(*trial, wants):
		set(state.Lapsed, "got another change before it had proven this one")
	case trial.Stage != a.stage && !a.member(state.Trial{}).isGone:
		set(state.Given, whyLeft)
	case was == state.Soaking && (trial.Field == state.SizeField || m.whyIdle == ""):
		// The stage watches its health from here on.
	case a.whyNotRunning(*trial) != "":
		set(state.Given, a.whyNotRunning(*trial))
	default:
		seen := a.draft.Observed
		trial.Outcome, trial.Why, trial.RunsSince = state.Soaking, "", rollout.Latest(seen.Now, seen.Steady)
		trial.After, trial.Carries = nil, nil
		if a.hasSoaked(*trial) {
			trial.Outcome = state.Proven
		}
	}
}

func (a *account) whyNotRunning(trial state.Trial) string {
	m, controlPlane := a.member(trial), a.member(state.Trial{})
	if trial.Field == state.SizeField {
		return cmp.Or(m.whyUnsettled, controlPlane.whyUnwell)
	}
	return cmp.Or(m.whyIdle, m.whyUnsettled, m.whyUnwell, controlPlane.whyUnwell)
}

// hasSoaked reports whether the trial's stage has come through a soak since the trial began to run.
func (a *account) hasSoaked(trial state.Trial) bool {
	policy := a.draft.Git.Profile.Rollouts
	soak := policy.Sequence()[policy.Rank(trial.Stage)].Soak.Duration
	return soak == 0 || slices.ContainsFunc(a.draft.Observed.Stages, func(stage state.FleetStage) bool {
		return stage.Name == trial.Stage && !stage.SoakedAt.Before(trial.RunsSince.Add(soak))
	})
}

// isAhead reports whether a trial's change has yet to be set in motion.
func (a *account) isAhead(trial state.Trial) bool {
	m := a.member(trial)
	return trial.Outcome == state.Given && m.isTarget(trial, m.wants[trial.Field]) &&
		(m.lags || !m.isTarget(trial, m.has[trial.Field]))
}

// forget drops the trials that can hold no other cluster any more, and keeps the rest within their bound.
func (a *account) forget() {
	policy, isGone := a.draft.Git.Profile.Rollouts, a.draft.Target(a.cluster.ID) == nil
	a.Trials = slices.DeleteFunc(a.Trials, func(trial state.Trial) bool {
		// After the last stage come only other instances, and those go by what is in doubt.
		m, isLast := a.member(trial), policy.Rank(trial.Stage) == len(policy.Sequence())-1
		isOver := trial.Outcome == state.Proven && (m.isGone || !m.isTarget(trial, m.wants[trial.Field])) ||
			trial.Field == state.SizeField && trial.Outcome != state.Given
		return isLast && isOver || isGone && a.draft.Observed.Now.Sub(trial.At) > memory ||
			isGone && isLast && a.cluster.Record.Skip != nil
	})
	for len(a.Trials) > maxTrials {
		i := max(0, slices.IndexFunc(a.Trials, func(trial state.Trial) bool { return trial.Outcome == state.Proven }))
		a.Trials = slices.Delete(a.Trials, i, i+1)
	}
	if len(a.Trials) == 0 {
		a.Trials = nil
	}
}
