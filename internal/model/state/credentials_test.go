package state

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

func TestTheAccountOfWhatASourceHasDropped(t *testing.T) {
	for name, c := range map[string]struct {
		contents []Credentials
		want     Credentials
	}{
		"an entry is replaced, and one kept": {[]Credentials{"a@x k@y", "b@x k@y"}, "a"},
		"two rotations":                      {[]Credentials{"a", "b", "c"}, "a b"},
		"an addition":                        {[]Credentials{"a", "a b"}, ""},
		"a revert":                           {[]Credentials{"a", "b", "a"}, "b"},
		"one of two entries with a login":    {[]Credentials{"a@x a@y k@z", "a@y b@x k@z", "a@y b@x l@z"}, "a k"},
		"an entry is removed":                {[]Credentials{"a@x a@y k@z", "a@y k@z"}, "a"},
		"and then another is rotated":        {[]Credentials{"a@x a@y k@z", "a@y k@z", "a@y l@z"}, "k"},
		"a removed login that is gone":       {[]Credentials{"a@x k@z", "k@z", "l@z"}, "a k"},
		"an entry moves":                     {[]Credentials{"a@x", "a@y"}, "a"},
		"too many":                           {[]Credentials{TooMany, "a"}, TooMany},
	} {
		var account Dropped
		for i := 1; i < len(c.contents); i++ {
			account, _ = account.After(c.contents[i-1], "", c.contents[i])
		}
		if account.Credentials != c.want {
			t.Errorf("%s: dropped %q, want %q", name, account.Credentials, c.want)
		}
	}
}

func bundleOf(first, count int) Credentials {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "-----BEGIN CERTIFICATE-----\n%01600d\n-----END CERTIFICATE-----\n", first+i)
	}
	cluster := tree.With(tree.Map{"kind": hypershift.HostedCluster}, "ca", tree.ParsePath(hypershift.TrustBundlePath)...)
	return Key("key").Credentials(hypershift.References(cluster)[0], tree.Map{"data": tree.Map{hypershift.BundleKey: text.String()}})
}

func TestTheCredentialsOfABundleAreSmallAndBounded(t *testing.T) {
	public := bundleOf(0, 150)
	if stored, _ := json.Marshal(public); len(public.Digests()) != 150 || len(stored) > 1400 {
		t.Errorf("150 certificates are %d digests in %d bytes", len(public.Digests()), len(stored))
	}
	if bundleOf(0, MaxCredentials) == TooMany || bundleOf(0, MaxCredentials+1) != TooMany {
		t.Errorf("the bound is not at %d", MaxCredentials)
	}
	var account Dropped
	for i := range 4 {
		account, _ = account.After(bundleOf(150*i, 150), "", bundleOf(150*i+150, 150))
	}
	if account.Credentials != TooMany {
		t.Errorf("600 dropped certificates are recorded as %d", len(account.Credentials.Digests()))
	}
}
