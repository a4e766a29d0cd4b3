package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
)

var (
	parserLine   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	helmLine     = regexp.MustCompile(`\{\{-?\s*(\.Values|\.Release|\.Chart|include |toYaml )`)
	templateLine = regexp.MustCompile(`^\s*(- )?(\{\{|\{%)|: \{\{`)
	blockStart   = regexp.MustCompile(`[:-] +[|>][-+0-9]*\s*$`)
	jsonStart    = regexp.MustCompile(`^[\s\[]*\{\s*"`)
	conflictLine = regexp.MustCompile(`^(<<<<<<< |>>>>>>> )`)
)

const renderInCI = "list its chart under charts in the profile, or render the file in CI and commit the result, " +
	"or exclude it"

// explain finds the everyday cause behind a parser error.
func explain(err error, text []byte) *Error {
	message, line := parserLine.ReplaceAllString(err.Error(), ""), locate(err, text)
	number, blockIndent := 0, -1
	for content := range bytes.Lines(text) {
		number++
		indent := content[:len(content)-len(bytes.TrimLeft(content, " \t"))]
		// The text of a block may hold tabs and templates in its own right.
		spaces := len(content) - len(bytes.TrimLeft(content, " "))
		inBlock := blockIndent >= 0 && (spaces > blockIndent || len(bytes.TrimSpace(content)) == 0)
		if !inBlock {
			blockIndent = -1
			if blockStart.Match(content) {
				blockIndent = spaces
			}
		}
		switch {
		case conflictLine.Match(content):
			return &Error{code.InvalidYAML, number, "the file holds a merge conflict; resolve it"}
		case helmLine.Match(content), !inBlock && templateLine.Match(content):
			return &Error{code.UnrenderedTemplate, number,
				"this is an unrendered Helm or Jinja template; " + renderInCI}
		case bytes.ContainsRune(indent, '\t') && number >= line && (!inBlock || strings.Contains(message, "tab")):
			return &Error{code.InvalidYAML, number, "the line is indented with a tab, which YAML forbids; use spaces"}
		case !utf8.Valid(content):
			return &Error{code.InvalidYAML, number, "the line is not UTF-8; save the file as UTF-8"}
		case inBlock:
		case bytes.HasPrefix(content[len(indent):], []byte("\u00a0")), bytes.Contains(content, []byte(":\u00a0")):
			return noBreakSpaces(number)
		case bytes.HasPrefix(content, []byte("```")):
			return &Error{code.InvalidYAML, number, "the line is a Markdown fence; remove it"}
		case bytes.HasPrefix(content[len(indent):], []byte("//")):
			return &Error{code.InvalidYAML, number, "neither JSON nor YAML has // comments; remove the line"}
		}
	}
	switch {
	case strings.Contains(message, "max depth"):
		return tooDeep(line)
	// The parser quotes an anchor's name, which may be a password that starts with *.
	case strings.Contains(message, "anchor"), strings.Contains(message, "alphabetic or numeric"):
		message = "an alias names no anchor (quote a value that starts with * or &)"
	case strings.Contains(message, "expected key"), strings.Contains(message, "expected '-'"):
		return &Error{code.InvalidYAML, line, "the line does not fit those above it; " +
			"check its indentation and quotes, or exclude the file if it is no manifest"}
	}
	return &Error{code.InvalidYAML, line,
		"the file does not parse: " + message + "; correct it, or exclude it if it is no manifest"}
}

// maxSearched bounds the files that locate parses again and again.
const maxSearched = 1 << 20

// locate finds the line of a parser error. The parser itself gives the start of the enclosing
// map, or nothing, so this looks for the fewest lines that fail in the same way.
func locate(err error, text []byte) int {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); ok && jsonStart.Match(text) {
		return 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
	}
	if len(text) > maxSearched {
		line := 1
		if match := parserLine.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
			line, _ = strconv.Atoi(match[1]) // The pattern has only digits there.
		}
		return line
	}
	var ends []int
	end := 0
	for content := range bytes.Lines(text) {
		end += len(content)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, other := parseNodes(text[:ends[i]])
		return other != nil && other.Error() == err.Error()
	})
}

func noBreakSpaces(line int) *Error {
	return &Error{code.InvalidYAML, line, "the line has no-break spaces; use plain spaces"}
}

func tooDeep(line int) *Error {
	return &Error{code.LimitExceeded, line, fmt.Sprintf("values are nested more than %d deep; flatten them", maxDepth)}
}
