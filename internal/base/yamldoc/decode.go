package yamldoc

import (
	"fmt"
	"math"
	"strings"
	"unique"

	"go.yaml.in/yaml/v3"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// decoder turns nodes into JSON values, counting what aliases add to the file.
type decoder struct {
	aliasDepth, aliasedValues, aliasedBytes int
	lastKeyWins                             bool
}

// oldBooleans are booleans to kubectl, which reads YAML 1.1.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (d *decoder) value(node *yaml.Node, depth int) (any, *Error) {
	if depth > maxDepth {
		return nil, tooDeep(node.Line)
	}
	if d.aliasDepth > 0 {
		d.aliasedValues++
		d.aliasedBytes += len(node.Value)
		if d.aliasedValues > maxAliasedValues || d.aliasedBytes > maxAliasedBytes {
			return nil, &Error{code.LimitExceeded, node.Line, fmt.Sprintf(
				"aliases expand to more than %d values or %d MiB; write the values out or split the file",
				maxAliasedValues, maxAliasedBytes>>20)}
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		d.aliasDepth++
		defer func() { d.aliasDepth-- }()
		return d.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return d.mapping(node, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err *Error
			if items[i], err = d.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return scalar(node)
}

func (d *decoder) mapping(node *yaml.Node, depth int) (any, *Error) {
	object := make(tree.Map, len(node.Content)/2)
	var merged []any
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			message := "this is an unrendered Helm or Jinja template; " + renderInCI
			return nil, &Error{code.UnrenderedTemplate, key.Line, message}
		}
		if key.Tag == "!!binary" { // Other parsers decode it, and would see another key than this one does.
			return nil, &Error{code.InvalidYAML, key.Line, "the key has a YAML tag; remove it"}
		}
		if key.Style == 0 && strings.HasPrefix(key.Value, "\u00a0") {
			return nil, noBreakSpaces(key.Line)
		}
		if _, repeated := object[key.Value]; repeated && !d.lastKeyWins {
			return nil, &Error{code.InvalidYAML, key.Line,
				"the key on this line is already set; remove one, or separate two objects with ---"}
		}
		value, err := d.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if list, isList := value.([]any); key.Tag == "!!merge" && isList {
			merged = append(merged, list...)
		} else if key.Tag == "!!merge" {
			merged = append(merged, value)
		} else {
			object[unique.Make(key.Value).Value()] = value
		}
	}
	for _, defaults := range merged {
		for key, value := range tree.Object(defaults) {
			if _, set := object[key]; !set {
				object[key] = value
			}
		}
	}
	for key, value := range object {
		if value == nil {
			delete(object, key)
		}
	}
	return object, nil
}

func scalar(node *yaml.Node) (any, *Error) {
	switch node.ShortTag() {
	case "!!str", "!!timestamp", "!!merge":
		if truth, isBoolean := oldBooleans[node.Value]; isBoolean && node.Style == 0 {
			return truth, nil
		}
		return node.Value, nil
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
		var value any
		if node.Decode(&value) != nil {
			break
		}
		switch number := value.(type) {
		case int:
			return int64(number), nil
		case uint64:
			return float64(number), nil
		case float64:
			if math.IsNaN(number) || math.IsInf(number, 0) {
				return nil, &Error{code.InvalidYAML, node.Line, "JSON has no such number; quote the value"}
			}
			if number == math.Trunc(number) && math.Abs(number) < 1<<53 {
				return int64(number), nil
			}
		}
		return value, nil
	}
	return nil, &Error{code.InvalidYAML, node.Line,
		"the value has a YAML tag that does not fit it; quote a value that starts with !"}
}
