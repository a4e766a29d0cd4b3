package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestWriteErrors(t *testing.T) {
	for name, test := range map[string]struct {
		token string
		// answer replaces the answer to writes.
		answer func(http.ResponseWriter)
		is     error
		says   string
	}{
		"read-only token": {token: readerToken, is: ErrForbidden, says: "the token needs"},
		"no token":        {is: ErrForbidden, says: "give a token with"},
		"expired token":   {token: "expired-token", says: "has expired"},
		"404 for no": {
			token: writerToken, is: ErrForbidden, says: "the token needs",
			answer: func(w http.ResponseWriter) { refuse(w, http.StatusNotFound, "Not Found") },
		},
		"quota used up": {
			token: writerToken, is: ErrRateLimited, says: "try again then",
			answer: func(w http.ResponseWriter) {
				w.Header().Set("X-RateLimit-Remaining", "0")
				w.Header().Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
				refuse(w, http.StatusForbidden, "API rate limit exceeded")
			},
		},
		"a proxy's error page": {
			token: writerToken, says: "HTTP 502: Bad Gateway",
			answer: func(w http.ResponseWriter) { http.Error(w, "<html>", http.StatusBadGateway) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEachStandIn(t, func(t *testing.T, s *standIn) {
				s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
					if test.answer == nil || r.Method != http.MethodPost {
						return false
					}
					test.answer(w)
					return true
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, commentErr := s.client(t, test.token).Comment(ctx, 1, marker, marker)
				statusErr := s.client(t, test.token).SetStatus(ctx, head, Status{Context: "gitsync", State: Success})
				for _, err := range []error{commentErr, statusErr} {
					wantError(t, err, test.says)
					for _, kind := range []error{ErrForbidden, ErrNotFound, ErrRateLimited} {
						if got, want := errors.Is(err, kind), errors.Is(test.is, kind); got != want {
							t.Errorf("errors.Is(%q, %q) = %v", err, kind, got)
						}
					}
					if test.token != "" && strings.Contains(err.Error(), test.token) {
						t.Errorf("the token is in %q", err)
					}
				}
				if len(s.writes) > 2 {
					t.Errorf("a failed write was repeated: %v", s.writes)
				}
			})
		})
	}
}

func TestWebPageInPlaceOfTheAPI(t *testing.T) {
	forEachStandIn(t, func(t *testing.T, s *standIn) {
		s.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(w, "<html>Sign in</html>")
			return true
		}
		_, err := s.client(t, writerToken).PullRequest(t.Context(), 1)
		wantError(t, err, "check the forge's kind and URL")
	})
}
