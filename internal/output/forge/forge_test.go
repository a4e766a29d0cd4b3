package forge

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestNewDerivesAddresses(t *testing.T) {
	for _, test := range []struct {
		kind          Kind
		url, web, api string
	}{
		{GitHub, "", "https://github.com", "https://api.github.com"},
		{GitHub, "https://GitHub.com/", "https://github.com", "https://api.github.com"},
		{GitHub, "https://api.github.com", "https://github.com", "https://api.github.com"},
		{GitHub, "https://acme.ghe.com", "https://acme.ghe.com", "https://api.acme.ghe.com"},
		{GitHub, "https://git.example.com", "https://git.example.com", "https://git.example.com/api/v3"},
		{GitHub, "https://git.example.com/api/v3/", "https://git.example.com", "https://git.example.com/api/v3"},
		{GitLab, "", "https://gitlab.com", "https://gitlab.com/api/v4"},
		{GitLab, "https://example.com/gitlab/api/v4", "https://example.com/gitlab", "https://example.com/gitlab/api/v4"},
		{Gitea, "http://example.com:3000/git/", "http://example.com:3000/git", "http://example.com:3000/git/api/v1"},
	} {
		t.Run(fmt.Sprint(test.kind, " ", test.url), func(t *testing.T) {
			client := newClient(t, Config{Kind: test.kind, URL: test.url, Repository: "acme/fleet"})
			if got, want := client.CloneURL(), test.web+"/acme/fleet.git"; got != want {
				t.Errorf("CloneURL = %s, want %s", got, want)
			}
			if got := client.server.api.String(); got != test.api {
				t.Errorf("API = %s, want %s", got, test.api)
			}
		})
	}
}

func TestNewRejects(t *testing.T) {
	app := newTestApp(t, "https://git.example.com")
	for name, test := range map[string]struct {
		config Config
		want   string
	}{
		"unknown kind":        {Config{Kind: "svn", Repository: "a/b"}, "use github, gitlab or gitea"},
		"Gitea without a URL": {Config{Kind: Gitea, Repository: "a/b"}, "needs a URL"},
		"no scheme":           {Config{Kind: GitHub, URL: "git.example.com", Repository: "a/b"}, "needs a URL"},
		"password in the URL": {Config{Kind: GitHub, URL: "https://me:hunter2@example.com", Repository: "a/b"}, "no user, password"},
		"unparsable URL":      {Config{Kind: GitHub, URL: "https://me:hunter2@example.com:x", Repository: "a/b"}, "needs a URL"},
		"URL as repository":   {Config{Kind: GitLab, Repository: "https://me:hunter2@example.com/a/b"}, "owner/name"},
		"no owner":            {Config{Kind: GitHub, Repository: "fleet"}, "owner/name"},
		"subgroup on GitHub":  {Config{Kind: GitHub, Repository: "a/b/c"}, "owner/name"},
		"dots as a name":      {Config{Kind: GitHub, Repository: "a/.."}, "owner/name"},
		"CA that is not PEM":  {Config{Kind: GitHub, Repository: "a/b", CA: []byte("x")}, "PEM"},
		"token and App":       {Config{Kind: GitHub, Repository: "a/b", App: app, Token: fixed("x")}, "choose one"},
		"App on GitLab":       {Config{Kind: GitLab, Repository: "a/b", App: app}, "give a token"},
		"App of another host": {Config{Kind: GitHub, Repository: "a/b", App: app}, "the same URL"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := New(test.config)
			wantError(t, err, test.want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the password is in %q", err)
			}
		})
	}
}

func TestPullRequests(t *testing.T) {
	forEachStandIn(t, func(t *testing.T, s *standIn) {
		ref := map[Kind]string{GitHub: "refs/pull/%d/head", GitLab: "refs/merge-requests/%d/head"}[s.kind]
		var intoMain []PullRequest
		for number := 1; number <= 500; number++ {
			pull := PullRequest{
				Number: number, Head: fmt.Sprintf("%040x", number), HeadRef: fmt.Sprintf(ref, number),
				Base: "main", Open: number%5 != 0,
			}
			if number%3 == 0 {
				pull.Base = "release"
			} else if pull.Open {
				intoMain = append(intoMain, pull)
			}
			s.pulls = slices.Insert(s.pulls, 0, pull)
		}
		client := s.client(t, readerToken)
		if s.requests != 0 {
			t.Errorf("New made %d requests", s.requests)
		}

		// GitLab tells a merge request's pipeline only when asked for that one.
		requests := 3 + map[Kind]int{GitLab: len(intoMain)}[s.kind]
		if got, err := client.OpenPullRequests(t.Context(), "main"); err != nil || !slices.Equal(got, intoMain) || s.requests != requests {
			t.Errorf("got %d pull requests in %d requests, %v; want %d in %d", len(got), s.requests, err, len(intoMain), requests)
		}
		if got, err := client.OpenPullRequests(t.Context(), ""); err != nil || len(got) != 400 {
			t.Errorf("got %d pull requests into any branch, %v; want 400", len(got), err)
		}
		for _, want := range s.pulls[:2] {
			if got, err := client.PullRequest(t.Context(), want.Number); err != nil || got != want {
				t.Errorf("PullRequest = %+v, %v; want %+v", got, err, want)
			}
		}
		_, err := client.PullRequest(t.Context(), 501)
		wantError(t, err, "reading pull request 501 in "+s.repository, "check the forge URL")
		if !errors.Is(err, ErrNotFound) {
			t.Errorf("%v is not ErrNotFound", err)
		}
	})
}
