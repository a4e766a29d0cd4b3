// Package event names the outcomes of gitsync's work. Logs, Kubernetes Events, the history and notifications
// subscribe to them.
//
// An event is a report of something that has happened: nothing that gitsync does depends on one.
// It never holds a secret value.
package event

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Event is one outcome. The types in this package are all that implement it.
type Event interface {
	// Subject is the object that it is about.
	Subject() fleet.ID
	// Concerned lists the hosted clusters that the object is, belongs to or is used by, as far as that is known.
	Concerned() []fleet.ID
	// Reason is a stable name for the kind of outcome, as in a Kubernetes Event.
	Reason() string
	// String says what happened, in a sentence.
	String() string
}

// Sink receives events, possibly from several goroutines.
type Sink func(context.Context, Event)

// ToAll returns a Sink that passes each event to all the given ones.
func ToAll(sinks ...Sink) Sink {
	return func(ctx context.Context, event Event) {
		for _, sink := range sinks {
			sink(ctx, event)
		}
	}
}

// About is the part that all events share.
type About struct {
	Object   fleet.ID
	Clusters []fleet.ID
}

// Subject implements Event.
func (a About) Subject() fleet.ID { return a.Object }

// Concerned implements Event.
func (a About) Concerned() []fleet.ID {
	if a.Object.IsCluster() {
		return []fleet.ID{a.Object}
	}
	return a.Clusters
}

// Field is a field of an object. Its path may hold a secret key, so it only serves to pick a plan's fields.
type Field struct {
	Object fleet.ID
	Path   tree.Path
}

// Start is the part that the starts of all costs share.
type Start struct {
	// Rollout is the ID that an approval names, and Commit the one that asked for it.
	Rollout, Commit, Approver string
	Fields                    []Field
}

// Applied says that a commit's content was written.
type Applied struct {
	About
	// Commit is the one that asked for it.
	Commit   string
	Fields   []Field
	Approver string
	// Managers are the field managers whose hand edits it overwrites.
	Managers []string
	// First is set if gitsync has not written the object before.
	First bool
	// ChangesNoValue is set if it only concerns gitsync's own pause, or who owns a field.
	ChangesNoValue bool
}

func (Applied) Reason() string   { return "Applied" }
func (e Applied) String() string { return "Applied " + nameAsker(e.Commit) }

// DriftCorrected says that an edit made outside Git was undone.
type DriftCorrected struct {
	About
	Commit string
	Fields []Field
	// Managers are the field managers who had made the edit.
	Managers []string
}

func (DriftCorrected) Reason() string   { return "DriftCorrected" }
func (e DriftCorrected) String() string { return fmt.Sprintf("Restored to commit %.12s", e.Commit) }

// Deleted says that an object was deleted.
type Deleted struct {
	About
	Commit, Approver string
}

func (Deleted) Reason() string { return "Deleted" }
func (Deleted) String() string { return "Deleted, since Git no longer has it" }

// Queued names a change that the gates have held.
type Queued struct {
	Rollout string
	Pools   []string
	// Upgrade is set if it upgrades the control plane.
	Upgrade *state.Step
	// What words its restart, removals or deletion, if it has any.
	What   string
	Commit string
}

// RolloutWaiting says that a cluster's rollout has begun to wait, or waits for something else now.
type RolloutWaiting struct {
	About
	Queued
	Fields []Field
	// For is what it waits for, and Why says so in a sentence.
	For, Why string
	// First is set if it did not wait before.
	First bool
}

func (RolloutWaiting) Reason() string { return "RolloutWaiting" }
func (e RolloutWaiting) String() string {
	if e.Upgrade != nil {
		return fmt.Sprintf("Upgrade %s from %s: %s", e.Rollout, e.Upgrade, e.Why)
	}
	if len(e.Pools) == 0 && e.What != "" {
		return fmt.Sprintf("Change %s, %s: %s", e.Rollout, e.What, e.Why)
	}
	return fmt.Sprintf("Rollout %s of %v: %s", e.Rollout, e.Pools, e.Why)
}

