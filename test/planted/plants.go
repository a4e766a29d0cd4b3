package planted

import (
	"fmt"
	"slices"
	"strings"
)

// origin is a place in a kustomize build that holds the secret.
type origin struct {
	name, file, text, kustomization string
	// source selects it for a replacement.
	source string
	// isEncoded is set if the value is in base64 there, which no name or label can hold.
	isEncoded bool
}

const (
	secretHead = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: origin\n"
	inPlain    = "kind: Secret, name: origin, fieldPath: stringData.token"
	inBase64   = "kind: Secret, name: origin, fieldPath: data.token"
)

var origins = []origin{
	{name: "a Secret", file: "origin.yaml", text: secretHead + "stringData: {token: MARK}", source: inPlain},
	{name: "base64", file: "origin.yaml", text: secretHead + "data: {token: ENCODED}", source: inBase64, isEncoded: true},
	{name: "an encrypted Secret", file: "origin.sops.yaml", text: secretHead + "stringData: {token: MARK}", source: inPlain},
	{
		name: "a part of a Secret", file: "origin.yaml", text: secretHead + "stringData: {token: 'robot::MARK::x'}",
		source: inPlain + ", options: {delimiter: '::', index: 1}",
	},
	{
		name: "a part of an encrypted Secret", file: "origin.sops.yaml", text: secretHead + "stringData: {token: 'robot:MARK'}",
		source: inPlain + ", options: {delimiter: ':', index: 1}",
	},
	{
		name: "a Secret that the build drops", file: "origin.yaml", source: inPlain,
		text: secretHead + "  annotations: {config.kubernetes.io/local-config: 'true'}\nstringData: {token: MARK}",
	},
	{
		name: "a Secret's annotation", file: "origin.yaml", text: secretHead + "  annotations: {note: MARK}",
		source: "name: origin, fieldPath: metadata.annotations.note",
	},
	{
		name: "a patched Secret", file: "origin.yaml", text: secretHead + "stringData: {token: blank}", source: inPlain,
		kustomization: `patches: [{target: {name: origin}, patch: '[{"op": "replace", "path": "/stringData/token", "value": "MARK"}]'}]` + "\n",
	},
	{
		name: "a Secret that no decoy can stand for", file: "origin.yaml", text: secretHead + "stringData: {token: MARK, app: '{\"a\": 1}'}",
		source: inPlain, kustomization: "transformers: ['{apiVersion: builtin, kind: ReplacementTransformer, metadata: {name: a}, replacements: " +
			"[{source: {name: origin}, targets: [{select: {name: origin}, fieldPaths: [stringData.app.a]}]}]}']\n",
	},
	{
		name: "an encrypted ConfigMap", file: "origin.sops.yaml", source: "name: origin, fieldPath: data.token",
		text: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: origin}\ndata: {token: MARK}",
	},
	{name: "a literal", kustomization: "secretGenerator: [{name: origin, literals: [token=MARK]}]\n", source: inBase64, isEncoded: true},
	{
		name: "an env file", file: "a.env", text: "token=MARK\n", source: inBase64, isEncoded: true,
		kustomization: "secretGenerator: [{name: origin, envs: [a.env]}]\n",
	},
	{
		name: "an encrypted env file", file: "a.sops.env", text: "token=MARK\n", source: "name: origin, fieldPath: data.token",
		kustomization: "configMapGenerator: [{name: origin, envs: [a.sops.env]}]\n",
	},
	{
		name: "an encrypted file", file: "token.sops", text: "MARK", source: inBase64, isEncoded: true,
		kustomization: "secretGenerator: [{name: origin, files: [token=token.sops]}]\n",
	},
}

// target is a field that the secret lands in.
type target struct {
	name string
	// object and path select it for a replacement, which has the options.
	object, path, options string
	// old is a text of the cluster's files that a template has new in place of. There VALUE is the secret.
	old, new             string
	isRefused, needsName bool
}

