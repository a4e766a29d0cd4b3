package hypershift

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// UpdatesInPlace reports whether the pool reboots its nodes instead of replacing them.
func UpdatesInPlace(pool tree.Map) bool {
	return tree.String(pool, "spec", "management", "upgradeType") == "InPlace"
}

// WaitsForDeletion reports whether the pool replaces a machine only when someone deletes it.
func WaitsForDeletion(pool tree.Map) bool {
	return !UpdatesInPlace(pool) && tree.String(pool, "spec", "management", "replace", "strategy") == "OnDelete"
}

// IsPaused reports whether a HostedCluster or NodePool is paused at the given time.
func IsPaused(object tree.Map, now time.Time) bool {
	until := tree.String(object, "spec", "pausedUntil")
	deadline, err := time.Parse(time.RFC3339, until)
	return until == "true" || err == nil && now.Before(deadline)
}

// Size returns how many nodes the pool's spec asks for. With neither replicas nor autoScaling that is none.
func Size(pool tree.Map) (least, most int) {
	if scaling := tree.Object(pool, "spec", "autoScaling"); scaling != nil {
		return int(tree.Int(scaling, "min")), int(tree.Int(scaling, "max"))
	}
	replicas := int(tree.Int(pool, "spec", "replicas"))
	return replicas, replicas
}

// RunningNodes returns the node count that the operator reports, if it reports one.
func RunningNodes(pool tree.Map) (nodes int, reported bool) {
	replicas, reported := tree.Get(pool, "status", "replicas").(int64)
	return int(replicas), reported
}

// BatchSize returns how many of the given nodes a rollout of the pool works on at once.
func BatchSize(pool tree.Map, nodes int) int {
	scaled := func(roundUp bool, path ...string) int {
		amount := intstr.FromInt32(int32(tree.Int(pool, path...)))
		if text := tree.String(pool, path...); text != "" {
			amount = intstr.Parse(text)
		}
		count, _ := intstr.GetScaledValueFromIntOrPercent(&amount, nodes, roundUp)
		return count
	}
	batch := scaled(false, "spec", "management", "inPlace", "maxUnavailable")
	if !UpdatesInPlace(pool) {
		batch = scaled(true, "spec", "management", "replace", "rollingUpdate", "maxSurge") +
			scaled(false, "spec", "management", "replace", "rollingUpdate", "maxUnavailable")
	}
	return max(1, min(batch, nodes))
}

// SpecFault is a pool spec that the API server accepts and the operator then refuses.
type SpecFault struct{ Path, Message string }

// SpecFaults lists what would stall the pool, apart from its release and its ConfigMaps.
func SpecFaults(pool, cluster tree.Map) []SpecFault {
	var faults []SpecFault
	replace := tree.Object(pool, "spec", "management", "replace")
	switch {
	case UpdatesInPlace(pool) || replace == nil || WaitsForDeletion(pool):
	case replace["strategy"] != "RollingUpdate":
		faults = append(faults, SpecFault{"spec.management.replace.strategy", "the strategy is missing; set RollingUpdate or OnDelete"})
	case replace["rollingUpdate"] == nil:
		faults = append(faults, SpecFault{"spec.management.replace.rollingUpdate", "RollingUpdate needs its parameters; set maxSurge and maxUnavailable"})
	}
	kubevirt := tree.Object(pool, "spec", "platform", "kubevirt")
	if kubevirt["attachDefaultNetwork"] == false && len(tree.List(kubevirt, "additionalNetworks")) == 0 {
		faults = append(faults, SpecFault{"spec.platform.kubevirt.attachDefaultNetwork", "the nodes would have no network; add one to additionalNetworks"})
	}
	if tree.String(kubevirt, "rootVolume", "type") == "Persistent" && tree.Get(kubevirt, "rootVolume", "persistent") == nil {
		faults = append(faults, SpecFault{"spec.platform.kubevirt.rootVolume.persistent", "a Persistent root volume needs this field; set its size"})
	}
	if version := ReleaseOf(pool).Version; version != nil && version.Major < 5 && tree.String(pool, "spec", "osImageStream", "name") == "rhel-10" {
		faults = append(faults, SpecFault{"spec.osImageStream.name", "rhel-10 needs release 5.0 or later; upgrade the pool first"})
	}
	if Platform(pool) != "" && Platform(cluster) != "" && Platform(pool) != Platform(cluster) && HasMachines(pool) && HasMachines(cluster) {
		faults = append(faults, SpecFault{"spec.platform.type", "the pool is " + Platform(pool) + " but its cluster is " + Platform(cluster) + "; correct the type or clusterName"})
	}
	return faults
}

// AssumesSyncer reports whether a cluster of this release and platform runs HyperShift's pull secret syncer.
func AssumesSyncer(cluster tree.Map) bool {
	return (Platform(cluster) == "AWS" || Platform(cluster) == "Azure") && ReleaseOf(cluster).AtLeast(20)
}

// RunsNodeCA reports whether the cluster runs the DaemonSet that delivers registry CAs to its nodes.
func RunsNodeCA(cluster tree.Map) bool {
	for _, capability := range tree.Strings(cluster, "spec", "capabilities", "disabled") {
		if capability == "ImageRegistry" {
			return false
		}
	}
	return true
}

// RegionPaths are the HostedCluster fields that place a cluster. Changing one strands its cloud resources.
var RegionPaths = []string{"spec.platform.aws.region", "spec.platform.gcp.region", "spec.platform.powervs.region", "spec.platform.powervs.zone"}

// NodeKeys names what a pool puts on its Nodes: "label:<key>" and "taint:<key>:<effect>", sorted.
func NodeKeys(pool tree.Map) []string {
	var keys []string
	for key := range tree.Object(pool, "spec", "nodeLabels") {
		keys = append(keys, "label:"+key)
	}
	for _, taint := range tree.List(pool, "spec", "taints") {
		keys = append(keys, "taint:"+tree.String(taint, "key")+":"+tree.String(taint, "effect"))
	}
	slices.Sort(keys)
	return keys
}
