package apply_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Sync a snapshot twice: the second time there is nothing to do. A real program gets its snapshot
// from package source, and its configuration from a kubeconfig.
func ExampleCluster_Sync() {
	ctx := context.Background()
	greeting := fleet.NewObject(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]any{"namespace": "example", "name": "greeting"},
		"data":     map[string]any{"text": "hello"},
	})
	snapshot := &fleet.Snapshot{Profile: fleet.DefaultProfile(), Objects: map[fleet.ID]*fleet.Object{greeting.ID: greeting}}

	cluster, err := apply.Connect(ctx, config, apply.Options{Instance: "example"})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	for range 2 {
		done, err := cluster.Sync(ctx, snapshot, apply.SyncOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(done.Summary.Creations, "created,", done.Summary.Errors, "errors")
	}
	// Output:
	// 1 created, 0 errors
	// 0 created, 0 errors
}
