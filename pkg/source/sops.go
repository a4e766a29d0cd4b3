package source

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age/agessh"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	pgparmor "github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keyservice"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// Keys open files that SOPS encrypted.
type Keys struct {
	// Age holds age identities, one to a line. PGP holds armored private keys without a passphrase.
	Age, PGP []byte
	// SSH holds a private key without a passphrase, for files whose age recipient is an SSH key.
	SSH []byte
	// GnuPG lets SOPS run gpg on the key ring in GNUPGHOME.
	GnuPG bool
	// KMS lets SOPS call AWS KMS, GCP KMS, Azure Key Vault and Vault with the environment's credentials.
	// It is a separate consent because the file, and so the repository, names the service to call.
	KMS bool
}

// keyring holds the keys that gitsync was given. A nil *keyring opens nothing.
type keyring struct {
	age        []age.Identity
	pgp        openpgp.EntityList
	gnuPG, kms bool
	// silent holds the keys whose service has timed out, so that a revision waits once for each and not once a file.
	silent sync.Map
}

func newKeyring(keys Keys) (*keyring, error) {
	if len(keys.Age)+len(keys.PGP)+len(keys.SSH) == 0 && !keys.GnuPG && !keys.KMS {
		return nil, nil
	}
	ring := &keyring{pgp: readKeyRings(keys.PGP), gnuPG: keys.GnuPG, kms: keys.KMS}
	if len(keys.PGP) > 0 && len(ring.pgp.DecryptionKeys()) == 0 {
		return nil, errors.New("the PGP key cannot decrypt; export it with gpg --export-secret-keys --armor")
	}
	if slices.ContainsFunc(ring.pgp.DecryptionKeys(), func(key openpgp.Key) bool { return key.PrivateKey.Encrypted }) {
		return nil, errors.New("the PGP key has a passphrase; export a copy without one, or leave the key to gpg")
	}
	if len(keys.Age) > 0 {
		var err error
		if ring.age, err = age.ParseIdentities(bytes.NewReader(keys.Age)); err != nil {
			return nil, errors.New("the age key does not parse; give the output of age-keygen")
		}
	}
	if len(keys.SSH) > 0 {
		identity, err := agessh.ParseIdentity(keys.SSH)
		if err != nil {
			return nil, errors.New("the SSH key for SOPS does not parse; give an Ed25519 or RSA key without a passphrase")
		}
		ring.age = append(ring.age, identity)
	}
	return ring, nil
}

// usesKeyService reports whether gpg or a KMS is asked, so that a file that does not open now may open later.
func (k *keyring) usesKeyService() bool {
	return k != nil && (k.gnuPG || k.kms)
}

// forgetSilence gives every key service another chance.
func (k *keyring) forgetSilence() {
	if k != nil {
		k.silent.Clear()
	}
}

var errNoSuchKey = errors.New("no such key is configured")

