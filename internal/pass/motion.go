package pass

import (
	"context"
	"maps"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// findReplacing returns the pools whose machines are being replaced though neither a record nor a condition says so,
// as in a change of zone or after a revert. Only a pool with unready machines is worth a request, and one whose
// machines were all of its spec is not asked about again until it changes.
func (p *Pass) findReplacing(ctx context.Context, seen *observed.Observed) map[fleet.ID]bool {
	maps.DeleteFunc(p.merelyUnready, func(id fleet.ID, pool *fleet.Object) bool { return seen.Objects[id] != pool })
	var suspects []*fleet.Object
	for id, pool := range seen.Objects {
		if !id.IsPool() || p.merelyUnready[id] != nil || !hypershift.HasUnreadyMachines(pool.Content) {
			continue
		}
		if !seen.Records[pool.Cluster()].Follows(id.Name) && !hypershift.IsRollingOut(pool.Content) {
			suspects = append(suspects, pool)
		}
	}
	if p.merelyUnready == nil {
		p.merelyUnready = map[fleet.ID]*fleet.Object{}
	}

	var mutex sync.Mutex
	replacing := map[fleet.ID]bool{}
	Each(p.Workers, suspects, func(pool *fleet.Object) {
		machines, err := p.Server.Machines(ctx, pool)
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case err != nil: // The next pass asks again.
		case machines != nil && hypershift.ReadMachines(pool.Content, machines).Replacing:
			replacing[pool.ID] = true
		default:
			p.merelyUnready[pool.ID] = pool
		}
	})
	return replacing
}
