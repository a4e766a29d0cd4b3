package e2e

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

const ownedByExternalSecret = `{"metadata":{"ownerReferences":[
	{"apiVersion":"external-secrets.io/v1","kind":"ExternalSecret","name":"vault","uid":"1","controller":true}]}}`

// External Secrets copies the labels of an ExternalSecret to its Secret, gitsync's among them.
func TestASecretOfAnotherControllerGetsNoAlias(t *testing.T) {
	t.Parallel()
	for name, owner := range map[string]string{"with an owner": ownedByExternalSecret, "without": "{}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			w.Remove("clusters/a/pull-secret.yaml")
			w.apply(w.pullSecret("a-pull-secret", "theirs"))
			w.edit(secrets, "a-pull-secret", `{"metadata":{"labels":{"gitsync.hcp/instance":"`+w.name+`"}}}`)
			w.edit(secrets, "a-pull-secret", owner)
			w.bringUp(standin.Options{})

			w.profile(withAnyAgent)
			w.Write("clusters/a/pull-secret.yaml", w.pullSecret("ours", "ours"))
			w.Replace("clusters/a/cluster.yaml", "a-pull-secret", "ours")
			planned := w.commitAndSync(0)
			if w.field(secrets, "a-pull-secret", pullSecretKey) != w.credential("theirs") {
				t.Fatal("the other controller's Secret was written")
			}
			planned.expectPool("a-web", plan.Replace, plan.Now)
			w.expect(clusters, "a", "spec.pullSecret.name", "ours")
		})
	}
}

func TestASecretOfAnotherControllerIsNeitherWrittenNorDeleted(t *testing.T) {
	w := newWorld(t, "a")
	w.Write("clusters/spare.yaml", w.pullSecret("spare", "first"))
	w.commitAndSync(0)
	for _, name := range []string{"a-pull-secret", "spare"} {
		w.edit(secrets, name, ownedByExternalSecret)
	}
	before := w.field(secrets, "a-pull-secret", pullSecretKey)

	w.Remove("clusters/spare.yaml")
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	w.commitAndSync(2).expectProblem("OwnedByController", "ExternalSecret/vault")
	w.expect(secrets, "a-pull-secret", pullSecretKey, before)

	// This is what deleting the owner with --cascade=orphan comes to.
	w.edit(secrets, "a-pull-secret", `{"metadata":{"ownerReferences":null}}`)
	w.sync(0)
	w.expect(secrets, "a-pull-secret", pullSecretKey, w.credential("second"))
	w.expect(secrets, "spare", pullSecretKey, w.credential("first"))
}
