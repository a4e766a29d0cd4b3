package source_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func asUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestEverySpellingReadsLikeACleanFile(t *testing.T) {
	script := configMap("a", "|\n    é/😀\n    two")
	clean := script + "---\n" + pool("web")
	want := contents(readFiles(t, files{"clusters/a/a.yaml": clean}))
	wantEqual(t, "value", "é/😀\ntwo\n", tree.String(want["ConfigMap/clusters/a"], "data", "key"))
	items := tree.JSON([]any{want["ConfigMap/clusters/a"], want["NodePool/clusters/web"]})
	list := `{"apiVersion": "v1", "kind": "List", "items": ` + items + "}"

	for name, text := range map[string]string{
		"clean.yml":         clean,
		"capitals.YAML":     clean,
		"crlf.yaml":         strings.ReplaceAll(clean, "\n", "\r\n"),
		"bom.yaml":          "\ufeff" + clean,
		"concatenated.yaml": "\ufeff" + script + "---\n\ufeff" + pool("web"),
		"utf16le.yaml":      asUTF16(binary.LittleEndian, "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n")),
		"utf16be.yaml":      asUTF16(binary.BigEndian, "\ufeff"+clean),
		"utf16-no-bom.yaml": asUTF16(binary.LittleEndian, clean),
		"list.json":         list,
		"escapes.json":      strings.NewReplacer("é/😀", `\u00e9\/\ud83d\ude00`, ",", ",\n\t").Replace(list),
		"array.json":        items,
		"list.yaml":         "apiVersion: v1\nkind: List\nitems: " + items,
		"noise.yaml":        "---\n# größer\n---\n" + pool("web") + "...\n---\n\n--- # next\n" + script + "---\n",
		"anchors.yaml":      script + "---\n" + strings.Replace(pool("web"), "  replicas: 2", "  <<: [&a {replicas: 2, clusterName: other}, *a]", 1),
		"exported.yaml": strings.ReplaceAll(clean, "metadata:\n", "status: {ready: true}\nmetadata:\n  uid: u\n  creationTimestamp: null\n  labels: {}\n"+
			"  annotations: {kubectl.kubernetes.io/last-applied-configuration: x}\n"),
	} {
		t.Run(name, func(t *testing.T) {
			plain := readFiles(t, files{
				"clusters/moved/" + name: text, "clusters/moved/empty.yaml": "", "clusters/moved/comment.yaml": "# Soon.\n",
			})
			wantObjects(t, plain, "a", "web")
			wantEqual(t, "plain", want, contents(plain))
			if name == "array.json" || name == "escapes.json" {
				return // kustomize itself refuses these.
			}
			built := readFiles(t, files{
				"clusters/a/" + name: text, "clusters/a/kustomization.yaml": "\ufeffresources:\r\n- " + name + "\r\n",
			})
			wantObjects(t, built, "a", "web")
			wantEqual(t, "through kustomize", want, contents(built))
		})
	}
}

// aliasBomb expands to 10⁹ values.
func aliasBomb() string {
	text := "a0: &a0 [x]\n"
	for i := 1; i < 10; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return text
}

