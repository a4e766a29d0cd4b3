package propagate

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

var (
	// inBootPayload lists the references whose content ignition-server caches.
	inBootPayload = []string{hypershift.PullSecretPath, hypershift.TrustBundlePath, hypershift.ProxyCAPath}
	// onNodes lists those whose content running nodes hold.
	onNodes = append([]string{hypershift.RegistryCAPath, hypershift.SSHKeyPath}, inBootPayload...)

	done = state.Stage{State: state.Done}
)

func pending(format string, arguments ...any) state.Stage {
	return state.Stage{State: state.Pending, Message: fmt.Sprintf(format, arguments...)}
}

// noticeChanges opens a rotation for each source whose content differs from when it was last seen.
func (s *step) noticeChanges() {
	previous, seen := s.delivery.Sources, map[string]state.Source{}
	for _, reference := range s.references {
		source := s.source(reference.Kind, reference.Name)
		old, known := previous[reference.Path]
		if source == nil {
			// One that is missing for a moment has not changed.
			if known {
				seen[reference.Path] = old
			}
			continue
		}
		// Keys that HyperShift does not read are no change to it.
		data := tree.Object(source, "data")
		if reference.Copy == hypershift.CopiesKeys {
			data = tree.Map{}
			for key := range reference.Keys {
				data[key] = tree.Get(source, "data", key)
			}
		}
		current := state.Source{Name: reference.Name, Digest: s.key.Digest(tree.JSON(data))}
		seen[reference.Path] = current
		if known && old.Digest != current.Digest || !known && previous != nil && hypershift.HasOperator(s.cluster) {
			s.openRotation(reference).ByRollout = reference.Path == hypershift.SSHKeyPath || old.Name != current.Name && slices.Contains(onNodes, reference.Path)
		}
	}
	s.delivery.Sources = seen
	s.delivery.Rotations = slices.DeleteFunc(s.delivery.Rotations, func(rotation state.Rotation) bool {
		_, named := seen[rotation.Path]
		return !named
	})
}

// openRotation starts the record of a reference's rotation, in place of any earlier one.
func (s *step) openRotation(reference hypershift.Reference) *state.Rotation {
	rotation := state.Rotation{
		Object: fleet.NewID(reference.Kind, s.id.Namespace, reference.Name).String(), Path: reference.Path, StartedAt: s.now,
		Source: done, Copy: pending(""),
	}
	if slices.Contains(onNodes, reference.Path) {
		rotation.BootPayload, rotation.Nodes = pending(""), pending("")
	}
	s.delivery.Rotations = append(slices.DeleteFunc(s.delivery.Rotations, func(old state.Rotation) bool { return old.Path == reference.Path }), rotation)
	return &s.delivery.Rotations[len(s.delivery.Rotations)-1]
}

func (s *step) rotation(path string) *state.Rotation {
	if i := slices.IndexFunc(s.delivery.Rotations, func(rotation state.Rotation) bool { return rotation.Path == path }); i >= 0 {
		return &s.delivery.Rotations[i]
	}
	return nil
}

// copyOf returns the operator's copy of a source, or nil.
func (s *step) copyOf(ctx context.Context, kind, name string) (tree.Map, error) {
	id := fleet.NewID(kind, s.namespace, name)
	err := s.follow(ctx, id)
	return s.live.Objects.Content(id), err
}

// convergeCopies compares copies with their sources, and nudges the operator while one differs.
// It returns whether the copies that a boot payload is made from are current.
func (s *step) convergeCopies(ctx context.Context) (bootCopiesCurrent bool, err error) {
	bootCopiesCurrent = true
	var nudge bool
	var staleSince time.Time
	for _, reference := range s.references {
		rotation, source := s.rotation(reference.Path), s.source(reference.Kind, reference.Name)
		forBoot := slices.Contains(inBootPayload, reference.Path)
		open := rotation != nil && rotation.Copy.State == state.Pending
		if source == nil || !open && !s.thorough && (!forBoot || !s.bootPayloadInDoubt()) {
			bootCopiesCurrent = bootCopiesCurrent && (source != nil || !forBoot)
			continue
		}
		if reference.Copy == hypershift.NotCopied {
			if open {
				nudge, rotation.Copy = true, state.Stage{State: state.Unverified, Message: "HyperShift keeps no copy that can be compared with the source"}
			}
			continue
		}
		copied, err := s.copyOf(ctx, reference.Kind, reference.CopyName())
		if err != nil {
			return false, err
		}
		if copied != nil && reference.CopyMatches(source, copied) {
			if rotation != nil {
				rotation.Copy = done
			}
			continue
		}
		bootCopiesCurrent = bootCopiesCurrent && !forBoot
		if copied == nil && !open {
			continue // The control plane is still coming up.
		}
		if !open {
			rotation = s.openRotation(reference)
		}
		progress := "has not made the copy yet"
		if nudge = true; copied != nil {
			progress, staleSince = "has not updated the copy yet", cmp.Or(staleSince, rotation.StartedAt)
		}
		rotation.Copy = pending("%s/%s: %s", s.namespace, reference.CopyName(), cmp.Or(hypershift.CopyObstacle(s.cluster, s.now), "the operator "+progress))
	}
	if nudge {
		err = s.nudge(ctx, staleSince)
	}
	return bootCopiesCurrent, err
}

// nudge changes a private annotation, which makes the operator reconcile the cluster and restarts nothing.
// The operator may read the source from a cache that lags, so the nudge is repeated at growing intervals.
func (s *step) nudge(ctx context.Context, staleSince time.Time) error {
	value := s.key.Digest(tree.JSON(s.delivery.Sources))
	if !staleSince.IsZero() && hypershift.CopyObstacle(s.cluster, s.now) == "" {
		value = fmt.Sprintf("%s.%d.%d", value, staleSince.Unix(), bits.Len64(uint64(max(0, s.now.Sub(staleSince))/(10*time.Second))))
	}
	if s.annotation(state.NudgeAnnotation) == value {
		return nil
	}
	return s.live.Objects.Patch(ctx, s.id, tree.Map{"metadata": tree.Map{"annotations": tree.Map{state.NudgeAnnotation: value}}})
}
