package propagate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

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

func (s *step) payloadFails() bool {
	return slices.ContainsFunc(s.pools, func(pool *fleet.Object) bool { return hypershift.PayloadFails(pool.Content) })
}

// bootPayloadInDoubt reports whether there is any reason to look at the tokens.
func (s *step) bootPayloadInDoubt() bool {
	return s.thorough || s.delivery.Flush != nil || s.payloadFails() || s.delivery.Flushed != "" && s.delivery.Flushed != s.digest(s.bootContent()) ||
		slices.ContainsFunc(s.delivery.Rotations, func(rotation state.Rotation) bool { return rotation.BootPayload.State == state.Pending })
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
		switch rotation := &s.delivery.Rotations[i]; {
		case rotation.Nodes.State == "" || rotation.BootPayload.State == state.Done:
		case slices.Contains(inBootPayload, rotation.Path):
			rotation.BootPayload = stage
		default:
			rotation.BootPayload = state.Stage{State: state.Done, Message: "it is not cached there"}
		}
	}
	return err
}

// flush takes the remedy as far as it goes without waiting: copies, token hashes, restart, verification.
func (s *step) flush(ctx context.Context, boot bootContent, copiesCurrent bool) (state.Stage, error) {
	wanted := s.digest(boot)
	if !s.profile.InPlace.RefreshBootPayload {
		s.delivery.Flush = nil
		return state.Stage{State: state.NotReachable, Message: "inPlace.refreshBootPayload is off, so new nodes get the old content or cannot boot"}, nil
	}
	if !boot.complete || !copiesCurrent {
		return pending("waits for the control-plane copies"), nil
	}
	tokens, err := s.listTokens(ctx)
	if err != nil {
		return state.Stage{}, err
	}
	if i := slices.IndexFunc(tokens, func(token *corev1.Secret) bool { return !hypershift.KnownTokenLayout(token.Data) }); i >= 0 {
		s.delivery.Flush = nil
		return state.Stage{State: state.Unverified, Message: fmt.Sprintf(
			"the token Secret %s has a layout that gitsync does not know, so all are left alone; see that a new node boots, or rename the source to roll", tokens[i].Name)}, nil
	}
	if len(tokens) == 0 {
		s.delivery.Flushed, s.delivery.Flush = wanted, nil
		return state.Stage{State: state.Unverified, Message: "there is no token Secret to verify"}, nil
	}

	stale := slices.DeleteFunc(slices.Clone(tokens), func(token *corev1.Secret) bool { return len(boot.wrongHashes(token)) == 0 })
	if s.delivery.Flush == nil || s.delivery.Flush.Content != wanted {
		// Matching hashes do not prove a flush, but a rollout makes new tokens, whose payloads are built afresh.
		edited := slices.ContainsFunc(s.delivery.Rotations, func(rotation state.Rotation) bool {
			return slices.Contains(inBootPayload, rotation.Path) && !rotation.ByRollout && rotation.BootPayload.State != state.Done
		})
		if !edited && s.delivery.Flush == nil && !slices.ContainsFunc(stale, isCurrent) {
			s.delivery.Flushed = wanted
			return done, nil
		}
		if wait, err := s.reasonToWait(ctx, boot); wait != "" || err != nil {
			return pending("%s", wait), err
		}
		s.openRotationsFor(boot, stale)
		targets, err := s.targetHashes(ctx)
		if err != nil {
			return state.Stage{}, err
		}
		s.delivery.Flush = &state.Flush{Content: wanted, Targets: targets, StartedAt: s.now}
		if err := s.save(ctx); err != nil {
			return state.Stage{}, err
		}
	}

	if flush := s.delivery.Flush; !flush.Listed || slices.ContainsFunc(stale, isCurrent) {
		if err := s.patchTokens(ctx, boot, tokens); err != nil {
			return state.Stage{}, err
		}
		pods, err := s.ignitionPods(ctx)
		if err != nil {
			return state.Stage{}, err
		}
		flush.Listed, flush.Pods = true, nil
		for _, pod := range pods {
			flush.Pods = append(flush.Pods, string(pod.UID))
		}
		if err := s.save(ctx); err != nil {
			return state.Stage{}, err
		}
	}
	if wait, err := s.restartNextPod(ctx); wait != "" || err != nil {
		return s.overdue(wait), err
	}
	return s.verifyFlush(ctx)
}

