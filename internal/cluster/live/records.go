package live

import (
	"context"
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// recordLabel names the instance that a ConfigMap is a record of.
const recordLabel = "gitsync.hcp/record-of"

var configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}

// openRecords loads the instance's records, and keeps them current until the cluster is closed.
func (c *Cluster) openRecords(ctx context.Context, namespace string) (*store.Store, error) {
	records := store.New(recordBackend{cluster: c, namespace: namespace}, c.Instance, namespace)
	records.RetryPause = 10 * time.Millisecond
	selector := recordLabel + "=" + c.Instance
	err := c.start(ctx, &feed{
		resource:      configMaps,
		namespace:     namespace,
		listSelector:  selector,
		watchSelector: selector,
		put:           func(object *unstructured.Unstructured) { records.Put(recordIn(object)) },
		remove:        func(object *unstructured.Unstructured) { records.Drop(object.GetName(), versionOf(object.Object)) },
		replace: func(objects []*unstructured.Unstructured, version int64) bool {
			listed := make([]store.Record, len(objects))
			for i, object := range objects {
				listed[i] = recordIn(object)
			}
			return records.Replace(listed, version)
		},
	})
	if err != nil {
		return nil, err
	}
	if err = records.Err(); c.toleratesDamage && errors.Is(err, store.ErrDamaged) {
		return records, nil
	}
	return records, err
}

// recordBackend is the store.Backend that keeps each record in a ConfigMap, and the digest key in a Secret.
type recordBackend struct {
	cluster   *Cluster
	namespace string
}

func (b recordBackend) client() dynamic.ResourceInterface {
	return b.cluster.Dynamic.Resource(configMaps).Namespace(b.namespace)
}

func (b recordBackend) configMapFor(record store.Record) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: tree.Map{
		"apiVersion": "v1",
		"kind":       hypershift.ConfigMap,
		"data":       tree.Map{"formatVersion": record.Format, "record": record.Text},
	}}
	object.SetName(record.Name)
	object.SetLabels(map[string]string{recordLabel: b.cluster.Instance})
	object.SetAnnotations(record.Annotations)
	return object
}

func recordIn(configMap *unstructured.Unstructured) store.Record {
	return store.Record{
		Name:        configMap.GetName(),
		Version:     versionOf(configMap.Object),
		Format:      tree.String(configMap.Object, "data", "formatVersion"),
		Text:        tree.String(configMap.Object, "data", "record"),
		Annotations: configMap.GetAnnotations(),
	}
}

func recordOrError(configMap *unstructured.Unstructured, err error) (store.Record, error) {
	if err != nil {
		return store.Record{}, err
	}
	return recordIn(configMap), nil
}

// Get implements store.Backend.
func (b recordBackend) Get(ctx context.Context, name string) (store.Record, error) {
	return recordOrError(b.client().Get(ctx, name, metav1.GetOptions{}))
}

// Create implements store.Backend.
func (b recordBackend) Create(ctx context.Context, record store.Record) (store.Record, error) {
	var created *unstructured.Unstructured
	err := b.cluster.InNamespace(ctx, b.namespace, func() (err error) {
		created, err = b.client().Create(ctx, b.configMapFor(record), metav1.CreateOptions{})
		return err
	})
	return recordOrError(created, err)
}

// Update implements store.Backend.
func (b recordBackend) Update(ctx context.Context, record store.Record) (store.Record, error) {
	configMap := b.configMapFor(record)
	configMap.SetResourceVersion(strconv.FormatInt(record.Version, 10))
	return recordOrError(b.client().Update(ctx, configMap, metav1.UpdateOptions{}))
}

// Annotate implements store.Backend.
func (b recordBackend) Annotate(ctx context.Context, name, key, value string) (store.Record, error) {
	annotations := tree.Map{key: nil}
	if value != "" {
		annotations[key] = value
	}
	patch := tree.JSON(tree.Map{"metadata": tree.Map{"annotations": annotations}})
	return recordOrError(b.client().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

// Delete implements store.Backend.
func (b recordBackend) Delete(ctx context.Context, name string) error {
	return b.client().Delete(ctx, name, metav1.DeleteOptions{})
}

func (b recordBackend) keyName() string {
	return b.cluster.Instance + ".digest-key"
}

// LoadKey implements store.Backend.
func (b recordBackend) LoadKey(ctx context.Context) (state.Key, bool, error) {
	secret, err := b.cluster.Core.CoreV1().Secrets(b.namespace).Get(ctx, b.keyName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, b.cluster.Explain(err)
	}
	return secret.Data["key"], true, nil
}

// CreateKey implements store.Backend.
func (b recordBackend) CreateKey(ctx context.Context, key state.Key) (state.Key, error) {
	secrets := b.cluster.Core.CoreV1().Secrets(b.namespace)
	wanted := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: b.keyName()},
		Immutable:  new(true),
		Data:       map[string][]byte{"key": key},
	}
	var secret *corev1.Secret
	err := b.cluster.InNamespace(ctx, b.namespace, func() (err error) {
		secret, err = secrets.Create(ctx, wanted, metav1.CreateOptions{})
		return err
	})
	if apierrors.IsAlreadyExists(err) { // Another replica was quicker.
		secret, err = secrets.Get(ctx, b.keyName(), metav1.GetOptions{})
	}
	if err != nil {
		return nil, b.cluster.Explain(err)
	}
	return secret.Data["key"], nil
}
