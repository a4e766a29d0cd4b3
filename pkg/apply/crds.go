package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/crdset"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const crdKind = "CustomResourceDefinition"

var crdResource = live.CRDs

func crdID(name string) fleet.ID {
	return fleet.ID{Group: crdResource.Group, Kind: crdKind, Name: name}
}

// crdOutcome lets a pass for commits skip the CRDs if nothing about them has changed since they were found right.
type crdOutcome struct {
	inputs   string
	problems fleet.Problems
}

// syncCRDs installs the profile's CRDs and deals with those of dropped platforms. Unless the pass writes, it only says what it would do.
func (r *run) syncCRDs(ctx context.Context) error {
	if r.snapshot.CRDs == nil {
		return nil
	}
	policy := r.snapshot.Profile.CRDs
	selected, problems := crdset.Select(r.snapshot.CRDs, policy)
	inputs := tree.JSON([]any{policy, r.snapshot.Profile.Prune.Allow})
	for _, crd := range selected {
		inputs += crd.Digest
	}
	if r.scope == pass.CommitsOnly && inputs == r.crds.inputs {
		r.problems = append(r.problems, r.crds.problems...)
		return nil
	}
	if r.problems = append(r.problems, problems...); problems.Errors() > 0 {
		return nil
	}

	list, err := r.live.Metadata.Resource(crdResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	installed := map[string]metav1.ObjectMeta{}
	for _, item := range list.Items {
		installed[item.Name] = item.ObjectMeta
	}
	known := r.live.Records.Instance().CRDs
	records := map[string]state.CRD{}
	var written []*unstructured.Unstructured
	var incomplete []string
	var done atomic.Int64
	parallel(selected, func(crd *fleet.CRD) {
		record, live := known[crd.Name], installed[crd.Name]
		committed := record.Digest != crd.Digest
		intact := live.Generation == record.Generation && live.Labels[state.InstanceLabel] != "" &&
			(hypershift.Contract(crd.Name) == "" || live.Labels[hypershift.ContractLabel] != "")
		var object *unstructured.Unstructured
		if committed && r.scope != pass.DriftOnly || !committed && !intact && r.scope != pass.CommitsOnly {
			var err error
			if object, record, err = r.syncCRD(ctx, crd, !committed); err != nil {
				r.report(failure(pass.Write{ID: crdID(crd.Name), Origin: &fleet.Object{ID: crdID(crd.Name), File: crd.File}}, err))
			}
			r.options.Progress("installing CRDs", int(done.Add(1)), len(selected))
		}
		r.results.Lock()
		defer r.results.Unlock()
		if record.Digest != "" {
			records[crd.Name] = record
		}
		if object != nil {
			if written = append(written, object); crdset.LacksConversion(object.Object) {
				incomplete = append(incomplete, crd.Name)
			}
		}
	})
	slices.SortFunc(r.crdChanges, func(a, b plan.Change) int { return strings.Compare(a.Object, b.Object) })
	r.problems = append(r.problems, crdset.Incomplete(incomplete)...)

	if err := r.checkDroppedCRDs(ctx, selected, installed); err != nil || !r.writing {
		return err
	}
	if len(written) > 0 {
		manager, err := r.manager()
		if err != nil {
			return err
		}
		if err := manager.Wait(written, ssa.WaitOptions{Interval: 200 * time.Millisecond, Timeout: 2 * time.Minute}); err != nil {
			return fmt.Errorf("the CRDs were not established: %w; see kubectl describe crd", err)
		}
		r.live.Mapper.Reset()
	}
	if r.crds = (crdOutcome{}); r.problems.Errors() == 0 && r.scope != pass.DriftOnly {
		r.crds = crdOutcome{inputs: inputs, problems: slices.DeleteFunc(slices.Clone(r.problems), func(p fleet.Problem) bool { return p.Code == code.CRDIncomplete })}
	}
	if maps.Equal(records, known) {
		return nil
	}
	return r.live.Records.UpdateInstance(ctx, func(instance *state.Instance) { instance.CRDs = records })
}

// syncCRD applies one CRD if it differs, and then returns it.
func (r *run) syncCRD(ctx context.Context, crd *fleet.CRD, drifted bool) (*unstructured.Unstructured, state.CRD, error) {
	client, name := r.live.Dynamic.Resource(crdResource), crdID(crd.Name).String()
	live, err := client.Get(ctx, crd.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live = &unstructured.Unstructured{}
	} else if err != nil {
		return nil, state.CRD{}, err
	}
	if owner := live.GetLabels()[state.InstanceLabel]; owner != "" && owner != r.live.Instance {
		r.report(fleet.Problem{Severity: fleet.Warning, Code: code.OwnedByOtherInstance, Object: name,
			Message: fmt.Sprintf("the gitsync instance %q manages this CRD, so it is left alone; set crds.source in one instance only", owner)})
		return nil, state.CRD{}, nil
	}
	content, warnings, err := crdset.Prepare(crd, live.Object)
	if err != nil {
		return nil, state.CRD{}, err
	}
	for _, warning := range warnings {
		r.report(warning)
	}
	object := &unstructured.Unstructured{Object: tree.With(content, r.live.Instance, "metadata", "labels", state.InstanceLabel)}

	manager, err := r.manager()
	if err != nil {
		return nil, state.CRD{}, err
	}
	entry := &ssa.ChangeSetEntry{Action: ssa.CreatedAction}
	switch {
	case r.writing:
		if entry, err = manager.Apply(ctx, object.DeepCopy(), ssa.DefaultApplyOptions()); err != nil {
			return nil, state.CRD{}, err
		}
		header, err := r.live.Metadata.Resource(crdResource).Get(ctx, crd.Name, metav1.GetOptions{})
		if err != nil {
			return nil, state.CRD{}, err
		}
		live.SetGeneration(header.Generation)
	case live.Object != nil:
		// A dry run needs the right to write, which a plan must not.
		if entry.Action = ssa.ConfiguredAction; crdset.Matches(object.Object, live.Object) {
			entry.Action = ssa.UnchangedAction
		}
	}
	record := state.CRD{Digest: crd.Digest, Generation: live.GetGeneration()}
	if entry.Action == ssa.UnchangedAction {
		return nil, record, nil
	}
	change := plan.Change{Object: name, Action: plan.Update, File: crd.File, Drift: drifted}
	if entry.Action == ssa.CreatedAction {
		change.Action = plan.Create
	}
	r.results.Lock()
	defer r.results.Unlock()
	if r.crdChanges = append(r.crdChanges, change); r.writing {
		r.writes++
	}
	return object, record, nil
}
