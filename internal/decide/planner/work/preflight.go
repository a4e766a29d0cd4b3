package work

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Preflight asks whether a pull secret can fetch a cluster's releases.
type Preflight struct {
	// Secret is the object to hold if it cannot.
	Secret     *fleet.Object
	PullSecret string
	Releases   []Release
	// CAs are PEM bundles that the cluster trusts.
	CAs []string
}

// Release is a release image, with the mirrors through which it and its components are pulled.
type Release struct {
	Image   string
	Mirrors []hypershift.Mirror
}

// preflightsFor asks for a try of the cluster's pull secret if it is about to get another.
func preflightsFor(decision *planner.Decision, cluster *draft.Cluster) []Preflight {
	d := decision.Draft
	pullSecretOn := func(side draft.Side) string {
		value, _ := hypershift.Value(side(draft.Source(cluster.ID, hypershift.PullSecretPath, side)),
			hypershift.PullSecretKey)
		return value
	}
	if !d.Git.Profile.InPlace.Preflight {
		return nil
	}
	secret, next := d.Object(draft.Source(cluster.ID, hypershift.PullSecretPath, d.Plain)), pullSecretOn(d.Target)
	// A shared Secret goes ahead for the other clusters even while this one is held.
	nothingIsWritten := decision.Checks.HeldObjects[secret.ID] != "" ||
		decision.Checks.HeldClusters[cluster.ID] != "" && !secret.Changes()
	// If the Secret comes from elsewhere, it is the rename that has to wait.
	toHold := cmp.Or(secret.Git, d.Object(cluster.ID).Git)
	if next == "" || next == pullSecretOn(d.Before) || nothingIsWritten || toHold == nil {
		return nil
	}

	preflight := Preflight{Secret: toHold, PullSecret: next, Releases: releasesOf(d, cluster)}
	for _, path := range hypershift.CAPaths {
		bundles := tree.Object(d.Plain(draft.Source(cluster.ID, path, d.Plain)), "data")
		for _, key := range tree.Keys(bundles) {
			preflight.CAs = append(preflight.CAs, tree.String(bundles[key]))
		}
	}
	return []Preflight{preflight}
}

// releasesOf returns the release of each pool with that pool's mirrors, and the control plane's if no pool has it.
func releasesOf(d *draft.Draft, cluster *draft.Cluster) (releases []Release) {
	shared := hypershift.ClusterMirrors(d.Target(cluster.ID))
	all := slices.Clone(shared)
	for _, pool := range cluster.Pools {
		texts, _ := draft.ModelOf(pool, d.Target).ConfigTexts() // What is missing holds the cluster.
		own, _ := hypershift.SplitMirrors(texts...)
		release := Release{Image: hypershift.ReleaseOf(d.Target(pool.ID)).Image, Mirrors: slices.Concat(shared, own)}
		isTheSame := func(listed Release) bool { return reflect.DeepEqual(listed, release) }
		if release.Image != "" && !slices.ContainsFunc(releases, isTheSame) {
			releases, all = append(releases, release), append(all, own...)
		}
	}
	// The control plane pulls through the management cluster's mirrors, for which those of its pools have to stand.
	image := hypershift.ReleaseOf(d.Target(cluster.ID)).Image
	if image != "" && !slices.ContainsFunc(releases, func(listed Release) bool { return listed.Image == image }) {
		releases = append(releases, Release{Image: image, Mirrors: all})
	}
	return releases
}
