package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// TestConvergesThroughKillsAndOutages kills the service with SIGKILL just before or just after a random write,
// fifty times, while commits that roll, rotate, create and delete are under way in three clusters.
func TestConvergesThroughKillsAndOutages(t *testing.T) {
	const kills, seed = 50, 20261225
	random := rand.New(rand.NewPCG(seed, seed))
	names := []string{"a", "b", "c"}
	w := newWorld(t, names...)
	w.profile("rollouts: {maxConcurrentPools: 3}")
	git, push := w.serveGit("https")
	push()
	w.bringUp(standin.Options{Old: true})

	converged := func(commit string) bool {
		var current status.Status
		w.decode(&current, 0, "status")
		return current.Commit == commit && current.Totals[status.InSync]+current.Totals[status.Partial] == len(names)
	}
	killed, rounds := 0, 0
	for ; killed < kills; rounds++ {
		generation := fmt.Sprint("round", rounds)
		for _, name := range names {
			w.Replace("clusters/"+name+"/web.yaml", "instanceType: ", "instanceType: x")
			w.Replace("clusters/"+name+"/kubelet.yaml", fmt.Sprint("maxPods: ", 250+rounds), fmt.Sprint("maxPods: ", 251+rounds))
			w.Replace("clusters/"+name+"/batch.yaml", fmt.Sprint("replicas: ", 2+rounds), fmt.Sprint("replicas: ", 3+rounds))
			w.Write("clusters/"+name+"/pull-secret.yaml", w.pullSecret(name+"-pull-secret", generation))
			w.Write("clusters/"+name+"/scratch.yaml", w.manifest("ConfigMap", name+"-"+generation))
		}
		commit := push()

		// A service that writes nothing ten times in a row is stuck, which the check below reports.
		for idle := 0; killed < kills && idle < 10 && !converged(commit); {
			// An outage now and then: Git from the start, or the API server in place of a kill.
			git.SetDown(random.IntN(6) == 0)
			cutOff, writesLeft, afterAnswer := random.IntN(6) == 0, 1+random.IntN(6), random.IntN(2) == 0
			reached, dead := make(chan struct{}), make(chan struct{})
			var mutex sync.Mutex
			w.proxy.SetHook(func(request testenv.Request, answered bool) bool {
				mutex.Lock()
				defer mutex.Unlock()
				if !request.Writes() || answered != afterAnswer {
					return false
				}
				if writesLeft--; writesLeft == 0 {
					close(reached)
					<-dead
				}
				return writesLeft <= 0
			})
			service := w.launch()
			select {
			case <-reached:
				if killed, idle = killed+1, 0; cutOff {
					w.proxy.SetHook(nil)
					w.proxy.SetDown(true)
					close(dead)
					time.Sleep(time.Second)
					w.proxy.SetDown(false)
					time.Sleep(time.Second)
				}
			case <-time.After(3 * time.Second):
				cutOff, idle = false, idle+1
			}
			if service.kill(); !cutOff {
				close(dead)
			}
			w.proxy.SetHook(nil)
		}
		git.SetDown(false)
		service := w.run()
		w.eventually("convergence", func() bool { return converged(commit) })
		time.Sleep(time.Second) // A rotation opens a moment after its write.
		w.eventually("convergence", func() bool { return converged(commit) })
		service.stop()

		for _, name := range names {
			w.expectRollouts(map[string]int{name + "-web": rounds + 1, name + "-batch": rounds + 1})
			w.expect(pools, name+"-web", instanceType, strings.Repeat("x", rounds+1)+"m6i.large")
			w.expect(pools, name+"-batch", "spec.replicas", fmt.Sprint(3+rounds))
			for _, pool := range []string{name + "-web", name + "-batch"} {
				w.expect(pools, pool, "spec.pausedUntil", "")
				if payloads := w.operator.Payloads(name, pool); !slices.Equal(payloads, slices.Repeat([]string{w.credential(generation)}, 2)) {
					t.Fatalf("round %d: a new node of %s would not get the new pull secret", rounds, pool)
				}
			}
			if !w.exists(configMaps, name+"-"+generation) || w.exists(configMaps, fmt.Sprint(name, "-round", rounds-1)) || !w.exists(secrets, name+"-ssh-key") {
				t.Fatalf("round %d: an object of %s was lost or left", rounds, name)
			}
		}
	}
	w.expectIdle()
	t.Logf("%d kills over %d commits", killed, rounds)
}

func TestARestartWithoutGitDoesNotGoBackFromAHalfWrittenCommit(t *testing.T) {
	w := newWorld(t, "a")
	git, push := w.serveGit("https")
	first := push()
	service := w.run()
	service.awaitCommit(first)
	service.stop()

	// The new pull secret lands, and no write after it.
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	second := push()
	isRotated := func() bool {
		return w.field(secrets, "a-pull-secret", "data[.dockerconfigjson]") == w.credential("second")
	}
	w.proxy.SetHook(func(request testenv.Request, answered bool) bool {
		return request.Writes() && !answered && isRotated()
	})
	service = w.launch()
	w.eventually("the rotation", isRotated)
	service.kill()
	w.proxy.SetHook(nil)

	git.SetDown(true)
	w.run().awaitCommit(second)
	if !isRotated() {
		t.Error("the old pull secret has come back")
	}
}
