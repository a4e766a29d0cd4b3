package ownership_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

var managedFields = tree.Path{"metadata", "managedFields"}

func sample(t *testing.T) (object tree.Map) {
	if err := yaml.Unmarshal([]byte(`
apiVersion: v1
spec: {mine: 1, shared: 1, filled: 1, patched: 1, default: 1, selector: {a: b}, labels: {a: b}, ports: [{port: 1}]}
metadata:
  managedFields:
  - {manager: gitsync, operation: Apply, fieldsV1: {"f:spec": {"f:mine": {}, "f:shared": {}, "f:selector": {}}}}
  - {manager: gitsync, operation: Update, fieldsV1: {"f:spec": {"f:patched": {}}}}
  - {manager: `+hypershift.OperatorManager+`, operation: Update, fieldsV1: {"f:spec": {"f:filled": {}}}}
  - {manager: reporter, operation: Update, subresource: status, fieldsV1: {"f:status": {}}}
  - manager: kubectl
    operation: Update
    fieldsV1: {"f:spec": {"f:shared": {}, "f:labels": {"f:a": {}}, "f:ports": {'k:{"port":1}': {"f:port": {}}}}}
`), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func describe(object tree.Map, field string) string {
	owners, path := ownership.Of(object), tree.ParsePath(field)
	var words []string
	for i, is := range []bool{owners.Ours(path), owners.Others(path), owners.Operators(path), owners.Atomic(path)} {
		if is {
			words = append(words, []string{"ours", "others", "operator", "atomic"}[i])
		}
	}
	return strings.Join(words, " ")
}

func TestOf(t *testing.T) {
	object := sample(t)
	asCached := tree.With(object, tree.JSON(tree.Get(object, managedFields...)), managedFields...)
	for _, row := range []struct{ name, field, want string }{
		{"an applied field is ours", "spec.mine", "ours atomic"},
		{"a field can be shared", "spec.shared", "ours others atomic"},
		{"the operator is one of the others", "spec.filled", "others operator atomic"},
		{"gitsync's patches are not its applies", "spec.patched", "others atomic"},
		{"a default is nobody's", "spec.default", ""},
		{"the status does not count", "status", ""},
		{"a map without managed parts is atomic", "spec.selector", "ours atomic"},
		{"a map belongs to whoever has a part of it", "spec", "ours others operator"},
		{"so does a keyed list", "spec.ports", "others"},
	} {
		t.Run(row.name, func(t *testing.T) {
			got, cached := describe(object, row.field), describe(asCached, row.field)
			if got != row.want || cached != got {
				t.Errorf("got %q, and from the cache's form %q; want %q", got, cached, row.want)
			}
		})
	}
	if got := describe(tree.With(object, "damaged", managedFields...), "spec"); got != "" {
		t.Errorf("managed fields that do not parse give %q, want no owner", got)
	}
}

func TestClaim(t *testing.T) {
	for _, row := range []struct{ name, claimed, field, want string }{
		{"a shared field becomes ours alone", "spec.shared", "spec.shared", "ours atomic"},
		{"nobody's field becomes ours", "spec.default", "spec.default", "ours atomic"},
		{"a map is taken with its members", "spec.labels", "spec.labels.a", "ours atomic"},
		{"a keyed list is taken with its items", "spec.ports", "spec.ports", "ours"},
		{"what was ours stays ours", "spec.labels", "spec.mine", "ours atomic"},
		{"the other manager keeps the rest", "spec.labels", "spec.ports", "others"},
	} {
		t.Run(row.name, func(t *testing.T) {
			object := sample(t)
			entries, err := ownership.Claim(object, []tree.Path{tree.ParsePath(row.claimed)})
			if err != nil {
				t.Fatal(err)
			}
			if got := describe(tree.With(object, tree.JSON(entries), managedFields...), row.field); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
			if !strings.Contains(tree.JSON(entries), "reporter") {
				t.Error("the manager of the status is lost")
			}
		})
	}
}
