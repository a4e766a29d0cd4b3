package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// The IDs that the first release gave to the rollouts in testdata/released. Its README says what each cluster is doing.
const (
	runningRollout  = "6c30c1384782"
	approvedRollout = "ac2d2c8a7158"
	waitingRollout  = "b2cff6731822"
)

func TestTakingOverFromTheFirstRelease(t *testing.T) {
	w := restoreFleet(t, "released")
	// The pending rotation owes a restart of ignition-server. No other cluster may get one.
	otherPods := func() map[string][]string {
		pods := w.ignitionPods()
		delete(pods, "released-rolling")
		return pods
	}
	specs, pods := w.disruptiveState(), otherPods()

	// No operator runs yet, so the running rollout keeps the only slot, and nothing has a reason to move.
	for range 2 {
		planned := w.sync(0)
		w.expectWaitingRollout(planned, "approved-web", plan.Slot, approvedRollout)
		w.expectWaitingRollout(planned, "waiting-web", plan.Approval, waitingRollout)
		w.expectSame("the rollouts in the plan", len(planned.Rollouts), 2)
	}
	w.expectSame("specs and sources", w.disruptiveState(), specs)
	w.expectSame("ignition-server pods", otherPods(), pods)
	w.expectSame("the pods that the rotation leaves until one is replaced", len(w.ignitionPods()["released-rolling"]), 1)
	w.expectAliasesAndWithheldFields()
	rolling := w.status("rolling")
	if len(rolling.Rollouts) != 1 || rolling.Rollouts[0].ID != runningRollout || rolling.Rollouts[0].Stuck {
		t.Fatalf("the running rollout is %+v", rolling.Rollouts)
	}
	w.expectSame("the rotation's boot payload", w.bootPayloadStage("rolling"), "pending")

	// A new stand-in completes the rollout that it finds under way. That frees the slot.
	w.startOperator(standin.Options{})
	rollouts := map[string]int{
		"rolling-web": 0, "approved-web": 1, "waiting-web": 0, "spared-web": 0, "placeholder-workers": 0,
	}
	for pool := range rollouts {
		cluster, _, _ := strings.Cut(pool, "-")
		w.eventually("the stand-in to see "+pool, func() bool { return len(w.operator.Payloads(cluster, pool)) > 0 })
	}
	w.operator.Hold("approved-web", true)
	w.eventually("the approved rollout to start and the rotation to reach new nodes", func() bool {
		w.sync(0)
		return w.operator.Rollouts("approved-web") > 0 && w.bootPayloadStage("rolling") == "done"
	})
	w.expect(pools, "approved-web", "spec.platform.aws.instanceType", "m6i.xlarge")
	w.expectSame("the ID of the approved rollout", w.status("approved").Rollouts[0].ID, approvedRollout)
	w.expectPayload("rolling", "rolling-web", w.credential("second"))

	// With the slot free again, the rollout that nobody approved still waits.
	w.operator.Hold("approved-web", false)
	w.eventually("the approved rollout to finish", func() bool {
		w.sync(0)
		return len(w.status("approved").Rollouts) == 0
	})
	w.expectWaitingRollout(w.sync(0), "waiting-web", plan.Approval, waitingRollout)
	w.expectRollouts(rollouts)
	w.expectAliasesAndWithheldFields()

	specsNow := w.disruptiveState()
	delete(specs, "NodePool/approved-web")
	delete(specsNow, "NodePool/approved-web")
	w.expectSame("specs and sources, apart from the approved pool", specsNow, specs)
	w.expectSame("ignition-server pods, apart from those of the rotation", otherPods(), pods)
}

func (w *world) expectSame(what string, got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) expectWaitingRollout(planned result, pool string, when plan.When, id string) {
	w.Helper()
	w.expectSame("the rollout ID of "+pool, planned.expectPool(pool, plan.Replace, when).Rollout, id)
}

func (w *world) expectAliasesAndWithheldFields() {
	w.Helper()
	w.expect(clusters, "spared", "spec.pullSecret.name", "spared-pull-secret")
	w.expect(secrets, "spared-pull-secret", "data[.dockerconfigjson]", w.credential("renamed"))
	w.expect(clusters, "spared", "spec.additionalTrustBundle", "")

	spared := w.status("spared")
	var withheld []string
	for _, field := range spared.PartlyDelivered {
		withheld = append(withheld, field.Path)
	}
	slices.Sort(withheld)
	w.expectSame("the withheld fields", withheld, []string{"data[id_rsa.pub]", "spec.additionalTrustBundle.name"})
	w.expectSame("the alias", tree.JSON(spared.Aliases),
		`[{"path":"spec.pullSecret.name","git":"spared-pull-secret-2","live":"spared-pull-secret"}]`)
	w.expectSame("the placeholder's alias", tree.JSON(w.status("placeholder").Aliases),
		`[{"path":"spec.additionalTrustBundle.name","git":"","live":"placeholder-gitsync-trust"}]`)
}

