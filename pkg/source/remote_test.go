package source_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// served is a repository that pushes to a server.
type served struct {
	*testenv.Repo
	*testenv.GitServer
}

func newServed(t *testing.T) served {
	t.Helper()
	return served{newRepo(t, nil), testenv.NewGitServer(t)}
}

// push commits a ConfigMap of the given name, in place of the last one, and force-pushes.
func (s served) push(name string) string {
	s.Write("clusters/prod/a.yaml", configMap(name, "x"))
	commit := s.Commit(name)
	s.Git("push", "-qf", s.GitServer.Dir, "HEAD:main")
	return commit
}

func token(value string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return value, nil }
}

func (s served) https(t *testing.T) source.Options {
	return source.Options{
		Location: s.HTTPSURL, CacheDir: t.TempDir(),
		Auth: source.Auth{Password: token(s.Token), CA: readFile(t, s.CAFile)},
	}
}

func (s served) ssh(t *testing.T) source.Options {
	return source.Options{
		Location: s.SSHURL, CacheDir: t.TempDir(),
		Auth: source.Auth{SSHKey: readFile(t, s.SSHKeyFile), KnownHosts: s.KnownHostsFile},
	}
}

func TestEveryLocationAndRevisionWithoutAGitBinary(t *testing.T) {
	s := newServed(t)
	first, second := s.push("first"), s.push("second")
	s.Git("tag", "light", first)
	s.Git("tag", "-am", "release", "annotated", second)
	s.Git("tag", second[:7], first)
	s.Git("branch", "release/old", first)
	third := s.push("third")
	s.Git("push", "-q", "--mirror", s.GitServer.Dir)
	inURL := s.https(t)
	inURL.Location, inURL.Auth.Password = strings.Replace(s.HTTPSURL, "//", "//bot:"+s.Token+"@", 1), nil
	t.Setenv("PATH", "")

	names := map[string]string{first: "first", second: "second", third: "third"}
	for location, options := range map[string]source.Options{
		"local": {Location: s.Repo.Dir}, "bare": {Location: s.GitServer.Dir},
		"file URL": {Location: "file://" + s.GitServer.Dir},
		"HTTPS":    s.https(t), "token in the URL": inURL, "SSH": s.ssh(t),
	} {
		t.Run(location, func(t *testing.T) {
			repository := open(t, options)
			for _, c := range []struct{ revision, commit, branch string }{
				{"annotated", second, ""}, {"", third, "main"},
				{"main", third, "main"}, {"refs/heads/main", third, "main"},
				{"release/old", first, "release/old"}, {"light", first, ""},
				{"annotated^", first, ""}, {"HEAD~1", second, ""},
				{"main~2", first, ""}, {second, second, ""}, {second[:10], second, ""},
				{second[:7], first, ""}, // A tag goes before the start of a hash.
			} {
				snapshot := read(t, repository, c.revision)
				wantEqual(t, "commit of "+c.revision, c.commit, snapshot.Revision)
				wantEqual(t, "branch of "+c.revision, c.branch, repository.Branch(c.revision))
				wantObjects(t, snapshot, names[c.commit])
			}
			for _, revision := range []string{"mian", "main~9", "HEAD@{1}", "main:clusters", "main..light", "main^{tree}", strings.Repeat("a", 40)} {
				_, err := repository.Resolve(t.Context(), revision)
				wantError(t, err, "; name ")
			}
		})
	}
}

func TestForcePush(t *testing.T) {
	for name, options := range map[string]func(served, *testing.T) source.Options{"HTTPS": served.https, "SSH": served.ssh} {
		t.Run(name, func(t *testing.T) {
			s := newServed(t)
			first := s.push("first")
			s.push("second")
			repository := open(t, options(s, t))
			wantObjects(t, read(t, repository, "main"), "second")

			s.Git("reset", "-q", "--hard", first)
			s.Git("push", "-qf", s.GitServer.Dir, "main")
			wantObjects(t, read(t, repository, "main"), "first")
			s.push("rewritten")
			wantObjects(t, read(t, repository, "main"), "rewritten")

			s.Git("checkout", "-q", "--orphan", "unrelated")
			s.push("unrelated")
			s.Git("-C", s.GitServer.Dir, "gc", "-q", "--prune=now")
			wantObjects(t, read(t, repository, "main"), "unrelated")
		})
	}
}

func glob(t *testing.T, parts ...string) []string {
	t.Helper()
	matches, err := filepath.Glob(filepath.Join(parts...))
	check(t, err)
	return matches
}

