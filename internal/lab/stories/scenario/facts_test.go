package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

var testGPU = pvesim.Device{Path: "0000:01:00.0", ID: "10de:2236", Vendor: "NVIDIA Corporation", Name: "GA102GL [A10]"}

// withEveryFact has one guest that shows some of each group, and one that shows little.
func withEveryFact(n nights) scene.Options {
	db := reporting(vm(101, "db", options{"hostpci0": "0000:01:00,pcie=1"}), "192.0.2.1/24")
	db.Snapshots = []pvesim.Snapshot{{Name: "pre_upgrade", Taken: n.ago(40)}}
	o := n.backedUp(db, container(102, "cache"), container(103, "scratch"))
	spec := &o.Proxmox
	spec.Nodes = []pvesim.Node{{Name: "pve1", CPUModel: "AMD EPYC 7443P", Sockets: 2, CPUs: 96, Devices: []pvesim.Device{testGPU}}, {Name: "pve2", Version: "9.0.11"}}
	spec.BackupJobs[0]["exclude"], spec.Backups[0].Fail = "103", map[int]string{102: "no space left"}
	spec.HARules = []pvesim.HARule{{Name: "keep-db", Guests: []int{101}, Nodes: "pve1"}}
	spec.Replications = []pvesim.Replication{{VMID: 101, Target: "pve2"}}
	spec.Usage = []pvesim.Usage{{Storage: "shared", Size: 2 << 40, Percent: 93}}
	return o
}

func TestEachDailyQuestionIsOneFilter(t *testing.T) {
	scene.Core(t)
	n := newNights(time.UTC)
	s := fieldStory(t, withEveryFact(n))
	s.Sync()
	for _, w := range s.Wire.Writes(model.NetBox) {
		if w.Method != http.MethodPost && (strings.Contains(w.Body, `"pvebox_backup"`) || strings.Contains(w.Body, `"pvebox_storages"`)) {
			t.Errorf("a new row got its facts in a second write: %s", w)
		}
	}
	expectListed(s, scene.VMs, "cf_pvebox_backup=none", "scratch")
	expectListed(s, scene.VMs, "cf_pvebox_backup=failed&cf_pvebox_backup=overdue", "cache")
	expectListed(s, scene.VMs, "cf_pvebox_ha=true", "db")
	// NetBox takes a date that was emptied for the earliest of all.
	const before = "cf_pvebox_oldest_snapshot__gt=2000-01-01&cf_pvebox_oldest_snapshot__lt="
	expectListed(s, scene.VMs, before+dayOf(n.ago(30)), "db")
	expectListed(s, scene.VMs, before+dayOf(n.ago(50)))
	expectListed(s, scene.Clusters, "cf_pvebox_storages=90%25", "lab")
	expectListed(s, scene.Devices, "cf_pvebox_version__n=9.1.1", "pve2")
	expectListed(s, scene.VMs, "cf_pvebox_passthrough=nvidia", "db")

	s.VM("db").Expect("pvebox_ha_state", "started, rule keep-db", "pvebox_replication", "pve2: ok", "platform.name", "Debian 12",
		"pvebox_passthrough", "hostpci0: NVIDIA Corporation GA102GL [A10] (0000:01:00)", "pvebox_snapshots", "~| pre_upgrade | "+dayOf(n.ago(40)))
	s.NetBox.One(scene.Devices, "name=pve1").Expect("pvebox_cpu", "2 × AMD EPYC 7443P", "pvebox_threads", "96", "pvebox_memory", "262144",
		"platform.name", "Proxmox VE 9", "pvebox_storages", "~| shared | shared | nfs | images, import, iso, rootdir, vztmpl | 2 TiB | 90% |")
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_version", "9.0.11", "pvebox_storages", "~| local-lvm | pve2 |")
}

