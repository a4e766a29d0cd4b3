package hypershift

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const (
	apiHAProxyKey     = "api.haproxy"
	apiOperatorKey    = "api.operator"
	unsureOfProxyMode = "noProxy may match the API server's host name, which only the cluster knows"
)

// addAPIProxy records the static pod through which a node reaches its API server:
// haproxy from the pool's release, or in proxy mode the control-plane operator's image.
func (m *inputModel) addAPIProxy() {
	cluster := m.Cluster
	address, port := advertisedEndpoint(cluster)
	m.add(code.NodeAPIProxyChanged, Config, "api.address", address,
		field(cluster, "spec.networking.apiServer.advertiseAddress"))
	m.add(code.NodeAPIProxyChanged, Config, "api.port", port, field(cluster, "spec.networking.apiServer.port"))
	private, accessPath := isPrivate(cluster)
	if private {
		m.add(code.NodeAPIProxyChanged, Config, "api.private", "true", field(cluster, accessPath))
	}
	if hostname, path := publishedHostname(cluster); hostname != "" && !private {
		m.add(code.NodeAPIProxyChanged, Config, "api.host", hostname, field(cluster, path))
	}
	m.addImplicitNoProxy()

	mode := proxyModeOf(m.operator, cluster)
	var haproxy, operator Input
	if mode != proxyOn {
		haproxy = m.haproxyImage()
	}
	if mode != proxyOff {
		operator = operatorImage(cluster)
	}
	if mode == proxyUnsure {
		haproxy.Doubt, operator.Doubt = unsureOfProxyMode, unsureOfProxyMode
	}
	pinnedHAProxy := field(m.NodePool, annotationPath("haproxy-image").String())
	m.add(code.NodeAPIProxyChanged, Config, apiHAProxyKey, haproxy.value,
		pinnedHAProxy, field(m.NodePool, "spec.release.image")).Doubt = haproxy.Doubt
	m.add(code.ProxyModeImageChanged, Config, apiOperatorKey, operator.value,
		field(cluster, "spec.release.image"), field(cluster, "spec.controlPlaneRelease.image"),
		field(cluster, annotationPath("control-plane-operator-image").String())).Doubt = operator.Doubt
	usesReleasesImage := haproxy.value != "" && pinnedHAProxy.value == ""
	if usesReleasesImage && tree.Get(m.NodePool, canonicalImagesPath...) != nil && m.operator.that(readsCanonicalImages) {
		m.addField(code.NodeAPIProxyChanged, Config, m.NodePool, canonicalImagesPath.String()).Doubt =
			"it matters only where the operator overrides registries"
	}
}

func (m *inputModel) haproxyImage() Input {
	pinned := strings.TrimSpace(annotation(m.NodePool, "haproxy-image"))
	if pinned != "" && m.operator.that(readsHAProxyImage) {
		return Input{value: pinned}
	}
	return Input{
		value: "from " + m.release.payload,
		Doubt: "nothing rolls if both name the same haproxy image, as a mirror of one payload does",
	}
}

func operatorImage(cluster tree.Map) Input {
	if pinned := annotation(cluster, "control-plane-operator-image"); pinned != "" {
		return Input{value: pinned}
	}
	image := cmp.Or(tree.String(cluster, "spec", "controlPlaneRelease", "image"), ReleaseOf(cluster).Image)
	return Input{
		value: "from " + ParseRelease(image).payload,
		Doubt: "nothing rolls if both name the same control-plane-operator image",
	}
}

// addImplicitNoProxy records what HyperShift adds to a proxy's noProxy list.
func (m *inputModel) addImplicitNoProxy() {
	proxy := tree.Object(m.Cluster, "spec", "configuration", "proxy")
	if tree.String(proxy, "httpProxy")+tree.String(proxy, "httpsProxy") == "" {
		m.add(code.ProxyChanged, Config, "noProxy", "", field(m.Cluster, "spec.networking.machineNetwork"))
		return
	}
	entries := slices.Concat(strings.Split(tree.String(proxy, "noProxy"), ","), networks(m.Cluster, "machineNetwork"),
		networks(m.Cluster, "clusterNetwork"), networks(m.Cluster, "serviceNetwork"))
	entries = append(entries, tree.String(m.Cluster, "spec", "platform", "aws", "region"))
	slices.Sort(entries)
	m.add(code.ProxyChanged, Config, "noProxy", strings.Join(slices.Compact(entries), ","),
		field(m.Cluster, "spec.networking.machineNetwork"), field(m.Cluster, "spec.platform.aws.region"))
}

func networks(cluster tree.Map, kind string) []string {
	var cidrs []string
	for _, entry := range tree.List(cluster, "spec", "networking", kind) {
		cidrs = append(cidrs, tree.String(entry, "cidr"))
	}
	return cidrs
}

