package pvesim_test

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

var auditor = pvesim.Grant{Role: "PVEAuditor"}

// operated is a cluster with some of everything that its operators look after.
func operated(major int) pvesim.Spec {
	return pvesim.Spec{
		Major: major,
		Nodes: []pvesim.Node{{Name: "pve1", Sockets: 2, Devices: []pvesim.Device{
			{Path: "0000:01:00.0", ID: "10de:2236", Vendor: "NVIDIA Corporation", Name: "GA102GL [A10]"},
			{USB: true, Path: "1-2", ID: "0529:0001", Name: "HASP"},
		}}, {Name: "pve2", Version: fmt.Sprint(major, ".0.3")}},
		Storages: append(pvesim.DefaultStorages(), pvesim.Storage{ID: "pbs", Type: "pbs", Options: options{"server": "pbs.example.net", "content": "backup"}}),
		Guests: []pvesim.Guest{
			{VMID: 100, Running: true, Pool: "web", Snapshots: []pvesim.Snapshot{{Name: "old", Note: "kept", Taken: time.Unix(1e9, 0), WithRAM: true}}, Config: options{
				"name": "web", "agent": "1", "ostype": "win11", "scsi0": "local-lvm:vm-100-disk-0,size=8G", "scsi1": "local-lvm:vm-100-disk-1,backup=0,size=8G",
			}},
			{VMID: 101, Pool: "web/inner"},
			{VMID: 102, Kind: pvesim.LXC, Node: "pve2", Running: true, Config: options{"rootfs": "local-lvm:vm-102-disk-0,size=8G", "mp0": "local-lvm:vm-102-disk-1,mp=/srv"}},
		},
		BackupJobs:   []options{{"id": "nightly", "schedule": "02:00", "all": "1", "storage": "pbs", "prune-backups": "keep-last=1,keep-daily=2"}},
		Backups:      []pvesim.BackupRun{{At: time.Now().Add(-time.Hour), Fail: map[int]string{101: "no space left"}}},
		HARules:      []pvesim.HARule{{Name: "east", Nodes: "pve1:2,pve2", Guests: []int{100}}},
		Replications: []pvesim.Replication{{VMID: 100, Target: "pve2"}},
		Mappings: []pvesim.Mapping{
			{ID: "gpu", Description: "A10", Paths: options{"pve1": "0000:01:00"}}, {USB: true, ID: "key", Description: "Licence", Paths: options{"pve1": "1-2"}},
		},
	}
}

func (c *client) keys(key, path string, params options) []string {
	c.t.Helper()
	return slices.Sorted(maps.Keys(c.index(key, path, params)))
}

func (c *client) log(upid string, params options) string {
	c.t.Helper()
	var text strings.Builder
	for _, line := range get[[]fixtures.Config](c, "/nodes/"+strings.Split(upid, ":")[1]+"/tasks/"+url.PathEscape(upid)+"/log", params) {
		text.WriteString(line["t"].Text + "\n")
	}
	return text.String()
}

const pbsContent = "/nodes/pve1/storage/pbs/content"

func TestSchedules(t *testing.T) {
	from := time.Date(2026, time.February, 27, 20, 50, 0, 0, time.FixedZone("", 3600)) // a Friday
	for schedule, want := range map[string]string{
		"21:00": "02-27 21:00", "*/15": "02-27 21:00", "2,22:30": "02-27 22:30", "sun 01:00": "03-01 01:00", "monthly": "03-01 00:00",
		"mon..thu 8..17:0/20": "03-02 08:00", "sat *-1..7 15:00": "03-07 15:00", "*/2:00": "02-27 22:00", "daily": "02-28 00:00",
		"Saturday": "02-28 00:00", "20:00 UTC": "02-27 20:00", "2015-10-21 01:00": "never", "25:00": "invalid", "someday": "invalid", "*/0": "invalid",
	} {
		got := "never"
		if events, err := pvesim.Events(schedule, from, from.AddDate(0, 0, 9)); err != nil {
			got = "invalid"
		} else if len(events) > 0 {
			got = events[0].Format("01-02 15:04")
		}
		equal(t, schedule, got, want)
	}
}

func TestBackupCoverage(t *testing.T) {
	c := start(t, operated(9))
	for want, job := range map[string]options{
		"":        {"all": "1", "enabled": "0"},
		"100":     {"exclude": "100"},
		"101 102": {"pool": "web"},
		"100 102": {"vmid": "101,102", "node": "pve1"},
	} {
		job["id"], job["schedule"] = "nightly", "02:00"
		must(t, c.sim.SetBackupJob(job))
		equal(t, fmt.Sprint("not covered by ", job), c.keys("vmid", "/cluster/backup-info/not-backed-up", nil), strings.Fields(want))
	}

	c = start(t, operated(9))
	type tree struct {
		Children []struct{ Children []fixtures.Config }
	}
	var left []string
	for _, guest := range get[tree](c, "/cluster/backup/nightly/included_volumes", nil).Children {
		for _, disk := range guest.Children {
			if disk["included"].Text == "0" {
				left = append(left, disk["id"].Text)
			}
		}
	}
	equal(t, "disks left out", left, []string{"100:scsi1", "102:mp0"})
}

