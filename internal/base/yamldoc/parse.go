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

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
)

// Limits on one file. docs/limits.md repeats them.
const (
	MaxFileSize = 32 << 20
	maxDepth    = 100
	// maxValues bounds memory: a parsed value takes a hundred times the two bytes that can spell it.
	maxValues = 2_000_000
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
func Parse(text []byte) ([]Document, *Error) { return parse(text, &decoder{}) }

// ParseLastKeyWins is Parse for a kustomization, in which kustomize lets a key be set twice.
func ParseLastKeyWins(text []byte) ([]Document, *Error) {
	return parse(text, &decoder{lastKeyWins: true})
}

func parse(text []byte, decoder *decoder) ([]Document, *Error) {
	if len(text) > MaxFileSize {
		message := fmt.Sprintf("the file is larger than %d MiB; split or exclude it", MaxFileSize>>20)
		return nil, &Error{Code: code.LimitExceeded, Message: message}
	}
	text = Normalize(text)
	if len(text) > maxValues && EstimateValues(text) > maxValues {
		message := fmt.Sprintf("the file has more than %d lines or values; split or exclude it", maxValues)
		return nil, &Error{Code: code.LimitExceeded, Message: message}
	}
	nodes, err := parseNodes(text)
	if err != nil {
		return nil, explain(err, text)
	}
	var documents []Document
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

// EstimateValues counts what may start a value, since the parser cannot be stopped halfway.
func EstimateValues(text []byte) int {
	count := max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r")))
	for _, start := range []string{",", "[", "{", "- ", "? ", "\u0085", "\u2028", "\u2029"} {
		count += bytes.Count(text, []byte(start))
	}
	return count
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
	start := bytes.TrimSpace(text)
	startsLikeJSON := len(start) > 0 && (start[0] == '{' || start[0] == '[')
	if !startsLikeJSON || !json.Valid(text) {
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
