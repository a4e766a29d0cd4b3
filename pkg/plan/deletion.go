package plan

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// deletion is a managed object that Git no longer has.
type deletion struct {
	it   *item
	file string
	// held, if set, is why it is not deleted now.
	held string
}

func (d *deletion) problem(severity fleet.Severity, problem, format string, arguments ...any) fleet.Problem {
	return fleet.Problem{Severity: severity, Code: problem, Object: d.it.id.String(), File: d.file, Message: fmt.Sprintf(format, arguments...)}
}

// planDeletions decides which of the removed objects go, and which of those may go now.
func (p *planner) planDeletions(removed []fleet.ID) {
	var candidates []*deletion
	for _, id := range removed {
		it := p.item(id)
		d := &deletion{it: it, file: it.entry.File}
		switch {
		case it.declared != nil || slices.Contains(p.to.Rejected, id): // An alias lives on in it, or Git still has it.
		case p.live == nil:
			d.file = p.from.Objects[id].File
			candidates = append(candidates, d)
		case tree.String(it.before, "metadata", "labels", state.InstanceLabel) != p.live.Instance:
			p.forget = append(p.forget, id) // It is gone, or was handed over.
		default:
			candidates = append(candidates, d)
		}
	}
	switch {
	case len(candidates) == 0:
		return
	case len(p.to.Unreadable) > 0:
		p.report(fleet.Problem{Severity: fleet.Warning, Code: code.DeletionDeferred, File: p.to.Unreadable[0],
			Message: "nothing is deleted while a part of the revision cannot be read; correct it first"})
		return
	case len(p.to.Objects) == 0:
		p.report(fleet.Problem{Severity: fleet.Error, Code: code.EmptyRevision,
			Message: "the revision holds no objects, so nothing is deleted; check the roots, or keep one object (a Namespace will do) while you retire the rest"})
		return
	}

	// Pools and clusters come first, since what they reference depends on whether they go.
	refused := false
	for _, d := range candidates {
		if d.it.id.IsCluster() || d.it.id.IsPool() {
			p.deleteMember(d)
			refused = refused || d.held == heldByError
		}
	}
	for _, d := range candidates {
		if !d.it.id.IsCluster() && !d.it.id.IsPool() {
			p.deleteOther(d, refused)
		}
	}
	p.limitDeletions()
}

func (p *planner) deletionOf(it *item) *deletion {
	if i := slices.IndexFunc(p.deletions, func(d *deletion) bool { return d.it == it }); i >= 0 {
		return p.deletions[i]
	}
	return nil
}

// goes reports whether the object is to be deleted, now or once its turn has come.
func (p *planner) goes(it *item) bool {
	d := p.deletionOf(it)
	return d != nil && (d.held == "" || d.held == heldByUse)
}

func (p *planner) deleteMember(d *deletion) {
	c, allowed := p.clusterOf[d.it.id], p.profile.Prune.Allows
	p.deletions = append(p.deletions, d)
	remaining := slices.IndexFunc(c.pools, func(pl *pool) bool { return pl.git != nil })
	switch {
	case tree.Get(d.it.before, "metadata", "deletionTimestamp") != nil:
		d.held = heldByUse
	// Consent to delete a cluster covers its pools, which HyperShift would delete with it.
	case !allowed(d.it.id) && (c.git != nil || !allowed(c.id)):
		d.held = heldByError
		p.report(d.problem(fleet.Error, code.DeletionNotAllowed, "it is gone from Git but stays, with all that it references; restore it, or list %s in prune.allow", d.it.id), c)
	case c.held != "":
		d.held = c.held
	case !d.it.id.IsCluster():
	case remaining >= 0:
		d.held = heldByError
		p.report(d.problem(fleet.Error, code.DeletionNotAllowed, "deleting it would delete %s, which is still in Git; remove that too", c.pools[remaining].id), c)
	default:
		for _, pl := range c.pools {
			if p.live != nil && pl.entry.APIVersion == "" {
				p.report(d.problem(fleet.Warning, code.DeletionCascades, "HyperShift deletes %s with it, which gitsync does not manage; move its workloads first", pl.id), c)
			} else if p.live != nil {
				d.held = heldByUse
			}
		}
	}
}

