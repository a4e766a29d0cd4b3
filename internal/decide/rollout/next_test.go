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

func pausedAtNoon(pool tree.Map) tree.Map { return patched(pool, PausePatch(pool, noon)) }

func patched(pool, patch tree.Map) tree.Map {
	tree.Leaves(patch, nil, func(path tree.Path, value any) { pool = tree.With(pool, value, path...) })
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
		edited     = map[string]string{"ssh": "2"}
		oneOfTwo   = tree.Map{"spec": tree.Map{"replicas": int64(2)}, "status": tree.Map{"upToDateReplicas": int64(1)}}
		staleCount = tree.With(oneOfTwo, int64(2), "metadata", "generation")
		inPlace    = tree.With(updating, "InPlace", "spec", "management", "upgradeType")
		inOneWave  = tree.With(inPlace, int64(2), "spec", "management", "inPlace", "maxUnavailable")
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
		{"or after half a minute",
			writing, seen{Pool: pausing, Standing: Admitted, NeedsPause: true}, 30 * time.Second, writing, Write},
		{"an old pause is renewed",
			writing, seen{Pool: paused, Standing: Admitted, NeedsPause: true}, 5 * time.Minute, writing, Pause},
		{"what is written settles", writing, seen{Pool: paused, Standing: Written}, 0, settling, ComeBack},
		{"dropped before any write, it ends",
			writing, seen{Pool: paused, Standing: Dropped, Inputs: "from"}, 0, ended, Unpause},
		{"dropped after its writes, it settles",
			writing, seen{Pool: paused, Standing: Dropped, Inputs: "target"}, 0, settling, ComeBack},

		{"an unpaused pool rolls at once", settling, seen{Pool: old}, 0, rolling, Unpause},
		{"the pause outlasts the operator's cache",
			settling, seen{Pool: paused, CoreConfigs: edited}, 0, settling, ComeBack},
		{"which takes two seconds", settling, seen{Pool: paused, CoreConfigs: edited}, 2 * time.Second, rolling, Unpause},
		{"a stale payload keeps no unpaused pool", settling, seen{Pool: old, PayloadIsStale: true}, 0, rolling, Unpause},
		{"an unchanged core configuration keeps the pause",
			settling, seen{Pool: paused, CoreConfigs: map[string]string{"ssh": "1"}}, time.Minute, settling, ComeBack},
		{"so does one that cannot be read", settling, seen{Pool: paused}, time.Minute, settling, ComeBack},
		{"it ends once that has changed",
			settling, seen{Pool: paused, CoreConfigs: edited}, time.Minute, rolling, Unpause},
		{"a stale payload keeps it paused",
			settling, seen{Pool: paused, PayloadIsStale: true}, 4 * time.Minute, settling, Nothing},
		{"and has the pause renewed", settling, seen{Pool: paused, PayloadIsStale: true}, 5 * time.Minute, settling, Pause},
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
		{"a count for an older spec is none", rolling, seen{Pool: updating, Machines: staleCount}, time.Hour, stuck, Nothing},
		{"an InPlace pool has the timeout for each wave", rolling, seen{Pool: inPlace}, 59 * time.Minute, rolling, Nothing},
		{"and no longer", rolling, seen{Pool: inPlace}, 61 * time.Minute, stuck, Nothing},
		{"with one wave it has it once", rolling, seen{Pool: inOneWave}, 31 * time.Minute, stuck, Nothing},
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

func TestARolloutEndsOnlyOnceTheExpectedHashesHaveMoved(t *testing.T) {
	config, template := state.Rollout{ExpectConfig: true}, state.Rollout{ExpectTemplate: true}
	either, neither := state.Rollout{ExpectEither: true}, state.Rollout{}
	for _, row := range []struct {
		name             string
		record           state.Rollout
		config, template string
		want             Action
	}{
		{"the template is the old one", template, "new", "old", Nothing},
		{"the template is new", template, "old", "new", Finish},
		{"the configuration is the old one", config, "old", "new", Nothing},
		{"the configuration is new", config, "new", "old", Finish},
		{"either should move, and none has", either, "old", "old", Nothing},
		{"either should move, and the configuration has", either, "new", "old", Finish},
		{"either should move, and the template has", either, "old", "new", Finish},
		{"none has to move", neither, "old", "old", Finish},
		{"the end may be that of the rollout before", state.Rollout{Before: "other"}, "new", "new", Pause},
	} {
		record := row.record
		record.Phase, record.ConfigHash, record.TemplateHash = state.Rolling, "old", "old"
		record.Generation, record.ProgressedAt = 1, noon
		pool := tree.With(poolWith(row.config, "Ready", "True"), row.template,
			"metadata", "annotations", "hypershift.openshift.io/nodePoolPlatformMachineTemplate")
		if _, got := Next(record, Observation{Pool: pool, ProgressTimeout: time.Hour}, noon); got != row.want {
			t.Errorf("%s: got the action %d, want %d", row.name, got, row.want)
		}
	}
}

func TestWhatARolloutRemembers(t *testing.T) {
	updating := poolWith("old", "UpdatingConfig", "True")
	lagging := tree.With(poolWith("old", "ReconciliationActive", "True"), int64(2), "metadata", "generation")
	type record = state.Rollout
	var (
		isStuck        = func(r *record) bool { return r.Stuck }
		looksOver      = func(r *record) bool { return r.LooksOver }
		mayBeUnwritten = func(r *record) bool { return r.MayBeUnwritten }
		sawReplacing   = func(r *record) bool { return r.SeenReplacing }
	)
	for _, row := range []struct {
		name   string
		record record
		seen   Observation
		fact   func(*record) bool
		want   bool
	}{
		{"a stuck one stays so under the brake",
			record{Stuck: true}, Observation{Pool: patched(updating, BrakePatch(updating))}, isStuck, true},
		{"and recovers without it", record{Stuck: true}, Observation{Pool: updating}, isStuck, false},
		{"that old machines were seen", record{SeenReplacing: true}, Observation{Pool: updating, Machines: tree.Map{}}, sawReplacing, true},
		{"it looks over while the status lags", record{LooksOver: true}, Observation{Pool: lagging}, looksOver, true},
		{"and not once that says otherwise", record{LooksOver: true}, Observation{Pool: updating}, looksOver, false},
		{"a lag alone is no end", record{}, Observation{Pool: lagging}, looksOver, false},
		{"dropped at its target, it was written",
			record{Phase: state.Writing}, Observation{Standing: Dropped, Inputs: "target"}, mayBeUnwritten, false},
		{"dropped anywhere else, it may not be",
			record{Phase: state.Writing}, Observation{Standing: Dropped, Inputs: "other"}, mayBeUnwritten, true},
	} {
		row.record.From, row.record.Target, row.record.ConfigHash, row.record.ExpectConfig = "from", "target", "old", true
		row.record.ProgressedAt, row.seen.ProgressTimeout = noon, time.Hour
		if next, _ := Next(row.record, row.seen, noon); next == nil || row.fact(next) != row.want {
			t.Errorf("%s: the record is %+v", row.name, next)
		}
	}
}

func TestOnlyGitsyncsOwnPauseIsEnded(t *testing.T) {
	idle := poolWith("old", "Ready", "True")
	braked := patched(idle, BrakePatch(idle))
	const dropsTheMark = `{"metadata":{"annotations":{"gitsync.hcp/pause":null}}`
	for name, row := range map[string]struct {
		patch tree.Map
		want  string
	}{
		"there is none": {UnpausePatch(idle), ""},
		"its own":       {UnpausePatch(pausedAtNoon(idle)), dropsTheMark + `,"spec":{"pausedUntil":null}}`},
		"its own, over another": {UnpausePatch(pausedAtNoon(tree.With(idle, "true", pausedUntil...))),
			dropsTheMark + `,"spec":{"pausedUntil":"true"}}`},
		"someone has set their own": {UnpausePatch(tree.With(pausedAtNoon(idle), "true", pausedUntil...)), dropsTheMark + "}"},
		"the brake stays":           {UnpausePatch(braked), ""},
		"until it is released":      {ReleasePatch(braked), dropsTheMark + `,"spec":{"pausedUntil":null}}`},
	} {
		if (row.patch == nil) != (row.want == "") || row.patch != nil && tree.JSON(row.patch) != row.want {
			t.Errorf("%s: the patch is %s, want %s", name, tree.JSON(row.patch), row.want)
		}
	}
}

func TestADroppedRolloutWaitsOnlyForWhatItMayHaveWritten(t *testing.T) {
	for _, row := range []struct {
		before, inputs string
		waits          bool
	}{{"earlier", "earlier", false}, {"earlier", "half", true}, {"", "half", true}, {"", "", true}} {
		record := state.Rollout{
			Phase: state.Writing, From: "first", Before: row.before, Target: "last", CoreConfigs: map[string]string{"ssh": "1"},
		}
		if next, _ := Next(record, Observation{Standing: Dropped, Inputs: row.inputs}, noon); (next.CoreConfigs != nil) != row.waits {
			t.Errorf("%+v: it waits for %v", row, next.CoreConfigs)
		}
	}
}
