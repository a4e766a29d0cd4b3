package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// The tests in this file have clusters that share a pull secret.

// newSharingWorld applies clusters that all name the Secret pull-1.
// The agent is on, so that a rename gets an alias with no hosted cluster to ask.
func newSharingWorld(t *testing.T, names ...string) *world {
	w := newWorld(t)
	w.sharingProfile("")
	w.Write("clusters/shared/pull-1.yaml", w.pullSecret("pull-1", "first"))
	for _, name := range names {
		w.addSharingCluster(name)
	}
	w.commitAndSync(0)
	return w
}

func (w *world) sharingProfile(lines string) {
	image := "agents.example.com/agent@sha256:" + strings.Repeat("a", 64)
	w.profile("inPlace: {preflight: false, agent: {image: " + image + "}}\ndrift: {schedule: '@yearly'}\n" + lines)
}

func (w *world) addSharingCluster(name string) {
	w.addCluster(name)
	w.Remove("clusters/" + name + "/pull-secret.yaml")
	w.Replace("clusters/"+name+"/cluster.yaml", name+"-pull-secret", "pull-1")
}

func (w *world) moveToSecondSecret(names ...string) {
	w.Write("clusters/shared/pull-2.yaml", w.pullSecret("pull-2", "second"))
	for _, name := range names {
		w.Replace("clusters/"+name+"/cluster.yaml", "pull-1", "pull-2")
	}
}

func (w *world) expectCredentialOfB(generation string) {
	const cluster = "b"
	w.Helper()
	w.expect(secrets, w.field(clusters, cluster, "spec.pullSecret.name"), "data[.dockerconfigjson]", w.credential(generation))
}

func TestARotatedCredentialNeverComesBack(t *testing.T) {
	for name, commit := range map[string]func(*world){
		"a neighbour leaves": func(w *world) {
			w.sharingProfile("prune: {allow: [HostedCluster/" + w.name + "/a]}")
			w.Git("rm", "-r", "-q", "clusters/a")
		},
		"a newcomer takes the old name": func(w *world) { w.addSharingCluster("c") },
		"both ask for the rollout that their alias spared them": func(w *world) {
			w.sharingProfile("rollouts: {approval: required}")
			for _, name := range []string{"a", "b"} {
				w.Replace("clusters/"+name+"/cluster.yaml", "metadata:\n", "metadata:\n  annotations: {gitsync.hcp/delivery: rollout}\n")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSharingWorld(t, "a", "b")
			w.moveToSecondSecret("a", "b")
			// The service plans only what a commit touches, where a sync looks at everything.
			service := w.run()
			service.awaitCommit(w.Commit("rotate"))
			w.expect(clusters, "b", "spec.pullSecret.name", "pull-1")
			w.expectCredentialOfB("second")

			w.proxy.Take()
			commit(w)
			service.awaitCommit(w.Commit("change"))
			w.expectCredentialOfB("second")
			if slices.ContainsFunc(w.writes(), func(request testenv.Request) bool { return strings.HasSuffix(request.Path, "/pull-1") }) {
				t.Error("the aliased Secret was written")
			}
		})
	}
}

func TestABrokenNeighbourRollsNobody(t *testing.T) {
	w := newSharingWorld(t, "a", "b")
	const typo = "  labels: {tier: 1}\n"
	w.Replace("clusters/a/cluster.yaml", "metadata:\n", "metadata:\n"+typo)
	w.moveToSecondSecret("a", "b")
	w.Remove("clusters/shared/pull-1.yaml")
	w.commitAndSync(2).expectPool("b-web", plan.Replace, plan.Blocked)
	w.expectText(w.gitsync(0, "status", "b"), "HostedCluster/"+w.name+"/a uses")

	w.Replace("clusters/a/cluster.yaml", typo, "")
	w.commitAndSync(0).expectPool("b-web", plan.Patch, "")
	w.expect(clusters, "b", "spec.pullSecret.name", "pull-1")
	w.expectCredentialOfB("second")
}

func TestAClusterSaysWhoHoldsItsSource(t *testing.T) {
	w := newSharingWorld(t, "a", "b")
	w.edit(clusters, "a", `{"metadata":{"annotations":{"gitsync.hcp/suspend":"true"}}}`)
	w.Write("clusters/shared/pull-1.yaml", w.pullSecret("pull-1", "second"))
	w.commitAndSync(0)
	w.expectCredentialOfB("first")
	w.expectText(w.gitsync(0, "status", "b"), "b: waiting", "HostedCluster/"+w.name+"/a uses it too and is suspended")

	w.edit(clusters, "a", `{"metadata":{"annotations":{"gitsync.hcp/suspend":null}}}`)
	w.sync(0)
	w.expectCredentialOfB("second")
	if problems := w.status("b").Problems; len(problems) > 0 {
		t.Errorf("the cluster still has %v", problems)
	}
}
