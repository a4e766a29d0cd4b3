package host_test

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/host"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestChrootRunsTheNodesOwnProgram(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root on Linux")
	}
	// The agent serves as the program because it is static, so it runs in a root with no libraries.
	binary, err := testenv.AgentBinary()
	must(t, err)
	content, err := os.ReadFile(binary)
	must(t, err)
	const program = "/usr/bin/only-on-the-node"
	files := testenv.NewNodeHost(t)
	files.Write(t, program, content)
	must(t, os.Chmod(files.Path(t, program), 0o755))

	run := host.Chroot(files.Root)
	_, err = run(t.Context(), program, "--version")
	if errors.Is(err, syscall.EPERM) {
		t.Skip("needs CAP_SYS_CHROOT")
	}
	must(t, err)
	_, err = run(t.Context(), program)
	wantError(t, err, "--node and --host-root are required")
}
