package importer

import (
	"encoding/base64"
	"net/url"
	"testing"
)

func TestCredentialsAreFoundHoweverTheyAreEmbedded(t *testing.T) {
	const file = "HTTPS_PROXY=http://me:hunter2@proxy.example.com\n"
	for text, want := range map[string]bool{
		"source: data:," + url.QueryEscape(file):                                            true,
		"source: data:text/plain;base64," + base64.StdEncoding.EncodeToString([]byte(file)): true,
		"me:hunter2@proxy.example.com:3128":                                                 true,
		"a: b\nhttps_proxy=me:hunter2@proxy:3128":                                           true,
		"source: data:,nothing%20secret":                                                    false,
		"pause:3.9@sha256:7031c1b283388d2c2e09b57badb803c05ebed362dc88d84b480cc47f72a21097": false,
	} {
		if got := holdsCredential([]any{text}); got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}
