package rotation

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// hyperShift is the stand-in for the operator, the control planes, Cluster API and the hosted clusters.
// It reads gitsync's objects from the server, and keeps all else in plain values, so that it can be copied.
type hyperShift struct {
	server sim.MemoryServer
	traits
	now      time.Time
	dice     rand.PCG
	clusters []*cluster
	// serial counts the things that have been made, for their names and versions.
	serial int
	// stalled holds the controllers that take no step, as "controller" for all clusters or "controller/cluster".
	stalled map[string]bool

	// isTrial is set in a copy, which writes nothing to the server. In one with extra machines, no pause holds.
	isTrial       bool
	extraMachines int
	// booted, if set, is told when a machine gets a payload: at its first boot, or in an update in place.
	booted func(*pool, *machine)
}

// traits are what differs between releases and installations.
type traits struct {
	// hasSyncer: a DaemonSet writes the pull secret to the Nodes of Replace pools.
	hasSyncer bool
	// restartsPods: a control-plane pod is replaced when something that it mounts changes.
	restartsPods bool
	// needsNudge: the operator does not watch sources, and copies them only when the HostedCluster changes.
	needsNudge bool
	// reportsEncryption: the control plane tracks its etcd key, and encrypts all data anew when that changes.
	reportsEncryption bool
}

// cluster is one control-plane namespace and its hosted cluster.
type cluster struct {
	name string
	controlPlane
	etcd
	tokens []token
	pods   []pod
	pools  []*pool

	// hosted holds the hosted cluster's own copies, by namespace/name. hostedProxyCA is the name in use.
	hosted                     map[string]stored
	hostedProxyCA              string
	unreachable, syncerIsAwake bool
}

// stored is the data of a Secret or ConfigMap.
type stored struct {
	contents
	at time.Time
}

// reconciler takes one small step for a cluster, and reports whether there was anything to do.
type reconciler struct {
	name string
	step func(*hyperShift, *cluster) bool
}

var controllers = []reconciler{
	{"copies", (*hyperShift).copySources},
	{"managed-bundle", (*hyperShift).joinBundles},
	{"server-config", (*hyperShift).writeServerConfig},
	{"deployments", (*hyperShift).replacePods},
	{"kubelet", (*hyperShift).startAndStopPods},
	{"ignition", (*hyperShift).buildPayloads},
	{"pools", (*hyperShift).reconcilePools},
	{"janitor", (*hyperShift).retireTokens},
	{"cluster-api", (*hyperShift).makeMachines},
	{"boot", (*hyperShift).bootMachines},
	{"join", (*hyperShift).joinMachines},
	{"drain", (*hyperShift).drainMachines},
	{"upgrader", (*hyperShift).updateInPlace},
	{"hosted-copies", func(h *hyperShift, c *cluster) bool { return h.copyIntoHostedCluster(c) || h.reencrypt(c) }},
	{"syncer-secret", (*hyperShift).writeSyncerSecret},
	{"syncer", (*hyperShift).syncNodes},
	{"external-secrets", (*hyperShift).fetchSecrets},
}

// stepTime is under a second, so that things happen which a timestamp cannot put in order.
const stepTime = 300 * time.Millisecond

func (h *hyperShift) roll(sides int) int { return int(h.dice.Uint64() % uint64(sides)) }

func (h *hyperShift) nextSerial() int {
	h.serial++
	return h.serial
}

func (h *hyperShift) step(c *cluster, by reconciler) bool {
	isStalled := len(h.stalled) > 0 && (h.stalled[by.name] || h.stalled[by.name+"/"+c.name])
	if isStalled || !by.step(h, c) {
		return false
	}
	h.now = h.now.Add(stepTime)
	return true
}

// stepAtRandom gives a turn to that many controllers, chosen by the dice.
func (h *hyperShift) stepAtRandom(turns int) {
	h.noticeClusters()
	for i := 0; i < turns && len(h.clusters) > 0; i++ {
		h.step(h.clusters[h.roll(len(h.clusters))], controllers[h.roll(len(controllers))])
	}
}

// settle runs the controllers until none has anything to do, and reports whether any had.
func (h *hyperShift) settle() bool {
	h.noticeClusters()
	for round := range 500 {
		isBusy := false
		h.now = h.now.Add(time.Second)
		for _, c := range h.clusters {
			for _, by := range controllers {
				isBusy = h.step(c, by) || isBusy
			}
		}
		if !isBusy {
			return round > 0
		}
	}
	panic("the model of HyperShift does not come to rest")
}

func (h *hyperShift) noticeClusters() {
	for _, name := range []string{"a", "b", spareCluster} {
		if h.cluster(name) == nil && h.server.Content(hostedCluster, name) != nil {
			c := &cluster{name: name, hosted: map[string]stored{}}
			c.copies = map[string]stored{}
			h.clusters = append(h.clusters, c)
		}
	}
}

func (h *hyperShift) cluster(name string) *cluster {
	for _, c := range h.clusters {
		if c.name == name {
			return c
		}
	}
	return nil
}

// source returns the name and value of the source that a live HostedCluster names. A missing one has no value.
func (h *hyperShift) source(cluster string, of credential) (string, contents) {
	name := tree.String(h.server.Content(hostedCluster, cluster), references[of]...)
	return name, of.valueIn(h.server.Content(of.kind(), name))
}

// sources returns the values of all three.
func (h *hyperShift) sources(cluster string) (all contents) {
	for of := range credentialCount {
		_, value := h.source(cluster, of)
		all |= value
	}
	return all
}

// write stores a value, and reports whether that changed anything.
func (h *hyperShift) write(in map[string]stored, name string, value contents) bool {
	if value == 0 || in[name].contents == value {
		return false
	}
	in[name] = stored{value, h.now}
	return true
}

func (h *hyperShift) clone() *hyperShift {
	next := *h
	next.stalled, next.booted, next.clusters = map[string]bool{}, nil, nil
	for _, original := range h.clusters {
		c := *original
		c.copies, c.hosted = maps.Clone(c.copies), maps.Clone(c.hosted)
		c.tokens, c.pods, c.pools = slices.Clone(c.tokens), slices.Clone(c.pods), slices.Clone(c.pools)
		for i, original := range c.pools {
			p := *original
			p.machines = slices.Clone(p.machines)
			c.pools[i] = &p
		}
		next.clusters = append(next.clusters, &c)
	}
	return &next
}

// trial returns a copy in which to try what would happen if gitsync did nothing more, and nothing were stalled.
func (h *hyperShift) trial() *hyperShift {
	next := h.clone()
	next.isTrial = true
	return next
}

func condition(name string, holds bool, generation int64) tree.Map {
	status := map[bool]string{true: "True", false: "False"}[holds]
	return tree.Map{"type": name, "status": status, "reason": "AsExpected", "observedGeneration": generation}
}

func timestamp(at time.Time) string { return at.Format(time.RFC3339) }
