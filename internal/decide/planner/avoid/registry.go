package avoid

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/reach"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// keepMirrors keeps a cluster's imageContentSources where Git only adds to them.
func keepMirrors(d *draft.Draft, cluster *draft.Cluster) {
	was, is := hypershift.ClusterMirrors(d.Before(cluster.ID)), hypershift.ClusterMirrors(d.Target(cluster.ID))
	added, keepsExisting := hypershift.AddedMirrors(was, is)
	if !keepsExisting {
		cluster.Hint(hypershift.MirrorsPath,
			"only added mirrors can be delivered in place; keep the existing ones, in their order")
		return
	}
	if len(added) == 0 {
		return
	}
	outside := reach.OutsidePools(d, cluster.ID, hypershift.MirrorsPath)
	if why := cmp.Or(outside.Why, whyNotRecorded(d, cluster.ID, hypershift.MirrorsPath), whyNotMirrors(d, cluster, added)); why != "" {
		cluster.Hint(hypershift.MirrorsPath, why)
		return
	}
	keep(d, cluster.ID, tree.ParsePath(hypershift.MirrorsPath), agentDelivers, cluster.Pools)
}

// whyNotRecorded says why the mirrors in a field cannot be withheld, which puts them in a record, or returns "".
func whyNotRecorded(d *draft.Draft, id fleet.ID, path string) string {
	if d.Secrecy(d.Object(id)).Hides(tree.ParsePath(path)) {
		return "the node agent delivers no mirrors that are secret; write them in a plain file"
	}
	return ""
}

// whyNotMirrors says why the agent cannot deliver some added mirrors, or returns "".
func whyNotMirrors(d *draft.Draft, cluster *draft.Cluster, added []hypershift.Mirror) string {
	if why := reach.Agent(d, cluster.ID).Why; why != "" {
		return why
	}
	for _, image := range bootImages(d, cluster, d.Plain) {
		for _, rule := range added {
			if _, covers := rule.Covers(image); covers {
				return "a node needs this mirror to pull " + image +
					" before the agent can run, so only a rollout delivers it"
			}
		}
	}
	return ""
}

// keepFirstCA keeps a reference unset that Git sets for the first time.
func keepFirstCA(d *draft.Draft, cluster *draft.Cluster, path string) {
	if hypershift.NameAt(d.Before(cluster.ID), path) != "" || hypershift.NameAt(d.Target(cluster.ID), path) == "" {
		return
	}
	switch why, hosts := whyNotAgent(d, cluster.ID, path), hostsNeedingCA(d, cluster, path); {
	case why != "":
		cluster.Hint(path, why)
	case len(hosts) > 0:
		if !d.MayShow(d.Object(cluster.ID), tree.ParsePath(hypershift.MirrorsPath)) {
			hosts[0] = "a registry"
		}
		cluster.Hint(path,
			"a node may need this CA to pull from "+hosts[0]+" before the agent can run, so only a rollout delivers it")
	default:
		keep(d, cluster.ID, tree.ParsePath(path), agentDelivers, cluster.Pools)
	}
}

// hostsNeedingCA lists the registries that a booting node may be unable to trust without the new CA.
func hostsNeedingCA(d *draft.Draft, cluster *draft.Cluster, path string) []string {
	hosts := bootHosts(d, cluster, d.Plain)
	if path == hypershift.TrustBundlePath {
		// Nodes boot from today's registries without this CA, so only a new one can need it.
		known := bootHosts(d, cluster, d.Before)
		return slices.DeleteFunc(hosts, func(host string) bool { return slices.Contains(known, host) })
	}
	registryCAs := d.Target(draft.Source(cluster.ID, path, d.Target))
	return slices.DeleteFunc(hosts, func(host string) bool {
		return tree.Get(registryCAs, "data", strings.Replace(host, ":", "..", 1)) == nil
	})
}

// bootImages lists what the cluster's nodes pull before the agent runs.
func bootImages(d *draft.Draft, cluster *draft.Cluster, side draft.Side) []string {
	images := []string{d.Git.Profile.InPlace.Agent.Image}
	for _, member := range cluster.Members() {
		if object := side(member); object != nil {
			images = append(images, hypershift.BootImages(hypershift.ReleaseOf(object))...)
		}
	}
	return images
}

// bootHosts lists the registries of bootImages, their mirrors included.
func bootHosts(d *draft.Draft, cluster *draft.Cluster, side draft.Side) []string {
	var hosts []string
	for _, image := range bootImages(d, cluster, side) {
		locations := []string{image}
		for _, rule := range hypershift.ClusterMirrors(side(cluster.ID)) {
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
