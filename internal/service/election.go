package service

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/gitsync-hcp/gitsync/internal/cluster/fence"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
)

// campaign leads whenever this process holds the instance's lease, and stands again whenever it loses it.
func (s *service) campaign(ctx context.Context) error {
	host, _ := os.Hostname() // It only makes the lease easier to read.
	identity := host + "_" + rand.Text()[:8]
	for connection := s.Cluster; ctx.Err() == nil; connection = nil {
		if err := s.standOnce(ctx, identity, connection); err != nil {
			return err
		}
	}
	return nil
}

// standOnce stands by until it has the lease, and then leads for one term.
func (s *service) standOnce(ctx context.Context, identity string, connection *live.Cluster) error {
	// A Lease holds whole seconds, and that is how long the others wait.
	duration := s.Lease.Truncate(time.Second)
	renewDeadline := duration * 2 / 3
	lock := &fencingLock{
		service: s, writes: fence.New(renewDeadline), timeout: renewDeadline,
		Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: s.Cluster.Records.Namespace, Name: s.Cluster.Instance},
			Client:     s.Cluster.Core.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		},
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: duration, RenewDeadline: renewDeadline, RetryPeriod: duration / 8,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(elected context.Context) { won <- elected },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("--lease: %w", err)
	}
	// The election outlives the context, so that the lease is given up only after the last write.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	var electing, standing sync.WaitGroup
	electing.Go(func() { elector.Run(election) })
	defer electing.Wait()
	defer resign()

	waiting, stopWaiting := context.WithCancel(ctx)
	standing.Go(func() { s.standBy(waiting, connection) })
	var elected context.Context
	select {
	case elected = <-won:
	case <-ctx.Done():
	}
	stopWaiting()
	standing.Wait()
	if elected == nil {
		return nil
	}

	s.Log.Info("leading", "identity", identity)
	working, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		awaitLapse(elected, lock.writes)
		stop()
		resign() // Nothing more can be written, so another replica need not wait for the work to wind down.
	}()
	s.lead(working, lock.writes)
	s.Log.Info("stopped leading")
	return nil
}

// awaitLapse returns at the renew deadline. The elector's own context ends only after it has tried to release
// the lease, by when another replica may have led for some time.
func awaitLapse(elected context.Context, writes *fence.Fence) {
	for writes.Remaining() > 0 {
		// The fence can also be shut early, or by the wall clock, which no timer follows.
		if !sleep(elected, min(writes.Remaining(), time.Second)) {
			return
		}
	}
}
