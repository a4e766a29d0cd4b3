package propagate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	// flushTimeout is how long a restart of ignition-server may take before gitsync calls it overdue.
	flushTimeout = 10 * time.Minute
	// tokenGrace is how long a token may be out of step or unbuildable, as any is for a moment after a change.
	tokenGrace = time.Minute

	wayBack = "look at the ignition-server pods, or revert the commit, which gets the earlier payload built again"
)

// restart is one step of a restart of ignition-server.
type restart struct {
	*step
	tokens []hypershift.Token
	// targets holds, by pool, the configuration hash that its new machines boot with.
	targets map[string]string
}

// restartIgnitionServer replaces the pods that may cache earlier content. A pod is ready before it has built any
// payload, so the next one goes only when its predecessor's successor has built them all.
func (s *step) restartIgnitionServer(ctx context.Context, tokens []hypershift.Token) (state.Stage, error) {
	r := &restart{step: s, tokens: tokens}
	if err := r.readTargets(ctx); err != nil {
		return state.Stage{}, err
	}
	if err := r.begin(ctx); err != nil {
		return state.Stage{}, err
	}
	s.delivery.Flush.Failure = ""
	if wait, err := r.repairTokens(ctx); wait != "" || err != nil {
		return r.waiting(wait), err
	}
	pods, err := s.runningPods(ctx, hypershift.IgnitionServerSelector)
	if err != nil {
		return state.Stage{}, err
	}
	if flush := s.delivery.Flush; !flush.Listed {
		// A pod that is one too many gets no successor, which the restart would wait for.
		if areBeingReplaced(pods) && s.now.Sub(flush.StartedAt) < flushTimeout {
			return r.waiting("waits for a restart of ignition-server that is under way"), nil
		}
		if len(pods) < flush.Fewest {
			return r.waiting("waits for the ignition-server pod that replaces the last one"), nil
		}
		flush.Listed, flush.Pods = true, nil
		for _, pod := range pods {
			flush.Pods = append(flush.Pods, string(pod.UID))
		}
	}
	if slices.ContainsFunc(pods, r.isOld) {
		wait, err := r.replaceNextPod(ctx, pods)
		return r.waiting(wait), err
	}
	s.noteOldPodsGone(r.tokens)
	if wait := r.payloadAwaited(nil); wait != "" {
		return r.waiting(wait), nil
	}
	return r.finish(), nil
}

func (r *restart) readTargets(ctx context.Context) error {
	r.targets = map[string]string{}
	for _, pool := range r.pools {
		owner, err := r.live.MachinesOwner(ctx, pool)
		if err != nil {
			return err
		}
		if owner != nil {
			r.targets[pool.ID.Name] = hypershift.ReadMachines(pool.Content, owner).TargetHash
		}
	}
	return nil
}

// isInUse reports whether new machines boot with a token. One that a revert has abandoned never gets an expiry.
func (r *restart) isInUse(token hypershift.Token) bool {
	if target := r.targets[token.Pool()]; target != "" {
		return token.Name == hypershift.TokenName(token.Pool(), target)
	}
	return token.Current()
}

// begin records the start of a flush, unless one for the present content is under way.
func (r *restart) begin(ctx context.Context) error {
	earlier := r.delivery.Flush
	if earlier != nil && earlier.Content == r.bootDigest() {
		return nil
	}
	flush := &state.Flush{Content: r.bootDigest(), Targets: r.targets, StartedAt: r.now}
	if earlier != nil {
		flush.Fewest = max(earlier.Fewest, min(len(earlier.Pods), 2))
	}
	for _, token := range r.tokens {
		// What an unfinished flush has made of a verdict says nothing about the token.
		wasBroken := earlier == nil || slices.Contains(earlier.Broken, token.Name)
		if verdict, built := token.Verdict(); verdict != "" && !built && wasBroken {
			flush.Broken = append(flush.Broken, token.Name)
		}
	}
	r.delivery.Flush = flush
	return r.save(ctx)
}

// repairTokens gives every token the hashes with which a new pod can build its payload. It says what it waits for.
func (r *restart) repairTokens(ctx context.Context) (wait string, err error) {
	serverConfig, err := r.copyOf(ctx, hypershift.ConfigMap, hypershift.ServerConfig)
	if err != nil {
		return "", err
	}
	err = r.patchTokens(ctx, func(token hypershift.Token) tree.Map {
		patch, configuration := token.WrongHashes(r.bootContent()), token.WrongConfigurationHash(serverConfig)
		if configuration != nil && r.operatorMaintains(token) && r.now.Sub(r.delivery.Flush.StartedAt) < tokenGrace {
			wait = "waits for " + token.Name + " and the control plane to agree on spec.configuration"
		} else {
			maps.Copy(patch, configuration)
		}
		if _, built := token.Verdict(); len(patch) > 0 && !built {
			maps.Copy(patch, token.WithoutVerdict()) // A failure with the wrong hashes says nothing of the right ones.
		}
		return patch
	})
	return wait, err
}

func (r *restart) operatorMaintains(token hypershift.Token) bool {
	return r.isInUse(token) && slices.ContainsFunc(r.pools, func(pool *fleet.Object) bool {
		isActive := !hypershift.IsPaused(pool.Content, r.now) && !hypershift.ReportsInvalid(pool.Content)
		return pool.ID.Name == token.Pool() && isActive
	})
}

// patchTokens merges into each token's data what patchFor returns, and reads the tokens again if that was anything.
func (r *restart) patchTokens(ctx context.Context, patchFor func(hypershift.Token) tree.Map) (err error) {
	patched := false
	for _, token := range r.tokens {
		if patch := patchFor(token); len(patch) > 0 {
			if err := r.live.PatchToken(ctx, r.namespace, token, patch); err != nil {
				return err
			}
			patched = true
		}
	}
	if patched {
		r.tokens, err = r.live.Tokens(ctx, r.namespace)
	}
	return err
}

