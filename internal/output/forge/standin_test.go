package forge

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// The tokens that a stand-in knows.
const (
	writerToken       = "writer-token"
	otherWriterToken  = "other-writer-token"
	readerToken       = "reader-token"
	installationToken = "installation-token" // GitHub's kind for Apps and Actions
)

const (
	writer int64 = iota + 1
	otherWriter
	reader
	bot
)

var userOfToken = map[string]int64{
	writerToken: writer, otherWriterToken: otherWriter, readerToken: reader, installationToken: bot,
}

const (
	marker = "<!-- gitsync:prod -->"
	head   = "1111111111111111111111111111111111111111"
)

type object = map[string]any

type storedStatus struct {
	id                            int64
	name, state, description, url string
}

// standIn plays GitHub or GitLab on loopback, as their documentation describes them. It has one
// repository, whose pull request 1 takes comments and whose commit head takes statuses.
type standIn struct {
	*httptest.Server
	kind       Kind
	repository string

	// mu is locked during each request. Tests touch the fields between requests.
	mu       sync.Mutex
	pulls    []PullRequest
	comments []comment
	statuses []storedStatus
	lastID   int64
	// headPipeline is what GitLab gives as that of every merge request.
	headPipeline object
	// requests counts all that arrive. writes has the method of each that could change something.
	requests int
	writes   []string
	// intercept may answer a request in the stand-in's place.
	intercept func(http.ResponseWriter, *http.Request) (answered bool)
}

func forEachStandIn(t *testing.T, test func(*testing.T, *standIn)) {
	t.Run("github", func(t *testing.T) { test(t, newGitHubStandIn(t)) })
	t.Run("gitlab", func(t *testing.T) { test(t, newGitLabStandIn(t)) })
}

func (s *standIn) start(t *testing.T, routes http.Handler) {
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests++
		writing := r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/graphql")
		if writing {
			s.writes = append(s.writes, r.Method)
		}
		switch {
		case s.intercept != nil && s.intercept(w, r):
		case userOf(r) == unknownUser && (writing || bearer(r) != ""):
			refuse(w, http.StatusUnauthorized, "Bad credentials: "+bearer(r))
		case writing && userOf(r) == reader:
			refuse(w, http.StatusForbidden, "Resource not accessible by integration")
		default:
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
}

func (s *standIn) client(t *testing.T, token string) *Client {
	t.Helper()
	return newClient(t, Config{Kind: s.kind, URL: s.URL, Repository: s.repository, Token: fixed(token)})
}

func (s *standIn) addComment(author int64, body string) comment {
	s.lastID++
	s.comments = append(s.comments, comment{id: s.lastID, author: author, body: body})
	return s.comments[len(s.comments)-1]
}

func (s *standIn) addStatus(status storedStatus) {
	s.lastID++
	status.id = s.lastID
	s.statuses = append(s.statuses, status)
}

// newestStatuses returns the newest of each name, oldest first.
func (s *standIn) newestStatuses() []storedStatus {
	newest := map[string]storedStatus{}
	for _, status := range s.statuses {
		newest[status.name] = status
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b storedStatus) int { return cmp.Compare(a.id, b.id) })
}

func (s *standIn) openPulls(base string) []PullRequest {
	return slices.DeleteFunc(slices.Clone(s.pulls), func(p PullRequest) bool {
		intoOtherBranch := base != "" && p.Base != base
		return !p.Open || intoOtherBranch
	})
}

func (s *standIn) servePull(render func(PullRequest) object) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, pull := range s.pulls {
			if strconv.Itoa(pull.Number) == r.PathValue("number") {
				reply(w, http.StatusOK, render(pull))
				return
			}
		}
		refuse(w, http.StatusNotFound, "Not Found")
	}
}

// withComment passes on the index of the comment that the path names. Like a forge with an
// administrator's token, it lets anyone change any comment.
func (s *standIn) withComment(handle func(w http.ResponseWriter, r *http.Request, i int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		i := slices.IndexFunc(s.comments, func(c comment) bool { return fmt.Sprint(c.id) == r.PathValue("id") })
		if i < 0 {
			refuse(w, http.StatusNotFound, "Not Found")
			return
		}
		handle(w, r, i)
	}
}

func (s *standIn) deleteComment(w http.ResponseWriter, _ *http.Request, i int) {
	s.comments = slices.Delete(s.comments, i, i+1)
	w.WriteHeader(http.StatusNoContent)
}

// wantWrites checks the writes since the last check.
func (s *standIn) wantWrites(t *testing.T, methods ...string) {
	t.Helper()
	if !slices.Equal(s.writes, methods) {
		t.Errorf("writes = %v, want %v", s.writes, methods)
	}
	s.writes = nil
}

func (s *standIn) editMethod() string {
	if s.kind == GitLab {
		return http.MethodPut
	}
	return http.MethodPatch
}

// pageOf returns the page that was asked for, and names the next one but no total.
func pageOf[T any](s *standIn, w http.ResponseWriter, r *http.Request, items []T, render func(T) object) []object {
	query := r.URL.Query()
	page := max(numberOrZero(query.Get("page")), 1)
	size := min(cmp.Or(numberOrZero(query.Get("per_page")), map[Kind]int{GitHub: 30, GitLab: 20}[s.kind]), 100)
	if page*size < len(items) {
		query.Set("page", strconv.Itoa(page+1))
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, s.URL, r.URL.EscapedPath(), query.Encode()))
		if s.kind == GitLab {
			w.Header().Set("X-Next-Page", query.Get("page"))
		}
	}
	return convertEach(items[min((page-1)*size, len(items)):min(page*size, len(items))], render)
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func userOf(r *http.Request) int64 { return userOfToken[bearer(r)] }

// fieldsOf returns a request's JSON fields, or none if it is malformed.
func fieldsOf(r *http.Request) (fields map[string]string) {
	_ = json.NewDecoder(r.Body).Decode(&fields)
	return fields
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, code int, message any) {
	reply(w, code, object{"message": message})
}

func fixed(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

func newClient(t *testing.T, config Config) *Client {
	t.Helper()
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func mustComment(t *testing.T, client *Client, text string, wantChanged bool) {
	t.Helper()
	if changed, err := client.Comment(t.Context(), 1, marker, marker+text); err != nil || changed != wantChanged {
		t.Fatalf("Comment(%.40q) = %v, %v; want changed = %v", text, changed, err, wantChanged)
	}
}

func mustSetStatus(t *testing.T, client *Client, commit string, status Status) {
	t.Helper()
	if err := client.SetStatus(t.Context(), commit, status); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want one with %q", err, part)
		}
	}
}