func TestBackupsAreListedOnlyForWhoMayDeleteThem(t *testing.T) {
	c := start(t, operated(9))
	for i, test := range []struct{ privileges, want string }{
		{"Datastore.Audit VM.Backup", ""}, {"Datastore.AllocateSpace", ""},
		{"Datastore.AllocateSpace VM.Backup", "100 102"}, {"Datastore.Audit Datastore.Allocate", "100 102"},
	} {
		as := c.granted(fmt.Sprint("u@pve!t", i), pvesim.Grant{Privileges: strings.Fields(test.privileges)})
		equal(t, test.privileges, as.keys("vmid", pbsContent, options{"content": "backup"}), strings.Fields(test.want))
	}
	must(t, c.sim.Destroy(100))
	equal(t, "after the guest", c.keys("vmid", pbsContent, options{"vmid": "100"}), []string{"100"})
}

func TestBackupTasks(t *testing.T) {
	c := start(t, operated(8))
	as := c.granted("audit@pve!t", auditor)
	several, one := as.index("type", "/nodes/pve1/tasks", nil)["vzdump"], as.index("type", "/nodes/pve2/tasks", nil)["vzdump"]
	equal(t, "tasks", []string{several["id"], several["status"], one["id"], one["status"]}, []string{"", "job errors", "102", "OK"})
	equal(t, "good tasks", len(as.keys("upid", "/nodes/pve1/tasks", options{"statusfilter": "ok,warning"})), 0)
	for _, line := range []string{"INFO: Finished Backup of VM 100 ", "ERROR: Backup of VM 101 failed - no space left\n", "TASK ERROR: job errors\n"} {
		equal(t, line, strings.Contains(as.log(several["upid"], options{"limit": "0"}), line), true)
	}

	finish, err := c.sim.StartBackup(pvesim.BackupRun{})
	must(t, err)
	equal(t, "lock", c.sim.Guest(100).Current["lock"], "backup")
	equal(t, "a container's snapshots", c.sim.Guest(102).Snapshots, []string{"vzdump"})
	equal(t, "running", as.keys("status", "/nodes/pve1/tasks", options{"source": "active"}), []string{"RUNNING"})
	equal(t, "sizes", c.keys("size", pbsContent, options{"vmid": "102"}), []string{"1", "2147483648"})
	finish()
	equal(t, "sizes afterwards", c.keys("size", pbsContent, options{"vmid": "102"}), []string{"2147483648"})
	equal(t, "afterwards", c.sim.Guest(102).Current, options{"rootfs": "local-lvm:vm-102-disk-0,size=8G", "mp0": "local-lvm:vm-102-disk-1,mp=/srv"})
	equal(t, "backed up", c.keys("vmid", pbsContent, nil), []string{"100", "101", "102"})

	must(t, c.sim.Live(30*24*time.Hour, nil))
	equal(t, "kept of a month", len(c.keys("volid", pbsContent, options{"vmid": "100"})), 3)
	equal(t, "a node's tasks", len(c.keys("upid", "/nodes/pve1/tasks", nil)), 32)
	equal(t, "the cluster's tasks", len(c.keys("upid", "/cluster/tasks", nil)), 2*25)
}

func TestStorageUsageAndOutage(t *testing.T) {
	c := start(t, operated(9))
	listed := func(id string) []string {
		row := c.index("id", "/cluster/resources", nil)["storage/"+id]
		return []string{row["status"], row["disk"], row["maxdisk"]}
	}
	must(t, c.sim.SetUsage(pvesim.Usage{Storage: "local", Size: 1000, Percent: 10}))
	must(t, c.sim.SetUsage(pvesim.Usage{Storage: "local", Node: "pve2", Percent: 81.5}))
	equal(t, "pve1", listed("pve1/local"), []string{"available", "100", "1000"})
	equal(t, "pve2", listed("pve2/local"), []string{"available", "815", "1000"})

	must(t, c.sim.SetStorageOnline("pbs", false))
	equal(t, "offline", listed("pve1/pbs"), []string{"unknown", "", ""})
	equal(t, "active", c.index("storage", "/nodes/pve1/storage", nil)["pbs"]["active"], "0")
	c.fails(500, "Can't connect", "GET", pbsContent, nil)
	must(t, c.sim.RunBackup(pvesim.BackupRun{}))
	equal(t, "the backup", strings.HasPrefix(c.sim.Tasks()[2].ExitStatus, "could not activate storage 'pbs'"), true)
}

func TestHAGroupsAndRules(t *testing.T) {
	c := start(t, operated(8))
	equal(t, "groups", c.keys("group", "/cluster/ha/groups", nil), []string{"east"})
	equal(t, "the resource's", c.keys("group", "/cluster/ha/resources", nil), []string{"east"})
	c.fails(501, "not implemented", "GET", "/cluster/ha/rules", nil)

	c = start(t, operated(9))
	c.fails(500, "migrated to rules", "GET", "/cluster/ha/groups", nil)
	must(t, c.sim.SetHARule(pvesim.HARule{Name: "west", Nodes: "pve2", Group: true, Guests: []int{102}}))
	equal(t, "rules", c.keys("rule", "/cluster/ha/rules", nil), []string{"east", "ha-group-west"})
	equal(t, "groups", c.keys("group", "/cluster/ha/groups", nil), []string{"west"})
	c.ok("DELETE", "/cluster/ha/resources/vm:100", nil)
	equal(t, "rules left", c.keys("resources", "/cluster/ha/rules", nil), []string{"ct:102"})
}

