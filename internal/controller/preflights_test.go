package controller

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/delivery/preflight"
)

// registries answers for a pull secret after the duration that the secret spells.
type registries struct {
	*testing.T
	preflights
	asked, late atomic.Int32
}

func newRegistries(t *testing.T, patience time.Duration) *registries {
	r := &registries{T: t}
	r.preflights = preflights{
		patience: patience, slots: make(chan struct{}, preflightWorkers), trials: map[[sha256.Size]byte]*trial{},
		onLateAnswer: func() { r.late.Add(1) },
		check: func(_ context.Context, request work.Preflight) (preflight.Verdict, string) {
			r.asked.Add(1)
			delay, _ := time.ParseDuration(request.PullSecret)
			time.Sleep(delay)
			return preflight.Refused, request.PullSecret
		},
	}
	return r
}

// expect asks about some secrets, and checks which are answered, after how long, and how many requests there have been.
func (r *registries) expect(secrets, want []string, wait time.Duration, asked int32) {
	r.Helper()
	var requests []work.Preflight
	for _, secret := range secrets {
		requests = append(requests, work.Preflight{PullSecret: secret})
	}
	began := time.Now()
	var got []string
	for _, answer := range r.ask(r.Context(), requests) {
		if answer != nil {
			got = append(got, answer.detail)
		}
	}
	if !slices.Equal(got, want) || time.Since(began) != wait || r.asked.Load() != asked {
		r.Errorf("got %v after %s and %d requests, want %v after %s and %d", got, time.Since(began), r.asked.Load(), want, wait, asked)
	}
}

func TestASlowRegistryIsWaitedForOnceAndItsAnswerKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, quick, slow := newRegistries(t, 2*time.Second), []string{"1s"}, []string{"30s"}
		r.expect([]string{"1s", "30s"}, quick, 2*time.Second, 2)
		r.expect(slow, nil, 0, 2)
		r.expect(quick, quick, time.Second, 3) // An answer that was used is not used again.

		time.Sleep(time.Minute)
		r.expect(slow, slow, 0, 3)
		time.Sleep(time.Minute)
		if r.late.Load() != 1 {
			t.Errorf("the controller was woken %d times, want once", r.late.Load())
		}
		r.expect(slow, slow, 2*time.Second, 4) // An old refusal is asked about again, and stands meanwhile.
		time.Sleep(time.Minute)
	})
}

func TestWithoutALimitEveryRegistryIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secrets := []string{"30s", "1s", "30s"}
		newRegistries(t, 0).expect(secrets, secrets, 30*time.Second, 2)
	})
}