func isCurrent(token *corev1.Secret) bool {
	return token.Annotations[hypershift.TokenExpiry] == ""
}

// wrongHashes returns the right value of each hash that a token has wrong.
func (boot bootContent) wrongHashes(token *corev1.Secret) map[string][]byte {
	wrong := map[string][]byte{}
	for key, hash := range map[string]string{
		hypershift.PullSecretHashKey: hypershift.PullSecretHash(boot.pullSecret), hypershift.TrustBundleHashKey: hypershift.TrustBundleHash(boot.bundle),
	} {
		if value, present := token.Data[key]; present && string(value) != hash {
			wrong[key] = []byte(hash)
		}
	}
	return wrong
}

// openRotationsFor makes a repair visible that no change of a source led to.
func (s *step) openRotationsFor(boot bootContent, stale []*corev1.Secret) {
	for key, path := range map[string]string{hypershift.PullSecretHashKey: hypershift.PullSecretPath, hypershift.TrustBundleHashKey: hypershift.TrustBundlePath} {
		i := slices.IndexFunc(s.references, func(reference hypershift.Reference) bool { return reference.Path == path })
		if rotation := s.rotation(path); i >= 0 && (rotation == nil || rotation.BootPayload.State == state.Done) &&
			slices.ContainsFunc(stale, func(token *corev1.Secret) bool { return isCurrent(token) && boot.wrongHashes(token)[key] != nil }) {
			s.openRotation(s.references[i]).Copy = done
		}
	}
}

// reasonToWait says why the remedy must not start yet, or returns "".
func (s *step) reasonToWait(ctx context.Context, boot bootContent) (string, error) {
	// While both of these are old, ignition-server would build a payload with the old CA and call it a success.
	for _, name := range slices.Sorted(maps.Keys(hypershift.BundleCopies)) {
		copied, err := s.copyOf(ctx, hypershift.ConfigMap, name)
		if err != nil {
			return "", err
		}
		bundle, present := hypershift.Value(copied, hypershift.BundleCopies[name])
		if embedded := (corev1.ConfigMap{}); hypershift.BundleCopies[name] != hypershift.BundleKey && yaml.Unmarshal([]byte(bundle), &embedded) == nil {
			bundle = embedded.Data[hypershift.BundleKey]
		}
		if wanted := boot.bundle + "\n" + boot.proxyCA; present && (!content.Contains(bundle, wanted) || !content.Contains(wanted, bundle)) {
			return fmt.Sprintf("waits for the ConfigMap %s/%s to hold the new certificates", s.namespace, name), nil
		}
	}
	// A restart strands the machines that still boot with an expiring token. But if none can boot anyway, waiting only makes it worse.
	for _, pool := range s.pools {
		rollout := cmp.Or(s.record.Pools[pool.ID.Name], &state.Pool{}).Rollout
		moving := rollout != nil && !rollout.Stuck || rollout == nil && hypershift.IsUpdating(pool.Content) &&
			!hypershift.IsPaused(pool.Content, s.now) && !hypershift.WaitsForDeletion(pool.Content) &&
			!slices.ContainsFunc(s.delivery.Rotations, func(rotation state.Rotation) bool {
				return rotation.BootPayload.State == state.Pending && s.now.Sub(rotation.StartedAt) > s.profile.Rollouts.ProgressTimeout.Duration
			})
		if moving && !s.payloadFails() {
			return "waits for the rollout of " + pool.ID.Name + " to finish", nil
		}
	}
	return "", nil
}

