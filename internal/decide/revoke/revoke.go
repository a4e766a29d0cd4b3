// Package revoke decides whether the credentials that a Secret or ConfigMap has dropped may be revoked.
//
// It is the only place that says so: the command, the page, the metric and the event all show its verdicts. It is pure,
// and reads only the records of one instance. Whatever those do not prove counts as a holder of old content.
package revoke

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Records are those of one instance.
type Records interface {
	Instance() state.Instance
	Clusters() map[fleet.ID]*state.Cluster
	Inventory() state.Inventory
}

// Observations is what the caller knows beyond the records. The zero value adds nothing.
type Observations struct {
	// Doubt says why the records may be out of date.
	Doubt string
	// Exists, if set, reports whether a HostedCluster exists now.
	Exists func(fleet.ID) bool
	// LiveDigest, if set, gives the digest that a source has now for a cluster's reference, where that can be read.
	LiveDigest func(use Use, source fleet.ID) (digest string, known bool)
	Asked      Asked
}

// Asked is the commit that the answer is wanted for. The zero value asks about whatever is applied.
type Asked struct {
	Commit string
	// IsApplied is set if the applied commit was seen to contain it. Obstacle says otherwise what to do.
	IsApplied bool
	Obstacle  string
}

// Verdict is the answer for one source, for all the clusters that use it.
type Verdict struct {
	// Source has the name that Git gives it.
	Source fleet.ID
	// Commit and Since name the content that is to stay. Commit is empty if that does not come from a commit.
	Commit string
	Since  time.Time
	// From is set if the verdict covers only what the source has held since then.
	From time.Time
	Uses []Use
	// A yes has Evidence, the facts that it rests on. A no has Holders.
	Evidence []string
	Holders  []Holder
}

// Revocable reports whether the earlier credentials that the present content lacks may be revoked.
func (v Verdict) Revocable() bool { return len(v.Evidence) > 0 }

// Use is one reference of one cluster.
type Use struct {
	Cluster fleet.ID
	Path    string
}

// Holder is something that has earlier content, or is not known not to.
type Holder struct {
	// Cluster is the zero ID for what concerns the whole instance.
	Cluster fleet.ID
	state.NamedStage
}

// Changed returns, in order, a verdict for each source that has been rotated, or that Git wants to rotate.
func Changed(records Records, seen Observations) []Verdict { return new(Book).Changed(records, seen) }

// Changed is like the function of that name.
func (b *Book) Changed(records Records, seen Observations) []Verdict {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.update(records, seen)
	return b.judge(records, seen, maps.Keys(b.changed))
}

// Named returns the verdicts that speak of a source, by its name in Git, its live name or its previous one.
// There can be several, if clusters that shared it have gone separate ways.
func Named(records Records, seen Observations, source fleet.ID) []Verdict {
	b, named := new(Book), map[fleet.ID]bool{}
	b.update(records, seen)
	for _, uses := range b.byCluster {
		for _, u := range uses {
			if u.isKnownAs(source) {
				named[u.source] = true
			}
		}
	}
	return b.judge(records, seen, maps.Keys(named))
}

