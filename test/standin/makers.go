package standin

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// The resources from which controllers make Secrets.
var (
	ExternalSecrets = schema.GroupVersionResource{Group: "external-secrets.io", Version: "v1", Resource: "externalsecrets"}
	SealedSecrets   = schema.GroupVersionResource{Group: "bitnami.com", Version: "v1alpha1", Resource: "sealedsecrets"}
	Certificates    = schema.GroupVersionResource{Group: "cert-manager.io", Version: "v1", Resource: "certificates"}

	makerResources = map[string]schema.GroupVersionResource{
		"ExternalSecret": ExternalSecrets, "SealedSecret": SealedSecrets, "Certificate": Certificates,
	}
)

// MakerCRDs returns their CRDs, without a schema.
func MakerCRDs() (crds []*apiextensionsv1.CustomResourceDefinition) {
	for kind, r := range makerResources {
		crds = append(crds, withStatus(SchemalessCRD(r.Group, r.Version, r.Resource, kind, apiextensionsv1.NamespaceScoped)))
	}
	return crds
}

// Makers plays External Secrets, Sealed Secrets, cert-manager and the garbage collector in one namespace, after their
// source. It acts only in Step, so that a test decides the order. It knows no templates, dataFrom or generators.
type Makers struct {
	Client    dynamic.Interface
	Namespace string
	// Store gives the value for a remoteRef's key, or for a SealedSecret's ciphertext.
	Store map[string]string
}

const createdBy = "reconcile.external-secrets.io/created-by"

// Step has each of them look once at all that it is responsible for.
func (m Makers) Step(ctx context.Context) error {
	errs := []error{m.each(ctx, Secrets, m.collect)}
	return errors.Join(append(errs,
		m.each(ctx, ExternalSecrets, m.fetch), m.each(ctx, SealedSecrets, m.unseal), m.each(ctx, Certificates, m.issue))...)
}

type object = *unstructured.Unstructured

func (m Makers) in(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return m.Client.Resource(resource).Namespace(m.Namespace)
}

func (m Makers) each(ctx context.Context, resource schema.GroupVersionResource, do func(context.Context, object) error) error {
	list, err := m.in(resource).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		err = do(ctx, &list.Items[i])
	}
	return err
}

// collect deletes a Secret whose owner is gone.
func (m Makers) collect(ctx context.Context, secret object) error {
	owner := metav1.GetControllerOf(secret)
	if owner == nil || makerResources[owner.Kind].Empty() {
		return nil
	}
	found, err := m.in(makerResources[owner.Kind]).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && found.GetUID() != owner.UID {
		return m.in(Secrets).Delete(ctx, secret.GetName(), metav1.DeleteOptions{})
	}
	return err
}

func (m Makers) fetch(ctx context.Context, maker object) (err error) {
	// Older releases add their finalizer by sending back the whole object, which respells it.
	if interval, parseErr := time.ParseDuration(tree.String(maker.Object, "spec", "refreshInterval")); parseErr == nil {
		maker.Object = tree.With(maker.Object, interval.String(), "spec", "refreshInterval")
		if maker, err = m.in(ExternalSecrets).Update(ctx, maker, metav1.UpdateOptions{FieldManager: "external-secrets"}); err != nil {
			return err
		}
	}
	name := cmp.Or(tree.String(maker.Object, "spec", "target", "name"), maker.GetName())
	merges := tree.String(maker.Object, "spec", "target", "creationPolicy") == "Merge"
	secret, err := m.target(ctx, name)
	if err != nil {
		return err
	}
	keys := tree.Map{}
	for _, entry := range tree.List(maker.Object, "spec", "data") {
		keys[tree.String(entry, "secretKey")] = tree.String(entry, "remoteRef", "key")
	}
	data, found := m.lookUp(keys)
	if owner := metav1.GetControllerOf(secret); !found || owner != nil && owner.UID != maker.GetUID() {
		return m.report(ctx, maker, "Ready", false, tree.Map{})
	}

	labels := map[string]string{"reconcile.external-secrets.io/managed": "true"}
	maps.Insert(labels, maps.All(secret.GetLabels()))
	maps.Insert(labels, maps.All(maker.GetLabels()))
	if merges {
		for key, value := range tree.Object(secret.Object, "data") {
			data[key] = cmp.Or(data[key], value)
		}
	} else {
		labels[createdBy] = maker.GetName()
		secret.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(maker, maker.GroupVersionKind())})
		err = m.each(ctx, Secrets, func(ctx context.Context, former object) error {
			if former.GetLabels()[createdBy] != maker.GetName() || former.GetName() == name {
				return nil
			}
			return m.in(Secrets).Delete(ctx, former.GetName(), metav1.DeleteOptions{})
		})
	}
	secret.SetLabels(labels)
	return errors.Join(err, m.fill(ctx, secret, data, ExternalSecretManager(maker.GetName())),
		m.report(ctx, maker, "Ready", true, tree.Map{"syncedResourceVersion": SyncedVersion(maker.Object)}))
}

