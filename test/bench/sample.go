package main

import (
	"fmt"
	"slices"
	"time"
)

// sample is one measured run.
type sample struct {
	wall, cpu        time.Duration
	requests, writes int
	peakMiB          int
}

func median(samples []sample) sample {
	middle := func(of func(sample) int64) int64 {
		values := make([]int64, len(samples))
		for i, s := range samples {
			values[i] = of(s)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return sample{
		wall:     time.Duration(middle(func(s sample) int64 { return int64(s.wall) })),
		requests: int(middle(func(s sample) int64 { return int64(s.requests) })),
		writes:   int(middle(func(s sample) int64 { return int64(s.writes) })),
		peakMiB:  int(middle(func(s sample) int64 { return int64(s.peakMiB) })),
	}
}

func repeat(times int, measure func() sample) sample {
	samples := make([]sample, times)
	for i := range samples {
		samples[i] = measure()
	}
	return median(samples)
}

func (s sample) String() string {
	precision := 10 * time.Millisecond
	if s.wall < time.Second {
		precision = time.Millisecond
	}
	text := fmt.Sprintf("%s, %d requests", s.wall.Round(precision), s.requests)
	if s.peakMiB > 0 {
		text += fmt.Sprintf(", %d MiB", s.peakMiB)
	}
	return text
}
