package statuspage

import (
	"net/url"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
)

// filter picks clusters. An empty field picks all.
type filter struct {
	// Query is a state, or the name of a cluster or pool, or a part of such a name. With a star at its end, it is a part.
	Query        string
	State, Stage string
	// Cluster is namespace/name, for the view of one cluster.
	Cluster string
}

func readFilter(query url.Values) filter {
	read := func(key string) string { return strings.ToLower(strings.TrimSpace(query.Get(key))) }
	return filter{Query: read("q"), State: read("state"), Stage: read("stage"), Cluster: read("cluster")}
}

// pick returns the clusters that match. A whole name matches only itself, so that prod can be told from prod-eu.
// alike counts the clusters that this leaves out.
func (f filter) pick(all []status.Cluster) (picked []status.Cluster, alike int) {
	var exact []status.Cluster
	part := strings.Trim(f.Query, "*")
	for _, cluster := range all {
		fullName := cluster.Namespace + "/" + cluster.Name
		if !allows(f.State, string(cluster.State)) || !allows(f.Stage, cluster.Stage) || !allows(f.Cluster, fullName) {
			continue
		}
		if f.Query == cluster.Name || f.Query == fullName || slices.Contains(cluster.Pools, f.Query) {
			exact = append(exact, cluster)
		}
		hasPart := func(name string) bool { return strings.Contains(name, part) }
		if f.Query == string(cluster.State) || hasPart(fullName) || slices.ContainsFunc(cluster.Pools, hasPart) {
			picked = append(picked, cluster)
		}
	}
	if len(exact) > 0 {
		return exact, len(picked) - len(exact)
	}
	return picked, 0
}

func allows(wanted, value string) bool { return wanted == "" || wanted == value }
