package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPreviewPastALimitSaysWhichAndEnds(t *testing.T) {
	f := newForgeWorld(t)
	f.push("main")
	f.environment = append(f.environment, "GITSYNC_REPO="+f.url, "GITSYNC_FORGE_TOKEN="+f.gitea.Token)

	const configMap = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: clusters}\n"
	var many strings.Builder
	for i := range 12_000 {
		fmt.Fprintf(&many, configMap, fmt.Sprint("c", i))
	}
	for _, c := range []struct{ branch, manifests, flag, want string }{
		{
			"heavy", fmt.Sprintf(configMap, "c") + "x: [" + strings.Repeat("{a},", 640_000) + "]\n",
			"--worker-memory=96", "the preview needs more than 96 MiB of memory",
		},
		{"slow", many.String(), "--worker-timeout=3s", "the preview took more than 3s"},
	} {
		f.Git("checkout", "-q", "main")
		f.Write("clusters/built/all.yaml", c.manifests)
		f.Write("clusters/built/kustomization.yaml", "resources: [all.yaml]\n")
		head := f.push(c.branch)
		number := f.gitea.OpenPullRequest(t, "fleet", c.branch, "main")

		f.gitsync(2, "preview", "--forge", "gitea", "--pr", fmt.Sprint(number), c.flag)
		f.awaitComment(number, c.want)
		f.awaitStatus(head, "gitsync/"+f.name+"/preview", "failure", "")
	}
}

func TestAFatalErrorShowsARepositoryPathAsText(t *testing.T) {
	w := newWorld(t, "a")
	w.Write("clusters/\x1b]0;title\x07\n::error::forged/"+strings.Repeat("d/", 70)+"a.yaml", "a: 1")
	_, printed := w.execute(1, "plan")
	w.expectText(printed, "::error::forged", "narrow the roots")
	if strings.ContainsAny(printed, "\x1b\x07") || strings.Contains(printed, "\n::error::") {
		t.Errorf("the error is %q", printed)
	}
}