func TestHAStates(t *testing.T) {
	c := start(t, operated(9))
	states := func() string {
		row := c.index("id", "/cluster/ha/status/current", nil)["service:vm:100"]
		return strings.Join([]string{row["request_state"], row["crm_state"], row["state"], c.index("vmid", "/cluster/resources", nil)["100"]["hastate"]}, "/")
	}
	equal(t, "settled", states(), "started/started/started/started")
	release := c.sim.HoldTasks("qmigrate")
	c.ok("POST", "/nodes/pve1/qemu/100/migrate", options{"target": "pve2", "online": "1", "with-local-disks": "1"})
	equal(t, "on its way", states(), "started/migrate/migrate/migrate")
	release()
	must(t, c.sim.SetHAState(100, "queued"))
	equal(t, "new", states(), "started//queued/started")
	must(t, c.sim.SetHAState(100, "error"))
	c.fails(500, "error state", "PUT", "/cluster/ha/resources/vm:100", options{"state": "started"})
	c.ok("PUT", "/cluster/ha/resources/vm:100", options{"state": "disabled"})
	equal(t, "disabled", states(), "disabled/stopped/disabled/stopped")
}

func TestReplication(t *testing.T) {
	c := start(t, operated(9))
	state := func(node string) []string {
		row := c.index("id", "/nodes/"+node+"/replication", nil)["100-0"]
		return []string{row["target"], row["fail_count"], row["error"]}
	}
	must(t, c.sim.Replicate(100, "no space"))
	equal(t, "failed", state("pve1"), []string{"pve2", "1", "no space"})
	equal(t, "on the target", state("pve2"), []string{"", "", ""})
	must(t, c.sim.Migrate(100, "pve2"))
	must(t, c.sim.Replicate(100, ""))
	equal(t, "turned around", state("pve2"), []string{"pve1", "0", ""})
	equal(t, "without VM.Audit", c.granted("u@pve!t", pvesim.Grant{Privileges: []string{"Sys.Audit"}}).keys("id", "/cluster/replication", nil), nil)

	must(t, c.sim.SetHA(100, false))
	must(t, c.sim.Power(100, pvesim.PowerOff))
	c.fails(500, "replication job '100-0'", "DELETE", "/nodes/pve2/qemu/100", nil)
	c.ok("DELETE", "/nodes/pve2/qemu/100", options{"purge": "1"})
	equal(t, "after a purge", c.keys("id", "/cluster/replication", nil), nil)
}

func TestSnapshotsMoveTheDigest(t *testing.T) {
	c := start(t, operated(9))
	equal(t, "given", c.index("name", "/nodes/pve1/qemu/100/snapshot", nil)["old"], options{"name": "old", "description": "kept", "snaptime": "1000000000", "vmstate": "1"})
	must(t, c.sim.AddSnapshot(100, pvesim.Snapshot{Name: "new"}))
	before := c.sim.Guest(100)
	must(t, c.sim.RemoveSnapshot(100, "old"))
	equal(t, "the options", c.sim.Guest(100).Current, before.Current)
	equal(t, "the digest moved", c.sim.Guest(100).Digest != before.Digest, true)
}

func TestHardwareAndVersions(t *testing.T) {
	c := start(t, operated(9))
	as := c.granted("audit@pve!t", auditor)
	equal(t, "PCI", as.keys("id", "/nodes/pve1/hardware/pci", nil), []string{"0000:01:00.0", "0000:18:00.0"})
	equal(t, "with bridges", len(as.keys("id", "/nodes/pve1/hardware/pci", options{"pci-class-blacklist": ""})), 3)
	as.fails(403, "Sys.Modify", "GET", "/nodes/pve1/hardware/usb", nil)
	equal(t, "USB", c.keys("product", "/nodes/pve1/hardware/usb", nil), []string{"HASP"})
	type mapping struct{ Map []string }
	equal(t, "mappings", get[[]mapping](as, "/cluster/mapping/pci", nil), []mapping{{[]string{"id=10de:2236,node=pve1,path=0000:01:00"}}})
	equal(t, "without Mapping.Audit", get[[]mapping](c.granted("u@pve!t", pvesim.Grant{Privileges: []string{"Sys.Audit"}}), "/cluster/mapping/usb", nil), nil)

	equal(t, "a node's version", get[options](as, "/nodes/pve2/version", nil)["version"], "9.0.3")
	equal(t, "the entry node's", get[options](as, "/version", nil)["version"], "9.1.1")
	equal(t, "the agent's OS", get[map[string]options](as, "/nodes/pve1/qemu/100/agent/get-osinfo", nil)["result"]["id"], "mswindows")
}
