package rotation

// This file is what the control plane keeps inside a hosted cluster.

const (
	hostedConfig     = "openshift-config/"
	hostedPullSecret = hostedConfig + "pull-secret"
	hostedBundle     = hostedConfig + "user-ca-bundle"
	syncerSecret     = "kube-system/original-pull-secret"
)

// copyIntoHostedCluster makes one copy. That of a proxy CA goes once the cluster names another.
func (h *hyperShift) copyIntoHostedCluster(c *cluster) bool {
	if c.proxyCA == "" {
		return false
	}
	if h.write(c.hosted, hostedPullSecret, c.copies[pullSecretCopy].contents) ||
		h.write(c.hosted, hostedBundle, c.copies[bundleCopy].contents) {
		return true
	}
	if c.hostedProxyCA != c.proxyCA {
		delete(c.hosted, hostedConfig+c.hostedProxyCA)
		c.hostedProxyCA = c.proxyCA
	}
	return h.write(c.hosted, hostedConfig+c.proxyCA, c.copies[c.proxyCA].contents)
}

// writeSyncerSecret fills the syncer's Secret. In a release that needs nudges, only a write of that Secret wakes it.
func (h *hyperShift) writeSyncerSecret(c *cluster) bool {
	isAsleep := h.needsNudge && !c.syncerIsAwake && c.hosted[syncerSecret].contents != 0
	c.syncerIsAwake = false
	return h.hasSyncer && !isAsleep && h.write(c.hosted, syncerSecret, c.copies[pullSecretCopy].contents)
}

func (h *hyperShift) isSynced(p *pool) bool { return h.hasSyncer && !p.inPlace && p.name != karpenter }

// syncNodes writes the syncer's pull secret over that of a Node, even if the Node's is newer.
func (h *hyperShift) syncNodes(c *cluster) bool {
	synced := c.hosted[syncerSecret].contents
	return synced != 0 && c.eachMachine(func(p *pool, m *machine) bool {
		if !h.isSynced(p) || !m.hasJoined() || m.holds&pullSecret.all() == synced {
			return false
		}
		m.holds = m.holds&^pullSecret.all() | synced
		return true
	})
}
