package standin

import "github.com/gitsync-hcp/gitsync/internal/base/tree"

const tokenExpiry = "ignition-token-expiration-timestamp"

func tokenName(pool tree.Map, payloadHash string) string {
	return "token-" + nameOf(pool) + "-" + payloadHash
}

// writeToken makes the token of a pool's target, and sets that of its last completed rollout to expire.
// A token in between, such as one that a revert has abandoned, gets no expiry.
func (o *Operator) writeToken(pool, cluster tree.Map, wanted target) bool {
	namespace, name := o.controlPlane(nameOf(cluster)), tokenName(pool, wanted.payload)
	completed := o.get(Secrets, namespace, tokenName(pool, annotation(pool, completedPayload)))
	if completed != nil && nameOf(completed) != name &&
		!o.save(Secrets, completed, withAnnotation(completed, tokenExpiry, "2100-01-01T00:00:00Z")) {
		return false
	}
	return o.ensure(Secrets, "Secret", namespace, name, func(token tree.Map) tree.Map {
		if token["data"] == nil {
			token = o.newToken(token, pool, cluster)
		}
		if o.ConfigurationHash {
			token = tree.With(token, encode(configurationHash(cluster["spec"])), "data", "hc-configuration-hash")
		}
		return withAnnotation(token, tokenExpiry, nil)
	})
}

// newToken fills in what a token gets once: the hashes of the cluster's own sources, which their copies may yet lack.
func (o *Operator) newToken(token, pool, cluster tree.Map) tree.Map {
	pullSecret := o.get(Secrets, o.Namespace, tree.String(cluster, "spec", "pullSecret", "name"))
	bundle := o.get(ConfigMaps, o.Namespace, tree.String(cluster, "spec", "additionalTrustBundle", "name"))
	token = withAnnotation(token, "ignition-config", "true")
	token = withAnnotation(token, "nodePool", o.Namespace+"/"+nameOf(pool))
	return tree.With(token, tree.Map{
		"token":                        encode(nameOf(token)),
		"pull-secret-hash":             encode(hash([]byte(decode(pullSecret, ".dockerconfigjson")))),
		"additional-trust-bundle-hash": encode(hash(tree.String(bundle, "data", "ca-bundle.crt"))),
	}, "data")
}

// payloadCondition returns ValidGeneratedPayload for a token, which may be nil.
func payloadCondition(token tree.Map) condition {
	switch verdict := decode(token, "reason"); {
	case token == nil:
		return condition{"False", "NotFound", "the token Secret is missing"}
	case verdict == "":
		return condition{"Unknown", "Unknown", "ignition-server has not answered"}
	case verdict != "AsExpected":
		return condition{"", verdict, "the payload cannot be built"}
	}
	return is(true)
}
