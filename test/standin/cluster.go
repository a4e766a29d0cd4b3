package standin

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

type clusterState struct {
	// copiedFor is the HostedCluster, less its status, as it was when its sources were last copied.
	copiedFor string
	// sshKeySeenAt delays a new SSH key, which really passes through another operator.
	sshKey       string
	sshKeySeenAt time.Time

	// payloads holds each ignition-server pod's cache, by token Secret.
	payloads map[string]map[string]string
	started  int
}

func (o *Operator) controlPlane(cluster string) string { return o.Namespace + "-" + cluster }

func decode(secret tree.Map, key string) string {
	value, _ := base64.StdEncoding.DecodeString(tree.String(secret, "data", key))
	return string(value)
}

func encode(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

func (o *Operator) reconcileCluster(cluster tree.Map) {
	name := tree.String(cluster, "metadata", "name")
	if !o.finalize(HostedClusters, cluster) {
		return
	}
	if filled := o.fill(cluster); !tree.Equal(filled, cluster) && !isPaused(cluster) {
		o.save(HostedClusters, cluster, filled)
		return
	}
	if o.clusters[name] == nil {
		o.clusters[name] = &clusterState{payloads: map[string]map[string]string{}}
	}
	state := o.clusters[name]
	unchanged := func(namespace tree.Map) tree.Map { return namespace }
	if !o.ensure(Namespaces, "Namespace", "", o.controlPlane(name), unchanged) {
		return
	}

	seen := tree.JSON([]any{cluster["spec"], tree.Get(cluster, "metadata", "annotations")})
	working := !isPaused(cluster) && o.failing[name] == ""
	copyDue := !o.Old || state.copiedFor != seen
	if working && copyDue && o.copySources(cluster) {
		state.copiedFor = seen
	}
	o.renderCoreConfig(cluster, state)
	o.runIgnitionServer(name, state)

	conditions := map[string]bool{
		"Available":            true,
		"Degraded":             false,
		"ValidConfiguration":   o.failing[name] == "",
		"ReconciliationActive": !isPaused(cluster),
	}
	status := tree.With(withConditions(cluster, conditions), o.versionStatus(cluster), "status", "version")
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

// fill writes into the spec what the operator does.
func (o *Operator) fill(cluster tree.Map) tree.Map {
	name := tree.String(cluster, "metadata", "name")
	setIfEmpty := func(value string, path ...string) {
		if tree.String(cluster, path...) == "" {
			cluster = tree.With(cluster, value, path...)
		}
	}
	setIfEmpty(string(uuid.NewUUID()), "spec", "clusterID")
	setIfEmpty(name+"-gen01", "spec", "infraID")
	setIfEmpty("true", "metadata", "annotations", prefix+"HasBeenAvailable")
	switch tree.String(cluster, "spec", "platform", "type") {
	case "KubeVirt":
		setIfEmpty("abcdefghij", "spec", "platform", "kubevirt", "generateID")
		setIfEmpty("apps.management.example.com", "spec", "dns", "baseDomain")
	case "AWS":
		tags := tree.List(cluster, "spec", "platform", "aws", "resourceTags")
		key := "kubernetes.io/cluster/" + tree.String(cluster, "spec", "infraID")
		if !slices.ContainsFunc(tags, func(tag any) bool { return tree.String(tag, "key") == key }) {
			tags = append(slices.Clone(tags), tree.Map{"key": key, "value": "owned"})
			cluster = tree.With(cluster, tags, "spec", "platform", "aws", "resourceTags")
		}
		at := []string{"spec", "platform", "aws", "rolesRef", "nodePoolManagementARN"}
		if secret, indirect := strings.CutPrefix(tree.String(cluster, at...), "arn-from-secret::"); indirect {
			credentials := decode(o.get(Secrets, o.Namespace, secret), "credentials")
			if _, arn, found := strings.Cut(credentials, "role_arn = "); found {
				cluster = tree.With(cluster, strings.TrimSpace(arn), at...)
			}
		}
	}
	return cluster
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
	}
	for _, provider := range tree.List(spec, "configuration", "oauth", "identityProviders") {
		sources = append(sources,
			source{ConfigMaps, tree.String(provider, "openID", "ca", "name"), ""},
			source{Secrets, tree.String(provider, "openID", "clientSecret", "name"), ""},
		)
	}
	name := tree.String(cluster, "metadata", "name")
	for _, s := range sources {
		if s.name == "" {
			continue
		}
		original := o.get(s.resource, o.Namespace, s.name)
		if original == nil {
			return false
		}
		annotated := tree.With(original, "true", "metadata", "annotations", "referenced-resource."+prefix+name)
		if !o.Old && !o.save(s.resource, original, annotated) {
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

// renderCoreConfig does the control-plane operator's part.
func (o *Operator) renderCoreConfig(cluster tree.Map, state *clusterState) {
	namespace := o.controlPlane(tree.String(cluster, "metadata", "name"))
	write := func(name, key, value string, labels any) {
		o.ensure(ConfigMaps, "ConfigMap", namespace, name, func(configMap tree.Map) tree.Map {
			return tree.With(tree.With(configMap, labels, "metadata", "labels"), value, "data", key)
		})
	}
	bundle := tree.String(o.get(ConfigMaps, namespace, "user-ca-bundle"), "data", "ca-bundle.crt")
	write("trusted-ca-bundle-managed", "ca-bundle.crt", bundle, nil)
	bundleConfig := tree.JSON(tree.Map{"data": tree.Map{"ca-bundle.crt": bundle}})
	write("machine-config-server", "user-ca-bundle-config.yaml", bundleConfig, nil)

	const name = "ignition-config-worker-ssh"
	if key := decode(o.get(Secrets, namespace, "ssh-key"), "id_rsa.pub"); key != state.sshKey {
		state.sshKey, state.sshKeySeenAt = key, time.Now()
	}
	coreLabels := tree.Map{prefix + "core-ignition-config": "true"}
	mirrors := tree.JSON(tree.Get(cluster, "spec", "imageContentSources"))
	write("ignition-config-40-image-content-source", "config", mirrors, coreLabels)
	sshKeyDue := o.get(ConfigMaps, namespace, name) == nil || time.Since(state.sshKeySeenAt) > 3*time.Second
	if state.copiedFor != "" && sshKeyDue {
		write(name, "config", state.sshKey, coreLabels)
	}
}

func versionOf(object tree.Map) string {
	image := tree.String(object, "spec", "release", "image")
	return strings.TrimSuffix(image[strings.LastIndex(image, ":")+1:], "-multi")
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
	if latest["state"] == "Partial" && !o.stalled[tree.String(cluster, "metadata", "name")] {
		history[0] = tree.With(tree.With(latest, "Completed", "state"), now, "completionTime")
	}
	return tree.Map{
		"desired":            tree.Map{"image": image, "version": versionOf(cluster)},
		"history":            history,
		"observedGeneration": int64(1),
		"availableUpdates":   nil,
	}
}
