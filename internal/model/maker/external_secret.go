package maker

import (
	"cmp"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// externalSecretDefaults are those of the CRD, by the field's name.
var externalSecretDefaults = map[string]any{
	"conversionStrategy": "Default", "decodingStrategy": "None", "valuesDecodingStrategy": "None",
	"metadataPolicy": "None", "nullBytePolicy": "Ignore", "kind": "SecretStore",
	"apiVersion": "generators.external-secrets.io/v1alpha1", "engineVersion": "v2", "mergePolicy": "Replace",
	"templateAs": "Values", "target": "Data", "priorityPolicy": "Strict", "conflictPolicy": "Error",
	"strategy": "Extract", "creationPolicy": "Owner", "deletionPolicy": "Retain", "refreshInterval": "1h",
}

func (m *Maker) readExternalSecret(object tree.Map) {
	spec := tree.Object(withoutDefaults(respelled(tree.Object(object, "spec"), "refreshInterval"), externalSecretDefaults))
	target := tree.Object(spec, "target")
	policy := tree.String(target, "creationPolicy")
	m.TargetKind = cmp.Or(tree.String(target, "manifest", "kind"), hypershift.Secret)
	if policy == "None" || m.TargetKind != hypershift.Secret && m.TargetKind != hypershift.ConfigMap {
		return
	}
	m.Target, m.TargetPath = cmp.Or(tree.String(target, "name"), m.Name), "spec.target.name"
	m.Creates, m.keepsOtherKeys = policy != "Merge", policy == "Merge" || policy == "CreateOrMerge"

	generates := slices.ContainsFunc(tree.List(spec, "dataFrom"), func(from any) bool {
		return tree.Get(from, "sourceRef", "generatorRef") != nil
	})
	annotations := tree.Object(object, "metadata", "annotations")
	// The annotations are how people ask for the store's newest value.
	shared := []any{spec["secretStoreRef"], spec["dataFrom"], annotations["force-sync"], annotations["external-secrets.io/force-sync"]}
	if generates {
		shared = append(shared, m.Name) // Another ExternalSecret would generate another value.
	}
	m.addFetchedKeys(spec, shared)
	for _, from := range tree.List(target, "template", "templateFrom") {
		if name := tree.String(from, "configMap", "name"); name != "" {
			m.Templates = append(m.Templates, Template{hypershift.ConfigMap, name})
		}
		if name := tree.String(from, "secret", "name"); name != "" {
			m.Templates = append(m.Templates, Template{hypershift.Secret, name})
		}
	}

	m.FetchesOnce = !refreshesByItself(spec) || target["immutable"] == true
	m.Regenerates = generates && !m.FetchesOnce
	if m.Regenerates || spec["refreshPolicy"] == "OnChange" {
		m.wholeText = tree.JSON([]any{spec, tree.Get(object, "metadata", "labels"), tree.Compact(annotations)})
	}
}

// refreshesByItself reports whether the controller ever fetches again what it has fetched once.
func refreshesByItself(spec tree.Map) bool {
	switch spec["refreshPolicy"] {
	case "CreatedOnce":
		return false
	case "OnChange":
		return true
	}
	return !SameDuration(spec["refreshInterval"], "0")
}

// addFetchedKeys gives each key of an ExternalSecret's target its recipe. shared is what bears on all of them.
func (m *Maker) addFetchedKeys(spec tree.Map, shared []any) {
	template := tree.Object(spec, "target", "template")
	templated := tree.Object(template, "data")
	hasTemplates := len(templated) > 0 || template["templateFrom"] != nil
	if !hasTemplates || template["mergePolicy"] == "Merge" {
		if spec["dataFrom"] != nil {
			m.recipes[hypershift.AnyKey] = tree.JSON(shared)
		}
		for _, entry := range tree.List(spec, "data") {
			m.recipes[tree.String(entry, "secretKey")] = tree.JSON([]any{shared, entry})
		}
	}

	// A template may read any value that was fetched.
	everything := tree.JSON([]any{shared, spec["data"], template["templateFrom"]})
	if template["templateFrom"] != nil {
		m.recipes[hypershift.AnyKey] = everything
		for key := range m.recipes {
			m.recipes[key] = everything
		}
	}
	for key, text := range templated {
		m.recipes[key] = everything + tree.JSON(text)
	}
}
