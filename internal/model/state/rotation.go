package state

import (
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Wanted is what Git gives the source at one of a cluster's references, whether or not it could be written.
// Passes write it, and delivery compares it with what is live.
type Wanted struct {
	Name string `json:"name"`
	// Origin is empty in the record of an earlier release.
	Origin Origin `json:"origin,omitempty"`
	// Digest is comparable with that of a Source. It is empty if the content comes from outside Git.
	Digest string `json:"digest,omitempty"`
	// Unreadable is set while an error hides what Git gives it now.
	Unreadable bool `json:"unreadable,omitempty"`
	// Commit and Since tell when a pass first found this content in Git, or this recipe.
	Commit string    `json:"commit,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Original is the digest of the content that the cluster was created with, if gitsync created it.
	Original string `json:"original,omitempty"`
	// Misses counts the contents that a pass replaced before delivery had seen them. Missed is the digest of the last.
	Misses int    `json:"misses,omitempty"`
	Missed string `json:"missed,omitempty"`
	// Makers lists the objects from which Git has a controller make the source, as "Kind/name Kind/name".
	// Recipe is the digest of how they do. Outgoing is the digest of the content that their latest edit is to replace.
	Makers   string `json:"makers,omitempty"`
	Recipe   string `json:"recipe,omitempty"`
	Outgoing string `json:"outgoing,omitempty"`
	// Credentials are those that the source has in Git or live, if delivery had not seen that content.
	Credentials Credentials `json:"credentials,omitempty"`
	// Unseen holds the credentials that the cluster has been given, in contents that delivery may never see.
	Unseen Credentials `json:"unseen,omitempty"`
}

// Origin is where a source's content comes from.
type Origin string

// The origins. FromOutside: Git has never had the source, or the profile says that it is kept elsewhere.
const (
	FromGit        Origin = "git"
	FromController Origin = "controller"
	FromOutside    Origin = "outside"
	GoneFromGit    Origin = "gone"
	HandsOff       Origin = "hands-off"
)

// WasInGit reports whether Git had the source, or what makes it, and has not said since that it is kept elsewhere.
func (w Wanted) WasInGit() bool { return w.Digest != "" || w.Origin != "" && w.Origin != FromOutside }

// MakersIn returns the IDs of Makers, given the cluster's namespace.
func (w Wanted) MakersIn(namespace string) []fleet.ID {
	var ids []fleet.ID
	for text := range strings.FieldsSeq(w.Makers) {
		kind, name, _ := strings.Cut(text, "/")
		ids = append(ids, fleet.ID{Group: maker.Groups[kind], Kind: kind, Namespace: namespace, Name: name})
	}
	return ids
}

// IsAheadOf reports whether passes know of contents that delivery has yet to take account of.
func (w Wanted) IsAheadOf(seen Source) bool { return seen.Digest == "" || w.Misses != seen.Misses }

// MayServeStalePayload reports whether a new node may boot with other content than has this digest.
func (c *Cluster) MayServeStalePayload(digest string) bool {
	for path, wanted := range c.Wanted {
		if hypershift.InBootPayload(path) && wanted.Misses != c.Delivery.Sources[path].Misses {
			return true
		}
	}
	return c.Delivery.Flushed != "" && c.Delivery.Flushed != digest
}

// Rotation follows the latest change of one source to everything in one cluster that holds its content.
type Rotation struct {
	Object    string    `json:"object"`
	Path      string    `json:"path"`
	StartedAt time.Time `json:"startedAt"`
	// ByRollout is set if the change is one that HyperShift delivers by rolling the pools.
	ByRollout bool `json:"byRollout,omitempty"`
	// Earlier holds the digests of the last contents before this one. Previous is the source's last other name.
	Earlier  []string `json:"earlier,omitempty"`
	Previous string   `json:"previous,omitempty"`
	// Compared is set if the credentials from before the latest change were known, so that Dropped has its account.
	// From is set if that account begins at this time, since an earlier one was missing or too long.
	Compared bool      `json:"compared,omitempty"`
	Dropped  Dropped   `json:"dropped,omitzero"`
	From     time.Time `json:"from,omitzero"`
	// Respelled is set if the source has the same credentials as before, and no rotation was under way.
	Respelled bool `json:"respelled,omitempty"`

	// A stage that does not apply to the source is left out.
	Source      Stage `json:"source"`
	Copy        Stage `json:"controlPlaneCopy"`
	Pods        Stage `json:"controlPlanePods,omitzero"`
	HostedCopy  Stage `json:"hostedClusterCopy,omitzero"`
	BootPayload Stage `json:"bootPayload,omitzero"`
	Nodes       Stage `json:"runningNodes,omitzero"`
	OtherNodes  Stage `json:"otherNodes,omitzero"`

	// PayloadAt is when the last ignition-server pod that could serve earlier content was gone.
	PayloadAt time.Time `json:"payloadAt,omitzero"`
	// SyncerAt is when HyperShift's syncer got the content. Until then it gave each new Node the old one.
	SyncerAt time.Time `json:"syncerAt,omitzero"`
	// OldTokens names the boot tokens with which a node may have got earlier content.
	OldTokens []string `json:"oldTokens,omitempty"`
}

// The names of the stages.
const (
	SourceStage      = "source"
	CopyStage        = "control-plane copy"
	PodsStage        = "control-plane pods"
	HostedCopyStage  = "hosted cluster's copy"
	BootPayloadStage = "boot payload"
	NodesStage       = "running nodes"
	OtherNodesStage  = "nodes of no pool"
)

// Stages returns the stages that apply, in order.
func (r Rotation) Stages() []NamedStage {
	return slices.DeleteFunc([]NamedStage{
		{SourceStage, r.Source}, {CopyStage, r.Copy}, {PodsStage, r.Pods}, {HostedCopyStage, r.HostedCopy},
		{BootPayloadStage, r.BootPayload}, {NodesStage, r.Nodes}, {OtherNodesStage, r.OtherNodes},
	}, func(stage NamedStage) bool { return stage.State == "" })
}

// Count returns how many stages are in the given state.
func (r Rotation) Count(state StageState) int {
	count := 0
	for _, stage := range r.Stages() {
		if stage.State == state {
			count++
		}
	}
	return count
}

// LacksStages reports whether the record is from a release that did not look at every holder.
func (r Rotation) LacksStages() bool { return r.Pods.State == "" }

// HasWholeAccount reports whether Dropped covers every change that gitsync has seen.
func (r Rotation) HasWholeAccount() bool {
	return r.Compared && r.From.IsZero() && r.Dropped.Credentials != TooMany
}

// IsProven reports whether every holder in the cluster has been seen with the new content.
func (r Rotation) IsProven() bool { return !r.LacksStages() && r.Count(Done) == len(r.Stages()) }

// RotationAt returns the rotation of the source at a reference path, or nil.
func (d *Delivery) RotationAt(path string) *Rotation {
	for i := range d.Rotations {
		if d.Rotations[i].Path == path {
			return &d.Rotations[i]
		}
	}
	return nil
}
