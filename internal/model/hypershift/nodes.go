package hypershift

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const (
	// MachineKind is the Cluster API kind that stands for one Node.
	MachineKind = "Machine"
	// KubeconfigKey is the key of the Secret that AdminKubeconfig names.
	KubeconfigKey = "kubeconfig"
	// UpdatedToAnnotation holds, on a Node, the configuration hash of its last update in place.
	UpdatedToAnnotation = "machineconfiguration.openshift.io/currentConfig"
	// WithoutSyncerSelector finds the Nodes of pools on which the pull secret syncer does not run.
	WithoutSyncerSelector = PoolKey + "," + SyncerNodeLabel + "!=true"
)

// OnNodes reports whether running nodes have the content behind a reference.
func OnNodes(path string) bool {
	return path == SSHKeyPath || slices.Contains(HashedByName, path)
}

// RotatesByRollout reports whether HyperShift delivers new content behind a reference by rolling the pools.
// renamed says whether the reference names another source than before.
func (r Rules) RotatesByRollout(path string, renamed bool) bool {
	if path == SSHKeyPath {
		return true
	}
	mayIgnoreName := path == TrustBundlePath && r.possible&^hashesTrustBundleName != 0
	return renamed && slices.Contains(HashedByName, path) && !mayIgnoreName
}

// UsedData returns the part of a source's data that HyperShift reads.
func (r Reference) UsedData(source tree.Map) tree.Map {
	data := r.UsedDataInFirstRelease(source)
	// An absent key is listed too. Otherwise the digest would pass for one of the first release, and hide its coming.
	for _, key := range r.extraKeys {
		data[key] = tree.Get(source, "data", key)
	}
	return data
}

// UsedDataInFirstRelease returns the data whose digest the first release recorded, which left out OpenStack's cacert.
// A source has not changed if its recorded digest is of this or of UsedData.
func (r Reference) UsedDataInFirstRelease(source tree.Map) tree.Map {
	if r.Copy != CopiesKeys {
		return tree.Object(source, "data")
	}
	data := tree.Map{}
	for key := range r.Keys {
		data[key] = tree.Get(source, "data", key)
	}
	return data
}

// AdminKubeconfig returns the name of the Secret with the hosted cluster's admin kubeconfig, or "".
func AdminKubeconfig(cluster tree.Map) string {
	return tree.String(cluster, "status", "kubeconfig", "name")
}

// PoolOfMachine returns the name of the NodePool that a Machine belongs to.
func PoolOfMachine(machine tree.Map) string {
	_, name, _ := strings.Cut(tree.String(machine, "metadata", "annotations", PoolKey), "/")
	return name
}

// NodeOfMachine returns the name of a Machine's Node, or "" if it has not joined.
func NodeOfMachine(machine tree.Map) string {
	return tree.String(machine, "status", "nodeRef", "name")
}

// WasMadeFrom reports whether a Machine boots with the configuration of its pool that has this hash.
func WasMadeFrom(machine tree.Map, hash string) bool {
	return strings.HasSuffix(tree.String(machine, "spec", "bootstrap", "dataSecretName"), "-"+hash)
}

// IsMoving reports whether a pool has outdated nodes, and gets on with updating them by itself.
func IsMoving(pool tree.Map, now time.Time) bool {
	return IsUpdating(pool) && !IsPaused(pool, now) && !WaitsForDeletion(pool)
}

// RegistryCAs returns the certificates in the ConfigMap at RegistryCAPath by host. Its keys spell a port's colon "..".
func RegistryCAs(configMap tree.Map) map[string][]byte {
	byHost := map[string][]byte{}
	for key, certificate := range tree.Object(configMap, "data") {
		byHost[strings.Replace(key, "..", ":", 1)] = []byte(tree.String(certificate))
	}
	return byHost
}

// SSHKeysInConfig returns the SSH keys that the MachineConfigs in one of a pool's ConfigMaps add.
func SSHKeysInConfig(configMap tree.Map) []string {
	text, _ := Value(configMap, ConfigKey)
	var sshKeys []string
	for _, document := range ParseConfig(text) {
		for _, user := range tree.List(document.Content, "spec", "config", "passwd", "users") {
			sshKeys = append(sshKeys, tree.Strings(user, "sshAuthorizedKeys")...)
		}
	}
	return sshKeys
}

// LabelKey names a label among the labels and taints of a pool.
func LabelKey(name string) string { return "label:" + name }

// TaintKey names a taint among the labels and taints of a pool.
func TaintKey(name, effect string) string { return "taint:" + name + ":" + effect }

// NodeValues returns what a pool puts on its Nodes, by LabelKey and TaintKey.
func NodeValues(pool tree.Map) map[string]string {
	values := map[string]string{}
	for name, value := range tree.Object(pool, "spec", "nodeLabels") {
		values[LabelKey(name)] = tree.String(value)
	}
	for _, taint := range tree.List(pool, "spec", "taints") {
		values[TaintKey(tree.String(taint, "key"), tree.String(taint, "effect"))] = tree.String(taint, "value")
	}
	return values
}

// NodeKeys returns the keys of NodeValues, sorted.
func NodeKeys(pool tree.Map) []string {
	return slices.Sorted(maps.Keys(NodeValues(pool)))
}
