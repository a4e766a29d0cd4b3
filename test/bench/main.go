// Command bench measures gitsync beside kubectl and a Flux-style baseline, on a real API server,
// and prints a Markdown table.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const (
	fleetSize, largeFleetSize = 200, 2000
	warmRuns                  = 15
)

var (
	runs = flag.Int("runs", 3, "how often to run each cold case")
	skip = flag.String("skip", "", "parts to leave out: any of first, peers, soak, unrelated, large")
	flux = flag.String("flux", "", "be the Flux-style baseline, for this directory")
)

func wanted(part string) bool { return !strings.Contains(*skip, part) }

func row(name string, gitsync, peer any, result string) {
	fmt.Printf("| %s | %v | %v | %s |\n", name, gitsync, peer, result)
}

func judged(text string, met bool) string {
	if met {
		return text + ": met"
	}
	return text + ": **missed**"
}

func faster(name string, gitsync sample, peerName string, peer sample, target float64) {
	if peer.wall == 0 {
		row(name, gitsync, "", "")
		return
	}
	ratio := float64(peer.wall) / float64(gitsync.wall)
	result := judged(fmt.Sprintf("%.1f times faster, target %g", ratio, target), ratio >= target)
	row(name, gitsync, peerName+": "+peer.String(), result)
}

func scaled(name string, large, small sample, target float64) {
	ratio := float64(large.wall) / float64(small.wall)
	result := judged(fmt.Sprintf("%.1f times the time at 200, target at most %g", ratio, target), ratio <= target)
	row(name, large, "", result)
}

func main() {
	flag.Parse()
	p := testenv.NewProgram()
	if *flux != "" {
		p.Must(applyLikeFlux(os.Getenv("KUBECONFIG"), *flux))
		p.Exit(0)
	}
	fmt.Printf("%s, %s/%s, %d cores. Medians of %d cold runs and %d warm ones; memory is the peak resident size.\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *runs, warmRuns)
	fmt.Println("| Case | gitsync | Peer | Result |\n|---|---|---|---|")

	// Each contender gets an empty server for its first apply, and its last one for the rest.
	var flux, apply, diff, fluxFirst sample
	firstApply := func(run func(*stage) sample) (sample, *stage) {
		var s *stage
		return repeat(map[bool]int{true: *runs, false: 1}[wanted("first")], func() sample {
			if s != nil {
				s.stop()
			}
			s = newStage(p, fleetSize)
			return run(s)
		}), s
	}
	if wanted("peers") {
		var s *stage
		fluxFirst, s = firstApply((*stage).flux)
		flux = s.afterCommit(s.flux)
		s.stop()
		s = newStage(p, fleetSize)
		s.kubectl("apply", 0)
		apply = s.afterCommit(func() sample { return s.kubectl("apply", 0) })
		diff = s.afterCommit(func() sample { return s.kubectl("diff", 1) })
		s.stop()
	}
	first, s := firstApply((*stage).sync)
	faster("First apply of the fleet", first, "Flux-style", fluxFirst, 1)
	sync, plan := s.afterCommit(s.sync), repeat(*runs, s.plan)
	faster("Cold `sync`, one Secret", sync, "kubectl apply", apply, 4)
	faster("Cold offline `plan`, one Secret", plan, "kubectl diff", diff, 10)
	s.repo.Replace("clusters/hc-0000/hostedcluster.yaml", "value: platform", "value: web")
	s.repo.Replace("clusters/hc-0000/nodepool-a.yaml", "replicas: 2", "replicas: 3")
	s.repo.Commit("edit a cluster and a pool")
	faster("Cold offline `plan`, a cluster and a pool (both schemas compiled)",
		repeat(*runs, s.plan), "kubectl diff", diff, 10)

	running := s.startService()
	warm := repeat(warmRuns, running.warm)
	faster("Service, webhook to Secret written", warm, "Flux-style", flux, 30)
	row("Requests for that commit, propagation included", warm.requests, "",
		judged("target at most 12", warm.requests <= 12))
	drift := running.drift()
	row("Drift pass with no drift", fmt.Sprintf("%s, %d writes", drift, drift.writes), "",
		judged("target no writes and no per-object requests", drift.writes == 0 && drift.requests < 10))
	if wanted("soak") {
		running.soak()
	}
	running.Stop()
	if wanted("unrelated") {
		s.unrelatedSecrets()
	}

	writeFleet(s.repo, fleetSize, true)
	s.repo.Commit("one kustomization per cluster")
	s.sync()
	running = s.startService()
	faster("Service, with one kustomization per cluster", repeat(warmRuns, running.warm), "Flux-style", flux, 30)
	running.Stop()
	s.stop()

	if wanted("large") {
		s = newStage(p, largeFleetSize)
		scaled("2,000 clusters: first apply", s.sync(), first, 12)
		scaled("2,000 clusters: cold `sync`", s.afterCommit(s.sync), sync, 12)
		scaled("2,000 clusters: cold `plan`", repeat(*runs, s.plan), plan, 12)
		running = s.startService()
		scaled("2,000 clusters: service, webhook to Secret written", repeat(warmRuns, running.warm), warm, 3)
		row("2,000 clusters: drift pass", running.drift(), "", "")
		began, page := time.Now(), running.Get("/")
		took := time.Since(began).Round(time.Millisecond)
		row("2,000 clusters: status page", fmt.Sprintf("%s, %d kB", took, len(page)/1000), "", "")
		row("2,000 clusters: service memory", fmt.Sprintf("%d MiB", running.peakMiB()), "",
			judged("target under 512", running.peakMiB() < 512))
	}
	p.Exit(0)
}

// afterCommit measures a command several times, each after a new commit of one Secret.
func (s *stage) afterCommit(measure func() sample) sample {
	return repeat(*runs, func() sample {
		s.rotate()
		return measure()
	})
}

func (s *service) soak() {
	for commits := 1; commits <= 1000; commits++ {
		s.push()
		if commits == 250 || commits == 500 || commits == 1000 {
			row(fmt.Sprintf("After %d commits in a row", commits), s.resources(), "", "")
		}
	}
}

// unrelatedSecrets compares a service's memory before and after 20,000 Secrets appear,
// half of them in the clusters' namespace.
func (s *stage) unrelatedSecrets() {
	running := s.startService()
	before := running.peakMiB()
	s.createNamespace("control-planes")
	var creators errgroup.Group
	creators.SetLimit(8)
	for i := range 20_000 {
		creators.Go(func() error {
			name := fmt.Sprint("unrelated-", i)
			secret := &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Data:       map[string][]byte{"tls.key": filler(name, 2048)},
			}
			secrets := s.kube.CoreV1().Secrets([]string{namespace, "control-planes"}[i%2])
			_, err := secrets.Create(context.Background(), secret, metav1.CreateOptions{})
			return err
		})
	}
	s.Must(creators.Wait())
	during := running.peakMiB()
	running.Stop()
	running = s.startService()
	memory := fmt.Sprintf("%d MiB without, %d MiB after watching them appear, %d MiB started beside them",
		before, during, running.peakMiB())
	row("20,000 unrelated Secrets", memory, "", "")
	running.Stop()
}
