package scaffold

import (
	"cmp"
	"path"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// deployer is an object of Argo CD's or Flux's that names a path in the repository.
type deployer struct {
	name               string
	namespace, release string
	values             []string
	// changes names the field, if any, by which it alters what it deploys.
	changes string
}

func (s *survey) deployerOf(directory string) *deployer {
	if all := s.deployers[directory]; len(all) > 0 {
		return all[0]
	}
	return nil
}

// noteDeployer reports whether a document is a deployer.
func (s *survey) noteDeployer(document any) bool {
	group, _, _ := strings.Cut(tree.String(document, "apiVersion"), "/")
	kind, name := tree.String(document, "kind"), tree.String(document, "metadata", "name")
	spec, found := tree.Object(document, "spec"), deployer{name: kind + " " + name, release: name}
	switch group + "/" + kind {
	case "argoproj.io/Application":
		s.noteApplication(found, spec)
	case "argoproj.io/ApplicationSet":
		s.noteApplication(found, tree.Object(spec, "template", "spec"))
	case "kustomize.toolkit.fluxcd.io/Kustomization":
		found.namespace = tree.String(spec, "targetNamespace")
		found.changes = firstSet(spec, "patches", "postBuild", "images", "components", "namePrefix", "nameSuffix")
		s.add(cmp.Or(tree.String(spec, "path"), "."), found)
	case "helm.toolkit.fluxcd.io/HelmRelease":
		if target := tree.String(spec, "targetNamespace"); target != "" {
			found.release = target + "-" + name
		}
		found.release = cmp.Or(tree.String(spec, "releaseName"), found.release)
		found.namespace = cmp.Or(tree.String(spec, "targetNamespace"), tree.String(document, "metadata", "namespace"))
		found.changes = firstSet(spec, "values", "valuesFrom", "postRenderers")
		for _, file := range tree.Strings(spec, "chart", "spec", "valuesFiles") {
			found.values = append(found.values, s.local(file))
		}
		s.add(tree.String(spec, "chart", "spec", "chart"), found)
	default:
		return false
	}
	return true
}

func (s *survey) noteApplication(found deployer, spec tree.Map) {
	if namespace := tree.String(spec, "destination", "namespace"); !strings.Contains(namespace, "{{") {
		found.namespace = namespace
	}
	for _, origin := range append([]any{spec["source"]}, tree.List(spec, "sources")...) {
		next, directory := found, tree.String(origin, "path")
		next.release = cmp.Or(tree.String(origin, "helm", "releaseName"), found.release)
		next.changes = firstSet(origin, "helm.values", "helm.valuesObject", "helm.parameters", "plugin",
			"kustomize.patches", "kustomize.images", "kustomize.components", "kustomize.namePrefix", "kustomize.nameSuffix")
		for _, file := range tree.Strings(origin, "helm", "valueFiles") {
			if strings.HasPrefix(file, "$") { // It starts with the name of another source.
				_, file, _ = strings.Cut(file, "/")
			} else if !path.IsAbs(file) {
				file = path.Join(directory, file)
			}
			next.values = append(next.values, s.local(file))
		}
		s.add(directory, next)
	}
}

func (s *survey) add(directory string, found deployer) {
	if directory != "" {
		directory = s.local(directory)
		s.deployers[directory] = append(s.deployers[directory], &found)
	}
}

func firstSet(node any, fields ...string) string {
	for _, field := range fields {
		if value := tree.Compact(tree.Get(node, tree.ParsePath(field)...)); value != nil && value != "" {
			return field
		}
	}
	return ""
}
