package apply

import (
	"context"
	"maps"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/content"
	"github.com/gitsync-hcp/gitsync/internal/crdsync"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/planner"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// run is one pass, with the facts that were fetched for it.
type run struct {
	*Cluster
	pass    *pass.Pass
	writing bool

	vetoes     map[fleet.ID]fleet.Problem
	syncers    map[fleet.ID]observed.Presence
	crdChanges []plan.Change
	// mutex guards vetoes, which parallel requests add to.
	mutex sync.Mutex
}

// prepare brings the cache up to what the snapshot needs, and plans. Of the cluster's objects it writes only CRDs.
func (r *run) prepare(ctx context.Context) (*plan.Plan, *work.Work, error) {
	if err := r.live.Records.Err(); err != nil {
		return nil, nil, err
	}
	if err := r.live.CheckIdentity(ctx, r.pass.Git.Profile.ManagementCluster); err != nil {
		return nil, nil, err
	}
	key, err := r.live.Records.Key(ctx, r.writing)
	if err != nil {
		return nil, nil, err
	}
	if r.pass.Scope != observed.CommitsOnly {
		r.live.Mapper.Reset()
		r.live.Objects.Sweep()
		r.installed = nil
	}
	if err := r.live.Operator.Watch(ctx); err != nil {
		return nil, nil, r.live.Explain(err)
	}
	if !r.pass.IsLocal() {
		if err := r.syncCRDs(ctx); err != nil {
			return nil, nil, r.live.Explain(err)
		}
	}
	if err := r.load(ctx); err != nil {
		return nil, nil, r.live.Explain(err)
	}
	if r.writing && !r.pass.IsLocal() {
		r.pass.Follow(ctx)
	}
	return r.planUntilStable(ctx, key)
}

// syncCRDs installs the profile's CRDs and deals with those of dropped platforms.
// Unless the pass writes, it only says what it would do.
func (r *run) syncCRDs(ctx context.Context) error {
	// The cluster may leave the release open, and for CRDs the profile's word is then enough.
	profile := r.pass.Git.Profile
	rules := observed.RulesFor(profile, r.live.Operator.Reports(), nil).NarrowedTo(profile.Operator.Version)
	result, err := r.crds.Sync(ctx, r.pass.Git, crdsync.Options{
		Commits: r.pass.Scope != observed.DriftOnly, Drift: r.pass.Scope != observed.CommitsOnly,
		Rules: rules, Write: r.writing, Progress: r.options.Progress,
	})
	r.pass.Note(result.Writes, result.Problems...)
	for _, crd := range result.Changes {
		change := plan.Change{
			Object: crd.ID.String(), Action: plan.Action(crd.Action), File: crd.File, Drift: crd.Drift,
		}
		if crd.Held {
			change.Held = string(draft.HeldByError)
		}
		r.crdChanges = append(r.crdChanges, change)
	}
	return err
}

// planUntilStable plans, and plans again for as long as that turns up facts to fetch or changes to refuse.
func (r *run) planUntilStable(ctx context.Context, key state.Key) (*plan.Plan, *work.Work, error) {
	git, options := r.pass.Git, plan.Options{CRDs: r.options.CRDs, Now: r.pass.Now}
	if options.CRDs == nil && git.CRDs == nil {
		options.CRDs = r.installed
	}
	r.schemas.Store(new(options.CRDs))
	if options.CRDs == nil {
		options.CRDs = git.CRDs
	}
	if !r.writing {
		options.OperatorUpgrade = r.options.OperatorUpgrade
	}
	r.pass.Rules = observed.RulesFor(git.Profile, r.live.Operator.Reports(), options.CRDs)
	placeholder, err := r.placeholderCA()
	if err != nil {
		return nil, nil, err
	}
	for {
		seen := r.pass.Observe(ctx, key)
		seen.Vetoes, seen.Syncers, seen.PlaceholderCA = maps.Clone(r.vetoes), maps.Clone(r.syncers), placeholder
		seen.Peers = r.askPeers()
		described, decision := plan.Against(seen, git, options)

		learned, err := r.fetch(ctx, decision.Needs)
		if err != nil {
			return nil, nil, r.live.Explain(err)
		} else if learned {
			continue
		}
		planned := work.For(decision)
		if r.pass.IsLocal() && !r.pass.StaysLocal(planned) {
			return nil, nil, errNotLocal
		}
		if r.writing {
			r.tryPullSecrets(ctx, planned)
			r.tryRollouts(ctx, planned)
		}
		if len(r.vetoes) == len(seen.Vetoes) {
			return described, planned, ctx.Err()
		}
	}
}

// askPeers returns the word on each stage of another instance that the profile names.
func (r *run) askPeers() map[string]string {
	if r.options.Peers == nil {
		return nil
	}
	answers := map[string]string{}
	for _, stage := range r.pass.Git.Profile.Rollouts.Stages {
		for _, after := range stage.After {
			answers[after] = r.options.Peers(r.pass.Git.Revision, after)
		}
	}
	return answers
}

func (r *run) placeholderCA() (string, error) {
	if r.pass.Git.Profile.InPlace.Agent.Image == "" {
		return "", nil
	}
	return content.NewPlaceholderCA(r.pass.Now)
}

// fetch gets the facts that a decision lacked, and reports whether any of them is news.
func (r *run) fetch(ctx context.Context, needs planner.Needs) (learned bool, err error) {
	found, err := r.live.Objects.Follow(ctx, needs.Sources...)
	if err != nil || found > 0 {
		return found > 0, err
	}
	for cluster, presence := range r.syncerFinder.ask(ctx, needs.Syncers) {
		r.syncers[cluster] = presence
		learned = learned || presence != observed.NoAnswer
	}
	return learned, nil
}

func (r *run) veto(id fleet.ID, problem fleet.Problem) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.vetoes[id] = problem
}

// result completes a plan with what the pass has added to it.
func (r *run) result(described *plan.Plan) *plan.Plan {
	described.Add(r.crdChanges, r.pass.Result().Problems...)
	return described
}
