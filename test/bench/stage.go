package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// stage is an API server and a repository with a fleet.
type stage struct {
	*testenv.Program
	kube       kubernetes.Interface
	kubeconfig string
	repo       *testenv.Repo
	clusters   int
	rotations  int
	stop       func()
}

func newStage(p *testenv.Program, clusters int) *stage {
	server, kubeconfig, stop := p.StartManagementCluster()
	s := &stage{
		Program: p, kube: kubernetes.NewForConfigOrDie(server.Config), kubeconfig: kubeconfig,
		repo: testenv.NewRepo(p), clusters: clusters, stop: stop,
	}
	s.createNamespace(namespace)
	writeFleet(s.repo, clusters, false)
	s.repo.Commit("fleet")
	s.repo.Git("gc", "-q") // As a clone would be.
	return s
}

func (s *stage) createNamespace(name string) {
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := s.kube.CoreV1().Namespaces().Create(context.Background(), object, metav1.CreateOptions{})
	s.Must(err)
}

// rotate commits a change of one Secret, in the next cluster each time, and returns the Secret's name.
func (s *stage) rotate() string {
	s.rotations++
	cluster := clusterName(s.rotations % s.clusters)
	file := "clusters/" + cluster + "/pull-secret.yaml"
	s.repo.Write(file, pullSecret(cluster, s.rotations))
	s.repo.Git("commit", "-q", "-m", "rotate", file)
	return cluster + "-pull-secret"
}

// sample is one measured run.
type sample struct {
	wall             time.Duration
	requests, writes int
	peakMiB          int
}

func median(samples []sample) sample {
	middle := func(of func(sample) int64) int64 {
		values := make([]int64, len(samples))
		for i, s := range samples {
			values[i] = of(s)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return sample{
		wall:     time.Duration(middle(func(s sample) int64 { return int64(s.wall) })),
		requests: int(middle(func(s sample) int64 { return int64(s.requests) })),
		writes:   int(middle(func(s sample) int64 { return int64(s.writes) })),
		peakMiB:  int(middle(func(s sample) int64 { return int64(s.peakMiB) })),
	}
}

func repeat(times int, measure func() sample) sample {
	samples := make([]sample, times)
	for i := range samples {
		samples[i] = measure()
	}
	return median(samples)
}

var requestCounter = regexp.MustCompile(`(?m)^apiserver_request_total\{.*dry_run="(\w*)".*` +
	`resource="(secrets|configmaps|hostedclusters|nodepools|events|namespaces|customresourcedefinitions|deployments)"` +
	`.*verb="(\w+)".*\} (\S+)$`)

// counted adds to a run the requests that the server counted for every kind that any contender uses.
// Watches and discovery are left out.
func (s *stage) counted(run func() sample) sample {
	count := func() (requests, writes int) {
		metrics, err := s.kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
		s.Must(err)
		for _, match := range requestCounter.FindAllStringSubmatch(string(metrics), -1) {
			value, _ := strconv.ParseFloat(match[4], 64)
			if match[3] != "WATCH" {
				requests += int(value)
			}
			if match[1] == "" && !slices.Contains([]string{"WATCH", "GET", "LIST"}, match[3]) {
				writes += int(value)
			}
		}
		return requests, writes
	}
	requestsBefore, writesBefore := count()
	result := run()
	requests, writes := count()
	result.requests, result.writes = requests-requestsBefore, writes-writesBefore
	return result
}

func (s *stage) command(program string, arguments ...string) *exec.Cmd {
	servers, err := testenv.ServerBinaries()
	s.Must(err)
	self, err := os.Executable()
	s.Must(err)
	command := exec.Command(map[string]string{
		"gitsync": filepath.Join(testenv.Top(), "bin", "gitsync"),
		"kubectl": filepath.Join(servers, "kubectl"),
		"flux":    self,
	}[program], arguments...)
	command.Dir = s.repo.Dir
	command.Env = []string{
		"KUBECONFIG=" + s.kubeconfig, "HOME=" + filepath.Dir(s.kubeconfig), "PATH=" + os.Getenv("PATH"),
	}
	return command
}

// time runs a whole process, which must exit with the given status.
func (s *stage) time(exit int, program string, arguments ...string) sample {
	return s.counted(func() sample {
		command, output := s.command(program, arguments...), &bytes.Buffer{}
		command.Stdout, command.Stderr = output, output
		began := time.Now()
		if err := command.Run(); command.ProcessState == nil || command.ProcessState.ExitCode() != exit {
			s.Fatalf("%s %s: %v\n%.2000s", program, strings.Join(arguments, " "), err, output)
		}
		peak := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
		if runtime.GOOS == "darwin" {
			peak >>= 10
		}
		return sample{wall: time.Since(began), peakMiB: int(peak)}
	})
}

func (s *stage) sync() sample { return s.time(0, "gitsync", "sync") }

func (s *stage) flux() sample { return s.time(0, "flux", "-flux", "clusters") }

func (s *stage) kubectl(verb string, exit int) sample {
	return s.time(exit, "kubectl", verb, "--server-side", "--force-conflicts", "-R", "-f", "clusters")
}

func (s *stage) plan() sample {
	crds, err := testenv.CRDs()
	s.Must(err)
	return s.time(0, "gitsync", "plan", "--from", "HEAD~1", "--to", "HEAD", "--crds", crds)
}

func (s sample) String() string {
	precision := 10 * time.Millisecond
	if s.wall < time.Second {
		precision = time.Millisecond
	}
	text := fmt.Sprintf("%s, %d requests", s.wall.Round(precision), s.requests)
	if s.peakMiB > 0 {
		text += fmt.Sprintf(", %d MiB", s.peakMiB)
	}
	return text
}
