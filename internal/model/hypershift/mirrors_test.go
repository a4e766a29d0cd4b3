package hypershift_test

import (
	"fmt"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestAddedMirrors(t *testing.T) {
	rules := func(list string) []hypershift.Mirror {
		return hypershift.ClusterMirrors(fixtures.Decode("spec: {imageContentSources: [" + list + "]}"))
	}
	for after, want := range map[string]string{
		"{source: a, mirrors: [p, q]}":                                         "[]",
		"{source: a, mirrors: [p]}, {source: a, mirrors: [q, r]}":              "[{a [r] false}]",
		"{source: b, mirrors: [r]}, {source: a, mirrors: [p, q]}":              "[{b [r] false}]",
		"{source: a, mirrors: [q, p]}":                                         "unsafe",
		"{source: a, mirrors: [r, p, q]}":                                      "unsafe",
		"{source: b, mirrors: [p, q]}":                                         "unsafe",
		"{source: a, mirrors: [p, q], mirrorSourcePolicy: NeverContactSource}": "unsafe",
	} {
		got := "unsafe"
		if added, ok := hypershift.AddedMirrors(rules("{source: a, mirrors: [p, q]}"), rules(after)); ok {
			got = fmt.Sprint(added)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", after, got, want)
		}
	}
}

func TestMirrorCovers(t *testing.T) {
	for source, want := range map[string]bool{"r.example.com": true, "r.example.com/team/app": true, "*.example.com": true, "r.example.com/te": false, "*.example.org": false} {
		if _, got := (hypershift.Mirror{Source: source}).Covers("r.example.com/team/app@sha256:0abc"); got != want {
			t.Errorf("%s: got %v, want %v", source, got, want)
		}
	}
}
