package standin

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Model is HyperShift on one management cluster. It is not safe for concurrent use.
type Model struct {
	// Options may be replaced through Become.
	Options
	Server Server
	Now    time.Time
	Dice   rand.PCG
	// Clusters has an entry for each HostedCluster, and for each missing one that a NodePool names.
	Clusters []*Cluster
	Hooks

	// failing gives the condition that is amiss for a cluster or pool.
	failing map[string]string
	// serial counts the machines, pods and payloads that have been made.
	serial int

	// noticed is the version of Namespace that Clusters is up to date with.
	noticed int
	// specs holds what each pool's spec was last found to ask for.
	specs map[string]specReading
	// wakeAt and conflicted are notes of the present step: when waiting will end, and whether its last write failed.
	wakeAt     time.Time
	conflicted bool
}

// Hooks let a test steer and watch. Each may be nil, and Clone leaves them out.
type Hooks struct {
	// MayPass is asked when a cluster or pool is about to get past a stage, and can keep it there.
	MayPass func(name string, stage Stage) bool
	// Retargeted is told that a pool has a new Heading, before any machine has moved.
	Retargeted func(*Pool)
	// Booted is told that a machine has got a payload: at its first boot, or in an update in place.
	Booted func(*Pool, *Machine)
}

// Cluster is the truth about a control plane and its hosted cluster.
type Cluster struct {
	Name string
	// Namespace is that of the control plane.
	Namespace string
	Pools     []*Pool
	// HandedOn is the HostedCluster as the control plane was last told of it. It is nil until there is a control plane.
	HandedOn tree.Map
	Upgrade
	Etcd
	ControlPlane
	Hosted

	// seen is the HostedCluster as the operator last read it, and copiedFor as it was when its sources were last copied.
	seen, copiedFor tree.Map
	reported        clusterReport
	tokens          map[string]tokenState
	// steps counts those that did something. idle has, by controller, what it last found nothing to do in.
	steps int
	idle  []idleness
}

// New returns a model that has yet to take a step.
func New(server Server, options Options, now time.Time) *Model {
	m := &Model{
		Options: options, Server: server, Now: now,
		failing: map[string]string{}, specs: map[string]specReading{}, noticed: -1,
	}
	m.Dice.Seed(options.Seed, 0)
	return m
}

// Clone returns a model in the same state, which works on another server. That should have the same objects.
func (m *Model) Clone(server Server) *Model {
	next := *m
	next.Server, next.Hooks, next.Clusters, next.noticed = server, Hooks{}, nil, -1
	next.failing, next.specs = maps.Clone(m.failing), maps.Clone(m.specs)
	for _, original := range m.Clusters {
		c := *original
		c.Pods, c.Copies, c.tokens = slices.Clone(c.Pods), maps.Clone(c.Copies), maps.Clone(c.tokens)
		c.Pools, c.idle = slices.Clone(c.Pools), nil
		for i, original := range c.Pools {
			p := *original
			p.Machines = slices.Clone(p.Machines)
			c.Pools[i] = &p
		}
		next.Clusters = append(next.Clusters, &c)
	}
	return &next
}

// Become changes the options, as an upgrade of the operator would.
func (m *Model) Become(options Options) {
	m.Options = options
	clear(m.specs)
	m.wake()
}

// Cluster returns the cluster of that name, or nil.
func (m *Model) Cluster(name string) *Cluster {
	for _, c := range m.Clusters {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Pool returns the cluster's pool of that name, or nil. The cluster may be nil.
func (c *Cluster) Pool(name string) *Pool {
	for i := 0; c != nil && i < len(c.Pools); i++ {
		if c.Pools[i].Name == name {
			return c.Pools[i]
		}
	}
	return nil
}

// Notice brings Clusters and their Pools up to date with the objects that exist.
func (m *Model) Notice() {
	version := m.Server.Version(m.Namespace)
	if version == m.noticed {
		return
	}
	m.noticed = version
	for _, object := range m.Server.List(hostedCluster, m.Namespace) {
		m.noticeCluster(nameOf(object)).noticeKarpenter(object)
	}
	for _, object := range m.Server.List(nodePool, m.Namespace) {
		if c := m.noticeCluster(tree.String(object, "spec", "clusterName")); c.Pool(nameOf(object)) == nil {
			c.Pools = append(c.Pools, m.newPool(c, object))
		}
	}
	m.Clusters = slices.DeleteFunc(m.Clusters, func(c *Cluster) bool {
		c.Pools = slices.DeleteFunc(c.Pools, func(p *Pool) bool { return p.Name != Karpenter && m.nodePool(p) == nil })
		return len(c.Pools) == 0 && m.hostedCluster(c) == nil
	})
}

func (m *Model) noticeCluster(name string) *Cluster {
	c := m.Cluster(name)
	if c == nil {
		c = m.newCluster(name)
		m.Clusters = append(m.Clusters, c)
	}
	return c
}

func (m *Model) newCluster(name string) *Cluster {
	return &Cluster{
		Name: name, Namespace: m.Namespace + "-" + name,
		Hosted: Hosted{Copies: map[string]HostedCopy{}}, tokens: map[string]tokenState{},
	}
}

func (m *Model) hostedCluster(c *Cluster) tree.Map {
	return m.Server.Get(hostedCluster, m.Namespace, c.Name)
}

func (m *Model) nodePool(p *Pool) tree.Map { return m.Server.Get(nodePool, m.Namespace, p.Name) }

// Serial returns the number of the last thing that was made. It orders machines and pods.
func (m *Model) Serial() int { return m.serial }

func (m *Model) nextSerial() int {
	m.serial++
	return m.serial
}

// Roll returns a number below sides, by the model's dice.
func (m *Model) Roll(sides int) int { return int(m.Dice.Uint64() % uint64(max(1, sides))) }