func TestDamagedCacheIsClonedAgain(t *testing.T) {
	rewrite := func(edit func([]byte) []byte) func(string) error {
		return func(file string) error {
			text, err := os.ReadFile(file)
			if err != nil || os.Remove(file) != nil {
				return err
			}
			return os.WriteFile(file, edit(text), 0o600)
		}
	}
	halve := rewrite(func(text []byte) []byte { return text[:len(text)/2] })
	garble := rewrite(func([]byte) []byte { return []byte("[\x00garbage") })
	flip := rewrite(func(text []byte) []byte {
		for i := len(text) * 3 / 4; i < len(text); i++ {
			text[i] ^= 0xff
		}
		return text
	})
	s := newServed(t)
	s.push("good")
	for _, c := range []struct {
		name, target string
		damage       func(string) error
	}{
		{"cache removed", "", os.RemoveAll}, {"objects removed", "objects", os.RemoveAll},
		{"pack removed", "objects/pack/*.pack", os.Remove}, {"pack truncated", "objects/pack/*.pack", halve},
		{"pack corrupted", "objects/pack/*.pack", flip}, {"index removed", "objects/pack/*.idx", os.Remove},
		{"index truncated", "objects/pack/*.idx", halve}, {"index corrupted", "objects/pack/*.idx", flip},
		{"ref garbled", "refs/heads/main", garble}, {"config garbled", "config", garble}, {"HEAD removed", "HEAD", os.Remove},
	} {
		t.Run(c.name, func(t *testing.T) {
			options := s.https(t)
			running := open(t, options)
			before := read(t, running, "main")
			damage := func() { check(t, c.damage(glob(t, options.CacheDir, "*.git", c.target)[0])) }

			damage()
			wantEqual(t, "after a restart", contents(before), contents(read(t, open(t, options), "main")))
			damage()
			name := strings.ToLower(strings.ReplaceAll(c.name, " ", "-"))
			s.push(name)
			wantObjects(t, read(t, running, "main"), name)
		})
	}
}

func TestCacheServesWhileTheServerIsDown(t *testing.T) {
	s := newServed(t)
	for _, options := range []source.Options{s.https(t), s.ssh(t)} {
		commit := s.push("good")
		read(t, open(t, options), "main")

		s.SetDown(true)
		restarted := open(t, options)
		_, err := restarted.Resolve(t.Context(), "main")
		wantError(t, err, options.Location, "check the URL and the network")
		wantObjects(t, read(t, restarted, commit), "good")

		s.SetDown(false)
		s.push("next")
		wantObjects(t, read(t, restarted, "main"), "next")
	}
}

func TestSilentServerDoesNotOutlastTheContext(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	options := newServed(t).ssh(t)
	for _, scheme := range []string{"ssh", "https"} {
		options.Location = scheme + "://" + silent.Addr().String() + "/fleet.git"
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		start := time.Now()
		_, err := open(t, options).Resolve(ctx, "main")
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > 20*time.Second {
			t.Errorf("%s: got %v after %s", scheme, err, time.Since(start))
		}
	}
}

func TestPacksAndOpenFilesStayBounded(t *testing.T) {
	const fetches, maxPacks = 35, 30
	source.SetMaxPacks(t, maxPacks)
	s := newServed(t)
	s.push("first")
	var history strings.Builder
	for i := range fetches {
		text := configMap(fmt.Sprint("n", i), "x")
		fmt.Fprintf(&history, "commit refs/heads/all\ncommitter t <t@example.com> %d +0000\ndata 0\n", 2_000_000_000+i)
		if i == 0 {
			history.WriteString("from refs/heads/main\n")
		}
		fmt.Fprintf(&history, "M 644 inline clusters/prod/a.yaml\ndata %d\n%s\n", len(text), text)
	}
	pipeToGit(t, s.GitServer.Dir, history.String(), "fast-import", "--quiet")

	options := s.https(t)
	repository := open(t, options)
	before, most := len(glob(t, "/dev/fd/*")), 0
	for i, commit := range strings.Fields(s.Git("-C", s.GitServer.Dir, "rev-list", "--reverse", "main..all")) {
		check(t, os.WriteFile(filepath.Join(s.GitServer.Dir, "refs/heads/main"), []byte(commit+"\n"), 0o600))
		wantObjects(t, read(t, repository, "main"), fmt.Sprint("n", i))
		most = max(most, len(glob(t, "/dev/fd/*")))
	}
	if packs := glob(t, options.CacheDir, "*.git/objects/pack/*.pack"); len(packs) > fetches-maxPacks+1 {
		t.Errorf("%d packs are left after %d fetches", len(packs), fetches)
	}
	if most > before+25 {
		t.Errorf("open files rose from %d to %d", before, most)
	}
}

