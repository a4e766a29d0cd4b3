package rotation

import (
	"math/rand/v2"

	"github.com/gitsync-hcp/gitsync/test/sim"
)

// kind is a kind of step.
type kind struct {
	name string
	// weight is how often it is drawn, against the others.
	weight int
	// on lists the values of Step.On, and variants counts those of Step.N.
	on       []string
	variants int
	take     func(*world, sim.Step)
}

// seeds is the number of variants of a step whose N seeds the order of the controllers.
const seeds = 1000

var (
	clusterNames = []string{"a", "b"}
	poolNames    = []string{"a-web", "a-web", "b-web", "b-db", "b-db", sparePool}
	fileNames    = []string{"a", "b", "b-web", "pull", "bundle", "proxy"}
)

// kinds lists every kind of step.
var kinds = []kind{
	{"traits", 0, nil, traits, (*world).chooseTraits},

	{"run", 90, nil, seeds, (*world).run},
	{"pass", 26, nil, 1, (*world).pass},
	{"pass-with-drift", 10, nil, 1, (*world).passWithDrift},
	{"deliver", 20, []string{"", "a", "b"}, 4, (*world).deliverTo},
	{"new-leader", 3, nil, 1, (*world).changeLeader},
	{"approve", 8, nil, 1, (*world).approve},

	{"operate", 30, nil, seeds, (*world).operate},
	{"stall", 24, controllerNames, 3, (*world).stall},
	{"resume", 14, nil, 1, (*world).resume},
	{"wait", 16, nil, len(waits), (*world).wait},
	{"cut-off", 3, clusterNames, 1, (*world).cutOff},
	{"crash", 6, clusterNames, 4, (*world).crash},
	{"restart-control-planes", 5, nil, 1, (*world).restartControlPlanes},
	{"delete-machine", 7, poolNames, 2, (*world).deleteMachine},
	{"replace-karpenter-nodes", 4, nil, 2, (*world).replaceKarpenterNodes},
	{"edit-source", 3, credentialNames, 1, (*world).editSource},

	{"rotate", 20, credentialNames, sideEffects, pushing(rotate)},
	{"rename", 14, credentialNames, renames * sideEffects, pushing(rename)},
	{"revert", 8, nil, 1, pushing(revert)},
	{"roll", 12, nil, 1, pushing(rollEveryPool)},
	{"node-config", 4, clusterNames, 1, changeNodeConfig},
	{"instance-type", 5, poolNames, 1, changeInstanceType},
	{"configuration", 5, clusterNames, 1, changeConfiguration},
	{"scale", 9, poolNames, 4, scale},
	{"pause", 6, poolNames, 1, pause},
	{"unpause", 6, nil, 1, pushing(unpause)},
	{"approval", 4, nil, 2, pushing(setApproval)},
	{"stages", 3, nil, 3, pushing(setStages)},
	{"suspend", 3, clusterNames, 1, toggleSuspension},
	{"break", 3, fileNames, 2, pushing(breakFile)},
	{"mend", 5, nil, 1, pushing(mend)},
	{"spare-pool", 4, nil, 1, pushing(toggleSparePool)},
	{"add-cluster", 1, nil, 1, pushing(addCluster)},
	{"karpenter", 2, clusterNames, 1, enableKarpenter},

	{"good-order", 6, nil, seeds, (*world).bringToGoodOrder},

	{"rotate-beside", 6, credentialNames, 1, pushing(rotateBeside)},
	{"share", 5, credentialNames, 1, pushing(share)},
	{"share-and-rotate", 6, credentialNames, sideEffects, pushing(shareAndRotate)},
	{"rotate-etcd-key", 12, nil, newKeys, pushing(rotateEtcdKey)},
	{"revert-etcd-key", 5, nil, 1, pushing(revertEtcdKey)},
	{"drop-backup-keys", 5, nil, 1, pushing(dropBackupKeys)},
	{"toggle-store", 14, nil, 1, pushing(toggleStore)},
}

// interruptions are the values of Step.With, for the steps in which gitsync runs.
var (
	interruptions = []string{"", "", "", "", "", "", busy, busy, busy, sim.Refused, sim.AnswerLost, sim.Killed}
	interruptible = map[string]bool{"run": true, "pass": true, "pass-with-drift": true, "deliver": true}
)

// Draw returns the history of a seed. It begins by choosing the traits of HyperShift, and for one in six sets stages.
func Draw(seed, steps int) sim.History {
	dice := rand.New(rand.NewPCG(uint64(seed), 0))
	// Each history leaves out some of the rarer kinds, so that the others meet more often and go undisturbed.
	var weighted []kind
	for _, k := range kinds {
		if k.weight >= 12 || dice.IntN(3) > 0 {
			for range k.weight {
				weighted = append(weighted, k)
			}
		}
	}
	history := sim.History{{Do: "traits", N: dice.IntN(kinds[0].variants)}}
	if dice.IntN(6) == 0 {
		history = append(history, sim.Step{Do: "stages", N: 1})
	}
	for len(history) < steps {
		k := weighted[dice.IntN(len(weighted))]
		step := sim.Step{Do: k.name, N: dice.IntN(k.variants)}
		if len(k.on) > 0 {
			step.On = k.on[dice.IntN(len(k.on))]
		}
		if interruptible[k.name] {
			step.With = interruptions[dice.IntN(len(interruptions))]
		}
		if step.With != "" {
			step.At = 1 + dice.IntN(1+dice.IntN(14))
		}
		history = append(history, step)
	}
	return history
}
