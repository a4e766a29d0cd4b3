package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry is an in-memory image registry that requires TLS and basic authentication.
type Registry struct {
	// Host is 127.0.0.1:port.
	Host string
	// CA is the PEM certificate that signed this registry's, and no other's.
	CA []byte

	server *httptest.Server

	mu       sync.Mutex
	accepted authn.Basic
	// public lists the repositories that anyone may pull from.
	public []string
	// blobsServed counts the requests for layers and configurations.
	blobsServed int
}

// NewRegistry starts an empty registry that stops when the test ends.
func NewRegistry(t testing.TB, user, password string) *Registry {
	t.Helper()
	ca := signCertificate(t, caTemplate(), nil)
	serving := signCertificate(t, &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &ca)

	r := &Registry{CA: certificatePEM(ca)}
	r.SetPassword(user, password)
	quiet := log.New(io.Discard, "", 0)
	r.server = httptest.NewUnstartedServer(r.authenticated(registry.New(registry.Logger(quiet))))
	r.server.Config.ErrorLog = quiet
	r.server.TLS = &tls.Config{Certificates: []tls.Certificate{serving}}
	r.server.StartTLS()
	r.Host = r.server.Listener.Addr().String()
	t.Cleanup(r.Close)
	return r
}

// SetPassword replaces the one pair of credentials that the registry accepts.
func (r *Registry) SetPassword(user, password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accepted = authn.Basic{Username: user, Password: password}
}

// MakePublic lets anyone pull from a repository, with any credentials or none.
func (r *Registry) MakePublic(repository string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.public = append(r.public, repository)
}

// BlobsServed returns how many layers and configurations have been fetched.
func (r *Registry) BlobsServed() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.blobsServed
}

// Push stores a small random image as "repository:tag" and returns its digest, "sha256:...".
func (r *Registry) Push(t testing.TB, repositoryAndTag string) string {
	t.Helper()
	return r.PushImage(t, repositoryAndTag, RandomImage(t))
}

// PushImage stores an image or an index as "repository:tag" and returns its digest.
func (r *Registry) PushImage(t testing.TB, repositoryAndTag string, image remote.Taggable) string {
	t.Helper()
	tag, err := name.NewTag(r.Host + "/" + repositoryAndTag)
	if err != nil {
		t.Fatal(err)
	}
	credentials := r.credentials()
	err = remote.Push(tag, image, remote.WithAuth(&credentials), remote.WithTransport(r.server.Client().Transport))
	if err != nil {
		t.Fatalf("pushing %s: %v", tag, err)
	}
	digest, err := partial.Digest(image)
	if err != nil {
		t.Fatal(err)
	}
	return digest.String()
}

// PullSecret returns a .dockerconfigjson that offers these credentials, right or wrong, to this registry.
func (r *Registry) PullSecret(user, password string) []byte {
	auth := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, r.Host, auth)
}

// Close stops the registry. It may be called more than once.
func (r *Registry) Close() {
	r.server.Close()
}

func (r *Registry) credentials() authn.Basic {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

func (r *Registry) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		user, password, ok := req.BasicAuth()
		isKnown := ok && (authn.Basic{Username: user, Password: password}) == r.credentials()
		if !isKnown && !r.isPublic(req) {
			w.Header().Set("WWW-Authenticate", `Basic realm="testenv"`)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
			return
		}
		if req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/blobs/") {
			r.mu.Lock()
			r.blobsServed++
			r.mu.Unlock()
		}
		next.ServeHTTP(w, req)
	})
}

func (r *Registry) isPublic(req *http.Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	reads := req.Method == http.MethodGet || req.Method == http.MethodHead
	return reads && slices.ContainsFunc(r.public, func(repository string) bool {
		return strings.HasPrefix(req.URL.Path, "/v2/"+repository+"/")
	})
}

// NewCA returns the PEM certificate of a new CA whose key is discarded.
func NewCA(t testing.TB) []byte {
	t.Helper()
	return certificatePEM(signCertificate(t, caTemplate(), nil))
}

func caTemplate() *x509.Certificate {
	return &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
}

// signCertificate makes a certificate for a new key. Without a signer it is self-signed.
func signCertificate(t testing.TB, template *x509.Certificate, signer *tls.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template.Subject = pkix.Name{CommonName: "testenv " + rand.Text()}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(24 * time.Hour)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func certificatePEM(certificate tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
}
