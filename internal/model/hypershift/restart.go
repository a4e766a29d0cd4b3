package hypershift

import (
	"maps"
	"path"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// EveryComponent stands for the whole control plane, and unknownComponents for a part that gitsync cannot name.
const (
	EveryComponent    = "all"
	unknownComponents = "some components"
)

// fieldRestarts lists the components that an edit of a HostedCluster's field restarts, as read from what each is
// configured with. An empty list is a field that only adds, rotates, informs or is for the nodes. Any other field of
// the spec is taken to restart something.
var fieldRestarts = map[string][]string{
	"spec.release":                      {EveryComponent},
	"spec.controlPlaneRelease":          {EveryComponent},
	"spec.nodeSelector":                 {EveryComponent},
	"spec.tolerations":                  {EveryComponent},
	"spec.labels":                       {EveryComponent},
	"spec.secretEncryption":             {kubeAPIServer},
	"spec.auditWebhook":                 append(slices.Clone(apiServers), oauthServer),
	"spec.autoscaling":                  {"cluster-autoscaler"},
	"spec.configuration.apiServer":      apiServers,
	"spec.configuration.authentication": {kubeAPIServer},
	"spec.configuration.oauth":          {oauthServer},
	"spec.configuration.image":          {openshiftAPIServer},
	"spec.configuration.proxy":          proxySidecars,
	"spec.configuration.scheduler":      {"kube-scheduler"},

	"spec.pausedUntil": {}, "spec.channel": {}, "spec.updateService": {}, "spec.platform.aws.resourceTags": {},
	"spec.pullSecret": {}, "spec.sshKey": {}, "spec.additionalTrustBundle": {}, MirrorsPath: {},
	"spec.infraID": {}, "spec.clusterID": {},
}

// annotationRestarts is the same for the annotations that the operator hands on to the control plane's pods.
// A key is a pattern for path.Match.
var annotationRestarts = map[string]string{
	prefix + "restart-date":                     EveryComponent,
	prefix + "topology":                         EveryComponent,
	prefix + "*-priority-class":                 EveryComponent,
	prefix + "request-serving-node-*":           EveryComponent,
	prefix + "disable-profiling":                unknownComponents,
	prefix + "image-overrides":                  unknownComponents,
	prefix + "*-image":                          unknownComponents,
	prefix + "kube-apiserver-*":                 kubeAPIServer,
	"oauth." + prefix + "*":                     oauthServer,
	"idpoverrides." + prefix + "*":              oauthServer,
	"resource-request-override." + prefix + "*": unknownComponents,
}

// RestartsForField returns the components that an edit of a HostedCluster at the given field restarts.
func RestartsForField(field tree.Path) []string {
	if len(field) == 3 && field[1] == "annotations" {
		return restartsForAnnotation(field[2])
	}
	for length := len(field); length > 0; length-- {
		if components, isKnown := fieldRestarts[field[:length].String()]; isKnown {
			return components
		}
	}
	if field[0] == "spec" {
		return []string{unknownComponents}
	}
	return nil
}

func restartsForAnnotation(key string) []string {
	switch key {
	case prefix + "control-plane-operator-image":
		return []string{"control-plane-operator"}
	case prefix + "haproxy-image":
		return nil // It is for the nodes.
	}
	for _, pattern := range slices.Sorted(maps.Keys(annotationRestarts)) {
		if matches, _ := path.Match(pattern, key); matches {
			return []string{annotationRestarts[pattern]}
		}
	}
	return nil
}

// PodSettings returns, by FieldGroup, the values of a HostedCluster whose change restarts pods of its control plane.
// The release is not among them, and two spellings of one value are equal.
func PodSettings(cluster tree.Map) map[string]string {
	settings := map[string]string{}
	var visit func(value any, at tree.Path)
	visit = func(value any, at tree.Path) {
		if members, isMap := value.(tree.Map); isMap && len(FieldGroup(at.Child(""))) > len(at) {
			for key, member := range members {
				visit(member, at.Child(key))
			}
		} else if len(RestartsForField(at)) > 0 && !IsUpgradePath(at) {
			if at[0] == "spec" {
				value = canonical(at, value)
			}
			if value != nil {
				settings[at.String()] = tree.JSON(value)
			}
		}
	}
	visit(Default(cluster)["spec"], tree.Path{"spec"})
	visit(tree.Object(cluster, "metadata", "annotations"), tree.Path{"metadata", "annotations"})
	return settings
}

// RestartingFields returns, in order, the keys of the PodSettings that differ between two states of a HostedCluster.
func RestartingFields(before, after tree.Map) (fields []string) {
	isAlike := func(at ...string) bool { return tree.Equal(tree.Get(before, at...), tree.Get(after, at...)) }
	if before == nil || after == nil || isAlike("spec") && isAlike("metadata", "annotations") {
		return nil
	}
	was, is := PodSettings(before), PodSettings(after)
	for _, settings := range []map[string]string{was, is} {
		for field := range settings {
			if was[field] != is[field] {
				fields = append(fields, field)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(fields)))
}

// Restarts returns, in order, the components that edits of the given fields restart, beside those listed already.
func Restarts(fields []string, components ...string) []string {
	for _, field := range fields {
		components = append(slices.Clip(components), RestartsForField(tree.ParsePath(field))...)
	}
	if slices.Contains(components, EveryComponent) {
		return []string{EveryComponent}
	}
	return slices.Compact(slices.Sorted(slices.Values(components)))
}

// HasComeBack reports whether a control plane has been degraded since the given time, and is no longer.
// That is how a restart shows, since HyperShift calls it degraded while any pod is unavailable.
func HasComeBack(cluster tree.Map, since time.Time) bool {
	degraded := ConditionOf(cluster, "Degraded")
	return degraded.Status == "False" && degraded.Current && !degraded.Since.Before(since.Truncate(time.Second))
}
