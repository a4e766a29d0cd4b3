package hypershift

import (
	"fmt"
	"hash/fnv"
	"regexp"
)

// Names in a control-plane namespace and a hosted cluster that delivery without a rollout relies on.
const (
	IgnitionServer = "ignition-server"

	// ManagedBundle joins the trust bundle and the proxy CA. ServerConfig is what a payload is rendered from.
	ManagedBundle = "trusted-ca-bundle-managed"
	ServerConfig  = "machine-config-server"
	// SSHKeyConfig is the core ignition ConfigMap that has the SSH key.
	SSHKeyConfig = "ignition-config-worker-ssh"

	TokenAnnotation    = prefix + "ignition-config"
	TokenExpiry        = prefix + "ignition-token-expiration-timestamp"
	PullSecretHashKey  = "pull-secret-hash"
	TrustBundleHashKey = "additional-trust-bundle-hash"

	// CoreConfigSelector finds the ConfigMaps through which the SSH key and imageContentSources reach a pool.
	CoreConfigSelector = prefix + "core-ignition-config=true"

	// PoolKey names the pool: as a label on Nodes, and as namespace/name in an annotation on Machines and tokens.
	PoolKey      = prefix + "nodePool"
	LabelsSynced = prefix + "labelsSynced"

	SyncerNamespace = "kube-system"
	SyncerName      = "global-pull-secret-syncer"
	SyncerNodeLabel = prefix + "nodepool-globalps-enabled"
)

// BundleCopies are the ConfigMaps, with their keys, from which ignition-server takes the CAs of a new node.
var BundleCopies = map[string]string{
	ManagedBundle: BundleKey,
	ServerConfig:  "user-ca-bundle-config.yaml",
}

// PullSecretHash returns the value that a token Secret holds for a pull secret.
// HyperShift hashes the bytes' decimal listing.
func PullSecretHash(pullSecret string) string {
	return simpleHash([]byte(pullSecret))
}

// TrustBundleHash returns the value that a token Secret holds for a trust bundle; no bundle counts as an empty one.
func TrustBundleHash(bundle string) string {
	return simpleHash(bundle)
}

func simpleHash(value any) string {
	hash := fnv.New32a()
	fmt.Fprintf(hash, "%v", value)
	return fmt.Sprintf("%08x", hash.Sum32())
}

var hashFormat = regexp.MustCompile(`^[0-9a-f]{8}$`)

// KnownTokenLayout reports whether a token Secret's data looks as the measured operator writes it.
// Operators before 4.18 write no trust bundle hash.
func KnownTokenLayout(data map[string][]byte) bool {
	bundle, hasBundle := data[TrustBundleHashKey]
	return len(data["token"]) > 0 && hashFormat.Match(data[PullSecretHashKey]) &&
		(!hasBundle || hashFormat.Match(bundle))
}
