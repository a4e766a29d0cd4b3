package source

import (
	"cmp"
	"regexp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// memberAsText matches a HostedCluster or NodePool in a field that holds YAML, as an ACM Policy's may.
var memberAsText = regexp.MustCompile(`(?s)apiVersion: *"?hypershift\.openshift\.io/.*?\bkind: *"?(HostedCluster|NodePool)\b`)

// noteWrapped remembers it if an object of another kind has a HostedCluster or NodePool inside.
func (u *unit) noteWrapped(object *fleet.Object) {
	if _, isBuiltIn := builtInKinds[object.ID.Kind]; isBuiltIn || object.ID.Kind == "CustomResourceDefinition" {
		return
	}
	if kind := wrappedKind(object.Content); kind != "" {
		if u.wrapped == nil {
			u.wrapped = map[*fleet.Object]string{}
		}
		u.wrapped[object] = kind
	}
}

func wrappedKind(node any) (kind string) {
	switch node := node.(type) {
	case string:
		if match := memberAsText.FindStringSubmatch(node); match != nil {
			return match[1]
		}
	case []any:
		for _, item := range node {
			kind = cmp.Or(kind, wrappedKind(item))
		}
	case tree.Map:
		// A mere reference to one has no spec.
		if id := fleet.NewObject(node).ID; (id.IsCluster() || id.IsPool()) && node["spec"] != nil {
			return id.Kind
		}
		for _, key := range tree.Keys(node) {
			kind = cmp.Or(kind, wrappedKind(node[key]))
		}
	}
	return kind
}
