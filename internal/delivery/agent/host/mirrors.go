package host

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/BurntSushi/toml"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

const mirrorsHeader = "# Written by gitsync-agent, which undoes edits. " +
	"Each entry replaces the one with the same prefix\n" +
	"# in other files, and repeats all that that one says.\n\n"

// renderMirrors returns a drop-in that adds mirrors and takes nothing away, or nil if the node
// has them all.
func renderMirrors(current registries, additions []protocol.Mirror) ([]byte, error) {
	next := maps.Clone(current)
	// Wider scopes first, so that a narrower one inherits their additions.
	widestFirst := slices.SortedStableFunc(slices.Values(additions), func(a, b protocol.Mirror) int {
		return cmp.Compare(len(a.Source), len(b.Source))
	})
	for _, addition := range widestFirst {
		for _, location := range addition.Mirrors {
			if location != addition.Source {
				mirror := endpoint{Location: location, Insecure: current.governing(location).Insecure}
				next.addMirror(addition.Source, mirror)
			}
		}
	}

	var dropIn registriesFile
	for _, prefix := range next.prefixes() {
		if next[prefix].origin == mirrorsPath {
			dropIn.Registries = append(dropIn.Registries, next[prefix])
		}
	}
	if len(dropIn.Registries) == 0 {
		return nil, nil
	}
	if err := checkDropIn(dropIn.Registries, current, next); err != nil {
		return nil, fmt.Errorf("the mirrors cannot be added in place: %w", err)
	}
	out := bytes.NewBufferString(mirrorsHeader)
	if err := toml.NewEncoder(out).Encode(dropIn); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// addMirror adds a mirror to a source, and to the entries nested in it, which would hide it.
func (r registries) addMirror(source string, mirror endpoint) {
	if !r.appendMirror(source, mirror) {
		return
	}
	for _, prefix := range r.prefixes() {
		if rest, nested := cutScope(prefix, source); nested && !isPort(source, rest) {
			r.appendMirror(prefix, endpoint{Location: mirror.Location + rest, Insecure: mirror.Insecure})
		}
	}
}

// appendMirror reports false if the scope already has the mirror for pulls by digest.
func (r registries) appendMirror(scope string, mirror endpoint) bool {
	entry := r.entryFor(scope)
	if slices.ContainsFunc(entry.Mirrors, func(e endpoint) bool {
		return e.Location == mirror.Location && e.PullFromMirror != "tag-only"
	}) {
		return false
	}
	// An entry with both ways of saying digest-only is invalid.
	if !entry.MirrorByDigestOnly {
		mirror.PullFromMirror = "digest-only"
	}
	entry.Mirrors = append(entry.Mirrors, mirror)
	entry.origin = mirrorsPath
	r[scope] = entry
	return true
}

// checkDropIn refuses entries that would not take effect, would change more than mirrors, or
// would make CRI-O reject its whole configuration. A reload reports none of these.
func checkDropIn(entries []registry, current, next registries) error {
	byLocation := map[string]registry{}
	for _, entry := range entries {
		if origin := current[entry.Prefix].origin; path.Dir(origin) == registriesDir && origin > mirrorsPath {
			return fmt.Errorf("%s is read after %s and would override its entry for %s",
				origin, mirrorsPath, entry.Prefix)
		}
		location := cmp.Or(entry.Location, entry.Prefix)
		if other, ok := byLocation[location]; ok && !sameFlags(entry, other) {
			return fmt.Errorf("%s and %s share a location but are not blocked or insecure alike",
				other.Prefix, entry.Prefix)
		}
		byLocation[location] = entry
	}
	// A wildcard can be as long as a host that it matches, and then wins.
	for _, prefix := range current.prefixes() {
		if after := next.governing(prefix); after.Prefix != current.governing(prefix).Prefix {
			return fmt.Errorf("an entry for %s would hide the one for %s", after.Prefix, prefix)
		}
	}
	return nil
}

func sameFlags(a, b registry) bool {
	return a.Blocked == b.Blocked && a.Insecure == b.Insecure
}
