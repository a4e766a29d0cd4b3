package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func halted(p staging.Progress) bool { return p.Halted }

func (c *cluster) awaitFile(path string, want []byte, nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		c.await(path+" on "+nodeName(i), func() bool { return string(c.hosts[i].Read(c, path)) == string(want) })
	}
}

func (c *cluster) retry() {
	c.Helper()
	_, err := c.admin.CoreV1().ConfigMaps(protocol.Namespace).Patch(c.Context(), "pool-web", types.MergePatchType,
		annotationPatch(staging.RetryAnnotation, "true"), metav1.PatchOptions{})
	c.must(err)
}

func TestBadCanaryHaltsUntilRetried(t *testing.T) {
	c := newCluster(t, 3)
	c.opts.BatchSize = 3
	c.hosts[0].Break(t, "systemctl is-active crio")
	c.pool.Payload = protocol.Payload{
		TrustBundle: testenv.NewCA(t),
		PullSecret:  []byte(`{"auths":{"a.example.com":{"auth":"c2VjcmV0"}}}`),
	}
	c.offer()
	p := c.until("the halt", halted)
	if p.Done != 0 || p.Failed != 1 ||
		!strings.Contains(p.Message, "node node-0 failed: systemctl is-active crio.service") ||
		!strings.Contains(p.Message, "annotate configmap pool-web gitsync.hcp/retry=true") {
		t.Errorf("got %+v", p)
	}
	c.wantFile(testenv.NodeTrustBundle, nil, 0, 1, 2)
	c.wantFile(testenv.NodePullSecret, []byte(`{"auths":{}}`), 0, 1, 2)
	if strings.Contains(p.Message+c.agents[0].Log(t), "c2VjcmV0") {
		t.Error("the pull secret is in the message or the log")
	}

	c.hosts[0].Mend(t)
	c.skipped += 2 * timeout
	c.wantNoWrites(func() { c.step() })
	if !c.last.Halted {
		t.Errorf("the halt ended by itself: %+v", c.last)
	}
	c.wantUntouched(1, 2)

	c.retry()
	c.converge()
	c.wantFile(testenv.NodeTrustBundle, c.pool.Payload.TrustBundle, 0, 1, 2)
}

func TestFailureInABatchRevertsTheNodesBeforeIt(t *testing.T) {
	for name, stable := range map[string][]byte{"to the stable revision": testenv.NewCA(t), "when there is none": nil} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3)
			if stable != nil {
				c.pool.Payload.TrustBundle = stable
				c.converge()
			}
			c.hosts[1].Break(t, restartCRIO)
			c.pool.Payload = protocol.Payload{TrustBundle: testenv.NewCA(t), SSHKeys: []byte("ssh-ed25519 AAAA new\n")}
			c.offer()
			c.untilMessage("waiting for node node-1 to take the change")
			c.wantFile(testenv.NodeSSHKeys, c.pool.Payload.SSHKeys, 0)

			c.until("the halt", halted)
			c.until("the revert", func(p staging.Progress) bool { return !strings.Contains(p.Message, "to put the old files back") })
			c.wantFile(testenv.NodeTrustBundle, stable, 0, 1, 2)
			c.wantFile(testenv.NodeSSHKeys, nil, 0, 1, 2)

			c.pool.Payload = protocol.Payload{TrustBundle: stable, SSHKeys: []byte("ssh-ed25519 AAAA other\n")}
			c.converge()
		})
	}
}

// haltOnLastNode has a new trust bundle reach every node, and fail on the last.
func (c *cluster) haltOnLastNode() {
	c.Helper()
	last := len(c.hosts) - 1
	c.hosts[last].Hang(c, restartCRIO)
	c.hosts[last].Break(c, restartCRIO)
	c.pool.Payload.TrustBundle = testenv.NewCA(c)
	c.offer()
	c.until("the other nodes", done(last))
	for _, host := range c.hosts[:last] {
		host.Hang(c, restartCRIO)
	}
	c.hosts[last].Hang(c, "nothing")
	c.until("the halt", halted)
}

// wantKeepingCandidate steps, and checks which nodes are then still told to hold what was given up.
func (c *cluster) wantKeepingCandidate(want ...int) {
	c.Helper()
	c.step()
	var got []int
	for i := range c.hosts {
		if assignment, _ := c.lease(i); assignment.Target != assignment.Stable {
			got = append(got, i)
		}
	}
	if !slices.Equal(got, want) {
		c.Fatalf("nodes that keep the candidate: got %v, want %v", got, want)
	}
	c.wantFile(testenv.NodeTrustBundle, c.pool.Payload.TrustBundle, want...)
}