// RolloutWithdrawn says that a commit has taken back a change that waited. Commit is that commit.
type RolloutWithdrawn struct {
	About
	Queued
}

func (RolloutWithdrawn) Reason() string { return "RolloutWithdrawn" }
func (e RolloutWithdrawn) String() string {
	return fmt.Sprintf("Change %s waits no more, since commit %.12s takes it back", e.Rollout, e.Commit)
}

// UpgradeStarted says that a control plane's new release has been written.
type UpgradeStarted struct {
	About
	Start
	Step state.Step
}

func (UpgradeStarted) Reason() string { return "UpgradeStarted" }
func (e UpgradeStarted) String() string {
	return fmt.Sprintf("Upgrade from %s, for %s", e.Step, nameAsker(e.Commit))
}

// UpgradeFinished says that a control plane has installed its new release, and is well.
type UpgradeFinished struct {
	About
	Step            state.Step
	Rollout, Commit string
}

func (UpgradeFinished) Reason() string { return "UpgradeFinished" }
func (e UpgradeFinished) String() string {
	return fmt.Sprintf("The upgrade from %s has finished", e.Step)
}

// RestartStarted says that an edit which restarts components of a control plane has been written.
type RestartStarted struct {
	About
	Start
	Components []string
}

func (RestartStarted) Reason() string { return "RestartStarted" }
func (e RestartStarted) String() string {
	return fmt.Sprintf("Restart of %s, for %s", strings.Join(e.Components, ", "), nameAsker(e.Commit))
}

// RestartFinished says that a control plane is well again after that.
type RestartFinished struct {
	About
	Rollout, Commit string
}

func (RestartFinished) Reason() string { return "RestartFinished" }
func (RestartFinished) String() string { return "The control plane is well after its restart" }

// StageFinished says that a stage has finished its rollouts and upgrades, and its soak. It is about no object.
type StageFinished struct {
	About
	Stage, Commit string
	Clusters      int
}

func (StageFinished) Reason() string { return "StageFinished" }
func (e StageFinished) String() string {
	return fmt.Sprintf("Stage %s has finished commit %.12s", e.Stage, e.Commit)
}

// RolloutStarted says that all of a pool's rollout has been written.
type RolloutStarted struct {
	About
	Start
	Nodes int
}

func (RolloutStarted) Reason() string { return "RolloutStarted" }
func (e RolloutStarted) String() string {
	return fmt.Sprintf("Rollout %s of %d nodes, for %s", e.Rollout, e.Nodes, nameAsker(e.Commit))
}

// RolloutFinished says that a pool's nodes are those of its new spec.
type RolloutFinished struct {
	About
	Rollout, Commit string
}

func (RolloutFinished) Reason() string   { return "RolloutFinished" }
func (e RolloutFinished) String() string { return "Rollout " + e.Rollout + " has finished" }

// RolloutNotStarted says that the operator has seen a change which gitsync expected to roll a pool, and rolls nothing.
type RolloutNotStarted struct {
	About
	Rollout string
}

func (RolloutNotStarted) Reason() string { return "RolloutNotStarted" }
func (e RolloutNotStarted) String() string {
	return "The operator has seen the change of rollout " + e.Rollout + ", and replaces no node for it"
}

// RolloutUnplanned says that a pool's nodes are being replaced, and that gitsync neither predicted nor started it.
type RolloutUnplanned struct {
	About
	Nodes int
}

func (RolloutUnplanned) Reason() string { return "RolloutUnplanned" }
func (e RolloutUnplanned) String() string {
	return fmt.Sprintf("%d nodes are rolling, which gitsync has no record of starting; the pool takes a slot", e.Nodes)
}

// RolloutStuck says that a pool's rollout, or a cluster's upgrade, has failed or stopped making progress.
type RolloutStuck struct {
	About
	Rollout, Commit, Why string
}

