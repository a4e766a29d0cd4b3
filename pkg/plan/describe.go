package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// describe turns the planner's findings into a Plan. This is the one place where values leave the planner.
func (p *planner) describe() *Plan {
	plan := Empty()
	plan.To = p.to.Revision
	if p.live == nil {
		plan.From, plan.ProfileChanges = p.from.Revision, p.profileChanges()
	}
	for _, it := range p.sortedItems() {
		if change, ok := p.describeChange(it); ok {
			plan.Changes = append(plan.Changes, change)
		}
	}
	for _, d := range p.deletions {
		plan.Changes = append(plan.Changes, Change{Object: d.it.id.String(), Action: Delete, File: d.file, Held: d.held})
	}
	for _, c := range p.clusters {
		if c.idle {
			continue
		}
		for _, pl := range c.pools {
			if described, ok := p.describePool(pl); ok {
				plan.Pools = append(plan.Pools, described)
			}
		}
	}
	plan.Clusters = p.describeClusters()
	for _, u := range p.units {
		if len(u.gated) == 0 && u.recreates == nil {
			continue
		}
		rollout := Rollout{ID: u.id, Pools: []string{}, Nodes: u.nodes(), When: u.when, Message: u.message}
		for _, c := range u.clusters() {
			rollout.Clusters = append(rollout.Clusters, c.id.Namespace+"/"+c.id.Name)
		}
		for _, pl := range u.gated {
			rollout.Pools = append(rollout.Pools, pl.id.Namespace+"/"+pl.id.Name)
		}
		plan.Rollouts = append(plan.Rollouts, rollout)
	}
	plan.Add(nil, p.problems...)
	return plan
}

func (p *planner) describeChange(it *item) (Change, bool) {
	change := Change{Object: it.id.String(), Action: Update, Drift: it.drifted, Held: it.blocked}
	if it.declared == nil || it.skipped || !it.changes() && (!it.differs() || p.live != nil && !it.committed()) {
		return change, false
	}
	if it.git != nil {
		change.File, change.Uncertain = it.git.File, it.git.Encrypted
	}
	if i := slices.IndexFunc(it.held, func(a *atom) bool { return a.pools[0].unit.when != Now }); i >= 0 && change.Held == "" && p.live != nil {
		change.Held = heldByRollout
	}
	if it.before == nil {
		change.Action = Create
		return change, true
	}

	expand := func(path tree.Path) bool {
		return path[0] != "spec" || len(hypershift.FieldGroup(path.Child(""))) > len(path)
	}
	if it.id.Group != hypershift.Group {
		expand = tree.Everywhere
	}
	deltas := tree.Diff(it.before, it.target, expand)
	written := len(deltas)
	if it.git != nil && !p.isAliasTarget(it) {
		for _, delta := range tree.Diff(it.before, it.stock, expand) {
			if !slices.ContainsFunc(deltas[:written], func(d tree.Delta) bool { return slices.Equal(d.Path, delta.Path) }) {
				deltas = append(deltas, delta)
			}
		}
	}
	for i, delta := range deltas {
		if delta.Path[len(delta.Path)-1] == state.NextSSHKey {
			continue
		}
		field := p.describeField(it, delta)
		d := p.deviationAt(change.Object, delta.Path)
		switch {
		case i < written && slices.ContainsFunc(it.held, func(a *atom) bool { return delta.Path.Within(a.path) && len(a.pools[0].unit.gated) > 0 }):
			field.Effect = Rolling
		case i < written:
			field.Effect = InPlace
		case d != nil:
			field.Effect = d.effect
		case it.postponed:
			field.Effect = Rolling
		default:
			field.Effect = Aliased
		}
		change.Fields = append(change.Fields, field)
	}
	slices.SortStableFunc(change.Fields, func(a, b Field) int { return strings.Compare(a.Path, b.Path) })
	return change, true
}

func (p *planner) isAliasTarget(it *item) bool {
	return slices.ContainsFunc(p.clustersUsing(it), func(c *cluster) bool {
		return slices.ContainsFunc(c.aliases, func(alias state.Alias) bool { return aliasSource(c, alias.Path, alias.Live) == it.id })
	})
}

// confidential reports whether any of an object's values may be secret, whatever its kind.
func (p *planner) confidential(it *item) bool {
	objects := []*fleet.Object{it.git, p.before[it.id]}
	for _, c := range p.clustersUsing(it) {
		for _, alias := range slices.Concat(c.aliases, c.record.Aliases) {
			if aliasSource(c, alias.Path, alias.Live) == it.id {
				objects = append(objects, p.to.Objects[aliasSource(c, alias.Path, alias.Git)])
			}
		}
	}
	return slices.ContainsFunc(objects, func(object *fleet.Object) bool { return object != nil && (object.Decrypted || object.Encrypted) })
}

