package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// Claim returns an object's managed fields with gitsync as the only manager of the given fields and all below them.
// An apply that leaves those fields out then removes them.
func Claim(object tree.Map, paths []tree.Path) ([]metav1.ManagedFieldsEntry, error) {
	roots, claimed := fieldpath.NewSet(), fieldpath.NewSet()
	for _, path := range paths {
		roots.Insert(toFieldPath(path))
		insertAll(claimed, path, tree.Get(object, path...))
	}

	ours := metav1.ManagedFieldsEntry{
		Manager: state.FieldManager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: tree.String(object, "apiVersion"), FieldsType: "FieldsV1",
	}
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range entriesOf(object) {
		fields := fieldsOf(entry)
		if isOurs(entry) {
			ours, claimed = entry, claimed.Union(fields)
			continue
		}
		kept := fields.RecursiveDifference(roots)
		// Items of a keyed list are named in a way that only the schema knows,
		// so they are taken as the server wrote them.
		claimed = claimed.Union(fields.Difference(kept))
		if kept.Empty() {
			continue
		}
		if err := setFields(&entry, kept); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	if err := setFields(&ours, claimed); err != nil {
		return nil, err
	}
	return slices.Insert(entries, 0, ours), nil
}

// insertAll adds a field and, if it is a map, all that it holds.
func insertAll(set *fieldpath.Set, path tree.Path, value any) {
	set.Insert(toFieldPath(path))
	for key, member := range tree.Object(value) {
		insertAll(set, path.Child(key), member)
	}
}

func toFieldPath(path tree.Path) fieldpath.Path {
	converted := make(fieldpath.Path, len(path))
	for i, key := range path {
		converted[i] = fieldpath.PathElement{FieldName: &key}
	}
	return converted
}

func setFields(entry *metav1.ManagedFieldsEntry, fields *fieldpath.Set) error {
	text, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(text))
	return err
}
