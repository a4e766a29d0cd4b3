package plan

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func describeField(id fleet.ID, delta tree.Delta, effect Effect, confidential bool) Field {
	field := Field{Path: delta.Path.String(), Effect: effect, Sensitive: isSensitive(id, delta, confidential)}
	if !field.Sensitive {
		field.Before, field.After = scrub(delta.Before), scrub(delta.After)
	}
	return field
}

// secretKeys are where ExternalSecrets, SealedSecrets and other extra kinds keep values that may be secret.
var secretKeys = []string{"template", "encryptedData", "stringData", "password", "token"}

func isSensitive(id fleet.ID, delta tree.Delta, confidential bool) bool {
	path := delta.Path
	isLabel := path.Within(tree.Path{"metadata", "labels"})
	isExtraKind := !id.IsSource() && id.Group != hypershift.Group
	switch {
	case confidential && !isLabel:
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
	var hide func(node any, path tree.Path) any
	hide = func(node any, path tree.Path) any {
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
		namesIt := path[0] == "apiVersion" || path[0] == "kind" || path[0] == "metadata" && len(path) == 2
		if !namesIt && isSensitive(object.ID, tree.Delta{Path: path, After: node}, object.Decrypted || object.Encrypted) {
			return "(hidden)"
		}
		return scrub(node)
	}
	return tree.Object(hide(object.Content, nil))
}
