package check

import (
	"fmt"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/schedule"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// eitherDay warns of each schedule that reads like "the first Saturday", and fires on ten days a month.
func eitherDay(d *draft.Draft) (found draft.Findings) {
	warn := func(at, expression string) {
		if times, err := schedule.Parse(expression, ""); err == nil && times.HasEitherDay() {
			found.Add(fleet.Problem{
				Severity: fleet.Warning, Code: code.EitherDay, Path: at + ".schedule",
				Message: fmt.Sprintf("%q fires on each of its days of the month, and also on each of its weekdays; "+
					"cron cannot require both, so set one of the two to *", expression),
			})
		}
	}
	warnOfWindows := func(parent string, windows []fleet.Window) {
		for i, window := range windows {
			warn(fmt.Sprintf("%s.windows[%d]", parent, i), window.Schedule)
		}
	}
	profile := d.Git.Profile
	warn("drift", profile.Drift.Schedule)
	warnOfWindows("rollouts", profile.Rollouts.Windows)
	for i, stage := range profile.Rollouts.Stages {
		warnOfWindows(fmt.Sprintf("rollouts.stages[%d]", i), stage.Windows)
	}
	return found
}
