package hypershift_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
)

func TestRepairOfAToken(t *testing.T) {
	const key = hypershift.PullSecretHashKey
	right := []byte(hypershift.PullSecretHash("new"))
	for name, c := range map[string]struct {
		data map[string][]byte
		want tree.Map
	}{
		"right, with no verdict": {map[string][]byte{key: right}, nil},
		"right, with a verdict": {
			map[string][]byte{key: right, "reason": []byte("AsExpected")}, tree.Map{"reason": nil, "message": nil},
		},
		"wrong": {map[string][]byte{key: []byte("00000000")}, tree.Map{"reason": nil, "message": nil, key: right}},
	} {
		if diff := cmp.Diff(c.want, hypershift.Token{Data: c.data}.Repair("new", "bundle")); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestBundleInEitherCopy(t *testing.T) {
	for name, data := range map[string]tree.Map{
		"trusted-ca-bundle-managed": {"ca-bundle.crt": "PEM"},
		"machine-config-server":     {"user-ca-bundle-config.yaml": "kind: ConfigMap\ndata: {ca-bundle.crt: PEM}"},
	} {
		if bundle, present := hypershift.BundleIn(name, tree.Map{"data": data}); bundle != "PEM" || !present {
			t.Errorf("%s: got %q, %t", name, bundle, present)
		}
	}
}
