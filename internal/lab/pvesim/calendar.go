package pvesim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// calendar is a schedule in Proxmox's form: [weekdays] [[year-]month-day] [[hour:]minute[:second]] [UTC].
// A list that is nil takes every value.
type calendar struct {
	weekdays, years, months, days, hours, minutes []int
	zone                                          *time.Location
}

var (
	calendarWords = Options{
		"minutely": "*:*", "hourly": "*:0", "daily": "0:0", "weekly": "mon", "monthly": "*-1", "yearly": "1-1", "annually": "1-1",
		"quarterly": "1,4,7,10-1", "semiannually": "1,7-1", "semi-annually": "1,7-1",
	}
	weekdayNumbers = strings.NewReplacer(
		"monday", "0", "tuesday", "1", "wednesday", "2", "thursday", "3", "friday", "4", "saturday", "5", "sunday", "6",
		"mon", "0", "tue", "1", "wed", "2", "thu", "3", "fri", "4", "sat", "5", "sun", "6")
)

func parseCalendar(schedule string, zone *time.Location) (calendar, error) {
	c := calendar{hours: []int{0}, minutes: []int{0}, zone: zone}
	text, utc := strings.CutSuffix(strings.ToLower(strings.TrimSpace(schedule)), " utc")
	if utc {
		c.zone = time.UTC
	}
	if calendarWords.has(text) {
		text = calendarWords[text]
	}
	valid := text != ""
	list := func(text string, lowest, highest int) []int {
		values, ok := calendarValues(text, lowest, highest)
		valid = valid && ok
		return values
	}
	for part := range strings.FieldsSeq(text) {
		date, clock := strings.Split(part, "-"), strings.Split(part, ":")
		switch {
		case part[0] >= 'a':
			c.weekdays = list(weekdayNumbers.Replace(part), 0, 6)
		case len(date) == 3:
			c.years, c.months, c.days = list(date[0], 1970, 2199), list(date[1], 1, 12), list(date[2], 1, 31)
		case len(date) == 2:
			c.months, c.days = list(date[0], 1, 12), list(date[1], 1, 31)
		case len(clock) == 1:
			c.hours, c.minutes = nil, list(part, 0, 59)
		default:
			c.hours, c.minutes = list(clock[0], 0, 23), list(clock[1], 0, 59)
		}
	}
	if !valid {
		return c, fmt.Errorf("invalid calendar event '%s'", schedule)
	}
	return c, nil
}

// calendarValues reads a list of values, ranges (1..5) and repetitions (0/15, */2).
func calendarValues(text string, lowest, highest int) (values []int, ok bool) {
	for item := range strings.SplitSeq(text, ",") {
		span, stepText, repeats := strings.Cut(item, "/")
		fromText, toText, isRange := strings.Cut(span, "..")
		numbers := Options{"from": fromText, "to": toText, "step": stepText}
		from, to, step := numbers.number("from", -1), numbers.number("to", -1), numbers.number("step", bit(!repeats))
		switch {
		case span == "*":
			from, to = lowest, highest
		case !isRange && repeats:
			to = highest
		case !isRange:
			to = from
		}
		if from < lowest || to < from || to > highest || step < 1 {
			return nil, false
		}
		for ; from <= to; from += step {
			values = append(values, from)
		}
	}
	return values, true
}

// next returns the first event after a time, if there is one within some years.
func (c calendar) next(after time.Time) (time.Time, bool) {
	takes := func(list []int, value int) bool { return list == nil || slices.Contains(list, value) }
	limit := after.AddDate(9, 0, 0)
	for t := after.Truncate(time.Minute).Add(time.Minute).In(c.zone); t.Before(limit); {
		switch year, month, day := t.Date(); {
		case !takes(c.years, year) || !takes(c.months, int(month)) || !takes(c.days, day) || !takes(c.weekdays, (int(t.Weekday())+6)%7):
			t = t.Add(time.Duration(max(22-t.Hour(), 0))*time.Hour + time.Duration(60-t.Minute())*time.Minute)
		case !takes(c.hours, t.Hour()) || !takes(c.minutes, t.Minute()):
			t = t.Add(time.Minute)
		default:
			return t, true
		}
	}
	return time.Time{}, false
}

// Events returns the times of a schedule after from, up to and including to. It is read in from's zone.
func Events(schedule string, from, to time.Time) ([]time.Time, error) {
	c, err := parseCalendar(schedule, from.Location())
	if err != nil {
		return nil, err
	}
	var events []time.Time
	for t, ok := c.next(from); ok && !t.After(to); t, ok = c.next(t) {
		events = append(events, t)
	}
	return events, nil
}

func (s *Sim) analyzeSchedule(c *call) (reply, error) {
	schedule, err := parseCalendar(c.params["schedule"], s.spec.TimeZone)
	if err != nil {
		return nil, badParam("schedule", "invalid format - %v", err)
	}
	from := s.now()
	if start, err := strconv.ParseInt(c.params["starttime"], 10, 64); err == nil {
		from = time.Unix(start, 0)
	}
	rows := []object{}
	for t, ok := schedule.next(from); ok && len(rows) < c.params.number("iterations", 10); t, ok = schedule.next(t) {
		rows = append(rows, object{"timestamp": t.Unix(), "utc": t.UTC().Format(time.ANSIC)})
	}
	return rows, nil
}
