package pass

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// findReplacing asks Cluster API about the pools that look as if they were rolling though no record says so, and
// returns for each whether it is. One that is not, is not asked about again until it changes.
func (p *Pass) findReplacing(ctx context.Context, seen *observed.Observed) map[fleet.ID]bool {
	maps.DeleteFunc(p.notReplacing, func(id fleet.ID, pool *fleet.Object) bool { return p.asIs(id) != pool })
	replacing := map[fleet.ID]bool{}
	var suspects []*fleet.Object
	for _, id := range slices.SortedFunc(maps.Keys(p.View.Restless), fleet.ID.Compare) {
		pool := p.asIs(id)
		record := seen.Records[pool.Cluster()]
		lostItsRecord := rollout.HasOwnPause(pool.Content) && hypershift.IsPaused(pool.Content, p.Now) &&
			!record.Follows(id.Name)
		mayBeMoving := hypershift.MayHaveOldMachines(pool.Content) || p.mayResume(pool) || p.View.LacksSource(pool)
		switch {
		case !lostItsRecord && !mayBeMoving:
		case !p.concerns(seen, pool) || record.Follows(id.Name) && record.Pools[id.Name].HoldsSlot():
		case lostItsRecord:
			replacing[id] = true // It rolls when gitsync's pause runs out.
		case p.notReplacing[id] != nil:
			replacing[id] = false
		default:
			suspects = append(suspects, pool)
		}
	}
	if p.notReplacing == nil {
		p.notReplacing = map[fleet.ID]*fleet.Object{}
	}

	var mutex sync.Mutex
	Each(p.Workers, suspects, func(pool *fleet.Object) {
		owner, err := p.Server.Machines(ctx, pool)
		mutex.Lock()
		defer mutex.Unlock()
		if err != nil {
			return // The pool's conditions have to do, and the next pass asks again.
		}
		inMotion, isSure := hypershift.IsRollingOut(pool.Content), true
		if owner != nil {
			machines := hypershift.ReadMachines(pool.Content, owner)
			inMotion, isSure = hypershift.IsInMotion(pool.Content, machines), !machines.Stale
			// A stalled pool's status may be from before a rollout that its machines have begun, or even finished.
			inMotion = inMotion || p.View.LacksSource(pool) && machines.Awaited != "" && !hypershift.NeverCameUp(pool.Content)
		}
		replacing[pool.ID] = inMotion
		if !inMotion && isSure {
			p.notReplacing[pool.ID] = pool
		}
	})
	return replacing
}

// asIs returns an object of the view with gitsync's own pause.
func (p *Pass) asIs(id fleet.ID) *fleet.Object { return cmp.Or(p.View.Paused[id], p.View.Objects[id]) }

// concerns reports whether this instance has to do with a pool or its cluster. The cache has those of others too.
func (p *Pass) concerns(seen *observed.Observed, pool *fleet.Object) bool {
	cluster := pool.Cluster()
	return seen.Records[cluster] != nil || p.Git.Objects[cluster] != nil || p.Git.Objects[pool.ID] != nil
}

// mayResume reports whether the pool rests for longer than Git says. Nothing in its status then tells whether it was
// stopped in mid-rollout.
func (p *Pass) mayResume(pool *fleet.Object) bool {
	restsUntil := func(nodePool *fleet.Object, clusters map[fleet.ID]*fleet.Object) time.Time {
		model := hypershift.Pool{NodePool: contentOf(nodePool), Cluster: contentOf(clusters[pool.Cluster()])}
		return model.RestsUntil(p.Now)
	}
	until := restsUntil(pool, p.View.Objects)
	return !until.IsZero() && restsUntil(p.Git.Objects[pool.ID], p.Git.Objects).Before(until)
}
