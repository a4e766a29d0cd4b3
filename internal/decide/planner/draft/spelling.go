package draft

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/ownership"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// inLiveSpelling returns the object's config with the live spelling of each value that differs in nothing else.
func inLiveSpelling(object *Object) tree.Map {
	config := object.Config
	for _, delta := range tree.Diff(object.Before, object.Target, nil) {
		isDeclared := tree.Get(config, delta.Path...) != nil
		if isDeclared && hypershift.SameValue(delta.Path, delta.Before, delta.After) {
			config = tree.With(config, delta.Before, delta.Path...)
		}
	}
	return config
}

// ownersOf reads an object's managers. What gitsync wrote and the operator only respelled still counts as gitsync's.
func ownersOf(live tree.Map, respellable string) *ownership.Owners {
	owners := ownership.Of(live)
	for path := range strings.FieldsSeq(respellable) {
		owners = owners.Reclaiming(tree.ParsePath(path))
	}
	return owners
}

// Respellable returns the inventory's note of the fields that the operator may take over, for an object that is
// written. One that was noted earlier stays for as long as it is declared, or until the object is written whole.
func (o *Object) Respellable(isWhole bool) string {
	if !hasSchema(o.ID) {
		return ""
	}
	paths := slices.DeleteFunc(strings.Fields(o.Entry.Respellable), func(path string) bool {
		return isWhole && tree.Get(o.Declared, tree.ParsePath(path)...) == nil
	})
	for _, path := range hypershift.MayTakeOver(o.Declared) {
		paths = append(paths, path.String())
	}
	slices.Sort(paths)
	return strings.Join(slices.Compact(paths), " ")
}