func TestBadManifestsNameTheCause(t *testing.T) {
	edit := func(text, old, replacement string) string { return strings.Replace(text, old, replacement, 1) }
	web, pull := pool("web"), secret("pull", password)
	for _, c := range []struct{ name, text, code, place, says string }{
		{"tab", edit(web, "  replicas", "\treplicas"), code.InvalidYAML, ":8", "tab"},
		{"Helm value", edit(web, "2", "{{ .Values.replicas }}"), code.UnrenderedTemplate, ":8", "render the file in CI"},
		{"Helm block", "{{- if .Values.on }}\n" + web + "{{- end }}\n", code.UnrenderedTemplate, ":1", "Helm"},
		{"quoted Helm", configMap("a", `"x-{{ .Values.a }}"`), code.UnrenderedTemplate, ":7", "unrendered"},
		{"variable", edit(web, "prod", "${CLUSTER}"), code.UnrenderedTemplate, ":7", "spec.clusterName"},
		{"variable name", pool("${NAME}"), code.UnrenderedTemplate, ":4", "metadata.name"},
		{"changeme", secret("pull", "<changeme>"), code.UnrenderedTemplate, ":7", "placeholder"},
		{"error beside a template in a block", configMap("a", "|\n    {{ .a }}\n    \tx") + "b: c: d\n",
			code.InvalidYAML, ":10", "does not parse"},
		{"conflict", edit(web, "  replicas: 2\n", "<<<<<<< HEAD\n  replicas: 2\n=======\n  replicas: 3\n>>>>>>> b\n"),
			code.InvalidYAML, ":8", "merge conflict"},
		{"pasted from Markdown", "```yaml\n" + web + "```\n", code.InvalidYAML, ":1", "Markdown"},
		{"no-break space", edit(web, "kind: ", "kind:\u00a0"), code.InvalidYAML, ":2", "no-break"},
		{"comment in JSON", "{\n  // The pool.\n  \"a\": 1,\n  \"b\": 2\n}", code.InvalidYAML, ":2", "comments"},
		{"indentation", edit(web, "  replicas", " replicas"), code.InvalidYAML, ":8", "indentation"},
		{"full-width kind", edit(web, "NodePool", "ＮｏｄｅＰｏｏｌ"), code.InvalidObject, ":2", "plain letters"},
		{"colour code in a name", pool(`"\e[32mweb"`), code.InvalidObject, ":4", "control character"},
		{"Latin-1", "# gr\xf6\xdfer\n" + web, code.InvalidYAML, ":1", "UTF-8"},
		{"separator left out", web + web, code.InvalidYAML, ":9", "---"},
		{"values file", "replicas: 3\n", code.NotAManifest, ":1", "exclude"},
		{"no name", edit(web, "  name: web\n", ""), code.InvalidObject, ":3", "no name"},
		{"no namespace", edit(web, "  namespace: clusters\n", ""), code.InvalidObject, ":3", "namespace"},
		{"skeleton", pool("CLUSTER_NAME"), code.InvalidObject, ":4", "lower-case"},
		{"old version", edit(web, "v1beta1", "v1alpha1"), code.UnservedVersion, ":1", "v1beta1"},
		{"core group spelt out", edit(pull, "v1", "core/v1"), code.UnservedVersion, ":1", "write v1"},
		{"misspelt pool", edit(web, "NodePool", "Nodepools"), code.InvalidObject, ":2", `"NodePool"`},
		{"misspelt Secret", edit(pull, "Secret", "secret"), code.InvalidObject, ":2", `"Secret"`},
		{"List without items", "apiVersion: v1\nkind: List\nitem: []\n", code.InvalidObject, ":1", "items"},
		{"numeric label", edit(web, "spec:", "  labels: {a: 1}\nspec:"), code.InvalidObject, ":6", "quotes"},
		{"secret as an alias", secret("pull", "*"+password), code.InvalidYAML, "", "quote"},
		{"secret as a tag", secret("pull", "!"+password), code.InvalidYAML, ":7", "quote"},
		{"secret as a number", secret("pull", "!!int "+password), code.InvalidYAML, ":7", "tag"},
		{"secret as a map", secret("pull", "{a: "+password+"}"), code.InvalidField, ":7", "not a string"},
		{"secret as a key", pull + password + ": x\n", code.UnknownField, ":8", "indent"},
		{"secret as an invalid key", pull + "  " + password + "=: x\n", code.InvalidField, ":8", "key"},
		{"secret not encoded", edit(pull, "stringData", "data"), code.InvalidField, ":7", "base64"},
		{"pull secret is no JSON", edit(pull, "key:", ".dockerconfigjson:") + "type: kubernetes.io/dockerconfigjson\n",
			code.InvalidContent, ":7", "JSON"},
		{"pull secret under another key", pull + "type: kubernetes.io/dockerconfigjson\n",
			code.MissingKey, "", ".dockerconfigjson"},
		{"duplicate", web + "---\n" + web, code.DuplicateObject, ":13", "clusters/a.yaml:1"},
		{"file size", strings.Repeat("#", 32<<20+1), code.LimitExceeded, "", "32 MiB"},
		{"values", "[" + strings.Repeat("a,", 3<<20) + "]", code.LimitExceeded, "", "values"},
		{"data size", secret("pull", strings.Repeat("a", 1<<20+1)), code.LimitExceeded, "", "1 MiB"},
		{"nesting", strings.Repeat("[", 200) + strings.Repeat("]", 200), code.LimitExceeded, ":1", "nested"},
		{"nesting beyond the parser's limit", strings.Repeat("[", 100_000), code.LimitExceeded, ":1", "nested"},
		{"aliases", aliasBomb(), code.LimitExceeded, "", "aliases"},
		{"alias of itself", "&a [*a]", code.LimitExceeded, ":1", "nested"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantProblem(t, readFiles(t, files{"clusters/a.yaml": c.text}), c.code, "clusters/a.yaml"+c.place, c.says)
		})
	}
}

