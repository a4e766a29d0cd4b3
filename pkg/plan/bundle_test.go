package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func TestATrustBundleMustSurviveJoiningTheProxyCA(t *testing.T) {
	cut := strings.TrimSpace(firstCA)
	bundle := func(text string) edits { return edits{put("ConfigMap/trust", hypershift.BundleKey, text)} }
	proxyCA := func(text string) edits {
		return edits{put("ConfigMap/proxy", hypershift.BundleKey, text), set(stage, hypershift.ProxyCAPath, "proxy")}
	}
	sound := slices.Concat(bundle(firstCA), proxyCA(secondCA))
	for name, test := range map[string]struct {
		before, after edits
		want          fleet.Severity
	}{
		"the bundle loses its newline": {sound, bundle(cut), fleet.Error},
		"the proxy CA comes later":     {bundle(cut), proxyCA(secondCA), fleet.Error},
		"one ConfigMap for both":       {bundle(cut), edits{set(stage, hypershift.ProxyCAPath, "trust")}, fleet.Error},
		"the proxy CA goes only with a rollout": {
			sound, append(bundle(cut), set(stage, "spec.configuration.proxy", "null")), fleet.Error,
		},
		"it was so before": {
			slices.Concat(bundle(cut), proxyCA(secondCA)), edits{set(stage, "spec.channel", "fast")}, fleet.Warning,
		},
		"the proxy CA is not in Git": {
			append(bundle(firstCA), set(stage, hypershift.ProxyCAPath, "elsewhere")), bundle(cut), fleet.Warning,
		},
		"no proxy CA":                        {bundle(firstCA), bundle(cut), ""},
		"the proxy CA begins with a newline": {bundle(cut), proxyCA("\n" + secondCA), ""},
		"the proxy CA lacks its newline":     {sound, proxyCA(strings.TrimSpace(secondCA)), ""},
		"the newline is added":               {slices.Concat(bundle(cut), proxyCA(secondCA)), bundle(firstCA), ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := change{before: append(edits{set(stage, hypershift.TrustBundlePath, "trust")}, test.before...),
				after: test.after}.plan()
			found := problemsOf(p, code.MissingFinalNewline)
			if test.want == "" {
				expect(t, p, "problems", len(found), 0)
				return
			}
			if len(found) != 1 {
				t.Fatalf("want one problem:\n%s", text(p))
			}
			expect(t, p, "severity", found[0].Severity, test.want)
			expect(t, p, "place", found[0].Object+" "+found[0].Path, "ConfigMap/clusters/trust data[ca-bundle.crt]")
			expectText(t, p, "end the value with a newline")
		})
	}

	// The other user of the bundle has no proxy CA, and would be glad to have it written.
	shared := append(edits{set(stage, hypershift.TrustBundlePath, "trust"), set(prod, hypershift.TrustBundlePath, "trust")},
		sound...)
	p := change{before: shared, after: bundle(cut)}.plan()
	expect(t, p, "the shared bundle is held by", p.Changes[0].Held, "error")
}
