package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// T is the part of testing.TB that the demo and the benchmark can supply too.
type T interface {
	Helper()
	Fatalf(format string, arguments ...any)
	TempDir() string
	Cleanup(func())
}

// Repo is a Git repository with a working tree, driven by the real git.
type Repo struct {
	Dir string
	t   T
}

// NewRepo makes an empty repository on the branch main.
func NewRepo(t T) *Repo {
	t.Helper()
	repo := &Repo{Dir: t.TempDir(), t: t}
	repo.Git("init", "-q", "-b", "main")
	return repo
}

// Git runs git in the repository, apart from the user's own configuration, and returns its output.
func (r *Repo) Git(arguments ...string) string {
	r.t.Helper()
	settings := []string{"-c", "user.name=gitsync tests", "-c", "user.email=tests@example.com", "-c", "gc.auto=0"}
	command := exec.Command("git", append(settings, arguments...)...)
	command.Dir = r.Dir
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
	out, err := command.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", arguments[0], err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *Repo) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

// Write puts a file in the working tree.
func (r *Repo) Write(file, text string) {
	r.t.Helper()
	r.must(os.MkdirAll(filepath.Dir(filepath.Join(r.Dir, file)), 0o755))
	r.must(os.WriteFile(filepath.Join(r.Dir, file), []byte(text), 0o644))
}

// Read returns a file of the working tree.
func (r *Repo) Read(file string) string {
	r.t.Helper()
	text, err := os.ReadFile(filepath.Join(r.Dir, file))
	r.must(err)
	return string(text)
}

// Replace changes the first occurrence of a text in a file, which must have one.
func (r *Repo) Replace(file, old, replacement string) {
	r.t.Helper()
	text := r.Read(file)
	if !strings.Contains(text, old) {
		r.t.Fatalf("%s does not contain %q", file, old)
	}
	r.Write(file, strings.Replace(text, old, replacement, 1))
}

// Remove takes a file or directory out of the working tree.
func (r *Repo) Remove(file string) {
	r.t.Helper()
	r.must(os.RemoveAll(filepath.Join(r.Dir, file)))
}

// Copy copies a directory's content into the working tree, below the given path.
func (r *Repo) Copy(directory, to string) {
	r.t.Helper()
	r.must(os.CopyFS(filepath.Join(r.Dir, to), os.DirFS(directory)))
}

// Commit commits all changes, and returns the commit.
func (r *Repo) Commit(message string) string {
	r.t.Helper()
	r.Git("add", "-A")
	r.Git("commit", "-q", "--allow-empty", "-m", message)
	return r.Git("rev-parse", "HEAD")
}
