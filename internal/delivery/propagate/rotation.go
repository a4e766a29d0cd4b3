package propagate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	// patience is how long HyperShift gets to pass a change on, before gitsync concludes that it will not.
	patience = 10 * time.Minute
	// SecondLookEvery is how often a rotation that is neither proven nor under way is judged again.
	SecondLookEvery = 5 * time.Minute
)

// checkByHand is the way out where gitsync can never say yes.
const checkByHand = "check that the new content works, and revoke the old on your own judgement"

var done = state.Stage{State: state.Done}

func unverified(message string) state.Stage {
	return state.Stage{State: state.Unverified, Message: message}
}

func notReachable(message string) state.Stage {
	return state.Stage{State: state.NotReachable, Message: message}
}

func pending(format string, arguments ...any) state.Stage {
	return state.Stage{State: state.Pending, Message: fmt.Sprintf(format, arguments...)}
}

// awaited is pending for as long as HyperShift may still act by itself, and then says what to do.
func (s *step) awaited(rotation *state.Rotation, what, remedy string) state.Stage {
	if s.now.Sub(rotation.StartedAt) < patience {
		return pending("%s", what)
	}
	return notReachable(what + "; " + remedy)
}

// openRotation starts the record of a reference's rotation. It takes the place of any earlier one, and its history.
func (s *step) openRotation(reference hypershift.Reference) *state.Rotation {
	rotation := state.Rotation{
		Object: fleet.NewID(reference.Kind, s.id.Namespace, reference.Name).String(), Path: reference.Path,
		StartedAt: s.now, Source: done, Copy: pending(""),
	}
	if last := s.delivery.RotationAt(reference.Path); last != nil {
		rotation.Earlier, rotation.Previous = last.Earlier, last.Previous
		rotation.Compared, rotation.Dropped, rotation.From = last.Compared, last.Dropped, last.From
		rotation.Respelled = last.Respelled
	}
	addHolders(&rotation, reference)
	switch {
	case hypershift.InBootPayload(reference.Path):
		rotation.BootPayload = pending("")
		s.outdatePayload()
	case hypershift.OnNodes(reference.Path):
		rotation.BootPayload = state.Stage{State: state.Done, Message: "it is not cached there"}
		rotation.OldTokens = completedTokens(s.pools)
	}
	replaced := func(old state.Rotation) bool { return old.Path == reference.Path }
	s.delivery.Rotations = append(slices.DeleteFunc(s.delivery.Rotations, replaced), rotation)
	return &s.delivery.Rotations[len(s.delivery.Rotations)-1]
}

// addHolders gives a rotation a pending stage for each thing that gets the content from the control plane.
func addHolders(rotation *state.Rotation, reference hypershift.Reference) {
	rotation.Pods = pending("")
	if len(reference.HostedCopies()) > 0 {
		rotation.HostedCopy = pending("")
	}
	if hypershift.OnNodes(reference.Path) {
		rotation.Nodes, rotation.OtherNodes = pending(""), pending("")
	}
}

// completedTokens names the token of each pool's last completed rollout.
func completedTokens(pools []*fleet.Object) []string {
	var names []string
	for _, pool := range pools {
		hash, _ := hypershift.CompletedHashes(pool.Content)
		names = append(names, hypershift.TokenName(pool.ID.Name, hash))
	}
	return names
}

// unprovenRotation is a rotation that some holder of the cluster is not known to have.
type unprovenRotation struct {
	*state.Rotation
	reference hypershift.Reference
}

// unproven returns the rotations that a step has to judge: those that were not proven at its start, or are not now.
func (s *step) unproven(atStart state.Delivery) []unprovenRotation {
	var rotations []unprovenRotation
	for _, reference := range s.references {
		rotation, was := s.delivery.RotationAt(reference.Path), atStart.RotationAt(reference.Path)
		if rotation == nil || !reference.IsFilled(s.source(reference.Kind, reference.Name)) {
			continue
		}
		if was == nil || !was.IsProven() || !rotation.IsProven() {
			rotations = append(rotations, unprovenRotation{rotation, reference})
		}
	}
	return rotations
}

// look is when a cluster's rotations were last judged, and how its pools were then.
type look struct {
	at    time.Time
	pools string
}

// wantsSecondLook reports whether a stage that is not under way may have come about all the same.
func (s *step) wantsSecondLook() bool {
	var versions []string
	for _, pool := range s.pools {
		versions = append(versions, tree.String(pool.Content, "metadata", "resourceVersion"))
	}
	current := look{s.now, tree.JSON(versions)}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	last := s.looks[s.id]
	if !s.thorough && last.pools == current.pools && s.now.Sub(last.at) < SecondLookEvery {
		return false
	}
	s.looks[s.id] = current
	return true
}

// judgeCopyUsers judges the pods that read each rotation's copy, and the hosted cluster's own copies of it.
func (s *step) judgeCopyUsers(ctx context.Context, rotation unprovenRotation, secondLook bool) {
	judge := func(stage *state.Stage, observe func(context.Context, unprovenRotation) (state.Stage, error)) {
		isDue := stage.State == state.Pending || secondLook && stage.State != state.Done && stage.State != ""
		switch {
		case !isDue:
		case rotation.Copy.State != state.Done:
			*stage = state.Stage{State: rotation.Copy.State, Message: "follows the control-plane copy"}
		default:
			*stage = orPending(observe(ctx, rotation))
		}
	}
	judge(&rotation.Pods, s.podsStage)
	judge(&rotation.HostedCopy, s.hostedCopyStage)
}

// orPending turns a failure to look into a stage that is looked at again.
func orPending(stage state.Stage, err error) state.Stage {
	switch {
	case errors.Is(err, errNoKubeconfig):
		return unverified(err.Error())
	case err != nil:
		return pending("%v", err)
	}
	return stage
}
