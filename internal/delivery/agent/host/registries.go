package host

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// registry is a [[registry]] entry of containers-registries.conf(5). The matching rules in this
// file are those of containers/image, which CRI-O uses.
type registry struct {
	Prefix             string     `toml:"prefix"`
	Location           string     `toml:"location,omitempty"`
	Insecure           bool       `toml:"insecure,omitempty"`
	Blocked            bool       `toml:"blocked,omitempty"`
	MirrorByDigestOnly bool       `toml:"mirror-by-digest-only,omitempty"`
	Mirrors            []endpoint `toml:"mirror,omitempty"`

	// origin is the file that defines the entry.
	origin string
}

type endpoint struct {
	Location       string `toml:"location"`
	Insecure       bool   `toml:"insecure,omitempty"`
	PullFromMirror string `toml:"pull-from-mirror,omitempty"`
}

type registriesFile struct {
	Registries []registry `toml:"registry"`
}

// registries holds the entries in effect, by prefix.
type registries map[string]registry

// readRegistries returns the node's entries as they would be without the agent's drop-in.
func readRegistries(fs *rootFS) (registries, error) {
	dropIns, err := fs.list(registriesDir)
	if err != nil {
		return nil, err
	}
	files := []string{registriesPath}
	for _, name := range dropIns {
		if p := path.Join(registriesDir, name); strings.HasSuffix(name, ".conf") && p != mirrorsPath {
			files = append(files, p)
		}
	}
	all := registries{}
	for _, p := range files {
		content, err := fs.read(p)
		if err != nil {
			return nil, err
		}
		entries, err := parseRegistries(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p, err)
		}
		// A later file replaces an entry, but within a file the first one wins.
		for _, entry := range slices.Backward(entries) {
			entry.origin = p
			all[entry.Prefix] = entry
		}
	}
	return all, nil
}

func parseRegistries(content []byte) ([]registry, error) {
	var parsed registriesFile
	meta, err := toml.Decode(string(content), &parsed)
	if err != nil {
		return nil, err
	}
	for _, key := range meta.Undecoded() {
		// "registries" is format 1, whose block and insecure lists an entry would override.
		if table := strings.ToLower(key[0]); table == "registry" || table == "registries" {
			return nil, fmt.Errorf("the agent does not know the setting %s, and adding a mirror could lose it", key)
		}
	}
	for i := range parsed.Registries {
		entry := &parsed.Registries[i]
		entry.Location = strings.TrimRight(entry.Location, "/")
		entry.Prefix = strings.TrimRight(entry.Prefix, "/")
		if entry.Prefix == "" {
			entry.Prefix = entry.Location
		}
		for j := range entry.Mirrors {
			entry.Mirrors[j].Location = strings.TrimRight(entry.Mirrors[j].Location, "/")
		}
	}
	return parsed.Registries, nil
}

func (r registries) prefixes() []string {
	return slices.Sorted(maps.Keys(r))
}

// governing returns the entry that applies to a scope: only the longest matching prefix counts.
// It is empty if none matches.
func (r registries) governing(scope string) registry {
	var longest registry
	for _, prefix := range r.prefixes() {
		if _, ok := cutScope(scope, prefix); ok && len(prefix) > len(longest.Prefix) {
			longest = r[prefix]
		}
	}
	return longest
}

// entryFor returns an entry for exactly this scope that treats its images as they are treated now.
func (r registries) entryFor(scope string) registry {
	if entry, ok := r[scope]; ok {
		entry.Mirrors = slices.Clone(entry.Mirrors)
		return entry
	}
	parent := r.governing(scope)
	rest, _ := cutScope(scope, parent.Prefix)
	entry := registry{
		Prefix:             scope,
		Insecure:           parent.Insecure,
		Blocked:            parent.Blocked,
		MirrorByDigestOnly: parent.MirrorByDigestOnly,
	}
	if parent.Location != "" {
		entry.Location = parent.Location + rest
	} else if !isWildcard(scope) {
		entry.Location = scope
	}
	if !isPort(parent.Prefix, rest) {
		for _, mirror := range parent.Mirrors {
			mirror.Location += rest
			entry.Mirrors = append(entry.Mirrors, mirror)
		}
	}
	return entry
}

// cutScope returns what follows a prefix in a scope, if the prefix matches.
func cutScope(scope, prefix string) (rest string, ok bool) {
	if isWildcard(prefix) {
		var subdomain string
		subdomain, rest, ok = strings.Cut(scope, prefix[1:])
		ok = ok && !strings.Contains(subdomain, "/")
	} else {
		rest, ok = strings.CutPrefix(scope, prefix)
	}
	return rest, ok && (rest == "" || strings.ContainsAny(rest[:1], ":/@"))
}

func isWildcard(prefix string) bool {
	return strings.HasPrefix(prefix, "*.")
}

// isPort reports whether a bare host matched only because a port follows it. That is another
// registry, and appending its port to a mirror would give no valid location.
func isPort(prefix, rest string) bool {
	return !strings.Contains(prefix, "/") && strings.HasPrefix(rest, ":")
}
