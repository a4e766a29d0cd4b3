package rollout

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func restartOf(cluster string) Candidate {
	next := candidate(0)
	next.ControlPlanes = []Plane{{Cluster: fleet.ID{Name: cluster}, Restart: &state.Restart{To: "new"}}}
	return next
}

// TestWhichGatesEachCostPasses is the table of docs/gates.md.
func TestWhichGatesEachCostPasses(t *testing.T) {
	with := func(edit func(*Candidate)) Candidate {
		next := candidate(0)
		edit(&next)
		return next
	}
	costs := map[string]Candidate{
		"rollout": candidate(1), "upgrade": upgradeOf("a"), "restart": restartOf("a"),
		"removal":  with(func(c *Candidate) { c.Removals = []Removal{{Cluster: fleet.ID{Name: "a"}}} }),
		"deletion": with(func(c *Candidate) { c.Deletes = fleet.ID{Name: "a"} }),
	}
	const every, unexemptable = "rollout upgrade restart removal deletion", "rollout upgrade deletion"
	for _, row := range []struct {
		when                 When
		close                func(*Candidate, *Fleet)
		holds, despiteExempt string
	}{
		{Approval, func(c *Candidate, _ *Fleet) { c.Policy.Approval = "required" }, every, unexemptable},
		{Approval, func(c *Candidate, _ *Fleet) { c.Cause = Drift }, "rollout upgrade", "rollout upgrade"},
		{Approval, func(c *Candidate, _ *Fleet) { c.OverwritesHandEdit = true }, "rollout upgrade", "rollout upgrade"},
		{Paused, func(_ *Candidate, all *Fleet) { all.Brakes.Fleet = &state.Brake{} }, every, every},
		{Stage, func(c *Candidate, _ *Fleet) { c.Stages, c.Unproven = []string{"rest"}, "it was taken back" }, every, unexemptable},
		{Halted, func(_ *Candidate, all *Fleet) { all.Halt = "stuck" }, "rollout upgrade restart", "rollout upgrade"},
		{Freeze, func(c *Candidate, _ *Fleet) {
			c.Policy.Freezes = []fleet.Freeze{{From: "2000-01-01", Until: "2100-01-01"}}
		}, every, unexemptable},
		{Window, func(c *Candidate, _ *Fleet) {
			c.Policy.Windows = []fleet.Window{{Schedule: "0 2 * * *", Duration: metav1.Duration{Duration: time.Hour}}}
		}, every, unexemptable},
		{Slot, func(_ *Candidate, all *Fleet) { all.SlotsTaken, all.Upgrading = 9, 9 }, "rollout upgrade restart", "rollout upgrade restart"},
	} {
		for name, next := range costs {
			for _, exempt := range [][]string{nil, {fleet.ExemptRestart, fleet.ExemptRemoval}} {
				all, held, want := Fleet{Now: noon}, row.holds, Now
				if next.Policy.Exempt = exempt; exempt != nil {
					held = row.despiteExempt
				}
				if strings.Contains(held, name) {
					want = row.when
				}
				closed := next
				row.close(&closed, &all)
				if got := Admit([]Candidate{closed}, all)[0].When; got != want {
					t.Errorf("a %s at the gate %s, with %v exempt, waits for %q, want %q", name, row.when, exempt, got, want)
				}
			}
		}
	}
}

