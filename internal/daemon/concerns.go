package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"pvebox/internal/model"
)

// The page's limits are those of the alert rules.
const (
	oldSnapshot      = 30 * 24 * time.Hour
	fullPercent      = 85
	fullCritical     = 95
	pageGuestsOfKind = 12
)

// concern is something about the cluster itself that an operator should look at.
type concern struct {
	// Tone is a colour.
	Label, Tone string
	Text        string
	Guests      shortList[notedGuest]
}

type notedGuest struct {
	model.Object
	Note string
}

// concernsOf puts the worst first.
func concernsOf(f *model.Facts, now time.Time) []concern {
	if f == nil {
		return nil
	}
	var concerns []concern
	add := func(label, tone string, guests []notedGuest) {
		if len(guests) > 0 {
			concerns = append(concerns, concern{Label: label, Tone: tone, Guests: shorten(guests, pageGuestsOfKind)})
		}
	}
	backups := map[model.BackupState][]notedGuest{}
	for _, b := range f.Backups {
		guest := notedGuest{Object: b.Object}
		if !b.Last.IsZero() {
			guest.Note = "last " + b.Last.Format(time.DateOnly)
		}
		backups[b.State] = append(backups[b.State], guest)
	}
	var failing, old []notedGuest
	for _, r := range f.Replication {
		if r.Failing {
			failing = append(failing, notedGuest{Object: r.Object})
		}
	}
	for _, s := range f.Snapshots {
		if age := now.Sub(s.Oldest); age > oldSnapshot {
			old = append(old, notedGuest{s.Object, fmt.Sprintf("%d days", age/(24*time.Hour))})
		}
	}
	add("backup failed", "failed", backups[model.BackupFailed])
	add("replica fails", "failed", failing)
	add("backup overdue", "drifted", backups[model.BackupOverdue])
	concerns = append(concerns, fullStorages(f.Storages)...)
	add("no backup", "drifted", backups[model.BackupNone])
	add("old snapshot", "waiting", old)
	return concerns
}

// fullStorages puts the fullest first.
func fullStorages(storages []model.StorageUse) (concerns []concern) {
	percent := func(s model.StorageUse) float64 { return 100 * float64(s.Used) / float64(max(s.Total, 1)) }
	for _, s := range slices.SortedStableFunc(slices.Values(storages), func(a, b model.StorageUse) int { return cmp.Compare(percent(b), percent(a)) }) {
		if percent(s) < fullPercent {
			break
		}
		c := concern{Label: "nearly full", Tone: "drifted", Text: s.Name}
		if s.Node != "" {
			c.Text += " on " + s.Node
		}
		if percent(s) >= fullCritical {
			c.Tone = "failed"
		}
		c.Text += fmt.Sprintf(": %.0f%% used, %d GiB free", percent(s), max(s.Total-s.Used, 0)>>30)
		concerns = append(concerns, c)
	}
	return concerns
}
