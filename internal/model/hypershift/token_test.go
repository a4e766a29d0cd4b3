package hypershift_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// The hashes come from HyperShift's own code.
func TestContentHashes(t *testing.T) {
	for value, want := range map[string]string{
		`{"auths":{}}`:                    "217e580d",
		`{"auths":{}}` + "\n":             "dc080ac6",
		`{"auths":{"r8.example.com":{}}}`: "032a7386",
		`{"auths":{"registry.example.com":{"auth":"ZmFrZS11c2VyOmZha2UtcGFzc3dvcmQtMQ=="}}}`: "e8f43aef",
	} {
		if got := hypershift.PullSecretHash(value); got != want {
			t.Errorf("PullSecretHash(%q) = %s, want %s", value, got, want)
		}
	}
	for value, want := range map[string]string{
		"":             "811c9dc5",
		`{"auths":{}}`: "d9413892",
		"-----BEGIN CERTIFICATE-----\nZmFrZQ==\n-----END CERTIFICATE-----\n": "5f3e412f",
		"-----BEGIN CERTIFICATE-----\nZmFrZQ==\n-----END CERTIFICATE-----":   "a7a5f37f",
		"# \u00e9 2\n": "0fc6ecd2",
	} {
		if got := hypershift.TrustBundleHash(value); got != want {
			t.Errorf("TrustBundleHash(%q) = %s, want %s", value, got, want)
		}
	}
}

func TestKnownTokenLayout(t *testing.T) {
	for _, test := range []struct {
		token, pullSecret, bundle string
		want                      bool
	}{
		{"t", "217e580d", "811c9dc5", true},
		{"t", "217e580d", "", true},
		{"", "217e580d", "811c9dc5", false},
		{"t", "sha256:217e580d", "811c9dc5", false},
		{"t", "217e580d", "longer811c9dc5", false},
	} {
		data := map[string][]byte{"token": []byte(test.token), hypershift.PullSecretHashKey: []byte(test.pullSecret)}
		if test.bundle != "" {
			data[hypershift.TrustBundleHashKey] = []byte(test.bundle)
		}
		if got := hypershift.KnownTokenLayout(data); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
