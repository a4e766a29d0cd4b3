package live

import (
	"context"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

const pageSize = 500

// feed lists one resource and then watches it. Unlike an informer it may list with a selector and watch without,
// which is how one watch serves both the managed objects and the few others that are followed by name.
type feed struct {
	resource                    schema.GroupVersionResource
	namespace                   string
	listSelector, watchSelector string

	put     func(*unstructured.Unstructured)
	remove  func(*unstructured.Unstructured)
	replace func(objects []*unstructured.Unstructured, version int64)

	// ready reports the outcome of the first list.
	ready func(error)
}

// start returns once the first list is in, or has failed.
// After that the feed retries by itself until the cluster is closed.
func (c *Cluster) start(ctx context.Context, f *feed) error {
	first := make(chan error, 1)
	var once sync.Once
	f.ready = func(err error) { once.Do(func() { first <- err }) }

	source := listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// No resource version: a list from a lagging cache could undo writes that are already known.
			page, err := c.Dynamic.Resource(f.resource).Namespace(f.namespace).List(ctx,
				metav1.ListOptions{LabelSelector: f.listSelector, Limit: pageSize, Continue: options.Continue})
			if err != nil {
				f.ready(err)
				return nil, err
			}
			for i := range page.Items {
				compact(&page.Items[i])
			}
			return page, nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = f.watchSelector
			return c.watcher.Resource(f.resource).Namespace(f.namespace).Watch(ctx, options)
		},
	}}
	running, stop := context.WithCancel(c.lifetime)
	options := cache.ReflectorOptions{Name: f.resource.Resource}
	reflector := cache.NewReflectorWithOptions(source, &unstructured.Unstructured{}, f, options)
	go func() {
		defer stop()
		reflector.RunWithContext(running)
	}()
	var err error
	select {
	case err = <-first:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		stop()
	}
	return err
}

type listThenWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported keeps the reflector from streaming every object through the unselected watch.
func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Add implements cache.ReflectorStore.
func (f *feed) Add(object any) error { return f.Update(object) }

// Update implements cache.ReflectorStore.
func (f *feed) Update(object any) error {
	f.put(object.(*unstructured.Unstructured))
	return nil
}

// Delete implements cache.ReflectorStore.
func (f *feed) Delete(object any) error {
	f.remove(object.(*unstructured.Unstructured))
	return nil
}

// Replace implements cache.ReflectorStore.
func (f *feed) Replace(items []any, resourceVersion string) error {
	objects := make([]*unstructured.Unstructured, len(items))
	for i, item := range items {
		objects[i] = item.(*unstructured.Unstructured)
	}
	f.replace(objects, parseVersion(resourceVersion))
	f.ready(nil)
	return nil
}

// Resync implements cache.ReflectorStore.
func (f *feed) Resync() error { return nil }

// parseVersion reads a resource version. Within one resource, Kubernetes guarantees that they are increasing integers.
func parseVersion(resourceVersion string) int64 {
	version, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return version
}

func versionOf(object tree.Map) int64 {
	return parseVersion(tree.String(object, "metadata", "resourceVersion"))
}

// compact shrinks an object for the cache, once.
// Its managed fields become JSON text, a tenth of their size as maps, which package ownership reads.
func compact(object *unstructured.Unstructured) {
	metadata := tree.Object(object.Object, "metadata")
	if entries, decoded := metadata["managedFields"].([]any); decoded {
		for _, entry := range entries {
			if tree.String(entry, "subresource") == "status" {
				delete(tree.Object(entry), "fieldsV1")
			}
		}
		metadata["managedFields"] = tree.JSON(entries)
		for _, key := range []string{"spec", "status"} {
			if object.Object[key] != nil {
				object.Object[key] = tree.Share(object.Object[key])
			}
		}
	}
}
