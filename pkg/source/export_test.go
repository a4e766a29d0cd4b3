package source

import "testing"

// SetMaxPacks lowers the bound on the cache for one test.
func SetMaxPacks(t *testing.T, limit int) {
	usual := maxPacks
	maxPacks = limit
	t.Cleanup(func() { maxPacks = usual })
}
