package standin

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// What becomes of a spec on its way through the operator's Go types. The paths are those of both kinds.
var (
	durations  = []string{"nodeDrainTimeout", "nodeVolumeDetachTimeout"}
	quantities = []string{
		"platform.kubevirt.compute.memory", "platform.kubevirt.rootVolume.persistent.size",
		"etcd.managed.storage.persistentVolume.size",
	}
	droppedIfEmpty = []string{
		"nodeLabels", "taints", "config", "tuningConfig", "nodeSelector", "labels", "tolerations",
		"imageContentSources", "platform.aws.resourceTags", "platform.aws.securityGroups",
	}
	// alwaysWritten gives, by section, the references that are structs and so appear even without a name.
	alwaysWritten = map[string][]string{
		"configuration.image":     {"additionalTrustedCA"},
		"configuration.proxy":     {"trustedCA"},
		"configuration.apiServer": {"clientCA"},
		"configuration.oauth":     {"templates.error", "templates.login", "templates.providerSelection"},
	}
	providersWithCA = []string{"github", "gitlab", "openID", "ldap"}
)

// respelled returns a HostedCluster or NodePool as the operator writes it back.
func respelled(object tree.Map) tree.Map {
	spec := tree.Object(object, "spec")
	for _, field := range durations {
		if duration, err := time.ParseDuration(tree.String(spec, field)); err == nil {
			spec = tree.With(spec, duration.String(), field)
		}
	}
	for _, field := range quantities {
		path := tree.ParsePath(field)
		if quantity, err := resource.ParseQuantity(tree.String(spec, path...)); err == nil {
			spec = tree.With(spec, resource.NewQuantity(quantity.Value(), quantity.Format).String(), path...)
		}
	}
	for _, field := range droppedIfEmpty {
		path := tree.ParsePath(field)
		if len(tree.Object(spec, path...))+len(tree.List(spec, path...)) == 0 {
			spec = tree.With(spec, nil, path...)
		}
	}
	for section, references := range alwaysWritten {
		for _, reference := range references {
			spec = withReference(spec, section, reference)
		}
	}
	if providers := slices.Clone(tree.List(spec, "configuration", "oauth", "identityProviders")); providers != nil {
		for i := range providers {
			for _, kind := range providersWithCA {
				providers[i] = withReference(tree.Object(providers[i]), kind, "ca")
			}
		}
		spec = tree.With(spec, providers, "configuration", "oauth", "identityProviders")
	}
	return tree.With(object, spec, "spec")
}

// withReference gives a reference an empty name if it has none, and its section is there.
func withReference(object tree.Map, section, reference string) tree.Map {
	if tree.Get(object, tree.ParsePath(section)...) == nil {
		return object
	}
	name := tree.ParsePath(section + "." + reference + ".name")
	return tree.With(object, tree.String(object, name...), name...)
}
