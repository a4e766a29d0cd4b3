package hypershift_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

func TestRepairOfAToken(t *testing.T) {
	const key, configuration = hypershift.PullSecretHashKey, "hc-configuration-hash"
	right, boot := []byte(hypershift.PullSecretHash("new")), hypershift.BootContent{PullSecret: "new", Bundle: "bundle"}
	serverConfig := tree.Map{"data": tree.Map{"configuration-hash": "now"}}
	fresh := hypershift.Token{Data: map[string][]byte{key: right, configuration: []byte("now")}}
	stale := hypershift.Token{Data: map[string][]byte{
		key: []byte("00000000"), configuration: []byte("then"), "reason": []byte("AsExpected"),
	}}
	for name, c := range map[string]struct{ got, want tree.Map }{
		"right hashes":           {fresh.WrongHashes(boot), tree.Map{}},
		"a wrong hash":           {stale.WrongHashes(boot), tree.Map{key: right}},
		"the same configuration": {fresh.WrongConfigurationHash(serverConfig), nil},
		"another configuration":  {stale.WrongConfigurationHash(serverConfig), tree.Map{configuration: []byte("now")}},
		"no control plane":       {stale.WrongConfigurationHash(nil), nil},
		"no verdict":             {fresh.WithoutVerdict(), nil},
		"a verdict":              {stale.WithoutVerdict(), tree.Map{"reason": nil, "message": nil}},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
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
