package source_test

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/stores/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const patience = 2 * time.Second

// serveGit serves a repository over HTTP. deliver gets each whole response, and decides how it reaches the client.
func serveGit(t *testing.T, repo *testenv.Repo, deliver func(http.ResponseWriter, *http.Request, []byte)) string {
	t.Helper()
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + repo.Dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		response := httptest.NewRecorder()
		backend.ServeHTTP(response, request)
		deliver(w, request, response.Body.Bytes())
	}))
	t.Cleanup(server.Close)
	return server.URL + "/.git"
}

func TestASilentGitServerIsGivenUpOn(t *testing.T) {
	source.SetPatience(t, patience)
	for name, method := range map[string]string{"listing refs": http.MethodGet, "within a pack": http.MethodPost} {
		t.Run(name, func(t *testing.T) {
			repo := newRepo(t, files{"clusters/a.yaml": configMap("a", "one")})
			repo.Commit("first")
			var hang atomic.Bool
			url := serveGit(t, repo, func(w http.ResponseWriter, request *http.Request, body []byte) {
				if request.Method != method || !hang.Swap(false) {
					_, _ = w.Write(body)
					return
				}
				_, _ = w.Write(body[:len(body)/2])
				_ = http.NewResponseController(w).Flush()
				select {
				case <-request.Context().Done():
				case <-time.After(10 * patience):
				}
			})
			repository := open(t, source.Options{Location: url, CacheDir: t.TempDir()})
			read(t, repository, "")
			write(repo, files{"clusters/b.yaml": configMap("b", "two")})
			repo.Commit("second")

			hang.Store(true)
			_, err := repository.Resolve(t.Context(), "")
			wantError(t, err, url, "the server sent nothing for 2s")
			wantObjects(t, read(t, repository, ""), "a", "b")
		})
	}
}

func TestASlowCloneThatMakesProgressGoesOn(t *testing.T) {
	source.SetPatience(t, patience)
	var noise strings.Builder
	for range 40_000 {
		noise.WriteString(rand.Text())
	}
	repo := newRepo(t, files{"clusters/a.yaml": configMap("a", "one"), "noise": noise.String()})
	repo.Commit("first")
	const parts = 20
	url := serveGit(t, repo, func(w http.ResponseWriter, request *http.Request, body []byte) {
		for part := range slices.Chunk(body, len(body)/parts) {
			_, _ = w.Write(part)
			_ = http.NewResponseController(w).Flush()
			if request.Method == http.MethodPost {
				time.Sleep(2 * patience / parts)
			}
		}
	})
	wantObjects(t, read(t, open(t, source.Options{Location: url, CacheDir: t.TempDir()}), ""), "a")
}

func TestASilentCRDSourceIsAProblem(t *testing.T) {
	source.SetPatience(t, patience)
	// The system accepts connections for a listener that never asks for them.
	silent, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	url := "http://" + silent.Addr().String() + "/crds.git"
	crds := "crds: {platforms: [None], source: {git: {url: '" + url + "', ref: v1}}}\n"
	repo := newRepo(t, files{source.ProfileFile: profile + crds, "clusters/a.yaml": configMap("a", "one")})
	repo.Commit("first")
	snapshot := read(t, open(t, source.Options{Location: repo.Dir, CacheDir: t.TempDir()}), "")
	wantProblem(t, snapshot, code.CRDSourceInvalid, "the server sent nothing for 2s")
}

// wantKeyFailure checks that every object stays encrypted, with a problem that gives the cause.
func wantKeyFailure(t *testing.T, snapshot *fleet.Snapshot, cause string) {
	t.Helper()
	if len(snapshot.Objects) == 0 || len(snapshot.Problems) != len(snapshot.Objects) {
		t.Fatalf("want one problem for each of %d objects, got %v", len(snapshot.Objects), snapshot.Problems)
	}
	for _, problem := range snapshot.Problems {
		wantEqual(t, "code", code.SecretEncrypted, problem.Code)
		wantError(t, problem, cause)
	}
	for _, object := range snapshot.Objects {
		wantEqual(t, "Encrypted", true, object.Encrypted)
	}
}

func TestAKeyServiceThatFailsIsNamedAndBounded(t *testing.T) {
	source.SetPatience(t, patience)
	// This stand-in for Vault's transit engine returns what it is given, until it is told to refuse or to hang.
	var refuse, hang atomic.Bool
	var hung atomic.Int32
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		switch {
		case refuse.Load():
			http.Error(w, `{"errors": ["the token `+password+` is revoked"]}`, http.StatusForbidden)
		case hang.Load():
			hung.Add(1)
			<-request.Context().Done()
		default:
			swapped := strings.NewReplacer("plaintext", "ciphertext", "ciphertext", "plaintext").Replace(string(body))
			_, _ = io.WriteString(w, `{"data": `+swapped+"}")
		}
	}))
	defer vault.Close()
	t.Setenv("VAULT_TOKEN", password)
	seal := func(name string) string {
		metadata := sealedFor(hcvault.NewMasterKey(vault.URL, "transit", "key"), "^stringData$")
		return testenv.Encrypt(t, yaml.NewStore(&stores.YAML), metadata, secret(name, password))
	}
	repo := newRepo(t, files{
		"clusters/a/kustomization.yaml": "resources: [a.yaml, b.yaml, c.yaml]",
		"clusters/a/a.yaml":             seal("a"), "clusters/a/b.yaml": seal("b"), "clusters/a/c.yaml": seal("c"),
	})
	commit := repo.Commit("first")
	options := source.Options{Location: repo.Dir, Keys: source.Keys{KMS: true}, Isolation: isolation(t, time.Minute)}
	repository := open(t, options)

	refuse.Store(true)
	wantKeyFailure(t, read(t, repository, commit), "Vault refused (HTTP 403)")
	refuse.Store(false)
	hang.Store(true)
	wantKeyFailure(t, read(t, repository, commit), "Vault did not answer within 2s")
	wantEqual(t, "calls that were waited for", int32(1), hung.Load())
	hang.Store(false)
	wantObjects(t, read(t, repository, commit), "a", "b", "c")
}

func TestACacheThatAnotherProcessHoldsIsNotAwaitedForEver(t *testing.T) {
	repo := newRepo(t, files{"clusters/a.yaml": configMap("a", "one")})
	repo.Commit("first")
	url := serveGit(t, repo, func(w http.ResponseWriter, _ *http.Request, body []byte) { _, _ = w.Write(body) })
	cache := t.TempDir()
	repository := open(t, source.Options{Location: url, CacheDir: cache})
	read(t, repository, "")
	locks, err := filepath.Glob(filepath.Join(cache, "*.lock"))
	check(t, err)
	lock, err := os.Open(locks[0])
	check(t, err)
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	wantError(t, repository.Repair(ctx), "another process holds the cache")
}
