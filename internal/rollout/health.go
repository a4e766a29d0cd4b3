package rollout

import (
	"fmt"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Health is what a stage needs to know of the status of one HostedCluster or NodePool.
type Health struct {
	ailment   string
	wellSince time.Time
}

// Healths remembers the health of live objects, which are immutable. It may be nil.
type Healths map[*fleet.Object]Health

// For returns the health of the members' objects, and reads only those that h does not have.
// Reading every status anew is most of the cost of a pass in a large fleet.
func (h Healths) For(members []Member) Healths {
	next := make(Healths, len(h))
	for _, member := range members {
		for _, object := range member.Live {
			next[object] = h.of(object)
		}
	}
	return next
}

func (h Healths) of(object *fleet.Object) Health {
	if known, found := h[object]; found {
		return known
	}
	health := Health{wellSince: hypershift.WellSince(object.Content)}
	if condition, isUnwell := hypershift.Ailment(object.Content); isUnwell {
		health.ailment = fmt.Sprintf("%s is unhealthy: %.500s", object.ID, condition)
	}
	return health
}
