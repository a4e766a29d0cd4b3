//go:build simclock

package clock

import (
	"os"
	"time"
)

// Now returns the time in the file that GITSYNC_SIM_CLOCK names. A file can change while a process runs.
func Now() time.Time {
	text, err := os.ReadFile(os.Getenv("GITSYNC_SIM_CLOCK"))
	if err != nil {
		panic("this binary is for the simulation; set GITSYNC_SIM_CLOCK to a file that holds a time: " + err.Error())
	}
	now, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		panic(err)
	}
	return now
}
