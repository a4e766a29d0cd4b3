package kube

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// versionOfNothing is a resource version that no stored object has. The server ignores it if the apply creates
// the object, and answers with a conflict if the object exists.
const versionOfNothing = "1"

func uidOf(object *fleet.Object) string { return tree.String(object.Content, "metadata", "uid") }

func versionOf(object *fleet.Object) string {
	return tree.String(object.Content, "metadata", "resourceVersion")
}

// conditionalOn returns a body that the server accepts only while it has exactly the given object,
// or none if that is nil.
func conditionalOn(object *fleet.Object, body tree.Map) tree.Map {
	if object == nil {
		return tree.With(body, versionOfNothing, "metadata", "resourceVersion")
	}
	// Without the UID, an apply would create the object again if someone has deleted it.
	body = tree.With(body, uidOf(object), "metadata", "uid")
	return tree.With(body, versionOf(object), "metadata", "resourceVersion")
}

// mayHaveLostRace reports whether an error is one that a failed precondition gives.
// Another UID counts as an invalid edit.
func mayHaveLostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.IsInvalid(err)
}

// sameButForStatus reports whether two objects exist and differ in nothing that a write could undo.
func sameButForStatus(a, b *fleet.Object) bool {
	if a == nil || b == nil {
		return false
	}
	return a == b || tree.Equal(withoutStatus(a.Content), withoutStatus(b.Content))
}

func withoutStatus(object tree.Map) tree.Map {
	for _, key := range []string{"resourceVersion", "generation", "managedFields"} {
		object = tree.With(object, nil, "metadata", key)
	}
	return tree.With(object, nil, "status")
}

func isNewer(a, b *fleet.Object) bool {
	order, err := resourceversion.CompareResourceVersion(versionOf(a), versionOf(b))
	return err == nil && order > 0
}
