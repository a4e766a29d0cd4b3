package hypershift

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// The operator's defaulting webhook is off unless it was installed with --enable-defaulting-webhook. It acts when an
// object is created, before the CRD's schema is checked, so the server then accepts manifests that the CRD refuses.

// Completion is a field that a new HostedCluster or NodePool cannot do without, and that the webhook would fill in.
type Completion struct {
	Path tree.Path
	// Value is the webhook's, or as good as that for validation.
	Value any
	// With says what the webhook fills in.
	With string
}

var (
	releaseImagePath = tree.Path{"spec", "release", "image"}
	upgradeTypePath  = tree.Path{"spec", "management", "upgradeType"}
	servicesPath     = tree.Path{"spec", "services"}
)

// defaultServices are what the webhook appends to a KubeVirt cluster's list, in this order, if they are not in it.
var defaultServices = []string{"APIServer", "Ignition", "Konnectivity", "OAuthServer"}

func defaultService(name string) tree.Map {
	strategy := "Route"
	if name == "APIServer" {
		strategy = "LoadBalancer"
	}
	return tree.Map{"service": name, "servicePublishingStrategy": tree.Map{"type": strategy}}
}

// Completions lists what an object lacks that the webhook would fill in.
func Completions(object tree.Map) []Completion {
	var found []Completion
	add := func(isLacking bool, path tree.Path, value any, with string) {
		if isLacking {
			found = append(found, Completion{path, value, with})
		}
	}
	isUnset := func(path tree.Path) bool {
		value := tree.Get(object, path...)
		return value == nil || value == ""
	}
	const anyRelease = "release.invalid/unknown"
	isKubeVirt := Platform(object) == "KubeVirt"
	switch tree.String(object, "kind") {
	case HostedCluster:
		add(isUnset(releaseImagePath), releaseImagePath, anyRelease, "the latest supported release")
		services := tree.List(object, servicesPath...)
		add(isKubeVirt && len(services) < len(defaultServices), servicesPath, withDefaultServices(services),
			"the missing services")
		lacksDomain := tree.Get(object, "spec", "dns") != nil && tree.Get(object, baseDomainPath...) == nil
		add(isKubeVirt && lacksDomain, baseDomainPath, "", "the management cluster's domain")
	case NodePool:
		add(isUnset(releaseImagePath), releaseImagePath, anyRelease, "the cluster's release")
		add(isKubeVirt && isUnset(upgradeTypePath), upgradeTypePath, "Replace",
			"Replace (but no strategy, without which the pool stalls)")
		section := tree.Path{"spec", "platform", "kubevirt"}
		add(isKubeVirt && isUnset(section), section, tree.Map{}, "the default machine")
	}
	return found
}

// Complete returns the object with the given fields filled in.
func Complete(object tree.Map, completions []Completion) tree.Map {
	for _, completion := range completions {
		object = tree.With(object, completion.Value, completion.Path...)
	}
	return object
}

func withDefaultServices(services []any) []any {
	completed := slices.Clone(services)
	for _, name := range defaultServices {
		if !slices.ContainsFunc(services, func(entry any) bool { return tree.String(entry, "service") == name }) {
			completed = append(completed, defaultService(name))
		}
	}
	return completed
}

// keepCompleted returns desired with the live value of each field that it declares and the webhook has completed.
// A field that it leaves out altogether stays by itself.
func keepCompleted(desired, live tree.Map) tree.Map {
	for _, path := range []tree.Path{releaseImagePath, upgradeTypePath} {
		if tree.Get(desired, path...) == "" && tree.String(live, path...) != "" {
			desired = tree.With(desired, tree.Get(live, path...), path...)
		}
	}
	declared, completed := tree.List(desired, servicesPath...), tree.List(live, servicesPath...)
	if Platform(live) != "KubeVirt" || declared == nil || len(completed) <= len(declared) {
		return desired
	}
	// Which services are appended has changed between releases, but not how they are published.
	isCustom := func(entry any) bool { return !tree.Equal(entry, defaultService(tree.String(entry, "service"))) }
	first, appended := completed[:len(declared)], completed[len(declared):]
	if !SameValue(servicesPath, declared, first) || slices.ContainsFunc(appended, isCustom) {
		return desired
	}
	return tree.With(desired, completed, servicesPath...)
}
