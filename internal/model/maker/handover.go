package maker

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// createdBy is the label by which External Secrets finds, and deletes, the former targets of an ExternalSecret.
const createdBy = "reconcile.external-secrets.io/created-by"

// Owns reports whether a live source is deleted with the maker.
func (m *Maker) Owns(source tree.Map) bool {
	return slices.ContainsFunc(tree.List(source, "metadata", "ownerReferences"), m.isReferredToBy)
}

func (m *Maker) isReferredToBy(owner any) bool {
	return groupOf(owner) == Groups[m.Kind] && tree.String(owner, "kind") == m.Kind && tree.String(owner, "name") == m.Name
}

// Release returns the merge patch after which a live source outlasts the maker, or nil if it does already.
func (m *Maker) Release(source tree.Map) tree.Map {
	if !m.Owns(source) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(tree.List(source, "metadata", "ownerReferences")), m.isReferredToBy)
	return tree.Map{"metadata": tree.Map{"ownerReferences": others, "labels": tree.Map{createdBy: nil}}}
}

// Invitation returns the merge patch without which the maker's controller refuses to fill a live source,
// or nil if it needs none.
func (m *Maker) Invitation(source tree.Map) tree.Map {
	isWelcome := m.Owns(source) || isAnnotated(source, sealedManaged) || isAnnotated(source, sealedPatch)
	if m.Kind != SealedSecret || source == nil || isWelcome {
		return nil
	}
	return tree.With(nil, "true", "metadata", "annotations", sealedManaged)
}

// IsManager reports whether a field manager is the controller of an ExternalSecret or a Certificate.
// That of SealedSecrets has no name of its own.
func IsManager(manager string) bool {
	return strings.HasPrefix(manager, "externalsecrets.external-secrets.io/") || strings.HasPrefix(manager, "cert-manager-")
}

// HasDelivered reports whether a live maker's controller says that the target has what the present spec asks for.
func HasDelivered(object tree.Map) bool {
	generation := tree.Int(object, "metadata", "generation")
	switch tree.String(object, "kind") {
	case ExternalSecret:
		synced, _, _ := strings.Cut(tree.String(object, "status", "syncedResourceVersion"), "-")
		return synced == tree.JSON(generation) && hypershift.ConditionOf(object, "Ready").Status == "True"
	case SealedSecret:
		return tree.Int(object, "status", "observedGeneration") == generation &&
			hypershift.ConditionOf(object, "Synced").Status == "True"
	}
	ready := hypershift.ConditionOf(object, "Ready")
	return ready.Status == "True" && ready.Current && hypershift.ConditionOf(object, "Issuing").Status != "True"
}

// IsBehind reports whether a live maker has a status, which says that it has not delivered.
func IsBehind(object tree.Map) bool { return object["status"] != nil && !HasDelivered(object) }
