package released_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// config is never set: this example needs an API server, so it names no output and is only compiled.
var config *rest.Config

// Sync a snapshot twice: the second time there is nothing to do. A real program gets its snapshot
// from package source, and its configuration from a kubeconfig.
func Example_apply() {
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
}
