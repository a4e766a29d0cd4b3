package scaffold

import (
	"fmt"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Settings are what a first profile says. All else is written with its default.
type Settings struct {
	Roots, Exclude, Platforms []string
	Charts                    []fleet.Chart
	// SkippedKinds are in the roots, and not managed.
	SkippedKinds                                  []string
	Namespace, OperatorVersion, ManagementCluster string
}

// Text returns the profile.
func (s Settings) Text() string {
	var text strings.Builder
	line := func(format string, values ...any) { fmt.Fprintf(&text, format+"\n", values...) }
	line("apiVersion: gitsync.hcp/v1\nkind: Profile")
	line("# Everything in the roots and charts is applied. Remove any that is a skeleton or an example.")
	line("roots: %s", list(s.Roots))
	if len(s.Charts) > 0 {
		line("charts:")
	}
	for _, chart := range s.Charts {
		line("  - %s", chartText(chart))
	}
	if s.Namespace != "" {
		line("namespace: %s # of the objects that name none", tree.JSON(s.Namespace))
	}
	line("exclude: %s", list(s.Exclude))
	if len(s.SkippedKinds) > 0 {
		line("extraKinds: [] # also found, and skipped unless listed: %s", list(s.SkippedKinds))
	} else {
		line("extraKinds: []")
	}
	if s.ManagementCluster != "" {
		line("managementCluster: {id: %q} # nothing is applied to any other", s.ManagementCluster)
	}
	const operator = `operator: {version: %q} # the release of your HyperShift operator, by whose rules offline plans go`
	if s.OperatorVersion != "" {
		line(operator, s.OperatorVersion)
	} else {
		line("# "+operator, "4.21")
	}
	line("crds:\n  platforms: %s", list(s.Platforms))
	return text.String() + defaults
}

const defaults = `  # source: {path: crds} # the output of hypershift install render; without it gitsync installs no CRDs
rollouts:
  approval: automatic # or: required
  maxConcurrentPools: 5
prune:
  allow: [] # a cluster or pool is deleted only if listed, as HostedCluster/clusters/prod
drift:
  schedule: "*/10 * * * *"
  action: correct # or: report
`

func list(values []string) string {
	return strings.ReplaceAll(tree.JSON(append([]string{}, values...)), `","`, `", "`)
}

func chartText(chart fleet.Chart) string {
	text := "{chart: " + tree.JSON(chart.Chart)
	if len(chart.Values) > 0 {
		text += ", values: " + list(chart.Values)
	}
	if chart.Each != "" {
		text += ", each: " + tree.JSON(chart.Each)
	}
	if chart.Release != "" {
		text += ", release: " + tree.JSON(chart.Release)
	}
	return text + ", namespace: " + tree.JSON(chart.Namespace) + "}"
}

// proposal reads what was chosen, as a whole, to fill in the rest of the profile.
func (p *proposer) proposal(chosen selection) (*Proposal, error) {
	proposal := &Proposal{LeftOut: p.leftOut, Found: chosen.roots}
	for _, chart := range chosen.charts {
		proposal.Found = append(proposal.Found, chartText(chart))
	}
	if len(proposal.Found) == 0 {
		proposal.Profile = Settings{Roots: []string{"clusters/*"}}.Text()
		return proposal, nil
	}
	snapshot, err := p.load(chosen)
	if err != nil {
		return nil, err
	}
	platforms, excluded, skipped := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for id, object := range snapshot.Objects {
		if id.IsPool() {
			proposal.Pools++
		} else if id.IsCluster() {
			proposal.Clusters++
		}
		if platform, known := hypershift.CanonicalPlatform(hypershift.Platform(object.Content)); known && isMember(object) {
			platforms[platform] = true
		}
	}
	for _, problem := range snapshot.Problems {
		switch problem.Code {
		case code.NotAManifest:
			excluded[p.local(problem.File)] = true
		case code.KindNotManaged:
			kind, _, _ := strings.Cut(problem.Object, "/")
			skipped[kind] = true
		}
	}
	proposal.Profile = Settings{
		Roots: chosen.roots, Charts: chosen.charts, Namespace: chosen.namespace,
		Exclude: sortedKeys(excluded), SkippedKinds: sortedKeys(skipped), Platforms: sortedKeys(platforms),
	}.Text()
	return proposal, nil
}
