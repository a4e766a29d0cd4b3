package forge

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var appKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// newTestApp returns installation 34 of App 12.
func newTestApp(t *testing.T, serverURL string) *App {
	t.Helper()
	key, err := appKey()
	if err != nil {
		t.Fatal(err)
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	app, err := NewApp(serverURL, 12, 34, keyPEM, nil)
	if err != nil {
		t.Fatal(err)
	}
	return app
}

func TestAppTokenIsCachedUntilItNearsExpiry(t *testing.T) {
	s := newGitHubStandIn(t)
	lifetimes := []time.Duration{5 * time.Minute, time.Hour, time.Hour}
	issued := 0
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost || r.URL.Path != "/api/v3/app/installations/34/access_tokens" {
			return false
		}
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(bearer(r), &claims, func(*jwt.Token) (any, error) {
			key, err := appKey()
			return key.Public(), err
		}, jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer("12"), jwt.WithIssuedAt(), jwt.WithExpirationRequired())
		if err != nil || time.Until(claims.ExpiresAt.Time) > 10*time.Minute {
			refuse(w, http.StatusUnauthorized, "A JSON web token could not be decoded")
			return true
		}
		reply(w, http.StatusCreated, object{"token": installationToken, "expires_at": time.Now().Add(lifetimes[issued])})
		issued++
		return true
	}

	app := newTestApp(t, s.URL)
	for _, wantIssued := range []int{1, 2, 2} {
		if token, err := app.Token(t.Context()); err != nil || token != installationToken || issued != wantIssued {
			t.Fatalf("Token = %q, %v after %d were issued; want %d issued", token, err, issued, wantIssued)
		}
	}
	mustComment(t, newClient(t, Config{Kind: GitHub, URL: s.URL, Repository: s.repository, App: app}), "plan", true)
	if issued != 2 || s.comments[0].author != bot {
		t.Errorf("%d tokens issued, comments = %v", issued, s.comments)
	}
}

func TestRefusedAppIsNotTakenForAFork(t *testing.T) {
	s := newGitHubStandIn(t)
	var proof string
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		proof = bearer(r)
		refuse(w, http.StatusNotFound, "No installation for "+proof)
		return true
	}
	client := newClient(t, Config{Kind: GitHub, URL: s.URL, Repository: s.repository, App: newTestApp(t, s.URL)})
	_, err := client.Comment(t.Context(), 1, marker, marker)
	wantError(t, err, "installation 34 of GitHub App 12", "check both IDs")
	if errors.Is(err, ErrForbidden) || strings.Contains(err.Error(), proof[:20]) {
		t.Errorf("error = %v", err)
	}
}

func TestNewAppRejects(t *testing.T) {
	_, err := NewApp("", 12, 0, nil, nil)
	wantError(t, err, "installation ID")
	_, err = NewApp("", 12, 34, []byte("not a key"), nil)
	wantError(t, err, "RSA private key")
}
