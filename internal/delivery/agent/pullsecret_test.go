package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	rotated      = `{"auths":{"a.example.com":{"auth":"bmV3"}}}`
	tenants      = `{"auths":{"tenant.example.com":{}}}`
	rotatedMerge = `{"auths":{"a.example.com":{"auth":"bmV3"},"tenant.example.com":{}}}`
)

// setSystemSecret stands in for HyperShift or the tenant, who write the pull secrets in kube-system.
func (c *cluster) setSystemSecret(name, content string) {
	c.Helper()
	secrets := c.admin.CoreV1().Secrets(metav1.NamespaceSystem)
	remove := func() { _ = secrets.Delete(context.Background(), name, metav1.DeleteOptions{}) } // It may be absent.
	remove()
	c.Cleanup(remove)
	_, err := secrets.Create(c.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		StringData: map[string]string{corev1.DockerConfigJsonKey: content},
	}, metav1.CreateOptions{})
	c.must(err)
}

func (c *cluster) wantVerified(nodes int) {
	c.Helper()
	if p := c.step(); p.Done != nodes || p.PullSecretVerified != nodes || p.Failed > 0 || p.Halted {
		c.Fatalf("got %+v, want %d done and verified", p, nodes)
	}
}

func TestObservedPullSecretWaitsForTheSyncer(t *testing.T) {
	for name, staleMerge := range map[string]string{
		"a changed entry": `{"auths":{"a.example.com":{"auth":"b2xk"},"tenant.example.com":{}}}`,
		"a dropped entry": `{"auths":{"a.example.com":{"auth":"bmV3"},"tenant.example.com":{},"old.example.com":{}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1)
			c.setSystemSecret("additional-pull-secret", tenants)
			c.setSystemSecret("global-pull-secret", staleMerge)
			c.hosts[0].Write(t, testenv.NodePullSecret, []byte(staleMerge))

			c.pool.Payload = protocol.Payload{PullSecret: []byte(rotated), ObservePullSecret: true}
			c.untilMessage("global-pull-secret-syncer")
			c.skipped += 2 * timeout
			c.wantVerified(0)
			c.wantFile(testenv.NodePullSecret, []byte(staleMerge), 0)

			c.setSystemSecret("global-pull-secret", rotatedMerge)
			c.hosts[0].Write(t, testenv.NodePullSecret, []byte(rotatedMerge))
			c.converge()
			c.wantVerified(1)
			c.wantUntouched(0)
		})
	}
}

func TestEachNodeHasOneWriterOfThePullSecret(t *testing.T) {
	c := newCluster(t, 3)
	c.setSystemSecret("additional-pull-secret", tenants)
	c.setSystemSecret("global-pull-secret", rotatedMerge)
	// The syncer has claimed node 2 already, though gitsync has yet to see its label.
	c.pool.Nodes[1].LacksSyncer, c.pool.Nodes[2].LacksSyncer = true, true
	c.hosts[2].Write(t, testenv.NodePullSecret, []byte(rotatedMerge))

	c.pool.Payload = protocol.Payload{PullSecret: []byte(rotated), ObservePullSecret: true}
	c.untilMessage("global-pull-secret-syncer to write the pull secret on node node-0")
	c.wantVerified(2)
	c.wantFile(testenv.NodePullSecret, []byte(rotated), 1)
	c.wantUntouched(0, 2)

	c.pool.Nodes[0].LacksSyncer = true
	c.converge()
	c.wantFile(testenv.NodePullSecret, []byte(rotated), 0)
}

func TestPullSecretIsDoneOnlyOnceKubeletUsesIt(t *testing.T) {
	c := newCluster(t, 0)
	c.start(c.join(), "--kubelet-cache=5m")
	host := c.hosts[0]
	// A restart from before the write counts for nothing.
	host.RestartKubelet(t)
	c.pool.Payload.PullSecret = []byte(rotated)
	c.until("the file", func(staging.Progress) bool { _, report := c.lease(0); return report.Holds != "" })
	c.wantFile(testenv.NodePullSecret, []byte(rotated), 0)
	c.wantVerified(0)
	c.untilMessage("waiting for kubelet on node node-0 to use the pull secret")

	host.RestartKubelet(t)
	c.converge()
	c.wantVerified(1)
}

func TestPullSecretIsDoneOnceKubeletsCacheHasRunOut(t *testing.T) {
	const cache = 3 * time.Second
	c := newCluster(t, 0)
	c.start(c.join(), fmt.Sprint("--kubelet-cache=", cache))
	c.pool.Payload = protocol.Payload{PullSecret: []byte(rotated), ObservePullSecret: true}
	c.untilMessage("global-pull-secret-syncer")

	// The kernel stamps files from a clock that lags by up to a tick.
	written := time.Now().Add(-20 * time.Millisecond)
	c.hosts[0].Write(t, testenv.NodePullSecret, []byte(rotated))
	c.until("the node", func(p staging.Progress) bool { return p.Done+p.PullSecretVerified > 0 })
	if waited := time.Since(written); waited < cache {
		t.Errorf("it counted %v after the write", waited)
	}
	c.wantVerified(1)
}

func TestGitsyncWaitsOutKubeletsCacheForAnOlderAgent(t *testing.T) {
	c := newCluster(t, 0)
	c.join()
	c.pool.Payload.PullSecret = []byte(rotated)
	c.step()
	assignment, _ := c.lease(0)
	report := fmt.Sprintf(`{"nodeUID":%q,"image":%q,"holds":%[3]q,"pullSecretOf":%[3]q}`,
		assignment.NodeUID, c.opts.Image, assignment.Candidate)
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"annotations": map[string]string{protocol.ReportAnnotation: report}},
		"spec":     map[string]any{"renewTime": metav1.NowMicro()},
	})
	c.must(err)
	_, err = c.admin.CoordinationV1().Leases(protocol.Namespace).
		Patch(t.Context(), nodeName(0), types.MergePatchType, patch, metav1.PatchOptions{})
	c.must(err)

	c.wantVerified(0)
	c.skipped += 4 * time.Minute
	c.wantVerified(0)
	c.skipped += time.Minute
	c.wantVerified(1)
	c.wantNoWrites(func() { c.step() })

	// An agent that has stopped reporting vouches for nothing.
	c.skipped += time.Hour
	if p := c.step(); p.PullSecretVerified != 0 || p.Failed != 1 {
		t.Errorf("got %+v", p)
	}
}
