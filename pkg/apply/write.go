package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// request returns what to send for a write.
func (r *run) request(write pass.Write) *unstructured.Unstructured {
	config := write.Config
	if write.Live != nil {
		// With the UID the apply fails, instead of creating the object again, if someone has deleted it meanwhile.
		config = tree.With(config, tree.Get(write.Live.Content, "metadata", "uid"), "metadata", "uid")
	}
	if _, paused := ownPause(r.live.Objects.Content(write.ID)); paused && !hypershift.IsPaused(config, r.now) {
		config = tree.With(config, nil, "spec", "pausedUntil")
	}
	return &unstructured.Unstructured{Object: config}
}

func (r *run) dryRun(ctx context.Context, write pass.Write) error {
	manager, err := r.manager()
	if err != nil {
		return err
	}
	_, _, _, err = manager.Diff(ctx, r.request(write).DeepCopy(), ssa.DefaultDiffOptions())
	return err
}

// send makes one server-side apply.
//
// The planner has already compared the four kinds that it models, so they go in one request.
// Any other kind goes through ssa, whose dry run finds out whether a write is needed.
func (r *run) send(ctx context.Context, write pass.Write) error {
	if write.Origin != nil && write.Origin.Encrypted || write.ID.IsSource() && hypershift.HoldsCiphertext(write.Config) {
		return errors.New("it is still encrypted")
	}
	client, err := r.live.Client(write.ID, tree.String(write.Config, "apiVersion"))
	if err != nil {
		return err
	}
	if len(write.Claims) > 0 {
		if err := claim(ctx, client, write); err != nil {
			return err
		}
	}
	return r.live.InNamespace(ctx, write.ID.Namespace, func() error {
		if write.ID.IsSource() || write.ID.IsCluster() || write.ID.IsPool() {
			applied, err := client.Apply(ctx, write.ID.Name, r.request(write), metav1.ApplyOptions{FieldManager: pass.FieldManager, Force: true})
			if err == nil {
				r.live.Objects.Put(applied)
			}
			return err
		}
		manager, err := r.manager()
		if err != nil {
			return err
		}
		// Options stay at their defaults: ssa's Force would delete the object on any invalid edit.
		if _, err := manager.Apply(ctx, r.request(write).DeepCopy(), ssa.DefaultApplyOptions()); err != nil {
			return err
		}
		return r.live.Objects.Refresh(ctx, write.ID)
	})
}

// claim makes gitsync the only manager of some fields, without changing them. The apply that follows can then
// remove them along with its other changes, where two separate writes might start two rollouts.
func claim(ctx context.Context, client dynamic.ResourceInterface, write pass.Write) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := client.Get(ctx, write.ID.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		entries := tree.List(object.Object, "metadata", "managedFields")
		isOurs := func(entry any) bool {
			return tree.String(entry, "manager") == pass.FieldManager && tree.String(entry, "operation") == "Apply"
		}
		if !slices.ContainsFunc(entries, isOurs) {
			entries = append(entries, tree.Map{"manager": pass.FieldManager, "operation": "Apply", "apiVersion": object.GetAPIVersion(), "fieldsType": "FieldsV1"})
		}
		ours := tree.Object(entries[slices.IndexFunc(entries, isOurs)])
		for _, path := range write.Claims {
			at := pass.TriePath(path)
			taken := trieOf(tree.Get(object.Object, path...))
			for _, entry := range entries {
				if held := tree.Object(tree.Get(entry, "fieldsV1"), at...); held != nil {
					taken = mergeTries(taken, held)
					tree.Object(entry)["fieldsV1"] = tree.Without(tree.Object(entry, "fieldsV1"), at...)
				}
			}
			ours["fieldsV1"] = tree.With(tree.Object(ours, "fieldsV1"), taken, at...)
		}
		entries = slices.DeleteFunc(entries, func(entry any) bool { return len(tree.Object(entry, "fieldsV1")) == 0 })
		patch := tree.Map{"metadata": tree.Map{"resourceVersion": object.GetResourceVersion(), "managedFields": entries}}
		_, err = client.Patch(ctx, write.ID.Name, types.MergePatchType, []byte(tree.JSON(patch)), metav1.PatchOptions{FieldManager: pass.FieldManager})
		return err
	})
}

// trieOf returns the managed-fields entry that covers all of a value.
func trieOf(value any) tree.Map {
	trie := tree.Map{}
	for key, member := range tree.Object(value) {
		trie["."], trie["f:"+key] = tree.Map{}, trieOf(member)
	}
	return trie
}

func mergeTries(a, b tree.Map) tree.Map {
	merged := tree.Map{}
	for _, key := range tree.Keys(a, b) {
		merged[key] = mergeTries(tree.Object(a, key), tree.Object(b, key))
	}
	return merged
}

// failure words an error from the API server. For a Secret it keeps only what cannot quote a value.
func failure(write pass.Write, err error) fleet.Problem {
	origin := write.Origin
	if origin == nil {
		origin = &fleet.Object{ID: write.ID}
	}
	cause, path := err.Error(), ""
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if answered {
		cause = status.Error()
		if details := status.ErrStatus.Details; details != nil && len(details.Causes) > 0 && apierrors.IsInvalid(err) {
			path = strings.TrimPrefix(details.Causes[0].Field, "<nil>")
		}
	}
	deniedByRBAC := apierrors.IsForbidden(err) && strings.Contains(cause, "cannot ") && strings.Contains(cause, " in API group ")
	confidential := write.ID.Kind == hypershift.Secret || origin.Decrypted || write.Origin == nil && write.ID.IsSource()
	remedy := "correct the manifest"
	switch {
	case deniedByRBAC:
		remedy = "grant gitsync the right, as in deploy/rbac.yaml"
	case answered && confidential:
		cause = fmt.Sprintf("HTTP %d %s (its message is hidden, since it may quote a value)", status.ErrStatus.Code, status.ErrStatus.Reason)
		remedy = "kubectl apply --server-side --dry-run=server shows it"
	case !answered || apierrors.IsConflict(err) || apierrors.IsServerTimeout(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err):
		remedy = "the next pass tries again"
	}
	return origin.Problem(fleet.Error, code.ApplyFailed, path, "the write failed: "+hypershift.WithoutPasswords(cause)+"; "+remedy)
}
