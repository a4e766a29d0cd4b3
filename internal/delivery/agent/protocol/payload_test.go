package protocol_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestPayloadSurvivesEncoding(t *testing.T) {
	ca := testenv.NewCA(t)
	for name, payload := range map[string]protocol.Payload{
		"nothing managed":   {},
		"managed and empty": {TrustBundle: []byte{}, SSHKeys: []byte{}},
		"everything": {
			ExtraFilesOnly: true, ObservePullSecret: true,
			PullSecret:  []byte(`{"auths":{"quay.io":{"auth":"YTpi"}}}`),
			TrustBundle: slices.Concat([]byte("# corporate\n"), ca, []byte("Issuer: text between blocks\n"), ca),
			RegistryCAs: map[string][]byte{"registry.example.com:5000": ca},
			Mirrors:     []protocol.Mirror{{Source: "*.example.com", Mirrors: []string{"mirror.example.net:5000/a_b/c-d.e"}}},
			SSHKeys:     []byte("# team\nssh-ed25519 AAAAC3Nz alice\nfrom=\"10.0.0.0/8\" ecdsa-sha2-nistp256 AAAAE2Vj\n"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			encoded, err := protocol.Encode(payload)
			if err != nil {
				t.Fatal(err)
			}
			if decoded, err := protocol.Decode(encoded); err != nil || !reflect.DeepEqual(decoded, payload) {
				t.Errorf("decoded %#v, %v; want %#v", decoded, err, payload)
			}
		})
	}
}

func TestInvalidPayloadsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	const secret = "hunter22"
	ca := testenv.NewCA(t)
	privateKey := []byte("-----BEGIN PRIVATE KEY-----\n" + secret + "\n-----END PRIVATE KEY-----\n")
	caFor := func(host string) protocol.Payload { return protocol.Payload{RegistryCAs: map[string][]byte{host: ca}} }
	mirror := func(source, mirror string) protocol.Payload {
		return protocol.Payload{Mirrors: []protocol.Mirror{{Source: source, Mirrors: []string{mirror}}}}
	}
	for name, test := range map[string]struct {
		payload protocol.Payload
		want    string
	}{
		"pull secret not JSON":      {protocol.Payload{PullSecret: []byte(secret)}, "pull secret: it is not JSON"},
		"pull secret without auths": {protocol.Payload{PullSecret: []byte(`{"quay.io":"` + secret + `"}`)}, "pull secret"},
		"pull secret empty":         {protocol.Payload{PullSecret: []byte{}}, "pull secret"},
		"bundle of text":            {protocol.Payload{TrustBundle: []byte(secret)}, "no PEM certificate"},
		"bundle with a key":         {protocol.Payload{TrustBundle: slices.Concat(ca, privateKey)}, "block 2 is not a certificate"},
		"bundle cut short":          {protocol.Payload{TrustBundle: slices.Concat(ca, ca[:100])}, "damaged"},
		"bundles joined badly":      {protocol.Payload{TrustBundle: slices.Concat(bytes.TrimSpace(ca), ca)}, "line break"},
		"registry CA empty":         {protocol.Payload{RegistryCAs: map[string][]byte{"quay.io": nil}}, "no PEM certificate"},
		"host is a parent":          {caFor(".."), "not host[:port]"},
		"host is a path":            {caFor("a/../../etc"), "not host[:port]"},
		"host is empty":             {caFor(""), "not host[:port]"},
		"host ends in a newline":    {caFor("quay.io\n"), "not host[:port]"},
		"host is too long":          {caFor(strings.Repeat("a", 256)), "not host[:port]"},
		"source has a scheme":       {mirror("https://quay.io", "m.example.com"), "the source"},
		"source has a tag":          {mirror("quay.io/a:latest", "m.example.com"), "the source"},
		"wildcard has a path":       {mirror("*.quay.io/a", "m.example.com"), "the source"},
		"mirror is TOML":            {mirror("quay.io", "m\"\ninsecure = true"), "not host[:port][/repository]"},
		"SSH key is private":        {protocol.Payload{SSHKeys: privateKey}, "entry 1 is not a public key"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := protocol.Encode(test.payload)
			if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), secret) {
				t.Errorf("got %v, want an error with %q and no secret", err, test.want)
			}
		})
	}
}

func TestDecodeTrustsNothing(t *testing.T) {
	for stored, want := range map[string]string{
		``:                                  "not JSON with a formatVersion",
		`{}`:                                "not JSON with a formatVersion",
		`{"formatVersion":2,"mirrors":"x"}`: "has format 2",
		`{"formatVersion":1,"mirrors":"x"}`: "wrong type",
		`{"formatVersion":1,"registryCAs":{"..":""}}`: "not host[:port]",
	} {
		if _, err := protocol.Decode([]byte(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%s) = %v, want an error with %q", stored, err, want)
		}
	}
}
