package agent_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const extraTrustBundle = "/etc/pki/ca-trust/source/anchors/gitsync.crt"

// newInPlaceCluster has every node hold each kind of file that is the agent's own.
func newInPlaceCluster(t *testing.T, nodes int) *cluster {
	c := newCluster(t, nodes)
	c.pool.Payload = protocol.Payload{
		ExtraFilesOnly: true,
		TrustBundle:    testenv.NewCA(t),
		RegistryCAs:    map[string][]byte{"a.example.com": testenv.NewCA(t)},
		Mirrors:        []protocol.Mirror{{Source: "b.example.com", Mirrors: []string{"a.example.com/b"}}},
		SSHKeys:        []byte("ssh-ed25519 AAAA team\n"),
	}
	c.converge()
	return c
}

// stepRemoval also checks that the DaemonSet stays for exactly as long as the removal lasts.
func (c *cluster) stepRemoval() staging.Removal {
	c.Helper()
	opts := c.opts
	opts.Image = ""
	removal, err := staging.Remove(c.Context(), c.guest, opts, []staging.Pool{c.pool})
	c.must(err)
	_, err = c.admin.AppsV1().DaemonSets(protocol.Namespace).Get(c.Context(), protocol.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) != removal.Gone {
		c.Fatalf("the removal is %+v, and reading the DaemonSet gives: %v", removal, err)
	}
	if !removal.Gone {
		c.last = removal.Pools[0]
	}
	return removal
}

func (c *cluster) removeUntil(message string) {
	c.Helper()
	c.await(message, func() bool {
		if c.stepRemoval().Gone {
			c.Fatalf("the agent is gone before the message %q", message)
		}
		return strings.Contains(c.last.Message, message)
	})
}

func (c *cluster) finishRemoval(wantLeft ...string) {
	c.Helper()
	var removal staging.Removal
	c.await("the agent to be gone", func() bool { removal = c.stepRemoval(); return removal.Gone })
	if left := removal.Left[c.pool.Name]; !slices.Equal(left, wantLeft) {
		c.Errorf("files are said to be left on %v, want %v", left, wantLeft)
	}
}

func (c *cluster) wantNothingOfTheAgent(nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		for _, path := range []string{
			extraTrustBundle, "/etc/containers/certs.d/a.example.com", "/var/lib/gitsync",
			"/etc/containers/registries.conf.d/99-gitsync.conf", "/home/core/.ssh/authorized_keys.d/gitsync",
		} {
			if _, err := os.Lstat(c.hosts[i].Path(c, path)); !os.IsNotExist(err) {
				c.Errorf("node %d still has %s", i, path)
			}
		}
	}
}

func TestAgentRemovesItsFilesInBatchesBeforeItGoes(t *testing.T) {
	c := newInPlaceCluster(t, 4)
	c.opts.BatchSize = 2
	for _, host := range c.hosts {
		host.Hang(t, restartCRIO)
	}
	c.pool.AwaitsRollout = true
	c.removeUntil("waiting for the rollout")
	for i := range c.hosts {
		c.await("the agents to answer", func() bool { _, report := c.lease(i); return report.Awaits != "" })
	}
	c.stepRemoval()
	c.wantFile(extraTrustBundle, c.pool.Payload.TrustBundle, 0, 1, 2, 3)

	c.pool.AwaitsRollout = false
	c.removeUntil("waiting for node node-0 to take")
	c.hosts[0].Mend(t)
	c.removeUntil("waiting for nodes node-1, node-2 to take")
	c.awaitFile(extraTrustBundle, nil, 0, 1, 2)
	c.wantFile(extraTrustBundle, c.pool.Payload.TrustBundle, 3)

	for _, host := range c.hosts {
		host.Mend(t)
	}
	c.finishRemoval()
	c.wantNothingOfTheAgent(0, 1, 2, 3)
	c.wantObjects(0, 0, 0)
}

func TestRemovalGivesUpOnUnreachableNodesAndNamesThem(t *testing.T) {
	c := newInPlaceCluster(t, 3)
	// These two would fill the batch for ever.
	for i := range 2 {
		c.agents[i].Kill()
		c.pool.Nodes[i].Ready = false
	}
	c.removeUntil("waiting for nodes node-0, node-1 to be Ready")
	c.await("node 2 to answer", func() bool { _, report := c.lease(2); return report.Awaits != "" })
	c.skipped += timeout + time.Second
	c.finishRemoval("node-0", "node-1")
	c.wantNothingOfTheAgent(2)
}

func TestRemovalThatFailsHaltsUntilTheDaemonSetIsDeleted(t *testing.T) {
	c := newInPlaceCluster(t, 1)
	c.hosts[0].Break(t, "crictl")
	c.removeUntil("halted, because node node-0 failed: crictl")
	c.removeUntil("delete DaemonSet gitsync-agent/gitsync-agent")
	c.wantFile(extraTrustBundle, c.pool.Payload.TrustBundle, 0)

	c.must(c.admin.AppsV1().DaemonSets(protocol.Namespace).Delete(t.Context(), protocol.Name, metav1.DeleteOptions{}))
	c.finishRemoval("node-0")
}

func TestTurningTheAgentOnAgainEndsItsRemoval(t *testing.T) {
	c := newInPlaceCluster(t, 2)
	c.opts.Soak = time.Minute
	c.removeUntil("to soak")
	c.converge()
	c.wantFile(extraTrustBundle, c.pool.Payload.TrustBundle, 0, 1)
}
