package rotation

import (
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file checks promise 6: no pool of the later stage gets a change while the canary surely has yet to prove it.
// It goes by the node configuration and the instance type, which no two clusters share.

type stageWatch struct {
	// written holds what each pool of the later stage was last seen to ask for.
	written map[string]standin.Inputs
	// wasUnderWay holds those that had a rollout when the present pass began.
	wasUnderWay map[string]bool
	// admissible holds, by pool, the last commit for which the canary may have been finished, or a person let it pass.
	admissible map[string]*commit
	// canaryMovedAt is when a rollout last gave the canary a machine.
	canaryMovedAt time.Time
}

// canaryPool is the one pool that the canary always has.
const canaryPool = canary + "-web"

// hasOwnInputs reports whether a pool's inputs have the node configuration and the instance type of a commit.
func (c *commit) hasOwnInputs(pool string, inputs standin.Inputs) bool {
	file := c.pools[pool]
	return inputs.Config == c.clusters[clusterOf(pool)].nodeConfigText() &&
		(file.inPlace || strings.Contains(inputs.Template, `"`+file.instanceType()+`"`))
}

// whyCanaryLags says what surely keeps the first stage from having finished a commit, or returns "".
func (o *oracle) whyCanaryLags(git *commit) string {
	p, asked, file := o.model.Cluster(canary).Pool(canaryPool), o.model.DemandOn(canaryPool), git.pools[canaryPool]
	isOld := func(m standin.Machine) bool { return m.HasJoined() && !m.Leaving && m.Target.Inputs != asked.Inputs }
	switch {
	case !git.hasStages || p == nil || git.clusters[canary].suspended || file.paused || asked.Pause == "true":
		return ""
	case file.replicas == 0 || p.Reported.Replicas == 0:
		return "" // Its changes need no rollout.
	case !git.hasOwnInputs(canaryPool, asked.Inputs):
		return "has yet to get the change"
	case slices.ContainsFunc(p.Machines, isOld):
		return "is still rolling"
	case o.model.Now.Before(o.canaryMovedAt.Add(soak)):
		return "has not soaked"
	}
	return ""
}

func (o *oracle) sawPassBegin(over *commit) {
	record := o.records.Cluster(idOf(hostedCluster, laterCluster))
	for _, name := range poolsOf[laterCluster] {
		p := o.model.Cluster(laterCluster).Pool(name)
		isWritten := record != nil && record.Pools[name] != nil && record.Pools[name].Rollout != nil && !record.Pools[name].IsBeingWritten()
		o.wasUnderWay[name] = isWritten || p != nil && p.HasOldNodes()
	}
	o.noteCanary(over)
}

// noteCanary notes whether a pass may admit the later stage. What it admits, a later pass may write.
func (o *oracle) noteCanary(over *commit) {
	if o.whyCanaryLags(over) == "" {
		for _, name := range poolsOf[laterCluster] {
			o.admissible[name] = over
		}
	}
}

// sawOverride is told that a person lets some pools have what the last pass found for them.
func (o *oracle) sawOverride(pools []string) {
	for _, name := range pools {
		o.admissible[name] = o.lastRead()
	}
}

func (w *world) lastRead() *commit {
	return w.commits[slices.IndexFunc(w.commits, func(c *commit) bool { return c.revision() == w.git.Revision })]
}

// checkStages judges what a pass has written to the pools of the later stage.
func (o *oracle) checkStages(over *commit) {
	o.noteCanary(over)
	for _, name := range poolsOf[laterCluster] {
		p, asked, before := o.model.Cluster(laterCluster).Pool(name), o.model.DemandOn(name), o.written[name]
		if asked.Missing != "" {
			continue
		}
		o.written[name] = asked.Inputs
		isChange := before != (standin.Inputs{}) && (before.Config != asked.Config || before.Template != asked.Template)
		// A change behind Git's pause, or of a pool without nodes, rolls nothing. One in mid-rollout may be a repair.
		if !isChange || !over.hasStages || asked.Pause == "true" || asked.Replicas == 0 || p.Reported.Replicas == 0 ||
			o.wasUnderWay[name] {
			continue
		}
		o.reached["a rollout in the later stage"] = true
		if why := o.whyCanaryLags(over); why != "" && !o.admissible[name].hasOwnInputs(name, asked.Inputs) {
			o.fail(6, "a pool rolls ahead of a canary that "+why, "%s, in %s", name, over.revision())
		}
	}
}
