package worker

import (
	"bufio"
	"context"
	"io"
	"os"
	"runtime/debug"
	"sync"
)

const (
	// exitPanic is the status with which the Go runtime ends a program that panics.
	exitPanic       = 2
	exitOutOfMemory = 12
	// outputDescriptor is the first after standard error. A library may print to standard output.
	outputDescriptor = 3
)

// Parent is the child's line to the process that started it. It is safe for concurrent use during a job.
type Parent struct {
	mutex    sync.Mutex
	output   io.Writer
	incoming chan message
}

// Ask puts a question to the job's Answer function, and decodes the answer.
func (p *Parent) Ask(name string, question, answer any) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if err := send(p.output, newMessage(name, question, nil)); err != nil {
		return err
	}
	return (<-p.incoming).unwrap(answer)
}

// Serve makes this process a child: it does each job with handle, and exits when the parent has gone.
func Serve(handle func(job Request, parent *Parent) (any, error)) {
	// If the container runs short, Linux should kill this process and not the parent. Other systems lack the file.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	parent := &Parent{output: os.NewFile(outputDescriptor, "parent"), incoming: make(chan message)}
	go parent.listen()
	for job := range parent.incoming {
		stopWatching := limitMemory(job.Memory)
		result, err := handle(Request{Name: job.Name, body: job.Body}, parent)
		reply := newMessage("", result, err)
		stopWatching()
		if send(parent.output, reply) != nil {
			os.Exit(1)
		}
		if ownMemory() > job.Memory/2 {
			debug.FreeOSMemory()
		}
	}
}

// listen reads from the parent, also in the middle of a job. However the parent ends, the pipe closes.
func (p *Parent) listen() {
	input := bufio.NewReader(os.Stdin)
	for {
		m, err := receive(input)
		if err != nil {
			os.Exit(0)
		}
		p.incoming <- m
	}
}

// limitMemory exits the process if it passes the limit before stop is called.
func limitMemory(limit int64) (stop func()) {
	// The collector works harder near the cap, so that garbage alone does not reach it.
	debug.SetGCPercent(200)
	debug.SetMemoryLimit(limit / 4 * 3)
	debug.SetMaxStack(int(limit / 4))
	ctx, stop := context.WithCancel(context.Background())
	go watchMemory(ctx, ownMemory, limit, func() { os.Exit(exitOutOfMemory) })
	return stop
}
