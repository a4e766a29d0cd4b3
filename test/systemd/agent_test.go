//go:build linux

package systemd

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestFirstCA(t *testing.T) {
	n := newNode(t)
	n.wantPullError(n.image, untrusted)

	n.pool.Payload.TrustBundle = n.registry.CA
	n.wantRestarts(true, n.converge)
	n.wantPull(n.image)

	n.pool.Payload.TrustBundle = testenv.NewCA(t)
	n.converge()
	n.wantPullError(n.image, untrusted)
}

func TestRotatedPullSecret(t *testing.T) {
	n := newNode(t)
	n.addRegistryCA()
	n.pool.Payload.PullSecret = n.registry.PullSecret("robot", "first")
	n.converge()
	n.wantPull(n.image)

	// Whoever revoked the old password as soon as the file was written would break pulls.
	n.pool.Payload.PullSecret = n.registry.PullSecret("robot", "second")
	n.wantRestarts(false, func() { n.settle("to use the pull secret") })
	n.registry.SetPassword("robot", "second")
	n.wantPullError(n.image, refused)
	if p := n.step(); p.Done != 0 || p.PullSecretVerified != 0 {
		t.Fatalf("while kubelet has the old password: %+v", p)
	}

	n.run("systemctl", "restart", kubelet)
	if n.converge(); n.last.PullSecretVerified != 1 {
		t.Errorf("got %+v", n.last)
	}
	n.wantPull(n.image)
}

func TestMirror(t *testing.T) {
	n := newNode(t)
	n.addRegistryCA()
	n.converge()
	mirrored := n.addMirror()
	n.wantPullError(mirrored, untrusted)

	n.wantRestarts(false, n.converge)
	n.wantPull(mirrored)
	repository, _, _ := strings.Cut(mirrored, "@")
	n.wantPullError(repository+":v1", untrusted)
}

func TestUnitThatFailsToRestart(t *testing.T) {
	n := newNode(t)
	n.pool.Payload.TrustBundle = n.registry.CA
	n.converge()

	n.write("/opt/good-bundle", n.registry.CA, 0o644)
	// The runtime starts only with that bundle, and one failure takes it to its start limit.
	n.configure(crio, "ExecStartPre=/usr/bin/cmp /opt/good-bundle "+testenv.NodeTrustBundle,
		"StartLimitInterval=1h", "StartLimitBurst=1")
	n.pool.Payload.TrustBundle = testenv.NewCA(t)
	n.settle("failed: systemctl restart crio.service")
	if !n.last.Halted || strings.Contains(n.last.Message, "with the old files back") {
		t.Errorf("got %+v, want a halt on a node that has recovered", n.last)
	}
	n.wantActive(crio, kubelet)
	n.wantPull(n.image)
}

func TestRuntimeThatIsActiveButDoesNotAnswer(t *testing.T) {
	n := newNode(t)
	n.run("systemctl", "kill", "--signal=STOP", crio)
	n.addRegistryCA()
	n.settle("failed: crictl")
	n.wantActive(crio, kubelet)

	n.run("systemctl", "kill", "--signal=CONT", crio)
	n.wantPullError(n.image, untrusted)
}

func TestKillInMidWrite(t *testing.T) {
	n := newNode(t)
	// Where it sees SELinux, the agent runs restorecon after each file. This stand-in kills it after the first.
	n.write("/opt/sys-fs/selinux/enforce", nil, 0o644)
	n.write("/usr/sbin/restorecon", []byte("#!/bin/sh\n! mkdir /opt/killed 2>/dev/null || kill -KILL $PPID\n"), 0o755)
	n.configure(agent, "BindPaths=/opt/sys-fs:/host/sys/fs")
	n.run("systemctl", "restart", agent)

	before := n.read(testenv.NodePullSecret)
	n.registry.SetPassword("robot", "second")
	n.pool.Payload.PullSecret, n.pool.Payload.TrustBundle = n.registry.PullSecret("robot", "second"), n.registry.CA
	n.await("the kill", func() bool {
		n.step()
		return n.run("systemctl", "show", "--value", "--property=Result", agent) == "signal"
	})
	if n.read(testenv.NodePullSecret) == before || n.read(testenv.NodeTrustBundle) != "" {
		t.Fatal("the kill did not come between the two files")
	}

	// With no kubeconfig, the agent can only go by its journal.
	n.run("mv", "/opt/agent/kubeconfig", "/opt/kubeconfig")
	n.wantRestarts(true, func() {
		n.run("systemctl", "start", agent)
		n.await("the agent to give up", func() bool {
			return n.run("systemctl", "show", "--value", "--property=Result", agent) == "exit-code"
		})
	})
	if n.read(testenv.NodePullSecret) != before {
		t.Fatal("the old pull secret is not back")
	}

	n.run("mv", "/opt/kubeconfig", "/opt/agent/kubeconfig")
	n.run("systemctl", "start", agent)
	n.converge()
	n.wantPull(n.image)
}

func TestReboot(t *testing.T) {
	n := newNode(t)
	n.registry.SetPassword("robot", "second")
	n.pool.Payload.PullSecret, n.pool.Payload.TrustBundle = n.registry.PullSecret("robot", "second"), n.registry.CA
	mirrored := n.addMirror()
	n.converge()

	n.powerOff()
	n.boot()
	n.wantPull(mirrored)
	// A change that restarts nothing shows that the agent is at work again.
	n.addRegistryCA()
	n.converge()
	if starts := n.run("journalctl", "--boot", "--unit", crio); strings.Count(starts, "Started crio") != 1 {
		t.Errorf("want one start of the runtime since the boot:\n%s", starts)
	}
}

func TestRemoval(t *testing.T) {
	n := newNode(t)
	files := func() string {
		return n.run("sh", "-c", "find /etc/containers /etc/pki/ca-trust/source /var/lib/gitsync* 2>/dev/null | sort")
	}
	n.run("mkdir", "-p", "/etc/containers/certs.d")
	before := files()
	n.pool.Payload.ExtraFilesOnly, n.pool.Payload.TrustBundle = true, n.registry.CA
	n.addRegistryCA()
	mirrored := n.addMirror()
	n.converge()
	n.wantPull(mirrored)
	if !n.has("/var/lib/gitsync/journal.json") {
		t.Fatal("the agent keeps no journal")
	}

	n.wantRestarts(true, func() {
		n.await("the agent to be uninstalled", func() bool {
			removal, err := staging.Remove(t.Context(), n.guest, options, []staging.Pool{n.pool})
			if n.must(err); len(removal.Left) > 0 {
				t.Errorf("got %+v", removal)
			}
			return removal.Gone
		})
	})
	if after := files(); after != before {
		t.Errorf("the node has:\n%s\nwant:\n%s", after, before)
	}
	n.wantPullError(n.image, untrusted)

	// With the mirror trusted again by other means, the runtime still does not turn to it.
	n.write("/etc/docker/certs.d/"+n.registry.Host+"/ca.crt", n.registry.CA, 0o644)
	n.wantPull(n.image)
	n.wantPullError(mirrored, untrusted)
}
