package propagate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// ownedAnnotation lists, on a Node, the label keys and taints that gitsync may remove from it.
const ownedAnnotation = "gitsync.hcp/owned"

// syncNodeSpecs gives existing Nodes their pool's labels and taints, which HyperShift sets only once.
func (s *step) syncNodeSpecs(ctx context.Context) {
	specs, stage := map[string]string{}, state.Stage{}
	for _, pool := range s.pools {
		name, keys := pool.ID.Name, hypershift.NodeKeys(pool.Content)
		declared := cmp.Or(s.record.Pools[name], &state.Pool{}).NodeKeys
		if len(keys)+len(declared) == 0 {
			continue
		}
		labels, taints := tree.Get(pool.Content, "spec", "nodeLabels"), tree.Get(pool.Content, "spec", "taints")
		specs[name] = s.key.Digest(tree.JSON([]any{labels, taints, s.profile.InPlace.NoExecuteTaints}))
		delivered := s.delivery.NodeSpecs[name] == specs[name] && slices.Equal(keys, declared)
		if delivered && !s.thorough {
			continue
		}
		wait, err := s.syncPool(ctx, pool, declared)
		if errors.Is(err, errNoKubeconfig) && !hypershift.HasOperator(pool.Content) {
			err = nil // No Node has joined, and each that does gets the pool's present values.
		}
		if err == nil && wait == "" {
			err = s.live.Records.UpdateCluster(ctx, s.id, func(record *state.Cluster) {
				if entry := record.Pools[name]; entry != nil && slices.Equal(entry.NodeKeys, declared) {
					entry.NodeKeys = keys
				}
			})
		}
		if err != nil {
			wait = err.Error()
		}
		if wait != "" {
			stage = pending("pool %s: %s", name, wait)
		}
		if wait != "" || len(keys) == 0 {
			delete(specs, name)
		}
	}
	s.delivery.NodeSpecs, s.delivery.Nodes = specs, stage
}

// syncPool patches the Nodes of one pool, and says what is left to do.
func (s *step) syncPool(ctx context.Context, pool *fleet.Object, declared []string) (wait string, err error) {
	set, err := s.fleetNodes()
	if err != nil {
		return "", err
	}
	nodes := set.byPool[pool.ID.Name]
	ours := slices.Concat(declared, hypershift.NodeKeys(pool.Content))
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
		wanted, evicts := withPoolSpec(node, pool.Content, declared, s.profile.InPlace.NoExecuteTaints)
		if evicts && !mayEvict {
			wanted, _ = withPoolSpec(node, pool.Content, declared, false)
			left++
		}
		mayEvict = mayEvict && !evicts
		if maps.Equal(wanted.Labels, node.Labels) && equality.Semantic.DeepEqual(wanted.Spec.Taints, node.Spec.Taints) {
			continue
		}
		options := metav1.PatchOptions{FieldManager: state.FieldManager}
		_, err := set.guest.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, nodePatch(node, wanted), options)
		if err != nil {
			return "", fmt.Errorf("patching the Node %s: %w", node.Name, err)
		}
	}
	if left > 0 {
		return fmt.Sprintf("%d of %d Nodes have its labels and taints", len(nodes)-left, len(nodes)), nil
	}
	return "", nil
}

func taintKey(taint corev1.Taint) string {
	return "taint:" + taint.Key + ":" + string(taint.Effect)
}

// withPoolSpec returns the Node with the pool's labels and taints, less those that the pool has dropped.
// evicts is set if that adds or changes a NoExecute taint, which it does only if allowed to.
func withPoolSpec(
	node *corev1.Node, pool tree.Map, declared []string, allowNoExecute bool,
) (wanted *corev1.Node, evicts bool) {
	wanted, keys := node.DeepCopy(), hypershift.NodeKeys(pool)
	owned := slices.Concat(declared, strings.Split(node.Annotations[ownedAnnotation], ","))
	dropped := func(key string) bool { return slices.Contains(owned, key) && !slices.Contains(keys, key) }
	wanted.Annotations[ownedAnnotation] = strings.Join(keys, ",")

	maps.DeleteFunc(wanted.Labels, func(key, _ string) bool { return dropped("label:" + key) })
	for key, value := range tree.Object(pool, "spec", "nodeLabels") {
		metav1.SetMetaDataLabel(&wanted.ObjectMeta, key, tree.String(value))
	}
	wanted.Spec.Taints = slices.DeleteFunc(wanted.Spec.Taints, func(taint corev1.Taint) bool {
		return dropped(taintKey(taint))
	})
	for _, item := range tree.List(pool, "spec", "taints") {
		taint := corev1.Taint{
			Key:    tree.String(item, "key"),
			Value:  tree.String(item, "value"),
			Effect: corev1.TaintEffect(tree.String(item, "effect")),
		}
		i := slices.IndexFunc(wanted.Spec.Taints, func(existing corev1.Taint) bool { return existing.MatchTaint(&taint) })
		noExecute := taint.Effect == corev1.TaintEffectNoExecute
		upToDate := i >= 0 && wanted.Spec.Taints[i].Value == taint.Value
		forbidden := noExecute && !allowNoExecute
		if upToDate || forbidden {
			continue
		}
		if noExecute {
			evicts, taint.TimeAdded = true, new(metav1.Now())
		}
		if i >= 0 {
			wanted.Spec.Taints[i] = taint
		} else {
			wanted.Spec.Taints = append(wanted.Spec.Taints, taint)
		}
	}
	return wanted, evicts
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
			"annotations":     tree.Map{ownedAnnotation: wanted.Annotations[ownedAnnotation]},
		},
		"spec": tree.Map{"taints": wanted.Spec.Taints},
	}))
}
