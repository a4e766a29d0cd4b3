// Package agent is the loop that runs on each node: it follows the assignment on the node's Lease,
// has package host act on it, and reports on the same Lease.
//
// It keeps one watch open and reads each revision once. It undoes an unfinished change before it needs
// the API server, and goes on enforcing the last assignment while that is out of reach. Package
// staging is gitsync's side of the exchange, and package protocol is what the two share.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/host"
	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// Agent keeps one node at its assigned revision.
type Agent struct {
	Host    *host.Host
	Cluster *Cluster
	// Image is reported, so that gitsync can wait for a new one before it changes anything else.
	Image string
	// Interval is how often the node's files are compared again. That costs no request.
	Interval time.Duration
	Log      *slog.Logger

	lastReported time.Time
}

// Run works until the context ends. A change that has begun is finished first.
func (a *Agent) Run(ctx context.Context) {
	updates := a.Cluster.watchLease(ctx)
	ticker := time.NewTicker(a.Interval)
	defer ticker.Stop()
	var current *lease
	for ctx.Err() == nil {
		if err := a.step(ctx, current); err != nil && ctx.Err() == nil {
			a.Log.Warn("Trying again shortly", "error", err)
		}
		select {
		case <-ctx.Done():
		case current = <-updates:
		case <-ticker.C:
		}
	}
}

// step acts on the Lease, which is nil while the node has none.
func (a *Agent) step(ctx context.Context, current *lease) error {
	trial, err := a.Host.Recover(context.WithoutCancel(ctx))
	if current == nil {
		return err
	}
	assignment := current.assignment
	report := protocol.Report{NodeUID: assignment.NodeUID, Image: a.Image, ChecksKubelet: true}
	if err == nil {
		err = a.endTrial(context.WithoutCancel(ctx), trial, assignment)
	}
	if err != nil {
		report.Failed, report.Error = cmp.Or(assignment.Candidate, assignment.Target), err.Error()
		return a.publish(ctx, current, report)
	}
	a.Cluster.forgetRevisionsExcept(assignment.Target, assignment.Candidate)
	if err := a.follow(ctx, assignment, &report); err != nil {
		return err
	}
	return a.publish(ctx, current, report)
}

// endTrial keeps or reverts the revision on trial (applied here, but still undoable), once the pool has
// accepted it or given it up.
func (a *Agent) endTrial(ctx context.Context, trial string, assignment protocol.Assignment) error {
	switch {
	case trial == "" || trial == assignment.Candidate:
		return nil
	case assignment.Revert && trial != assignment.Stable:
		return a.Host.Revert(ctx)
	case trial == assignment.Stable || assignment.Target == assignment.Stable:
		return a.Host.Keep()
	}
	return nil
}

// follow brings the node to its revision and fills in the report. It returns only errors that say
// nothing about the node or the revision.
func (a *Agent) follow(ctx context.Context, assignment protocol.Assignment, report *protocol.Report) error {
	target := assignment.Target
	if candidate := assignment.Candidate; candidate != "" && candidate != target {
		matches, err := a.matches(ctx, candidate, assignment)
		switch {
		case errors.Is(err, errUnreachable):
			return err
		case err != nil:
			report.Failed, report.Error = candidate, err.Error()
		case matches:
			// A node that booted with the new content must not be set back to the old first.
			target = candidate
		default:
			report.Awaits = candidate
		}
	}
	if target != "" {
		switch err := a.apply(ctx, target, assignment); {
		case errors.Is(err, errUnreachable):
			return err
		case err == nil:
			report.Holds = target
		case report.Failed == "":
			report.Failed, report.Error = target, err.Error()
		}
	}
	for _, revision := range []string{target, assignment.Candidate} {
		payload, known := a.Cluster.revisions[revision]
		if !known {
			continue
		}
		switch written, inUse := a.Host.PullSecret(ctx, payload.On(assignment)); {
		case inUse:
			report.PullSecretOf = revision
		case written:
			report.PullSecretWritten = revision
		}
	}
	return nil
}

func (a *Agent) matches(ctx context.Context, revision string, assignment protocol.Assignment) (bool, error) {
	payload, err := a.Cluster.revision(ctx, revision)
	if err != nil {
		return false, err
	}
	return a.Host.Matches(payload.On(assignment))
}

func (a *Agent) apply(ctx context.Context, revision string, assignment protocol.Assignment) error {
	payload, err := a.Cluster.revision(ctx, revision)
	if err != nil {
		return err
	}
	return a.Host.Apply(context.WithoutCancel(ctx), revision, payload.On(assignment))
}

// publish writes the report if it is news or a heartbeat is due.
func (a *Agent) publish(ctx context.Context, current *lease, report protocol.Report) error {
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	news := string(encoded) != current.report
	if !news && time.Since(a.lastReported) < protocol.Heartbeat {
		return nil
	}
	if err := a.Cluster.writeReport(ctx, string(encoded)); err != nil {
		return err
	}
	if news {
		a.Log.Info("Reported",
			"holds", report.Holds, "awaits", report.Awaits, "failed", report.Failed, "error", report.Error)
	}
	current.report, a.lastReported = string(encoded), time.Now()
	return nil
}
