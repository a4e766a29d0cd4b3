package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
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

// Plan writes the verdict, then the reasons per pool, then the field diff, then the problems.
func (t Terminal) Plan(p *plan.Plan) {
	t.line(bold, "%s", Verdict(p))
	// A new pool has no reasons, and is among the changes below.
	pools := slices.DeleteFunc(slices.Clone(p.Pools), func(pool plan.Pool) bool { return pool.Action == plan.Create })
	if len(pools)+len(p.Clusters) > 0 {
		t.line(plain, "")
	}
	for _, pool := range pools {
		notes := remarks(pool)
		if pool.When != "" && pool.When != plan.Now {
			notes = append(notes, whenTexts[pool.When])
		}
		nodes := nodesOf(pool) + " nodes"
		if nodes == "1 nodes" {
			nodes = "1 node"
		}
		t.line(actionStyles[pool.Action], "%-7s %s/%s, %s%s",
			pool.Action, pool.Namespace, pool.Name, nodes, parenthesis(notes))
		for _, reason := range pool.Reasons {
			t.line(plain, "        %s: %s", reason.Code, reason.Message)
			t.line(faint, "          at %s %s", reason.Object, reason.Path)
			if reason.Hint != "" {
				t.line(faint, "          to avoid it: %s", reason.Hint)
			}
		}
	}
	for _, cluster := range p.Clusters {
		for _, note := range clusterNotes(cluster) {
			t.line(plain, "cluster %s/%s: %s", cluster.Namespace, cluster.Name, note)
		}
	}
	for _, rollout := range p.Rollouts {
		if rollout.ID != "" && rollout.When != plan.Now {
			// Show the pools, or the first cluster if the rollout has no pools.
			subjects := slices.Concat(rollout.Pools, rollout.Clusters)[:max(len(rollout.Pools), 1)]
			t.line(yellow, "waiting %s (%s): %s", rollout.ID, strings.Join(subjects, ", "), rollout.Message)
		}
	}

	if len(p.Changes)+len(p.ProfileChanges) > 0 {
		t.line(plain, "")
	}
	if len(p.ProfileChanges) > 0 {
		t.line(yellow, "update  the profile")
		t.fields(p.ProfileChanges)
	}
	for _, change := range p.Changes {
		t.line(actionStyles[change.Action], "%-7s %s  %s%s",
			change.Action, change.Object, change.File, parenthesis(changeNotes(change)))
		t.fields(change.Fields)
	}
	if len(p.Problems) > 0 {
		t.line(plain, "")
		t.problems("", p.Problems)
	}
	if hasVerdict := len(p.Changes)+len(p.Pools) > 0 || p.Operator.UpgradeTo != ""; hasVerdict && p.Operator.Rules != "" {
		t.line(plain, "")
		t.rules(p.Operator)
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
	t.line(bold, "%s checked: %s, %s",
		Count(len(p.Changes), "object"), Count(p.Summary.Errors, "error"), Count(p.Summary.Warnings, "warning"))
}

func (t Terminal) problems(indent string, problems fleet.Problems) {
	for _, problem := range problems {
		style, code := yellow, problem.Code
		if problem.Severity == fleet.Error {
			style = red
		}
		if problem.Waived {
			code += " (waived)"
		}
		t.line(style, "%s%-7s %s %s", indent, problem.Severity, code, problem.Place())
		t.line(plain, "%s        %s", indent, problem.Message)
	}
}
