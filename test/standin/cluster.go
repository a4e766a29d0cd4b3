package standin

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

type clusterState struct {
	pace *pace
	// copiedFor is the HostedCluster, less its status, as it was when its sources were last copied.
	copiedFor    string
	controlPlane controlPlaneState
	ignition     ignitionState
}

func (o *Operator) controlPlane(cluster string) string { return o.Namespace + "-" + cluster }

// reconcileCluster does the part of the HostedCluster controller, and runs the cluster's control plane.
func (o *Operator) reconcileCluster(cluster tree.Map) {
	name := nameOf(cluster)
	if isDeleted(cluster) {
		if o.mayGo(cluster) && o.removeFinalizer(HostedClusters, cluster) {
			delete(o.clusters, name)
		}
		return
	}
	if !o.ensureFinalizer(HostedClusters, cluster) || !isPaused(cluster) && !o.completeSpec(cluster) {
		return
	}
	if o.clusters[name] == nil {
		o.clusters[name] = &clusterState{
			pace:         o.newPace("cluster", name),
			controlPlane: controlPlaneState{pace: o.newPace("control plane", name)},
			ignition:     ignitionState{pace: o.newPace("ignition", name), payloads: map[string]map[string]string{}},
		}
	}
	state := o.clusters[name]
	unchanged := func(namespace tree.Map) tree.Map { return namespace }
	if !o.ensure(Namespaces, "Namespace", "", o.controlPlane(name), unchanged) {
		return
	}

	if state.pace.due() {
		seen := tree.JSON([]any{cluster["spec"], tree.Get(cluster, "metadata", "annotations")})
		working := !isPaused(cluster) && o.failing[name] == ""
		copyDue := !o.needsNudge() || state.copiedFor != seen
		if working && copyDue && o.copySources(cluster) {
			state.copiedFor, state.controlPlane.spec = seen, tree.Object(cluster, "spec")
		}
		o.reportOnCluster(cluster)
	}
	o.runControlPlaneOperator(o.controlPlane(name), &state.controlPlane)
	o.runIgnitionServer(o.controlPlane(name), &state.ignition)
}

func (o *Operator) reportOnCluster(cluster tree.Map) {
	name := nameOf(cluster)
	status := withConditions(cluster, tree.Int(cluster, "metadata", "generation"), conditions{
		"Available":            is(true),
		"Degraded":             is(o.failing[name] == Degraded),
		"ValidConfiguration":   valid(o.failing[name] == "" || o.failing[name] == Degraded, toldToFail),
		"ReconciliationActive": is(!isPaused(cluster)),
	})
	status = tree.With(status, o.versionStatus(cluster), "status", "version")
	withKubeconfig := func(secret tree.Map) tree.Map {
		// The Secret inherits the cluster's labels, gitsync's among them.
		secret = tree.With(secret, tree.Get(cluster, "metadata", "labels"), "metadata", "labels")
		return tree.With(secret, encode(string(o.Kubeconfig)), "data", "kubeconfig")
	}
	if o.Kubeconfig != nil && o.ensure(Secrets, "Secret", o.Namespace, name+"-admin-kubeconfig", withKubeconfig) {
		status = tree.With(status, name+"-admin-kubeconfig", "status", "kubeconfig", "name")
	}
	o.save(HostedClusters, cluster, status, "status")
}

// copySources reports whether every copy is current. Like the real loop, it stops at the first missing source.
func (o *Operator) copySources(cluster tree.Map) bool {
	type source struct {
		resource   schema.GroupVersionResource
		name, copy string
	}
	spec := cluster["spec"]
	sources := []source{
		{Secrets, tree.String(spec, "pullSecret", "name"), "pull-secret"},
		{Secrets, tree.String(spec, "sshKey", "name"), "ssh-key"},
		{ConfigMaps, tree.String(spec, "additionalTrustBundle", "name"), "user-ca-bundle"},
		{ConfigMaps, tree.String(spec, "configuration", "image", "additionalTrustedCA", "name"), ""},
		{ConfigMaps, tree.String(spec, "configuration", "proxy", "trustedCA", "name"), ""},
		{Secrets, tree.String(spec, "secretEncryption", "aescbc", "activeKey", "name"), ""},
		{Secrets, tree.String(spec, "platform", "openstack", "identityRef", "name"), ""},
	}
	for _, provider := range tree.List(spec, "configuration", "oauth", "identityProviders") {
		sources = append(sources,
			source{ConfigMaps, tree.String(provider, "openID", "ca", "name"), ""},
			source{Secrets, tree.String(provider, "openID", "clientSecret", "name"), ""},
		)
	}
	name := nameOf(cluster)
	for _, s := range sources {
		if s.name == "" {
			continue
		}
		original := o.get(s.resource, o.Namespace, s.name)
		if original == nil {
			return false
		}
		annotated := tree.With(original, "true", "metadata", "annotations", "referenced-resource."+prefix+name)
		if !o.needsNudge() && !o.save(s.resource, original, annotated) {
			return false
		}
		withContent := func(copied tree.Map) tree.Map {
			if s.copy == "" {
				copied = tree.With(copied, tree.Get(original, "metadata", "labels"), "metadata", "labels")
			}
			return tree.With(copied, original["data"], "data")
		}
		kind := tree.String(original, "kind")
		if !o.ensure(s.resource, kind, o.controlPlane(name), cmp.Or(s.copy, s.name), withContent) {
			return false
		}
	}
	return true
}

func (o *Operator) versionStatus(cluster tree.Map) tree.Map {
	history := slices.Clone(tree.List(cluster, "status", "version", "history"))
	image := tree.String(cluster, "spec", "release", "image")
	now := time.Now().UTC().Format(time.RFC3339)
	if tree.String(history, "[0]", "image") != image {
		history = slices.Insert(history, 0, any(tree.Map{
			"state": "Partial", "image": image, "version": versionOf(cluster),
			"startedTime": now, "completionTime": nil, "verified": false,
		}))
	}
	latest := tree.Object(history[0])
	started, _ := time.Parse(time.RFC3339, tree.String(latest, "startedTime"))
	needsMoreTime := len(history) > 1 && time.Since(started) < o.UpgradeTime
	if latest["state"] == "Partial" && !o.stalled[nameOf(cluster)] && o.failing[nameOf(cluster)] != Degraded && !needsMoreTime {
		history[0] = tree.With(tree.With(latest, "Completed", "state"), now, "completionTime")
	}
	return tree.Map{
		"desired":            tree.Map{"image": image, "version": versionOf(cluster)},
		"history":            history,
		"observedGeneration": int64(1),
		"availableUpdates":   nil,
	}
}
