package main

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const webhookSecret = "benchmark"

// service is a running gitsync run, which fetches over HTTPS from a real Git server.
// It polls only when its webhook is called.
type service struct {
	*stage
	testenv.Service
	git   *testenv.GitServer
	cache string
}

func (s *stage) startService() *service {
	running := &service{stage: s, git: testenv.NewGitServer(s), cache: s.TempDir()}
	s.repo.Git("push", "-q", running.git.Dir, "main")
	command := s.command("gitsync", "run", "--repo", running.git.HTTPSURL, "--git-ca-file", running.git.CAFile,
		"--interval", "1h", "--cache-dir", running.cache)
	command.Env = append(command.Env, "GITSYNC_GIT_TOKEN="+running.git.Token, "GITSYNC_WEBHOOK_SECRET="+webhookSecret)
	running.Service = s.StartService(command)
	// A first apply may take longer than one wait lasts, and a scrape of a large fleet is work.
	for deadline := time.Now().Add(30 * time.Minute); running.driftPasses() == 0; time.Sleep(running.pause()) {
		if time.Now().After(deadline) {
			s.Fatalf("timed out waiting for the first drift pass")
		}
	}
	running.awaitRest()
	return running
}

// pause is how long the service must have written nothing to count as at rest.
func (s *service) pause() time.Duration {
	return 2*time.Second + time.Duration(s.clusters)*time.Millisecond
}

func (s *service) awaitRest() {
	s.Await("the writes to end", func() bool {
		return s.counted(func() sample { time.Sleep(s.pause()); return sample{} }).writes == 0
	})
}

// apply commits all that has been edited, and measures what the service does about it until it is at rest.
func (s *service) apply(message string) sample {
	commit := s.repo.Commit(message)
	s.repo.Git("push", "-q", s.git.Dir, "main")
	return s.counted(func() sample {
		before := s.cpu()
		s.prompt()
		s.Await("the commit "+message, func() bool {
			time.Sleep(s.pause())
			return strings.Contains(s.Get("/metrics"), commit)
		})
		s.awaitRest()
		return sample{cpu: s.cpu() - before}
	})
}

// cpu returns the service's CPU time so far. Where the system tells, that spares it a scrape, which is work.
func (s *service) cpu() time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.PID))
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		user, _ := strconv.Atoi(fields[13])
		system, _ := strconv.Atoi(fields[14])
		return time.Duration(user+system) * 10 * time.Millisecond
	}
	return time.Duration(s.metric("process_cpu_seconds_total") * float64(time.Second))
}

func (s *service) metric(name string) float64 {
	// The alternative \z makes a missing metric match too, with an empty value.
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$|\z`)
	value, _ := strconv.ParseFloat(line.FindStringSubmatch(s.Get("/metrics"))[1], 64)
	return value
}

func (s *service) driftPasses() int {
	return int(s.metric(`gitsync_passes_total{cause="drift",result="ok"}`))
}

func (s *service) prompt() {
	request, err := http.NewRequest(http.MethodPost, s.URL+"/webhook", strings.NewReader("{}"))
	s.Must(err)
	request.Header.Set("X-Gitlab-Token", webhookSecret)
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	s.Must(response.Body.Close())
}

// push commits a change of one Secret, and returns how long it takes
// from the webhook until a watch sees the Secret written.
func (s *service) push() time.Duration {
	name := s.rotate()
	s.repo.Git("push", "-q", s.git.Dir, "main")
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	thisSecret := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	watch, err := s.kube.CoreV1().Secrets(namespace).Watch(ctx, thisSecret)
	s.Must(err)
	<-watch.ResultChan() // The Secret as it is.
	began := time.Now()
	s.prompt()
	if _, open := <-watch.ResultChan(); !open {
		s.Fatalf("%s was not written", name)
	}
	return time.Since(began)
}

// warm measures one commit. Its requests include those that follow the write: records, event and propagation.
func (s *service) warm() sample {
	result := s.counted(func() sample {
		wall := s.push()
		time.Sleep(700*time.Millisecond + time.Duration(s.clusters)*100*time.Microsecond)
		return sample{wall: wall}
	})
	result.peakMiB = s.peakMiB()
	return result
}

// peakMiB returns the service's highest resident memory so far; where the system does not tell, the present one.
func (s *service) peakMiB() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)|\z`).FindStringSubmatch(string(status))[1]
	if kib, err := strconv.Atoi(peak); err == nil {
		return kib >> 10
	}
	return int(s.metric("process_resident_memory_bytes")) >> 20
}

// drift measures a drift pass that finds nothing.
func (s *service) drift() sample {
	schedule := func(lines string) {
		s.repo.Write("gitsync.yaml", s.layout.profile()+lines)
		s.apply("schedule")
	}
	nextPass := func() {
		before := s.driftPasses()
		s.Await("a drift pass", func() bool { return s.driftPasses() > before })
	}
	schedule(`drift: {schedule: "@every 5s"}` + "\n")
	defer schedule("")
	nextPass()
	return s.counted(func() sample {
		const seconds = `gitsync_pass_duration_seconds_sum{cause="drift"}`
		before := s.metric(seconds)
		nextPass()
		return sample{wall: time.Duration((s.metric(seconds) - before) * float64(time.Second))}
	})
}

func (s *service) resources() string {
	var cached int64
	_ = filepath.Walk(s.cache, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			cached += info.Size()
		}
		return nil
	})
	return fmt.Sprintf("%d MiB resident, %.0f goroutines, %.0f open files, %.1f MiB of Git cache",
		int(s.metric("process_resident_memory_bytes"))>>20, s.metric("go_goroutines"),
		s.metric("process_open_fds"), float64(cached)/(1<<20))
}
