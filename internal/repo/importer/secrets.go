package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/stores/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const (
	secretSuffix = ".sops.yaml"
	// sopsFormat is the release of SOPS whose format is written.
	sopsFormat   = "3.13.3"
	secretFields = "^(data|stringData)$"
)

func keysOf(recipients []string) (keys sops.KeyGroup, err error) {
	for _, recipient := range recipients {
		key, err := age.MasterKeyFromRecipient(recipient)
		if err != nil { // It would quote the value, which may be a private key.
			return nil, errors.New("--age-recipient is no public key; give one that starts with age1, as age-keygen -y prints it")
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// patternOf returns the pattern by which SOPS encrypts some fields. It goes by their keys alone.
func patternOf(fields []tree.Path) string {
	var keys []string
	for _, field := range fields {
		key := field[len(field)-1]
		if field[0] == "data" {
			key = "data" // A ConfigMap's key may well be "name".
		}
		keys = append(keys, regexp.QuoteMeta(key))
	}
	return "^(" + strings.Join(slices.Compact(keys), "|") + ")$"
}

// encrypt does what sops encrypt --encrypted-regex does.
func encrypt(manifest []byte, pattern string, recipients []string) ([]byte, error) {
	keys, err := keysOf(recipients)
	if err != nil {
		return nil, err
	}
	store := yaml.NewStore(&config.YAMLStoreConfig{Indent: 2})
	branches, err := store.LoadPlainFile(manifest)
	if err != nil {
		return nil, errors.New("an object cannot be read for encryption")
	}
	file := sops.Tree{Branches: branches, Metadata: sops.Metadata{
		KeyGroups: []sops.KeyGroup{keys}, EncryptedRegex: pattern, Version: sopsFormat, LastModified: time.Now().UTC(),
	}}
	dataKey, errs := file.GenerateDataKey()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	cipher := aes.NewCipher()
	mac, err := file.Encrypt(dataKey, cipher)
	if err == nil {
		modified := file.Metadata.LastModified.Format(time.RFC3339)
		file.Metadata.MessageAuthenticationCode, err = cipher.Encrypt(mac, dataKey, modified)
	}
	if err != nil {
		return nil, err
	}
	return store.EmitEncryptedFile(file)
}

// sopsRules returns a .sops.yaml by which new Secrets are encrypted like the imported ones.
func sopsRules(recipients []string) []byte {
	return fmt.Appendf(nil, "creation_rules:\n  - path_regex: '%s$'\n    encrypted_regex: '%s'\n    age: %q\n",
		regexp.QuoteMeta(secretSuffix), secretFields, strings.Join(recipients, ","))
}
