package agent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/staging"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func (c *cluster) lease(i int) (assignment protocol.Assignment, report protocol.Report) {
	c.Helper()
	lease, err := c.admin.CoordinationV1().Leases(protocol.Namespace).Get(c.Context(), nodeName(i), metav1.GetOptions{})
	c.must(err)
	c.must(json.Unmarshal([]byte(lease.Annotations[protocol.AssignmentAnnotation]), &assignment))
	if text, ok := lease.Annotations[protocol.ReportAnnotation]; ok {
		c.must(json.Unmarshal([]byte(text), &report))
	}
	return assignment, report
}

func (c *cluster) wantObjects(leases, configMaps, secrets int) {
	c.Helper()
	all := metav1.ListOptions{}
	l, err := c.admin.CoordinationV1().Leases(protocol.Namespace).List(c.Context(), all)
	c.must(err)
	m, err := c.admin.CoreV1().ConfigMaps(protocol.Namespace).List(c.Context(), all)
	c.must(err)
	s, err := c.admin.CoreV1().Secrets(protocol.Namespace).List(c.Context(), all)
	c.must(err)
	if len(l.Items) != leases || len(m.Items) != configMaps || len(s.Items) != secrets {
		c.Errorf("%d Leases, %d ConfigMaps and %d Secrets; want %d, %d and %d",
			len(l.Items), len(m.Items), len(s.Items), leases, configMaps, secrets)
	}
}

func (c *cluster) wantNoWrites(during func()) {
	c.Helper()
	before := c.writes.Load()
	during()
	if writes := c.writes.Load() - before; writes > 0 {
		c.Errorf("%d writes, want none", writes)
	}
}

func (c *cluster) agentPod() corev1.PodSpec {
	c.Helper()
	daemonSet, err := c.admin.AppsV1().DaemonSets(protocol.Namespace).
		Get(c.Context(), protocol.Name, metav1.GetOptions{})
	c.must(err)
	return daemonSet.Spec.Template.Spec
}

func annotationPatch(key string, value any) []byte {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}})
	return patch
}

func TestAgentCanWriteOnlyItsOwnReport(t *testing.T) {
	c := newCluster(t, 0)
	c.join()
	c.join()
	c.step()
	_, config := testenv.AgentPod(t, server, "node-0")
	agent := kubernetes.NewForConfigOrDie(config)
	leases := agent.CoordinationV1().Leases(protocol.Namespace)
	patch := func(node string, patch []byte) error {
		dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := leases.Patch(t.Context(), node, types.MergePatchType, patch, dryRun)
		return err
	}
	report := annotationPatch(protocol.ReportAnnotation, "{}")

	// The API server takes a moment to load a new policy.
	c.until("a report for another node to be denied", func(staging.Progress) bool {
		return strings.Contains(fmt.Sprint(patch("node-1", report)), "only the Lease of the node that its token is bound to")
	})
	c.must(patch("node-0", report))
	for what, forbidden := range map[string][]byte{
		"change its assignment": annotationPatch(protocol.AssignmentAnnotation, "{}"),
		"remove its assignment": annotationPatch(protocol.AssignmentAnnotation, nil),
		"add an annotation":     annotationPatch("other", "x"),
		"remove the labels":     []byte(`{"metadata":{"labels":null}}`),
		"add a finalizer":       []byte(`{"metadata":{"finalizers":["example.com/stay"]}}`),
	} {
		if err := patch("node-0", forbidden); !strings.Contains(fmt.Sprint(err), "no metadata but its report") {
			t.Errorf("an agent that tries to %s gets: %v", what, err)
		}
	}

	_, nodeErr := agent.CoreV1().Nodes().
		Patch(t.Context(), "node-0", types.MergePatchType, report, metav1.PatchOptions{})
	_, recordErr := agent.CoreV1().ConfigMaps(protocol.Namespace).
		Patch(t.Context(), "pool-web", types.MergePatchType, report, metav1.PatchOptions{})
	_, secretErr := agent.CoreV1().Secrets(metav1.NamespaceSystem).Get(t.Context(), "any", metav1.GetOptions{})
	for _, err := range []error{nodeErr, recordErr, secretErr, leases.Delete(t.Context(), "node-1", metav1.DeleteOptions{})} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
	}
}

func TestObjectsAreMendedCollectedAndUninstalled(t *testing.T) {
	c := newCluster(t, 2)
	c.opts.ImagePullSecret = []byte(`{"auths":{}}`)
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA first\n")
	c.converge()
	c.pool.Payload.SSHKeys = []byte("ssh-ed25519 AAAA second\n")
	c.converge()
	c.wantObjects(2, 1, 2)
	c.wantNoWrites(func() { c.step() })

	c.opts.ImagePullSecret = nil
	c.pool.Nodes = c.pool.Nodes[:1]
	_, err := c.admin.AppsV1().DaemonSets(protocol.Namespace).Patch(t.Context(), protocol.Name, types.MergePatchType,
		[]byte(`{"spec":{"template":{"spec":{"hostPID":false}}}}`), metav1.PatchOptions{})
	c.must(err)
	c.step()
	c.wantObjects(1, 1, 1)
	if pod := c.agentPod(); !pod.HostPID || len(pod.ImagePullSecrets) > 0 {
		t.Errorf("the DaemonSet was not mended: %+v", pod)
	}
	_, err = staging.Reconcile(t.Context(), c.guest, c.opts, nil)
	c.must(err)
	c.wantObjects(0, 0, 0)

	c.converge()
	c.must(staging.Uninstall(t.Context(), c.guest))
	c.wantNoWrites(func() { c.must(staging.Uninstall(t.Context(), c.guest)) })
	c.wantObjects(0, 0, 0)
	_, daemonSetErr := c.admin.AppsV1().DaemonSets(protocol.Namespace).
		Get(t.Context(), protocol.Name, metav1.GetOptions{})
	_, policyErr := c.admin.AdmissionregistrationV1().ValidatingAdmissionPolicies().
		Get(t.Context(), protocol.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(daemonSetErr) || !apierrors.IsNotFound(policyErr) {
		t.Errorf("left behind: DaemonSet: %v, policy: %v", daemonSetErr, policyErr)
	}
	c.wantFile(testenv.NodeSSHKeys, c.pool.Payload.SSHKeys, 0, 1)
}

func TestNewerFormatsAreRefusedAndReported(t *testing.T) {
	c := newCluster(t, 1)
	c.converge()
	_, err := c.admin.CoreV1().Secrets(protocol.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "web-future", Labels: map[string]string{"gitsync.hcp/component": "node-agent"}},
		Data:       map[string][]byte{protocol.PayloadKey: []byte(`{"formatVersion":2}`)},
	}, metav1.CreateOptions{})
	c.must(err)
	assignment, _ := c.lease(0)
	assignment.Candidate = "web-future"
	encoded, err := json.Marshal(assignment)
	c.must(err)
	_, err = c.admin.CoordinationV1().Leases(protocol.Namespace).Patch(t.Context(), "node-0", types.MergePatchType,
		annotationPatch(protocol.AssignmentAnnotation, string(encoded)), metav1.PatchOptions{})
	c.must(err)
	c.await("the agent to refuse the payload", func() bool {
		_, report := c.lease(0)
		return report.Failed == "web-future" && strings.Contains(report.Error, "the payload has format 2")
	})

	c.hosts[0].Write(t, "/var/lib/gitsync/journal.json", []byte(`{"formatVersion":2}`))
	if p := c.untilMessage("journal.json has format 2"); p.Failed != 1 {
		t.Errorf("got %+v, want the node failed", p)
	}
}