func (k *keyring) decryptAge(encrypted []byte) ([]byte, error) {
	if len(k.age) == 0 {
		return nil, errNoSuchKey
	}
	plain, err := age.Decrypt(agearmor.NewReader(bytes.NewReader(encrypted)), k.age...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

func (k *keyring) decryptPGP(encrypted []byte) ([]byte, error) {
	block, err := pgparmor.Decode(bytes.NewReader(encrypted))
	if err != nil {
		return nil, err
	}
	message, err := openpgp.ReadMessage(block.Body, k.pgp, nil, nil)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(message.UnverifiedBody)
}

// sopsStore returns the store for a file's extension. Without a known one, it goes by the metadata, as Flux does.
func sopsStore(file string, text []byte) sops.Store {
	stores := config.NewStoresConfig()
	switch strings.ToLower(path.Ext(file)) {
	case ".yaml", ".yml":
		return yaml.NewStore(&stores.YAML)
	case ".json":
		return json.NewStore(&stores.JSON)
	case ".env":
		return dotenv.NewStore(&stores.Dotenv)
	case ".ini":
		return ini.NewStore(&stores.INI)
	}
	for _, store := range []sops.Store{
		json.NewStore(&stores.JSON), dotenv.NewStore(&stores.Dotenv), yaml.NewStore(&stores.YAML), ini.NewStore(&stores.INI),
	} {
		loaded, err := store.LoadEncryptedFile(text)
		if err != nil {
			continue
		}
		// SOPS keeps any other file as JSON with this one key.
		if _, isJSON := store.(*json.Store); !isJSON || len(loaded.Branches[0]) != 1 || loaded.Branches[0][0].Key != "data" {
			return store
		}
		break
	}
	return json.NewBinaryStore(&stores.JSONBinary)
}

var errNotSOPS = errors.New("the file holds SOPS ciphertext without valid sops metadata; " +
	"encrypt it again from the plain text")

// opened is a file after an attempt to decrypt it.
type opened struct {
	Text      []byte
	Decrypted bool
	// KeyFailure, if set, says why a key service that should have opened the file did not.
	KeyFailure string
}

func holdsCiphertext(text []byte) bool {
	return bytes.Contains(yamldoc.Normalize(text), []byte("ENC[AES256_GCM,"))
}

// open decrypts a file if SOPS encrypted it for one of the keys. Any other file comes back as it is.
func (k *keyring) open(ctx context.Context, file string, text []byte) (result opened, err error) {
	if k == nil || !holdsCiphertext(text) {
		return opened{Text: text}, nil
	}
	normalized := yamldoc.Normalize(text)
	_, fault := yamldoc.Parse(normalized)
	if fault != nil && (isManifestName(file) || fault.Code == code.LimitExceeded) {
		return opened{Text: text}, nil // The caller reports this, and SOPS is spared a file beyond the limits.
	}
	// SOPS panics on some malformed files, and one bad file must not stop the rest.
	defer func() {
		if recover() != nil {
			result, err = opened{}, errNotSOPS
		}
	}()
	store := sopsStore(file, normalized)
	encrypted, err := store.LoadEncryptedFile(normalized)
	if err != nil {
		return opened{}, errNotSOPS
	}
	keys := &fileKeys{ctx: ctx, ring: k, metadata: encrypted.Metadata}
	services := []keyservice.KeyServiceClient{keys}
	dataKey, err := encrypted.Metadata.GetDataKeyWithKeyServices(services, sops.DefaultDecryptionOrder)
	if err != nil {
		//nolint:nilerr // Without a fitting key the objects are marked as encrypted.
		return opened{Text: text, KeyFailure: strings.Join(keys.failures, ", and ")}, nil
	}
	cipher := aes.NewCipher()
	computed, err := encrypted.Decrypt(dataKey, cipher)
	lastModified := encrypted.Metadata.LastModified.Format(time.RFC3339)
	stored, macErr := cipher.Decrypt(encrypted.Metadata.MessageAuthenticationCode, dataKey, lastModified)
	if err != nil || macErr != nil || stored != computed {
		return opened{}, errors.New("the file was edited after SOPS encrypted it, so its MAC does not match; " +
			"restore it and edit it with sops")
	}
	plain, err := store.EmitPlainFile(encrypted.Branches)
	if err != nil {
		return opened{}, fmt.Errorf("the decrypted file cannot be written as %s; encrypt it again", path.Ext(file))
	}
	return opened{Text: plain, Decrypted: true}, nil
}

func isManifestName(file string) bool {
	return isRelevant(&entry{name: path.Base(file)})
}

// openValues decrypts each value of a Secret that is a whole SOPS file, as Flux does. A value that no key opens stays.
func (k *keyring) openValues(ctx context.Context, secret tree.Map) (result tree.Map, decrypted bool) {
	if k == nil || !hypershift.HoldsCiphertext(secret) {
		return secret, false
	}
	for key := range tree.Object(secret, "data") {
		value, _ := hypershift.Value(secret, key)
		if content, err := k.open(ctx, "value", []byte(value)); err == nil && content.Decrypted {
			secret, decrypted = tree.With(secret, base64.StdEncoding.EncodeToString(content.Text), "data", key), true
		}
	}
	return secret, decrypted
}
