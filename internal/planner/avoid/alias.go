package avoid

import (
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/reach"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// aliasRenames keeps the live name of each renamed pull secret and CA, where every node gets the new content that way.
func aliasRenames(d *draft.Draft, cluster *draft.Cluster) {
	object := d.Object(cluster.ID)
	if object.Git == nil {
		cluster.Aliases = cluster.Record.Aliases
		return
	}
	keepPlaceholder(d, cluster)
	for _, path := range hypershift.HashedByName {
		alias := state.Alias{
			Path: path, Git: hypershift.NameAt(object.Git.Content, path), Live: hypershift.NameAt(object.Before, path),
		}
		if alias.Git == "" || alias.Live == "" || alias.Git == alias.Live {
			continue
		}
		if obstacle := aliasObstacle(d, cluster, alias); obstacle.Why != "" {
			cluster.Hint(path, obstacle.Why)
			cluster.SyncerUnknown = cluster.SyncerUnknown || obstacle.SyncerUnknown
			continue
		}
		addAlias(d, cluster, alias, d.Git.Objects[alias.GitSource(cluster.ID)].Content)
	}
}

// aliasObstacle says why a rename has to roll. An alias that is established already has less to prove than a new one.
func aliasObstacle(d *draft.Draft, cluster *draft.Cluster, alias state.Alias) reach.Obstacle {
	old, updated := d.Object(alias.LiveSource(cluster.ID)), d.Git.Objects[alias.GitSource(cluster.ID)]
	established := slices.Contains(cluster.Record.Aliases, alias)
	mayRewriteOld := established || d.Observed.IsOurs(old.Before)
	sameContent := updated != nil && tree.Equal(old.Before["data"], updated.Content["data"])
	switch {
	case d.WantsRollout(cluster.ID):
		return because("remove the annotation %s, which asks for this rollout", state.DeliveryAnnotation)
	case updated == nil || !mayRewriteOld:
		return because(
			"keep the name and change the content; gitsync can do that for you only if both objects come from Git",
		)
	case old.Before["immutable"] == true && !sameContent:
		return because("%s is immutable, so its content cannot be swapped; leave out immutable", alias.Live)
	case established && sameContent:
		return reach.Obstacle{}
	}
	if !established {
		if obstacle := deliveryObstacle(d, cluster, alias.Path, old.Before, updated.Content); obstacle.Why != "" {
			return obstacle
		}
	}
	if user, found := userOfOtherContent(d, old.ID, updated.Content); found {
		return because("%s uses %s too and needs other content in it; give each cluster its own %s", user, alias.Live,
			old.ID.Kind)
	}
	return reach.Obstacle{}
}

func because(format string, arguments ...any) reach.Obstacle {
	return reach.Obstacle{Why: fmt.Sprintf(format, arguments...)}
}

// deliveryObstacle says why swapped content would not reach every running and future node of a cluster.
func deliveryObstacle(d *draft.Draft, cluster *draft.Cluster, path string, old, updated tree.Map) reach.Obstacle {
	if !d.Git.Profile.InPlace.RefreshBootPayload && hypershift.InBootPayload(path) {
		return because("set inPlace.refreshBootPayload, without which new nodes would not get the content")
	}
	if !cluster.HasNodes() {
		return because("the cluster has no nodes to spare a rollout")
	}
	for _, pool := range cluster.Pools {
		if !pool.HasNodes {
			continue
		}
		if obstacle := reach.ObstacleFor(d, pool, path, old, updated); obstacle.Why != "" {
			return obstacle
		}
	}
	return reach.Obstacle{}
}

// userOfOtherContent finds a user of a source that must not get the given content through it.
func userOfOtherContent(d *draft.Draft, source fleet.ID, updated tree.Map) (fleet.ID, bool) {
	for _, id := range d.Users(source) {
		user := d.Object(id)
		for _, reference := range slices.Concat(hypershift.References(user.Before), hypershift.References(user.Plain)) {
			if reference.Kind != source.Kind || reference.Name != source.Name {
				continue
			}
			wanted := fleet.NewID(source.Kind, source.Namespace, hypershift.NameAt(user.Plain, reference.Path))
			if !tree.Equal(d.Plain(wanted)["data"], updated["data"]) {
				return id, true
			}
		}
	}
	return fleet.ID{}, false
}

// addAlias makes a cluster's reference keep its live name, with the data of updated behind it.
func addAlias(d *draft.Draft, cluster *draft.Cluster, alias state.Alias, updated tree.Map) {
	old := d.Object(alias.LiveSource(cluster.ID))
	if old.Git != nil && !tree.Equal(old.Git.Content["data"], updated["data"]) {
		for _, id := range d.Users(old.ID) {
			if user := d.Git.Objects[id]; user != nil && slices.Contains(user.References(), old.ID) {
				d.AliasConflicts = append(d.AliasConflicts,
					draft.AliasConflict{Cluster: cluster.ID, Alias: alias, User: id})
			}
		}
	}
	d.Declare(old.ID, withSwappedContent(old, updated))
	d.AddUser(old.ID, cluster.ID)
	d.Declare(cluster.ID, tree.With(d.Object(cluster.ID).Declared, alias.Live, tree.ParsePath(alias.Path)...))
	cluster.Aliases = append(cluster.Aliases, alias)
}

func withSwappedContent(old *draft.Object, updated tree.Map) tree.Map {
	if old.Git != nil {
		return tree.With(old.Git.Content, updated["data"], "data")
	}
	renamed := tree.With(updated, old.ID.Name, "metadata", "name")
	// A live object's type and immutability cannot change, and a new one must stay open to later swaps.
	if old.Before != nil {
		renamed = tree.With(renamed, old.Before["type"], "type")
	}
	return tree.With(renamed, old.Before["immutable"], "immutable")
}

// keepPlaceholder gives a new cluster a trust bundle that trusts nobody, so that its first CA is a change of content.
func keepPlaceholder(d *draft.Draft, cluster *draft.Cluster) {
	alias := state.Alias{Path: hypershift.TrustBundlePath, Live: cluster.ID.Name + "-gitsync-trust"}
	object, agentOn := d.Object(cluster.ID), d.AgentOn(cluster.ID)
	hasOne := hypershift.NameAt(object.Before, alias.Path) == alias.Live
	getsOne := object.Before == nil && agentOn && d.Observed.PlaceholderCA != ""
	gitHasBundle := hypershift.NameAt(object.Git.Content, alias.Path) != ""
	if gitHasBundle || d.WantsRollout(cluster.ID) || !hasOne && !getsOne {
		return
	}

	source := d.Before(alias.LiveSource(cluster.ID))
	bundle, _ := hypershift.Value(source, hypershift.BundleKey)
	if !d.Observed.Unknown.OtherObjects && !content.IsPlaceholderCA(bundle) {
		// Git has dropped its CAs, which needs the same reach as any other change.
		canDropInPlace := agentOn && !hasInPlaceNodes(cluster.Pools)
		if source != nil && !canDropInPlace {
			return
		}
		bundle = d.Observed.PlaceholderCA
	}
	addAlias(d, cluster, alias, tree.Map{
		"apiVersion": "v1", "kind": hypershift.ConfigMap,
		"metadata": tree.Map{"name": alias.Live, "namespace": cluster.ID.Namespace},
		"data":     tree.Map{hypershift.BundleKey: bundle},
	})
}

func hasInPlaceNodes(pools []*draft.Pool) bool {
	return slices.ContainsFunc(pools, func(pool *draft.Pool) bool {
		return pool.HasNodes && hypershift.UpdatesInPlace(pool.Current.NodePool)
	})
}
