package rotation

import (
	"slices"
	"time"
)

// This file is the boot payload: the tokens, and the ignition-server pods that build and cache one payload for each.

const (
	built    = "AsExpected"
	notBuilt = "InvalidConfig"
	// tokenGrace is how long a token lasts once it has been replaced.
	tokenGrace = 2 * time.Hour
)

type token struct {
	name, pool string
	// serial tells it from an earlier token of the same name. version changes with every write.
	serial, version int

	pullSecretHash, bundleHash, configurationHash string
	reason                                        string
	expiresAt                                     time.Time
	// forUpdates is the payload that an update in place applies. Each build replaces it.
	forUpdates contents
	// sweptVersion is the version that the janitor last saw. Only a write wakes it.
	sweptVersion int
}

// payload is what a machine boots with.
type payload struct {
	// token is the serial of its token.
	token int
	contents
}

func tokenName(pool, hash string) string { return "token-" + pool + "-" + hash }

func (c *cluster) token(name string) *token {
	for i := range c.tokens {
		if c.tokens[i].name == name {
			return &c.tokens[i]
		}
	}
	return nil
}

// cached returns the pod's payload for a token, or nothing.
func (p *pod) cached(t *token) contents {
	for _, cached := range p.payloads {
		if t != nil && cached.token == t.serial {
			return cached.contents
		}
	}
	return 0
}

// build returns the payload that a pod would build for a token now, or nothing if it would refuse.
// The hash is checked against the bundle's copy, but the CAs come from the ConfigMaps that are written later.
func (c *cluster) build(t *token) contents {
	pull, cas := c.copies[pullSecretCopy].contents, c.copies[serverConfig].contents
	hashesMatch := t.pullSecretHash == pull.hash() && t.bundleHash == c.copies[bundleCopy].hash() &&
		t.configurationHash == c.serverConfiguration
	if !hashesMatch || cas != c.copies[managedBundle].contents {
		return 0
	}
	return pull | cas
}

// buildPayloads has each pod that runs begin or end one build. A pod goes on with that until it is gone.
func (h *hyperShift) buildPayloads(c *cluster) (acted bool) {
	first := h.roll(max(1, len(c.pods)))
	for offset := range c.pods {
		p := &c.pods[(first+offset)%len(c.pods)]
		// The pods do not keep step with each other.
		if p.name == ignitionServer && !p.startedAt.IsZero() && (!acted || h.roll(2) == 0) {
			acted = h.endBuild(c, p) || h.beginBuild(c, p) || acted
		}
	}
	return acted
}

func (h *hyperShift) beginBuild(c *cluster, p *pod) (acted bool) {
	first := h.roll(max(1, len(c.tokens)))
	for offset := range c.tokens {
		t := &c.tokens[(first+offset)%len(c.tokens)]
		if p.cached(t) != 0 {
			continue
		}
		if made := c.build(t); made != 0 {
			p.building = payload{t.serial, made}
			return true
		}
		// A refusal is written only where the token does not say so yet.
		if t.reason != notBuilt {
			t.reason, t.version, acted = notBuilt, h.nextSerial(), true
		}
	}
	return acted
}

func (h *hyperShift) endBuild(c *cluster, p *pod) bool {
	made := p.building
	if made.token == 0 {
		return false
	}
	p.building = payload{}
	if i := slices.IndexFunc(c.tokens, func(t token) bool { return t.serial == made.token }); i >= 0 {
		p.payloads = append(slices.Clip(p.payloads), made)
		t := &c.tokens[i]
		t.reason, t.forUpdates, t.version = built, made.contents, h.nextSerial()
	}
	return true
}

// serve answers a machine. The request goes to any pod, even to one that is on its way out.
func (h *hyperShift) serve(c *cluster, t *token) contents {
	var answers []contents
	for i := range c.pods {
		if cached := c.pods[i].cached(t); cached != 0 {
			answers = append(answers, cached)
		}
	}
	if len(answers) == 0 {
		return 0
	}
	return answers[h.roll(len(answers))]
}

func (h *hyperShift) expire(t *token) bool {
	if t == nil || !t.expiresAt.IsZero() {
		return false
	}
	t.expiresAt, t.version = h.now.Add(tokenGrace), h.nextSerial()
	return true
}

// retireTokens sets a token to expire if its pool's spec asks for another, even while the pool is paused.
// It deletes those that have expired, and those of pools that are gone.
func (h *hyperShift) retireTokens(c *cluster) (acted bool) {
	for i := range c.tokens {
		t := &c.tokens[i]
		if t.sweptVersion == t.version {
			continue
		}
		if asked := h.demandOn(c, t.pool); asked.isValid && tokenName(t.pool, asked.hash) != t.name {
			acted = h.expire(t) || acted
		}
		t.sweptVersion = t.version
	}
	before := len(c.tokens)
	c.tokens = slices.DeleteFunc(c.tokens, func(t token) bool {
		return c.pool(t.pool) == nil || !t.expiresAt.IsZero() && h.now.After(t.expiresAt)
	})
	return acted || len(c.tokens) != before
}
