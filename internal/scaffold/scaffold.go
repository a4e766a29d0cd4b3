// Package scaffold proposes a profile for a repository that has none.
//
// It only proposes: a skeleton builds as cleanly as a real cluster,
// so a person must read the roots before they are used.
package scaffold

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// Profile returns the text of a profile for the manifests below a directory.
// If roots are given, it looks at those alone.
func Profile(ctx context.Context, directory string, given []string) (string, error) {
	files := os.DirFS(directory)
	kustomized, included, err := findKustomizations(files)
	if err != nil {
		return "", fmt.Errorf("%w; run gitsync init in a checkout", err)
	}
	var roots []string
	platforms, excluded, otherKinds := map[string]bool{}, map[string]bool{}, map[string]bool{}
	if given == nil {
		given = candidates(files, ".", kustomized, included)
	}
	for _, candidate := range given {
		repository, err := source.Open(source.Options{Location: directory, Roots: []string{candidate}})
		if err != nil {
			return "", err
		}
		snapshot, err := repository.WorkingTree(ctx)
		repository.Close()
		if err != nil {
			return "", err
		}
		if len(snapshot.Objects) == 0 || isInstallation(snapshot) {
			continue
		}
		roots = append(roots, candidate)
		for id, object := range snapshot.Objects {
			platform, known := hypershift.CanonicalPlatform(hypershift.Platform(object.Content))
			if known && id.IsCluster() {
				platforms[platform] = true
			}
		}
		for _, problem := range snapshot.Problems {
			switch problem.Code {
			case code.NotAManifest:
				excluded[relative(files, problem.File)] = true
			case code.KindNotManaged:
				kind, _, _ := strings.Cut(problem.Object, "/")
				otherKinds[kind] = true
			}
		}
	}
	if len(roots) == 0 {
		roots = []string{"clusters/*"}
	}
	list := func(values []string) string {
		return strings.ReplaceAll(tree.JSON(append([]string{}, values...)), `","`, `", "`)
	}
	sorted := func(set map[string]bool) string { return list(slices.Sorted(maps.Keys(set))) }
	skipped := ""
	if len(otherKinds) > 0 {
		skipped = " # also found, and skipped unless listed: " + sorted(otherKinds)
	}
	return fmt.Sprintf(template, list(collapse(files, roots)), sorted(excluded), skipped, sorted(platforms)), nil
}

const template = `apiVersion: gitsync.hcp/v1
kind: Profile
# Everything in these roots is applied. Remove any that is a skeleton or an example.
roots: %s
exclude: %s
extraKinds: []%s
# operator: {version: "4.21"} # the release of your HyperShift operator, by whose rules offline plans go
crds:
  platforms: %s
  # source: {path: crds} # the output of hypershift install render; without it gitsync installs no CRDs
rollouts:
  approval: automatic # or: required
  maxConcurrentPools: 5
prune:
  allow: [] # a cluster or pool is deleted only if listed, as HostedCluster/clusters/prod
drift:
  schedule: "*/10 * * * *"
  action: correct # or: report
`

// findKustomizations returns the directories that have a kustomization, and the paths that cannot be roots:
// those that a kustomization includes, and Helm charts.
func findKustomizations(files fs.FS) (kustomized, included map[string]bool, err error) {
	kustomized, included = map[string]bool{}, map[string]bool{}
	err = fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && entry.Name()[0] == '.':
			return fs.SkipDir
		case entry.Name() == "Chart.yaml":
			included[path.Dir(file)] = true // A chart's templates are no manifests until Helm renders them.
			return nil
		case !slices.Contains(konfig.RecognizedKustomizationFileNames(), entry.Name()):
			return nil
		}
		kustomized[path.Dir(file)] = true
		text, err := fs.ReadFile(files, file)
		var parts struct{ Resources, Bases, Components []string }
		if err == nil && yaml.Unmarshal(yamldoc.Normalize(text), &parts) == nil {
			for _, part := range slices.Concat(parts.Resources, parts.Bases, parts.Components) {
				included[path.Join(path.Dir(file), part)] = true
			}
		}
		return err
	})
	return kustomized, included, err
}

// candidates lists the kustomizations that no other includes, and the largest trees that hold none.
func candidates(files fs.FS, directory string, kustomized, included map[string]bool) []string {
	switch {
	case included[directory]:
		return nil
	case kustomized[directory], directory != "." && !holdsAny(directory, kustomized) && !holdsAny(directory, included):
		return []string{directory}
	}
	var found []string
	entries, _ := fs.ReadDir(files, directory) // The walk has read it already.
	for _, entry := range entries {
		child := path.Join(directory, entry.Name())
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(child))
		switch {
		case entry.Name()[0] == '.':
		case entry.IsDir():
			found = append(found, candidates(files, child, kustomized, included)...)
		case isManifest && !included[child]:
			found = append(found, child)
		}
	}
	return found
}

// relative turns a path from the repository's top into one from the directory, which may lie deeper.
func relative(files fs.FS, file string) string {
	for {
		_, rest, deeper := strings.Cut(file, "/")
		if _, err := fs.Stat(files, file); err == nil || !deeper {
			return file
		}
		file = rest
	}
}

func holdsAny(directory string, paths map[string]bool) bool {
	for other := range paths {
		if strings.HasPrefix(other, directory+"/") {
			return true
		}
	}
	return false
}

// isInstallation reports whether a snapshot is an operator's own manifests: CRDs, and no cluster or pool.
func isInstallation(snapshot *fleet.Snapshot) bool {
	for id := range snapshot.Objects {
		if id.IsCluster() || id.IsPool() {
			return false
		}
	}
	isAboutCRD := func(p fleet.Problem) bool { return strings.HasPrefix(p.Object, "CustomResourceDefinition/") }
	return slices.ContainsFunc(snapshot.Problems, isAboutCRD)
}

// collapse writes parent/* where every entry of a directory is a root,
// so that a new cluster needs no edit of the profile.
func collapse(files fs.FS, roots []string) []string {
	var collapsed []string
	for _, root := range roots {
		parent := path.Dir(root)
		entries, _ := fs.ReadDir(files, parent)
		isLeftOut := func(entry fs.DirEntry) bool {
			isHidden := entry.Name()[0] == '.'
			isMarkdown := !entry.IsDir() && path.Ext(entry.Name()) == ".md"
			return !isHidden && !isMarkdown && !slices.Contains(roots, path.Join(parent, entry.Name()))
		}
		if parent != "." && !slices.ContainsFunc(entries, isLeftOut) {
			root = parent + "/*"
		}
		collapsed = append(collapsed, root)
	}
	return slices.Compact(collapsed)
}
