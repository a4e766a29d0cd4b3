package propagate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
)

func (s *step) listTokens(ctx context.Context) ([]hypershift.Token, error) {
	return s.live.Tokens(ctx, s.namespace)
}

// patchTokens sets the hashes in the tokens to those of the current content.
func (s *step) patchTokens(ctx context.Context, boot bootContent, tokens []hypershift.Token) error {
	for _, token := range tokens {
		data := token.Repair(boot.pullSecret, boot.bundle)
		if data == nil {
			continue
		}
		if err := s.live.PatchToken(ctx, s.namespace, token, data); err != nil {
			return err
		}
	}
	return nil
}

// ignitionPods lists the ignition-server pods that have not ended.
func (s *step) ignitionPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := s.live.Pods(ctx, s.namespace, hypershift.IgnitionServerSelector)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}), nil
}

func isReady(pod corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	return ready && pod.DeletionTimestamp == nil
}

func isNotReady(pod corev1.Pod) bool { return !isReady(pod) }

// restartNextPod deletes one pod from before the tokens were patched, once the last one's successor is ready.
// It says what the restart waits for, or returns "" when no such pod remains.
func (s *step) restartNextPod(ctx context.Context) (wait string, err error) {
	pods, err := s.ignitionPods(ctx)
	if err != nil {
		return "", err
	}
	before := s.delivery.Flush.Pods
	var old, successors []corev1.Pod
	for _, pod := range pods {
		if slices.Contains(before, string(pod.UID)) {
			old = append(old, pod)
		} else {
			successors = append(successors, pod)
		}
	}
	if len(old) == 0 {
		return "", nil
	}
	gone := len(before) - len(old)
	wait = fmt.Sprintf("restarting ignition-server: %d of %d pods replaced", gone, len(before))

	oneIsStopping := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	oneIsStarting := slices.ContainsFunc(successors, isNotReady)
	// A surge pod of the Deployment's own rollout gets no successor, so after the timeout any one successor is enough.
	timedOut := s.now.Sub(s.delivery.Flush.StartedAt) >= flushTimeout
	makeDo := timedOut && len(successors) > 0
	successorMissing := len(successors) < gone && !makeDo
	if oneIsStopping || oneIsStarting || successorMissing {
		return wait, nil
	}

	// One that is not ready serves nobody, so it goes first.
	next := old[max(0, slices.IndexFunc(old, isNotReady))]
	s.log.InfoContext(ctx, "restarting ignition-server", "cluster", s.id.String(), "pod", next.Name)
	return wait, s.live.DeletePod(ctx, next)
}
