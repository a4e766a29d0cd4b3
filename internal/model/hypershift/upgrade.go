package hypershift

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// UpgradeCause is a reason for which a change of operator rolls a pool whose spec stays as it is.
type UpgradeCause struct {
	Origin
	Class Class
	// Message says what the operators do differently. Doubt, if set, is why that may roll nothing.
	Message, Doubt string
}

// renderingChange is a change in what the operator makes of the same spec.
type renderingChange struct {
	// by holds the releases that have it.
	by      buildSet
	class   Class
	message string
	// concerns returns the field for which a pool is affected, with any doubt. The origin is zero if it is not.
	concerns func(Pool) (origin Origin, doubt string)
}

// renderingChanges lists those that the rollout inputs do not show, since they are the same for every spec.
var renderingChanges = []renderingChange{
	{addsProxyPort, Config, "the proxy's default port is added to the nodes' API proxy", proxyLacksPort},
	{dropsMachineIdentity, Template, "machineIdentityID leaves the machine template", hasMachineIdentity},
	{numbersDevicesThrough, Template, "host devices are numbered differently", hasSeveralKindsOfDevice},
	{probesIBMCloudByLivez, Config, "the health check of the nodes' API proxy changes", isOn("IBMCloud")},
	{hashesAzureSSHKey, Template, "a placeholder SSH key joins the machine template's hash", isOn("Azure")},
	{hyphenatesPowerVSImage, Template, "dots in the boot image's name become hyphens", bootsPowerVSDefault},
	{setsVMEviction, Template, "the virtual machines get an eviction strategy", isOn("KubeVirt")},
	{hashesTLSProfile, Config, "the TLS profile joins the hash, even if it is unset", hashesTLS},
}

// UpgradeCauses lists what would roll the pool if the operator were replaced by one of the given release.
// It covers a step back as well.
func (r Rules) UpgradeCauses(to Rules, pool Pool) (causes []UpgradeCause) {
	if r.possible == to.possible {
		return nil
	}
	add := func(cause UpgradeCause, from buildSet) {
		cause.value = ""
		if from != r.possible {
			cause.Doubt = cmp.Or(cause.Doubt, "that holds only if the operator is of "+from.String())
		}
		isListed := slices.ContainsFunc(causes, func(c UpgradeCause) bool { return c.Origin == cause.Origin })
		if !isListed && (cause.Class == Config || !UpdatesInPlace(pool.NodePool)) {
			causes = append(causes, cause)
		}
	}
	for _, change := range renderingChanges {
		differing, message := r.possible&^change.by, change.message
		if to.possible&change.by == 0 {
			differing, message = r.possible&change.by, "it is no longer so that "+message
		}
		if origin, doubt := change.concerns(pool); differing != 0 && origin != (Origin{}) {
			add(UpgradeCause{origin, change.class, message, doubt}, differing)
		}
	}
	for cause, from := range r.inputsThatMove(to, pool) {
		add(cause, from)
	}
	// Tags leave the hash with a guard, and come back without one. There is always the operator's own.
	if from := r.possible & tagsMachinesInPlace; Platform(pool.NodePool) == "AWS" && from != 0 &&
		to.possible&tagsMachinesInPlace == 0 {
		add(UpgradeCause{
			field(pool.NodePool, tagsPath.String()), Template, "AWS tags join the machine template's hash",
			"nothing rolls if the template dates from an operator that hashed them",
		}, from)
	}
	if isARO(pool.Cluster) {
		add(UpgradeCause{
			field(pool.Cluster, "spec.platform.azure"), Config,
			"behind ARO's shared ingress, the nodes' haproxy image comes from the operator",
			"nothing rolls if both operators name the same image",
		}, r.possible)
	}
	slices.SortFunc(causes, func(a, b UpgradeCause) int { return cmp.Compare(a.Path, b.Path) })
	return causes
}

