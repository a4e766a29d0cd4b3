package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// Where a node has the files that ignition wrote.
const (
	NodePullSecret  = "/var/lib/kubelet/config.json"
	NodeTrustBundle = "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt"
	NodeRegistries  = "/etc/containers/registries.conf"
	NodeSSHKeys     = "/home/core/.ssh/authorized_keys.d/ignition"
)

// commandStandIn takes the place of systemctl, crictl, restorecon and update-ca-trust.
// It records each command, except the question of when kubelet started, which it answers.
const commandStandIn = `#!/bin/sh
dir=${0%/*}
if [ "$1 $2" = "systemctl show" ]; then cat "$dir/kubelet-started" 2>/dev/null || echo 1; exit; fi
echo "$*" >>"$dir/calls"
begins() { [ -f "$dir/$1" ] && read -r prefix <"$dir/$1" && case "$2" in "$prefix"*) ;; *) false ;; esac; }
while begins hang "$*"; do sleep 0.05; done
if begins break "$*"; then echo "the stand-in was told to fail" >&2; exit 1; fi
`

// NodeHost is a temporary directory laid out like the root of a freshly booted RHCOS node.
type NodeHost struct {
	// Root is the node's /.
	Root string
	// StandIn is the program for the agent's --command-stand-in. It is outside Root.
	StandIn string
}

// NewNodeHost makes a node with no credentials, CAs, mirrors or keys. Its user core is the current user.
func NewNodeHost(t testing.TB) *NodeHost {
	t.Helper()
	dir := t.TempDir()
	h := &NodeHost{Root: filepath.Join(dir, "root"), StandIn: filepath.Join(dir, "stand-in")}
	for _, p := range []string{"run", "var/home", "etc/containers/certs.d", "etc/containers/registries.conf.d"} {
		failOn(t, os.MkdirAll(filepath.Join(h.Root, p), 0o755))
	}
	failOn(t, os.Symlink("var/home", filepath.Join(h.Root, "home")))
	failOn(t, os.WriteFile(h.StandIn, []byte(commandStandIn), 0o755))
	const passwd = "root:x:0:0::/root:/bin/bash\ncore:x:%d:%d::/var/home/core:/bin/bash\n"
	h.Write(t, "/etc/passwd", fmt.Appendf(nil, passwd, os.Geteuid(), os.Getegid()))
	h.Write(t, "/sys/fs/selinux/enforce", []byte("1"))
	h.Write(t, NodeRegistries,
		[]byte("unqualified-search-registries = [\"registry.access.redhat.com\", \"docker.io\"]\n"))
	h.Write(t, NodePullSecret, []byte(`{"auths":{}}`))
	h.Write(t, NodeTrustBundle, nil)
	h.Write(t, NodeSSHKeys, nil)
	return h
}

// Path returns the real path of one of the node's, with links resolved as the node would.
func (h *NodeHost) Path(t testing.TB, path string) string {
	t.Helper()
	resolved, err := securejoin.SecureJoin(h.Root, path)
	failOn(t, err)
	return resolved
}

// Write puts a file on the node.
func (h *NodeHost) Write(t testing.TB, path string, content []byte) {
	t.Helper()
	failOn(t, os.MkdirAll(filepath.Dir(h.Path(t, path)), 0o755))
	failOn(t, os.WriteFile(h.Path(t, path), content, 0o600))
}

// Read returns a file of the node, or nil if there is none.
func (h *NodeHost) Read(t testing.TB, path string) []byte {
	t.Helper()
	return readIfPresent(t, h.Path(t, path))
}

// Calls returns the host commands so far, such as "systemctl is-active crio.service".
func (h *NodeHost) Calls(t testing.TB) []string {
	t.Helper()
	return protocol.Lines(readIfPresent(t, h.control("calls")))
}

// Restarts returns those of Calls that restart or reload a service.
func (h *NodeHost) Restarts(t testing.TB) []string {
	t.Helper()
	return slices.DeleteFunc(h.Calls(t), func(call string) bool {
		return !strings.HasPrefix(call, "systemctl restart ") && !strings.HasPrefix(call, "systemctl reload ")
	})
}

// RestartKubelet has the stand-in say that kubelet started just now.
func (h *NodeHost) RestartKubelet(t testing.TB) {
	t.Helper()
	var sinceBoot unix.Timespec
	failOn(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &sinceBoot))
	failOn(t, os.WriteFile(h.control("kubelet-started"), fmt.Appendln(nil, sinceBoot.Nano()/1000), 0o644))
}

// Break has every host command that begins with prefix fail, until Mend.
func (h *NodeHost) Break(t testing.TB, prefix string) {
	t.Helper()
	failOn(t, os.WriteFile(h.control("break"), []byte(prefix+"\n"), 0o644))
}

// Hang has every host command that begins with prefix wait for Mend, once it is recorded.
func (h *NodeHost) Hang(t testing.TB, prefix string) {
	t.Helper()
	failOn(t, os.WriteFile(h.control("hang"), []byte(prefix+"\n"), 0o644))
}

// Mend ends Break and Hang.
func (h *NodeHost) Mend(t testing.TB) {
	t.Helper()
	failOn(t, errors.Join(os.RemoveAll(h.control("break")), os.RemoveAll(h.control("hang"))))
}

