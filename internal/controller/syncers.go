package controller

import (
	"context"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/controller/pass"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// syncerWorkers is high because a hosted cluster that does not answer costs only the time until its deadline.
const syncerWorkers = 256

// syncerFinder asks hosted clusters whether the pull secret syncer runs in them. It waits for a silent cluster once.
// From then on it asks that one in the background, and a later pass gets the answer.
type syncerFinder struct {
	find func(context.Context, fleet.ID) observed.Presence

	mutex sync.Mutex
	// silent holds the clusters that gave no answer last time, and whether each is being asked again now.
	silent map[fleet.ID]bool
}

func (f *syncerFinder) ask(ctx context.Context, clusters []fleet.ID) map[fleet.ID]observed.Presence {
	answers := map[fleet.ID]observed.Presence{}
	var awaited, retried []fleet.ID
	f.mutex.Lock()
	for _, cluster := range clusters {
		answers[cluster] = observed.NoAnswer
		if isBeingAsked, isSilent := f.silent[cluster]; !isSilent {
			awaited = append(awaited, cluster)
		} else if !isBeingAsked {
			retried, f.silent[cluster] = append(retried, cluster), true
		}
	}
	f.mutex.Unlock()

	go pass.Each(syncerWorkers, retried, func(cluster fleet.ID) { f.askOne(ctx, cluster) })
	pass.Each(syncerWorkers, awaited, func(cluster fleet.ID) {
		presence := f.askOne(ctx, cluster)
		f.mutex.Lock()
		defer f.mutex.Unlock()
		answers[cluster] = presence
	})
	return answers
}

func (f *syncerFinder) askOne(ctx context.Context, cluster fleet.ID) observed.Presence {
	presence := f.find(ctx, cluster)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if presence == observed.NoAnswer {
		f.silent[cluster] = false
	} else {
		delete(f.silent, cluster)
	}
	return presence
}
