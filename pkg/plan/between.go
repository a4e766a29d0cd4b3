package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/schema"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Options holds what a plan needs beside the two states.
type Options struct {
	// CRDs supply defaults and validation. If nil, those of the new snapshot do; without any, the plan warns.
	CRDs []*fleet.CRD
	// Now is the time at which pauses, windows and certificates are judged. The zero value means the present.
	Now time.Time
	// OperatorUpgrade, if set, names a release such as 4.20. The plan then includes the pools that replacing the
	// operator with it would roll. A change of the profile's operator.version does that by itself.
	OperatorUpgrade string
}

// Between plans the change from one snapshot to another. A nil from stands for an empty repository.
func Between(from, to *fleet.Snapshot, options Options) *Plan {
	return Preview(from, to, observed.Hints{}, options)
}

// Preview is Between with live node counts and aliases.
//
// Deprecated: It takes an internal type, and serves only gitsync's own service. Use Between.
func Preview(from, to *fleet.Snapshot, hints observed.Hints, options Options) *Plan {
	if from == nil {
		from = &fleet.Snapshot{Profile: to.Profile}
	}
	if options.CRDs == nil {
		options.CRDs = to.CRDs
	}
	seen := observed.FromRevision(from, to, hints)
	seen.Rules, seen.Upgrade = observed.OperatorBetween(from.Profile, to.Profile, hints.Operator, options.CRDs)
	plan, _ := Against(seen, to, options)
	plan.Problems = withoutOldNews(plan.Problems, from, to)
	plan.Add(nil)
	return plan
}

// aboutWhatIsLeftOut are the warnings on what gitsync does not apply.
var aboutWhatIsLeftOut = []string{code.KindNotManaged, code.WrappedCluster, code.MarkedHandsOff, code.HelmHookSkipped}

// withoutOldNews drops the warnings on what was left out before as well, and has not changed. validate shows them.
func withoutOldNews(problems fleet.Problems, from, to *fleet.Snapshot) fleet.Problems {
	known, before := map[string]bool{}, map[fleet.ID]*fleet.Object{}
	for _, problem := range from.Problems {
		known[problem.Code+cmp.Or(problem.Object, problem.File)] = slices.Contains(aboutWhatIsLeftOut, problem.Code)
	}
	for _, object := range from.Unmanaged {
		before[object.ID] = object
	}
	changed := map[string]bool{}
	for _, object := range to.Unmanaged {
		if old := before[object.ID]; old == nil || !tree.Equal(old.Content, object.Content) {
			changed[object.ID.String()] = true
		}
	}
	return slices.DeleteFunc(problems, func(problem fleet.Problem) bool {
		isOld := known[problem.Code+cmp.Or(problem.Object, problem.File)] && !changed[problem.Object]
		return isOld && problem.Severity == fleet.Warning
	})
}

// Against plans the change from an observed state to a snapshot, loading the schemas that this turns out to need.
//
// Deprecated: It takes an internal type, and serves only package apply. Use apply's Cluster.Plan.
func Against(seen *observed.Observed, to *fleet.Snapshot, options Options) (*Plan, *planner.Decision) {
	if options.CRDs == nil {
		options.CRDs = to.CRDs
	}
	completed := *seen
	completed.Now, completed.Schemas = cmp.Or(options.Now, time.Now()), map[string]observed.Schema{}
	upgradeTo, versionErr := hypershift.RulesOf(options.OperatorUpgrade)
	if versionErr == nil {
		from := cmp.Or(seen.Upgrade.From, seen.Rules.NarrowedTo(to.Profile.Operator.Version))
		completed.Upgrade = observed.Upgrade{From: from, To: upgradeTo}
	}
	// A schema that an earlier plan has loaded costs nothing, and spares a second try.
	for _, kind := range []string{hypershift.HostedCluster, hypershift.NodePool} {
		if schema.IsLoaded(kind, options.CRDs, to.Profile.CRDs.FeatureSet) {
			completed.Schemas[kind] = observed.LoadSchema(kind, options.CRDs, to.Profile.CRDs.FeatureSet)
		}
	}
	for {
		decision := planner.Decide(to, &completed)
		if len(decision.Needs.Schemas) == 0 {
			plan := describe(decision)
			if options.OperatorUpgrade != "" && versionErr != nil {
				plan.Add(nil, fleet.Problem{Severity: fleet.Error, Code: code.OperatorVersion, Message: versionErr.Error()})
			}
			return plan, decision
		}
		for _, kind := range decision.Needs.Schemas {
			completed.Schemas[kind] = observed.LoadSchema(kind, options.CRDs, to.Profile.CRDs.FeatureSet)
		}
	}
}
