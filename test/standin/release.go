package standin

import (
	"fmt"
	"regexp"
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
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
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

func (r Release) hashesAWSTags() bool { return r.minor() <= 19 }

// checksNewerCounts reports whether it ends a rollout only when both of Cluster API's ways to count agree.
func (r Release) checksNewerCounts() bool { return r.minor() >= 23 }

// needsNudge reports whether an edit of a source goes unnoticed until its HostedCluster changes.
func (o *Operator) needsNudge() bool { return o.Old || o.Release.minor() <= 19 }

// keepsNewerCounts reports whether a cluster's machines are counted in both ways. The CRDs come with the operator,
// and the controller with the cluster; up to 4.18 each knows only the older way.
func (o *Operator) keepsNewerCounts(cluster tree.Map) bool {
	return o.Release.minor() > 18 && minorOf(versionOf(cluster)) > 18
}

// publishRelease writes the ConfigMap in which the operator lists the minors that it supports.
func (o *Operator) publishRelease() {
	if o.Release == "" {
		return
	}
	var versions []any
	for minor := o.Release.minor(); minor >= 14; minor-- {
		if minor >= 23 {
			versions = append(versions, fmt.Sprint("5.", minor-23))
		}
		if minor <= 23 {
			versions = append(versions, fmt.Sprint("4.", minor))
		}
	}
	data := tree.Map{"supported-versions": tree.JSON(tree.Map{"versions": versions}), "server-version": "<unknown>"}
	withVersions := func(configMap tree.Map) tree.Map {
		configMap = tree.With(configMap, "true", "metadata", "labels", prefix+"supported-versions")
		return tree.With(configMap, data, "data")
	}
	o.ensure(Namespaces, "Namespace", "", "hypershift", func(namespace tree.Map) tree.Map { return namespace })
	if !o.ensure(ConfigMaps, "ConfigMap", "hypershift", "supported-versions", withVersions) {
		panic("the stand-in could not publish its release")
	}
}

var payloadVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-(ec|rc)\.\d+)?`)

// versionOf returns the version in the payload of a cluster's or pool's release image. The stand-in pulls nothing, so
// a tag that begins with a version, such as 4.20.5-approved, holds that version.
func versionOf(object tree.Map) string {
	image := tree.String(object, "spec", "release", "image")
	tag := image[strings.LastIndex(image, ":")+1:]
	if version := payloadVersion.FindString(tag); version != "" {
		return version
	}
	return tag
}
