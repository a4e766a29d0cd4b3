package preview

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/index"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// This file plans a merge against what the clusters run, and takes out what they were waiting for anyway.

// Unwritten is a field for which the base branch has a value that the cluster has yet to get.
type Unwritten struct {
	Clusters []fleet.ID
	Object   fleet.ID
	// Path is empty for an object that has yet to be deleted. Value is the live one as JSON, or empty if there is none.
	Path, Value string
}

// UnwrittenIn returns the fields that wait. It leaves out any whose live value is not from Git, or was secret there.
func UnwrittenIn(records map[fleet.ID]*state.Cluster, inventory state.Inventory, live func(fleet.ID) tree.Map) (all []Unwritten) {
	listed := map[state.Edit]int{}
	for cluster, record := range records {
		for _, edit := range editsThatWait(cluster, record) {
			edit.Commit = ""
			if i, isListed := listed[edit]; isListed {
				all[i].Clusters = append(all[i].Clusters, cluster)
				continue
			}
			id, _ := fleet.ParseID(edit.Object)
			field, object := Unwritten{Clusters: []fleet.ID{cluster}, Object: id, Path: edit.Path}, live(id)
			if object == nil || !id.IsMember() && id.Kind != hypershift.ConfigMap {
				continue
			}
			if edit.Path != "" {
				path, secrecy := tree.ParsePath(edit.Path), inventory.Entry(id).Secrecy
				value := tree.Get(object, path...)
				if !secrecy.Known || secrecy.Hides(path) || value != nil && !ownership.Of(object).OnlyWeSet(path) {
					continue
				}
				field.Value = tree.JSON(value)
			}
			listed[edit], all = len(all), append(all, field)
		}
	}
	return all
}

// editsThatWait adds the releases to what a record lists, since one may be put off without a gate.
func editsThatWait(cluster fleet.ID, record *state.Cluster) (edits []state.Edit) {
	for _, waiting := range record.Waiting {
		edits = append(edits, waiting.Edits...)
	}
	if len(record.Problems) > 0 || len(edits) > 0 || record.Upgrade != nil {
		edits = append(edits, state.Edit{Object: cluster.String(), Path: "spec.release.image"})
		for name := range record.Pools {
			edits = append(edits, state.Edit{Object: fleet.NewID(hypershift.NodePool, cluster.Namespace, name).String(), Path: "spec.release.image"})
		}
	}
	return edits
}

// clustersTouched returns those that have, or name, an object which differs between two revisions.
func clustersTouched(base, merged *fleet.Snapshot) map[fleet.ID]bool {
	touched := map[fleet.ID]bool{}
	members := sync.OnceValue(func() *index.Index { return index.Of(base.Objects, merged.Objects) })
	touch := func(id fleet.ID) {
		for _, object := range []*fleet.Object{base.Objects[id], merged.Objects[id]} {
			if object != nil && id.IsMember() {
				touched[object.Cluster()] = true
			}
		}
	}
	for _, id := range merged.ChangedSince(base) {
		if !differs(base, merged, id, "") {
			continue
		}
		source, isMade := cmp.Or(merged.Objects[id], base.Objects[id]).Provides()
		if touch(id); id.IsMember() {
			continue
		} else if !isMade {
			source = id
		}
		for user := range members().Users(source) {
			touch(user)
		}
	}
	return touched
}

func differs(base, merged *fleet.Snapshot, id fleet.ID, field string) bool {
	before, after := base.Objects[id], merged.Objects[id]
	switch {
	case before == nil || after == nil:
		return before != after
	case field == "":
		return !tree.Equal(before.Content, after.Content)
	}
	path := tree.ParsePath(field)
	return !tree.Equal(tree.Get(before.Content, path...), tree.Get(after.Content, path...))
}

func waitingElsewhere(records map[fleet.ID]*state.Cluster, touched map[fleet.ID]bool) (clusters int) {
	for id, record := range records {
		if len(record.Waiting) > 0 && !touched[id] {
			clusters++
		}
	}
	return clusters
}

