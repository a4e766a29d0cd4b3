package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Ledger holds all that the gates need to know of the clusters beside a candidate's own: a summary of each, and their
// totals. Those are added up again only when a summary has changed, which few changes of a status bring about.
// The zero value is empty. A Ledger is not safe for concurrent use.
type Ledger struct {
	summaries map[fleet.ID]summary
	// added is nil while it is out of date.
	added *totals
}

// summary is what one cluster adds to the totals.
type summary struct {
	stage                                  string
	isHeld, isBusy, isDisrupted, isSkipped bool
	halt, ailment, doubt                   string
	disruptedAt, ailingSince, revertedAt   time.Time
	// refused has the release images that its operator does not get on with, and surprise its record's, one to a line.
	refused, surprise string

	slots, queued           int
	isUpgrading, isTroubled bool
}

func summarize(member Member) summary {
	record := cmp.Or(member.Record, &state.Cluster{})
	hosted := member.Hosted()
	s := summary{
		stage: member.Stage, isDisrupted: record.IsDisrupted(), isUpgrading: TakesPlaneSlot(record, hosted),
		isTroubled: record.Upgrade != nil && record.Upgrade.Trouble != "",
	}
	for _, pool := range record.Pools {
		if TakesPoolSlot(pool.Rollout, record.Skip) {
			s.slots++
		}
	}
	for _, waiting := range record.Waiting {
		if When(waiting.For) == Slot {
			s.queued++
		}
	}
	if s.isSkipped = record.Skip != nil; s.isSkipped {
		return s
	}
	s.isHeld, s.halt, s.revertedAt = member.Held, haltBy(member.ID, record), record.RevertedAt
	if s.surprise = strings.Join(record.Surprise, "\n"); record.Upgrade.IsRefused() {
		s.refused = strings.Join(record.Upgrade.Step.NewImages(), "\n")
	}
	s.isBusy, s.disruptedAt = member.Pending || s.isDisrupted || s.isUpgrading, record.DisruptedAt
	for _, trial := range record.Trials {
		if trial.HasRun() {
			s.disruptedAt = later(s.disruptedAt, trial.RunsSince)
		}
	}
	// Nodes come and go in a rollout, which has its own test of health.
	if !s.isBusy && member.Stage != "" && !member.StatusUnknown {
		s.noteHealth(member, hosted)
	}
	return s
}

func (s *summary) noteHealth(member Member, hosted hypershift.Hosted) {
	switch cluster := hosted.Cluster; {
	case cluster == nil:
		s.doubt = member.ID.String() + " does not exist"
	case hypershift.IsBeingDeleted(cluster):
		s.doubt = member.ID.String() + " is being deleted"
	case member.IsHandsOff:
		s.doubt = member.ID.String() + " is marked hands-off, so no change reaches it"
	}
	for _, object := range member.Live {
		if object.ID.IsPool() && hypershift.IsBeingDeleted(object.Content) {
			s.isBusy = true
			continue
		}
		if object.ID.IsPool() && hypershift.IsShrinking(object.Content) {
			s.doubt = cmp.Or(s.doubt, object.ID.String()+" still has more nodes than its spec asks for")
		}
		if condition, isUnwell := hosted.Ailment(object.Content); isUnwell {
			s.ailment = cmp.Or(s.ailment, fmt.Sprintf("%s is unhealthy: %.500s", object.ID, condition))
			s.ailingSince = earlier(s.ailingSince, condition.Since)
		}
		if why := hypershift.WhyHealthIsUnknown(object.Content); why != "" && s.doubt == "" {
			s.doubt = fmt.Sprintf("the health of %s is unknown: %s", object.ID, why)
		}
	}
}

// haltBy says what in a cluster's record halts the fleet, or returns "".
func haltBy(id fleet.ID, record *state.Cluster) (why string) {
	if upgrade := record.Upgrade; upgrade != nil && upgrade.Trouble != "" {
		return fmt.Sprintf("the %s of %s/%s is in trouble: %s; mend that", upgrade.Noun(), id.Namespace, id.Name, upgrade.Trouble)
	}
	for name, pool := range record.Pools {
		if holdsSlot(pool.Rollout) && pool.Rollout.Stuck {
			why = max(why, "the rollout of "+id.Namespace+"/"+name+" is stuck; fix or revert it")
		}
	}
	return why
}

// Enter replaces what the ledger has on a cluster.
func (l *Ledger) Enter(member Member) {
	switch entered := summarize(member); entered {
	case l.summaries[member.ID]:
		return
	case summary{}:
		delete(l.summaries, member.ID)
	default:
		if l.summaries == nil {
			l.summaries = map[fleet.ID]summary{}
		}
		l.summaries[member.ID] = entered
	}
	l.added = nil
}

// Equal reports whether two ledgers have the same summaries and totals.
func (l *Ledger) Equal(other *Ledger) bool {
	a, b := l.totals(nil), other.totals(nil)
	return maps.Equal(l.summaries, other.summaries) && a.load == b.load && maps.Equal(a.stages, b.stages)
}

// Load is what the fleet has running, and waiting to run.
type Load struct {
	// Pools and ControlPlanes count the slots that are taken, and Queued the rollouts that wait for one.
	Pools, ControlPlanes, Queued int
	Halt                         string
	// Warnings counts the images that are refused, and the kinds of patch that have rolled a pool.
	Warnings int
}

