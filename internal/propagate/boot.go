package propagate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// flushTimeout is how long a restart of ignition-server may take before gitsync calls it overdue.
const flushTimeout = 10 * time.Minute

// bootContent is what ignition-server puts into a payload and does not notice changing.
type bootContent struct {
	pullSecret, bundle, proxyCA string
	// complete is false while one of the sources is missing.
	complete bool
}

func (s *step) bootContent() bootContent {
	pullSecret, hasSecret := s.value(hypershift.PullSecretPath, hypershift.Secret, hypershift.PullSecretKey)
	bundle, hasBundle := s.value(hypershift.TrustBundlePath, hypershift.ConfigMap, hypershift.BundleKey)
	proxyCA, hasProxyCA := s.value(hypershift.ProxyCAPath, hypershift.ConfigMap, hypershift.BundleKey)
	return bootContent{pullSecret, bundle, proxyCA, hasSecret && hasBundle && hasProxyCA}
}

func (s *step) digest(boot bootContent) string {
	return s.key.Digest(boot.pullSecret, boot.bundle, boot.proxyCA)
}

func (boot bootContent) wrongHashes(token hypershift.Token) map[string][]byte {
	return token.WrongHashes(boot.pullSecret, boot.bundle)
}

func (s *step) payloadFails() bool {
	return slices.ContainsFunc(s.pools, func(pool *fleet.Object) bool { return hypershift.PayloadFails(pool.Content) })
}

// bootPayloadInDoubt reports whether there is any reason to look at the tokens.
func (s *step) bootPayloadInDoubt() bool {
	if s.thorough || s.delivery.Flush != nil || s.payloadFails() {
		return true
	}
	contentChanged := s.delivery.Flushed != "" && s.delivery.Flushed != s.digest(s.bootContent())
	return contentChanged || slices.ContainsFunc(s.delivery.Rotations, awaitsBootPayload)
}

func awaitsBootPayload(rotation state.Rotation) bool {
	return rotation.BootPayload.State == state.Pending
}

// refreshBootPayload sees to it that a node which boots from now on gets the current pull secret and CAs.
func (s *step) refreshBootPayload(ctx context.Context, copiesCurrent bool) error {
	boot := s.bootContent()
	if s.delivery.Flushed == "" && boot.complete {
		s.delivery.Flushed = s.digest(boot)
	}
	if !s.bootPayloadInDoubt() {
		return nil
	}
	stage, err := s.flush(ctx, boot, copiesCurrent)
	if err != nil {
		stage = pending("%v", err)
	}
	for i := range s.delivery.Rotations {
		rotation := &s.delivery.Rotations[i]
		switch {
		case rotation.Nodes.State == "" || rotation.BootPayload.State == state.Done:
		case hypershift.InBootPayload(rotation.Path):
			rotation.BootPayload = stage
		default:
			rotation.BootPayload = state.Stage{State: state.Done, Message: "it is not cached there"}
		}
	}
	return err
}

// flush empties ignition-server's cache, as far as that goes without waiting. Once the copies are current,
// it corrects the hashes in the tokens, restarts the pods one by one, and verifies the new payloads.
func (s *step) flush(ctx context.Context, boot bootContent, copiesCurrent bool) (state.Stage, error) {
	wanted := s.digest(boot)
	if !s.profile.InPlace.RefreshBootPayload {
		s.delivery.Flush = nil
		return notReachable("inPlace.refreshBootPayload is off, so new nodes get the old content or cannot boot"), nil
	}
	if !boot.complete || !copiesCurrent {
		return pending("waits for the control-plane copies"), nil
	}
	tokens, err := s.listTokens(ctx)
	if err != nil {
		return state.Stage{}, err
	}
	if len(tokens) == 0 {
		s.delivery.Flushed, s.delivery.Flush = wanted, nil
		return unverified("there is no token Secret to verify"), nil
	}
	// stale has the tokens that new machines boot with, and whose hashes are of other content.
	var stale []hypershift.Token
	for _, token := range tokens {
		if !hypershift.KnownTokenLayout(token.Data) {
			s.delivery.Flush = nil
			return unverified("the token Secret " + token.Name + " has a layout that gitsync does not know, " +
				"so all are left alone; see that a new node boots, or rename the source to roll"), nil
		}
		if token.Current() && len(boot.wrongHashes(token)) > 0 {
			stale = append(stale, token)
		}
	}

	if s.delivery.Flush == nil && len(stale) == 0 && !s.editedInPlace() {
		s.delivery.Flushed = wanted
		return done, nil
	}
	if s.delivery.Flush == nil || s.delivery.Flush.Content != wanted {
		wait, err := s.reasonToWait(ctx, boot)
		if wait != "" || err != nil {
			return pending("%s", wait), err
		}
		s.openRotationsFor(boot, stale)
		if err := s.beginFlush(ctx, wanted); err != nil {
			return state.Stage{}, err
		}
	}
	if !s.delivery.Flush.Listed || len(stale) > 0 {
		if err := s.patchTokens(ctx, boot, tokens); err != nil {
			return state.Stage{}, err
		}
		if err := s.recordPodsToRestart(ctx); err != nil {
			return state.Stage{}, err
		}
	}
	wait, err := s.restartNextPod(ctx)
	if wait != "" || err != nil {
		return s.overdue(wait), err
	}
	return s.verifyFlush(ctx)
}

// editedInPlace reports whether content changed that a cached payload may still have, even if the tokens' hashes match.
// A change that rolls the pools does not count: a rollout makes new tokens, whose payloads are built afresh.
func (s *step) editedInPlace() bool {
	return slices.ContainsFunc(s.delivery.Rotations, func(rotation state.Rotation) bool {
		open := rotation.BootPayload.State != state.Done
		return open && !rotation.ByRollout && hypershift.InBootPayload(rotation.Path)
	})
}

