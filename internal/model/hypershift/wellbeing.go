package hypershift

import (
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Health is how a hosted cluster and its pools are, in one word. The values appear in status.
type Health string

// The kinds of health.
const (
	Degraded      Health = "degraded"
	UnknownHealth Health = "unknown"
	Progressing   Health = "progressing"
	Healthy       Health = "healthy"
)

// Healths lists them from the worst to the best.
var Healths = []Health{Degraded, UnknownHealth, Progressing, Healthy}

// installationTime is how long a new cluster or pool may be unavailable before that counts as ill health.
const installationTime = time.Hour

// HealthOf returns the worst health among a live HostedCluster and its pools, with its cause.
// isRestarting is set while an edit restarts the control plane's components, which no status tells.
func HealthOf(cluster tree.Map, pools []tree.Map, isRestarting bool, now time.Time) (worst Health, cause string) {
	if cluster == nil {
		return UnknownHealth, "the HostedCluster does not exist"
	}
	hosted := HostedOf(cluster, pools...)
	worst, cause = hosted.healthOf(cluster, isRestarting, now)
	for _, pool := range pools {
		if health, why := hosted.healthOf(pool, false, now); slices.Index(Healths, health) < slices.Index(Healths, worst) {
			worst, cause = health, "pool "+nameOf(pool)+": "+why
		}
	}
	return worst, cause
}

func (h Hosted) healthOf(member tree.Map, isRestarting bool, now time.Time) (Health, string) {
	if IsBeingDeleted(member) {
		return Progressing, "it is being deleted"
	}
	motion, excuses := h.motionOf(member, isRestarting, now)
	if ailment, isUnwell := h.Ailment(member); isUnwell {
		if unexcused, isDegraded := h.Ailment(member, excuses...); isDegraded {
			return Degraded, unexcused.String()
		}
		return Progressing, motion + "; " + ailment.String()
	}
	switch doubt := WhyHealthIsUnknown(member); {
	case doubt != "":
		return UnknownHealth, doubt
	case motion != "":
		return Progressing, motion
	}
	return Healthy, ""
}

// motionOf says what a HostedCluster or pool is in the middle of, and which symptoms that brings with it.
func (h Hosted) motionOf(member tree.Map, isRestarting bool, now time.Time) (motion string, symptoms []string) {
	created, _ := time.Parse(time.RFC3339, tree.String(member, "metadata", "creationTimestamp"))
	isNew := now.Sub(created) < installationTime
	if tree.String(member, "kind") == HostedCluster {
		switch completed, _ := h.Completed(); {
		case completed == nil && isNew:
			return "it is being installed", []string{"Available", "Degraded", "ClusterVersionSucceeding", "ClusterVersionFailing"}
		case h.IsBetweenReleases():
			return "it is upgrading", []string{"Degraded"}
		case isRestarting:
			return "it is restarting", []string{"Degraded"}
		}
		return "", nil
	}
	least, _ := Size(member)
	switch nodes, _ := RunningNodes(member); {
	case IsShrinking(member) && !IsUpdating(member):
		return fmt.Sprintf("it is shrinking, and has %d nodes", nodes), nil
	case !needsNodes(member):
	case NeverCameUp(member) && isNew:
		return "it is getting its first nodes", []string{"Ready", "AllNodesHealthy"}
	case IsUpdating(member) && IsPaused(member, now):
		return "the update of its nodes is paused", []string{"Ready"}
	case IsUpdating(member):
		return "its nodes are being updated", []string{"Ready", "AllNodesHealthy"} // Each node is down for a while.
	case nodes < least:
		return fmt.Sprintf("it has %d of %d nodes", nodes, least), nil
	}
	return "", nil
}
