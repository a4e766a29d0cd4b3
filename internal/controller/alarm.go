package controller

import (
	"context"
	"sync/atomic"
	"time"
)

// Alarm wakes whoever makes the steps. Ringing never blocks, and is not lost while a step is under way.
type Alarm struct {
	rung, urgent chan struct{}
	// isOrdered is set if the next step is to cover all the open work.
	isOrdered atomic.Bool
}

// NewAlarm returns one that has not rung.
func NewAlarm() *Alarm { return &Alarm{rung: make(chan struct{}, 1), urgent: make(chan struct{}, 1)} }

// Ring is for a change in the cluster. Those come all the time, so they wait for the end of a rest.
func (a *Alarm) Ring() { signal(a.rung) }

// RingUrgently is for what a person waits for: a commit or an order.
func (a *Alarm) RingUrgently() { signal(a.urgent) }

func signal(on chan struct{}) {
	select {
	case on <- struct{}{}:
	default:
	}
}

// Wait returns once the rest is over and the alarm has rung or the next step is due. An urgent ring ends it at once.
// It returns false if the context ends first.
func (a *Alarm) Wait(ctx context.Context, rest time.Duration, due time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-a.urgent:
		return ctx.Err() == nil
	case <-time.After(rest):
	}
	select {
	case <-ctx.Done():
	case <-a.urgent:
	case <-a.rung:
	case <-time.After(time.Until(due)):
	}
	return ctx.Err() == nil
}