func firstNetwork(cluster tree.Map, kind string) string {
	return tree.String(cluster, "spec", "networking", kind, "[0]", "cidr")
}

func advertisedEndpoint(cluster tree.Map) (address, port string) {
	apiServer := tree.Object(cluster, "spec", "networking", "apiServer")
	address = "172.20.0.1"
	if strings.Contains(firstNetwork(cluster, "serviceNetwork"), ":") {
		address = "fd00::1"
	}
	return cmp.Or(
		tree.String(apiServer, "advertiseAddress"),
		address,
	), fmt.Sprint(cmp.Or(tree.Int(apiServer, "port"), 6443))
}

// isPrivate reports whether nodes use the private endpoint, and which field decides it.
func isPrivate(cluster tree.Map) (private bool, path string) {
	switch Platform(cluster) {
	case "AWS":
		path = "spec.platform.aws.endpointAccess"
	case "GCP":
		path = "spec.platform.gcp.endpointAccess"
	case "Azure":
		path = "spec.platform.azure.topology"
	default:
		return false, ""
	}
	return strings.Contains(tree.String(cluster, tree.ParsePath(path)...), "Private"), path
}

// goesThroughInternet reports whether HyperShift sends the nodes' API traffic through a proxy if there is one.
// On GCP it always does.
func goesThroughInternet(cluster tree.Map) bool {
	private, _ := isPrivate(cluster)
	return !private || Platform(cluster) == "GCP"
}

// publishedHostname returns the API server's host name if the spec sets one.
func publishedHostname(cluster tree.Map) (hostname, path string) {
	for i, service := range tree.List(cluster, "spec", "services") {
		if tree.String(service, "service") != "APIServer" {
			continue
		}
		for _, at := range []string{"route.hostname", "loadBalancer.hostname", "nodePort.address"} {
			path = fmt.Sprintf("spec.services[%d].servicePublishingStrategy.%s", i, at)
			if hostname = tree.String(cluster, tree.ParsePath(path)...); hostname != "" {
				return hostname, path
			}
		}
	}
	return "", ""
}

type proxyMode int

const (
	proxyOff proxyMode = iota
	proxyOn
	proxyUnsure
)

// MayUseProxyMode reports whether a control-plane upgrade of this cluster can roll its pools.
func (r Rules) MayUseProxyMode(cluster tree.Map) (may bool) {
	forEachVariant(r.possible, func(operator *onBuild) { may = proxyModeOf(operator, cluster) != proxyOff || may })
	return may
}

func proxyModeOf(operator *onBuild, cluster tree.Map) proxyMode {
	proxy := tree.Object(cluster, "spec", "configuration", "proxy")
	if tree.String(proxy, "httpsProxy") == "" || !goesThroughInternet(cluster) {
		return proxyOff
	}
	noProxy := tree.String(proxy, "noProxy")
	if noProxy != "" && !operator.that(parsesNoProxy) {
		return proxyModeBySubstring(operator, cluster, noProxy)
	}
	for entry := range strings.SplitSeq(noProxy, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" && (strings.Contains(entry, "kubernetes") ||
			entry == firstNetwork(cluster, "serviceNetwork") || entry == firstNetwork(cluster, "clusterNetwork")) {
			return proxyOff
		}
	}

	proxyFor := (&httpproxy.Config{HTTPSProxy: "http://proxy", NoProxy: noProxy}).ProxyFunc()
	bypassed := func(host, port string) bool {
		via, _ := proxyFor(&url.URL{Scheme: "https", Host: net.JoinHostPort(host, port)})
		return via == nil
	}
	host, port := externalEndpoint(cluster)
	switch {
	case bypassed(advertisedEndpoint(cluster)), host != "" && bypassed(host, port):
		return proxyOff
	case host == "" &&
		slices.ContainsFunc(likelyAPIHosts(cluster), func(guess string) bool { return bypassed(guess, port) }):
		return proxyUnsure
	}
	return proxyOn
}

// externalEndpoint returns where nodes reach the API server. The host is empty if only the cluster knows it.
func externalEndpoint(cluster tree.Map) (host, port string) {
	host, _ = publishedHostname(cluster)
	host = cmp.Or(tree.String(cluster, "status", "controlPlaneEndpoint", "host"), host)
	if private, _ := isPrivate(cluster); private {
		host = "api." + nameOf(cluster) + ".hypershift.local"
	}
	return host, fmt.Sprint(cmp.Or(tree.Int(cluster, "status", "controlPlaneEndpoint", "port"), 6443))
}

func likelyAPIHosts(cluster tree.Map) []string {
	hosts := []string{"api." + nameOf(cluster) + "." + tree.String(cluster, "spec", "dns", "baseDomain")}
	if region := tree.String(cluster, "spec", "platform", "aws", "region"); region != "" {
		hosts = append(hosts, "api.elb."+region+".amazonaws.com")
	}
	return hosts
}
