package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/cluster/history"
)

// History writes the entries in order, each as one line and its details.
func (t Terminal) History(entries []history.Entry) {
	if len(entries) == 0 {
		t.line(plain, "nothing is recorded for that")
	}
	styles := map[history.Kind]string{history.Overridden: yellow, history.Paused: yellow, history.Stuck: red}
	for _, entry := range entries {
		text := entry.What
		if len(entry.Clusters) > 0 {
			text += " in " + t.names(entry.Clusters)
		}
		t.line(styles[entry.Kind], "%s  %-10s %s", entry.Time.Format(time.RFC3339), entry.Kind, text)
		const indent = "                                 "
		if entry.Reason != "" {
			t.line(plain, indent+"reason: %s", entry.Reason)
		}
		if t.Full && len(entry.Objects)+len(entry.Rollouts) > 0 {
			t.line(faint, indent+"%s", t.names(slices.Concat(entry.Objects, entry.Rollouts)))
		}
		origin := "by " + entry.By
		if entry.Commit != "" {
			origin += fmt.Sprintf(", commit %.12s", entry.Commit)
		}
		if entry.Author != "" {
			origin += " of " + entry.Author
		}
		t.line(faint, indent+"%s", origin)
	}
}

func (t Terminal) names(names []string) string {
	if t.Full {
		return strings.Join(names, ", ")
	}
	return firstNames(names, func(name string) string { return name })
}
