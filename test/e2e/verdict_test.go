package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// The tests in this file are about what the verdict is asked: for which commit, and of which credentials.

const aPullSecret = "clusters/a/pull-secret.yaml"

// newPoollessWorld has clusters without pools, whose rotations end as soon as the control plane has the content.
func newPoollessWorld(t *testing.T, names ...string) *world {
	w := newWorld(t, names...)
	for _, name := range names {
		w.Remove("clusters/" + name + "/batch.yaml")
		w.Remove("clusters/" + name + "/web.yaml")
		w.Write("clusters/"+name+"/pull-secret.yaml", w.pullSecret(name+"-pull-secret", "first of "+name))
	}
	return w
}

func (w *world) bringUpPoolless(names ...string) {
	w.Helper()
	w.startOperator(standin.Options{Machines: true, Kubeconfig: w.startHosted().Kubeconfig})
	w.commitAndSync(0)
	for _, name := range names {
		w.eventually("the operator's report", func() bool { return w.field(clusters, name, "status.conditions") != "" })
	}
	w.sync(0)
	nextSecond()
}

// deliver syncs until no stage of a rotation is pending.
func (w *world) deliver() {
	w.Helper()
	w.eventually("the end of the rotations", func() bool {
		w.sync(0)
		var current status.Status
		w.decode(&current, 0, "status")
		return !slices.ContainsFunc(current.Clusters, func(cluster status.Cluster) bool {
			return slices.ContainsFunc(cluster.Rotations, func(r status.Rotation) bool { return r.Count(status.Pending) > 0 })
		})
	})
}

func (w *world) commitAndDeliver() string {
	w.Helper()
	commit := w.Commit("change")
	w.deliver()
	return commit
}

// writeLogins gives a cluster's pull secret these entries.
func (w *world) writeLogins(cluster string, entries ...string) {
	text := `{"auths": {` + strings.Join(entries, ", ") + `}}`
	w.Write("clusters/"+cluster+"/pull-secret.yaml",
		w.manifest("Secret", cluster+"-pull-secret", ".dockerconfigjson", text)+"type: kubernetes.io/dockerconfigjson\n")
}

func (w *world) login(registry, password string) string {
	auth := encode("robot:password-" + password)
	w.secret = append(w.secret, auth, "password-"+password)
	return fmt.Sprintf(`%q:{"auth":%q}`, registry, auth)
}

func respelledLogin(registry, password string) string {
	return fmt.Sprintf(`"https://%s/v2/": { "password": "password-%s", "username": "robot" }`, registry, password)
}

func TestTheVerdictWaitsForTheAskersCommit(t *testing.T) {
	w := newPoollessWorld(t, "a")
	w.bringUpPoolless("a")
	w.Write(aPullSecret, w.pullSecret("a-pull-secret", "second"))
	earlier := w.commitAndDeliver()
	clone := func(options ...string) *testenv.Repo {
		checkout := *w.Repo
		checkout.Dir = filepath.Join(t.TempDir(), "clone")
		w.Git(slices.Concat([]string{"clone", "-q"}, options, []string{"file://" + w.Dir, checkout.Dir})...)
		return &checkout
	}
	ask := func(exit int, directory, ref, want string) {
		t.Helper()
		w.expectText(w.gitsync(exit, "status", "Secret/"+w.name+"/a-pull-secret", "--repo", directory, "--ref", ref), want)
	}
	ask(0, w.Dir, "", "the applied commit contains "+earlier[:12])
	for _, step := range []struct {
		generation, says string
		exit             int
	}{{"first", "has changed since it was last looked at", 3}, {"second", "the applied commit contains", 0}} {
		w.edit(secrets, "a-pull-secret", `{"data":{".dockerconfigjson":"`+encode(w.credential(step.generation))+`"}}`)
		ask(step.exit, w.Dir, "", step.says)
	}

	w.Write(aPullSecret, w.pullSecret("a-pull-secret", "third"))
	mine := w.Commit("rotate again")
	linked, nowhere, unrelated := filepath.Join(t.TempDir(), "linked"), t.TempDir(), testenv.NewRepo(t)
	w.Git("worktree", "add", "-q", "--detach", linked)
	unrelated.Write("README.md", "another project")
	unrelated.Commit("start")
	shallow, behind := clone("--depth", "1"), clone()
	for _, directory := range []string{w.Dir, filepath.Join(w.Dir, "clusters", "a"), linked, behind.Dir} {
		ask(3, directory, "", "does not contain it; push or merge it")
	}
	ask(3, shallow.Dir, "", "git fetch")
	ask(3, nowhere, mine, "ask in a checkout")
	ask(3, unrelated.Dir, mine, "ask in a checkout")
	ask(0, w.Dir, "HEAD~1", earlier[:12])
	ask(0, nowhere, earlier, "the applied commit contains")
	ask(0, nowhere, "", "no commit was asked about")
	ask(0, unrelated.Dir, "", "no commit was asked about")
	ask(1, w.Dir, "typo", "no revision")

	w.deliver()
	ask(0, shallow.Dir, "", mine[:12])
	w.Write("README.md", "someone else's commit")
	w.commitAndDeliver()
	ask(3, behind.Dir, "", "git fetch")
	behind.Git("fetch", "-q")
	ask(0, behind.Dir, "", "the applied commit contains "+mine[:12])
}