func TestWhoPassesAnyway(t *testing.T) {
	running := &state.Upgrade{Phase: state.Rolling, OnlyRestarts: true, Restart: &state.Restart{From: "new", To: "bad"}}
	stuck := &state.Upgrade{Phase: state.Rolling, OnlyRestarts: true, Restart: &state.Restart{}, Stuck: true}
	writing := &state.Upgrade{Phase: state.Writing, StartedAt: noon, Restart: &state.Restart{To: "new"}}
	goesBack := Pool{Target: "old", Running: &state.Rollout{Phase: state.Rolling, Gated: true, From: "old"}}
	for name, row := range map[string]struct {
		edit func(*Candidate)
		want When
	}{
		"a restart":                        {func(*Candidate) {}, Stage},
		"the revert of a running one":      {func(c *Candidate) { c.ControlPlanes[0].Running = running }, Now},
		"not with a removal":               {func(c *Candidate) { c.ControlPlanes[0].Running, c.Removals = running, []Removal{{}} }, Stage},
		"the repair of a stuck one":        {func(c *Candidate) { c.ControlPlanes[0].Running = stuck }, Now},
		"which an upgrade is not":          {func(c *Candidate) { c.ControlPlanes[0].Running, c.ControlPlanes[0].To.Release = stuck, "new" }, Stage},
		"nor a removal with it":            {func(c *Candidate) { c.ControlPlanes[0].Running, c.Removals = stuck, []Removal{{}} }, Stage},
		"one that was cut short":           {func(c *Candidate) { c.ControlPlanes[0].Running = writing }, Now},
		"but no other":                     {func(c *Candidate) { c.ControlPlanes[0].Running, c.ControlPlanes[0].Restart.To = writing, "other" }, Stage},
		"nor with a removal":               {func(c *Candidate) { c.ControlPlanes[0].Running, c.Removals = writing, []Removal{{}} }, Stage},
		"the correction of drift":          {func(c *Candidate) { c.Cause = Drift }, Now},
		"unless the canary took it back":   {func(c *Candidate) { c.Cause, c.Unproven = Drift, "why" }, Stage},
		"another cost's exemption":         {func(c *Candidate) { c.Policy.Exempt = []string{fleet.ExemptRemoval} }, Stage},
		"a pool that a revert takes along": {func(c *Candidate) { c.ControlPlanes, c.Pools = nil, []Pool{goesBack, {FollowsRevert: true}} }, Now},
		"and one that it does not":         {func(c *Candidate) { c.ControlPlanes, c.Pools = nil, []Pool{goesBack, {}} }, Stage},
		"a paused pool's removal":          {func(c *Candidate) { c.Removals = []Removal{{Paused: true}} }, Paused},
		"an exempt one that is replaced": {func(c *Candidate) {
			c.ControlPlanes, c.Removals, c.Policy.Exempt = nil, []Removal{{Successors: []string{"green"}}}, []string{fleet.ExemptRemoval}
		}, Replacement},
		"unless it is to go now":                {func(c *Candidate) { c.Removals, c.Overridden = []Removal{{Successors: []string{"green"}}}, true }, Now},
		"emptying a stuck pool passes no stage": {func(c *Candidate) { c.Removals, c.ReachesStuckPool = []Removal{{}}, true }, Stage},
		"a stranger's pool":                     {func(c *Candidate) { c.RollsStranger = true }, Approval},
	} {
		next := restartOf("a")
		next.Stages = []string{"rest"}
		row.edit(&next)
		all := Fleet{Now: noon, Turns: map[string]Turn{"rest": {Awaited: "the canary"}}}
		if got := Admit([]Candidate{next}, all)[0].When; got != row.want {
			t.Errorf("%s waits for %q, want %q", name, got, row.want)
		}
	}
}

func TestARestartIsFollowedUntilTheControlPlaneIsWell(t *testing.T) {
	available := conditionSince(time.Hour, "Available", "True", "")
	calm, degraded := conditionSince(time.Hour, "Degraded", "False", ""), conditionSince(0, "Degraded", "True", "")
	const finished, going, stuck = "finished", "going", "stuck"
	for name, row := range map[string]struct {
		began      time.Duration
		conditions []any
		want       string
	}{
		"nothing shows yet":              {time.Minute, []any{available, calm}, going},
		"nothing has shown in time":      {overrideCatchUp, []any{available, calm}, finished},
		"it has come back":               {time.Minute, []any{available, conditionSince(0, "Degraded", "False", "")}, finished},
		"it is degraded":                 {5 * time.Minute, []any{available, degraded}, going},
		"and stays so":                   {ailmentGrace, []any{available, degraded}, stuck},
		"its health is unknown":          {ailmentGrace, []any{conditionSince(0, "Available", "Unknown", ""), calm}, going},
		"and stays unknown":              {time.Hour, []any{calm}, stuck},
		"it breaks an identity provider": {ailmentGrace, []any{available, conditionSince(time.Minute, hypershift.IdentityProviders, "False", "")}, stuck},
		"one was broken before":          {ailmentGrace, []any{available, conditionSince(time.Hour, hypershift.IdentityProviders, "False", "")}, finished},
		"which hides nothing else": {ailmentGrace, []any{
			available, conditionSince(time.Hour, hypershift.IdentityProviders, "False", ""), conditionSince(0, "ClusterVersionFailing", "True", ""),
		}, stuck},
		"no operator has ever run it": {0, nil, finished},
	} {
		cluster, at := hostedCluster("4.19.9", "Completed", row.conditions...), noon.Add(-row.began)
		plane := hypershift.ControlPlaneOf(cluster)
		next, isFinished := NextUpgrade(state.Upgrade{
			Phase: state.Rolling, OnlyRestarts: true, Restart: &state.Restart{}, Step: state.Step{From: plane, To: plane}, StartedAt: at, ProgressedAt: at,
		}, UpgradeObservation{Hosted: hypershift.Hosted{Cluster: cluster}, ProgressTimeout: time.Hour}, noon)
		got := finished
		if !isFinished {
			got = map[bool]string{true: stuck, false: going}[next.Stuck]
		}
		if got != row.want || !isFinished && (next.Trouble != "") != next.Stuck {
			t.Errorf("%s: it is %s with %+v, want %s, and no halt unless it is stuck", name, got, next, row.want)
		}
	}
}

