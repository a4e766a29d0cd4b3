package standin

import (
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the operator's side of the token Secrets, each of which names one boot payload of a pool.

const (
	tokenMark   = prefix + "ignition-config"
	tokenExpiry = prefix + "ignition-token-expiration-timestamp"
	// PoolKey names the pool: as namespace/name on tokens and Machines, and as a label on Nodes.
	PoolKey = prefix + "nodePool"

	// tokenGrace is how long a token lasts once it has been replaced.
	tokenGrace = 2 * time.Hour
)

// Token is a token Secret. It is nil if there is none.
type Token tree.Map

// tokenState is what the Secret of a token does not show.
type tokenState struct {
	// forUpdates is the payload that an update in place applies. Each build replaces it.
	forUpdates Content
	// swept is the version that the janitor last saw. Only a write wakes it.
	swept string
}

func (t Token) field(key string) string { return tree.String(tree.Map(t), "data", key) }

// Name returns that of the Secret, and UID tells it from an earlier one of that name.
func (t Token) Name() string { return nameOf(t) }
func (t Token) UID() string  { return uidOf(t) }

// IsBuilt reports whether the token says that its payload has been built.
func (t Token) IsBuilt() bool { return t.field("reason") == built }

// Hashes returns those of the pull secret and of the trust bundle that the token asks for, in base64.
func (t Token) Hashes() (pullSecret, bundle string) {
	return t.field("pull-secret-hash"), t.field("additional-trust-bundle-hash")
}

func tokenName(pool, payloadHash string) string { return "token-" + pool + "-" + payloadHash }

func (m *Model) token(c *Cluster, pool, payloadHash string) Token {
	return m.Server.Get(secret, c.Namespace, tokenName(pool, payloadHash))
}

// TokenOf returns the token that a new machine of a pool boots with.
func (m *Model) TokenOf(c *Cluster, p *Pool) Token { return m.token(c, p.Name, p.Asked.Payload) }

// Tokens returns all of a cluster's.
func (m *Model) Tokens(c *Cluster) (tokens []Token) {
	for _, object := range m.Server.List(secret, c.Namespace) {
		if annotation(object, tokenMark) != "" {
			tokens = append(tokens, object)
		}
	}
	return tokens
}

// writeToken makes the token of a pool's target, and sets that of its last completed rollout to expire.
// A token in between, such as one that a revert has abandoned, gets no expiry.
func (m *Model) writeToken(c *Cluster, p *Pool, r *reconcile) (wrote bool) {
	if m.NoPayloads {
		return false
	}
	if r.completed != r.wanted.Payload && m.expire(m.token(c, p.Name, r.completed)) {
		if wrote = true; m.conflicted {
			return true
		}
	}
	return m.ensure(secret, c.Namespace, tokenName(p.Name, r.wanted.Payload), func(token tree.Map) tree.Map {
		if token["data"] == nil {
			token = m.newToken(token, p, r.wanted.Inputs)
		}
		if m.ConfigurationHash {
			token = with(token, encode(r.configuration), "data", "hc-configuration-hash")
		}
		return withAnnotation(token, tokenExpiry, nil)
	}) || wrote
}

// newToken fills in what a token gets once: the hashes of the cluster's own sources, which their copies may yet lack.
func (m *Model) newToken(token tree.Map, p *Pool, from Inputs) tree.Map {
	pullSecret := tree.String(m.Server.Get(secret, m.Namespace, from.PullSecretName), "data", pullSecretKey)
	bundle := tree.String(m.Server.Get(configMap, m.Namespace, from.BundleName), "data", bundleKey)
	token = tree.With(token, tree.Map{tokenMark: "true", PoolKey: m.Namespace + "/" + p.Name}, "metadata", "annotations")
	return tree.With(token, tree.Map{
		"token":                        encode(nameOf(token)),
		"pull-secret-hash":             PullSecretHash(pullSecret),
		"additional-trust-bundle-hash": BundleHash(bundle),
	}, "data")
}

// PullSecretHash and BundleHash return what a token's data has for a source's data.
func PullSecretHash(encoded string) string { return encode(hash([]byte(decode(encoded)))) }
func BundleHash(bundle string) string      { return encode(hash(bundle)) }

func (m *Model) expire(t Token) (wrote bool) {
	return t != nil && annotation(t, tokenExpiry) == "" &&
		m.save(t, withAnnotation(t, tokenExpiry, timestamp(m.Now.Add(tokenGrace))))
}

// retireTokens is the janitor. It sets a token to expire if its pool's spec asks for another, even while the pool is
// paused. It deletes those that have expired, and those of pools that are gone.
func (m *Model) retireTokens(c *Cluster) (acted bool) {
	for _, t := range m.Tokens(c) {
		_, pool, hasPool := strings.Cut(annotation(t, PoolKey), "/")
		p, state := c.Pool(pool), c.tokens[t.UID()]
		isGone := p == nil && m.Server.Get(nodePool, m.Namespace, pool) == nil
		if hasPool && isGone || m.hasExpired(t) {
			delete(c.tokens, t.UID())
			acted = m.remove(t)
		} else if p != nil && state.swept != versionIn(t) {
			state.swept = versionIn(t)
			c.tokens[t.UID()] = state
			if wanted, missing := m.targetOf(c, p); missing == "" && tokenName(pool, wanted.Payload) != t.Name() {
				acted = m.expire(t) || acted
			}
		}
	}
	return acted
}

func (m *Model) hasExpired(t Token) bool {
	if annotation(t, tokenExpiry) == "" {
		return false
	}
	expiry, err := time.Parse(time.RFC3339, annotation(t, tokenExpiry))
	return err == nil && m.hasPassed(expiry)
}

// payloadCondition returns ValidGeneratedPayload for a token.
func payloadCondition(t Token) condition {
	switch verdict := t.field("reason"); {
	case t == nil:
		return condition{"False", "NotFound", "the token Secret is missing"}
	case verdict == "":
		return condition{"Unknown", "Unknown", "ignition-server has not answered"}
	case verdict != built:
		return condition{"", decode(verdict), "the payload cannot be built"}
	}
	return is(true)
}
