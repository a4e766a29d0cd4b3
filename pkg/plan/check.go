package plan

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// check finds the problems of what changes, and holds back the clusters that they touch.
func (p *planner) check() {
	p.checkReading()
	for _, it := range p.sortedItems() {
		if it.git != nil && !it.skipped && (it.differs() || it.committed()) {
			p.checkObject(it)
		}
		if p.live == nil {
			continue
		}
		if veto, vetoed := p.live.Vetoes[it.id]; vetoed {
			p.refuse(it, veto)
		}
		if it.pending() {
			p.checkOwner(it)
		}
	}
	for _, c := range p.clusters {
		if c.idle {
			continue
		}
		p.checkLiveState(c)
		for _, member := range c.members() {
			if member.git != nil && !member.skipped {
				p.checkReferences(c, member)
			}
		}
		if c.git != nil && c.stock != nil {
			p.checkCluster(c)
		}
		for _, pl := range c.pools {
			if pl.stock != nil {
				p.checkPool(pl)
			}
		}
	}
	p.checkNamespaceCollisions()
	p.holdSharedSources()
}

// checkReading takes in the snapshot's problems. A file that cannot be read holds back whatever was last seen in it.
func (p *planner) checkReading() {
	byName := map[string]*item{}
	for _, id := range p.to.Rejected {
		byName[id.String()] = p.item(id)
	}
	if len(p.to.Problems) > 0 {
		for id, it := range p.items {
			byName[id.String()] = it
		}
	}
	for _, problem := range p.to.Problems {
		if it := byName[problem.Object]; it != nil {
			p.refuse(it, problem)
		} else {
			p.report(problem)
		}
	}
	for _, it := range p.sortedItems() {
		if place, lost := p.lostIn(it); lost {
			for _, c := range p.clustersUsing(it) {
				c.block()
				c.problems = append(c.problems, it.problem(fleet.Error, code.UnreadableFile, "", "it was last seen in %s, which cannot be read; correct that", place))
			}
		}
	}
}

// lostIn returns the unreadable file or root in which an object that is missing from Git may still be.
func (p *planner) lostIn(it *item) (place string, lost bool) {
	file := it.entry.File
	if p.live == nil && p.from.Objects[it.id] != nil {
		file = p.from.Objects[it.id].File
	}
	if it.git != nil || file == "" {
		return "", false
	}
	for _, place := range p.to.Unreadable {
		if place == "." || strings.HasPrefix(file+"/", place+"/") {
			return place, true
		}
	}
	return "", false
}

// checkObject finds what the API server would refuse.
func (p *planner) checkObject(it *item) {
	switch {
	case it.git.Encrypted:
		p.refuse(it, it.problem(fleet.Warning, code.SecretEncrypted, "",
			"no key at hand opens this object, so it may have changed, and the plan assumes that it has; give a SOPS key to be sure"))
	case it.id.IsSource():
		p.checkSource(it)
	case !it.id.IsCluster() && !it.id.IsPool() || !it.differs():
	case p.schema(it.id.Kind) == nil:
		p.report(fleet.Problem{Severity: fleet.Warning, Code: code.ValidationSkipped,
			Message: "HostedClusters and NodePools were not checked against their CRDs; set crds.source in the profile, or --crds"})
		// Unnoticed, these would make the pool look empty, and so hide its rollout.
		for _, path := range hypershift.UnreadableSizes(it.stock) {
			p.refuse(it, it.problem(fleet.Error, code.InvalidField, path, "the value is not a whole number; write one, without quotes"))
		}
	default:
		for _, fault := range p.schema(it.id.Kind).Validate(it.stock, it.before) {
			p.refuse(it, it.problem(fleet.Error, fault.Code, fault.Path, "%s", hypershift.WithoutPasswords(fault.Message)))
		}
	}
}

