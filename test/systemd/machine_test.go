//go:build linux

package systemd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// bootScript runs in a mount namespace of its own, so the overlay and what is left in /run go with it.
// Timers are masked because the machine shares the host's network, where it must reach only loopback.
const bootScript = `mount -t overlay -o "lowerdir=$1,upperdir=$2/disk,workdir=$2/work" overlay "$2/root" &&
mount -t tmpfs tmpfs /run &&
exec systemd-nspawn --quiet --register=no --keep-unit --notify-ready=yes --console=pipe --link-journal=no \
  --resolv-conf=off --timezone=off --machine=gitsync-test --directory="$2/root" --boot \
  systemd.unit=node.target systemd.mask=timers.target systemd.mask=podman.socket`

// machine is a Debian system that boots under systemd-nspawn. What it writes lasts until the test ends.
type machine struct {
	*testing.T
	dir    string
	nspawn *exec.Cmd
	// init is the PID of the machine's systemd as the test sees it, or "" while the machine is off.
	init string
}

// newMachine returns a machine that is off, with the files of testdata/node laid over the root.
func newMachine(t *testing.T) *machine {
	m := &machine{T: t, dir: t.TempDir()}
	m.must(os.CopyFS(filepath.Join(m.dir, "disk"), os.DirFS("testdata/node")))
	for _, name := range []string{"work", "root", "disk/host"} {
		m.must(os.Mkdir(filepath.Join(m.dir, name), 0o755))
	}
	t.Cleanup(func() {
		if t.Failed() && m.init != "" {
			journal, _ := m.try("journalctl", "--no-pager", "--lines=120")
			t.Logf("the machine's journal:\n%s", journal)
		}
		m.powerOff()
	})
	return m
}

// path returns where the test finds one of the machine's files.
func (m *machine) path(name string) string {
	if m.init == "" {
		return filepath.Join(m.dir, "disk", name)
	}
	return filepath.Join("/proc", m.init, "root", name)
}

func (m *machine) write(name string, content []byte, mode fs.FileMode) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	m.must(os.WriteFile(m.path(name), content, mode))
}

func (m *machine) read(name string) string {
	m.Helper()
	content, err := os.ReadFile(m.path(name))
	m.must(err)
	return string(content)
}

func (m *machine) has(name string) bool {
	m.Helper()
	_, err := os.Lstat(m.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		m.must(err)
	}
	return err == nil
}

// boot returns once systemd has started every unit.
func (m *machine) boot() {
	m.Helper()
	// The name is abstract, since the test's directory is too long for a socket.
	address := &net.UnixAddr{Net: "unixgram", Name: fmt.Sprint("@gitsync-test-", os.Getpid())}
	notifications, err := net.ListenUnixgram(address.Net, address)
	m.must(err)
	defer notifications.Close()

	m.nspawn = exec.Command("unshare", "--mount", "sh", "-c", bootScript, "boot", debianRoot, m.dir)
	m.nspawn.Env = append(os.Environ(), "NOTIFY_SOCKET="+address.Name)
	m.nspawn.Stderr = m.Output()
	m.nspawn.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	m.must(m.nspawn.Start())

	m.must(notifications.SetDeadline(time.Now().Add(patience)))
	leader := regexp.MustCompile(`X_NSPAWN_LEADER_PID=(\d+)`)
	for heard := ""; m.init == "" || !strings.Contains(heard, "READY=1"); {
		message := make([]byte, 4096)
		n, err := notifications.Read(message)
		if err != nil {
			m.Fatalf("the machine did not boot: %v", err)
		}
		heard += string(message[:n]) + "\n"
		if match := leader.FindStringSubmatch(heard); match != nil {
			m.init = match[1]
		}
	}
}

// powerOff shuts the machine down in order, if it is on.
func (m *machine) powerOff() {
	if m.nspawn == nil {
		return
	}
	process := m.nspawn.Process
	_ = process.Signal(syscall.SIGTERM) // It may have ended already.
	// A second signal has systemd-nspawn kill the machine.
	impatience := time.AfterFunc(patience, func() { _ = process.Signal(syscall.SIGTERM) })
	defer impatience.Stop()
	if err := m.nspawn.Wait(); err != nil {
		m.Errorf("systemd-nspawn: %v", err)
	}
	m.nspawn, m.init = nil, ""
}

// try runs a command in the machine and returns what it printed.
func (m *machine) try(command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--all", "--target", m.init}, command...)...)
	cmd.Env, cmd.WaitDelay = []string{"PATH=/usr/sbin:/usr/bin", "HOME=/root"}, time.Second
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (m *machine) run(command ...string) string {
	m.Helper()
	output, err := m.try(command...)
	if err != nil {
		m.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, output)
	}
	return output
}

// invocation returns an ID that changes whenever a unit starts.
func (m *machine) invocation(unit string) string {
	m.Helper()
	return m.run("systemctl", "show", "--value", "--property=InvocationID", unit)
}

// configure adds settings to a service. They apply from its next start.
func (m *machine) configure(unit string, settings ...string) {
	m.Helper()
	dropIn := "[Service]\n" + strings.Join(settings, "\n") + "\n"
	m.write("/etc/systemd/system/"+unit+".d/test.conf", []byte(dropIn), 0o644)
	m.run("systemctl", "daemon-reload")
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}
