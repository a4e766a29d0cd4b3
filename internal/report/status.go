package report

import (
	"cmp"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/status"
)

// holdersInOverview is how many holders of a credential the status of a whole fleet lists.
const holdersInOverview = 3

// Status writes what is applied, and each cluster that is not simply in sync.
func (t Terminal) Status(s *status.Status) {
	revision, at := cmp.Or(s.Commit, "a directory"), s.SyncedAt.Format(time.RFC3339)
	switch {
	case s.SyncedAt.IsZero():
		t.line(bold, "instance %s has not synced yet", s.Instance)
	case s.HeldBack():
		t.line(bold, "instance %s found errors in %.12s at %s: %s", s.Instance, revision, at, s.Headline())
	default:
		t.line(bold, "instance %s applied %.12s at %s: %s", s.Instance, revision, at, s.Headline())
	}
	t.rules(s.Operator)
	if s.SourceError != "" {
		t.line(red, "the newest revision is not applied: %s", s.SourceError)
	}
	t.problems("", s.Problems)
	t.Drift(s)
	for _, credential := range s.Credentials {
		t.credential(credential, holdersInOverview)
	}
	for _, cluster := range s.Clusters {
		style := yellow
		switch cluster.State {
		case status.Failed:
			style = red
		case status.InSync:
			style = green
		}
		t.line(style, "%s/%s: %s", cluster.Namespace, cluster.Name, cluster.State)
		t.cluster(cluster)
	}
}

// Verdicts writes the verdicts on some sources in full, and what they speak for.
func (t Terminal) Verdicts(instance, commit string, credentials []status.Credential) {
	for _, credential := range credentials {
		t.credential(credential, len(credential.Holders))
	}
	t.line(plain, "this speaks only for the clusters of instance %s, as of %.12s", instance, cmp.Or(commit, "a directory"))
}

// credential writes the verdict on a source, with at most so many of its holders.
func (t Terminal) credential(credential status.Credential, limit int) {
	style := yellow
	if credential.Revocable {
		style = green
	}
	t.line(style, "%s, in %s: %s", credential.Object, Count(credential.Clusters, "cluster"), credential.Answer())
	for _, holder := range credential.FirstHolders(limit) {
		t.line(plain, "  %s, %s (%s): %s", cmp.Or(holder.Cluster, "everywhere"), holder.Name, holder.State, holder.Message)
	}
	if more := len(credential.Holders) - limit; more > 0 {
		t.line(plain, "  and %d more, which gitsync status %s lists", more, credential.Object)
	}
}

// Drift writes each object that differs from Git, with the paths of its fields that do.
func (t Terminal) Drift(s *status.Status) {
	for _, object := range s.Drift {
		if how := s.HowDrifted(object); how != "" {
			object += ": " + how
		}
		t.line(yellow, "drift   %s", object)
	}
}

func (t Terminal) cluster(cluster status.Cluster) {
	t.problems("  ", cluster.Problems)
	for _, waiting := range cluster.Waiting {
		t.line(plain, "  waiting %s: %s, %s%s", waiting.ID, cmp.Or(strings.Join(waiting.Pools, ", "), "the cluster"),
			Count(waiting.Nodes, "node"), parenthesis(waiting.Reasons))
		t.line(plain, "          %s", waiting.Message)
	}
	for _, rollout := range cluster.Rollouts {
		verb := "rolling"
		if rollout.Stuck {
			verb = "stuck  "
		}
		t.line(plain, "  %s %s: %d of %s since %s; %s", verb, rollout.Pool, rollout.Updated,
			Count(rollout.Nodes, "node"), rollout.StartedAt.Format(time.RFC3339), cmp.Or(rollout.Message, "started"))
		if rollout.Unplanned {
			t.line(yellow, "          a surprise: gitsync neither predicted nor started this rollout")
		}
	}
	for _, rollout := range cluster.NotStarted {
		t.line(plain, "  not started %s: the operator saw the change of rollout %s, and replaced no node",
			rollout.Pool, rollout.ID)
	}
	for _, object := range cluster.Drift {
		t.line(plain, "  drifted %s", object)
	}
	for _, alias := range cluster.Aliases {
		t.line(plain, "  alias   %s: live %s, in Git %s", alias.Path, alias.Live, cmp.Or(alias.Git, "unset"))
	}
	for _, partial := range cluster.PartlyDelivered {
		t.line(plain, "  partly delivered: %s %s does not reach %s", partial.Object, partial.Path, partial.Lacking)
	}
	for _, rotation := range cluster.Rotations {
		answer := "keep the old content for now"
		if rotation.Revocable {
			answer = "the old content may be revoked"
		}
		t.line(plain, "  rotation of %s since %s: %s", rotation.Object, rotation.StartedAt.Format(time.RFC3339), answer)
		for _, stage := range rotation.Stages() {
			t.line(plain, "          %-21s %-14s %s", stage.Name, stage.State, stage.Message)
		}
	}
	if cluster.BootPayload.State != "" {
		t.line(plain, "  boot payload: %s; %s", cluster.BootPayload.State, cluster.BootPayload.Message)
	}
	if cluster.NodeLabels.State != "" {
		t.line(plain, "  labels and taints: %s; %s", cluster.NodeLabels.State, cluster.NodeLabels.Message)
	}
	if cluster.AgentError != "" {
		t.line(plain, "  agent   pending; %s", cluster.AgentError)
	}
	for _, pool := range cluster.Agent {
		t.line(plain, "  agent   %s: %d done, %d pending, %d failed  %s",
			pool.Pool, pool.Done, pool.Pending, pool.Failed, pool.Message)
	}
	if cluster.UnmanagedNodes > 0 {
		t.line(plain, "  agent   leaves out %s without a Machine", Count(cluster.UnmanagedNodes, "Node"))
	}
}