func TestASkippedGroupOfFactsIsNeitherReadNorWritten(t *testing.T) {
	for word, c := range map[string]struct{ routes, fields string }{
		"backups":     {"/cluster/backup /content /tasks", "pvebox_backup pvebox_backup_jobs pvebox_last_backup"},
		"ha":          {"/cluster/ha/", "pvebox_ha pvebox_ha_state"},
		"snapshots":   {"/snapshot", "pvebox_snapshots pvebox_oldest_snapshot"},
		"replication": {"/replication", "pvebox_replication"},
		"hardware":    {"/hardware/ /pve1/status", "pvebox_passthrough pvebox_cpu pvebox_threads pvebox_memory pvebox_version"},
		"storages":    {"", "pvebox_storages"},
		"platform":    {"get-osinfo", "platform"},
	} {
		t.Run(word, func(t *testing.T) {
			o := withEveryFact(newNights(time.UTC))
			o.Config, o.StandIn = "skip: ["+word+"]", true
			s := fieldStory(t, o)
			for _, skipped := range []bool{true, false} {
				s.Sync()
				for route := range strings.FieldsSeq(c.routes) {
					expect(s, route+" is left alone", sent(s, route) == 0, skipped)
				}
				for field := range strings.FieldsSeq(c.fields) {
					expect(s, field+" is empty", s.VM("db").Get(field)+s.NetBox.One(scene.Devices, "name=pve1").Get(field) == "", skipped)
				}
				s.Configure("")
			}
		})
	}
}

func TestHAStateIsTheSettledOne(t *testing.T) {
	for major, rule := range map[int]string{8: "group prod", 9: "rule prod"} {
		t.Run(fmt.Sprint("Proxmox ", major), func(t *testing.T) {
			o := hosting(vm(101, "web"), container(102, "cache"))
			o.Proxmox.Major, o.Proxmox.HARules = major, []pvesim.HARule{{Name: "prod", Guests: []int{101}, Nodes: "pve1"}}
			s := fieldStory(t, o)
			s.Sync()
			s.VM("web").Expect("pvebox_ha_state", "started, "+rule)
			for _, passing := range []string{"migrate", "fence", "freeze"} {
				s.Must(s.PVE.SetHAState(101, passing))
				s.Quiet()
			}
			s.Must(s.PVE.SetHAState(101, "error"))
			s.Must(s.PVE.SetHARule(pvesim.HARule{Name: "old", Guests: []int{102}, Nodes: "pve1", Group: true}))
			s.Sync()
			s.VM("web").Expect("pvebox_ha_state", "error, "+rule)
			s.VM("cache").Expect("pvebox_ha_state", "started, group old")
			s.Must(s.PVE.SetHA(102, false))
			s.Sync()
			s.VM("cache").Expect("pvebox_ha_state", "")
		})
	}
}

func TestSnapshotsAreListedWhenTheDigestMoves(t *testing.T) {
	var guests []pvesim.Guest
	for i := range 12 {
		guests = append(guests, stopped(vm(101+i, fmt.Sprint("vm", i))))
	}
	s := story(t, "", guests...)
	listings := func(want int) {
		t.Helper()
		expect(s, "lists of snapshots", sent(s, "/snapshot"), want)
	}
	s.Sync()
	listings(12)
	s.Quiet()
	listings(0)

	// After this the config names no parent, and yet there is a snapshot.
	s.Must(s.PVE.AddSnapshot(101, pvesim.Snapshot{Name: "first"}))
	s.Must(s.PVE.AddSnapshot(101, pvesim.Snapshot{Name: "second", Note: "a | b\n[c](//example.net) <img src=x> **d**", Taken: time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)}))
	s.Must(s.PVE.DoGuest(101, http.MethodPost, "/snapshot/first/rollback", nil))
	s.Must(s.PVE.RemoveSnapshot(101, "first"))
	expectOptions(s, 101, "parent", "")
	s.Sync()
	listings(1)
	s.VM("vm0").Expect("pvebox_oldest_snapshot", "2024-02-29", "pvebox_snapshots",
		"| Name | Taken | Note |\n|---|---|---|\n| second | 2024-02-29 | a &#124; b &#91;c&#93;(//example.net) &#60;img src=x&#62; &#42;&#42;d&#42;&#42; |")
	s.Quiet()
	listings(0)

	// An option that no row shows is worth no write, until many guests would be listed in every run.
	s.Must(s.PVE.Set(102, options{"tablet": "0"}))
	s.Quiet()
	listings(1)
	for _, g := range guests {
		s.Must(s.PVE.Set(g.VMID, options{"acpi": "0"}))
	}
	s.Sync()
	s.Quiet()
	listings(8)

	s.NetBox.Patch(s.VM("vm0"), `{"custom_fields": {"pvebox_oldest_snapshot": null}}`)
	s.Sync()
	s.VM("vm0").Expect("pvebox_oldest_snapshot", "2024-02-29")
	s.Must(s.PVE.RemoveSnapshot(101, "second"))
	s.Sync()
	s.VM("vm0").Expect("pvebox_oldest_snapshot", "", "pvebox_snapshots", "")
}

