package live

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"maps"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/retry"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Key returns the key of the instance's digests. If there is none yet it makes one, which it stores only if asked to.
func (r *Records) Key(ctx context.Context, store bool) (state.Key, error) {
	r.writers.LockKey("key")
	defer r.writers.UnlockKey("key") //nolint:errcheck // It cannot fail.
	if r.keyStored {
		return r.key, nil
	}
	secrets, name := r.cluster.Core.CoreV1().Secrets(r.Namespace), r.cluster.Instance+".digest-key"
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if r.key == nil {
			r.key = state.Key(rand.Text())
		}
		if !store {
			return r.key, nil
		}
		err = r.cluster.InNamespace(ctx, r.Namespace, func() (err error) {
			secret, err = secrets.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Immutable: new(true), Data: map[string][]byte{"key": r.key},
			}, metav1.CreateOptions{})
			return err
		})
		if apierrors.IsAlreadyExists(err) { // Another replica was quicker.
			secret, err = secrets.Get(ctx, name, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, r.cluster.Explain(err)
	}
	r.key, r.keyStored = secret.Data["key"], true
	return r.key, nil
}

// Approve records an approval, which lasts as long as that very rollout waits.
func (r *Records) Approve(ctx context.Context, id fleet.ID, rollout, note string) error {
	patch := tree.Map{"metadata": tree.Map{"annotations": tree.Map{approvalPrefix + rollout: note}}}
	patched, err := r.client().Patch(ctx, r.clusterName(id), types.MergePatchType, []byte(tree.JSON(patch)), metav1.PatchOptions{})
	if err == nil {
		r.put(patched)
	}
	return err
}

// update edits one record, and writes it only if the edit changed it. edit may run more than once.
func update[T any](ctx context.Context, r *Records, name string, edit func(record *T, annotations map[string]string)) error {
	r.writers.LockKey(name)
	defer r.writers.UnlockKey(name) //nolint:errcheck // It cannot fail.
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		r.mutex.RLock()
		old := r.stored[name]
		r.mutex.RUnlock()
		var record T
		if old == nil {
			old = &stored{text: "{}"}
		}
		if old.err != nil {
			return old.err
		}
		if err := utiljson.Unmarshal([]byte(old.text), &record); err != nil {
			return err
		}
		annotations := maps.Clone(old.annotations)
		edit(&record, annotations)
		text := tree.JSON(record)
		if text == old.text && len(annotations) == len(old.annotations) {
			return nil
		}

		object := &unstructured.Unstructured{Object: tree.Map{"apiVersion": "v1", "kind": hypershift.ConfigMap,
			"data": tree.Map{"formatVersion": strconv.Itoa(state.FormatVersion), "record": text}}}
		object.SetName(name)
		object.SetLabels(map[string]string{recordLabel: r.cluster.Instance})
		object.SetAnnotations(annotations)
		var written *unstructured.Unstructured
		err := r.cluster.InNamespace(ctx, r.Namespace, func() (err error) {
			if old.version == 0 {
				written, err = r.client().Create(ctx, object, metav1.CreateOptions{})
			} else {
				object.SetResourceVersion(strconv.FormatInt(old.version, 10))
				written, err = r.client().Update(ctx, object, metav1.UpdateOptions{})
			}
			return err
		})
		if raced(err) {
			var readErr error
			if written, readErr = r.client().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(readErr) {
				r.drop(name, old.version)
			}
		}
		if written != nil {
			r.put(written)
		}
		return err
	})
}

// UpdateInstance edits the instance's own record.
func (r *Records) UpdateInstance(ctx context.Context, edit func(*state.Instance)) error {
	return update(ctx, r, r.cluster.Instance+".instance", func(record *state.Instance, _ map[string]string) { edit(record) })
}

// UpdateCluster edits a cluster's record, and voids the approvals of rollouts that it no longer lists.
func (r *Records) UpdateCluster(ctx context.Context, id fleet.ID, edit func(*state.Cluster)) error {
	return update(ctx, r, r.clusterName(id), func(record *state.Cluster, annotations map[string]string) {
		record.Namespace, record.Name = id.Namespace, id.Name
		edit(record)
		maps.DeleteFunc(annotations, func(key, _ string) bool {
			rollout, isApproval := strings.CutPrefix(key, approvalPrefix)
			return isApproval && !record.Awaits(rollout)
		})
	})
}

// DeleteCluster removes a cluster's record.
func (r *Records) DeleteCluster(ctx context.Context, id fleet.ID) error {
	r.mutex.RLock()
	old := r.stored[r.clusterName(id)]
	r.mutex.RUnlock()
	if old == nil {
		return nil
	}
	if err := r.client().Delete(ctx, r.clusterName(id), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	r.drop(r.clusterName(id), old.version)
	return nil
}

func shardOf(id fleet.ID) uint32 {
	hash := fnv.New32a()
	hash.Write([]byte(inventoryKey(id)))
	return hash.Sum32() % inventoryShards
}

// UpdateInventory sets the given entries. One that is the zero value is removed.
func (r *Records) UpdateInventory(ctx context.Context, entries map[fleet.ID]state.Entry) error {
	shards := map[uint32][]fleet.ID{}
	for id := range entries {
		shards[shardOf(id)] = append(shards[shardOf(id)], id)
	}
	var writers errgroup.Group
	writers.SetLimit(4)
	for shard, ids := range shards {
		writers.Go(func() error {
			return update(ctx, r, fmt.Sprintf("%s.inventory.%02d", r.cluster.Instance, shard), func(record *map[string]state.Entry, _ map[string]string) {
				for _, id := range ids {
					if (*record)[inventoryKey(id)] = entries[id]; entries[id] == (state.Entry{}) {
						delete(*record, inventoryKey(id))
					}
				}
			})
		})
	}
	return writers.Wait()
}
