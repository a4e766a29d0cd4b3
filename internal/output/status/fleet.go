package status

import (
	"cmp"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// Step names the two ends of an upgrade, by version where that is known.
type Step struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (s Step) String() string { return s.From + " to " + s.To }

// Upgrade is a control plane that is upgrading.
type Upgrade struct {
	Step
	ID        string    `json:"id"`
	Commit    string    `json:"commit,omitempty"`
	StartedAt time.Time `json:"startedAt"`
	// Halts is set while it keeps everything else from starting, and Stuck once that has lasted.
	Halts   bool   `json:"halts,omitempty"`
	Stuck   bool   `json:"stuck,omitempty"`
	Message string `json:"message,omitempty"`
}

// Pause says who has run gitsync pause, and why.
type Pause struct {
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// FleetStage is how far one of the profile's stages has come.
type FleetStage struct {
	Name string `json:"name"`
	// State is waiting, rolling, unhealthy, soaking or finished. Message says why it is not finished.
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
	// Clusters counts its clusters, and Remaining those with a rollout or an upgrade running or ahead.
	Clusters  int `json:"clusters"`
	Remaining int `json:"remaining"`
	// FinishedCommit is the newest commit that it has finished, soak and all.
	FinishedCommit string `json:"finishedCommit,omitempty"`
	// NextWindow is zero while a window is open, or if it has none. Freeze describes the one that it is in.
	NextWindow time.Time `json:"nextWindow,omitzero"`
	Freeze     string    `json:"freeze,omitempty"`
}

func describeFleetStages(records []state.FleetStage) (stages []FleetStage) {
	for _, record := range records {
		stages = append(stages, FleetStage{
			Name: record.Name, State: string(record.Standing), Message: record.Message,
			Clusters: record.Clusters, Remaining: record.Busy, FinishedCommit: record.Finished,
			NextWindow: record.NextWindow, Freeze: record.Freeze,
		})
	}
	return stages
}

func describeStep(step *state.Step) *Step {
	if step == nil {
		return nil
	}
	from, to := step.Names()
	return &Step{From: from, To: to}
}

func describeUpgrade(record *state.Upgrade) *Upgrade {
	if record == nil {
		return nil
	}
	return &Upgrade{
		Step: *describeStep(&record.Step), ID: record.ID, Commit: record.Commit, StartedAt: record.StartedAt,
		Halts: record.Trouble != "", Stuck: record.Stuck, Message: cmp.Or(record.Trouble, record.Progress),
	}
}

func describePause(brake *state.Brake) *Pause {
	if brake == nil {
		return nil
	}
	return &Pause{By: brake.By, Reason: brake.Reason, Since: brake.At}
}