// beginFlush records the start of a flush for the content with this digest.
func (s *step) beginFlush(ctx context.Context, digest string) error {
	targets, err := s.targetHashes(ctx)
	if err != nil {
		return err
	}
	s.delivery.Flush = &state.Flush{Content: digest, Targets: targets, StartedAt: s.now}
	return s.save(ctx)
}

// recordPodsToRestart records the pods that run now, which may have cached a payload with the old content.
func (s *step) recordPodsToRestart(ctx context.Context) error {
	pods, err := s.ignitionPods(ctx)
	if err != nil {
		return err
	}
	flush := s.delivery.Flush
	flush.Listed, flush.Pods = true, nil
	for _, pod := range pods {
		flush.Pods = append(flush.Pods, string(pod.UID))
	}
	return s.save(ctx)
}

// openRotationsFor opens a rotation for each source whose hash is stale though it was not seen to change,
// so that the status shows the repair.
func (s *step) openRotationsFor(boot bootContent, stale []hypershift.Token) {
	for key, path := range hypershift.HashedSources {
		i := slices.IndexFunc(s.references, func(reference hypershift.Reference) bool { return reference.Path == path })
		rotation := s.rotation(path)
		alreadyOpen := rotation != nil && rotation.BootPayload.State != state.Done
		wrong := slices.ContainsFunc(stale, func(token hypershift.Token) bool {
			return boot.wrongHashes(token)[key] != nil
		})
		if i >= 0 && wrong && !alreadyOpen {
			s.openRotation(s.references[i]).Copy = done
		}
	}
}

// reasonToWait says why a flush must not start yet, or returns "".
func (s *step) reasonToWait(ctx context.Context, boot bootContent) (string, error) {
	// While the operator's bundles are old, ignition-server would build a payload with the old CA and call it a success.
	wanted := boot.bundle + "\n" + boot.proxyCA
	for _, name := range slices.Sorted(maps.Keys(hypershift.BundleCopies)) {
		copied, err := s.copyOf(ctx, hypershift.ConfigMap, name)
		if err != nil {
			return "", err
		}
		bundle, present := hypershift.BundleIn(name, copied)
		current := content.Contains(bundle, wanted) && content.Contains(wanted, bundle)
		if present && !current {
			return fmt.Sprintf("waits for the ConfigMap %s/%s to hold the new certificates", s.namespace, name), nil
		}
	}
	// A restart strands the machines that still boot with an expiring token.
	// But if none can boot anyway, waiting only makes it worse.
	if s.payloadFails() {
		return "", nil
	}
	for _, pool := range s.pools {
		if s.worthWaitingFor(pool) {
			return "waits for the rollout of " + pool.ID.Name + " to finish", nil
		}
	}
	return "", nil
}

// worthWaitingFor reports whether a pool is in a rollout that can be expected to end.
func (s *step) worthWaitingFor(pool *fleet.Object) bool {
	if record := s.record.Pools[pool.ID.Name]; record != nil && record.Rollout != nil {
		return !record.Rollout.Stuck
	}
	// Nothing tells whether a rollout that gitsync did not start is stuck, so the wait for it is limited.
	waitedLongEnough := slices.ContainsFunc(s.delivery.Rotations, func(rotation state.Rotation) bool {
		return awaitsBootPayload(rotation) && s.now.Sub(rotation.StartedAt) > s.profile.Rollouts.ProgressTimeout.Duration
	})
	return hypershift.IsMoving(pool.Content, s.now) && !waitedLongEnough
}

// overdue adds the remedy to a wait that has gone on for too long.
func (s *step) overdue(wait string) state.Stage {
	if s.now.Sub(s.delivery.Flush.StartedAt) > flushTimeout {
		wait += fmt.Sprintf("; this has taken over %s, so look at the ignition-server pods, or revert the change",
			flushTimeout)
	}
	return pending("%s", wait)
}

// verifyFlush ends the flush once ignition-server has built the payload of every current token.
func (s *step) verifyFlush(ctx context.Context) (state.Stage, error) {
	// The tokens are read again, since a verdict from before the last pod went says nothing.
	tokens, err := s.listTokens(ctx)
	if err != nil {
		return state.Stage{}, err
	}
	for _, token := range tokens {
		verdict, built := token.Verdict()
		if token.Current() && !built {
			verdict = cmp.Or(verdict, "no verdict yet")
			wait := fmt.Sprintf("waits for ignition-server to build the payload of %s (%s)", token.Name, verdict)
			return s.overdue(wait), nil
		}
	}
	targets, err := s.targetHashes(ctx)
	if err != nil {
		return state.Stage{}, err
	}
	stage := done
	for pool, target := range s.delivery.Flush.Targets {
		if now, exists := targets[pool]; exists && now != target {
			stage.Message = "the pool " + pool + " began a rollout meanwhile; " +
				"if no commit asked for one, this HyperShift hashes content"
		}
	}
	s.delivery.Flushed, s.delivery.FlushedAt, s.delivery.Flush = s.delivery.Flush.Content, s.now, nil
	return stage, nil
}

func (s *step) targetHashes(ctx context.Context) (map[string]string, error) {
	targets := map[string]string{}
	for _, pool := range s.pools {
		machines, err := s.live.MachinesOwner(ctx, pool)
		if err != nil {
			return nil, err
		}
		if machines != nil {
			targets[pool.ID.Name] = hypershift.ReadMachines(pool.Content, machines).TargetHash
		}
	}
	return targets, nil
}