func (p *planner) checkSource(it *item) {
	private := slices.ContainsFunc(tree.Keys(tree.Object(it.git.Content, "data")), func(key string) bool { return key != hypershift.SSHKeyKey })
	if it.id.Kind == hypershift.Secret && private && !it.git.Decrypted && !it.drifted {
		p.report(it.problem(fleet.Warning, code.PlaintextSecret, "",
			"anyone who can read the repository can read this Secret; encrypt it with SOPS, or use an ExternalSecret or SealedSecret"))
	}
	if it.before == nil {
		return
	}
	frozen := []string{"type"}
	if it.before["immutable"] == true {
		frozen = append(frozen, "data", "binaryData", "immutable")
	}
	for _, field := range frozen {
		if !tree.Equal(it.before[field], it.stock[field]) {
			p.refuse(it, it.problem(fleet.Error, code.ImmutableField, field,
				"the %s of this %s cannot be changed; undo the edit, or create one under another name", field, it.id.Kind))
		}
	}
}

func (p *planner) checkOwner(it *item) {
	owner := tree.String(it.before, "metadata", "labels", state.InstanceLabel)
	if owner == "" || owner == p.live.Instance {
		return
	}
	problem := it.problem(fleet.Error, code.OwnedByOtherInstance, "",
		"the gitsync instance %q manages this object; remove it from one instance's roots, or hand it over by removing its label %s", owner, state.InstanceLabel)
	if it.id.Kind == "Namespace" {
		// Instances may well put their clusters in one namespace.
		problem.Severity, it.target, it.stock, it.skipped = fleet.Warning, it.before, it.before, true
	}
	p.refuse(it, problem)
}

// checkLiveState holds back a cluster that is suspended, or that someone else has deleted.
func (p *planner) checkLiveState(c *cluster) {
	suspension := tree.Path{"metadata", "annotations", state.SuspendAnnotation}
	switch {
	case c.suspended():
		c.held = heldBySuspension
		p.report(c.problem(fleet.Warning, code.ClusterSuspended, suspension.String(), "nothing is written for this cluster; remove the annotation to resume"), c)
	case p.live == nil || c.git == nil:
	case tree.Get(c.before, "metadata", "deletionTimestamp") != nil:
		c.held = heldByDeletion
		p.report(c.problem(fleet.Warning, code.ClusterDeleted, "", "the cluster is being deleted, though Git has it; remove it from Git, or approve making it again once it is gone"), c)
	case c.before == nil && c.record.UID != "":
		u := &unit{recreates: c, uninvited: true, id: p.live.Key.Digest("recreate", c.record.UID, c.digest)[:12], when: Now}
		if p.units = append(p.units, u); !p.approved(u) || c.skipped {
			c.held, u.when, u.message = heldByDeletion, Approval, "making the deleted cluster again gives an empty one; run gitsync approve "+u.id
			p.report(c.problem(fleet.Warning, code.ClusterDeleted, "", "someone else deleted the cluster; remove it from Git, or run gitsync approve %s to make it again", u.id), c)
		}
	}
}

// suspended reports whether Git or the live object carries the annotation. Git's is never written, so removing it there is enough.
func (c *cluster) suspended() bool {
	return c.annotated(state.SuspendAnnotation, "true") || c.owners != nil && tree.String(c.before, "metadata", "annotations", state.SuspendAnnotation) == "true" ||
		c.git != nil && tree.String(c.git.Content, "metadata", "annotations", state.SuspendAnnotation) == "true"
}

// holdSharedSources decides which objects the held clusters take with them.
// A source goes ahead for the clusters that are well, unless one that uses it is suspended.
func (p *planner) holdSharedSources() {
	for _, it := range p.sortedItems() {
		clusters := p.clustersUsing(it)
		switch {
		case it.blocked != "" || len(clusters) == 0:
		case it.before != nil && slices.ContainsFunc(clusters, func(c *cluster) bool { return c.held == heldBySuspension }):
			it.blocked = heldBySuspension
		case !slices.ContainsFunc(clusters, func(c *cluster) bool { return c.held == "" }):
			it.blocked = clusters[0].held
		}
	}
}
