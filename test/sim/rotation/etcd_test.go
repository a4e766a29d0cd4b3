package rotation

import (
	"math/rand/v2"
	"testing"

	"github.com/gitsync-hcp/gitsync/test/sim"
)

// drawKeyRaces changes only the key of etcd, and gives the controllers few turns, so that commits overtake them.
func drawKeyRaces(seed, steps int) sim.History {
	dice := rand.New(rand.NewPCG(uint64(seed), 0))
	history := sim.History{{Do: "traits", N: 8 + dice.IntN(8)}, {Do: "rotate-etcd-key"}, {Do: "good-order"}}
	if seed%4 == 0 {
		history[0].N -= 8
	}
	commits := []string{"rotate-etcd-key", "revert-etcd-key", "revert-etcd-key", "drop-backup-keys", "add-cluster"}
	for len(history) < steps {
		history = append(history, sim.Step{Do: commits[dice.IntN(len(commits))], N: dice.IntN(newKeys)}, sim.Step{Do: "pass"})
		for range dice.IntN(4) {
			history = append(history, []sim.Step{
				{Do: "operate", N: 4*dice.IntN(seeds) + 1}, {Do: "operate", N: 4*dice.IntN(seeds) + 1},
				{Do: "deliver"}, {Do: "pass"},
			}[dice.IntN(4)])
		}
	}
	return history
}

func TestNoRaceLosesTheKeyOfEtcd(t *testing.T) {
	campaign := sim.Campaign{
		Player: Player{}, Draw: drawKeyRaces, Progress: t.Logf,
		Seed: *seedFlag, Histories: *historiesFlag, Steps: *stepsFlag, Workers: *workersFlag,
	}
	_, findings := campaign.Run()
	for _, found := range findings {
		short := campaign.Shrink(found, 0)
		t.Errorf("%d histories, first that of seed %d: %v\n%v\n%s", found.Histories, found.Seed,
			Player{}.Play(short, nil).Failure, short, explanation(Player{}, short))
	}
}