func (h *NodeHost) control(name string) string {
	return filepath.Join(filepath.Dir(h.StandIn), name)
}

// AgentBinary builds gitsync-agent, once per process, and returns its path.
var AgentBinary = sync.OnceValues(func() (string, error) {
	// The tests of another package may be running the last build, so it is replaced in one step.
	binary := filepath.Join(Top(), "bin", "test", "gitsync-agent")
	fresh := binary + "." + rand.Text()
	build := exec.Command("go", "build", "-C", Top(), "-ldflags=-s -w -X main.version=test",
		"-o", fresh, "./cmd/gitsync-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gitsync-agent: %w\n%s", err, output)
	}
	return binary, os.Rename(fresh, binary)
})

// AgentPod stands in for the DaemonSet controller and kubelet. It waits for the agent's DaemonSet,
// creates its Pod on an existing Node, and returns that with a client that has the Pod's token.
func AgentPod(t testing.TB, server *APIServer, node string) (*corev1.Pod, *rest.Config) {
	t.Helper()
	client, err := kubernetes.NewForConfig(server.Config)
	failOn(t, err)
	var template corev1.PodTemplateSpec
	var lastErr error
	found := func(ctx context.Context) (bool, error) {
		daemonSet, err := client.AppsV1().DaemonSets(protocol.Namespace).Get(ctx, protocol.Name, metav1.GetOptions{})
		lastErr = err
		if err == nil {
			template = daemonSet.Spec.Template
		}
		return err == nil, nil
	}
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, found) != nil {
		t.Fatalf("waiting for the agent's DaemonSet: %v", lastErr)
	}

	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName, pod.Spec.NodeName = protocol.Name+"-", node
	pod, err = client.CoreV1().Pods(protocol.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	failOn(t, err)
	boundToPod := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID,
		},
	}}
	accounts := client.CoreV1().ServiceAccounts(protocol.Namespace)
	token, err := accounts.CreateToken(t.Context(), pod.Spec.ServiceAccountName, boundToPod, metav1.CreateOptions{})
	failOn(t, err)
	config := rest.AnonymousClientConfig(server.Config)
	config.BearerToken = token.Status.Token
	return pod, config
}

// NodeAgent is a gitsync-agent process.
type NodeAgent struct {
	// PID is that of the running process.
	PID int

	args    []string
	logPath string
	cmd     *exec.Cmd
}

// AgentArgs returns the arguments of a new AgentPod's container, and a kubeconfig with its identity.
func AgentArgs(t testing.TB, server *APIServer, node string) (args []string, kubeconfig []byte) {
	t.Helper()
	pod, config := AgentPod(t, server, node)
	for _, arg := range pod.Spec.Containers[0].Args {
		args = append(args, strings.ReplaceAll(arg, "$(NODE_NAME)", node))
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"guest": {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"agent": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"agent": {Cluster: "guest", AuthInfo: "agent"}},
		CurrentContext: "agent",
	})
	failOn(t, err)
	return args, kubeconfig
}

// StartAgent runs the real agent for an existing Node, on host, with AgentArgs and then any further flags.
// No kubelet runs there, so unless a flag says otherwise the agent waits for no cache.
// It is killed when the test ends, and its log is shown if the test failed.
func StartAgent(t testing.TB, server *APIServer, node string, host *NodeHost, flags ...string) *NodeAgent {
	t.Helper()
	args, identity := AgentArgs(t, server, node)
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	failOn(t, os.WriteFile(kubeconfig, identity, 0o600))

	a := &NodeAgent{args: args, logPath: filepath.Join(dir, "log")}
	a.args = append(a.args, "--host-root", host.Root, "--command-stand-in", host.StandIn,
		"--kubeconfig", kubeconfig, "--interval=1s", "--health-timeout=100ms", "--kubelet-cache=0s")
	a.args = append(a.args, flags...)
	t.Cleanup(func() {
		a.Kill()
		if t.Failed() {
			t.Logf("agent of %s:\n%s", node, a.Log(t))
		}
	})
	a.Restart(t)
	return a
}

// Restart starts the agent again in the same Pod, killing it first if it runs.
func (a *NodeAgent) Restart(t testing.TB) {
	t.Helper()
	a.Kill()
	binary, err := AgentBinary()
	failOn(t, err)
	log, err := os.OpenFile(a.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	failOn(t, err)
	defer log.Close()
	cmd := exec.Command(binary, a.args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	failOn(t, cmd.Start())
	a.cmd, a.PID = cmd, cmd.Process.Pid
}

// Kill ends the agent and any command that it runs with SIGKILL, if it is running.
func (a *NodeAgent) Kill() {
	if a.cmd != nil {
		_ = syscall.Kill(-a.PID, syscall.SIGKILL)
		_ = a.cmd.Wait()
		a.cmd = nil
	}
}

// Log returns all that the agent has printed.
func (a *NodeAgent) Log(t testing.TB) string {
	t.Helper()
	return string(readIfPresent(t, a.logPath))
}

func readIfPresent(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	failOn(t, err)
	return content
}

func failOn(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
