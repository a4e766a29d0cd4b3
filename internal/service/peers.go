package service

import (
	"context"
	"time"
)

// askPeersEvery is how often the peers are asked, unless Git is polled more often than that.
const askPeersEvery = 30 * time.Second

// askPeers keeps the peers' answers current, and asks for a pass when one changes.
func (t *term) askPeers(ctx context.Context) {
	for len(t.Peers) > 0 && t.askPeersNow.wait(ctx, min(t.Interval, askPeersEvery)) {
		if snapshot := t.current(); snapshot != nil && t.peers.Refresh(ctx, snapshot) {
			t.controller.Reconsider()
		}
	}
}
