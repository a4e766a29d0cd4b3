package state

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// The bounds keep a record far below the size of a ConfigMap, whatever a repository does.
const (
	maxProblems = 50
	maxItems    = 100
	maxText     = 1000
)

// Bounded returns as many of some sorted problems as a record keeps, with their texts cut short.
func Bounded(problems fleet.Problems) fleet.Problems {
	bounded := slices.Clone(problems[:min(len(problems), maxProblems)])
	for i := range bounded {
		problem := &bounded[i]
		for _, text := range []*string{&problem.Object, &problem.Path, &problem.File, &problem.Message} {
			*text = shortened(*text)
		}
	}
	if left := problems[len(bounded):]; len(left) > 0 {
		bounded[maxProblems-1] = fleet.Problem{
			Severity: bounded[maxProblems-1].Severity, Code: code.LimitExceeded,
			Message: fmt.Sprintf("%d more problems are not listed here; gitsync plan --live shows them all", len(left)+1),
		}
	}
	return bounded
}

// Bound cuts short the parts of the record that only explain, and that grow with what a commit changes.
func (c *Cluster) Bound() {
	c.Problems, c.Waiting = Bounded(c.Problems), slices.Clone(c.Waiting)
	for i := range c.Waiting {
		c.Waiting[i].Reasons, c.Waiting[i].Message = firstOf(c.Waiting[i].Reasons), shortened(c.Waiting[i].Message)
		c.Waiting[i].Changes = firstOf(c.Waiting[i].Changes)
	}
	for _, pool := range c.Pools {
		pool.Pending = firstOf(pool.Pending)
	}
}

func firstOf(texts []string) []string {
	first := slices.Clone(texts[:min(len(texts), maxItems)])
	for i, text := range first {
		first[i] = shortened(text)
	}
	return first
}

func shortened(text string) string {
	if len(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%.*s", maxText, text)
}
