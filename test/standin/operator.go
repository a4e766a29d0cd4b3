// Package standin is a stand-in for the HyperShift operator and Cluster API, which cannot run without a cloud.
//
// It imitates what gitsync relies on: copies in the control-plane namespace, fields filled into specs, token Secrets,
// ignition-server's cache, pauses, machines and status. It is as awkward as the real controllers were seen to be: each
// works at a pace of its own, so that what they report is often stale or at odds. It boots no machine. It shares no
// code with gitsync's model of HyperShift, so that a test against it can disagree with gitsync.
package standin

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

const prefix = "hypershift.openshift.io/"

var (
	hyperShiftAPI = schema.GroupVersion{Group: "hypershift.openshift.io", Version: "v1beta1"}
	clusterAPI    = schema.GroupVersion{Group: "cluster.x-k8s.io", Version: "v1beta2"}
)

// The resources that the stand-in works on. Those of Cluster API are in the version that CRDs serves.
var (
	HostedClusters     = hyperShiftAPI.WithResource("hostedclusters")
	NodePools          = hyperShiftAPI.WithResource("nodepools")
	MachineDeployments = clusterAPI.WithResource("machinedeployments")
	MachineSets        = clusterAPI.WithResource("machinesets")
	Machines           = clusterAPI.WithResource("machines")
	Secrets            = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	ConfigMaps         = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Pods               = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Namespaces         = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
)

// Options says how the stand-in behaves.
type Options struct {
	// Namespace is the one whose clusters it serves.
	Namespace string
	// Release, if set, is published for the whole management cluster, so it needs an API server of its own, with
	// CRDsOf that release. Without it the stand-in behaves as Main, and publishes nothing.
	Release Release
	// Old has it copy a source only when its HostedCluster changes, as releases up to 4.19 do, whatever Release is.
	Old bool

	// Seed decides the lags, and so the order in which the controllers get to things.
	Seed uint64
	// Lag is the longest time that a controller lets pass between two steps. The default is 50 ms.
	Lag time.Duration
	// NodeTime is how long a rollout takes for each node, on top of the lags.
	NodeTime time.Duration

	// UpgradeTime is about how long the upgrade of a control plane takes.
	UpgradeTime time.Duration
	// Machines has it keep a Machine object for each machine.
	Machines bool
	// Kubeconfig, if set, is published as every hosted cluster's admin kubeconfig.
	Kubeconfig []byte

	// LateCAs is how long the ConfigMaps from which a payload takes its CAs stay behind the copy that is checked.
	LateCAs time.Duration
	// ConfigurationHash has tokens carry a hash of spec.configuration. A payload is built only while that is current,
	// and the operator does not refresh it while the pool is paused.
	ConfigurationHash bool
	// Refused is a pull secret with which ignition-server cannot get the release, and so builds no payload.
	Refused string
}

// Operator is a running stand-in.
type Operator struct {
	Options
	ctx    context.Context
	client dynamic.Interface
	caches map[schema.GroupVersionResource]cache.Store
	// clusterAPIVersion is the one that the server has.
	clusterAPIVersion string

	mutex    sync.Mutex
	clusters map[string]*clusterState
	pools    map[string]*poolState
	// stalled names the clusters and pools whose upgrade, rollout or deletion does not end.
	stalled map[string]bool
	// heldAt gives the stage that a pool's rollout does not get past.
	heldAt map[string]Stage
	// failing gives the condition that is false for a cluster or pool.
	failing map[string]string
	// writes counts the requests that were meant to change something.
	writes int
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
		stalled: map[string]bool{}, heldAt: map[string]Stage{}, failing: map[string]string{},
		clusterAPIVersion: clusterAPI.Version,
	}
	if _, err := o.client.Resource(Machines).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		o.clusterAPIVersion = olderClusterAPI
	}
	// Like the real one, it reads each kind from a cache of its own, which lags.
	informers := dynamicinformer.NewDynamicSharedInformerFactory(o.client, 0)
	for _, resource := range []schema.GroupVersionResource{
		HostedClusters, NodePools, Secrets, ConfigMaps, Pods, Namespaces,
		o.served(MachineDeployments), o.served(MachineSets), o.served(Machines),
	} {
		o.caches[resource] = informers.ForResource(resource).Informer().GetStore()
	}
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	o.publishRelease()

	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			o.reconcile()
			time.Sleep(20 * time.Millisecond)
		}
	})
	return o, func() {
		cancel()
		running.Wait()
	}
}

// served returns a resource of Cluster API in the version that the server has.
func (o *Operator) served(resource schema.GroupVersionResource) schema.GroupVersionResource {
	resource.Version = o.clusterAPIVersion
	return resource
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

// Hold keeps a cluster's upgrade, a pool's rollout or the deletion of either from ending, or lets it go on.
func (o *Operator) Hold(name string, stalled bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.stalled[name] = stalled
}

// Degraded is the one condition that Fail makes true. It is for a cluster, and keeps its upgrade from ending.
const Degraded = "Degraded"

// Fail makes a condition of a pool or cluster false, which stops its work; an empty condition mends it.
func (o *Operator) Fail(name, condition string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.failing[name] = condition
}

func isPaused(object tree.Map) bool {
	until, err := time.Parse(time.RFC3339, tree.String(object, "spec", "pausedUntil"))
	pausedUntilLater := err == nil && until.After(time.Now())
	return tree.String(object, "spec", "pausedUntil") == "true" || pausedUntilLater
}

func isDeleted(object tree.Map) bool { return tree.Get(object, "metadata", "deletionTimestamp") != nil }

// mayGo reports whether the deletion of a cluster or pool is carried out.
func (o *Operator) mayGo(object tree.Map) bool {
	return !o.stalled[nameOf(object)] && !isPaused(object)
}

// ensureFinalizer reports whether the object has the operator's finalizer. If not it adds that, as the operator does,
// with an update of the whole object.
func (o *Operator) ensureFinalizer(resource schema.GroupVersionResource, object tree.Map) bool {
	if tree.Get(object, "metadata", "finalizers") != nil {
		return true
	}
	o.save(resource, object, tree.With(respelled(object), []any{prefix + "finalizer"}, "metadata", "finalizers"))
	return false
}

func (o *Operator) removeFinalizer(resource schema.GroupVersionResource, object tree.Map) bool {
	return o.save(resource, object, tree.With(object, nil, "metadata", "finalizers"))
}
