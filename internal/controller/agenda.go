package controller

import (
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/controller/pass"
	"github.com/gitsync-hcp/gitsync/internal/controller/view"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Reach is how much of the fleet a step covers.
type Reach int

// Each reach includes the one before.
const (
	// Changes: the clusters that a change concerns, and those that are due.
	Changes Reach = iota
	// OpenWork: every cluster that has something running, waiting or wrong, and all that has left Git.
	OpenWork
	// Fleet: every object.
	Fleet
)

const (
	// soon is when a step comes back to what it has begun, such as a pause that the operator has yet to see.
	soon = 500 * time.Millisecond
	// leftoversEvery is how often the objects that have left Git and stay are looked at.
	leftoversEvery = time.Minute
)

// agenda is the queue: what is to be looked at, and when. It reads no clock, so a simulation can play it.
type agenda struct {
	view        *view.View
	records     *store.Store
	followEvery time.Duration

	// reach is the least that the next step covers. openWorkAt, if set, is when that grows to OpenWork.
	reach      Reach
	openWorkAt time.Time
	// due says when to come back to a cluster. Retries slow down.
	due     map[fleet.ID]time.Time
	retries workqueue.TypedRateLimiter[fleet.ID]
	// unsettled holds the objects from Git that are not applied whole, and removed the managed ones that Git lacks.
	unsettled, removed view.Set
	sawEdits           bool
	// edited holds the managed objects that have changed since their clusters were last in a batch.
	edited view.Set
	// unrecorded holds the clusters whose records the last step could not write.
	unrecorded view.Set

	// These are as the last step left them. A change of one may concern any cluster.
	git       *fleet.Snapshot
	operator  map[hypershift.VersionReport]bool
	inventory state.Inventory
	// gates are those under which the waiting rollouts have got their verdicts.
	gates pass.Gates
}

func newAgenda(of *view.View, records *store.Store, followEvery time.Duration) *agenda {
	return &agenda{
		view: of, records: records, followEvery: followEvery, reach: Fleet, git: &fleet.Snapshot{},
		due: map[fleet.ID]time.Time{}, unsettled: view.Set{}, removed: view.Set{}, edited: view.Set{},
		retries: workqueue.NewTypedItemExponentialFailureRateLimiter[fleet.ID](followEvery, 4*followEvery),
	}
}

func (a *agenda) widen(to Reach) { a.reach = max(a.reach, to) }

// leastReach returns how much a step has to cover, whatever its objects turn out to need.
func (a *agenda) leastReach(git *fleet.Snapshot, dueBy time.Time) Reach {
	isInventoryOurs := a.records.Inventory() == a.inventory
	hasLostItsRecord := a.records.Instance().SyncedAt.IsZero()
	if !isInventoryOurs || hasLostItsRecord || git != a.git && !hasSameFrame(a.git, git) {
		a.widen(Fleet)
	}
	a.git = git
	// An error that no cluster's record has would be forgotten by a step that does not come across it.
	hasLooseErrors := len(a.records.Instance().Problems)+git.Problems.Errors() > 0
	if hasLooseErrors || !a.openWorkAt.IsZero() && !a.openWorkAt.After(dueBy) {
		a.widen(OpenWork)
	}
	return a.reach
}

// hasSameFrame reports whether two revisions differ only in their objects.
func hasSameFrame(a, b *fleet.Snapshot) bool {
	hasSameCRDs := slices.EqualFunc(a.CRDs, b.CRDs, func(a, b *fleet.CRD) bool { return a.Digest == b.Digest })
	return hasSameCRDs && slices.Equal(a.Unreadable, b.Unreadable) && slices.Equal(a.Skipped, b.Skipped) &&
		slices.Equal(a.Absent, b.Absent) && tree.JSON(a.Profile) == tree.JSON(b.Profile)
}

func (a *agenda) noteOperator(reports []hypershift.VersionReport) {
	current := map[hypershift.VersionReport]bool{}
	for _, report := range reports {
		current[report] = true
	}
	if !maps.Equal(current, a.operator) {
		a.operator = current
		a.widen(Fleet)
	}
}

// readNews widens the next step if a change bears on something that is no cluster's.
func (a *agenda) readNews() {
	news, inventory := &a.view.News, a.records.Inventory()
	for id := range news.Committed {
		isManaged := inventory.Has(id)
		if wasRemoved := a.removed[id]; wasRemoved || a.view.Git.Objects[id] == nil {
			a.removed.Put(id, isManaged && a.view.Git.Objects[id] == nil)
			a.widen(OpenWork)
		}
	}
	for id := range news.Live {
		isManaged := inventory.Has(id)
		if isManaged && news.Edited[id] {
			a.sawEdits, a.edited[id] = true, true
		}
		mayFreeSomething := len(a.removed)+len(a.unsettled) > 0 && id.IsMember() && news.Rewired[id]
		if mayFreeSomething || a.removed[id] || a.unsettled[id] && !id.IsMember() {
			a.widen(OpenWork)
		}
	}
	news.Live, news.Edited, news.Rewired = view.Set{}, view.Set{}, view.Set{}
}

func (a *agenda) takeEdits() (sawEdits bool) {
	a.readNews()
	sawEdits, a.sawEdits = a.sawEdits, false
	return sawEdits
}

// take removes a batch from the agenda. It is nil for the whole fleet.
func (a *agenda) take(reach Reach, dueBy time.Time) (*observed.Batch, Reach) {
	a.readNews()
	reach, a.reach = max(reach, a.reach), Changes
	news := &a.view.News
	objects, clusters := news.Committed, news.ByCommit
	news.Committed, news.ByCommit = view.Set{}, view.Set{}
	// Someone is waiting for a commit, so it does not share its step with all that the fleet has been doing.
	if reach > Changes || len(objects) == 0 {
		maps.Copy(clusters, news.Clusters)
		news.Clusters = view.Set{}
		for id, at := range a.due {
			if !at.After(dueBy) {
				clusters[id] = true
			}
		}
	}

	batch := &observed.Batch{IsNarrow: reach == Changes}
	if reach < Fleet {
		a.addEdited(clusters, objects)
	}
	if len(news.Clusters) == 0 {
		clear(a.edited)
	}
	switch reach {
	case Fleet:
		return nil, reach
	case OpenWork:
		maps.Copy(clusters, a.view.Open)
		maps.Copy(objects, a.unsettled)
		batch.Removed = slices.Collect(maps.Keys(a.removed))
	case Changes:
		for cluster := range clusters {
			for _, id := range a.view.ObjectsOf(cluster) {
				if a.unsettled[id] {
					objects[id] = true
				}
			}
		}
	}
	maps.DeleteFunc(objects, func(id fleet.ID, _ bool) bool { return a.view.Git.Objects[id] == nil })
	batch.Objects, batch.Clusters = slices.Collect(maps.Keys(objects)), slices.Collect(maps.Keys(clusters))
	return batch, reach
}

// addEdited adds the clusters' edited objects. A hand edit ends their being in sync, and may take a trial back.
func (a *agenda) addEdited(clusters, objects view.Set) {
	if len(a.edited) == 0 {
		return
	}
	for cluster := range clusters {
		for _, id := range a.view.ObjectsOf(cluster) {
			if a.edited[id] {
				objects[id] = true
			}
		}
	}
}

// putBack returns a batch that was too narrow, for a step over all the open work.
func (a *agenda) putBack(batch *observed.Batch) {
	a.widen(OpenWork)
	for _, id := range batch.Objects {
		a.view.News.Committed[id] = true
	}
	for _, id := range batch.Clusters {
		a.view.News.Clusters[id] = true
	}
}

// noteGates widens the next step if a waiting rollout may get another verdict now.
func (a *agenda) noteGates(gates pass.Gates) {
	if len(a.view.Open) > 0 && gates.MayDifferFrom(a.gates) {
		a.widen(OpenWork)
	}
	a.gates = gates
}

// closeStep notes what a step has left to do, and when to come back.
func (a *agenda) closeStep(step *Attempt, done pass.Result, now time.Time) {
	a.inventory = a.records.Inventory()
	if step.Pass.Scope == observed.DriftOnly {
		return
	}
	if len(done.Unrecorded)+len(a.unrecorded) > 0 {
		a.widen(Fleet) // What the records lack has to be found again.
	}
	a.unrecorded = done.Unrecorded
	a.noteLeftovers(step, done, now)
	a.noteGates(step.Pass.Gates())
	for id := range step.Pass.Covered() {
		if after := a.comeBack(id, done); after > 0 {
			a.due[id] = now.Add(after)
		} else {
			delete(a.due, id)
			a.retries.Forget(id)
		}
	}
	maps.DeleteFunc(a.due, func(id fleet.ID, _ time.Time) bool { return !a.view.Open[id] })
}

func (a *agenda) noteLeftovers(step *Attempt, done pass.Result, now time.Time) {
	if batch := step.Pass.Batch; step.Reach == Changes {
		for _, id := range batch.Objects {
			delete(a.unsettled, id)
		}
	} else {
		a.unsettled, a.removed, a.openWorkAt = view.Set{}, view.Set{}, time.Time{}
		for id := range a.inventory.All {
			a.removed.Put(id, a.view.Git.Objects[id] == nil)
		}
	}
	for _, id := range done.Unsettled {
		a.unsettled[id] = true
	}

	switch {
	case step.Reach == Changes && len(done.Unsettled) == 0:
	case done.Unfinished:
		a.openWorkAt = now.Add(soon)
	case step.Reach == Changes:
	case done.AwaitsDeletion:
		a.openWorkAt = now.Add(a.followEvery)
	case len(a.removed) > 0:
		a.openWorkAt = now.Add(leftoversEvery)
	}
}

// onLedger are the gates that open only with an order, or with a change of pass.Gates.
var onLedger = []rollout.When{rollout.Approval, rollout.Halted, rollout.Stage, rollout.Freeze, rollout.Window, rollout.Slot}

// comeBack returns how long a cluster can do without a look, or 0 if nothing but a change calls for one.
func (a *agenda) comeBack(cluster fleet.ID, done pass.Result) time.Duration {
	record := a.view.Records[cluster]
	waitsOffLedger := func(waiting state.Waiting) bool { return !slices.Contains(onLedger, rollout.When(waiting.For)) }
	switch {
	case !a.view.Open[cluster]:
		return 0
	case record.IsFollowed() && done.Unfinished:
		return soon
	case record.IsFollowed():
		return a.followEvery // Cluster API's machines are not watched.
	case len(record.Problems) > 0 || slices.ContainsFunc(record.Waiting, waitsOffLedger):
		return a.retries.When(cluster)
	}
	return 0
}

func (a *agenda) hasNews() bool {
	return a.reach > Changes || len(a.view.News.Committed)+len(a.view.News.Clusters) > 0
}

// next returns when a step is due. One with nothing to plan still sees windows open and soaks end.
func (a *agenda) next(now time.Time) time.Time {
	if a.hasNews() {
		return now
	}
	next := now.Add(a.followEvery)
	for _, at := range a.due {
		if at.Before(next) {
			next = at
		}
	}
	if !a.openWorkAt.IsZero() && a.openWorkAt.Before(next) {
		return a.openWorkAt
	}
	return next
}
