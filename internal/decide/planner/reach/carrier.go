package reach

import (
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Agent says why the node agent cannot carry a change to the pools of a cluster.
func Agent(d *draft.Draft, cluster fleet.ID) Obstacle {
	// An upgrade in the same change is no help, since it may wait or fail.
	servesNow, knownNow := hypershift.ServesAdmissionPolicies(d.Before(cluster))
	servesLater, knownLater := hypershift.ServesAdmissionPolicies(d.Plain(cluster))
	isNew := d.Before(cluster) == nil
	known := knownNow || isNew && knownLater
	switch {
	case !servesNow || !servesLater:
		return Obstacle{Why: "the node agent cannot be installed before OpenShift 4.17; " +
			"finish upgrading the control plane first, and it can deliver this in place"}
	case d.Git.Profile.InPlace.Agent.Image == "":
		return Obstacle{Why: "set inPlace.agent.image, and the node agent delivers this in place"}
	case !d.AgentOn(cluster):
		return Obstacle{
			Why: "remove the annotation " + state.AgentAnnotation + ", and the node agent delivers this in place",
		}
	case !known:
		return Obstacle{Doubt: "this assumes OpenShift 4.17 or later, which the node agent needs; " +
			"the cluster's release shows no version"}
	}
	return Obstacle{}
}

// OutsidePools says why a change of a cluster's field would miss the Nodes that belong to no pool.
// Neither the syncer nor the agent serves those.
func OutsidePools(d *draft.Draft, cluster fleet.ID, path string) Obstacle {
	hasSuchNodes := hypershift.UsesKarpenter(d.Before(cluster)) || hypershift.UsesKarpenter(d.Plain(cluster))
	if !hasSuchNodes || nodeCADelivers(d, cluster, path) {
		return Obstacle{}
	}
	return Obstacle{Why: "Karpenter's Nodes (spec.autoNode) get this only when they are replaced"}
}

// nodeCADelivers reports whether OpenShift's own DaemonSet, which runs on every Node, follows the reference.
func nodeCADelivers(d *draft.Draft, cluster fleet.ID, path string) bool {
	live := d.Before(cluster)
	return path == hypershift.RegistryCAPath && hypershift.NameAt(live, path) != "" && hypershift.RunsNodeCA(live)
}

// syncer says why HyperShift's syncer cannot carry a pull secret to the Replace pools of a cluster.
// remedy is what would deliver it instead.
func syncer(d *draft.Draft, cluster fleet.ID, remedy string) Obstacle {
	seen := d.Observed
	absent := Obstacle{Why: "HyperShift's pull secret syncer is not known to run here; " + remedy}
	switch {
	case seen.Unknown.Status && seen.Rules.AssumesSyncer(d.Before(cluster)):
		return Obstacle{Doubt: "this assumes that HyperShift's pull secret syncer runs on every node; " +
			"gitsync plan --live knows"}
	case seen.Unknown.Status && hypershift.MayHideSyncer(d.Before(cluster)):
		absent.Doubt = "this assumes that HyperShift's pull secret syncer does not run; gitsync plan --live knows"
	case seen.Unknown.Status:
	case seen.Syncers[cluster] == observed.Present && hypershift.SyncerMayLag(d.Before(cluster)):
		return Obstacle{Doubt: "this assumes that HyperShift's pull secret syncer notices the change, " +
			"for which it does not watch before OpenShift 4.20; gitsync status shows whether it has"}
	case seen.Syncers[cluster] == observed.Present:
		return Obstacle{}
	case seen.Syncers[cluster] == observed.NoAnswer:
		absent.SyncerUnknown = true
		absent.Doubt = "the hosted cluster does not say whether HyperShift's pull secret syncer runs"
	}
	return absent
}
