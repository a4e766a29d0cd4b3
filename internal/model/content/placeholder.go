package content

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"time"
)

const placeholderHeader = "# A placeholder by gitsync. Its key was discarded, so it has signed nothing.\n"

// NewPlaceholderCA returns a bundle that is valid and trusts nobody.
func NewPlaceholderCA(now time.Time) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "gitsync placeholder"},
		NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(100, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomains: []string{"invalid"},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return "", err
	}
	return placeholderHeader + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), nil
}

// IsPlaceholderCA reports whether a bundle came from NewPlaceholderCA.
func IsPlaceholderCA(bundle string) bool {
	return strings.HasPrefix(bundle, placeholderHeader)
}
