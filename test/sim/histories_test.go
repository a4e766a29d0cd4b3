package sim

import "testing"

// histories are played in every run. Paste here each history that the simulation prints, once its fault is mended.
var histories = map[string]History{
	"a pause that gets an end time releases a rollout": {
		{Do: "approval", N: 1},
		{Do: "pause", On: "b-web", N: 1},
		{Do: "pass"},
		{Do: "instance-type", On: "b-web", N: 1},
		{Do: "pass"},
		{Do: "pause", On: "b-web", N: 3},
		{Do: "pass"},
		{Do: "wait", N: 2},
		{Do: "operator"},
	},
	"the key is lost while a correction waits for approval": {
		{Do: "hand-instance-type", On: "a-web", N: 3},
		{Do: "operator", N: 2},
		{Do: "pass-with-drift"},
		{Do: "lose-record", On: "digest-key"},
		{Do: "new-leader"},
		{Do: "pass-with-drift"},
		{Do: "operator"},
	},
	"a hand edit comes between the plan and an in-place write": {
		{Do: "scale", On: "c-web", N: 2},
		{Do: "pass", With: "hand-instance-type", At: 1, On: "c-web", N: 3},
		{Do: "operator"},
	},
	"the AES key is renamed while etcd still uses the old one": {
		{Do: "aes-rename", N: 1},
		{Do: "pass"},
		{Do: "pass"},
	},
	"a renamed pool's successor is refused": {
		{Do: "rename-pool", On: "c-web", N: 1},
		{Do: "pass", With: "refused", At: 2},
	},
	"a write lands without its record, and is reverted": {
		{Do: "scale", On: "c-web", N: 2},
		{Do: "pass", With: "killed", At: 2},
		{Do: "revert"},
		{Do: "pass"},
	},
	"the shared pull secret is renamed beside a broken cluster": {
		{Do: "typo", On: "b"},
		{Do: "pass"},
		{Do: "pull-rename", N: 3},
		{Do: "pass"},
		{Do: "operator"},
	},
	"a suspended cluster holds back the shared pull secret": {
		{Do: "hand-suspend", On: "a"},
		{Do: "pull-content", On: "a"},
		{Do: "pass"},
	},
	"a pool turns to OnDelete in mid-rollout, and back": {
		{Do: "pull-rename", On: "b", N: 5},
		{Do: "pass"},
		{Do: "hand-delete-config"},
		{Do: "on-delete", On: "b-web"},
		{Do: "pass"},
	},
	"the inventory is lost while a rotation is in an unreadable file": {
		{Do: "unreadable", On: "pull"},
		{Do: "pull-content", On: "a"},
		{Do: "lose-record", On: "inventory"},
		{Do: "pass"},
	},
	"a shared source's rollout fails beside a paused cluster": {
		{Do: "pause", On: "a", N: 2},
		{Do: "pass"},
		{Do: "node-config", N: 1},
		{Do: "pass", With: "answer-lost", At: 1, N: 1},
	},
	"a repair outside the window takes along a pool that never started": {
		{Do: "gates", N: 14},
		{Do: "pool-release", On: "b-web", N: 1},
		{Do: "wait", N: 3},
		{Do: "pass"},
		{Do: "node-config", N: 1},
		{Do: "pass", With: "killed", At: 3, N: 1},
		{Do: "wait", N: 3},
		{Do: "wait", N: 2},
		{Do: "pass"},
	},
	"a hand edit is taken back in mid-rollout, which no condition shows": {
		{Do: "hand-instance-type", On: "a-web", N: 2},
		{Do: "operator", N: 1},
		{Do: "hand-instance-type", On: "a-web"},
		{Do: "pass-with-drift"},
	},
	"the record of a revert in mid-rollout is lost": {
		{Do: "gates", N: 8},
		{Do: "ssh-key", On: "c", N: 2},
		{Do: "pass-with-drift"},
		{Do: "ssh-key", On: "c"},
		{Do: "node-config", N: 1},
		{Do: "operator", N: 1},
		{Do: "pass"},
		{Do: "lose-record", On: "c"},
		{Do: "pass"},
	},
	"a zone is changed by hand, which no hash shows, and the cluster is paused": {
		{Do: "hand-zone", N: 2},
		{Do: "operator", N: 4},
		{Do: "hand-pause", On: "c", N: 1},
		{Do: "pass-with-drift"},
	},
	"a rollout ends just as it is reverted through a Secret": {
		{Do: "ssh-key", On: "c", N: 1},
		{Do: "pass"},
		{Do: "revert", N: 1},
		{Do: "pass", With: "operator", At: 3, N: 6},
		{Do: "pass-with-drift"},
	},
	"a hand edit is half rolled out when the pool stalls, and its record is lost": {
		{Do: "hand-instance-type", On: "a-web", N: 1},
		{Do: "scale", On: "a-web", N: 2},
		{Do: "pass"},
		{Do: "operator"},
		{Do: "pass", With: "hand-delete-config", At: 1, N: 1},
		{Do: "restore-records"},
	},
	"a rename is reverted into an unreadable file, behind an alias": {
		{Do: "gates", N: 9},
		{Do: "pull-rename", N: 3},
		{Do: "pass-with-drift"},
		{Do: "revert"},
		{Do: "unreadable", On: "pull"},
		{Do: "pass"},
	},
	"Git adopts a zone that was set by hand, behind OnDelete": {
		{Do: "gates", N: 4},
		{Do: "hand-zone", N: 1},
		{Do: "zone", N: 1},
		{Do: "on-delete", On: "c-web"},
		{Do: "pull-rename", N: 4},
		{Do: "pass"},
		{Do: "unpause", N: 1},
		{Do: "pass"},
	},
	"a hand edit is taken back between two machines": {
		{Do: "hand-instance-type", On: "b-web", N: 1},
		{Do: "operator", N: 4},
		{Do: "hand-instance-type", On: "b-web"},
		{Do: "pass-with-drift"},
	},
	"the record is lost while gitsync has the pool paused": {
		{Do: "instance-type", On: "b-web", N: 2},
		{Do: "node-config", N: 1},
		{Do: "pass", With: "killed", At: 9},
		{Do: "lose-record", On: "b"},
		{Do: "pass"},
	},
	"a new pool comes up between a rollout's admission and its write": {
		{Do: "operator-release", N: 2},
		{Do: "gates", N: 13},
		{Do: "rename-pool", On: "b-web", N: 2},
		{Do: "pass-with-drift"},
		{Do: "zone", N: 2},
		{Do: "wait", N: 3},
		{Do: "delete-pool", On: "a-web", N: 1},
		{Do: "tag", On: "b", N: 2},
		{Do: "pass", With: "killed", At: 4, N: 1},
		{Do: "operator", N: 1},
		{Do: "pass"},
	},
	"a pool has a bad clusterName": {
		{Do: "bad-cluster-name"},
		{Do: "scale", On: "b-web", N: 2},
		{Do: "pass"},
	},
}

func TestHistoriesThatOnceBrokeAPromise(t *testing.T) {
	for name, history := range histories {
		t.Run(name, func(t *testing.T) {
			if failure := (InMemory{}).Play(history, nil).Failure; failure != nil {
				t.Errorf("%v\n%s", failure, traceOf(InMemory{}, history))
			}
		})
	}
}
