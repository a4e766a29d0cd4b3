package content

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// Credential is one thing in a source that can be revoked by itself: a login, a certificate or a key.
type Credential struct {
	// Value is the same however the credential is spelled, and wherever it stands. It is secret.
	Value string
	// Registry is the one that the entry is for, if the source has an entry for each.
	// It is no part of Value, since one registry can have many names.
	Registry string
}

// Credentials returns those in the part of a source that HyperShift reads.
func Credentials(reference hypershift.Reference, source tree.Map) []Credential {
	var all []Credential
	for key := range reference.UsedData(source) {
		text, _ := hypershift.Value(source, key)
		format, isKeyedByRegistry := reference.Keys[hypershift.AnyKey]
		if !isKeyedByRegistry {
			format = reference.Keys[key]
		}
		found := credentialsIn(format, key, text)
		// What cannot be taken apart is one credential.
		if whole := strings.TrimSpace(text); len(found) == 0 && whole != "" {
			found = []Credential{{Value: whole}}
		}
		for _, credential := range found {
			if isKeyedByRegistry {
				credential.Registry = key
			}
			all = append(all, credential)
		}
	}
	return all
}

func credentialsIn(format hypershift.Format, key, text string) []Credential {
	switch {
	case format == hypershift.DockerConfig:
		return registryLogins(text)
	case format == hypershift.SSHPublicKey:
		return eachLine(text, sshKey)
	case format == hypershift.Kubeconfig, key == "clouds.yaml":
		var document any
		_ = yaml.Unmarshal([]byte(text), &document) // One that does not parse has no fields.
		return secretFields("", document)
	case key == "htpasswd":
		return eachLine(text, strings.TrimSpace)
	case key == "ibm-credentials.env":
		return eachLine(text, apiKey)
	}
	return certificatesAndKeys(text)
}

// registryLogins counts both forms of a login if an entry has both, since clients differ in which they send.
func registryLogins(text string) (logins []Credential) {
	var config struct {
		Auths map[string]struct{ Auth, Username, Password, IdentityToken, RegistryToken string }
	}
	_ = json.Unmarshal([]byte(text), &config) // One that does not parse has no entries.
	for registry, entry := range config.Auths {
		values := []string{decoded(entry.Auth), entry.IdentityToken, entry.RegistryToken}
		if entry.Password != "" {
			values = append(values, entry.Username+":"+entry.Password)
		}
		for _, value := range values {
			// A login beside a token has a user's name and no password.
			if value = strings.Trim(value, "\x00 \r\n"); value != "" && !strings.HasSuffix(value, ":") {
				logins = append(logins, Credential{Value: value, Registry: registryName(registry)})
			}
		}
	}
	return logins
}

// registryName gives one name to the spellings of a registry that clients take for the same.
func registryName(key string) string {
	key = strings.ToLower(key)
	host, path, _ := strings.Cut(key, "/")
	if _, address, isURL := strings.Cut(key, "://"); isURL {
		host, _, _ = strings.Cut(address, "/")
		path = ""
	}
	host = strings.TrimSuffix(host, ":443")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	return strings.TrimSuffix(host+"/"+path, "/")
}

// decoded returns what a text in base64 stands for, however it is wrapped or padded. Any other text stays as it is.
func decoded(text string) string {
	bytes, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	if err != nil {
		return text
	}
	return string(bytes)
}

// certificatesAndKeys is more lenient than package pem: a block that any reader may accept has to count.
func certificatesAndKeys(text string) (found []Credential) {
	for _, block := range strings.Split(text, "-----BEGIN ")[1:] {
		label, rest, _ := strings.Cut(block, "-----")
		body, _, _ := strings.Cut(rest, "-----END")
		value := decoded(body)
		if strings.HasSuffix(label, "PRIVATE KEY") {
			value = inPKCS8(&pem.Block{Type: label, Bytes: []byte(value)})
		}
		found = append(found, Credential{Value: value})
	}
	return found
}

// inPKCS8 returns a private key in one of its several encodings, or as it is if it cannot be read.
func inPKCS8(block *pem.Block) string {
	if key, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(block)); err == nil {
		if der, err := x509.MarshalPKCS8PrivateKey(key); err == nil {
			return string(der)
		}
	}
	return string(block.Bytes)
}

// eachLine returns the value of each line that has one and is no comment.
func eachLine(text string, valueOf func(line string) string) (found []Credential) {
	for line := range strings.Lines(text) {
		if value := valueOf(line); value != "" && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			found = append(found, Credential{Value: value})
		}
	}
	return found
}

// sshKey leaves out a line's options and comment.
func sshKey(line string) string {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
		return string(key.Marshal())
	}
	fields := strings.Fields(line)
	return strings.Join(fields[:min(2, len(fields))], " ")
}

func apiKey(line string) string {
	_, key, _ := strings.Cut(line, "APIKEY=")
	return strings.Trim(key, "\"' \r\n")
}

// secretFields finds the credentials in a kubeconfig or a clouds.yaml. name is that of the field that holds the node.
func secretFields(name string, node any) (found []Credential) {
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			found = append(found, secretFields(name, child)...)
		}
	case []any:
		for _, item := range node {
			found = append(found, secretFields(name, item)...)
		}
	case string:
		if strings.HasSuffix(name, "-data") {
			return certificatesAndKeys(decoded(node))
		}
		isSecret := func(word string) bool { return strings.HasSuffix(name, word) }
		if node != "" && slices.ContainsFunc([]string{"token", "password", "secret"}, isSecret) {
			return []Credential{{Value: node}}
		}
	}
	return found
}
