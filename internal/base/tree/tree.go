// Package tree reads, compares and edits decoded JSON.
//
// Trees are immutable once shared: every edit returns a new tree that reuses the untouched branches,
// so snapshots, caches and plans can hold the same data without copying or locking.
package tree

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Map is a JSON object.
type Map = map[string]any

// Get returns the value at path, or nil.
func Get(node any, path ...string) any {
	for _, key := range path {
		switch parent := node.(type) {
		case Map:
			node = parent[key]
		case []any:
			index, ok := Index(key)
			if !ok || index >= len(parent) {
				return nil
			}
			node = parent[index]
		default:
			return nil
		}
	}
	return node
}

// String returns the string at path, or "".
func String(node any, path ...string) string {
	text, _ := Get(node, path...).(string)
	return text
}

// Object returns the map at path, or nil.
func Object(node any, path ...string) Map {
	object, _ := Get(node, path...).(Map)
	return object
}

// List returns the list at path, or nil.
func List(node any, path ...string) []any {
	list, _ := Get(node, path...).([]any)
	return list
}

// Strings returns the strings in the list at path.
func Strings(node any, path ...string) []string {
	var texts []string
	for _, item := range List(node, path...) {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// Int returns the integer at path, or 0.
func Int(node any, path ...string) int64 {
	number, _ := Get(node, path...).(int64)
	return number
}

// Keys returns the keys of the maps, sorted and without repeats.
func Keys(objects ...Map) []string {
	var keys []string
	for _, object := range objects {
		keys = slices.AppendSeq(keys, maps.Keys(object))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// With returns object with value at path, which must not pass through a list. A nil value removes the key.
func With(object Map, value any, path ...string) Map {
	if value == nil && Get(object, path...) == nil {
		return object
	}
	edited := make(Map, len(object)+1)
	maps.Copy(edited, object)
	switch {
	case len(path) > 1:
		edited[path[0]] = With(Object(object, path[0]), value, path[1:]...)
	case value == nil:
		delete(edited, path[0])
	default:
		edited[path[0]] = value
	}
	return edited
}

// Without returns object without the value at path, and without the parents that this leaves empty.
func Without(object Map, path ...string) Map {
	if Get(object, path...) == nil {
		return object
	}
	for len(path) > 1 && len(Object(object, path[:len(path)-1]...)) == 1 {
		path = path[:len(path)-1]
	}
	return With(object, nil, path...)
}

// Compact drops empty strings, lists and maps at every depth, as Go's omitempty would.
// It returns nil if nothing is left. False and zero stay, since they often differ from "unset".
func Compact(node any) any {
	switch node := node.(type) {
	case Map:
		kept := Map{}
		for key, value := range node {
			if value = Compact(value); value != nil {
				kept[key] = value
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		if len(node) == 0 {
			return nil
		}
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = Compact(item)
		}
		return items
	case string:
		if node == "" {
			return nil
		}
	}
	return node
}

// JSON renders node with sorted keys, so equal trees give equal text. Nil gives "".
func JSON(node any) string {
	if node == nil {
		return ""
	}
	text, err := json.Marshal(node)
	if err != nil {
		return fmt.Sprint(node) // NaN and infinities have no JSON form.
	}
	return string(text)
}
