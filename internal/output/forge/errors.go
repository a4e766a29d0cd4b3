package forge

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

var (
	// ErrForbidden means that the token lacks a permission, as it does for a pull request from a
	// fork, or that there is no token. A token that is expired or throttled does not match.
	ErrForbidden = errors.New("forbidden")
	// ErrNotFound means that the repository, pull request or commit is missing, or hidden from
	// the token.
	ErrNotFound = errors.New("not found")
	// ErrRateLimited means that the forge throttles for longer than the call could wait.
	ErrRateLimited = errors.New("the forge's rate limit is reached")
)

const messageLength = 300

// refusal is an answer with an error status, in one form for all three client libraries.
type refusal struct {
	method, path string
	code         int
	message      string
	anonymous    bool
}

func newRefusal(request *http.Request, code int, body []byte, token string) *refusal {
	message := errorMessage(body)
	if token != "" {
		// Gitea has quoted unknown tokens back, and a proxy may.
		message = strings.ReplaceAll(message, token, "[token]")
	}
	return &refusal{
		method:    request.Method,
		path:      request.URL.EscapedPath(),
		code:      code,
		message:   cut(oneLine(message), messageLength),
		anonymous: token == "",
	}
}

// errorMessage finds the forge's own words in an error body. It ignores a proxy's HTML page.
func errorMessage(body []byte) string {
	var answer map[string]any
	if json.Unmarshal(body, &answer) != nil {
		return ""
	}
	var parts []string
	for _, key := range []string{"message", "errors", "error", "error_description"} {
		if value := answer[key]; value != nil {
			parts = append(parts, fmt.Sprint(value))
		}
	}
	return strings.Join(parts, ": ")
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%s %s: HTTP %d: %s", r.method, r.path, r.code, cmp.Or(r.message, http.StatusText(r.code)))
}

func (r *refusal) Is(target error) bool {
	needsToken := r.code == http.StatusUnauthorized && r.anonymous
	// Whatever is posted to has just been read, so a 404 there is a way of saying no.
	postRefused := r.code == http.StatusNotFound && r.method == http.MethodPost
	if r.code == http.StatusForbidden || needsToken || postRefused {
		return target == ErrForbidden
	}
	return r.code == http.StatusNotFound && target == ErrNotFound
}

// refusedWith reports whether the forge answered with this HTTP status.
func refusedWith(err error, code int) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.code == code
}

// explain says what was being done, what went wrong and what would help.
func (c *Client) explain(err error, format string, args ...any) error {
	return fmt.Errorf("%s in %s: %w%s", fmt.Sprintf(format, args...), c.repository, withoutURL(err), c.remedy(err))
}

func (c *Client) remedy(err error) string {
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case !ok:
		return connectionRemedy(err)
	case errors.Is(err, ErrNotFound):
		return "; check the forge URL, the repository's name, and that the token may read it"
	case errors.Is(err, ErrForbidden) && refused.anonymous:
		return "; give a token with " + c.driver.traits().permissions
	case errors.Is(err, ErrForbidden):
		return "; the token needs " + c.driver.traits().permissions
	case refused.code == http.StatusUnauthorized:
		return "; the token is wrong or has expired, so replace it"
	default:
		return ""
	}
}

func connectionRemedy(err error) string {
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return "; give the certificate of the forge's CA"
	}
	if errors.As(err, new(*json.SyntaxError)) {
		return "; the answer is not JSON, so check the forge's kind and URL"
	}
	return ""
}

// withoutURL drops the wrapper that http.Client adds. It repeats what the cause says, and after a
// redirect it holds a URL, query and all, that the server chose.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
