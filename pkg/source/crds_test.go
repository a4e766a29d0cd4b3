package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func crd(name string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
# A comment at the margin.
  scope: Namespaced
metadata:
  name: %s
  annotations: {release.openshift.io/feature-set: "Default,OKD"}
status: {storedVersions: []}
`, name)
}

func withCRDs(from string) string {
	return profile + "crds: {platforms: [aws], source: " + from + "}\n"
}

func wantCRDs(t *testing.T, snapshot *fleet.Snapshot, names ...string) {
	t.Helper()
	var got []string
	for _, crd := range snapshot.CRDs {
		content, err := crd.Decode()
		check(t, err)
		wantEqual(t, "spec", tree.Map{"group": "example.com", "scope": "Namespaced"}, content["spec"])
		wantEqual(t, "status", nil, content["status"])
		wantEqual(t, "feature sets", []string{"Default", "OKD"}, crd.FeatureSets)
		got = append(got, crd.Name)
	}
	wantEqual(t, "CRDs", names, got)
	wantEqual(t, "errors", 0, snapshot.Problems.Errors())
}

func TestCRDSourcesInTheRepository(t *testing.T) {
	item := func(text string) string { return "- " + strings.ReplaceAll(text, "\n", "\n  ") + "\n" }
	render := secret("operator", password) + "---\n" + crd("a") + "--- # next\n" +
		configMap("c", "CustomResourceDefinition") + "---\n" + crd("b")
	for name, content := range map[string]files{
		"render output": {"clusters/crds": render},
		"with CRLF":     {"clusters/crds": "\ufeff" + strings.ReplaceAll(render, "\n", "\r\n")},
		"List":          {"clusters/crds/all.yaml": "apiVersion: v1\nkind: List\nitems:\n" + item(crd("a")) + item(pool("web")) + item(crd("b"))},
		"Template":      {"clusters/crds/all.yaml": "apiVersion: template.openshift.io/v1\nkind: Template\nobjects:\n" + item(crd("a")) + item(crd("b"))},
		"raw files":     {"clusters/crds/a.yaml": "---\n" + crd("a"), "clusters/crds/aws/b.yml": crd("b"), "clusters/crds/LICENSE": crd("c")},
	} {
		t.Run(name, func(t *testing.T) {
			content[source.ProfileFile] = withCRDs("{path: clusters/crds}")
			content["clusters/a.yaml"] = configMap("a", "x")
			snapshot := readFiles(t, content)
			wantObjects(t, snapshot, "a")
			wantCRDs(t, snapshot, "a", "b")
		})
	}
	for text, says := range map[string]string{pool("web"): "holds no CRD", "\t" + crd("a"): "crds.yaml: "} {
		wantProblem(t, readFiles(t, files{
			source.ProfileFile: withCRDs("{path: crds.yaml}"), "crds.yaml": text, "clusters/a.yaml": pool("web"),
		}), code.CRDSourceInvalid, says)
	}
}

func TestCRDsFromAPinnedRef(t *testing.T) {
	upstream := newServed(t)
	upstream.Write("api/a.yaml", crd("a"))
	pinned := upstream.push("first")
	upstream.Git("tag", "-am", "release", "v1")
	upstream.Write("api/b.yaml", crd("b"))
	upstream.push("second")
	upstream.Git("push", "-q", "--tags", upstream.GitServer.Dir)

	repo := newRepo(t, files{"clusters/a.yaml": pool("web")})
	options := upstream.ssh(t)
	options.Location = repo.Dir
	readAt := func(ref string) *fleet.Snapshot {
		repo.Write(source.ProfileFile, withCRDs(fmt.Sprintf("{git: {url: %q, ref: %q, path: api}}", upstream.SSHURL, ref)))
		return read(t, open(t, options), repo.Commit(ref))
	}
	wantProblem(t, readAt("v2"), code.CRDSourceInvalid, `no branch or tag "v2"`)
	wantProblem(t, readAt("main"), code.CRDSourceInvalid, "pin a tag or a commit")
	for _, down := range []bool{false, true} {
		upstream.SetDown(down)
		wantCRDs(t, readAt("v1"), "a")
		wantCRDs(t, readAt(pinned), "a")
	}
}

func TestTokenStaysWithItsServer(t *testing.T) {
	s, other := newServed(t), newServed(t)
	other.Token = s.Token
	other.Write("a.yaml", crd("a"))
	s.Write(source.ProfileFile, withCRDs(fmt.Sprintf("{git: {url: %q, ref: %q}}", other.HTTPSURL, other.push("crds"))))
	s.push("a")
	wantProblem(t, read(t, open(t, s.https(t)), "main"), code.CRDSourceInvalid, "refused the credentials")
}

func TestReadCRDsOfHyperShift(t *testing.T) {
	directory, err := testenv.CRDs()
	check(t, err)
	crds, err := source.ReadCRDs(directory)
	check(t, err)
	for _, crd := range crds {
		if crd.Name == "nodepools.hypershift.openshift.io" && crd.In("Default") {
			content, err := crd.Decode()
			check(t, err)
			wantEqual(t, "kind", "NodePool", tree.String(content, "spec", "names", "kind"))
			return
		}
	}
	t.Error("the NodePool CRD is missing")
}
