package live

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const pageSize = 500

// feed lists one resource and then watches it. Unlike an informer it may list with a selector and watch without,
// which is how one watch serves both the managed objects and the few others that are followed by name.
type feed struct {
	resource                    schema.GroupVersionResource
	namespace                   string
	listSelector, watchSelector string

	put    func(*unstructured.Unstructured)
	remove func(*unstructured.Unstructured)
	// replace takes in a whole list. It returns false if that contradicts what is known.
	replace func(objects []*unstructured.Unstructured, version int64) bool

	// ready reports the outcome of the first list.
	ready func(error)
	// restored reports that the server has gone back in time.
	restored func()
	// stop ends a feed that has been started.
	stop func()

	// newest is the highest resource version that the server has shown.
	newest atomic.Int64
	mutex  sync.Mutex
	ending ending
	// err is set from a failed request until a watch is open again.
	err error
}

// start returns once the first list is in, or has failed.
// After that the feed retries by itself until the cluster is closed.
func (c *Cluster) start(ctx context.Context, f *feed) error {
	first := make(chan error, 1)
	var once sync.Once
	f.ready = func(err error) { once.Do(func() { first <- err }) }
	f.restored = func() { c.stop(ErrRestored) }

	requests := source{feed: f, cluster: c}
	lister := listThenWatch{&cache.ListWatch{ListWithContextFunc: requests.list, WatchFuncWithContext: requests.watch}}
	running, stop := context.WithCancel(c.lifetime)
	f.stop = stop
	// The default waits up to a minute, for which the cache would be stale after the server is back.
	retries := &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 4, Cap: 4 * time.Second}
	options := cache.ReflectorOptions{Name: f.resource.Resource, Backoff: retries}
	reflector := cache.NewReflectorWithOptions(lister, &unstructured.Unstructured{}, f, options)
	reflector.WatchListPageSize = pageSize
	go func() {
		defer stop()
		reflector.RunWithContext(running)
	}()
	var err error
	select {
	case err = <-first:
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.lifetime.Done():
		err = context.Cause(c.lifetime)
	}
	if err != nil {
		stop()
		return err
	}
	c.countOn(f)
	return nil
}

func (f *feed) noteVersion(version int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.newest.Store(max(f.newest.Load(), version))
}

func (f *feed) noteEnding(how ending) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.ending = how
}

func (f *feed) lastEnding() ending {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.ending
}

func (f *feed) fail(err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.err = err
}

// succeed notes that a watch is open. Until it is seen to end otherwise, it counts as one that broke.
func (f *feed) succeed() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.err, f.ending = nil, broken
}

func (f *feed) lastError() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.err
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
	if !f.replace(objects, parseVersion(resourceVersion)) {
		f.restored()
		return ErrRestored
	}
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
