package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Why a change is not made now.
const (
	heldByError      = "error"
	heldBySuspension = "suspended"
	heldByDeletion   = "cluster deleted"
	heldByRollout    = "rollout"
	heldByUse        = "in use"
)

// cluster is a HostedCluster that the change may touch. Its item may exist on neither side, if only its pools do.
type cluster struct {
	*item
	pools []*pool
	// record is never nil.
	record *state.Cluster
	// idle is set if it turns out that nothing changes for the cluster.
	idle     bool
	held     string
	problems fleet.Problems

	aliases  []state.Alias
	withheld []state.Withheld
	// hints says, by field, what would have avoided a rollout.
	hints map[string]string
	// unsure is set if the hosted cluster could not be asked whether a rename needs a rollout.
	unsure bool
}

// block holds the cluster back for an error, unless it is held already.
func (c *cluster) block() {
	c.held = cmp.Or(c.held, heldByError)
}

// annotated reports whether Git, or someone with kubectl, set the annotation on the HostedCluster.
func (c *cluster) annotated(key, value string) bool {
	return tree.String(c.stock, "metadata", "annotations", key) == value
}

// members returns the items of the HostedCluster and its pools.
func (c *cluster) members() []*item {
	members := []*item{c.item}
	for _, pool := range c.pools {
		members = append(members, pool.item)
	}
	return members
}

// findRemoved returns the managed objects that Git no longer has.
func (p *planner) findRemoved() []fleet.ID {
	var removed []fleet.ID
	consider := func(id fleet.ID) {
		if p.to.Objects[id] == nil {
			removed = append(removed, id)
		}
	}
	if p.live == nil {
		for id := range p.from.Objects {
			consider(id)
		}
	} else if p.live.Scope != pass.DriftOnly {
		for id := range p.live.Inventory {
			consider(id)
		}
	}
	slices.SortFunc(removed, fleet.ID.Compare)
	return removed
}

// findClusters narrows the fleet down to the clusters that the change may touch. Every later step looks at those alone.
func (p *planner) findClusters(removed []fleet.ID) {
	touched, sources := map[fleet.ID]bool{}, map[fleet.ID]bool{}
	touch := func(id fleet.ID) {
		switch {
		case id.IsSource():
			sources[id] = true
		case id.IsCluster():
			touched[id] = true
		case id.IsPool() && p.before[id] == nil && p.to.Objects[id] == nil:
			// Only a record still knows whose pool it was.
			for cluster, record := range p.records {
				if cluster.Namespace == id.Namespace && record.Pools[id.Name] != nil {
					touched[cluster] = true
				}
			}
		}
		for _, object := range []*fleet.Object{p.before[id], p.to.Objects[id]} {
			if object != nil && object.Cluster() != (fleet.ID{}) {
				touched[object.Cluster()] = true
			}
		}
	}
	for id, object := range p.to.Objects {
		if p.mayDiffer(id, object) {
			touch(id)
		}
	}
	for _, id := range slices.Concat(removed, p.to.Rejected) {
		touch(id)
	}
	for id, record := range p.records {
		if p.live != nil && needsAnotherLook(record) || p.live == nil && len(record.Withheld) > 0 && p.from.Profile.InPlace != p.profile.InPlace {
			touched[id] = true
		}
	}

	if p.live != nil && p.live.Scope != pass.CommitsOnly {
		// A pool that someone else has added needs the cluster's CAs and pull secret like any other.
		for id, object := range p.before {
			if record := p.records[object.Cluster()]; id.IsPool() && record != nil && record.Managed && record.Pools[id.Name] == nil {
				touched[object.Cluster()] = true
			}
		}
	}

	// An alias writes to the source that the live cluster names, so that one's users are touched too.
	for known := -1; known < len(sources); {
		known = len(sources)
		if known > 0 {
			p.eachUser(func(user *fleet.Object) {
				if slices.ContainsFunc(user.References(), func(source fleet.ID) bool { return sources[source] }) {
					touched[user.Cluster()] = true
				}
			})
		}
		for id := range touched {
			if before, after := p.before[id], p.to.Objects[id]; before != nil && after != nil {
				for _, source := range before.References() {
					if !slices.Contains(after.References(), source) {
						sources[source] = true
					}
				}
			}
		}
	}
	p.gather(touched)
}

// mayDiffer reports whether an object from Git is worth planning. It is the one step that sees every object.
func (p *planner) mayDiffer(id fleet.ID, object *fleet.Object) bool {
	if p.live == nil {
		old := p.from.Objects[id]
		return old != object && (old == nil || !tree.Equal(old.Content, object.Content)) && p.item(id).differs()
	}
	if p.live.Scope == pass.CommitsOnly && p.live.Settled[id] == object {
		return false
	}
	it := p.item(id)
	if it.committed() || it.entry.Declared != it.entry.Applied || it.differs() && p.live.Scope != pass.CommitsOnly || it.entry.File != object.File {
		return true
	}
	delete(p.items, id)
	return false
}

func needsAnotherLook(record *state.Cluster) bool {
	for _, pool := range record.Pools {
		if pool.Rollout != nil && pool.Rollout.Phase == state.Writing {
			return true
		}
	}
	return len(record.Waiting) > 0 || len(record.Problems) > 0 || record.Suspended
}

// eachUser visits every HostedCluster and NodePool on both sides.
func (p *planner) eachUser(visit func(*fleet.Object)) {
	for _, side := range []map[fleet.ID]*fleet.Object{p.before, p.to.Objects} {
		for _, object := range side {
			if object.ID.Group == hypershift.Group && object.Cluster().Kind != "" {
				visit(object)
			}
		}
	}
}

