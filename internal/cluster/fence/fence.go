// Package fence keeps a replica from writing once it cannot be sure of its lease.
//
// A cancelled context is not enough: a process that was frozen wakes all its goroutines at once, and a writer can run
// before the one that would cancel it. A Fence reads the clock at each request instead. Once shut, it stays shut.
package fence

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// ErrShut is what a refused write fails with.
var ErrShut = errors.New("this replica cannot be sure that it holds the lease, so it writes nothing")

// Fence lets writes through for one term of leadership. A nil Fence lets all through, and the zero value none.
type Fence struct {
	validFor time.Duration

	mutex sync.Mutex
	// until is zero before the first renewal.
	until time.Time
	shut  bool
}

// New returns a Fence that each renewal of the lease opens for the given time.
func New(validFor time.Duration) *Fence {
	return &Fence{validFor: validFor}
}

// Renew notes a successful renewal. It counts from when the request was sent, since the answer may have been slow.
func (f *Fence) Renew(sentAt time.Time) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	isFirst := f.until.IsZero()
	if isFirst || f.remaining() > 0 {
		f.until = sentAt.Add(f.validFor)
	}
}

// End shuts a fence that has been opened, without waiting for its time to run out.
func (f *Fence) End() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.shut = !f.until.IsZero()
}

// Remaining returns how long the fence stays open without another renewal, or zero.
func (f *Fence) Remaining() time.Duration {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.remaining()
}

func (f *Fence) remaining() time.Duration {
	if f.shut || f.until.IsZero() {
		return 0
	}
	// The monotonic clock stops while a machine is suspended, and the wall clock can be set back, so both must agree.
	left := min(time.Until(f.until), time.Until(f.until.Round(0)))
	f.shut = left <= 0
	return max(left, 0)
}

// Check returns ErrShut for a request that may write, unless the fence is open.
func (f *Fence) Check(request *http.Request) error {
	onlyReads := request.Method == http.MethodGet || request.Method == http.MethodHead
	if f == nil || onlyReads || f.Remaining() > 0 {
		return nil
	}
	return ErrShut
}

// Wrap returns a transport that checks each request just before it is sent.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper {
	return transport{fence: f, next: next}
}

type transport struct {
	fence *Fence
	next  http.RoundTripper
}

// RoundTrip implements http.RoundTripper.
func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.fence.Check(request); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A transport must close it, and it is only memory.
		}
		return nil, err
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport below.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

type contextKey struct{}

// NewContext returns a context that carries the fence, for a client that outlives a term.
func NewContext(ctx context.Context, f *Fence) context.Context {
	return context.WithValue(ctx, contextKey{}, f)
}

// FromContext returns the context's fence, or nil.
func FromContext(ctx context.Context) *Fence {
	f, _ := ctx.Value(contextKey{}).(*Fence)
	return f
}
