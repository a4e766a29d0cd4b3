package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

func TestAPatchIsPlannedApartFromWhatOthersWaitFor(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.profile("rollouts: {approval: required}")
	w.bringUp(standin.Options{})
	w.Replace("clusters/a/web.yaml", "m6i.large", "m6i.xlarge")
	w.Commit("a rollout that waits")
	service := w.run()
	waiting := service.awaitState("a", status.Waiting).Waiting[0]

	// A commit that meets a pass over the whole fleet is planned with it, so it may take a few.
	replicas := 3
	w.eventually("a plan that leaves the waiting rollout out", func() bool {
		w.Replace("clusters/b/web.yaml", fmt.Sprint("replicas: ", replicas), fmt.Sprint("replicas: ", replicas+1))
		replicas++
		commit := w.Commit("scale b")
		w.await(pools, "b-web", "spec.replicas", fmt.Sprint(replicas))
		w.eventually("the commit to be logged", func() bool { return strings.Contains(service.log(), commit+" verdict=") })
		return strings.Contains(service.log(), commit+` verdict="replaces no nodes`)
	})
	if still := service.awaitState("a", status.Waiting).Waiting[0]; still.ID != waiting.ID {
		t.Fatalf("the rollout is now %+v", still)
	}
	w.expectRollouts(map[string]int{})
	w.gitsync(0, "approve", waiting.ID)
	service.awaitState("a", status.InSync)
	w.expectRollouts(map[string]int{"a-web": 1})
}
