package planner

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// heldSources tells each cluster that is well in itself which of its sources is not written, and because of whom.
// Without that it would look in sync.
func heldSources(decision *Decision) (findings draft.Findings) {
	d := decision.Draft
	for _, object := range d.InWritingOrder() {
		if !object.ID.IsSource() {
			continue
		}
		why, toldAlready := whySourceWaits(decision, object)
		if why == "" {
			continue
		}
		for _, cluster := range d.ClustersUsing(object.ID) {
			isToldAlready := toldAlready[cluster.ID] || decision.Checks.HeldClusters[cluster.ID] != ""
			if !isToldAlready && keepsUsing(d, cluster, object) {
				findings.Add(object.Problem(fleet.Warning, code.SourceHeld, "", "it is not written, since %s", why), cluster.ID)
			}
		}
	}
	return findings
}

// whySourceWaits says why a source does not get Git's content now, and which clusters know that from their own rollout.
func whySourceWaits(decision *Decision, source *draft.Object) (why string, toldAlready map[fleet.ID]bool) {
	d, awaited := decision.Draft, decision.RolloutOfObject(source.ID)
	switch {
	case d.Observed.Unknown.StartTime || source.OutOfScope:
		return "", nil
	case source.Postponed:
		return fmt.Sprintf("it holds other content for %s until that cluster's rename is written; see its status", source.AliasFor), nil
	case decision.Checks.HeldObjects[source.ID] == draft.HeldBySuspension && source.Changes():
		for _, cluster := range d.ClustersUsing(source.ID) {
			if decision.Checks.HeldClusters[cluster.ID] == draft.HeldBySuspension {
				return fmt.Sprintf("%s uses it too and is suspended; resume that cluster", cluster.ID), nil
			}
		}
	case awaited != nil && !awaited.Starts():
		toldAlready = map[fleet.ID]bool{}
		for _, cluster := range awaited.Clusters {
			toldAlready[cluster] = awaited.Disrupts()
		}
		return fmt.Sprintf("it bears on the nodes of %s: %s", awaited.Clusters[0], awaited.Message), toldAlready
	}
	return "", nil
}

// keepsUsing reports whether a cluster still names a source once gitsync is done.
func keepsUsing(d *draft.Draft, cluster *draft.Cluster, source *draft.Object) bool {
	return slices.ContainsFunc(cluster.Members(), func(member fleet.ID) bool {
		target := d.Target(member)
		return target != nil && slices.Contains(fleet.NewObject(target).References(), source.ID)
	})
}
