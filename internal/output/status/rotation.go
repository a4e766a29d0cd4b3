package status

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// Rotation is how far the latest change of one source has got in one cluster.
type Rotation struct {
	Object    string    `json:"object"`
	Path      string    `json:"path"`
	StartedAt time.Time `json:"startedAt"`
	// ByRollout is set if the change is one that HyperShift delivers by rolling the pools.
	ByRollout bool  `json:"byRollout,omitempty"`
	Source    Stage `json:"source"`
	Copy      Stage `json:"controlPlaneCopy"`
	// A stage that does not apply to the source is left out.
	Pods        Stage `json:"controlPlanePods,omitzero"`
	HostedCopy  Stage `json:"hostedClusterCopy,omitzero"`
	BootPayload Stage `json:"bootPayload,omitzero"`
	Nodes       Stage `json:"runningNodes,omitzero"`
	OtherNodes  Stage `json:"otherNodes,omitzero"`
	// Revocable is the verdict on the source, for all the clusters that use it.
	Revocable bool `json:"revocable"`
}

// Stage is the state of one leg of a delivery.
type Stage struct {
	State   StageState `json:"state"`
	Message string     `json:"message,omitempty"`
}

// StageState says whether a change has arrived somewhere.
type StageState string

// The states of a stage. Unverified: it should arrive, but gitsync cannot see it. NotReachable: it will not arrive.
const (
	Done         StageState = "done"
	Pending      StageState = "pending"
	Unverified   StageState = "unverified"
	NotReachable StageState = "not reachable"
)

// NamedStage is a Stage with its name.
type NamedStage struct {
	Name string
	Stage
}

// Stages returns the stages that apply, in order.
func (r Rotation) Stages() []NamedStage {
	return slices.DeleteFunc([]NamedStage{
		{state.SourceStage, r.Source}, {state.CopyStage, r.Copy}, {state.PodsStage, r.Pods},
		{state.HostedCopyStage, r.HostedCopy}, {state.BootPayloadStage, r.BootPayload}, {state.NodesStage, r.Nodes},
		{state.OtherNodesStage, r.OtherNodes},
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
