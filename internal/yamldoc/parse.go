// Package yamldoc decodes YAML and JSON files as kubectl would, remembering lines and enforcing limits.
//
// Its errors never quote a value, since any file may hold a secret.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gitsync-hcp/gitsync/internal/code"
)

// Limits on one file. docs/limits.md repeats them.
const (
	MaxFileSize = 32 << 20
	maxDepth    = 100
	// Aliases may add this much to a file, in values and in bytes of text.
	maxAliasedValues = 100_000
	maxAliasedBytes  = 32 << 20
)

// Error is why a file cannot be read.
type Error struct {
	Code    string
	Line    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Document is one non-empty document of a file.
type Document struct {
	Value any
	// Index counts the empty documents too, for Line.
	Index int
}

// Normalize returns text as UTF-8 without a byte order mark.
func Normalize(text []byte) []byte {
	var decoder transform.Transformer
	switch {
	case len(text) < 2:
		return text
	case text[0] == 0 && text[1] != 0:
		decoder = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case text[0] != 0 && text[1] == 0:
		decoder = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case text[0] >= 0xfe:
		decoder = unicode.BOMOverride(transform.Nop)
	}
	if decoder != nil {
		if decoded, _, err := transform.Bytes(decoder, text); err == nil {
			text = decoded
		}
	}
	// Concatenated files have a mark at the start of a later line.
	text = bytes.TrimLeft(text, "\ufeff")
	if bytes.Contains(text, []byte("\n\ufeff")) {
		text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	}
	return text
}

// Parse decodes every document in a file. Integers become int64, and nulls in maps are dropped.
func Parse(text []byte) ([]Document, *Error) {
	if len(text) > MaxFileSize {
		return nil, &Error{Code: code.LimitExceeded, Message: fmt.Sprintf("the file is larger than %d MiB; split or exclude it", MaxFileSize>>20)}
	}
	text = Normalize(text)
	nodes, err := parseNodes(text)
	if err != nil {
		return nil, explain(err, text)
	}
	var documents []Document
	decoder := &decoder{}
	for index, node := range nodes {
		value, err := decoder.value(node, 0)
		if err != nil {
			return nil, err
		}
		if value != nil {
			documents = append(documents, Document{Value: value, Index: index})
		}
	}
	return documents, nil
}

func parseNodes(text []byte) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(jsonAsYAML(text)))
	var nodes []*yaml.Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		nodes = append(nodes, document.Content[0])
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// jsonAsYAML rewrites what JSON allows and YAML does not (tabs, \/ and surrogate pairs), keeping every line in place.
func jsonAsYAML(text []byte) []byte {
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' || !json.Valid(text) {
		return text
	}
	return jsonString.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), func(literal []byte) []byte {
		var value string
		if !bytes.ContainsRune(literal, '\\') || json.Unmarshal(literal, &value) != nil {
			return literal
		}
		return []byte(strconv.Quote(value))
	})
}

var (
	parserLine   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	templateLine = regexp.MustCompile(`^\s*(\{\{|\{%)|\{\{-?\s*(\.Values|\.Release|\.Chart|include |toYaml )|: \{\{`)
	conflictLine = regexp.MustCompile(`^(<<<<<<< |>>>>>>> )`)
)

const renderInCI = "gitsync renders no templates, so render the file in CI and commit the result, or exclude it"

// explain finds the everyday cause behind a parser error.
func explain(err error, text []byte) *Error {
	message, line := err.Error(), 1
	if match := parserLine.FindStringSubmatch(message); match != nil {
		if number, err := strconv.Atoi(match[1]); err == nil {
			line = number
		}
		message = message[len(match[0]):]
	}
	number := 0
	for content := range bytes.Lines(text) {
		number++
		indent := content[:len(content)-len(bytes.TrimLeft(content, " \t"))]
		switch {
		case conflictLine.Match(content):
			return &Error{code.InvalidYAML, number, "the file holds a merge conflict; resolve it"}
		case templateLine.Match(content):
			return &Error{code.UnrenderedTemplate, number, "this is an unrendered Helm or Jinja template; " + renderInCI}
		case bytes.ContainsRune(indent, '\t') && number >= line:
			return &Error{code.InvalidYAML, number, "the line is indented with a tab, which YAML forbids; use spaces"}
		case !utf8.Valid(content):
			return &Error{code.InvalidYAML, number, "the line is not UTF-8; save the file as UTF-8"}
		case bytes.HasPrefix(content[len(indent):], []byte("\u00a0")):
			return &Error{code.InvalidYAML, number, "the line is indented with no-break spaces; use plain spaces"}
		}
	}
	switch {
	case strings.Contains(message, "max depth"):
		return tooDeep(line)
	case strings.Contains(message, "anchor"): // The parser quotes the name, which may be a password that starts with *.
		message = "an alias names no anchor (quote a value that starts with *)"
	}
	return &Error{code.InvalidYAML, line, "the file does not parse: " + message + "; correct it, or exclude it if it is no manifest"}
}

func tooDeep(line int) *Error {
	return &Error{code.LimitExceeded, line, fmt.Sprintf("values are nested more than %d deep; flatten them", maxDepth)}
}