func TestARestartCountsAsWrittenOnlyOnceTheSettingsHaveChanged(t *testing.T) {
	cluster := hostedCluster("4.19.9", "Completed")
	plane := hypershift.ControlPlaneOf(cluster)
	record := state.Upgrade{Phase: state.Writing, OnlyRestarts: true, Restart: &state.Restart{Before: "old"}, Step: state.Step{From: plane, To: plane}}
	for _, row := range []struct {
		settings string
		dropped  bool
		want     state.Phase
	}{{"old", false, state.Writing}, {"new", false, state.Rolling}, {"new", true, state.Rolling}, {"old", true, ""}} {
		next, _ := NextUpgrade(record, UpgradeObservation{Hosted: hypershift.Hosted{Cluster: cluster}, Settings: row.settings, Dropped: row.dropped}, noon)
		if got := cmp.Or(next, &state.Upgrade{}).Phase; got != row.want {
			t.Errorf("%+v: the phase is %q", row, got)
		}
	}
}

func TestAPoolIsStoppedOnlyOnceItsMachinesArePaused(t *testing.T) {
	braked := BrakePatch(tree.Map{})
	invalid := tree.With(braked, []any{conditionSince(0, "ValidMachineConfig", "False", "")}, "status", "conditions")
	paused := tree.With(nil, "true", "metadata", "annotations", hypershift.MachinesPauseAnnotation)
	for name, row := range map[string]struct {
		seen           Observation
		stopped, stuck bool
		says           string
	}{
		"they are":                {Observation{Pool: braked, Machines: paused}, true, false, "is stopped"},
		"not yet":                 {Observation{Pool: braked, Machines: tree.Map{}}, false, false, "not passed the pause on"},
		"there are none":          {Observation{Pool: braked}, false, false, "no machines"},
		"they cannot be read":     {Observation{Pool: braked, MachinesErr: errors.New("forbidden")}, false, false, "forbidden"},
		"the pool is invalid":     {Observation{Pool: invalid, Machines: tree.Map{}}, false, true, "kubectl annotate"},
		"and paused all the same": {Observation{Pool: invalid, Machines: paused}, true, false, "is stopped"},
	} {
		next, _ := Next(state.Rollout{Phase: state.Rolling, Gated: true}, row.seen, noon)
		if next.Stopped != row.stopped || next.Stuck != row.stuck || !strings.Contains(next.Message, row.says) {
			t.Errorf("%s: %+v", name, next)
		}
	}
}

