package maker

import "github.com/gitsync-hcp/gitsync/internal/base/tree"

// certificateDefaults are the values that mean the same as none, by the field's name.
var certificateDefaults = map[string]any{"isCA": false, "kind": "Issuer", "group": "cert-manager.io", "duration": "2160h"}

// outputKeys gives the key that each of spec.additionalOutputFormats adds.
var outputKeys = map[string]string{"DER": "key.der", "CombinedPEM": "tls-combined.pem"}

func (m *Maker) readCertificate(object tree.Map) {
	spec := tree.Object(object, "spec")
	m.Target, m.TargetPath, m.keepsOtherKeys = tree.String(spec, "secretName"), "spec.secretName", true
	m.Regenerates = true

	keys := []string{"tls.crt", "tls.key", "ca.crt"}
	for _, format := range tree.List(spec, "additionalOutputFormats") {
		keys = append(keys, outputKeys[tree.String(format, "type")])
	}
	for store, suffix := range map[string]string{"jks": ".jks", "pkcs12": ".p12"} {
		if tree.Get(spec, "keystores", store, "create") == true {
			keys = append(keys, "keystore"+suffix, "truststore"+suffix)
		}
	}

	// No certificate is issued for an edit of these.
	for _, field := range []string{
		"secretName", "secretTemplate", "renewBefore", "renewBeforePercentage", "renewal", "revisionHistoryLimit",
		"keystores", "additionalOutputFormats",
	} {
		spec = tree.With(spec, nil, field)
	}
	// One is issued for a Certificate of another name.
	recipe := tree.JSON([]any{m.Name, withoutDefaults(respelled(spec, "duration"), certificateDefaults)})
	for _, key := range keys {
		m.recipes[key] = recipe
	}
}
