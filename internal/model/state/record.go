// Package state defines what gitsync remembers in the management cluster. Package store reads and writes it.
//
// Records hold no secret: content appears only as a digest under a random key. Every record carries
// a format version, and one newer than this binary knows is refused, never rewritten.
// A record that the store has handed out is immutable.
package state

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// FormatVersion is the version of the records that this binary writes.
const FormatVersion = 1

// FieldManager is the name under which gitsync writes.
const FieldManager = "gitsync"

// The labels and annotations that gitsync reads and writes on managed objects.
const (
	// InstanceLabel names the instance that manages an object. It is a filter and a claim, never a licence to delete.
	InstanceLabel = "gitsync.hcp/instance"
	// SuspendAnnotation, if "true" on a HostedCluster, stops every write for it.
	SuspendAnnotation = "gitsync.hcp/suspend"
	// DeliveryAnnotation, if "rollout" on a HostedCluster, switches off aliases and withholding for it.
	DeliveryAnnotation = "gitsync.hcp/delivery"
	// AgentAnnotation, if "false" on a HostedCluster, keeps the node agent out of it.
	AgentAnnotation = "gitsync.hcp/agent"
	// PauseAnnotation marks a pool that gitsync paused, and holds what to put back.
	PauseAnnotation = "gitsync.hcp/pause"
	// NudgeAnnotation changes to make the operator copy a cluster's sources again.
	NudgeAnnotation = "gitsync.hcp/sources"

	// NextSSHKey is the key under which a Secret holds an SSH key that only the agent delivers.
	NextSSHKey = "gitsync.next-id_rsa.pub"
)

// Instance is the record of one named gitsync.
type Instance struct {
	// Commit is the newest commit that a pass was made for.
	Commit   string    `json:"commit,omitempty"`
	SyncedAt time.Time `json:"syncedAt,omitzero"`
	// CommittedAt is that commit's time, and Earlier lists the last few before it. They tell a stale checkout.
	CommittedAt time.Time `json:"committedAt,omitzero"`
	Earlier     []string  `json:"earlier,omitempty"`
	// Begun is a later commit that the service has set out to apply, and of which some may be written.
	Begun string `json:"begun,omitempty"`
	// Problems are the errors of that pass that belong to no cluster.
	Problems fleet.Problems `json:"problems,omitempty"`
	// SourceError is why the newest revision could not be read, if it could not.
	SourceError string `json:"sourceError,omitempty"`
	// DriftCheckedAt lets a restart tell whether a scheduled run was missed.
	DriftCheckedAt time.Time `json:"driftCheckedAt,omitzero"`
	// Drift lists the objects that differ from Git and were not corrected.
	Drift []string `json:"drift,omitempty"`
	// DriftDetails describes the first of them, and DriftedClusters names, as namespace/name, the clusters of all.
	DriftDetails    []DriftDetail `json:"driftDetails,omitempty"`
	DriftedClusters []string      `json:"driftedClusters,omitempty"`
	// Unreadable is set if a part of Commit could not be read. LastReadable is then the last commit that could be.
	Unreadable   bool           `json:"unreadable,omitempty"`
	LastReadable string         `json:"lastReadable,omitempty"`
	CRDs         map[string]CRD `json:"crds,omitempty"`
	Operator     Operator       `json:"operator,omitzero"`
	// Stages is in the profile's order.
	Stages []FleetStage `json:"stages,omitempty"`
	Peers  []Peer       `json:"peers,omitempty"`
}

// Operator says by the rules of which HyperShift operator the last pass planned.
type Operator struct {
	Rules   string `json:"rules"`
	Basis   string `json:"basis"`
	Warning string `json:"warning,omitempty"`
}

// NoteCommit records the commit of a pass.
func (i *Instance) NoteCommit(commit string, committedAt time.Time) {
	const remembered = 10
	if i.Commit != commit && i.Commit != "" {
		i.Earlier = append(i.Earlier[max(0, len(i.Earlier)+1-remembered):], i.Commit)
	}
	i.Commit, i.CommittedAt = commit, committedAt
}

// NoteReadable records whether the revision that is about to become Commit could be read whole.
func (i *Instance) NoteReadable(readable bool) {
	if readable {
		i.LastReadable = ""
	} else if !i.Unreadable {
		i.LastReadable = i.Commit
	}
	i.Unreadable = !readable
}

