package hypershift

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file holds the rules that only older operators have.

const awsTagsKey = "aws.tags"

// addAWSTags records the tags that a machine gets: the pool's, overridden by the cluster's.
func (m *inputModel) addAWSTags() {
	tags := tree.Map{}
	for _, tag := range slices.Concat(tree.List(m.NodePool, tagsPath...), tree.List(m.Cluster, tagsPath...)) {
		tags[tree.String(tag, "key")] = tree.String(tag, "value")
	}
	for key, value := range tags {
		// The operator adds this one if it is missing. Until the cluster exists, its infraID may be unknown.
		id, isOwnership := strings.CutPrefix(key, "kubernetes.io/cluster/")
		infraID := tree.String(m.Cluster, "spec", "infraID")
		if isOwnership && value == "owned" && (infraID == "" || id == infraID) {
			delete(tags, key)
		}
	}
	value := ""
	if len(tags) > 0 && !m.operator.that(tagsMachinesInPlace) {
		value = tree.JSON(tags)
	}
	m.add(code.AWSTagsChanged, Template, awsTagsKey, value,
		field(m.NodePool, tagsPath.String()), field(m.Cluster, tagsPath.String()))
}

// withPortSecurity spells out what an older operator makes of an OpenStack port's default security.
func (m *inputModel) withPortSecurity(port tree.Map) tree.Map {
	if tree.String(port, "portSecurityPolicy") != "" || m.operator.that(leavesPortSecurityOpen) {
		return port
	}
	return tree.With(port, "Enabled", "portSecurityPolicy")
}

// effectiveVMPatch leaves out the operations of a KubeVirt JSON patch that an older operator loses.
func (m *inputModel) effectiveVMPatch(operations []any) []any {
	removesAnnotation := func(operation any) bool {
		return tree.String(operation, "op") == "remove" &&
			strings.HasPrefix(tree.String(operation, "path"), "/spec/template/metadata/annotations")
	}
	if !slices.ContainsFunc(operations, removesAnnotation) || m.operator.that(removesVMAnnotations) {
		return operations
	}
	if operations = slices.DeleteFunc(operations, removesAnnotation); len(operations) == 0 {
		return nil
	}
	return operations
}

// proxyModeBySubstring is proxyModeOf for an operator that merely searches noProxy for a few texts.
func proxyModeBySubstring(operator *onBuild, cluster tree.Map, noProxy string) proxyMode {
	isIn := func(text string) bool { return text != "" && strings.Contains(noProxy, text) }
	address, _ := advertisedEndpoint(cluster)
	always := []string{
		address, "kubernetes", firstNetwork(cluster, "serviceNetwork"), firstNetwork(cluster, "clusterNetwork"),
	}
	host, _ := externalEndpoint(cluster)
	switch {
	case slices.ContainsFunc(always, isIn), isIn(host) && operator.that(exemptsAPIHost):
		return proxyOff
	case host == "" && slices.ContainsFunc(likelyAPIHosts(cluster), isIn) && operator.that(exemptsAPIHost):
		return proxyUnsure
	}
	return proxyOn
}

func (p Pool) needsDefaultAzureImage() bool {
	return Platform(p.NodePool) == "Azure" &&
		!azureImageComplete(tree.Object(p.NodePool, "spec", "platform", "azure", "image"))
}

func (p Pool) hasImagePolicyV1() bool {
	return slices.ContainsFunc(p.documents("config", ConfigKey, "ClusterImagePolicy"), func(policy Document) bool {
		return policy.Content["apiVersion"] == "config.openshift.io/v1"
	})
}
