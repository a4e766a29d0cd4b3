package agent_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var footprintNodes = flag.Int("nodes", 2, "how many agents TestFootprint runs")

func TestFootprint(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	binary, err := testenv.AgentBinary()
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(binary, "--version").Output(); string(out) != "gitsync-agent test\n" {
		t.Errorf("--version printed %q: %v", out, err)
	}
	c := newCluster(t, *footprintNodes)
	c.opts.BatchSize = 10
	// About as many certificates as a public trust store has.
	for range 150 {
		c.pool.Payload.TrustBundle = append(c.pool.Payload.TrustBundle, testenv.NewCA(t)...)
	}
	for range 3 {
		c.pool.Payload.TrustBundle = append(c.pool.Payload.TrustBundle, testenv.NewCA(t)...)
		start := time.Now()
		c.converge()
		t.Logf("one more CA on %d nodes: %v", len(c.agents), time.Since(start).Round(time.Millisecond))
	}

	peakKiB := 0
	for _, agent := range c.agents {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.PID))
		c.must(err)
		kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		c.must(err)
		peakKiB = max(peakKiB, kib)
	}
	info, err := os.Stat(binary)
	c.must(err)
	t.Logf("binary %.1f MB, peak resident %.1f MiB", float64(info.Size())/1e6, float64(peakKiB)/1024)
	if info.Size() > 40e6 || peakKiB > 40<<10 {
		t.Error("want under 40 MB and 40 MiB")
	}
}
