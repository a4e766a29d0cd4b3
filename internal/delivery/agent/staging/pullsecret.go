package staging

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// hasPullSecret reports whether a node's file holds the payload's pull secret.
func (r *rollout) hasPullSecret(n member) bool {
	return r.withPullSecret.HasAny(n.report.PullSecretOf, n.report.PullSecretWritten)
}

// usesPullSecret reports whether a node's kubelet has the payload's pull secret, and no earlier one.
func (r *rollout) usesPullSecret(n member) bool {
	// The report of a node that has been told to hold another pull secret may be out of date.
	if !r.withPullSecret.HasAll(n.report.PullSecretOf, n.assignment.Target) {
		return false
	}
	return n.report.ChecksKubelet || r.now.Sub(r.pullSecretSeen(n)) >= protocol.KubeletCache
}

// pullSecretSeen returns since when an older agent has reported the pull secret, or else zero.
// Such an agent reports as soon as the file is right, so gitsync waits out kubelet's cache for it.
func (r *rollout) pullSecretSeen(n member) time.Time {
	switch {
	case n.report.ChecksKubelet || !r.hasPullSecret(n):
		return time.Time{}
	case n.assignment.PullSecretSeen.IsZero():
		return r.now
	}
	return n.assignment.PullSecretSeen
}
