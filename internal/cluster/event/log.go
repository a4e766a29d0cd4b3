package event

import (
	"context"
	"log/slog"
)

// Log returns a Sink that writes to a logger. It leaves out problems, which each command reports in its own way.
func Log(logger *slog.Logger) Sink {
	return func(ctx context.Context, event Event) {
		subject := event.Subject().String()
		switch event := event.(type) {
		case Applied, DriftCorrected:
			logger.DebugContext(ctx, "applied", "object", subject)
		case Deleted:
			logger.InfoContext(ctx, "deleted", "object", subject)
		case RolloutWaiting:
			logger.InfoContext(ctx, "rollout waits",
				"cluster", subject, "rollout", event.Rollout, "pools", event.Pools, "why", event.Why)
		case RolloutStarted:
			logger.InfoContext(ctx, "rollout started", "pool", subject, "rollout", event.Rollout, "nodes", event.Nodes)
		case UpgradeStarted:
			logger.InfoContext(ctx, "upgrade started", "cluster", subject, "upgrade", event.Step.String())
		case UpgradeFinished:
			logger.InfoContext(ctx, "upgrade finished", "cluster", subject, "upgrade", event.Step.String())
		case StageFinished:
			logger.InfoContext(ctx, "stage finished", "stage", event.Stage, "commit", event.Commit)
		case RolloutNotStarted:
			logger.InfoContext(ctx, "rollout not started", "pool", subject, "rollout", event.Rollout)
		case RolloutUnplanned:
			logger.WarnContext(ctx, "rollout that gitsync did not start", "pool", subject, "nodes", event.Nodes)
		case Revocable:
			logger.InfoContext(ctx, "old content may be revoked", "object", subject, "commit", event.Commit)
		case OperatorChanged:
			logger.InfoContext(ctx, "operator changed", "from", event.From, "to", event.To)
		case RolloutFinished:
			logger.InfoContext(ctx, "rollout finished", "pool", subject, "rollout", event.Rollout)
		}
	}
}
