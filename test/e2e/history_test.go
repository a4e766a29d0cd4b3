package e2e

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/history"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// entry waits for the history to have an entry about a cluster, and returns the newest of that kind.
func (w *world) entry(kind history.Kind, cluster string, texts ...string) history.Entry {
	w.Helper()
	var entries []history.Entry
	w.eventually("a "+string(kind)+" entry", func() bool {
		var all struct{ Entries []history.Entry }
		w.decode(&all, 0, "history", cluster)
		entries = slices.DeleteFunc(all.Entries, func(entry history.Entry) bool {
			return entry.Kind != kind || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(tree.JSON(entry), text) })
		})
		return len(entries) > 0
	})
	return entries[len(entries)-1]
}

func TestTheHistorySaysWhoChangedWhat(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.profile("rollouts: {approval: required}\ndrift: {schedule: '@every 1s'}\nexternal: [Secret/" + w.name + "/b-pull-secret]")
	w.Remove("clusters/b/pull-secret.yaml")
	w.apply(w.pullSecret("b-pull-secret", "first"))
	w.bringUp(standin.Options{})
	service := w.run()

	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	asked := w.Commit("Give the web pool more memory (#41)")
	service.awaitState("a", status.Waiting)
	w.Write("README.md", "A fleet.\n")
	service.awaitCommit(w.Commit("Explain the fleet"))
	w.gitsync(0, "approve", "a")
	started := w.entry(history.Started, "a")
	if started.Commit != asked || started.PullRequest != 41 || started.Author == "" || started.Approver == "" ||
		!slices.Equal(started.AllPools(), []string{"a-web"}) {
		t.Errorf("the start is %+v", started)
	}
	w.expectText(w.gitsync(0, "history", "a"), "more memory", "instanceType from m6i.large to m6i.xlarge")

	w.edit(pools, "a-batch", `{"spec": {"replicas": 1}}`)
	if corrected := w.entry(history.Corrected, "a", `"before":1`); len(corrected.Managers) != 1 {
		t.Errorf("the correction is %+v", corrected)
	}

	service.awaitState("b", status.InSync)
	w.apply(w.pullSecret("b-pull-secret", "second"))
	w.entry(history.Started, "b", "b-pull-secret", "outside Git")

	w.edit(clusters, "b", `{"metadata": {"annotations": {"gitsync.hcp/suspend": "true"}}}`)
	w.entry(history.Suspended, "b")
	w.Replace("clusters/a/batch.yaml", "replicas:", "replica:")
	w.entry(history.Failed, "a", w.Commit("Mistype a key"))
	w.eventually("the log to have each entry", func() bool {
		return strings.Contains(service.log(), "more memory") && strings.Contains(service.log(), "Mistype a key")
	})
}

func TestTheHistoryTellsHowEachWaitEnded(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.bringUp(standin.Options{})
	w.profile("rollouts: {approval: required}\nprune: {allow: [HostedCluster/" + w.name + "/b]}")
	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	w.Replace("clusters/a/batch.yaml", "replicas: 2", "replicas: 1")
	w.Remove("clusters/b")
	w.commitAndSync(0)

	w.Replace("clusters/a/web.yaml", "m6i.xlarge", "m6i.large")
	w.Replace("clusters/a/batch.yaml", "replicas: 1", "replicas: 0")
	revert := w.Commit("Take the larger machines back")
	w.sync(0)
	if withdrawn := w.entry(history.Withdrawn, "a"); withdrawn.Commit != revert || !slices.Equal(withdrawn.AllPools(), []string{"a-web"}) {
		t.Errorf("the entry is %+v", withdrawn)
	}
	if text := w.gitsync(0, "history"); strings.Count(text, string(history.Withdrawn)) != 1 {
		t.Errorf("a change that still waits is called withdrawn:\n%s", text)
	}

	// The pools go in one pass, and the cluster in a later one. The wait in the other cluster must not end the sync.
	w.gitsync(0, "approve", "b")
	w.sync(0, "--wait")
	if deleted := w.entry(history.Deleted, "b", history.DeletedCluster); deleted.Approver == "" {
		t.Errorf("the deletion is %+v", deleted)
	}
}

func TestNewsOutlivesAKillAndARedirect(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.bringUp(standin.Options{})
	chat, routes := &webhook{}, http.NewServeMux()
	routes.Handle("POST /hook", chat)
	routes.Handle("/moved", http.RedirectHandler("/hook", http.StatusFound))
	server := httptest.NewServer(routes)
	defer server.Close()

	// The first service dies as soon as the change shows, with a chat that is away.
	w.environment = append(w.environment, "GITSYNC_NOTIFY_URL="+server.URL+"/away")
	first := w.run()
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 4")
	w.Replace("clusters/b/batch.yaml", "replicas:", "replica:")
	commit := w.Commit("Grow one pool, and mistype another")
	w.await(pools, "a-web", "spec.replicas", "4")
	first.kill()
	w.entry(history.Applied, "a", commit, `"after":4`)
	w.gitsync(0, "pause", "a", "--reason", "while no service runs")

	w.environment = append(w.environment, "GITSYNC_NOTIFY_URL="+server.URL+"/moved")
	w.run()
	w.eventually("both messages", func() bool { return chat.count("an error holds 1 cluster") > 0 && chat.count("paused 1 cluster") > 0 })
}

func TestAChangeThatCannotBeTracedIsPutDownToNobody(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 4")
	w.Commit("Grow the web pool")
	w.Write("README.md", "A fleet.\n")
	w.Commit("Explain the fleet")
	shallow := filepath.Join(t.TempDir(), "shallow")
	w.Git("clone", "--depth", "1", "file://"+w.Dir, shallow)
	w.sync(0, "--repo", shallow)
	if grown := w.entry(history.Applied, "a", "spec.replicas"); grown.Commit != "" || grown.Author != "" || !strings.Contains(grown.What, "not be traced") {
		t.Errorf("the entry is %+v", grown)
	}
}

func TestTheHistoryTellsOfAHandEditThatACommitOverwrites(t *testing.T) {
	w := newWorld(t, "a")
	w.commitAndSync(0)
	w.edit(pools, "a-web", `{"spec": {"replicas": 1}}`)
	w.addToSpec("clusters/a/web.yaml", "nodeLabels: {team: web}")
	w.commitAndSync(0)
	if entry := w.entry(history.Applied, "a", "spec.replicas"); len(entry.Managers) != 1 || !strings.Contains(entry.What, "outside Git") {
		t.Errorf("the entry is %+v", entry)
	}
}
