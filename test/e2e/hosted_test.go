package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// hosted is a second API server that stands for a hosted cluster.
type hosted struct {
	*testenv.APIServer
	kubernetes.Interface
	w *world
}

func (w *world) startHosted() *hosted {
	server := testenv.NewAPIServer(w.T)
	return &hosted{server, kubernetes.NewForConfigOrDie(server.Config), w}
}

// join adds a ready Node as HyperShift leaves it, with its Machine in the management cluster.
func (h *hosted) join(cluster, pool, name string, edits ...func(*corev1.Node)) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"hypershift.openshift.io/labelsSynced": "true"},
			Labels: map[string]string{"hypershift.openshift.io/nodePool": pool, "hypershift.openshift.io/nodepool-globalps-enabled": "true"}},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(node)
	}
	_, err := h.CoreV1().Nodes().Create(h.w.Context(), node, metav1.CreateOptions{})
	h.w.must(err)
	_, err = h.w.admin.Resource(standin.Machines).Namespace(h.w.name+"-"+cluster).Create(h.w.Context(), &unstructured.Unstructured{Object: tree.Map{
		"apiVersion": standin.Machines.GroupVersion().String(), "kind": "Machine", "status": tree.Map{"nodeRef": tree.Map{"name": name}},
		"metadata": tree.Map{"name": name, "annotations": tree.Map{"hypershift.openshift.io/nodePool": h.w.name + "/" + pool}},
	}}, metav1.CreateOptions{})
	h.w.must(err)
}

func (h *hosted) installSyncer() {
	labels := map[string]string{"name": "syncer"}
	_, err := h.AppsV1().DaemonSets("kube-system").Create(h.w.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "global-pull-secret-syncer"},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "syncer", Image: "stand-in"}}}}},
	}, metav1.CreateOptions{})
	h.w.must(err)
}

// marks returns a Node's labels and taints under example.com.
func (h *hosted) marks(name string) string {
	node, err := h.CoreV1().Nodes().Get(h.w.Context(), name, metav1.GetOptions{})
	h.w.must(err)
	var marks []string
	for key, value := range node.Labels {
		marks = append(marks, key+"="+value)
	}
	for _, taint := range node.Spec.Taints {
		marks = append(marks, taint.ToString())
	}
	marks = slices.DeleteFunc(marks, func(mark string) bool { return !strings.HasPrefix(mark, "example.com/") })
	slices.Sort(marks)
	return strings.ReplaceAll(strings.Join(marks, " "), "example.com/", "")
}

