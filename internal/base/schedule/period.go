package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Errors of ParsePeriod, which say which end is at fault.
var (
	ErrFrom  = errors.New("the start cannot be read")
	ErrUntil = errors.New("the end cannot be used")
)

// Period is a stretch of time that includes From and excludes Until.
type Period struct{ From, Until time.Time }

// Contains reports whether the moment lies in the period.
func (p Period) Contains(moment time.Time) bool {
	return !moment.Before(p.From) && moment.Before(p.Until)
}

// ParsePeriod reads two dates, each with an optional time, as the clocks of a zone show them.
// An end without a time includes its whole day.
func ParsePeriod(from, until, zone string) (Period, error) {
	const remedy = "write a date such as 2026-12-20, or a date and a time such as 2026-12-20T18:00"
	location, err := loadZone(zone)
	if err != nil {
		return Period{}, err
	}
	start, _, err := parseMoment(from, location)
	if err != nil {
		return Period{}, fmt.Errorf("%w; %s", ErrFrom, remedy)
	}
	end, isDay, err := parseMoment(until, location)
	if err != nil {
		return Period{}, fmt.Errorf("%w; %s", ErrUntil, remedy)
	}
	if isDay {
		end = end.AddDate(0, 0, 1)
	}
	if !end.After(start) {
		return Period{}, fmt.Errorf("%w, since it is not after the start; check the year", ErrUntil)
	}
	return Period{From: start, Until: end}, nil
}

func parseMoment(text string, location *time.Location) (moment time.Time, isDay bool, err error) {
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if moment, err = time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), location); err == nil {
			return moment, layout == time.DateOnly, nil
		}
	}
	return time.Time{}, false, err
}
