package worker

import (
	"context"
	"runtime/metrics"
	"time"
)

// memoryCheckInterval is short enough that a child gains only some megabytes between two checks.
const memoryCheckInterval = 5 * time.Millisecond

// watchMemory calls exceeded if used passes the limit before the context ends.
// Polling works on Linux and macOS alike. A limit on the address space would not, since Go reserves far more than
// it uses, and a container cannot give a child a control group of its own.
func watchMemory(ctx context.Context, used func() int64, limit int64, exceeded func()) {
	ticker := time.NewTicker(memoryCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if used() > limit && ctx.Err() == nil {
			exceeded()
			return
		}
	}
}

// ownMemory returns what the Go runtime of this process holds from the system.
func ownMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
