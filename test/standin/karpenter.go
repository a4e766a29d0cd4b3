package standin

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Karpenter names the Pool of a cluster's Nodes that have a token, and neither a NodePool nor a Machine.
const Karpenter = "karpenter"

// noticeKarpenter gives a cluster that asks for Karpenter one Node of it.
func (c *Cluster) noticeKarpenter(cluster tree.Map) {
	if tree.Get(cluster, "spec", "autoNode") != nil && c.Pool(Karpenter) == nil {
		c.Pools = append(c.Pools, &Pool{Name: Karpenter, Wanted: 1})
	}
}

// reconcileKarpenter keeps a token for Karpenter's machines.
func (m *Model) reconcileKarpenter(c *Cluster, p *Pool) bool {
	wanted, missing := m.targetOf(c, p)
	if missing != "" {
		return false
	}
	r := reconcile{wanted: wanted, completed: p.Asked.Payload, configuration: m.specs[p.key(c)].configuration}
	isNews := p.Asked != wanted
	p.Asked, p.Target = wanted, wanted
	return m.writeToken(c, p, &r) || isNews
}

// runKarpenter makes or dismisses one machine. It lets a Node stay whose configuration has drifted.
func (m *Model) runKarpenter(p *Pool) bool {
	living := p.countMachines(func(machine *Machine) bool { return !machine.Leaving })
	isUnwanted := func(machine *Machine) bool {
		return living > p.Wanted || m.IsAbandoned(p, machine) || !machine.HasJoined() && !p.isNew(machine)
	}
	switch {
	case p.dismissOne(isUnwanted):
	case living < p.Wanted && p.Target.Payload != "":
		m.addMachine(p)
	default:
		return false
	}
	return true
}

// IsAbandoned reports whether Karpenter has given up on a machine, as it does after a quarter of an hour.
func (m *Model) IsAbandoned(p *Pool, machine *Machine) bool {
	return p.Name == Karpenter && !machine.HasJoined() && m.hasPassed(machine.CreatedAt.Add(15*time.Minute))
}
