package standin

import "time"

// Controller is one loop of HyperShift, of Cluster API or of Kubernetes.
type Controller struct {
	Name string
	// step takes one small step for a cluster, and reports whether there was anything to do.
	step func(*Model, *Cluster) bool
}

// Controllers lists them all, each after those whose work it builds on.
var Controllers = []Controller{
	{"copies", (*Model).reconcileCluster},
	{"etcd", (*Model).reencrypt},
	{"cluster-status", (*Model).reportOnCluster},
	{"core-configs", (*Model).writeCoreConfigs},
	{"managed-bundle", (*Model).joinBundles},
	{"server-config", (*Model).writeServerConfig},
	{"deployments", (*Model).replacePods},
	{"kubelet", (*Model).startAndStopPods},
	{"ignition", (*Model).buildPayloads},
	{"pools", eachPool((*Model).reconcilePool)},
	{"janitor", (*Model).retireTokens},
	{"cluster-api", eachPool((*Model).runClusterAPI)},
	{"boot", eachPool((*Model).bootMachine)},
	{"join", eachPool((*Model).joinMachine)},
	{"drain", eachPool((*Model).drainMachine)},
	{"upgrader", eachPool((*Model).updateInPlace)},
	{"hosted-copies", (*Model).copyIntoHostedCluster},
	{"syncer-secret", (*Model).writeSyncerSecret},
	{"syncer", eachPool((*Model).syncNode)},
}

func eachPool(step func(*Model, *Cluster, *Pool) bool) func(*Model, *Cluster) bool {
	return func(m *Model, c *Cluster) (acted bool) {
		for _, p := range c.Pools {
			acted = step(m, c, p) || acted
			acted = m.showMachines(c, p) || acted
		}
		return acted
	}
}

// idleness is a state of things in which a controller has nothing to do before wakeAt.
// It saves looking again, as the watches of a real controller do.
type idleness struct {
	sources, controlPlane, steps int
	wakeAt                       time.Time
}

var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Step gives Controllers[by] a turn for a cluster, and reports whether it did anything.
// Call Notice first, if a HostedCluster or NodePool may have come or gone.
func (m *Model) Step(c *Cluster, by int) bool {
	if c.idle == nil {
		c.idle = make([]idleness, len(Controllers))
	}
	found := idleness{m.Server.Version(m.Namespace), m.Server.Version(c.Namespace), c.steps, c.idle[by].wakeAt}
	if found == c.idle[by] && m.Now.Before(found.wakeAt) {
		return false
	}
	m.wakeAt, m.conflicted = never, false
	if Controllers[by].step(m, c) {
		c.steps++
		m.Now = m.Now.Add(m.StepTime)
		return true
	}
	found.wakeAt = m.wakeAt
	c.idle[by] = found
	return false
}

// hasPassed reports whether a time has come. If not, the controller that asks will look again by then.
func (m *Model) hasPassed(at time.Time) bool {
	if !m.Now.Before(at) {
		return true
	}
	if at.Before(m.wakeAt) {
		m.wakeAt = at
	}
	return false
}

// wake has every controller look again, after a change that no object shows.
func (m *Model) wake() {
	for _, c := range m.Clusters {
		c.steps++
	}
}

// Settle gives the controllers a turn each until none has anything to do, and reports whether any had.
// turn is Step, or something that wraps it.
func (m *Model) Settle(turn func(c *Cluster, by int) bool) bool {
	for round := range 1000 {
		m.Notice()
		m.Now = m.Now.Add(m.StartTime)
		isBusy := false
		for _, c := range m.Clusters {
			for by := range Controllers {
				isBusy = turn(c, by) || isBusy
			}
		}
		if !isBusy {
			return round > 0
		}
	}
	panic("the model of HyperShift does not come to rest")
}