func TestSmallCommitWithBillionsOfEntriesIsRefused(t *testing.T) {
	for name, text := range map[string]string{
		"as a root":      profileHead + "roots: [bomb]\n",
		"as a pattern":   profileHead + "roots: ['bomb/*/*/*/*/*/*/*/*']\n",
		"as CRD sources": profileHead + "roots: [none/*]\ncrds: {platforms: [AWS], source: {path: bomb}}\n",
	} {
		t.Run(name, func(t *testing.T) {
			repo := newRepo(t, files{source.ProfileFile: text})
			base := repo.Commit("first")
			bomb := pipeToGit(t, repo.Dir, "", "mktree")
			for range 9 {
				var listing string
				for i := range 10 {
					listing += fmt.Sprintf("040000 tree %s\t%d\n", bomb, i)
				}
				bomb = pipeToGit(t, repo.Dir, listing, "mktree")
			}
			top := pipeToGit(t, repo.Dir, repo.Git("ls-tree", base)+"\n040000 tree "+bomb+"\tbomb\n", "mktree")
			bombCommit := repo.Git("commit-tree", "-p", base, "-m", "bomb", top)
			snapshot, err := open(t, source.Options{Location: repo.Dir}).Merge(t.Context(), base, bombCommit)
			if err == nil {
				err = snapshot.Problems.Sorted()[0]
			}
			wantError(t, err, "exceed 64 MiB")
		})
	}
}

func TestWhatOnlyLooksLikeATemplate(t *testing.T) {
	snapshot := readFiles(t, files{"clusters/a.yaml": configMap("script", "echo ${HOME} <b>") + `---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {name: prod, namespace: clusters}
spec:
  release: {image: "mirror.example.com:5000/okd/release:4.20.0-0.okd-scos-2025-10-01"}
  sshKey: {name: ""}
  configuration:
    oauth:
      identityProviders:
      - requestHeader: {loginURL: "https://sso.example.com/login?then=${url}", challengeURL: "https://sso.example.com/?${query}"}
---
apiVersion: external-secrets.io/v1beta1
kind: ExternalSecret
metadata: {name: vault, namespace: clusters}
spec:
  target: {name: pull, template: {data: {key: "{{ .token | toString }}"}}}
`})
	wantObjects(t, snapshot, "prod", "script", "vault")
}

func TestSecretsAreNormalized(t *testing.T) {
	snapshot := readFiles(t, files{"clusters/a.yaml": secret("a", "new") + "data:\n  key: " + encode("old") + "\n  wrapped: |\n    aGVs\n    bG8=\n"})
	object := find(t, snapshot, "Secret", "a")
	wantEqual(t, "data", tree.Map{"key": encode("new"), "wrapped": encode("hello")}, object.Content["data"])
	wantEqual(t, "stringData", nil, object.Content["stringData"])
	wantEqual(t, "lines", []int{7, 10}, []int{object.Locate("data[key]"), object.Locate("data[wrapped]")})
}

func TestRootsAndExclusionsDecideWhatIsRead(t *testing.T) {
	wantObjects(t, readFiles(t, files{
		source.ProfileFile:         profileHead + "roots: [clusters/*, ./clusters/a/deep/, one.yaml]\nexclude: ['**/values.yaml', clusters/old/]\n",
		"clusters/a/deep/a.yaml":   configMap("a", "x"),
		"one.yaml":                 configMap("one", "x"),
		"skeleton/a.yaml":          pool("CLUSTER_NAME"),
		"clusters/old/a.yaml":      configMap("a", "x"),
		"clusters/a/values.yaml":   "replicas: 3",
		"clusters/a/a.yaml.sample": "[", "clusters/a/install.sh": "[",
		"clusters/a/.hidden/a.yaml": "[", "clusters/README.md": "[",
	}), "a", "one")

	wantProblem(t, readFiles(t, files{source.ProfileFile: profileHead + "roots: [clustres]\n"}),
		code.RootNotFound, "clustres")
	wantProblem(t, readFiles(t, files{"clusters/a/deep/kustomization.yaml": "resources: []\n", "clusters/a/deep/patch.yaml": pool("web")}),
		code.NestedKustomization, "list clusters/a/deep in roots")
}

func TestOtherKindsAreNeverDroppedSilently(t *testing.T) {
	const managed = "{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: prod}}"
	for kind, want := range map[string]bool{
		"Role": false, "ManagedCluster.example.com": false, "ManagedCluster": true,
		"ManagedCluster.cluster.open-cluster-management.io": true, "cluster.open-cluster-management.io/v1/ManagedCluster": true,
	} {
		snapshot := readFiles(t, files{source.ProfileFile: profile + "extraKinds: [" + kind + "]\n", "clusters/a.yaml": managed})
		if want {
			wantObjects(t, snapshot, "prod")
		} else if len(snapshot.Objects) > 0 || len(snapshot.Problems) != 1 || snapshot.Problems[0].Severity != fleet.Warning {
			t.Errorf("%s: want one warning, got %v", kind, snapshot.Problems)
		}
	}
}
