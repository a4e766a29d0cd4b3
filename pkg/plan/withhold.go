package plan

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// What a withheld change does not reach.
const (
	lacksTrustBundle = "the control plane (ignition-server, image imports, OAuth and ingress proxies), the hosted cluster's user-ca-bundle, and new nodes until the agent starts"
	lacksRegistryCA  = "image imports and builds, and new nodes until the agent starts"
	lacksMirrors     = "the hosted cluster's ImageDigestMirrorSet, and so image imports and builds, and new nodes until the agent starts"
	lacksSSHKey      = "new nodes, which accept the old key until the agent starts"
)

// deviation is a field that keeps its live value, because writing Git's would roll nodes to no purpose.
type deviation struct {
	it     *item
	path   tree.Path
	effect Effect
	// pools are those that the field would roll.
	pools []*pool
	// released is set if they all roll anyway, so that the field is written with that rollout.
	released bool
}

func (p *planner) deviate(it *item, path tree.Path, effect Effect, pools []*pool) {
	p.deviations = append(p.deviations, &deviation{it: it, path: path, effect: effect, pools: pools})
	p.declare(it, setOrDrop(it.declared, tree.Get(it.before, path...), path))
}

// withhold keeps from the live objects the edits that mean nothing, and those that the node agent can deliver.
func (p *planner) withhold() {
	for _, it := range p.sortedItems() {
		if it.git != nil && it.before != nil && it.id.IsSource() && it.changes() &&
			!slices.ContainsFunc(p.clustersUsing(it), (*cluster).wantsRollout) {
			p.withholdConfigText(it)
			p.withholdSSHKeyText(it)
		}
	}
	for _, c := range p.clusters {
		for _, pl := range c.pools {
			p.keepStickyAnnotations(pl)
			if pl.git != nil && pl.hasNodes() && !c.wantsRollout() {
				p.withholdConfigList(pl)
			}
		}
		if c.git != nil && c.before != nil && !c.wantsRollout() {
			p.withholdSSHKeyName(c)
			p.withholdFirstCAs(c)
			p.withholdMirrors(c)
		}
		p.postponePoolUpgrades(c)
	}
	p.noteWithheld()
	p.releaseWhereFree()
}

// releaseWhereFree writes Git's value after all wherever it costs no rollout of its own.
func (p *planner) releaseWhereFree() {
	for _, d := range p.deviations {
		d.released = !slices.ContainsFunc(d.pools, func(pl *pool) bool { return pl.hasNodes() && !pl.rolls(target) }) && d.path[0] != "metadata"
	}
	for _, d := range p.deviations {
		if d.released {
			p.declare(d.it, setOrDrop(d.it.declared, tree.Get(d.it.git.Content, d.path...), d.path))
		}
	}
}

func (p *planner) keepStickyAnnotations(pl *pool) {
	for _, path := range hypershift.StickyAnnotations {
		if pl.git != nil && tree.Get(pl.before, path...) != nil && tree.Get(pl.target, path...) == nil {
			p.deviate(pl.item, path, NoEffect, []*pool{pl})
		}
	}
}

// onlyAddsMirrors reports whether the agent can deliver the step between two sets of config texts to these pools.
func (p *planner) onlyAddsMirrors(was, is []string, pools []*pool) bool {
	oldRules, oldRest := hypershift.SplitMirrors(was...)
	newRules, newRest := hypershift.SplitMirrors(is...)
	added, safe := hypershift.AddedMirrors(oldRules, newRules)
	if oldRest != newRest || !safe || len(added) == 0 {
		return false
	}
	deliverable := true
	for _, pl := range pools {
		if why := p.whyNotMirrors(pl.cluster, added); why != "" {
			pl.cluster.hints[pl.id.Name+"/config"], deliverable = why, false
		}
	}
	return deliverable
}

func (p *planner) whyNotMirrors(c *cluster, added []hypershift.Mirror) string {
	if !p.agentOn(c) {
		return enableAgent
	}
	for _, image := range p.bootImages(c, stock) {
		if slices.ContainsFunc(added, func(rule hypershift.Mirror) bool { _, covers := rule.Covers(image); return covers }) {
			return "a node needs this mirror to pull " + image + " before the agent can run, so only a rollout delivers it"
		}
	}
	return ""
}

// bootImages lists what the cluster's nodes pull before the agent runs.
func (p *planner) bootImages(c *cluster, in view) []string {
	images := []string{p.profile.InPlace.Agent.Image}
	for _, member := range c.members() {
		if in(member) != nil {
			images = append(images, hypershift.BootImages(hypershift.ReleaseOf(in(member)))...)
		}
	}
	return images
}

