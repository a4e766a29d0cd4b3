package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/gitsync-hcp/gitsync/internal/cluster/fence"
)

// fencingLock is the lease of one election. It holds the fence open for as long as renewals succeed,
// and tells the service what it sees. The elector makes one call at a time.
type fencingLock struct {
	resourcelock.Interface
	service *service
	writes  *fence.Fence
	timeout time.Duration
	// holder is who had the lease when it was last read or written.
	holder string
}

// Get implements resourcelock.Interface.
func (l *fencingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.sawHolder(record.HolderIdentity)
	} else {
		l.sawError(err)
	}
	return record, raw, err
}

// Create implements resourcelock.Interface.
func (l *fencingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	cluster := l.service.Cluster
	return l.write(ctx, record, func(ctx context.Context) error {
		create := func() error { return l.Interface.Create(ctx, record) }
		return cluster.InNamespace(ctx, cluster.Records.Namespace, create)
	})
}

// Update implements resourcelock.Interface.
func (l *fencingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if releases := record.HolderIdentity == ""; releases {
		l.writes.End()
		// The elector releases a lease that it remembers holding, even if it has just read that another has it.
		if l.holder != l.Identity() {
			return nil
		}
	}
	return l.write(ctx, record, func(ctx context.Context) error { return l.Interface.Update(ctx, record) })
}

func (l *fencingLock) write(
	ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	sentAt := time.Now()
	if err := send(ctx); err != nil {
		l.sawError(err)
		return err
	}
	l.sawHolder(record.HolderIdentity)
	if record.HolderIdentity == l.Identity() {
		l.writes.Renew(sentAt)
	}
	return nil
}

func (l *fencingLock) sawHolder(holder string) {
	l.holder = holder
	if holder != l.Identity() {
		l.writes.End()
	}
	s := l.service
	s.update(func() { s.anotherLeads, s.leaseErr = holder != "" && holder != l.Identity(), nil })
}

func (l *fencingLock) sawError(err error) {
	lostRace := apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	if lostRace || errors.Is(err, context.Canceled) {
		return
	}
	s := l.service
	s.update(func() { s.anotherLeads, s.leaseErr = false, fmt.Errorf("the lease: %w", s.Cluster.Explain(err)) })
}
