package diff

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// touchedClusters returns the clusters that the draft's objects bear on, and those that have work left over.
func touchedClusters(d *draft.Draft) map[fleet.ID]bool {
	clusters := map[fleet.ID]bool{}
	// ties says, for each source that has been looked at, whether its users have to be planned together.
	ties := map[fleet.ID]bool{}
	for id, object := range d.Objects {
		if id.IsSource() {
			ties[id] = true
		}
		for _, cluster := range ownersOf(object, d.Observed) {
			clusters[cluster] = true
		}
	}
	for _, id := range withOpenWork(d) {
		clusters[id] = true
	}

	// A touched cluster brings in its sources that are not simply as in Git, and each of those its other users.
	for grew := len(clusters)+len(ties) > 0; grew; {
		grew = false
		for id := range clusters {
			for _, source := range sourcesLeftBehind(d, id) {
				ties[source] = true
			}
		}
		for user := range d.Fleet() {
			grew = spread(d, user, clusters, ties) || grew
		}
	}
	return clusters
}

// spread follows the references of one HostedCluster or NodePool both ways, and reports whether that added anything.
func spread(d *draft.Draft, user *fleet.Object, clusters, ties map[fleet.ID]bool) (grew bool) {
	if !clusters[user.Cluster()] {
		if slices.ContainsFunc(user.References(), func(source fleet.ID) bool { return ties[source] }) {
			clusters[user.Cluster()] = true
			return true
		}
		return false
	}
	for _, id := range user.References() {
		if _, lookedAt := ties[id]; !lookedAt {
			// Planned for this user alone, a source that holds an alias for another would get Git's old content back.
			source := d.Object(id)
			ties[id] = source.Differs() || source.Entry.Declared != source.Entry.Applied
			grew = grew || ties[id]
		}
	}
	return grew
}

// ownersOf returns the clusters that a HostedCluster is, or a NodePool belongs to, live or in Git.
func ownersOf(object *draft.Object, seen *observed.Observed) []fleet.ID {
	if object.ID.IsCluster() {
		return []fleet.ID{object.ID}
	}
	if !object.ID.IsPool() {
		return nil
	}
	var clusters []fleet.ID
	for _, pool := range []*fleet.Object{object.Live, object.Git} {
		if pool != nil {
			clusters = append(clusters, pool.Cluster())
		}
	}
	if len(clusters) > 0 {
		return clusters
	}
	// Only a record still knows whose pool it was.
	for cluster, record := range seen.Records {
		if cluster.Namespace == object.ID.Namespace && record.Pools[object.ID.Name] != nil {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

// withOpenWork returns the clusters that need a look though none of their objects has changed.
func withOpenWork(d *draft.Draft) []fleet.ID {
	seen := d.Observed
	deliveryChanged := seen.Profile != nil && seen.Profile.InPlace != d.Git.Profile.InPlace
	var clusters []fleet.ID
	for id, record := range seen.Records {
		isUnfinished := !seen.Unknown.History && record.HasOpenWork()
		mayStopWithholding := deliveryChanged && len(record.Withheld) > 0
		if isUnfinished || mayStopWithholding {
			clusters = append(clusters, id)
		}
	}
	for _, object := range seen.Objects {
		if object.Cluster().Kind != "" && d.HasStaleRecord(object) {
			clusters = append(clusters, object.Cluster())
		}
	}
	return clusters
}

// sourcesLeftBehind returns the sources that a live HostedCluster names and the one in Git does not.
func sourcesLeftBehind(d *draft.Draft, cluster fleet.ID) []fleet.ID {
	live, inGit := d.Observed.Objects[cluster], d.Git.Objects[cluster]
	if live == nil || inGit == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(live.References()), func(source fleet.ID) bool {
		return slices.Contains(inGit.References(), source)
	})
}
