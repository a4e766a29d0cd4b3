package propagate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// management is the Server over a real management cluster.
type management struct {
	cluster *live.Cluster

	mutex  sync.Mutex
	guests map[fleet.ID]*guest
}

func (m *management) Get(id fleet.ID) *fleet.Object { return m.cluster.Objects.Get(id) }

func (m *management) Follow(ctx context.Context, ids ...fleet.ID) error {
	_, err := m.cluster.Objects.Follow(ctx, ids...)
	return err
}

func (m *management) Annotate(ctx context.Context, id fleet.ID, key, value string) error {
	return m.cluster.Objects.Patch(ctx, id, tree.With(nil, value, "metadata", "annotations", key))
}

func (m *management) OperatorReports() []hypershift.VersionReport {
	return m.cluster.Operator.Reports()
}

func (m *management) HasNamespace(ctx context.Context, namespace string) (bool, error) {
	namespaces := m.cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	_, err := namespaces.Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// Tokens finds the token Secrets by their metadata, since the namespace has hundreds of others.
func (m *management) Tokens(ctx context.Context, namespace string) ([]hypershift.Token, error) {
	secrets := corev1.SchemeGroupVersion.WithResource("secrets")
	list, err := m.cluster.Metadata.Resource(secrets).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var tokens []hypershift.Token
	for _, item := range list.Items {
		if !hypershift.IsToken(item.Annotations) {
			continue
		}
		secret, err := m.cluster.Core.CoreV1().Secrets(namespace).Get(ctx, item.Name, metav1.GetOptions{})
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

func (m *management) PatchToken(ctx context.Context, namespace string, token hypershift.Token, data tree.Map) error {
	patch := tree.JSON(tree.Map{"metadata": tree.Map{"resourceVersion": token.ResourceVersion}, "data": data})
	_, err := m.cluster.Core.CoreV1().Secrets(namespace).
		Patch(ctx, token.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: state.FieldManager})
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		return ErrTokenChanged
	}
	// The server's message may quote the token, so only its reason is passed on.
	reason := cmp.Or(string(apierrors.ReasonForError(err)), "no answer")
	return fmt.Errorf("patching the token Secret %s: %s", token.Name, reason)
}

func (m *management) Pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := m.cluster.Core.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (m *management) DeletePod(ctx context.Context, pod corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	err := m.cluster.Core.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (m *management) Machines(ctx context.Context, namespace string) ([]tree.Map, error) {
	kind := fleet.ID{Group: hypershift.ClusterAPIGroup, Kind: hypershift.MachineKind, Namespace: namespace}
	client, err := m.cluster.Client(kind, "")
	if errors.Is(err, live.ErrKindNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	machines := make([]tree.Map, len(list.Items))
	for i, item := range list.Items {
		machines[i] = item.Object
	}
	return machines, nil
}

func (m *management) MachinesOwner(ctx context.Context, pool *fleet.Object) (tree.Map, error) {
	return m.cluster.Machines(ctx, pool)
}