// asRunning returns the base with the live values of the fields that wait in the touched clusters.
func asRunning(base, merged *fleet.Snapshot, touched map[fleet.ID]bool, unwritten []Unwritten) *fleet.Snapshot {
	changes := map[fleet.ID]*fleet.Object{}
	for _, field := range unwritten {
		object := cmp.Or(changes[field.Object], base.Objects[field.Object])
		if !slices.ContainsFunc(field.Clusters, func(cluster fleet.ID) bool { return touched[cluster] }) {
			continue
		}
		if restored := merged.Objects[field.Object]; field.Path == "" && object == nil && restored != nil {
			changes[field.Object] = restored
		}
		if field.Path == "" || object == nil {
			continue
		}
		var value any
		_ = utiljson.Unmarshal([]byte(field.Value), &value) // It is nil for none.
		if path := tree.ParsePath(field.Path); !tree.Equal(value, tree.Get(object.Content, path...)) {
			changes[field.Object] = object.WithContent(tree.SetOrDrop(object.Content, value, path...))
		}
	}
	if len(changes) == 0 {
		return base
	}
	return base.With(changes)
}

// againstRunning plans what the merge would do that the base branch would not.
func againstRunning(
	base, merged *fleet.Snapshot, touched map[fleet.ID]bool, unwritten []Unwritten, between func(from, to *fleet.Snapshot) *plan.Plan,
) *verdict {
	running := asRunning(base, merged, touched, unwritten)
	result := &verdict{plan: between(running, merged)}
	if running == base {
		return result
	}
	anyway := between(running, base)
	if takenBack := countCosts(anyway, result.plan); takenBack != "" {
		result.notes = append(result.notes, "**It takes back what has not started:** "+takenBack+".")
	}
	all := *result.plan
	result.plan = withoutOldNews(all, anyway, func(object, field string) bool {
		id, _ := fleet.ParseID(object)
		return differs(base, merged, id, field)
	})
	if old := countCosts(&all, result.plan); old != "" {
		result.notes = append(result.notes, "**Waiting already** in these clusters, and not counted here: "+old+".")
	}
	return result
}

// costsIn returns, by noun, the clusters or pools that have each kind of cost.
func costsIn(p *plan.Plan) map[[2]string]bool {
	costs := map[[2]string]bool{}
	for _, pool := range p.Pools {
		name := pool.Namespace + "/" + pool.Name
		costs[[2]string{"pool rollout", name}], costs[[2]string{"removal", name}] = pool.Action.Rolls(), pool.Removal != nil
	}
	for _, cluster := range p.Clusters {
		name := cluster.Namespace + "/" + cluster.Name
		costs[[2]string{"upgrade", name}], costs[[2]string{"restart", name}] = cluster.Upgrade != nil, cluster.Restart != nil
	}
	return costs
}

// countCosts words the costs that one plan has and another has not, or returns "".
func countCosts(p, other *plan.Plan) string {
	counts, others := map[string]int{}, costsIn(other)
	for cost, has := range costsIn(p) {
		if has && !others[cost] {
			counts[cost[0]]++
		}
	}
	var parts []string
	for _, noun := range []string{"upgrade", "restart", "pool rollout", "removal"} {
		if counts[noun] > 0 {
			parts = append(parts, report.Count(counts[noun], noun))
		}
	}
	return strings.Join(parts, ", ")
}

