// Package drift keeps the account of the objects that differ from Git and were not corrected.
//
// The account is for people, and steers no write. It has names and paths, never a value, and its size is bounded.
package drift

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// These keep the account well within the size of a record.
const (
	maxNamed           = 1000
	maxDetailed        = 100
	maxFieldsOfOne     = 10
	maxClustersOfOne   = 20
	maxCharactersInOne = 120
)

// Account is the drift that is outstanding.
type Account struct {
	Objects  []string
	Details  []state.DriftDetail
	Clusters []string
}

// In returns the changes of a plan that would correct drift.
func In(planned *plan.Plan) []plan.Change {
	return slices.DeleteFunc(slices.Clone(planned.Changes), func(change plan.Change) bool { return !change.Drift })
}

// NotCorrected returns the drift that a pass with this plan held back or failed to write.
func NotCorrected(done *plan.Plan) []plan.Change {
	return slices.DeleteFunc(In(done), func(change plan.Change) bool {
		failed := slices.ContainsFunc(done.Problems, func(problem fleet.Problem) bool {
			return problem.Object == change.Object && problem.Severity == fleet.Error
		})
		return change.Held == "" && !failed
	})
}

// Describe returns the account of the given changes. It finds their clusters in Git and in the cache.
func Describe(left []plan.Change, git *fleet.Snapshot, cache *live.Cache) Account {
	var account Account
	if len(left) == 0 {
		return account
	}
	users, drifted := usersOf(git.Objects, cache.All()), map[string]bool{}
	for i, change := range left {
		maps.Copy(drifted, users[change.Object])
		if i < maxNamed {
			account.Objects = append(account.Objects, change.Object)
		}
		if i < maxDetailed {
			account.Details = append(account.Details, detailOf(change, users[change.Object]))
		}
	}
	account.Clusters = slices.Sorted(maps.Keys(drifted))
	return account
}

func detailOf(change plan.Change, users map[string]bool) state.DriftDetail {
	clusters := slices.Sorted(maps.Keys(users))
	detail := state.DriftDetail{
		Object: change.Object, Deleted: change.Action == plan.Create,
		Clusters: clusters[:min(len(clusters), maxClustersOfOne)],
	}
	for _, field := range change.Fields[:min(len(change.Fields), maxFieldsOfOne)] {
		detail.Fields = append(detail.Fields, fmt.Sprintf("%.*s", maxCharactersInOne, field.Path))
	}
	return detail
}

// usersOf returns, for each object, the clusters that it is a part or a source of, as namespace/name.
// The live objects count too, because under an alias they name another source than Git does.
func usersOf(inGit, inCluster map[fleet.ID]*fleet.Object) map[string]map[string]bool {
	users := map[string]map[string]bool{}
	for _, objects := range []map[fleet.ID]*fleet.Object{inGit, inCluster} {
		for id, object := range objects {
			cluster := object.Cluster()
			if cluster == (fleet.ID{}) {
				continue
			}
			for _, used := range append([]fleet.ID{id}, object.References()...) {
				if users[used.String()] == nil {
					users[used.String()] = map[string]bool{}
				}
				users[used.String()][cluster.Namespace+"/"+cluster.Name] = true
			}
		}
	}
	for id, object := range inGit {
		if secret, provides := object.Provides(); provides {
			users[id.String()] = users[secret.String()]
		}
	}
	return users
}

// WriteTo puts the account in the instance's record.
func (a Account) WriteTo(record *state.Instance) {
	record.Drift, record.DriftDetails, record.DriftedClusters = a.Objects, a.Details, a.Clusters
}

// WorthRechecking reports whether a commit or an edit can make the recorded account wrong for long.
// Where drift is corrected and none is outstanding, the next scheduled check leaves none again.
func WorthRechecking(profile fleet.Profile, record state.Instance) bool {
	return profile.Drift.Action == "report" || len(record.Drift) > 0
}

// Record stores the drift that a plan has found and not corrected.
func Record(ctx context.Context, connection *live.Cluster, git *fleet.Snapshot, planned *plan.Plan) error {
	return connection.Records.UpdateInstance(ctx, Describe(In(planned), git, connection.Objects).WriteTo)
}