func (b *Book) judge(records Records, seen Observations, sources iter.Seq[fleet.ID]) []Verdict {
	inOrder := slices.SortedFunc(sources, fleet.ID.Compare)
	if len(inOrder) == 0 {
		return nil
	}
	doubts, unseen := instanceDoubts(records.Instance(), seen), unseenClusters(records, b.records)
	var verdicts []Verdict
	for _, source := range inOrder {
		uses := slices.SortedFunc(slices.Values(b.bySource.of(source)), (*use).compare)
		verdict, dropped := verdictOn(source, uses), droppedBy(uses)
		verdict.Holders = slices.Concat(doubts, verdict.Holders, unseen, b.holdersOf(uses, dropped))
		if len(verdict.Holders) == 0 {
			verdict.Holders = changedSince(uses, seen)
		}
		if len(verdict.Holders) == 0 {
			verdict.Evidence = evidenceFor(uses, len(dropped), seen.Asked)
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// verdictOn judges a source by its own uses.
func verdictOn(source fleet.ID, uses []*use) Verdict {
	verdict := Verdict{Source: source}
	hasChanged, isOnlyRespelled := slices.ContainsFunc(uses, (*use).hasChanged), true
	for _, u := range uses {
		verdict.Uses = append(verdict.Uses, Use{u.cluster.ID(), u.path})
		if commit, since := u.content(); since.After(verdict.Since) && (u.hasChanged() || !hasChanged) {
			verdict.Commit, verdict.Since = commit, since
		}
		for _, stage := range u.holders(hasChanged) {
			verdict.Holders = append(verdict.Holders, Holder{u.cluster.ID(), stage})
		}
		if u.rotation != nil && u.rotation.From.After(verdict.From) {
			verdict.From = u.rotation.From
		}
		if u.isBehindGit() || u.rotation != nil && !u.rotation.Respelled {
			isOnlyRespelled = false
		}
	}
	switch {
	case !hasChanged:
		verdict.Holders = append(verdict.Holders, Holder{NamedStage: stage(state.SourceStage, state.Unverified,
			"gitsync has seen no change of its content, so what it has now is in use; give it new content first")})
	case isOnlyRespelled:
		verdict.Holders = append(verdict.Holders, Holder{NamedStage: stage(state.SourceStage, state.NotReachable,
			"its latest change only respelled the same credentials, which are in use; give it new ones")})
	}
	return verdict
}

// changedSince returns the uses whose source has other content now than their records say.
func changedSince(uses []*use, seen Observations) (holders []Holder) {
	if seen.LiveDigest == nil {
		return nil
	}
	for _, u := range uses {
		named := fleet.NewID(u.source.Kind, u.source.Namespace, u.live.Name)
		if digest, known := seen.LiveDigest(Use{u.cluster.ID(), u.path}, named); known && digest != u.live.Digest {
			holders = append(holders, Holder{u.cluster.ID(), state.NamedStage{Name: state.SourceStage, Stage: changedUnseen}})
		}
	}
	return holders
}

// instanceDoubts says why Git may have content that no record knows of.
func instanceDoubts(instance state.Instance, seen Observations) []Holder {
	var why string
	switch {
	case cmp.Or(seen.Doubt, instance.SourceError) != "":
		why = "the newest commit may not be applied; mend what gitsync status reports"
	case instance.Unreadable:
		why = "a file of the newest commit cannot be read; correct the one that gitsync status names"
	case instance.Begun != "":
		why = "a newer commit is being applied; wait for that"
	case seen.Asked.Commit != "" && !seen.Asked.IsApplied:
		why = fmt.Sprintf("you ask about commit %.12s: %s", seen.Asked.Commit, seen.Asked.Obstacle)
	default:
		return nil
	}
	return []Holder{{NamedStage: stage("Git", state.Pending, why)}}
}

// unseenClusters returns the clusters that have no usable record. Each may have any credential, under any name.
func unseenClusters(records Records, clusters map[fleet.ID]*state.Cluster) (holders []Holder) {
	unseen := map[fleet.ID]bool{}
	for id := range records.Inventory().All {
		if id.IsCluster() && clusters[id] == nil {
			unseen[id] = true
		}
	}
	for id, record := range clusters {
		if record.Damage != nil {
			unseen[id] = true
		}
	}
	// The instance's record has a problem about a cluster only when the cluster's own could not take it.
	for _, problem := range records.Instance().Problems {
		if id, isID := fleet.ParseID(problem.Object); isID && id.IsCluster() {
			unseen[id] = true
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(unseen), fleet.ID.Compare) {
		holders = append(holders, Holder{id, stage("record", state.Unverified,
			"it has no record that is up to date, so what it uses is unknown; mend what gitsync status reports, and sync")})
	}
	return holders
}

func stage(name string, progress state.StageState, message string) state.NamedStage {
	return state.NamedStage{Name: name, Stage: state.Stage{State: progress, Message: message}}
}