func (p *planner) deleteOther(d *deletion, refused bool) {
	id := d.it.id
	needed := id
	if secret, provides := p.before[id].Provides(); provides {
		needed = secret // Its Secret would be garbage-collected with it.
	}
	isNamespace := id.Kind == "Namespace" && id.Group == ""
	var keeper *fleet.Object
	leaving := false
	if needed.IsSource() || isNamespace {
		p.eachUser(func(user *fleet.Object) {
			if !slices.Contains(user.References(), needed) && (!isNamespace || user.ID.Namespace != id.Name) {
				return
			}
			// A user that the change does not touch stays as it is.
			it := p.items[user.ID]
			stays := it == nil || !p.goes(it) && (isNamespace || it.target != nil && slices.Contains(fleet.NewObject(it.target).References(), needed))
			if leaving = true; stays && (keeper == nil || user.ID.Compare(keeper.ID) < 0) {
				keeper = user
			}
		})
	}

	switch {
	case isNamespace && !p.profile.Prune.Allows(id):
		p.report(d.problem(fleet.Warning, code.DeletionDeferred, "a Namespace is never deleted implicitly, so it stays; list %s in prune.allow to delete it with all that it holds", id))
		return
	case id.IsSource() && p.isProvided(id):
		p.forget = append(p.forget, id) // An ExternalSecret or SealedSecret takes it over.
		return
	case keeper != nil && needed != id && (p.isProvided(needed) || p.to.Objects[needed] != nil), keeper != nil && p.keptByDeviation(keeper.ID, needed):
		return
	case keeper != nil:
		p.report(d.problem(fleet.Warning, code.DeletionDeferred, "it is gone from Git but stays, since %s needs it; restore it, or remove that use", keeper.ID))
		return
	case refused && !id.IsSource():
		d.held = heldByError // It may belong to the cluster that stays.
	case leaving && p.live != nil:
		d.held = heldByUse
	}
	p.deletions = append(p.deletions, d)
}

// keptByDeviation reports whether a user names a source only because gitsync keeps its live reference.
func (p *planner) keptByDeviation(user, source fleet.ID) bool {
	object := p.to.Objects[user]
	return object != nil && !slices.Contains(object.References(), source)
}

// limitDeletions refuses a pass that would shrink the fleet by more than anyone is likely to have meant.
func (p *planner) limitDeletions() {
	var unlisted []*deletion
	for _, d := range p.deletions {
		if d.held == "" && !p.profile.Prune.Allows(d.it.id) && !d.it.id.IsPool() && len(p.users[d.it.id]) == 0 {
			unlisted = append(unlisted, d)
		}
	}
	shrinkage := len(unlisted)
	for _, it := range p.items {
		if it.before == nil && it.target != nil {
			shrinkage--
		}
	}
	// Retired clusters take their sources along, a pass later.
	for _, name := range p.profile.Prune.Allow {
		if fleet.Pattern(hypershift.HostedCluster + "/*/*").Matches(name) {
			shrinkage -= sourcesPerCluster
		}
	}
	if shrinkage <= p.profile.Prune.Limit {
		return
	}
	for _, d := range unlisted {
		d.held = heldByError
	}
	p.report(fleet.Problem{Severity: fleet.Error, Code: code.TooManyDeletions, Path: "prune.limit",
		Message: fmt.Sprintf("%d objects would be deleted, so none is; restore them, or raise prune.limit above %d", len(unlisted), p.profile.Prune.Limit)})
}

// sourcesPerCluster is how many deletions the consent to delete one cluster adds to the limit.
const sourcesPerCluster = 20
