package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// withAnyAgent names an agent for tests in which none has to run.
var withAnyAgent = "inPlace: {preflight: false, agent: {image: example.com/agent@sha256:" + strings.Repeat("a", 64) + "}}"

func TestNoAgentIsPromisedWhereItCannotBeInstalled(t *testing.T) {
	w := newWorld(t, "a")
	w.profile(withAnyAgent)
	for _, file := range []string{"cluster", "web", "batch"} {
		w.Replace("clusters/a/"+file+".yaml", "4.20.2", "4.16.30")
	}
	w.Commit("start")
	w.Write("clusters/a/trust.yaml", w.manifest("ConfigMap", "a-trust", "ca-bundle.crt", string(testenv.NewCA(t))))
	w.addToSpec("clusters/a/cluster.yaml", "additionalTrustBundle: {name: a-trust}")
	pool := w.plan(0, "plan").expectPool("a-web", plan.Replace, plan.Now)
	w.expectText(pool.Reasons[0].Hint, "cannot be installed before OpenShift 4.17")
}

func TestAnAssumedSyncerIsNotCertain(t *testing.T) {
	w := newWorld(t, "a")
	w.Commit("start")
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("second", "second"))
	w.Replace("clusters/a/cluster.yaml", "a-pull-secret", "second")
	pool := w.plan(0, "plan").expectPool("a-web", plan.Patch, "")
	if pool.Certain {
		t.Fatalf("an offline plan is certain of the syncer: %+v", pool)
	}
	w.expectText(fmt.Sprint(pool.Reasons), "assumes that HyperShift's pull secret syncer runs")
}
