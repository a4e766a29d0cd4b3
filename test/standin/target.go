package standin

import (
	"encoding/json"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// BootImage is the AMI of every release, which an AWS pool gets unless it names another.
const BootImage = "ami-0123456789abcdef0"

// target is what a pool's machines should be made from.
type target struct {
	version string
	// payload hashes all that is in the boot payload. config leaves out the version and the cluster's image and
	// proxy settings, which is why a change of those settings sets no condition.
	payload, config string
	// template names the machine template. The zone is no part of it on OpenStack and GCP.
	template, zone string
}

// targetOf returns a pool's target, or says what is missing for it.
func (o *Operator) targetOf(pool, cluster tree.Map) (wanted target, missing string) {
	namespace, spec := o.controlPlane(nameOf(cluster)), cluster["spec"]
	sshKey, mirrorsMap := o.get(ConfigMaps, namespace, sshKeyConfig), o.get(ConfigMaps, namespace, mirrorsConfig)
	wantsMirrors := len(tree.List(spec, "imageContentSources")) > 0
	if sshKey == nil || wantsMirrors != (mirrorsMap != nil) {
		return target{}, "the core ignition ConfigMaps are not those expected"
	}
	var mirrors any
	_ = json.Unmarshal([]byte(tree.String(mirrorsMap, "data", "config")), &mirrors) // Without the ConfigMap it is nil.
	var configs []any
	for _, entry := range tree.List(pool, "spec", "config") {
		configMap := o.get(ConfigMaps, o.Namespace, tree.String(entry, "name"))
		if configMap == nil {
			return target{}, "there is no ConfigMap " + tree.String(entry, "name")
		}
		configs = append(configs, tree.String(configMap, "data", "config"))
	}

	pullSecret, bundle := tree.Get(spec, "pullSecret"), tree.Get(spec, "additionalTrustBundle")
	setting := func(name string) any { return tree.Compact(tree.Get(spec, "configuration", name)) }
	// The fixture of the first release holds hashes of this very list.
	payload := []any{versionOf(pool), sshKey["data"], pullSecret, bundle, mirrors, setting("image"), setting("proxy")}
	wanted = target{
		version: versionOf(pool),
		payload: hash(tree.JSON(append(payload, configs...))),
		config:  hash(tree.JSON([]any{sshKey["data"], pullSecret, bundle, mirrors, configs})),
	}
	wanted.template, wanted.zone = o.machineTemplate(pool, cluster)
	return wanted, ""
}

func (o *Operator) machineTemplate(pool, cluster tree.Map) (name, zone string) {
	platform := tree.Object(respelled(pool), "spec", "platform")
	zone = tree.String(platform, "openstack", "availabilityZone") + tree.String(platform, "gcp", "zone")
	platform = tree.With(tree.With(platform, nil, "openstack", "availabilityZone"), nil, "gcp", "zone")
	if tree.String(platform, "aws", "ami") == BootImage {
		platform = tree.With(platform, nil, "aws", "ami")
	}
	if o.Release.hashesAWSTags() {
		platform = tree.With(platform, tree.Get(cluster, "spec", "platform", "aws", "resourceTags"), "clusterTags")
	} else {
		platform = tree.With(platform, nil, "aws", "resourceTags")
	}
	return hash(tree.JSON(platform)), zone
}