var targets = []target{
	{name: "a ConfigMap", object: "settings", path: "data.token", old: "blank-token", new: "'VALUE'"},
	{
		name: "a part of a value", object: "settings", path: "data.url", options: "delimiter: '-', index: 1",
		old: "blank-url", new: "'a/VALUE/b'",
	},
	{name: "JSON in a ConfigMap", object: "settings", path: `data.app\.json.token`, old: `"blank"`, new: `"VALUE"`},
	{name: "a label", object: "settings", path: "metadata.labels.tier", old: "blank-label", new: "'VALUE'", needsName: true},
	{
		name: "an annotation", object: "prod", path: "metadata.annotations.note", options: "create: true",
		old: "  name: prod\n", new: "  name: prod\n  annotations: {note: 'VALUE'}\n",
	},
	{name: "the region", object: "prod", path: "spec.platform.aws.region", old: "region: ", new: "region: 'VALUE' # "},
	{name: "a rollout input", object: "prod-web", path: "spec.platform.aws.instanceType", old: "m6i.large", new: "'VALUE'"},
	{name: "a field that the server checks", object: "prod-web", path: "spec.management.upgradeType", old: "upgradeType: ", new: "upgradeType: 'VALUE' # "},
	{name: "a key", old: "token: blank-token", new: "'VALUE': x"},
	{name: "an annotation's key", old: "  name: prod\n", new: "  name: prod\n  annotations: {'VALUE': x}\n"},
	{name: "an unknown field", old: "  clusterName:", new: "  nodeDrainTimeout: {'VALUE': x}\n  clusterName:"},
	{name: "a name", object: "settings", path: "metadata.name", old: "name: settings", new: "name: 'VALUE'", isRefused: true},
	{name: "a reference", object: "prod", path: "spec.sshKey.name", old: "sshKey:\n    name: ", new: "sshKey:\n    name: 'VALUE' # ", isRefused: true},
	{name: "a Node's label", old: "  clusterName:", new: "  nodeLabels: {'VALUE': x}\n  clusterName:", isRefused: true},
}

// expressions are what a template makes of the secret.
var expressions = []string{
	".Values.token", ".Values.token | upper", ".Values.token | b64enc | trimAll \"=\"", ".Values.token | sha256sum | trunc 20",
	".Values.token | trunc 12", "(fromJson .Values.json).token",
	// With decoys, this one does not render at all.
	`index (splitList ":" .Values.pair) 1 | upper`,
}

const values = "token: MARK\npair: robot:MARK\njson: '{\"token\": \"MARK\"}'\nenabled: true\n"

// All returns every plant.
func All() (plants []Plant) {
	for _, to := range targets {
		for _, from := range origins {
			if to.path != "" && (!to.needsName || !from.isEncoded) {
				plants = append(plants, replacement(from, to))
			}
		}
		for _, expression := range expressions {
			plants = append(plants, Plant{
				Name: expression + " to " + to.name, Refused: to.isRefused, files: map[string]string{"values.sops.yaml": values},
				edits: []string{to.old, strings.ReplaceAll(to.new, "VALUE", "{{ "+expression+" }}")},
			})
		}
	}
	return slices.Concat(plants, otherWays)
}

func replacement(from origin, to target) Plant {
	plant := Plant{
		Name: from.name + " to " + to.name, Refused: to.isRefused,
		kustomization: from.kustomization + fmt.Sprintf(
			"replacements: [{source: {%s}, targets: [{select: {name: %s}, fieldPaths: ['%s'], options: {%s}}]}]\n",
			from.source, to.object, to.path, to.options),
	}
	if from.file != "" {
		plant.files = map[string]string{"prod/" + from.file: from.text}
	}
	return plant
}

var plainSecret = map[string]string{"prod/origin.yaml": secretHead + "stringData: {token: MARK}"}

