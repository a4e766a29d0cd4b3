package tree

import (
	"slices"
	"strconv"
	"strings"
)

// Path names a place in a tree. A list index is an element of the form "[3]".
type Path []string

// freeFormMaps hold keys that users choose, which are always written in brackets.
var freeFormMaps = []string{"data", "binaryData", "stringData", "labels", "annotations"}

// Child returns a new path that ends in key.
func (p Path) Child(key string) Path {
	return append(slices.Clip(p), key)
}

// Item returns a new path that ends in a list index.
func (p Path) Item(index int) Path {
	return p.Child("[" + strconv.Itoa(index) + "]")
}

// Within reports whether p is prefix or lies below it.
func (p Path) Within(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// String renders the path as spec.config[0].name or data[ca.crt].
func (p Path) String() string {
	var text strings.Builder
	for i, key := range p {
		_, isIndex := Index(key)
		inFreeFormMap := i > 0 && slices.Contains(freeFormMaps, p[i-1])
		switch {
		case isIndex:
			text.WriteString(key)
		case inFreeFormMap || strings.ContainsAny(key, "./[] "):
			text.WriteString("[" + key + "]")
		case i > 0:
			text.WriteString("." + key)
		default:
			text.WriteString(key)
		}
	}
	return text.String()
}

// Index returns the list index that a path element stands for.
func Index(element string) (int, bool) {
	if len(element) < 3 || element[0] != '[' || element[len(element)-1] != ']' {
		return 0, false
	}
	index, err := strconv.Atoi(element[1 : len(element)-1])
	return index, err == nil && index >= 0
}

// ParsePath is the inverse of Path.String.
func ParsePath(text string) Path {
	if text == "" {
		return nil
	}
	path := make(Path, 0, strings.Count(text, ".")+strings.Count(text, "[")+1)
	for text != "" {
		if text[0] == '[' {
			key, rest, _ := strings.Cut(text[1:], "]")
			freeForm := len(path) > 0 && slices.Contains(freeFormMaps, path[len(path)-1])
			if _, isIndex := Index("[" + key + "]"); isIndex && !freeForm {
				key = "[" + key + "]"
			}
			path, text = append(path, key), strings.TrimPrefix(rest, ".")
			continue
		}
		end := 0
		for end < len(text) && text[end] != '.' && text[end] != '[' {
			end++
		}
		path, text = append(path, text[:end]), strings.TrimPrefix(text[end:], ".")
	}
	return path
}