// inputsThatMove returns a cause for each input that the other release computes differently,
// with the releases from which it does.
func (r Rules) inputsThatMove(to Rules, pool Pool) map[UpgradeCause]buildSet {
	causes, after := map[UpgradeCause]buildSet{}, to.RolloutInputs(pool)
	modeAfter := proxyModeOf(&onBuild{alike: to.possible}, pool.Cluster)
	for _, before := range variantsOf(pool, r.possible) {
		modeBefore := proxyModeOf(&onBuild{alike: before.builds}, pool.Cluster)
		readsDifferently := (before.builds&parsesNoProxy == 0) != (to.possible&parsesNoProxy == 0)
		if modeBefore != modeAfter {
			causes[changeOfProxyMode(pool, modeBefore, modeAfter)] |= before.builds
		} else if readsDifferently && modeBefore != proxyOff && mayExemptUnknownHost(pool.Cluster) {
			causes[changeOfProxyMode(pool, modeBefore, proxyUnsure)] |= before.builds
		}
		for _, input := range slices.Concat(before.inputs, after) {
			followsFromMode := modeBefore != modeAfter && (input.key == apiHAProxyKey || input.key == apiOperatorKey)
			isTheSame := before.inputs.find(input.key).value == after.find(input.key).value
			if isTheSame || followsFromMode || input.key == awsTagsKey {
				continue
			}
			message := "the two releases make different things of this field"
			if input.Code == code.TrustBundleRenamed {
				message = "only one of the two releases hashes the trust bundle's name"
			}
			causes[UpgradeCause{Origin: input.origins[0], Class: input.Class, Message: message}] |= before.builds
		}
	}
	return causes
}

// mayExemptUnknownHost reports whether noProxy has a domain or a CIDR, while only the cluster knows the API server's
// address. Any load balancer may lie in those.
func mayExemptUnknownHost(cluster tree.Map) bool {
	host, _ := externalEndpoint(cluster)
	return host == "" && strings.ContainsAny(NameAt(cluster, "spec.configuration.proxy.noProxy"), "./")
}

func changeOfProxyMode(pool Pool, before, after proxyMode) UpgradeCause {
	cause := UpgradeCause{
		Origin: field(pool.Cluster, "spec.configuration.proxy.noProxy"), Class: Config,
		Message: "noProxy is read differently, so the nodes' API proxy changes its mode",
	}
	if before == proxyUnsure || after == proxyUnsure {
		cause.Doubt = unsureOfProxyMode
	}
	return cause
}

func isOn(platform string) func(Pool) (Origin, string) {
	return func(pool Pool) (Origin, string) {
		return fieldIf(Platform(pool.NodePool) == platform, pool.NodePool, "spec.platform.type"), ""
	}
}

func fieldIf(concerned bool, object tree.Map, path string) Origin {
	if !concerned {
		return Origin{}
	}
	return field(object, path)
}

func proxyLacksPort(pool Pool) (Origin, string) {
	const path = "spec.configuration.proxy.httpsProxy"
	proxy, err := url.Parse(NameAt(pool.Cluster, path))
	mode := proxyModeOf(&onBuild{alike: released &^ addsProxyPort}, pool.Cluster)
	origin := fieldIf(err == nil && proxy.Port() == "" && mode != proxyOff, pool.Cluster, path)
	if mode == proxyUnsure {
		return origin, unsureOfProxyMode
	}
	return origin, ""
}

const machineIdentityPath = "spec.platform.azure.machineIdentityID"

func hasMachineIdentity(pool Pool) (Origin, string) {
	return fieldIf(NameAt(pool.NodePool, machineIdentityPath) != "", pool.NodePool, machineIdentityPath), ""
}

func hasSeveralKindsOfDevice(pool Pool) (Origin, string) {
	const path = "spec.platform.kubevirt.hostDevices"
	return fieldIf(len(tree.List(pool.NodePool, tree.ParsePath(path)...)) > 1, pool.NodePool, path), ""
}

func bootsPowerVSDefault(pool Pool) (Origin, string) {
	const path = "spec.platform.powervs.image"
	usesDefault := Platform(pool.NodePool) == "PowerVS" && tree.Get(pool.NodePool, tree.ParsePath(path)...) == nil
	return fieldIf(usesDefault, pool.NodePool, path), "that name is in the release's payload, which gitsync has not read"
}

func hashesTLS(pool Pool) (Origin, string) {
	release := ReleaseOf(pool.NodePool)
	origin := fieldIf(release.Version == nil || release.AtLeast(23), pool.Cluster, tlsProfilePath)
	if release.Version == nil {
		return origin, unsureOfTLS
	}
	return origin, ""
}

// isARO reports whether Azure Red Hat OpenShift runs the cluster, by the kind of identity that only it uses.
func isARO(cluster tree.Map) bool {
	azure := tree.Object(cluster, "spec", "platform", "azure")
	return azure["managedIdentities"] != nil ||
		tree.String(azure, "azureAuthenticationConfig", "azureAuthenticationConfigType") == "ManagedIdentities"
}
