// Package e2e tests the built binary against real API servers, Git servers, a registry and Gitea.
// gitsync always runs as the service account of deploy/, and HyperShift is played by the stand-in.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var (
	binary string
	// shared is the management cluster of all tests that need no empty one. Each has a namespace and an instance of its own.
	shared *management
)

// management is an API server with deploy/ applied.
type management struct {
	*testenv.APIServer
	// account authenticates as gitsync's service account.
	account         *rest.Config
	adminKubeconfig string
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "4")
	flag.StringVar(&binary, "binary", "", "a gitsync to test in place of this checkout's, such as an earlier release")
	flag.Parse()
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	scratch, err := os.MkdirTemp("", "gitsync-e2e")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	if binary == "" {
		binary = filepath.Join(scratch, "gitsync")
		build := exec.Command("go", "build", "-ldflags", "-s -w", "-o", binary, "./cmd/gitsync")
		build.Dir, build.Env = testenv.Top(), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("building gitsync: %w\n%s", err, out)
		}
	}
	server, err := testenv.StartAPIServer()
	if err != nil {
		return 0, err
	}
	defer server.Stop() //nolint:errcheck // Nothing is left to do about it.
	if err := server.InstallHyperShiftCRDs(append(standin.CRDs(), standin.MakerCRDs()...)...); err != nil {
		return 0, err
	}
	if shared, err = deploy(server, scratch); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// deploy applies deploy/ with kubectl. A warning, such as one about the restricted pod standard, is an error.
func deploy(server *testenv.APIServer, scratch string) (*management, error) {
	m := &management{APIServer: server, adminKubeconfig: filepath.Join(scratch, "admin.kubeconfig")}
	if err := os.WriteFile(m.adminKubeconfig, server.Kubeconfig, 0o600); err != nil {
		return nil, err
	}
	if out, err := m.kubectl("apply", "--warnings-as-errors", "-k", filepath.Join(testenv.Top(), "deploy")).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("applying deploy/: %w\n%s", err, out)
	}
	token, err := kubernetes.NewForConfigOrDie(server.Config).CoreV1().ServiceAccounts("gitsync").
		CreateToken(context.Background(), "gitsync", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	m.account = rest.AnonymousClientConfig(server.Config)
	m.account.BearerToken = token.Status.Token
	return m, nil
}

func (m *management) kubectl(arguments ...string) *exec.Cmd {
	binaries, _ := testenv.ServerBinaries() // The server was started from them.
	return exec.Command(filepath.Join(binaries, "kubectl"), append([]string{"--kubeconfig", m.adminKubeconfig,
		"--cache-dir", filepath.Join(filepath.Dir(m.adminKubeconfig), "kubectl")}, arguments...)...)
}

// newManagement starts an API server without any CRD.
func newManagement(t *testing.T) *management {
	t.Helper()
	m, err := deploy(testenv.NewAPIServer(t), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return m
}
