package kube

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Failure words the error of a write. For a Secret it keeps only what cannot quote a value.
// origin is the object in Git, or nil for one that gitsync adds or deletes by itself.
func Failure(id fleet.ID, origin *fleet.Object, err error) fleet.Problem {
	// A source without an origin is an alias, and may hold the content of an encrypted one.
	confidential := id.IsSource()
	if origin == nil {
		origin = &fleet.Object{ID: id}
	} else {
		confidential = id.Kind == hypershift.Secret || origin.Decrypted
	}

	cause, path := err.Error(), ""
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if answered {
		cause, path = status.Error(), invalidField(status)
	}
	remedy := "correct the manifest"
	switch {
	case deniedByRBAC(err):
		remedy = "grant gitsync the right, as in deploy/rbac.yaml"
	case answered && confidential:
		cause = fmt.Sprintf("HTTP %d %s (its message is hidden, since it may quote a value)",
			status.ErrStatus.Code, status.ErrStatus.Reason)
		remedy = "kubectl apply --server-side --dry-run=server shows it"
	case !answered || isPassing(err):
		remedy = "the next pass tries again"
	}
	message := "the write failed: " + hypershift.WithoutPasswords(cause) + "; " + remedy
	return origin.Problem(fleet.Error, code.ApplyFailed, path, message)
}

// IsRefusal reports whether the server would answer the same write in the same way again.
// An internal error counts, since that is what a webhook that is down looks like.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsInternalError(err)
}

func isPassing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsServerTimeout(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTooManyRequests(err)
}

// deniedByRBAC tells RBAC's wording from that of a webhook, which forbids too.
func deniedByRBAC(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot ") &&
		strings.Contains(err.Error(), " in API group ")
}

func invalidField(status *apierrors.StatusError) string {
	details := status.ErrStatus.Details
	if !apierrors.IsInvalid(status) || details == nil || len(details.Causes) == 0 {
		return ""
	}
	return strings.TrimPrefix(details.Causes[0].Field, "<nil>")
}
