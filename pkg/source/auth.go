package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/net/proxy"
)

// Auth holds the credentials for a remote repository.
type Auth struct {
	// Username and Password serve HTTPS. Password may return a token, and is asked before every fetch.
	Username string
	Password func(context.Context) (string, error)
	// CA holds PEM certificates to trust beside the system's.
	CA []byte

	// SSHKey is a private key. KnownHosts is the file that pins the server; the default is OpenSSH's.
	SSHKey           []byte
	SSHKeyPassphrase string
	KnownHosts       string
}

func (a Auth) method(ctx context.Context, endpoint *transport.Endpoint) (transport.AuthMethod, error) {
	if endpoint.Protocol == "ssh" {
		return a.sshMethod(endpoint)
	}
	if a.Password == nil {
		return httpAuth{}, nil
	}
	password, err := a.Password(ctx)
	if err != nil {
		return nil, fmt.Errorf("getting the Git credential: %w", err)
	}
	return httpAuth{cmp.Or(a.Username, "x-access-token"), password}, nil
}

// httpAuth is basic authentication, or none, on a connection that is not kept.
// With a CA, go-git makes a transport for each request, and would leave its connection idle.
type httpAuth struct{ username, password string }

func (httpAuth) Name() string     { return "http-basic-auth" }
func (a httpAuth) String() string { return a.Name() }

func (a httpAuth) SetAuth(request *http.Request) {
	request.Close = true
	if a.username != "" {
		request.SetBasicAuth(a.username, a.password)
	}
}

func (a Auth) sshMethod(endpoint *transport.Endpoint) (transport.AuthMethod, error) {
	if len(a.SSHKey) == 0 {
		return nil, errors.New("an SSH URL needs a private key; set --ssh-key-file")
	}
	keys, err := ssh.NewPublicKeys(cmp.Or(endpoint.User, "git"), a.SSHKey, a.SSHKeyPassphrase)
	if err != nil {
		return nil, errors.New("the SSH key cannot be read; " +
			"give a private key, and set GITSYNC_SSH_KEY_PASSPHRASE if it has a passphrase")
	}
	var files []string
	if a.KnownHosts != "" {
		files = []string{a.KnownHosts}
	}
	known, err := ssh.NewKnownHostsDb(files...)
	if err != nil {
		return nil, fmt.Errorf("no usable known_hosts file (%w); write one with ssh-keyscan and set --known-hosts", err)
	}
	keys.HostKeyCallback = known.HostKeyCallback()
	// Without this a server with several keys may offer one that is not the pinned one.
	address := net.JoinHostPort(endpoint.Host, strconv.Itoa(cmp.Or(endpoint.Port, 22)))
	keys.HostKeyAlgorithms = known.HostKeyAlgorithms(address)
	return keys, nil
}

// explainTransport adds the remedy to an error from a Git server. It drops the server's own words
// about credentials, which may quote them.
func explainTransport(location string, err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	text := err.Error()
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return fmt.Errorf("%s refused the credentials; "+
			"set --git-token-file or GITSYNC_GIT_TOKEN to a token that can read it", location)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("%s was not found; check the URL, and that the credentials can see the repository", location)
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		return fmt.Errorf("%s is empty; push a commit to it", location)
	case untrusted || strings.Contains(text, "x509:"):
		return fmt.Errorf("%s: %w; give its CA with --git-ca-file", location, err)
	case strings.Contains(text, "knownhosts:"):
		return fmt.Errorf("%s: %w; check the server's host key and put it in the --known-hosts file", location, err)
	case strings.Contains(text, "unable to authenticate"):
		return fmt.Errorf("%s refused the SSH key; "+
			"add its public half to the server, or set --ssh-key-file to another", location)
	}
	return fmt.Errorf("fetching %s: %w; check the URL and the network", location, err)
}

// go-git's SSH handshake ignores its context, so a silent server would hang a poll for ever.
// Its proxy hook is the one way to give it a connection that times out.
const idleScheme = "gitsync-idle"

func init() {
	newDialer := func(*url.URL, proxy.Dialer) (proxy.Dialer, error) { return idleDialer{}, nil }
	proxy.RegisterDialerType(idleScheme, newDialer)
}

type idleDialer struct{}

func (d idleDialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

func (idleDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	conn, err := proxy.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return idleConn{conn}, nil
}

type idleConn struct{ net.Conn }

func (c idleConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(maxSilence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(buffer)
}
