package propagate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func (s *step) bootContent() hypershift.BootContent {
	return hypershift.BootContentOf(s.cluster, s.source)
}

func (s *step) bootDigest() string { return s.key.BootDigest(s.bootContent()) }

func (s *step) payloadFails() bool {
	return slices.ContainsFunc(s.pools, func(pool *fleet.Object) bool { return hypershift.PayloadFails(pool.Content) })
}

// outdatePayload notes that any pod which runs now may cache other content, even one that a flush has just made.
func (s *step) outdatePayload() {
	s.delivery.Flushed = state.Outdated
	if s.delivery.Flush != nil {
		s.delivery.Flush.Content = state.Outdated
	}
}

// flushIsOwed reports whether the boot content has changed, and ignition-server has not been seen to serve that.
func (s *step) flushIsOwed() bool {
	contentChanged := s.delivery.Flushed != "" && s.delivery.Flushed != s.bootDigest()
	return contentChanged || s.delivery.Flush != nil || slices.ContainsFunc(s.delivery.Rotations, awaitsBootPayload)
}

// bootPayloadInDoubt reports whether there is any reason to look at the tokens.
func (s *step) bootPayloadInDoubt() bool {
	return s.thorough || s.payloadFails() || s.flushIsOwed() || slices.ContainsFunc(s.delivery.Rotations, foundNoToken)
}

var noToken = unverified("there is no token Secret to verify; wait for the operator to make those of the pools")

func foundNoToken(rotation state.Rotation) bool { return rotation.BootPayload == noToken }

func awaitsBootPayload(rotation state.Rotation) bool {
	return rotation.BootPayload.State == state.Pending && hypershift.InBootPayload(rotation.Path)
}

// refreshBootPayload sees to it that a node which boots from now on gets the current pull secret and CAs.
func (s *step) refreshBootPayload(ctx context.Context, copiesCurrent bool) error {
	switch {
	case !s.bootContent().Complete:
	case s.delivery.Flushed == "":
		s.delivery.Flushed = s.bootDigest()
	case s.delivery.Flushed != s.bootDigest():
		s.delivery.Flushed = state.Outdated
	}
	s.delivery.Payload = state.Stage{}
	if !s.bootPayloadInDoubt() {
		return nil
	}
	wasOwed := s.flushIsOwed()
	stage, err := s.flush(ctx, copiesCurrent)
	stage = orPending(stage, err)
	if errors.Is(err, ErrTokenChanged) {
		err = nil
	}
	if !wasOwed && !s.flushIsOwed() {
		return err
	}
	if stage.State != state.Done && s.flushIsOwed() && hypershift.HasOperator(s.cluster) {
		s.delivery.Payload = stage
	}
	for rotation := range s.bootRotations {
		if rotation.BootPayload.State != state.Done {
			rotation.BootPayload = stage
		}
	}
	return err
}

// bootRotations yields the rotations of what a boot payload caches.
func (s *step) bootRotations(yield func(*state.Rotation) bool) {
	for i := range s.delivery.Rotations {
		if rotation := &s.delivery.Rotations[i]; hypershift.InBootPayload(rotation.Path) && !yield(rotation) {
			return
		}
	}
}

// flush empties ignition-server's cache, as far as that goes without waiting. Once all that a payload is built from has
// caught up, it corrects the hashes in the tokens, restarts the pods one by one, and verifies the new payloads.
func (s *step) flush(ctx context.Context, copiesCurrent bool) (state.Stage, error) {
	if !s.profile.InPlace.RefreshBootPayload {
		s.delivery.Flush = nil
		return notReachable("inPlace.refreshBootPayload is off, so new nodes get the old content or cannot boot; " +
			"turn it on"), nil
	}
	awaitsCopies := !s.bootContent().Complete || !copiesCurrent
	waitForCopies := pending("waits for the control-plane copies")
	// Rollouts need not wait for the copies if there is no token, which is worth a request only where some could.
	mayHoldRollouts := hypershift.HasOperator(s.cluster) && s.delivery.Flushed == state.Outdated
	if awaitsCopies && !mayHoldRollouts {
		return waitForCopies, nil
	}
	tokens, err := s.live.Tokens(ctx, s.namespace)
	if err != nil {
		return state.Stage{}, err
	}
	if boot := s.bootContent(); len(tokens) == 0 && boot.Complete && boot.Bundle+boot.ProxyCA != "" {
		// The next token would get its payload from whatever CAs the control plane still has.
		if wait, err := s.bundlesAwaited(ctx); wait != "" || err != nil {
			return pending("%s", wait), err
		}
	}
	if len(tokens) == 0 {
		s.delivery.Flushed, s.delivery.Flush = s.bootDigest(), nil
	}
	switch {
	case awaitsCopies:
		return waitForCopies, nil
	case len(tokens) == 0:
		return s.withoutTokens(ctx)
	}
	for _, token := range tokens {
		if !hypershift.KnownTokenLayout(token.Data) {
			s.delivery.Flush = nil
			return unverified("the token Secret " + token.Name + " has a layout that gitsync does not know, so all are " +
				"left alone; restart ignition-server yourself, and turn inPlace.refreshBootPayload off to let pools roll"), nil
		}
	}
	if s.delivery.Flush == nil {
		s.openRotationsForStaleHashes(tokens)
	}
	if slices.ContainsFunc(s.delivery.Rotations, foundNoToken) && s.delivery.Flush == nil {
		s.outdatePayload() // Nothing tells what the tokens that have come since were built from.
	}
	if !s.flushIsOwed() {
		return done, nil
	}
	if s.delivery.Flush == nil || s.delivery.Flush.Content != s.bootDigest() {
		s.outdatePayload()
		if wait, err := s.reasonToWait(ctx); wait != "" || err != nil {
			return pending("%s", wait), err
		}
	}
	return s.restartIgnitionServer(ctx, tokens)
}

