package apply_test

import (
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// config reaches a real API server that has HyperShift's CRDs.
var config *rest.Config

func TestMain(m *testing.M) {
	server, err := testenv.StartAPIServer()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Stop() //nolint:errcheck // Nothing is left to do about it.
	if err := server.InstallHyperShiftCRDs(); err != nil {
		panic(err)
	}
	config = server.Config
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A long-lived repository and cluster reuse parsed files, built roots and settled objects. Over a seeded
// series of commits, good and bad, each of their plans must equal that of a pair which has seen nothing.
func TestCachedPlanEqualsOneFromScratch(t *testing.T) {
	ctx, random := t.Context(), rand.New(rand.NewPCG(8, 8))
	repo := testenv.NewRepo(t)
	repo.Copy(filepath.Join(testenv.Top(), "examples", "repo-layout"), ".")
	repo.Replace("gitsync.yaml", "preflight: true", "preflight: false")
	repo.Replace("gitsync.yaml", "maxConcurrentPools: 5", "maxConcurrentPools: 2")
	set := func(file, pattern, replacement string) {
		repo.Write(file, regexp.MustCompile(pattern).ReplaceAllString(repo.Read(file), replacement))
	}
	toggle := func(file, text string) {
		if _, err := os.Stat(filepath.Join(repo.Dir, file)); err == nil {
			repo.Remove(file)
		} else {
			repo.Write(file, text)
		}
	}
	swap := func(file, a, b string) { repo.Write(file, strings.NewReplacer(a, b, b, a).Replace(repo.Read(file))) }
	edits := []func(n int){
		func(n int) { set("clusters/prod/web.yaml", `replicas: \d+`, fmt.Sprint("replicas: ", 1+n%5)) },
		func(n int) {
			set("clusters/prod/batch.yaml", `instanceType: \S+`, fmt.Sprint("instanceType: c", n, ".large"))
		},
		func(n int) { set("clusters/prod/kubelet.yaml", `maxPods: \d+`, fmt.Sprint("maxPods: ", 200+n)) },
		func(n int) { set("bases/kubevirt/workers.yaml", `cores: \d+`, fmt.Sprint("cores: ", 1+n%7)) },
		func(n int) { set("clusters/lab/pull-secret.yaml", `registry\d*\.`, fmt.Sprint("registry", n, ".")) },
		func(int) { swap("clusters/prod/ssh-key.yaml", " ops@", "  ops@") },
		func(int) { swap("clusters/prod/cluster.yaml", "baseDomain: example.com", "baseDomain: example.org") },
		func(int) { swap("gitsync.yaml", "approval: automatic", "approval: required") },
		func(int) { toggle("clusters/prod/broken.yaml", "kind: [") },
		func(int) {
			toggle("clusters/spare.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: spare, namespace: clusters}}")
		},
	}

	options := apply.Options{Instance: "cached", Logger: slog.New(slog.DiscardHandler)}
	read := func(repository *source.Repository, commit string) *fleet.Snapshot {
		return must(repository.Snapshot(ctx, must(repository.Resolve(ctx, commit))))
	}
	warmRepository, warm := must(source.Open(source.Options{Location: repo.Dir})), must(apply.Connect(ctx, config, options))
	defer warm.Close()
	changes := 0
	for n := range 40 {
		commit := repo.Commit(fmt.Sprint("commit ", n))
		snapshot := read(warmRepository, commit)
		cached := must(warm.Plan(ctx, snapshot, apply.CommitsOnly))

		cold := must(apply.Connect(ctx, config, options))
		scratch := must(cold.Plan(ctx, read(must(source.Open(source.Options{Location: repo.Dir})), commit), apply.CommitsOnly))
		cold.Close()
		if diff := cmp.Diff(scratch, cached); diff != "" {
			t.Fatalf("commit %d (-from scratch +cached):\n%s", n, diff)
		}
		changes += len(cached.Changes)

		must(warm.Sync(ctx, snapshot, apply.SyncOptions{Scope: apply.CommitsOnly}))
		for range 1 + random.IntN(2) {
			edits[random.IntN(len(edits))](n)
		}
	}
	if changes < 40 {
		t.Fatalf("the plans had only %d changes between them", changes)
	}
}
