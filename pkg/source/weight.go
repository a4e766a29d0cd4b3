package source

import "github.com/gitsync-hcp/gitsync/internal/base/tree"

// What Go spends on decoded values, in bytes. A map takes room for eight entries at least.
const (
	valueWeight    = 32
	mapWeight      = 48
	mapEntryWeight = 36
	minMapEntries  = 8
)

// weigh estimates the memory that a decoded value takes. It can be a hundred times the text that spells it.
func weigh(node any) int64 {
	weight := int64(valueWeight)
	switch node := node.(type) {
	case tree.Map:
		weight = mapWeight + mapEntryWeight*int64(max(len(node), minMapEntries))
		for key, value := range node {
			weight += int64(len(key)) + weigh(value)
		}
	case []any:
		for _, item := range node {
			weight += weigh(item)
		}
	case string:
		weight += int64(len(node))
	}
	return weight
}
