package sim

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// Real plays histories against a real API server, a real Git repository and the built binary.
// They share the server, and each has a namespace and an instance of its own. The CRDs have no schema.
type Real struct {
	server  *testenv.APIServer
	client  dynamic.Interface
	binary  string
	counter atomic.Int64
}

// NewReal builds gitsync with the simulation's clock, and starts the server. Both last as long as the test.
func NewReal(t testenv.T) *Real {
	t.Helper()
	r := &Real{binary: filepath.Join(t.TempDir(), "gitsync")}
	built := make(chan error, 1)
	go func() { built <- build(r.binary) }()

	server, err := testenv.StartAPIServer()
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = server.Stop() }) // There is nothing to do about a failure.
	r.server, r.client = server, dynamic.NewForConfigOrDie(server.Config)
	// Without schemas, neither the server nor any gitsync process has to compile HyperShift's validation rules.
	crds := envtest.CRDInstallOptions{CRDs: append(standin.AnyPlatformCRDs(), standin.CRDs()...)}
	if _, err := envtest.InstallCRDs(server.Config, crds); err != nil {
		t.Fatalf("%v", err)
	}
	r.addSyncer()
	if err := <-built; err != nil {
		t.Fatalf("%v", err)
	}
	return r
}

func build(binary string) error {
	command := exec.Command("go", "build", "-tags", "simclock", "-ldflags", "-s -w", "-o", binary, "./cmd/gitsync")
	command.Dir, command.Env = testenv.Top(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building gitsync: %w\n%s", err, out)
	}
	return nil
}

// addSyncer lets the server stand in for every hosted cluster, as one that runs HyperShift's pull secret syncer.
func (r *Real) addSyncer() {
	labels := tree.Map{"app": "syncer"}
	r.create("kube-system", tree.Map{
		"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": tree.Map{"name": "global-pull-secret-syncer"},
		"spec": tree.Map{
			"selector": tree.Map{"matchLabels": labels},
			"template": tree.Map{
				"metadata": tree.Map{"labels": labels},
				"spec":     tree.Map{"containers": []any{tree.Map{"name": "syncer", "image": "none"}}},
			},
		},
	})
}

// Play implements Player.
func (r *Real) Play(history History, trace Trace) Outcome {
	scratch := &scratchSpace{}
	defer scratch.cleanUp()
	b := &realBackend{
		Real: r, ctx: context.Background(), namespace: fmt.Sprintf("sim%d", r.counter.Add(1)),
		contents: objects{},
	}
	b.setUp(scratch)
	w := newWorld(b, newModel(b), nil)
	w.bringUp()
	w.trace, w.counts = trace, Counts{}
	return w.play(history)
}

// scratchSpace is a testenv.T that lasts for one history.
type scratchSpace struct{ cleanups []func() }

func (*scratchSpace) Helper() {}

func (*scratchSpace) Fatalf(format string, arguments ...any) {
	panic(fmt.Sprintf(format, arguments...))
}

func (s *scratchSpace) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *scratchSpace) TempDir() string {
	directory, err := os.MkdirTemp("", "gitsync-sim")
	must(err)
	s.Cleanup(func() { os.RemoveAll(directory) })
	return directory
}

func (s *scratchSpace) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
