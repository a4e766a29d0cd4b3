package protocol

import (
	"bytes"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

var errNoCertificate = errors.New("it holds no PEM certificate")

// Auths returns the entries of a pull secret by registry.
func Auths(pullSecret []byte) (map[string]map[string]any, error) {
	var config struct {
		Auths map[string]map[string]any `json:"auths"`
	}
	// The decoder's own error can quote its input.
	if json.Unmarshal(pullSecret, &config) != nil || config.Auths == nil {
		return nil, errors.New(`it is not JSON of the form {"auths": {"registry": {...}}}`)
	}
	return config.Auths, nil
}

// SamePullSecret reports whether both are valid and hold the same credentials, however laid out.
func SamePullSecret(a, b []byte) bool {
	authsA, errA := Auths(a)
	authsB, errB := Auths(b)
	return errA == nil && errB == nil && reflect.DeepEqual(authsA, authsB)
}

// Certificates returns the DER form of each certificate in a PEM bundle. A bundle may be empty or
// all comments, but it may not hold a damaged block or one of another type, such as a private key.
func Certificates(bundle []byte) ([]string, error) {
	var certificates []string
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		// crypto/x509 is stricter than the node's trust store: it rejects CAs that are in real use,
		// for a negative serial number among other things.
		var outline struct {
			Body, Algorithm asn1.RawValue
			Signature       asn1.BitString
		}
		if _, err := asn1.Unmarshal(block.Bytes, &outline); err != nil || block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("PEM block %d is not a certificate", len(certificates)+1)
		}
		certificates = append(certificates, string(block.Bytes))
	}
	// pem.Decode skips what it cannot read.
	if bytes.Count(bundle, []byte("-----BEGIN ")) != len(certificates) {
		return nil, errors.New("a PEM block is damaged, or lacks the line break before it")
	}
	if len(certificates) == 0 && len(Lines(bundle)) > 0 {
		return nil, errNoCertificate
	}
	return certificates, nil
}

// Lines returns the trimmed lines of a text that are neither blank nor comments.
func Lines(text []byte) []string {
	var lines []string
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}
