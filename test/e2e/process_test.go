package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

func (w *world) command(ctx context.Context, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, binary, arguments...)
	command.Env = w.environment
	return command
}

// expectNoSecret also fails on a report of the race detector, on a stack trace, and on a refusal by the guard, which
// means that the planner was wrong.
func (w *world) expectNoSecret(output string) {
	w.Helper()
	for _, secret := range append(w.secret, "DATA RACE", "goroutine ", code.GuardRefused) {
		if strings.Contains(output, secret) {
			w.Fatalf("the output holds %q:\n%s", secret, output)
		}
	}
}

// execute runs gitsync, checks its exit status, and checks that it printed no secret and no stack trace.
func (w *world) execute(exit int, arguments ...string) (stdout, stderr string) {
	w.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), max(2*time.Minute, w.patience))
	defer cancel()
	var out, errs bytes.Buffer
	command := w.command(ctx, arguments...)
	command.Stdout, command.Stderr = &out, &errs
	if err := command.Run(); command.ProcessState == nil || command.ProcessState.ExitCode() != exit {
		w.Fatalf("gitsync %v: %v, want exit status %d\n%s%s", arguments, err, exit, &out, &errs)
	}
	w.expectNoSecret(out.String() + errs.String())
	return out.String(), errs.String()
}

func (w *world) gitsync(exit int, arguments ...string) string {
	w.Helper()
	stdout, stderr := w.execute(exit, arguments...)
	return stdout + stderr
}

func (w *world) decode(into any, exit int, arguments ...string) {
	w.Helper()
	stdout, _ := w.execute(exit, append(arguments, "-o", "json")...)
	w.must(json.Unmarshal([]byte(stdout), into))
}

// result is a plan, with ways to look things up in it.
type result struct {
	plan.Plan
	w *world
}

func (w *world) plan(exit int, arguments ...string) result {
	w.Helper()
	planned := result{w: w}
	w.decode(&planned.Plan, exit, arguments...)
	return planned
}

func (w *world) sync(exit int, arguments ...string) result {
	w.Helper()
	return w.plan(exit, append([]string{"sync"}, arguments...)...)
}

func (w *world) commitAndSync(exit int, arguments ...string) result {
	w.Helper()
	w.Commit("change")
	return w.sync(exit, arguments...)
}

func (r result) pool(name string) plan.Pool {
	r.w.Helper()
	i := slices.IndexFunc(r.Pools, func(pool plan.Pool) bool { return pool.Name == name })
	if i < 0 {
		r.w.Fatalf("the plan has no pool %s: %+v", name, r.Plan)
	}
	return r.Pools[i]
}

func (r result) expectPool(name string, action plan.Action, when plan.When) plan.Pool {
	r.w.Helper()
	pool := r.pool(name)
	if pool.Action != action || pool.When != when {
		r.w.Fatalf("pool %s: %s %q, want %s %q: %+v", name, pool.Action, pool.When, action, when, pool)
	}
	return pool
}

func (r result) expectProblem(code, inMessage string) {
	r.w.Helper()
	_ = r.problem(code, inMessage)
}

func (r result) problem(code, inMessage string) fleet.Problem {
	r.w.Helper()
	i := slices.IndexFunc(r.Problems, func(problem fleet.Problem) bool {
		return problem.Code == code && strings.Contains(problem.Error(), inMessage)
	})
	if i < 0 {
		r.w.Fatalf("no problem %s with %q among %v", code, inMessage, r.Problems)
	}
	return r.Problems[i]
}

func (w *world) status(name string) status.Cluster {
	w.Helper()
	var current status.Status
	w.decode(&current, 0, "status", name)
	return current.Clusters[0]
}

func (w *world) expectText(text string, wanted ...string) {
	w.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			w.Fatalf("%q is not in:\n%s", want, text)
		}
	}
}

// service is a running gitsync run.
type service struct {
	w       *world
	process *exec.Cmd
	exited  chan struct{}
	url     string

	mutex sync.Mutex
	text  bytes.Buffer
}

func (s *service) Write(text []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(text)
}

func (s *service) log() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

func (w *world) launch(arguments ...string) *service {
	w.Helper()
	s := &service{w: w, exited: make(chan struct{})}
	s.process = w.command(context.Background(), append([]string{"run", "--interval", "300ms", "--listen", "127.0.0.1:0", "--lease", "0"}, arguments...)...)
	s.process.Stdout, s.process.Stderr = s, s
	w.must(s.process.Start())
	go func() {
		_ = s.process.Wait() // The exit status is read from the process state.
		close(s.exited)
	}()
	w.Cleanup(func() {
		s.kill()
		if w.expectNoSecret(s.log()); w.Failed() {
			w.Logf("the log of gitsync run:\n%s", s.log())
		}
	})
	return s
}

// run starts the service and waits until it serves.
func (w *world) run(arguments ...string) *service {
	w.Helper()
	s := w.launch(arguments...)
	w.eventually("the service to listen", func() bool {
		s.url = regexp.MustCompile(`url=(\S+)|$`).FindStringSubmatch(s.log())[1]
		return s.url != ""
	})
	return s
}

func (s *service) kill() {
	_ = s.process.Process.Kill() // It may have exited already.
	<-s.exited
}

func (s *service) stop() {
	s.w.Helper()
	s.w.must(s.process.Process.Signal(syscall.SIGTERM))
	select {
	case <-s.exited:
	case <-time.After(20 * time.Second):
		s.w.Fatal("the service did not stop on SIGTERM")
	}
	if exit := s.process.ProcessState.ExitCode(); exit != 0 {
		s.w.Fatalf("the service exited with %d on SIGTERM", exit)
	}
}

func (s *service) get(path string) (int, string) {
	s.w.Helper()
	response, err := http.Get(s.url + path)
	s.w.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.w.must(err)
	s.w.expectNoSecret(string(body))
	return response.StatusCode, string(body)
}

func (s *service) awaitText(path, want string) {
	s.w.Helper()
	s.w.eventually(path+" to show "+want, func() bool {
		_, body := s.get(path)
		return strings.Contains(body, want)
	})
}

func (s *service) awaitCommit(commit string) {
	s.w.Helper()
	s.awaitText("/metrics", `gitsync_applied_commit_info{commit="`+commit+`"}`)
}

// cluster returns a cluster's status as the service reports it.
func (s *service) cluster(name string) status.Cluster {
	s.w.Helper()
	var current status.Status
	_, body := s.get("/status.json")
	s.w.must(json.Unmarshal([]byte(body), &current))
	if i := slices.IndexFunc(current.Clusters, func(cluster status.Cluster) bool { return cluster.Name == name }); i >= 0 {
		return current.Clusters[i]
	}
	return status.Cluster{}
}

func (s *service) awaitState(name string, want status.State) status.Cluster {
	s.w.Helper()
	var cluster status.Cluster
	s.w.eventually(name+" to be "+string(want), func() bool {
		cluster = s.cluster(name)
		return cluster.State == want
	})
	return cluster
}
