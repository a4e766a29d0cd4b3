package rotation

import (
	"flag"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/test/sim"
)

const quickRun = 150

var (
	historiesFlag = flag.Int("histories", quickRun, "how many histories to play")
	seedFlag      = flag.Int("seed", 1, "the seed of the first history")
	stepsFlag     = flag.Int("steps", 30, "how many steps each history has")
	workersFlag   = flag.Int("workers", runtime.GOMAXPROCS(0), "how many cores to keep busy")
	explainFlag   = flag.Bool("explain", false, "show every write and holder of a history that fails")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1600) // Little of what a history allocates outlives it.
	os.Exit(m.Run())
}

func explanation(player Player, history sim.History) string {
	if !*explainFlag {
		return ""
	}
	return sim.Explain(player, history)
}

func TestNoHistoryLeavesAHolderWithRevokedContent(t *testing.T) {
	campaign := sim.Campaign{
		Player: Player{}, Draw: Draw, Progress: t.Logf,
		Seed: *seedFlag, Histories: *historiesFlag, Steps: *stepsFlag, Workers: *workersFlag,
	}
	began := time.Now()
	counts, findings := campaign.Run()
	t.Logf("played in %s:\n%s", time.Since(began).Round(time.Millisecond), counts)
	for _, found := range findings {
		short := campaign.Shrink(found, 0)
		t.Errorf("%d histories, first that of seed %d: %v\n%v\n%s", found.Histories, found.Seed,
			Player{}.Play(short, nil).Failure, short, explanation(Player{}, short))
	}
	if campaign.Histories < quickRun {
		return
	}
	// A simulation that reaches nothing proves nothing.
	wanted := []string{"revocations", "machines of rollouts", "restarts of ignition-server"}
	for _, k := range kinds {
		wanted = append(wanted, "step "+k.name)
	}
	for _, fault := range []string{sim.Refused, sim.AnswerLost, sim.Killed} {
		wanted = append(wanted, "interruption "+fault)
	}
	for _, event := range []string{
		"a revocation before the end", "a second revocation of one credential", "gate boot-payload", "gate approval",
		"held by source", "held by control-plane copy", "held by control-plane pods", "held by hosted cluster's copy",
		"held by boot payload", "held by running nodes", "held by nodes of no pool", "held by another source",
		"a revocation of an etcd key", "the deletion of an etcd key", "two keys in an etcd that tracks none",
		"a revocation of what a controller made", "gate stage", "a rollout in the later stage",
	} {
		wanted = append(wanted, "histories with: "+event)
	}
	for _, name := range wanted {
		if counts[name] == 0 {
			t.Errorf("no history reached %q", name)
		}
	}
}

func TestAHistoryAlwaysGivesTheSameResult(t *testing.T) {
	for seed := 1; seed <= 10; seed++ {
		first, second := Player{}.Play(Draw(seed, 30), nil), Player{}.Play(Draw(seed, 30), nil)
		if !reflect.DeepEqual(first, second) {
			t.Errorf("seed %d gave\n%v\nand then\n%v", seed, first, second)
		}
	}
}
