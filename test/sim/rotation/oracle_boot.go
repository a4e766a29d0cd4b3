package rotation

import "slices"

// This file checks promises 2 and 3, which are about the boot payload.

type bootWatch struct {
	// rollouts holds the last rollout of each pool.
	rollouts map[string]*watchedRollout
	// excused are the contents before and after an edit outside Git, which no rollout can be asked to wait for.
	excused contents
	// warm holds, by cluster, the tokens that all its pods had payloads for when gitsync last restarted one.
	warm map[string][]int
}

type watchedRollout struct {
	target
	// fresh is what the sources have had since it started. A rollout that runs is not stopped for new content.
	fresh contents
	// firstMachine is the serial after which its machines are made.
	firstMachine int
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
		default:
			o.counts["rollouts"]++
			*last = watchedRollout{target: asked.target, fresh: live | excused, firstMachine: o.model.serial}
		}
	}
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

func (o *oracle) sawCrash(c *cluster) { delete(o.warm, c.name) }

// sawRestart is told of a pod that gitsync is about to delete.
func (o *oracle) sawRestart(c *cluster, going *pod) {
	o.counts["restarts of ignition-server"]++
	var warm []int
	for _, p := range c.pools {
		t := c.token(tokenName(p.name, p.hash))
		if going.cached(t) == 0 {
			continue
		}
		warm = append(warm, t.serial)
		if c.build(t) == 0 && !o.healsByItself(c, p) {
			o.fail(3, "a restart leaves a payload that cannot be built", "%s goes, and had that of %s", going, t.name)
		}
		isServedByAnother := slices.ContainsFunc(c.pods, func(other pod) bool {
			return other.serial != going.serial && other.isReady() && other.cached(t) != 0
		})
		if !isServedByAnother && slices.Contains(o.warm[c.name], t.serial) {
			o.fail(3, "a restart takes the last pod with a payload", "%s goes, and alone had that of %s", going, t.name)
		}
	}
	o.warm[c.name] = warm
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
