package preflight

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

var errTooLarge = errors.New("it is too large")

// access is what a node brings to a registry.
type access struct{ pullSecret, trust string }

// connection is a way to registries that reads only so many bytes, and speaks only TLS.
type connection struct {
	*http.Transport
	bytesLeft atomic.Int64
}

func (a access) connect(bytes int64) *connection {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(a.trust))
	c := &connection{Transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		MaxResponseHeaderBytes: 64 << 10,
	}}
	c.bytesLeft.Store(bytes)
	return c
}

func (c *connection) options(ctx context.Context, as authn.Authenticator) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithTransport(c), remote.WithAuth(as),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
}

// RoundTrip stops the library from falling back to plain HTTP, as it does for private addresses.
func (c *connection) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("a pull secret is not sent without TLS")
	}
	response, err := c.Transport.RoundTrip(request)
	if err == nil {
		response.Body = limited{response.Body, &c.bytesLeft}
	}
	return response, err
}

// limited reads from a budget that several readers share. Unlike io.LimitReader it fails when that is spent.
type limited struct {
	io.ReadCloser
	left *atomic.Int64
}

func (l limited) Read(buffer []byte) (int, error) {
	left := l.left.Load()
	if left <= 0 {
		return 0, errTooLarge
	}
	n, err := l.ReadCloser.Read(buffer[:min(int64(len(buffer)), left)])
	l.left.Add(int64(-n))
	return n, err
}

// reply is what one registry says to a request for one image.
type reply struct {
	kind   replyKind
	detail string
}

type replyKind int

const (
	// servedToCredential is the only proof of a pull secret: without it, the registry keeps the image back.
	servedToCredential replyKind = iota
	servedToAnyone
	refused
	missing
	failed
	unreachable
)

// ask requests an image's manifest with the pull secret, and if that works, without it.
func (a access) ask(ctx context.Context, image name.Reference, limits limits) reply {
	ctx, cancel := context.WithTimeout(ctx, limits.askTime)
	defer cancel()
	connection := a.connect(limits.askBytes)
	defer connection.CloseIdleConnections()
	head := func(as authn.Authenticator) reply {
		_, err := remote.Head(image, connection.options(ctx, as)...)
		return replyTo(image, err)
	}

	offered := credential(a.pullSecret, image.Context())
	given := head(offered)
	switch {
	case offered == authn.Anonymous && given.kind == refused:
		given.detail += ", and it has no entry for that repository"
	case offered != authn.Anonymous && given.kind == servedToAnyone:
		switch without := head(authn.Anonymous); without.kind {
		case refused, missing:
			return reply{kind: servedToCredential}
		case failed, unreachable:
			given.detail = "whether " + image.Context().Name() + " needs it is unknown, since " + without.detail
		}
	}
	return given
}

// replyTo sorts the outcome of a request. It quotes nothing of the error, in which the registry has a say.
func replyTo(image name.Reference, err error) reply {
	registry, repository := image.Context().RegistryStr(), image.Context().RepositoryStr()
	say := func(kind replyKind, format string, arguments ...any) reply {
		return reply{kind: kind, detail: fmt.Sprintf(format, arguments...)}
	}
	if err == nil {
		return say(servedToAnyone, "%s serves %s to anyone", registry, repository)
	}
	response, responded := errors.AsType[*transport.Error](err)
	switch {
	case !responded && strings.Contains(err.Error(), "x509:"):
		return say(unreachable, "the certificate of %s is not trusted", registry)
	case !responded:
		return say(unreachable, "%s cannot be reached", registry)
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return say(refused, "%s refuses it for %s (HTTP %d)", registry, repository, response.StatusCode)
	case response.StatusCode == http.StatusNotFound:
		return say(missing, "%s answers HTTP %d for %s", registry, response.StatusCode, image)
	}
	return say(failed, "%s answers HTTP %d for %s", registry, response.StatusCode, image)
}

// credential picks the pull secret's most specific entry for a repository.
func credential(pullSecret string, repository name.Repository) authn.Authenticator {
	var config struct{ Auths map[string]json.RawMessage }
	// What does not parse offers no credential, which the registry then judges.
	_ = json.Unmarshal([]byte(pullSecret), &config)
	chosen, longest := authn.Anonymous, 0
	for key, raw := range config.Auths {
		scope := strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
		scope = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(scope, "/"), "/v1"), "/v2")
		if rest, isHub := strings.CutPrefix(scope, "docker.io"); isHub {
			scope = name.DefaultRegistry + rest
		}
		var entry authn.AuthConfig
		covers := strings.HasPrefix(repository.Name()+"/", scope+"/")
		if covers && len(scope) > longest && json.Unmarshal(raw, &entry) == nil {
			chosen, longest = authn.FromConfig(entry), len(scope)
		}
	}
	return chosen
}
