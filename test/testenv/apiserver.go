// Package testenv starts the real parts that tests, the demo and the benchmark run against:
// kube-apiserver with etcd, Git repositories and servers, and a registry. All listen on loopback.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Top returns the top directory of this checkout.
func Top() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// ServerBinaries returns the directory that holds kube-apiserver, etcd and kubectl.
var ServerBinaries = sync.OnceValues(func() (string, error) {
	script := exec.Command(filepath.Join(Top(), "hack", "servers.sh"))
	script.Stderr = os.Stderr
	out, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("getting kube-apiserver and etcd: %w; "+
			"set KUBEBUILDER_ASSETS to a directory that holds them", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// APIServer is a running kube-apiserver with its own etcd. No controller runs beside it.
type APIServer struct {
	// Config and Kubeconfig authenticate as an administrator.
	Config     *rest.Config
	Kubeconfig []byte

	env *envtest.Environment
}

// StartAPIServer starts an empty API server. The caller stops it.
func StartAPIServer() (*APIServer, error) {
	binaries, err := ServerBinaries()
	if err != nil {
		return nil, err
	}
	log.SetLogger(logr.Discard())
	env := &envtest.Environment{
		BinaryAssetsDirectory:    binaries,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 90 * time.Second,
		ControlPlaneStopTimeout:  90 * time.Second,
	}
	config, err := env.Start()
	if err != nil {
		return nil, fmt.Errorf("starting kube-apiserver: %w", err)
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return &APIServer{Config: config, Kubeconfig: env.KubeConfig, env: env}, nil
}

// NewAPIServer starts an empty API server that stops when the test ends.
func NewAPIServer(t testing.TB) *APIServer {
	t.Helper()
	server, err := StartAPIServer()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Stop ends both processes and removes their data.
func (s *APIServer) Stop() error {
	return s.env.Stop()
}
