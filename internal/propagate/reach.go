package propagate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// severity orders stages from best to worst. A rotation is as far as its worst pool.
var severity = []state.StageState{state.Done, state.Unverified, state.NotReachable, state.Pending}

// judgeRunningNodes says, for each open rotation, whether the running nodes have the new content.
func (s *step) judgeRunningNodes(ctx context.Context) {
	machines := sync.OnceValue(func() []tree.Map {
		listed, _ := s.machines() // Without them no pool is known to have been rebuilt.
		return listed
	})
	for i := range s.delivery.Rotations {
		rotation := &s.delivery.Rotations[i]
		was := rotation.Nodes.State
		mayMove := was == state.Pending || s.thorough || s.agent != nil ||
			slices.ContainsFunc(s.pools, func(pool *fleet.Object) bool { return s.beingRebuilt(rotation, pool) })
		if was == "" || was == state.Done || !mayMove {
			continue
		}
		rotation.Nodes = done
		for _, pool := range s.pools {
			stage := s.reach(ctx, rotation, pool)
			switch {
			case stage.State != state.NotReachable && stage.State != state.Unverified:
			case s.beingRebuilt(rotation, pool):
				stage = pending("waits for its rollout")
			case s.rebuiltSince(rotation, pool, machines):
				stage = done
			}
			if slices.Index(severity, stage.State) > slices.Index(severity, rotation.Nodes.State) {
				rotation.Nodes = state.Stage{State: stage.State, Message: "pool " + pool.ID.Name + ": " + stage.Message}
			}
		}
		// A node that joins before the payload is refreshed brings the old content back.
		looksDelivered := rotation.Nodes.State == state.Done || rotation.Nodes.State == state.Unverified
		if looksDelivered && rotation.BootPayload.State == state.Pending {
			rotation.Nodes = pending("waits for the boot payload")
		}
	}
}

// reach says how far a rotation has got on the running nodes of one pool.
func (s *step) reach(ctx context.Context, rotation *state.Rotation, pool *fleet.Object) state.Stage {
	inPlace, isPullSecret := hypershift.UpdatesInPlace(pool.Content), rotation.Path == hypershift.PullSecretPath
	running, _ := hypershift.RunningNodes(pool.Content)
	if _, most := hypershift.Size(pool.Content); most+running == 0 {
		return done
	}
	record := s.record.Pools[pool.ID.Name]
	rolling := record != nil && record.Rollout != nil
	switch {
	case !hypershift.HasMachines(pool.Content) && !AgentOn(s.profile, s.cluster):
		return notReachable("HyperShift does not manage its machines; update them yourself")
	case rotation.ByRollout && record != nil && len(record.Pending) > 0:
		return notReachable("it is held, so its nodes keep the old content until it rolls")
	case rotation.ByRollout && (rolling || hypershift.PoolUnsettled(pool.Content) != ""):
		return pending("waits for its rollout")
	case rotation.ByRollout:
		return done
	case rotation.Path == hypershift.RegistryCAPath && hypershift.RunsNodeCA(s.cluster):
		return unverified("node-ca delivers it within a minute, and does not report")
	case isPullSecret && inPlace:
		return notReachable("an InPlace pool gets a pull secret only with an update; rename the Secret to start one")
	case AgentOn(s.profile, s.cluster):
		progress, driven := s.agent[pool.ID.Name]
		unconfirmed := isPullSecret && progress.PullSecretVerified < progress.Total
		switch {
		case !driven:
			return pending("waits for the agent")
		case progress.Done < progress.Total || unconfirmed || progress.Total < running:
			return pending("%d of %d nodes have it", progress.Done, max(progress.Total, running))
		case inPlace && rotation.Path != hypershift.RegistryCAPath:
			return unverified("the agent added the new CAs, but an InPlace pool keeps a removed one until its next update")
		}
		return done
	case isPullSecret:
		switch s.Syncer(ctx, s.id) {
		case observed.Present:
			return unverified("HyperShift's syncer delivers it, and does not report; the node agent would verify it")
		case observed.NoAnswer:
			return pending("the hosted cluster cannot be reached")
		}
	}
	return notReachable("its nodes keep the old content until they are replaced; " +
		"turn the node agent on, or rename the source to roll")
}

// flushedFor reports whether every machine made since FlushedAt has booted with the rotation's content.
func (s *step) flushedFor(rotation *state.Rotation) bool {
	refreshed := hypershift.InBootPayload(rotation.Path) && rotation.BootPayload.State == state.Done
	return refreshed && !s.delivery.FlushedAt.Before(rotation.StartedAt)
}

// beingRebuilt reports whether a rollout for some other change is giving the pool machines with the rotation's content.
func (s *step) beingRebuilt(rotation *state.Rotation, pool *fleet.Object) bool {
	record := s.record.Pools[pool.ID.Name]
	rolling := record != nil && record.Rollout != nil && !record.Rollout.Stuck
	return rolling && !hypershift.UpdatesInPlace(pool.Content) && s.flushedFor(rotation)
}

// rebuiltSince reports whether every machine of a pool has booted since the payload was refreshed.
func (s *step) rebuiltSince(rotation *state.Rotation, pool *fleet.Object, machines func() []tree.Map) bool {
	if !s.flushedFor(rotation) {
		return false
	}
	found := false
	for _, machine := range machines() {
		if hypershift.PoolOfMachine(machine) != pool.ID.Name {
			continue
		}
		created, err := time.Parse(time.RFC3339, tree.String(machine, "metadata", "creationTimestamp"))
		found = true
		if err != nil || !created.After(s.delivery.FlushedAt) {
			return false
		}
	}
	return found
}
