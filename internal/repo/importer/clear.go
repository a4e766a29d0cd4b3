package importer

import (
	"compress/gzip"
	"encoding/base64"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// This file decides what may be written in the clear.

var (
	// copyOfObject matches an object that a tool keeps in an annotation: as text, or in base64, gzipped or zipped.
	copyOfObject = regexp.MustCompile(`(?s)\bapiVersion"?:.*\bmetadata"?:|^(eyJ|H4sI|UEsDB)[\w+/=-]{40}`)
	// plainWords matches a text without anything that looks encoded or hashed.
	plainWords  = regexp.MustCompile(`^((\pL{1,20}|[\pL\d]{1,5})?([ .,:/@=_-]|$)){0,40}$`)
	word        = regexp.MustCompile(`[\pL\d]{4,}`)
	inBase64    = regexp.MustCompile(`[A-Za-z0-9+/]{8,}`)
	dataURL     = regexp.MustCompile(`\bdata:([^\s,"']*),([^\s"']+)`)
	placeholder = regexp.MustCompile(`\{\{.*?\}\}`)
)

// holdsCredential reports whether a value has a password in a URL, or a private key, be it in a file that it embeds.
func holdsCredential(value any) bool {
	switch value := value.(type) {
	case tree.Map:
		return holdsCredential(slices.Collect(maps.Values(value)))
	case []any:
		return slices.ContainsFunc(value, holdsCredential)
	}
	text := placeholder.ReplaceAllString(tree.String(value), " ")
	if hypershift.WithoutPasswords(text) != text || strings.Contains(text, "PRIVATE KEY") {
		return true
	}
	return slices.ContainsFunc(dataURL.FindAllStringSubmatch(text, -1), func(match []string) bool {
		return holdsCredential(embeddedFile(match[1], match[2]))
	})
}

// embeddedFile decodes a data URL as Ignition does. What it cannot decode, no node gets either.
func embeddedFile(mediaType, data string) string {
	text, _ := url.PathUnescape(data)
	if strings.HasSuffix(mediaType, ";base64") {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		text = string(decoded)
	}
	if unpacked, err := gzip.NewReader(strings.NewReader(text)); err == nil {
		plain, _ := io.ReadAll(io.LimitReader(unpacked, 16<<20))
		return string(plain)
	}
	return text
}

// withoutDoubtfulMetadata drops the labels and annotations that may hold a secret, and returns their paths.
// Encrypting them would hide from a plan without the key which object a file has.
func withoutDoubtfulMetadata(object, live tree.Map) (rest tree.Map, dropped []tree.Path) {
	isSecret, content := object["kind"] == hypershift.Secret, contentOf(live)
	for _, section := range []string{"labels", "annotations"} {
		for _, key := range tree.Keys(tree.Object(object, "metadata", section)) {
			path := tree.Path{"metadata", section, key}
			value := tree.String(object, path...)
			if holdsCredential(value) || copyOfObject.MatchString(value) || isSecret && mayRepeat(value, content) {
				object, dropped = tree.Without(object, path...), append(dropped, path)
			}
		}
	}
	return object, dropped
}

// contentOf returns the values of a Secret, and what is encoded in them, as a pull secret's passwords are.
func contentOf(secret tree.Map) string {
	var texts []string
	for key, encoded := range tree.Object(secret, "data") {
		value, _ := hypershift.Value(secret, key)
		texts = append(texts, tree.String(encoded), value)
		for _, inner := range inBase64.FindAllString(value, -1) {
			decoded, _ := base64.RawStdEncoding.DecodeString(inner) // What is not base64 gives nothing to look for.
			texts = append(texts, string(decoded))
		}
	}
	return strings.Join(texts, "\n")
}

// mayRepeat reports whether a label or annotation of a Secret may hold some of its content, or a hash of that.
func mayRepeat(value, content string) bool {
	if value == "true" || value == "false" {
		return false
	}
	return !plainWords.MatchString(value) ||
		slices.ContainsFunc(word.FindAllString(value, -1), func(word string) bool { return strings.Contains(content, word) })
}

// credentialsIn returns the fields of an object that must not be written in the clear. A list counts as one field.
func credentialsIn(object tree.Map) (fields []tree.Path) {
	tree.Leaves(object, nil, func(path tree.Path, value any) {
		if holdsCredential(value) {
			fields = append(fields, path)
		}
	})
	return fields
}
