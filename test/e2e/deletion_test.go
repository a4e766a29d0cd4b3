package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

func (w *world) deletions() []string {
	var names []string
	for _, write := range w.writes() {
		if write.Method == http.MethodDelete && !strings.Contains(write.Path, "/namespaces/gitsync/") {
			names = append(names, path.Base(write.Path))
		}
	}
	return names
}

func TestDeletingAClusterNeedsConsentAndKeepsItsOrder(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Write("clusters/a/namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: "+w.name+"}}")
	// b uses a's ConfigMap, which Git stops declaring.
	w.Replace("clusters/b/web.yaml", "name: b-kubelet", "name: a-kubelet")
	w.addToSpec("clusters/a/batch.yaml", `pausedUntil: "false"`)
	w.bringUp(standin.Options{Kubeconfig: w.Kubeconfig})
	w.edit(pools, "a-batch", `{"spec":{"pausedUntil":"true"}}`)

	w.Remove("clusters/a")
	w.commitAndSync(2).expectProblem("DeletionNotAllowed", "list HostedCluster/"+w.name+"/a in prune.allow")
	if deleted := w.deletions(); len(deleted) > 0 {
		t.Fatalf("deleted %v without consent", deleted)
	}

	w.profile("prune: {allow: [HostedCluster/" + w.name + "/a]}")
	w.operator.Hold("a-web", true)
	w.commitAndSync(0)
	w.sync(0)
	if deleted := slices.Sorted(slices.Values(w.deletions())); !slices.Equal(deleted, []string{"a-batch", "a-web"}) {
		t.Fatalf("deleted %v while a pool's finalizer holds", deleted)
	}
	w.expectText(w.field(pools, "a-web", "metadata.finalizers"), "finalizer")

	w.operator.Hold("a-web", false)
	w.sync(0, "--wait")
	if deleted := w.deletions(); len(deleted) != 3 || deleted[0] != "a" || w.exists(secrets, "a-pull-secret") {
		t.Fatalf("then deleted %v", deleted)
	}
	// The kubeconfig Secret inherited gitsync's label, but is not in its inventory.
	w.expect(secrets, "a-admin-kubeconfig", "metadata.labels[gitsync.hcp/instance]", w.name)
	w.expect(standin.Namespaces, "/"+w.name, "status.phase", "Active")
	if !w.exists(configMaps, "a-kubelet") {
		t.Fatal("a ConfigMap in use was deleted")
	}
	if text := w.gitsync(0, "status"); strings.Contains(text, "/a:") {
		t.Fatalf("the cluster's record is left:\n%s", text)
	}

	// Bringing back what gitsync itself deleted needs no approval.
	w.addCluster("a")
	w.commitAndSync(0)
	w.expect(pools, "a-web", "spec.replicas", "3")
}

func TestDoubtfulRevisionsDeleteNothing(t *testing.T) {
	w := newWorld(t, "a")
	for i := range 5 {
		w.Write(fmt.Sprintf("clusters/spare/%d.yaml", i), w.manifest("ConfigMap", fmt.Sprint("spare-", i)))
	}
	w.commitAndSync(0)
	start := w.Git("rev-parse", "HEAD")
	everything := fmt.Sprintf("prune: {allow: [HostedCluster/%s/a]}", w.name)

	for _, test := range []struct {
		code string
		edit func()
	}{
		{"EmptyRevision", func() { w.Remove("clusters"); w.profile(everything) }},
		{"InvalidYAML", func() {
			w.Remove("clusters/spare")
			w.Write("clusters/a/moved-here.yaml", "\tbroken")
			w.profile(everything)
		}},
		{"InvalidField", func() {
			w.Write("clusters/spare/0.yaml", strings.Replace(w.manifest("ConfigMap", "spare-0", "k", "v"), `"v"`, "1", 1))
		}},
		{"TooManyDeletions", func() { w.Remove("clusters/spare"); w.profile("prune: {limit: 4}") }},
		{"InvalidProfile", func() { w.Write("gitsync.yaml", "roots: []") }},
	} {
		w.Git("reset", "-q", "--hard", start)
		test.edit()
		w.commitAndSync(2).expectProblem(test.code, "")
		if deleted := w.deletions(); len(deleted) > 0 {
			t.Fatalf("%s: deleted %v", test.code, deleted)
		}
	}

	w.Git("reset", "-q", "--hard", start)
	w.Remove("clusters/spare")
	w.commitAndSync(0)
	if deleted := w.deletions(); len(deleted) != 5 {
		t.Fatalf("deleted %v, want the five ConfigMaps", deleted)
	}
	w.expectIdle()
}

func TestARenamedSourceOutlivesTheRolloutThatReplacesIt(t *testing.T) {
	w := newWorld(t, "a")
	w.profile("rollouts: {approval: required}")
	w.bringUpHosted(standin.Options{})
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-v2", "second"))
	w.Replace("clusters/a/cluster.yaml", "a-pull-secret", "a-pull-v2")
	w.commitAndSync(0)
	if !w.exists(secrets, "a-pull-secret") || !w.exists(secrets, "a-pull-v2") {
		t.Fatal("both Secrets must exist while the rollout waits")
	}
	w.gitsync(0, "approve", "a")
	w.sync(0, "--wait")
	w.expect(secrets, "a-pull-secret", "type", "")
	w.expectRollouts(map[string]int{"a-web": 1, "a-batch": 1})
	w.expectVerdict("Secret", "a-pull-v2", true)
}