// bootHosts lists the registries of bootImages, their mirrors included.
func (p *planner) bootHosts(c *cluster, in view) []string {
	var hosts []string
	for _, image := range p.bootImages(c, in) {
		locations := []string{image}
		for _, rule := range hypershift.ClusterMirrors(in(c.item)) {
			if _, covers := rule.Covers(image); covers {
				locations = append(locations, rule.Mirrors...)
			}
		}
		for _, location := range locations {
			host, _, _ := strings.Cut(location, "/")
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// poolsNaming returns the pools that reach a source through a reference with the given key.
func (p *planner) poolsNaming(source *item, key string) []*pool {
	return slices.DeleteFunc(p.poolsUsing(source), func(pl *pool) bool {
		return !slices.ContainsFunc(slices.Concat(hypershift.References(pl.stock), hypershift.References(pl.cluster.stock)), func(r hypershift.Reference) bool {
			_, needsKey := r.Keys[key]
			return needsKey && r.Kind == source.id.Kind && r.Name == source.id.Name
		})
	})
}

func (p *planner) withholdConfigText(source *item) {
	was, _ := hypershift.Value(source.before, hypershift.ConfigKey)
	is, _ := hypershift.Value(source.target, hypershift.ConfigKey)
	if was == is || was == "" || source.git.Encrypted {
		return
	}
	pools, path := p.poolsNaming(source, hypershift.ConfigKey), tree.Path{"data", hypershift.ConfigKey}
	switch {
	case len(pools) == 0, hypershift.HashesTheSame([]string{was}, []string{is}):
	case hypershift.MeansTheSame([]string{was}, []string{is}):
		p.deviate(source, path, NoEffect, pools)
	case p.onlyAddsMirrors([]string{was}, []string{is}, pools):
		p.deviate(source, path, Withheld, pools)
	}
}

func (p *planner) withholdConfigList(pl *pool) {
	was, readBefore := pl.configs(before, target)
	is, readAfter := pl.configs(target, target)
	switch path := (tree.Path{"spec", "config"}); {
	case !readBefore || !readAfter || hypershift.HashesTheSame(was, is):
	case hypershift.MeansTheSame(was, is):
		p.deviate(pl.item, path, NoEffect, []*pool{pl})
	case p.onlyAddsMirrors(was, is, []*pool{pl}):
		p.deviate(pl.item, path, Withheld, []*pool{pl})
	}
}

// sshKeyEffect says how the step between two SSH keys can avoid a rollout of these pools, or returns "".
func (p *planner) sshKeyEffect(was, is string, pools []*pool) Effect {
	old, updated := content.SSHKeys(was), content.SSHKeys(is)
	switch {
	case was == is || len(pools) == 0 || len(updated) == 0:
		return ""
	case slices.Equal(old, updated):
		return NoEffect
	}
	removes := slices.ContainsFunc(old, func(key string) bool { return !slices.Contains(updated, key) })
	effect := Withheld
	for _, pl := range pools {
		switch {
		case !p.agentOn(pl.cluster):
			pl.cluster.hints[hypershift.SSHKeyPath], effect = enableAgent, ""
		case removes && pl.hasNodes() && hypershift.UpdatesInPlace(pl.before):
			pl.cluster.hints[hypershift.SSHKeyPath], effect = "InPlace pool "+pl.id.Name+" can lose a key only through HyperShift's own update; only add keys", ""
		}
	}
	return effect
}

func (p *planner) withholdSSHKeyText(source *item) {
	was, had := hypershift.Value(source.before, hypershift.SSHKeyKey)
	is, _ := hypershift.Value(source.target, hypershift.SSHKeyKey)
	if !had || was == is {
		return
	}
	pools, path := p.poolsNaming(source, hypershift.SSHKeyKey), tree.Path{"data", hypershift.SSHKeyKey}
	effect := p.sshKeyEffect(was, is, pools)
	if effect == Withheld {
		// HyperShift reads one key of the Secret, so the new one can wait beside it for the agent.
		p.declare(source, tree.With(source.declared, tree.Get(source.declared, path...), "data", state.NextSSHKey))
	}
	if effect != "" {
		p.deviate(source, path, effect, pools)
	}
}

func (p *planner) withholdSSHKeyName(c *cluster) {
	oldName, newName := nameAt(c.before, hypershift.SSHKeyPath), nameAt(c.target, hypershift.SSHKeyPath)
	old := p.item(aliasSource(c, hypershift.SSHKeyPath, oldName))
	if oldName == newName || oldName != "" && (old.before == nil || old.changes()) {
		return
	}
	was, _ := hypershift.Value(old.before, hypershift.SSHKeyKey)
	is, _ := hypershift.Value(p.named(c, hypershift.SSHKeyPath, stock), hypershift.SSHKeyKey)
	if effect := p.sshKeyEffect(was, is, c.pools); effect != "" {
		p.deviate(c.item, tree.ParsePath(hypershift.SSHKeyPath), effect, c.pools)
	}
}

func (p *planner) withholdFirstCAs(c *cluster) {
	for _, path := range []string{hypershift.TrustBundlePath, hypershift.RegistryCAPath} {
		if nameAt(c.before, path) != "" || nameAt(c.target, path) == "" {
			continue
		}
		needed := p.bootHosts(c, stock)
		if path == hypershift.TrustBundlePath {
			// Nodes boot from today's registries without this CA, so only a new one can need it.
			known := p.bootHosts(c, before)
			needed = slices.DeleteFunc(needed, func(host string) bool { return slices.Contains(known, host) })
		} else {
			needed = slices.DeleteFunc(needed, func(host string) bool {
				return tree.Get(p.named(c, path, target), "data", strings.Replace(host, ":", "..", 1)) == nil
			})
		}
		switch {
		case !p.agentOn(c):
			c.hints[path] = enableAgent
		case len(needed) > 0:
			c.hints[path] = "a node may need this CA to pull from " + needed[0] + " before the agent can run, so only a rollout delivers it"
		default:
			p.deviate(c.item, tree.ParsePath(path), Withheld, c.pools)
		}
	}
}

func (p *planner) withholdMirrors(c *cluster) {
	was, is := hypershift.ClusterMirrors(c.before), hypershift.ClusterMirrors(c.target)
	switch added, safe := hypershift.AddedMirrors(was, is); {
	case !safe:
		c.hints[hypershift.MirrorsPath] = "only added mirrors can be delivered in place; keep the existing ones, in their order"
	case len(added) == 0:
	case p.whyNotMirrors(c, added) != "":
		c.hints[hypershift.MirrorsPath] = p.whyNotMirrors(c, added)
	default:
		p.deviate(c.item, tree.ParsePath(hypershift.MirrorsPath), Withheld, c.pools)
	}
}

// postponePoolUpgrades breaks a deadlock in proxy mode, where upgrading the control plane rolls the very pools that wait for it.
func (p *planner) postponePoolUpgrades(c *cluster) {
	path := tree.Path{"spec", "release", "image"}
	if _, reports := hypershift.CompletedVersion(c.before); !reports || !hypershift.Newest().MayUseProxyMode(c.target) ||
		tree.Get(c.before, path...) == tree.Get(c.target, path...) {
		return
	}
	for _, pl := range c.pools {
		if pl.git != nil && pl.hasNodes() && pl.awaitsControlPlane() {
			p.declare(pl.item, tree.With(pl.declared, tree.Get(pl.before, path...), path...))
			pl.postponed = true
		}
	}
}

// noteWithheld lists, for each cluster, what the agent has to deliver in place of the live objects.
func (p *planner) noteWithheld() {
	for _, d := range p.deviations {
		if d.effect != Withheld {
			continue
		}
		entry := state.Withheld{Object: d.it.id.String(), Path: d.path.String()}
		switch {
		case d.it.id.IsCluster():
			entry.Source, entry.Kept = tree.String(d.it.stock, d.path...), tree.Get(d.it.before, d.path...)
			entry.Lacking = map[string]string{
				hypershift.TrustBundlePath: lacksTrustBundle, hypershift.RegistryCAPath: lacksRegistryCA,
				hypershift.MirrorsPath: lacksMirrors, hypershift.SSHKeyPath: lacksSSHKey,
			}[entry.Path]
			if entry.Path == hypershift.MirrorsPath {
				entry.Mirrors, _ = hypershift.AddedMirrors(hypershift.ClusterMirrors(d.it.before), hypershift.ClusterMirrors(d.it.stock))
			}
			p.clusterOf[d.it.id].withheld = append(p.clusterOf[d.it.id].withheld, entry)
		case d.it.id == fleet.NewID(hypershift.Secret, d.it.id.Namespace, d.it.id.Name):
			entry.Source, entry.Lacking = d.it.id.Name, lacksSSHKey
			for _, pl := range d.pools {
				if !slices.ContainsFunc(pl.cluster.withheld, func(w state.Withheld) bool { return w.Object == entry.Object }) {
					pl.cluster.withheld = append(pl.cluster.withheld, entry)
				}
			}
		default:
			for _, pl := range d.pools {
				delivered, _ := pl.configs(target, target)
				wanted, _ := pl.configs(stock, stock)
				was, _ := hypershift.SplitMirrors(delivered...)
				is, _ := hypershift.SplitMirrors(wanted...)
				entry.Pool, entry.Lacking = pl.id.Name, lacksMirrors
				entry.Mirrors, _ = hypershift.AddedMirrors(was, is)
				pl.cluster.withheld = append(pl.cluster.withheld, entry)
			}
		}
	}
}

// deviationAt returns the deviation that covers a field of the named object, or nil.
func (p *planner) deviationAt(object string, path tree.Path) *deviation {
	for _, d := range p.deviations {
		if (path.Within(d.path) || d.path.Within(path)) && d.it.id.String() == object {
			return d
		}
	}
	return nil
}
