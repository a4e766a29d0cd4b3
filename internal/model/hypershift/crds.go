package hypershift

import (
	"slices"
	"strings"
)

// Platforms are the values of spec.platform.type that a profile can declare.
var Platforms = []string{"AWS", "Azure", "GCP", "IBMCloud", "PowerVS", "KubeVirt", "Agent", "OpenStack", "None"}

// What CRDPlatform returns for a CRD that belongs to no one platform.
const (
	Core         = "core"
	Unclassified = "unknown"
)

// CRD metadata that decides selection, and that Cluster API needs.
const (
	FeatureSetAnnotation = "release.openshift.io/feature-set"
	ContractLabel        = "cluster.x-k8s.io/v1beta1"
)

const infrastructure = ".infrastructure.cluster.x-k8s.io"

// CanonicalPlatform returns the usual spelling of a platform given in any letter case.
func CanonicalPlatform(name string) (string, bool) {
	i := slices.IndexFunc(Platforms, func(platform string) bool { return strings.EqualFold(platform, name) })
	if i < 0 {
		return "", false
	}
	return Platforms[i], true
}

// CRDPlatform classifies a CRD by its name, which is <plural>.<group>.
func CRDPlatform(name string) string {
	plural, group, _ := strings.Cut(name, ".")
	byPrefix := func(fallback string) string {
		for prefix, platform := range map[string]string{
			"aws": "AWS", "azure": "Azure", "gcp": "GCP", "kubevirt": "KubeVirt",
			"openstack": "OpenStack", "ibmvpc": "IBMCloud", "ibmpowervs": "PowerVS",
		} {
			if strings.HasPrefix(plural, prefix) {
				return platform
			}
		}
		return fallback
	}
	switch {
	case "."+group == infrastructure:
		return byPrefix(Unclassified)
	case group == Group:
		return byPrefix(Core)
	case group == "capi-provider.agent-install.openshift.io":
		return "Agent"
	case group == "openstack.k-orc.cloud":
		return "OpenStack"
	case strings.HasSuffix(group, "."+Group), IsClusterAPICore(name):
		return Core
	}
	return Unclassified
}

// IsClusterAPICore reports whether the CRD is one of Cluster API's own, which need a conversion webhook.
func IsClusterAPICore(name string) bool {
	_, group, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"cluster.x-k8s.io", "addons.cluster.x-k8s.io", "ipam.cluster.x-k8s.io"}, group)
}

// installedAs returns the name under which the operator knows a platform's CRDs. The two IBM families go together.
func installedAs(platform string) string {
	if platform == "PowerVS" {
		return "IBMCloud"
	}
	return platform
}

// CRDSelected reports whether a management cluster for the given platforms gets the CRD.
func CRDSelected(name string, platforms []string) bool {
	owner := CRDPlatform(name)
	return owner == Core || owner == Unclassified ||
		slices.ContainsFunc(
			platforms, func(platform string) bool { return installedAs(platform) == installedAs(owner) },
		)
}

// PlatformsInstalled returns the operator's PLATFORMS_INSTALLED for the given platforms.
func PlatformsInstalled(platforms []string) string {
	var names []string
	for _, platform := range platforms {
		if platform != "None" {
			names = append(names, installedAs(platform))
		}
	}
	if len(names) == 0 {
		return "None"
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

// Contract returns the value of ContractLabel that HyperShift's installer gives a CRD, or "".
func Contract(name string) string {
	for version, plurals := range map[string]string{
		"v1alpha1": "kubevirtclusters kubevirtmachines kubevirtmachinetemplates openstackclusteridentities " +
			"openstackfloatingippools openstackservers images",
		"v1beta1": "hostedcontrolplanes azureclusters azuremachines azuremachinetemplates gcpclusters " +
			"gcpclustertemplates gcpmachines gcpmachinetemplates " +
			"agentclusters agentmachines agentmachinetemplates openstackclusters openstackclustertemplates " +
			"openstackmachines openstackmachinetemplates",
		"v1beta2": "awsclusters awsmachines awsmachinetemplates ibmvpcclusters ibmpowervsclusters ibmpowervsimages " +
			"ibmpowervsmachines ibmpowervsmachinetemplates",
	} {
		if plural, _, _ := strings.Cut(name, "."); slices.Contains(strings.Fields(plurals), plural) &&
			CRDPlatform(name) != Unclassified {
			return version
		}
	}
	return ""
}

var (
	watchedByPlatform = map[string][]string{
		"AWS": {
			"awsclusters" + infrastructure, "awsmachinetemplates" + infrastructure, "awsendpointservices." + Group,
		},
		"Azure": {
			"azureclusters" + infrastructure, "azureclusteridentities" + infrastructure,
			"azuremachinetemplates" + infrastructure,
		},
		"IBMCloud": {"ibmvpcclusters" + infrastructure},
		"KubeVirt": {"kubevirtclusters" + infrastructure},
		"Agent": {
			"agentclusters.capi-provider.agent-install.openshift.io",
			"agentmachinetemplates.capi-provider.agent-install.openshift.io",
		},
		"OpenStack": {"openstackclusters" + infrastructure, "openstackmachinetemplates" + infrastructure},
	}
	watchedByPrivatePlatform = map[string]string{
		"AWS":   "awsendpointservices." + Group,
		"Azure": "azureprivatelinkservices." + Group,
		"GCP":   "gcpprivateserviceconnects." + Group,
	}
)

// OperatorWatches lists the platform CRDs without which an operator with these settings crash-loops.
// An empty PLATFORMS_INSTALLED means every platform.
func OperatorWatches(platformsInstalled, privatePlatform string) []string {
	var names []string
	for platform, watched := range watchedByPlatform {
		if platformsInstalled == "" ||
			slices.ContainsFunc(strings.Split(platformsInstalled, ","), func(listed string) bool {
				return strings.EqualFold(strings.TrimSpace(listed), platform)
			}) {
			names = append(names, watched...)
		}
	}
	if name, ok := watchedByPrivatePlatform[privatePlatform]; ok {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
