package plan

import (
	"testing"
	"time"

	"pvebox/internal/model"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestRetire(t *testing.T) {
	yesterday := noon.Add(-24 * time.Hour)
	for _, c := range []struct {
		name  string
		flaw  func(*Retirement)
		want  Fate
		since time.Time
	}{
		{"all conditions hold", func(*Retirement) {}, Destroy, yesterday},
		{"it runs", func(r *Retirement) { r.Stopped = false }, ShutDown, time.Time{}},
		{"it is not marked", func(r *Retirement) { r.Marked = false }, Rest, time.Time{}},
		{"it is not allowed", func(r *Retirement) { r.Allowed = false }, Forbidden, yesterday},
		{"it is protected", func(r *Retirement) { r.Protected = true }, Protected, yesterday},
		{"a second is left", func(r *Retirement) { r.Wait += time.Second }, Wait, yesterday},
		{"it is first seen", func(r *Retirement) { r.Since = time.Time{} }, Wait, noon},
	} {
		r := Retirement{Stopped: true, Marked: true, Allowed: true, Since: yesterday, Wait: 24 * time.Hour}
		c.flaw(&r)
		if fate, since := Retire(r, noon); fate != c.want || !since.Equal(c.since) {
			t.Errorf("%s: got %v since %v, want %v since %v", c.name, fate, since, c.want, c.since)
		}
	}
}

func TestFailuresBackOffUpToAnHour(t *testing.T) {
	var f *model.Failure
	for i, minutes := range []int{0, 1, 2, 4, 8, 16, 32, 60, 60} {
		f = Fail(f, "wish", "no", noon)
		if wait := f.Retry.Sub(noon); wait != time.Duration(minutes)*time.Minute || BacksOff(f, "wish", noon) != (minutes > 0) {
			t.Errorf("failure %d waits %v, want %d minutes", i+1, wait, minutes)
		}
	}
	if BacksOff(f, "another", noon) || BacksOff(f, "wish", f.Retry) || Fail(f, "another", "no", noon).Count != 1 {
		t.Error("a new wish, or one whose time has come, must not wait")
	}
}
