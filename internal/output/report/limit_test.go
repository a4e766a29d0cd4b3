package report_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// largePlan resizes 600 pools of two nodes, in 200 clusters, each in its own way. The last cluster has an error.
func largePlan() *plan.Plan {
	base := fixtures.Base("aws")
	small := base.Snapshot()
	fleetOf := func(instanceType, lastRegion string) *fleet.Snapshot {
		large := *small
		large.Objects = maps.Clone(small.Objects)
		add := func(content tree.Map, name string) {
			object := fleet.NewObject(tree.With(content, name, "metadata", "name"))
			large.Objects[object.ID] = object
		}
		for i := range 600 {
			cluster := fmt.Sprintf("team-%03d", i/3)
			add(base.Objects["HostedCluster/stage"], cluster)
			pool := tree.With(base.Objects["NodePool/stage-web"], cluster, "spec", "clusterName")
			add(tree.With(pool, fmt.Sprint(instanceType, i), "spec", "platform", "aws", "instanceType"), fmt.Sprintf("%s-%d", cluster, i%3))
		}
		add(tree.With(base.Objects["HostedCluster/stage"], lastRegion, "spec", "platform", "aws", "region"), "team-199")
		return &large
	}
	return plan.Between(fleetOf("m6i.large", "us-east-2"), fleetOf("m7i.large", "eu-west-1"),
		plan.Options{Now: fixtures.Now})
}

func TestLargePlansAreCut(t *testing.T) {
	p := largePlan()
	for _, limit := range []int{65536, 100000, 4000} {
		markdown := report.Markdown(p, "prod", limit)
		if len(markdown) > limit || len(markdown) < limit/2 {
			t.Errorf("the comment has %d bytes under a limit of %d", len(markdown), limit)
		}
		if first, _, _ := strings.Cut(markdown, "\n"); !strings.Contains(first, "replaces 1,200 nodes in 600 pools") {
			t.Errorf("the first line is %q", first)
		}
		for _, want := range []string{"**RegionChanged**", "left out for length"} {
			if !strings.Contains(markdown, want) {
				t.Errorf("the comment of %d bytes lacks %q", limit, want)
			}
		}
		if strings.Count(markdown, "<details>") != strings.Count(markdown, "</details>") ||
			strings.Count(markdown, "```")%2 != 0 {
			t.Errorf("the cut at %d bytes leaves a fold or a fence open", limit)
		}
	}
}

func TestOneLargeValueDoesNotCrowdOutTheRest(t *testing.T) {
	p := plan.Empty(
		fleet.Problem{Severity: fleet.Error, Code: "A", Message: strings.Repeat("x", 1<<20)},
		fleet.Problem{Severity: fleet.Error, Code: "Second"},
	)
	p.Add([]plan.Change{
		{Object: "large", Fields: []plan.Field{{Path: "a", After: strings.Repeat("line\n", 1<<14)}}},
		{Object: "last"},
	})
	markdown := report.Markdown(p, "", 65536)
	if !strings.Contains(markdown, "Second") || !strings.Contains(markdown, "`last`") {
		t.Errorf("something is missing from\n%s", markdown)
	}
}
