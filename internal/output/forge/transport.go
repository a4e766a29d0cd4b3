package forge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/cluster/fence"
)

const (
	attemptTimeout  = 30 * time.Second
	maxAttempts     = 4
	maxRedirects    = 5
	maxResponseSize = 64 << 20
)

// transport authenticates, bounds, paces and retries requests to one server. It also turns error
// statuses into errors, which a general RoundTripper must not do: the three client libraries
// would each report them in their own way, and Gitea's drops the status code.
type transport struct {
	next     http.RoundTripper
	origin   *url.URL
	token    tokenSource
	throttle throttle
}

func newHTTPClient(origin *url.URL, ca []byte, token tokenSource) (*http.Client, error) {
	network := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		ForceAttemptHTTP2: true,
		IdleConnTimeout:   90 * time.Second,
		// Without a ping, a connection that died silently would be reused for many minutes.
		HTTP2: &http.HTTP2Config{SendPingTimeout: attemptTimeout},
	}
	if len(ca) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("reading the system's certificates: %w", err)
		}
		if !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("the forge's CA holds no certificate; give it in PEM form")
		}
		network.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{
		Transport:     &transport{next: network, origin: origin, token: token},
		CheckRedirect: checkRedirect,
	}, nil
}

func checkRedirect(request *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("the forge keeps redirecting; check the forge URL")
	}
	// After a 301 or 302, http.Client repeats a write as a GET, whose success would pass for the write's.
	if request.Method != via[0].Method {
		return fmt.Errorf("the forge redirected a write to %s; if the repository has moved, use its new name",
			request.URL.EscapedPath())
	}
	return nil
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := takeBody(request)
	if err != nil {
		return nil, err
	}
	if !sameOrigin(request.URL, t.origin) {
		return nil, fmt.Errorf("not following a redirect to %s://%s; if that is the forge, use it as the forge URL",
			request.URL.Scheme, request.URL.Host)
	}
	ctx := request.Context()
	for attempt := 1; ; attempt++ {
		if err := t.throttle.wait(ctx); err != nil {
			return nil, err
		}
		response, err := t.attempt(request, body)
		switch {
		case err == nil || attempt == maxAttempts:
			return response, err
		case errors.Is(err, ErrRateLimited):
			// The throttle knows how long to wait.
		case worthRepeating(err):
			if sleep(ctx, time.Duration(attempt)*500*time.Millisecond) != nil {
				return nil, err
			}
		default:
			return nil, err
		}
	}
}

// worthRepeating reports whether a request may succeed at once and cannot take effect twice.
func worthRepeating(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return false
	}
	switch refused.code {
	case http.StatusConflict: // GitLab, while another status of the commit is being written
		return true
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return refused.method != http.MethodPost
	default:
		return false
	}
}

// attempt sends the request once. It reads the whole answer, so that the timeout covers it too.
func (t *transport) attempt(original *http.Request, body []byte) (*http.Response, error) {
	token, err := t.token(original.Context())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(original.Context(), attemptTimeout,
		fmt.Errorf("%s did not answer within %s: %w", t.origin.Host, attemptTimeout, context.DeadlineExceeded))
	defer cancel()

	request := original.Clone(ctx)
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	request.Header.Set("User-Agent", "gitsync")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := fence.FromContext(ctx).Wrap(t.next).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	answer, err := bufferBody(response)
	if err != nil {
		return nil, err
	}
	if resume, throttled := t.throttle.observe(response.StatusCode, response.Header, answer); throttled {
		return nil, rateLimitedUntil(resume)
	}
	if response.StatusCode >= http.StatusBadRequest {
		return nil, newRefusal(request, response.StatusCode, answer, token)
	}
	return response, nil
}

func takeBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer request.Body.Close()
	return io.ReadAll(request.Body)
}

func bufferBody(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the forge's answer: %w", err)
	}
	if len(body) > maxResponseSize {
		return nil, fmt.Errorf("the forge's answer is larger than %d MiB", maxResponseSize>>20)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return body, nil
}