// bootPayloadStage returns how far a cluster's one rotation has got towards new nodes.
func (w *world) bootPayloadStage(cluster string) string {
	w.Helper()
	rotations := w.status(cluster).Rotations
	if len(rotations) != 1 {
		w.Fatalf("the rotations of %s are %+v, want one", cluster, rotations)
	}
	return string(rotations[0].BootPayload.State)
}

// disruptiveState returns, by Kind/name, what would roll nodes or restart a control plane if it changed.
func (w *world) disruptiveState() map[string]any {
	found := map[string]any{}
	for _, resource := range []schema.GroupVersionResource{clusters, pools, secrets, configMaps} {
		list, err := w.admin.Resource(resource).Namespace(w.name).List(w.Context(), metav1.ListOptions{})
		w.must(err)
		for _, object := range list.Items {
			restart := object.GetAnnotations()["hypershift.openshift.io/restart-date"]
			content := []any{object.GetUID(), object.Object["spec"], object.Object["data"], restart}
			found[object.GetKind()+"/"+object.GetName()] = content
		}
	}
	return found
}

// ignitionPods returns the UIDs of the pods in each control-plane namespace.
func (w *world) ignitionPods() map[string][]string {
	list, err := w.admin.Resource(standin.Pods).List(w.Context(), metav1.ListOptions{})
	w.must(err)
	found := map[string][]string{}
	for _, pod := range list.Items {
		found[pod.GetNamespace()] = append(found[pod.GetNamespace()], string(pod.GetUID()))
	}
	return found
}

// restoreFleet loads a directory of testdata into an API server of its own, as if its release had stopped just now.
func restoreFleet(t *testing.T, name string) *world {
	t.Parallel()
	w := newWorldIn(t, newManagement(t))
	w.must(w.InstallHyperShiftCRDs(standin.CRDsOf("4.21")...))
	// The names are part of the digests in the records.
	w.name = name
	w.environment = append(w.environment, "GITSYNC_INSTANCE="+w.name)
	w.Remove("gitsync.yaml")
	w.Copy("testdata/"+name+"/repository", ".")

	var capture struct {
		Time   time.Time
		Commit string
	}
	w.must(json.Unmarshal([]byte(w.readFixture("capture.json")), &capture))
	elapsed := time.Since(capture.Time)

	// The records name the commit and the UIDs of objects, and neither is the same here.
	renames := []string{capture.Commit, w.Commit("the fleet as the release last saw it")}
	for line := range strings.Lines(shiftTimes(w.readFixture("objects.jsonl"), elapsed)) {
		oldUID, newUID := w.restoreObject(line)
		renames = append(renames, oldUID, newUID)
	}
	records := strings.NewReplacer(renames...).Replace(w.readFixture("records.jsonl"))
	for line := range strings.Lines(shiftTimes(records, elapsed)) {
		w.restoreObject(line)
	}
	return w
}

func (w *world) readFixture(file string) string {
	text, err := os.ReadFile("testdata/" + w.name + "/" + file)
	w.must(err)
	return string(text)
}

// shiftTimes moves every timestamp in a text, so that a rollout does not count as stuck because the fixture is old.
// The brake's date, in the year 2200, is a mark and stays.
func shiftTimes(text string, by time.Duration) string {
	timestamps := regexp.MustCompile(`20\d\d-\d\d-\d\dT[\d:.]+Z`)
	return timestamps.ReplaceAllStringFunc(text, func(timestamp string) string {
		parsed, err := time.Parse(time.RFC3339, timestamp)
		if err != nil {
			return timestamp
		}
		return parsed.Add(by).Format(time.RFC3339)
	})
}

// restoreObject creates an object with the status and the field owners that it had.
func (w *world) restoreObject(text string) (oldUID, newUID string) {
	saved := &unstructured.Unstructured{}
	w.must(saved.UnmarshalJSON([]byte(text)))
	resource, _ := meta.UnsafeGuessKindToResource(saved.GroupVersionKind())
	client := w.admin.Resource(resource).Namespace(saved.GetNamespace())

	object := saved.DeepCopy()
	object.SetUID("")
	object.SetResourceVersion("")
	object, err := client.Create(w.Context(), object, metav1.CreateOptions{})
	w.must(err)

	if resource == clusters || resource == pools || resource == standin.Pods || saved.GetKind() == "MachineDeployment" {
		object.Object["status"] = saved.Object["status"]
		object, err = client.UpdateStatus(w.Context(), object, metav1.UpdateOptions{})
		w.must(err)
	}

	// The writes above made this test the owner of every field. One that changes nothing else may set the owners.
	object.SetManagedFields(saved.GetManagedFields())
	object, err = client.Update(w.Context(), object, metav1.UpdateOptions{})
	w.must(err)
	w.expectSame("the field owners of "+saved.GetName(), managersOf(object), managersOf(saved))
	return string(saved.GetUID()), string(object.GetUID())
}

func managersOf(object *unstructured.Unstructured) []string {
	var managers []string
	for _, entry := range object.GetManagedFields() {
		managers = append(managers, entry.Manager+" "+string(entry.Operation))
	}
	slices.Sort(managers)
	return managers
}
