package work

import (
	"cmp"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Preflight asks whether a pull secret can fetch a cluster's releases.
type Preflight struct {
	// Secret is the object to hold if it cannot.
	Secret     *fleet.Object
	PullSecret string
	Images     []string
	Mirrors    []hypershift.Mirror
	// CAs are PEM bundles that the cluster trusts.
	CAs []string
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

	preflight := Preflight{Secret: toHold, PullSecret: next, Mirrors: hypershift.ClusterMirrors(d.Target(cluster.ID))}
	for _, member := range cluster.Members() {
		if image := hypershift.ReleaseOf(d.Target(member)).Image; image != "" {
			preflight.Images = appendNew(preflight.Images, image)
		}
	}
	for _, path := range hypershift.CAPaths {
		for _, bundle := range tree.Object(d.Plain(draft.Source(cluster.ID, path, d.Plain)), "data") {
			preflight.CAs = append(preflight.CAs, tree.String(bundle))
		}
	}
	return []Preflight{preflight}
}
