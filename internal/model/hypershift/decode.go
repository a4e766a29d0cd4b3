package hypershift

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// A goType plays decoding a JSON value into a Go type and encoding it again. The value is never nil.
// A nil result is one that cannot be told from an absent field.
type goType func(at tree.Path, value any) (any, error)

// members are the fields of a struct. Decoding drops all others.
type members map[string]goType

func jsonType(value any) string {
	switch value.(type) {
	case tree.Map:
		return "object"
	case []any:
		return "list"
	case string:
		return "string"
	case bool:
		return "boolean"
	}
	return "number"
}

func wrongType(at tree.Path, value any, want string) error {
	return fmt.Errorf("has a %s in %s; make it a %s", jsonType(value), at, want)
}

// exactly is a type that keeps any value of one JSON type, even an empty one, as a pointer does.
func exactly(want string) goType {
	return func(at tree.Path, value any) (any, error) {
		if jsonType(value) != want {
			return nil, wrongType(at, value, want)
		}
		return value, nil
	}
}

// plain is a type that is no pointer, so that its zero value is the same as none.
func plain(inner goType) goType {
	return func(at tree.Path, value any) (any, error) {
		decoded, err := inner(at, value)
		if isZero(decoded) {
			return nil, err
		}
		return decoded, err
	}
}

func isZero(value any) bool {
	switch value := value.(type) {
	case tree.Map:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || value == int64(0)
}

var plainString = plain(exactly("string"))

func integer(at tree.Path, value any) (any, error) {
	if _, isWhole := value.(int64); !isWhole {
		return nil, wrongType(at, value, "whole number")
	}
	return value, nil
}

func quantity(at tree.Path, value any) (any, error) {
	parsed, err := resource.ParseQuantity(fmt.Sprint(value))
	if err != nil {
		return nil, fmt.Errorf("has no quantity in %s; write one such as 10Gi", at)
	}
	return parsed.String(), nil
}

// timestamp is written in UTC and whole seconds.
func timestamp(at tree.Path, value any) (any, error) {
	parsed, err := time.Parse(time.RFC3339, tree.String(value))
	if err != nil {
		return nil, fmt.Errorf("has no time in %s; write one such as 2026-01-05T10:00:00Z", at)
	}
	if parsed.IsZero() {
		return nil, nil
	}
	return parsed.UTC().Format(time.RFC3339), nil
}

func stringMap(at tree.Path, value any) (any, error) {
	entries, isMap := value.(tree.Map)
	if !isMap {
		return nil, wrongType(at, value, "object")
	}
	decoded := tree.Map{}
	for _, key := range tree.Keys(entries) {
		if entry := entries[key]; entry != nil && jsonType(entry) != "string" {
			return nil, wrongType(at.Child(key), entry, "string")
		}
		decoded[key] = tree.String(entries, key)
	}
	return decoded, nil
}

func listOf(item goType) goType {
	return func(at tree.Path, value any) (_ any, err error) {
		items, isList := value.([]any)
		if !isList {
			return nil, wrongType(at, value, "list")
		}
		decoded := make([]any, len(items))
		for i := range items {
			if items[i] == nil {
				continue
			}
			if decoded[i], err = item(at.Item(i), items[i]); err != nil {
				return nil, err
			}
		}
		return decoded, nil
	}
}

func structOf(fields members) goType {
	return func(at tree.Path, value any) (any, error) {
		object, isMap := value.(tree.Map)
		if !isMap {
			return nil, wrongType(at, value, "object")
		}
		decoded := tree.Map{}
		for _, name := range tree.Keys(object) {
			if fields[name] == nil || object[name] == nil {
				continue
			}
			member, err := fields[name](at.Child(name), object[name])
			if err != nil {
				return nil, err
			}
			if member != nil {
				decoded[name] = member
			}
		}
		return decoded, nil
	}
}

// canonicalQuantity respells the quantity at path as Kubernetes would: 16384Mi becomes 16Gi, but bytes stay bytes.
func canonicalQuantity(object tree.Map, path ...string) tree.Map {
	if respelled, err := quantity(path, tree.Get(object, path...)); err == nil {
		return tree.With(object, respelled, path...)
	}
	return object
}
