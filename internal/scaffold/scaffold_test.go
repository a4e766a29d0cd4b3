package scaffold

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func cluster(name, platform string) string {
	return "{apiVersion: hypershift.openshift.io/v1beta1, kind: HostedCluster, " +
		"metadata: {name: " + name + ", namespace: clusters}, spec: {platform: {type: " + platform + "}}}"
}

func TestProposedProfileReadsTheRepositoryWithoutErrors(t *testing.T) {
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"
	for _, c := range []struct {
		name                      string
		files                     map[string]string
		given                     []string
		roots, exclude, platforms []string
		objects                   int
	}{
		{name: "empty", roots: []string{"clusters/*"}},
		{name: "plain", files: map[string]string{
			"clusters/a/a.yaml": cluster("a", "AWS"), "clusters/b/b.yml": cluster("b", "KubeVirt"),
			"clusters/b/values.yaml": "a: b",
			".github/ci.yaml":        "on: push", "mkdocs.yaml": "a: b", "docs/README.md": "",
			"crds/render.yaml": namespace + "\n---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}",
		}, roots: []string{"clusters"}, exclude: []string{"clusters/b/values.yaml"}, platforms: []string{"AWS", "KubeVirt"}, objects: 2},
		{name: "kustomize", files: map[string]string{
			"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": cluster("base", "AWS"),
			"shared/ns.yaml":                namespace,
			"clusters/a/kustomization.yaml": "\ufeffbases: [../../base]\nnameSuffix: -a", "clusters/README.md": "",
			"clusters/b/kustomization.yaml": "resources: [../../base, ../../shared/ns.yaml]\nnameSuffix: -b",
		}, roots: []string{"clusters/*"}, platforms: []string{"AWS"}, objects: 3},
		{name: "kustomization at the top", files: map[string]string{
			"kustomization.yaml": "resources: [a/a.yaml]", "a/a.yaml": cluster("a", "AWS"),
			"a/retired.yaml": cluster("b", "Azure"),
		}, roots: []string{"."}, platforms: []string{"AWS"}, objects: 1},
		{name: "mixed", files: map[string]string{
			"eu/built/kustomization.yaml": "resources: [a.yaml]", "eu/built/a.yaml": cluster("a", "AWS"),
			"eu/ns.yaml":          namespace,
			"us/plain/b.yaml":     cluster("b", "Agent"),
			"us/chart/Chart.yaml": "name: a", "us/chart/templates/a.yaml": "{{ .Values.a }}",
		}, roots: []string{"eu/*", "us/plain"}, platforms: []string{"AWS", "Agent"}, objects: 3},
		{name: "roots given", given: []string{"live/*"}, files: map[string]string{
			"live/a/a.yaml": cluster("a", "AWS"), "live/a/values.yaml": "a: b",
			"skeleton/a.yaml": cluster("a", "Azure"),
		}, roots: []string{"live/*"}, exclude: []string{"live/a/values.yaml"}, platforms: []string{"AWS"}, objects: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			directory, files := t.TempDir(), fstest.MapFS{}
			for name, text := range c.files {
				files[name] = &fstest.MapFile{Data: []byte(text)}
			}
			check(os.CopyFS(directory, files))
			text, err := Profile(t.Context(), directory, c.given)
			check(err)
			check(os.WriteFile(filepath.Join(directory, source.ProfileFile), []byte(text), 0o600))

			repository, err := source.Open(source.Options{Location: directory})
			check(err)
			defer repository.Close()
			snapshot, err := repository.WorkingTree(t.Context())
			check(err)
			got := [][]string{snapshot.Profile.Roots, snapshot.Profile.Exclude, snapshot.Profile.CRDs.Platforms}
			if diff := cmp.Diff([][]string{c.roots, c.exclude, c.platforms}, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("roots, exclude and platforms (-want +got):\n%s", diff)
			}
			if len(snapshot.Objects) != c.objects || snapshot.Problems.Errors() > 0 {
				t.Errorf("got %d objects and %v, want %d and no error",
					len(snapshot.Objects), snapshot.Problems, c.objects)
			}
		})
	}
}