// ExternalSecretManager is the name under which External Secrets writes the Secret of an ExternalSecret.
func ExternalSecretManager(name string) string { return "externalsecrets.external-secrets.io/" + name }

// SyncedVersion is the status.syncedResourceVersion of an ExternalSecret whose Secret is up to date.
func SyncedVersion(maker tree.Map) string { return fmt.Sprint(generationOf(maker), "-hash") }

// unseal acts once on each spec. Unlike the others, this controller does not watch the Secret for edits.
func (m Makers) unseal(ctx context.Context, maker object) error {
	status := tree.Map{"observedGeneration": maker.GetGeneration()}
	secret, err := m.target(ctx, maker.GetName())
	if err != nil || tree.Int(maker.Object, "status", "observedGeneration") == maker.GetGeneration() {
		return err
	}
	data, found := m.lookUp(tree.Object(maker.Object, "spec", "encryptedData"))
	isWelcome := secret.GetUID() == "" || metav1.IsControlledBy(secret, maker) ||
		secret.GetAnnotations()["sealedsecrets.bitnami.com/managed"] == "true"
	if !found || !isWelcome {
		return m.report(ctx, maker, "Synced", false, status)
	}
	secret.SetLabels(nil)
	secret.SetAnnotations(nil)
	secret.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(maker, maker.GroupVersionKind())})
	return errors.Join(m.fill(ctx, secret, data, "controller"), m.report(ctx, maker, "Synced", true, status))
}

func (m Makers) issue(ctx context.Context, maker object) error {
	data, _ := m.lookUp(tree.Map{"tls.crt": "tls.crt", "tls.key": "tls.key", "ca.crt": "tls.crt"})
	name := tree.String(maker.Object, "spec", "secretName")
	secret := &unstructured.Unstructured{Object: tree.Map{
		"apiVersion": "v1", "kind": "Secret", "metadata": tree.Map{"name": name}, "data": data,
	}}
	_, err := m.in(Secrets).Apply(ctx, name, secret, metav1.ApplyOptions{FieldManager: "cert-manager-certificates-issuing", Force: true})
	return errors.Join(err, m.report(ctx, maker, "Ready", true, tree.Map{}))
}

// target returns a Secret as it is, or a new one.
func (m Makers) target(ctx context.Context, name string) (object, error) {
	secret, err := m.in(Secrets).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &unstructured.Unstructured{Object: tree.Map{"apiVersion": "v1", "kind": "Secret", "metadata": tree.Map{"name": name}}}, nil
	}
	return secret, err
}

// lookUp returns a Secret's data, given where the store has each key.
func (m Makers) lookUp(keys tree.Map) (data tree.Map, found bool) {
	data = tree.Map{}
	for key, place := range keys {
		value, has := m.Store[tree.String(place)]
		if !has {
			return nil, false
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return data, true
}

func (m Makers) fill(ctx context.Context, secret object, data tree.Map, manager string) (err error) {
	secret.Object["data"] = data
	if secret.GetUID() == "" {
		_, err = m.in(Secrets).Create(ctx, secret, metav1.CreateOptions{FieldManager: manager})
	} else {
		_, err = m.in(Secrets).Update(ctx, secret, metav1.UpdateOptions{FieldManager: manager})
	}
	return err
}

func (m Makers) report(ctx context.Context, maker object, condition string, holds bool, status tree.Map) error {
	status["conditions"] = []any{tree.Map{
		"type": condition, "status": map[bool]string{true: "True", false: "False"}[holds],
		"observedGeneration": maker.GetGeneration(),
	}}
	for key, value := range status {
		maker.Object = tree.With(maker.Object, value, "status", key)
	}
	_, err := m.in(makerResources[maker.GetKind()]).UpdateStatus(ctx, maker, metav1.UpdateOptions{})
	return err
}
