package report_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var set = fixtures.Set

func between(from fixtures.Repo, edits ...fixtures.Edit) *plan.Plan {
	return plan.Between(from.Snapshot(), from.With(edits...).Snapshot(), plan.Options{Now: fixtures.Now})
}

func text(p *plan.Plan) string {
	var out strings.Builder
	report.Terminal{Out: &out}.Plan(p)
	return out.String()
}

func TestGolden(t *testing.T) {
	aws := fixtures.Base("aws").With(set("HostedCluster/prod", "spec.sshKey", "null"),
		fixtures.Profile("waivers: [{code: PlaintextSecret, object: Secret/*/*, reason: a test}]"))
	config := func(name, old, replacement string) fixtures.Edit {
		text := tree.String(aws.Objects["ConfigMap/"+name], "data", "config")
		return fixtures.Source("ConfigMap/"+name, "config", strings.Replace(text, old, replacement, 1))
	}
	bundle := tree.String(aws.Objects["ConfigMap/prod-trust"], "data", "ca-bundle.crt")
	for name, p := range map[string]*plan.Plan{
		"nothing": between(aws),
		"rollout": between(
			aws.With(set("NodePool/prod-batch", "spec", "{replicas: null, autoScaling: {min: 2, max: 10}}"),
				fixtures.Profile("rollouts: {approval: required}")),
			set("NodePool/prod-web", "spec", "{replicas: 5, platform: {aws: {instanceType: m6i.xlarge}}}"),
			config("kubelet", "300", "400")),
		"rotation": between(
			aws.With(set("HostedCluster/stage", "spec.release.image", fixtures.Release("4.20.2")),
				fixtures.PullSecret("stage-1", "old"),
				set("HostedCluster/stage", "spec.pullSecret.name", "stage-1")),
			fixtures.Delete("Secret/stage-1"), fixtures.PullSecret("stage-2", "new"),
			set("HostedCluster/stage", "spec.pullSecret.name", "stage-2"),
			config("mirrors", "spec:", "# Ask the apps team.\nspec:")),
		"avoidable": between(aws,
			fixtures.Source("ConfigMap/ca", "ca-bundle.crt", bundle),
			set("HostedCluster/stage", "spec.additionalTrustBundle.name", "ca")),
		"errors": between(aws, fixtures.Source("ConfigMap/idp-ca", "wrong-key", bundle),
			set("HostedCluster/prod", "spec.configuration.oauth.identityProviders",
				"[{name: sso, type: GitLab, gitlab: {ca: {name: idp-ca}}}]"),
			fixtures.Delete("NodePool/stage-web"), fixtures.Delete("NodePool/prod-db"),
			fixtures.Profile("prune: {allow: [NodePool/clusters/stage-web]}")),
	} {
		for extension, got := range map[string]string{".txt": text(p), ".md": report.Markdown(p, "prod at 1a2b3c4", 0)} {
			file := filepath.Join("testdata", name+extension)
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("%s differs; if that is meant, run go test -update:\n%s", file, diff)
			}
		}
	}
}
