// Package kube is the one writer of the objects that Git declares, whatever their kind.
//
// Every write names the live object that it was judged against, and lands only if that is still what the server
// has. Otherwise it fails with ErrChanged, and the caller judges again. A change of status alone does not count,
// or an object that reports every second could never be written. No object is deleted in order to be replaced.
package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// ErrChanged says that someone edited, created or deleted the object after it was judged. No value was written.
var ErrChanged = errors.New("the object changed after it was read")

// statusRaces is how many changes of status in a row one write sits out.
const statusRaces = 10

var owner = ssa.Owner{Field: state.FieldManager, Group: "gitsync.hcp"}

// Writer writes to the management cluster, and puts each result in the cache.
type Writer struct {
	cluster *live.Cluster
	client  func() (client.Client, error)
}

// NewWriter returns a Writer. It makes no request.
func NewWriter(cluster *live.Cluster) *Writer {
	return &Writer{cluster: cluster, client: sync.OnceValues(func() (client.Client, error) {
		return client.New(cluster.Config, client.Options{Scheme: runtime.NewScheme(), Mapper: cluster.Mapper})
	})}
}

// Request is one server-side apply.
type Request struct {
	ID     fleet.ID
	Config tree.Map
	// Live is the object that the write was judged against, or nil if there was none.
	Live *fleet.Object
	// Claims are fields that other managers must give up first, or they would survive the apply.
	Claims []tree.Path
	// Inspect, if set, sees the object as it is and as the server would make it. An error stops the write.
	Inspect func(live, result tree.Map) error
}

// Result is the outcome of an apply.
type Result struct {
	// Object is what the server has now.
	Object *fleet.Object
	// Changed is false if the apply left every value as it was.
	Changed bool
}

// Apply makes one forced server-side apply, after a dry run if the object exists.
func (w *Writer) Apply(ctx context.Context, request Request) (result Result, err error) {
	base, err := w.client()
	if err != nil {
		return result, err
	}
	resource, err := w.cluster.Client(request.ID, tree.String(request.Config, "apiVersion"))
	if err != nil {
		return result, err
	}
	if len(request.Claims) > 0 {
		if request.Live, err = w.claim(ctx, resource, request); err != nil {
			return result, err
		}
	}
	err = w.whileUnchanged(ctx, resource, request.ID, request.Live, func(current *fleet.Object) error {
		return w.cluster.InNamespace(ctx, request.ID.Namespace, func() (err error) {
			single := &singleApply{Client: base, resource: resource, live: current, inspect: request.Inspect}
			result, err = w.apply(ctx, single, request.Config)
			return err
		})
	})
	return result, err
}

func (w *Writer) apply(ctx context.Context, single *singleApply, config tree.Map) (Result, error) {
	object := &unstructured.Unstructured{Object: config}
	// The options stay at their defaults: ssa's Force would delete the object on any invalid edit.
	entry, err := ssa.NewResourceManager(single, nil, owner).Apply(ctx, object, ssa.DefaultApplyOptions())
	switch {
	case single.refusal != nil:
		return Result{}, single.refusal
	case err != nil:
		return Result{}, err
	case entry.Action != ssa.UnchangedAction:
		return Result{Object: w.remember(single.written), Changed: true}, nil
	case ownership.Of(single.live.Content).SameClaim(ownership.Of(single.predicted.Object)):
		return Result{Object: single.live}, nil
	}
	// ssa skips an apply that changes only who owns a field. gitsync must own it, to be able to remove it later.
	claimed, err := single.send(ctx, object, nil)
	if err != nil {
		return Result{}, err
	}
	return Result{Object: w.remember(claimed)}, nil
}

// Try asks the server whether it would accept an apply, and writes nothing.
func (w *Writer) Try(ctx context.Context, request Request) error {
	resource, err := w.cluster.Client(request.ID, tree.String(request.Config, "apiVersion"))
	if err != nil {
		return err
	}
	options := metav1.ApplyOptions{FieldManager: state.FieldManager, Force: true, DryRun: []string{metav1.DryRunAll}}
	result, err := resource.Apply(ctx, request.ID.Name, &unstructured.Unstructured{Object: request.Config}, options)
	if err != nil || request.Inspect == nil || request.Live == nil {
		return err
	}
	if result.GetResourceVersion() != versionOf(request.Live) {
		return nil // The object has moved on, which the real write deals with.
	}
	return request.Inspect(request.Live.Content, result.Object)
}

