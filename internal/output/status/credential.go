package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/internal/decide/revoke"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Credential says whether what a Secret or ConfigMap held before its present content, and holds no longer,
// may be revoked.
// It speaks for all the clusters of this instance, and of no other.
type Credential struct {
	Object string `json:"object"`
	// Commit and Since name the content that is to stay. Commit is empty if that does not come from a commit.
	Commit string    `json:"commit,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// From is set if the verdict covers only what the source has held since then.
	From      time.Time `json:"from,omitzero"`
	Revocable bool      `json:"revocable"`
	// Clusters counts those that use it.
	Clusters int `json:"clusters"`
	// A yes has Evidence, the observed facts that it rests on. A no has Holders.
	Evidence []string `json:"evidence,omitempty"`
	Holders  []Holder `json:"holders,omitempty"`
}

// Holder is something that has earlier content, or is not known not to.
type Holder struct {
	// Cluster is namespace/name, or empty for what concerns the whole instance.
	Cluster string `json:"cluster,omitempty"`
	Name    string `json:"holder"`
	Stage
}

// Answer gives the verdict in a sentence.
func (c Credential) Answer() string {
	if c.Revocable {
		return "everything " + event.NameRevocable(c.From, c.Commit, c.Since) + " may be revoked"
	}
	return "keep what came before " + event.NameContent(c.Commit, c.Since) + " for now"
}

// FirstHolders returns at most so many of the holders.
func (c Credential) FirstHolders(limit int) []Holder { return c.Holders[:min(limit, len(c.Holders))] }

// ReadCredential returns the verdicts on a source, whether or not it has been rotated. There are none if no cluster
// uses it, and several if clusters that shared it now name different sources.
func ReadCredential(records Records, seen Observations, source fleet.ID, asked revoke.Asked) []Credential {
	observations := seen.forVerdicts()
	observations.Asked = asked
	return describeCredentials(revoke.Named(records, observations, source))
}

func (o Observations) forVerdicts() revoke.Observations {
	doubt := cmp.Or(o.SourceError, o.ServerError, o.PassError)
	if len(o.Overdue) > 0 {
		doubt = "a " + o.Overdue[0].Activity + " is overdue"
	}
	return revoke.Observations{Doubt: doubt, Exists: o.Exists, LiveDigest: o.LiveDigest}
}

// describeCredentials puts those first that have to be kept.
func describeCredentials(verdicts []revoke.Verdict) []Credential {
	var kept, revocable []Credential
	for _, verdict := range verdicts {
		sameCluster := func(a, b revoke.Use) bool { return a.Cluster == b.Cluster }
		clusters := slices.CompactFunc(slices.Clone(verdict.Uses), sameCluster)
		credential := Credential{
			Object: verdict.Source.String(), Commit: verdict.Commit, Since: verdict.Since, From: verdict.From,
			Revocable: verdict.Revocable(), Clusters: len(clusters), Evidence: verdict.Evidence,
		}
		for _, holder := range verdict.Holders {
			described := Holder{Name: holder.Name, Stage: describeStage(holder.Stage)}
			if holder.Cluster.Name != "" {
				described.Cluster = holder.Cluster.Namespace + "/" + holder.Cluster.Name
			}
			credential.Holders = append(credential.Holders, described)
		}
		if credential.Revocable {
			revocable = append(revocable, credential)
		} else {
			kept = append(kept, credential)
		}
	}
	return append(kept, revocable...)
}

// revocableUses returns the uses of the sources whose earlier contents may be revoked.
func revocableUses(verdicts []revoke.Verdict) map[revoke.Use]bool {
	revocable := map[revoke.Use]bool{}
	for _, verdict := range verdicts {
		for _, use := range verdict.Uses {
			revocable[use] = verdict.Revocable()
		}
	}
	return revocable
}
