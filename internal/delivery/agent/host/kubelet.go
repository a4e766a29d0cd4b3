package host

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// queryTimeout is short, because a question that gets no answer is asked again at the next comparison.
const queryTimeout = 10 * time.Second

// PullSecret reports whether the node's file holds a payload's credentials, and whether kubelet has
// let go of any earlier ones. It has once its cache has run out, or if it started after the file changed.
func (h *Host) PullSecret(ctx context.Context, payload protocol.Payload) (written, inUse bool) {
	current, err := h.fs.read(pullSecretPath)
	if err != nil || !payload.AcceptsPullSecret(current) {
		return false, false
	}
	// Read second, so that a change in between makes the file look too new and never too old.
	changed, err := h.fs.changedAt(pullSecretPath)
	if err != nil {
		return true, false
	}
	return true, time.Since(changed) >= h.opts.KubeletCache || h.kubeletStartedAfter(ctx, changed)
}

// kubeletStartedAfter reports false if systemd does not say.
func (h *Host) kubeletStartedAfter(ctx context.Context, moment time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	// This is microseconds since boot. The other timestamps are printed in the local zone, to the second.
	output, err := h.opts.Run(ctx, systemctl,
		"show", "--value", "--property=ExecMainStartTimestampMonotonic", kubeletUnit)
	if err != nil {
		return false
	}
	started, err := strconv.ParseInt(string(output), 10, 64)
	if err != nil || started == 0 {
		return false
	}
	sinceMoment := time.Since(moment)
	var sinceBoot unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &sinceBoot) != nil {
		return false
	}
	running := time.Duration(sinceBoot.Nano()) - time.Duration(started)*time.Microsecond
	return running < sinceMoment
}
