package standin

import "time"

// This file is what the control plane keeps inside a hosted cluster. It needs Options.AllHolders.

const (
	hostedConfig = "openshift-config/"
	// SyncerSecret is what the pull secret syncer gives to the Nodes, and SyncerDaemonSet the syncer.
	SyncerSecret    = "kube-system/original-pull-secret"
	SyncerDaemonSet = "kube-system/global-pull-secret-syncer"
)

// Hosted is the truth about a hosted cluster.
type Hosted struct {
	// Copies holds its own Secrets and ConfigMaps, by namespace/name.
	Copies map[string]HostedCopy

	hostedProxyCA string
	syncerIsAwake bool
}

// HostedCopy is the data of a Secret or ConfigMap.
type HostedCopy struct {
	Content
	WrittenAt time.Time
}

// copyInto stores the content of a control-plane copy in the hosted cluster, and reports whether that was news.
func (m *Model) copyInto(c *Cluster, name, from string) bool {
	content := m.Copy(c, from)
	if content == (Content{}) || c.Copies[name].Content == content {
		return false
	}
	c.Copies[name] = HostedCopy{content, m.Now}
	return true
}

// copyIntoHostedCluster makes one copy. That of a proxy CA goes once the cluster names another.
func (m *Model) copyIntoHostedCluster(c *Cluster) bool {
	if c.HandedOn == nil || !m.AllHolders {
		return false
	}
	if m.copyInto(c, hostedConfig+PullSecretCopy, PullSecretCopy) || m.copyInto(c, hostedConfig+BundleCopy, BundleCopy) {
		return true
	}
	if c.hostedProxyCA != c.ProxyCA() {
		delete(c.Copies, hostedConfig+c.hostedProxyCA)
		c.hostedProxyCA = c.ProxyCA()
	}
	return m.copyInto(c, hostedConfig+c.hostedProxyCA, c.hostedProxyCA)
}

// writeSyncerSecret fills the syncer's Secret. In a release that needs nudges, only a write of that Secret wakes it.
func (m *Model) writeSyncerSecret(c *Cluster) bool {
	_, exists := c.Copies[SyncerSecret]
	isAsleep := m.needsNudge() && !c.syncerIsAwake && exists
	c.syncerIsAwake = false
	return m.Syncer && !isAsleep && m.copyInto(c, SyncerSecret, PullSecretCopy)
}

// Touch tells the model of a write to an object in a hosted cluster that has changed no data.
func (m *Model) Touch(c *Cluster, name string) {
	c.syncerIsAwake = c.syncerIsAwake || name == SyncerSecret
	m.wake()
}

func (m *Model) isSynced(p *Pool) bool { return m.Syncer && !p.InPlace && p.Name != Karpenter }

// syncNode writes the syncer's pull secret over that of one Node, even if the Node's is newer.
func (m *Model) syncNode(c *Cluster, p *Pool) bool {
	synced := c.Copies[SyncerSecret].PullSecret
	for i := 0; synced != "" && m.isSynced(p) && i < len(p.Machines); i++ {
		if machine := &p.Machines[i]; machine.HasJoined() && machine.Holds.PullSecret != synced {
			machine.Holds.PullSecret = synced
			return true
		}
	}
	return false
}

// NodeMetadata returns the labels and annotations of a machine's Node.
func (m *Model) NodeMetadata(p *Pool, machine *Machine) (labels, annotations map[string]string) {
	labels = map[string]string{PoolKey: p.Name}
	if p.Name == Karpenter {
		labels = map[string]string{"karpenter.sh/nodepool": "default"}
	} else if m.isSynced(p) {
		labels[prefix+"nodepool-globalps-enabled"] = "true"
	}
	return labels, map[string]string{"machineconfiguration.openshift.io/currentConfig": machine.UpdatedTo}
}
