package plan

import (
	"testing"
	"time"

	"pvebox/internal/model"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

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