var otherWays = []Plant{
	{
		Name: "a var", files: plainSecret, edits: []string{"  name: prod\n", "  name: prod\n  annotations: {note: a-$(TOKEN)}\n"},
		kustomization: "vars: [{name: TOKEN, objref: {apiVersion: v1, kind: Secret, name: origin}, fieldref: {fieldPath: stringData.token}}]\n",
	},
	{
		Name: "a patch that copies", files: plainSecret,
		kustomization: `patches: [{target: {name: origin}, patch: "- {op: add, path: /metadata/labels, value: {a: b}}\n` +
			`- {op: copy, from: /stringData/token, path: /metadata/labels/a}"}]`,
	},
	{
		Name: "a whole map", files: plainSecret,
		kustomization: "replacements: [{source: {name: origin, fieldPath: stringData}, targets: [{select: {name: settings}, fieldPaths: [data]}]}]\n",
	},
	{
		Name: "a transformer, and on from its target",
		files: map[string]string{
			"prod/origin.yaml": plainSecret["prod/origin.yaml"],
			"prod/copy.yaml": "{apiVersion: builtin, kind: ReplacementTransformer, metadata: {name: a}, replacements: [" +
				"{source: {" + inPlain + "}, targets: [{select: {name: settings}, fieldPaths: [data.token]}]}," +
				"{source: {name: settings, fieldPath: data.token}, targets: [{select: {name: prod-web}, fieldPaths: [spec.platform.aws.instanceType]}]}]}",
		},
		kustomization: "transformers: [copy.yaml]\n",
	},
	{
		Name: "an encrypted patch", kustomization: "patches: [{path: patch.sops.yaml}]\n",
		files: map[string]string{"prod/patch.sops.yaml": "apiVersion: hypershift.openshift.io/v1beta1\nkind: NodePool\n" +
			"metadata: {name: prod-web, namespace: clusters}\nspec: {platform: {aws: {instanceType: MARK}}}"},
	},
	{
		Name: "an encrypted input, merged in", files: map[string]string{"prod/a.sops.env": "token=MARK\n"},
		kustomization: "configMapGenerator: [{name: settings, namespace: clusters, behavior: merge, envs: [a.sops.env]}]\n",
	},
	{
		Name: "the key of an encrypted input", files: map[string]string{"prod/env.sops": "MARK=x\n"},
		kustomization: "configMapGenerator: [{name: more, envs: [env.sops]}]\n",
	},
	{
		Name:          "an encrypted ConfigMap that a generator adds to",
		files:         map[string]string{"prod/origin.sops.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: origin}\ndata: {token: MARK}"},
		kustomization: "configMapGenerator: [{name: origin, behavior: merge, literals: [a=b]}]\n",
	},
	{
		Name: "a part that kustomize quotes", Refused: true,
		files: map[string]string{"prod/origin.yaml": secretHead + "stringData: {token: 'robot:MARK'}"},
		kustomization: "replacements:\n" +
			"- {source: {" + inPlain + ", options: {delimiter: ':', index: 1}}, targets: [{select: {name: settings}, fieldPaths: [metadata.labels.tier]}]}\n" +
			"- {source: {name: settings, fieldPath: metadata.labels.tier, options: {delimiter: '/', index: 5}}, targets: [{select: {name: prod}}]}\n",
	},
	{
		Name: "the name of the Secret that a controller makes", Refused: true,
		files: map[string]string{"values.sops.yaml": values, "chart/templates/more.yaml": "{apiVersion: external-secrets.io/v1, " +
			"kind: ExternalSecret, metadata: {name: more}, spec: {target: {name: '{{ .Values.token }}'}}}"},
	},
	{
		Name: "a name in a list", Refused: true,
		files: map[string]string{"values.sops.yaml": values, "chart/templates/list.yaml": "{apiVersion: v1, kind: List, items: [" +
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Values.token }}'}}]}"},
	},
	{
		Name: "a name under a secret switch", Refused: true,
		files: map[string]string{"values.sops.yaml": values, "chart/templates/more.yaml": "{{ if .Values.enabled }}" +
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ sha256sum .Values.token }}'}}{{ end }}"},
	},
	{
		Name: "a key under a secret switch",
		files: map[string]string{"values.sops.yaml": values, "chart/templates/more.yaml": "{{ if .Values.enabled }}" +
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: more}, data: {'{{ upper .Values.token }}': x}}{{ end }}"},
	},
}
