package staging

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

const concurrentLeaseWrites = 8

// members returns a pool's nodes, sorted by name. An assignment or report is ignored if it cannot be read,
// or is about an earlier Node of the same name.
func (s *store) members(pool Pool) []member {
	members := make([]member, len(pool.Nodes))
	for i, node := range pool.Nodes {
		m := &members[i]
		m.Node = node
		lease, ok := s.leases[node.Name]
		if !ok {
			continue
		}
		a := annotation[protocol.Assignment](lease, protocol.AssignmentAnnotation)
		if a.NodeUID == string(node.UID) && a.Pool == pool.Name {
			m.assignment = a
		}
		r := annotation[protocol.Report](lease, protocol.ReportAnnotation)
		if r.NodeUID == string(node.UID) && lease.Spec.RenewTime != nil {
			// The text comes from a node and ends up in records and status.
			r.Error = fmt.Sprintf("%.600s", r.Error)
			m.report, m.heartbeat = r, lease.Spec.RenewTime.Time
		}
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func annotation[T any](lease *coordinationv1.Lease, key string) T {
	var value, zero T
	if json.Unmarshal([]byte(lease.Annotations[key]), &value) != nil {
		return zero
	}
	return value
}

// assign makes each Node's Lease carry its assignment.
func (s *store) assign(ctx context.Context, assignments map[string]protocol.Assignment) error {
	var group errgroup.Group
	group.SetLimit(concurrentLeaseWrites)
	for node, assignment := range assignments {
		s.inUse.Insert(assignment.Target)
		group.Go(func() error {
			if err := s.writeAssignment(ctx, node, assignment); err != nil {
				return fmt.Errorf("writing Lease %s: %w", node, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *store) writeAssignment(ctx context.Context, node string, assignment protocol.Assignment) error {
	encoded, err := json.Marshal(assignment)
	if err != nil {
		return err
	}
	annotations := map[string]string{protocol.AssignmentAnnotation: string(encoded)}
	client := s.guest.CoordinationV1().Leases(protocol.Namespace)
	live, exists := s.leases[node]
	if !exists {
		lease := &coordinationv1.Lease{ObjectMeta: namespaced(node)}
		lease.Annotations = annotations
		_, err := client.Create(ctx, lease, createOptions)
		return err
	}
	if live.Annotations[protocol.AssignmentAnnotation] == string(encoded) {
		return nil
	}
	// A patch cannot conflict with the agent's report.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