func TestWrongAccessGetsOneClearMessage(t *testing.T) {
	s, empty := newServed(t), newServed(t)
	s.push("good")
	at := func(location string) func(*source.Options) { return func(o *source.Options) { o.Location = location } }
	withUser := func(user string) string { return strings.Replace(s.HTTPSURL, "//", "//"+user+"@", 1) }
	otherHostKey := filepath.Join(t.TempDir(), "known_hosts")
	host, _, _ := strings.Cut(string(readFile(t, s.KnownHostsFile)), " ")
	_, key, _ := strings.Cut(string(readFile(t, empty.KnownHostsFile)), " ")
	check(t, os.WriteFile(otherHostKey, []byte(host+" "+key), 0o600))

	for _, c := range []struct {
		name    string
		options source.Options
		edit    func(*source.Options)
		want    string
	}{
		{"wrong token", s.https(t), func(o *source.Options) { o.Auth.Password = token(password) },
			"refused the credentials"},
		{"no token", s.https(t), func(o *source.Options) { o.Auth.Password = nil }, "--git-token-file"},
		{"wrong password in the URL", s.https(t),
			func(o *source.Options) { o.Location, o.Auth.Password = withUser("bot:"+password), nil },
			"refused the credentials"},
		{"wrong token in the URL", s.https(t),
			func(o *source.Options) { o.Location, o.Auth.Password = withUser(password), nil },
			"refused the credentials"},
		{"slash in the password", s.https(t), at(withUser("bot:a/" + password)), "malformed"},
		{"slash in the token", s.https(t),
			at(strings.Replace(s.HTTPSURL, "/fleet", "/"+password+"@host/fleet", 1)), "--git-token-file"},
		{"token in the query", s.https(t), at(s.HTTPSURL + "?token=" + password), "--git-token-file"},
		{"scheme left out", s.https(t),
			at(strings.TrimPrefix(strings.Replace(withUser(password), ":", "", 2), "https//")), "no directory here"},
		{"unknown scheme", s.https(t), at(strings.Replace(withUser("bot:"+password), "https", "htps", 1)), "malformed"},
		{"no CA", s.https(t), func(o *source.Options) { o.Auth.CA = nil }, "--git-ca-file"},
		{"CA is no PEM", s.https(t), func(o *source.Options) { o.Auth.CA = []byte(password) }, "--git-ca-file"},
		{"wrong HTTPS path", s.https(t), at(s.HTTPSURL + "x"), "was not found"},
		{"empty over HTTPS", empty.https(t), at(empty.HTTPSURL), "is empty"},
		{"cache is a file", s.https(t), func(o *source.Options) { o.CacheDir = s.CAFile }, "--cache-dir"},
		{"wrong SSH path", s.ssh(t), at(s.SSHURL + "x"), "was not found"},
		{"empty over SSH", empty.ssh(t), at(empty.SSHURL), "is empty"},
		{"no SSH key", s.ssh(t), func(o *source.Options) { o.Auth.SSHKey = nil }, "--ssh-key-file"},
		{"SSH key is no key", s.ssh(t), func(o *source.Options) { o.Auth.SSHKey = []byte(password) }, "cannot be read"},
		{"wrong SSH key", s.ssh(t), func(o *source.Options) { o.Auth.SSHKey = readFile(t, empty.SSHKeyFile) },
			"refused the SSH key"},
		{"unknown host", s.ssh(t), func(o *source.Options) { o.Auth.KnownHosts = empty.KnownHostsFile },
			"key is unknown"},
		{"changed host key", s.ssh(t), func(o *source.Options) { o.Auth.KnownHosts = otherHostKey }, "key mismatch"},
		{"no known_hosts", s.ssh(t), func(o *source.Options) { o.Auth.KnownHosts += "x" }, "ssh-keyscan"},
		{"path outside", s.https(t), func(o *source.Options) { o.Path = "../x" }, "outside the repository"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.edit(&c.options)
			repository, err := source.Open(c.options)
			if err == nil {
				defer repository.Close()
				_, err = repository.Resolve(t.Context(), "main")
			}
			wantError(t, err, c.want)
			if strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), s.Token) {
				t.Errorf("want one line without the token, got %q", err)
			}
		})
	}
}
