package staging

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// withMergedPullSecret makes a payload that only observes the pull secret expect what HyperShift's syncer writes:
// the cluster's pull secret merged with the tenant's additional one, where there is one.
//
// A merge that HyperShift has yet to redo is not used. Nodes would match it at once, and an
// operator who saw them verified would revoke the credentials that they still depend on.
func withMergedPullSecret(
	ctx context.Context, guest kubernetes.Interface, payload protocol.Payload,
) (protocol.Payload, error) {
	if !payload.ObservePullSecret || payload.PullSecret == nil {
		return payload, nil
	}
	merged, err := systemPullSecret(ctx, guest, "global-pull-secret")
	if err != nil || merged == nil {
		return payload, err
	}
	additional, err := systemPullSecret(ctx, guest, "additional-pull-secret")
	if err != nil {
		return payload, err
	}
	if isMergeOf(merged, payload.PullSecret, additional) {
		payload.PullSecret, payload.UnmergedPullSecret = merged, payload.PullSecret
	}
	return payload, nil
}

// isMergeOf reports whether merged has every entry of original, or the additional one in its place,
// and no entry that is in neither. Such an entry is one that the rotation has dropped.
func isMergeOf(merged, original, additional []byte) bool {
	have, mergedErr := protocol.Auths(merged)
	want, originalErr := protocol.Auths(original)
	if mergedErr != nil || originalErr != nil {
		return false
	}
	overrides, _ := protocol.Auths(additional) // One that is absent or invalid overrides nothing.
	for registry, entry := range want {
		got, ok := have[registry]
		isOriginal := reflect.DeepEqual(got, entry)
		isOverride := reflect.DeepEqual(got, overrides[registry])
		asExpected := isOriginal || isOverride
		if !ok || !asExpected {
			return false
		}
	}
	for registry, got := range have {
		_, inOriginal := want[registry]
		if !inOriginal && !reflect.DeepEqual(got, overrides[registry]) {
			return false
		}
	}
	return true
}

func systemPullSecret(ctx context.Context, guest kubernetes.Interface, name string) ([]byte, error) {
	secret, err := guest.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s/%s: %w", metav1.NamespaceSystem, name, err)
	}
	return secret.Data[corev1.DockerConfigJsonKey], nil
}
