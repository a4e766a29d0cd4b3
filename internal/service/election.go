package service

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// campaign leads whenever this process holds the instance's lease, and stands again whenever it loses it.
func (s *service) campaign(ctx context.Context) error {
	host, _ := os.Hostname() // It only makes the lease easier to read.
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: s.Cluster.Records.Namespace, Name: s.Cluster.Instance},
		Client:     s.Cluster.Core.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()[:8]},
	}
	for ctx.Err() == nil {
		terms := make(chan context.Context, 1)
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: lock, LeaseDuration: s.Lease, RenewDeadline: s.Lease * 2 / 3, RetryPeriod: s.Lease / 8,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(term context.Context) { terms <- term },
				OnStoppedLeading: func() {},
				OnNewLeader:      func(identity string) { s.update(func() { s.standingBy = identity != lock.Identity() }) },
			},
		})
		if err != nil {
			return fmt.Errorf("--lease: %w", err)
		}
		// The election outlives the context, so that the lease is given up only after the last write.
		election, resign := context.WithCancel(context.WithoutCancel(ctx))
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			elector.Run(election)
		}()
		select {
		case term := <-terms:
			s.Log.Info("leading", "identity", lock.Identity())
			working, stop := context.WithCancel(term)
			unhook := context.AfterFunc(ctx, stop)
			s.lead(working)
			unhook()
			stop()
			s.Log.Info("stopped leading")
		case <-ctx.Done():
		}
		resign()
		<-ended
	}
	return nil
}
