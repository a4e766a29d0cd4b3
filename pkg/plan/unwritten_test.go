package plan_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestWhatTheDefaultingWebhookCompletesIsAWarning(t *testing.T) {
	const cluster, pool = "HostedCluster/kv", "NodePool/kv-web"
	oneService := set(cluster, "spec.services",
		"[{service: APIServer, servicePublishingStrategy: {type: LoadBalancer}}]")
	base := fixtures.Base("kubevirt")
	empty := base.With(drop(cluster), drop(pool), drop("NodePool/kv-db"))
	for name, test := range map[string]struct {
		from, to fixtures.Repo
		warnings int
		fails    bool
	}{
		"some services":  {empty, base.With(oneService), 1, false},
		"no services":    {empty, base.With(set(cluster, "spec.services", "null")), 1, false},
		"no base domain": {empty, base.With(set(cluster, "spec.dns.baseDomain", "null")), 1, false},
		"no releases": {empty,
			base.With(set(cluster, "spec.release", "null"), set(pool, "spec.release", "null")), 2, false},
		"no management":       {empty, base.With(set(pool, "spec.management", "null")), 1, false},
		"no kubevirt section": {empty, base.With(set(pool, "spec.platform.kubevirt", "null")), 1, false},
		"beside a real fault": {empty, base.With(oneService, set(cluster, "spec.fips", "maybe")), 1, true},
		"a later edit": {base.With(oneService),
			base.With(oneService, set(cluster, "spec.channel", "fast")), 1, false},

		// The webhook sees only creations.
		"services dropped later": {base, base.With(oneService), 0, true},
		"release dropped later":  {base, base.With(set(pool, "spec.release", "null")), 0, true},
	} {
		p := plan.Between(test.from.Snapshot(), test.to.Snapshot(), plan.Options{CRDs: crds(), Now: fixtures.Now})
		expect(t, p, name+": warnings", len(problemsOf(p, code.NeedsDefaulting)), test.warnings)
		expect(t, p, name+": fails", p.Summary.Errors > 0, test.fails)
	}
}

func TestTheOperatorsOwnStateIsNotDroppedSilently(t *testing.T) {
	exported := annotate(web, "hypershift.openshift.io/nodePoolCurrentConfig", "abc")
	p := change{after: edits{exported, set(web, "spec.replicas", "4")}}.plan()
	expect(t, p, "warnings", len(problemsOf(p, code.FieldNotWritten)), 1)

	p = change{after: edits{exported}}.plan()
	expect(t, p, "warnings for that alone", len(problemsOf(p, code.FieldNotWritten)), 1)

	// The operator sets this one only if it is missing, so it can be written.
	p = change{after: edits{annotate(prod, "hypershift.openshift.io/management-platform", "AWS")}}.plan()
	expect(t, p, "changes", len(p.Changes), 1)
}
