package plan

import (
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// hashedByName lists the references whose name rolls every pool, and whose content rolls none.
var hashedByName = []string{hypershift.PullSecretPath, hypershift.TrustBundlePath, hypershift.ProxyCAPath, hypershift.RegistryCAPath}

func nameAt(object tree.Map, path string) string {
	return tree.String(object, tree.ParsePath(path)...)
}

func aliasSource(c *cluster, path, name string) fleet.ID {
	if path == hypershift.PullSecretPath || path == hypershift.SSHKeyPath {
		return fleet.NewID(hypershift.Secret, c.id.Namespace, name)
	}
	return fleet.NewID(hypershift.ConfigMap, c.id.Namespace, name)
}

// named returns the source that a cluster's reference names in one state, or nil.
func (p *planner) named(c *cluster, path string, in view) tree.Map {
	if name := nameAt(in(c.item), path); name != "" {
		return in(p.item(aliasSource(c, path, name)))
	}
	return nil
}

func (p *planner) agentOn(c *cluster) bool {
	return p.profile.InPlace.Agent.Image != "" && c.git != nil && !c.annotated(state.AgentAnnotation, "false")
}

func (c *cluster) wantsRollout() bool {
	return c.annotated(state.DeliveryAnnotation, "rollout")
}

func (c *cluster) hasInPlaceNodes() bool {
	return slices.ContainsFunc(c.pools, func(pl *pool) bool { return pl.hasNodes() && hypershift.UpdatesInPlace(pl.before) })
}

// syncer says whether HyperShift delivers pull secrets to the cluster's Replace pools.
func (p *planner) syncer(c *cluster) pass.Presence {
	switch {
	case p.live != nil:
		return p.live.Syncer(c.id)
	case hypershift.Newest().AssumesSyncer(c.before):
		return pass.Present
	}
	return pass.Absent
}

const enableAgent = "set inPlace.agent.image, and the node agent delivers this in place"

// obstacle says why new content behind a reference would not reach the running nodes of a pool, or returns "".
func (p *planner) obstacle(pl *pool, path string, old, updated tree.Map) string {
	c, inPlace := pl.cluster, hypershift.UpdatesInPlace(pl.before)
	agentRemedy := enableAgent
	if p.profile.InPlace.Agent.Image != "" {
		agentRemedy = "remove the annotation " + state.AgentAnnotation + ", and the node agent delivers this in place"
	}
	switch {
	case path == hypershift.RegistryCAPath && hypershift.RunsNodeCA(c.before):
		return ""
	case path == hypershift.PullSecretPath && inPlace:
		return "InPlace pool " + pl.id.Name + " gets a pull secret only through HyperShift's own update, which a rename starts"
	case path == hypershift.PullSecretPath && !p.agentOn(c):
		presence := p.syncer(c)
		if c.unsure = presence == pass.Unknown; presence == pass.Present {
			return ""
		}
		return "HyperShift's pull secret syncer is not known to run here; " + agentRemedy
	case !p.agentOn(c):
		return agentRemedy
	case inPlace && path != hypershift.RegistryCAPath:
		was, _ := hypershift.Value(old, hypershift.BundleKey)
		is, _ := hypershift.Value(updated, hypershift.BundleKey)
		if !content.Contains(is, was) && !content.IsPlaceholderCA(was) {
			return "InPlace pool " + pl.id.Name + " can lose a CA only through HyperShift's own update, which a rename starts"
		}
	}
	return ""
}

// aliasRenames keeps the live name of each renamed pull secret and CA, and swaps the content, where every node gets it that way.
func (p *planner) aliasRenames() {
	for _, c := range p.clusters {
		if c.git == nil {
			c.aliases = c.record.Aliases
			continue
		}
		p.keepPlaceholder(c)
		for _, path := range hashedByName {
			alias := state.Alias{Path: path, Git: nameAt(c.git.Content, path), Live: nameAt(c.before, path)}
			if alias.Git == "" || alias.Live == "" || alias.Git == alias.Live {
				continue
			}
			old, updated := p.item(aliasSource(c, path, alias.Live)), p.item(aliasSource(c, path, alias.Git))
			if why := p.whyNoAlias(c, alias, old, updated); why != "" {
				c.hints[path] = why
			} else {
				p.alias(c, alias, old, updated.git.Content)
			}
		}
	}
}

func (p *planner) whyNoAlias(c *cluster, alias state.Alias, old, updated *item) string {
	established := slices.Contains(c.record.Aliases, alias)
	sameContent := updated.git != nil && tree.Equal(old.before["data"], updated.git.Content["data"])
	isOurs := old.before != nil && (p.live == nil || tree.String(old.before, "metadata", "labels", state.InstanceLabel) == p.live.Instance)
	switch {
	case c.wantsRollout():
		return "remove the annotation " + state.DeliveryAnnotation + ", which asks for this rollout"
	case updated.git == nil || !isOurs && !established:
		return "keep the name and change the content; gitsync can do that for you only if both objects come from Git"
	case old.before["immutable"] == true && !sameContent:
		return alias.Live + " is immutable, so its content cannot be swapped; leave out immutable"
	case !established && !p.profile.InPlace.RefreshBootPayload && alias.Path != hypershift.RegistryCAPath:
		return "set inPlace.refreshBootPayload, without which new nodes would not get the content"
	case !established && !slices.ContainsFunc(c.pools, (*pool).hasNodes):
		return "the cluster has no nodes to spare a rollout"
	}
	for _, pl := range c.pools {
		if !established && pl.hasNodes() {
			if why := p.obstacle(pl, alias.Path, old.before, updated.git.Content); why != "" {
				return why
			}
		}
	}
	if other := p.keeperOfOtherContent(old, updated.git.Content); other != nil && (!established || !sameContent) {
		return other.id.String() + " uses " + alias.Live + " too and needs other content in it; give each cluster its own " + old.id.Kind
	}
	return ""
}

// keeperOfOtherContent returns a user of a source that must not get the given content through it, or nil.
func (p *planner) keeperOfOtherContent(source *item, updated tree.Map) *item {
	for _, user := range p.users[source.id] {
		for _, side := range []tree.Map{user.before, user.stock} {
			for _, reference := range hypershift.References(side) {
				if reference.Kind != source.id.Kind || reference.Name != source.id.Name {
					continue
				}
				wanted := p.item(fleet.NewID(reference.Kind, source.id.Namespace, nameAt(user.stock, reference.Path)))
				if !tree.Equal(wanted.stock["data"], updated["data"]) {
					return user
				}
			}
		}
	}
	return nil
}

// alias makes a cluster's reference keep its live name, with the data of updated behind it.
func (p *planner) alias(c *cluster, alias state.Alias, old *item, updated tree.Map) {
	for _, user := range p.users[old.id] {
		if user.git != nil && old.git != nil && slices.Contains(user.git.References(), old.id) && !tree.Equal(old.git.Content["data"], updated["data"]) {
			other := p.clusterOf[user.id]
			if p.report(user.problem(fleet.Error, code.AliasConflict, "", "the live %s holds the content of %s for %s, not its own; use another name, or annotate that cluster with %s: rollout",
				old.id, alias.Git, c.id, state.DeliveryAnnotation), other) {
				other.block()
			}
		}
	}
	declared := tree.With(updated, alias.Live, "metadata", "name")
	if old.git != nil {
		declared = tree.With(old.git.Content, updated["data"], "data")
	} else if old.before != nil {
		// Neither can change on a live object.
		declared = tree.With(tree.With(declared, old.before["type"], "type"), old.before["immutable"], "immutable")
	} else {
		declared = tree.With(declared, nil, "immutable")
	}
	p.declare(old, declared)
	p.addUser(old, c.item)
	p.declare(c.item, tree.With(c.declared, alias.Live, tree.ParsePath(alias.Path)...))
	c.aliases = append(c.aliases, alias)
}

// keepPlaceholder gives a new cluster a trust bundle that trusts nobody, so that its first CA is a change of content.
func (p *planner) keepPlaceholder(c *cluster) {
	alias := state.Alias{Path: hypershift.TrustBundlePath, Live: c.id.Name + "-gitsync-trust"}
	if nameAt(c.git.Content, alias.Path) != "" || c.wantsRollout() || c.before != nil && nameAt(c.before, alias.Path) != alias.Live ||
		c.before == nil && (p.live == nil || !p.agentOn(c)) {
		return
	}
	source := p.item(aliasSource(c, alias.Path, alias.Live))
	bundle, _ := hypershift.Value(source.before, hypershift.BundleKey)
	if p.live != nil && !content.IsPlaceholderCA(bundle) {
		// Git has dropped its CAs, which needs the same reach as any other change.
		if bundle = p.live.PlaceholderCA; source.before != nil && (!p.agentOn(c) || c.hasInPlaceNodes()) {
			return
		}
	}
	p.alias(c, alias, source, tree.Map{
		"apiVersion": "v1", "kind": hypershift.ConfigMap,
		"metadata": tree.Map{"name": alias.Live, "namespace": c.id.Namespace},
		"data":     tree.Map{hypershift.BundleKey: bundle},
	})
}

// asDelivered returns a revision's objects as the records say that they stand in the cluster: aliased, and without withheld fields.
func asDelivered(objects map[fleet.ID]*fleet.Object, records map[fleet.ID]*state.Cluster) map[fleet.ID]*fleet.Object {
	if len(records) == 0 {
		return objects
	}
	delivered := maps.Clone(objects)
	for id, record := range records {
		if objects[id] == nil || len(record.Aliases)+len(record.Withheld) == 0 {
			continue
		}
		c, spec := &cluster{item: &item{id: id}}, objects[id].Content
		for _, alias := range record.Aliases {
			source := tree.Map{"apiVersion": "v1", "kind": hypershift.ConfigMap, "metadata": tree.Map{"namespace": id.Namespace}}
			if inGit := objects[aliasSource(c, alias.Path, alias.Git)]; inGit != nil {
				source = inGit.Content
			}
			delivered[aliasSource(c, alias.Path, alias.Live)] = fleet.NewObject(tree.With(source, alias.Live, "metadata", "name"))
			spec = tree.With(spec, alias.Live, tree.ParsePath(alias.Path)...)
		}
		for _, withheld := range record.Withheld {
			if withheld.Object == id.String() {
				spec = setOrDrop(spec, withheld.Kept, tree.ParsePath(withheld.Path))
			}
		}
		delivered[id] = fleet.NewObject(spec)
	}
	return delivered
}

// setOrDrop sets a value, or if it is nil removes the field with the parents that this leaves empty.
func setOrDrop(object tree.Map, value any, path tree.Path) tree.Map {
	if value == nil {
		return tree.Without(object, path...)
	}
	return tree.With(object, value, path...)
}
