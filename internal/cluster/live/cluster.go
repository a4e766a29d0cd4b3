// Package live connects to the management cluster. It caches the objects that gitsync cares about, and keeps the
// records of package store in ConfigMaps.
//
// Both are listed once and then watched, and both take in gitsync's own writes at once, so a pass never plans against
// the state from before the last one. Secrets and ConfigMaps are cached only if gitsync manages or follows them;
// all others pass through the watch and are dropped.
//
// Of two copies of an object the one with the higher resource version wins. A restore of etcd breaks that rule,
// so a connection that notices one ends, and its owner has to make a new one.
package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/gitsync-hcp/gitsync/internal/cluster/fence"
	"github.com/gitsync-hcp/gitsync/internal/cluster/store"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// requestTimeout bounds every request but a watch, so that a dead connection cannot stop a pass for good.
const requestTimeout = time.Minute

// ErrKindNotServed says that the API server does not know a kind.
var ErrKindNotServed = errors.New("the cluster does not serve this kind")

// Cluster is a connection to the management cluster on behalf of one gitsync instance.
type Cluster struct {
	Instance string
	Config   *rest.Config
	Core     kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Mapper   *restmapper.DeferredDiscoveryRESTMapper

	Objects  *Cache
	Operator *OperatorFeed
	Records  *store.Store
	// Fence, if set, is checked by every write of this connection, and must be by those to hosted clusters.
	Fence *fence.Fence

	// uid is that of the kube-system namespace, once it has been read.
	uid atomic.Pointer[string]
	// unfenced is the configuration that the caller gave.
	unfenced *rest.Config
	// watcher has no timeout. lifetime ends the watches.
	watcher  dynamic.Interface
	lifetime context.Context
	stop     context.CancelCauseFunc
	silence  time.Duration
	// toleratesDamage is set if it opens although a record is damaged.
	toleratesDamage bool
	clock           serverClock

	feedsMutex     sync.Mutex
	essentialFeeds []*feed
}

// Connect reaches the cluster and loads the instance's records from the given namespace. It writes nothing.
func Connect(ctx context.Context, config *rest.Config, instance, namespace string) (*Cluster, error) {
	return connect(ctx, config, instance, namespace, false)
}

// ConnectForBrake is Connect, but no damaged record fails it: the brake is needed most when something is amiss.
func ConnectForBrake(ctx context.Context, config *rest.Config, instance, namespace string) (*Cluster, error) {
	return connect(ctx, config, instance, namespace, true)
}

func connect(ctx context.Context, config *rest.Config, instance, namespace string, toleratesDamage bool) (*Cluster, error) {
	if len(validation.IsDNS1123Label(instance)) > 0 || len(validation.IsDNS1123Label(namespace)) > 0 {
		return nil, fmt.Errorf("the instance %q or the namespace %q is no valid name; "+
			"use lower-case letters, digits and dashes", instance, namespace)
	}
	c := &Cluster{Instance: instance, unfenced: config, silence: defaultSilence, toleratesDamage: toleratesDamage}
	return c.open(ctx, namespace)
}

// Reconnect returns a new connection that knows nothing of what this one does, and writes only while writes is open.
func (c *Cluster) Reconnect(ctx context.Context, writes *fence.Fence) (*Cluster, error) {
	fresh := &Cluster{Instance: c.Instance, Fence: writes, unfenced: c.unfenced, silence: c.silence}
	return fresh.open(ctx, c.Records.Namespace)
}

