package live

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/keymutex"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	recordLabel = "gitsync.hcp/record-of"
	// An approval is an annotation, so that gitsync approve never races the service for the record itself.
	approvalPrefix = "approval.gitsync.hcp/"
	// inventoryShards keeps each part of the inventory small enough to rewrite on every commit. It is part of the format.
	inventoryShards = 32
)

var configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}

// Records are one instance's records, as ConfigMaps named <instance>.instance,
// <instance>.inventory.<shard> and <instance>.cluster.<namespace>.<name>.
type Records struct {
	cluster   *Cluster
	Namespace string
	writers   keymutex.KeyMutex

	mutex     sync.RWMutex
	key       state.Key
	keyStored bool
	stored    map[string]*stored
	instance  state.Instance
	clusters  map[fleet.ID]*state.Cluster
	// inventory is replaced, never edited, so that a pass can hold on to it. It is nil when it has to be built again.
	inventory map[fleet.ID]state.Entry
	listeners []func(cluster fleet.ID, approved bool)
}

// stored is one ConfigMap.
type stored struct {
	version     int64
	text        string
	annotations map[string]string
	// err is set if this binary must not use or rewrite the record.
	err error
	// shard holds the entries if this is a part of the inventory.
	shard map[fleet.ID]state.Entry
}

func newRecords(cluster *Cluster, namespace string) *Records {
	return &Records{cluster: cluster, Namespace: namespace, writers: keymutex.NewHashed(64), stored: map[string]*stored{}, clusters: map[fleet.ID]*state.Cluster{}}
}

func (r *Records) client() dynamic.ResourceInterface {
	return r.cluster.Dynamic.Resource(configMaps).Namespace(r.Namespace)
}

func (r *Records) load(ctx context.Context) error {
	selector := recordLabel + "=" + r.cluster.Instance
	if err := r.cluster.start(ctx, &feed{
		resource: configMaps, namespace: r.Namespace, listSelector: selector, watchSelector: selector,
		put:     r.put,
		remove:  func(object *unstructured.Unstructured) { r.drop(object.GetName(), versionOf(object.Object)) },
		replace: r.replace,
	}); err != nil {
		return err
	}
	return r.Err()
}

// Err reports a record that is newer than this binary, or damaged. Nothing may be written while there is one.
func (r *Records) Err() error {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	for _, record := range r.stored {
		if record.err != nil {
			return record.err
		}
	}
	return nil
}

// OnChange has listener called whenever a cluster's record changes, and told if it gained an approval. It must not block.
func (r *Records) OnChange(listener func(cluster fleet.ID, approved bool)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.listeners = append(r.listeners, listener)
}

func (r *Records) clusterName(id fleet.ID) string {
	return r.cluster.Instance + ".cluster." + id.Namespace + "." + id.Name
}

func (r *Records) clusterOf(name string) (fleet.ID, bool) {
	rest, isCluster := strings.CutPrefix(name, r.cluster.Instance+".cluster.")
	namespace, cluster, _ := strings.Cut(rest, ".")
	return fleet.NewID(hypershift.HostedCluster, namespace, cluster), isCluster
}

func (r *Records) put(object *unstructured.Unstructured) {
	name := object.GetName()
	record := &stored{version: versionOf(object.Object), text: tree.String(object.Object, "data", "record"), annotations: object.GetAnnotations()}
	r.mutex.Lock()
	old := r.stored[name]
	if old != nil && old.version >= record.version {
		r.mutex.Unlock()
		return
	}
	r.stored[name] = record
	if format, err := strconv.Atoi(tree.String(object.Object, "data", "formatVersion")); err == nil && format > state.FormatVersion {
		record.err = fmt.Errorf("the record %s/%s has format %d, and this gitsync knows formats up to %d; run the newer gitsync that wrote it", r.Namespace, name, format, state.FormatVersion)
	} else if err != nil || r.decode(name, record, old) != nil {
		record.err = fmt.Errorf("the record %s/%s is damaged; restore it, or delete it to have its objects adopted again", r.Namespace, name)
	}
	r.unlockAndNotify(name, old != nil && len(record.annotations) > len(old.annotations))
}

func (r *Records) decode(name string, record, old *stored) error {
	if id, isCluster := r.clusterOf(name); isCluster {
		decoded := &state.Cluster{}
		r.clusters[id] = decoded
		return utiljson.Unmarshal([]byte(record.text), decoded)
	}
	if name == r.cluster.Instance+".instance" {
		r.instance = state.Instance{}
		return json.Unmarshal([]byte(record.text), &r.instance)
	}
	var entries map[string]state.Entry
	if err := json.Unmarshal([]byte(record.text), &entries); err != nil {
		return err
	}
	record.shard = make(map[fleet.ID]state.Entry, len(entries))
	for key, entry := range entries {
		parts := strings.SplitN(key, "/", 4)
		if len(parts) != 4 {
			return fmt.Errorf("%q is no object", key)
		}
		record.shard[fleet.ID{Group: parts[0], Kind: parts[1], Namespace: parts[2], Name: parts[3]}] = entry
	}
	if r.inventory != nil {
		r.inventory = maps.Clone(r.inventory)
		if old != nil {
			for id := range old.shard {
				delete(r.inventory, id)
			}
		}
		maps.Copy(r.inventory, record.shard)
	}
	return nil
}

func inventoryKey(id fleet.ID) string {
	return id.Group + "/" + id.Kind + "/" + id.Namespace + "/" + id.Name
}

func (r *Records) drop(name string, version int64) {
	r.mutex.Lock()
	if old := r.stored[name]; old != nil && old.version <= version {
		delete(r.stored, name)
		if id, isCluster := r.clusterOf(name); isCluster {
			delete(r.clusters, id)
		} else if old.shard != nil {
			r.inventory = nil
		} else {
			r.instance = state.Instance{}
		}
	}
	r.unlockAndNotify(name, false)
}

func (r *Records) unlockAndNotify(name string, approved bool) {
	listeners := r.listeners
	r.mutex.Unlock()
	if id, isCluster := r.clusterOf(name); isCluster {
		for _, listener := range listeners {
			listener(id, approved)
		}
	}
}

func (r *Records) replace(objects []*unstructured.Unstructured, version int64) {
	r.mutex.RLock()
	gone := maps.Clone(r.stored)
	r.mutex.RUnlock()
	for _, object := range objects {
		delete(gone, object.GetName())
		r.put(object)
	}
	for name := range gone {
		r.drop(name, version)
	}
}

// Instance returns the instance's own record.
func (r *Records) Instance() state.Instance {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.instance
}

// Cluster returns one cluster's record, or nil.
func (r *Records) Cluster(id fleet.ID) *state.Cluster {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.clusters[id]
}

// Clusters returns every cluster's record.
func (r *Records) Clusters() map[fleet.ID]*state.Cluster {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return maps.Clone(r.clusters)
}

// Inventory returns the managed objects. The map must not be edited.
func (r *Records) Inventory() map[fleet.ID]state.Entry {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.inventory == nil {
		r.inventory = map[fleet.ID]state.Entry{}
		for _, record := range r.stored {
			maps.Copy(r.inventory, record.shard)
		}
	}
	return r.inventory
}

// Approved reports whether a rollout of the cluster has been approved.
func (r *Records) Approved(id fleet.ID, rollout string) bool {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	record := r.stored[r.clusterName(id)]
	return record != nil && record.annotations[approvalPrefix+rollout] != ""
}
