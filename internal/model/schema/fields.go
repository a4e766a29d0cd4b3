package schema

import "github.com/gitsync-hcp/gitsync/internal/base/tree"

// HasField reports whether the schema defines the field at a path such as spec.platform.aws.
func (s *Schema) HasField(path string) bool {
	node := *s.shape
	for _, key := range tree.ParsePath(path) {
		child, defined := node.Properties[key]
		if !defined {
			return false
		}
		node = child
	}
	return true
}
