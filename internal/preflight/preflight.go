// Package preflight tries a pull secret on the registries of a cluster's releases, as a booting node would.
//
// Only a clear refusal counts against a pull secret.
// What it reports never quotes a registry, which might echo the credential.
package preflight

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
)

const (
	timeout = 10 * time.Second
	// A refused secret is tried again this often, in case the registry learns of it late.
	remembered = time.Minute
)

// Verdict is what a registry made of a pull secret.
type Verdict int

// The verdicts, from best to worst.
const (
	Accepted Verdict = iota
	Inconclusive
	Refused
)

type answer struct {
	verdict Verdict
	detail  string
}

// Checker remembers recent answers, so that a fleet which shares a secret or a dead registry asks once.
type Checker struct {
	answers *cache.LRUExpireCache
	asking  singleflight.Group
}

// NewChecker returns a Checker that has asked nothing yet.
func NewChecker() *Checker {
	return &Checker{answers: cache.NewLRUExpireCache(4096)}
}

// Check returns the worst verdict over the images, with what led to it.
func (c *Checker) Check(ctx context.Context, request work.Preflight) (Verdict, string) {
	var worst answer
	for _, image := range request.Images {
		// A node takes the image from the first place that serves it.
		var outcome answer
		for _, location := range locations(image, request.Mirrors) {
			tried := c.try(ctx, location, request)
			if tried.verdict == Accepted {
				outcome = tried
				break
			}
			if tried.verdict > outcome.verdict {
				outcome = tried
			}
		}
		if outcome.verdict > worst.verdict {
			worst = outcome
		}
	}
	return worst.verdict, worst.detail
}

// locations lists where an image is looked for: the mirrors of the most specific rule, and then its own registry.
func locations(image string, rules []hypershift.Mirror) []string {
	var found []string
	longest := 0
	for _, rule := range rules {
		rest, covers := rule.Covers(image)
		if !covers || len(rule.Source) < longest {
			continue
		}
		if len(rule.Source) > longest {
			found, longest = nil, len(rule.Source)
		}
		for _, mirror := range rule.Mirrors {
			found = append(found, mirror+rest)
		}
	}
	return append(found, image)
}

func (c *Checker) try(ctx context.Context, image string, request work.Preflight) answer {
	reference, err := name.ParseReference(image)
	if err != nil {
		return answer{Inconclusive, image + " is no image name"}
	}
	trust := strings.Join(request.CAs, "\n")
	registryKey := fmt.Sprintf("%s %x", reference.Context().RegistryStr(), sha256.Sum256([]byte(trust)))
	key := fmt.Sprintf("%s %s %x", registryKey, image, sha256.Sum256([]byte(request.PullSecret)))
	result, _, _ := c.asking.Do(key, func() (any, error) {
		for _, known := range []string{key, registryKey} {
			if cached, ok := c.answers.Get(known); ok {
				return cached, nil
			}
		}
		given, reached := ask(ctx, reference, request.PullSecret, trust)
		if reached {
			c.answers.Add(key, given, remembered)
		} else {
			c.answers.Add(registryKey, given, remembered)
		}
		return given, nil
	})
	return result.(answer)
}

func ask(ctx context.Context, reference name.Reference, pullSecret, trust string) (given answer, reached bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(trust))
	connection := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
	}
	defer connection.CloseIdleConnections()

	_, err = remote.Head(reference, remote.WithContext(ctx), remote.WithTransport(httpsOnly{connection}),
		remote.WithAuth(credential(pullSecret, reference.Context())), remote.WithRetryBackoff(remote.Backoff{Steps: 1}))
	registry := reference.Context().RegistryStr()
	response, responded := errors.AsType[*transport.Error](err)
	switch {
	case err == nil:
		return answer{}, true
	case responded && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden):
		repository := reference.Context().RepositoryStr()
		detail := fmt.Sprintf("%s refuses it for %s (HTTP %d)", registry, repository, response.StatusCode)
		return answer{Refused, detail}, true
	case responded:
		detail := fmt.Sprintf("%s answers HTTP %d for %s", registry, response.StatusCode, reference)
		return answer{Inconclusive, detail}, true
	case strings.Contains(err.Error(), "x509:"):
		return answer{Inconclusive, "the certificate of " + registry + " is not trusted"}, false
	}
	return answer{Inconclusive, registry + " cannot be reached"}, false
}

// httpsOnly stops the library from falling back to plain HTTP, as it does for private addresses.
type httpsOnly struct{ http.RoundTripper }

func (h httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("a pull secret is not sent without TLS")
	}
	return h.RoundTripper.RoundTrip(request)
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
