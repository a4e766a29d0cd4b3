package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/schema"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Options holds what a plan needs beside the two states.
type Options struct {
	// CRDs supply defaults and validation. If nil, those of the new snapshot do; without any, the plan warns.
	CRDs []*fleet.CRD
	// Now is the time at which pauses, windows and certificates are judged. The zero value means the present.
	Now time.Time
}

// Between plans the change from one snapshot to another. A nil from stands for an empty repository.
func Between(from, to *fleet.Snapshot, options Options) *Plan {
	return Preview(from, to, pass.Hints{}, options)
}

// Preview is Between with live node counts and aliases. It serves gitsync's own service, which supplies the hints.
func Preview(from, to *fleet.Snapshot, hints pass.Hints, options Options) *Plan {
	if from == nil {
		from = &fleet.Snapshot{Profile: to.Profile}
	}
	p := newPlanner(to, options)
	p.from, p.records, p.liveNodes = from, hints.Records, hints.Nodes
	p.before = asDelivered(from.Objects, hints.Records)
	return p.run()
}

// Against plans the change from a live cluster to a snapshot. It serves package apply, whose Cluster.Plan other programs call.
func Against(live *pass.View, to *fleet.Snapshot, options Options) (*Plan, *pass.Work) {
	p := newPlanner(to, options)
	p.live, p.before, p.records = live, live.Objects, live.Records
	plan := p.run()
	return plan, p.work()
}

// planner holds one plan in the making.
type planner struct {
	to      *fleet.Snapshot
	profile fleet.Profile
	now     time.Time
	crds    []*fleet.CRD
	schemas map[string]*schema.Schema

	// Exactly one of from and live is set; before holds its objects.
	from      *fleet.Snapshot
	live      *pass.View
	before    map[fleet.ID]*fleet.Object
	records   map[fleet.ID]*state.Cluster
	liveNodes func(fleet.ID) (int, bool)

	items map[fleet.ID]*item
	// clusters are those that the change may touch, in order.
	clusters []*cluster
	// users lists, for each source that those clusters name, the HostedClusters and NodePools that do.
	users     map[fleet.ID][]*item
	clusterOf map[fleet.ID]*cluster
	// provided holds the Secrets that ExternalSecrets and SealedSecrets in Git create. It is filled on demand.
	provided map[fleet.ID]bool

	deviations []*deviation
	units      []*unit
	deletions  []*deletion
	forget     []fleet.ID
	problems   fleet.Problems
}

func newPlanner(to *fleet.Snapshot, options Options) *planner {
	p := &planner{
		to: to, profile: to.Profile, now: options.Now, crds: options.CRDs, schemas: map[string]*schema.Schema{},
		items: map[fleet.ID]*item{}, users: map[fleet.ID][]*item{}, clusterOf: map[fleet.ID]*cluster{},
	}
	if p.now.IsZero() {
		p.now = time.Now()
	}
	if p.crds == nil {
		p.crds = to.CRDs
	}
	return p
}

func (p *planner) run() *Plan {
	removed := p.findRemoved()
	p.findClusters(removed)

	p.aliasRenames()
	p.withhold()
	p.leaveOutOfScope()

	p.check()
	p.planDeletions(removed)
	p.split()
	p.admit()
	return p.describe()
}

// schema returns the schema of HostedCluster or NodePool, or nil.
func (p *planner) schema(kind string) *schema.Schema {
	found, tried := p.schemas[kind]
	if !tried {
		var err error
		if found, err = schema.For(kind, p.crds, p.profile.CRDs.FeatureSet); err != nil && !errors.Is(err, schema.ErrNotFound) {
			p.report(fleet.Problem{Severity: fleet.Error, Code: code.CRDSourceInvalid, Message: err.Error() + "; replace it"})
		}
		p.schemas[kind] = found
	}
	return found
}

// report records a problem, less if the profile waives it. It returns whether that is an error.
func (p *planner) report(problem fleet.Problem, clusters ...*cluster) bool {
	if slices.Contains(code.Waivable, problem.Code) && slices.ContainsFunc(p.profile.Waivers, func(waiver fleet.Waiver) bool {
		return waiver.Code == problem.Code && waiver.Object.Matches(problem.Object)
	}) {
		if problem.Severity == fleet.Warning {
			return false
		}
		problem.Severity, problem.Waived = fleet.Warning, true
	}
	p.problems = append(p.problems, problem)
	for _, c := range clusters {
		c.problems = append(c.problems, problem)
	}
	return problem.Severity == fleet.Error
}

// refuse records a problem with an object. An error holds back the object and every cluster that uses it.
func (p *planner) refuse(it *item, problem fleet.Problem) {
	clusters := p.clustersUsing(it)
	if p.report(problem, clusters...) {
		it.blocked = heldByError
		for _, c := range clusters {
			c.block()
		}
	}
}
