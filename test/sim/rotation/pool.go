package rotation

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the NodePool controller: it makes tokens, aims Cluster API at them, and reports.

const (
	operatorManager = "hypershift-operator-manager"
	// karpenter makes Nodes that have a token, and neither a NodePool nor a Machine.
	karpenter = "karpenter"
)

// target is what a pool's machines are made from.
type target struct {
	// hash names the token. shownHash leaves out the proxy settings, whose change therefore sets no condition.
	hash, shownHash string
	template        string
}

// demand is what the live objects ask of a pool.
type demand struct {
	target
	replicas        int
	inPlace, paused bool
	// isValid is false while something that the pool needs is missing.
	isValid bool
}

type pool struct {
	name string
	// demand is what the operator last passed on to Cluster API, and generation counts its changes.
	demand
	generation int64
	// completed is the last target that the operator saw reached. updatedTo is the upgrader's word on that.
	completed target
	updatedTo string
	machines  []machine
	counted   machineCounts
	reported  poolReport
	deleting  bool
}

func (c *cluster) pool(name string) *pool {
	for _, p := range c.pools {
		if p.name == name {
			return p
		}
	}
	return nil
}

func (h *hyperShift) demandOn(c *cluster, name string) demand {
	spec := tree.Object(h.server.Content(nodePool, name), "spec")
	config := tree.String(h.server.Content(configMap, c.name+"-kernel"), "data", "config")
	d := demand{
		replicas: int(tree.Int(spec, "replicas")) + h.extraMachines, isValid: spec != nil && config != "",
		inPlace: tree.String(spec, "management", "upgradeType") == "InPlace",
	}
	if name == karpenter {
		config, d.isValid = "", true
	}
	var names [credentialCount]string
	for of := range credentialCount {
		var value contents
		names[of], value = h.source(c.name, of)
		d.isValid = d.isValid && (value != 0 || of == proxyCA)
	}
	d.shownHash = hashOf(config, names[pullSecret], names[trustBundle])
	d.hash = hashOf(d.shownHash, names[proxyCA])
	if !d.inPlace {
		d.template = tree.String(spec, "platform", "aws", "instanceType")
	}
	if until := tree.String(spec, "pausedUntil"); until != "" && h.extraMachines == 0 {
		end, _ := time.Parse(time.RFC3339, until)
		d.paused = until == "true" || end.After(h.now)
	}
	return d
}

var poolsOf = map[string][]string{"a": {"a-web", sparePool}, "b": {"b-web", "b-db"}, spareCluster: {"c-web"}}

func (h *hyperShift) reconcilePools(c *cluster) (acted bool) {
	if c.reported == 0 {
		return false // There is no control plane yet.
	}
	for _, name := range poolsOf[c.name] {
		object := h.server.Content(nodePool, name)
		switch {
		case tree.Get(object, "metadata", "deletionTimestamp") != nil:
			acted = h.tearDown(c, name) || acted
		case object != nil:
			if c.pool(name) == nil {
				c.pools = append(c.pools, &pool{name: name})
				h.setPoolMetadata(name, "finalizers", []any{groupKey + "finalizer"})
			}
			acted = h.reconcilePool(c, c.pool(name), tree.Int(object, "metadata", "generation")) || acted
		}
	}
	return h.reconcileKarpenter(c) || acted
}

// reconcileKarpenter keeps a token for Karpenter's machines. It starts with one of them.
func (h *hyperShift) reconcileKarpenter(c *cluster) bool {
	if tree.Get(h.server.Content(hostedCluster, c.name), "spec", "autoNode") == nil {
		return false
	}
	if c.pool(karpenter) == nil {
		c.pools = append(c.pools, &pool{name: karpenter, demand: demand{replicas: 1}})
	}
	p, asked := c.pool(karpenter), h.demandOn(c, karpenter)
	if !asked.isValid {
		return false
	}
	acted := h.writeToken(c, p, asked.hash)
	p.target, p.completed = asked.target, asked.target
	return acted
}

func (h *hyperShift) setPoolMetadata(name, key string, value any) {
	if !h.isTrial {
		h.server.Patch(idOf(nodePool, name), operatorManager, tree.Map{"metadata": tree.Map{key: value}})
	}
}

// tearDown deletes a pool's machines, and lets the pool go once they have.
func (h *hyperShift) tearDown(c *cluster, name string) bool {
	p := c.pool(name)
	switch {
	case p == nil:
		return false
	case !p.deleting:
		p.deleting, p.paused, p.replicas = true, false, 0
		return true
	case len(p.machines) > 0:
		return false
	}
	c.pools = slices.DeleteFunc(c.pools, func(other *pool) bool { return other == p })
	h.setPoolMetadata(name, "finalizers", nil)
	return true
}

