// Package scaffold proposes a profile for a repository that has none.
//
// It proposes only what holds or serves a hosted cluster, and each place that seems to hold one is either proposed or
// listed with a cause. A skeleton builds as cleanly as a real cluster, so a person must still read the proposal.
package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// defaultNamespace is where HyperShift's CLI puts clusters.
const defaultNamespace = "clusters"

// Proposal is a profile, and an account of how it came about.
type Proposal struct {
	Profile string
	// Clusters and Pools count what the profile reads.
	Clusters, Pools int
	// Found lists the profile's roots and charts, for a person.
	Found   []string
	LeftOut []Omission
}

// Omission is a place that seems to hold a cluster, and is not proposed.
type Omission struct {
	Place string
	// Why gives the cause and the remedy.
	Why string
}

// place is a file, a kustomization or a release of a chart.
type place struct {
	path string
	// chart is set for a release, whose path is that of its last values file, or else of the chart.
	chart *fleet.Chart
	// deployer is what names the place in the repository, if anything does.
	deployer *deployer
	// seemsToHoldCluster goes by the text alone, and so holds for what cannot be read.
	seemsToHoldCluster bool

	objects       []*fleet.Object
	hasOtherKinds bool
	// namespace is set if its objects need one to be given.
	namespace string
	// fault is why it cannot be used.
	fault string
}

func (p *place) holdsCluster() bool { return slices.ContainsFunc(p.objects, isMember) }

func isMember(object *fleet.Object) bool { return object.ID.IsCluster() || object.ID.IsPool() }

// proposer chooses among the places of one directory.
type proposer struct {
	*survey
	ctx     context.Context
	options source.Options

	kept      []*place
	leftOut   []Omission
	definedBy map[fleet.ID]*place
	namespace string
}

// Propose looks at the directory that the options name. If they have roots, it looks at those alone.
func Propose(ctx context.Context, options source.Options) (*Proposal, error) {
	found, err := surveyOf(os.DirFS(path.Join(options.Location, options.Path)))
	if err != nil {
		return nil, fmt.Errorf("%w; run gitsync init in a checkout", err)
	}
	p := &proposer{survey: found, ctx: ctx, options: options, definedBy: map[fleet.ID]*place{}}
	if len(options.Roots) > 0 {
		return p.proposal(selection{roots: options.Roots})
	}
	places := slices.Concat(found.kustomizations(), found.releases(), found.plainFiles())
	// Of two places with the same cluster, the one that is deployed wins.
	slices.SortStableFunc(places, func(a, b *place) int { return cmp.Compare(rank(a), rank(b)) })
	if err := p.read(places); err != nil {
		return nil, err
	}
	p.keepClusters(places)
	p.keepWhatServesThem(places)
	return p.proposal(p.keptRoots())
}

func rank(p *place) int {
	if p.deployer != nil {
		return 0
	}
	return 1
}

var (
	sampleDirectory = regexp.MustCompile(`(?i)(^|/)(tests?|testdata|ci|(example|sample)[^/]*|docs?)/`)
	sampleFile      = regexp.MustCompile(`(?i)(example|sample)[^/]*\.(ya?ml|json)$`)
	// testEnvironment is a real cluster that people test on.
	testEnvironment = regexp.MustCompile(`(clusters|envs|environments|overlays)/(test|ci)/`)
)

func (p *place) isSample() bool {
	isInSampleDirectory := sampleDirectory.MatchString(testEnvironment.ReplaceAllString(p.path+"/", ""))
	return p.deployer == nil && (isInSampleDirectory || sampleFile.MatchString(p.path))
}

func (p *proposer) keepClusters(places []*place) {
	for _, next := range places {
		if !next.seemsToHoldCluster && !next.holdsCluster() {
			continue
		}
		if next.fault = p.whyNot(next); next.fault == "" {
			p.keep(next)
		} else {
			p.leftOut = append(p.leftOut, Omission{next.path, next.fault})
		}
	}
}

func (p *proposer) whyNot(next *place) string {
	key := "roots"
	if next.chart != nil {
		key = "charts"
	}
	switch {
	case next.deployer != nil && next.deployer.changes != "":
		return fmt.Sprintf("%s changes it with %s, which gitsync would not; move that into files, and list them under %s",
			next.deployer.name, next.deployer.changes, key)
	case next.isSample():
		return "by its name it is an example or a test; if it is real, list it under " + key
	case next.fault != "" && !next.holdsCluster(): // Of a cluster that can be read, validate tells the rest.
		return next.fault
	case !next.holdsCluster():
		return "it mentions a HostedCluster or NodePool but yields none; if it should, list it under " + key +
			" and run gitsync render"
	case next.chart == nil && next.namespace != "" && cmp.Or(p.namespace, next.namespace) != next.namespace:
		return "its objects have no namespace, and others already take the profile's; write " + next.namespace + " into them"
	}
	for _, object := range next.objects {
		if first := p.definedBy[object.ID]; first != nil && isMember(object) {
			return fmt.Sprintf("%s is in %s too; keep the one that is real under %s", object.ID, first.path, key)
		}
	}
	return ""
}

func (p *proposer) keep(next *place) {
	p.kept = append(p.kept, next)
	if next.chart == nil {
		p.namespace = cmp.Or(p.namespace, next.namespace)
	}
	for _, object := range next.objects {
		p.definedBy[object.ID] = next
		if secret, provides := object.Provides(); provides {
			p.definedBy[secret] = next
		}
	}
}

// keepWhatServesThem adds the files beside a cluster's, and the places with what a cluster refers to and lacks.
func (p *proposer) keepWhatServesThem(places []*place) {
	wanted, homes := map[fleet.ID]bool{}, map[string]bool{}
	for _, kept := range p.kept {
		homes[path.Dir(kept.path)] = homes[path.Dir(kept.path)] || p.isPlain(kept)
		for _, object := range slices.DeleteFunc(slices.Clone(kept.objects), func(o *fleet.Object) bool { return !isMember(o) }) {
			for _, id := range append(object.References(), fleet.NewID("Namespace", "", object.ID.Namespace)) {
				wanted[id] = true
			}
		}
	}
	isLacking := func(object *fleet.Object) bool {
		id := object.ID
		if secret, provides := object.Provides(); provides {
			id = secret
		}
		return wanted[id] && p.definedBy[id] == nil
	}
	isSource := func(object *fleet.Object) bool { return object.ID.Kind != "Namespace" }
	for _, next := range places {
		if next.fault != "" || next.holdsCluster() || next.isSample() {
			continue
		}
		isBesideCluster := p.isPlain(next) && homes[path.Dir(next.path)] && path.Dir(next.path) != "."
		// Many things declare a namespace, such as an operator's installation.
		offered := slices.DeleteFunc(slices.Clone(next.objects), func(o *fleet.Object) bool { return next.hasOtherKinds && !isSource(o) })
		if isBesideCluster || slices.ContainsFunc(offered, isLacking) {
			p.keep(next)
		}
	}
}

func sortedKeys[V any](set map[string]V) []string { return slices.Sorted(maps.Keys(set)) }
