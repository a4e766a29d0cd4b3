//go:build linux

package systemd

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	crio    = "crio.service"
	kubelet = "kubelet.service"
	agent   = "gitsync-agent.service"

	untrusted = "certificate signed by unknown authority"
	refused   = "unauthorized"
)

var options = staging.Options{Image: "agent.invalid/agent:1"}

// node is a machine that runs the agent, as the only Node of a pool. The test plays gitsync's part.
type node struct {
	*machine
	guest kubernetes.Interface
	pool  staging.Pool
	last  staging.Progress

	// registry holds image. The node boots with its password, but without its CA.
	registry *testenv.Registry
	image    string
}

func newNode(t *testing.T) *node {
	if obstacle != "" {
		t.Skip(obstacle)
	}
	n := &node{guest: kubernetes.NewForConfigOrDie(server.Config), registry: testenv.NewRegistry(t, "robot", "first")}
	n.image = n.registry.Host + "/app@" + n.registry.Push(t, "app:v1")
	n.machine = newMachine(t)

	wanted := &corev1.Node{ObjectMeta: metav1.ObjectMeta{GenerateName: "node-"}}
	object, err := n.guest.CoreV1().Nodes().Create(t.Context(), wanted, metav1.CreateOptions{})
	n.must(err)
	n.pool = staging.Pool{Name: object.Name, Nodes: []staging.Node{{Name: object.Name, UID: object.UID, Ready: true}}}
	n.step()
	t.Cleanup(n.finalizeNamespace)

	n.write(testenv.NodePullSecret, n.registry.PullSecret("robot", "first"), 0o600)
	n.write(testenv.NodeTrustBundle, nil, 0o600)
	n.installAgent(object.Name)
	n.boot()
	n.converge()
	return n
}

func (n *node) installAgent(name string) {
	path, err := testenv.AgentBinary()
	n.must(err)
	binary, err := os.ReadFile(path)
	n.must(err)
	args, kubeconfig := testenv.AgentArgs(n.T, server, name)
	args = append(args, "--kubeconfig=/opt/agent/kubeconfig", "--interval=500ms", "--health-timeout=10s")
	n.write("/opt/agent/gitsync-agent", binary, 0o755)
	n.write("/opt/agent/kubeconfig", kubeconfig, 0o600)
	n.write("/opt/agent/environment", []byte("ARGS="+strings.Join(args, " ")+"\n"), 0o644)
}

// finalizeNamespace stands in for the namespace controller, so that the next test can install the agent.
func (n *node) finalizeNamespace() {
	namespaces := n.guest.CoreV1().Namespaces()
	namespace, err := namespaces.Get(context.Background(), protocol.Namespace, metav1.GetOptions{})
	n.must(err)
	if namespace.DeletionTimestamp != nil {
		namespace.Spec.Finalizers = nil
		_, err = namespaces.Finalize(context.Background(), namespace, metav1.UpdateOptions{})
		n.must(err)
	}
}

func (n *node) step() staging.Progress {
	n.Helper()
	progress, err := staging.Reconcile(n.Context(), n.guest, options, []staging.Pool{n.pool})
	n.must(err)
	n.last = progress[0]
	return n.last
}

func (n *node) await(what string, condition func() bool) {
	n.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("timed out waiting for %s; last progress: %+v", what, n.last)
		}
	}
}

// settle steps until the node is done or has failed, or the pool's message holds a text.
func (n *node) settle(text string) {
	n.Helper()
	n.await("the agent", func() bool {
		p := n.step()
		return p.Pending == 0 || text != "" && strings.Contains(p.Message, text)
	})
	if !strings.Contains(n.last.Message, text) {
		n.Fatalf("got %+v, want the message %q", n.last, text)
	}
}

func (n *node) converge() {
	n.Helper()
	if n.settle(""); n.last.Done != 1 {
		n.Fatalf("got %+v, want the node done", n.last)
	}
}

// pull has the runtime fetch an image with the credentials that kubelet holds, and keeps no copy.
func (n *node) pull(image string) (string, error) {
	const runtime = "--url=unix:///run/crio/crio.sock"
	output, err := n.try("podman", runtime, "pull", "--authfile=/run/kubelet/config.json", image)
	if err == nil {
		n.run("podman", runtime, "rmi", "--all")
	}
	return output, err
}

func (n *node) wantPull(image string) {
	n.Helper()
	if output, err := n.pull(image); err != nil {
		n.Fatalf("pulling %s: %v\n%s", image, err, output)
	}
}

func (n *node) wantPullError(image, text string) {
	n.Helper()
	if output, err := n.pull(image); err == nil || !strings.Contains(output, text) {
		n.Fatalf("pulling %s: got %v, want an error with %q:\n%s", image, err, text, output)
	}
}

func (n *node) wantActive(units ...string) {
	n.Helper()
	for _, unit := range units {
		if state, err := n.try("systemctl", "is-active", unit); err != nil {
			n.Fatalf("%s is %s", unit, state)
		}
	}
}

// wantRestarts checks whether an action restarts the runtime and kubelet. They go together or not at all.
func (n *node) wantRestarts(want bool, action func()) {
	n.Helper()
	before := map[string]string{crio: n.invocation(crio), kubelet: n.invocation(kubelet)}
	action()
	n.wantActive(crio, kubelet)
	for unit, invocation := range before {
		if got := n.invocation(unit) != invocation; got != want {
			n.Errorf("%s restarted: %v, want %v", unit, got, want)
		}
	}
}

// addMirror puts a mirror in the payload, and returns an image that can be pulled only through it.
// The source is a second registry, which the node does not trust.
func (n *node) addMirror() string {
	source := testenv.NewRegistry(n.T, "robot", "other").Host + "/team"
	n.pool.Payload.Mirrors = []protocol.Mirror{{Source: source, Mirrors: []string{n.registry.Host + "/copy"}}}
	return source + "/app@" + n.registry.Push(n.T, "copy/app:v1")
}

func (n *node) addRegistryCA() {
	n.pool.Payload.RegistryCAs = map[string][]byte{n.registry.Host: n.registry.CA}
}
