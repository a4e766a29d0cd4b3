//go:build linux

package systemd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// patience bounds each wait. It is long because other tests keep the processors busy.
const patience = 2 * time.Minute

var (
	// obstacle says why the tests cannot run here, if they cannot.
	obstacle   string
	debianRoot string
	server     *testenv.APIServer
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	script := filepath.Join(testenv.Top(), "hack", "node-root.sh")
	if output, err := exec.Command(script, "--check").CombinedOutput(); err != nil {
		obstacle = "the tests under systemd " + strings.TrimSpace(string(output))
		if os.Getenv("GITSYNC_TEST_SYSTEMD") == "required" {
			return fmt.Errorf("%s: %w", obstacle, err)
		}
		m.Run()
		return nil
	}

	build := exec.Command(script)
	build.Stderr = os.Stderr
	output, err := build.Output()
	if err != nil {
		return fmt.Errorf("building the Debian root: %w", err)
	}
	debianRoot = strings.TrimSpace(string(output))

	// Two machines would share their control groups, so runs from different checkouts take turns.
	turn, err := os.Open(debianRoot)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := syscall.Flock(int(turn.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}

	if server, err = testenv.StartAPIServer(); err != nil {
		return err
	}
	m.Run()
	return server.Stop()
}
