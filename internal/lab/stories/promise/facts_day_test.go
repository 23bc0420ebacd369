package promise

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
)

func TestADayWritesARowOnlyWhenAnAnswerChanges(t *testing.T) {
	t.Run("the daemon, whose clock moves too", func(t *testing.T) {
		t.Parallel()
		liveADay(t, 8, time.Now(), true)
	})
	// The built program has no clock but the real one, so here Proxmox's starts a day behind it.
	t.Run("single passes", func(t *testing.T) {
		t.Parallel()
		liveADay(t, 9, time.Now().Add(-day+30*time.Minute), false)
	})
}

// liveADay makes a pass each hour. The nightly job runs in the last one.
func liveADay(t *testing.T, major int, start time.Time, daemon bool) {
	lastRun := start.Truncate(time.Minute).Add(-time.Hour)
	s := scene.Start(t, scene.Options{Proxmox: operated(major, lastRun), Resident: daemon})
	advance := s.PVE.Advance
	if daemon {
		advance = s.Advance
	}
	s.PVE.Advance(time.Until(start))
	s.Sync()
	expectOperated(s, lastRun)

	var finish func()
	events := map[int]struct {
		happen  func() error
		written string
	}{
		// The storage reaches 80% for the first time, and wavers around that from then on.
		2: {func() error { return nil }, "lab pve1 pve2"},
		4: {func() error { return s.PVE.SetHAState(101, "migrate") }, ""},
		5: {func() error {
			s.Must(s.PVE.Migrate(101, "pve2"))
			return s.PVE.SetHAState(101, "")
		}, "web"},
		9:  {func() error { return s.PVE.AddSnapshot(104, pvesim.Snapshot{Name: "drivers"}) }, "render"},
		12: {func() error { return s.PVE.Replicate(102, "out of space") }, "db"},
		13: {func() error { return s.PVE.Replicate(102, "connection closed") }, ""},
		14: {func() error { return nil }, "db"},
		17: {func() error { return s.PVE.RemoveSnapshot(104, "drivers") }, "render"},
		23: {func() (err error) {
			finish, err = s.PVE.StartBackup(pvesim.BackupRun{At: lastRun.Add(day), Fail: map[int]string{103: "no space left"}})
			return err
		}, ""},
		24: {func() error { finish(); return nil }, "cache db web"},
	}
	var told strings.Builder
	total := 0
	for hour := 1; hour <= 24; hour++ {
		if hour < 24 {
			advance(time.Hour)
		} else {
			advance(20 * time.Minute)
		}
		s.Must(s.PVE.SetUsage(pvesim.Usage{Storage: "shared", Percent: []float64{80.2, 79.6, 81.4, 77.9, 83, 79.9}[hour%6]}))
		s.Must(s.PVE.SetUsage(pvesim.Usage{Storage: "local-lvm", Percent: float64(hour) / 4}))
		s.Must(s.PVE.Replicate(102, ""))
		event, happens := events[hour]
		if happens {
			s.Must(event.happen())
		}
		fmt.Fprint(&told, s.Sync().Changes)
		written := writtenRows(s)
		expect(s, fmt.Sprint("what was written in hour ", hour), strings.Join(written, " "), event.written)
		total += len(written)
	}
	t.Logf("24 passes wrote %d rows", total)
	expectText(s, "what the passes told of the tables", told.String(), "{storages shared 70% shared 80% ", "{snapshots  drivers 2", "{snapshots drivers 2")

	tonight := date(lastRun.Add(day))
	s.VM("web").Expect("device.name", "pve2", "pvebox_ha_state", "~started", "pvebox_backup", "ok", "pvebox_last_backup", tonight)
	s.VM("db").Expect("pvebox_backup", "ok", "pvebox_last_backup", tonight, "pvebox_replication", "pve2: ok")
	s.VM("cache").Expect("pvebox_backup", "failed", "pvebox_last_backup", date(lastRun))
	s.VM("render").Expect("pvebox_snapshots", "", "pvebox_oldest_snapshot", "")
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_storages", "~80%")
}
