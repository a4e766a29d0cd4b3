package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// printText draws a report on standard output, in colour only on a terminal.
func (a *app) printText(draw func(report.Terminal)) error {
	out := bufio.NewWriter(os.Stdout)
	draw(report.Terminal{Out: out, Colour: isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "", Full: a.full})
	return out.Flush()
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printPlan prints a plan in the chosen format, and returns the exit status that it calls for.
func (a *app) printPlan(p *plan.Plan) error {
	clearProgress()
	var err error
	switch a.output {
	case "json":
		err = printJSON(p)
	case "markdown":
		_, err = fmt.Print(report.Markdown(p, "instance "+a.instance, 0))
	default:
		err = a.printText(func(t report.Terminal) { t.Plan(p) })
	}
	return cmp.Or(err, a.statusOf(p))
}

func (a *app) statusOf(p *plan.Plan) error {
	switch {
	case p.Summary.Errors > 0:
		return exitProblem
	case p.Has(a.costsToFailOn()...):
		return exitMatched
	}
	return nil
}

// profilePlan turns an invalid profile into a plan of its problems. Any other error gives nil.
func profilePlan(err error) *plan.Plan {
	if invalid, ok := errors.AsType[*source.ProfileError](err); ok && !invalid.Missing {
		return plan.Empty(invalid.Problems...)
	}
	return nil
}

// printProfileError prints an invalid profile like any other problem, and passes other errors on.
func (a *app) printProfileError(err error) error {
	if p := profilePlan(err); p != nil {
		return a.printPlan(p)
	}
	return err
}

// progress draws one line on a terminal. Elsewhere it logs the steps that take long.
type progress struct {
	mutex   sync.Mutex
	shownAt time.Time
	logged  map[string]int
}

func newProgress() *progress {
	return &progress{shownAt: time.Now(), logged: map[string]int{}}
}

func (p *progress) show(step string, done, total int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !isTerminal(os.Stderr) {
		last, seen := p.logged[step]
		updateDue := last != done && time.Since(p.shownAt) > 5*time.Second
		if !seen || updateDue {
			slog.Info(step, "done", done, "of", total)
			p.logged[step], p.shownAt = done, time.Now()
		}
		return
	}
	if time.Since(p.shownAt) < 100*time.Millisecond {
		return
	}
	const width = 20
	filled := min(width, width*done/max(total, 1))
	bar := strings.Repeat("#", filled) + strings.Repeat("-", width-filled)
	fmt.Fprintf(os.Stderr, "\r\x1b[K[%s] %d/%d %.48s\r", bar, done, total, report.Printable(step))
	p.shownAt = time.Now()
}

func clearProgress() {
	if isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
