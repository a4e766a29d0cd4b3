package ownership

import (
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// OfManagers returns owners whose Others are just the managers with a prefix in their names.
func OfManagers(object tree.Map, prefix string) *Owners {
	owners := &Owners{}
	for _, entry := range entriesOf(object) {
		if strings.HasPrefix(entry.Manager, prefix) {
			owners.others = *owners.others.Union(fieldsOf(entry))
		}
	}
	return owners
}
