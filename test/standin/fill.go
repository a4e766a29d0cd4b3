package standin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// addFinalizer reports whether an object lacked the operator's finalizer. The operator adds that with an update of
// the whole object, which respells it.
func (m *Model) addFinalizer(object tree.Map) bool {
	switch {
	case tree.Get(object, "metadata", "finalizers") != nil:
		return false
	case m.NoDefaults:
		return m.save(object, withFinalizer(object))
	}
	return m.save(object, withFinalizer(respelled(object)))
}

// completeSpec makes the next of the updates in which the operator fills in a HostedCluster, if one is left.
func (m *Model) completeSpec(cluster tree.Map) (wrote bool) {
	return !m.NoDefaults && (m.save(cluster, withIDs(cluster)) || m.save(cluster, m.withPlatformDefaults(cluster)))
}

func withDefault(object tree.Map, value string, path ...string) tree.Map {
	if tree.String(object, path...) != "" {
		return object
	}
	return tree.With(object, value, path...)
}

func withIDs(cluster tree.Map) tree.Map {
	cluster = withDefault(cluster, "00000000-0000-4000-8000-0000"+hash(uidOf(cluster)), "spec", "clusterID")
	return withDefault(cluster, nameOf(cluster)+"-gen01", "spec", "infraID")
}

func (m *Model) withPlatformDefaults(cluster tree.Map) tree.Map {
	switch tree.String(cluster, "spec", "platform", "type") {
	case "KubeVirt":
		cluster = withDefault(cluster, "abcdefghij", "spec", "platform", "kubevirt", "generateID")
		cluster = withDefault(cluster, "apps.management.example.com", "spec", "dns", "baseDomain")
		isNew := annotation(cluster, prefix+"HasBeenAvailable") == ""
		if isNew && tree.Get(cluster, "spec", "secretEncryption") == nil {
			cluster = m.withEtcdKey(cluster)
		}
	case "AWS":
		cluster = m.withAWSDefaults(cluster)
	}
	return withAnnotation(cluster, prefix+"HasBeenAvailable", "true")
}

// withEtcdKey generates a key in the cluster's own namespace, and has the cluster refer to it.
func (m *Model) withEtcdKey(cluster tree.Map) tree.Map {
	name := nameOf(cluster) + "-etcd-encryption-key"
	owner := tree.Map{
		"apiVersion": hyperShiftAPI.String(), "kind": "HostedCluster", "name": nameOf(cluster),
		"uid": uidOf(cluster), "controller": true, "blockOwnerDeletion": true,
	}
	m.ensure(secret, m.Namespace, name, func(key tree.Map) tree.Map {
		key = tree.With(key, []any{owner}, "metadata", "ownerReferences")
		return withDefault(key, encode(fmt.Sprintf("%016x%016x", m.Dice.Uint64(), m.Dice.Uint64())), "data", "key")
	})
	encryption := tree.Map{"type": "aescbc", "aescbc": tree.Map{"activeKey": tree.Map{"name": name}}}
	return tree.With(cluster, encryption, "spec", "secretEncryption")
}

func (m *Model) withAWSDefaults(cluster tree.Map) tree.Map {
	tags := tree.List(cluster, "spec", "platform", "aws", "resourceTags")
	key := "kubernetes.io/cluster/" + tree.String(cluster, "spec", "infraID")
	if !slices.ContainsFunc(tags, func(tag any) bool { return tree.String(tag, "key") == key }) {
		tags = append(slices.Clone(tags), tree.Map{"key": key, "value": "owned"})
		cluster = tree.With(cluster, tags, "spec", "platform", "aws", "resourceTags")
	}
	at := []string{"spec", "platform", "aws", "rolesRef", "nodePoolManagementARN"}
	if name, indirect := strings.CutPrefix(tree.String(cluster, at...), "arn-from-secret::"); indirect {
		credentials := decode(tree.String(m.Server.Get(secret, m.Namespace, name), "data", "credentials"))
		if _, arn, found := strings.Cut(credentials, "role_arn = "); found {
			cluster = tree.With(cluster, strings.TrimSpace(arn), at...)
		}
	}
	return cluster
}

// withAzureImage gives a pool that asks for the marketplace, and names no image there, the default one.
func withAzureImage(pool tree.Map) tree.Map {
	at := []string{"spec", "platform", "azure", "image"}
	image := tree.Get(pool, at...)
	if tree.String(image, "type") != "AzureMarketplace" || tree.Get(image, "azureMarketplace", "sku") != nil {
		return pool
	}
	return tree.With(pool, tree.Map{
		"type":             "AzureMarketplace",
		"azureMarketplace": tree.Map{"publisher": "stand-in", "offer": "os", "sku": "default", "version": "1.0.0"},
	}, at...)
}
