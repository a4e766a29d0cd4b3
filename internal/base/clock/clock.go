//go:build !simclock

// Package clock gives the time by which passes judge pauses, windows and timeouts.
//
// It is the real time. Only a binary built with the tag simclock lets the simulation in test/sim set it.
package clock

import "time"

// Now returns the present time.
func Now() time.Time { return time.Now() }
