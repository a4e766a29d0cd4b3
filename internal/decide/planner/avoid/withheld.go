package avoid

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// lacking says, for each kind of withheld change, what the node agent cannot reach.
var lacking = map[string]string{
	hypershift.TrustBundlePath: "the control plane (ignition-server, image imports, OAuth and ingress proxies), " +
		"the hosted cluster's user-ca-bundle, and new nodes until the agent starts",
	hypershift.RegistryCAPath: "image imports and builds, and new nodes until the agent starts",
	hypershift.MirrorsPath: "the hosted cluster's ImageDigestMirrorSet, and so image imports and builds, " +
		"and new nodes until the agent starts",
	hypershift.SSHKeyPath: "new nodes, which accept the old key until the agent starts",
}

// listWithheld tells each cluster what its agent has to deliver in place of the live objects.
func listWithheld(d *draft.Draft) {
	for _, kept := range d.KeptFields {
		switch {
		case !kept.ByAgent:
		case kept.Object.IsCluster():
			cluster := d.ClusterOf(kept.Object)
			cluster.Withheld = append(cluster.Withheld, withheldClusterField(d, kept))
		case kept.Object.Kind == hypershift.Secret:
			listWithheldSSHKey(d, kept)
		default:
			for _, pool := range kept.Pools {
				cluster := d.ClusterOf(pool.Cluster)
				cluster.Withheld = append(cluster.Withheld, withheldPoolMirrors(d, kept, pool))
			}
		}
	}
}

func withheldClusterField(d *draft.Draft, kept draft.KeptField) state.Withheld {
	object, path := d.Object(kept.Object), kept.Path.String()
	entry := state.Withheld{
		Object: kept.Object.String(), Path: path, Lacking: lacking[path],
		Source: tree.String(object.Plain, kept.Path...), Kept: tree.Get(object.Before, kept.Path...),
	}
	if path == hypershift.MirrorsPath {
		entry.Mirrors, _ = hypershift.AddedMirrors(hypershift.ClusterMirrors(object.Before),
			hypershift.ClusterMirrors(object.Plain))
	}
	return entry
}

func listWithheldSSHKey(d *draft.Draft, kept draft.KeptField) {
	entry := state.Withheld{
		Object: kept.Object.String(), Path: kept.Path.String(), Source: kept.Object.Name,
		Lacking: lacking[hypershift.SSHKeyPath],
	}
	for _, pool := range kept.Pools {
		cluster := d.ClusterOf(pool.Cluster)
		if !slices.ContainsFunc(
			cluster.Withheld, func(listed state.Withheld) bool { return listed.Object == entry.Object },
		) {
			cluster.Withheld = append(cluster.Withheld, entry)
		}
	}
}

func withheldPoolMirrors(d *draft.Draft, kept draft.KeptField, pool *draft.Pool) state.Withheld {
	mirrorsOn := func(side draft.Side) []hypershift.Mirror {
		texts, _ := draft.ModelOf(pool, side).ConfigTexts()
		rules, _ := hypershift.SplitMirrors(texts...)
		return rules
	}
	added, _ := hypershift.AddedMirrors(mirrorsOn(d.Target), mirrorsOn(d.Plain))
	return state.Withheld{
		Object: kept.Object.String(), Path: kept.Path.String(), Pool: pool.ID.Name, Mirrors: added,
		Lacking: lacking[hypershift.MirrorsPath],
	}
}