// MayAdmitMoreThan reports whether a rollout that had to wait under an earlier load may get another verdict.
func (l Load) MayAdmitMoreThan(before Load) bool {
	hasRoom := l.Pools < before.Pools || l.ControlPlanes < before.ControlPlanes || l.Queued < before.Queued
	return hasRoom && l.Queued > 0 || l.Halt != before.Halt || l.Warnings != before.Warnings
}

// Load returns the present one.
func (l *Ledger) Load() Load { return l.totals(nil).load }

// Fleet returns what the ledger knows of the facts that the gates go by.
func (l *Ledger) Fleet(now time.Time) Fleet {
	all := l.totals(nil)
	return Fleet{
		Now: now, SlotsTaken: all.load.Pools, Upgrading: all.load.ControlPlanes, Halt: all.load.Halt, Troubled: all.troubled,
		Refused: all.refused,
	}
}

// paused returns, by stage, the complaint that one of its clusters is under the brake.
func (l *Ledger) paused(brakes state.Brakes) map[string]complaint {
	byStage := map[string]complaint{}
	if brakes.Fleet == nil && len(brakes.Clusters) == 0 {
		return byStage
	}
	for id, s := range l.summaries {
		if first, isKnown := byStage[s.stage]; brakes.On(id) != nil && !s.isSkipped && (!isKnown || id.Compare(first.cluster) < 0) {
			byStage[s.stage] = complaint{id, id.String() + " is paused; run gitsync resume, or gitsync skip on the cluster"}
		}
	}
	return byStage
}

// Surprises returns, for each kind of patch that has set a pool rolling, a cluster in which it did. Callers must not edit it.
func (l *Ledger) Surprises() map[string]fleet.ID { return l.totals(nil).surprises }

type totals struct {
	refused, surprises map[string]fleet.ID
	load               Load
	troubled           map[fleet.ID]bool
	stages             map[string]findings
}

// totals adds up the summaries, with those of some members in place of the ledger's own.
func (l *Ledger) totals(corrected []Member) *totals {
	differing := map[fleet.ID]summary{}
	for _, member := range corrected {
		if s := summarize(member); s != l.summaries[member.ID] {
			differing[member.ID] = s
		}
	}
	if len(differing) == 0 && l.added != nil {
		return l.added
	}
	all := &totals{
		troubled: map[fleet.ID]bool{}, stages: map[string]findings{}, refused: map[string]fleet.ID{}, surprises: map[string]fleet.ID{},
	}
	for id, s := range l.summaries {
		if _, isCorrected := differing[id]; !isCorrected {
			all.add(id, s)
		}
	}
	for id, s := range differing {
		all.add(id, s)
	}
	if len(differing) == 0 {
		l.added = all
	}
	return all
}

func (t *totals) add(id fleet.ID, s summary) {
	t.load.Pools, t.load.Queued, t.load.Halt = t.load.Pools+s.slots, t.load.Queued+s.queued, max(t.load.Halt, s.halt)
	if s.isUpgrading {
		t.load.ControlPlanes++
	}
	if s.isTroubled {
		t.troubled[id] = true
	}
	noteFirst(t.refused, s.refused, id)
	noteFirst(t.surprises, s.surprise, id)
	t.load.Warnings = len(t.refused) + len(t.surprises)
	if s.stage != "" {
		t.stages[s.stage] = t.stages[s.stage].with(id, s)
	}
}

// noteFirst keeps, for each line, the cluster that sorts first.
func noteFirst(clusters map[string]fleet.ID, lines string, id fleet.ID) {
	for line := range strings.SplitSeq(lines, "\n") {
		if first, isKnown := clusters[line]; line != "" && (!isKnown || id.Compare(first) < 0) {
			clusters[line] = id
		}
	}
}

// findings sum up the members of one stage. They do not depend on the order in which those are added.
type findings struct {
	clusters, busy int
	isDisrupted    bool
	// fault is what keeps it from finishing the commit, and ailment what is wrong with a cluster that has.
	// doubt is why one is not known to be well.
	fault, ailment, doubt                complaint
	disruptedAt, ailingSince, revertedAt time.Time
	revertedIn                           fleet.ID
}

// complaint is that of the first cluster which has one.
type complaint struct {
	cluster fleet.ID
	text    string
}

func (c complaint) or(other complaint) complaint {
	if other.text != "" && (c.text == "" || other.cluster.Compare(c.cluster) < 0) {
		return other
	}
	return c
}

func mayLackCommit(cluster fleet.ID) complaint {
	return complaint{cluster, fmt.Sprintf("an error may keep the commit from %s", cluster)}
}

func (f findings) with(id fleet.ID, s summary) findings {
	f.clusters++
	if s.isBusy {
		f.busy++
	}
	f.isDisrupted = f.isDisrupted || s.isDisrupted
	f.disruptedAt, f.ailingSince = later(f.disruptedAt, s.disruptedAt), earlier(f.ailingSince, s.ailingSince)
	if cmp.Or(s.revertedAt.Compare(f.revertedAt), f.revertedIn.Compare(id)) > 0 {
		f.revertedAt, f.revertedIn = s.revertedAt, id
	}
	f.fault, f.ailment = f.fault.or(complaint{id, s.halt}), f.ailment.or(complaint{id, s.ailment})
	f.doubt = f.doubt.or(complaint{id, s.doubt})
	if s.isHeld {
		f.fault = f.fault.or(mayLackCommit(id))
	}
	return f
}
