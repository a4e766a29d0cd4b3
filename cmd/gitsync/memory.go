package main

import (
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// tuneCollector sets how often garbage is collected, unless GOGC and GOMEMLIMIT do.
func tuneCollector(isService bool, childBytes int64) {
	// A command that exits in a second gains little from collecting garbage, so it collects less often.
	// The service is mostly idle, and keeps the fleet in memory twice (Git's and the cluster's), so it collects more.
	switch {
	case os.Getenv("GOGC") != "":
	case isService:
		go keepHeadroomSmall()
	default:
		debug.SetGCPercent(200)
	}
	// An error means that there is no limit, or no control group to ask.
	if container, err := memlimit.FromCgroup(); err == nil && os.Getenv("GOMEMLIMIT") == "" {
		own := ownShare(int64(container), childBytes)
		debug.SetMemoryLimit(own)
		slog.Debug("keeping within the container's memory", "containerMiB", container>>20, "ownMiB", own>>20)
	}
}

// keepHeadroomSmall lets garbage add half to a small heap, and no more than a fifth to a large one.
func keepHeadroomSmall() {
	const headroom = 200 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := 0; ; time.Sleep(time.Second) {
		metrics.Read(live)
		if percent := int(min(50, max(20, 100*headroom/max(1, live[0].Value.Uint64())))); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}
}

// ownShare returns how much of a container's memory this process aims to stay under. Two children may run beside it,
// and a tenth is left for what Go does not count.
func ownShare(container, child int64) int64 {
	return max(container-2*child, container/2) / 10 * 9
}
