package rollout

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/schedule"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// FreezeAt describes the freeze that holds at a moment, or returns "". One that cannot be read holds.
func FreezeAt(policy fleet.RolloutPolicy, moment time.Time) string {
	for _, freeze := range policy.Freezes {
		period, err := schedule.ParsePeriod(freeze.From, freeze.Until, freeze.TimeZone)
		if err != nil {
			return "a freeze cannot be read: " + err.Error()
		}
		if !period.Contains(moment) {
			continue
		}
		text := "frozen until " + period.Until.UTC().Format(time.RFC3339)
		if freeze.Reason != "" {
			text += " (" + freeze.Reason + ")"
		}
		return text
	}
	return ""
}

// NextWindow returns when a window is next open outside every freeze.
// That is the zero time if it is now, or if the policy has no windows.
func NextWindow(policy fleet.RolloutPolicy, now time.Time) (time.Time, error) {
	if len(policy.Windows) == 0 {
		return time.Time{}, nil
	}
	moment := now
	for {
		open, err := firstOpenMoment(policy.Windows, moment)
		if err != nil {
			return time.Time{}, err
		}
		if moment = thaw(policy.Freezes, open); moment.Equal(now) {
			return time.Time{}, nil
		} else if moment.Equal(open) {
			return moment.UTC(), nil
		}
	}
}

func firstOpenMoment(windows []fleet.Window, from time.Time) (soonest time.Time, err error) {
	for _, window := range windows {
		times, err := schedule.Parse(window.Schedule, window.TimeZone)
		if err != nil {
			return time.Time{}, err
		}
		open, next := times.Open(from, window.Duration.Duration)
		if open {
			return from, nil
		}
		if soonest.IsZero() || next.Before(soonest) {
			soonest = next
		}
	}
	return soonest, nil
}

// thaw returns the end of a freeze that holds at the moment, or else the moment itself.
func thaw(freezes []fleet.Freeze, moment time.Time) time.Time {
	for _, freeze := range freezes {
		period, err := schedule.ParsePeriod(freeze.From, freeze.Until, freeze.TimeZone)
		if err == nil && period.Contains(moment) {
			return period.Until
		}
	}
	return moment
}
