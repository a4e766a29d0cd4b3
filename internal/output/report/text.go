package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// ANSI styles.
const (
	plain  = ""
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

var actionStyles = map[plan.Action]string{
	plan.Replace: red, plan.Reboot: red, plan.Delete: red,
	plan.Patch: green, plan.Create: green,
	plan.Update: yellow,
	plan.None:   faint,
}

// Terminal writes reports as text.
type Terminal struct {
	Out    io.Writer
	Colour bool
	// Full lists every cluster and object, where those that are alike would be grouped.
	Full bool
}

func (t Terminal) line(style, format string, arguments ...any) {
	text := strings.TrimRight(Printable(fmt.Sprintf(format, arguments...)), " ")
	if t.Colour && style != plain {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(t.Out, text)
}

func parenthesis(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	return " (" + strings.Join(notes, "; ") + ")"
}

// Plan writes the verdict, then what happens to each cluster and in which order, then the field diff and the problems.
func (t Terminal) Plan(p *plan.Plan) {
	t.line(bold, "%s", Verdict(p))
	t.clusterPlans(p)
	if len(p.Stages) > 0 {
		t.line(plain, "")
	}
	for i, stage := range p.Stages {
		t.line(plain, "stage %d %s, of %s: %s, %s, %s%s", i+1, stage.Name, Count(stage.Clusters, "cluster"),
			Count(stage.ControlPlanes, "upgrade"), Count(stage.Pools, "pool"), Count(stage.Nodes, "node"),
			parenthesis(stageTerms(stage)))
	}
	if len(p.Changes)+len(p.ProfileChanges) > 0 {
		t.line(plain, "")
	}
	if len(p.ProfileChanges) > 0 {
		t.line(yellow, "update  the profile")
		t.fields(p.ProfileChanges)
	}
	t.changes(p.Changes)
	if len(p.Problems) > 0 {
		t.line(plain, "")
		t.problems("", p.Problems)
	}
	if hasVerdict := len(p.Changes)+len(p.Pools) > 0 || p.Operator.UpgradeTo != ""; hasVerdict && p.Operator.Rules != "" {
		t.line(plain, "")
		t.rules(p.Operator)
	}
}

// groupUnlessFull is groupAlike for a terminal that may have been asked for everything.
func groupUnlessFull[T any](t Terminal, items []T, likeness func(T) string) (odd []T, groups [][]T) {
	if t.Full {
		return items, nil
	}
	return groupAlike(items, likeness)
}

func (t Terminal) changes(changes []plan.Change) {
	odd, groups := groupUnlessFull(t, changes, likenessOfChange)
	write := func(change plan.Change, subject string) {
		t.line(actionStyles[change.Action], "%-7s %s%s", change.Action, subject, parenthesis(changeNotes(change)))
		t.fields(change.Fields)
	}
	for _, change := range odd {
		write(change, change.Object+"  "+change.File)
	}
	for _, group := range groups {
		write(group[0], firstNames(group, func(change plan.Change) string { return change.Object }))
	}
}

func (t Terminal) rules(operator plan.Operator) {
	if text := Rules(operator); text != "" {
		t.line(faint, "%s", text)
	}
}

func (t Terminal) fields(fields []plan.Field) {
	for _, field := range fields {
		if field.Effect == "" {
			t.line(plain, "        %s", field.Path)
		} else {
			t.line(plain, "        %s  [%s]", field.Path, effectTexts[field.Effect])
		}
		for _, line := range diffLines(field) {
			t.line(map[byte]string{'-': red, '+': green, ' ': faint}[line[0]], "        %s", line)
		}
	}
}

// Problems writes a plan as its problems alone.
func (t Terminal) Problems(p *plan.Plan) {
	t.problems("", p.Problems)
	clusters := 0
	for _, change := range p.Changes {
		if kindOf(change) == hypershift.HostedCluster {
			clusters++
		}
	}
	t.line(bold, "%s, %s checked: %s, %s", Count(clusters, "cluster"),
		Count(len(p.Changes), "object"), Count(p.Summary.Errors, "error"), Count(p.Summary.Warnings, "warning"))
}
