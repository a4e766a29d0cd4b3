package state

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// Credentials is a set of entries, in order and with spaces between them. An entry is the keyed digest of a login,
// a certificate or a key, followed by @ and the digest of its registry if it has one.
// The digests are short, since each of thousands of clusters may list a whole CA bundle.
type Credentials string

const (
	// MaxCredentials bounds a set. A public CA bundle has about 150.
	MaxCredentials = 512
	// TooMany stands for a set that has passed the bound. Nothing is known of what it holds.
	TooMany Credentials = "*"
)

// Credentials returns those in what HyperShift reads of a source.
func (k Key) Credentials(reference hypershift.Reference, source tree.Map) Credentials {
	short := func(text string) string {
		digest, _ := hex.DecodeString(k.Digest("credential", text))
		return base64.RawURLEncoding.EncodeToString(digest[:6])
	}
	var entries []string
	for _, credential := range content.Credentials(reference, source) {
		entry := short(credential.Value)
		if credential.Registry != "" {
			entry += "@" + short(credential.Registry)
		}
		entries = append(entries, entry)
	}
	return setOf(entries)
}

func setOf(entries []string) Credentials {
	entries = slices.Compact(slices.Sorted(slices.Values(entries)))
	if len(entries) > MaxCredentials || slices.Contains(entries, string(TooMany)) {
		return TooMany
	}
	return Credentials(strings.Join(entries, " "))
}

func (c Credentials) entries() []string { return strings.Fields(string(c)) }

// With returns the union of two sets.
func (c Credentials) With(other Credentials) Credentials {
	return setOf(append(c.entries(), other.entries()...))
}

// without returns the entries that the other set lacks.
func (c Credentials) without(other Credentials) Credentials {
	unwanted := other.entries()
	return setOf(slices.DeleteFunc(c.entries(), func(entry string) bool {
		_, found := slices.BinarySearch(unwanted, entry)
		return found
	}))
}

// Digests returns the digest of each credential, once, whatever registries it is for.
func (c Credentials) Digests() []string {
	digests := c.entries()
	for i, entry := range digests {
		digests[i], _, _ = strings.Cut(entry, "@")
	}
	return slices.Compact(digests)
}

// CountRegistryEntries returns how many entries are for a registry.
func (c Credentials) CountRegistryEntries() int { return strings.Count(string(c), "@") }

func (c Credentials) anywhere() Credentials { return setOf(c.Digests()) }

// Dropped is the account of the credentials that a source has had, and is to be rid of.
type Dropped struct {
	// Credentials holds those that an entry has lost. Another entry may still have one.
	Credentials Credentials `json:"credentials,omitempty"`
	// Unreplaced holds those of the latest loss whose registry got no other. If the source keeps one for another
	// registry, the next loss forgives that: the entry was tidied away, and nobody meant to revoke it.
	Unreplaced Credentials `json:"unreplaced,omitempty"`
}

// After returns the account after a change of content. unseen holds the entries of any contents in between.
// differs is false if the source has been spelled differently, and nothing else.
func (d Dropped) After(before, unseen, after Credentials) (next Dropped, differs bool) {
	if before.With(unseen) == TooMany || after == TooMany {
		return Dropped{Credentials: TooMany}, true
	}
	lost, gained := before.With(unseen).without(after), after.without(before)
	d.Credentials = d.Credentials.without(gained.anywhere())
	if lost == "" {
		return d, gained != ""
	}
	stillDropped := d.Unreplaced.without(after.anywhere())
	d.Credentials = d.Credentials.without(d.Unreplaced.without(stillDropped)).With(lost.anywhere())
	replaced := slices.DeleteFunc(lost.entries(), func(entry string) bool {
		_, registry, hasRegistry := strings.Cut(entry, "@")
		return hasRegistry && !strings.Contains(string(after), "@"+registry)
	})
	d.Unreplaced = lost.anywhere().without(setOf(replaced).anywhere())
	return d, true
}
