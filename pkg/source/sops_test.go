package source_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/pgp"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var stores = config.NewStoresConfig()

func sealedFor(key keys.MasterKey, regex string) sops.Metadata {
	return sops.Metadata{KeyGroups: []sops.KeyGroup{{key}}, EncryptedRegex: regex}
}

func newPGPKey(t *testing.T) *openpgp.Entity {
	t.Helper()
	key, err := openpgp.NewEntity("Test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(t, err)
	return key
}

func armored(t *testing.T, blockType string, serialize func(io.Writer) error) []byte {
	t.Helper()
	var text bytes.Buffer
	writer, err := armor.Encode(&text, blockType, nil)
	check(t, err)
	check(t, serialize(writer))
	check(t, writer.Close())
	return append(text.Bytes(), '\n')
}

func wantOpened(t *testing.T, snapshot *fleet.Snapshot, opened bool) {
	t.Helper()
	wantObjects(t, snapshot, "pull")
	object := find(t, snapshot, "Secret", "pull")
	wantEqual(t, "Decrypted and Encrypted", []bool{opened, !opened}, []bool{object.Decrypted, object.Encrypted})
	wantEqual(t, "has the value", opened, tree.String(object.Content, "data", "key") == encode(password))
	wantEqual(t, "sops", nil, object.Content["sops"])
}

func TestSOPSWithAge(t *testing.T) {
	identity, recipient := testenv.NewAgeKey(t)
	stranger, _ := testenv.NewAgeKey(t)
	key, err := age.MasterKeyFromRecipient(recipient)
	check(t, err)
	sealed := testenv.EncryptYAML(t, recipient, "# The pull secret.\n"+secret("pull", password))
	generator := func(input string) string {
		return "namespace: clusters\nsecretGenerator: [{name: pull, options: {disableNameSuffixHash: true}, " + input + "}]"
	}
	// SOPS would find this key by itself, and must not.
	t.Setenv("SOPS_AGE_KEY", identity)

	for name, content := range map[string]files{
		"plain root": {"clusters/a.yaml": sealed},
		"CRLF":       {"clusters/a.yaml": "\ufeff" + strings.ReplaceAll(sealed, "\n", "\r\n")},
		"JSON": {"clusters/a.json": testenv.Encrypt(t, json.NewStore(&stores.JSON), sealedFor(key, "^data$"),
			`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull", "namespace": "clusters"}, "data": {"key": "`+encode(password)+`"}}`)},
		"resource": {"clusters/a/a.yaml": sealed, kustomization: "resources: [a.yaml]\nlabels: [{pairs: {a: b}}]"},
		"env file": {kustomization: generator("envs: [a.env]"),
			"clusters/a/a.env": testenv.Encrypt(t, dotenv.NewStore(&stores.Dotenv), sealedFor(key, ""), "key="+password+"\n")},
		"binary file": {kustomization: generator("files: [key]"),
			"clusters/a/key": testenv.Encrypt(t, json.NewBinaryStore(&stores.JSONBinary), sealedFor(key, ""), password)},
	} {
		t.Run(name, func(t *testing.T) {
			wantOpened(t, readFiles(t, content, source.Keys{Age: []byte("# Two keys.\r\n" + stranger + "\r\n" + identity)}), true)
			wantOpened(t, readFiles(t, content, source.Keys{Age: []byte(stranger)}), false)
			wantOpened(t, readFiles(t, content), false)
		})
	}

	ring := source.Keys{Age: []byte(identity)}
	t.Run("encrypting again changes nothing", func(t *testing.T) {
		plain := secret("pull", "'yes'") + "---\n" + configMap("ca", "|\n    a\n    b") + "---\n" + pool("web")
		for range 2 {
			wantEqual(t, "objects", contents(readFiles(t, files{"clusters/a.yaml": plain})),
				contents(readFiles(t, files{"clusters/a.yaml": testenv.EncryptYAML(t, recipient, plain)}, ring)))
		}
	})
	t.Run("edited by hand", func(t *testing.T) {
		metadataless, _, _ := strings.Cut(sealed, "sops:")
		for text, says := range map[string]string{strings.Replace(sealed, "name: pull", "name: other", 1): "MAC", metadataless: "metadata"} {
			wantProblem(t, readFiles(t, files{"clusters/a.yaml": text}, ring), code.DecryptionFailed, says)
			wantProblem(t, readFiles(t, files{"clusters/a/a.yaml": text, kustomization: "resources: [a.yaml]"}, ring),
				code.DecryptionFailed, "a.yaml", says)
		}
	})
	t.Run("names encrypted too", func(t *testing.T) {
		whole := testenv.Encrypt(t, yaml.NewStore(&stores.YAML), sealedFor(key, ""), secret("pull", password))
		for _, content := range []files{
			{"clusters/a.yaml": whole},
			{"clusters/a/a.yaml": whole, kustomization: "resources: [a.yaml]\nnamespace: clusters"},
		} {
			wantOpened(t, readFiles(t, content, ring), true)
			blind := readFiles(t, content)
			if len(blind.Objects) > 0 || len(blind.Unreadable) != 1 ||
				len(blind.Problems) != 1 || blind.Problems[0].Code != code.SecretEncrypted {
				t.Errorf("want one unreadable file and why, got %+v", blind)
			}
		}
	})
	t.Run("a pull request is not decrypted", func(t *testing.T) {
		repo := newRepo(t, files{"clusters/a.yaml": sealed})
		commit := repo.Commit("first")
		repository := open(t, source.Options{Location: repo.Dir, Keys: ring})
		wantOpened(t, read(t, repository, commit), true)
		merged, err := repository.Merge(t.Context(), commit, commit)
		check(t, err)
		wantOpened(t, merged, false)
		wantOpened(t, read(t, repository, commit), true)
	})
}

func TestSOPSWithPGP(t *testing.T) {
	key, stranger := newPGPKey(t), newPGPKey(t)
	private := func(key *openpgp.Entity) []byte {
		return armored(t, openpgp.PrivateKeyType, func(w io.Writer) error { return key.SerializePrivate(w, nil) })
	}
	// SOPS encrypts for the keys in this ring, without gpg.
	t.Setenv("GNUPGHOME", t.TempDir())
	var public bytes.Buffer
	check(t, key.Serialize(&public))
	check(t, os.WriteFile(filepath.Join(os.Getenv("GNUPGHOME"), "pubring.gpg"), public.Bytes(), 0o600))
	metadata := sealedFor(pgp.NewMasterKeyFromFingerprint(fmt.Sprintf("%X", key.PrimaryKey.Fingerprint)), "^stringData$")
	content := files{
		"clusters/a.yaml": testenv.Encrypt(t, yaml.NewStore(&stores.YAML), metadata, secret("pull", password)),
	}

	wantOpened(t, readFiles(t, content, source.Keys{PGP: append(private(stranger), private(key)...)}), true)
	wantOpened(t, readFiles(t, content, source.Keys{PGP: private(stranger)}), false)

	check(t, stranger.EncryptPrivateKeys([]byte(password), nil))
	for says, ring := range map[string]source.Keys{
		"--export-secret-keys": {PGP: armored(t, openpgp.PublicKeyType, key.Serialize)},
		"passphrase":           {PGP: armored(t, openpgp.PrivateKeyType, func(w io.Writer) error { return stranger.SerializePrivateWithoutSigning(w, nil) })},
		"age-keygen":           {Age: []byte(password)},
	} {
		_, err := source.Open(source.Options{Location: t.TempDir(), Keys: ring})
		wantError(t, err, says)
	}
}

func TestKeyServiceIsCalledOnlyWithConsent(t *testing.T) {
	// This stand-in for Vault's transit engine returns what it is given.
	var calls atomic.Int32
	var down atomic.Bool
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if calls.Add(1); down.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		body, _ := io.ReadAll(request.Body)
		_, _ = io.WriteString(w, `{"data": `+strings.NewReplacer("plaintext", "ciphertext", "ciphertext", "plaintext").Replace(string(body))+"}")
	}))
	defer vault.Close()
	t.Setenv("VAULT_TOKEN", "test")
	metadata := sealedFor(hcvault.NewMasterKey(vault.URL, "transit", "key"), "^stringData$")
	repo := newRepo(t, files{
		"clusters/a.yaml": testenv.Encrypt(t, yaml.NewStore(&stores.YAML), metadata, secret("pull", password)),
	})
	commit := repo.Commit("first")
	identity, _ := testenv.NewAgeKey(t)
	withConsent := open(t, source.Options{Location: repo.Dir, Keys: source.Keys{KMS: true}})

	calls.Store(0)
	wantOpened(t, read(t, open(t, source.Options{Location: repo.Dir, Keys: source.Keys{Age: []byte(identity), GnuPG: true}}), commit), false)
	_, err := withConsent.Merge(t.Context(), commit, commit)
	check(t, err)
	wantEqual(t, "calls", int32(0), calls.Load())

	down.Store(true)
	wantKeyFailure(t, read(t, withConsent, commit), "Vault refused (HTTP 403)")
	down.Store(false)
	wantOpened(t, read(t, withConsent, commit), true)
}
