package source

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
)

// ignoreRules are the lines of some .gitignore files, in the order in which later ones overrule earlier ones.
// go-git's matcher applies a pattern to every parent of a path too, so that "!clusters/" would take back "*.dec.yaml".
type ignoreRules []ignoreRule

type ignoreRule struct {
	// glob matches a path below the directory of the rule's file.
	below, glob            string
	negated, directoryOnly bool
}

// ignoreEverything holds inside an ignored directory, where no rule can take a file back.
var ignoreEverything = ignoreRules{{below: ".", glob: "**"}}

// braces mean nothing to Git.
var braces = strings.NewReplacer("{", `\{`, "}", `\}`)

func parseIgnores(text []byte, below string) (rules ignoreRules) {
	for line := range strings.Lines(string(yamldoc.Normalize(text))) {
		line = strings.TrimRight(line, " \r\n")
		if line == "" || line[0] == '#' {
			continue
		}
		rule := ignoreRule{below: below}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.directoryOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if strings.HasSuffix(line, "/**") {
			line += "/*" // It matches what is inside the directory, and not the directory.
		}
		rule.glob = braces.Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, rule)
	}
	return rules
}

func (rules ignoreRules) ignore(file string, isDirectory bool) bool {
	for _, rule := range slices.Backward(rules) {
		matches, _ := doublestar.Match(rule.glob, strings.TrimPrefix(file, rule.below+"/")) // A bad pattern matches nothing.
		if matches && (isDirectory || !rule.directoryOnly) {
			return !rule.negated
		}
	}
	return false
}
