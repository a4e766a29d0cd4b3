// Package content judges the values that a HostedCluster references: pull secrets, certificates and keys.
// What it says about a value never quotes it. It also takes a value apart into its credentials, which are secret.
package content

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

const expiryNotice = 30 * 24 * time.Hour

// Check returns the code and message of what is wrong with a value, or "" if nothing is.
// Only code.InvalidContent means that the value cannot work.
func Check(format hypershift.Format, value string, now time.Time) (problem, message string) {
	switch format {
	case hypershift.DockerConfig:
		return checkPullSecret(value)
	case hypershift.JSONDocument:
		if !json.Valid([]byte(value)) {
			return code.InvalidContent, "the value is not JSON; correct it"
		}
	case hypershift.Certificates:
		return checkCertificates(value, now)
	case hypershift.PrivateKey, hypershift.RSAKeyPKCS1:
		blocks, whole := pemBlocks(value)
		if !whole || !slices.ContainsFunc(blocks, isPrivateKey) {
			return code.InvalidContent, "the value is not a PEM private key; " +
				"paste the whole key, with its BEGIN and END lines"
		}
		if _, err := x509.ParsePKCS1PrivateKey(blocks[0].Bytes); err != nil && format == hypershift.RSAKeyPKCS1 {
			return code.InvalidContent, "HyperShift reads only an RSA key in PKCS#1 form; " +
				"convert it with openssl rsa -traditional"
		}
	case hypershift.SSHPublicKey:
		if strings.Contains(value, "PRIVATE KEY") {
			return code.InvalidContent, "this is a private key, which would be copied to every node; " +
				"use the .pub file, and replace the key"
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(value)); err != nil {
			return code.DoubtfulContent, "the value does not parse as an SSH public key; " +
				"paste the content of the .pub file"
		}
	case hypershift.Kubeconfig:
		var config struct{ Clusters []any }
		if yaml.Unmarshal([]byte(value), &config) != nil || len(config.Clusters) == 0 {
			return code.DoubtfulContent, "the value is not a kubeconfig that names a cluster; " +
				"check it with kubectl config view"
		}
	case hypershift.AESKey:
		if !slices.Contains([]int{16, 24, 32}, len(value)) {
			return code.DoubtfulContent, "an AES key is 16, 24 or 32 raw bytes, and this is not; " +
				"check for a final newline or double encoding"
		}
	}
	return "", ""
}

func checkPullSecret(value string) (problem, message string) {
	var config struct {
		Auths map[string]struct{ Auth, Username, IdentityToken string }
	}
	if json.Unmarshal([]byte(value), &config) != nil {
		return code.InvalidContent, "the value is not a pull secret in JSON; " +
			`write {"auths": {...}} as in ~/.docker/config.json`
	}
	if len(config.Auths) == 0 {
		return code.DoubtfulContent, "the pull secret names no registry; add one under auths"
	}
	for _, entry := range config.Auths {
		decoded, err := base64.StdEncoding.DecodeString(entry.Auth)
		hasUserAndPassword := err == nil && strings.Contains(string(decoded), ":")
		hasOtherCredential := entry.Username != "" || entry.IdentityToken != ""
		if !hasUserAndPassword && !hasOtherCredential {
			return code.DoubtfulContent, "an entry of the pull secret has no usable credential; " +
				"set its auth to the base64 of user:password"
		}
	}
	return "", ""
}

// pemBlocks returns the blocks in a text, and whether every BEGIN line led to one.
func pemBlocks(text string) (blocks []*pem.Block, whole bool) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks, len(blocks) > 0 && len(blocks) == strings.Count(text, "-----BEGIN")
}

func isPrivateKey(block *pem.Block) bool {
	return strings.HasSuffix(block.Type, "PRIVATE KEY")
}

func checkCertificates(value string, now time.Time) (problem, message string) {
	blocks, whole := pemBlocks(value)
	switch {
	case strings.TrimSpace(value) == "":
		return code.DoubtfulContent, "the value is empty; add a PEM certificate"
	case !whole:
		return code.InvalidContent, "the value is not PEM, or a block in it is cut short; " +
			"paste whole certificates, each with BEGIN and END on lines of their own"
	case slices.ContainsFunc(blocks, isPrivateKey):
		return code.DoubtfulContent, "a private key lies among the certificates; remove it, and replace the key"
	}
	for i, block := range blocks {
		certificate, err := x509.ParseCertificate(block.Bytes)
		switch {
		case err != nil:
			return code.DoubtfulContent, fmt.Sprintf("block %d is not an X.509 certificate; "+
				"check it with openssl x509", i+1)
		case now.After(certificate.NotAfter):
			return code.CertificateExpiring, fmt.Sprintf("certificate %d expired on %s; replace it",
				i+1, certificate.NotAfter.Format(time.DateOnly))
		case now.Add(expiryNotice).After(certificate.NotAfter):
			return code.CertificateExpiring, fmt.Sprintf("certificate %d expires on %s; replace it before then",
				i+1, certificate.NotAfter.Format(time.DateOnly))
		case now.Before(certificate.NotBefore):
			return code.DoubtfulContent, fmt.Sprintf("certificate %d is not valid until %s; wait, or issue it again",
				i+1, certificate.NotBefore.Format(time.DateOnly))
		}
	}
	return "", ""
}

// Expiry returns when the first certificate in a bundle expires, or the zero time if it holds none.
func Expiry(bundle string) time.Time {
	var first time.Time
	blocks, _ := pemBlocks(bundle)
	for _, block := range blocks {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err == nil && (first.IsZero() || certificate.NotAfter.Before(first)) {
			first = certificate.NotAfter
		}
	}
	return first
}

// Contains reports whether every certificate of part is in bundle.
func Contains(bundle, part string) bool {
	all, _ := pemBlocks(bundle)
	wanted, _ := pemBlocks(part)
	return !slices.ContainsFunc(wanted, func(block *pem.Block) bool {
		return !slices.ContainsFunc(all, func(other *pem.Block) bool { return slices.Equal(other.Bytes, block.Bytes) })
	})
}

// SurviveJoining reports whether two bundles keep all their blocks when one is appended to the other as it is.
func SurviveJoining(first, second string) bool {
	before, _ := pemBlocks(first)
	after, _ := pemBlocks(second)
	joined, _ := pemBlocks(first + second)
	return len(joined) >= len(before)+len(after)
}

// SSHKeys returns the keys in an authorized_keys text, without regard to spacing and blank lines.
func SSHKeys(text string) []string {
	var keys []string
	for line := range strings.Lines(text) {
		if key := strings.Join(strings.Fields(line), " "); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
