package sim

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func resourceOf(kind string) schema.GroupVersionResource {
	if kind == "DaemonSet" {
		return schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}
	}
	return standin.Resources[kind]
}

// realBackend is the backend of Real, for one history.
type realBackend struct {
	*Real
	ctx context.Context
	// namespace holds the fleet and the records, and is the name of the instance too.
	namespace string
	// contents mirrors the server. That takes no watch, since every write passes through this backend.
	contents objects
	mirrored int
	planes   *standin.APIServer
	backup   struct {
		contents, records objects
		planes            []tree.Map
	}

	repo      *testenv.Repo
	commit    *repository
	proxy     *testenv.Proxy
	clockFile string

	// mutex lets one write of gitsync's through at a time, and guards what follows.
	mutex       sync.Mutex
	witness     witness
	kill        func()
	lastWriteAt time.Time
	// crash is a panic from serving one of gitsync's requests.
	crash any
}

func (r *Real) create(namespace string, content tree.Map) tree.Map {
	client := r.client.Resource(resourceOf(tree.String(content, "kind"))).Namespace(namespace)
	object := &unstructured.Unstructured{Object: content}
	created, err := client.Create(context.Background(), object, metav1.CreateOptions{})
	must(err)
	return created.Object
}

func (b *realBackend) namespaces() []string {
	names := []string{b.namespace}
	for _, cluster := range clusterNames {
		names = append(names, b.namespace+"-"+cluster)
	}
	return names
}

func (b *realBackend) setUp(t testenv.T) {
	for _, name := range b.namespaces() {
		b.create("", tree.Map{"apiVersion": "v1", "kind": "Namespace", "metadata": tree.Map{"name": name}})
	}
	ctx, disconnect := context.WithCancel(b.ctx)
	t.Cleanup(disconnect)
	b.planes = standin.Connect(ctx, b.server.Config)
	t.Cleanup(b.tearDown)
	b.create(b.namespace, tree.Map{
		"apiVersion": "v1", "kind": secret, "metadata": tree.Map{"name": kubeconfigSecret},
		"data": tree.Map{"kubeconfig": encode(string(b.server.Kubeconfig))},
	})

	config := rest.CopyConfig(b.server.Config)
	config.Wrap(b.intercept)
	b.repo, b.proxy, b.clockFile = testenv.NewRepo(t), testenv.NewProxy(t, config), t.TempDir()+"/clock"
}

