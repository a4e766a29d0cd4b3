package hypershift

import (
	"net/url"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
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
	deadline, err := time.Parse(time.RFC3339, tree.String(object, "spec", "pausedUntil"))
	return IsPausedForGood(object) || err == nil && now.Before(deadline)
}

// HasUnreadablePause reports whether spec.pausedUntil is neither a time nor a truth value. HyperShift ignores it then.
func HasUnreadablePause(object tree.Map) bool {
	until, isText := tree.Get(object, "spec", "pausedUntil").(string)
	_, notATime := time.Parse(time.RFC3339, until)
	_, notATruth := strconv.ParseBool(until)
	return isText && notATime != nil && notATruth != nil
}

// GivesSize reports whether the pool's spec says how many nodes it is to have.
func GivesSize(pool tree.Map) bool {
	return tree.Get(pool, "spec", "replicas") != nil || tree.Get(pool, "spec", "autoScaling") != nil
}

// IsSizePath reports whether a field of a NodePool is one that Size is read from.
func IsSizePath(path tree.Path) bool {
	return path.Within(tree.Path{"spec", "replicas"}) || path.Within(tree.Path{"spec", "autoScaling"})
}

// NodesRemoved returns how many nodes an edit may take from a pool. With nil for after, the pool is deleted.
func NodesRemoved(before, after tree.Map) int {
	least, was := Size(before)
	_, is := Size(after)
	if running, isReported := RunningNodes(before); isReported && !StatusLags(before) {
		was = min(was, max(running, least)) // An autoscaled pool may be well below its maximum.
	}
	if !HasMachines(before) {
		return 0
	}
	return max(0, was-is)
}

// IsShrinking reports whether a pool has more nodes than its spec allows.
func IsShrinking(pool tree.Map) bool {
	_, most := Size(pool)
	nodes, _ := RunningNodes(pool)
	return HasMachines(pool) && nodes > most
}

// Size returns how many nodes the pool's spec asks for. With neither replicas nor autoScaling that is none.
func Size(pool tree.Map) (least, most int) {
	if scaling := tree.Object(pool, "spec", "autoScaling"); scaling != nil {
		return int(tree.Int(scaling, "min")), int(tree.Int(scaling, "max"))
	}
	replicas := int(tree.Int(pool, "spec", "replicas"))
	return replicas, replicas
}

