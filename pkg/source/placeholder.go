package source

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

var (
	helmExpression = regexp.MustCompile(`\{\{-?\s*(\.Values\b|\.Release\.|\.Chart\.|include ")`)
	placeholder    = regexp.MustCompile(`\$\{[A-Za-z_][^}\s]*\}|\{\{.*\}\}|<[A-Za-z][\w -]*>`)
	// oauthVariables removes what a RequestHeader identity provider fills in for itself.
	oauthVariables = strings.NewReplacer("${url}", "", "${query}", "")
)

// findPlaceholders finds values that a person or a tool forgot to fill in. The data of a Secret or
// ConfigMap may be a script or a template in its own right, so there only a whole value counts.
func findPlaceholders(object *fleet.Object) fleet.Problems {
	var found fleet.Problems
	var path tree.Path
	var visit func(node any)
	visit = func(node any) {
		switch node := node.(type) {
		case tree.Map:
			for key, value := range node {
				path = append(path, key)
				visit(value)
				path = path[:len(path)-1]
			}
		case []any:
			for i, item := range node {
				parent := path
				path = path.Item(i)
				visit(item)
				path = parent
			}
		case string:
			if !strings.ContainsAny(node, "{<") {
				return
			}
			if key := path[len(path)-1]; key == "loginURL" || key == "challengeURL" {
				node = oauthVariables.Replace(node)
			}
			match := placeholder.FindString(node)
			inFleetSpec := path[0] == "spec" && object.Cluster() != fleet.ID{}
			inNameOrLabel := path[0] == "metadata" && (len(path) == 2 || path[1] == "labels")
			inData := object.ID.IsSource() && path[0] != "metadata"
			isWholeValue := inData && match == strings.TrimSpace(node)
			if match != "" && (inFleetSpec || inNameOrLabel || isWholeValue || helmExpression.MatchString(node)) {
				shown := path
				if inData {
					shown = path[:min(len(path), 2)]
				}
				found = append(found, object.Problem(fleet.Error, code.UnrenderedTemplate, shown.String(),
					"the value is an unrendered template or placeholder; "+
						"fill it in, or render the file in CI and commit the result"))
			}
		}
	}
	visit(object.Content)
	if len(found) > 1 {
		return found.Sorted()
	}
	return found
}

// excuseTemplates takes back what was said of the sources that an ExternalSecret reads as templates.
func excuseTemplates(snapshot *fleet.Snapshot) {
	isInData := func(p fleet.Problem) bool {
		return p.Code == code.UnrenderedTemplate && !strings.HasPrefix(p.Path, "metadata")
	}
	if !slices.ContainsFunc(snapshot.Problems, isInData) {
		return
	}
	templates := map[string]bool{}
	for _, object := range snapshot.Objects {
		for _, id := range object.Templates() {
			templates[id.String()] = snapshot.Objects[id] != nil
		}
	}
	snapshot.Problems = slices.DeleteFunc(snapshot.Problems, func(p fleet.Problem) bool { return isInData(p) && templates[p.Object] })
}
