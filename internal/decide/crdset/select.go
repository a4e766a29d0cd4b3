package crdset

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Select returns the core CRDs and those of the declared platforms, in the declared feature set, sorted by name.
func Select(source []*fleet.CRD, policy fleet.CRDPolicy) (selected []*fleet.CRD, problems fleet.Problems) {
	byName := map[string]*fleet.CRD{}
	for _, crd := range source {
		if !crd.In(policy.FeatureSet) || !hypershift.CRDSelected(crd.Name, policy.Platforms) {
			continue
		}
		if first := byName[crd.Name]; first != nil {
			if first.Digest != crd.Digest {
				problems = append(problems, inCRD(fleet.Error, code.CRDSourceInvalid, crd,
					"%s defines this CRD too; narrow crds.source to one set of CRDs", first.File))
			}
			continue
		}
		byName[crd.Name] = crd
		selected = append(selected, crd)
		if hypershift.CRDPlatform(crd.Name) == hypershift.Unclassified {
			problems = append(problems, inCRD(fleet.Warning, code.CRDUnclassified, crd,
				"gitsync does not know which platform this CRD is for, so it installs it; "+
					"remove it from the source if it is not needed"))
		}
	}

	for _, kind := range []string{hypershift.HostedCluster, hypershift.NodePool} {
		if byName[schema.CRDName(kind)] == nil {
			problems = append(problems, inProfile(fleet.Error, code.CRDSourceInvalid, "crds.source",
				"the source has no %s CRD for the feature set %s; correct crds.featureSet, or render the CRDs for it",
				kind, policy.FeatureSet))
		}
	}
	for _, platform := range policy.Platforms {
		if platform != "None" && !hasOwnCRD(selected, platform) {
			problems = append(problems, inProfile(fleet.Warning, code.CRDIncomplete, "crds.source",
				"the source has no CRDs for %s; render it without --limit-crd-install", platform))
		}
	}
	slices.SortFunc(selected, func(a, b *fleet.CRD) int { return strings.Compare(a.Name, b.Name) })
	return selected, problems
}

// hasOwnCRD reports whether any of the CRDs is there because of the platform.
func hasOwnCRD(crds []*fleet.CRD, platform string) bool {
	return slices.ContainsFunc(crds, func(crd *fleet.CRD) bool {
		alwaysSelected := hypershift.CRDSelected(crd.Name, nil)
		return !alwaysSelected && hypershift.CRDSelected(crd.Name, []string{platform})
	})
}
