package rotation

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file checks promises 2 and 3, which are about the boot payload.

type bootWatch struct {
	// rollouts holds the last rollout of each pool.
	rollouts map[string]*watchedRollout
	// excused are the contents before and after an edit outside Git, which no rollout can be asked to wait for.
	excused contents
	// warm holds, by cluster, how the pods were when gitsync last restarted one.
	warm map[string]lastRestart
	// stepBegan and configuration are the count of writes and the server's configuration when the present delivery began.
	// What happens during it is a race that gitsync cannot see.
	stepBegan     int
	configuration string
}

type lastRestart struct {
	// tokens are those that all pods had payloads for. inputs is what they were to be built from at that time.
	tokens []string
	inputs contents
}

type watchedRollout struct {
	target standin.Inputs
	// fresh is what the sources have had since it started. A rollout that runs is not stopped for new content.
	fresh contents
	// firstMachine is the serial after which its machines are made.
	firstMachine int
	// pausedOver holds the cluster's sources, by name, as last seen while Git paused the pool.
	pausedOver map[string]contents
}

// noteRollouts takes a new target of a pool that is not paused for the start of a rollout.
func (o *oracle) noteRollouts(c *standin.Cluster) { o.noteRolloutsExcusing(c, 0) }

func (o *oracle) noteRolloutsExcusing(c *standin.Cluster, excused contents) {
	live := o.model.sources(c.Name)
	for _, name := range poolsOf[c.Name] {
		asked, last := o.model.DemandOn(name), o.rollouts[name]
		switch {
		case asked.Missing != "":
		case last == nil:
			o.rollouts[name] = &watchedRollout{target: asked.Inputs, fresh: everything}
		case standin.EndOfPause(asked.Pause).After(o.model.Now) || asked.Inputs == last.target:
			last.fresh |= live
			last.pausedOver = nil
			if asked.Pause == "true" {
				last.pausedOver = o.sourcesByName(c)
			}
		case c.Pool(name) == nil || c.Pool(name).Counted.Ready == 0 || asked.Replicas == 0:
			// A pool that has no nodes yet, or is losing them all, is written at once. That is like scaling.
			*last = watchedRollout{target: asked.Inputs, fresh: everything}
		default:
			o.counts["rollouts"]++
			fresh := live | excused | o.renamedWhileUnpausing(c, last)
			*last = watchedRollout{target: asked.Inputs, fresh: fresh, firstMachine: o.model.Serial()}
		}
	}
}

func (o *oracle) sourcesByName(c *standin.Cluster) map[string]contents {
	byName := map[string]contents{}
	for of := range credentialCount {
		name, value := o.model.source(c.Name, of)
		byName[name] = value
	}
	return byName
}

// renamedWhileUnpausing excuses a documented limit: the rollout that ends Git's pause also renames a source.
func (o *oracle) renamedWhileUnpausing(c *standin.Cluster, last *watchedRollout) (earlier contents) {
	present := o.sourcesByName(c)
	for name, value := range last.pausedOver {
		if _, stays := present[name]; !stays {
			o.reached["a rename that ends a pause"] = true
			earlier |= value
		}
	}
	return earlier
}

// sawTimePass excuses the rollouts that start because gitsync was away for longer than its own pause lasts.
func (o *oracle) sawTimePass() {
	for _, c := range o.model.Clusters {
		o.noteRolloutsExcusing(c, everything)
	}
}

func (o *oracle) sawBoot(p *standin.Pool, m *standin.Machine) {
	holds := valuesIn(m.Holds)
	o.checkHolder("now", p.Name, "node "+m.Name, holds)
	rollout := o.rollouts[p.Name]
	if rollout == nil || !m.IsReplacement || m.Target.Inputs != rollout.target {
		return
	}
	if !p.InPlace && m.Serial <= rollout.firstMachine {
		return
	}
	o.counts["machines of rollouts"]++
	if p.Name == canaryPool && rollout.fresh != everything {
		o.canaryMovedAt = o.model.Now
	}
	if stale := holds &^ rollout.fresh &^ o.excused &^ o.model.sources(clusterOf(p.Name)); stale != 0 {
		o.fail(2, "a rollout used a stale payload", "%s got %v", m.Name, stale)
	}
}

func (o *oracle) sawDeliveryBegin(c *standin.Cluster) {
	if c != nil {
		o.stepBegan, o.configuration = o.server.ControlPlanes().Writes(), c.ServerConfiguration
	}
}

func (o *oracle) sawCrash(c *standin.Cluster) { delete(o.warm, c.Name) }

// sawRestart is told of a pod that gitsync is about to delete.
func (o *oracle) sawRestart(c *standin.Cluster, going *standin.Pod) {
	o.counts["restarts of ignition-server"]++
	// Pods that a restart for other content has left are not known to be warm, and gitsync cannot see which are.
	var warm, wereWarm []string
	inputs := o.model.sources(c.Name)
	if last := o.warm[c.Name]; last.inputs == inputs {
		wereWarm = last.tokens
	}
	for _, p := range c.Pools {
		t := o.model.TokenOf(c, p)
		has := func(pod standin.Pod) bool { return pod.Cached(t) != standin.Content{} }
		if !has(*going) {
			continue
		}
		// A token does not say which pod has built its payload, so one that is still at it can pass for the new one.
		isCold := func(other standin.Pod) bool { return other.IsIgnitionServer() && !has(other) }
		hasJustBeenBuilt := t.IsBuilt() && number(resourceVersion(t)) > o.stepBegan
		if !slices.ContainsFunc(c.Pods, isCold) && !hasJustBeenBuilt {
			warm = append(warm, t.UID())
		}
		isServedByAnother := slices.ContainsFunc(c.Pods, func(other standin.Pod) bool {
			return other.Name != going.Name && other.IsReady() && has(other)
		})
		// The next delivery repairs such a token, and until then the other pod has to do.
		hasJustBroken := c.ServerConfiguration != o.configuration && isServedByAnother
		if !o.model.canBuildFor(c, p) && !hasJustBroken && !o.healsByItself(c, p) {
			o.fail(3, "a restart leaves a payload that cannot be built", "%s goes, and had that of %s", going.Name, t.Name())
		}
		if !isServedByAnother && slices.Contains(wereWarm, t.UID()) {
			o.fail(3, "a restart takes the last pod with a payload", "%s goes, and alone had that of %s", going.Name, t.Name())
		}
	}
	o.warm[c.Name] = lastRestart{warm, inputs}
}

func (h *hyperShift) canBuildFor(c *standin.Cluster, p *standin.Pool) bool {
	return h.Build(c, h.TokenOf(c, p)) != standin.Content{}
}

// healsByItself reports whether the controllers alone will get a pool a token that can be built.
func (o *oracle) healsByItself(c *standin.Cluster, p *standin.Pool) bool {
	trial := o.model.trial()
	trial.Settle(trial.Step)
	c = trial.Cluster(c.Name)
	p = c.Pool(p.Name)
	return p == nil || trial.canBuildFor(c, p)
}
