package released_test

import (
	"fmt"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// One commit scales a pool and changes its instance type. Snapshots usually come from package source.
func Example_plan() {
	snapshot := func(replicas int64, instanceType string) *fleet.Snapshot {
		pool := fleet.NewObject(map[string]any{
			"apiVersion": "hypershift.openshift.io/v1beta1",
			"kind":       "NodePool",
			"metadata":   map[string]any{"namespace": "clusters", "name": "web"},
			"spec": map[string]any{
				"clusterName": "prod",
				"replicas":    replicas,
				"management":  map[string]any{"upgradeType": "Replace"},
				"platform":    map[string]any{"type": "AWS", "aws": map[string]any{"instanceType": instanceType}},
			},
		})
		return &fleet.Snapshot{Profile: fleet.DefaultProfile(), Objects: map[fleet.ID]*fleet.Object{pool.ID: pool}}
	}

	p := plan.Between(snapshot(3, "m6i.large"), snapshot(5, "m6i.xlarge"), plan.Options{})

	for _, pool := range p.Pools {
		fmt.Printf("%s: %s %d nodes in %d waves\n", pool.Name, pool.Action, pool.Nodes, pool.Waves)
	}
	for _, field := range p.Changes[0].Fields {
		fmt.Printf("%s: %v to %v, %s\n", field.Path, field.Before, field.After, field.Effect)
	}
	// Output:
	// web: replace 3 nodes in 3 waves
	// spec.platform.aws.instanceType: m6i.large to m6i.xlarge, rollout
	// spec.replicas: 3 to 5, in-place
}
