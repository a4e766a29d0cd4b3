package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// poll keeps the snapshot at the newest revision. Commits that arrive between two polls are never seen singly.
func (t *term) poll(ctx context.Context) {
	for failures := 0; ; {
		began, previous := time.Now(), t.current()
		finish := t.begin(polling)
		commit, snapshot, err := t.read(ctx, previous)
		finish()
		if ctx.Err() != nil {
			return
		}
		failures++
		if err == nil || commit != "" {
			failures = 0 // A bad commit is no reason to be slow in noticing its fix.
		}
		if err != nil {
			t.metrics.gitFailures.Inc()
			snapshot = t.lastGood(ctx, previous)
		}
		changed := snapshot != previous
		t.update(func() {
			if !t.polled || !sameError(err, t.sourceErr) {
				changed = true
				if err != nil {
					t.Log.Error("the newest revision cannot be read, so the last good one stays", "error", err)
				}
			}
			if snapshot != previous {
				t.snapshot, t.noticedAt = snapshot, began
			}
			t.polled, t.sourceErr, t.unreadable = true, err, ""
			if err != nil {
				t.unreadable = commit
			}
		})
		if changed {
			t.controller.Hurry()
			t.previewNow.raise()
			t.askPeersNow.raise()
		}
		delay := backoff(t.Interval, failures, min(8*t.Interval, 5*time.Minute))
		if !t.pollNow.wait(ctx, wait.Jitter(delay, 0.1)) {
			return
		}
	}
}

func sameError(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}

// read returns the newest revision's snapshot, which is previous if nothing has changed.
func (t *term) read(
	ctx context.Context, previous *fleet.Snapshot,
) (commit string, snapshot *fleet.Snapshot, err error) {
	commit, err = t.Repository.Resolve(ctx, t.Ref)
	switch {
	case errors.Is(err, source.ErrNoCommits) && t.Ref == "" && t.Repository.IsPlainDirectory():
		snapshot, err = t.Repository.WorkingTree(ctx)
	case err != nil:
	case previous != nil && previous.Revision == commit && !worthRereading(previous):
		snapshot = previous
	default:
		snapshot, err = t.Repository.Snapshot(ctx, commit)
	}
	if err == nil {
		// Not even the deliveries may go by a profile that is meant for another cluster.
		err = t.cluster.CheckIdentity(ctx, snapshot.Profile.ManagementCluster)
	}
	return commit, snapshot, err
}

// worthRereading reports whether a snapshot lacks something that a server may have back by now: CRDs, or a KMS key.
func worthRereading(snapshot *fleet.Snapshot) bool {
	for _, problem := range snapshot.Problems {
		if problem.Code == code.CRDSourceInvalid || problem.Code == code.SecretEncrypted {
			return true
		}
	}
	for _, object := range snapshot.Objects {
		if object.Encrypted {
			return true
		}
	}
	return false
}

// lastGood returns the snapshot to go on with. After a restart that is the last applied commit, if the cache has it.
func (t *term) lastGood(ctx context.Context, previous *fleet.Snapshot) *fleet.Snapshot {
	// Going back from a commit that is half written would roll pools back, and restore rotated credentials.
	record := t.cluster.Records.Instance()
	commit := cmp.Or(record.Begun, record.Commit)
	if previous != nil || commit == "" {
		return previous
	}
	snapshot, err := t.Repository.Snapshot(ctx, commit)
	if err != nil {
		t.Log.Debug("the last applied commit is not at hand", "commit", commit, "error", err)
		return nil
	}
	t.Log.Info("going on with the last applied commit", "commit", commit)
	return snapshot
}
