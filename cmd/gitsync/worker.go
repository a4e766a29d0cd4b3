package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/base/worker"
	"github.com/gitsync-hcp/gitsync/internal/service/preview"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// The arguments with which gitsync starts itself as a child. They are not for people.
const (
	buildWorker   = "__build-worker"
	previewWorker = "__preview-worker"
)

const (
	// The service has two children, which at this size leave it half of the 1 GiB that deploy/ gives.
	defaultWorkerMiB     = 256
	defaultWorkerTimeout = 2 * time.Minute
	minWorkerMiB         = 64
	maxBuildWorkers      = 4
)

// serveIfWorker does not return if this process was started as a child.
func serveIfWorker() {
	if len(os.Args) != 2 {
		return
	}
	switch os.Args[1] {
	case buildWorker:
		source.ServeBuilds()
	case previewWorker:
		preview.Serve()
	}
}

// workerFlags say what a child process may use.
type workerFlags struct {
	memoryMiB int64
	timeout   time.Duration
	// builders is how many children may build at once.
	builders int
}

func (w *workerFlags) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Int64Var(&w.memoryMiB, "worker-memory", defaultWorkerMiB,
		"the `MiB` of memory that one build or one preview may use")
	flags.DurationVar(&w.timeout, "worker-timeout", defaultWorkerTimeout, "how long one build or one preview may take")
}

// options returns how to start a child with the given argument.
func (w *workerFlags) options(argument string) (worker.Options, error) {
	if w.memoryMiB < minWorkerMiB {
		return worker.Options{}, fmt.Errorf("--worker-memory must be at least %d", minWorkerMiB)
	}
	if w.timeout <= 0 {
		return worker.Options{}, errors.New("--worker-timeout must be above zero")
	}
	self, err := os.Executable()
	if err != nil {
		return worker.Options{}, fmt.Errorf("finding gitsync's own binary, to run builds in: %w", err)
	}
	return worker.Options{Command: []string{self, argument}, Memory: w.memoryMiB << 20, Timeout: w.timeout}, nil
}

func (w *workerFlags) isolation() (*source.Isolation, error) {
	options, err := w.options(buildWorker)
	return &source.Isolation{
		Command: options.Command, Memory: options.Memory, Timeout: options.Timeout, Processes: w.builders,
	}, err
}

// buildersFor gives the service one builder, since it has a memory limit and mostly builds one root at a time.
// Any other command starts with no root built.
func buildersFor(command *cobra.Command) int {
	if command.Name() == "run" {
		return 1
	}
	return min(runtime.GOMAXPROCS(0), maxBuildWorkers)
}
