package proxmox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Schedule is a calendar event, Proxmox's subset of systemd's:
// [weekdays] [[year-]month-day] [[hour:]minute[:second]] [UTC]. It is no cron
// line: weekday and date must both hold, and there are years. Seconds are ignored.
type Schedule struct {
	weekdays, years, months, days, hours, minutes spans
	// zones are those that the nodes' clock may be in.
	zones []*time.Location
}

// spans is one part of a schedule. Nil has every value.
type spans []span

type span struct{ from, to, step int }

func (s spans) has(n int) bool {
	return s == nil || slices.ContainsFunc(s, func(s span) bool { return s.from <= n && n <= s.to && (n-s.from)%s.step == 0 })
}

var scheduleWords = map[string]string{
	"minutely": "*:*", "hourly": "*:0", "daily": "0:0", "weekly": "mon", "monthly": "*-1", "quarterly": "1/3-1",
	"semiannually": "1,7-1", "semi-annually": "1,7-1", "yearly": "1-1", "annually": "1-1",
}

// everyZone has each offset from UTC that a place on earth could have.
var everyZone = func() (zones []*time.Location) {
	for offset := -12 * time.Hour; offset <= 14*time.Hour; offset += 15 * time.Minute {
		zones = append(zones, time.FixedZone("", int(offset.Seconds())))
	}
	return zones
}()

// ParseSchedule reads a schedule. It is in the nodes' time zone, which follows from
// when Proxmox says that the next run is; that may be zero, for not known.
func ParseSchedule(text string, next, now time.Time) (*Schedule, error) {
	s, midnight := &Schedule{zones: everyZone}, spans{{0, 0, 1}}
	rest, utc := strings.CutSuffix(strings.TrimSpace(text), "UTC")
	rest = strings.ToLower(strings.TrimSpace(rest))
	s.hours, s.minutes = midnight, midnight
	valid := rest != ""
	read := func(text string, first, last int) spans {
		values, ok := parseSpans(text, first, last)
		valid = valid && ok
		return values
	}
	for part := range strings.FieldsSeq(cmp.Or(scheduleWords[rest], rest)) {
		switch date, clock := strings.Split(part, "-"), strings.Split(part, ":"); {
		case part[0] >= 'a':
			s.weekdays = read(numberWeekdays(part), 0, 13)
		case len(date) == 3:
			s.years, s.months, s.days = read(date[0], 0, 2199), read(date[1], 1, 12), read(date[2], 1, 31)
		case len(date) == 2:
			s.months, s.days = read(date[0], 1, 12), read(date[1], 1, 31)
		case len(clock) == 1:
			s.hours, s.minutes = nil, read(part, 0, 59)
		default:
			s.hours, s.minutes = read(clock[0], 0, 23), read(clock[1], 0, 59)
		}
	}
	switch {
	case !valid:
		return nil, fmt.Errorf("cannot read the schedule %q; write it as [weekdays] [[year-]month-day] [[hour:]minute]", oneLine(text, 128))
	case utc:
		s.zones = []*time.Location{time.UTC}
	case !next.IsZero():
		s.narrowZones(next.Truncate(time.Minute), now)
	}
	return s, nil
}

// numberWeekdays writes "mon..wed,fri" as "1..3,5". A range over the weekend runs on past 6.
func numberWeekdays(text string) string {
	number := func(name string) int {
		for day := range time.Saturday + 1 {
			if full := strings.ToLower(day.String()); name == full || name == full[:3] {
				return int(day)
			}
		}
		return -1
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		first, last, isRange := strings.Cut(item, "..")
		from, to := number(first), number(last)
		switch {
		case !isRange:
			to = from
		case 0 <= to && to < from:
			to += 7
		}
		items[i] = fmt.Sprintf("%d..%d", from, to)
	}
	return strings.Join(items, ",")
}

// parseSpans reads a list of values, ranges (1..5) and repetitions (*/2, 0/15, 8..18/2).
func parseSpans(text string, first, last int) (all spans, ok bool) {
	number := func(digits string) int {
		n, err := strconv.Atoi(digits)
		if err != nil {
			return -1
		}
		return n
	}
	for item := range strings.SplitSeq(text, ",") {
		values, step, repeats := strings.Cut(item, "/")
		from, to, isRange := strings.Cut(values, "..")
		s := span{number(from), number(to), 1}
		if repeats {
			s.step = number(step)
		}
		switch {
		case values == "*":
			s.from, s.to = first, last
		case s.step == 0, !isRange && !repeats:
			s.to, s.step = s.from, 1
		case !isRange:
			s.to = last
		}
		if s.from < 0 || s.to < s.from || s.to > last || s.step < 1 {
			return nil, false
		}
		all = append(all, s)
	}
	return all, true
}

// narrowZones keeps the zones in which a time is the next run, if there are any.
func (s *Schedule) narrowZones(next, now time.Time) {
	const skew = 5 * time.Minute
	fitting := slices.DeleteFunc(slices.Clone(s.zones), func(zone *time.Location) bool {
		return !s.lastIn(zone, next).Equal(next) || s.lastIn(zone, next.Add(-time.Minute)).After(now.Add(skew))
	})
	if len(fitting) > 0 {
		s.zones = fitting
	}
}

// Last is the latest run that has surely begun by a time, or zero if there is none within years.
func (s *Schedule) Last(by time.Time) time.Time {
	last := by
	for _, zone := range s.zones {
		if run := s.lastIn(zone, by); run.Before(last) {
			last = run
		}
	}
	return last.UTC()
}

// Began reports whether a run may have been due in the span before a time.
func (s *Schedule) Began(at time.Time, span time.Duration) bool {
	return slices.ContainsFunc(s.zones, func(zone *time.Location) bool { return at.Sub(s.lastIn(zone, at)) <= span })
}

func (s *Schedule) lastIn(zone *time.Location, by time.Time) time.Time {
	t := by.Truncate(time.Minute).In(zone)
	for limit := t.AddDate(-4, 0, -1); t.After(limit); {
		year, month, day := t.Date()
		hour, minute, _ := t.Clock()
		switch weekday := int(t.Weekday()); {
		case !s.years.has(year) || !s.months.has(int(month)):
			t = time.Date(year, month, 1, 0, -1, 0, 0, zone)
		case !s.days.has(day) || !s.weekdays.has(weekday) && !s.weekdays.has(weekday+7):
			t = time.Date(year, month, day, 0, -1, 0, 0, zone)
		case !s.hours.has(hour):
			t = t.Add(-time.Duration(minute+1) * time.Minute)
		default:
			for m := minute; m >= 0; m-- {
				if s.minutes.has(m) {
					return t.Add(-time.Duration(minute-m) * time.Minute)
				}
			}
			t = t.Add(-time.Duration(minute+1) * time.Minute)
		}
	}
	return time.Time{}
}
