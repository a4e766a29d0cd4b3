package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/suggest"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// serverMetadata are the keys of metadata that the API server and controllers set.
var serverMetadata = []string{
	"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink",
	"ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// withoutServerFields drops what an export from a cluster carries along.
func withoutServerFields(content tree.Map) tree.Map {
	content = tree.With(tree.With(content, nil, "status"), nil, "sops")
	for _, key := range serverMetadata {
		content = tree.With(content, nil, "metadata", key)
	}
	if content["kind"] == "Namespace" {
		content = tree.With(tree.With(content, nil, "spec"), nil, "metadata", "namespace")
	}
	content = tree.Without(content, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	for _, key := range []string{"labels", "annotations"} {
		if members, isMap := tree.Get(content, "metadata", key).(tree.Map); isMap && len(members) == 0 {
			content = tree.With(content, nil, "metadata", key)
		}
	}
	return content
}

// misspeltKind returns the kind that was probably meant. Skipped as another kind, the object would read as deleted.
func misspeltKind(id fleet.ID) string {
	for kind, group := range builtInKinds {
		if group == id.Group && levenshtein.ComputeDistance(strings.ToLower(id.Kind), strings.ToLower(kind)) <= 2 {
			return kind
		}
	}
	return ""
}

func checkMetadata(object *fleet.Object) fleet.Problems {
	var faults fleet.Problems
	fault := func(problem, path, format string, arguments ...any) {
		faults = append(faults, object.Problem(fleet.Error, problem, path, fmt.Sprintf(format, arguments...)))
	}
	id := object.ID
	group, builtIn := builtInKinds[id.Kind]
	apiVersion := tree.String(object.Content, "apiVersion")
	switch {
	case !builtIn && misspeltKind(id) != "":
		fault(code.InvalidObject, "kind", "unknown kind; did you mean %q?", misspeltKind(id))
	case group == hypershift.Group && apiVersion != hypershift.APIVersion:
		fault(code.UnservedVersion, "apiVersion",
			"HyperShift does not serve %s; convert the manifest to %s", apiVersion, hypershift.APIVersion)
	case builtIn && group == "" && !strings.Contains(id.Group, ".") && apiVersion != "v1":
		fault(code.UnservedVersion, "apiVersion", "Kubernetes does not serve %s; write v1", apiVersion)
	}
	if !builtIn || group != id.Group {
		return faults
	}

	if len(validation.IsDNS1123Subdomain(id.Name)) > 0 {
		fault(code.InvalidObject, "metadata.name",
			"the name is not valid; use lower-case letters, digits, dots and dashes")
	}
	if id.Kind != "Namespace" && len(validation.IsDNS1123Label(id.Namespace)) > 0 {
		fault(code.InvalidObject, "metadata.namespace",
			"the namespace is missing or not valid; set it here, in a kustomization, or as namespace in the profile")
	}
	known := []string{"name", "namespace", "labels", "annotations", "generateName"}
	metadata := tree.Object(object.Content, "metadata")
	for _, key := range tree.Keys(metadata) {
		if !slices.Contains(known, key) {
			fault(code.UnknownField, "metadata."+key, "unknown field %q; %s", key, suggest.Remedy(key, known))
		}
	}
	for _, section := range []string{"labels", "annotations"} {
		if metadata[section] != nil && tree.Object(metadata, section) == nil {
			fault(code.InvalidObject, "metadata."+section, "this must be a map; write keys and values")
		}
		for key, value := range tree.Object(metadata, section) {
			text, isString := value.(string)
			path := tree.Path{"metadata", section, key}.String()
			switch {
			case !isString:
				fault(code.InvalidObject, path, "the value is not a string; put it in quotes")
			case len(validation.IsQualifiedName(strings.ToLower(key))) > 0:
				fault(code.InvalidObject, path,
					"the key is not valid; write name or example.com/name, the name of at most 63 characters")
			case section == "labels" && len(validation.IsValidLabelValue(text)) > 0:
				fault(code.InvalidObject, path,
					"the value is not valid; use at most 63 letters, digits, dots, dashes and underscores")
			}
		}
	}
	return faults
}
