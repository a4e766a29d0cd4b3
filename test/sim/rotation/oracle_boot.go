package rotation

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file checks promises 2 and 3, which are about the boot payload.

type bootWatch struct {
	// rollouts holds the last rollout of each pool.
	rollouts map[string]*watchedRollout
	// excused are the contents before and after an edit outside Git, which no rollout can be asked to wait for.
	excused contents
	// warm holds, by cluster, how the pods were when gitsync last restarted one.
	warm map[string]lastRestart
	// stepBegan and configuration are the serial and the server's configuration when the present delivery began.
	// What happens during it is a race that gitsync cannot see.
	stepBegan     int
	configuration string
}

type lastRestart struct {
	// tokens are those that all pods had payloads for. inputs is what they were to be built from at that time.
	tokens []int
	inputs contents
}

type watchedRollout struct {
	target
	// fresh is what the sources have had since it started. A rollout that runs is not stopped for new content.
	fresh contents
	// firstMachine is the serial after which its machines are made.
	firstMachine int
	// pausedOver holds the cluster's sources, by name, as last seen while Git paused the pool.
	pausedOver map[string]contents
}

// noteRollouts takes a new target of a pool that is not paused for the start of a rollout.
func (o *oracle) noteRollouts(c *cluster) { o.noteRolloutsExcusing(c, 0) }

func (o *oracle) noteRolloutsExcusing(c *cluster, excused contents) {
	live := o.model.sources(c.name)
	for _, name := range poolsOf[c.name] {
		asked, last := o.model.demandOn(c, name), o.rollouts[name]
		switch {
		case !asked.isValid:
		case last == nil:
			o.rollouts[name] = &watchedRollout{target: asked.target, fresh: everything}
		case asked.paused || asked.target == last.target:
			last.fresh |= live
			last.pausedOver = nil
			if tree.String(o.server.Content(nodePool, name), "spec", "pausedUntil") == "true" {
				last.pausedOver = o.sourcesByName(c)
			}
		case c.pool(name) == nil || c.pool(name).counted.ready == 0 || asked.replicas == 0:
			// A pool that has no nodes yet, or is losing them all, is written at once. That is like scaling.
			*last = watchedRollout{target: asked.target, fresh: everything}
		default:
			o.counts["rollouts"]++
			fresh := live | excused | o.renamedWhileUnpausing(c, last)
			*last = watchedRollout{target: asked.target, fresh: fresh, firstMachine: o.model.serial}
		}
	}
}

func (o *oracle) sourcesByName(c *cluster) map[string]contents {
	byName := map[string]contents{}
	for of := range credentialCount {
		name, value := o.model.source(c.name, of)
		byName[name] = value
	}
	return byName
}

// renamedWhileUnpausing excuses a documented limit: the rollout that ends Git's pause also renames a source.
func (o *oracle) renamedWhileUnpausing(c *cluster, last *watchedRollout) (earlier contents) {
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
	for _, c := range o.model.clusters {
		o.noteRolloutsExcusing(c, everything)
	}
}

func (o *oracle) sawBoot(p *pool, m *machine) {
	o.checkHolder("now", p.name, "node "+m.name(), m.holds)
	rollout := o.rollouts[p.name]
	if rollout == nil || !m.isReplacement || m.target != rollout.target {
		return
	}
	if !p.inPlace && m.serial <= rollout.firstMachine {
		return
	}
	o.counts["machines of rollouts"]++
	if stale := m.holds &^ rollout.fresh &^ o.excused &^ o.model.sources(clusterOf(p.name)); stale != 0 {
		o.fail(2, "a rollout used a stale payload", "%s of %s got %v", m.name(), p.name, stale)
	}
}

func (o *oracle) sawDeliveryBegin(c *cluster) {
	if c != nil {
		o.stepBegan, o.configuration = o.model.serial, c.serverConfiguration
	}
}

func (o *oracle) sawCrash(c *cluster) { delete(o.warm, c.name) }

// sawRestart is told of a pod that gitsync is about to delete.
func (o *oracle) sawRestart(c *cluster, going *pod) {
	o.counts["restarts of ignition-server"]++
	// Pods that a restart for other content has left are not known to be warm, and gitsync cannot see which are.
	var warm, wereWarm []int
	inputs := o.model.sources(c.name)
	if last := o.warm[c.name]; last.inputs == inputs {
		wereWarm = last.tokens
	}
	for _, p := range c.pools {
		t := c.token(tokenName(p.name, p.hash))
		if going.cached(t) == 0 {
			continue
		}
		// A token does not say which pod has built its payload, so one that is still at it can pass for the new one.
		isCold := func(other pod) bool { return other.name == ignitionServer && other.cached(t) == 0 }
		hasJustBeenBuilt := t.reason == built && t.version > o.stepBegan
		if !slices.ContainsFunc(c.pods, isCold) && !hasJustBeenBuilt {
			warm = append(warm, t.serial)
		}
		isServedByAnother := slices.ContainsFunc(c.pods, func(other pod) bool {
			return other.serial != going.serial && other.isReady() && other.cached(t) != 0
		})
		// The next delivery repairs such a token, and until then the other pod has to do.
		hasJustBroken := c.serverConfiguration != o.configuration && isServedByAnother
		if c.build(t) == 0 && !hasJustBroken && !o.healsByItself(c, p) {
			o.fail(3, "a restart leaves a payload that cannot be built", "%s goes, and had that of %s", going, t.name)
		}
		if !isServedByAnother && slices.Contains(wereWarm, t.serial) {
			o.fail(3, "a restart takes the last pod with a payload", "%s goes, and alone had that of %s", going, t.name)
		}
	}
	o.warm[c.name] = lastRestart{warm, inputs}
}

// healsByItself reports whether the controllers alone will get a pool a token that can be built.
func (o *oracle) healsByItself(c *cluster, p *pool) bool {
	trial := o.model.trial()
	trial.settle()
	c = trial.cluster(c.name)
	if p = c.pool(p.name); p == nil {
		return true
	}
	t := c.token(tokenName(p.name, p.hash))
	return t != nil && c.build(t) != 0
}