// listTokens finds the token Secrets by their metadata, since the namespace holds hundreds of others.
func (s *step) listTokens(ctx context.Context) ([]*corev1.Secret, error) {
	list, err := s.live.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var tokens []*corev1.Secret
	for _, item := range list.Items {
		if item.Annotations[hypershift.TokenAnnotation] == "" {
			continue
		}
		token, err := s.live.Core.CoreV1().Secrets(s.namespace).Get(ctx, item.Name, metav1.GetOptions{})
		if err == nil {
			tokens = append(tokens, token)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return tokens, nil
}

// patchTokens sets both hashes, and drops the last verdict so that the next one is known to be new.
func (s *step) patchTokens(ctx context.Context, boot bootContent, tokens []*corev1.Secret) error {
	for _, token := range tokens {
		data := tree.Map{"reason": nil, "message": nil}
		for key, hash := range boot.wrongHashes(token) {
			data[key] = hash
		}
		if len(data) == 2 && token.Data["reason"] == nil {
			continue
		}
		patch := tree.JSON(tree.Map{"metadata": tree.Map{"resourceVersion": token.ResourceVersion}, "data": data})
		_, err := s.live.Core.CoreV1().Secrets(s.namespace).Patch(ctx, token.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: state.FieldManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("patching the token Secret %s: %s", token.Name, cmp.Or(string(apierrors.ReasonForError(err)), "no answer"))
		}
	}
	return nil
}

func (s *step) ignitionPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := s.live.Core.CoreV1().Pods(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + hypershift.IgnitionServer})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}), nil
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// restartNextPod deletes one pod from before the patch, once the last one's successor is ready. It returns "" when none remains.
func (s *step) restartNextPod(ctx context.Context) (wait string, err error) {
	pods, err := s.ignitionPods(ctx)
	if err != nil {
		return "", err
	}
	before := s.delivery.Flush.Pods
	old := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !slices.Contains(before, string(pod.UID)) })
	if len(old) == 0 {
		return "", nil
	}
	wait = fmt.Sprintf("restarting ignition-server: %d of %d pods replaced", len(before)-len(old), len(before))
	readySuccessors := 0
	for _, pod := range pods {
		if isReady(pod) && !slices.Contains(before, string(pod.UID)) {
			readySuccessors++
		}
	}
	// A surge pod of a Deployment's own rollout may be in the list and get no successor, so one that is ready is enough.
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !isReady(pod) && !slices.Contains(before, string(pod.UID))
	}) || readySuccessors < len(before)-len(old) && (readySuccessors == 0 || s.now.Sub(s.delivery.Flush.StartedAt) < flushTimeout) {
		return wait, nil
	}
	// One that is not ready serves nobody, so it goes first.
	next := old[max(0, slices.IndexFunc(old, func(pod corev1.Pod) bool { return !isReady(pod) }))]
	s.log.InfoContext(ctx, "restarting ignition-server", "cluster", s.id.String(), "pod", next.Name)
	if err := s.live.Core.CoreV1().Pods(s.namespace).Delete(ctx, next.Name, *metav1.NewPreconditionDeleteOptions(string(next.UID))); !apierrors.IsNotFound(err) {
		return wait, err
	}
	return wait, nil
}

const flushTimeout = 10 * time.Minute

// overdue adds the remedy to a wait that has gone on for too long.
func (s *step) overdue(wait string) state.Stage {
	if s.now.Sub(s.delivery.Flush.StartedAt) > flushTimeout {
		wait += fmt.Sprintf("; this has taken over %s, so look at the ignition-server pods, or revert the change", flushTimeout)
	}
	return pending("%s", wait)
}

func (s *step) verifyFlush(ctx context.Context) (state.Stage, error) {
	// The tokens are read again, since a verdict from before the last pod went says nothing.
	tokens, err := s.listTokens(ctx)
	if err != nil {
		return state.Stage{}, err
	}
	for _, token := range tokens {
		if reason := string(token.Data["reason"]); isCurrent(token) && reason != "AsExpected" {
			return s.overdue(fmt.Sprintf("waits for ignition-server to build the payload of %s (%s)", token.Name, cmp.Or(reason, "no verdict yet"))), nil
		}
	}
	targets, err := s.targetHashes(ctx)
	if err != nil {
		return state.Stage{}, err
	}
	stage := done
	for pool, target := range s.delivery.Flush.Targets {
		if now, exists := targets[pool]; exists && now != target {
			stage.Message = "the pool " + pool + " began a rollout meanwhile; if no commit asked for one, this HyperShift hashes content"
		}
	}
	s.delivery.Flushed, s.delivery.FlushedAt, s.delivery.Flush = s.delivery.Flush.Content, s.now, nil
	return stage, nil
}

func (s *step) targetHashes(ctx context.Context) (map[string]string, error) {
	targets := map[string]string{}
	for _, pool := range s.pools {
		machines, err := s.live.Machines(ctx, pool)
		if err != nil {
			return nil, err
		}
		if machines != nil {
			targets[pool.ID.Name] = hypershift.ReadMachines(pool.Content, machines).TargetHash
		}
	}
	return targets, nil
}