// gather builds the touched clusters with their pools and sources.
func (p *planner) gather(touched map[fleet.ID]bool) {
	if len(touched) == 0 {
		return
	}
	for _, id := range slices.SortedFunc(maps.Keys(touched), fleet.ID.Compare) {
		c := &cluster{item: p.item(id), record: p.records[id], hints: map[string]string{}}
		if c.record == nil {
			c.record = &state.Cluster{}
		}
		p.clusters, p.clusterOf[id] = append(p.clusters, c), c
	}
	p.eachUser(func(user *fleet.Object) {
		if c := p.clusterOf[user.Cluster()]; c != nil && p.clusterOf[user.ID] == nil {
			c.pools, p.clusterOf[user.ID] = append(c.pools, p.newPool(user.ID, c)), c
		}
	})
	for _, c := range p.clusters {
		slices.SortFunc(c.pools, func(a, b *pool) int { return a.id.Compare(b.id) })
		for _, member := range c.members() {
			for _, object := range []*fleet.Object{p.before[member.id], member.git} {
				if object == nil {
					continue
				}
				for _, source := range object.References() {
					p.addUser(p.item(source), member)
				}
			}
		}
	}
}

func (p *planner) addUser(source, user *item) {
	if users := p.users[source.id]; len(users) == 0 || users[len(users)-1] != user {
		p.users[source.id] = append(users, user)
	}
}

// clustersUsing returns the touched clusters that an object belongs to or is named by.
func (p *planner) clustersUsing(it *item) []*cluster {
	if c := p.clusterOf[it.id]; c != nil {
		return []*cluster{c}
	}
	var clusters []*cluster
	for _, user := range p.users[it.id] {
		clusters = append(clusters, p.clusterOf[user.id])
	}
	return slices.Compact(clusters)
}

// poolsUsing returns the pools whose nodes may be built from an object.
func (p *planner) poolsUsing(it *item) []*pool {
	users := p.users[it.id]
	if p.clusterOf[it.id] != nil {
		users = []*item{it}
	}
	var pools []*pool
	seen := map[*pool]bool{}
	for _, user := range users {
		for _, pool := range p.clusterOf[user.id].pools {
			if (user.id.IsCluster() || pool.item == user) && !seen[pool] {
				pools, seen[pool] = append(pools, pool), true
			}
		}
	}
	return pools
}

// leaveOutOfScope undoes the changes that this pass is not to make, and marks the clusters that are left with none.
func (p *planner) leaveOutOfScope() {
	if p.live == nil {
		return
	}
	for _, it := range p.items {
		if it.declared == nil {
			continue
		}
		it.applied = it.digest
		if it.git == nil || !tree.Equal(it.declared, it.git.Content) {
			it.applied = p.live.Key.Digest(tree.JSON(it.declared))
		}
		it.drifted = !it.committed() && it.applied == it.entry.Applied
		// A correction that waits for approval stays in scope until it is made.
		awaited := slices.ContainsFunc(p.clustersUsing(it), func(c *cluster) bool {
			return slices.ContainsFunc(c.record.Waiting, func(w state.Waiting) bool {
				return slices.Contains(w.Drifted, it.id.String()) || len(w.Pools) == 0 // The cluster is to be made again.
			}) ||
				slices.ContainsFunc(c.pools, func(pool *pool) bool { return pool.resuming() })
		})
		if p.live.Scope == pass.CommitsOnly && it.drifted && !awaited || p.live.Scope == pass.DriftOnly && !it.drifted || it.drifted && p.ignoresWhole(it) {
			it.config, it.stock, it.target, it.skipped = nil, it.before, it.before, true
		}
	}
	for _, c := range p.clusters {
		samePools := len(c.record.Pools) <= len(c.pools) &&
			!slices.ContainsFunc(c.pools, func(pl *pool) bool { return pl.before != nil && c.record.Managed && c.record.Pools[pl.id.Name] == nil })
		c.idle = !needsAnotherLook(c.record) && samePools && !slices.ContainsFunc(p.itemsOf(c), func(it *item) bool {
			return it.pending() || it.git == nil && it.declared == nil && it.entry.APIVersion != "" && p.live.Scope != pass.DriftOnly ||
				slices.Contains(p.to.Rejected, it.id)
		})
	}
}

// itemsOf returns a cluster's own items and the sources that it names on either side.
func (p *planner) itemsOf(c *cluster) []*item {
	items := c.members()
	add := func(id fleet.ID) {
		if it := p.item(id); !slices.Contains(items, it) {
			items = append(items, it)
		}
	}
	for _, member := range c.members() {
		for _, object := range []*fleet.Object{p.before[member.id], member.git} {
			if object != nil {
				for _, source := range object.References() {
					add(source)
				}
			}
		}
	}
	for _, alias := range c.aliases {
		add(aliasSource(c, alias.Path, alias.Live))
	}
	return items
}

// sortedItems returns the items in the order in which they are written: what is needed before what needs it.
func (p *planner) sortedItems() []*item {
	rank := func(id fleet.ID) int {
		switch {
		case id.Kind == "Namespace" && id.Group == "":
			return 0
		case id.IsCluster():
			return 2
		case id.IsPool():
			return 3
		}
		return 1
	}
	return slices.SortedFunc(maps.Values(p.items), func(a, b *item) int {
		if order := rank(a.id) - rank(b.id); order != 0 {
			return order
		}
		return a.id.Compare(b.id)
	})
}
