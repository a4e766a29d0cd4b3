package hypershift

import (
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/tree"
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

// Verdict returns ignition-server's word on the token's payload, or "" if it has given none.
func (t Token) Verdict() (verdict string, built bool) {
	verdict = string(t.Data[verdictKey])
	return verdict, verdict == "AsExpected"
}

// WrongHashes returns, by key, the right value of each hash that the token has wrong.
func (t Token) WrongHashes(pullSecret, bundle string) map[string][]byte {
	right := map[string]string{
		PullSecretHashKey: PullSecretHash(pullSecret), TrustBundleHashKey: TrustBundleHash(bundle),
	}
	wrong := map[string][]byte{}
	for key, hash := range right {
		if value, present := t.Data[key]; present && string(value) != hash {
			wrong[key] = []byte(hash)
		}
	}
	return wrong
}

// Repair returns the merge patch of the token's data that sets the hashes right, or nil if there is nothing to do.
// It also drops the last verdict, so that the next one is known to be new.
func (t Token) Repair(pullSecret, bundle string) tree.Map {
	wrong := t.WrongHashes(pullSecret, bundle)
	if len(wrong) == 0 && t.Data[verdictKey] == nil {
		return nil
	}
	patch := tree.Map{verdictKey: nil, verdictMessageKey: nil}
	for key, hash := range wrong {
		patch[key] = hash
	}
	return patch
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
