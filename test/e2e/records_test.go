package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// The tests in this file lose, damage and overfill records.

// failRecords makes every write of the records whose name holds the given text fail, until the hook is removed.
func (w *world) failRecords(text string) {
	w.proxy.SetHook(func(request testenv.Request, _ bool) bool {
		return request.Writes() && strings.Contains(request.Path, "/namespaces/gitsync/") && strings.Contains(request.Path, text)
	})
}

func TestARevertLandsThoughTheRecordOfItsCommitWasLost(t *testing.T) {
	w := newWorld(t, "a")
	w.profile("drift: {action: report}")
	w.commitAndSync(0)
	w.failRecords(".inventory.")
	w.addToSpec("clusters/a/web.yaml", "nodeDrainTimeout: 5m0s")
	w.Commit("drain timeout")
	w.gitsync(1, "sync")
	w.expect(pools, "a-web", "spec.nodeDrainTimeout", "5m0s")

	w.proxy.SetHook(nil)
	w.Git("revert", "--no-edit", "HEAD")
	w.sync(0)
	w.expect(pools, "a-web", "spec.nodeDrainTimeout", "")
	w.expectIdle()
}

// editInventory replaces each record of the inventory, or deletes it if there is no edit.
func (w *world) editInventory(edit func(record string) string) {
	records, err := w.admin.Resource(configMaps).Namespace("gitsync").List(w.Context(), metav1.ListOptions{})
	w.must(err)
	for _, record := range records.Items {
		switch shard, found := strings.CutPrefix(record.GetName(), w.name+".inventory."); {
		case !found:
		case edit == nil:
			w.lose(configMaps, "inventory."+shard)
		default:
			patch := tree.Map{"data": tree.Map{"record": edit(tree.String(record.Object, "data", "record"))}}
			w.edit(configMaps, "gitsync/"+record.GetName(), tree.JSON(patch))
		}
	}
}

func TestAPoolThatTheInventoryHasLostIsStillDeleted(t *testing.T) {
	w := newWorld(t, "a")
	w.Write("clusters/a/spare.yaml", w.manifest("ConfigMap", "spare"))
	w.commitAndSync(0)
	w.editInventory(nil)
	w.Remove("clusters/a/batch.yaml")
	w.Remove("clusters/a/spare.yaml")
	w.profile("prune: {allow: [NodePool/" + w.name + "/a-batch]}")
	// Without the inventory's word, nothing is deleted unless the profile lists it.
	w.commitAndSync(0).expectProblem("DeletionDeferred", "neither Git nor the inventory")
	if w.exists(pools, "a-batch") || !w.exists(configMaps, "spare") {
		t.Fatal("the pool is left, or the ConfigMap is gone")
	}
}

func TestAClusterWhoseRecordIsUnusableFailsAlone(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"damaged": func(w *world) {
			w.edit(configMaps, "gitsync/"+w.name+".cluster."+w.name+".a", `{"data":{"record":"{\"pools\":{\"a-web\":null}}"}}`)
		},
		"unwritable": func(w *world) { w.failRecords(".cluster." + w.name + ".a") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a", "b")
			w.commitAndSync(0)
			spoil(w)
			for _, cluster := range []string{"a", "b"} {
				w.Replace("clusters/"+cluster+"/web.yaml", "m6i.large", "m6i.xlarge")
			}
			w.commitAndSync(2).expectProblem("RecordUnusable", w.name+".cluster."+w.name+".a")
			w.expect(pools, "a-web", instanceType, "m6i.large")
			w.expect(pools, "b-web", instanceType, "m6i.xlarge")
			if cluster := w.status("a"); cluster.State != status.Failed {
				t.Errorf("the cluster is %+v", cluster)
			}
		})
	}
}

func TestAMistypedClusterNameStopsNoOtherCluster(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.commitAndSync(0)
	w.Write("clusters/a/new.yaml", strings.NewReplacer("a-web", "a-new", "clusterName: a", "clusterName: A").Replace(w.Read("clusters/a/web.yaml")))
	w.Replace("clusters/b/web.yaml", "m6i.large", "m6i.xlarge")
	w.commitAndSync(2).expectProblem("ReferenceMissing", "a-new")
	w.expect(pools, "b-web", instanceType, "m6i.xlarge")
	w.expectText(w.gitsync(0, "status"), "a-new")
}

func TestARecordStaysSmallHoweverManyErrorsItsClusterHas(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	var typos []string
	for i := range 3000 {
		typos = append(typos, fmt.Sprintf("%s%d: 1", strings.Repeat("typo", 50), i))
	}
	w.addToSpec("clusters/a/web.yaml", strings.Join(typos, "\n"))
	w.commitAndSync(2)
	if cluster := w.status("a"); cluster.State != status.Failed || len(cluster.Problems) != 50 {
		t.Errorf("the cluster is %s, with %d problems", cluster.State, len(cluster.Problems))
	}
}
