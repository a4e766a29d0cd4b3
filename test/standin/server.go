package standin

import (
	"encoding/base64"
	"fmt"
	"hash/fnv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Server is the management cluster as the controllers see it. Objects are immutable trees.
// Reads may lag behind the writes of others, but not behind one's own.
type Server interface {
	// Get returns an object, or nil. List returns those of a kind in the order of their names.
	Get(kind, namespace, name string) tree.Map
	List(kind, namespace string) []tree.Map
	// Version changes whenever an object in the namespace does.
	Version(namespace string) int

	// Write creates an object if old is nil, and else replaces all of it but its status.
	// It and WriteStatus report false if someone else has written first.
	Write(old, wanted tree.Map) bool
	WriteStatus(wanted tree.Map) bool
	Delete(object tree.Map)
}

const (
	prefix = "hypershift.openshift.io/"
	// FieldManager is the name under which the operator writes.
	FieldManager = "hypershift-operator-manager"

	hostedCluster     = "HostedCluster"
	nodePool          = "NodePool"
	machineDeployment = "MachineDeployment"
	machineSet        = "MachineSet"
	machineKind       = "Machine"
	secret            = "Secret"
	configMap         = "ConfigMap"
	podKind           = "Pod"
	namespaceKind     = "Namespace"
)

var (
	hyperShiftAPI = schema.GroupVersion{Group: "hypershift.openshift.io", Version: "v1beta1"}
	clusterAPI    = schema.GroupVersion{Group: "cluster.x-k8s.io", Version: "v1beta2"}
)

// The resources that the model works on. Those of Cluster API are in the version that CRDs serves.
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

	// Resources holds them by kind.
	Resources = map[string]schema.GroupVersionResource{
		hostedCluster: HostedClusters, nodePool: NodePools, machineDeployment: MachineDeployments,
		machineSet: MachineSets, machineKind: Machines, secret: Secrets, configMap: ConfigMaps, podKind: Pods,
		namespaceKind: Namespaces,
	}
	// ControlPlaneKinds are those that the model keeps in a control-plane namespace.
	ControlPlaneKinds = []string{secret, configMap, podKind, machineDeployment, machineSet, machineKind}
)

// save creates or updates an object if it differs from old, and reports whether it did.
// If the write meets a conflict, the controller's next step finds the difference again.
func (m *Model) save(old, wanted tree.Map) (wrote bool) {
	if old != nil && tree.Equal(old, wanted) {
		return false
	}
	m.conflicted = !m.Server.Write(old, wanted)
	return true
}

func (m *Model) saveStatus(old, wanted tree.Map) (wrote bool) {
	if tree.Equal(old["status"], wanted["status"]) {
		return false
	}
	m.conflicted = !m.Server.WriteStatus(wanted)
	return true
}

// ensure edits an object, making it if need be, and reports whether that took a write.
func (m *Model) ensure(kind, namespace, name string, edit func(tree.Map) tree.Map) (wrote bool) {
	if old := m.Server.Get(kind, namespace, name); old != nil {
		return m.save(old, edit(old))
	}
	api := Resources[kind].GroupVersion()
	if api == clusterAPI {
		api.Version = m.Release.clusterAPIVersion()
	}
	metadata := tree.Map{"name": name, "namespace": namespace}
	return m.save(nil, edit(tree.Map{"apiVersion": api.String(), "kind": kind, "metadata": metadata}))
}

func asItIs(object tree.Map) tree.Map { return object }

// remove deletes an object whatever its finalizers, and reports whether there was one.
func (m *Model) remove(object tree.Map) bool {
	if object != nil {
		m.removeFinalizer(object)
		m.Server.Delete(object)
	}
	return object != nil
}

func withFinalizer(object tree.Map) tree.Map {
	return tree.With(object, []any{prefix + "finalizer"}, "metadata", "finalizers")
}

func (m *Model) removeFinalizer(object tree.Map) (wrote bool) {
	return m.save(object, tree.With(object, nil, "metadata", "finalizers"))
}

// with is tree.With, but returns the very same object if that has the value already.
func with(object tree.Map, value any, path ...string) tree.Map {
	if tree.Equal(tree.Get(object, path...), value) {
		return object
	}
	return tree.With(object, value, path...)
}

func nameOf(object tree.Map) string      { return tree.String(object, "metadata", "name") }
func namespaceOf(object tree.Map) string { return tree.String(object, "metadata", "namespace") }
func uidOf(object tree.Map) string       { return tree.String(object, "metadata", "uid") }
func versionIn(object tree.Map) string   { return tree.String(object, "metadata", "resourceVersion") }
func generationOf(object tree.Map) int64 { return tree.Int(object, "metadata", "generation") }
func isDeleted(object tree.Map) bool     { return tree.Get(object, "metadata", "deletionTimestamp") != nil }

func annotation(object tree.Map, key string) string {
	return tree.String(object, "metadata", "annotations", key)
}

// withAnnotation sets an annotation. A nil value removes it.
func withAnnotation(object tree.Map, key string, value any) tree.Map {
	return with(object, value, "metadata", "annotations", key)
}

// hash is HyperShift's, which prints its argument first. So bytes are hashed as a list of numbers.
func hash(value any) string {
	sum := fnv.New32a()
	fmt.Fprintf(sum, "%v", value)
	return fmt.Sprintf("%08x", sum.Sum32())
}

func encode(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

func decode(encoded string) string {
	value, _ := base64.StdEncoding.DecodeString(encoded) // The API server has checked it.
	return string(value)
}
