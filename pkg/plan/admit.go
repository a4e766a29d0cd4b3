package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/schedule"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// admissionLasts is how long a rollout that has written nothing yet may go ahead without passing the gates again.
const admissionLasts = 10 * time.Minute

// admit decides which rollouts may start now, and what each of the others waits for.
func (p *planner) admit() {
	running, stuck := 0, ""
	if p.live != nil {
		for id, record := range p.records {
			for name, pool := range record.Pools {
				if pool.Rollout == nil || !pool.Rollout.Gated {
					continue
				}
				if running++; pool.Rollout.Stuck {
					stuck = max(stuck, id.Namespace+"/"+name)
				}
			}
		}
	}
	for _, u := range p.units {
		if u.recreates != nil {
			continue
		}
		if p.live != nil {
			p.identify(u)
		}
		u.when, u.message = p.gate(u, stuck)
	}

	// Slots go to the units in order. One that does not fit keeps those behind it waiting, or it might never run.
	limit, full := p.profile.Rollouts.MaxConcurrentPools, false
	for _, u := range p.units {
		needed := 0
		for _, pl := range u.rolling {
			if pl.record.Rollout == nil || !pl.record.Rollout.Gated {
				needed++
			}
		}
		switch own := len(u.rolling) - needed; {
		case u.when != Now || needed == 0 || p.live == nil:
		case !full && (running+needed <= limit || running == own):
			running += needed
		default:
			full, u.when = true, Slot
			u.message = fmt.Sprintf("waits for a free slot under rollouts.maxConcurrentPools (%d)", limit)
		}
	}
}

// identify gives a unit an ID that changes with anything that it would do to a node.
func (p *planner) identify(u *unit) {
	parts := []string{"rollout"}
	committed := slices.ContainsFunc(u.atoms, func(a *atom) bool { return a.it.committed() })
	// An annotation, or turning the agent off, asks for what was kept back without changing those objects.
	requested := slices.ContainsFunc(u.atoms, func(a *atom) bool { return !a.it.drifted }) &&
		slices.ContainsFunc(u.clusters(), func(c *cluster) bool { return c.wantsRollout() || len(c.record.Withheld) > 0 && !p.agentOn(c) })
	adopts := slices.ContainsFunc(u.atoms, func(a *atom) bool { return a.it.before != nil && a.it.entry.Applied == "" })
	u.uninvited = len(u.gated) > 0 && (adopts || !committed && !requested)
	for _, pl := range u.pools {
		goal := pl.digest(pl.inputs(target))
		parts = append(parts, pl.id.String(), pl.digest(pl.inputsBefore()), goal)
		if !slices.Contains(u.gated, pl) {
			continue
		}
		adopted := pl.git != nil && pl.record.Applied == ""
		// The inputs are what gitsync last set, so it is the cluster that moved.
		restored := goal == pl.record.Applied && goal != pl.digest(pl.inputsBefore()) && !pl.resuming()
		u.uninvited = u.uninvited || adopted || restored
	}
	u.id = p.live.Key.Digest(parts...)[:12]
}

func (p *planner) approved(u *unit) bool {
	return p.live != nil && !slices.ContainsFunc(u.clusters(), func(c *cluster) bool { return !p.live.Approved(c.id, u.id) })
}

