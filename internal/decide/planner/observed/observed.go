// Package observed holds what the planner knows of the world that a revision is to be applied to.
//
// It is data only. A live plan fills it from the cache and the records; an offline plan or a preview fills it from
// another revision, and names in Unknown what a revision cannot tell. It holds secret values, and is never printed.
package observed

import (
	"errors"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/index"
	"github.com/gitsync-hcp/gitsync/internal/model/schema"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Observed is the state to plan from.
type Observed struct {
	// Now is the time at which pauses, windows and certificates are judged.
	Now time.Time
	// Steady is the time by a second clock, which a soak goes by too. It may be zero.
	Steady time.Time
	Rules  hypershift.Rules
	// Upgrade is a change of operator whose cost the plan is to tell.
	Upgrade Upgrade
	Scope   Scope
	Unknown Unknown
	// PlainApply is set if another tool is to apply the change, and so avoids no rollout.
	PlainApply bool

	// Objects holds every HostedCluster and NodePool, all that they or Git name, and all in the inventory.
	Objects map[fleet.ID]*fleet.Object
	// Inventory lists the objects that gitsync manages.
	Inventory state.Inventory
	// Batch, if set, is the part of the fleet to plan.
	Batch *Batch
	// Settled holds the objects that a plan of the whole fleet need not compare, since that has just been done.
	Settled map[fleet.ID]bool
	// Broken holds the clusters to leave out, since planning them panics, and LeftOut all their objects.
	Broken, LeftOut map[fleet.ID]bool
	// Unrecorded holds the clusters whose records the last step could not write.
	Unrecorded map[fleet.ID]bool
	// Index and Ledger, if set, spare the planner a scan. They cover Objects and the revision that is planned.
	Index  *index.Index
	Ledger *rollout.Ledger
	// Revision and Profile are set if Objects come from a revision.
	Revision string
	Profile  *fleet.Profile

	Instance string
	Key      state.Key
	Records  map[fleet.ID]*state.Cluster
	// Approvals lists, by cluster, the IDs of the rollouts that someone has approved.
	// Overrides lists those that are approved to go now.
	Approvals, Overrides map[fleet.ID][]string
	Brakes               state.Brakes
	// Stages holds the stages' records from the last pass.
	Stages []state.FleetStage
	// Peers says, for each INSTANCE/STAGE that was asked, why it has not finished the revision, or "" if it has.
	Peers map[string]string
	// PeerDoubts holds, for each, the changes that it or a stage before it has not proven.
	PeerDoubts map[string][]state.Doubt

	// Replacing says whether a pool is rolling, where Cluster API was asked. That overrules the pool's conditions.
	Replacing map[fleet.ID]bool
	// NodeCounts gives the running nodes of pools whose own status is not at hand.
	NodeCounts map[fleet.ID]int
	// Running is the same for what each control plane runs.
	Running map[fleet.ID]hypershift.Running
	// Syncers says, by cluster, whether HyperShift's pull secret syncer covers its nodes. One not listed was not asked.
	Syncers map[fleet.ID]Presence
	// Schemas holds, by kind, what came of loading its schema. A kind that is not listed was not loaded yet.
	Schemas map[string]Schema
	// LastInGit holds the removed objects as Git last had them, where that was in a commit which no pass has planned.
	LastInGit map[fleet.ID]*fleet.Object
	// Vetoes hold objects for what only trying could find, such as a pull secret that its registry refuses.
	Vetoes map[fleet.ID]fleet.Problem
	// PlaceholderCA is the trust bundle to give a new cluster, or empty if there is none to give.
	PlaceholderCA string
}

// Batch is where a plan starts to look. It goes on from there to the clusters that a changed source ties in.
type Batch struct {
	// Objects are those from Git to compare. Removed are managed objects that Git no longer has.
	Objects, Removed []fleet.ID
	// Clusters are planned if they have open work, or a record that is out of date.
	Clusters []fleet.ID
	// IsNarrow ties in no cluster through a source that the batch does not have, such as one with an alias.
	// Whoever asks for that must not use a plan that writes such a source.
	IsNarrow bool
}

// Unknown names what an observation cannot tell. Against a live cluster it is the zero value.
type Unknown struct {
	// FieldOwners: the objects are as Git declared them, without the server's defaults or anyone else's fields.
	FieldOwners bool
	// History: there is no record of what gitsync last applied, so drift, adoption and running rollouts cannot be seen.
	History bool
	// OtherObjects: an object that is not in Git may exist all the same.
	OtherObjects bool
	// Status: neither the operator nor the hosted clusters can be asked.
	Status bool
	// StartTime: the change is applied at some later time, so the plan shows where it ends and not its next step.
	StartTime bool
}

// Scope says which differences between Git and the cluster to deal with.
type Scope int

// The scopes. An object has drifted if it differs though Git has not changed it since it was applied.
const (
	CommitsAndDrift Scope = iota
	CommitsOnly
	DriftOnly
)

// Presence is the answer to whether something runs in a hosted cluster.
type Presence int

// NoAnswer means that the hosted cluster could not be asked.
const (
	NoAnswer Presence = iota
	Absent
	Present
)

// Schema is the outcome of loading the schema of HostedCluster or NodePool. Both fields are nil if there is no CRD.
type Schema struct {
	Schema *schema.Schema
	Err    error
}

// LoadSchema loads a kind's schema from the given CRDs.
func LoadSchema(kind string, crds []*fleet.CRD, featureSet string) Schema {
	loaded, err := schema.For(kind, crds, featureSet)
	if errors.Is(err, schema.ErrNotFound) {
		return Schema{}
	}
	return Schema{Schema: loaded, Err: err}
}

// IsStep reports whether the plan is for a part of a live fleet, and so says nothing of the rest.
func (o *Observed) IsStep() bool { return o.Batch != nil && !o.Unknown.History }

// Approved reports whether a cluster's record carries an approval of this rollout.
func (o *Observed) Approved(cluster fleet.ID, rollout string) bool {
	return slices.Contains(o.Approvals[cluster], rollout)
}

// IsInMotion reports whether a live pool is known to be rolling, whoever started that.
func (o *Observed) IsInMotion(pool *fleet.Object) bool {
	if replacing, known := o.Replacing[pool.ID]; known {
		return replacing
	}
	return hypershift.IsRollingOut(pool.Content)
}

// IsOurs reports whether an object exists and belongs to this instance. In a revision, every object does.
func (o *Observed) IsOurs(object tree.Map) bool {
	if object == nil {
		return false
	}
	return o.Unknown.History || state.InstanceOf(object) == o.Instance
}
