package plan

import (
	"time"

	"pvebox/internal/model"
)

// The statuses of a NetBox virtual machine that mean something to pvebox.
const (
	Planned         = "planned"
	Staged          = "staged"
	Active          = "active"
	Offline         = "offline"
	Paused          = "paused"
	Decommissioning = "decommissioning"
)

// IsPower reports whether a status describes power. pvebox moves a row only
// among those; any other is a person's.
func IsPower(status string) bool { return status == Active || status == Offline || status == Paused }

// Fail records one more failure of an intent. The first is tried again by the
// next pass; after that the wait doubles from a minute to an hour.
func Fail(last *model.Failure, intent, reason string, now time.Time) *model.Failure {
	f := &model.Failure{RequestHash: intent, Reason: reason, Count: 1, Retry: now}
	if last != nil && last.RequestHash == intent && last.Count > 0 {
		f.Count = min(last.Count, 1000) + 1
		f.Retry = now.Add(min(time.Minute<<min(f.Count-2, 6), time.Hour))
	}
	return f
}

// BacksOff reports whether an intent has failed too recently to be sent again.
func BacksOff(last *model.Failure, intent string, now time.Time) bool {
	return last != nil && last.RequestHash == intent && now.Before(last.Retry)
}