func (RolloutStuck) Reason() string   { return code.RolloutStuck }
func (e RolloutStuck) String() string { return e.Why }

// Suspended says that a cluster has got the suspend annotation, or has lost it.
type Suspended struct {
	About
	Ended bool
	// Commit is empty if that was done by hand. Managers then are the field managers who did it.
	Commit   string
	Managers []string
}

func (Suspended) Reason() string { return "SuspensionChanged" }
func (e Suspended) String() string {
	if e.Ended {
		return "The suspension has ended"
	}
	return "Nothing is written for it while it is suspended"
}

// ProblemFound says that something new stands in the way of a cluster, or of the fleet if it is about no object.
type ProblemFound struct {
	About
	Commit  string
	Problem fleet.Problem
}

func (e ProblemFound) Reason() string { return e.Problem.Code }
func (e ProblemFound) String() string { return e.Problem.Error() }

// WriteRefused says that the guard has stopped a write or a deletion.
type WriteRefused struct {
	About
	Problem fleet.Problem
}

func (WriteRefused) Reason() string   { return code.GuardRefused }
func (e WriteRefused) String() string { return e.Problem.Error() }

// BootPayloadRefreshed says that a cluster's new nodes get its current sources.
type BootPayloadRefreshed struct{ About }

func (BootPayloadRefreshed) Reason() string { return "BootPayloadRefreshed" }
func (BootPayloadRefreshed) String() string {
	return "New nodes boot with the current pull secret and CAs"
}

// Revocable says that nothing holds an earlier content of a Secret or ConfigMap any more.
type Revocable struct {
	About
	Commit string
	Since  time.Time
	// From is set if this covers only what it has held since then.
	From time.Time
}

func (Revocable) Reason() string { return "OldContentRevocable" }
func (e Revocable) String() string {
	return "Everything that it held " + NameRevocable(e.From, e.Commit, e.Since) + " may be revoked"
}

// NameRevocable says which of a source's credentials a yes is about. A rotation may keep some, which stay in use.
func NameRevocable(from time.Time, commit string, since time.Time) string {
	span := "before "
	if !from.IsZero() {
		span = "from " + from.UTC().Format(time.RFC3339) + " until "
	}
	return span + NameContent(commit, since) + ", except what that still has,"
}

// NotRevocable says that a Secret or ConfigMap has new content, or that an earlier yes holds no longer.
type NotRevocable struct {
	About
	Commit string
	Since  time.Time
}

func (NotRevocable) Reason() string { return "OldContentInUse" }
func (e NotRevocable) String() string {
	return fmt.Sprintf("Keep what it held before %s; gitsync status %s says why", NameContent(e.Commit, e.Since), e.Object)
}

// NameContent names the content of a source by its commit, if it has one, and by when gitsync first saw it.
func NameContent(commit string, since time.Time) string {
	date := since.UTC().Format(time.RFC3339)
	switch {
	case since.IsZero():
		return "its present content"
	case commit == "":
		return "the content of " + date
	}
	return fmt.Sprintf("the content of commit %.12s (%s)", commit, date)
}

// OperatorChanged says that passes go by the rules of another HyperShift operator from now on. It is about no object.
type OperatorChanged struct {
	About
	From, To string
}

func (OperatorChanged) Reason() string { return "OperatorChanged" }
func (e OperatorChanged) String() string {
	return fmt.Sprintf("The rules are now those of HyperShift %s, and no longer those of %s", e.To, e.From)
}

// IsWarning reports whether an event is bad news.
func IsWarning(event Event) bool {
	switch event.(type) {
	case RolloutStuck, RolloutUnplanned, ProblemFound, WriteRefused:
		return true
	}
	return false
}

// UntracedCommit stands where the commit that asked for a change was not found.
const UntracedCommit = "a commit that could not be traced"

func nameAsker(commit string) string {
	if commit == "" {
		return UntracedCommit
	}
	return fmt.Sprintf("commit %.12s", commit)
}
