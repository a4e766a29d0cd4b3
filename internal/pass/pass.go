// Package pass holds what the planner and the applier exchange in one pass over a live cluster:
// a View of it going in, and the Work to do coming out.
//
// Unlike a plan, both hold secret values, and so are never printed.
package pass

import (
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Scope says which differences between Git and the cluster a pass deals with.
type Scope int

// The scopes. An object has drifted if it differs though Git has not changed it since it was applied.
const (
	CommitsAndDrift Scope = iota
	CommitsOnly
	DriftOnly
)

// Presence is the answer to whether something runs in a hosted cluster.
type Presence int

// Unknown means that the hosted cluster could not be asked.
const (
	Absent Presence = iota
	Present
	Unknown
)

// Hints are the live facts that may inform a preview. They hold no content of any Secret.
type Hints struct {
	Records map[fleet.ID]*state.Cluster
	// Nodes returns a pool's live node count.
	Nodes func(pool fleet.ID) (int, bool)
}

// View is the live cluster, with gitsync's records.
type View struct {
	Instance string
	Scope    Scope
	Key      state.Key
	// Objects holds every HostedCluster and NodePool, all that they or Git name, and all in the inventory.
	Objects   map[fleet.ID]*fleet.Object
	Inventory map[fleet.ID]state.Entry
	Records   map[fleet.ID]*state.Cluster
	// Approved reports whether a cluster's record carries an approval of this rollout.
	Approved func(cluster fleet.ID, rollout string) bool
	// Settled holds the objects from Git that an earlier pass found applied. With CommitsOnly they are passed over.
	Settled map[fleet.ID]*fleet.Object
	// Vetoes are errors that only trying could find, such as a pull secret that its registry refuses.
	Vetoes map[fleet.ID]fleet.Problem
	// Syncer says whether HyperShift's pull secret syncer covers the cluster's nodes.
	Syncer func(cluster fleet.ID) Presence
	// PlaceholderCA is the trust bundle to give a new cluster.
	PlaceholderCA string
}

// Work is what a pass must do.
type Work struct {
	// Writes start no rollout. They are in dependency order.
	Writes   []Write
	Rollouts []Rollout
	Deletes  []Delete
	// Preflights are the pull secrets to try before they are written.
	Preflights []Preflight

	// Clusters holds what to record of each cluster that the pass touches.
	Clusters map[fleet.ID]*Outcome
	// Entries are inventory entries for objects that need no write; Forget leave the inventory.
	Entries map[fleet.ID]state.Entry
	Forget  []fleet.ID
	// Unsettled lists the objects from Git that this pass will not get applied whole.
	Unsettled []fleet.ID
	// Absent lists the sources that the plan looked for and the view did not have.
	Absent []fleet.ID
	// Deferred is set if a deletion waits for something else to happen first.
	Deferred bool
}

// Write is one server-side apply.
type Write struct {
	ID     fleet.ID
	Config tree.Map
	// Live is nil for a new object.
	Live *fleet.Object
	// Claims are the fields that other managers must give up first, or they would survive the apply.
	Claims []tree.Path
	Entry  state.Entry
	// Clusters are those that use the object. A failure holds back their later writes.
	Clusters []fleet.ID
	// Origin locates problems; it is nil for an object that gitsync adds by itself.
	Origin *fleet.Object
}

// Rollout is a set of writes that must land together, and may land now.
type Rollout struct {
	ID     string
	Writes []Write
	Pools  []RollingPool
}

// RollingPool is one pool of a Rollout.
type RollingPool struct {
	ID, Cluster fleet.ID
	// Pause is set if the pool would otherwise start a rollout between two of the writes.
	Pause bool
	// Follow is the start of the record by which the rollout is followed.
	Follow state.Rollout
	// Record is the pool's record once the writes have landed.
	Record state.Pool
}

// Delete is one deletion that may happen now.
type Delete struct {
	Live *fleet.Object
	// Unpause lists the paused objects that would make it hang.
	Unpause []*fleet.Object
}

// Preflight asks whether a pull secret can fetch a cluster's releases.
type Preflight struct {
	// Secret is the object to hold back if it cannot.
	Secret     *fleet.Object
	PullSecret string
	Images     []string
	Mirrors    []hypershift.Mirror
	// CAs are PEM bundles that the cluster trusts.
	CAs []string
}

// Outcome is what to record of a cluster.
type Outcome struct {
	Managed, Suspended bool
	// Blocked is set if nothing is written for the cluster, so that only Waiting and Problems are news.
	Blocked  bool
	Declared hypershift.Declared
	Aliases  []state.Alias
	Withheld []state.Withheld
	Waiting  []state.Waiting
	Problems fleet.Problems
	Pools    map[string]state.Pool
	// Current holds the digest of each live pool's rollout inputs.
	Current map[string]string
}
