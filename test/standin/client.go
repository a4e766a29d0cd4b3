package standin

import (
	"context"
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

func (o *Operator) get(resource schema.GroupVersionResource, namespace, name string) tree.Map {
	if item, exists, _ := o.caches[resource].GetByKey(cache.NewObjectName(namespace, name).String()); exists {
		return item.(*unstructured.Unstructured).Object
	}
	return nil
}

func (o *Operator) list(resource schema.GroupVersionResource, namespace string) []tree.Map {
	var objects []tree.Map
	for _, item := range o.caches[resource].List() {
		if object := item.(*unstructured.Unstructured); object.GetNamespace() == namespace {
			objects = append(objects, object.Object)
		}
	}
	return objects
}

// save creates or updates an object if it differs from old, and reports whether it is now as wanted.
// A failure is a conflict with someone else's write, which the next round sees.
func (o *Operator) save(resource schema.GroupVersionResource, old, wanted tree.Map, subresources ...string) bool {
	if old != nil && tree.Equal(old, wanted) {
		return true
	}
	object := &unstructured.Unstructured{Object: wanted}
	client := o.client.Resource(resource).Namespace(object.GetNamespace())
	var err error
	if old == nil {
		object, err = client.Create(o.ctx, object, metav1.CreateOptions{})
	} else {
		object, err = client.Update(o.ctx, object, metav1.UpdateOptions{}, subresources...)
	}
	if apierrors.IsInvalid(err) {
		panic(fmt.Sprintf("the stand-in wrote an invalid object: %v", err))
	}
	o.writes++
	if err == nil && object.GetDeletionTimestamp() == nil {
		o.awaitCache(resource, object)
	}
	return err == nil
}

// awaitCache lets the cache catch up with a write. Putting the object there instead could undo a later event for good.
func (o *Operator) awaitCache(resource schema.GroupVersionResource, written *unstructured.Unstructured) {
	// It times out if someone has deleted the object meanwhile.
	_ = wait.PollUntilContextTimeout(o.ctx, time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
		cached := tree.String(o.get(resource, written.GetNamespace(), written.GetName()), "metadata", "resourceVersion")
		order, err := resourceversion.CompareResourceVersion(cached, written.GetResourceVersion())
		return err == nil && order >= 0, nil
	})
}

// remove deletes an object, and reports whether it is gone.
func (o *Operator) remove(resource schema.GroupVersionResource, namespace, name string) bool {
	err := o.client.Resource(resource).Namespace(namespace).Delete(o.ctx, name, metav1.DeleteOptions{})
	return err == nil || apierrors.IsNotFound(err)
}

// ensure sets top-level fields of an object, making it if need be.
func (o *Operator) ensure(
	resource schema.GroupVersionResource, kind, namespace, name string, edit func(tree.Map) tree.Map,
) bool {
	old := o.get(resource, namespace, name)
	object := old
	if object == nil {
		object = tree.Map{
			"apiVersion": resource.GroupVersion().String(),
			"kind":       kind,
			"metadata":   tree.Map{"name": name, "namespace": namespace},
		}
	}
	return o.save(resource, old, edit(object))
}

func hash(value any) string {
	sum := fnv.New32a()
	fmt.Fprintf(sum, "%v", value)
	return fmt.Sprintf("%08x", sum.Sum32())
}

func decode(secret tree.Map, key string) string {
	value, _ := base64.StdEncoding.DecodeString(tree.String(secret, "data", key))
	return string(value)
}

func encode(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

func nameOf(object tree.Map) string { return tree.String(object, "metadata", "name") }

// annotation returns one of HyperShift's annotations.
func annotation(object tree.Map, name string) string {
	return tree.String(object, "metadata", "annotations", prefix+name)
}

// withAnnotation sets one of HyperShift's annotations. A nil value removes it.
func withAnnotation(object tree.Map, name string, value any) tree.Map {
	return tree.With(object, value, "metadata", "annotations", prefix+name)
}
