package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file checks promises 1 and 2 for upgrades of control planes, stages, freezes and the brake.

// orders is what the oracle knows of the people who run the fleet, and of its control planes.
type orders struct {
	// braked holds the paused clusters, and overrides what each member may be moved to at any hour.
	braked    map[string]bool
	overrides map[ref][]inputs
	// approvedReleases holds the upgrades that a person has consented to.
	approvedReleases map[ref][]string
	// upgradedAt is when gitsync began each upgrade that it may still be following.
	upgradedAt map[ref]time.Time
	// disruptedAt is when the operator last had to move each cluster because of gitsync.
	disruptedAt map[string]time.Time
	// recordsInDoubt is set once a record was lost or put back, and with it what gitsync knew of running upgrades.
	recordsInDoubt bool
}

func newOrders() orders {
	return orders{
		braked: map[string]bool{}, overrides: map[ref][]inputs{}, approvedReleases: map[ref][]string{},
		upgradedAt: map[ref]time.Time{}, disruptedAt: map[string]time.Time{},
	}
}

// doubtRecords forgets what only the records would have told gitsync.
func (o *oracle) doubtRecords() {
	o.recordsInDoubt = true
	clear(o.braked)
	clear(o.disruptedAt)
}

func (o *oracle) sawBrake(cluster string, on bool) {
	for _, name := range clusterNames {
		if cluster == "" || cluster == name {
			o.braked[name] = on
		}
	}
}

func (o *oracle) sawOverride(rollout string, shown *status.Status) {
	for _, cluster := range shown.Clusters {
		for _, waiting := range cluster.Waiting {
			if waiting.ID != rollout {
				continue
			}
			members := []ref{}
			if waiting.Upgrade != nil {
				members = append(members, ref{hostedCluster, cluster.Name})
			}
			for _, pool := range waiting.Pools {
				members = append(members, ref{nodePool, pool})
			}
			for _, member := range members {
				for _, commit := range o.listedAt[rollout] {
					o.overrides[member] = append(o.overrides[member], commit.inputsOf(member))
				}
			}
		}
	}
}

func (o *oracle) isOverridden(member ref, input int) bool {
	return slices.ContainsFunc(o.overrides[member], func(allowed inputs) bool {
		return allowed[input] == o.head().inputsOf(member)[input]
	})
}

// closedByTime says which window, freeze or stage should have held a cluster on an occasion, or returns "".
func (on occasion) closedByTime(cluster string) string {
	switch {
	case !on.commit.windowIsOpen(on.at) && !on.commit.windowIsOpen(on.at.Add(time.Minute)):
		return "outside the windows"
	case on.at.Add(time.Minute).Before(on.commit.frozenUntil):
		return "in a freeze"
	case cluster != on.commit.canary && on.canaryLags != "":
		return "ahead of a canary that " + on.canaryLags
	}
	return ""
}

// whyCanaryLags says what surely keeps the first stage from being finished, or returns "".
func (o *oracle) whyCanaryLags() string {
	git, live := o.head(), o.backend.live()
	canary := ref{hostedCluster, git.canary}
	if !git.has(canary) || live[canary] == nil || isDeleting(live[canary]) {
		return ""
	}
	plane := o.operator.clusters[canary]
	for name, l := range o.ledgers {
		if name.cluster() != git.canary || !git.has(name) || o.everEditedByHand[name] || o.recordsInDoubt {
			continue
		}
		isBehind := !l.demand.inPlace && l.demand.inputs[instanceTypeInput] != git.files[name].instanceType
		if isBehind && !l.demand.isHeld(o.clock) && git.files[name].pausedUntil+git.files[canary].pausedUntil == "" &&
			!git.files[name].onDelete && !isDeleting(live[name]) && o.operator.pools[name].reported.Generation > 0 {
			return "has yet to get the change"
		}
	}
	switch last := o.disruptedAt[git.canary]; {
	case plane.degraded:
		return "is degraded"
	case plane.installing || releaseOf(live[canary]) != git.files[canary].release && !o.recordsInDoubt:
		return "has an upgrade to finish"
	case !last.IsZero() && o.clock.Add(time.Minute).Before(last.Add(soak)):
		return "has not soaked"
	}
	return ""
}

func releaseOf(object tree.Map) string { return tree.String(object, "spec", "release", "image") }

