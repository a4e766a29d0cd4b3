package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/output/forge"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/internal/service/preview"
	"github.com/gitsync-hcp/gitsync/internal/service/pulls"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const forgeTimeout = 2 * time.Minute

// hints returns what a preview may know of the cluster: nothing outside gitsync's inventory, and no content.
func (t *term) hints() observed.Hints {
	hints := observed.Hints{
		Records: t.cluster.Records.Clusters(), NodeCounts: map[fleet.ID]int{}, Operator: t.cluster.Operator.Reports(),
	}
	for id := range t.cluster.Records.Inventory().All {
		if nodes, known := hypershift.RunningNodes(t.cluster.Objects.Content(id)); known && id.IsPool() {
			hints.NodeCounts[id] = nodes
		}
	}
	hints.Running = make(map[fleet.ID]hypershift.Running, len(hints.Records))
	for id, record := range hints.Records {
		var pools []tree.Map
		for name := range record.Pools {
			poolID := fleet.NewID(hypershift.NodePool, id.Namespace, name)
			pool := t.cluster.Objects.Content(poolID)
			pools = append(pools, pool)
			if runs, written := hypershift.RunningVersion(pool), hypershift.ReleaseOf(pool).Version; runs != nil && written != nil && runs.Minor != written.Minor {
				hints.Running[poolID] = hypershift.Running{Completed: runs}
			}
		}
		if cluster := t.cluster.Objects.Content(id); cluster != nil && record.Managed {
			running := hypershift.HostedOf(cluster, pools...).Running(record.Upgrade.Seen(), time.Now())
			running.Digests = nil // For a large fleet they would not fit a preview's memory.
			hints.Running[id] = running
		}
	}
	return hints
}

func (t *term) standing() (standing preview.Standing) {
	brakes := t.cluster.Records.Brakes()
	for id := range t.cluster.Objects.All() {
		switch {
		case !id.IsCluster():
		case t.cluster.Records.Inventory().Entry(id).Applied == "":
			standing.Unmanaged = append(standing.Unmanaged, id)
		case brakes.On(id) != nil:
			standing.Paused = append(standing.Paused, id)
		}
	}
	return standing
}

// previewPullRequests previews each open pull request and merge group for the synced branch,
// again whenever its head, its base, its pipeline, the operator or what waits changes.
func (t *term) previewPullRequests(ctx context.Context) {
	previewer := *t.Previewer
	previewer.Hints, previewer.CRDs, previewer.Standing = t.hints, t.controller.Schemas, t.standing
	previewer.Unwritten = func() []preview.Unwritten {
		return preview.UnwrittenIn(t.cluster.Records.Clusters(), t.cluster.Records.Inventory(), t.cluster.Objects.Content)
	}
	previewed := map[string]basis{}
	failures, delay := 0, time.Duration(0)
	for ; t.previewNow.wait(ctx, delay); delay = backoff(t.Interval, failures, 5*time.Minute) {
		var ready bool
		t.update(func() { ready = t.passed })
		if !ready {
			continue // The live counts and the schemas are not in yet.
		}
		if err := t.previewOnce(ctx, &previewer, previewed); err != nil && ctx.Err() == nil {
			failures++
			t.metrics.forgeFailures.Inc()
			t.Log.Error("previewing pull requests failed", "error", err)
		} else {
			failures = 0
		}
	}
}

// basis is what a preview rests on.
type basis struct {
	git string
	// waits has the IDs of all that waits in the clusters that it touches.
	clusters []string
	waits    string
}

func waitsIn(records map[fleet.ID]*state.Cluster, clusters []string) string {
	var ids strings.Builder
	for _, cluster := range clusters {
		namespace, name, _ := strings.Cut(cluster, "/")
		for _, waiting := range cmp.Or(records[fleet.NewID(hypershift.HostedCluster, namespace, name)], &state.Cluster{}).Waiting {
			ids.WriteString(waiting.ID)
		}
	}
	return ids.String()
}

func (t *term) previewOnce(ctx context.Context, previewer *preview.Previewer, previewed map[string]basis) error {
	base, err := previewer.Repository.Resolve(ctx, t.Ref)
	if err != nil {
		return err
	}
	branch := previewer.Repository.Branch(t.Ref)
	if branch == "" {
		return nil // Nothing is merged into a tag or a commit.
	}
	listing, cancel := context.WithTimeout(ctx, forgeTimeout)
	defer cancel()
	requests, err := previewer.Forge.OpenPullRequests(listing, branch)
	if err != nil {
		return err
	}
	t.pulls.SawOpen(requests)
	defer t.followNow.raise()
	groups, err := previewer.Forge.MergeGroups(listing, branch)
	requests = append(groups, requests...)
	maps.DeleteFunc(previewed, func(ref string, _ basis) bool {
		return !slices.ContainsFunc(requests, func(request forge.PullRequest) bool { return request.HeadRef == ref })
	})
	errs, records := []error{err}, t.cluster.Records.Clusters()
	for _, request := range requests {
		last := previewed[request.HeadRef]
		next := basis{git: fmt.Sprint(base, request.Head, request.Pipeline.ID, t.cluster.Records.Instance().Operator.Rules)}
		if last.git == next.git && last.waits == waitsIn(records, last.clusters) {
			continue
		}
		planned, err := previewer.Plan(ctx, request, base)
		if err == nil {
			next.clusters, next.waits = planned.Terms.Clusters, waitsIn(records, planned.Terms.Clusters)
			err = t.pulls.Show(ctx, planned, func() error { return previewer.Post(ctx, planned) })
		}
		switch {
		case errors.Is(err, forge.ErrRateLimited):
			return err
		case errors.Is(err, preview.ErrHeadMoved):
			continue
		case err == nil:
			t.Log.Info("previewed", "pullRequest", request.Number, "ref", request.HeadRef, "verdict", report.Verdict(planned.Plan))
		default:
			errs = append(errs, fmt.Errorf("%s: %w", request.HeadRef, err))
		}
		// Asking again will not bring the permission.
		if err == nil || errors.Is(err, forge.ErrForbidden) {
			previewed[request.HeadRef] = next
		}
	}
	return errors.Join(errs...)
}

// followPullRequests turns what people say on the forge into approvals, and keeps the merged ones' comments going.
func (t *term) followPullRequests(ctx context.Context) {
	for failures := 0; t.followNow.wait(ctx, backoff(t.Interval, failures, 5*time.Minute)); {
		snapshot, branch := t.current(), t.Previewer.Repository.Branch(t.Ref)
		if snapshot == nil || branch == "" {
			continue
		}
		following, cancel := context.WithTimeout(ctx, forgeTimeout)
		err := t.pulls.Follow(following, branch, snapshot, t.status())
		cancel()
		if err != nil && ctx.Err() == nil {
			t.metrics.forgeFailures.Inc()
			t.Log.Error("following pull requests failed", "error", err)
		}
		// Any other failure may be of one pull request, and must not slow the rest.
		if failures++; !errors.Is(err, forge.ErrRateLimited) {
			failures = 0
		}
	}
}

func (t *term) newTracker() *pulls.Tracker {
	return &pulls.Tracker{
		Instance: t.cluster.Instance, Forge: t.Previewer.Forge, PageURL: t.PageURL,
		ConfigMaps: t.cluster.Core.CoreV1().ConfigMaps(t.cluster.Records.Namespace), Records: t.cluster.Records, History: t.controller.History,
		Contains: t.Repository.Contains, Blame: t.controller.Blame,
	}
}