func (c *Cluster) open(ctx context.Context, namespace string) (*Cluster, error) {
	config := rest.CopyConfig(c.unfenced)
	config.Wrap(c.Fence.Wrap)
	config.Wrap(c.clock.wrap)
	config.UserAgent = state.FieldManager
	config.QPS = -1 // The server's priority and fairness does this better.
	c.Config = rest.CopyConfig(config)
	c.Config.Timeout = requestTimeout

	var errs [4]error
	c.watcher, errs[0] = dynamic.NewForConfig(config)
	c.Core, errs[1] = kubernetes.NewForConfig(c.Config)
	c.Dynamic, errs[2] = dynamic.NewForConfig(c.Config)
	c.Metadata, errs[3] = metadata.NewForConfig(c.Config)
	for _, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("the kubeconfig is not usable: %w; check it with kubectl version", err)
		}
	}
	c.Operator = &OperatorFeed{cluster: c}
	discoverer := discovery.NewDiscoveryClient(c.Core.Discovery().RESTClient())
	c.Mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discoverer))
	c.lifetime, c.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	c.Objects = newCache(c)
	records, err := c.openRecords(ctx, namespace)
	if err != nil {
		c.Close()
		return nil, c.Explain(err)
	}
	c.Records = records
	return c, nil
}

// Close stops the watches.
func (c *Cluster) Close() {
	c.stop(nil)
}

// Explain adds the remedy to an error that keeps gitsync from using the cluster at all.
func (c *Cluster) Explain(err error) error {
	_, unreachable := errors.AsType[net.Error](err)
	_, isExplained := errors.AsType[explained](err)
	switch {
	case isExplained, errors.Is(err, context.Canceled), errors.Is(err, fence.ErrShut):
		return err
	case apierrors.IsUnauthorized(err):
		err = fmt.Errorf("%s refused the credentials; log in again, or check --kubeconfig and --context", c.Config.Host)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("%w; grant the rights in deploy/rbac.yaml", err)
	case unreachable:
		err = fmt.Errorf("the API server cannot be reached: %w; check --kubeconfig, --context and the network", err)
	default:
		return err
	}
	return explained{err}
}

// explained is an error that has its remedy already.
type explained struct{ error }

func (e explained) Unwrap() error { return e.error }

// builtIn spares the kinds that every pass uses a round of discovery.
var builtIn = map[schema.GroupKind]schema.GroupVersionResource{
	{Kind: hypershift.Secret}:    {Version: "v1", Resource: "secrets"},
	{Kind: hypershift.ConfigMap}: {Version: "v1", Resource: "configmaps"},
	{Kind: "Namespace"}:          {Version: "v1", Resource: "namespaces"},
	{Group: hypershift.Group, Kind: hypershift.HostedCluster}: {
		Group: hypershift.Group, Version: "v1beta1", Resource: "hostedclusters",
	},
	{Group: hypershift.Group, Kind: hypershift.NodePool}: {
		Group: hypershift.Group, Version: "v1beta1", Resource: "nodepools",
	},
}

// Resource finds where a kind is served, and whether it is namespaced. An empty apiVersion means the preferred one.
func (c *Cluster) Resource(
	id fleet.ID, apiVersion string,
) (resource schema.GroupVersionResource, namespaced bool, err error) {
	kind := schema.GroupKind{Group: id.Group, Kind: id.Kind}
	if resource, known := builtIn[kind]; known {
		return resource, id.Kind != "Namespace", nil
	}
	var versions []string
	if apiVersion != "" {
		versions = []string{apiVersion[strings.LastIndex(apiVersion, "/")+1:]}
	}
	mapping, err := c.Mapper.RESTMapping(kind, versions...)
	if meta.IsNoMatchError(err) {
		return resource, false, ErrKindNotServed
	} else if err != nil {
		return resource, false, err
	}
	return mapping.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

// Client returns the client for an object's kind and namespace.
func (c *Cluster) Client(id fleet.ID, apiVersion string) (dynamic.ResourceInterface, error) {
	resource, _, err := c.Resource(id, apiVersion)
	if err != nil {
		return nil, err
	}
	return c.Dynamic.Resource(resource).Namespace(id.Namespace), nil
}

// InNamespace runs create, and if that fails for want of the namespace, makes it and runs create again.
func (c *Cluster) InNamespace(ctx context.Context, namespace string, create func() error) error {
	err := create()
	if !lacksNamespace(err) {
		return err
	}
	missing := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	_, err = c.Core.CoreV1().Namespaces().Create(ctx, missing, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return create()
}

func lacksNamespace(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Kind == "namespaces"
}
