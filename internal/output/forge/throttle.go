package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// defaultPause is what GitHub asks for when its answer names no time.
	defaultPause = time.Minute
	// No forge counts over more than an hour, so a longer pause is a mistake.
	longestPause = time.Hour
)

// throttle delays all of a client's requests while the forge wants none.
type throttle struct {
	mu     sync.Mutex
	resume time.Time
	// backoff is the last pause that the forge left for us to choose.
	backoff time.Duration
}

// wait returns once a request may be sent. It fails at once if that is past the deadline.
func (t *throttle) wait(ctx context.Context) error {
	for {
		t.mu.Lock()
		resume := t.resume
		t.mu.Unlock()
		if !time.Now().Before(resume) {
			return nil
		}
		if deadline, ok := ctx.Deadline(); ok && deadline.Before(resume) {
			return rateLimitedUntil(resume)
		}
		if err := sleep(ctx, time.Until(resume)); err != nil {
			return err
		}
	}
}

// observe learns from an answer, and reports whether the request was turned away for its rate.
func (t *throttle) observe(code int, header http.Header, body []byte) (resume time.Time, throttled bool) {
	pause, named := namedPause(header)
	// GitHub uses 403 both for throttling and for a missing permission.
	forbiddenForRate := code == http.StatusForbidden &&
		(named || strings.Contains(strings.ToLower(errorMessage(body)), "rate limit"))
	throttled = code == http.StatusTooManyRequests || forbiddenForRate

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case named:
		pause = min(max(pause, time.Second), longestPause)
	case throttled:
		t.backoff = min(max(2*t.backoff, defaultPause), longestPause)
		pause = t.backoff
	default:
		t.backoff = 0
	}
	if until := time.Now().Add(pause); until.After(t.resume) {
		t.resume = until
	}
	return t.resume, throttled
}

// namedPause returns how long the headers say to wait. The answer that uses up the quota says
// so too, although it succeeds.
func namedPause(header http.Header) (time.Duration, bool) {
	// Times are measured on the server's clock, which ours may not match.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return at.Sub(now), true
	}
	// GitHub's names have the X; GitLab's do not.
	quota := func(name string) string { return cmp.Or(header.Get("X-"+name), header.Get(name)) }
	reset, err := strconv.ParseInt(quota("RateLimit-Reset"), 10, 64)
	if err == nil && quota("RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0).Sub(now), true
	}
	return 0, false
}

func rateLimitedUntil(resume time.Time) error {
	return fmt.Errorf("%w until %s; try again then, poll less often, or use a token that nothing else uses",
		ErrRateLimited, resume.UTC().Format(time.RFC3339))
}
