package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const (
	// followEvery is how often rollouts, windows and deletions are looked at while any is outstanding.
	followEvery = 5 * time.Second
	// idleEvery is how often a pass is made all the same, since windows and freezes come and go by the clock.
	idleEvery = time.Minute

	maxRecentPlans = 20
)

// recentPlan is one line of the page's history.
type recentPlan struct {
	At      time.Time    `json:"at"`
	Commit  string       `json:"commit"`
	Cause   string       `json:"cause"`
	Verdict string       `json:"verdict"`
	Summary plan.Summary `json:"summary"`
	// Text is the start of the plan as the command would print it.
	Text string `json:"text"`
}

// makePasses makes a pass whenever Git, an approval, the drift schedule or an outstanding rollout calls for one.
func (t *term) makePasses(ctx context.Context) {
	t.update(func() { t.driftAt = t.cluster.Records.Instance().DriftCheckedAt })
	var last *fleet.Snapshot
	var known fleet.Problems
	// wholeDue is when the next pass over the whole fleet is due. No number of local ones puts it off.
	var wholeDue time.Time
	var wholeTook time.Duration
	for failures, delay := 0, time.Duration(0); t.passNow.wait(ctx, delay); {
		snapshot := t.current()
		if snapshot == nil {
			delay = time.Minute
			t.recordSourceError(ctx)
			continue
		}
		began := time.Now()
		finish := t.begin(passing)
		mayBeLocal := !t.wholePassWanted.Swap(false) && snapshot != last && began.Before(wholeDue)
		result, wasLocal, err := t.passForCommits(ctx, snapshot, mayBeLocal)
		t.metrics.observe("commit", began, result.Plan, err)
		// Looking again and again at what is outstanding must not take most of the time.
		if !wasLocal {
			wholeTook = time.Since(began)
		}
		follow := max(min(followEvery, t.Interval), 4*wholeTook)
		if snapshot != last && !wasLocal {
			follow = min(followEvery, t.Interval)
		}
		if result.Plan != nil {
			if snapshot != last {
				failures = 0
				t.driftMayDiffer.Store(true)
				t.noteCommit(snapshot, last, result)
			}
			last, known = snapshot, t.logNewProblems(result.Plan.Problems, known)
		}
		due := t.nextDriftCheck(snapshot.Profile)
		if err == nil && !due.After(time.Now()) {
			var corrected apply.Result
			corrected, err = t.checkDrift(ctx, snapshot)
			result.Unfinished = result.Unfinished || corrected.Unfinished
			result.Waiting = result.Waiting || corrected.Waiting
			due = t.nextDriftCheck(snapshot.Profile)
		} else if err == nil {
			err = t.recheckDrift(ctx, snapshot)
		}
		t.recordSourceError(ctx)
		finish()
		if ctx.Err() != nil {
			return
		}
		t.update(func() { t.passErr, t.passed = err, t.passed || err == nil })
		t.reportNow.raise()

		delay = min(time.Until(due), idleEvery)
		switch {
		case err != nil:
			t.Log.Error("the pass failed", "error", err)
			failures, delay = failures+1, backoff(time.Second/2, failures, min(time.Minute, 8*t.Interval))
		case result.Unfinished:
			delay = min(delay, time.Second/2)
		case result.Plan.Summary.Errors > 0:
			retry := backoff(min(follow, time.Minute), failures, min(time.Minute, 4*follow))
			failures, delay = failures+1, min(delay, retry)
		case result.Waiting:
			failures, delay = 0, min(delay, follow, time.Minute)
		}
		if wasLocal {
			delay = min(delay, time.Until(wholeDue))
		}
		wholeDue = time.Now().Add(delay)
	}
}

// askForPass is for news from anywhere but Git, which may concern any cluster.
func (t *term) askForPass() {
	t.wholePassWanted.Store(true)
	t.passNow.raise()
}

