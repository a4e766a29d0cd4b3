package controller

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func TestASilentClusterIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, answer := fleet.NewID("HostedCluster", "clusters", "a"), observed.NoAnswer
		finder := &syncerFinder{silent: map[fleet.ID]bool{}, find: func(context.Context, fleet.ID) observed.Presence {
			if answer == observed.NoAnswer {
				time.Sleep(2 * time.Second)
			}
			return answer
		}}
		expect := func(want observed.Presence, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if got := finder.ask(t.Context(), []fleet.ID{cluster})[cluster]; got != want || time.Since(began) != wait {
				t.Fatalf("got %v after %s, want %v after %s", got, time.Since(began), want, wait)
			}
			time.Sleep(time.Minute)
			synctest.Wait()
		}
		expect(observed.NoAnswer, 2*time.Second)
		expect(observed.NoAnswer, 0)
		answer = observed.Present
		expect(observed.NoAnswer, 0)
		expect(observed.Present, 0)
	})
}
