// Package standin is a stand-in for the HyperShift operator, which cannot run without a cloud.
//
// It imitates what gitsync relies on: copies in the control-plane namespace, fields filled into specs, token Secrets,
// ignition-server's cache, pauses, rollouts and status. It boots no machine. It shares no code with gitsync's
// model of HyperShift, so that a test against it can disagree with gitsync.
package standin

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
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

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

const prefix = "hypershift.openshift.io/"

var (
	hyperShiftAPI = schema.GroupVersion{Group: "hypershift.openshift.io", Version: "v1beta1"}
	clusterAPI    = schema.GroupVersion{Group: "cluster.x-k8s.io", Version: "v1beta1"}
)

// The resources that the stand-in works on.
var (
	HostedClusters     = hyperShiftAPI.WithResource("hostedclusters")
	NodePools          = hyperShiftAPI.WithResource("nodepools")
	MachineDeployments = clusterAPI.WithResource("machinedeployments")
	Machines           = clusterAPI.WithResource("machines")
	Secrets            = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	ConfigMaps         = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Pods               = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Namespaces         = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
)

// CRDs returns schemaless stand-ins for the Cluster API kinds that the stand-in writes.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for plural, kind := range map[string]string{"machinedeployments": "MachineDeployment", "machines": "Machine"} {
		crds = append(crds, SchemalessCRD("cluster.x-k8s.io", "v1beta1", plural, kind, apiextensionsv1.NamespaceScoped))
	}
	return crds
}

// SchemalessCRD returns a CRD that accepts any object.
func SchemalessCRD(
	group, version, plural, kind string, scope apiextensionsv1.ResourceScope,
) *apiextensionsv1.CustomResourceDefinition {
	anyObject := &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: anyObject},
			}},
		},
	}
}

// Options says how the stand-in behaves.
type Options struct {
	// Namespace is the one whose clusters it serves.
	Namespace string
	// Old imitates operators before v0.1.58, which copy a source only when its HostedCluster changes.
	Old bool
	// NodeTime is how long a rollout takes for each node.
	NodeTime time.Duration
	// Machines has it keep a Machine for each node, and make new ones in a rollout.
	Machines bool
	// Kubeconfig, if set, is published as every hosted cluster's admin kubeconfig.
	Kubeconfig []byte
}

// Operator is a running stand-in.
type Operator struct {
	Options
	ctx    context.Context
	client dynamic.Interface
	caches map[schema.GroupVersionResource]cache.Store

	mutex    sync.Mutex
	clusters map[string]*clusterState
	pools    map[string]*poolState
	// stalled names the clusters and pools whose upgrade, rollout or deletion does not end.
	stalled map[string]bool
	// failing gives the condition that is false for a cluster or pool.
	failing map[string]string
}

// Start runs the stand-in until stop is called.
func Start(config *rest.Config, options Options) (operator *Operator, stop func()) {
	config = rest.CopyConfig(config)
	config.UserAgent = "hypershift-operator-manager"
	ctx, cancel := context.WithCancel(context.Background())
	o := &Operator{
		Options: options, ctx: ctx, client: dynamic.NewForConfigOrDie(config),
		caches:   map[schema.GroupVersionResource]cache.Store{},
		clusters: map[string]*clusterState{}, pools: map[string]*poolState{},
		stalled: map[string]bool{}, failing: map[string]string{},
	}
	// Like the real one, it reads each kind from a cache of its own, which lags.
	informers := dynamicinformer.NewDynamicSharedInformerFactory(o.client, 0)
	resources := []schema.GroupVersionResource{
		HostedClusters, NodePools, MachineDeployments, Machines, Secrets, ConfigMaps, Pods, Namespaces,
	}
	for _, resource := range resources {
		o.caches[resource] = informers.ForResource(resource).Informer().GetStore()
	}
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())

	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			o.reconcile()
			time.Sleep(25 * time.Millisecond)
		}
	})
	return o, func() {
		cancel()
		running.Wait()
	}
}

func (o *Operator) reconcile() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for _, cluster := range o.list(HostedClusters, o.Namespace) {
		o.reconcileCluster(cluster)
	}
	for _, pool := range o.list(NodePools, o.Namespace) {
		o.reconcilePool(pool)
	}
}

// Hold keeps a cluster's upgrade or a pool's rollout from ending, or lets it go on.
func (o *Operator) Hold(name string, stalled bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.stalled[name] = stalled
}

// Fail makes a condition of a pool or cluster false, which stops its work; an empty condition mends it.
func (o *Operator) Fail(name, condition string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.failing[name] = condition
}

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
	if old != nil && tree.JSON(old) == tree.JSON(wanted) {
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

func isPaused(object tree.Map) bool {
	until, err := time.Parse(time.RFC3339, tree.String(object, "spec", "pausedUntil"))
	pausedUntilLater := err == nil && until.After(time.Now())
	return tree.String(object, "spec", "pausedUntil") == "true" || pausedUntilLater
}

// withConditions returns the object with the given conditions, each keeping its transition time while its status holds.
func withConditions(object tree.Map, statuses map[string]bool) tree.Map {
	var conditions []any
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		status := map[bool]string{true: "True", false: "False"}[statuses[name]]
		condition := tree.Map{
			"type": name, "status": status, "reason": "AsExpected", "message": "",
			"observedGeneration": tree.Int(object, "metadata", "generation"),
			"lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
		}
		if !statuses[name] && strings.HasPrefix(name, "Valid") {
			condition["reason"], condition["message"] = "ValidationFailed", "the stand-in was told to fail"
		}
		if !statuses[name] && name == "ValidGeneratedPayload" {
			condition["status"], condition["reason"] = "", "InvalidConfig"
		}
		for _, old := range tree.List(object, "status", "conditions") {
			if tree.String(old, "type") == name && tree.String(old, "status") == condition["status"] {
				condition["lastTransitionTime"] = tree.String(old, "lastTransitionTime")
			}
		}
		conditions = append(conditions, condition)
	}
	return tree.With(object, conditions, "status", "conditions")
}

// finalize adds the operator's finalizer, or removes it from an object that is being deleted and is not stalled.
// It reports whether to go on reconciling the object.
func (o *Operator) finalize(resource schema.GroupVersionResource, object tree.Map) bool {
	name := tree.String(object, "metadata", "name")
	switch {
	case tree.Get(object, "metadata", "deletionTimestamp") != nil:
		if !o.stalled[name] && !isPaused(object) {
			o.save(resource, object, tree.With(object, nil, "metadata", "finalizers"))
			delete(o.clusters, name)
			delete(o.pools, name)
		}
	case tree.Get(object, "metadata", "finalizers") == nil:
		o.save(resource, object, tree.With(object, []any{prefix + "finalizer"}, "metadata", "finalizers"))
	default:
		return true
	}
	return false
}
