package pass

import (
	"context"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/event"
	"github.com/gitsync-hcp/gitsync/internal/rollout"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// judgeStages returns how far each stage has come now that the pass is over. Other instances act on the answer, so it
// goes by the records as they were written. elsewhere are the errors that no cluster's record has.
func (p *Pass) judgeStages(elsewhere fleet.Problems) []state.FleetStage {
	progress := p.seen.Progress(p.Git)
	for i := range progress.Members {
		member := &progress.Members[i]
		member.Record, member.Held = p.Records.Cluster(member.ID), p.hasFailed(member.ID)
		member.Held = member.Held || slices.ContainsFunc(elsewhere, func(problem fleet.Problem) bool {
			return problem.Object == member.ID.String()
		})
		member.TakeRecordsWord()
	}
	p.healths = p.healths.For(progress.Members)
	progress.Healths = p.healths
	stages, _ := rollout.Stages(progress)
	for _, stage := range stages {
		p.result.Waiting = p.result.Waiting || stage.Standing == state.StageSoaking
	}
	return stages
}

// announceStages sends an event for each stage that has come to the end of some rollouts or upgrades.
func (p *Pass) announceStages(ctx context.Context, stages []state.FleetStage) {
	for _, stage := range stages {
		hadWork := slices.ContainsFunc(p.seen.Stages, func(old state.FleetStage) bool {
			return old.Name == stage.Name && old.HasWorked
		})
		if hadWork && stage.Standing == state.StageFinished {
			p.Events(ctx, event.StageFinished{Stage: stage.Name, Commit: stage.Finished, Clusters: stage.Clusters})
		}
	}
}