// passForCommits records a new commit before anything of it is written, so that no restart goes back to an older one.
func (t *term) passForCommits(
	ctx context.Context, snapshot *fleet.Snapshot, mayBeLocal bool,
) (result apply.Result, wasLocal bool, err error) {
	if record := t.cluster.Records.Instance(); record.Commit != "" && record.Commit != snapshot.Revision {
		err := t.cluster.Records.UpdateInstance(ctx, func(record *state.Instance) { record.Begun = snapshot.Revision })
		if err != nil {
			return result, false, t.cluster.Explain(err)
		}
	}
	if mayBeLocal {
		if result, wasLocal, err = t.applier.LocalPass(ctx, snapshot); wasLocal {
			return result, true, err
		}
	}
	result, err = t.applier.Pass(ctx, snapshot, apply.CommitsOnly)
	return result, false, err
}

// noticeMotion is told of every change in the cache, and asks for a pass when a pool begins to look as if it were
// rolling though no record says so.
func (t *term) noticeMotion(id fleet.ID) {
	if !id.IsPool() {
		return
	}
	pool := t.cluster.Objects.Get(id)
	if pool == nil || !hypershift.IsRollingOut(pool.Content) && !hypershift.HasUnreadyMachines(pool.Content) {
		t.stirring.Delete(id)
		return
	}
	_, wasKnown := t.stirring.Swap(id, true)
	if !wasKnown && !t.cluster.Records.Cluster(pool.Cluster()).Follows(id.Name) {
		t.askForPass()
	}
}

// noticeSuspension is told of every change in the cache. Whoever suspends a cluster wants to see that it took.
func (t *term) noticeSuspension(id fleet.ID) {
	if id.IsCluster() && t.cluster.Records.Cluster(id).MissesSuspension(t.cluster.Objects.Content(id)) {
		t.askForPass()
	}
}

func (t *term) noteCommit(snapshot, last *fleet.Snapshot, result apply.Result) {
	if last == nil || tree.JSON(last.Profile.InPlace) != tree.JSON(snapshot.Profile.InPlace) {
		t.enqueueAll()
	}
	if last != nil && last.Revision == snapshot.Revision && result.Writes == 0 {
		return
	}
	var noticedAt time.Time
	t.update(func() { noticedAt = t.noticedAt })
	outcome := "synced"
	if result.Plan.Summary.Errors > 0 {
		outcome = "found errors"
	}
	t.Log.Info(outcome, "commit", snapshot.Revision, "verdict", report.Verdict(result.Plan),
		"writes", result.Writes, "took", time.Since(noticedAt).Round(time.Millisecond))
	t.remember("commit", result.Plan)
}

func (t *term) remember(cause string, p *plan.Plan) {
	var text strings.Builder
	report.Terminal{Out: &text}.Plan(p)
	entry := recentPlan{
		At: time.Now().UTC(), Commit: p.To, Cause: cause, Verdict: report.Verdict(p), Summary: p.Summary,
		Text: fmt.Sprintf("%.20000s", text.String()),
	}
	t.update(func() { t.recent = append([]recentPlan{entry}, t.recent[:min(len(t.recent), maxRecentPlans-1)]...) })
}

// logNewProblems logs the errors that the last pass did not have, and returns this pass's.
func (t *term) logNewProblems(problems, known fleet.Problems) fleet.Problems {
	problems = problems[:problems.Errors()]
	for _, problem := range problems {
		if !slices.Contains(known, problem) {
			t.Log.Error(problem.Message, "code", problem.Code, "at", problem.Place())
		}
	}
	return problems
}

func (t *term) recordSourceError(ctx context.Context) {
	message, polled := "", false
	t.update(func() {
		polled = t.polled
		if t.sourceErr != nil {
			message = fmt.Sprintf("%.2000s", t.sourceErr)
		}
	})
	if !polled || message == t.cluster.Records.Instance().SourceError {
		return
	}
	t.reportNow.raise()
	err := t.cluster.Records.UpdateInstance(ctx, func(record *state.Instance) { record.SourceError = message })
	if err != nil {
		t.Log.Debug("recording the source error failed", "error", err)
	}
}