// gate returns the first thing that a unit has to wait for, short of a slot.
func (p *planner) gate(u *unit, stuck string) (When, string) {
	for _, c := range u.clusters() {
		switch {
		case c.held != "":
			return Blocked, fmt.Sprintf("%s is held back (%s)", c.id, c.held)
		case c.unsure && slices.ContainsFunc(u.atoms, func(a *atom) bool { return a.it == c.item && a.path.String() == "spec.pullSecret" }):
			return Blocked, fmt.Sprintf("%s cannot be reached to see whether its renamed pull secret needs a rollout; annotate it with %s: rollout to go ahead",
				c.id, state.DeliveryAnnotation)
		}
	}
	if i := slices.IndexFunc(u.atoms, func(a *atom) bool { return a.it.blocked != "" }); i >= 0 {
		return Blocked, fmt.Sprintf("%s is held back (%s)", u.atoms[i].it.id, u.atoms[i].it.blocked)
	}
	if missing := p.missingSource(u); missing != "" {
		return Blocked, "waits for " + missing + " to exist"
	}
	// Half-written changes must be finished, or the pause runs out and the pools roll twice.
	resumes := !slices.ContainsFunc(u.gated, func(pl *pool) bool { return !pl.resuming() || pl.record.Rollout.Target != pl.digest(pl.inputs(target)) })
	if len(u.gated) == 0 || resumes && slices.ContainsFunc(u.gated, func(pl *pool) bool {
		return pl.record.Rollout.From != pl.digest(pl.inputsBefore()) || p.now.Sub(pl.record.Rollout.StartedAt) < admissionLasts
	}) {
		return Now, ""
	}

	if (u.uninvited || p.profile.Rollouts.Approval == "required") && !p.approved(u) {
		cause := "rollouts.approval is required"
		if u.uninvited {
			cause = "no commit asked for this: the cluster differs from Git"
		}
		if p.live == nil {
			return Approval, cause
		}
		return Approval, cause + "; run gitsync approve " + u.id
	}
	if i := slices.IndexFunc(u.gated, (*pool).awaitsControlPlane); i >= 0 {
		return ControlPlane, fmt.Sprintf("waits for the control plane of %s to finish its upgrade", u.gated[i].cluster.id)
	}
	isStuck := func(pl *pool) bool { return pl.record.Rollout != nil && pl.record.Rollout.Stuck }
	repairs := p.live != nil && slices.ContainsFunc(u.gated, isStuck)
	if stuck != "" && !repairs {
		return Halted, "the rollout of " + stuck + " is stuck; fix or revert it"
	}
	if repairs && !slices.ContainsFunc(u.gated, func(pl *pool) bool { return pl.record.Rollout == nil }) {
		return Now, ""
	}
	return p.window()
}

func (p *planner) window() (When, string) {
	windows := p.profile.Rollouts.Windows
	if len(windows) == 0 {
		return Now, ""
	}
	if p.live == nil {
		return Window, "waits for one of rollouts.windows" // When the change will be merged is not known.
	}
	var soonest time.Time
	for _, window := range windows {
		parsed, err := schedule.Parse(window.Schedule, window.TimeZone)
		if err != nil {
			return Window, err.Error()
		}
		open, next := parsed.Open(p.now, window.Duration.Duration)
		if open {
			return Now, ""
		}
		if soonest.IsZero() || next.Before(soonest) {
			soonest = next
		}
	}
	return Window, "waits for the window at " + soonest.UTC().Format(time.RFC3339)
}

// missingSource returns a source that the unit would start to name and that an ExternalSecret has yet to create.
func (p *planner) missingSource(u *unit) string {
	if p.live == nil {
		return ""
	}
	for _, a := range u.atoms {
		if a.it.id.IsSource() {
			continue
		}
		for _, reference := range hypershift.References(a.it.target) {
			source := fleet.NewID(reference.Kind, a.it.id.Namespace, reference.Name)
			if p.item(source).target == nil && nameAt(a.it.before, reference.Path) != reference.Name && p.isProvided(source) {
				return source.String()
			}
		}
	}
	return ""
}

// awaitsControlPlane reports whether the pool's new release is one that its control plane has yet to finish installing.
func (pl *pool) awaitsControlPlane() bool {
	c, release := pl.cluster, hypershift.ReleaseOf(pl.target)
	if release.Image == hypershift.ReleaseOf(pl.before).Image {
		return false
	}
	upgrading := hypershift.ReleaseOf(c.before).Image != hypershift.ReleaseOf(c.target).Image
	completed, reports := hypershift.CompletedVersion(c.before)
	if pl.planner.live == nil {
		// The versions in Git stand in for those that only the cluster knows.
		completed, reports = hypershift.ReleaseOf(c.before).Version, true
	}
	if !reports || release.Version != nil && completed != nil && release.Version.LTE(*completed) {
		return false
	}
	return cmp.Or(upgrading, hypershift.IsUpgrading(c.before))
}
