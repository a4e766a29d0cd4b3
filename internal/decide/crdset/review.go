package crdset

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Suspicion is the reason to read an installed CRD in full. CRDs are large, so most passes read only their metadata.
type Suspicion int

// The suspicions.
const (
	// Untouched: neither the source nor the cluster has changed since the CRD was applied.
	Untouched Suspicion = iota
	// Committed: the source has a definition that gitsync has not applied.
	Committed
	// Drifted: the source is as it was, but someone edited or deleted the installed CRD.
	Drifted
)

// Suspect compares a selected CRD with the record of its last apply and with the cluster's metadata.
func Suspect(crd *fleet.CRD, applied state.CRD, installed Installed) Suspicion {
	if applied.Digest != crd.Digest {
		return Committed
	}
	edited := installed.Generation != applied.Generation
	lostInstanceLabel := installed.Labels[state.InstanceLabel] == ""
	lostContractLabel := hypershift.Contract(crd.Name) != "" && installed.Labels[hypershift.ContractLabel] == ""
	if edited || lostInstanceLabel || lostContractLabel {
		return Drifted
	}
	return Untouched
}

// NeedsLook reports whether a pass that deals with commits, drift or both must read the CRD.
func (s Suspicion) NeedsLook(commits, drift bool) bool {
	switch s {
	case Committed:
		return commits
	case Drifted:
		return drift
	default:
		return false
	}
}

// Fingerprint changes whenever a commit or another operator changes anything that the decisions here depend on.
func Fingerprint(profile fleet.Profile, selected []*fleet.CRD, rules hypershift.Rules) string {
	var fingerprint strings.Builder
	fingerprint.WriteString(tree.JSON([]any{profile.CRDs, profile.Prune.Allow, profile.Waivers, rules.Name()}))
	for _, crd := range selected {
		fingerprint.WriteString(crd.Digest)
	}
	return fingerprint.String()
}

// Lasting returns the problems to repeat while the Fingerprint stays the same.
// That a CRD is incomplete is said only by a pass that looks at the CRDs.
func Lasting(problems fleet.Problems) fleet.Problems {
	return slices.DeleteFunc(slices.Clone(problems), func(p fleet.Problem) bool { return p.Code == code.CRDIncomplete })
}
