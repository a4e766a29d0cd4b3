package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// singleApply is the client that ssa gets for one apply. ssa reads the object, makes a dry run, and applies it
// if the two differ. This client answers the read without a request, shows the dry run to an inspector,
// and makes both requests conditional.
type singleApply struct {
	client.Client
	resource dynamic.ResourceInterface
	// live is nil for a new object.
	live    *fleet.Object
	inspect func(live, result tree.Map) error

	// What came of it: the inspector's error, and the server's answers to the dry run and the apply.
	refusal            error
	predicted, written *unstructured.Unstructured
}

// Get implements client.Reader.
func (s *singleApply) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if s.live == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	into.(*unstructured.Unstructured).Object = tree.With(s.live.Content, nil, "metadata", "managedFields")
	return nil
}

// Patch implements client.Writer, for the server-side applies that ssa makes.
func (s *singleApply) Patch(
	ctx context.Context, object client.Object, _ client.Patch, options ...client.PatchOption,
) (err error) {
	config := object.(*unstructured.Unstructured)
	dryRun := (&client.PatchOptions{}).ApplyOptions(options).DryRun
	if len(dryRun) == 0 {
		s.written, err = s.send(ctx, config, nil)
		return err
	}

	// A new object is merged with nothing, so it is its own prediction.
	var live tree.Map
	if s.live != nil {
		if s.predicted, err = s.send(ctx, config, dryRun); err != nil {
			return err
		}
		live, config.Object = s.live.Content, s.predicted.Object
	}
	if s.inspect != nil {
		s.refusal = s.inspect(live, config.Object)
	}
	return s.refusal
}

func (s *singleApply) send(
	ctx context.Context, config *unstructured.Unstructured, dryRun []string,
) (*unstructured.Unstructured, error) {
	body := &unstructured.Unstructured{Object: conditionalOn(s.live, config.Object)}
	options := metav1.ApplyOptions{FieldManager: state.FieldManager, Force: true, DryRun: dryRun}
	return s.resource.Apply(ctx, body.GetName(), body, options)
}
