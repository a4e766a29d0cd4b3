package service

import (
	"context"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// askPeersEvery is how often the peers are asked, unless Git is polled more often than that.
const askPeersEvery = 30 * time.Second

// askPeers keeps the peers' answers current, and asks for a pass when one changes.
func (t *term) askPeers(ctx context.Context) {
	for len(t.Peers) > 0 && t.askPeersNow.wait(ctx, min(t.Interval, askPeersEvery)) {
		if snapshot := t.current(); snapshot != nil && t.peers.Refresh(ctx, snapshot) {
			t.askForPass()
		}
	}
}

// noticeHealth is told of every change in the cache, and asks for a pass when a cluster or pool falls ill or recovers.
// The stages depend on that, here and on other management clusters.
func (t *term) noticeHealth(id fleet.ID) {
	if !id.IsCluster() && !id.IsPool() {
		return
	}
	object := t.cluster.Objects.Get(id)
	if object == nil {
		t.ailing.Delete(id)
		return
	}
	var wasUnwell bool
	_, isUnwell := hypershift.Ailment(object.Content)
	if isUnwell {
		_, wasUnwell = t.ailing.Swap(id, true)
	} else {
		_, wasUnwell = t.ailing.LoadAndDelete(id)
	}
	// What is rolling is looked at often enough.
	if isUnwell != wasUnwell && !t.cluster.Records.Cluster(object.Cluster()).IsDisrupted() {
		t.askForPass()
	}
}
