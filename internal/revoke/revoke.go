// Package revoke decides whether the earlier contents of a Secret or ConfigMap may be revoked.
//
// It is the only place that says so: the command, the page, the metric and the event all show its verdicts. It is pure,
// and reads only the records of one instance. Whatever those do not prove counts as a holder of old content.
package revoke

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Records are those of one instance.
type Records interface {
	Instance() state.Instance
	Clusters() map[fleet.ID]*state.Cluster
	Inventory() map[fleet.ID]state.Entry
}

// Observations is what the caller knows beyond the records. The zero value adds nothing.
type Observations struct {
	// Doubt says why the records may be out of date.
	Doubt string
	// Exists, if set, reports whether a HostedCluster exists now.
	Exists func(fleet.ID) bool
}

// Verdict is the answer for one source, for all the clusters that use it.
type Verdict struct {
	// Source has the name that Git gives it.
	Source fleet.ID
	// Commit and Since name the content that is to stay. Commit is empty if that does not come from a commit.
	Commit string
	Since  time.Time
	Uses   []Use
	// Holders is empty if everything before that content may be revoked.
	Holders []Holder
}

// Revocable reports whether nothing holds an earlier content.
func (v Verdict) Revocable() bool { return len(v.Holders) == 0 }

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
func Changed(records Records, seen Observations) []Verdict {
	return judge(records, seen, use.hasChanged)
}

// Named returns the verdicts that speak of a source, by its name in Git, its live name or its previous one.
// There can be several, if clusters that shared it have gone separate ways.
func Named(records Records, seen Observations, source fleet.ID) []Verdict {
	return judge(records, seen, func(u use) bool { return u.isKnownAs(source) })
}

// judge gives a verdict on every source that has a use of interest.
func judge(records Records, seen Observations, isOfInterest func(use) bool) []Verdict {
	clusters := records.Clusters()
	bySource := map[fleet.ID][]use{}
	for u := range usesIn(clusters, seen) {
		if isOfInterest(u) {
			bySource[u.source()] = nil
		}
	}
	if len(bySource) == 0 {
		return nil
	}
	// holding lists, by digest, the uses that may have that content somewhere.
	holding := map[string][]use{}
	for u := range usesIn(clusters, seen) {
		if uses, wanted := bySource[u.source()]; wanted {
			bySource[u.source()] = append(uses, u)
		}
		for _, digest := range u.mayHold() {
			holding[digest] = append(holding[digest], u)
		}
	}

	doubts, unseen := instanceDoubts(records.Instance(), seen), unseenClusters(records, clusters)
	var verdicts []Verdict
	for _, source := range slices.SortedFunc(maps.Keys(bySource), fleet.ID.Compare) {
		uses := bySource[source]
		slices.SortFunc(uses, use.compare)
		verdict := verdictOn(source, uses)
		verdict.Holders = slices.Concat(doubts, verdict.Holders, unseen[source.Namespace], otherHolders(uses, holding))
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// verdictOn judges a source by its own uses.
func verdictOn(source fleet.ID, uses []use) Verdict {
	verdict := Verdict{Source: source}
	hasChanged := slices.ContainsFunc(uses, use.hasChanged)
	for _, u := range uses {
		verdict.Uses = append(verdict.Uses, Use{u.cluster.ID(), u.path})
		if commit, since := u.content(); since.After(verdict.Since) && (u.hasChanged() || !hasChanged) {
			verdict.Commit, verdict.Since = commit, since
		}
		for _, stage := range u.holders(hasChanged) {
			verdict.Holders = append(verdict.Holders, Holder{u.cluster.ID(), stage})
		}
	}
	if !hasChanged {
		verdict.Holders = append(verdict.Holders, Holder{NamedStage: stage(state.SourceStage, state.Unverified,
			"gitsync has seen no change of its content, so what it has now is in use")})
	}
	return verdict
}

// otherHolders finds a source's earlier contents under other names. Revoking one would break those too.
func otherHolders(uses []use, holding map[string][]use) (holders []Holder) {
	earlier := map[string]bool{}
	for _, u := range uses {
		if u.rotation == nil {
			continue
		}
		for _, digest := range u.rotation.Earlier {
			earlier[digest] = true
		}
	}
	for _, u := range uses {
		delete(earlier, u.live.Digest)
	}
	var others []use
	for digest := range earlier {
		for _, other := range holding[digest] {
			if other.source() != uses[0].source() {
				others = append(others, other)
			}
		}
	}
	slices.SortFunc(others, use.compare)
	for _, other := range slices.CompactFunc(others, func(a, b use) bool { return a.compare(b) == 0 }) {
		holders = append(holders, Holder{other.cluster.ID(), stage("another source", state.NotReachable,
			"it has the same earlier content from "+other.source().String()+"; finish rotating that too")})
	}
	return holders
}

// instanceDoubts says why Git may have content that no record knows of.
func instanceDoubts(instance state.Instance, seen Observations) []Holder {
	var why string
	switch {
	case cmp.Or(seen.Doubt, instance.SourceError) != "":
		why = "the newest commit may not be applied; gitsync status says why"
	case instance.Unreadable:
		why = "a file of the newest commit cannot be read; gitsync status names it"
	case instance.Begun != "":
		why = "a newer commit is being applied"
	default:
		return nil
	}
	return []Holder{{NamedStage: stage("Git", state.Pending, why)}}
}

// unseenClusters returns, by namespace, the clusters that have no usable record. Each may use any source beside it.
func unseenClusters(records Records, clusters map[fleet.ID]*state.Cluster) map[string][]Holder {
	unseen := map[fleet.ID]bool{}
	for id := range records.Inventory() {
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
		if id, isID := ParseID(problem.Object); isID && id.IsCluster() {
			unseen[id] = true
		}
	}
	byNamespace := map[string][]Holder{}
	for _, id := range slices.SortedFunc(maps.Keys(unseen), fleet.ID.Compare) {
		byNamespace[id.Namespace] = append(byNamespace[id.Namespace], Holder{id, stage("record", state.Unverified,
			"it has no record that is up to date, so what it uses is unknown; see gitsync status")})
	}
	return byNamespace
}

// ParseID reads Kind/namespace/name.
func ParseID(text string) (id fleet.ID, ok bool) {
	parts := strings.Split(text, "/")
	if len(parts) != 3 || slices.Contains(parts, "") {
		return fleet.ID{}, false
	}
	return fleet.NewID(parts[0], parts[1], parts[2]), true
}

func stage(name string, progress state.StageState, message string) state.NamedStage {
	return state.NamedStage{Name: name, Stage: state.Stage{State: progress, Message: message}}
}
