package report

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// errorsShown is how many errors of one kind are written out.
const errorsShown = 3

// byKind groups sorted problems by their severity and code, in the order in which those come up.
func byKind(problems fleet.Problems) (kinds []fleet.Problems) {
	for _, problem := range problems {
		i := slices.IndexFunc(kinds, func(kind fleet.Problems) bool {
			return kind[0].Code == problem.Code && kind[0].Severity == problem.Severity && kind[0].Waived == problem.Waived
		})
		if i < 0 {
			i, kinds = len(kinds), append(kinds, nil)
		}
		kinds[i] = append(kinds[i], problem)
	}
	return kinds
}

func codeOf(problem fleet.Problem) string {
	if problem.Waived {
		return problem.Code + " (waived)"
	}
	return problem.Code
}

// problems writes the first few errors of each kind, and one line for a kind of warning that comes more than once.
func (t Terminal) problems(indent string, problems fleet.Problems) {
	for _, kind := range byKind(problems) {
		first := kind[0]
		switch {
		case t.Full || len(kind) == 1 || first.Severity == fleet.Error && len(kind) <= errorsShown:
			t.eachProblem(indent, kind)
		case first.Severity == fleet.Error:
			t.eachProblem(indent, kind[:errorsShown-1])
			t.line(red, "%s        and %s more of these; --full lists each", indent, number(len(kind)-errorsShown+1))
		default:
			t.line(yellow, "%swarning %s, %s times (--full lists each), such as %s",
				indent, codeOf(first), number(len(kind)), first.Error())
		}
	}
}

func (t Terminal) eachProblem(indent string, problems fleet.Problems) {
	for _, problem := range problems {
		style := yellow
		if problem.Severity == fleet.Error {
			style = red
		}
		t.line(style, "%s%-7s %s %s", indent, problem.Severity, codeOf(problem), problem.Place())
		t.line(plain, "%s        %s", indent, problem.Message)
	}
}

// ProblemList writes some sorted problems, and nothing else.
func (t Terminal) ProblemList(problems fleet.Problems) { t.problems("", problems) }
