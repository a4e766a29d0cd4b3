package apply

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/client-go/util/retry"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// pauseFor is how long a pause lasts if gitsync never comes back. It must stay far below the two hours
// after which HyperShift retires a paused pool's boot token.
const pauseFor = 10 * time.Minute

// pause is the value of state.PauseAnnotation.
type pause struct {
	Until time.Time `json:"until"`
	// Previous is the spec.pausedUntil to put back.
	Previous any `json:"previous,omitempty"`
}

// ownPause returns gitsync's pause of a pool. ours is false if there is none, or someone has set their own since.
func ownPause(pool tree.Map) (p pause, ours bool) {
	err := json.Unmarshal([]byte(tree.String(pool, "metadata", "annotations", state.PauseAnnotation)), &p)
	return p, err == nil && tree.String(pool, "spec", "pausedUntil") == p.Until.Format(time.RFC3339)
}

// hideOwnPauses shows the planner each pool as if gitsync had not paused it.
func hideOwnPauses(view *pass.View) {
	for cluster, record := range view.Records {
		for name, pool := range record.Pools {
			if pool.Rollout == nil {
				continue
			}
			id := fleet.NewID(hypershift.NodePool, cluster.Namespace, name)
			if object := view.Objects[id]; object != nil {
				if p, ours := ownPause(object.Content); ours {
					view.Objects[id] = fleet.NewObject(tree.With(object.Content, p.Previous, "spec", "pausedUntil"))
				}
			}
		}
	}
}

// pause pauses a pool unless gitsync has lately. It returns how long ago the pause was set.
func (r *run) pause(ctx context.Context, id fleet.ID) (time.Duration, error) {
	pool := r.live.Objects.Content(id)
	p, ours := ownPause(pool)
	if age := pauseFor - p.Until.Sub(r.now); ours && age < pauseFor/2 {
		return age, nil
	}
	if p.Until = r.now.Add(pauseFor); !ours {
		p.Previous = tree.Get(pool, "spec", "pausedUntil")
	}
	return 0, r.live.Objects.Patch(ctx, id, tree.Map{
		"metadata": tree.Map{"annotations": tree.Map{state.PauseAnnotation: tree.JSON(p)}},
		"spec":     tree.Map{"pausedUntil": p.Until.Format(time.RFC3339)},
	})
}

// unpause ends gitsync's pause of a pool, and leaves anyone else's alone.
func (r *run) unpause(ctx context.Context, id fleet.ID) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if tree.Get(r.live.Objects.Content(id), "metadata", "annotations", state.PauseAnnotation) == nil {
			return nil
		}
		if err := r.live.Objects.Refresh(ctx, id); err != nil {
			return err
		}
		pool := r.live.Objects.Content(id)
		patch := tree.Map{"metadata": tree.Map{
			"resourceVersion": tree.Get(pool, "metadata", "resourceVersion"), "annotations": tree.Map{state.PauseAnnotation: nil},
		}}
		if p, ours := ownPause(pool); ours {
			patch["spec"] = tree.Map{"pausedUntil": p.Previous}
		}
		return r.live.Objects.Patch(ctx, id, patch)
	})
}
