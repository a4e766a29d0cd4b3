package hypershift_test

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// crdDefaults returns the default of every field in a kind's spec, or nil where it has none.
func crdDefaults(t *testing.T, kind string) map[string]any {
	found := map[string]any{}
	var walk func(path string, node tree.Map)
	walk = func(path string, node tree.Map) {
		found[path] = node["default"]
		for name, child := range tree.Object(node, "properties") {
			walk(path+"."+name, tree.Object(child))
		}
		if items := tree.Object(node, "items"); items != nil {
			walk(path+".*", items)
		}
	}
	for _, crd := range crds() {
		if crd.Name == schema.CRDName(kind) {
			content, err := crd.Decode()
			if err != nil {
				t.Fatal(err)
			}
			walk("spec", tree.Object(content, tree.ParsePath("spec.versions[0].schema.openAPIV3Schema.properties.spec")...))
		}
	}
	return found
}

func TestBuiltInDefaultsAreTheCRDs(t *testing.T) {
	for _, kind := range []string{hypershift.HostedCluster, hypershift.NodePool} {
		want := crdDefaults(t, kind)
		for path, value := range hypershift.Defaults(kind) {
			if path == "spec.networking" {
				value = tree.Get(hypershift.Default(tree.Map{"kind": kind, "spec": tree.Map{}}), "spec", "networking")
			}
			if _, exists := want[path]; !exists && !testenv.CurrentCRDs() {
				t.Logf("the API module's %s has no %s", kind, path)
			} else if !tree.Equal(value, want[path]) {
				t.Errorf("%s %s defaults to %v, and in the CRD to %v", kind, path, value, want[path])
			}
		}
	}
}

// A default that is not built in must be one that moves no input.
func TestEveryPlatformDefaultIsAccountedFor(t *testing.T) {
	builtIn := hypershift.Defaults(hypershift.NodePool)
	for path, value := range crdDefaults(t, hypershift.NodePool) {
		at := strings.Split(path, ".")
		if value == nil || at[1] != "platform" || builtIn[path] != nil {
			continue
		}
		for _, pool := range fixtures.Base(at[2]).Objects {
			if pool["kind"] != hypershift.NodePool {
				continue
			}
			inputs := func(pool tree.Map) string {
				return hypershift.Newest().RolloutInputs(hypershift.Pool{NodePool: hypershift.Default(pool), Source: func(_, _ string) tree.Map { return nil }}).Canonical()
			}
			if inputs(pool) != inputs(tree.With(pool, value, at...)) {
				t.Errorf("spelling out %s: %v would roll a pool when no schema is at hand", path, value)
			}
		}
	}
}
