package propagate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// syncNodeSpecs carries changes of a pool's labels and taints to its Nodes, on which HyperShift sets them only once.
func (s *step) syncNodeSpecs(ctx context.Context) {
	specs, stage := map[string]string{}, state.Stage{}
	for _, pool := range s.pools {
		name, keys := pool.ID.Name, hypershift.NodeKeys(pool.Content)
		record := cmp.Or(s.record.Pools[name], &state.Pool{})
		if len(keys)+len(record.NodeKeys) == 0 {
			continue
		}
		labels, taints := tree.Get(pool.Content, "spec", "nodeLabels"), tree.Get(pool.Content, "spec", "taints")
		spec := s.key.Digest(tree.JSON([]any{labels, taints, s.profile.InPlace.NoExecuteTaints}))
		wasDelivered := s.delivery.NodeSpecs[name] == spec && slices.Equal(keys, record.NodeKeys)

		wait, err := s.deliverMarks(ctx, pool, record, wasDelivered)
		if err != nil {
			wait = err.Error()
		}
		if wait != "" {
			stage = pending("pool %s: %s", name, wait)
		} else if len(keys) > 0 {
			specs[name] = spec
		}
	}
	s.delivery.NodeSpecs, s.delivery.Nodes = specs, stage
}

// deliverMarks takes one step for one pool, records how far that got, and says what is left to do.
func (s *step) deliverMarks(
	ctx context.Context, pool *fleet.Object, record *state.Pool, wasDelivered bool,
) (wait string, err error) {
	marks := poolMarks{
		pool: pool.Content, declared: record.NodeKeys, history: record.MarksFor(pool.Content, s.key, s.now),
	}
	if wasDelivered {
		marks.history = marks.history.Delivered()
	}
	if !wasDelivered || s.thorough {
		wait, err = s.syncPool(ctx, pool.ID.Name, marks)
	}
	if errors.Is(err, errNoKubeconfig) && !hypershift.HasOperator(pool.Content) {
		err = nil // No Node has joined, and each that does gets the pool's present values.
	}

	keys, history := record.NodeKeys, marks.history
	if err == nil && wait == "" {
		keys, history = hypershift.NodeKeys(pool.Content), history.Delivered()
	}
	if slices.Equal(keys, record.NodeKeys) && tree.JSON(history) == tree.JSON(record.NodeMarks) {
		return wait, err
	}
	return wait, errors.Join(err, s.live.Records.UpdateCluster(ctx, s.id, func(cluster *state.Cluster) {
		// If a pass has added keys meanwhile, the next step deals with them.
		if entry := cluster.Pools[pool.ID.Name]; entry != nil && slices.Equal(entry.NodeKeys, record.NodeKeys) {
			entry.NodeKeys, entry.NodeMarks = keys, history
		}
	}))
}

// syncPool patches the Nodes of one pool, and says what is left to do.
func (s *step) syncPool(ctx context.Context, pool string, marks poolMarks) (wait string, err error) {
	set, err := s.fleetNodes()
	if err != nil {
		return "", err
	}
	nodes := set.byPool[pool]
	ours := slices.Concat(marks.declared, hypershift.NodeKeys(marks.pool))
	var lastEviction time.Time
	for _, node := range nodes {
		for _, taint := range node.Spec.Taints {
			evicting := taint.Effect == corev1.TaintEffectNoExecute && slices.Contains(ours, taintKey(taint))
			if evicting && taint.TimeAdded != nil && taint.TimeAdded.After(lastEviction) {
				lastEviction = taint.TimeAdded.Time
			}
		}
	}
	policy := s.profile.InPlace
	mayEvict := policy.NoExecuteTaints && time.Since(lastEviction) >= policy.NoExecuteInterval.Duration

	left := 0
	for _, node := range nodes {
		// HyperShift appends its taints blindly, and a duplicate would make it fail on this Node for good.
		if _, synced := node.Annotations[hypershift.LabelsSynced]; !synced {
			left++
			continue
		}
		wanted, evicts := marks.on(node, policy.NoExecuteTaints)
		if evicts && !mayEvict {
			wanted, _ = marks.on(node, false)
			left++
		}
		mayEvict = mayEvict && !evicts
		if sameMarks(node, wanted) && maps.Equal(node.Annotations, wanted.Annotations) {
			continue
		}
		patch, options := nodePatch(node, wanted), metav1.PatchOptions{FieldManager: state.FieldManager}
		_, err := set.guest.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, options)
		if err != nil {
			return "", fmt.Errorf("patching the Node %s: %w", node.Name, err)
		}
	}
	if left > 0 {
		return fmt.Sprintf("%d of %d Nodes have its labels and taints", len(nodes)-left, len(nodes)), nil
	}
	return "", nil
}

// nodePatch carries the resource version, since it replaces the whole list of taints.
func nodePatch(node, wanted *corev1.Node) []byte {
	labels := tree.Map{}
	for key := range node.Labels {
		labels[key] = nil
	}
	for key, value := range wanted.Labels {
		labels[key] = value
	}
	return []byte(tree.JSON(tree.Map{
		"metadata": tree.Map{
			"resourceVersion": node.ResourceVersion,
			"labels":          labels,
			"annotations": tree.Map{
				ownedAnnotation: wanted.Annotations[ownedAnnotation],
				givenAnnotation: wanted.Annotations[givenAnnotation],
			},
		},
		"spec": tree.Map{"taints": wanted.Spec.Taints},
	}))
}
