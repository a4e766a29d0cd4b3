// These tests run package staging against a real API server, with a real agent process for each
// node. The agent's namespace has a fixed name, so they run one after another.
package agent_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	restartCRIO = "systemctl restart crio.service"
	timeout     = 2 * time.Minute
)

var server *testenv.APIServer

func TestMain(m *testing.M) {
	var err error
	if server, err = testenv.StartAPIServer(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := server.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// cluster is a hosted cluster with one pool, "web", whose nodes are node-0, node-1 and so on.
type cluster struct {
	*testing.T
	admin kubernetes.Interface
	// guest is the client that staging gets. It counts writes, and refuses those beyond writeLimit.
	guest              kubernetes.Interface
	writes, writeLimit atomic.Int64

	opts staging.Options
	pool staging.Pool
	last staging.Progress
	// skipped is how far staging's clock is ahead of the real one.
	skipped time.Duration
	hosts   []*testenv.NodeHost
	agents  []*testenv.NodeAgent
}

// newCluster installs the agent, and starts it on some nodes with nothing to deliver.
func newCluster(t *testing.T, nodes int) *cluster {
	t.Helper()
	c := &cluster{T: t, admin: kubernetes.NewForConfigOrDie(server.Config), pool: staging.Pool{Name: "web"}}
	config := rest.CopyConfig(server.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeCounter{c, next} })
	c.guest = kubernetes.NewForConfigOrDie(config)
	c.opts = staging.Options{
		Image: "agent.invalid/agent:1", Timeout: timeout,
		Now: func() time.Time { return time.Now().Add(c.skipped) },
	}
	t.Cleanup(c.remove)

	_, err := staging.Reconcile(t.Context(), c.guest, c.opts, nil)
	c.must(err)
	for range nodes {
		c.start(c.join())
	}
	return c
}

type writeCounter struct {
	c    *cluster
	next http.RoundTripper
}

func (w writeCounter) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		if writes, limit := w.c.writes.Add(1), w.c.writeLimit.Load(); limit > 0 && writes > limit {
			return nil, context.Canceled
		}
	}
	return w.next.RoundTrip(req)
}

// remove also stands in for the namespace controller.
func (c *cluster) remove() {
	ctx, core := context.Background(), c.admin.CoreV1()
	c.must(staging.Uninstall(ctx, c.admin))
	c.must(core.Pods(protocol.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	c.must(core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	namespace, err := core.Namespaces().Get(ctx, protocol.Namespace, metav1.GetOptions{})
	c.must(err)
	namespace.Spec.Finalizers = nil
	_, err = core.Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{})
	c.must(err)
}

// join adds a Ready node without an agent, and returns its number.
func (c *cluster) join() int {
	c.Helper()
	i := len(c.hosts)
	wanted := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName(i)}}
	node, err := c.admin.CoreV1().Nodes().Create(c.Context(), wanted, metav1.CreateOptions{})
	c.must(err)
	c.pool.Nodes = append(c.pool.Nodes, staging.Node{Name: node.Name, UID: node.UID, Ready: true})
	c.hosts, c.agents = append(c.hosts, testenv.NewNodeHost(c.T)), append(c.agents, nil)
	return i
}

func nodeName(i int) string {
	return fmt.Sprint("node-", i)
}

func (c *cluster) start(i int, flags ...string) {
	c.Helper()
	c.agents[i] = testenv.StartAgent(c.T, server, nodeName(i), c.hosts[i], flags...)
}

func (c *cluster) step() staging.Progress {
	c.Helper()
	progress, err := staging.Reconcile(c.Context(), c.guest, c.opts, []staging.Pool{c.pool})
	c.must(err)
	p := progress[0]
	if p.Total != len(c.pool.Nodes) || p.Done+p.Pending+p.Failed != p.Total {
		c.Fatalf("the counts do not add up: %+v", p)
	}
	c.last = p
	return p
}

// await polls without stepping.
func (c *cluster) await(what string, condition func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("timed out waiting for %s; last progress: %+v", what, c.last)
		}
	}
}

// until steps until the condition holds.
func (c *cluster) until(what string, condition func(staging.Progress) bool) staging.Progress {
	c.Helper()
	c.await(what, func() bool { return condition(c.step()) })
	return c.last
}

func (c *cluster) converge() staging.Progress {
	c.Helper()
	return c.until("every node to be done", func(p staging.Progress) bool { return p.Done == p.Total })
}

func (c *cluster) untilMessage(text string) staging.Progress {
	c.Helper()
	saysIt := func(p staging.Progress) bool { return strings.Contains(p.Message, text) }
	return c.until(fmt.Sprintf("the message %q", text), saysIt)
}

// offer has every running agent compare the pool's payload, and admits none. The next step then
// picks nodes by name, not by which answered first.
func (c *cluster) offer() {
	c.Helper()
	c.pool.Updating = true
	c.until("the agents to answer", func(staging.Progress) bool {
		for i, agent := range c.agents {
			assignment, report := c.lease(i)
			if agent != nil && report.Awaits != assignment.Candidate && report.Holds != assignment.Candidate {
				return false
			}
		}
		return true
	})
	c.pool.Updating = false
}

// wantAdmitted steps, and checks which nodes are then told to hold the candidate.
func (c *cluster) wantAdmitted(want ...int) {
	c.Helper()
	c.step()
	var got []int
	for i := range c.hosts {
		if assignment, _ := c.lease(i); assignment.Candidate != "" && assignment.Target == assignment.Candidate {
			got = append(got, i)
		}
	}
	if !slices.Equal(got, want) {
		c.Fatalf("admitted nodes: got %v, want %v", got, want)
	}
}

func (c *cluster) wantFile(path string, want []byte, nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		if got := c.hosts[i].Read(c.T, path); string(got) != string(want) {
			c.Errorf("%s on node %d holds %#q, want %#q", path, i, got, want)
		}
	}
}

func (c *cluster) wantUntouched(nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		if calls := c.hosts[i].Calls(c.T); len(calls) > 0 {
			c.Errorf("node %d ran %q", i, calls)
		}
	}
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}
