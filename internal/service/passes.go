package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/internal/schedule"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const (
	// followEvery is how often rollouts, windows and deletions are looked at while any is outstanding.
	followEvery = 5 * time.Second
	// Only a schedule with gaps of this length stores its runs.
	// A denser one runs once at every start, and so costs no write.
	rememberedGap = time.Hour

	maxRecentPlans   = 20
	maxRecordedDrift = 1000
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
func (s *service) makePasses(ctx context.Context) {
	s.update(func() { s.driftAt = s.Cluster.Records.Instance().DriftCheckedAt })
	var last *fleet.Snapshot
	var known fleet.Problems
	for failures, delay := 0, time.Duration(0); s.passNow.wait(ctx, delay); {
		snapshot := s.current()
		if snapshot == nil {
			delay = time.Minute
			s.recordSourceError(ctx)
			continue
		}
		began := time.Now()
		result, err := s.applier.Pass(ctx, snapshot, apply.CommitsOnly)
		s.metrics.observe("commit", began, err)
		// Looking again and again at what is outstanding must not take most of the time.
		follow := max(min(followEvery, s.Interval), 4*time.Since(began))
		if snapshot != last {
			follow = min(followEvery, s.Interval)
		}
		if result.Plan != nil {
			if snapshot != last {
				failures = 0
				s.noteCommit(snapshot, last, result)
			}
			last, known = snapshot, s.logNewProblems(result.Plan.Problems, known)
		}
		due := s.nextDriftCheck(snapshot.Profile)
		if err == nil && !due.After(time.Now()) {
			var corrected apply.Result
			corrected, err = s.checkDrift(ctx, snapshot)
			result.Unfinished = result.Unfinished || corrected.Unfinished
			result.Waiting = result.Waiting || corrected.Waiting
			due = s.nextDriftCheck(snapshot.Profile)
		}
		if ctx.Err() != nil {
			return
		}
		s.recordSourceError(ctx)
		s.update(func() { s.passErr, s.passed = err, s.passed || err == nil })
		s.reportNow.raise()

		delay = time.Until(due)
		switch {
		case err != nil:
			s.Log.Error("the pass failed", "error", err)
			failures, delay = failures+1, backoff(time.Second/2, failures, min(time.Minute, 8*s.Interval))
		case result.Unfinished:
			delay = min(delay, time.Second/2)
		case result.Plan.Summary.Errors > 0:
			failures, delay = failures+1, min(delay, backoff(min(follow, time.Minute), failures, min(time.Minute, 4*follow)))
		case result.Waiting:
			failures, delay = 0, min(delay, follow, time.Minute)
		}
	}
}

func (s *service) noteCommit(snapshot, last *fleet.Snapshot, result apply.Result) {
	if last == nil || tree.JSON(last.Profile.InPlace) != tree.JSON(snapshot.Profile.InPlace) {
		s.enqueueAll()
	}
	if last != nil && last.Revision == snapshot.Revision && result.Writes == 0 {
		return
	}
	var noticedAt time.Time
	s.update(func() { noticedAt = s.noticedAt })
	s.Log.Info("synced", "commit", snapshot.Revision, "verdict", report.Verdict(result.Plan),
		"writes", result.Writes, "took", time.Since(noticedAt).Round(time.Millisecond))
	s.remember("commit", result.Plan)
}

func (s *service) remember(cause string, p *plan.Plan) {
	var text strings.Builder
	report.Terminal{Out: &text}.Plan(p)
	entry := recentPlan{
		At: time.Now().UTC(), Commit: p.To, Cause: cause, Verdict: report.Verdict(p), Summary: p.Summary,
		Text: fmt.Sprintf("%.20000s", text.String()),
	}
	s.update(func() { s.recent = append([]recentPlan{entry}, s.recent[:min(len(s.recent), maxRecentPlans-1)]...) })
}

// logNewProblems logs the errors that the last pass did not have, and returns this pass's.
func (s *service) logNewProblems(problems, known fleet.Problems) fleet.Problems {
	problems = problems[:problems.Errors()]
	for _, problem := range problems {
		if !slices.Contains(known, problem) {
			s.Log.Error(problem.Message, "code", problem.Code, "at", problem.Place())
		}
	}
	return problems
}

func (s *service) recordSourceError(ctx context.Context) {
	message := ""
	s.update(func() {
		if s.sourceErr != nil {
			message = fmt.Sprintf("%.2000s", s.sourceErr)
		}
	})
	if message == s.Cluster.Records.Instance().SourceError {
		return
	}
	s.reportNow.raise()
	err := s.Cluster.Records.UpdateInstance(ctx, func(record *state.Instance) { record.SourceError = message })
	if err != nil {
		s.Log.Debug("recording the source error failed", "error", err)
	}
}

// nextDriftCheck returns the first scheduled time after the last check.
// One in the past is made up at once, and only once.
func (s *service) nextDriftCheck(profile fleet.Profile) time.Time {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	times, err := schedule.Parse(profile.Drift.Schedule, profile.Drift.TimeZone)
	if err != nil || s.driftAt.IsZero() {
		return s.driftAt.Add(time.Hour) // The profile was validated, so this is the first check ever.
	}
	return times.Next(s.driftAt)
}

func (s *service) checkDrift(ctx context.Context, snapshot *fleet.Snapshot) (result apply.Result, err error) {
	began, corrects := time.Now(), snapshot.Profile.Drift.Action == "correct"
	if corrects {
		result, err = s.applier.Pass(ctx, snapshot, apply.CommitsAndDrift)
	} else {
		result.Plan, err = s.applier.Plan(ctx, snapshot, apply.DriftOnly)
	}
	s.metrics.observe("drift", began, err)
	if err != nil {
		return result, err
	}
	var found, left []string
	for _, change := range result.Plan.Changes {
		if !change.Drift {
			continue
		}
		found = append(found, change.Object)
		failed := slices.ContainsFunc(result.Plan.Problems, func(problem fleet.Problem) bool {
			return problem.Object == change.Object && problem.Severity == fleet.Error
		})
		if !corrects || change.Held != "" || failed {
			left = append(left, change.Object)
		}
	}
	s.metrics.driftCorrected.Add(float64(len(found) - len(left)))
	stored := s.Cluster.Records.Instance()
	left = left[:min(len(left), maxRecordedDrift)]
	someCorrected := len(found) > len(left)
	newlyLeft := len(left) > 0 && !slices.Equal(left, stored.Drift)
	if someCorrected || newlyLeft {
		s.Log.Warn("drift", "found", found[:min(len(found), 20)], "corrected", len(found)-len(left), "left", len(left))
		s.remember("drift", result.Plan)
	}

	s.update(func() { s.driftAt = began })
	remembered := s.nextDriftCheck(snapshot.Profile).Sub(began) >= rememberedGap
	if !remembered && slices.Equal(left, stored.Drift) {
		return result, nil
	}
	return result, s.Cluster.Records.UpdateInstance(ctx, func(record *state.Instance) {
		record.Drift, record.DriftCheckedAt = left, began.UTC()
	})
}
