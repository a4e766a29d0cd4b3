package standin

import (
	"crypto/rand"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// completeSpec reports whether a HostedCluster has all that the operator fills in. If not it makes the next update.
func (o *Operator) completeSpec(cluster tree.Map) bool {
	for _, fill := range []func(tree.Map) tree.Map{withIDs, o.withPlatformDefaults} {
		if filled := fill(cluster); !tree.Equal(filled, cluster) {
			o.save(HostedClusters, cluster, filled)
			return false
		}
	}
	return true
}

func withDefault(object tree.Map, value string, path ...string) tree.Map {
	if tree.String(object, path...) != "" {
		return object
	}
	return tree.With(object, value, path...)
}

func withIDs(cluster tree.Map) tree.Map {
	cluster = withDefault(cluster, string(uuid.NewUUID()), "spec", "clusterID")
	return withDefault(cluster, nameOf(cluster)+"-gen01", "spec", "infraID")
}

func (o *Operator) withPlatformDefaults(cluster tree.Map) tree.Map {
	switch tree.String(cluster, "spec", "platform", "type") {
	case "KubeVirt":
		cluster = withDefault(cluster, "abcdefghij", "spec", "platform", "kubevirt", "generateID")
		cluster = withDefault(cluster, "apps.management.example.com", "spec", "dns", "baseDomain")
		isNew := annotation(cluster, "HasBeenAvailable") == ""
		if isNew && tree.Get(cluster, "spec", "secretEncryption") == nil {
			cluster = o.withEtcdKey(cluster)
		}
	case "AWS":
		cluster = o.withAWSDefaults(cluster)
	}
	return withAnnotation(cluster, "HasBeenAvailable", "true")
}

// withEtcdKey generates a key in the cluster's own namespace, and has the cluster refer to it.
func (o *Operator) withEtcdKey(cluster tree.Map) tree.Map {
	name := nameOf(cluster) + "-etcd-encryption-key"
	owner := tree.Map{
		"apiVersion": hyperShiftAPI.String(), "kind": "HostedCluster", "name": nameOf(cluster),
		"uid": tree.String(cluster, "metadata", "uid"), "controller": true, "blockOwnerDeletion": true,
	}
	o.ensure(Secrets, "Secret", o.Namespace, name, func(secret tree.Map) tree.Map {
		secret = tree.With(secret, []any{owner}, "metadata", "ownerReferences")
		return withDefault(secret, encode((rand.Text() + rand.Text())[:32]), "data", "key")
	})
	encryption := tree.Map{"type": "aescbc", "aescbc": tree.Map{"activeKey": tree.Map{"name": name}}}
	return tree.With(cluster, encryption, "spec", "secretEncryption")
}

func (o *Operator) withAWSDefaults(cluster tree.Map) tree.Map {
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
