// Package service is gitsync run: it polls Git, makes passes, corrects drift on schedule, propagates changes,
// previews pull requests, and serves the status page and the metrics.
//
// Only the leader writes. Git, the cluster, the hosted clusters and the forge each have goroutines of their own,
// so that one being slow or away delays none of the others.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/preview"
	"github.com/gitsync-hcp/gitsync/internal/propagate"
	"github.com/gitsync-hcp/gitsync/internal/status"
	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// Options configures the service.
type Options struct {
	Cluster    *live.Cluster
	Repository *source.Repository
	Ref        string
	Interval   time.Duration
	CRDs       []*fleet.CRD
	// Listen is the address of the status page, or empty for none.
	Listen string
	// Lease is how long a leader that stops answering keeps the lead. Zero switches the election off.
	Lease time.Duration
	// Previewer, if set, previews pull requests and posts commit statuses.
	Previewer     *preview.Previewer
	WebhookSecret []byte
	Version       string
	Log           *slog.Logger
}

type service struct {
	Options
	applier    *apply.Cluster
	propagator *propagate.Propagator
	metrics    *metrics

	// Each signal wakes one loop.
	pollNow, passNow, previewNow, reportNow signal

	mutex sync.Mutex
	// standingBy is set once another replica has been seen to lead.
	leading, standingBy bool
	// snapshot is the newest that could be read, and noticedAt when the poll that found it began.
	snapshot  *fleet.Snapshot
	noticedAt time.Time
	// unreadable is the newest commit if it cannot be read, and sourceErr why; with no commit, Git is away.
	unreadable string
	sourceErr  error
	passErr    error
	passed     bool
	driftAt    time.Time
	recent     []recentPlan
	deliveries deliveryQueue
}

// signal is a wake-up that never blocks its sender, and that is not lost while its receiver is busy.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when the signal is raised or the time is up, and false if the context ends first.
func (s signal) wait(ctx context.Context, atMost time.Duration) bool {
	timer := time.NewTimer(atMost)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backoff doubles a delay with each failure in a row, up to a limit.
func backoff(base time.Duration, failures int, limit time.Duration) time.Duration {
	return max(base, min(base<<min(failures, 12), limit))
}

// Run serves until the context ends. It returns an error only if it cannot start or go on at all.
func Run(ctx context.Context, options Options) error {
	s := &service{
		Options: options,
		pollNow: newSignal(), passNow: newSignal(), previewNow: newSignal(), reportNow: newSignal(),
	}
	s.propagator = propagate.New(s.Cluster, s.Log)
	s.applier = apply.Attach(s.Cluster, s.propagator, apply.Options{CRDs: s.CRDs, Logger: s.Log})
	s.metrics = newMetrics(s)
	s.Cluster.Objects.OnChange(func(id fleet.ID) { s.enqueue(s.propagator.Concerned(id)...) })
	s.Cluster.Records.OnChange(func(id fleet.ID, approved bool) {
		s.enqueue(id)
		if approved {
			s.passNow.raise()
		}
		s.reportNow.raise()
	})

	if s.Listen != "" {
		listener, err := net.Listen("tcp", s.Listen)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		server := &http.Server{
			Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute,
		}
		defer server.Close()
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				s.Log.Error("the status page stopped", "error", err)
			}
		}()
		s.Log.Info("serving", "url", "http://"+listener.Addr().String())
	}
	// This also makes the namespace, which the lease needs.
	if _, err := s.Cluster.Records.Key(ctx, true); err != nil {
		return err
	}
	if s.Lease == 0 {
		s.lead(ctx)
		return nil
	}
	return s.campaign(ctx)
}

// lead does the work until the context ends.
func (s *service) lead(ctx context.Context) {
	// A snapshot from an earlier term may be older than what another leader has applied since.
	s.update(func() { s.leading, s.snapshot, s.passed, s.deliveries = true, nil, false, newDeliveryQueue() })
	defer s.update(func() { s.leading = false })

	// These two only read Git and talk to the forge, and a hung fetch must not hold up a shutdown.
	go s.poll(ctx)
	if s.Previewer != nil {
		go s.previewPullRequests(ctx)
	}
	var writers sync.WaitGroup
	writers.Go(func() { s.makePasses(ctx) })
	writers.Go(func() { s.deliver(ctx) })
	if s.Previewer != nil {
		writers.Go(func() { s.reportCommits(ctx) })
	}
	writers.Wait()
}

func (s *service) update(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
}

func (s *service) current() *fleet.Snapshot {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.snapshot
}

func (s *service) status() *status.Status {
	return status.Read(s.Cluster.Instance, s.Cluster.Records)
}