// UnreadableSizes lists the fields that Size would take for zero, since they hold something other than a whole number.
func UnreadableSizes(pool tree.Map) []string {
	return slices.DeleteFunc(
		[]string{"spec.replicas", "spec.autoScaling.min", "spec.autoScaling.max"},
		func(path string) bool {
			value := tree.Get(pool, tree.ParsePath(path)...)
			_, whole := value.(int64)
			return value == nil || whole
		},
	)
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

// SpecFault is a spec that the API server accepts and the operator then refuses.
type SpecFault struct{ Path, Message string }

type faults []SpecFault

func (f *faults) addIf(found bool, path, message string) {
	if found {
		*f = append(*f, SpecFault{path, message})
	}
}

const badVMPatch = `HyperShift cannot decode this JSON patch; ` +
	`write a list such as [{"op": "add", "path": "/spec/...", "value": ...}]`

// SpecFaults lists what would stall the pool, apart from its release and its ConfigMaps. cluster may be nil.
func SpecFaults(pool, cluster tree.Map) []SpecFault {
	var found faults
	if replace := tree.Object(pool, "spec", "management", "replace"); replace != nil && !UpdatesInPlace(pool) &&
		!WaitsForDeletion(pool) {
		rolling := replace["strategy"] == "RollingUpdate"
		found.addIf(!rolling, "spec.management.replace.strategy",
			"the strategy is missing; set RollingUpdate or OnDelete")
		found.addIf(rolling && replace["rollingUpdate"] == nil, "spec.management.replace.rollingUpdate",
			"RollingUpdate needs its parameters; set maxSurge and maxUnavailable")
	}
	release := ReleaseOf(pool)
	switch Platform(pool) {
	case "KubeVirt":
		kubevirt := tree.Object(pool, "spec", "platform", "kubevirt")
		_, patchDecodes := vmPatch(pool)
		found.addIf(!patchDecodes, vmPatchPath.String(), badVMPatch)
		found.addIf(kubevirt == nil, "spec.platform.kubevirt",
			"a KubeVirt pool needs this section; write kubevirt: {} for the defaults")
		found.addIf(kubevirt["attachDefaultNetwork"] == false && len(tree.List(kubevirt, "additionalNetworks")) == 0,
			"spec.platform.kubevirt.attachDefaultNetwork",
			"the nodes would have no network; add one to additionalNetworks")
		found.addIf(
			tree.String(kubevirt, "rootVolume", "type") == "Persistent" &&
				tree.Get(kubevirt, "rootVolume", "persistent") == nil,
			"spec.platform.kubevirt.rootVolume.persistent",
			"a Persistent root volume needs this field; set its size",
		)
	case "Azure":
		found.addIf(
			release.Version != nil && !release.AtLeast(20) &&
				!azureImageComplete(tree.Object(pool, "spec", "platform", "azure", "image")),
			"spec.platform.azure.image",
			"releases before 4.20 have no default image; set imageID, or all of azureMarketplace",
		)
	}
	found.addIf(release.Version != nil && release.Version.Major < 5 && osStream(pool) == "rhel-10",
		"spec.osImageStream.name", "rhel-10 needs release 5.0 or later; upgrade the pool first")
	found.addIf(
		Platform(pool) != "" && Platform(cluster) != "" && Platform(pool) != Platform(cluster) && HasMachines(pool) &&
			HasMachines(cluster),
		"spec.platform.type",
		"the pool is for another platform than its cluster; correct the type or clusterName",
	)
	return found
}

func osStream(pool tree.Map) string {
	return tree.String(pool, "spec", "osImageStream", "name")
}

// ConfigFaults lists the combinations of documents, each valid by itself, that would stall the pool.
func (p Pool) ConfigFaults() []SpecFault {
	var found faults
	// Only the code that feeds the node tuning operator counts documents.
	if RunsNodeTuning(p.Cluster) {
		found.addIf(len(p.documents("config", ConfigKey, "KubeletConfig")) > 1,
			"spec.config", "the pool would stall on having more than one KubeletConfig; merge them into one")
		found.addIf(len(p.documents("tuningConfig", TuningKey, "PerformanceProfile")) > 1,
			"spec.tuningConfig", "the pool would stall on having more than one PerformanceProfile; merge them into one")
	}
	found.addIf(osStream(p.NodePool) == "rhel-10" && p.usesRunc(),
		"spec.osImageStream.name", "the pool would stall, since rhel-10 has no runc; change defaultRuntime to crun")
	return found
}

// HasRivalKubeletConfigs reports whether the KubeletConfig that is generated from a PerformanceProfile will
// meet one in spec.config.
func (p Pool) HasRivalKubeletConfigs() bool {
	return RunsNodeTuning(p.Cluster) &&
		len(p.documents("tuningConfig", TuningKey, "PerformanceProfile")) > 0 &&
		len(p.documents("config", ConfigKey, "KubeletConfig")) > 0
}

// ClusterFaults lists what in a HostedCluster would stall all of its pools.
func ClusterFaults(cluster tree.Map) []SpecFault {
	var found faults
	_, patchDecodes := vmPatch(cluster)
	found.addIf(!patchDecodes && Platform(cluster) == "KubeVirt", vmPatchPath.String(), badVMPatch)
	bundle := tree.Object(cluster, "spec", "additionalTrustBundle")
	found.addIf(bundle != nil && tree.String(bundle, "name") == "", "spec.additionalTrustBundle",
		"every pool would stall looking for a ConfigMap without a name; name one, or remove the field")
	if proxy := tree.String(cluster, "spec", "configuration", "proxy", "httpsProxy"); proxy != "" &&
		goesThroughInternet(cluster) {
		parsed, err := url.Parse(proxy)
		found.addIf(err != nil || parsed.Scheme == "", "spec.configuration.proxy.httpsProxy",
			"every pool would stall, since this is not a URL; write http://host:port, and percent-encode any password")
	}
	return found
}

// AssumesSyncer reports whether a cluster of this release and platform runs HyperShift's pull secret syncer.
func (r Rules) AssumesSyncer(cluster tree.Map) bool {
	return (Platform(cluster) == "AWS" || Platform(cluster) == "Azure") && ReleaseOf(cluster).AtLeast(20)
}

// RunsNodeCA reports whether the cluster runs the DaemonSet that delivers registry CAs to its nodes.
func RunsNodeCA(cluster tree.Map) bool {
	return hasCapability(cluster, "ImageRegistry")
}

// RunsNodeTuning reports whether HyperShift reads the tuningConfig of the cluster's pools.
func RunsNodeTuning(cluster tree.Map) bool {
	return hasCapability(cluster, "NodeTuning")
}

func hasCapability(cluster tree.Map, name string) bool {
	return !slices.Contains(tree.Strings(cluster, "spec", "capabilities", "disabled"), name)
}

// RegionPaths are the HostedCluster fields that place a cluster. Changing one strands its cloud resources.
var RegionPaths = []string{
	"spec.platform.aws.region", "spec.platform.gcp.region", "spec.platform.powervs.region",
	"spec.platform.powervs.zone",
}
