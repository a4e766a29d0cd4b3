package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

var versionless = "quay.io/openshift-release-dev/ocp-release@sha256:" + strings.Repeat("b", 64)

// agentChanges returns the changes to the cluster kv that only the agent can deliver without a rollout.
func agentChanges() map[string]change {
	renamed := func(path string) change {
		return change{before: useCA(path, "a", firstCA), after: useCA(path, "b", secondCA)}
	}
	return map[string]change{
		"pull secret name":   {after: usePullSecret(kv, "pull-2")},
		"trust bundle name":  renamed(hypershift.TrustBundlePath),
		"proxy CA name":      renamed(hypershift.ProxyCAPath),
		"first trust bundle": {after: useCA(hypershift.TrustBundlePath, "a", firstCA)},
		"first registry CA":  {after: useCA(hypershift.RegistryCAPath, "a", firstCA)},
		"SSH key":            {before: useSSHKey(fixtures.SSHKey()), after: useSSHKey(fixtures.SSHKey())},
		"cluster mirror":     {after: edits{set(kv, hypershift.MirrorsPath, "["+appsRule+"]")}},
		"pool mirror":        {after: useMirrors(appsRule)},
	}
}

func TestTheAgentIsPromisedOnlyWhereItCanRun(t *testing.T) {
	on := func(version string) edits { return edits{release(kv, version), release(kvWeb, version)} }
	for cluster, test := range map[string]struct {
		setup      edits
		want, says string
	}{
		"4.16": {on("4.16.30"), "kv-web:replace", "cannot be installed before OpenShift 4.17"},
		"4.17": {on("4.17.0"), "kv-web:patch!", "kv-web"},
		"a control plane of 4.16": {
			append(on("4.17.0"), set(kv, "spec.controlPlaneRelease.image", fixtures.Release("4.16.30"))),
			"kv-web:replace", "cannot be installed before OpenShift 4.17",
		},
		"no version": {
			edits{set(kv, "spec.release.image", versionless)}, "kv-web:patch!?", "assumes OpenShift 4.17 or later",
		},
	} {
		for name, c := range agentChanges() {
			t.Run(cluster+"/"+name, func(t *testing.T) {
				c.base, c.before = "kubevirt", slices.Concat(edits{agentOn, drop("NodePool/kv-db")}, test.setup, c.before)
				p := c.plan()
				expect(t, p, "pools", verdicts(p), test.want)
				expectText(t, p, test.says)
			})
		}
	}
}

func TestTheSyncerIsOnlyAssumedOffline(t *testing.T) {
	own, newer := usePullSecret(stage, "stage-1"), release(stage, "4.20.2")
	rename, edit := usePullSecret(stage, "stage-2"), edits{fixtures.PullSecret("stage-1", "new")}
	noVersion := set(stage, "spec.release.image", versionless)
	for name, test := range map[string]struct {
		setup, after edits
		want, says   string
	}{
		"a rename":             {edits{newer}, rename, "stage-web:patch!?", "syncer runs on every node"},
		"an edit":              {edits{newer}, edit, "stage-web:patch?", "syncer runs on every node"},
		"with the agent":       {edits{newer, agentOn}, rename, "stage-web:patch!", "running nodes get it in place"},
		"a rename, no version": {edits{noVersion}, rename, "stage-web:replace?", "syncer does not run"},
		"a rollout anyway": {
			edits{noVersion}, slices.Concat(rename, edits{set("NodePool/stage-web", "spec.platform.aws.instanceType", "x")}),
			"stage-web:replace", "machine template changes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := change{before: slices.Concat(own, test.setup), after: test.after}.plan()
			expect(t, p, "pools", verdicts(p), test.want)
			expectText(t, p, test.says)
		})
	}
}

func TestNodesOfNoPoolHaveNoCarrier(t *testing.T) {
	const says = "Karpenter's Nodes (spec.autoNode) get this only when they are replaced"
	before := append(usePullSecret(stage, "stage-1"), agentOn, release(stage, "4.20.2"),
		set(stage, "spec.autoNode.provisionerConfig.name", "Karpenter"))
	for name, after := range map[string]edits{
		"pull secret name":   usePullSecret(stage, "stage-2"),
		"first trust bundle": {put("ConfigMap/a", hypershift.BundleKey, firstCA), set(stage, hypershift.TrustBundlePath, "a")},
		"cluster mirror":     {set(stage, hypershift.MirrorsPath, "["+appsRule+"]")},
	} {
		p := change{before: before, after: after}.plan()
		expect(t, p, name, verdicts(p), "stage-web:replace")
		expectText(t, p, says)
	}

	p := change{before: before, after: edits{fixtures.PullSecret("stage-1", "new")}}.plan()
	expect(t, p, "warnings after an edit", len(problemsOf(p, code.NotDeliveredToNodes)), 1)
	expectText(t, p, says)
}
