package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
)

// External Secrets 0.16 added v1, with more defaults, and 0.17 stopped serving v1beta1. The CRD here is a stand-in.
func TestAKindOutlivesTheVersionItWasFirstSeenIn(t *testing.T) {
	w := newWorldIn(t, newManagement(t))
	serve := func(versions ...string) {
		var entries []string
		for i, version := range versions {
			added := map[string]string{"v1": ", policy: {type: string, default: Periodic}"}[version]
			entries = append(entries, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object,
				properties: {spec: {type: object, properties: {refreshInterval: {type: string}, note: {type: string}%s}}}}}}`, version, i == 0, added))
		}
		if len(versions) == 1 && versions[0] == "v1" {
			entries = append(entries, `{name: v1beta1, served: false, storage: false, schema: {openAPIV3Schema: {type: object,
				properties: {spec: {type: object, properties: {refreshInterval: {type: string}, note: {type: string}}}}}}}`)
		}
		apply := w.kubectl("apply", "--server-side", "-f", "-")
		apply.Stdin = strings.NewReader(strings.ReplaceAll(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: externalsecrets.external-secrets.io},
	spec: {group: external-secrets.io, scope: Namespaced, names: {kind: ExternalSecret, plural: externalsecrets},
	versions: [`+strings.Join(entries, ",")+"]}}", "\t", " "))
		if out, err := apply.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		w.must(w.management.kubectl("wait", "--for=condition=Established", "crd/externalsecrets.external-secrets.io").Run())
	}
	declare := func(version, name, spec string) {
		w.Write("clusters/shared/"+name+".yaml", fmt.Sprintf(
			"apiVersion: external-secrets.io/%s\nkind: ExternalSecret\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", version, name, w.name, spec))
	}
	current := schema.GroupVersionResource{Group: "external-secrets.io", Version: "v1", Resource: "externalsecrets"}

	serve("v1beta1")
	w.profile(`drift: {schedule: "@every 1s"}`)
	declare("v1beta1", "early", "refreshInterval: 1h, note: old")
	declare("v1beta1", "late", "refreshInterval: 1h, note: old")
	first := w.Commit("start")
	service := w.run()
	service.awaitCommit(first)
	// The controller's own managed fields stay in the old version.
	old := current
	old.Version = "v1beta1"
	w.edit(old, "late", `{"metadata":{"finalizers":["example.com/cleanup"]}}`)

	serve("v1", "v1beta1")
	declare("v1", "early", "refreshInterval: 2h")
	w.Commit("move one while both versions are served")
	w.await(current, "early", "spec.refreshInterval", "2h")
	time.Sleep(3 * time.Second)
	service.awaitText("/metrics", "gitsync_drift_corrected_total 0")

	serve("v1")
	declare("v1", "late", "refreshInterval: 3h")
	w.Commit("move the other")
	w.await(current, "late", "spec.refreshInterval", "3h")
	w.expect(current, "late", "spec.note", "")

	w.edit(current, "early", `{"spec":{"refreshInterval":"9h"}}`)
	w.await(current, "early", "spec.refreshInterval", "2h")
	w.eventually("all to be well", func() bool {
		var shown status.Status
		w.decode(&shown, 0, "status")
		return shown.Errors()+len(shown.Drift) == 0
	})
}
