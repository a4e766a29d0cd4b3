package propagate

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// This file decides which of a pool's labels and taints one Node gets. It gets each value once: after that, the mark
// is the hosted cluster's to change, as when a storage driver removes its start-up taint.

const (
	// ownedAnnotation lists, on a Node, the label keys and taints that gitsync may remove from it.
	ownedAnnotation = "gitsync.hcp/owned"
	// givenAnnotation holds, in JSON, the value of each mark that the Node has had. It outlives a lost record.
	givenAnnotation = "gitsync.hcp/given"
)

// poolMarks is what a pool wants on its Nodes, and what is known of its past.
type poolMarks struct {
	pool tree.Map
	// declared are the keys that the pool has had, which its Nodes may still carry.
	declared []string
	history  state.NodeMarks
}

func taintKey(taint corev1.Taint) string {
	return hypershift.TaintKey(taint.Key, string(taint.Effect))
}

// hadBy returns, by key, the values that a Node is not to be given again. isNoted is set if the Node itself says so.
func (p poolMarks) hadBy(node *corev1.Node) (had map[string]string, isNoted bool) {
	if json.Unmarshal([]byte(node.Annotations[givenAnnotation]), &had) == nil && had != nil {
		return had, true
	}
	had = hypershift.NodeValues(p.pool)
	maps.DeleteFunc(had, func(key, _ string) bool { return p.mayHaveMissed(node, key) })
	return had, false
}

// mayHaveMissed judges a Node that has no note of what it was given. HyperShift gave it the marks of its time.
func (p poolMarks) mayHaveMissed(node *corev1.Node, key string) bool {
	mark := p.history.ByKey[key]
	isLabel := strings.HasPrefix(key, hypershift.LabelKey(""))
	hasKey := func(taint corev1.Taint) bool { return taintKey(taint) == key }
	if isLabel || slices.ContainsFunc(node.Spec.Taints, hasKey) {
		// Even a later Node can have an old value, since the Machines of a paused pool keep theirs.
		return mark.Changed || p.history.Unchecked
	}
	// The taint is absent, and adding it in error would make the Node unschedulable. So it takes evidence.
	owned, wasPatched := node.Annotations[ownedAnnotation]
	if wasPatched && !slices.Contains(strings.Split(owned, ","), key) {
		return true // The first release patched the Node before the pool had this taint.
	}
	return !mark.DueSince.IsZero() && !node.CreationTimestamp.After(mark.DueSince)
}

// on returns the Node with the marks that it has yet to get, less those that the pool has dropped.
// evicts is set if that adds or changes a NoExecute taint, which it does only if allowed to.
func (p poolMarks) on(node *corev1.Node, allowNoExecute bool) (wanted *corev1.Node, evicts bool) {
	wanted = node.DeepCopy()
	values := hypershift.NodeValues(p.pool)
	had, isNoted := p.hadBy(node)
	isDue := func(key string) bool {
		value, hadOne := had[key]
		return !hadOne || value != values[key]
	}

	owned := strings.Split(node.Annotations[ownedAnnotation], ",")
	if !isNoted {
		owned = append(owned, p.declared...)
	}
	isDropped := func(key string) bool {
		_, stays := values[key]
		return !stays && slices.Contains(owned, key)
	}
	maps.DeleteFunc(wanted.Labels, func(name, _ string) bool { return isDropped(hypershift.LabelKey(name)) })
	wanted.Spec.Taints = slices.DeleteFunc(wanted.Spec.Taints, func(taint corev1.Taint) bool {
		return isDropped(taintKey(taint))
	})

	for name, value := range tree.Object(p.pool, "spec", "nodeLabels") {
		if isDue(hypershift.LabelKey(name)) {
			metav1.SetMetaDataLabel(&wanted.ObjectMeta, name, tree.String(value))
		}
	}
	given := maps.Clone(values)
	for _, taint := range taintsOf(p.pool) {
		key, noExecute := taintKey(taint), taint.Effect == corev1.TaintEffectNoExecute
		switch {
		case !isDue(key) || carries(wanted, taint):
		case noExecute && !allowNoExecute:
			delete(given, key)
		default:
			setTaint(wanted, taint)
			evicts = evicts || noExecute
		}
	}

	// A Node that HyperShift has given everything needs no note, so most Nodes are never patched.
	hadAll := maps.Equal(had, values)
	if isNoted || !hadAll || !sameMarks(node, wanted) {
		keys := strings.Join(hypershift.NodeKeys(p.pool), ",")
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, givenAnnotation, tree.JSON(given))
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, ownedAnnotation, keys)
	}
	return wanted, evicts
}

func taintsOf(pool tree.Map) (taints []corev1.Taint) {
	for _, item := range tree.List(pool, "spec", "taints") {
		taints = append(taints, corev1.Taint{
			Key:    tree.String(item, "key"),
			Value:  tree.String(item, "value"),
			Effect: corev1.TaintEffect(tree.String(item, "effect")),
		})
	}
	return taints
}

func sameTaint(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }

func carries(node *corev1.Node, taint corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return sameTaint(other, taint) })
}

func sameMarks(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, sameTaint)
}

func setTaint(node *corev1.Node, taint corev1.Taint) {
	if taint.Effect == corev1.TaintEffectNoExecute {
		taint.TimeAdded = new(metav1.Now())
	}
	i := slices.IndexFunc(node.Spec.Taints, func(existing corev1.Taint) bool { return existing.MatchTaint(&taint) })
	if i >= 0 {
		node.Spec.Taints[i] = taint
	} else {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}
