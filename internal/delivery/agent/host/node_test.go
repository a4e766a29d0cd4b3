package host_test

import (
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/host"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	journalPath      = "/var/lib/gitsync/journal.json"
	mirrorsPath      = "/etc/containers/registries.conf.d/99-gitsync.conf"
	extraTrustBundle = "/etc/pki/ca-trust/source/anchors/gitsync.crt"
	extraSSHKeys     = "/home/core/.ssh/authorized_keys.d/gitsync"
	registryCAPath   = "/etc/containers/certs.d/registry.example.com:5000/gitsync.crt"

	updateTrust = "systemctl restart coreos-update-ca-trust.service"
	restartCRIO = "systemctl restart crio.service"
	reloadCRIO  = "systemctl reload crio.service"
	resetUnits  = "systemctl reset-failed crio.service kubelet.service"
	askCRIO     = "crictl --runtime-endpoint=unix:///var/run/crio/crio.sock --timeout=5s info"
)

// node is a temporary host root, opened with the recording stand-in for its commands.
type node struct {
	*testenv.NodeHost
	*host.Host
}

func newNode(t *testing.T) node {
	t.Helper()
	files := testenv.NewNodeHost(t)
	h, err := host.Open(host.Options{
		Root: files.Root, Run: host.StandIn(files.StandIn),
		HealthTimeout: 20 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return node{files, h}
}

func fullPayload(t *testing.T) protocol.Payload {
	return protocol.Payload{
		PullSecret:  []byte(`{"auths":{"registry.example.com":{"auth":"YTpi"}}}`),
		TrustBundle: testenv.NewCA(t),
		RegistryCAs: map[string][]byte{"registry.example.com:5000": testenv.NewCA(t)},
		Mirrors:     []protocol.Mirror{{Source: "quay.io/team", Mirrors: []string{"registry.example.com/team"}}},
		SSHKeys:     []byte("ssh-ed25519 AAAAC3Nz alice\n"),
	}
}

// tree describes everything on the node but the agent's own state.
func (n node) tree(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, filepath.WalkDir(n.Root, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		name := strings.TrimPrefix(path, n.Root)
		if name == filepath.Dir(journalPath) {
			return fs.SkipDir
		}
		info, err := entry.Info()
		must(t, err)
		var content []byte
		if link, err := os.Readlink(path); err == nil {
			content = []byte(link)
		} else if !entry.IsDir() {
			content = n.Read(t, name)
		}
		all[name] = fmt.Sprintf("%v %s", info.Mode(), content)
		return nil
	}))
	return all
}

func (n node) wantTree(t *testing.T, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, n.tree(t)); diff != "" {
		t.Errorf("the node's files (-want +got):\n%s", diff)
	}
}

func (n node) wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if got := n.Read(t, path); string(got) != string(want) || (got == nil) != (want == nil) {
		t.Errorf("%s holds %#q, want %#q", path, got, want)
	}
}

func (n node) wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(n.Path(t, path))
	must(t, err)
	if info.Mode().Perm() != want {
		t.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), want)
	}
}

func (n node) wantRestarts(t *testing.T, want ...string) {
	t.Helper()
	if got := n.Restarts(t); !slices.Equal(got, want) {
		t.Errorf("restarts: got %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
