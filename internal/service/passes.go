package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/clock"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const (
	// followEvery is how often running rollouts are looked at, unless Git is polled more often than that.
	followEvery = 5 * time.Second
	// leastRest lets the changes of a moment be seen together.
	leastRest = 100 * time.Millisecond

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

// makePasses makes a step whenever the controller has something to do, and the drift checks between them.
func (t *term) makePasses(ctx context.Context) {
	t.update(func() { t.driftAt = t.cluster.Records.Instance().DriftCheckedAt })
	var last *fleet.Snapshot
	var known fleet.Problems
	var rest time.Duration
	for failures, due := 0, time.Now(); t.controller.Alarm().Wait(ctx, rest, due); {
		snapshot := t.current()
		if snapshot == nil {
			rest, due = leastRest, time.Now().Add(time.Minute)
			t.recordSourceError(ctx)
			continue
		}
		began, finish := time.Now(), t.begin(passing)
		result, err := t.controller.Step(ctx, snapshot, clock.Now())
		rest, due = t.restAfter(result, time.Since(began), snapshot != last), time.Now().Add(result.Next.Sub(clock.Now()))
		t.metrics.observe("commit", began, result.Plan, err)
		t.driftMayDiffer = t.driftMayDiffer || result.SawEdits
		if result.Plan != nil && snapshot != last {
			t.driftMayDiffer, t.recheckAt = true, time.Time{}
			t.noteCommit(snapshot, last, result)
			t.reportNow.raise()
			last = snapshot
		}
		if result.Plan != nil && result.Reach > controller.Changes {
			known = t.logNewProblems(result.Plan.Problems, known)
		}
		if t.cluster.Objects.HasFleet() {
			t.cachesFilled()
		}
		if err == nil {
			err = t.watchDrift(ctx, snapshot)
		}
		t.recordSourceError(ctx)
		finish()
		if ctx.Err() != nil {
			return
		}

		err = t.cluster.Explain(err)
		t.update(func() { t.passErr, t.passed = err, t.passed || err == nil })
		if err != nil || failures > 0 {
			t.reportNow.raise()
		}
		if err == nil {
			failures = 0
			continue
		}
		t.logFailure(err)
		failures, rest = failures+1, backoff(time.Second/2, failures, min(time.Minute, 8*t.Interval))
	}
}

// restAfter returns how long changes in the cluster wait after a step, so that looking does not take most of the time.
func (t *term) restAfter(result controller.Result, took time.Duration, wasForCommit bool) time.Duration {
	switch {
	case result.Unfinished, wasForCommit:
		return leastRest
	case result.Plan != nil && result.Plan.Summary.Errors > 0:
		return min(max(t.followEvery()/5, 4*took), time.Minute)
	}
	return min(max(leastRest, 4*took), time.Minute)
}

func (t *term) followEvery() time.Duration { return min(followEvery, t.Interval) }

func (t *term) logFailure(err error) {
	if bug, isBug := errors.AsType[*controller.PanicError](err); isBug {
		t.Log.Error("the pass failed", "error", err, "stack", bug.Stack)
	} else {
		t.Log.Error("the pass failed", "error", err)
	}
}

func (t *term) noteCommit(snapshot, last *fleet.Snapshot, result controller.Result) {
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
