package maker

import (
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// The controller of SealedSecrets overwrites a Secret that it has not made only if that has one of these annotations.
const (
	sealedManaged = "sealedsecrets.bitnami.com/managed"
	sealedPatch   = "sealedsecrets.bitnami.com/patch"
)

func (m *Maker) readSealedSecret(object tree.Map) {
	// The controller ignores the name in the template.
	m.Target, m.TargetPath = m.Name, "metadata.name"
	sealed := tree.Object(object, "spec", "encryptedData")
	for key, ciphertext := range sealed {
		m.recipes[key] = tree.JSON(ciphertext)
	}
	for key, text := range tree.Object(object, "spec", "template", "data") {
		m.recipes[key] = tree.JSON([]any{sealed, text})
	}
	// In its first format, a SealedSecret held the whole Secret as one ciphertext.
	if whole := tree.String(object, "spec", "data"); whole != "" {
		m.recipes[hypershift.AnyKey] = whole
	}
}

func isAnnotated(secret tree.Map, annotation string) bool {
	return tree.String(secret, "metadata", "annotations", annotation) == "true"
}
