package service

import (
	"context"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/drift"
	"github.com/gitsync-hcp/gitsync/internal/schedule"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Only a schedule with gaps of this length stores its runs.
// A denser one runs once at every start, and so costs no write.
const rememberedGap = time.Hour

// nextDriftCheck returns the first scheduled time after the last check.
// One in the past is made up at once, and only once.
func (t *term) nextDriftCheck(profile fleet.Profile) time.Time {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	times, err := schedule.Parse(profile.Drift.Schedule, profile.Drift.TimeZone)
	if err != nil || t.driftAt.IsZero() {
		return t.driftAt.Add(time.Hour) // The profile was validated, so this is the first check ever.
	}
	return times.Next(t.driftAt)
}

// checkDrift is the scheduled check, which corrects drift unless the profile only wants it reported.
func (t *term) checkDrift(ctx context.Context, snapshot *fleet.Snapshot) (result apply.Result, err error) {
	began, corrects := time.Now(), snapshot.Profile.Drift.Action == "correct"
	t.driftMayDiffer.Store(false)
	if corrects {
		result, err = t.applier.Pass(ctx, snapshot, apply.CommitsAndDrift)
	} else {
		result.Plan, err = t.applier.Plan(ctx, snapshot, apply.DriftOnly)
	}
	t.metrics.observe("drift", began, result.Plan, err)
	if err != nil {
		return result, err
	}
	found := drift.In(result.Plan)
	left := found
	if corrects {
		left = drift.NotCorrected(result.Plan)
	}
	corrected := len(found) - len(left)
	t.metrics.driftCorrected.Add(float64(corrected))
	account, stored := drift.Describe(left, snapshot, t.cluster.Objects), t.cluster.Records.Instance()
	if corrected > 0 || isNews(account.Objects, stored.Drift) {
		t.announceDrift(result.Plan, corrected)
	}

	t.update(func() { t.driftAt = began })
	remembered := t.nextDriftCheck(snapshot.Profile).Sub(began) >= rememberedGap
	err = t.cluster.Records.UpdateInstance(ctx, func(record *state.Instance) {
		if remembered || !slices.Equal(account.Objects, record.Drift) {
			record.DriftCheckedAt = began.UTC()
		}
		account.WriteTo(record)
	})
	if err != nil {
		t.driftMayDiffer.Store(true)
	}
	return result, err
}

// recheckDrift keeps the recorded drift true between scheduled checks. It corrects nothing.
func (t *term) recheckDrift(ctx context.Context, snapshot *fleet.Snapshot) error {
	began, stored := time.Now(), t.cluster.Records.Instance()
	if !drift.WorthRechecking(snapshot.Profile, stored) || !t.driftMayDiffer.Swap(false) {
		return nil
	}
	planned, err := t.applier.Plan(ctx, snapshot, apply.DriftOnly)
	if err == nil {
		err = drift.Record(ctx, t.cluster, snapshot, planned)
	}
	t.metrics.observe("recheck", began, planned, err)
	if err != nil {
		t.driftMayDiffer.Store(true)
		return err
	}
	t.update(func() { t.recheckTook = time.Since(began) })
	if isNews(t.cluster.Records.Instance().Drift, stored.Drift) {
		t.announceDrift(planned, 0)
	}
	return nil
}

func isNews(left, known []string) bool {
	return len(left) > 0 && !slices.Equal(left, known)
}

func (t *term) announceDrift(planned *plan.Plan, corrected int) {
	var found []string
	for _, change := range drift.In(planned) {
		found = append(found, change.Object)
	}
	t.Log.Warn("drift", "found", found[:min(len(found), 20)], "corrected", corrected, "left", len(found)-corrected)
	t.remember("drift", planned)
}

// noticeEdit is told of every change in the cache, and passes on those that may make or end drift.
func (t *term) noticeEdit(id fleet.ID) {
	// The operator rewrites the status of clusters and pools all the time, which is never drift.
	content := t.cluster.Objects.Content(id)
	if metadata := tree.Object(content, "metadata"); metadata["generation"] != nil {
		outline := tree.JSON([]any{metadata["uid"], metadata["generation"], metadata["labels"], metadata["annotations"]})
		if old, _ := t.outlines.Swap(id, outline); old == outline {
			return
		}
	} else {
		t.outlines.Delete(id)
	}
	if _, managed := t.cluster.Records.Inventory()[id]; managed {
		t.driftMayDiffer.Store(true)
		t.edited.raise()
	}
}

// followEdits asks for a pass after edits, but not so often that looking for drift takes most of the time.
func (t *term) followEdits(ctx context.Context) {
	for t.edited.wait(ctx, time.Minute) {
		pause := min(followEvery, t.Interval)
		t.update(func() { pause = max(pause, 4*t.recheckTook) })
		if !signal(nil).wait(ctx, pause) {
			return
		}
		snapshot := t.current()
		if snapshot == nil || !t.driftMayDiffer.Load() {
			continue
		}
		if drift.WorthRechecking(snapshot.Profile, t.cluster.Records.Instance()) {
			t.askForPass()
		}
	}
}
