package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// This file adds how each cluster is, and what it runs. That is read from the live objects, since a record may be old.

// Health is how a cluster is, whatever Git says.
type Health = hypershift.Health

// expiryWarning is how long before its end a certificate counts as about to expire.
const expiryWarning = 30 * 24 * time.Hour

// Certificate is the first to expire in a source that a cluster names.
type Certificate struct {
	Object    string    `json:"object"`
	ExpiresAt time.Time `json:"expiresAt"`
	// Expiring is set within 30 days of that, and after it.
	Expiring bool `json:"expiring,omitempty"`
}

// Expiring returns the cluster's certificates that are.
func (c Cluster) Expiring() []Certificate {
	return slices.DeleteFunc(slices.Clone(c.Certificates), func(certificate Certificate) bool { return !certificate.Expiring })
}

func certificatesOf(id fleet.ID, record *state.Cluster) (certificates []Certificate) {
	for _, path := range slices.Sorted(maps.Keys(record.Delivery.Sources)) {
		source := record.Delivery.Sources[path]
		certificate := Certificate{Object: fleet.NewID(source.Kind, id.Namespace, source.Name).String(), ExpiresAt: source.ExpiresAt}
		isListed := func(listed Certificate) bool { return listed.Object == certificate.Object }
		if !source.ExpiresAt.IsZero() && !slices.ContainsFunc(certificates, isListed) {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

// reading is what has been made of a cluster's live objects.
type reading struct {
	// members holds the HostedCluster, and then the pools. Any may be nil.
	members        []*fleet.Object
	health         Health
	cause, version string
	poolVersions   map[string]string
}

// readMembers returns the last reading if that is of the same objects, and time cannot have changed it.
func readMembers(cluster Cluster, last reading, seen Observations) reading {
	if seen.Live == nil {
		return reading{health: hypershift.UnknownHealth, cause: "the HostedClusters and NodePools have not been read; " +
			"that takes the ClusterRole gitsync-health"}
	}
	next := reading{members: []*fleet.Object{seen.Live(fleet.NewID(hypershift.HostedCluster, cluster.Namespace, cluster.Name))}}
	for _, name := range cluster.Pools {
		next.members = append(next.members, seen.Live(fleet.NewID(hypershift.NodePool, cluster.Namespace, name)))
	}
	if slices.Equal(next.members, last.members) && last.health != hypershift.Progressing {
		return last
	}
	var hosted tree.Map
	var pools []tree.Map
	for _, member := range next.members {
		switch {
		case member == nil:
		case member.ID.IsCluster():
			hosted = member.Content
		default:
			pools = append(pools, member.Content)
			if version := hypershift.RunningVersion(member.Content); version != nil {
				if next.poolVersions == nil {
					next.poolVersions = map[string]string{}
				}
				next.poolVersions[member.ID.Name] = version.String()
			}
		}
	}
	next.health, next.cause = hypershift.HealthOf(hosted, pools, cluster.Restart != nil, seen.Now)
	if i := slices.Index(next.members, nil); i > 0 && next.health == hypershift.Healthy {
		next.health, next.cause = hypershift.UnknownHealth, "pool "+cluster.Pools[i-1]+" does not exist"
	}
	next.cause = fmt.Sprintf("%.500s", hypershift.WithoutPasswords(next.cause))
	if version, _ := hypershift.HostedOf(hosted, pools...).Completed(); version != nil {
		next.version = version.String()
	}
	return next
}

func (c *Cluster) takeReading(r reading, seen Observations) {
	c.Health, c.HealthCause, c.Version, c.PoolVersions = r.health, r.cause, r.version, r.poolVersions
	switch {
	case seen.ServerError != "":
		c.Health, c.HealthCause = hypershift.UnknownHealth, "the management cluster cannot be seen"
	case c.Health == hypershift.Progressing && c.isStuck():
		c.Health = hypershift.Degraded
	}
	c.Certificates = slices.Clone(c.Certificates)
	for i, certificate := range c.Certificates {
		c.Certificates[i].Expiring = certificate.ExpiresAt.Sub(seen.Now) < expiryWarning
	}
}

func (c Cluster) isStuck() bool {
	return slices.ContainsFunc(c.Rollouts, func(rollout Rollout) bool { return rollout.Stuck }) ||
		c.Upgrade != nil && c.Upgrade.Stuck || c.Restart != nil && c.Restart.Stuck
}

// IsWell reports whether the cluster is seen to be healthy.
func (c Cluster) IsWell() bool { return c.Health == hypershift.Healthy }

// Runs words the versions of its control plane and its pools, or returns "".
func (c Cluster) Runs() string {
	nodes := slices.Compact(slices.SortedFunc(maps.Values(c.PoolVersions), compareVersions))
	if len(nodes) == 0 || slices.Equal(nodes, []string{c.Version}) {
		return c.Version
	}
	return cmp.Or(c.Version, "no version yet") + ", nodes " + strings.Join(nodes, " and ")
}

func compareVersions(a, b string) int {
	first, _ := semver.Parse(a)
	second, _ := semver.Parse(b)
	return cmp.Or(first.Compare(second), cmp.Compare(a, b))
}

// VersionsInOrder returns the keys of Versions, the oldest first.
func (s *Status) VersionsInOrder() []string {
	return slices.SortedFunc(maps.Keys(s.Versions), compareVersions)
}

// IsAllWell reports whether every cluster is in sync and healthy, and nothing else is amiss.
func (s *Status) IsAllWell() bool {
	total := 0
	for _, count := range s.Totals {
		total += count
	}
	return total > 0 && s.Totals[InSync] == total && s.Health[hypershift.Healthy] == total &&
		s.Problems.Errors()+len(s.Drift) == 0 && s.Paused == nil && !s.InDoubt()
}

// healthHeadline counts the clusters that are not healthy: "1 degraded, 2 of unknown health".
func (s *Status) healthHeadline() string {
	var parts []string
	for _, health := range hypershift.Healths {
		switch count := s.Health[health]; {
		case count == 0, health == hypershift.Healthy:
		case health == hypershift.UnknownHealth:
			parts = append(parts, fmt.Sprintf("%d of unknown health", count))
		default:
			parts = append(parts, fmt.Sprintf("%d %s", count, health))
		}
	}
	return strings.Join(parts, ", ")
}