// withoutOldNews returns a plan without what another has too, unless the pull request has a part in it.
func withoutOldNews(p plan.Plan, anyway *plan.Plan, isOwn func(object, field string) bool) *plan.Plan {
	old := costsIn(anyway)
	p.Changes, p.Pools, p.Clusters = slices.Clone(p.Changes), slices.Clone(p.Pools), slices.Clone(p.Clusters)
	restarts := map[string]bool{}
	for i, change := range p.Changes {
		own := slices.DeleteFunc(slices.Clone(change.Fields), func(field plan.Field) bool { return !field.Sensitive && !isOwn(change.Object, field.Path) })
		restarts[change.Object] = slices.ContainsFunc(own, func(field plan.Field) bool { return field.Effect != plan.InPlace })
		p.Changes[i].Fields = own
	}
	p.Changes = slices.DeleteFunc(p.Changes, func(change plan.Change) bool {
		return change.Action == plan.Update && len(change.Fields) == 0 && !change.Uncertain
	})
	p.Pools = slices.DeleteFunc(p.Pools, func(pool plan.Pool) bool {
		name := pool.Namespace + "/" + pool.Name
		isNew := pool.Action.Rolls() && !old[[2]string{"pool rollout", name}] || pool.Removal != nil && !old[[2]string{"removal", name}]
		hasOwnReason := slices.ContainsFunc(pool.Reasons, func(reason plan.Reason) bool { return isOwn(reason.Object, reason.Path) })
		return (pool.Action.Rolls() || pool.Removal != nil) && !isNew && !hasOwnReason
	})
	for i, pool := range p.Pools {
		isOthersScaling := func(reason plan.Reason) bool {
			return reason.Code == code.PoolScaled && !isOwn(reason.Object, reason.Path)
		}
		if old[[2]string{"removal", pool.Namespace + "/" + pool.Name}] && slices.ContainsFunc(pool.Reasons, isOthersScaling) {
			p.Pools[i].Removal, p.Pools[i].NodesRemoved = nil, 0
			p.Pools[i].Reasons = slices.DeleteFunc(slices.Clone(pool.Reasons), isOthersScaling)
		}
	}
	for i, cluster := range p.Clusters {
		name, object := cluster.Namespace+"/"+cluster.Name, fleet.NewID(hypershift.HostedCluster, cluster.Namespace, cluster.Name).String()
		if old[[2]string{"upgrade", name}] && !isOwn(object, "spec.release") && !isOwn(object, "spec.controlPlaneRelease") {
			p.Clusters[i].Upgrade, p.Clusters[i].Restarts = nil, nil
		}
		if old[[2]string{"restart", name}] && !restarts[object] {
			p.Clusters[i].Restart, p.Clusters[i].Restarts = nil, nil
		}
	}
	p.Clusters = slices.DeleteFunc(p.Clusters, func(cluster plan.Cluster) bool {
		return reflect.DeepEqual(cluster, plan.Cluster{Namespace: cluster.Namespace, Name: cluster.Name})
	})
	p.Problems = slices.DeleteFunc(slices.Clone(p.Problems), func(problem fleet.Problem) bool {
		return slices.Contains(anyway.Problems, problem) && !isOwn(problem.Object, "")
	})
	recountStages(&p)
	p.Add(nil)
	return &p
}

// recountStages has the stages count only the upgrades and pools that the plan has left.
func recountStages(p *plan.Plan) {
	costs := costsIn(p)
	p.Rollouts = slices.DeleteFunc(slices.Clone(p.Rollouts), func(next plan.Rollout) bool {
		return !slices.ContainsFunc(next.Pools, func(pool string) bool { return costs[[2]string{"pool rollout", pool}] })
	})
	p.Stages = slices.Clone(p.Stages)
	for i := range p.Stages {
		stage := &p.Stages[i]
		stage.ControlPlanes, stage.Pools, stage.Nodes, stage.Restarts = 0, 0, 0, 0
		for _, next := range p.Rollouts {
			if next.Stage == stage.Name {
				stage.Pools, stage.Nodes = stage.Pools+len(next.Pools), stage.Nodes+next.Nodes
			}
		}
		for _, cluster := range p.Clusters {
			if cluster.Upgrade != nil && cluster.Upgrade.Stage == stage.Name {
				stage.ControlPlanes++
			}
			if cluster.Restart != nil && cluster.Restart.Stage == stage.Name {
				stage.Restarts++
			}
		}
	}
}