func TestRevertsGoInBatches(t *testing.T) {
	c := newCluster(t, 6)
	c.opts.BatchSize = 2
	c.haltOnLastNode()
	c.wantKeepingCandidate(2, 3, 4)
	c.awaitFile(testenv.NodeTrustBundle, nil, 0, 1)
	c.wantKeepingCandidate(2, 3, 4)

	// A node holds its place until it is Ready again.
	c.pool.Nodes[0].Ready = false
	c.hosts[0].Mend(t)
	c.await("node 0 to report", func() bool { _, report := c.lease(0); return report.Holds == "" })
	c.wantKeepingCandidate(2, 3, 4)
	c.pool.Nodes[0].Ready = true
	c.wantKeepingCandidate(3, 4)

	// One that is down does not wait for its turn.
	c.pool.Nodes[4].Ready = false
	c.wantKeepingCandidate(3)

	// Nodes that never finish do not keep the rest on the candidate.
	c.skipped += timeout + time.Second
	c.wantKeepingCandidate()
	for _, host := range c.hosts {
		host.Mend(t)
	}
	c.awaitFile(testenv.NodeTrustBundle, nil, 0, 1, 2, 3, 4, 5)
}

func TestCanaryThatGoesNotReadyIsReverted(t *testing.T) {
	c := newCluster(t, 2)
	c.opts.Soak = timeout / 2
	c.pool.Payload.TrustBundle = testenv.NewCA(t)
	c.offer()
	c.untilMessage("the canary, node node-0, to soak")
	c.pool.Nodes[0].Ready = false
	c.skipped += c.opts.Soak
	c.wantAdmitted(0)

	c.skipped += timeout
	if p := c.step(); !p.Halted || !strings.Contains(p.Message, "node-0 failed: it is not Ready") {
		t.Fatalf("got %+v", p)
	}
	c.awaitFile(testenv.NodeTrustBundle, nil, 0)
	c.wantUntouched(1)
}

func TestCanaryThatHangsTimesOut(t *testing.T) {
	c := newCluster(t, 2)
	c.hosts[0].Hang(t, restartCRIO)
	c.pool.Payload.TrustBundle = testenv.NewCA(t)
	c.offer()
	c.wantAdmitted(0)
	c.awaitFile(testenv.NodeTrustBundle, c.pool.Payload.TrustBundle, 0)
	c.skipped += timeout
	if p := c.step(); !p.Halted || !strings.Contains(p.Message, "did not report the change") ||
		!strings.Contains(p.Message, "node-0 to put the old files back") {
		t.Fatalf("got %+v", p)
	}
	c.hosts[0].Mend(t)
	c.awaitFile(testenv.NodeTrustBundle, nil, 0)
	c.wantUntouched(1)
}

func TestKillInMidWriteIsRecoveredWithoutTheAPI(t *testing.T) {
	c := newCluster(t, 1)
	host, oldPullSecret := c.hosts[0], []byte(`{"auths":{}}`)
	c.pool.Payload = protocol.Payload{
		PullSecret:  []byte(`{"auths":{"a.example.com":{}}}`),
		TrustBundle: testenv.NewCA(t),
	}
	// restorecon runs after each file, so the agent stops between the two.
	host.Hang(t, "restorecon")
	c.until("the first file", func(staging.Progress) bool { return len(host.Calls(t)) > 0 })
	c.agents[0].Kill()
	host.Mend(t)
	c.wantFile(testenv.NodePullSecret, c.pool.Payload.PullSecret, 0)
	c.wantFile(testenv.NodeTrustBundle, nil, 0)

	// With no Lease the agent learns nothing from the cluster; the next step brings that back.
	c.must(c.admin.CoordinationV1().Leases(protocol.Namespace).Delete(t.Context(), "node-0", metav1.DeleteOptions{}))
	c.agents[0].Restart(t)
	c.await("the follow-ups of the old files", func() bool { return slices.Contains(host.Restarts(t), restartCRIO) })
	c.wantFile(testenv.NodePullSecret, oldPullSecret, 0)

	c.converge()
	c.wantFile(testenv.NodePullSecret, c.pool.Payload.PullSecret, 0)
	c.wantFile(testenv.NodeTrustBundle, c.pool.Payload.TrustBundle, 0)
}

func TestStagingResumesAfterBeingCutOffAtAnyWrite(t *testing.T) {
	c := newCluster(t, 3)
	c.pool.Payload.TrustBundle = testenv.NewCA(t)
	// A new revision takes two writes, its Secret and the record, so the first step loses one.
	allowed := int64(1)
	c.await("every node to be done", func() bool {
		c.writeLimit.Store(c.writes.Load() + allowed)
		allowed = 3 - allowed
		progress, err := staging.Reconcile(t.Context(), c.guest, c.opts, []staging.Pool{c.pool})
		return err == nil && progress[0].Done == 3
	})
	c.wantObjects(3, 1, 1)
	for i, host := range c.hosts {
		if restarts := host.Restarts(t); len(restarts) != 2 {
			t.Errorf("node %d ran %q, want each follow-up once", i, restarts)
		}
	}
}

func TestEditOnANodeIsUndone(t *testing.T) {
	c := newCluster(t, 1)
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA team\n")
	c.converge()
	c.hosts[0].Write(t, testenv.NodeSSHKeys, []byte("ssh-ed25519 AAAA stranger\n"))
	c.awaitFile(testenv.NodeSSHKeys, c.pool.Payload.SSHKeys, 0)
}
