package standin

import (
	"slices"
	"strconv"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is ignition-server. Each pod builds a payload once per token, and then serves it from memory.

// What a token's data says of the last attempt to build its payload.
var built, notBuilt = encode("AsExpected"), encode("InvalidConfig")

type payload struct {
	// token is the UID of its token.
	token string
	Content
}

// Cached returns the pod's payload for a token, or nothing.
func (p *Pod) Cached(t Token) Content {
	uid := t.UID()
	for _, cached := range p.payloads {
		if cached.token == uid {
			return cached.Content
		}
	}
	return Content{}
}

// Building returns the payload that the pod is at work on, or nothing.
func (p *Pod) Building() Content { return p.building.Content }

// Build returns the payload that a pod would build for a token now, or nothing if it would refuse.
// The hash is checked against the bundle's copy, but the CAs come from the ConfigMaps that are written later.
func (m *Model) Build(c *Cluster, t Token) Content {
	made := Content{m.Copy(c, PullSecretCopy).PullSecret, c.serverCAs}
	canBuild := made.CAs == m.Copy(c, ManagedBundle).CAs && made.PullSecret != encode(m.Refused) &&
		(!m.ConfigurationHash || t.field("hc-configuration-hash") == encode(c.ServerConfiguration)) &&
		t.field("additional-trust-bundle-hash") == BundleHash(m.Copy(c, BundleCopy).CAs) &&
		t.field("pull-secret-hash") == PullSecretHash(made.PullSecret)
	if !canBuild {
		return Content{}
	}
	return made
}

// buildPayloads has each pod that runs begin or end one build. A pod goes on with that until it is gone.
func (m *Model) buildPayloads(c *Cluster) (acted bool) {
	m.noticePods(c)
	first := m.Roll(len(c.Pods))
	for offset := range c.Pods {
		pod := &c.Pods[(first+offset)%len(c.Pods)]
		// The pods do not keep step with each other.
		if pod.IsIgnitionServer() && pod.started && (!acted || m.Roll(2) == 0) {
			acted = m.endBuild(c, pod) || m.beginBuild(c, pod) || acted
		}
	}
	return acted
}

func (m *Model) beginBuild(c *Cluster, pod *Pod) (acted bool) {
	tokens := m.Tokens(c)
	first := m.Roll(len(tokens))
	for offset := range tokens {
		t := tokens[(first+offset)%len(tokens)]
		if pod.Cached(t) != (Content{}) {
			continue
		}
		if made := m.Build(c, t); made != (Content{}) {
			pod.building = payload{t.UID(), made}
			return true
		}
		acted = m.save(t, with(t, notBuilt, "data", "reason")) || acted
	}
	return acted
}

func (m *Model) endBuild(c *Cluster, pod *Pod) bool {
	made := pod.building
	if made.token == "" {
		return false
	}
	pod.building = payload{}
	for _, t := range m.Tokens(c) {
		if t.UID() != made.token {
			continue
		}
		// The annotation stands for the payload, which the real one writes into the token at every build.
		m.save(t, withAnnotation(tree.With(t, built, "data", "reason"), "stand-in/build", strconv.Itoa(m.nextSerial())))
		if !m.conflicted {
			pod.payloads = append(slices.Clip(pod.payloads), made)
			c.tokens[made.token] = tokenState{forUpdates: made.Content}
		}
	}
	return true
}

// offers returns what the pods would answer a machine. The request goes to any, even to one that is on its way out.
func (c *Cluster) offers(t Token) (answers []Content) {
	for i := range c.Pods {
		if cached := c.Pods[i].Cached(t); cached != (Content{}) {
			answers = append(answers, cached)
		}
	}
	return answers
}
