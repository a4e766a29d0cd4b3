package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Counts says how often each thing happened.
type Counts map[string]int

func (c Counts) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "%10d  %s\n", c[name], name)
	}
	return text.String()
}

// Campaign plays many histories, and goes on after a failure.
type Campaign struct {
	Player Player
	// The histories are those of the seeds from Seed on, so each can be played again by itself.
	Seed, Histories, Steps int
	Workers                int
	// Draw, if set, makes the history of a seed in place of Histories. Shrink then takes no budget.
	Draw func(seed, steps int) History
	// Progress, if set, is told every ten seconds how far the campaign has come.
	Progress Trace
}

// Finding is one kind of failure.
type Finding struct {
	// Failure and Seed are those of the first history that failed in this way.
	*Failure
	Seed      int
	Histories int
}

// source returns what makes the history of a seed.
func (c Campaign) source() func(seed int) History {
	if c.Draw != nil {
		return func(seed int) History { return c.Draw(seed, c.Steps) }
	}
	histories := Histories(c.Steps)
	return func(seed int) History { return histories.Example(seed) }
}

// Explain plays a history, and returns all that happened in it.
func Explain(player Player, history History) string {
	var text strings.Builder
	trace := func(format string, arguments ...any) { fmt.Fprintf(&text, format+"\n", arguments...) }
	outcome := player.Play(history, trace)
	return fmt.Sprint(text.String(), outcome.Failure)
}

// Run plays the histories, and returns the findings in the order of their promises.
func (c Campaign) Run() (Counts, []Finding) {
	var (
		mutex   sync.Mutex
		workers sync.WaitGroup
		next    atomic.Int64
	)
	counts, findings := Counts{}, map[string]Finding{}
	began, shownAt, historyOf := time.Now(), time.Now(), c.source()
	take := func(seed int, outcome Outcome) {
		mutex.Lock()
		defer mutex.Unlock()
		counts["histories"]++
		for name, count := range outcome.Counts {
			counts[name] += count
		}
		if failure := outcome.Failure; failure != nil {
			counts["histories that failed"]++
			found := findings[failure.Kind]
			if found.Failure == nil || seed < found.Seed {
				found.Failure, found.Seed = failure, seed
			}
			found.Histories++
			findings[failure.Kind] = found
		}
		if c.Progress != nil && time.Since(shownAt) > 10*time.Second {
			shownAt = time.Now()
			c.Progress("%d of %d histories in %s; %d failed, in %d ways", counts["histories"], c.Histories,
				time.Since(began).Round(time.Second), counts["histories that failed"], len(findings))
		}
	}
	for range c.Workers {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < c.Histories; i = int(next.Add(1)) - 1 {
				take(c.Seed+i, c.Player.Play(historyOf(c.Seed+i), nil))
			}
		})
	}
	workers.Wait()
	return counts, slices.SortedFunc(maps.Values(findings), func(a, b Finding) int {
		return strings.Compare(a.Error(), b.Error())
	})
}