// withoutTokens judges a cluster for which ignition-server has nothing to cache.
func (s *step) withoutTokens(ctx context.Context) (state.Stage, error) {
	if len(s.pools) > 0 {
		return noToken, nil
	}
	if wait, err := s.bundlesAwaited(ctx); wait != "" || err != nil {
		return pending("%s", wait), err
	}
	s.noteOldPodsGone(nil)
	return done, nil
}

// openRotationsForStaleHashes opens a rotation for each source whose hash is stale though it was not seen to change,
// so that the status shows the repair.
func (s *step) openRotationsForStaleHashes(tokens []hypershift.Token) {
	for _, key := range slices.Sorted(maps.Keys(hypershift.HashedSources)) {
		isStale := slices.ContainsFunc(tokens, func(token hypershift.Token) bool {
			return token.Current() && token.WrongHashes(s.bootContent())[key] != nil
		})
		if !isStale {
			continue
		}
		s.outdatePayload()
		path := hypershift.HashedSources[key]
		i := slices.IndexFunc(s.references, func(reference hypershift.Reference) bool { return reference.Path == path })
		if rotation := s.delivery.RotationAt(path); i >= 0 && (rotation == nil || !rotation.PayloadAt.IsZero()) {
			s.openRotation(s.references[i]).Copy = done
		}
	}
}

// bundlesAwaited says which of the ConfigMaps that the control plane makes from the CAs is behind, or returns "".
// Until none is, ignition-server would build a payload with the old CAs and call it a success.
func (s *step) bundlesAwaited(ctx context.Context) (string, error) {
	boot := s.bootContent()
	wanted := boot.Bundle + "\n" + boot.ProxyCA
	for _, name := range slices.Sorted(maps.Keys(hypershift.BundleCopies)) {
		copied, err := s.copyOf(ctx, hypershift.ConfigMap, name)
		if err != nil {
			return "", err
		}
		bundle, present := hypershift.BundleIn(name, copied)
		if !present || content.Contains(bundle, wanted) && content.Contains(wanted, bundle) {
			continue
		}
		if boot.Bundle != "" && boot.ProxyCA != "" && !strings.HasSuffix(boot.Bundle, "\n") {
			return "the trust bundle has no final newline, so joining the proxy CA to it spoils both; add one", nil
		}
		return fmt.Sprintf("waits for the ConfigMap %s/%s to hold the new certificates", s.namespace, name), nil
	}
	return "", nil
}

// reasonToWait says why a flush must not start yet, or returns "".
func (s *step) reasonToWait(ctx context.Context) (string, error) {
	// If no node can boot anyway, waiting for an update only makes it worse.
	if wait, err := s.bundlesAwaited(ctx); wait != "" || err != nil || s.payloadFails() {
		return wait, err
	}
	for _, pool := range s.pools {
		if s.isUpdatingInPlace(pool) {
			return "waits for the update of " + pool.ID.Name + " to finish", nil
		}
	}
	return "", nil
}

// isUpdatingInPlace reports whether a pool is in an in-place update that can be expected to end.
// Its nodes take their payload from the token, so a restart would change that halfway through.
func (s *step) isUpdatingInPlace(pool *fleet.Object) bool {
	if !hypershift.UpdatesInPlace(pool.Content) || hypershift.IsPaused(pool.Content, s.now) {
		return false
	}
	if record := s.record.Pools[pool.ID.Name]; record != nil && record.Rollout != nil {
		return record.Rollout.Phase == state.Rolling && !record.Rollout.Stuck
	}
	// Nothing tells whether an update that gitsync did not start is stuck, so the wait for it is limited.
	waitedLongEnough := slices.ContainsFunc(s.delivery.Rotations, func(rotation state.Rotation) bool {
		return awaitsBootPayload(rotation) && s.now.Sub(rotation.StartedAt) > s.profile.Rollouts.ProgressTimeout.Duration
	})
	return hypershift.IsMoving(pool.Content, s.now) && !waitedLongEnough
}
