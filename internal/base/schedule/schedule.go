// Package schedule evaluates cron expressions and periods in a time zone.
//
// Expressions match the wall clock. A time that a clock change skips fires when the gap ends,
// and one that it repeats fires once, so a nightly job runs exactly once every night.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Minimal images have no zone files.

	"github.com/robfig/cron/v3"
)

// ErrTimeZone marks an error as being about the zone, not the expression.
var ErrTimeZone = errors.New("unknown time zone")

// Schedule is a parsed cron expression.
type Schedule struct {
	cron cron.Schedule
	zone *time.Location
}

// Parse reads a five-field expression or a descriptor such as @daily. An empty zone means UTC.
func Parse(expression, zone string) (*Schedule, error) {
	location, err := loadZone(zone)
	if err != nil {
		return nil, err
	}
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New("a schedule cannot carry a time zone; move it to timeZone")
	}
	parsed, err := cron.ParseStandard(withSundayAsZero(expression))
	if err != nil {
		return nil, fmt.Errorf("%q is not a cron schedule: %w; write five fields, such as \"0 2 * * 1-5\"",
			expression, err)
	}
	if parsed.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, fmt.Errorf("%q names a day that never comes; correct the day or the month", expression)
	}
	return &Schedule{cron: parsed, zone: location}, nil
}

// toSunday matches a weekday item that ends in 7: the day itself, or a range with an optional step.
var toSunday = regexp.MustCompile(`^(?:(\w+)-)?7(?:/([1-7]))?$`)

// withSundayAsZero rewrites the weekday 7, which other crons take for Sunday and the parser refuses.
func withSundayAsZero(expression string) string {
	fields := strings.Fields(expression)
	if len(fields) != 5 {
		return expression
	}
	items := strings.Split(fields[4], ",")
	for i, item := range items {
		match := toSunday.FindStringSubmatch(item)
		if match == nil {
			continue
		}
		from, step := cmp.Or(match[1], "7"), cmp.Or(match[2], "1")
		first, err := strconv.Atoi(from)
		stride, _ := strconv.Atoi(step)
		switch {
		case from == "7":
			items[i] = "0"
		case stride == 1 || err == nil && (7-first)%stride == 0:
			items[i] = from + "-6/" + step + ",0"
		case err == nil:
			items[i] = from + "-6/" + step
		}
	}
	fields[4] = strings.Join(items, ",")
	return strings.Join(fields, " ")
}

// HasEitherDay reports whether the expression restricts both the day of the month and the weekday.
// It then fires on the days that match either, which is seldom what was meant.
func (s *Schedule) HasEitherDay() bool {
	const star = 1 << 63 // The parser's mark on a field that is * or ?.
	fields, hasFields := s.cron.(*cron.SpecSchedule)
	return hasFields && fields.Dom&star == 0 && fields.Dow&star == 0
}

func loadZone(zone string) (*time.Location, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "Local" {
		return nil, fmt.Errorf("%w %q; use an IANA name such as Europe/Berlin", ErrTimeZone, zone)
	}
	return location, nil
}

// Next returns the first firing after the given time.
func (s *Schedule) Next(after time.Time) time.Time {
	if _, isInterval := s.cron.(cron.ConstantDelaySchedule); isInterval {
		return s.cron.Next(after)
	}
	wall := s.wallClock(after)
	for {
		wall = s.cron.Next(wall)
		if wall.IsZero() {
			return after.AddDate(5, 0, 0) // cron looks five years ahead.
		}
		if at := s.firstInstant(wall); at.After(after) {
			return at
		}
	}
}

// wallClock restates an instant's local reading in UTC, where no hour is skipped or repeated.
func (s *Schedule) wallClock(instant time.Time) time.Time {
	_, offset := instant.In(s.zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// firstInstant returns the first instant at which the local clock reads wall or later.
func (s *Schedule) firstInstant(wall time.Time) time.Time {
	earlier := wall.Add(-24 * time.Hour).In(s.zone)
	_, offset := earlier.Zone()
	_, change := earlier.ZoneBounds()
	at := wall.Add(-time.Duration(offset) * time.Second)
	if change.IsZero() || at.Before(change) {
		return at
	}
	_, offset = change.Zone()
	at = wall.Add(-time.Duration(offset) * time.Second)
	if at.Before(change) {
		return change.UTC()
	}
	return at
}

// Open reports whether now lies within duration of a firing, and if not, when it next will.
func (s *Schedule) Open(now time.Time, duration time.Duration) (open bool, next time.Time) {
	next = s.Next(now.Add(-duration))
	return !next.After(now), next
}