// tearDown leaves only the empty namespaces, which no controller is there to remove.
func (b *realBackend) tearDown() {
	for object := range b.contents {
		b.purge(object)
	}
	for _, kind := range []string{configMap, secret} {
		must(b.clientFor(ref{kind: kind}).DeleteCollection(b.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	b.replaceControlPlanes(nil)
}

func (b *realBackend) clientFor(object ref) dynamic.ResourceInterface {
	return b.client.Resource(resourceOf(object.kind)).Namespace(b.namespace)
}

func (b *realBackend) fleetNamespace() string        { return b.namespace }
func (b *realBackend) live() objects                 { return b.contents }
func (b *realBackend) changes() int                  { return b.mirrored }
func (b *realBackend) controlPlanes() standin.Server { return b.planes }

// mirror takes in the server's answer about an object.
func (b *realBackend) mirror(object ref, answer *unstructured.Unstructured, err error) {
	b.mirrored++
	if !apierrors.IsNotFound(err) {
		must(err)
	}
	if err != nil || isDeleting(answer.Object) && len(answer.GetFinalizers()) == 0 {
		delete(b.contents, object)
	} else {
		b.contents[object] = answer.Object
	}
}

func (b *realBackend) refresh(object ref) {
	answer, err := b.clientFor(object).Get(b.ctx, object.name, metav1.GetOptions{})
	b.mirror(object, answer, err)
}

func (b *realBackend) patch(object ref, manager string, patch tree.Map) {
	body, options := []byte(tree.JSON(patch)), metav1.PatchOptions{FieldManager: manager}
	answer, err := b.clientFor(object).Patch(b.ctx, object.name, types.MergePatchType, body, options)
	b.mirror(object, answer, err)
}

func (b *realBackend) setStatus(object ref, status tree.Map) {
	next := &unstructured.Unstructured{Object: tree.With(b.contents[object], status, "status")}
	answer, err := b.clientFor(object).UpdateStatus(b.ctx, next, metav1.UpdateOptions{FieldManager: standin.FieldManager})
	b.mirror(object, answer, err)
}

func (b *realBackend) put(object ref, content tree.Map) {
	old := b.contents[object]
	if old == nil {
		b.mirror(object, &unstructured.Unstructured{Object: b.create(b.namespace, content)}, nil)
		return
	}
	content = tree.With(content, tree.Get(old, "metadata", "resourceVersion"), "metadata", "resourceVersion")
	next := &unstructured.Unstructured{Object: content}
	answer, err := b.clientFor(object).Update(b.ctx, next, metav1.UpdateOptions{})
	b.mirror(object, answer, err)
}

func (b *realBackend) remove(object ref) {
	if b.contents[object] != nil {
		must(b.clientFor(object).Delete(b.ctx, object.name, metav1.DeleteOptions{}))
		b.refresh(object)
	}
}

// purge removes an object whatever its finalizers.
func (b *realBackend) purge(object ref) {
	if tree.Get(b.contents[object], "metadata", "finalizers") != nil {
		b.patch(object, standin.FieldManager, tree.Map{"metadata": tree.Map{"finalizers": nil}})
	}
	b.remove(object)
}

// records reads the instance's records, and its key.
func (b *realBackend) records() objects {
	found := objects{}
	for _, kind := range []string{configMap, secret} {
		list, err := b.clientFor(ref{kind: kind}).List(b.ctx, metav1.ListOptions{})
		must(err)
		for _, item := range list.Items {
			if b.isRecord(item.GetName()) {
				found[ref{kind, item.GetName()}] = item.Object
			}
		}
	}
	return found
}

func (b *realBackend) loseRecords(which string) {
	for record := range b.records() {
		if which == "" || recordNamed(record.name) == which {
			must(b.clientFor(record).Delete(b.ctx, record.name, metav1.DeleteOptions{}))
		}
	}
}

func (b *realBackend) backUp() {
	b.backup.contents, b.backup.records, b.backup.planes = maps.Clone(b.contents), b.records(), b.inControlPlanes()
}

func (b *realBackend) inControlPlanes() (all []tree.Map) {
	for _, namespace := range b.namespaces()[1:] {
		for _, kind := range standin.ControlPlaneKinds {
			all = append(all, b.planes.List(kind, namespace)...)
		}
	}
	return all
}

func (b *realBackend) replaceControlPlanes(with []tree.Map) {
	for _, object := range b.inControlPlanes() {
		b.planes.Delete(object)
	}
	for _, object := range with {
		b.planes.Write(nil, asNew(object))
		if at := refIn(object); object["status"] != nil {
			made := b.planes.Get(at.kind, tree.String(object, "metadata", "namespace"), at.name)
			b.planes.WriteStatus(tree.With(made, object["status"], "status"))
		}
	}
}

func (b *realBackend) restoreRecords(which string) {
	b.loseRecords(which)
	for record, content := range b.backup.records {
		if which == "" || recordNamed(record.name) == which {
			b.create(b.namespace, asNew(content))
		}
	}
}

func asNew(content tree.Map) tree.Map {
	for _, key := range []string{"uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		content = tree.With(content, nil, "metadata", key)
	}
	return content
}

// restoreObjects stands in for a restore of etcd, which the shared server cannot have. It writes the old objects back,
// so their versions go on rising, and one that was deleted meanwhile gets a new UID.
func (b *realBackend) restoreObjects() {
	sameAt := func(object ref, key string) bool {
		return tree.Get(b.contents[object], "metadata", key) == tree.Get(b.backup.contents[object], "metadata", key)
	}
	for object, content := range b.contents {
		canBeUpdated := sameAt(object, "uid") && !isDeleting(content)
		if !sameAt(object, "resourceVersion") && !canBeUpdated {
			b.purge(object)
		}
	}
	for object, old := range b.backup.contents {
		if sameAt(object, "resourceVersion") {
			continue
		}
		b.put(object, asNew(old))
		if object.kind == hostedCluster || object.kind == nodePool {
			b.setStatus(object, tree.Object(old, "status"))
		}
		managers := tree.Get(old, "metadata", "managedFields")
		b.patch(object, standin.FieldManager, tree.Map{"metadata": tree.Map{"managedFields": managers}})
		if isDeleting(old) {
			b.remove(object)
		}
	}
	b.replaceControlPlanes(b.backup.planes)
}