func TestThereIsNoYesWhileGitHasLostTheSource(t *testing.T) {
	w := newPoollessWorld(t, "a")
	w.bringUpPoolless("a")
	whole := w.pullSecret("a-pull-secret", "second")
	w.Write(aPullSecret, whole)
	w.commitAndDeliver()
	for text, why := range map[string]string{
		"": "gone from Git",
		strings.Replace(whole, "metadata:\n", "metadata:\n  annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}\n", 1): "remove the mark",
		"{": "cannot be read",
	} {
		w.Write(aPullSecret, text)
		w.commitAndSync(map[bool]int{true: 2}[text == "{"])
		w.expectVerdict("Secret", "a-pull-secret", false, why)
		w.Write(aPullSecret, whole)
		w.commitAndSync(0)
		w.expectVerdict("Secret", "a-pull-secret", true, "the content that Git gives it")
	}
}

func TestASourceFromOutsideGitReachesYes(t *testing.T) {
	w := newPoollessWorld(t, "a")
	w.Remove(aPullSecret)
	w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + w.name + "}}")
	w.apply(w.pullSecret("a-pull-secret", "first"))
	w.bringUpPoolless("a")
	w.apply(w.pullSecret("a-pull-secret", "second"))
	w.deliver()
	w.expectVerdict("Secret", "a-pull-secret", true, "does not come from Git")

	w.edit(secrets, "a-pull-secret", `{"data":{".dockerconfigjson":"`+encode(w.credential("second")+"\n")+`"}}`)
	w.deliver()
	w.expectVerdict("Secret", "a-pull-secret", false, "only respelled")
}

func TestTheVerdictComparesCredentials(t *testing.T) {
	w := newPoollessWorld(t, "a", "b")
	w.writeLogins("a", w.login("one.example", "old"), w.login("two.example", "old"), w.login("three.example", "kept"))
	w.writeLogins("b", w.login("three.example", "kept"), respelledLogin("one.example", "old"))
	w.bringUpPoolless("a", "b")

	w.writeLogins("a", w.login("one.example", "new"), w.login("two.example", "old"), w.login("three.example", "kept"))
	w.commitAndDeliver()
	w.expectVerdict("Secret", "a-pull-secret", false, "is still in the source", "from Secret/"+w.name+"/b-pull-secret")

	w.writeLogins("a", w.login("one.example", "new"), w.login("two.example", "new"), respelledLogin("three.example", "kept"))
	w.commitAndDeliver()
	if out := w.expectVerdict("Secret", "a-pull-secret", false, "b-pull-secret"); strings.Contains(out, "still in the source") {
		t.Errorf("the entry that was only respelled counts as dropped:\n%s", out)
	}

	w.writeLogins("b", w.login("three.example", "kept"))
	w.commitAndDeliver()
	w.expectVerdict("Secret", "a-pull-secret", true, "except what that still has", "credentials dropped: 1,", "in use: 2")
}

func TestASourcesFirstContentIsNoRotation(t *testing.T) {
	w := newPoollessWorld(t, "a")
	w.addToSpec("clusters/a/cluster.yaml", `configuration: {oauth: {identityProviders: [{name: sso, type: OpenID,
  openID: {clientID: a, clientSecret: {name: sso}, issuer: "https://sso.example.com"}}]}}`)
	w.Remove(aPullSecret)
	w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + w.name + "}}")
	// The cluster exists before gitsync first sees it, with one source missing and one under a wrong key.
	w.apply(w.manifest("Secret", "sso", "client-secret", "first"))
	w.apply(w.Read("clusters/a/cluster.yaml"))
	w.bringUpPoolless("a")

	w.apply(w.pullSecret("a-pull-secret", "first"))
	w.edit(secrets, "sso", tree.JSON(tree.Map{"data": tree.Map{"client-secret": nil, "clientSecret": encode("first")}}))
	w.sync(0)
	w.await(secrets, w.name+"-a/sso", "data[clientSecret]", "first")
	w.sync(0)
	if rotations := w.status("a").Rotations; len(rotations) > 0 {
		t.Fatalf("there are rotations: %+v", rotations)
	}
	w.expectVerdict("Secret", "sso", false, "no change of its content")
	w.expectVerdict("Secret", "a-pull-secret", false, "no change of its content")

	w.apply(w.pullSecret("a-pull-secret", "second"))
	w.deliver()
	w.expectVerdict("Secret", "a-pull-secret", true)
	w.must(w.admin.Resource(secrets).Namespace(w.name).Delete(t.Context(), "a-pull-secret", metav1.DeleteOptions{}))
	w.sync(0)
	w.expectVerdict("Secret", "a-pull-secret", false, "missing from the cluster")
}

func TestASourceThatGitHandsOverReachesYes(t *testing.T) {
	w := makersWorld{newPoollessWorld(t, "a"), map[string]string{}}
	fetch := func(generation string) {
		t.Helper()
		w.store[generation] = w.credential(generation)
		w.Write(aPullSecret, w.externalSecret("pull", "a-pull-secret", ".dockerconfigjson", generation))
		w.commitAndDeliver()
		w.expectVerdict("Secret", "a-pull-secret", false, "still the one from before")
		w.fill()
		w.deliver()
		w.expectVerdict("Secret", "a-pull-secret", true, "a controller that Git configures")
	}
	w.bringUpPoolless("a")
	w.Write(aPullSecret, w.pullSecret("a-pull-secret", "second"))
	w.commitAndDeliver()
	fetch("third")
	fetch("fourth")

	w.Remove(aPullSecret)
	w.commitAndSync(0)
	w.expectVerdict("Secret", "a-pull-secret", false, "gone from Git", "external")
	w.profile("external: [Secret/" + w.name + "/*-pull-secret]")
	w.commitAndSync(0)
	w.expectVerdict("Secret", "a-pull-secret", true, "does not come from Git")
}
