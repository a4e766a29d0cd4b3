package crdset

import (
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// OperatorWarnings warns of an operator that watches CRDs which are neither installed nor selected.
func OperatorWarnings(
	operator hypershift.Operator, selected []*fleet.CRD, installed map[string]Installed, platforms []string,
) fleet.Problems {
	var missing []string
	for _, name := range operator.Watches {
		_, isInstalled := installed[name]
		isSelected := slices.ContainsFunc(selected, func(crd *fleet.CRD) bool { return crd.Name == name })
		if !isInstalled && !isSelected {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fleet.Problems{inProfile(fleet.Warning, code.OperatorNeedsCRD, "crds.platforms",
		"the HyperShift operator watches %s, and crash-loops without them; %s",
		strings.Join(missing, ", "), operator.HowToLimit(platforms))}
}

// Dropped goes through the installed CRDs of platforms that the profile does not declare.
// It returns the sorted names of those that prune.allow lists, and a warning for each platform whose CRDs stay.
func Dropped(
	installed map[string]Installed, profile fleet.Profile, instance string, operator hypershift.Operator,
) (allowedToGo []string, warnings fleet.Problems) {
	kept := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		wanted := hypershift.CRDSelected(name, profile.CRDs.Platforms)
		if _, isAnothers := LeaveAlone(name, installed[name], instance); wanted || isAnothers {
			continue
		}
		if profile.Prune.Allows(ID(name)) {
			allowedToGo = append(allowedToGo, name)
			continue
		}
		platform := hypershift.CRDPlatform(name)
		kept[platform] = append(kept[platform], name)
	}
	remedy := "to delete one, list it in prune.allow as " + Kind + "/<name>"
	if operator.IgnoresPlatforms {
		remedy = "the operator needs them: " + operator.HowToLimit(profile.CRDs.Platforms)
	}
	for _, platform := range slices.Sorted(maps.Keys(kept)) {
		warnings = append(warnings, inProfile(fleet.Warning, code.CRDNotSelected, "crds.platforms",
			"%s is not declared, but its CRDs are installed: %s; %s", platform, strings.Join(kept[platform], ", "), remedy))
	}
	return allowedToGo, warnings
}

// Usage is what is known of the use of a CRD that is allowed to go.
type Usage struct {
	// ClusterPlatforms holds the platform of every HostedCluster.
	ClusterPlatforms []string
	// Object is the namespace/name of one object of the CRD's kind, or "" if there is none.
	Object string
	// Err is why one of the above could not be found out.
	Err error
}

// Obstacle returns an error if deleting the CRD is not safe now. platforms are those that the profile declares.
func Obstacle(name string, usage Usage, operator hypershift.Operator, platforms []string) (fleet.Problem, bool) {
	var reason string
	switch {
	case hypershift.CRDSelected(name, usage.ClusterPlatforms):
		reason = "a HostedCluster of its platform exists; delete that first"
	case usage.Err != nil:
		reason = "its objects cannot be listed (" + usage.Err.Error() + "); grant gitsync that right"
	case usage.Object != "":
		reason = "deleting it would delete its objects, such as " + usage.Object + "; delete those first"
	case slices.Contains(operator.Watches, name):
		reason = "the HyperShift operator watches it; " + operator.HowToLimit(platforms)
	case operator.IgnoresPlatforms:
		reason = "the HyperShift operator needs its platform; " + operator.HowToLimit(platforms)
	case operator.Restarting:
		reason = "the HyperShift operator is restarting; wait for it"
	default:
		return fleet.Problem{}, false
	}
	return fleet.Problem{
		Severity: fleet.Error, Code: code.DeletionNotAllowed, Object: ID(name).String(),
		Message: "the CRD stays, since " + reason,
	}, true
}
