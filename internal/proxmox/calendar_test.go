package proxmox

import (
	"testing"
	"time"
)

func TestTheLastRunOfASchedule(t *testing.T) {
	at := func(text string) time.Time {
		parsed, _ := time.Parse("2006-01-02 15:04", text)
		return parsed
	}
	now := at("2026-03-04 10:20") // A Wednesday.
	for _, c := range []struct{ schedule, next, last string }{
		{"02:00", "2026-03-05 02:00", "2026-03-04 02:00"},
		{"02:00", "2026-03-04 17:00", "2026-03-03 17:00"}, // Tokyo
		{"2:00", "2026-03-04 20:30", "2026-03-03 20:30"},  // Delhi
		{"sat 02:00", "2026-03-07 10:00", "2026-02-28 10:00"},
		{"mon..fri 21:00", "2026-03-04 20:00", "2026-03-03 20:00"},
		{"2,22:30", "2026-03-04 22:30", "2026-03-04 02:30"},
		{"*/15", "2026-03-04 10:30", "2026-03-04 10:15"},
		{"sat..mon 3:00 UTC", "", "2026-03-02 03:00"},
		{"Sunday,tue 8..18/4:05:30 UTC", "", "2026-03-03 16:05"},
		{"sat *-1..7 15:00 UTC", "", "2026-02-07 15:00"}, // Both must hold, unlike in cron.
		{"2025-02,12-31 UTC", "", "2025-12-31 00:00"},
		{"02-29 UTC", "", "2024-02-29 00:00"},
		{"weekly UTC", "", "2026-03-02 00:00"},
		{"quarterly UTC", "", "2026-01-01 00:00"},
		{"2030-01-01 UTC", "", ""},
		{"02:00", "", "2026-03-03 10:30"}, // In any zone, one has begun since.
	} {
		s, err := ParseSchedule(c.schedule, at(c.next), now)
		if err != nil {
			t.Error(err)
		} else if got := s.Last(now); !got.Equal(at(c.last)) {
			t.Errorf("%s, next at %q: the last run is %s, want %s", c.schedule, c.next, got, c.last)
		}
	}
	for _, bad := range []string{"", "UTC", "25:00", "someday", "5..1:00", "0 2 * * x", "mon..", "1-", "*/x"} {
		if _, err := ParseSchedule(bad, now, now); err == nil {
			t.Errorf("%q passes for a schedule", bad)
		}
	}
}
