// Package plannertest builds the input of a live plan for the tests of the planner's stages, with no API server.
//
// Every scenario starts from the aws fixture, applied and at rest: the cluster prod with the pools prod-web, prod-batch
// and prod-db, and the cluster stage with stage-web. The observation is a stand-in for what a server would hold.
// It has managed fields and node counts, but no schemas and no conditions.
package plannertest

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/diff"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// Edits are changes to a repository, or to the live objects.
type Edits = []fixtures.Edit

// Scenario is one row of a table test.
type Scenario struct {
	Name string
	// Applied was committed and applied earlier. ByHand was then done with kubectl, and Commit is new in Git.
	Applied, ByHand, Commit Edits
	Scope                   observed.Scope
	// Observe, if set, edits the finished observation.
	Observe func(*observed.Observed)
	// Want lists the facts that the stage should yield, in any order, with "; " between them.
	Want string
}

// Run checks the facts that a stage yields for each scenario.
func Run(t *testing.T, stage func(*fleet.Snapshot, *observed.Observed) []string, scenarios []Scenario) {
	for _, scenario := range scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			got := strings.Join(slices.Compact(slices.Sorted(slices.Values(stage(scenario.Build())))), "; ")
			want := strings.Join(slices.Sorted(strings.SplitSeq(scenario.Want, "; ")), "; ")
			if got != want {
				t.Errorf("\n got: %s\nwant: %s", got, want)
			}
		})
	}
}

// ID returns the ID of a fixture's object, which is named as Kind/name.
func ID(object string) fleet.ID {
	kind, name, _ := strings.Cut(object, "/")
	return fleet.NewID(kind, fixtures.Namespace, name)
}

// SetEntry changes what the inventory has of an object. The zero value removes it.
func SetEntry(seen *observed.Observed, id fleet.ID, entry state.Entry) {
	seen.Inventory = seen.Inventory.With(map[fleet.ID]state.Entry{id: entry})
}

// Unmanaged makes an object one that gitsync has never applied.
func Unmanaged(object string) func(*observed.Observed) {
	return func(seen *observed.Observed) {
		id := ID(object)
		content := tree.Without(seen.Objects[id].Content, instanceLabel...)
		seen.Objects[id] = fleet.NewObject(tree.With(content, nil, managedFields...))
		SetEntry(seen, id, state.Entry{})
	}
}

var (
	base          = fixtures.Base("aws")
	instanceLabel = tree.Path{"metadata", "labels", state.InstanceLabel}
	managedFields = tree.Path{"metadata", "managedFields"}
)

// Build returns the revision to plan, and the live state to plan it against.
func (s Scenario) Build() (*fleet.Snapshot, *observed.Observed) {
	repo := base.With(s.Applied...)
	applied := repo.Snapshot()
	seen := &observed.Observed{
		Now: fixtures.Now, Rules: hypershift.Newest(), Instance: "test", Key: state.Key("a key for tests"),
		Objects: map[fleet.ID]*fleet.Object{},
		Records: map[fleet.ID]*state.Cluster{},
		Schemas: map[string]observed.Schema{hypershift.HostedCluster: {}, hypershift.NodePool: {}},
	}
	for id, object := range applied.Objects {
		seen.Objects[id] = asApplied(tree.With(object.Content, seen.Instance, instanceLabel...))
	}
	record(applied, seen)
	editByHand(seen, s.ByHand)
	seen.Scope = s.Scope
	if s.Observe != nil {
		s.Observe(seen)
	}
	return repo.With(s.Commit...).Snapshot(), seen
}

func asApplied(config tree.Map) *fleet.Object {
	fields := tree.Map{}
	tree.Leaves(config, nil, func(path tree.Path, _ any) { fields = tree.With(fields, tree.Map{}, fieldKeys(path)...) })
	entry := tree.Map{"manager": state.FieldManager, "operation": "Apply", "fieldsV1": fields}
	content := tree.With(hypershift.Default(config), []any{entry}, managedFields...)
	content = tree.With(content, "uid-"+tree.String(config, "metadata", "name"), "metadata", "uid")
	if replicas := tree.Get(config, "spec", "replicas"); replicas != nil {
		content = tree.With(content, replicas, "status", "replicas")
	}
	return fleet.NewObject(content)
}

// fieldKeys returns a path as managed fields spell it.
func fieldKeys(path tree.Path) (keys []string) {
	for _, key := range path {
		keys = append(keys, "f:"+key)
	}
	return keys
}

// record fills in the records and the inventory, as the pass that applied the revision would have.
func record(applied *fleet.Snapshot, seen *observed.Observed) {
	for _, cluster := range diff.Find(applied, seen).Clusters {
		record := &state.Cluster{
			Namespace: cluster.ID.Namespace, Name: cluster.ID.Name, UID: "uid-" + cluster.ID.Name, Managed: true,
			KeyID: seen.Key.ID(), Wanted: map[string]state.Wanted{},
			Declared: hypershift.DeclaredIn(applied.Objects[cluster.ID].Content),
		}
		for _, pool := range cluster.Pools {
			*record.Pool(pool.ID.Name) = state.Pool{Applied: pool.Current.Digest, Built: pool.Current.Digest}
		}
		seen.Records[cluster.ID] = record
	}
	for id, object := range applied.Objects {
		digest := seen.Key.Digest(tree.JSON(object.Content))
		SetEntry(seen, id, state.Entry{
			APIVersion: tree.String(object.Content, "apiVersion"), File: object.File, Declared: digest, Applied: digest,
			Secrecy: state.SecrecyOf(object),
		})
	}
}

// editByHand edits the live objects. As on a server, each field that changes passes from gitsync to the editor.
func editByHand(seen *observed.Observed, edits Edits) {
	before := fixtures.Repo{Objects: map[string]tree.Map{}}
	for id, object := range seen.Objects {
		before.Objects[id.Kind+"/"+id.Name] = object.Content
	}
	clear(seen.Objects)
	for name, content := range before.With(edits...).Objects {
		ours, theirs := tree.Object(before.Objects[name], "metadata", "managedFields", "[0]"), tree.Map{}
		for _, delta := range tree.Diff(before.Objects[name], content, tree.Everywhere) {
			ours = tree.Without(ours, append([]string{"fieldsV1"}, fieldKeys(delta.Path)...)...)
			if delta.After != nil {
				theirs = tree.With(theirs, tree.Map{}, fieldKeys(delta.Path)...)
			}
		}
		entries := []any{ours, tree.Map{"manager": "kubectl", "operation": "Update", "fieldsV1": theirs}}
		object := fleet.NewObject(tree.With(content, entries, managedFields...))
		seen.Objects[object.ID] = object
	}
}
