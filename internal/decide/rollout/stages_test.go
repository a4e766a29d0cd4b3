package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func TestASoakStartsOverAfterIllHealthAndAfterANewChange(t *testing.T) {
	hour := metav1.Duration{Duration: time.Hour}
	p := Progress{Policy: fleet.RolloutPolicy{Stages: []fleet.Stage{{Name: "empty", Soak: hour}, {Name: "canary", Soak: hour}}}}
	record := &state.Cluster{}
	for _, step := range []struct {
		minute                 int
		pending, unwell, ended bool
		awaited                string
	}{
		{minute: 0, pending: true, awaited: "to finish"},
		{minute: 10, ended: true, awaited: "soaks until"},
		{minute: 30, unwell: true, awaited: "Degraded"},
		{minute: 40, awaited: "soaks until"},
		{minute: 99, awaited: "soaks until"},
		{minute: 100},
		// Once it has soaked, an ailment counts only while it lasts.
		{minute: 110, unwell: true, awaited: "Degraded"},
		{minute: 111},
		// A rollout that no pass recorded for the stage, as after a kill, still needs its soak.
		{minute: 200, ended: true, awaited: "soaks until"},
		{minute: 260},
	} {
		p.Now, p.Commit = noon.Add(time.Duration(step.minute)*time.Minute), fmt.Sprint(step.minute)
		live := hostedCluster("4.19.9", "Completed")
		if step.unwell {
			live = hostedCluster("4.19.9", "Completed", conditionSince(0, "Degraded", "True", "X"))
		}
		if step.ended {
			record.DisruptedAt = p.Now
		}
		p.Members = []Member{{Stage: "canary", Record: record, Pending: step.pending, Live: []*fleet.Object{fleet.NewObject(live)}}}
		var turns map[string]Turn
		p.Before, turns = Stages(p)
		got := turns[fleet.LastStage].Awaited
		if !strings.Contains(got, step.awaited) || (got == "") != (step.awaited == "") || turns["canary"].Awaited != "" {
			t.Errorf("at minute %d the turns are %+v, want the last to await %q", step.minute, turns, step.awaited)
		}
		if hasFinished := p.Before[2].Finished == p.Commit; hasFinished != (got == "") {
			t.Errorf("at minute %d the last stage is %+v", step.minute, p.Before[2])
		}
	}
}

func TestAnEmptyStageStillWaitsForItsPeer(t *testing.T) {
	_, turns := Stages(Progress{
		Policy: fleet.RolloutPolicy{Stages: []fleet.Stage{{Name: "canary", After: []string{"dev/rest"}}}},
		Peer:   func(string) string { return "it is away" },
	})
	if got := turns[fleet.LastStage].Awaited; got != "waits for stage dev/rest: it is away" {
		t.Errorf("the last stage awaits %q", got)
	}
}

func TestAFreezeIncludesItsLastDayInItsOwnZone(t *testing.T) {
	policy := fleet.RolloutPolicy{
		Freezes: []fleet.Freeze{{From: "2026-12-20 18:00", Until: "2027-01-04", TimeZone: "Europe/Berlin"}},
		Windows: []fleet.Window{{Schedule: "0 22 * * *", Duration: metav1.Duration{Duration: 4 * time.Hour}}},
	}
	for moment, want := range map[string]bool{
		"2026-12-20T16:59:59Z": false, "2026-12-20T17:00:00Z": true, "2027-01-04T22:59:59Z": true, "2027-01-04T23:00:00Z": false,
	} {
		at, _ := time.Parse(time.RFC3339, moment)
		if got := FreezeAt(policy, at); (got != "") != want {
			t.Errorf("at %s: %q, want frozen to be %t", moment, got, want)
		}
	}
	// The freeze ends while a window is open.
	next, err := NextWindow(policy, time.Date(2026, 12, 24, 23, 0, 0, 0, time.UTC))
	if got := next.Format(time.RFC3339); err != nil || got != "2027-01-04T23:00:00Z" {
		t.Errorf("the next window is at %s, %v", got, err)
	}
}
