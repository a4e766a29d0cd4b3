// Package maker knows the objects from which another controller makes a Secret:
// ExternalSecret, SealedSecret and cert-manager's Certificate.
//
// gitsync never learns from a maker what its Secret will hold. It does learn which Secret that is, which keys it gets,
// and whether an edit can change them. The rules are read from each controller's source. The package is pure.
package maker

import (
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// The kinds of maker.
const (
	ExternalSecret = "ExternalSecret"
	SealedSecret   = "SealedSecret"
	Certificate    = "Certificate"
)

// Groups gives the API group of each kind.
var Groups = map[string]string{
	ExternalSecret: "external-secrets.io", SealedSecret: "bitnami.com", Certificate: "cert-manager.io",
}

// Is reports whether a kind is that of a maker.
func Is(group, kind string) bool { return group != "" && Groups[kind] == group }

// Maker is what one such object says of the source that it makes.
type Maker struct {
	Kind, Name string
	// TargetKind is Secret, unless an ExternalSecret asks for a ConfigMap. The target is in the maker's namespace.
	TargetKind, Target string
	// TargetPath is the field that names the target.
	TargetPath string
	// Creates is false if the maker only fills a target that someone else has made.
	Creates bool
	// Regenerates is set if its controller makes up new content again and again, with no edit of the maker.
	Regenerates bool
	// FetchesOnce is set if its controller ignores every edit for as long as the target exists.
	FetchesOnce bool

	// Templates are the Secrets and ConfigMaps, in the maker's namespace, that shape the target's content.
	Templates []Template

	// keepsOtherKeys is set if its controller leaves alone the keys that it does not write.
	keepsOtherKeys bool
	// recipes holds, by key, all that decides the key's content. hypershift.AnyKey stands for keys that only the
	// secret store knows.
	recipes map[string]string
	// wholeText is set if any edit makes its controller fetch or generate the content again. It then holds all that
	// counts as an edit.
	wholeText string
}

// Template names a Secret or ConfigMap.
type Template struct{ Kind, Name string }

// Of reads a maker. It returns nil for any other object, and for a maker that writes no Secret or ConfigMap.
func Of(object tree.Map) *Maker {
	kind := tree.String(object, "kind")
	if !Is(groupOf(object), kind) {
		return nil
	}
	m := &Maker{
		Kind: kind, Name: tree.String(object, "metadata", "name"), TargetKind: hypershift.Secret, Creates: true,
		recipes: map[string]string{},
	}
	switch kind {
	case ExternalSecret:
		m.readExternalSecret(object)
	case SealedSecret:
		m.readSealedSecret(object)
	case Certificate:
		m.readCertificate(object)
	}
	if m.Target == "" {
		return nil
	}
	return m
}

// Keys returns the keys that the maker is known to write, in order.
func (m *Maker) Keys() []string {
	var keys []string
	for key := range m.recipes {
		if key != hypershift.AnyKey {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Writes reports whether the maker is known to write a key.
func (m *Maker) Writes(key string) bool { return m.recipes[key] != "" }

// MayWrite reports whether the maker writes a key, or gets the names of its keys from a secret store.
func (m *Maker) MayWrite(key string) bool { return m.Recipe(key) != "" }

// Recipe returns all that decides the content of a key, or of every key for hypershift.AnyKey.
// It is empty if the maker does not write the key. It may hold secrets.
func (m *Maker) Recipe(key string) string {
	switch {
	case key == hypershift.AnyKey && len(m.recipes) > 0:
		return tree.JSON(m.recipes)
	case m.Writes(key):
		return m.recipes[key]
	}
	return m.recipes[hypershift.AnyKey]
}

// Merges reports whether the maker leaves the other keys of its target as they are. The target may be nil.
func (m *Maker) Merges(target tree.Map) bool {
	return m.keepsOtherKeys || m.Kind == SealedSecret && isAnnotated(target, sealedPatch)
}

// SameDuration reports whether two values are one duration, as 1h and 1h0m0s are.
// A controller that sends a maker back to the server spells its durations anew.
func SameDuration(a, b any) bool {
	first, firstErr := time.ParseDuration(tree.String(a))
	second, secondErr := time.ParseDuration(tree.String(b))
	return firstErr == nil && secondErr == nil && first == second
}

// withoutDefaults returns a part of a spec as it is both before and after the server has filled in its defaults.
// defaults gives those by the field's name.
func withoutDefaults(node any, defaults map[string]any) any {
	switch node := node.(type) {
	case tree.Map:
		kept := tree.Map{}
		for name, value := range node {
			if fallback, has := defaults[name]; !has || !tree.Equal(value, fallback) && !SameDuration(value, fallback) {
				kept[name] = withoutDefaults(value, defaults)
			}
		}
		return tree.Compact(kept)
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = withoutDefaults(item, defaults)
		}
		return items
	}
	return node
}

// respelled returns an object with the duration in one of its fields spelled as Go spells it.
func respelled(object tree.Map, field string) tree.Map {
	if duration, err := time.ParseDuration(tree.String(object, field)); err == nil {
		return tree.With(object, duration.String(), field)
	}
	return object
}

func groupOf(object any) string {
	group, _, _ := strings.Cut(tree.String(object, "apiVersion"), "/")
	return group
}
