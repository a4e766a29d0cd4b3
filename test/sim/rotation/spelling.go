package rotation

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"sync"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file writes values as the text of a source, and reads them back as a registry or a TLS client would.
// A value that stands beside another is spelled differently from one that stands alone.

// What has been written and read, which all histories share: spellings by value, and values by hash and by data.
var spellings, valuesByHash, valuesByData sync.Map

func spellingOf(of credential, value contents) string {
	if known, isKnown := spellings.Load(value); isKnown {
		return known.(string)
	}
	var text, hash string
	if of == pullSecret {
		text = dockerConfig(value)
		hash = standin.PullSecretHash(base64.StdEncoding.EncodeToString([]byte(text)))
	} else {
		text = pemBundle(value)
		hash = standin.BundleHash(text)
	}
	valuesByHash.Store(hash, value)
	spellings.Store(value, text)
	return text
}

// valueWithHash returns what a token asks for.
func valueWithHash(hash string) contents {
	value, _ := valuesByHash.Load(hash)
	found, _ := value.(contents)
	return found
}

// dockerConfig gives the oldest login to one registry, and any other to a second.
func dockerConfig(value contents) string {
	var logins []int
	value.each(func(_ credential, n int) { logins = append(logins, n) })
	if len(logins) == 1 {
		auth := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "robot:%d", logins[0]))
		return `{"auths":{"registry.example.com":{"auth":"` + auth + `"}}}`
	}
	return fmt.Sprintf(`{ "auths": {
  "other.example.com": { "username": "robot", "password": "%d" },
  "https://registry.example.com/v2/": { "password": "%d", "username": "robot" }
} }
`, logins[1], logins[0])
}

func pemBundle(value contents) (text string) {
	value.each(func(c credential, n int) {
		der := certificate(c.version(n).String())
		if value == value.oldest() {
			text = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
			return
		}
		text = fmt.Sprintf("# CA %d\n-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n%s",
			n, base64.StdEncoding.EncodeToString(der), text)
	})
	return text
}

// certificate returns the same self-signed certificate for a name every time.
func certificate(name string) []byte {
	key := ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", name))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: beginning.AddDate(-1, 0, 0), NotAfter: beginning.AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	must(err)
	return der
}

// read returns the values in the data of a source.
func (c credential) read(data string) (value contents) {
	if known, isKnown := valuesByData.Load(data); isKnown || data == "" {
		value, _ = known.(contents)
		return value
	}
	if c == pullSecret {
		for _, password := range passwordsIn(data) {
			value |= c.version(number(password))
		}
	} else {
		value = certificatesIn(data)
	}
	valuesByData.Store(data, value)
	return value
}

// passwordsIn returns what a registry would be sent for each entry.
func passwordsIn(data string) (passwords []string) {
	text, err := base64.StdEncoding.DecodeString(data)
	must(err)
	var config struct {
		Auths map[string]struct {
			Auth     []byte
			Password string
		}
	}
	must(json.Unmarshal(text, &config))
	for _, entry := range config.Auths {
		if _, password, hasAuth := strings.Cut(string(entry.Auth), ":"); hasAuth {
			entry.Password = password
		}
		passwords = append(passwords, entry.Password)
	}
	return passwords
}

// certificatesIn goes by the name of each certificate, so it also reads bundles that have been joined.
func certificatesIn(data string) (value contents) {
	for block, rest := pem.Decode([]byte(data)); block != nil; block, rest = pem.Decode(rest) {
		parsed, err := x509.ParseCertificate(block.Bytes)
		must(err)
		name, version, _ := strings.Cut(parsed.Subject.CommonName, "#")
		value |= credentialOf(name).version(number(version))
	}
	return value
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	must(err)
	return n
}
