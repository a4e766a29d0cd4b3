package forge

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// serverNow is the time on a script's clock, which is years from the test's.
var serverNow = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)

// answer is a line of a script. One without a code never comes.
type answer struct {
	code    int
	message string
	header  map[string]string
}

// script answers requests in memory, so that tests can wait on a fake clock.
type script struct {
	// answers are given in turn, and the last one repeats.
	answers []answer
	start   time.Time
	// arrivals are in seconds since start.
	arrivals []float64
}

func (s *script) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := s.answers[min(len(s.arrivals), len(s.answers)-1)]
	s.arrivals = append(s.arrivals, time.Since(s.start).Seconds())
	if answer.code == 0 {
		<-request.Context().Done()
		return nil, context.Cause(request.Context())
	}
	w := httptest.NewRecorder()
	w.Header().Set("Date", serverNow.Format(http.TimeFormat))
	for name, value := range answer.header {
		w.Header().Set(name, value)
	}
	refuse(w, answer.code, answer.message)
	return w.Result(), nil
}

func TestTransportPacing(t *testing.T) {
	inFiveMinutes := serverNow.Add(5 * time.Minute)
	reset := fmt.Sprint(inFiveMinutes.Unix())
	ok, silence := answer{code: 200}, answer{}

	for name, test := range map[string]struct {
		answers  []answer
		deadline time.Duration
		// Two calls are made, one after the other. wantErr is the second's.
		wantArrivals []float64
		wantErr      error
	}{
		"Retry-After in seconds": {
			answers:      []answer{{code: 403, header: map[string]string{"Retry-After": "7"}}, ok},
			wantArrivals: []float64{0, 7, 7},
		},
		"Retry-After as a date": {
			answers:      []answer{{code: 429, header: map[string]string{"Retry-After": inFiveMinutes.Format(http.TimeFormat)}}, ok},
			wantArrivals: []float64{0, 300, 300},
		},
		"Retry-After of zero or of a year": {
			answers: []answer{
				{code: 429, header: map[string]string{"Retry-After": "0"}},
				{code: 429, header: map[string]string{"Retry-After": "31536000"}}, ok,
			},
			wantArrivals: []float64{0, 1, 3601, 3601},
		},
		"GitHub's quota": {
			answers:      []answer{{code: 403, header: map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}}, ok},
			wantArrivals: []float64{0, 300, 300},
		},
		"GitLab's quota, used up by a success": {
			answers:      []answer{{code: 200, header: map[string]string{"RateLimit-Remaining": "0", "RateLimit-Reset": reset}}, ok},
			wantArrivals: []float64{0, 300},
		},
		"forbidden with quota left": {
			answers:      []answer{{code: 403, header: map[string]string{"X-RateLimit-Remaining": "9", "X-RateLimit-Reset": reset}}},
			wantArrivals: []float64{0, 0},
			wantErr:      ErrForbidden,
		},
		"no time named": {
			answers:      []answer{{code: 403, message: "You have exceeded a secondary rate limit"}},
			wantArrivals: []float64{0, 60, 180, 420, 900, 1860, 3780, 7380},
			wantErr:      ErrRateLimited,
		},
		"a pause past the deadline": {
			answers:      []answer{{code: 429}},
			deadline:     59 * time.Second,
			wantArrivals: []float64{0},
			wantErr:      ErrRateLimited,
		},
		"a short outage": {
			answers:      []answer{{code: 502}, {code: 503}, ok},
			wantArrivals: []float64{0, 0.5, 1.5, 1.5},
		},
		"no answer": {
			answers:      []answer{silence},
			wantArrivals: []float64{0, 30},
			wantErr:      context.DeadlineExceeded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &script{answers: test.answers, start: time.Now()}
				ctx := t.Context()
				if test.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, test.deadline)
					defer cancel()
				}
				transport := &transport{next: server, origin: &url.URL{Scheme: "http", Host: "127.0.0.1"}, token: fixed("")}
				var err error
				for range 2 {
					var response *http.Response
					request := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1/", nil)
					if response, err = transport.RoundTrip(request); err == nil {
						response.Body.Close()
					}
				}
				if !errors.Is(err, test.wantErr) || !slices.Equal(server.arrivals, test.wantArrivals) {
					t.Errorf("requests at %v, error %v; want %v, %v",
						server.arrivals, err, test.wantArrivals, test.wantErr)
				}
			})
		})
	}
}

func TestThrottledWriteIsSentAgainWhole(t *testing.T) {
	forEachStandIn(t, func(t *testing.T, s *standIn) {
		t.Parallel()
		s.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
			if len(s.writes) != 1 {
				return false
			}
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Retry later", http.StatusTooManyRequests)
			return true
		}
		start := time.Now()
		mustComment(t, s.client(t, writerToken), "plan", true)
		if waited := time.Since(start); waited < time.Second || len(s.comments) != 1 || s.comments[0].body != marker+"plan" {
			t.Errorf("after %s, comments = %v", waited, s.comments)
		}
	})
}

func TestRedirects(t *testing.T) {
	// movedRepository redirects requests for a repository named old.
	movedRepository := func(t *testing.T, s *standIn, to string, code int) *Client {
		s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			moved := strings.Contains(r.URL.Path, "/old/")
			if moved {
				http.Redirect(w, r, to+strings.Replace(r.URL.RequestURI(), "old", "fleet", 1), code)
			}
			return moved
		}
		oldName := strings.Replace(s.repository, "fleet", "old", 1)
		return newClient(t, Config{Kind: s.kind, URL: s.URL, Repository: oldName, Token: fixed(writerToken)})
	}
	forEachStandIn(t, func(t *testing.T, s *standIn) {
		elsewhere := newGitHubStandIn(t)
		_, err := movedRepository(t, s, elsewhere.URL, http.StatusTemporaryRedirect).PullRequest(t.Context(), 1)
		wantError(t, err, "not following a redirect to "+elsewhere.URL)
		if elsewhere.requests != 0 {
			t.Error("a request went to another server")
		}

		_, err = movedRepository(t, s, s.URL, http.StatusMovedPermanently).Comment(t.Context(), 1, marker, marker)
		wantError(t, err, "use its new name")

		mustComment(t, movedRepository(t, s, s.URL, http.StatusTemporaryRedirect), "plan", true)
		if len(s.comments) != 1 || s.comments[0].body != marker+"plan" {
			t.Errorf("comments = %v", s.comments)
		}
	})
}

func TestPrivateCA(t *testing.T) {
	s := newGitHubStandIn(t)
	server := httptest.NewUnstartedServer(s.Config.Handler)
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	server.StartTLS()
	defer server.Close()
	config := Config{Kind: GitHub, URL: server.URL, Repository: s.repository}

	_, err := newClient(t, config).OpenPullRequests(t.Context(), "main")
	wantError(t, err, "give the certificate of the forge's CA")
	config.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if _, err := newClient(t, config).OpenPullRequests(t.Context(), "main"); err != nil {
		t.Error(err)
	}
}

func TestEndlessAnswer(t *testing.T) {
	s := newGitHubStandIn(t)
	s.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				return true
			}
		}
	}
	_, err := s.client(t, writerToken).PullRequest(t.Context(), 1)
	wantError(t, err, "larger than 64 MiB")
}
