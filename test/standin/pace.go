package standin

import (
	"cmp"
	"hash/fnv"
	"math/rand/v2"
	"time"
)

const defaultLag = 50 * time.Millisecond

// pace is the rhythm of one controller on one object. Each draws from a sequence of its own, so that a seed gives it
// the same lags however the others interleave.
type pace struct {
	*rand.Rand
	longest time.Duration
	next    time.Time
}

func (o *Operator) newPace(controller, object string) *pace {
	stream := fnv.New64a()
	stream.Write([]byte(controller + "/" + object))
	return &pace{Rand: rand.New(rand.NewPCG(o.Seed, stream.Sum64())), longest: cmp.Or(o.Lag, defaultLag)}
}

// due reports whether the controller takes a step now, and if so draws the lag before its next.
func (p *pace) due() bool {
	if time.Now().Before(p.next) {
		return false
	}
	p.next = time.Now().Add(time.Duration(p.Int64N(int64(p.longest))))
	return true
}

// delayed is a value that takes a while to pass through a controller. Its first content passes at once.
type delayed struct {
	started         bool
	passed, waiting string
	since           time.Time
}

// follow is told the present content, and returns the one that has got through.
func (d *delayed) follow(content string, delay time.Duration) string {
	if content != d.waiting {
		d.waiting, d.since = content, time.Now()
	}
	if !d.started || time.Since(d.since) >= delay {
		d.started, d.passed = true, content
	}
	return d.passed
}