// claim makes gitsync the only manager of some fields, without changing them. The apply that follows can then
// remove them along with its other changes, where two separate writes might start two rollouts.
func (w *Writer) claim(
	ctx context.Context, resource dynamic.ResourceInterface, request Request,
) (*fleet.Object, error) {
	var claimed *fleet.Object
	err := w.whileUnchanged(ctx, resource, request.ID, request.Live, func(current *fleet.Object) error {
		// The cache leaves out who manages the status, which has to be sent back too.
		whole, err := resource.Get(ctx, request.ID.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		entries, err := ownership.Claim(whole.Object, request.Claims)
		if err != nil {
			return err
		}
		claimed, err = w.patch(ctx, resource, current, tree.Map{"metadata": tree.Map{"managedFields": entries}})
		return err
	})
	return claimed, err
}

// Patch sends a JSON merge patch, and returns the patched object.
func (w *Writer) Patch(ctx context.Context, object *fleet.Object, patch tree.Map) (*fleet.Object, error) {
	resource, err := w.cluster.Client(object.ID, tree.String(object.Content, "apiVersion"))
	if err != nil {
		return nil, err
	}
	var patched *fleet.Object
	err = w.whileUnchanged(ctx, resource, object.ID, object, func(current *fleet.Object) (err error) {
		patched, err = w.patch(ctx, resource, current, patch)
		return err
	})
	return patched, err
}

func (w *Writer) patch(
	ctx context.Context, resource dynamic.ResourceInterface, object *fleet.Object, patch tree.Map,
) (*fleet.Object, error) {
	body := []byte(tree.JSON(conditionalOn(object, patch)))
	options := metav1.PatchOptions{FieldManager: state.FieldManager}
	patched, err := resource.Patch(ctx, object.ID.Name, types.MergePatchType, body, options)
	if err != nil {
		return nil, err
	}
	return w.remember(patched), nil
}

// Delete deletes an object. One that is gone already counts as deleted.
func (w *Writer) Delete(ctx context.Context, object *fleet.Object) error {
	resource, err := w.cluster.Client(object.ID, tree.String(object.Content, "apiVersion"))
	if err != nil {
		return err
	}
	err = w.whileUnchanged(ctx, resource, object.ID, object, func(current *fleet.Object) error {
		err := resource.Delete(ctx, object.ID.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{
				UID: new(types.UID(uidOf(current))), ResourceVersion: new(versionOf(current)),
			},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
		return client.IgnoreNotFound(err)
	})
	if err != nil {
		return err
	}
	return w.refresh(ctx, object.ID)
}

// WaitEstablished waits until the server serves the given CRDs.
func (w *Writer) WaitEstablished(ctx context.Context, crds []tree.Map) error {
	base, err := w.client()
	if err != nil {
		return err
	}
	objects := make([]*unstructured.Unstructured, len(crds))
	for i, crd := range crds {
		objects[i] = &unstructured.Unstructured{Object: crd}
	}
	manager := ssa.NewResourceManager(base, polling.NewStatusPoller(base, w.cluster.Mapper, polling.Options{}), owner)
	options := ssa.WaitOptions{Interval: 200 * time.Millisecond, Timeout: 2 * time.Minute}
	awaited := cliobject.UnstructuredSetToObjMetadataSet(objects)
	if err := manager.WaitForSetWithContext(ctx, awaited, options); err != nil {
		return fmt.Errorf("the CRDs were not established: %w; see kubectl describe crd", err)
	}
	return nil
}

// whileUnchanged runs a conditional write, and runs it again as long as it only loses races against status reports.
func (w *Writer) whileUnchanged(
	ctx context.Context, resource dynamic.ResourceInterface, id fleet.ID, judged *fleet.Object,
	write func(current *fleet.Object) error,
) error {
	current := judged
	if cached := w.cluster.Objects.Get(id); sameButForStatus(judged, cached) && isNewer(cached, judged) {
		current = cached
	}
	for range statusRaces {
		err := write(current)
		if !mayHaveLostRace(err) {
			return err
		}
		fresh, readErr := resource.Get(ctx, id.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(readErr) && judged != nil:
			return errors.Join(ErrChanged, w.refresh(ctx, id))
		case readErr != nil, current != nil && fresh.GetResourceVersion() == versionOf(current):
			return err // It was no race.
		}
		current = w.remember(fresh)
		if !sameButForStatus(judged, current) {
			return ErrChanged
		}
	}
	return ErrChanged
}

func (w *Writer) refresh(ctx context.Context, id fleet.ID) error {
	if !w.cluster.Objects.Watches(id) {
		return nil
	}
	return w.cluster.Objects.Refresh(ctx, id)
}

// remember puts an object from the server in the cache, if that keeps its kind.
func (w *Writer) remember(object *unstructured.Unstructured) *fleet.Object {
	fromServer := fleet.NewObject(object.Object)
	if w.cluster.Objects.Watches(fromServer.ID) {
		w.cluster.Objects.Put(object)
	}
	// A pass keeps all that it has written. The watch often brings the same version first, and one copy is enough.
	if cached := w.cluster.Objects.Get(fromServer.ID); cached != nil && versionOf(cached) == versionOf(fromServer) {
		return cached
	}
	return fromServer
}
