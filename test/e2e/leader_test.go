package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestAFrozenLeaderWritesNothingWhenItWakes(t *testing.T) {
	w := newWorld(t, "a")
	w.profile(`drift: {schedule: "@every 1s"}`)
	commit := w.Commit("start")
	// The long interval keeps it from learning of the next commit before its drift check is due.
	old := w.run("--lease", "4s", "--interval", "10m")
	old.awaitCommit(commit)
	successor := w.run("--lease", "4s", "--kubeconfig", testenv.NewProxy(t, w.account).Kubeconfig)
	successor.awaitText("/", "This replica is standing by")
	successor.awaitText("/readyz", "ok")

	w.must(old.process.Process.Signal(syscall.SIGSTOP))
	w.Write("clusters/a/new.yaml", w.manifest("ConfigMap", "new"))
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 4")
	successor.awaitCommit(w.Commit("change"))

	w.proxy.Take()
	w.must(old.process.Process.Signal(syscall.SIGCONT))
	old.awaitText("/status.json", `"standingBy":true`)
	if writes := w.writes(); len(writes) > 0 {
		t.Errorf("the deposed leader wrote: %v", writes)
	}
	w.expect(pools, "a-web", "spec.replicas", "4")
}

func TestTheTermEndsAtTheRenewDeadline(t *testing.T) {
	const lease = 6 * time.Second
	w := newWorld(t, "a")
	commit := w.Commit("start")
	service := w.run("--lease", lease.String())
	service.awaitCommit(commit)

	// From now on no request for the lease is answered, not even the one that would release it.
	answer := make(chan struct{})
	w.proxy.SetHook(func(request testenv.Request, answered bool) bool {
		if answered || !strings.Contains(request.Path, "/leases") {
			return false
		}
		select {
		case <-answer:
		case <-t.Context().Done():
		}
		return true
	})
	began := time.Now()
	service.awaitText("/metrics", "gitsync_leader 0")
	if took := time.Since(began); took >= lease {
		t.Errorf("it led for %s without a renewal, by when another replica may lead", took)
	}

	// The next term remembers nothing.
	w.proxy.Take()
	w.proxy.SetHook(nil)
	close(answer)
	service.awaitText("/readyz", "ok")
	requests := w.proxy.Take()
	for _, path := range []string{".digest-key", "/nodepools"} {
		reads := func(r testenv.Request) bool { return strings.HasSuffix(r.Path, path) && !r.Query.Has("watch") }
		if !slices.ContainsFunc(requests, reads) {
			t.Errorf("the new term did not read %s again: %v", path, requests)
		}
	}
}

func TestAnOutageOfTheAPIServerIsNoGoodNews(t *testing.T) {
	for _, lease := range []string{"0", "4s"} {
		t.Run("lease "+lease, func(t *testing.T) {
			w := newWorld(t, "a")
			w.Commit("start")
			service := w.run("--lease", lease)
			service.awaitText("/readyz", "ok")
			service.awaitState("a", status.InSync)

			w.proxy.SetDown(true)
			if lease != "0" {
				service.awaitText("/metrics", "gitsync_leader 0")
			}
			service.awaitText("/metrics", "gitsync_api_server_reachable 0")
			service.awaitState("a", status.Unknown)
			service.awaitText("/", "the API server cannot be reached")
			_, page := service.get("/")
			if code, _ := service.get("/readyz"); code == http.StatusOK || strings.Contains(page, "standing by") {
				t.Errorf("/readyz is %d, and the page says:\n%s", code, page)
			}

			w.proxy.SetDown(false)
			service.awaitState("a", status.InSync)
			service.awaitText("/readyz", "ok")
		})
	}
}

func TestAPassThatHangsIsReported(t *testing.T) {
	w := newWorld(t, "a")
	w.Commit("start")
	service := w.run()
	service.awaitState("a", status.InSync)

	var hangs atomic.Bool
	hangs.Store(true)
	w.proxy.SetHook(func(request testenv.Request, _ bool) bool {
		for hangs.Load() && strings.HasSuffix(request.Path, "/nodepools/a-web") && t.Context().Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
		return false
	})
	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 4")
	commit := w.Commit("scale")
	service.awaitText("/metrics", `gitsync_overdue{activity="pass"} 1`)
	service.awaitText("/status.json", `"overdue":[{"activity":"pass"`)
	service.awaitState("a", status.Unknown)

	hangs.Store(false)
	service.awaitCommit(commit)
	service.awaitText("/metrics", `gitsync_overdue{activity="pass"} 0`)
}

// A second API server stands in for the restored one: it has the first commit, and lower resource versions.
func TestARestoreOfEtcdIsMended(t *testing.T) {
	w := newWorld(t, "a")
	w.Commit("start")
	backup := newManagement(t)
	w.must(backup.InstallHyperShiftCRDs(standin.CRDs()...))
	w.sync(0, "--kubeconfig", testenv.NewProxy(t, backup.account).Kubeconfig)

	w.Replace("clusters/a/web.yaml", "replicas: 3", "replicas: 9")
	commit := w.Commit("scale")
	service := w.run()
	service.awaitCommit(commit)
	// The backup has seen some hundred writes, most of them its own start.
	for i, version := 0, 0; version < 600; i++ {
		w.edit(secrets, "a-ssh-key", fmt.Sprintf(`{"metadata":{"annotations":{"writes":"%d"}}}`, i))
		version, _ = strconv.Atoi(w.field(secrets, "a-ssh-key", "metadata.resourceVersion"))
	}

	w.proxy.SwitchTo(t, backup.account)
	w.eventually("the commit to be applied again", func() bool {
		get := backup.kubectl("get", "-n", w.name, "nodepool", "a-web", "-o=jsonpath={.spec.replicas}")
		replicas, err := get.Output()
		return err == nil && string(replicas) == "9"
	})
	w.expectText(service.log(), "starting afresh")
	service.awaitState("a", status.InSync)
}
