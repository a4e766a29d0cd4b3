package crdset

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	clusters = "hostedclusters.hypershift.openshift.io"
	pools    = "nodepools.hypershift.openshift.io"
	aws      = "awsclusters.infrastructure.cluster.x-k8s.io"
	azure    = "azureclusters.infrastructure.cluster.x-k8s.io"
)

func ownedBy(instance string) Installed {
	return Installed{Generation: 1, Labels: map[string]string{state.InstanceLabel: instance}}
}

func codesOf(problems fleet.Problems) []string {
	var codes []string
	for _, problem := range problems {
		codes = append(codes, problem.Code)
	}
	return codes
}

func TestSelect(t *testing.T) {
	core := []*fleet.CRD{{Name: pools}, {Name: clusters}}
	with := func(more ...*fleet.CRD) []*fleet.CRD { return slices.Concat(core, more) }
	for name, c := range map[string]struct {
		source                 []*fleet.CRD
		platforms, want, codes []string
	}{
		"only declared platforms": {
			source: with(&fleet.CRD{Name: aws}, &fleet.CRD{Name: azure}), platforms: []string{"AWS"},
			want: []string{aws, clusters, pools},
		},
		"a platform without CRDs": {
			source: core, platforms: []string{"AWS"}, want: []string{clusters, pools}, codes: []string{code.CRDIncomplete},
		},
		"two definitions": {
			source: with(&fleet.CRD{Name: pools, Digest: "other"}),
			want:   []string{clusters, pools}, codes: []string{code.CRDSourceInvalid},
		},
		"no NodePool": {source: core[1:], want: []string{clusters}, codes: []string{code.CRDSourceInvalid}},
	} {
		selected, problems := Select(c.source, fleet.CRDPolicy{Platforms: c.platforms})
		var got []string
		for _, crd := range selected {
			got = append(got, crd.Name)
		}
		if !slices.Equal(got, c.want) || !slices.Equal(codesOf(problems), c.codes) {
			t.Errorf("%s: got %v and %v, want %v and %v", name, got, problems, c.want, c.codes)
		}
	}
}

func TestSuspect(t *testing.T) {
	applied := state.CRD{Digest: "1", Generation: 1}
	edited := ownedBy("default")
	edited.Generation++
	for name, c := range map[string]struct {
		crd       fleet.CRD
		installed Installed
		want      Suspicion
	}{
		"as applied":                 {fleet.CRD{Name: pools, Digest: "1"}, ownedBy("default"), Untouched},
		"a new definition":           {fleet.CRD{Name: pools, Digest: "2"}, ownedBy("default"), Committed},
		"new and also deleted":       {fleet.CRD{Name: pools, Digest: "2"}, Installed{}, Committed},
		"deleted":                    {fleet.CRD{Name: pools, Digest: "1"}, Installed{}, Drifted},
		"edited":                     {fleet.CRD{Name: pools, Digest: "1"}, edited, Drifted},
		"without the instance label": {fleet.CRD{Name: pools, Digest: "1"}, Installed{Generation: 1}, Drifted},
		"without the contract label": {fleet.CRD{Name: aws, Digest: "1"}, ownedBy("default"), Drifted},
	} {
		got := Suspect(&c.crd, applied, c.installed)
		if got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
		forCommits, forDrift := got.NeedsLook(true, false), got.NeedsLook(false, true)
		if forCommits != (c.want == Committed) || forDrift != (c.want == Drifted) {
			t.Errorf("%s: a pass for commits looks: %t, and one for drift: %t", name, forCommits, forDrift)
		}
	}
}

func TestOnlyAnotherInstancesCRDIsLeftAlone(t *testing.T) {
	for owner, want := range map[string]bool{"": false, "default": false, "other": true} {
		if _, got := LeaveAlone(pools, ownedBy(owner), "default"); got != want {
			t.Errorf("owned by %q: got %t", owner, got)
		}
	}
}

