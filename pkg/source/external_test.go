package source_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

const (
	withExternal = profile + "external: [Secret/clusters/*-pull]\n"
	namesPull    = "apiVersion: hypershift.openshift.io/v1beta1\nkind: HostedCluster\n" +
		"metadata: {name: prod, namespace: clusters}\nspec: {pullSecret: {name: prod-pull}}\n"
	followsNames = "nameReference: [{kind: Secret, fieldSpecs: [{kind: HostedCluster, path: spec/pullSecret/name}]}]\n"
	generates    = "namespace: clusters\nconfigurations: [names.yaml]\nresources: [cluster.yaml]\n" +
		"secretGenerator: [{name: prod-pull, type: kubernetes.io/dockerconfigjson, files: [.dockerconfigjson=pull.json]}]\n"
)

func TestAStandInForAnExternalSourceIsLeftOut(t *testing.T) {
	for name, content := range map[string]files{
		"a placeholder":  {"clusters/a/pull.yaml": secret("prod-pull", "${PULL}")},
		"an empty value": {"clusters/a/pull.yaml": secret("prod-pull", "") + "type: kubernetes.io/dockerconfigjson\n"},
		"a sound value":  {"clusters/a/pull.yaml": secret("prod-pull", "changeme")},
		"an ignored resource": {
			".gitignore": "*.secret.yaml\n", kustomization: "resources: [cluster.yaml, a.secret.yaml]\n",
			"clusters/a/a.secret.yaml": secret("prod-pull", password),
		},
		"an ignored directory":    {"clusters/.gitignore": "private/\n", kustomization: "resources: [cluster.yaml, private/a.yaml]\n"},
		"a generator's input":     {kustomization: generates, "clusters/a/names.yaml": followsNames},
		"a generated placeholder": {kustomization: generates, "clusters/a/names.yaml": followsNames, "clusters/a/pull.json": "{}"},
	} {
		t.Run(name, func(t *testing.T) {
			content[source.ProfileFile], content["clusters/a/cluster.yaml"] = withExternal, namesPull
			snapshot := readFiles(t, content)
			wantObjects(t, snapshot, "prod")
			wantEqual(t, "the name", "prod-pull", tree.String(find(t, snapshot, "HostedCluster", "prod").Content, "spec", "pullSecret", "name"))
		})
	}
}

func TestExternalExcusesNoOtherFile(t *testing.T) {
	for name, test := range map[string]struct{ kustomization, says string }{
		"one that is not ignored": {"resources: [cluster.yaml, pool.yaml]\n", `"pool.yaml" is not in the repository`},
		"one that nothing needs":  {"resources: [a.secret.yaml]\n", "nothing shows that it holds an external source"},
		"a copy from a stand-in": {"resources: [cluster.yaml, pull.yaml]\nreplacements: [{source: {kind: Secret, fieldPath: metadata.name}, " +
			"targets: [{select: {kind: None}}]}, {source: {name: prod-pull, fieldPath: stringData}, targets: [{select: {kind: None}}]}]\n",
			"only a stand-in"},
		"another source's input": {"namespace: clusters\nsecretGenerator: [{name: ssh, files: [key]}]\n", "is not external"},
	} {
		t.Run(name, func(t *testing.T) {
			wantProblem(t, readFiles(t, files{
				source.ProfileFile: withExternal, ".gitignore": "*.secret.yaml\n",
				kustomization: test.kustomization, "clusters/a/cluster.yaml": namesPull,
				"clusters/a/pull.yaml": secret("prod-pull", "changeme"),
			}), code.KustomizeFailed, test.says)
		})
	}
}

func TestExternalNamesOnlySources(t *testing.T) {
	for _, pattern := range []string{"NodePool/clusters/*", "Secret/pull", "pull"} {
		repo := newRepo(t, files{source.ProfileFile: profile + "external: [" + pattern + "]\n"})
		_, err := open(t, source.Options{Location: repo.Dir}).WorkingTree(t.Context())
		wantError(t, err, "external[0]", "Secret/namespace/name")
	}
}

func TestATemplateOfAnExternalSecretIsNoPlaceholder(t *testing.T) {
	wantObjects(t, readFiles(t, files{source.ProfileFile: profile, "clusters/a.yaml": `
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: clusters, name: form}, data: {key: "{{ .raw }}"}}
---
{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {namespace: clusters, name: maker},
 spec: {target: {template: {templateFrom: [{configMap: {name: form}}]}}}}
`}), "form", "maker")
}