func (p *planner) describeField(it *item, delta tree.Delta) Field {
	path := delta.Path
	isLabel := path.Within(tree.Path{"metadata", "labels"})
	sensitive := it.id.Kind == hypershift.Secret && !isLabel && path[0] != "type" && path[0] != "immutable" ||
		p.confidential(it) && !isLabel ||
		// The templates of ExternalSecrets and SealedSecrets, and whatever else an extra kind keeps under these names.
		!it.id.IsSource() && it.id.Group != hypershift.Group && slices.ContainsFunc(path, func(key string) bool {
			return slices.Contains([]string{"template", "encryptedData", "stringData", "password", "token"}, key)
		}) ||
		path[0] == "binaryData" || strings.Contains(tree.JSON([]any{delta.Before, delta.After}), "PRIVATE KEY")
	if sensitive {
		return Field{Path: path.String(), Sensitive: true}
	}
	return Field{Path: path.String(), Before: scrub(delta.Before), After: scrub(delta.After)}
}

func scrub(value any) any {
	switch value := value.(type) {
	case string:
		return hypershift.WithoutPasswords(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = scrub(item)
		}
		return items
	case tree.Map:
		members := make(tree.Map, len(value))
		for key, member := range value {
			members[key] = scrub(member)
		}
		return members
	}
	return value
}

// describeClusters lists the clusters with restarts, aliases or withheld fields. Live, the last two are listed whether or not they are new.
func (p *planner) describeClusters() []Cluster {
	var described []Cluster
	add := func(id fleet.ID, restarts []string, aliases []state.Alias, withheld []state.Withheld) {
		entry := Cluster{Namespace: id.Namespace, Name: id.Name, Restarts: restarts}
		for _, alias := range aliases {
			entry.Aliases = append(entry.Aliases, Alias(alias))
		}
		for _, w := range withheld {
			entry.Partial = append(entry.Partial, Partial{Object: w.Object, Path: w.Path, Lacking: w.Lacking})
		}
		if entry.Partial = slices.Compact(entry.Partial); len(restarts)+len(aliases)+len(withheld) > 0 {
			described = append(described, entry)
		}
	}
	for _, c := range p.clusters {
		if c.idle {
			continue
		}
		withheld := p.stillWithheld(c, func(*unit) bool { return true })
		add(c.id, p.restarts(c), c.aliases, withheld)
		for _, w := range withheld {
			it := p.deviationAt(w.Object, tree.ParsePath(w.Path)).it
			p.report(it.problem(fleet.Warning, code.PartlyDelivered, w.Path, "the node agent delivers this, but it does not reach %s; it goes live with the next rollout of all its pools, or annotate the cluster with %s: rollout",
				w.Lacking, state.DeliveryAnnotation))
		}
	}
	for id, record := range p.records {
		if c := p.clusterOf[id]; p.live != nil && (c == nil || c.idle) {
			add(id, nil, record.Aliases, record.Withheld)
		}
	}
	if p.live == nil && p.from.Profile.InPlace.Agent.Image != "" && p.profile.InPlace.Agent.Image == "" && p.records == nil {
		p.report(fleet.Problem{Severity: fleet.Warning, Code: code.PartlyDelivered, Path: "inPlace.agent.image",
			Message: "without the agent, every field that is withheld goes live and rolls its pools; gitsync plan --live shows which"})
	}
	slices.SortFunc(described, func(a, b Cluster) int { return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name) })
	return described
}

// stillWithheld returns what stays withheld from a cluster once the units that land have been written.
func (p *planner) stillWithheld(c *cluster, lands func(*unit) bool) []state.Withheld {
	return slices.DeleteFunc(slices.Clone(c.withheld), func(w state.Withheld) bool {
		d := p.deviationAt(w.Object, tree.ParsePath(w.Path))
		return d.released && (len(d.it.held) == 0 || lands(d.it.held[0].pools[0].unit))
	})
}

func (p *planner) restarts(c *cluster) []string {
	if c.before == nil || c.target == nil {
		return nil
	}
	var components []string
	for _, delta := range tree.Diff(c.before, c.target, tree.Everywhere) {
		components = append(components, hypershift.RestartsForField(delta.Path)...)
	}
	for _, reference := range hypershift.References(c.target) {
		was := p.item(fleet.NewID(reference.Kind, c.id.Namespace, nameAt(c.before, reference.Path))).before
		is := p.item(fleet.NewID(reference.Kind, c.id.Namespace, reference.Name)).target
		if tree.Equal(was["data"], is["data"]) {
			continue
		}
		components = append(components, reference.Restarts...)
		if p.profile.InPlace.RefreshBootPayload && slices.Contains(hashedByName[:3], reference.Path) && nameAt(c.before, reference.Path) == reference.Name {
			components = append(components, hypershift.IgnitionServer)
		}
	}
	if slices.Contains(components, "all") {
		return []string{"all"}
	}
	slices.Sort(components)
	return slices.Compact(components)
}

func (p *planner) profileChanges() []Field {
	decode := func(profile fleet.Profile) (decoded tree.Map) {
		_ = json.Unmarshal([]byte(tree.JSON(profile)), &decoded) // It was just encoded.
		return tree.Object(tree.Compact(decoded))
	}
	var fields []Field
	for _, delta := range tree.Diff(decode(p.from.Profile), decode(p.profile), tree.Everywhere) {
		fields = append(fields, Field{Path: delta.Path.String(), Before: scrub(delta.Before), After: scrub(delta.After)})
	}
	return fields
}
