package propagate

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// nodeSet is a hosted cluster's Nodes.
type nodeSet struct {
	guest  kubernetes.Interface
	byPool map[string][]*corev1.Node
	// withoutPool holds the Nodes that belong to no Machine.
	withoutPool []*corev1.Node
}

// listNodes assigns Nodes to pools by their Machines, since a tenant can edit a Node's labels.
// Without Machines, the label has to do.
func (s *step) listNodes(ctx context.Context) (*nodeSet, error) {
	connection, err := s.live.Guest(ctx, s.id)
	if err != nil {
		return nil, err
	}
	nodes, err := connection.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("the hosted cluster cannot be reached: %w", err)
	}
	machines, err := s.machines()
	if err != nil {
		return nil, err
	}
	pools := map[string]string{}
	for _, machine := range machines {
		pools[hypershift.NodeOfMachine(machine)] = hypershift.PoolOfMachine(machine)
	}
	set := &nodeSet{guest: connection, byPool: map[string][]*corev1.Node{}}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		pool := pools[node.Name]
		if len(machines) == 0 {
			pool = node.Labels[hypershift.PoolKey]
		}
		if pool == "" {
			set.withoutPool = append(set.withoutPool, node)
		} else if node.DeletionTimestamp == nil {
			set.byPool[pool] = append(set.byPool[pool], node)
		}
	}
	return set, nil
}
