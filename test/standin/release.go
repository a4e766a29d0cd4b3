package standin

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Release names a release of the operator: "4.18" to "4.23", or Main.
type Release string

// Main is HyperShift's main branch.
const Main Release = "main"

const olderClusterAPI = "v1beta1"

// minor returns the newest minor of OpenShift that the release supports.
func (r Release) minor() int {
	if r == "" || r == Main {
		return minorOf("5.1")
	}
	minor := minorOf(string(r))
	if minor < 18 {
		panic(fmt.Sprintf("the stand-in does not know the release %q", r))
	}
	return minor
}

// minorOf numbers the minors of OpenShift, with 5.0 as 23. It returns 0 for what is no version.
func minorOf(version string) int {
	first, rest, _ := strings.Cut(version, ".")
	second, _, _ := strings.Cut(rest, ".")
	major, badMajor := strconv.Atoi(first)
	minor, badMinor := strconv.Atoi(second)
	if badMajor != nil || badMinor != nil {
		return 0
	}
	return (major-4)*23 + minor
}

func (r Release) clusterAPIVersion() string {
	if r.minor() <= 22 {
		return olderClusterAPI
	}
	return clusterAPI.Version
}

// HashesAWSTags reports whether a change of a tag replaces machines.
func (r Release) HashesAWSTags() bool { return r.minor() <= 19 }

// checksNewerCounts reports whether it ends a rollout only when both of Cluster API's ways to count agree.
func (r Release) checksNewerCounts() bool { return r.minor() >= 23 }

// needsNudge reports whether an edit of a source goes unnoticed until its HostedCluster changes.
func (o Options) needsNudge() bool { return o.Old || o.Release.minor() <= 19 && !o.WatchesSources }

// keepsNewerCounts reports whether a cluster's machines are counted in both ways. The CRDs come with the operator,
// and the controller with the cluster; up to 4.18 each knows only the older way.
func (o Options) keepsNewerCounts(cluster tree.Map) bool {
	if o.ClusterAPIOf != "" {
		return o.Release.minor() > 18 && minorOf(o.ClusterAPIOf) > 18
	}
	return o.Release.minor() > 18 && minorOf(VersionOf(imageOf(cluster))) > 18
}

// VersionReport is the ConfigMap in which the operator lists the minors that it supports.
const VersionReport = "supported-versions"

// PublishRelease writes the VersionReport.
func (m *Model) PublishRelease(namespace string) {
	var versions []any
	for minor := m.Release.minor(); minor >= 14; minor-- {
		if minor >= 23 {
			versions = append(versions, fmt.Sprint("5.", minor-23))
		}
		if minor <= 23 {
			versions = append(versions, fmt.Sprint("4.", minor))
		}
	}
	data := tree.Map{VersionReport: tree.JSON(tree.Map{"versions": versions}), "server-version": "<unknown>"}
	m.ensure(namespaceKind, "", namespace, asItIs)
	m.ensure(configMap, namespace, VersionReport, func(report tree.Map) tree.Map {
		return with(with(report, "true", "metadata", "labels", prefix+VersionReport), data, "data")
	})
	if m.conflicted {
		panic("the stand-in could not publish its release")
	}
}

func imageOf(object tree.Map) string { return tree.String(object, "spec", "release", "image") }

var payloadVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-(ec|rc)\.\d+)?`)

// VersionOf returns the version in the payload of a release image. The stand-in pulls nothing, so a tag that begins
// with a version, such as 4.20.5-approved, holds that version.
func VersionOf(image string) string {
	tag := image[strings.LastIndex(image, ":")+1:]
	if version := payloadVersion.FindString(tag); version != "" {
		return version
	}
	return tag
}
