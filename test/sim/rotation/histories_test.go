package rotation

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/test/sim"
)

// histories holds those that once broke a promise, as the simulation shrank them.
var histories = map[string]sim.History{
	"a kill follows the overwriting of a content that delivery has not seen": {
		{Do: "rotate", On: "bundle"},
		{Do: "pass"},
		{Do: "revert"},
		{Do: "toggle-store"},
		{Do: "run", With: "killed", At: 4, N: 285},
	},
	"an etcd key is taken back before the status shows that it is in use": {
		{Do: "traits", N: 13},
		{Do: "rotate-etcd-key"},
		{Do: "good-order"},
		{Do: "rotate-etcd-key"},
		{Do: "pass"},
		{Do: "operate", N: 1829},
		{Do: "revert-etcd-key"},
		{Do: "pass"},
	},
	"a controller changes a source in the middle of a delivery": {
		{Do: "traits", N: 6},
		{Do: "rotate-beside", On: "pull"},
		{Do: "toggle-store"},
		{Do: "pass"},
		{Do: "deliver", With: "busy", At: 4, On: "b", N: 1},
	},
	"a machine joins after the update in place has finished": {
		{Do: "traits", N: 2},
		{Do: "scale", On: "b-db", N: 3},
		{Do: "stall", On: "join"},
		{Do: "rename", On: "proxy", N: 23},
		{Do: "run", With: "busy", At: 1, N: 40},
		{Do: "run", N: 283},
	},
	"a token has failed for its stale hash, while a pod still serves it": {
		{Do: "traits", N: 2},
		{Do: "rotate", On: "bundle", N: 4},
		{Do: "run", With: "busy", At: 4, N: 857},
		{Do: "run"},
	},
	"the configuration changes in mid-restart, beside a paused pool": {
		{Do: "traits", N: 7},
		{Do: "pause", On: "a-web"},
		{Do: "rename", On: "bundle", N: 19},
		{Do: "run", N: 178},
		{Do: "configuration", On: "a"},
	},
	"a second restart begins while the first has a pod missing": {
		{Do: "stall", On: "deployments"},
		{Do: "rotate", On: "proxy", N: 3},
		{Do: "run", With: "answer-lost", At: 7, N: 921},
		{Do: "edit-source", On: "proxy"},
	},
	"ignition-server has a surge pod when its restart begins": {
		{Do: "rename", On: "proxy", N: 26},
		{Do: "restart-control-planes"},
		{Do: "run", N: 590},
		{Do: "revert"},
	},
	"every token expires while gitsync is away": {
		{Do: "rename", On: "proxy", N: 22},
		{Do: "run", With: "busy", At: 13, N: 597},
		{Do: "wait", N: 6},
	},
	"a proxy CA is renamed while every token has expired": {
		{Do: "stall", On: "boot"},
		{Do: "rename", On: "proxy", N: 28},
		{Do: "run", N: 73},
		{Do: "rotate-etcd-key", N: 2},
		{Do: "run", N: 398},
		{Do: "roll"},
		{Do: "run"},
		{Do: "rename", On: "proxy", N: 22},
		{Do: "wait", N: 6},
		{Do: "toggle-store"},
		{Do: "edit-source", On: "pull"},
	},
	"a pool that gitsync has paused is scaled to zero": {
		{Do: "rename", On: "bundle", N: 14},
		{Do: "rotate", On: "bundle", N: 3},
		{Do: "scale", On: "a-web"},
		{Do: "edit-source", On: "pull"},
		{Do: "run", N: 25},
		{Do: "scale", On: "a-web", N: 1},
		{Do: "run"},
	},
}

// salts is how many orders of the controllers each history is played in. Most need a race, which one order may miss.
const salts = 10

func TestHistoriesThatOnceBrokeAPromise(t *testing.T) {
	for name, history := range histories {
		t.Run(name, func(t *testing.T) {
			for salt := range salts {
				player := Player{Salt: salt}
				outcome := player.Play(history, nil)
				if outcome.Failure != nil {
					t.Errorf("with salt %d: %v\n%s", salt, outcome.Failure, explanation(player, history))
				}
				for _, detour := range []string{"a second round of remedies", "a refusal by the guard"} {
					if outcome.Counts["histories with: "+detour] > 0 {
						t.Errorf("with salt %d it came to %s\n%s", salt, detour, explanation(player, history))
					}
				}
			}
		})
	}
}

func TestARotationGoesThroughTheStages(t *testing.T) {
	history := sim.History{
		{Do: "stages", N: 1},
		{Do: "rotate", On: "pull", N: withNodeConfig},
		{Do: "stall", On: "join", N: 1},
		{Do: "run", N: 3},
		{Do: "good-order", N: 1}, // Its first remedy restarts the control planes.
	}
	for salt := range salts {
		player := Player{Salt: salt}
		outcome := player.Play(history, nil)
		if outcome.Failure != nil {
			t.Fatalf("with salt %d: %v\n%s", salt, outcome.Failure, explanation(player, history))
		}
		for _, event := range []string{
			"gate boot-payload", "gate stage", "a rollout in the later stage", "a revocation before the end",
		} {
			if outcome.Counts["histories with: "+event] == 0 {
				t.Errorf("with salt %d it never came to %q\n%s", salt, event, explanation(player, history))
			}
		}
		if outcome.Counts["restarts of ignition-server"] != 4 || outcome.Counts["rollouts"] != 3 {
			t.Errorf("with salt %d, want each pod restarted and each pool rolled once:\n%s", salt, outcome.Counts)
		}
	}
}
