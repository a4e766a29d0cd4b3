package report_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

var hostile = []string{
	"a\n```\n# heading\n````\n~~~", "a | b\n|---|", "a\\| b", "`` ` ``",
	"</details><img src=x onerror=alert(1)><!--", "&lt;b&gt;&#64;team",
	"@team @org/team", "a\n/merge\r/close\u2028/approve", "![x](https://example.com) www.example.com",
	"\x1b[2J\x1b]0;title\a\u009b2J\r\b", "\u202egnp.exe",
}

// planOf puts a text in every place of a plan that a repository can fill.
func planOf(s string) *plan.Plan {
	fields := []plan.Field{{Path: s, Before: s, After: map[string]any{s: []any{s}}, Effect: plan.InPlace}}
	p := plan.Empty()
	p.Pools = []plan.Pool{{
		Namespace: s, Name: s, Cluster: s, Action: plan.Replace,
		Reasons: []plan.Reason{{Object: s, Path: s, Message: s, Hint: s}},
	}}
	p.Clusters = []plan.Cluster{{
		Namespace: s, Name: s,
		Aliases: []plan.Alias{{Path: s, Git: s, Live: s}},
		Partial: []plan.Partial{{Object: s, Path: s}},
	}}
	p.Rollouts = []plan.Rollout{{ID: "1", Pools: []string{s}, When: plan.Approval, Message: s}}
	p.ProfileChanges = append([]plan.Field{{Path: "prune.allow", After: []any{s}}}, fields...)
	p.Add([]plan.Change{{Object: s, Action: plan.Update, File: s, Fields: fields}},
		fleet.Problem{Severity: fleet.Error, Code: "A", Object: s, Path: s, File: s, Message: s},
		fleet.Problem{Severity: fleet.Warning, Code: "B", Message: s})
	return p
}

var (
	escaped  = regexp.MustCompile(`\\[[:punct:]]`)
	codeSpan = regexp.MustCompile("`[^`]+`")
	ownTags  = regexp.MustCompile(`</?(details|summary|sub|br)>`)
	active   = regexp.MustCompile("[<>`\\[]|[@#!]\\w|&#|://|www\\.")
	control  = regexp.MustCompile("[\x00-\x09\x0b-\x1f\u007f-\u009f\u2028\u202e]")
)

// outline reduces Markdown to its block structure, and fails on anything active in its prose.
func outline(t *testing.T, markdown string) string {
	var shape []string
	fence := ""
	for line := range strings.Lines(markdown) {
		line = strings.TrimSuffix(line, "\n")
		slashOutsideFence := fence == "" && strings.HasPrefix(strings.TrimSpace(line), "/")
		if control.MatchString(line) || slashOutsideFence || strings.HasPrefix(line, "/") {
			t.Errorf("unsafe line %q", line)
		}
		switch {
		case fence != "" && strings.HasPrefix(strings.TrimSpace(line), fence):
			fence, shape = "", append(shape, "end")
		case fence != "":
		case strings.HasPrefix(line, "```"):
			fence, shape = strings.TrimSuffix(line, "diff"), append(shape, "fence")
		default:
			cells := strings.Count(escaped.ReplaceAllString(line, " "), "|")
			prose := codeSpan.ReplaceAllString(escaped.ReplaceAllString(line, " "), "")
			if active.MatchString(ownTags.ReplaceAllString(prose, "")) {
				t.Errorf("active markup in %q", line)
			}
			tags := strings.Join(ownTags.FindAllString(prose, -1), "")
			shape = append(shape, line[:min(len(line), 2)]+strings.Repeat("|", cells)+tags)
		}
	}
	return strings.Join(shape, "\n")
}

func TestRepositoryTextStaysText(t *testing.T) {
	want := outline(t, report.Markdown(planOf("a"), "a", 0))
	for _, s := range hostile {
		markdown := report.Markdown(planOf(s), s, 0)
		if outline(t, markdown) != want {
			t.Errorf("%q changes the structure of the comment:\n%s", s, markdown)
		}
		if out := text(planOf(s)); control.MatchString(out) {
			t.Errorf("%q reaches the terminal: %q", s, out)
		}
	}
}

func TestColourIsAskedFor(t *testing.T) {
	var out strings.Builder
	report.Terminal{Out: &out, Colour: true}.Plan(planOf("a"))
	uncoloured := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(out.String(), "")
	if uncoloured == out.String() || uncoloured != text(planOf("a")) {
		t.Errorf("colour must add escapes and nothing else: %q", out.String())
	}
}
