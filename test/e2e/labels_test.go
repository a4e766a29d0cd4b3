package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

func TestLabelsAndTaintsReachExistingNodes(t *testing.T) {
	w := newWorld(t, "a")
	guest := w.startHosted()
	const before = "nodeLabels: {example.com/old: x, example.com/tier: silver}\ntaints: [{key: example.com/old, effect: NoSchedule}]"
	w.addToSpec("clusters/a/web.yaml", before)
	w.bringUp(standin.Options{Kubeconfig: guest.Kubeconfig})
	asDeclared := func(node *corev1.Node) {
		node.Labels["example.com/old"], node.Labels["example.com/tier"], node.Labels["example.com/tenant"] = "x", "silver", "theirs"
		node.Spec.Taints = []corev1.Taint{{Key: "example.com/old", Effect: "NoSchedule"}, {Key: "example.com/tenant", Effect: "NoSchedule"}}
	}
	guest.join("a", "a-web", "web-1", asDeclared)
	guest.join("a", "a-web", "web-2", asDeclared)
	guest.join("a", "a-web", "joining", func(node *corev1.Node) { node.Annotations = nil })
	guest.join("a", "a-batch", "impostor", func(node *corev1.Node) { node.Labels["hypershift.openshift.io/nodePool"] = "a-web" })

	w.Replace("clusters/a/web.yaml", strings.ReplaceAll(before, "\n", "\n  "),
		"nodeLabels: {example.com/tier: gold}\n  taints: [{key: example.com/new, effect: NoSchedule}, {key: example.com/evict, effect: NoExecute}]")
	w.commitAndSync(0).expectProblem("NoExecuteTaint", "inPlace.noExecuteTaints")
	const want = "new:NoSchedule tenant:NoSchedule tenant=theirs tier=gold"
	for node, want := range map[string]string{"web-1": want, "web-2": want, "joining": "", "impostor": ""} {
		if got := guest.marks(node); got != want {
			t.Errorf("%s has %q, want %q", node, got, want)
		}
	}
	w.expectText(w.gitsync(0, "status"), "2 of 3 Nodes")

	w.profile("inPlace: {preflight: false, noExecuteTaints: true, noExecuteInterval: 1h}")
	w.commitAndSync(0)
	w.sync(0)
	if evicting := strings.Count(guest.marks("web-1")+guest.marks("web-2"), "NoExecute"); evicting != 1 {
		t.Fatalf("%d Nodes have the NoExecute taint, want one at a time", evicting)
	}
	w.profile("inPlace: {preflight: false, noExecuteTaints: true, noExecuteInterval: 0s}")
	w.must(guest.CoreV1().Nodes().Delete(t.Context(), "joining", metav1.DeleteOptions{}))
	w.commitAndSync(0, "--wait")
	if evicting := strings.Count(guest.marks("web-1")+guest.marks("web-2"), "NoExecute"); evicting != 2 {
		t.Fatalf("%d Nodes have the NoExecute taint in the end", evicting)
	}
	w.expectIdle()
}

// A storage driver removes its start-up taint once, when it starts. Put back, it would stay for good.
func TestAStartUpTaintStaysRemoved(t *testing.T) {
	w := newWorld(t, "a")
	guest := w.startHosted()
	const pool = "clusters/a/web.yaml"
	w.addToSpec(pool, "nodeLabels: {example.com/tier: silver}\ntaints: [{key: example.com/starting, effect: NoSchedule}]")
	w.bringUp(standin.Options{Kubeconfig: guest.Kubeconfig})
	guest.join("a", "a-web", "ready", func(node *corev1.Node) { node.Labels["example.com/tier"] = "silver" })
	guest.join("a", "a-web", "starting", func(node *corev1.Node) {
		node.Labels["example.com/tier"] = "silver"
		node.Spec.Taints = []corev1.Taint{{Key: "example.com/starting", Effect: "NoSchedule"}}
	})

	w.Replace(pool, "silver", "gold")
	w.commitAndSync(0, "--wait")
	guest.expectMarks("ready", "tier=gold")
	guest.expectMarks("starting", "starting:NoSchedule tier=gold")

	guest.removeTaints("starting")
	w.Replace(pool, "taints: [", "taints: [{key: example.com/added, effect: NoSchedule}, ")
	w.commitAndSync(0, "--wait")
	guest.expectMarks("ready", "added:NoSchedule tier=gold")
	guest.expectMarks("starting", "added:NoSchedule tier=gold")

	// What gitsync has added is given only once too, even if it forgets having done so.
	guest.removeTaints("ready")
	w.lose(configMaps, "cluster."+w.name+".a")
	w.Replace(pool, "gold", "platinum")
	w.commitAndSync(0, "--wait")
	guest.expectMarks("ready", "tier=platinum")
	guest.expectMarks("starting", "added:NoSchedule tier=platinum")

	w.Replace(pool, "key: example.com/added,", "key: example.com/added, value: again,")
	w.commitAndSync(0, "--wait")
	guest.expectMarks("ready", "added=again:NoSchedule tier=platinum")
	w.expectIdle()
}

func TestAdoptionPutsNoTaintBack(t *testing.T) {
	w := newWorld(t, "a")
	guest := w.startHosted()
	const pool = "clusters/a/web.yaml"
	w.addToSpec(pool, "nodeLabels: {example.com/tier: gold}\ntaints: [{key: example.com/starting, effect: NoSchedule}]")
	w.startOperator(standin.Options{Kubeconfig: guest.Kubeconfig})
	for _, file := range []string{"pull-secret", "ssh-key", "kubelet", "cluster", "web", "batch"} {
		w.apply(w.Read("clusters/a/" + file + ".yaml"))
	}
	w.awaitPools()
	guest.join("a", "a-web", "ready")

	w.Replace(pool, "taints: [", "taints: [{key: example.com/added, effect: NoSchedule}, ")
	w.commitAndSync(0, "--wait")
	guest.expectMarks("ready", "added:NoSchedule tier=gold")
}

func (h *hosted) expectMarks(node, want string) {
	h.w.Helper()
	if got := h.marks(node); got != want {
		h.w.Fatalf("%s has %q, want %q", node, got, want)
	}
}

func (h *hosted) removeTaints(node string) {
	_, err := h.CoreV1().Nodes().
		Patch(h.w.Context(), node, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	h.w.must(err)
}
