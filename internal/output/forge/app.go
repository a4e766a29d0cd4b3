package forge

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-github/v93/github"
)

// tokenMargin is the least life that a token has left when it is handed out. A Git fetch sends
// the same password for as long as it takes.
const tokenMargin = 10 * time.Minute

// App signs in as one installation of a GitHub App. It is safe for concurrent use.
type App struct {
	server             server
	api                *github.Client
	id, installationID int64

	// refreshing guards token and expires.
	refreshing lock
	token      string
	expires    time.Time
}

// NewApp returns an App for the GitHub at serverURL, or github.com if that is empty. The private
// key and the extra CA certificates are in PEM form. It makes no request.
func NewApp(serverURL string, appID, installationID int64, privateKey, ca []byte) (*App, error) {
	if appID <= 0 || installationID <= 0 {
		return nil, errors.New("a GitHub App needs both its App ID and its installation ID")
	}
	server, err := locate(GitHub, serverURL)
	if err != nil {
		return nil, err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(privateKey)
	if err != nil {
		return nil, errors.New("the GitHub App's key is not an RSA private key in PEM form; " +
			"use the .pem file from the App's settings")
	}
	httpClient, err := newHTTPClient(server.api, ca, func(context.Context) (string, error) {
		return signAsApp(appID, key)
	})
	if err != nil {
		return nil, err
	}
	api, err := newGitHubAPI(server, httpClient)
	if err != nil {
		return nil, err
	}
	return &App{server: server, api: api, id: appID, installationID: installationID, refreshing: newLock()}, nil
}

// signAsApp returns the short-lived proof that is exchanged for an installation token.
func signAsApp(appID int64, key *rsa.PrivateKey) (string, error) {
	// GitHub allows ten minutes. Staying well inside them forgives a clock that is off.
	now := time.Now()
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strconv.FormatInt(appID, 10),
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(key)
}

// Token returns an installation token, which is also the Git password of the user
// x-access-token. It asks GitHub only when the last one is about to expire.
func (a *App) Token(ctx context.Context) (string, error) {
	if err := a.refreshing.acquire(ctx); err != nil {
		return "", err
	}
	defer a.refreshing.release()

	if time.Until(a.expires) < tokenMargin {
		created, _, err := a.api.Apps.CreateInstallationToken(ctx, a.installationID, nil)
		if err != nil {
			return "", a.explain(err)
		}
		a.token, a.expires = created.GetToken(), created.GetExpiresAt().Time
	}
	return a.token, nil
}

func (a *App) explain(err error) error {
	doing := fmt.Sprintf("signing in as installation %d of GitHub App %d", a.installationID, a.id)
	refused, ok := errors.AsType[*refusal](err)
	if !ok || refused.code >= http.StatusInternalServerError {
		return fmt.Errorf("%s: %w%s", doing, withoutURL(err), connectionRemedy(err))
	}
	// Not wrapped: a broken App must not pass for ErrForbidden, which callers tolerate as normal for a fork.
	return fmt.Errorf("%s: %s; check both IDs, the private key and this machine's clock", doing, refused.Error())
}
