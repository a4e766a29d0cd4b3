package propagate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// listTokens finds the token Secrets by their metadata, since the namespace has hundreds of others.
func (s *step) listTokens(ctx context.Context) ([]hypershift.Token, error) {
	secrets := corev1.SchemeGroupVersion.WithResource("secrets")
	list, err := s.live.Metadata.Resource(secrets).Namespace(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var tokens []hypershift.Token
	for _, item := range list.Items {
		if !hypershift.IsToken(item.Annotations) {
			continue
		}
		secret, err := s.live.Core.CoreV1().Secrets(s.namespace).Get(ctx, item.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, hypershift.Token{
			Name: secret.Name, ResourceVersion: secret.ResourceVersion, Annotations: secret.Annotations, Data: secret.Data,
		})
	}
	return tokens, nil
}

// patchTokens sets the hashes in the tokens to those of the current content.
func (s *step) patchTokens(ctx context.Context, boot bootContent, tokens []hypershift.Token) error {
	secrets := s.live.Core.CoreV1().Secrets(s.namespace)
	options := metav1.PatchOptions{FieldManager: state.FieldManager}
	for _, token := range tokens {
		data := token.Repair(boot.pullSecret, boot.bundle)
		if data == nil {
			continue
		}
		patch := tree.JSON(tree.Map{"metadata": tree.Map{"resourceVersion": token.ResourceVersion}, "data": data})
		_, err := secrets.Patch(ctx, token.Name, types.MergePatchType, []byte(patch), options)
		if err != nil && !apierrors.IsNotFound(err) {
			// The server's message may quote the token, so only its reason is passed on.
			reason := cmp.Or(string(apierrors.ReasonForError(err)), "no answer")
			return fmt.Errorf("patching the token Secret %s: %s", token.Name, reason)
		}
	}
	return nil
}

// ignitionPods lists the ignition-server pods that have not ended.
func (s *step) ignitionPods(ctx context.Context) ([]corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: hypershift.IgnitionServerSelector}
	list, err := s.live.Core.CoreV1().Pods(s.namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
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
	options := metav1.NewPreconditionDeleteOptions(string(next.UID))
	err = s.live.Core.CoreV1().Pods(s.namespace).Delete(ctx, next.Name, *options)
	if apierrors.IsNotFound(err) {
		return wait, nil
	}
	return wait, err
}
