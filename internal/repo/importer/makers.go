package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// findMakers returns the makers in the namespaces of some sources, by the source that each makes.
// An owner reference would not lead to them all: cert-manager sets none by default, and External Secrets sets one only
// under the creation policy Owner.
func (i *importer) findMakers(ctx context.Context, sources []fleet.ID) (map[fleet.ID][]*fleet.Object, error) {
	makers, searched := map[fleet.ID][]*fleet.Object{}, map[string]bool{}
	for _, source := range sources {
		if searched[source.Namespace] {
			continue
		}
		searched[source.Namespace] = true
		for _, kind := range slices.Sorted(maps.Keys(maker.Groups)) {
			found, err := i.list(ctx, fleet.ID{Group: maker.Groups[kind], Kind: kind, Namespace: source.Namespace})
			if err != nil {
				return nil, fmt.Errorf("%ss may make the Secrets in %s, and cannot be read: %w; allow list on them",
					kind, source.Namespace, err)
			}
			for _, object := range found {
				if made, provides := object.Provides(); provides && mayWrite(object, i.cluster.Objects.Get(made)) {
					makers[made] = append(makers[made], object)
				}
			}
		}
	}
	return makers, nil
}

// list returns the objects of a kind in a namespace. A kind that is not installed has none.
func (i *importer) list(ctx context.Context, kind fleet.ID) (objects []*fleet.Object, err error) {
	client, err := i.cluster.Client(kind, "")
	if errors.Is(err, live.ErrKindNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range found.Items {
		objects = append(objects, fleet.NewObject(item.Object))
	}
	return objects, nil
}

// mayWrite reports whether a maker's controller would write a source, which may be nil.
// Sealed Secrets leaves alone a Secret that it has neither made nor been given.
func mayWrite(object, source *fleet.Object) bool {
	return source == nil || maker.Of(object.Content).Invitation(source.Content) == nil
}

// ownPart returns a source without what its makers put in. It is nil if they make all of it.
func ownPart(source *fleet.Object, makers []*fleet.Object) *fleet.Object {
	rest, isCreated := source.Content, false
	for _, object := range makers {
		m := maker.Of(object.Content)
		if !m.Merges(source.Content) {
			return nil
		}
		isCreated = isCreated || m.Creates
		for _, key := range m.Keys() {
			rest = tree.Without(rest, "data", key)
		}
	}
	// Only the managed fields tell which keys an ExternalSecret's dataFrom has brought.
	owners := ownership.Of(source.Content)
	for _, section := range []tree.Path{{"data"}, {"metadata", "labels"}, {"metadata", "annotations"}} {
		for key := range tree.Object(rest, section...) {
			if owners.Makers(section.Child(key)) {
				rest = tree.Without(rest, section.Child(key)...)
			}
		}
	}
	if rest["data"] == nil && isCreated {
		return nil
	}
	return fleet.NewObject(rest)
}

// lacksKeyOfType reports whether the API server would refuse to create a Secret.
func lacksKeyOfType(secret tree.Map) bool {
	needed := map[corev1.SecretType]string{
		corev1.SecretTypeDockerConfigJson: corev1.DockerConfigJsonKey, corev1.SecretTypeTLS: corev1.TLSPrivateKeyKey,
		corev1.SecretTypeSSHAuth: corev1.SSHAuthPrivateKey,
	}[corev1.SecretType(tree.String(secret, "type"))]
	return needed != "" && tree.Get(secret, "data", needed) == nil
}
