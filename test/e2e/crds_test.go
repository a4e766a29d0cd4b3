package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func (w *world) copyCRDs() {
	directory, err := testenv.CRDs()
	w.must(err)
	w.Copy(directory, "crds")
}

func (w *world) countCRDs() int {
	list, err := w.admin.Resource(live.CRDs).List(w.Context(), metav1.ListOptions{})
	w.must(err)
	return len(list.Items)
}

func TestSyncFromAnEmptyServer(t *testing.T) {
	t.Parallel()
	w := newWorldIn(t, newManagement(t))
	w.addBase("aws")
	w.commitAndSync(2).expectProblem("UnservedVersion", "set crds.source")

	w.copyCRDs()
	w.profile("crds: {platforms: [kubevirt], source: {path: crds}}")
	w.plan(2, "validate").expectProblem("PlatformNotDeclared", "AWS")
	w.profile("crds: {platforms: [aws], source: {path: crds}}")
	w.Commit("install CRDs")
	want := 2
	if testenv.CurrentCRDs() {
		want = 30
	}
	if planned := w.sync(0, "--dry-run"); planned.Summary.Creations != want+12 || w.countCRDs() != 0 {
		t.Fatalf("the dry run planned %+v, and left %d CRDs", planned.Summary, w.countCRDs())
	}
	w.sync(0)
	if got := w.countCRDs(); got != want {
		t.Fatalf("%d CRDs are installed, want %d", got, want)
	}
	w.expect(pools, "stage-web", "spec.replicas", "2")
	w.expectIdle()
	w.expectText(w.gitsync(0, "crds"), "PLATFORMS_INSTALLED=AWS", "nodepools.hypershift.openshift.io")
}

// providerCRD returns a small stand-in for a Cluster API CRD, with two versions, as a raw file would have it.
func providerCRD(plural, group, kind, storage string) string {
	var versions []any
	for _, version := range []string{"v1beta1", "v1beta2"} {
		versions = append(versions, tree.Map{"name": version, "served": true, "storage": version == storage, "schema": tree.Map{"openAPIV3Schema": tree.Map{"type": "object"}}})
	}
	return tree.JSON(tree.Map{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": tree.Map{"name": plural + "." + group},
		"spec": tree.Map{"group": group, "scope": "Namespaced", "names": tree.Map{"plural": plural, "kind": kind}, "versions": versions}})
}

func TestCRDsAreCompletedKeptAndDroppedWithCare(t *testing.T) {
	t.Parallel()
	w := newWorldIn(t, newManagement(t))
	const infrastructure, azure, sets = "infrastructure.cluster.x-k8s.io", "azureclusters.infrastructure.cluster.x-k8s.io", "/machinesets.cluster.x-k8s.io"
	w.Write("clusters/namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: "+w.name+"}}")
	w.Write("crds/all.yaml", "---\n"+strings.Join([]string{
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: ignored}}",
		providerCRD("hostedclusters", "hypershift.openshift.io", "HostedCluster", "v1beta1"),
		providerCRD("nodepools", "hypershift.openshift.io", "NodePool", "v1beta1"),
		providerCRD("machinesets", "cluster.x-k8s.io", "MachineSet", "v1beta2"),
		providerCRD("machines", "cluster.x-k8s.io", "Machine", "v1beta2"),
		providerCRD("awsclusters", infrastructure, "AWSCluster", "v1beta2"),
		providerCRD("azureclusters", infrastructure, "AzureCluster", "v1beta1"),
		providerCRD("gcpclusters", infrastructure, "GCPCluster", "v1beta1"),
	}, "\n---\n"))
	// HyperShift's installer has been here before.
	w.apply(providerCRD("machinesets", "cluster.x-k8s.io", "MachineSet", "v1beta1"))
	bundle := encode(string(testenv.NewCA(t)))
	w.edit(live.CRDs, sets, `{"metadata":{"labels":{"installed":"before"}},"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],
		"clientConfig":{"caBundle":"`+bundle+`","url":"https://127.0.0.1:1/convert"}}}}}`)
	w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: hypershift}}`, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: hypershift}
spec:
  selector: {matchLabels: {app: operator}}
  template: {metadata: {labels: {app: operator}}, spec: {containers: [{name: operator, image: stand-in}]}}`)

	w.profile("crds: {platforms: [AWS, Azure], source: {path: crds}}")
	planned := w.commitAndSync(0)
	planned.expectProblem("CRDIncomplete", "no conversion webhook")
	planned.expectProblem("CRDIncomplete", "stores v1beta2 and the cluster v1beta1")
	planned.expectProblem("OperatorNeedsCRD", "PLATFORMS_INSTALLED=AWS,Azure")
	w.expect(live.CRDs, "/awsclusters."+infrastructure, "metadata.labels[cluster.x-k8s.io/v1beta1]", "v1beta2")
	w.expect(live.CRDs, "/gcpclusters."+infrastructure, "kind", "")
	w.expect(live.CRDs, sets, "spec.conversion.webhook.clientConfig.caBundle", bundle)
	w.expect(live.CRDs, sets, "metadata.labels.installed", "before")
	w.expect(live.CRDs, sets, "status.storedVersions", `["v1beta1"]`)
	w.expectIdle()

	w.profile("crds: {platforms: [AWS], source: {path: crds}}")
	w.commitAndSync(0).expectProblem("CRDNotSelected", azure)
	w.apply("{apiVersion: " + infrastructure + "/v1beta1, kind: AzureCluster, metadata: {name: left, namespace: " + w.name + "}}")
	w.profile("crds: {platforms: [AWS], source: {path: crds}}\nprune: {allow: [CustomResourceDefinition/" + azure + "]}")
	w.commitAndSync(2).expectProblem("DeletionNotAllowed", w.name+"/left")
	w.must(w.kubectl("delete", azure, "left", "-n", w.name).Run())
	w.sync(2).expectProblem("DeletionNotAllowed", "the HyperShift operator watches it")
	w.must(w.kubectl("set", "env", "-n", "hypershift", "deployment/operator", "PLATFORMS_INSTALLED=AWS").Run())
	w.sync(0)
	w.await(live.CRDs, "/"+azure, "kind", "")
	w.expect(standin.Namespaces, "/"+w.name, "status.phase", "Active")
}
