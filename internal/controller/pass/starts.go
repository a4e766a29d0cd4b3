package pass

import (
	"cmp"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// starts is all that a pass starts in one cluster.
type starts struct {
	pools   []work.RollingPool
	upgrade *state.Upgrade
	// reverts is set if something of it takes a running change back, and advances if something disrupts otherwise.
	reverts, advances bool
}

func (s starts) with(next work.Rollout, cluster fleet.ID) starts {
	disrupts := false
	for _, pool := range next.Pools {
		if pool.Cluster == cluster {
			s.pools, disrupts = append(s.pools, pool), disrupts || pool.Follow.Gated
		}
	}
	if upgrade, upgrades := next.Upgrades[cluster]; upgrades {
		s.upgrade, disrupts = &upgrade, true
	}
	s.reverts, s.advances = s.reverts || next.Reverts, s.advances || disrupts && !next.Reverts
	return s
}

// takeSlots enters in a cluster's record what is about to be written.
func (s starts) takeSlots(record *state.Cluster, now time.Time) {
	for _, pool := range s.pools {
		record.Pool(pool.ID.Name).Rollout = &pool.Follow
	}
	record.Upgrade = cmp.Or(s.upgrade, record.Upgrade)
	if s.reverts {
		record.RevertedAt = now
	} else if s.advances {
		record.RevertedAt = time.Time{}
	}
}