// judgeClusterWrite checks a write of gitsync's that has changed a HostedCluster's release.
func (o *oracle) judgeClusterWrite(name ref, before tree.Map) {
	after := o.backend.live()[name]
	if before == nil || after == nil || releaseOf(before) == releaseOf(after) {
		return
	}
	o.counts["upgrades"]++
	// One that has been running for long, or is degraded, may be stuck. A change to it is then a repair.
	since, isUnderWay := o.upgradedAt[name]
	mayRepair := isUnderWay && (o.isLongAgo(since) || o.operator.clusters[name].degraded)
	closedOn := func(on occasion) string {
		switch {
		case on.commit.needsApproval && !slices.Contains(o.approvedReleases[name], releaseOf(after)):
			return "without approval"
		case mayRepair || o.isOverridden(name, releaseInput):
			return ""
		}
		return on.closedByTime(name.name)
	}
	gate, limit := closedOn(o.current), o.head().limit
	for _, earlier := range o.interrupted {
		if o.mayResume(earlier) && earlier.commit.files[name].release == releaseOf(after) && closedOn(earlier) == "" {
			gate, limit = "", max(limit, earlier.commit.limit)
		}
	}
	if o.braked[name.name] {
		gate = "under the brake"
	} else if standin.EndOfPause(tree.String(after, "spec", "pausedUntil")).After(o.clock) {
		gate = "behind a pause, whose end no gate will see"
	}
	if gate != "" {
		o.fail(1, "a write upgrades a control plane "+gate, "%s, at %s", name, o.clock.Format(time.TimeOnly))
	}
	if upgrading := o.upgrading(); len(upgrading) > limit && !isUnderWay && !o.recordsInDoubt {
		o.fail(2, "upgrades more control planes than the limit", "%v, under a limit of %d", upgrading, limit)
	}
	o.upgradedAt[name], o.disruptedAt[name.name] = o.clock, o.clock
}

// upgrading returns the clusters that have been installed, and whose spec asks for another release.
func (o *oracle) upgrading() []ref {
	live := o.backend.live()
	return slices.DeleteFunc(sorted(o.upgradedAt, hostedCluster), func(name ref) bool {
		return live[name] == nil || isDeleting(live[name]) || o.operator.clusters[name].runs(releaseOf(live[name]))
	})
}

// endUpgrades forgets the upgrades that a sync has been able to see the end of, and the clusters that are gone.
func (o *oracle) endUpgrades(syncCompleted bool) {
	for _, name := range clusterNames {
		cluster := ref{hostedCluster, name}
		live, plane := o.backend.live()[cluster], o.operator.clusters[cluster]
		hasEnded := plane.runs(releaseOf(live)) && !plane.degraded && plane.generation == tree.Int(live, "metadata", "generation")
		if live == nil || isDeleting(live) {
			delete(o.disruptedAt, name)
		}
		if live == nil || hasEnded && syncCompleted {
			delete(o.upgradedAt, cluster)
		}
	}
}

// checkBrakes checks that after a sync, nothing that gitsync started still moves in a paused cluster.
func (o *oracle) checkBrakes() {
	for _, name := range sorted(o.ledgers, nodePool) {
		l := o.ledgers[name]
		isOurs := !l.startedAt.IsZero() && o.head().has(name) && !o.everEditedByHand[name] && !o.recordsInDoubt
		if o.braked[name.cluster()] && isOurs && o.wouldMove(name, o.operator.demandOn(name)) {
			o.fail(1, "a pool rolls under the brake", "%s", name)
		}
	}
}

func hasBrake(pool tree.Map) bool {
	return strings.HasPrefix(tree.String(pool, "spec", "pausedUntil"), "2200-")
}

// judgePoolWrite checks a write of gitsync's that has taken the brake off a pool.
func (o *oracle) judgePoolWrite(name ref, before tree.Map) {
	if !hasBrake(before) || hasBrake(o.backend.live()[name]) || !o.wouldMove(name, o.operator.demandOn(name)) {
		return
	}
	o.counts["pools resumed"]++
	moving := slices.DeleteFunc(sorted(o.ledgers, nodePool), func(other ref) bool {
		return o.ledgers[other].startedAt.IsZero() || !o.wouldMove(other, o.operator.demandOn(other))
	})
	switch {
	case o.recordsInDoubt || o.everEditedByHand[name]:
	case o.braked[name.cluster()]:
		o.fail(1, "releases a pool under the brake", "%s", name)
	case len(moving) > o.head().limit:
		o.fail(2, "resumes more pools than the limit", "%v, under a limit of %d", moving, o.head().limit)
	}
}
