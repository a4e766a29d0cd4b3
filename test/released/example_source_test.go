package released_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing/fstest"

	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func Example_source() {
	directory, err := os.MkdirTemp("", "fleet")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(directory)
	if err := os.CopyFS(directory, fstest.MapFS{
		"gitsync.yaml":           {Data: []byte("{apiVersion: gitsync.hcp/v1, kind: Profile, roots: [clusters/*]}")},
		"clusters/prod/ns.yaml":  {Data: []byte("{apiVersion: v1, kind: Namespace, metadata: {name: clusters}}")},
		"clusters/test/web.yaml": {Data: []byte("spec:\n\treplicas: 2\n")},
	}); err != nil {
		log.Fatal(err)
	}

	repository, err := source.Open(source.Options{Location: directory})
	if err != nil {
		log.Fatal(err)
	}
	defer repository.Close()
	// For a commit, call Resolve and then Snapshot.
	snapshot, err := repository.WorkingTree(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for id, object := range snapshot.Objects {
		fmt.Println(id, "in", object.File)
	}
	for _, problem := range snapshot.Problems {
		fmt.Println(problem)
	}
	// Output:
	// Namespace/clusters in clusters/prod/ns.yaml
	// clusters/test/web.yaml:2: the line is indented with a tab, which YAML forbids; use spaces
}
