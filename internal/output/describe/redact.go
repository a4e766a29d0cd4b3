package describe

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan/format"
)

// hidden stands in the place of a value or a key that is not shown.
const hidden = "(hidden)"

func describeField(d *draft.Draft, object *draft.Object, secrecy state.Secrecy, delta tree.Delta, effect format.Effect) format.Field {
	path := secrecy.Shown(delta.Path)
	if !secrecy.Known {
		path = withoutDroppedKey(path, object.Plain)
	}
	field := format.Field{Path: path.String(), Effect: effect}
	switch {
	case isSensitive(object.ID, delta, secrecy) || !slices.Equal(path, delta.Path):
		field.Sensitive = true
	case d.MayShow(object, delta.Path):
		field.Before, field.After = scrub(delta.Before), scrub(delta.After)
	default:
		field.Before, field.After = hidden, scrub(delta.After)
	}
	return field
}

// chosenKeys are the maps whose keys are the user's choice.
var chosenKeys = []string{"data", "binaryData", "annotations", "labels", "nodeSelector"}

// withoutDroppedKey cuts a path short of a key that only the live object has, and that may be a secret.
func withoutDroppedKey(path tree.Path, next tree.Map) tree.Path {
	for i := 1; i < len(path); i++ {
		if slices.Contains(chosenKeys, path[i-1]) && tree.Get(next, path[:i+1]...) == nil {
			return path[:i]
		}
	}
	return path
}

// secretKeys are where ExternalSecrets, SealedSecrets and other extra kinds keep values that may be secret.
var secretKeys = []string{"template", "encryptedData", "stringData", "password", "token"}

func isSensitive(id fleet.ID, delta tree.Delta, secrecy state.Secrecy) bool {
	path := delta.Path
	isLabel := path.Within(tree.Path{"metadata", "labels"})
	isExtraKind := !id.IsSource() && id.Group != hypershift.Group
	switch {
	case secrecy.Hides(path):
		return true
	case id.Kind == hypershift.Secret && !isLabel && path[0] != "type" && path[0] != "immutable":
		return true
	case isExtraKind && slices.ContainsFunc(path, func(key string) bool { return slices.Contains(secretKeys, key) }):
		return true
	}
	return path[0] == "binaryData" || strings.Contains(tree.JSON([]any{delta.Before, delta.After}), "PRIVATE KEY")
}

// scrub returns a value without the passwords in its URLs.
func scrub(value any) any {
	switch value := value.(type) {
	case string:
		return hypershift.WithoutPasswords(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = scrub(item)
		}
		return items
	case tree.Map:
		members := make(tree.Map, len(value))
		for key, member := range value {
			members[key] = scrub(member)
		}
		return members
	}
	return value
}

// Redacted returns an object's content as it may be shown: with "(hidden)" for each value that a plan would hide.
func Redacted(object *fleet.Object) map[string]any {
	secrecy := state.SecrecyOf(object)
	var hide func(node any, path tree.Path) any
	hide = func(node any, path tree.Path) any {
		namesIt := slices.Contains([]string{"apiVersion", "kind", "metadata.name", "metadata.namespace"}, path.String())
		if !namesIt && slices.Contains(object.SecretFields, path.String()) {
			return hidden
		}
		switch node := node.(type) {
		case tree.Map:
			members := tree.Map{}
			for key, member := range node {
				members[key] = hide(member, path.Child(key))
			}
			return members
		case []any:
			items := make([]any, len(node))
			for i, item := range node {
				items[i] = hide(item, path.Item(i))
			}
			return items
		}
		if !namesIt && isSensitive(object.ID, tree.Delta{Path: path, After: node}, secrecy) {
			return hidden
		}
		return scrub(node)
	}
	return tree.Object(hide(object.Content, nil))
}