func TestASnapshotThatComesAndGoesInMidPassLeavesNoTrace(t *testing.T) {
	o := hosting(stopped(vm(101, "web")))
	o.Resident = true
	s := fieldStory(t, o)
	s.Wire.Intercept(func(e scene.Exchange) {
		if strings.HasSuffix(e.Path, "/snapshot") {
			_ = s.PVE.AddSnapshot(101, pvesim.Snapshot{Name: "brief"}) // Its removal tells if this failed.
		}
		e.Pass()
	})
	s.Sync()
	s.Wire.Intercept(nil)
	s.Must(s.PVE.RemoveSnapshot(101, "brief"))
	s.Sync()
	s.VM("web").Expect("pvebox_snapshots", "")
}

func TestReplicationShowsHealthAndNotItsErrors(t *testing.T) {
	o := hosting(vm(101, "db"))
	o.Proxmox.Replications = []pvesim.Replication{{VMID: 101, Target: "pve2", NeverRan: true}}
	s := fieldStory(t, o)
	s.Sync()
	s.VM("db").Expect("pvebox_replication", "pve2: not synced yet")
	s.Must(s.PVE.Replicate(101, "no space left"))
	expect(s, "failing, in the report", s.Sync().Facts.Replication[0].Failing, true)
	s.Must(s.PVE.Replicate(101, "no route to host"))
	s.Quiet()
	s.Must(s.PVE.Replicate(101, ""))
	s.Must(s.PVE.Migrate(101, "pve2"))
	s.Sync()
	s.VM("db").Expect("pvebox_replication", "pve1: ok")
	s.PVE.RemoveReplications(101)
	s.Sync()
	s.VM("db").Expect("pvebox_replication", "")
}

func TestPassthroughKeepsANameThatItCannotLookUp(t *testing.T) {
	o := hosting(vm(101, "ml", options{"hostpci0": "mapping=gpu", "usb0": "host=1050:0407", "usb1": "spice"}), container(102, "media", options{"dev0": "/dev/dri/renderD128,gid=104"}))
	o.Proxmox.Nodes = []pvesim.Node{{Name: "pve1", Devices: []pvesim.Device{testGPU, {USB: true, Path: "1-2", ID: "1050:0407", Vendor: "Yubico", Name: "YubiKey"}}}}
	o.Proxmox.Mappings = []pvesim.Mapping{{ID: "gpu", Paths: map[string]string{"pve1": "0000:01:00"}}}
	s := fieldStory(t, o)
	least := pvesim.Grant{Privileges: strings.Fields("Sys.Audit VM.Audit Pool.Audit SDN.Audit VM.GuestAgent.Audit Datastore.Audit")}
	s.WithGrants(least)
	expect(s, "what is unread", fmt.Sprint(s.Sync().Unread), "[]")
	s.VM("ml").Expect("pvebox_passthrough", "hostpci0: mapping gpu; usb0: 1050:0407")
	s.VM("media").Expect("pvebox_passthrough", "dev0: /dev/dri/renderD128")

	s.WithGrants(pvesim.Grant{Role: "Administrator"})
	s.Sync()
	s.VM("ml").Expect("pvebox_passthrough", "hostpci0: NVIDIA Corporation GA102GL [A10] (mapping gpu); usb0: Yubico YubiKey (1050:0407)")
	s.WithGrants(least)
	s.Quiet()
}

func TestThePlatformNeverFlapsAndAPersonsStays(t *testing.T) {
	s := story(t, "", stopped(reporting(vm(101, "web"), "192.0.2.1/24")), reporting(vm(102, "chosen"), "192.0.2.2/24"))
	s.Sync()
	s.VM("web").Expect("platform.name", "Linux")
	s.NetBox.Patch(s.VM("chosen"), `{"platform": %s}`, s.NetBox.Named("dcim/platforms", "Appliance"))
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Sync()
	s.VM("web").Expect("platform.name", "Debian 12")

	s.Must(s.PVE.SetAgent(101, pvesim.Agent{Silent: true}))
	s.Quiet()
	s.Must(s.PVE.Power(101, pvesim.PowerOff))
	s.Sync()
	s.VM("web").Expect("platform.name", "Debian 12")

	for vmid := 101; vmid <= 102; vmid++ {
		ubuntu := agent(vmid, fmt.Sprintf("192.0.2.%d/24", vmid-100))
		ubuntu.OS = pvesim.Linux("ubuntu", "Ubuntu", "24.04", "Ubuntu 24.04.2 LTS")
		s.Must(s.PVE.SetAgent(vmid, ubuntu))
	}
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Sync()
	s.VM("web").Expect("platform.name", "Ubuntu 24.04")
	s.VM("chosen").Expect("platform.name", "Appliance")

	s.Must(s.PVE.Power(101, pvesim.PowerOff))
	s.Must(s.PVE.Set(101, options{"ostype": "win11"}))
	s.Sync()
	s.VM("web").Expect("platform.name", "Windows 11")
}

