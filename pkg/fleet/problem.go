package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a problem holds a change back.
type Severity string

// An Error holds back the clusters that it touches; a Warning holds back nothing.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is something wrong or doubtful, with its place and its remedy. It never holds a secret value.
type Problem struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Object   string   `json:"object,omitempty"`
	Path     string   `json:"path,omitempty"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
	Message  string   `json:"message"`
	// Waived marks a problem that the profile accepts. It is then a warning.
	Waived bool `json:"waived,omitempty"`
}

// Place returns the file, line, object and field, as far as they are known.
func (p Problem) Place() string {
	file := p.File
	if p.Line > 0 {
		file = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	parts := []string{file, p.Object, p.Path}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func (p Problem) Error() string {
	if place := p.Place(); place != "" {
		return place + ": " + p.Message
	}
	return p.Message
}

// Problems is a list of problems.
type Problems []Problem

// Errors counts the problems of severity Error.
func (problems Problems) Errors() int {
	count := 0
	for _, problem := range problems {
		if problem.Severity == Error {
			count++
		}
	}
	return count
}

// Sorted returns the problems without repeats, errors first and then by place. It is never nil.
func (problems Problems) Sorted() Problems {
	sorted := append(Problems{}, problems...)
	slices.SortFunc(sorted, func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Severity, b.Severity),
			cmp.Compare(a.Object, b.Object),
			cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.File, b.File),
			cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Message, b.Message),
		)
	})
	return slices.Compact(sorted)
}
