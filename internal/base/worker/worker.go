// Package worker runs jobs in a child process, so that no job can exhaust or crash the program that asked for it.
//
// The child has an empty environment, and knows only its job and what the parent answers to its questions.
// It serves one job at a time and stays for the next, since starting it takes tens of milliseconds.
// It is killed when a job passes a limit or is cancelled, and it ends when the parent does.
// What it prints is never shown, since a crash may quote a secret.
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Options says how to start a child, and what one job may use.
type Options struct {
	// Command is a program and its arguments. The program must call Serve.
	Command []string
	// Memory is the cap on the child, in bytes.
	Memory int64
	// Timeout bounds one job. The time that the parent takes to answer questions does not count.
	Timeout time.Duration
}

// LimitError says that a job was stopped at a limit. Its text follows a subject, such as "the build".
type LimitError struct {
	text string
	// slow is set if the limit was that on time.
	slow bool
}

func (e *LimitError) Error() string { return e.text }

// OutOfMemory returns the error of a job that passed a cap of so many bytes.
func OutOfMemory(limit int64) *LimitError {
	return &LimitError{text: fmt.Sprintf("needs more than %d MiB of memory (--worker-memory)", limit>>20)}
}

func outOfTime(limit time.Duration) *LimitError {
	return &LimitError{text: fmt.Sprintf("took more than %s (--worker-timeout)", limit), slow: true}
}

var (
	// ErrCrashed says that a job made the child panic.
	ErrCrashed = errors.New("the worker process crashed")
	// errLost says that the child ended for a reason that may have nothing to do with the job.
	errLost = errors.New("the worker process ended unexpectedly")
)

// Job is one piece of work for the child.
type Job struct {
	Name  string
	Input any
	// Answer serves the child's questions. It may be nil for a job that asks none.
	Answer func(Request) (any, error)
}

// Worker is the parent's handle on a child, which is started on demand. It is safe for concurrent use.
type Worker struct {
	options Options

	mutex sync.Mutex
	child *process
}

// New returns a Worker. It starts no process yet.
func New(options Options) *Worker {
	return &Worker{options: options}
}

// Run has the child do a job, and decodes its result. A job that passes a limit gives a *LimitError.
func (w *Worker) Run(ctx context.Context, job Job, result any) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	reused := w.child != nil
	outcome, err := w.attempt(ctx, job)

	// A child that has served before may have died idle, or be full of what earlier jobs left.
	limit, pastLimit := errors.AsType[*LimitError](err)
	outOfMemory := pastLimit && !limit.slow
	if reused && (outOfMemory || errors.Is(err, errLost)) {
		outcome, err = w.attempt(ctx, job)
	}
	if err != nil {
		return err
	}
	return outcome.unwrap(result)
}

// attempt runs a job once. After an error there is no child.
func (w *Worker) attempt(ctx context.Context, job Job) (outcome message, err error) {
	if err := ctx.Err(); err != nil {
		return message{}, err
	}
	if w.child == nil {
		if w.child, err = start(w.options); err != nil {
			return message{}, fmt.Errorf("starting the worker process: %w", err)
		}
	}
	if outcome, err = w.child.run(ctx, job); err != nil {
		w.child = nil
	}
	return outcome, err
}

// Close ends the child. A later job starts another.
func (w *Worker) Close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.child != nil {
		w.child.stop()
		w.child = nil
	}
}