func TestPrepareKeepsWhatIsInstalled(t *testing.T) {
	definition := func(stored string, others ...string) tree.Map {
		versions := []any{tree.Map{"name": stored, "storage": true}}
		for _, name := range others {
			versions = append(versions, tree.Map{"name": name})
		}
		return tree.Map{"spec": tree.Map{"versions": versions}}
	}
	live := tree.With(definition("v1"), "Webhook", "spec", "conversion", "strategy")
	for name, c := range map[string]struct {
		source   tree.Map
		warnings int
		fails    bool
	}{
		"the same storage version":   {source: definition("v1", "v2")},
		"another storage version":    {source: definition("v2", "v1"), warnings: 1},
		"without the stored version": {source: definition("v2"), fails: true},
	} {
		crd := &fleet.CRD{Name: pools, Decode: func() (tree.Map, error) { return c.source, nil }}
		content, warnings, err := Prepare(crd, live)
		if (err != nil) != c.fails || len(warnings) != c.warnings {
			t.Errorf("%s: got %v and %v", name, warnings, err)
		}
		if err == nil && (StorageVersion(content) != "v1" || !hasWebhook(content)) {
			t.Errorf("%s: the storage version or the webhook is lost: %v", name, content)
		}
	}
}

func TestDropped(t *testing.T) {
	allow := []string{ID(azure).String()}
	for name, c := range map[string]struct {
		platform, owner    string
		allow, want, codes []string
	}{
		"declared":           {platform: "Azure", allow: allow},
		"not listed":         {platform: "AWS", codes: []string{code.CRDNotSelected}},
		"listed":             {platform: "AWS", allow: allow, want: []string{azure}},
		"another instance's": {platform: "AWS", allow: allow, owner: "other"},
	} {
		profile := fleet.Profile{
			CRDs: fleet.CRDPolicy{Platforms: []string{c.platform}}, Prune: fleet.PrunePolicy{Allow: c.allow},
		}
		got, warnings := Dropped(map[string]Installed{azure: ownedBy(c.owner), pools: {}}, profile, "default", hypershift.Operator{})
		if !slices.Equal(got, c.want) || !slices.Equal(codesOf(warnings), c.codes) {
			t.Errorf("%s: got %v and %v, want %v and %v", name, got, warnings, c.want, c.codes)
		}
	}
}

func TestObstacle(t *testing.T) {
	for want, c := range map[string]struct {
		usage    Usage
		operator hypershift.Operator
	}{
		"": {Usage{ClusterPlatforms: []string{"AWS"}}, hypershift.Operator{Watches: []string{aws}}},

		"a HostedCluster of its platform": {usage: Usage{ClusterPlatforms: []string{"AWS", "Azure"}}},
		"cannot be listed (forbidden)":    {usage: Usage{Err: errors.New("forbidden")}},
		"such as clusters/prod":           {usage: Usage{Object: "clusters/prod"}},
		"set PLATFORMS_INSTALLED=AWS":     {operator: hypershift.Operator{Watches: []string{azure}}},
		"is restarting":                   {operator: hypershift.Operator{Restarting: true}},
	} {
		problem, stays := Obstacle(azure, c.usage, c.operator, []string{"AWS"})
		if stays != (want != "") || !strings.Contains(problem.Message, want) {
			t.Errorf("got %q, want %q", problem.Message, want)
		}
	}
}

func TestOperatorWarnings(t *testing.T) {
	operator := hypershift.Operator{Watches: []string{aws}}
	for name, c := range map[string]struct {
		selected  []*fleet.CRD
		installed map[string]Installed
		codes     []string
	}{
		"selected":  {selected: []*fleet.CRD{{Name: aws}}},
		"installed": {installed: map[string]Installed{aws: {}}},
		"missing":   {codes: []string{code.OperatorNeedsCRD}},
	} {
		if got := OperatorWarnings(operator, c.selected, c.installed, nil); !slices.Equal(codesOf(got), c.codes) {
			t.Errorf("%s: got %v, want %v", name, got, c.codes)
		}
	}
}
