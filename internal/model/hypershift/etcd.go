package hypershift

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file tells which keys a cluster's etcd may be encrypted with.

// The references to the AES key that etcd is to be encrypted with, and to one with which it can still be read.
const (
	ActiveKeyPath = "spec.secretEncryption.aescbc.activeKey.name"
	BackupKeyPath = "spec.secretEncryption.aescbc.backupKey.name"
	// AESKeyKey is where their Secrets have the key.
	AESKeyKey = "key"
)

// EtcdKeys are the keys that a cluster's spec names, each as the spec writes it.
type EtcdKeys struct {
	// At is the field that holds both. It is empty if the cluster has none.
	At             string
	Active, Backup any
}

// EtcdKeysOf returns a cluster's AES keys, or its keys in the KMS of AWS or Azure.
func EtcdKeysOf(cluster tree.Map) EtcdKeys {
	at := tree.Path{"spec", "secretEncryption", "aescbc"}
	if encryption := tree.Object(cluster, "spec", "secretEncryption"); encryption["type"] == "kms" {
		at = tree.Path{"spec", "secretEncryption", "kms", strings.ToLower(tree.String(encryption, "kms", "provider"))}
	}
	keys := tree.Compact(tree.Get(cluster, at...))
	if tree.Get(keys, "activeKey") == nil {
		return EtcdKeys{}
	}
	return EtcdKeys{At: at.String(), Active: tree.Get(keys, "activeKey"), Backup: tree.Get(keys, "backupKey")}
}

// WithGeneratedKey returns a cluster with the key that the operator gives a KubeVirt cluster which names none.
func WithGeneratedKey(cluster tree.Map) tree.Map {
	if Platform(cluster) != "KubeVirt" || tree.Get(cluster, "spec", "secretEncryption") != nil {
		return cluster
	}
	return tree.With(cluster, generatedKeyName(cluster), tree.ParsePath(ActiveKeyPath)...)
}

func generatedKeyName(cluster tree.Map) string { return nameOf(cluster) + "-etcd-encryption-key" }

// IsGenerated reports whether the reference names the source that the operator makes for a cluster that lacks one:
// the etcd key of a KubeVirt cluster.
func (r Reference) IsGenerated(cluster tree.Map) bool {
	return r.Path == ActiveKeyPath && Platform(cluster) == "KubeVirt" && r.Name == generatedKeyName(cluster)
}

// SecretsInStatus lists the Secrets that a HostedCluster's status says it still uses, whatever its spec names.
// etcd stays encrypted with the old AES key until all its data has been rewritten.
func SecretsInStatus(cluster tree.Map) []string {
	var names []string
	for _, key := range []string{"activeKey", "targetKey"} {
		if name := tree.String(cluster, "status", "secretEncryption", key, "aescbc", "secret", "name"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// AESKeySecrets lists the Secrets that a cluster's spec or status names as AES keys.
func AESKeySecrets(cluster tree.Map) []string {
	names := SecretsInStatus(cluster)
	for _, path := range []string{ActiveKeyPath, BackupKeyPath} {
		if name := NameAt(cluster, path); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// MayBeAESKey reports whether a Secret holds what HyperShift would take for an AES key.
func MayBeAESKey(secret tree.Map) bool {
	key, _ := Value(secret, AESKeyKey)
	return secret["kind"] == Secret && (len(key) == 16 || len(key) == 24 || len(key) == 32 || IsCiphertext(key))
}

// TracksEtcdKey reports whether a live cluster's control plane remembers its key, and so encrypts etcd anew by itself.
func TracksEtcdKey(cluster tree.Map) bool {
	return len(tree.Object(cluster, "status", "secretEncryption", "activeKey")) > 0
}

// TracksEtcdKey reports whether a cluster whose status is not at hand is sure to remember its key.
// The control plane does that work, and the operator only passes it on, so both have to be new enough.
func (r Rules) TracksEtcdKey(cluster tree.Map) bool {
	release := ReleaseOf(cluster)
	if image := tree.String(cluster, "spec", "controlPlaneRelease", "image"); image != "" {
		release = ParseRelease(image)
	}
	return (r.possible|r.notRuledOut)&^reportsEtcdKey == 0 && release.AtLeast(22)
}

// reportsReencryption reports whether status.secretEncryption.activeKey is the key of all of etcd. A control plane that
// begins to track its key copies it from the spec, and sets its condition, without having written any data again.
func reportsReencryption(cluster tree.Map) bool {
	onlyCopiedIt := ConditionOf(cluster, "EtcdDataEncryptionUpToDate").Type != "" &&
		len(tree.List(cluster, "status", "secretEncryption", "history")) == 0
	return TracksEtcdKey(cluster) && !onlyCopiedIt && !mayBeReencrypting(cluster)
}

// mayBeReencrypting reports whether etcd may be on its way to another key. A status for an older spec does not rule
// that out: after a revert it can name the spec's key, while the control plane has begun on the one in between.
func mayBeReencrypting(cluster tree.Map) bool {
	upToDate := ConditionOf(cluster, "EtcdDataEncryptionUpToDate")
	hasTarget := len(tree.Object(cluster, "status", "secretEncryption", "targetKey")) > 0
	return hasTarget || upToDate.Type != "" && !upToDate.Current
}

// NeedsOnlyActiveKey reports whether the operator says that all of etcd is encrypted with the AES key in the spec.
func NeedsOnlyActiveKey(cluster tree.Map) bool {
	reported := tree.String(cluster, "status", "secretEncryption", "activeKey", "aescbc", "secret", "name")
	return reportsReencryption(cluster) && reported == NameAt(cluster, ActiveKeyPath)
}

// IsEncryptedWith reports whether all of a cluster's etcd is encrypted with the AES key in a Secret.
// known is false if its operator does not report that.
func IsEncryptedWith(cluster, secret tree.Map) (encrypted, known bool) {
	key, _ := Value(secret, AESKeyKey)
	hash := sha256.Sum256([]byte(key))
	reported := tree.String(cluster, "status", "secretEncryption", "activeKey", "aescbc", "dataHash")
	if reported != hex.EncodeToString(hash[:]) {
		return false, TracksEtcdKey(cluster)
	}
	return reportsReencryption(cluster), reportsReencryption(cluster) || mayBeReencrypting(cluster)
}

// HasBeenAvailable reports whether a cluster's API server has ever served, so that its etcd has data.
func HasBeenAvailable(cluster tree.Map) bool {
	return annotation(cluster, "HasBeenAvailable") != "" || ConditionOf(cluster, "Available").Status == "True"
}