func (r *restart) isOld(pod corev1.Pod) bool {
	return slices.Contains(r.delivery.Flush.Pods, string(pod.UID))
}

func isTerminating(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }

// areBeingReplaced reports whether one of a Deployment's pods is on its way out, or they are of different templates.
func areBeingReplaced(pods []corev1.Pod) bool {
	const template = appsv1.DefaultDeploymentUniqueLabelKey
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return isTerminating(pod) || pod.Labels[template] != pods[0].Labels[template]
	})
}

func isNotReady(pod corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// replaceNextPod deletes one of the old pods if another serves in its place, and says what the restart waits for.
func (r *restart) replaceNextPod(ctx context.Context, pods []corev1.Pod) (wait string, err error) {
	flush := r.delivery.Flush
	old := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !r.isOld(pod) })
	successors := slices.DeleteFunc(slices.Clone(pods), r.isOld)
	gone := len(flush.Pods) - len(old)
	wait = fmt.Sprintf("restarting ignition-server: %d of %d pods replaced", gone, len(flush.Pods))
	if slices.ContainsFunc(pods, isTerminating) {
		return wait, nil
	}

	chosen := slices.IndexFunc(old, func(pod corev1.Pod) bool { return string(pod.UID) == flush.Next })
	if chosen < 0 {
		// A surge pod of the Deployment's own rollout gets no successor, so after the timeout any one is enough.
		makeDo := r.now.Sub(flush.StartedAt) >= flushTimeout && len(successors) > 0
		if len(successors) < gone && !makeDo || slices.ContainsFunc(successors, isNotReady) {
			return wait, nil
		}
		// Verdicts are dropped only for a chosen pod, so before the first there is none to wait for.
		if flush.Next != "" {
			if awaited := r.payloadAwaited(flush.Broken); awaited != "" {
				return wait + "; " + awaited, nil
			}
		}
		// One that is not ready serves nobody, and the newest is the least likely to have payloads.
		slices.SortFunc(old, func(a, b corev1.Pod) int {
			return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
		})
		chosen = max(0, slices.IndexFunc(old, isNotReady))
		flush.Next = string(old[chosen].UID)
		if err := r.save(ctx); err != nil {
			return "", err
		}
	}
	if err := r.patchTokens(ctx, hypershift.Token.WithoutVerdict); err != nil {
		return "", err
	}
	r.log.InfoContext(ctx, "restarting ignition-server", "cluster", r.id.String(), "pod", old[chosen].Name)
	return wait, r.live.DeletePod(ctx, old[chosen])
}

// payloadAwaited names a token in use whose payload the newest pod has not built, or returns "".
// For the tokens in mayFail, a failed attempt is enough.
func (r *restart) payloadAwaited(mayFail []string) string {
	flush := r.delivery.Flush
	for _, token := range r.tokens {
		verdict, built := token.Verdict()
		switch {
		case built || !r.isInUse(token):
			continue
		case verdict == "":
			return "waits for ignition-server to build the payload of " + token.Name
		case slices.Contains(mayFail, token.Name):
			continue
		}
		failure := fmt.Sprintf("ignition-server cannot build the payload of %s (%.100s); %s", token.Name, verdict, wayBack)
		grace := min(tokenGrace, r.profile.Rollouts.ProgressTimeout.Duration)
		if r.now.Sub(flush.StartedAt) >= grace && !slices.Contains(flush.Broken, token.Name) {
			flush.Failure = failure
		}
		return failure
	}
	return ""
}

// waiting adds the remedy to a wait that has gone on for too long.
func (r *restart) waiting(wait string) state.Stage {
	if flush := r.delivery.Flush; flush.Failure == "" && r.now.Sub(flush.StartedAt) > flushTimeout {
		wait += fmt.Sprintf("; this has taken over %s, so %s", flushTimeout, wayBack)
	}
	return pending("%s", wait)
}

// noteOldPodsGone records that no machine which boots from now on can get earlier content.
func (s *step) noteOldPodsGone(tokens []hypershift.Token) {
	s.delivery.Flushed = s.bootDigest()
	// A Replace pool is judged by the age of its machines. Only an update in place needs the names.
	inPlace := slices.DeleteFunc(slices.Clone(s.pools), func(pool *fleet.Object) bool {
		return !hypershift.UpdatesInPlace(pool.Content)
	})
	old := completedTokens(inPlace)
	for _, token := range tokens {
		pool := s.live.content(fleet.NewID(hypershift.NodePool, s.id.Namespace, token.Pool()))
		if hypershift.UpdatesInPlace(pool) && !slices.Contains(old, token.Name) {
			old = append(old, token.Name)
		}
	}
	for rotation := range s.bootRotations {
		if rotation.PayloadAt.IsZero() {
			rotation.PayloadAt, rotation.OldTokens = s.Propagator.now(), old
		}
	}
}

func (r *restart) finish() state.Stage {
	stage := done
	for _, pool := range slices.Sorted(maps.Keys(r.delivery.Flush.Targets)) {
		target, exists := r.targets[pool]
		if exists && target != r.delivery.Flush.Targets[pool] && !r.record.Follows(pool) {
			stage.Message = "the pool " + pool + " began a rollout meanwhile; " +
				"if no commit asked for one, this HyperShift hashes content"
		}
	}
	r.delivery.FlushedAt, r.delivery.Flush = r.now, nil
	return stage
}
