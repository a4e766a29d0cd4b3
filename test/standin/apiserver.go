package standin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// APIServer is a Server over a real API server. Like the real operator, it reads each kind from a cache of its own.
type APIServer struct {
	ctx       context.Context
	client    dynamic.Interface
	resources map[string]schema.GroupVersionResource
	caches    map[string]cache.Indexer

	mutex    sync.Mutex
	versions map[string]int
}

// Connect fills the caches, and keeps them filled until the context ends.
func Connect(ctx context.Context, config *rest.Config) *APIServer {
	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager
	s := &APIServer{
		ctx: ctx, client: dynamic.NewForConfigOrDie(config), versions: map[string]int{},
		resources: map[string]schema.GroupVersionResource{}, caches: map[string]cache.Indexer{},
	}
	_, lacksNewerAPI := s.client.Resource(Machines).List(ctx, metav1.ListOptions{Limit: 1})
	informers := dynamicinformer.NewDynamicSharedInformerFactory(s.client, 0)
	for kind, resource := range Resources {
		if resource.Group == clusterAPI.Group && lacksNewerAPI != nil {
			resource.Version = olderClusterAPI
		}
		informer := informers.ForResource(resource).Informer()
		// It fails only once the informer has stopped.
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: s.noteChange, UpdateFunc: func(_, object any) { s.noteChange(object) }, DeleteFunc: s.noteChange,
		})
		s.resources[kind], s.caches[kind] = resource, informer.GetIndexer()
	}
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	return s
}

func (s *APIServer) noteChange(object any) {
	name, _ := cache.DeletionHandlingObjectToName(object) // Every object has a name.
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.versions[name.Namespace]++
}

func (s *APIServer) Version(namespace string) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.versions[namespace]
}

func (s *APIServer) Get(kind, namespace, name string) tree.Map {
	if item, exists, _ := s.caches[kind].GetByKey(cache.NewObjectName(namespace, name).String()); exists {
		return item.(*unstructured.Unstructured).Object
	}
	return nil
}

func (s *APIServer) List(kind, namespace string) (objects []tree.Map) {
	items, _ := s.caches[kind].ByIndex(cache.NamespaceIndex, namespace) // Every informer has that index.
	for _, item := range items {
		objects = append(objects, item.(*unstructured.Unstructured).Object)
	}
	slices.SortFunc(objects, func(a, b tree.Map) int { return strings.Compare(nameOf(a), nameOf(b)) })
	return objects
}

func (s *APIServer) clientFor(object tree.Map) dynamic.ResourceInterface {
	return s.client.Resource(s.resources[tree.String(object, "kind")]).Namespace(namespaceOf(object))
}

func (s *APIServer) Write(old, wanted tree.Map) bool {
	if old != nil {
		return s.landed(s.clientFor(wanted).Update(s.ctx, &unstructured.Unstructured{Object: wanted}, metav1.UpdateOptions{}))
	}
	// Cluster API's objects are made in the version that the server has.
	wanted = tree.With(wanted, s.resources[tree.String(wanted, "kind")].GroupVersion().String(), "apiVersion")
	return s.landed(s.clientFor(wanted).Create(s.ctx, &unstructured.Unstructured{Object: wanted}, metav1.CreateOptions{}))
}

func (s *APIServer) WriteStatus(wanted tree.Map) bool {
	object := &unstructured.Unstructured{Object: wanted}
	return s.landed(s.clientFor(wanted).UpdateStatus(s.ctx, object, metav1.UpdateOptions{}))
}

func (s *APIServer) Delete(object tree.Map) {
	if s.clientFor(object).Delete(s.ctx, nameOf(object), metav1.DeleteOptions{}) == nil {
		s.awaitCache(object, func(cached tree.Map) bool { return uidOf(cached) != uidOf(object) || isDeleted(cached) })
	}
}

// landed reports whether a write went through, once the cache has it.
func (s *APIServer) landed(written *unstructured.Unstructured, err error) bool {
	if apierrors.IsInvalid(err) {
		panic(fmt.Sprintf("the stand-in wrote an invalid object: %v", err))
	}
	if err != nil {
		return false
	}
	isGone := isDeleted(written.Object) && len(written.GetFinalizers()) == 0
	s.awaitCache(written.Object, func(cached tree.Map) bool {
		order, err := resourceversion.CompareResourceVersion(versionIn(cached), written.GetResourceVersion())
		return isGone && cached == nil || err == nil && (order > 0 || order == 0 && !isGone)
	})
	return true
}

// awaitCache lets the cache catch up with a write. Putting the object there instead could undo a later event for good.
func (s *APIServer) awaitCache(object tree.Map, hasCaughtUp func(cached tree.Map) bool) {
	at := addressOf(object)
	// It times out if someone has deleted the object meanwhile.
	_ = wait.PollUntilContextTimeout(s.ctx, time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
		return hasCaughtUp(s.Get(at.kind, at.namespace, at.name)), nil
	})
	s.noteChange(&unstructured.Unstructured{Object: object}) // The handler comes a moment after the cache.
}
