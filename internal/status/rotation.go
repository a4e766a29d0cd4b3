package status

import "time"

// Rotation is the latest change of one source, with whether its old content may be revoked.
type Rotation struct {
	Object    string    `json:"object"`
	Path      string    `json:"path"`
	StartedAt time.Time `json:"startedAt"`
	// ByRollout is set if the change is one that HyperShift delivers by rolling the pools.
	ByRollout bool  `json:"byRollout,omitempty"`
	Source    Stage `json:"source"`
	Copy      Stage `json:"controlPlaneCopy"`
	// BootPayload and Nodes are left out for a source that nodes do not use.
	BootPayload Stage `json:"bootPayload,omitzero"`
	Nodes       Stage `json:"runningNodes,omitzero"`
	Revocable   bool  `json:"revocable"`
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
	stages := []NamedStage{{"source", r.Source}, {"control-plane copy", r.Copy}}
	if r.Nodes.State != "" {
		stages = append(stages, NamedStage{"boot payload", r.BootPayload}, NamedStage{"running nodes", r.Nodes})
	}
	return stages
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
