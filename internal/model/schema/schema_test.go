package schema_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

const definition = `
spec:
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [name]
            x-kubernetes-validations: [{rule: "self.name != 'root'", message: not root}]
            properties:
              name: {type: string, maxLength: 5}
              arch: {type: string, default: amd64, x-kubernetes-validations: [{rule: self == oldSelf, message: arch is immutable}]}
              replicas: {type: integer}
              taints: {type: array, items: {type: object, properties: {effect: {type: string}}}}
`

func crd(text string, featureSets ...string) []*fleet.CRD {
	return []*fleet.CRD{{Name: schema.CRDName("NodePool"), File: "pools.yaml", Digest: text, FeatureSets: featureSets,
		Decode: func() (tree.Map, error) { return fixtures.Decode(text), nil }}}
}

func TestValidate(t *testing.T) {
	pools, err := schema.For("NodePool", crd(definition), "Default")
	if err != nil {
		t.Fatal(err)
	}
	object := func(spec string) tree.Map {
		if spec == "" {
			return nil
		}
		return pools.Default(fixtures.Decode("{apiVersion: hypershift.openshift.io/v1beta1, kind: NodePool, " +
			"metadata: {name: a}, spec: " + spec + "}"))
	}
	for name, test := range map[string]struct {
		old, spec string
		want      schema.Fault
	}{
		"default spelled out": {"{name: a}", "{name: a, arch: amd64}", schema.Fault{}},
		"invalid from before": {"{name: toolong}", "{name: toolong, replicas: 1}", schema.Fault{}},
		"required":            {"", "{}", schema.Fault{Code: code.InvalidField, Path: "spec.name", Message: "required"}},
		"wrong type": {"", "{name: a, replicas: x}",
			schema.Fault{Code: code.InvalidField, Path: "spec.replicas", Message: "integer"}},
		"rule": {"{name: a}", "{name: root}",
			schema.Fault{Code: code.InvalidField, Path: "spec", Message: "not root"}},
		"back to the default": {"{name: a, arch: arm64}", "{name: a}",
			schema.Fault{Code: code.ImmutableField, Path: "spec.arch", Message: "arch is immutable"}},
		"typo in a list": {"", "{name: a, taints: [{efect: x}]}",
			schema.Fault{Code: code.UnknownField, Path: "spec.taints[0].efect", Message: `"effect"`}},
	} {
		faults := append(pools.Validate(object(test.spec), object(test.old)), schema.Fault{})
		if got := faults[0]; len(faults) > 2 || got.Code != test.want.Code || got.Path != test.want.Path ||
			!strings.Contains(got.Message, test.want.Message) {
			t.Errorf("%s: got %v, want %v", name, faults[:len(faults)-1], test.want)
		}
	}
}

func TestUnusableCRDs(t *testing.T) {
	if _, err := schema.For("NodePool", crd(definition, "TechPreviewNoUpgrade"), "Default"); !errors.Is(err, schema.ErrNotFound) {
		t.Errorf("a CRD of another feature set gives %v", err)
	}
	if _, err := schema.For("NodePool", crd("spec: {versions: [{name: v1alpha1}]}"), "Default"); err == nil || !strings.Contains(err.Error(), "pools.yaml") {
		t.Errorf("a CRD without v1beta1 gives %v, want an error that names its file", err)
	}
}