func TestAnUpgradeMovesNoManagedRowIntoAnotherContext(t *testing.T) {
	s := story(t, "", reporting(vm(101, "managed"), "192.0.2.1/24"), reporting(vm(102, "mirrored"), "192.0.2.2/24"))
	context := s.NetBox.Post("extras/config-contexts", `{"name": "debian", "platforms": [%s], "data": {"proxmox": {"protection": true}}}`,
		s.NetBox.Post("dcim/platforms", `{"name": "Debian 12", "slug": "debian-12"}`))
	s.AsReleased(func() { s.Manage("managed") })
	for range 2 {
		s.Sync()
		expectPushes(s)
	}
	s.VM("managed").Expect("platform.name", "Linux", "pvebox_backup", "none")
	s.VM("mirrored").Expect("platform.name", "Debian 12")

	s.NetBox.Delete(context)
	s.Sync()
	s.VM("managed").Expect("platform.name", "Debian 12")
}

func TestNodesShowTheirOwnVersionAndAStorageMayWaver(t *testing.T) {
	o := hosting()
	o.Proxmox.Nodes = []pvesim.Node{{Name: "pve1"}, {Name: "pve2", Version: "8.4.1"}, {Name: "pve3", Version: "7.4.1"}}
	s := fieldStory(t, o)
	// NetBox would refuse the device this platform.
	s.NetBox.Post("dcim/platforms", `{"name": "Proxmox VE 7", "slug": "pve7", "manufacturer": %s}`, s.NetBox.Named("dcim/manufacturers", "Proxmox"))
	fill := func(percent float64) {
		s.Must(s.PVE.SetUsage(pvesim.Usage{Storage: "local-lvm", Node: "pve2", Size: 1 << 40, Percent: percent}))
	}
	pve2 := func() scene.Row { return s.NetBox.One(scene.Devices, "name=pve2") }
	fill(81)
	expectHealthy(s, s.Sync())
	pve2().Expect("platform.name", "Proxmox VE 8", "pvebox_storages", "~| 1 TiB | 80% |")
	for _, percent := range []float64{79, 82, 76, 89} {
		fill(percent)
		s.Quiet()
	}
	s.Must(s.PVE.UpgradeNode("pve3", "9.1.1"))
	s.Sync()
	s.Must(s.PVE.SetNodeOnline("pve2", false))
	s.Quiet()
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_version", "8.4.1")

	s.Must(s.PVE.SetNodeOnline("pve2", true))
	s.Must(s.PVE.UpgradeNode("pve2", "9.0.11"))
	fill(72)
	s.Sync()
	pve2().Expect("platform.name", "Proxmox VE 9", "pvebox_version", "9.0.11", "pvebox_storages", "~| 1 TiB | 70% |")
}

func TestTheFirstReleasesTokensLeaveFactsEmptyAndDoctorSaysWhy(t *testing.T) {
	s := fieldStory(t, withEveryFact(newNights(time.UTC)))
	s.AsReleased(func() { s.Sync() })
	_, withhold := leastNetBox(s, false)
	s.WithGrants(pvesim.Grant{Privileges: strings.Fields("Pool.Audit SDN.Audit Sys.Audit VM.Audit VM.GuestAgent.Audit")})
	s.Configure(allow())
	for _, right := range []string{"extras.add_customfield", "extras.add_customfieldchoiceset"} {
		withhold(right)
		expect(s, "the exit code without "+right, command(s, "sync", "--once").Code, 0)
		expectText(s, "the doctor's report", examine(s).text(), right)
		s.VM("db").Expect("pvebox_backup", "", "platform.name", "Debian 12")
	}
	withhold()
	expect(s, "the exit code", command(s, "sync", "--once").Code, 0)
	s.VM("db").Expect("pvebox_backup", "scheduled", "pvebox_ha_state", "~started")
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_storages", "", "pvebox_version", "9.0.11")
	d := examine(s)
	expect(s, "the doctor is content", d.OK, true)
	expectText(s, "the doctor's report", d.text(), "warning storages these facts are left empty [Datastore.Audit]")
}
