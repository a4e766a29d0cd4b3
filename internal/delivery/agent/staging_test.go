package agent_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func done(n int) func(staging.Progress) bool {
	return func(p staging.Progress) bool { return p.Done == n }
}

func TestCanaryThenSoakThenBatches(t *testing.T) {
	c := newCluster(t, 5)
	c.opts.BatchSize, c.opts.Soak = 2, time.Minute
	for _, host := range c.hosts[1:] {
		host.Hang(t, restartCRIO)
	}
	c.pool.Payload.TrustBundle = testenv.NewCA(t)
	c.offer()
	if !strings.Contains(c.last.Message, "HyperShift to finish updating") {
		t.Errorf("while the pool is updating: %+v", c.last)
	}
	c.wantUntouched(0, 1, 2, 3, 4)

	c.wantAdmitted(0)
	if p := c.untilMessage("to soak"); p.Done != 0 {
		t.Errorf("the canary is done before its soak: %+v", p)
	}
	c.wantAdmitted(0)
	c.skipped += c.opts.Soak
	c.wantAdmitted(0, 1, 2)
	c.wantAdmitted(0, 1, 2)

	c.pool.Nodes[0].Ready = false
	c.hosts[1].Mend(t)
	c.until("node 1", done(2))
	c.wantAdmitted(0, 1, 2)
	c.pool.Nodes[0].Ready = true
	c.wantAdmitted(0, 1, 2, 3)

	for _, host := range c.hosts {
		host.Mend(t)
	}
	c.converge()
	c.wantFile(testenv.NodeTrustBundle, c.pool.Payload.TrustBundle, 0, 1, 2, 3, 4)
	for i, host := range c.hosts {
		if restarts := host.Restarts(t); len(restarts) != 2 {
			t.Errorf("node %d ran %q, want each follow-up once", i, restarts)
		}
	}
}

func TestNodesThatAreRightNeedNoTurnAndAreNoCanary(t *testing.T) {
	c := newCluster(t, 4)
	c.opts.Soak = time.Minute
	c.pool.Payload.TrustBundle = testenv.NewCA(t)
	for _, host := range c.hosts[:3] {
		host.Write(t, testenv.NodeTrustBundle, c.pool.Payload.TrustBundle)
	}
	c.until("the three that are right", done(3))
	c.untilMessage("the canary, node node-3, to soak")
	c.skipped += c.opts.Soak
	c.converge()
	c.wantUntouched(0, 1, 2)
}

func TestLateNodesTakeTheStableRevision(t *testing.T) {
	c := newCluster(t, 1)
	stable, candidate := testenv.NewCA(t), testenv.NewCA(t)
	c.pool.Payload.TrustBundle = stable
	c.converge()
	c.start(c.join())
	c.converge()
	c.wantFile(testenv.NodeTrustBundle, stable, 1)

	// One that boots with the candidate's content is not set back first.
	c.pool.Payload.TrustBundle = candidate
	c.start(c.join())
	c.start(c.join())
	c.hosts[3].Write(t, testenv.NodeTrustBundle, candidate)
	c.offer()
	c.wantFile(testenv.NodeTrustBundle, stable, 2)
	c.converge()
	c.wantUntouched(3)
}

func TestNodeDoesNotInheritTheReportOfANamesake(t *testing.T) {
	c := newCluster(t, 1)
	c.converge()
	c.agents[0].Kill()
	c.pool.Nodes[0].UID = "another-machine"
	if p := c.step(); p.Pending != 1 {
		t.Errorf("got %+v", p)
	}
}

func TestNodesThatAreNotReadyFillTheBatch(t *testing.T) {
	c := newCluster(t, 2)
	c.pool.Nodes[0].Ready = false
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA team\n")
	c.offer()
	c.wantAdmitted()
	c.untilMessage("waiting for node node-0 to be Ready")
	c.opts.BatchSize = 2
	c.wantAdmitted(1)
	// With no more than a batch out of reach, the revision becomes stable and they take it.
	c.converge()
}

func TestSilentAgentIsFailedAndNeverDone(t *testing.T) {
	c := newCluster(t, 1)
	absent := c.join()
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA team\n")
	if p := c.until("node 0", done(1)); p.Pending != 1 {
		t.Errorf("before the timeout: %+v", p)
	}
	c.skipped += timeout
	for range 2 {
		if p := c.step(); p.Done != 1 || p.Failed != 1 || p.Halted ||
			!strings.Contains(p.Message, "does not report from node node-1") {
			t.Errorf("after the timeout: %+v", p)
		}
	}
	c.start(absent)
	c.converge()

	c.skipped += time.Hour
	if p := c.step(); p.Failed != 2 {
		t.Errorf("with no heartbeat for an hour: %+v", p)
	}
}

func TestManySilentAgentsAreStagedWhenTheyStart(t *testing.T) {
	c := newCluster(t, 1)
	c.join()
	c.join()
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA team\n")
	c.until("node 0", done(1))
	c.skipped += timeout
	c.step()
	c.start(1)
	c.start(2)
	c.offer()
	c.wantUntouched(1, 2)
	c.wantAdmitted(0, 1)
}

func TestNewPayloadSupersedesTheCandidateAndTheOldOneRevertsIt(t *testing.T) {
	c := newCluster(t, 3)
	stable, first := testenv.NewCA(t), testenv.NewCA(t)
	c.pool.Payload.TrustBundle = stable
	c.converge()
	c.pool.Payload.TrustBundle = first
	c.offer()
	c.untilMessage("waiting for node node-1 to take")
	c.awaitFile(testenv.NodeTrustBundle, first, 0, 1)

	c.pool.Payload.TrustBundle = testenv.NewCA(t)
	c.offer()
	c.wantFile(testenv.NodeTrustBundle, first, 0, 1)
	c.wantAdmitted(0)

	c.pool.Payload.TrustBundle = stable
	c.converge()
	c.awaitFile(testenv.NodeTrustBundle, stable, 0, 1, 2)
	c.wantObjects(3, 1, 1)
}

func TestImageAndPayloadNeverChangeTogether(t *testing.T) {
	c := newCluster(t, 2)
	oldImage := c.opts.Image
	c.opts.Soak = time.Minute
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA first\n")
	c.untilMessage("to soak")
	c.opts.Image = "agent.invalid/agent:2"
	c.opts.Soak = 0
	c.converge()
	if image := c.agentPod().Containers[0].Image; image != oldImage {
		t.Errorf("in mid-change the image became %s", image)
	}

	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA second\n")
	c.offer()
	for i, agent := range c.agents {
		c.wantAdmitted()
		c.untilMessage("the new agent image to reach every node")
		agent.Kill()
		c.start(i)
		c.await("the new agent", func() bool { _, report := c.lease(i); return report.Image == c.opts.Image })
	}
	c.converge()
}

func TestInvalidPayloadReachesNoNode(t *testing.T) {
	c := newCluster(t, 1)
	stable := testenv.NewCA(t)
	c.pool.Payload.TrustBundle = stable
	c.converge()
	c.pool.Payload.TrustBundle = []byte("not PEM")
	c.start(c.join())
	if p := c.step(); !p.Halted || p.Done != 0 ||
		!strings.Contains(p.Message, "trust bundle: it holds no PEM certificate") {
		t.Errorf("got %+v", p)
	}
	c.awaitFile(testenv.NodeTrustBundle, stable, 0, 1)
}
