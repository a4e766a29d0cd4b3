package importer

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/kube/ownership"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// A maker is an object from which a controller makes a Secret. An owner reference cannot be relied on to find it:
// cert-manager sets none by default, and External Secrets only under the creation policy Owner.
var makerKinds = []fleet.ID{
	{Group: "external-secrets.io", Kind: "ExternalSecret"},
	{Group: "bitnami.com", Kind: "SealedSecret"},
	{Group: "cert-manager.io", Kind: "Certificate"},
}

// findMakers returns the makers in the namespaces of some sources, by the Secret that each makes.
func (i *importer) findMakers(ctx context.Context, sources []fleet.ID) (map[fleet.ID][]*fleet.Object, error) {
	makers, searched := map[fleet.ID][]*fleet.Object{}, map[string]bool{}
	for _, source := range sources {
		if source.Kind != hypershift.Secret || searched[source.Namespace] {
			continue
		}
		searched[source.Namespace] = true
		for _, kind := range makerKinds {
			kind.Namespace = source.Namespace
			found, err := i.list(ctx, kind)
			if err != nil {
				return nil, fmt.Errorf("a %s may make a Secret in %s, and they cannot be read: %w; allow list on them",
					kind.Kind, kind.Namespace, err)
			}
			for _, maker := range found {
				if secret, provides := maker.Provides(); provides && mayWrite(maker, i.cluster.Objects.Get(secret)) {
					makers[secret] = append(makers[secret], maker)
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

// sealedSecretsMay reports whether a Secret lets Sealed Secrets "patch" it, or have it "managed".
func sealedSecretsMay(secret *fleet.Object, permission string) bool {
	return tree.String(secret.Content, "metadata", "annotations", "sealedsecrets.bitnami.com/"+permission) == "true"
}

// mayWrite reports whether a maker's controller would write the Secret, which may be nil.
// Sealed Secrets leaves one alone that it has neither made nor been given.
func mayWrite(maker, secret *fleet.Object) bool {
	return maker.ID.Kind != "SealedSecret" || secret == nil ||
		hypershift.ControllerOf(secret.Content) == "SealedSecret/"+maker.ID.Name ||
		sealedSecretsMay(secret, "managed") || sealedSecretsMay(secret, "patch")
}

// ownPart returns a Secret without the keys that its makers put in. It is nil if they make all of it.
func ownPart(secret *fleet.Object, makers []*fleet.Object) *fleet.Object {
	rest, mustExist := secret.Content, false
	for _, maker := range makers {
		policy := tree.String(maker.Content, "spec", "target", "creationPolicy")
		patches := maker.ID.Kind == "SealedSecret" && sealedSecretsMay(secret, "patch")
		if policy != "Merge" && policy != "CreateOrMerge" && !patches {
			return nil
		}
		mustExist = mustExist || policy == "Merge"
		for _, key := range declaredKeys(maker) {
			rest = tree.Without(rest, "data", key)
		}
	}
	// Only the managed fields tell which keys an ExternalSecret's dataFrom has brought.
	merged := ownership.OfManagers(secret.Content, "externalsecrets.external-secrets.io/")
	for _, section := range []tree.Path{{"data"}, {"metadata", "labels"}, {"metadata", "annotations"}} {
		for key := range tree.Object(rest, section...) {
			if merged.Others(section.Child(key)) {
				rest = tree.Without(rest, section.Child(key)...)
			}
		}
	}
	if rest["data"] == nil && !mustExist {
		return nil
	}
	return fleet.NewObject(rest)
}

// declaredKeys returns the keys of its Secret that a maker names.
func declaredKeys(maker *fleet.Object) []string {
	spec := tree.Object(maker.Content, "spec")
	template := tree.Object(spec, "target", "template")
	keys := tree.Keys(tree.Object(spec, "encryptedData"), tree.Object(spec, "template", "data"), tree.Object(template, "data"))
	hasTemplate := template["data"] != nil || template["templateFrom"] != nil
	if !hasTemplate || template["mergePolicy"] == "Merge" { // Otherwise these only feed the template.
		for _, entry := range tree.List(spec, "data") {
			keys = append(keys, tree.String(entry, "secretKey"))
		}
	}
	return keys
}

// lacksKeyOfType reports whether the API server would refuse to create a Secret.
func lacksKeyOfType(secret tree.Map) bool {
	needed := map[corev1.SecretType]string{
		corev1.SecretTypeDockerConfigJson: corev1.DockerConfigJsonKey, corev1.SecretTypeTLS: corev1.TLSPrivateKeyKey,
		corev1.SecretTypeSSHAuth: corev1.SSHAuthPrivateKey,
	}[corev1.SecretType(tree.String(secret, "type"))]
	return needed != "" && tree.Get(secret, "data", needed) == nil
}
