package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

// limited runs a command where /proc describes a control group with a memory limit. It is a stand-in: the kernel
// enforces nothing. Its arguments are the limit and the command.
const limited = `set -e
limit=$1; shift
mount -t tmpfs tmpfs /proc
mkdir /proc/self /proc/group
ln -s "$1" /proc/self/exe
echo 0::/ >/proc/self/cgroup
echo '1 0 0:1 / /proc/group rw - cgroup2 cgroup2 rw' >/proc/self/mountinfo
echo "$limit" >/proc/group/memory.max
exec "$@"`

func TestTheProcessKeepsWithinItsContainersMemory(t *testing.T) {
	if exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("left out: this test needs to be root")
	}
	w := newWorld(t, "a")
	w.Commit("start")
	for _, c := range []struct{ name, limit, variable, want string }{
		{"room for two children is left", "2147483648", "", "ownMiB=1382"},
		{"the children get half at most", "536870912", "", "ownMiB=230"},
		{"larger children", "4294967296", "GITSYNC_WORKER_MEMORY=1024", "ownMiB=1843"},
		{"no limit", "max", "", ""},
		{"GOMEMLIMIT wins", "2147483648", "GOMEMLIMIT=1GiB", ""},
	} {
		command := exec.Command("unshare", "--mount", "sh", "-c", limited, "sh", c.limit,
			binary, "render", "--repo", w.Dir, "--log-level", "debug")
		command.Env = append([]string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, strings.Fields(c.variable)...)
		out, err := command.CombinedOutput()
		if err != nil || !strings.Contains(string(out), c.want) || strings.Contains(string(out), "ownMiB") != (c.want != "") {
			t.Errorf("%s: want %q; got %v:\n%.600s", c.name, c.want, err, out)
		}
	}
}
