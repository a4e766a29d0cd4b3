package content_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestCheck(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	wrapped, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	block := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	pkcs1 := block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	pkcs8 := block("PRIVATE KEY", wrapped)
	ca := fixtures.CA()
	expiring := func(days int) string { return fixtures.Certificate(fixtures.Now.AddDate(0, 0, days)) }

	for name, test := range map[string]struct {
		format      hypershift.Format
		value, want string
	}{
		"pull secret":            {hypershift.DockerConfig, `{"auths": {"r": {"auth": "YTpi"}}}`, ""},
		"pull secret, by name":   {hypershift.DockerConfig, `{"auths": {"r": {"username": "a", "password": "b"}}}`, ""},
		"pull secret, not JSON":  {hypershift.DockerConfig, "hunter2", code.InvalidContent},
		"pull secret, empty":     {hypershift.DockerConfig, "{}", code.DoubtfulContent},
		"pull secret, unencoded": {hypershift.DockerConfig, `{"auths": {"r": {"auth": "a:hunter2"}}}`, code.DoubtfulContent},
		"not JSON":               {hypershift.JSONDocument, "hunter2", code.InvalidContent},
		"bundle with comments":   {hypershift.Certificates, "# one\n" + ca + "# two\n" + ca, ""},
		"bundle, run together":   {hypershift.Certificates, strings.TrimSpace(ca) + ca, code.InvalidContent},
		"bundle, cut short":      {hypershift.Certificates, ca + ca[:100], code.InvalidContent},
		"bundle, empty":          {hypershift.Certificates, "\n", code.DoubtfulContent},
		"bundle with a key":      {hypershift.Certificates, ca + pkcs8, code.DoubtfulContent},
		"bundle, not X.509":      {hypershift.Certificates, block("CERTIFICATE", []byte("hunter2")), code.DoubtfulContent},
		"31 days left":           {hypershift.Certificates, expiring(31), ""},
		"29 days left":           {hypershift.Certificates, ca + expiring(29), code.CertificateExpiring},
		"expired":                {hypershift.Certificates, expiring(-1), code.CertificateExpiring},
		"not valid yet":          {hypershift.Certificates, expiring(4000), code.DoubtfulContent},
		"private key":            {hypershift.PrivateKey, pkcs8, ""},
		"certificate as key":     {hypershift.PrivateKey, ca, code.InvalidContent},
		"signing key":            {hypershift.RSAKeyPKCS1, pkcs1, ""},
		"signing key, PKCS#8":    {hypershift.RSAKeyPKCS1, pkcs8, code.InvalidContent},
		"SSH key":                {hypershift.SSHPublicKey, fixtures.SSHKey(), ""},
		"SSH key, private":       {hypershift.SSHPublicKey, pkcs1, code.InvalidContent},
		"kubeconfig":             {hypershift.Kubeconfig, "clusters: [{name: a}]", ""},
		"no kubeconfig":          {hypershift.Kubeconfig, "hunter2", code.DoubtfulContent},
		"AES key":                {hypershift.AESKey, strings.Repeat("k", 32), ""},
		"AES key with a newline": {hypershift.AESKey, strings.Repeat("k", 32) + "\n", code.DoubtfulContent},
	} {
		got, message := content.Check(test.format, test.value, fixtures.Now)
		if got != test.want || strings.Contains(message, "hunter2") {
			t.Errorf("%s: got %q (%s), want %q and no quotation", name, got, message, test.want)
		}
	}
}

func TestBundles(t *testing.T) {
	soon := fixtures.Now.AddDate(0, 1, 0)
	first, second := fixtures.CA(), fixtures.Certificate(soon)
	if got := content.Expiry(first + second); !got.Equal(soon) {
		t.Errorf("the bundle expires at %v, want %v", got, soon)
	}
	if !content.Contains(first+"# note\n"+second, second) || content.Contains(first, first+second) {
		t.Error("Contains must compare the certificates, and only those")
	}
}

func TestPlaceholderCA(t *testing.T) {
	bundle, err := content.NewPlaceholderCA(fixtures.Now)
	if err != nil {
		t.Fatal(err)
	}
	if problem, message := content.Check(hypershift.Certificates, bundle, fixtures.Now); problem != "" {
		t.Errorf("the placeholder has a problem: %s", message)
	}
	if !content.IsPlaceholderCA(bundle) || content.IsPlaceholderCA(fixtures.CA()) {
		t.Error("the placeholder cannot be told from a real CA")
	}
}
