package testenv

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Program is a T for the demo and the benchmark. Its clean-ups also run on a failure or an interrupt.
type Program struct {
	mutex    sync.Mutex
	cleanups []func()
	exiting  sync.Mutex
}

// NewProgram returns a Program. The caller ends it with Exit.
func NewProgram() *Program {
	p := &Program{}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupts
		p.Exit(0)
	}()
	return p
}

// Helper implements T.
func (*Program) Helper() {}

// Fatalf implements T.
func (p *Program) Fatalf(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", arguments...)
	p.Exit(1)
}

// Must ends the program on an error.
func (p *Program) Must(err error) {
	if err != nil {
		p.Fatalf("%v", err)
	}
}

// TempDir implements T.
func (p *Program) TempDir() string {
	directory, err := os.MkdirTemp("", "gitsync-")
	p.Must(err)
	p.Cleanup(func() { os.RemoveAll(directory) })
	return directory
}

// Cleanup implements T.
func (p *Program) Cleanup(cleanup func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.cleanups = append(p.cleanups, cleanup)
}

// Exit runs the clean-ups, newest first, and ends the process.
func (p *Program) Exit(status int) {
	p.exiting.Lock()
	p.mutex.Lock()
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	os.Exit(status)
}

// StartManagementCluster starts an API server with HyperShift's CRDs and any others, and returns it
// with a kubeconfig file. stop may be called before the program ends.
func (p *Program) StartManagementCluster(
	others ...*apiextensionsv1.CustomResourceDefinition,
) (server *APIServer, kubeconfig string, stop func()) {
	server, err := StartAPIServer()
	p.Must(err)
	stop = sync.OnceFunc(func() { _ = server.Stop() }) // There is nothing to do about a failure.
	p.Cleanup(stop)
	p.Must(server.InstallHyperShiftCRDs(others...))
	kubeconfig = filepath.Join(p.TempDir(), "kubeconfig")
	p.Must(os.WriteFile(kubeconfig, server.Kubeconfig, 0o600))
	return server, kubeconfig, stop
}

// Service is a gitsync run that a Program started.
type Service struct {
	URL string
	PID int
	// Stop may be called before the program ends.
	Stop func()
}

// StartService starts a gitsync run on a free loopback port, logging to a file.
func (p *Program) StartService(command *exec.Cmd) Service {
	log, err := os.Create(filepath.Join(p.TempDir(), "gitsync.log"))
	p.Must(err)
	command.Args, command.Stderr = append(command.Args, "--listen", "127.0.0.1:0"), log
	p.Must(command.Start())
	service := Service{PID: command.Process.Pid, Stop: sync.OnceFunc(func() {
		_ = command.Process.Signal(syscall.SIGTERM) // It may have had the terminal's interrupt already.
		_ = command.Wait()
	})}
	p.Cleanup(service.Stop)
	p.Await("gitsync to start; see "+log.Name(), func() bool {
		text, _ := os.ReadFile(log.Name())
		service.URL = regexp.MustCompile(`url=(\S+)|$`).FindStringSubmatch(string(text))[1]
		return service.URL != ""
	})
	return service
}

// Get returns the body of one of the service's pages, or "".
func (s Service) Get(path string) string {
	response, err := http.Get(s.URL + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// Await returns once the condition holds, and ends the program if that takes more than five minutes.
func (p *Program) Await(what string, condition func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("timed out waiting for %s", what)
		}
	}
}
