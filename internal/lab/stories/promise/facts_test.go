package promise

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

const day = 24 * time.Hour

// factFields are the fields that hold facts, by list.
var factFields = map[string][]string{
	scene.VMs: {
		"pvebox_backup", "pvebox_backup_jobs", "pvebox_last_backup", "pvebox_ha", "pvebox_ha_state", "pvebox_snapshots",
		"pvebox_oldest_snapshot", "pvebox_replication", "pvebox_passthrough", "platform.name",
	},
	scene.Devices:  {"pvebox_cpu", "pvebox_threads", "pvebox_memory", "pvebox_version", "pvebox_storages", "platform.name"},
	scene.Clusters: {"pvebox_version", "pvebox_storages"},
}

// facts gives every fact that NetBox has, one on a line.
func facts(s *scene.Scene) string {
	s.T.Helper()
	var lines []string
	for list, fields := range factFields {
		for _, row := range s.NetBox.List(list, "") {
			for _, field := range fields {
				if value := row.Get(field); value != "" {
					lines = append(lines, fmt.Sprintf("%s %s=%q", row.Get("name"), field, value))
				}
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func withBackupServer() []pvesim.Storage {
	return append(pvesim.DefaultStorages(), pvesim.Storage{ID: "pbs", Type: "pbs", Options: options{"content": "backup"}})
}

// nightly is a job for every guest but 104, which runs each day at the hour and minute of a time.
func nightly(at time.Time) options {
	return options{"id": "nightly", "schedule": at.UTC().Format("15:04"), "exclude": "104", "storage": "pbs"}
}

// operated is a small cluster in which every fact has a value. Its backups last ran at a time, and failed for db.
func operated(major int, lastRun time.Time) pvesim.Spec {
	web, db := vm(101, "web", options{"scsi0": "shared:101/vm-101-disk-0.qcow2,size=32G"}), vm(102, "db")
	cache, render := container(103, "cache"), vm(104, "render", options{"hostpci0": "mapping=gpu", "usb0": "mapping=key"})
	web.Agent.OS, cache.Node = pvesim.Linux("ubuntu", "Ubuntu", "24.04", "Ubuntu 24.04.3 LTS"), "pve2"
	db.Snapshots = []pvesim.Snapshot{{Name: "before-upgrade", Note: "Schema 41", Taken: lastRun.Add(-40 * day)}}
	cache.Snapshots = []pvesim.Snapshot{{Name: "clean", Taken: lastRun.Add(-3 * day)}}
	return pvesim.Spec{
		Major: major, Guests: []pvesim.Guest{web, db, cache, render},
		Nodes: []pvesim.Node{{Name: "pve1", Devices: []pvesim.Device{
			{Path: "0000:41:00.0", ID: "10de:27b8", Vendor: "NVIDIA Corporation", Name: "AD104GL [L4]"}, {USB: true, Path: "1-2", ID: "0529:0001", Name: "HASP"},
		}}, {Name: "pve2", Version: fmt.Sprint(major, ".0.3")}},
		Mappings:     []pvesim.Mapping{{ID: "gpu", Paths: options{"pve1": "0000:41:00.0"}}, {USB: true, ID: "key", Paths: options{"pve1": "1-2"}}},
		Storages:     withBackupServer(),
		Usage:        []pvesim.Usage{{Storage: "shared", Size: 8 << 40, Percent: 78}},
		BackupJobs:   []options{nightly(lastRun)},
		Backups:      []pvesim.BackupRun{{At: lastRun.Add(-day)}, {At: lastRun, Fail: map[int]string{102: "Input/output error"}}},
		HARules:      []pvesim.HARule{{Name: "front", Nodes: "pve1,pve2", Guests: []int{101}}},
		Replications: []pvesim.Replication{{VMID: 102, Target: "pve2"}},
	}
}

// expectOperated checks the rows of that cluster.
func expectOperated(s *scene.Scene, lastRun time.Time) {
	s.T.Helper()
	s.VM("web").Expect("pvebox_backup", "ok", "pvebox_last_backup", date(lastRun), "pvebox_ha_state", "~front", "platform.name", "Ubuntu 24.04")
	s.VM("db").Expect("pvebox_backup", "failed", "pvebox_last_backup", date(lastRun.Add(-day)), "pvebox_replication", "pve2: ok",
		"pvebox_oldest_snapshot", date(lastRun.Add(-40*day)))
	s.VM("cache").Expect("pvebox_backup", "ok", "pvebox_snapshots", "~clean")
	s.VM("render").Expect("pvebox_backup", "none", "pvebox_passthrough", "~AD104GL", "pvebox_passthrough", "~HASP")
	s.NetBox.One(scene.Devices, "name=pve2").Expect("pvebox_version", "~.0.3", "pvebox_threads", "32", "pvebox_storages", "~70%")
}

// writtenRows names the rows that the latest pass wrote, sorted. One that is no VM, device or cluster is named by its request.
func writtenRows(s *scene.Scene) (names []string) {
	s.T.Helper()
	for _, w := range s.Wire.Writes(model.NetBox, model.Proxmox) {
		list, _, _ := strings.Cut(strings.TrimPrefix(w.Path, "/api/"), "?")
		list = strings.TrimSuffix(list, "/")
		var rows []struct{ ID int }
		if factFields[list] == nil || json.Unmarshal([]byte(w.Body), &rows) != nil {
			names = append(names, w.String())
		}
		for _, row := range rows {
			names = append(names, s.NetBox.One(list, fmt.Sprint("id=", row.ID)).Get("name"))
		}
	}
	slices.Sort(names)
	return names
}
