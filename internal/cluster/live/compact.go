package live

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// compact shrinks an object for the cache, once. It drops what nothing reads, and shares the rest with similar objects.
// The managed fields become JSON text, a tenth of their size as maps, which package ownership reads.
func compact(object *unstructured.Unstructured) {
	metadata := tree.Object(object.Object, "metadata")
	entries, decoded := metadata["managedFields"].([]any)
	if !decoded {
		return
	}
	isClusterOrPool := keepsAll(idOf(object))
	for _, entry := range entries {
		if tree.String(entry, "subresource") == "status" {
			delete(tree.Object(entry), "fieldsV1")
		}
		// Only of a Secret or ConfigMap does it matter when it was written.
		if isClusterOrPool {
			delete(tree.Object(entry), "time")
		}
	}
	metadata["managedFields"] = tree.JSON(entries)
	if isClusterOrPool {
		hypershift.DropUnreadTimes(object.Object)
	}
	tree.ShareKeys(object.Object)
	tree.ShareFields(object.Object, "apiVersion", "kind", "spec", "status")
	tree.ShareFields(metadata, "namespace", "labels", "managedFields")
}
