package propagate

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

var (
	syncerSource = hypershift.HostedCopy{Namespace: hypershift.SyncerNamespace, Name: hypershift.SyncerSource}
	syncerMerged = hypershift.HostedCopy{Namespace: hypershift.SyncerNamespace, Name: hypershift.SyncerMerged}
)

// hostedCopyStage compares the copies inside the hosted cluster with the source.
func (s *step) hostedCopyStage(ctx context.Context, rotation unprovenRotation) (state.Stage, error) {
	guest, err := s.live.Guest(ctx, s.id)
	if err != nil {
		return state.Stage{}, err
	}
	reference := rotation.reference
	for _, place := range reference.HostedCopies() {
		copied, err := readHosted(ctx, guest, reference.Kind, place)
		if copied == nil && err == nil && place.Name == reference.Name && rotation.Previous != "" {
			// Until the copy with the new name is made, the one with the old name is in use.
			place.Name = rotation.Previous
			copied, err = readHosted(ctx, guest, reference.Kind, place)
		}
		switch {
		case err != nil:
			return state.Stage{}, err
		case copied == nil:
		case !reference.CopyMatches(s.source(reference.Kind, reference.Name), copied):
			return s.staleHostedCopy(ctx, guest, rotation, place, copied)
		case place == syncerSource:
			if stage, err := s.syncerStage(ctx, guest, rotation, copied); stage != done || err != nil {
				return stage, err
			}
		}
	}
	return done, nil
}

func (s *step) staleHostedCopy(
	ctx context.Context, guest kubernetes.Interface, rotation unprovenRotation,
	place hypershift.HostedCopy, copied tree.Map,
) (state.Stage, error) {
	what := place.Namespace + "/" + place.Name + " in the hosted cluster has other content"
	if place == syncerSource {
		if err := s.wakeSyncer(ctx, guest, copied); err != nil {
			return state.Stage{}, err
		}
	} else if rotation.Path == hypershift.PullSecretPath && hypershift.KeepsHostedPullSecret(s.cluster) {
		return notReachable(what + ", and the annotation " + hypershift.KeepPullSecretAnnotation +
			" keeps it so; edit it there, or remove the annotation"), nil
	}
	return s.awaited(rotation.Rotation, what, "look at the pod hosted-cluster-config-operator"), nil
}

// wakeSyncer changes an annotation of the syncer's Secret, at most once a minute. In some releases the controller that
// fills that Secret watches it, but not the copy that it is filled from.
func (s *step) wakeSyncer(ctx context.Context, guest kubernetes.Interface, secret tree.Map) error {
	value := fmt.Sprintf("%s.%d", s.key.Digest(tree.JSON(s.delivery.Sources)), s.now.Unix()/60)
	annotation := tree.Path{"metadata", "annotations", state.NudgeAnnotation}
	if tree.String(secret, annotation...) == value {
		return nil
	}
	patch := []byte(tree.JSON(tree.With(nil, value, annotation...)))
	_, err := guest.CoreV1().Secrets(syncerSource.Namespace).
		Patch(ctx, syncerSource.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: state.FieldManager})
	if err != nil {
		return fmt.Errorf("waking the syncer's controller failed: %s", apierrors.ReasonForError(err))
	}
	return nil
}

// syncerStage notes since when the syncer hands out the new content, given its Secret, which has that.
func (s *step) syncerStage(
	ctx context.Context, guest kubernetes.Interface, rotation unprovenRotation, secret tree.Map,
) (state.Stage, error) {
	rotation.SyncerAt = s.dataWrittenAt(secret)
	merged, err := readHosted(ctx, guest, hypershift.Secret, syncerMerged)
	if merged == nil || err != nil {
		return done, err
	}
	if s.dataWrittenAt(merged).Before(rotation.SyncerAt) {
		what := syncerMerged.Namespace + "/" + syncerMerged.Name + " in the hosted cluster is from before the change"
		return s.awaited(rotation.Rotation, what, "see whether kube-system/additional-pull-secret has the old one"), nil
	}
	rotation.SyncerAt = s.dataWrittenAt(merged)
	return done, nil
}

// readHosted returns a Secret or ConfigMap of the hosted cluster, or nil.
func readHosted(
	ctx context.Context, guest kubernetes.Interface, kind string, place hypershift.HostedCopy,
) (tree.Map, error) {
	var object any
	var err error
	if kind == hypershift.Secret {
		object, err = guest.CoreV1().Secrets(place.Namespace).Get(ctx, place.Name, metav1.GetOptions{})
	} else {
		object, err = guest.CoreV1().ConfigMaps(place.Namespace).Get(ctx, place.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the hosted cluster cannot be reached: %w", err)
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(object)
}
