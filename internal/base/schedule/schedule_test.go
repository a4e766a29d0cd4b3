package schedule

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	instant, err := time.Parse("2006-01-02 15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return instant
}

func parse(t *testing.T, expression, zone string) *Schedule {
	t.Helper()
	s, err := Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestNext(t *testing.T) {
	for _, c := range []struct {
		name, expression, zone string
		// times are a start and the firings that follow it.
		times []string
	}{
		{"UTC by default", "0 2 * * *", "",
			[]string{"2026-03-28 03:30+02:00", "2026-03-28 02:00Z", "2026-03-29 02:00Z"}},
		{"skipped time fires when the gap ends", "30 2 * * *", "Europe/Berlin",
			[]string{"2026-03-28 02:30+01:00", "2026-03-29 03:00+02:00", "2026-03-30 02:30+02:00"}},
		{"skipped times fire once", "*/30 * * * *", "Europe/Berlin",
			[]string{"2026-03-29 01:30+01:00", "2026-03-29 03:00+02:00", "2026-03-29 03:30+02:00"}},
		{"repeated time fires once", "30 2 * * *", "Europe/Berlin",
			[]string{"2026-10-24 02:30+02:00", "2026-10-25 02:30+02:00", "2026-10-26 02:30+01:00"}},
		{"start in the repeated hour", "30 2 * * *", "Europe/Berlin",
			[]string{"2026-10-25 02:10+01:00", "2026-10-26 02:30+01:00"}},
		{"west of UTC", "0 2 * * *", "America/New_York",
			[]string{"2026-03-07 02:00-05:00", "2026-03-08 03:00-04:00", "2026-03-09 02:00-04:00"}},
		{"skipped midnight", "@daily", "America/Santiago",
			[]string{"2026-09-05 00:00-04:00", "2026-09-06 01:00-03:00", "2026-09-07 00:00-03:00"}},
		{"half-hour change", "15 2 * * *", "Australia/Lord_Howe",
			[]string{"2026-10-03 02:15+10:30", "2026-10-04 02:30+11:00", "2026-10-05 02:15+11:00"}},
		{"interval ignores the clock", "@every 1h", "Europe/Berlin",
			[]string{"2026-10-25 02:30+02:00", "2026-10-25 02:30+01:00"}},
		{"leap day", "0 0 29 2 *", "UTC", []string{"2026-01-01 00:00Z", "2028-02-29 00:00Z"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := parse(t, c.expression, c.zone)
			for i, want := range c.times[1:] {
				if got := s.Next(at(t, c.times[i])); !got.Equal(at(t, want)) {
					t.Errorf("after %s: got %s, want %s", c.times[i], got, want)
				}
			}
		})
	}
}

func TestOpen(t *testing.T) {
	saturdayNight := parse(t, "0 23 * * SAT", "Europe/Berlin")
	for _, c := range []struct{ now, opens string }{
		{"2026-03-28 22:59+01:00", "2026-03-28 23:00+01:00"},
		{"2026-03-28 23:00+01:00", ""},
		// A window lasts its four hours, whatever the clock does meanwhile.
		{"2026-03-29 03:59+02:00", ""},
		{"2026-03-29 04:00+02:00", "2026-04-04 23:00+02:00"},
		{"2026-10-25 02:59+02:00", ""},
		{"2026-10-25 02:00+01:00", "2026-10-31 23:00+01:00"},
	} {
		open, next := saturdayNight.Open(at(t, c.now), 4*time.Hour)
		if open != (c.opens == "") || !open && !next.Equal(at(t, c.opens)) {
			t.Errorf("at %s: open %t, next %s; want it to open at %q", c.now, open, next, c.opens)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, c := range []struct{ expression, zone, says string }{
		{"", "", "five fields"}, {"0 24 * * *", "", "five fields"},
		{"0 0 2 * * *", "", "five fields"}, {"*/0 * * * *", "", "five fields"},
		{"TZ=UTC", "", "timeZone"}, {"CRON_TZ=UTC 0 2 * * *", "", "timeZone"}, {"0 0 31 4 *", "", "never comes"},
		{"@daily", "Local", "IANA"}, {"@daily", "Berlin", "IANA"},
	} {
		_, err := Parse(c.expression, c.zone)
		if err == nil || !strings.Contains(err.Error(), c.says) || errors.Is(err, ErrTimeZone) != (c.zone != "") {
			t.Errorf("%q in %q: got %v, want %q", c.expression, c.zone, err, c.says)
		}
	}
}

func TestSevenIsSunday(t *testing.T) {
	for weekdays, want := range map[string]string{
		"7": "Sun", "6,7": "Sat Sun", "5-7": "Fri Sat Sun", "fri-7": "Fri Sat Sun", "1-7/3": "Mon Thu Sun", "2-7/2": "Tue Thu Sat",
	} {
		times, err := Parse("0 2 * * "+weekdays, "")
		if err != nil {
			t.Fatal(err)
		}
		var days []string
		monday := time.Date(2026, 12, 7, 0, 0, 0, 0, time.UTC)
		for at := times.Next(monday); at.Before(monday.AddDate(0, 0, 7)); at = times.Next(at) {
			days = append(days, at.Format("Mon"))
		}
		if got := strings.Join(days, " "); got != want {
			t.Errorf("%s fires on %s, want %s", weekdays, got, want)
		}
	}
}
