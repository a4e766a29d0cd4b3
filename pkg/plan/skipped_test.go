package plan_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestAKindThatLeavesExtraKindsIsNotDeleted(t *testing.T) {
	account := fixtures.Add("{apiVersion: v1, kind: ServiceAccount, metadata: {name: backup, namespace: clusters}}")
	p := change{before: edits{account, profile("extraKinds: [ServiceAccount]")}, after: edits{profile("extraKinds: []")}}.plan()
	expect(t, p, "deletions", p.Summary.Deletions, 0)
	expectText(t, p, "gitsync skips this object")
}

func TestANamespaceStaysWhileGitHasSomethingInIt(t *testing.T) {
	p := change{
		before: edits{
			fixtures.Add("{apiVersion: v1, kind: Namespace, metadata: {name: tools}}"),
			fixtures.Add("{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: tools}}"),
		},
		after: edits{{Op: "delete", Kind: "Namespace", Name: "tools"}, profile("prune: {allow: [Namespace/tools]}")},
	}.plan()
	expect(t, p, "deletions", p.Summary.Deletions, 0)
	expectText(t, p, "ConfigMap/tools/notes needs it")
}
