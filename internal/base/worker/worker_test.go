package worker_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/worker"
)

// The test binary is also the child, and a parent that a test can kill.
const asChild, asParent = "as-child", "as-parent"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == asChild {
		worker.Serve(handle)
	}
	if len(os.Args) == 2 && os.Args[1] == asParent {
		dieMidJob := func(worker.Request) (any, error) {
			time.AfterFunc(50*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
			return true, nil
		}
		_ = newWorker(time.Minute).Run(context.Background(), worker.Job{Name: "ask and spin", Answer: dieMidJob}, nil)
	}
	os.Exit(m.Run())
}

func handle(job worker.Request, parent *worker.Parent) (any, error) {
	switch job.Name {
	case "environment":
		return os.Environ(), nil
	case "ask":
		var answer string
		err := parent.Ask("question", nil, &answer)
		return answer, err
	case "grow":
		var kept [][]byte
		for len(kept) < 1024 {
			kept = append(kept, bytes.Repeat([]byte{1}, 1<<20))
		}
		return len(kept), nil
	case "panic":
		panic("hunter2")
	case "ask and spin":
		_ = parent.Ask("question", nil, new(bool))
		fallthrough
	case "spin":
		for began := time.Now(); time.Since(began) < time.Minute; {
			continue
		}
	}
	return os.Getpid(), nil
}

func newWorker(timeout time.Duration) *worker.Worker {
	self, _ := os.Executable()
	return worker.New(worker.Options{Command: []string{self, asChild}, Memory: 64 << 20, Timeout: timeout})
}

func run[T any](t *testing.T, w *worker.Worker, job worker.Job) (result T) {
	t.Helper()
	if err := w.Run(t.Context(), job, &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheChildHasNoEnvironment(t *testing.T) {
	t.Setenv("GITSYNC_GIT_TOKEN", "hunter2")
	w := newWorker(time.Minute)
	defer w.Close()
	if environment := run[[]string](t, w, worker.Job{Name: "environment"}); len(environment) > 0 {
		t.Errorf("the child has %d variables", len(environment))
	}
}

func TestAChildStaysUntilAJobStopsIt(t *testing.T) {
	for name, want := range map[string]string{
		"grow": "needs more than 64 MiB of memory", "spin": "took more than 1s", "panic": "crashed",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorker(time.Second)
			defer w.Close()
			first := run[int](t, w, worker.Job{Name: "pid"})
			if run[int](t, w, worker.Job{Name: "pid"}) != first {
				t.Error("the second job got a new child")
			}
			err := w.Run(t.Context(), worker.Job{Name: name}, new(int))
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, want %q", err, want)
			}
			if syscall.Kill(first, 0) == nil {
				t.Error("the child is still there")
			}
			run[int](t, w, worker.Job{Name: "pid"})
		})
	}
}

func TestAChildThatDiedIdleIsReplaced(t *testing.T) {
	w := newWorker(time.Minute)
	defer w.Close()
	first := run[int](t, w, worker.Job{Name: "pid"})
	if err := syscall.Kill(first, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if run[int](t, w, worker.Job{Name: "pid"}) == first {
		t.Error("a dead child answered")
	}
}

func TestCancellingIsNoLimit(t *testing.T) {
	w := newWorker(time.Minute)
	defer w.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := w.Run(ctx, worker.Job{Name: "spin"}, new(int)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestTheParentsSlownessDoesNotCount(t *testing.T) {
	w := newWorker(time.Second)
	defer w.Close()
	slowly := func(worker.Request) (any, error) {
		time.Sleep(1200 * time.Millisecond)
		return "answer", nil
	}
	if got := run[string](t, w, worker.Job{Name: "ask", Answer: slowly}); got != "answer" {
		t.Errorf("got %q", got)
	}
}

func TestABusyChildEndsWithItsParent(t *testing.T) {
	self, _ := os.Executable()
	// The child inherits this pipe from the parent, so it closes when both have gone.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	parent := exec.CommandContext(t.Context(), self, asParent)
	// The first place is left empty, since the child gets its own pipe there.
	parent.ExtraFiles = []*os.File{nil, writer}
	if err := parent.Run(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the parent was not killed: %v", err)
	}
	_ = writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(10 * time.Second))
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the child outlives its parent: %v", err)
	}
}
