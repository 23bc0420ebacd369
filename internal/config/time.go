package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Zones must work in an image that holds only the binary.

	"github.com/robfig/cron/v3"

	"pvebox/internal/model"
)

const day = 24 * time.Hour

var (
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]+) *`)
	units        = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// ParseDuration reads durations such as "90s", "1h30m", "30d" and "2 weeks".
func ParseDuration(text string) (time.Duration, error) {
	bad := fmt.Errorf("%s is not a duration such as 90s, 15m, 12h or 30d", quote(text))
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, bad
		}
		unit, known := units[part[2]]
		if !known && len(part[2]) > 2 {
			unit, known = units[strings.TrimSuffix(part[2], "s")]
		}
		number, _ := strconv.ParseFloat(part[1], 64)
		// "6M" may mean months; read as minutes, it would prune within the hour.
		months := part[2] == "m" && strings.Contains(text, "M")
		if total += number * float64(unit); !known || months || total > float64(100*365*day) {
			return 0, bad
		}
		if rest = rest[len(part[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// interval is a duration above zero.
type interval time.Duration

func (i *interval) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	if err == nil && parsed == 0 {
		err = errors.New("must be more than 0")
	}
	*i = interval(parsed)
	return err
}

// retention is a duration above zero, or "never".
type retention time.Duration

func (r *retention) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "never") {
		*r = 0
		return nil
	}
	parsed, err := ParseDuration(string(text))
	if err == nil && parsed == 0 {
		err = errors.New(`0 could mean at once or never; write "1s" or "never"`)
	}
	*r = retention(parsed)
	return err
}

type schedule string

func (s *schedule) UnmarshalText(text []byte) error {
	*s = schedule(strings.Join(strings.Fields(string(text)), " "))
	_, err := ParseSchedule(string(*s))
	return err
}

// ParseSchedule reads a cron line, with an optional CRON_TZ= before it, a word
// such as "@daily", or an interval with or without "@every".
func ParseSchedule(text string) (cron.Schedule, error) {
	parsed, err := parseSchedule(strings.Fields(text))
	if err != nil {
		cause := quoted.ReplaceAllString(err.Error(), "")
		if credential.MatchString(text) {
			cause = "it is in the wrong place"
		}
		return nil, fmt.Errorf(`%s is not a schedule: %s; write "@every 5m", or a cron line such as "*/5 * * * *"`, quote(text), cause)
	}
	return parsed, nil
}

func parseSchedule(fields []string) (cron.Schedule, error) {
	zone := ""
	if len(fields) > 0 && (strings.HasPrefix(fields[0], "CRON_TZ=") || strings.HasPrefix(fields[0], "TZ=")) {
		// The parser panics on a zone with nothing after it, so it always gets a space.
		zone, fields = fields[0]+" ", fields[1:]
	}
	if len(fields) == 0 {
		return nil, errors.New("it names no time")
	}
	line := strings.ToLower(strings.Join(fields, " "))
	every, isInterval := strings.CutPrefix(line, "@every")
	if period, err := ParseDuration(every); err == nil || isInterval {
		if period < time.Second {
			return nil, errors.New("the interval must be 1s or more, with its unit")
		}
		line = "@every " + period.String()
	}
	parsed, err := cron.ParseStandard(zone + line)
	if err == nil && parsed.Next(time.Now()).IsZero() {
		return nil, errors.New("that time never comes")
	}
	return parsed, err
}

// window is "[DAYS] HH:MM-HH:MM [ZONE]", or "always".
type window struct{ window *model.Window }

var windowForm = regexp.MustCompile(`^([A-Za-z, -]*?) *(\d\d?):([0-5]\d) *- *(\d\d?):([0-5]\d)(?: +(\S+))?$`)

func (w *window) UnmarshalText(raw []byte) error {
	text := string(raw)
	if strings.EqualFold(text, "always") {
		return nil
	}
	bad := fmt.Errorf(`%s is not a window such as "02:00-04:00" or "Sat,Sun 22:00-05:00 Europe/Berlin"`, quote(text))
	m := windowForm.FindStringSubmatch(strings.ReplaceAll(text, "–", "-"))
	if m == nil {
		return bad
	}
	days, ok := weekdays(m[1])
	parsed := model.Window{Text: text, Days: days, From: clock(m[2], m[3]), To: clock(m[4], m[5]), Zone: time.Local}
	if !ok || parsed.From >= day || parsed.To > day {
		return bad
	}
	if m[6] != "" {
		zone, err := time.LoadLocation(m[6])
		if err != nil {
			return fmt.Errorf("%s is not a time zone such as UTC or Europe/Berlin", quote(m[6]))
		}
		parsed.Zone = zone
	}
	w.window = &parsed
	return nil
}

func clock(hours, minutes string) time.Duration {
	h, _ := strconv.Atoi(hours)
	m, _ := strconv.Atoi(minutes)
	return time.Duration(h)*time.Hour + time.Duration(m)*time.Minute
}

// weekdays reads "Sat,Sun" and "Mon-Fri".
func weekdays(text string) (days []time.Weekday, ok bool) {
	text = strings.ReplaceAll(text, " - ", "-")
	for _, span := range splitList(text) {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		from, to := weekday(first), weekday(last)
		if from < 0 || to < 0 {
			return nil, false
		}
		for i := range (to-from+7)%7 + 1 {
			days = append(days, (from+i)%7)
		}
	}
	slices.Sort(days)
	return slices.Compact(days), true
}

func weekday(name string) time.Weekday {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(d.String()), strings.ToLower(name)) {
			return d
		}
	}
	return -1
}
