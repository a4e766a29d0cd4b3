package sim

import (
	"flag"
	"slices"
	"strconv"
	"sync"
	"time"

	"pgregory.net/rapid"
)

// Shrink returns a short history that fails in the same way as a finding. It spends about the given time on rapid's
// shrinking, and then leaves out every step and interruption that the failure does not need.
func (c Campaign) Shrink(found Finding, budget time.Duration) History {
	fails := func(history History) bool {
		failure := c.Player.Play(history, nil).Failure
		return failure != nil && failure.Kind == found.Kind
	}
	history := c.source()(found.Seed)
	if budget > 0 {
		history = shrinkWithRapid(Histories(c.Steps), found.Seed, budget, fails)
	}
	return withoutNeedlessSteps(history, fails)
}

// rapidFlags is locked while rapid runs, since flags are the only way to give it a seed.
var rapidFlags sync.Mutex

func shrinkWithRapid(
	histories *rapid.Generator[History], seed int, budget time.Duration, fails func(History) bool,
) History {
	rapidFlags.Lock()
	defer rapidFlags.Unlock()
	for name, value := range map[string]string{
		"rapid.seed": strconv.Itoa(seed), "rapid.checks": "1", "rapid.nofailfile": "true",
		"rapid.shrinktime": budget.String(),
	} {
		must(flag.Set(name, value))
	}
	smallest := histories.Example(seed)
	rapid.Check(silentTest{}, func(t *rapid.T) {
		// rapid plays the smallest history last.
		if history := histories.Draw(t, "history"); fails(history) {
			smallest = history
			t.FailNow()
		}
	})
	return smallest
}

func withoutNeedlessSteps(history History, fails func(History) bool) History {
	for length := 0; length != len(history); {
		length = len(history)
		for _, size := range []int{8, 3, 1} {
			for end := len(history); end >= size; {
				if shorter := slices.Concat(history[:end-size], history[end:]); fails(shorter) {
					history = shorter
				}
				end -= size
			}
		}
	}
	for i, step := range history {
		calmer := slices.Clone(history)
		calmer[i] = Step{Do: step.Do}
		if step.With != "" && fails(calmer) {
			history = calmer
		}
	}
	return history
}

// silentTest lets rapid find and shrink a failure without failing a test.
type silentTest struct{}

func (silentTest) Helper()               {}
func (silentTest) Name() string          { return "shrink" }
func (silentTest) Logf(string, ...any)   {}
func (silentTest) Log(...any)            {}
func (silentTest) Skipf(string, ...any)  {}
func (silentTest) Skip(...any)           {}
func (silentTest) SkipNow()              {}
func (silentTest) Errorf(string, ...any) {}
func (silentTest) Error(...any)          {}
func (silentTest) Fatalf(string, ...any) {}
func (silentTest) Fatal(...any)          {}
func (silentTest) FailNow()              {}
func (silentTest) Fail()                 {}
func (silentTest) Failed() bool          { return false }
