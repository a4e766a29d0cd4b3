package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// A build can cut a value up, encode it and put it anywhere, so no search would find all that it has touched. Instead it
// runs a second time, with a decoy in place of each secret. The object that this gives is the real one's twin, and
// whatever differs between the two is secret. Where the decoys give no twin, everything differs.

// secrets says what is secret in one object.
type secrets struct {
	// Fields are paths. Where a key is secret, the path is that of its map.
	Fields []string
	// Texts are the values and keys there, for messages to be cleared of.
	Texts []string
}

// mark tells an object what is secret in it. others are further texts to conceal.
func (s secrets) mark(object *fleet.Object, others ...string) {
	if len(s.Fields) == 0 {
		return
	}
	object.SecretFields = s.Fields
	object.Conceal = func(text string) string { return concealer(slices.Concat(s.Texts, others)).Replace(text) }
}

// secretsIn compares an object with its twin, which may be nil.
func secretsIn(object, twin any, public publicText) (found secrets) {
	var compare func(path tree.Path, node, other any)
	compare = func(path tree.Path, node, other any) {
		if tree.Equal(node, other) || slices.ContainsFunc(identity, path.Within) {
			return
		}
		members := tree.Object(node)
		isSecretKey := func(key string) bool {
			_, isInTwin := tree.Object(other)[key]
			// A key that a path cannot spell is hidden with its map, too.
			return !isInTwin && !public.has(key) || key == "" || strings.ContainsAny(key, "[]\n")
		}
		keys := tree.Keys(members)
		if len(path) > 0 && (len(keys) == 0 || slices.ContainsFunc(keys, isSecretKey)) {
			found.Fields, found.Texts = append(found.Fields, path.String()), public.others(found.Texts, node)
			if path[0] == "stringData" { // It ends up in data.
				found.Fields = append(found.Fields, append(tree.Path{"data"}, path[1:]...).String())
			}
			return
		}
		for _, key := range keys {
			if isSecretKey(key) {
				found.Texts = append(found.Texts, key)
			}
			compare(path.Child(key), members[key], tree.Get(other, key))
		}
	}
	compare(nil, object, twin)
	return found
}

// markEncryptedFields keeps the diffs of a HostedCluster or NodePool readable if Git has only some of it encrypted.
// stored is its document there, and serves as its twin.
func markEncryptedFields(object *fleet.Object, stored any, text []byte) {
	if object.Cluster() != (fleet.ID{}) && tree.String(stored, "kind") == object.ID.Kind {
		secretsIn(object.Content, stored, newPublicText(string(text))).mark(object)
	}
}

// identity is what says which object a document is.
var identity = []tree.Path{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}}

// alwaysShown returns the fields of an object that plans, events and records carry as they are.
func alwaysShown(object any) []tree.Path {
	paths := slices.Clone(identity)
	if m := maker.Of(tree.Object(object)); m != nil {
		return append(paths, tree.ParsePath(m.TargetPath))
	}
	if tree.String(object, "apiVersion") != hypershift.APIVersion {
		return paths
	}
	paths = append(paths, tree.Path{"spec", "clusterName"},
		tree.Path{"spec", "release", "image"}, tree.Path{"spec", "controlPlaneRelease", "image"})
	for _, reference := range hypershift.References(tree.Object(object)) {
		paths = append(paths, tree.ParsePath(reference.Path))
	}
	for i := range tree.List(object, "spec", "taints") {
		paths = append(paths, tree.Path{"spec", "taints"}.Item(i).Child("key"))
	}
	return paths
}

// whyNotHidden returns the message for an object whose secrets could not be kept, or "".
func whyNotHidden(object, twin any, public publicText) string {
	refusal := func(field string) string {
		return field + " depends on a Secret or an encrypted value, and gitsync shows it everywhere; " +
			"take it from a value that is not secret"
	}
	for _, path := range alwaysShown(object) {
		value, decoy := tree.Get(object, path...), tree.Get(twin, path...)
		// A secret may decide only whether the field is there, or where in its list.
		mayBeAnother := decoy == nil || strings.Contains(path.String(), "[")
		isPublic := mayBeAnother && public.has(hashedName.ReplaceAllString(fmt.Sprint(value), "$1"))
		if value != nil && !tree.Equal(value, decoy) && !isPublic {
			return refusal(path.String())
		}
	}
	for _, path := range []tree.Path{nil, {"spec"}, {"spec", "nodeLabels"}} {
		for key := range tree.Object(object, path...) {
			if _, isInTwin := tree.Object(twin, path...)[key]; !isInTwin && !public.has(key) {
				return refusal(strings.TrimSuffix("a key of "+path.String(), " of "))
			}
		}
	}
	return ""
}

// publicText is all that a build has read and that is not secret, in lower case.
// It vouches for a name or a key that a twin cannot.
type publicText string

var (
	ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)
	word       = regexp.MustCompile(`[\pL\pN]+`)
	// counter is the number that a template may append to a word.
	counter = regexp.MustCompile(`\d{1,2}$`)
)

func newPublicText(texts ...string) publicText {
	return publicText(strings.ToLower(ciphertext.ReplaceAllString(strings.Join(texts, "\n"), "")))
}

// has reports whether every word of a text is public.
func (p publicText) has(text string) bool {
	return !slices.ContainsFunc(word.FindAllString(strings.ToLower(text), -1), func(word string) bool {
		return !strings.Contains(string(p), counter.ReplaceAllString(word, ""))
	})
}

// others appends the keys and values in a node that are not public.
func (p publicText) others(texts []string, node any) []string {
	switch node := node.(type) {
	case tree.Map:
		for _, key := range tree.Keys(node) {
			texts = p.others(p.others(texts, key), node[key])
		}
	case []any:
		for _, item := range node {
			texts = p.others(texts, item)
		}
	default:
		if text := fmt.Sprint(node); node != nil && !p.has(text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// hiddenFailure stands for the message of a build that fails only with the real secrets.
const hiddenFailure = "this fails in a way that depends on a secret value, so the message is hidden; "