func TestAStageNeedsWordOfItsClustersHealth(t *testing.T) {
	available := conditionSince(time.Hour, "Available", "True", "")
	well := hostedCluster("4.19.9", "Completed", available)
	pool := func(status tree.Map) tree.Map {
		return tree.Map{"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool", "spec": tree.Map{"replicas": int64(1)}, "status": status}
	}
	const deleted = "2027-01-01T00:00:00Z"
	for name, row := range map[string]struct {
		live     []tree.Map
		handsOff bool
		awaited  string
	}{
		"it is well": {live: []tree.Map{well, pool(tree.Map{"conditions": []any{conditionSince(0, "Ready", "True", "")}})}},
		"its pool is still shrinking": {
			live: []tree.Map{well, pool(tree.Map{"replicas": int64(3), "conditions": []any{conditionSince(0, "Ready", "True", "")}})}, awaited: "more nodes",
		},
		"it is gone":                {awaited: "does not exist"},
		"it is going":               {live: []tree.Map{tree.With(well, deleted, "metadata", "deletionTimestamp")}, awaited: "being deleted"},
		"its pool is going":         {live: []tree.Map{well, tree.With(pool(nil), deleted, "metadata", "deletionTimestamp")}, awaited: "to finish"},
		"it is marked hands-off":    {live: []tree.Map{well}, handsOff: true, awaited: "hands-off"},
		"it has no conditions":      {live: []tree.Map{hostedCluster("4.19.9", "Completed")}, awaited: "never reported"},
		"they are of an older spec": {live: []tree.Map{tree.With(well, int64(2), "metadata", "generation")}, awaited: "present spec"},
		"its pool has none":         {live: []tree.Map{well, pool(nil)}, awaited: "never reported"},
	} {
		member := Member{Stage: "canary", IsHandsOff: row.handsOff}
		for _, object := range row.live {
			member.Live = append(member.Live, fleet.NewObject(object))
		}
		for _, skip := range []*state.Skip{nil, {}} {
			member.Record = &state.Cluster{Skip: skip}
			_, turns := Stages(Progress{Policy: fleet.RolloutPolicy{Stages: []fleet.Stage{{Name: "canary"}}}, Members: []Member{member}})
			got, waits := turns[fleet.LastStage].Awaited, row.awaited != "" && skip == nil
			if (got != "") != waits || waits && !strings.Contains(got, row.awaited) {
				t.Errorf("%s, with the skip %v: the rest awaits %q, want %q", name, skip, got, row.awaited)
			}
		}
	}
}

func TestASoakHasToPassByBothClocks(t *testing.T) {
	live := fleet.NewObject(hostedCluster("4.19.9", "Completed", conditionSince(time.Hour, "Available", "True", "")))
	soaked := noon.Add(time.Hour)
	for _, row := range []struct {
		now, steady time.Time
		waits       bool
	}{{soaked, soaked, false}, {soaked, noon, true}, {noon, soaked, true}} {
		_, turns := Stages(Progress{
			Policy:  fleet.RolloutPolicy{Stages: []fleet.Stage{{Name: "canary", Soak: metav1.Duration{Duration: time.Hour}}}},
			Members: []Member{{Stage: "canary", Live: []*fleet.Object{live}, Record: &state.Cluster{Trials: state.Trials{{Outcome: state.Soaking, RunsSince: noon}}}}},
			Now:     row.now, Steady: row.steady,
		})
		if waits := turns[fleet.LastStage].Awaited != ""; waits != row.waits {
			t.Errorf("%+v: the rest waits: %t", row, waits)
		}
	}
}

func TestWhatGivesUpItsSlot(t *testing.T) {
	skip := &state.Skip{}
	for name, row := range map[string]struct{ got, want bool }{
		"a rolling pool":                {TakesPoolSlot(&state.Rollout{Gated: true}, skip), true},
		"a stopped one":                 {TakesPoolSlot(&state.Rollout{Gated: true, Braked: true}, nil), true},
		"one that waits for Git's spec": {TakesPoolSlot(&state.Rollout{Gated: true, Stopped: true, Behind: "why"}, nil), false},
		"but not before it has stopped": {TakesPoolSlot(&state.Rollout{Gated: true, Braked: true, Behind: "why"}, nil), true},
		"a stuck one":                   {TakesPoolSlot(&state.Rollout{Gated: true, Stuck: true}, nil), true},
		"that is skipped":               {TakesPoolSlot(&state.Rollout{Gated: true, Stuck: true}, skip), false},
		"a skipped control plane":       {TakesPlaneSlot(&state.Cluster{Upgrade: &state.Upgrade{}, Skip: skip}, hypershift.Hosted{}), true},
		"one in trouble":                {TakesPlaneSlot(&state.Cluster{Upgrade: &state.Upgrade{Trouble: "why"}}, hypershift.Hosted{}), true},
		"one that is both":              {TakesPlaneSlot(&state.Cluster{Upgrade: &state.Upgrade{Trouble: "why"}, Skip: skip}, hypershift.Hosted{}), false},
	} {
		if row.got != row.want {
			t.Errorf("%s takes a slot: %t", name, row.got)
		}
	}
}
