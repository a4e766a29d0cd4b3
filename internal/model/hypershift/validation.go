package hypershift

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file has what the CRDs accept, and the operator's own validation or its Go types then refuse.

// UnparsableDurations lists the durations in a HostedCluster or NodePool that Go cannot read. The CRD takes any string,
// and one such object breaks the operator's watch of all objects of its kind.
func UnparsableDurations(object tree.Map) (found []SpecFault) {
	tree.Leaves(object["spec"], tree.Path{"spec"}, func(path tree.Path, value any) {
		if len(path) < 2 || !durations.has(path) || stringMaps.has(path[:len(path)-1]) {
			return
		}
		if _, err := time.ParseDuration(tree.String(value)); err != nil {
			found = append(found, SpecFault{path.String(), "this is no duration, and the operator would fail to read every " +
				tree.String(object, "kind") + "; write one such as 90s, 30m or 48h"})
		}
	})
	slices.SortFunc(found, func(a, b SpecFault) int { return strings.Compare(a.Path, b.Path) })
	return found
}

// ValidationFaults lists what makes the operator call a HostedCluster's configuration invalid, and stop working on it.
func ValidationFaults(cluster tree.Map) []SpecFault {
	if cluster == nil {
		return nil
	}
	found := faults(UnparsableDurations(cluster))
	found.addClashingHostnames(cluster)
	if Platform(cluster) != "IBMCloud" {
		found.addNetworks(cluster)
	}
	if Platform(cluster) == "AWS" {
		found.addAWSPublishing(cluster)
	}
	return found
}

func strategyPath(service int, rest string) string {
	return fmt.Sprintf("spec.services[%d].servicePublishingStrategy.%s", service, rest)
}

func (f *faults) addClashingHostnames(cluster tree.Map) {
	users := map[string]string{}
	for i, service := range tree.List(cluster, "spec", "services") {
		strategy := tree.Object(service, "servicePublishingStrategy")
		section := map[string]string{"Route": "route", "LoadBalancer": "loadBalancer"}[tree.String(strategy, "type")]
		if hostname := tree.String(strategy, section, "hostname"); hostname != "" {
			f.addIf(users[hostname] != "", strategyPath(i, section+".hostname"),
				users[hostname]+" has the same hostname, which the operator refuses; give each service its own")
			users[hostname] = cmp.Or(users[hostname], tree.String(service, "service"))
		}
	}
}

func (f *faults) addAWSPublishing(cluster tree.Map) {
	for i, service := range tree.List(cluster, "spec", "services") {
		strategy := tree.Object(service, "servicePublishingStrategy")
		switch name, how := tree.String(service, "service"), tree.String(strategy, "type"); name {
		case "Konnectivity", "OAuthServer", "Ignition":
			f.addIf(how != "Route", strategyPath(i, "type"), "on AWS the operator publishes "+name+" only by Route; write that")
		case "APIServer":
			hasHostname := how == "Route" && tree.String(strategy, "route", "hostname") != ""
			f.addIf(how != "LoadBalancer" && !hasHostname, strategyPath(i, "type"),
				"on AWS the operator refuses this for the APIServer; write LoadBalancer, or Route with a hostname")
		}
	}
}

// network is one CIDR of a HostedCluster.
type network struct {
	netip.Prefix
	list  string
	index int
}

func (n network) path() string { return fmt.Sprintf("spec.networking.%s[%d].cidr", n.list, n.index) }

func (f *faults) addNetworks(cluster tree.Map) {
	var networks []network
	for _, list := range []string{"clusterNetwork", "serviceNetwork", "machineNetwork"} {
		for i, entry := range tree.List(cluster, "spec", "networking", list) {
			prefix, err := netip.ParsePrefix(tree.String(entry, "cidr"))
			next := network{prefix, list, i}
			if err != nil {
				f.addIf(true, next.path(), "the operator cannot read this; write a CIDR such as 10.132.0.0/14")
				continue
			}
			for _, other := range networks {
				f.addIf(other.Overlaps(prefix), next.path(),
					"this overlaps "+other.path()+", which the operator refuses; choose ranges that are apart")
			}
			networks = append(networks, next)
		}
	}
	if len(networks) > 0 {
		f.addAdvertiseAddress(cluster, networks)
		f.addNodePort(cluster, networks)
	}
}

// addAdvertiseAddress checks the address at which nodes reach the API server against the first network of each list.
func (f *faults) addAdvertiseAddress(cluster tree.Map, networks []network) {
	const path = "spec.networking.apiServer.advertiseAddress"
	isIPv4, byDefault := networks[0].Addr().Is4(), "fd00::1"
	if isIPv4 {
		byDefault = "172.20.0.1"
	}
	address, err := netip.ParseAddr(cmp.Or(NameAt(cluster, path), byDefault))
	f.addIf(err != nil || address.Is4() != isIPv4, path,
		"the operator needs an address of the same IP family as the first clusterNetwork; write one, or remove the field")
	for _, first := range networks {
		if first.index > 0 {
			continue
		}
		f.addIf(first.Addr().Is4() != isIPv4, first.path(),
			"the operator needs the first entry of every network to be of one IP family; reorder the lists")
		f.addIf(first.Contains(address), first.path(),
			"this holds the API server's advertise address, which the operator refuses; move it, or set "+path)
	}
}

func (f *faults) addNodePort(cluster tree.Map, networks []network) {
	lowest, highest := int64(30000), int64(32767)
	// A range that cannot be read leaves the default.
	_, _ = fmt.Sscanf(NameAt(cluster, "spec.configuration.network.serviceNodePortRange"), "%d-%d", &lowest, &highest)
	for i, service := range tree.List(cluster, "spec", "services") {
		strategy := tree.Object(service, "servicePublishingStrategy")
		if tree.String(service, "service") != "APIServer" || strategy["type"] != "NodePort" {
			continue
		}
		port := tree.Int(strategy, "nodePort", "port")
		f.addIf(port > 0 && (port < lowest || port > highest), strategyPath(i, "nodePort.port"),
			fmt.Sprintf("the operator refuses a port outside %d-%d; choose one inside, or remove it", lowest, highest))
		address, _ := netip.ParseAddr(tree.String(strategy, "nodePort", "address")) // A host name is in no network.
		isInside := func(n network) bool { return n.list == "serviceNetwork" && n.Contains(address) }
		f.addIf(slices.ContainsFunc(networks, isInside), strategyPath(i, "nodePort.address"),
			"this lies in the serviceNetwork, which the operator refuses; use the address of a management node")
	}
}

var architectures = map[string]string{
	"-x86_64": "amd64", "-amd64": "amd64", "-aarch64": "arm64", "-arm64": "arm64", "-ppc64le": "ppc64le", "-s390x": "s390x",
}

// ArchitectureFaults reports a pool whose machines the cluster's release has no payload for, as far as its tag tells.
func ArchitectureFaults(pool, cluster tree.Map) []SpecFault {
	var found faults
	image, _, _ := strings.Cut(ReleaseOf(cluster).Image, "@")
	payload, wanted := architectures[architectureSuffix.FindString(image)], tree.String(pool, "spec", "arch")
	found.addIf(payload != "" && wanted != "" && payload != wanted && !strings.Contains(image, "-multi-"), "spec.arch",
		fmt.Sprintf("the pool is %s, and its cluster's release is for %s only; use a -multi release", wanted, payload))
	return found
}
