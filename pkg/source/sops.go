package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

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
	"google.golang.org/grpc"

	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
)

// Keys open files that SOPS encrypted.
type Keys struct {
	// Age holds age identities, one to a line. PGP holds armored private keys without a passphrase.
	Age, PGP []byte
	// GnuPG lets SOPS run gpg on the key ring in GNUPGHOME.
	GnuPG bool
	// KMS lets SOPS call AWS KMS, GCP KMS, Azure Key Vault and Vault with the environment's credentials.
	// It is a separate consent because the file, and so the repository, names the service to call.
	KMS bool
}

// keyring is a SOPS key service that uses only the keys it was given. A nil *keyring opens nothing.
type keyring struct {
	keyservice.LocalClient
	age        []age.Identity
	pgp        openpgp.EntityList
	gnuPG, kms bool
}

func newKeyring(keys Keys) (*keyring, error) {
	if len(keys.Age)+len(keys.PGP) == 0 && !keys.GnuPG && !keys.KMS {
		return nil, nil
	}
	ring := &keyring{
		LocalClient: keyservice.NewLocalClient(),
		pgp:         readKeyRings(keys.PGP), gnuPG: keys.GnuPG, kms: keys.KMS,
	}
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
	return ring, nil
}

// usesKeyService reports whether gpg or a KMS is asked, so that a file that does not open now may open later.
func (k *keyring) usesKeyService() bool {
	return k != nil && (k.gnuPG || k.kms)
}

// Decrypt opens a file's data key.
func (k *keyring) Decrypt(
	ctx context.Context, request *keyservice.DecryptRequest, options ...grpc.CallOption,
) (*keyservice.DecryptResponse, error) {
	var plain io.Reader
	err := errors.New("no such key is configured")
	encrypted := bytes.NewReader(request.Ciphertext)
	switch request.Key.KeyType.(type) {
	case *keyservice.Key_AgeKey:
		if len(k.age) > 0 {
			plain, err = age.Decrypt(agearmor.NewReader(encrypted), k.age...)
		}
	case *keyservice.Key_PgpKey:
		if plain, err = k.decryptPGP(encrypted); err != nil && k.gnuPG {
			return k.LocalClient.Decrypt(ctx, request, options...)
		}
	default:
		if k.kms {
			return k.LocalClient.Decrypt(ctx, request, options...)
		}
	}
	if err != nil {
		return nil, err
	}
	dataKey, err := io.ReadAll(plain)
	return &keyservice.DecryptResponse{Plaintext: dataKey}, err
}

func (k *keyring) decryptPGP(encrypted io.Reader) (io.Reader, error) {
	block, err := pgparmor.Decode(encrypted)
	if err != nil {
		return nil, err
	}
	message, err := openpgp.ReadMessage(block.Body, k.pgp, nil, nil)
	if err != nil {
		return nil, err
	}
	return message.UnverifiedBody, nil
}

func sopsStore(file string) sops.Store {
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
	return json.NewBinaryStore(&stores.JSONBinary)
}

var errNotSOPS = errors.New("the file holds SOPS ciphertext without valid sops metadata; " +
	"encrypt it again from the plain text")

// open decrypts a file if SOPS encrypted it for one of the keys. Any other file comes back as it is.
func (k *keyring) open(file string, text []byte) (plain []byte, decrypted bool, err error) {
	if k == nil {
		return text, false, nil
	}
	normalized := yamldoc.Normalize(text)
	if !bytes.Contains(normalized, []byte("ENC[AES256_GCM,")) {
		return text, false, nil
	}
	if _, fault := yamldoc.Parse(normalized); fault != nil && isManifestName(file) {
		return text, false, nil // The caller reports this, and SOPS is spared a file beyond the limits.
	}
	// SOPS panics on some malformed files, and one bad file must not stop the rest.
	defer func() {
		if recover() != nil {
			plain, decrypted, err = nil, false, errNotSOPS
		}
	}()
	store := sopsStore(file)
	encrypted, err := store.LoadEncryptedFile(normalized)
	if err != nil {
		return nil, false, errNotSOPS
	}
	services := []keyservice.KeyServiceClient{k}
	dataKey, err := encrypted.Metadata.GetDataKeyWithKeyServices(services, sops.DefaultDecryptionOrder)
	if err != nil {
		return text, false, nil //nolint:nilerr // Without a fitting key the objects are marked as encrypted.
	}
	cipher := aes.NewCipher()
	computed, err := encrypted.Decrypt(dataKey, cipher)
	lastModified := encrypted.Metadata.LastModified.Format(time.RFC3339)
	stored, macErr := cipher.Decrypt(encrypted.Metadata.MessageAuthenticationCode, dataKey, lastModified)
	if err != nil || macErr != nil || stored != computed {
		return nil, false, errors.New("the file was edited after SOPS encrypted it, so its MAC does not match; " +
			"restore it and edit it with sops")
	}
	if plain, err = store.EmitPlainFile(encrypted.Branches); err != nil {
		return nil, false, fmt.Errorf("the decrypted file cannot be written as %s; encrypt it again", path.Ext(file))
	}
	return plain, true, nil
}

func isManifestName(file string) bool {
	return isRelevant(&entry{name: path.Base(file)})
}
