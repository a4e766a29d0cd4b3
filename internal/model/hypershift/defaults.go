package hypershift

import (
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

type fieldDefault struct {
	path  string
	value any
}

// defaults are the CRD defaults that bear on a rollout, parents before children.
// They keep a plan right when no schema is at hand; a test compares them with the CRDs.
var defaults = map[string][]fieldDefault{
	NodePool: {
		{"spec.arch", "amd64"},
		{"spec.management.autoRepair", false},
		{
			"spec.management.replace",
			tree.Map{
				"strategy":      "RollingUpdate",
				"rollingUpdate": tree.Map{"maxSurge": int64(1), "maxUnavailable": int64(0)},
			},
		},
		{"spec.platform.azure.diagnostics.storageAccountType", "Disabled"},
		{"spec.platform.azure.encryptionAtHost", "Enabled"},
		{"spec.platform.gcp.provisioningModel", "Standard"},
		{"spec.platform.kubevirt.attachDefaultNetwork", true},
		{"spec.platform.kubevirt.compute", tree.Map{"cores": int64(2), "memory": "8Gi"}},
		{"spec.platform.kubevirt.compute.memory", "8Gi"},
		{"spec.platform.kubevirt.compute.qosClass", "Burstable"},
		{"spec.platform.kubevirt.hostDevices.*.count", int64(1)},
		{"spec.platform.kubevirt.networkInterfaceMultiqueue", "Enable"},
		{"spec.platform.kubevirt.rootVolume", tree.Map{"type": "Persistent", "persistent": tree.Map{"size": "32Gi"}}},
		{"spec.platform.kubevirt.rootVolume.type", "Persistent"},
		{"spec.platform.kubevirt.rootVolume.persistent.size", "32Gi"},
		{"spec.platform.powervs.memoryGiB", int64(32)},
		{"spec.platform.powervs.processorType", "shared"},
		{"spec.platform.powervs.processors", "0.5"},
		{"spec.platform.powervs.systemType", "s922"},
	},
	HostedCluster: {
		{"spec.networking", tree.Map{}},
		{"spec.networking.networkType", "OVNKubernetes"},
		{"spec.networking.clusterNetwork", []any{tree.Map{"cidr": "10.132.0.0/14"}}},
		{"spec.networking.serviceNetwork", []any{tree.Map{"cidr": "172.31.0.0/16"}}},
		{"spec.platform.aws.endpointAccess", "Public"},
		{"spec.platform.gcp.endpointAccess", "Private"},
	},
	Secret: {{"type", "Opaque"}},
}

// Default fills in the defaults that bear on a rollout.
func Default(object tree.Map) tree.Map {
	for _, entry := range defaults[tree.String(object, "kind")] {
		if filled, changed := fill(object, entry.path, entry.value); changed {
			object = filled.(tree.Map)
		}
	}
	return object
}

// fill sets value at path if the parent exists and the key does not.
func fill(node any, path string, value any) (filled any, changed bool) {
	key, rest, nested := strings.Cut(path, ".")
	if list, isList := node.([]any); isList && key == "*" {
		items := make([]any, len(list))
		for i, item := range list {
			var itemChanged bool
			items[i], itemChanged = fill(item, rest, value)
			changed = changed || itemChanged
		}
		return items, changed
	}
	object, isMap := node.(tree.Map)
	switch {
	case !isMap:
	case !nested && object[key] == nil:
		return tree.With(object, value, key), true
	case nested:
		if child, changed := fill(object[key], rest, value); changed {
			return tree.With(object, child, key), true
		}
	}
	return node, false
}
