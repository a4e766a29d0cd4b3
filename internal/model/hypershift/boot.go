package hypershift

import (
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// IgnitionServerSelector finds the pods that build and cache boot payloads.
const IgnitionServerSelector = "app=" + IgnitionServer

// The keys of a token Secret under which ignition-server reports on the payload that it last built.
const (
	verdictKey        = "reason"
	verdictMessageKey = "message"
)

// HashedSources maps the key of each hash in a token Secret to the reference whose content it is a hash of.
var HashedSources = map[string]string{PullSecretHashKey: PullSecretPath, TrustBundleHashKey: TrustBundlePath}

// BootContent is what ignition-server puts into a payload and does not notice changing.
type BootContent struct {
	PullSecret, Bundle, ProxyCA string
	// Complete is false while one of the sources is missing.
	Complete bool
}

// BootContentOf reads a cluster's boot content. source returns a Secret or ConfigMap beside the cluster, or nil.
func BootContentOf(cluster tree.Map, source func(kind, name string) tree.Map) BootContent {
	boot := BootContent{Complete: true}
	read := func(path, key string) string {
		name := NameAt(cluster, path)
		if name == "" {
			return ""
		}
		value, present := Value(source(KindAt(path), name), key)
		boot.Complete = boot.Complete && present
		return value
	}
	pullSecret, bundle := read(PullSecretPath, PullSecretKey), read(TrustBundlePath, BundleKey)
	proxyCA := read(ProxyCAPath, BundleKey)
	return BootContent{PullSecret: pullSecret, Bundle: bundle, ProxyCA: proxyCA, Complete: boot.Complete}
}

// Token is a token Secret, for which ignition-server builds one boot payload. It holds a credential.
type Token struct {
	Name, ResourceVersion string
	Annotations           map[string]string
	Data                  map[string][]byte
}

// IsToken reports whether a Secret with these annotations is a token Secret.
func IsToken(annotations map[string]string) bool {
	return annotations[TokenAnnotation] != ""
}

// Current reports whether new machines boot with the token. One that a rollout has replaced is set to expire.
func (t Token) Current() bool {
	return t.Annotations[TokenExpiry] == ""
}

// Pool returns the name of the NodePool that the token is for.
func (t Token) Pool() string {
	_, name, _ := strings.Cut(t.Annotations[PoolKey], "/")
	return name
}

// TokenName returns the name of the token from which a pool's machines of one configuration hash boot.
func TokenName(pool, hash string) string { return "token-" + pool + "-" + hash }

// Verdict returns ignition-server's word on the token's payload, or "" if it has given none.
func (t Token) Verdict() (verdict string, built bool) {
	verdict = string(t.Data[verdictKey])
	return verdict, verdict == "AsExpected"
}

// WrongHashes returns the merge patch of the token's data that sets the hashes of its sources right.
func (t Token) WrongHashes(boot BootContent) tree.Map {
	right := map[string]string{
		PullSecretHashKey: PullSecretHash(boot.PullSecret), TrustBundleHashKey: TrustBundleHash(boot.Bundle),
	}
	wrong := tree.Map{}
	for key, hash := range right {
		if value, present := t.Data[key]; present && string(value) != hash {
			wrong[key] = []byte(hash)
		}
	}
	return wrong
}

// WrongConfigurationHash is WrongHashes for the hash of spec.configuration, given the ConfigMap ServerConfig.
// ignition-server builds a payload only while the two agree, and the operator leaves a paused pool's token behind.
func (t Token) WrongConfigurationHash(serverConfig tree.Map) tree.Map {
	const key = "hc-configuration-hash"
	right := tree.String(serverConfig, "data", "configuration-hash")
	if hash := string(t.Data[key]); hash == "" || right == "" || hash == right {
		return nil
	}
	return tree.Map{key: []byte(right)}
}

// WithoutVerdict returns the merge patch that drops the token's verdict, so that the next is known to be new.
func (t Token) WithoutVerdict() tree.Map {
	if t.Data[verdictKey] == nil {
		return nil
	}
	return tree.Map{verdictKey: nil, verdictMessageKey: nil}
}

// BundleIn returns the certificates in one of the BundleCopies, of which one wraps them in a ConfigMap's manifest.
func BundleIn(name string, configMap tree.Map) (bundle string, present bool) {
	key := BundleCopies[name]
	bundle, present = Value(configMap, key)
	if key == BundleKey {
		return bundle, present
	}
	var wrapper struct {
		Data map[string]string `json:"data"`
	}
	if yaml.Unmarshal([]byte(bundle), &wrapper) != nil {
		return bundle, present
	}
	return wrapper.Data[BundleKey], present
}
