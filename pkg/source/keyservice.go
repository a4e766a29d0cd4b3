package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/keyservice"
	"google.golang.org/grpc"
)

// keyServiceTimeout bounds one call to a KMS, Vault or gpg, with its retries. It is a variable for tests.
var keyServiceTimeout = 30 * time.Second

// serviceKey is a key of a file that something outside this process holds.
type serviceKey interface {
	keys.MasterKey
	DecryptContext(context.Context) ([]byte, error)
}

// fileKeys is the SOPS key service for one file. It tries the key ring, and then the services that it may call.
type fileKeys struct {
	keyservice.LocalClient
	// ctx is here because SOPS calls Decrypt with a context that never ends.
	ctx      context.Context
	ring     *keyring
	metadata sops.Metadata
	// failures says why each service that was called gave no key.
	failures []string
}

// Decrypt opens the file's data key.
func (f *fileKeys) Decrypt(
	_ context.Context, request *keyservice.DecryptRequest, _ ...grpc.CallOption,
) (*keyservice.DecryptResponse, error) {
	var dataKey []byte
	err := errNoSuchKey
	switch request.Key.KeyType.(type) {
	case *keyservice.Key_AgeKey:
		dataKey, err = f.ring.decryptAge(request.Ciphertext)
	case *keyservice.Key_PgpKey:
		if dataKey, err = f.ring.decryptPGP(request.Ciphertext); err != nil && f.ring.gnuPG {
			// That gpg lacks a key is no failure of a service, but that it hangs is.
			if dataKey, err = f.call(request); errors.Is(err, context.DeadlineExceeded) {
				f.failures = append(f.failures, "gpg "+causeOf(err))
			}
		}
	default:
		if !f.ring.kms {
			break
		}
		if dataKey, err = f.call(request); err != nil {
			f.failures = append(f.failures, serviceName(request.Key)+" "+causeOf(err))
		}
	}
	return &keyservice.DecryptResponse{Plaintext: dataKey}, err
}

// call asks the service that holds a key, within the timeout.
func (f *fileKeys) call(request *keyservice.DecryptRequest) ([]byte, error) {
	key := f.find(request)
	if key == nil {
		return nil, errNoSuchKey
	}
	if _, silent := f.ring.silent.Load(key.ToString()); silent {
		return nil, context.DeadlineExceeded
	}
	ctx, cancel := context.WithTimeout(f.ctx, keyServiceTimeout)
	defer cancel()

	// Not every client honours its context while it looks for credentials.
	decrypt := sync.OnceValues(func() ([]byte, error) { return key.DecryptContext(ctx) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = recover() }() // The second call below repeats a panic, where open recovers from it.
		_, _ = decrypt()
	}()
	select {
	case <-done:
		if dataKey, err := decrypt(); err == nil || ctx.Err() == nil {
			return dataKey, err
		}
	case <-ctx.Done():
	}
	f.ring.silent.Store(key.ToString(), true)
	return nil, ctx.Err()
}

// find returns the key of the file that SOPS asks about, or nil.
func (f *fileKeys) find(request *keyservice.DecryptRequest) serviceKey {
	for _, key := range slices.Concat(f.metadata.KeyGroups...) {
		described := keyservice.KeyFromMasterKey(key)
		isSameKey := described.String() == request.Key.String()
		isAskedFor := isSameKey && slices.Equal(key.EncryptedDataKey(), request.Ciphertext)
		if callable, isCallable := key.(serviceKey); isAskedFor && isCallable {
			return callable
		}
	}
	return nil
}

func serviceName(key *keyservice.Key) string {
	switch key.KeyType.(type) {
	case *keyservice.Key_KmsKey:
		return "AWS KMS"
	case *keyservice.Key_GcpKmsKey:
		return "GCP KMS"
	case *keyservice.Key_AzureKeyvaultKey:
		return "Azure Key Vault"
	case *keyservice.Key_VaultKey:
		return "Vault"
	}
	return "the key service"
}

// How the services' clients word a refusal. They are matched as text, since SOPS does not wrap every error.
var (
	httpStatus = regexp.MustCompile(`(?:Code:|RESPONSE) ([45]\d\d)\b`)
	errorName  = regexp.MustCompile(`\b([A-Z][A-Za-z]{2,40}Exception)\b|rpc error: code = ([A-Za-z]{2,20}) `)
)

// causeOf says why a service gave no key. It never repeats the service's own words, which may quote a credential.
func causeOf(err error) string {
	text := err.Error()
	var signs []string
	if match := httpStatus.FindStringSubmatch(text); match != nil {
		signs = append(signs, "HTTP "+match[1])
	}
	if match := errorName.FindStringSubmatch(text); match != nil {
		signs = append(signs, match[1]+match[2])
	}
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("did not answer within %s", keyServiceTimeout)
	case strings.Contains(text, "x509:"):
		return "has a certificate that is not trusted"
	case len(signs) > 0:
		return "refused (" + strings.Join(signs, ", ") + ")"
	case strings.Contains(strings.ToLower(text), "credential"):
		return "was not asked, since the environment has no usable credentials for it"
	case unreachable:
		return "cannot be reached"
	}
	return "failed (sops decrypt shows its full message)"
}
