package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// InstanceOf returns the name of the instance that has labelled an object as its own, or "".
func InstanceOf(object tree.Map) string {
	return tree.String(object, "metadata", "labels", InstanceLabel)
}

// GitSource returns the source that the cluster names in Git.
func (a Alias) GitSource(cluster fleet.ID) fleet.ID {
	return fleet.NewID(hypershift.KindAt(a.Path), cluster.Namespace, a.Git)
}

// LiveSource returns the source that the live cluster names, which holds the content of GitSource.
func (a Alias) LiveSource(cluster fleet.ID) fleet.ID {
	return fleet.NewID(hypershift.KindAt(a.Path), cluster.Namespace, a.Live)
}

// IsBeingWritten reports whether a pass has begun this pool's rollout and not got all of it written.
func (p Pool) IsBeingWritten() bool {
	return p.Rollout != nil && p.Rollout.Phase == Writing
}

// HoldsSlot reports whether the pool counts as rolling.
func (p Pool) HoldsSlot() bool { return p.Rollout != nil && p.Rollout.Gated }

// Follows reports whether the record, which may be nil, has a rollout for the named pool.
func (c *Cluster) Follows(pool string) bool {
	return c != nil && c.Pools[pool] != nil && c.Pools[pool].Rollout != nil
}

// AsksForSuspension reports whether a HostedCluster, live or from Git, carries SuspendAnnotation.
func AsksForSuspension(cluster tree.Map) bool {
	return tree.String(cluster, "metadata", "annotations", SuspendAnnotation) == "true"
}

// MissesSuspension reports whether the live HostedCluster is suspended, and the record does not say so yet.
func (c *Cluster) MissesSuspension(live tree.Map) bool {
	return c != nil && c.Managed && !c.Suspended && AsksForSuspension(live)
}

// Describes reports whether the record is of this very HostedCluster, and knows of its suspension and which sources
// it is to have.
func (c *Cluster) Describes(live tree.Map) bool {
	if c.UID != tree.String(live, "metadata", "uid") || c.Wanted == nil || c.MissesSuspension(live) {
		return false
	}
	if c.Managed {
		return true
	}
	// No commit tells when a cluster outside Git comes to name other sources.
	references := hypershift.References(live)
	return len(references) == len(c.Wanted) && !slices.ContainsFunc(references, func(r hypershift.Reference) bool {
		return c.Wanted[r.Path].Name != r.Name
	})
}

// HasOpenWork reports whether the last pass left something for the cluster that needs no new commit to go on.
func (c *Cluster) HasOpenWork() bool {
	for _, pool := range c.Pools {
		if pool.IsBeingWritten() || pool.Rollout != nil && pool.Rollout.Braked {
			return true
		}
	}
	return len(c.Waiting)+len(c.Admitted)+len(c.Problems)+len(c.Uncorrected) > 0 || c.Suspended || c.Drifted ||
		c.Upgrade.IsBeingWritten()
}

// IsFollowed reports whether the cluster has a rollout or an upgrade on record, whether or not that takes a slot.
func (c *Cluster) IsFollowed() bool {
	for _, pool := range c.Pools {
		if pool.Rollout != nil {
			return true
		}
	}
	return c.Upgrade != nil
}

// IsDisrupted reports whether the cluster, whose record may be nil, has a rollout or an upgrade running.
func (c *Cluster) IsDisrupted() bool {
	if c == nil {
		return false
	}
	for _, pool := range c.Pools {
		if pool.HoldsSlot() {
			return true
		}
	}
	return c.Upgrade != nil
}

// Recreates reports whether what waits is the making again of a deleted cluster.
func (w Waiting) Recreates() bool {
	return len(w.Pools)+len(w.Restarts)+len(w.Removals) == 0 && w.Upgrade == nil && !w.Deletes
}

// Commits returns those that are known to have asked for it.
func (w Waiting) Commits() (commits []string) {
	for _, edit := range w.Edits {
		if edit.Commit != "" && !slices.Contains(commits, edit.Commit) {
			commits = append(commits, edit.Commit)
		}
	}
	return commits
}

// BuiltUnknown stands in Pool.Built while nobody knows what the nodes were built from.
const BuiltUnknown = "unknown"

// BuiltFrom returns the digest of the rollout inputs that the live pool's nodes were built from, if the record knows.
// current is the digest of the live pool's present inputs.
func (p Pool) BuiltFrom(live tree.Map, current string) (digest string, known bool) {
	return p.Built, p.Built != "" && p.Built != BuiltUnknown && p.HasSeen(live) && !p.MayRollUnseen(live, current)
}

// MayRollUnseen reports whether someone else may have changed the live pool's zone. That moves no hash, so how far
// its rollout has come leaves no trace. current is the digest of the pool's present inputs.
func (p Pool) MayRollUnseen(live tree.Map, current string) bool {
	return hypershift.CanRollUnseen(live) && p.Applied != "" && current != p.Applied
}

// Under returns what the record is worth under the operator that is running now.
func (p Pool) Under(rules hypershift.Rules) Pool {
	if p.Operator != "" && rules.Running != "" && p.Operator != rules.Running {
		p.Built = BuiltUnknown
	}
	return p
}

// HasSeen reports whether the record was written after the operator last finished building the pool.
func (p Pool) HasSeen(live tree.Map) bool {
	config, template := hypershift.CompletedHashes(live)
	return config == p.ConfigHash && template == p.TemplateHash
}

// ID returns a name for the key that gives nothing away.
func (k Key) ID() string { return k.Digest("key")[:8] }

// IsStray reports whether the entry is that of an object which was found in the cluster, and not in the inventory.
func (e Entry) IsStray() bool { return e.APIVersion != "" && e == Entry{APIVersion: e.APIVersion} }

// OtherCosts words what it costs beside rollouts and an upgrade, or returns "".
func (w Waiting) OtherCosts() string {
	var costs []string
	if slices.Contains(w.Restarts, hypershift.EveryComponent) {
		costs = append(costs, "the restart of the control plane")
	} else if len(w.Restarts) > 0 {
		costs = append(costs, "the restart of "+strings.Join(w.Restarts, ", "))
	}
	for _, removal := range w.Removals {
		nodes := fmt.Sprintf("%d nodes", removal.Nodes)
		if removal.Nodes == 1 {
			nodes = "1 node"
		}
		if removal.AtMost > 0 {
			nodes += fmt.Sprintf(" (up to %d if it grows first)", removal.AtMost)
		}
		if removal.Deletes {
			costs = append(costs, "the deletion of "+removal.Pool+" with "+nodes)
		} else {
			costs = append(costs, "the removal of "+nodes+" from "+removal.Pool)
		}
	}
	if w.Deletes {
		costs = append(costs, "the deletion of the cluster")
	}
	return strings.Join(costs, ", and ")
}
