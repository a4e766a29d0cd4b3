package worker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// process is one running child, as the parent sees it.
type process struct {
	options   Options
	command   *exec.Cmd
	input     io.Writer
	pipe      *os.File
	output    *bufio.Reader
	lastWords *crashReader
}

func start(options Options) (*process, error) {
	if len(options.Command) == 0 {
		return nil, errors.New("no command is set")
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	p := &process{options: options, pipe: ours, output: bufio.NewReader(ours), lastWords: &crashReader{}}
	p.command = exec.Command(options.Command[0], options.Command[1:]...) //nolint:noctx // It outlives each job.
	p.command.Env = []string{}                                           // With nil it would inherit ours.
	p.command.Dir = "/"
	p.command.Stderr = p.lastWords
	p.command.ExtraFiles = []*os.File{theirs}
	// In a group of its own the child misses a terminal's Ctrl-C, which would look like a crash.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.input, err = p.command.StdinPipe(); err == nil {
		err = p.command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return p, nil
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // It fails only if the child has ended already.
}

// stop kills the child and waits until it has gone.
func (p *process) stop() {
	p.kill()
	_ = p.command.Wait() // The outcome stays in ProcessState.
	_ = p.pipe.Close()
}

// run sends a job and watches it to its end. After an error the child has gone.
func (p *process) run(ctx context.Context, job Job) (message, error) {
	watched, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	spare := context.AfterFunc(watched, p.kill)
	go watchMemory(watched, p.residentMemory, p.options.Memory, func() { abort(OutOfMemory(p.options.Memory)) })

	outcome, err := p.converse(job, func() { abort(outOfTime(p.options.Timeout)) })
	killed := !spare()
	if err == nil && !killed {
		return outcome, nil
	}
	p.stop()
	switch {
	case ctx.Err() != nil:
		return message{}, ctx.Err()
	case killed:
		return message{}, context.Cause(watched)
	case errors.Is(err, errTooLarge):
		return message{}, &LimitError{text: fmt.Sprintf("yields more than %d MiB", maxMessageSize>>20)}
	}
	return message{}, p.causeOfDeath()
}

// converse sends the job, answers questions, and returns the result. It calls timeUp if the child takes too long.
func (p *process) converse(job Job, timeUp func()) (message, error) {
	next := newMessage(job.Name, job.Input, nil)
	next.Memory = p.options.Memory
	remaining := p.options.Timeout
	for {
		began, timer := time.Now(), time.AfterFunc(remaining, timeUp)
		reply, err := p.exchange(next)
		timer.Stop()
		remaining -= time.Since(began)
		if err != nil || reply.Name == "" {
			return reply, err
		}
		if job.Answer == nil {
			return message{}, errors.New("this job has no questions")
		}
		answer, err := job.Answer(Request{Name: reply.Name, body: reply.Body})
		next = newMessage("", answer, err)
	}
}

func (p *process) exchange(m message) (message, error) {
	if err := send(p.input, m); err != nil {
		return message{}, err
	}
	return receive(p.output)
}

// residentMemory returns the memory that the child shares with no other process, or 0 where there is no /proc.
// The child watches itself too, but its watch stands still while the Go runtime waits for one long copy.
func (p *process) residentMemory() int64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.command.Process.Pid))
	if err != nil {
		return 0
	}
	var size, resident, shared int64
	if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}

// causeOfDeath explains a child that ended by itself.
func (p *process) causeOfDeath() error {
	state := p.command.ProcessState
	switch {
	case state.ExitCode() == exitOutOfMemory, p.lastWords.outOfMemory:
		return OutOfMemory(p.options.Memory)
	case state.ExitCode() == exitPanic:
		return ErrCrashed
	}
	return fmt.Errorf("%w (%s)", errLost, state)
}

// crashReader reads the child's standard error, and keeps only whether the Go runtime died for want of memory.
type crashReader struct {
	recent      []byte
	outOfMemory bool
}

func (t *crashReader) Write(text []byte) (int, error) {
	// The runtime writes one message in several pieces.
	t.recent = append(t.recent, text...)
	for _, sign := range []string{"fatal error: stack overflow", "out of memory"} {
		t.outOfMemory = t.outOfMemory || bytes.Contains(t.recent, []byte(sign))
	}
	const longerThanAnySign = 64
	t.recent = t.recent[max(0, len(t.recent)-longerThanAnySign):]
	return len(text), nil
}
