package daemon

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pvebox/internal/model"
)

func TestConcernsAreWorstFirstAndLeaveOutWhatIsWell(t *testing.T) {
	now, day := time.Date(2030, time.March, 31, 12, 0, 0, 0, time.UTC), 24*time.Hour
	guest := func(name string) model.Object { return model.Object{Name: name} }
	facts := &model.Facts{
		Backups: []model.GuestBackup{
			{Object: guest("a"), State: model.BackupOK}, {Object: guest("b"), State: model.BackupScheduled},
			{Object: guest("c"), State: model.BackupOverdue}, {Object: guest("d"), State: model.BackupFailed, Last: now.Add(-2 * day)},
		},
		Snapshots:   []model.GuestSnapshots{{Object: guest("a"), Oldest: now.Add(-31 * day)}, {Object: guest("b"), Oldest: now.Add(-29 * day)}},
		Replication: []model.GuestReplication{{Object: guest("a")}, {Object: guest("b"), Failing: true}},
		Storages: []model.StorageUse{
			{Name: "roomy", Used: 84, Total: 100}, {Name: "nfs", Used: 85 << 30, Total: 100 << 30}, {Name: "sizeless"},
			{Name: "local", Node: "pve1", Used: 99 << 30, Total: 100 << 30},
		},
	}
	for range pageGuestsOfKind + 3 {
		facts.Backups = append(facts.Backups, model.GuestBackup{Object: guest("e"), State: model.BackupNone})
	}
	var got []string
	for _, c := range concernsOf(facts, now) {
		if rows := c.Guests.Rows; len(rows) > 0 {
			c.Text = fmt.Sprintf("%s (%s) of %d+%d", rows[0].Name, rows[0].Note, len(rows), c.Guests.More)
		}
		got = append(got, c.Label+", "+c.Tone+": "+c.Text)
	}
	want := []string{
		"backup failed, failed: d (last 2030-03-29) of 1+0",
		"replica fails, failed: b () of 1+0",
		"backup overdue, drifted: c () of 1+0",
		"nearly full, failed: local on pve1: 99% used, 1 GiB free",
		"nearly full, drifted: nfs: 85% used, 15 GiB free",
		"no backup, drifted: e () of 12+3",
		"old snapshot, waiting: a (31 days) of 1+0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q,\nwant %q", got, want)
	}
}

func TestThePageKeepsFactsThroughAFailedPassAndShowsThemAsText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reports := []*model.Report{{Facts: &model.Facts{
			Backups:  []model.GuestBackup{{Object: model.Object{Name: "<i>web"}, State: model.BackupFailed}},
			Storages: []model.StorageUse{{Name: "<i>nfs", Used: 9, Total: 10}},
		}}, {Error: "down"}}
		r := start(t, configOf("@daily", "lab"), func(context.Context, pass, int) *model.Report {
			next := reports[0]
			reports = reports[1:]
			return next
		})
		r.expectAfter(time.Second, "lab", "0s")
		r.expect(http.StatusOK, ">needs attention<", "GET /", "")
		r.expect(http.StatusSeeOther, "", "POST /sync", "cluster=lab", form)
		synctest.Wait()
		for _, text := range []string{"The last pass failed", "&lt;i&gt;web", "&lt;i&gt;nfs: 90% used"} {
			r.expect(http.StatusOK, text, "GET /", "")
		}
	})
}