func (h *hyperShift) reconcilePool(c *cluster, p *pool, generation int64) (acted bool) {
	asked := h.demandOn(c, p.name)
	// The conditions are worked out first, so they show the end of a rollout one reconcile late.
	report := h.reportOn(c, p, asked, generation)
	switch {
	case !asked.isValid:
	case asked.paused:
		acted, p.paused = !p.paused, true
	default:
		acted = h.writeToken(c, p, asked.hash)
		if p.demand != asked {
			p.demand, acted = asked, true
			p.generation++
		} else if p.completed != p.target && p.hasReachedTarget() {
			p.completed, acted = p.target, true
			h.setPoolMetadata(p.name, "annotations", tree.Map{
				groupKey + "nodePoolCurrentConfigVersion":    p.hash,
				groupKey + "nodePoolCurrentConfig":           p.shownHash,
				groupKey + "nodePoolPlatformMachineTemplate": p.template,
			})
		}
	}
	if report == p.reported {
		return acted
	}
	p.reported = report
	if !h.isTrial {
		h.server.SetStatus(idOf(nodePool, p.name), report.status())
	}
	return true
}

// writeToken makes the token for a hash, and sets that of the last completed rollout to expire.
// A token gets the hashes of the sources once, and that of the configuration every time.
func (h *hyperShift) writeToken(c *cluster, p *pool, hash string) (acted bool) {
	if p.completed.hash != hash {
		acted = h.expire(c.token(tokenName(p.name, p.completed.hash)))
	}
	name := tokenName(p.name, hash)
	if c.token(name) == nil {
		_, pull := h.source(c.name, pullSecret)
		_, bundle := h.source(c.name, trustBundle)
		c.tokens = append(c.tokens, token{
			name: name, pool: p.name, serial: h.nextSerial(), pullSecretHash: pull.hash(), bundleHash: bundle.hash(),
		})
	}
	t, configuration := c.token(name), configurationHash(h.server.Content(hostedCluster, c.name))
	if t.configurationHash == configuration && t.expiresAt.IsZero() {
		return acted
	}
	t.configurationHash, t.expiresAt, t.version = configuration, time.Time{}, h.nextSerial()
	return true
}

func (p *pool) hasReachedTarget() bool {
	if p.inPlace {
		return p.updatedTo == p.hash
	}
	all := machineCounts{generation: p.generation, existing: p.replicas, updated: p.replicas, ready: p.replicas}
	return p.counted == all
}

// poolReport is all that a pool's status tells.
type poolReport struct {
	generation                       int64
	updatingConfig, updatingTemplate bool
	paused, isValid, allReady        bool
	hasComeUp                        bool
	ready                            int
	// payload is the status of ValidGeneratedPayload, which has been so since payloadSince.
	payload      string
	payloadSince time.Time
}

func (h *hyperShift) reportOn(c *cluster, p *pool, asked demand, generation int64) poolReport {
	r := poolReport{
		generation: generation, paused: asked.paused, isValid: asked.isValid, hasComeUp: p.completed.hash != "",
		updatingConfig:   asked.isValid && asked.shownHash != p.completed.shownHash,
		updatingTemplate: asked.isValid && asked.template != p.completed.template,
		ready:            p.counted.ready, allReady: p.counted.ready == p.counted.existing,
		payload: "False", payloadSince: p.reported.payloadSince,
	}
	if t := c.token(tokenName(p.name, asked.hash)); t != nil {
		r.payload = map[string]string{built: "True", "": "Unknown", notBuilt: ""}[t.reason]
	}
	if r.payload != p.reported.payload || r.payloadSince.IsZero() {
		r.payloadSince = h.now
	}
	return r
}

func (r poolReport) status() tree.Map {
	payload := condition("ValidGeneratedPayload", true, r.generation)
	payload["status"], payload["lastTransitionTime"] = r.payload, timestamp(r.payloadSince)
	status := tree.Map{"replicas": int64(r.ready), "conditions": []any{
		condition("UpdatingConfig", r.updatingConfig, r.generation),
		condition("UpdatingPlatformMachineTemplate", r.updatingTemplate, r.generation),
		condition("ReconciliationActive", !r.paused, r.generation),
		condition("AllMachinesReady", r.allReady, r.generation),
		condition("ValidMachineConfig", r.isValid, r.generation),
		payload,
	}}
	if r.hasComeUp {
		status["version"] = release
	}
	return status
}
