package diff

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// touchedClusters returns the clusters that the draft's objects bear on, and those that have work left over.
func touchedClusters(d *draft.Draft) map[fleet.ID]bool {
	clusters, sources := map[fleet.ID]bool{}, map[fleet.ID]bool{}
	for id, object := range d.Objects {
		if id.IsSource() {
			sources[id] = true
		}
		for _, cluster := range ownersOf(object, d.Observed) {
			clusters[cluster] = true
		}
	}
	for _, id := range withOpenWork(d) {
		clusters[id] = true
	}

	// An alias writes to the source that the live cluster names, which touches that source's other users in turn.
	for known := -1; known < len(sources); {
		known = len(sources)
		addUsers(d, sources, clusters)
		for id := range clusters {
			for _, source := range sourcesLeftBehind(d, id) {
				sources[source] = true
			}
		}
	}
	return clusters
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
	if seen.Unknown.History || seen.Scope == observed.CommitsOnly {
		return clusters
	}
	// A pool that someone else has added needs the cluster's CAs and pull secret like any other.
	for id, object := range seen.Objects {
		record := seen.Records[object.Cluster()]
		if id.IsPool() && record != nil && record.Managed && record.Pools[id.Name] == nil {
			clusters = append(clusters, object.Cluster())
		}
	}
	return clusters
}

// addUsers adds to clusters those that name one of the sources, live or in Git.
func addUsers(d *draft.Draft, sources, clusters map[fleet.ID]bool) {
	if len(sources) == 0 {
		return
	}
	for user := range d.Fleet() {
		if slices.ContainsFunc(user.References(), func(source fleet.ID) bool { return sources[source] }) {
			clusters[user.Cluster()] = true
		}
	}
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
