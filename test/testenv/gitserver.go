package testenv

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const servedPath = "/fleet.git"

// GitServer serves one bare repository on loopback, through the real git programs.
type GitServer struct {
	// Dir is the bare repository. Push to it by path.
	Dir string
	// HTTPSURL takes Token as the password of any user. CAFile holds the certificate to trust.
	HTTPSURL, Token, CAFile string
	// SSHURL takes the key in SSHKeyFile. KnownHostsFile pins one of the server's host keys,
	// and not the one that a client would pick by default.
	SSHURL, SSHKeyFile, KnownHostsFile string

	repo *Repo
	down atomic.Bool
}

// NewGitServer serves an empty repository whose HEAD is main, until the test ends.
func NewGitServer(t T) *GitServer {
	t.Helper()
	repo := &Repo{Dir: t.TempDir(), t: t}
	s := &GitServer{Dir: filepath.Join(repo.Dir, servedPath), Token: rand.Text(), repo: repo}
	repo.Git("init", "-q", "--bare", "-b", "main", s.Dir)
	// A repack in the background would race with the directory's removal.
	repo.Git("-C", s.Dir, "config", "receive.autogc", "false")
	s.serveHTTPS()
	s.serveSSH()
	return s
}

// SetDown makes both protocols refuse service, or resume it.
func (s *GitServer) SetDown(down bool) { s.down.Store(down) }

func (s *GitServer) writeFile(name string, content []byte) string {
	file := filepath.Join(s.repo.Dir, name)
	s.repo.must(os.WriteFile(file, content, 0o600))
	return file
}

var isolatedGit = []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}

// gitProgram is looked up once, so that a test may empty PATH while a server runs.
var gitProgram, gitPath = exec.Command("git").Path, "PATH=" + os.Getenv("PATH")

func (s *GitServer) serveHTTPS() {
	quiet := log.New(io.Discard, "", 0)
	backend := &cgi.Handler{
		Path: gitProgram, Args: []string{"http-backend"}, Dir: s.repo.Dir, Logger: quiet, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + s.repo.Dir, "GIT_HTTP_EXPORT_ALL=1", gitPath}, isolatedGit...),
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch _, password, _ := request.BasicAuth(); {
		case s.down.Load():
			http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
		case password != s.Token:
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			// Some forges quote the credential, and a client must not pass that on.
			http.Error(w, "invalid credential "+password, http.StatusUnauthorized)
		default:
			backend.ServeHTTP(w, request)
		}
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	s.repo.t.Cleanup(server.Close)
	s.HTTPSURL = server.URL + servedPath
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	s.CAFile = s.writeFile("ca.crt", pem.EncodeToMemory(certificate))
}

func (s *GitServer) serveSSH() {
	signer := func(key any) ssh.Signer {
		signer, err := ssh.NewSignerFromKey(key)
		s.repo.must(err)
		return signer
	}
	_, clientKey, err := ed25519.GenerateKey(nil)
	s.repo.must(err)
	_, pinnedKey, err := ed25519.GenerateKey(nil)
	s.repo.must(err)
	otherKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.repo.must(err)
	client, pinned := signer(clientKey), signer(pinnedKey)

	server := &sshserver.Server{
		Handler:     s.uploadPack,
		HostSigners: []sshserver.Signer{signer(otherKey), pinned},
		PublicKeyHandler: func(_ sshserver.Context, key sshserver.PublicKey) bool {
			return sshserver.KeysEqual(key, client.PublicKey())
		},
		ConnCallback: func(_ sshserver.Context, conn net.Conn) net.Conn {
			if s.down.Load() {
				return nil
			}
			return conn
		},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.repo.must(err)
	go func() { _ = server.Serve(listener) }()
	s.repo.t.Cleanup(func() {
		_ = listener.Close() // Serve may not have begun, in which case the server does not know of it.
		_ = server.Close()
	})

	block, err := ssh.MarshalPrivateKey(clientKey, "")
	s.repo.must(err)
	address := listener.Addr().String()
	s.SSHURL = "ssh://git@" + address + servedPath
	s.SSHKeyFile = s.writeFile("id_ed25519", pem.EncodeToMemory(block))
	s.KnownHostsFile = s.writeFile("known_hosts", []byte(knownhosts.Line([]string{address}, pinned.PublicKey())+"\n"))
}

func (s *GitServer) uploadPack(session sshserver.Session) {
	if !slices.Equal(session.Command(), []string{"git-upload-pack", servedPath}) {
		_, _ = io.WriteString(session.Stderr(), "ERROR: Repository not found.\n")
		_ = session.Exit(1)
		return
	}
	command := exec.CommandContext(session.Context(), gitProgram, "upload-pack", s.Dir)
	command.Env, command.Stdout, command.Stderr = append([]string{gitPath}, isolatedGit...), session, session.Stderr()
	// With the session as Stdin, Run would wait for a client that in turn waits for the exit status.
	input, err := command.StdinPipe()
	if err == nil {
		go func() {
			_, _ = io.Copy(input, session)
			_ = input.Close()
		}()
		err = command.Run()
	}
	if err != nil {
		_ = session.Exit(1)
	}
}