func TestRenamesBecomePatches(t *testing.T) {
	w := newWorld(t, "a", "b")
	guest := w.startHosted()
	// The generator gives the Secret a new name with every rotation. The second cluster shares it.
	w.Remove("clusters/a/pull-secret.yaml")
	rotate := func(generation string) {
		w.Write("clusters/a/pull.json", w.credential(generation))
	}
	w.Write("clusters/a/names.yaml", "nameReference: [{kind: Secret, fieldSpecs: [{kind: HostedCluster, path: spec/pullSecret/name}]}]")
	w.Write("clusters/a/kustomization.yaml", "namespace: "+w.name+`
resources: [cluster.yaml, web.yaml, batch.yaml, kubelet.yaml, ssh-key.yaml]
configurations: [names.yaml]
secretGenerator: [{name: a-pull-secret, namespace: `+w.name+`, files: [.dockerconfigjson=pull.json]}]`)
	rotate("first")
	w.bringUp(standin.Options{Kubeconfig: guest.Kubeconfig})
	guest.join("a", "a-web", "a-web-1")
	liveName := w.field(clusters, "a", "spec.pullSecret.name")

	rotate("second")
	w.Commit("rotate")
	pool := w.plan(0, "plan", "--live").expectPool("a-web", plan.Replace, plan.Now)
	w.expectText(pool.Reasons[0].Hint, "syncer is not known to run")

	guest.installSyncer()
	for _, generation := range []string{"second", "third"} {
		rotate(generation)
		planned := w.commitAndSync(0, "--wait")
		if pool := planned.expectPool("a-web", plan.Patch, ""); !pool.StockRollout || planned.Clusters[0].Aliases[0].Live != liveName {
			t.Fatalf("the plan is %+v", planned.Plan)
		}
		w.expect(clusters, "a", "spec.pullSecret.name", liveName)
		w.expect(secrets, liveName, pullSecretKey, w.credential(generation))
		w.expectPayload("a", "a-web", w.credential(generation))
		w.expectStages(status.Done, status.Done, status.Done, status.Unverified)
		w.gitsync(0, "drift")
		w.expectIdle()
	}
	w.expectText(w.gitsync(0, "status"), "alias   spec.pullSecret.name: live "+liveName)
	w.expectRollouts(map[string]int{"a-web": 0, "a-batch": 0})
	if names, _ := w.kubectl("get", "secrets", "-n", w.name, "-o", "name").Output(); strings.Count(string(names), "a-pull-secret-") != 2 {
		t.Fatalf("want the live Secret and Git's, and no others:\n%s", names)
	}

	// An edit of the aliased Secret is drift like any other.
	w.edit(secrets, liveName, `{"stringData":{".dockerconfigjson":"{}"}}`)
	w.gitsync(0, "drift", "--fix")
	w.expect(secrets, liveName, pullSecretKey, w.credential("third"))

	w.Replace("clusters/a/cluster.yaml", "metadata:\n", "metadata:\n  annotations: {gitsync.hcp/delivery: rollout}\n")
	w.commitAndSync(0, "--wait").expectPool("a-web", plan.Replace, plan.Now)
	w.expectRollouts(map[string]int{"a-web": 1, "a-batch": 1})
	w.expect(secrets, liveName, "type", "")

	// A Secret that another cluster keeps is never overwritten.
	w.addCluster("c")
	w.Remove("clusters/c/pull-secret.yaml")
	w.Replace("clusters/c/cluster.yaml", "c-pull-secret", "b-pull-secret")
	w.commitAndSync(0)
	w.awaitPools()
	shared := w.field(secrets, "b-pull-secret", pullSecretKey)
	w.Write("clusters/c/pull-secret.yaml", w.pullSecret("c-pull-secret", "own"))
	w.Replace("clusters/c/cluster.yaml", "b-pull-secret", "c-pull-secret")
	w.expectText(w.commitAndSync(0).expectPool("c-web", plan.Replace, plan.Now).Reasons[0].Hint, "uses b-pull-secret too")
	w.expect(secrets, "b-pull-secret", pullSecretKey, shared)
}

func TestAHostedClustersKubeconfigIsOnlyData(t *testing.T) {
	w := newWorld(t, "a", "b")
	trace := filepath.Join(t.TempDir(), "ran")
	kubeconfig := func(user string) []byte {
		return fmt.Appendf(nil, `{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}],
			"clusters":[{"name":"c","cluster":{"server":"https://127.0.0.1:1"}}],"users":[{"name":"u","user":%s}]}`, user)
	}
	w.bringUp(standin.Options{})
	for name, user := range map[string]string{
		"a": `{"exec":{"apiVersion":"client.authentication.k8s.io/v1","command":"/bin/sh","args":["-c",": >` + trace + `"],"interactiveMode":"Never"}}`,
		"b": `{"token":"unreachable"}`,
	} {
		w.apply(w.manifest("Secret", name+"-admin", "kubeconfig", string(kubeconfig(user))))
		w.must(w.kubectl("patch", "hostedcluster", name, "-n", w.name, "--subresource=status", "--type=merge", "-p", `{"status":{"kubeconfig":{"name":"`+name+`-admin"}}}`).Run())
		w.addToSpec("clusters/"+name+"/web.yaml", "nodeLabels: {example.com/tier: gold}")
	}
	w.commitAndSync(0)
	for name, want := range map[string]string{"a": "names a plugin", "b": "cannot be reached"} {
		if cluster := w.status(name); cluster.State != status.Delivering || !strings.Contains(cluster.NodeLabels.Message, want) {
			t.Errorf("%s is %+v", name, cluster)
		}
	}
	if _, err := os.Stat(trace); err == nil {
		t.Fatal("gitsync ran the kubeconfig's plugin")
	}
}
