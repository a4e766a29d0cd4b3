package source

import (
	"testing"
	"time"
)

// SetMaxPacks lowers the bound on the cache for one test.
func SetMaxPacks(t *testing.T, limit int) {
	usual := maxPacks
	maxPacks = limit
	t.Cleanup(func() { maxPacks = usual })
}

// SetPatience shortens, for one test, how long a Git server or a key service may be silent.
func SetPatience(t *testing.T, limit time.Duration) {
	usualSilence, usualTimeout := maxSilence, keyServiceTimeout
	maxSilence, keyServiceTimeout = limit, limit
	t.Cleanup(func() { maxSilence, keyServiceTimeout = usualSilence, usualTimeout })
}