// DriftDetail says how an object differs from Git. It has paths, and never a value.
type DriftDetail struct {
	Object   string   `json:"object"`
	Deleted  bool     `json:"deleted,omitempty"`
	Fields   []string `json:"fields,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
}

// CRD is a definition as gitsync last applied it.
type CRD struct {
	Digest     string `json:"digest"`
	Generation int64  `json:"generation"`
}

// Cluster is the record of one hosted cluster.
type Cluster struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID is that of the HostedCluster when last seen, so that one deleted by someone else is not simply made again.
	UID string `json:"uid,omitempty"`
	// KeyID tells which key the record's digests were made with. Under another key they mean nothing.
	KeyID string `json:"keyID,omitempty"`
	// Managed is false for a cluster that is not in Git, but whose pools a shared source rolls.
	Managed   bool `json:"managed,omitempty"`
	Suspended bool `json:"suspended,omitempty"`
	// Stage is empty for the last one, "rest". The planner goes by Git, and delivery by this.
	Stage string `json:"stage,omitempty"`

	Declared hypershift.Declared `json:"declared,omitempty"`
	Aliases  []Alias             `json:"aliases,omitempty"`
	Withheld []Withheld          `json:"withheld,omitempty"`
	Waiting  []Waiting           `json:"waiting,omitempty"`
	Problems fleet.Problems      `json:"problems,omitempty"`
	// Untried is set while the commit is held back for a trial that has no answer yet, such as a registry's.
	Untried bool `json:"untried,omitempty"`
	// Drifted is set if a pass for commits came across drift, which is not its business to correct.
	Drifted bool `json:"drifted,omitempty"`
	// Uncorrected names the drifted objects that a pass set out to correct and could not. Later passes go on trying.
	Uncorrected []string         `json:"uncorrected,omitempty"`
	Pools       map[string]*Pool `json:"pools,omitempty"`
	Upgrade     *Upgrade         `json:"upgrade,omitempty"`
	// Admitted holds the IDs that the last pass set out to write. Their approvals last until it is known to have.
	Admitted []string `json:"admitted,omitempty"`
	Trials   Trials   `json:"trials,omitempty"`
	// Patched holds its latest writes that were to roll nothing. Surprise lists the kinds of those that a pool rolled after.
	Patched  Patches  `json:"patched,omitzero"`
	Surprise []string `json:"surprise,omitempty"`
	// DisruptedAt is when its last rollout, upgrade or restart ended, which is where a soak starts.
	DisruptedAt time.Time `json:"disruptedAt,omitzero"`
	// RevertedAt is from a release that kept no Trials: it is when the cluster last took back a running change.
	RevertedAt time.Time `json:"revertedAt,omitzero"`
	// Wanted has an entry for each reference, by its path. It is nil in the record of an earlier release.
	Wanted   map[string]Wanted `json:"wanted,omitzero"`
	Delivery Delivery          `json:"delivery,omitzero"`

	// Damage is set if this stands in for a stored record that cannot be used.
	Damage *fleet.Problem `json:"-"`
	// Skip is stored beside the record, as the order that it is.
	Skip *Skip `json:"-"`
}

// ID returns the ID of the HostedCluster.
func (c *Cluster) ID() fleet.ID {
	return fleet.NewID(hypershift.HostedCluster, c.Namespace, c.Name)
}

// Pool returns the record of a pool, adding it if need be. It is for use within Store.UpdateCluster.
func (c *Cluster) Pool(name string) *Pool {
	if c.Pools == nil {
		c.Pools = map[string]*Pool{}
	}
	if c.Pools[name] == nil {
		c.Pools[name] = &Pool{}
	}
	return c.Pools[name]
}

// Awaits reports whether the rollout with this ID has yet to be written in full.
func (c *Cluster) Awaits(rollout string) bool {
	if c.Upgrade.IsBeingWritten() && c.Upgrade.ID == rollout || slices.Contains(c.Admitted, rollout) {
		return true
	}
	for _, pool := range c.Pools {
		if pool.Rollout != nil && pool.Rollout.ID == rollout && pool.Rollout.Phase == Writing {
			return true
		}
	}
	return slices.ContainsFunc(c.Waiting, func(waiting Waiting) bool { return waiting.ID == rollout })
}

// Alias says that a reference keeps its live name while Git uses another.
type Alias struct {
	Path string `json:"path"`
	// Git is empty for the placeholder trust bundle.
	Git  string `json:"git"`
	Live string `json:"live"`
}

// Withheld is a change that the agent delivers to nodes and that is kept from the live objects.
type Withheld struct {
	Object string `json:"object"`
	Path   string `json:"path"`
	// Source names the Secret or ConfigMap that the field would.
	Source string `json:"source,omitempty"`
	// Mirrors are the added rules. Pool is set if they are for one pool only.
	Mirrors []hypershift.Mirror `json:"mirrors,omitempty"`
	Pool    string              `json:"pool,omitempty"`
	// Kept is the value that a HostedCluster's field keeps.
	Kept any `json:"kept,omitempty"`
	// Lacking says what does not get the change.
	Lacking string `json:"lacking"`
}

// Waiting is a change with a cost, or the recreation of a cluster, that may not start yet.
type Waiting struct {
	// ID is bound to the exact change, and is what an approval names.
	ID      string   `json:"id"`
	Pools   []string `json:"pools,omitempty"`
	Nodes   int      `json:"nodes,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
	// Changes has the reasons in words. Replaced and Rebooted count the nodes of this cluster, where Nodes counts those
	// of every cluster that the rollout spans.
	Changes  []string `json:"changes,omitempty"`
	Replaced int      `json:"replaced,omitempty"`
	Rebooted int      `json:"rebooted,omitempty"`
	// For is what it waits for, and Message says so in a sentence.
	For     string `json:"for"`
	Message string `json:"message"`
	// Drift is set if no commit asked for it.
	Drift bool `json:"drift,omitempty"`
	// Drifted names the objects that it would restore.
	Drifted []string `json:"drifted,omitempty"`
	// Upgrade is set if it upgrades this cluster's control plane.
	Upgrade *Step `json:"upgrade,omitempty"`
	// Restarts lists the components of that control plane which it restarts, and Removals the pools that lose nodes.
	Restarts []string  `json:"restarts,omitempty"`
	Removals []Removal `json:"removals,omitempty"`
	// Deletes is set if it deletes the cluster.
	Deletes bool   `json:"deletes,omitempty"`
	Stage   string `json:"stage,omitempty"`
	// Untried is set if no earlier stage was given it.
	Untried bool `json:"untried,omitempty"`
	// Since is when it began to wait. It is kept only where there are stages.
	Since time.Time `json:"since,omitzero"`
	// Edits are the fields that it writes. Commit is the newest of theirs, or else the one in which it was found.
	Edits  []Edit `json:"edits,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Unusual is set if it needs an approval for a reason that no preview shows, such as a hand edit that it overwrites.
	Unusual bool `json:"unusual,omitempty"`
}

// Edit is a field of an object, or the whole of one that is deleted.
type Edit struct {
	Object string `json:"object"`
	Path   string `json:"path,omitempty"`
	// Commit is the one that gave it its value. It is empty if that is unknown.
	Commit string `json:"commit,omitempty"`
}

// Removal is a pool that shrinks, or is deleted.
type Removal struct {
	Pool  string `json:"pool"`
	Nodes int    `json:"nodes"`
	// AtMost is set for an autoscaled pool, which loses that many if it first grows to its maximum.
	AtMost  int  `json:"atMost,omitempty"`
	Deletes bool `json:"deletes,omitempty"`
	// Successors name the pools that have to get their nodes first.
	Successors []string `json:"successors,omitempty"`
}

// Pool is the record of one NodePool.
type Pool struct {
	// Applied is the digest of the rollout inputs that gitsync last set.
	Applied string `json:"applied,omitempty"`
	// Built is the digest of those that the nodes were built from; it lags while the pool is paused or stalled.
	Built string `json:"built,omitempty"`
	// ConfigHash and TemplateHash are the operator's completed hashes as they were then.
	// If they have moved, the nodes were rebuilt without this record learning of it.
	ConfigHash   string `json:"configHash,omitempty"`
	TemplateHash string `json:"templateHash,omitempty"`
	// Operator is the one that was running then. Another may build other machines from the same inputs.
	Operator string `json:"operator,omitempty"`
	// Pending says what changed meanwhile.
	Pending []string `json:"pending,omitempty"`
	Rollout *Rollout `json:"rollout,omitempty"`
	// NotStarted is its last rollout, if the operator replaced no node for that.
	NotStarted *NotStarted `json:"notStarted,omitempty"`
	// NodeKeys are the label keys and taints that the pool has declared and its Nodes may still carry.
	NodeKeys []string `json:"nodeKeys,omitempty"`
	// NodeMarks tells which of them have changed, and when.
	NodeMarks NodeMarks `json:"nodeMarks,omitzero"`
}

// NotStarted is a rollout that gitsync predicted, and that the operator saw and did not start.
type NotStarted struct {
	ID     string `json:"id"`
	Commit string `json:"commit,omitempty"`
}

// Phase is how far a rollout has come.
type Phase string

// The phases of a rollout, in order.
const (
	// Writing: the slot is taken, and the changes may be partly written.
	Writing Phase = "writing"
	// Settling: all is written, and the pool stays paused until the operator has caught up.
	Settling Phase = "settling"
	Rolling  Phase = "rolling"
)

// Rollout follows one pool from the first write to the real end.
type Rollout struct {
	ID     string `json:"id"`
	Commit string `json:"commit,omitempty"`
	Phase  Phase  `json:"phase"`
	// From and Target are digests of the pool's rollout inputs.
	From   string `json:"from"`
	Target string `json:"target"`
	// Before is the digest of its inputs when it was admitted. From differs if it follows an unfinished rollout.
	Before string `json:"before,omitempty"`
	// Gated is false where the pool is only paused for the writes, and no node is expected to change.
	Gated bool `json:"gated,omitempty"`
	// SlotInherited is set if it has its slot only from the rollout before it, and passed no gate itself.
	SlotInherited bool `json:"slotInherited,omitempty"`
	// MayBeUnwritten is set if it was given up, and its digests cannot tell that anything was written, as after the
	// loss of their key.
	MayBeUnwritten bool `json:"mayBeUnwritten,omitempty"`
	// LooksOver is set while the pool is at rest, and only the operator's word on that is awaited.
	LooksOver bool `json:"looksOver,omitempty"`
	// FromIsUntried is set if From is a hand edit that the nodes may never have had. To go there is no revert.
	FromIsUntried bool `json:"fromIsUntried,omitempty"`
	// Unplanned is set for a rollout that gitsync found under way, and has no record of starting.
	Unplanned bool `json:"unplanned,omitempty"`
	// ConfigHash and TemplateHash are the operator's hashes from before. One that is expected to change
	// must have done so, or status from before the change would look like its end.
	ConfigHash     string `json:"configHash,omitempty"`
	TemplateHash   string `json:"templateHash,omitempty"`
	ExpectConfig   bool   `json:"expectConfig,omitempty"`
	ExpectTemplate bool   `json:"expectTemplate,omitempty"`
	ExpectEither   bool   `json:"expectEither,omitempty"`
	Certain        bool   `json:"certain,omitempty"`
	// Generation is the pool's from before. A status for a later one shows that the operator has looked since.
	Generation int64 `json:"generation,omitempty"`
	// CoreConfigs holds the resource versions of the core ignition ConfigMaps from before.
	// CoreChanges is how many of them must change.
	CoreConfigs map[string]string `json:"coreConfigs,omitempty"`
	CoreChanges int               `json:"coreChanges,omitempty"`
	// FollowsCoreChange is set if the rollout that it took over from had such changes, which may be yet to arrive.
	FollowsCoreChange bool `json:"followsCoreChange,omitempty"`

	StartedAt    time.Time `json:"startedAt"`
	ProgressedAt time.Time `json:"progressedAt"`
	Nodes        int       `json:"nodes"`
	Updated      int       `json:"updated"`
	// SeenReplacing is set once Cluster API has shown a machine of an older spec.
	SeenReplacing bool `json:"seenReplacing,omitempty"`
	// FailingSince is set while the pool fails validation. The operator may renew the condition's own time at each try.
	FailingSince time.Time `json:"failingSince,omitzero"`
	// Message says what the rollout is waiting on, or why it is stuck.
	Message string `json:"message,omitempty"`
	Stuck   bool   `json:"stuck,omitempty"`
	// Braked is set while gitsync has paused the pool for good, and Stopped once Cluster API is seen to obey.
	Braked  bool `json:"braked,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Behind says why such a pool lacks Git's present spec, and so has to stay as it is. Once stopped, it takes no slot.
	Behind string `json:"behind,omitempty"`
}
