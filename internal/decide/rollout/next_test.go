package rollout

import (
	"errors"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// poolWith returns a pool of two nodes that has completed a configuration, and has one condition.
func poolWith(hash, condition, status string) tree.Map {
	return tree.Map{
		"metadata": tree.Map{
			"generation":  int64(1),
			"annotations": tree.Map{"hypershift.openshift.io/nodePoolCurrentConfigVersion": hash},
		},
		"spec": tree.Map{"replicas": int64(2)},
		"status": tree.Map{"replicas": int64(2), "conditions": []any{tree.Map{
			"type": condition, "status": status, "observedGeneration": int64(1),
			"lastTransitionTime": noon.Format(time.RFC3339),
		}}},
	}
}

func pausedAtNoon(pool tree.Map) tree.Map {
	tree.Leaves(PausePatch(pool, noon), nil, func(path tree.Path, value any) { pool = tree.With(pool, value, path...) })
	return pool
}

func TestNext(t *testing.T) {
	const ended, stuck = state.Phase("ended"), state.Phase("stuck")
	const writing, settling, rolling = state.Writing, state.Settling, state.Rolling
	type seen = Observation
	var (
		old, done = poolWith("old", "Ready", "True"), poolWith("new", "Ready", "True")
		updating  = poolWith("old", "UpdatingConfig", "True")
		invalid   = poolWith("old", "ValidMachineConfig", "False")
		pausing   = pausedAtNoon(old)
		paused    = pausedAtNoon(poolWith("old", "ReconciliationActive", "False"))
		lookedAt  = tree.With(tree.With(old, int64(2), "metadata", "generation"),
			[]any{tree.Map{"type": "UpdatingConfig", "status": "False", "observedGeneration": int64(2)}}, "status", "conditions")
		edited   = map[string]string{"ssh": "2"}
		oneOfTwo = tree.Map{"spec": tree.Map{"replicas": int64(2)}, "status": tree.Map{"upToDateReplicas": int64(1)}}
	)
	for _, row := range []struct {
		name   string
		phase  state.Phase
		seen   Observation
		after  time.Duration
		want   state.Phase
		action Action
	}{
		{"what was not judged stays", writing, seen{Pool: old}, 0, writing, Nothing},
		{"a single write needs no pause", writing, seen{Pool: old, Standing: Admitted}, 0, writing, Write},
		{"several writes need one", writing, seen{Pool: old, Standing: Admitted, NeedsPause: true}, 0, writing, Pause},
		{"the operator gets time to see it",
			writing, seen{Pool: pausing, Standing: Admitted, NeedsPause: true}, 0, writing, ComeBack},
		{"writes follow once it has",
			writing, seen{Pool: paused, Standing: Admitted, NeedsPause: true}, 0, writing, Write},
		{"an old pause is renewed",
			writing, seen{Pool: paused, Standing: Admitted, NeedsPause: true}, 6 * time.Minute, writing, Pause},
		{"what is written settles", writing, seen{Pool: paused, Standing: Written}, 0, settling, ComeBack},
		{"dropped before any write, it ends",
			writing, seen{Pool: paused, Standing: Dropped, Inputs: "from"}, 0, ended, Unpause},
		{"dropped after its writes, it settles",
			writing, seen{Pool: paused, Standing: Dropped, Inputs: "target"}, 0, settling, ComeBack},

		{"an unpaused pool rolls at once", settling, seen{Pool: old}, 0, rolling, Unpause},
		{"the pause outlasts the operator's cache",
			settling, seen{Pool: paused, CoreConfigs: edited}, 0, settling, ComeBack},
		{"and waits for the core configuration", settling, seen{Pool: paused}, time.Minute, settling, ComeBack},
		{"it ends once that has changed",
			settling, seen{Pool: paused, CoreConfigs: edited}, time.Minute, rolling, Unpause},
		{"a stale payload keeps it paused",
			settling, seen{Pool: paused, PayloadIsStale: true}, 4 * time.Minute, settling, Nothing},
		{"and has the pause renewed", settling, seen{Pool: paused, PayloadIsStale: true}, 6 * time.Minute, settling, Pause},
		{"until it counts as stuck", settling, seen{Pool: paused, PayloadIsStale: true}, time.Hour, stuck, Pause},
		{"or after a few minutes", settling, seen{Pool: paused}, 4 * time.Minute, rolling, Unpause},

		{"new nodes finish it", rolling, seen{Pool: done}, 0, ended, Finish},
		{"the status from before does not", rolling, seen{Pool: old}, 4 * time.Minute, rolling, Nothing},
		{"a silent operator is made to report", rolling, seen{Pool: old}, 6 * time.Minute, settling, Pause},
		{"one that has looked and rolls nothing frees the slot", rolling, seen{Pool: lookedAt}, 6 * time.Minute, ended, GiveUp},
		{"nor do machines that cannot be read",
			rolling, seen{Pool: done, MachinesErr: errors.New("no")}, 0, rolling, Nothing},
		{"nor machines that lag", rolling, seen{Pool: done, Machines: oneOfTwo}, 0, rolling, Nothing},
		{"a deleted pool ends it unfinished", rolling, seen{}, 0, ended, Nothing},
		{"without progress it is stuck", rolling, seen{Pool: updating}, time.Hour, stuck, Nothing},
		{"a new machine is progress", rolling, seen{Pool: updating, Machines: oneOfTwo}, time.Hour, rolling, Nothing},
		{"a paused pool is not stuck",
			rolling, seen{Pool: tree.With(updating, "true", pausedUntil...)}, time.Hour, rolling, Nothing},
		{"a brief failure is forgiven", rolling, seen{Pool: invalid}, time.Minute, rolling, Nothing},
		{"a lasting one is not", rolling, seen{Pool: invalid}, 3 * time.Minute, stuck, Nothing},
	} {
		t.Run(string(row.phase)+": "+row.name, func(t *testing.T) {
			row.seen.ProgressTimeout = 30 * time.Minute
			next, action := Next(state.Rollout{
				Phase: row.phase, Gated: true, From: "from", Target: "target", StartedAt: noon, ProgressedAt: noon,
				Nodes:      2,
				ConfigHash: "old", ExpectConfig: true, Certain: true, CoreConfigs: map[string]string{"ssh": "1"},
				CoreChanges: 1, Generation: 1,
			}, row.seen, noon.Add(row.after))
			got := ended
			if next != nil && next.Stuck {
				got = stuck
			} else if next != nil {
				got = next.Phase
			}
			if got != row.want || action != row.action {
				t.Errorf("got %s with action %d, want %s with action %d", got, action, row.want, row.action)
			}
		})
	}
}
