package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// A story lets a wait pass by shortening it, as the built program has the real clock.
const (
	destroyLater = "push: {allow: [configure, power, create, reboot, destroy], destroy_after: 24h}"
	destroyNow   = "push: {allow: [configure, power, create, reboot, destroy], destroy_after: 0s}"
)

// condemn asks for guests to be destroyed.
func condemn(s *scene.Scene, names ...string) {
	s.T.Helper()
	for _, name := range names {
		s.NetBox.Patch(s.NetBox.Tag(s.VM(name), model.TagDestroy), `{"status": "decommissioning"}`)
	}
}

// expectGuests checks pairs of a VMID and its power, or "gone".
func expectGuests(s *scene.Scene, want map[int]string) {
	s.T.Helper()
	for vmid, power := range want {
		got := s.PVE.Guest(vmid).Status
		if !s.PVE.Guest(vmid).Exists {
			got = "gone"
		}
		expect(s, fmt.Sprint("guest ", vmid), got, power)
	}
}

func backUp(s *scene.Scene, vmid int) pvesim.Backup {
	s.T.Helper()
	backup, err := s.PVE.BackUp(vmid)
	s.Must(err)
	return backup
}

func TestARestoredGuestIsNotDestroyedAgain(t *testing.T) {
	scene.Core(t)
	s := story(t, destroyLater, vm(101, "web"), container(102, "cache"), vm(103, "stays"))
	s.Manage("web", "cache")
	early := backUp(s, 101)
	condemn(s, "web", "cache")
	s.Sync()
	marked := backUp(s, 102)
	s.Configure(destroyNow)
	s.Sync()
	expectGuests(s, map[int]string{101: "gone", 102: "gone"})
	s.VM("web").Expect("tags", "pvebox pvebox-managed pvebox-orphan") // The tag was for the guest that is gone.

	s.Must(s.PVE.Restore(early, "pve1"))
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Must(s.PVE.Restore(marked, "pve2"))
	s.Sync()
	s.Quiet()
	expectGuests(s, map[int]string{101: "running", 102: "stopped"})
	expectOptions(s, 102, "tags", "")
	for _, name := range []string{"web", "cache"} {
		s.VM(name).Expect("pvebox_sync", "drifted", "pvebox_message", "~is back", "tags", "pvebox pvebox-managed")
	}

	s.NetBox.Tag(s.VM("web"), model.TagDestroy)
	s.NetBox.Patch(s.VM("cache"), `{"status": "active"}`)
	s.Sync()
	expectGuests(s, map[int]string{101: "gone", 102: "running"})
	s.VM("cache").Expect("pvebox_sync", "synced")
}

func TestANewGuestOnTheVMIDOfADestroyedOneIsKept(t *testing.T) {
	for _, side := range []model.Side{model.Proxmox, model.NetBox} {
		t.Run(string(side), func(t *testing.T) {
			s := story(t, destroyNow, vm(101, "web"), vm(102, "stays"))
			s.Manage("web")
			condemn(s, "web")
			s.Sync()
			_, err := s.PVE.AddGuest(vm(101, "web", options{"smbios1": "uuid=11111111-0000-4000-8000-000000000101"}))
			s.Must(err)
			s.Sync()
			s.VM("web").Expect("pvebox_sync", "conflict")
			s.Resolve("qemu/101", side)
			s.Sync()
			expectGuests(s, map[int]string{101: "running"})
			if side == model.Proxmox {
				s.VM("web").Expect("status", "active", "pvebox_sync", "synced")
			}
		})
	}
}

func TestAGuestThatIsReplacedBeforeAnyPassInheritsNoWish(t *testing.T) {
	s := story(t, destroyNow, vm(101, "web"), vm(102, "stays"))
	s.Manage("web")
	condemn(s, "web")
	s.Must(s.PVE.Destroy(101))
	_, err := s.PVE.AddGuest(vm(101, "web", options{"smbios1": "uuid=11111111-0000-4000-8000-000000000101"}))
	s.Must(err)
	s.Resolve("qemu/101", model.NetBox)
	expectGuests(s, map[int]string{101: "running"})
	s.VM("web").Expect("pvebox_message", "~another guest has taken this VMID")
}

func TestARestoredNetBoxUndoesNoReprieve(t *testing.T) {
	scene.Core(t)
	for name, first := range map[string]engine.Request{"adopt": {OnDrift: model.Adopt}, "an ordinary pass": {}} {
		t.Run(name, func(t *testing.T) {
			names := []string{"kept", "revived", "released", "rowless", "doomed"}
			s := story(t, destroyLater, vm(101, "kept"), vm(102, "revived"), container(103, "released"), vm(104, "rowless"), vm(105, "doomed"))
			s.Manage(names...)
			condemn(s, names...)
			s.Sync()
			restore := s.DumpNetBox()
			s.NetBox.Tag(s.VM("kept"), "-"+model.TagDestroy)
			s.NetBox.Patch(s.VM("revived"), `{"status": "active"}`)
			s.NetBox.Tag(s.VM("released"), "-"+model.TagManaged)
			s.NetBox.Delete(s.VM("rowless"))
			s.Sync()

			restore()
			s.Configure(destroyNow)
			if s.SyncWith(first); first.OnDrift != "" {
				expectPushes(s)
			}
			s.Sync()
			expectGuests(s, map[int]string{101: "stopped", 102: "running", 103: "stopped", 104: "stopped", 105: "gone"})
			s.VM("kept").Expect("pvebox_sync", "drifted", "pvebox_message", "~lost its mark")
		})
	}
}

func TestWhatHappensToAGuestInItsWaitEndsTheWait(t *testing.T) {
	for name, happens := range map[string]func(*scene.Scene){
		"its mark is removed": func(s *scene.Scene) { s.Must(s.PVE.Set(101, options{"tags": "prod"})) },
		"it is started":       func(s *scene.Scene) { s.Must(s.PVE.Power(101, pvesim.PowerOn)) },
		"it runs between two passes": func(s *scene.Scene) {
			s.Must(s.PVE.Power(101, pvesim.PowerOn))
			s.Must(s.PVE.Power(101, pvesim.PowerOff))
		},
		"it is restored with its mark": func(s *scene.Scene) { s.Must(s.PVE.Restore(backUp(s, 101), "pve1")) },
		"it is restored, and then moved": func(s *scene.Scene) {
			s.Must(s.PVE.Restore(backUp(s, 101), "pve1"))
			s.Must(s.PVE.Migrate(101, "pve2"))
		},
		"it is destroyed, and both sides are restored": func(s *scene.Scene) {
			backup, restore := backUp(s, 101), s.DumpNetBox()
			s.Configure(destroyNow)
			s.Sync()
			restore()
			s.Must(s.PVE.Restore(backup, "pve2"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := story(t, destroyLater, vm(101, "web", options{"tags": "prod"}), vm(102, "stays"))
			s.Manage("web")
			condemn(s, "web")
			s.Sync()
			happens(s)
			before := s.PVE.Guest(101).Status
			s.Configure(destroyNow)
			s.Sync()
			expectGuests(s, map[int]string{101: before})
			expectOptions(s, 101, "tags", "prod")
			s.VM("web").Expect("pvebox_sync", "drifted", "pvebox_message", "~add the tag pvebox-destroy again", "tags", "prod pvebox pvebox-managed")
		})
	}
}

func TestANightlyBackupDoesNotEndTheWait(t *testing.T) {
	s := story(t, destroyLater, vm(101, "web"), vm(102, "stays"))
	s.Manage("web")
	condemn(s, "web")
	s.Sync()
	s.Must(s.PVE.Lock(101, "backup"))
	s.Quiet()
	s.Must(s.PVE.Lock(101, ""))
	s.Configure(destroyNow)
	s.Sync()
	expectPushes(s, "101")
}

func TestAForgedWaitDestroysNothing(t *testing.T) {
	const past = `"doomed": "2020-01-01T00:00:00Z", `
	for name, forged := range map[string]string{
		"an old one": past, "a marked one": past + `"retirement": {"mark": "seen"}, `,
		"one that is being marked": past + `"retirement": {"mark": "sent"}, `, "one that could not be marked": past + `"retirement": {"mark": "denied"}, `,
	} {
		t.Run(name, func(t *testing.T) {
			s := story(t, destroyLater, stopped(vm(101, "web")), vm(102, "stays"))
			s.Manage("web")
			condemn(s, "web")
			s.NetBox.Patch(s.VM("web"), `{"custom_fields": {"pvebox_state": {%s%s}}`, forged, s.VM("web").Get("pvebox_state")[1:])
			s.Sync()
			expectGuests(s, map[int]string{101: "stopped"})
		})
	}
}

func TestAGuestIsShutDownOnceForItsDecommissioning(t *testing.T) {
	s := story(t, destroyLater+"\nskip: [status]", vm(101, "web"))
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"status": "decommissioning"}`)
	s.Sync()
	expectPushes(s, "shutdown")
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Sync()
	expectPushes(s)
	s.VM("web").Expect("pvebox_sync", "drifted", "pvebox_message", "~started again")
	s.Must(s.PVE.Power(101, pvesim.PowerOff))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced", "status", "decommissioning")
}

func TestTakingProxmoxsSideStopsAndRemovesNothing(t *testing.T) {
	s := fieldStory(t, scene.Options{
		Config:  "push: {allow: [configure, power, reboot, destroy, access], destroy_after: 0s}",
		Proxmox: pvesim.Spec{Pools: []pvesim.Pool{{ID: "old"}}, Guests: []pvesim.Guest{vm(101, "off"), vm(102, "grown"), vm(103, "doomed"), vm(104, "chosen")}},
	})
	s.Manage("off", "grown", "doomed", "chosen")
	s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged), `{"custom_fields": {"pvebox_resources": {"pools": [{"poolid": "old"}]}}}`)
	s.Sync()
	s.NetBox.Patch(s.NetBox.One(scene.Clusters, ""), `{"custom_fields": {"pvebox_resources": {"pools": [{"poolid": "old", "purged": true}]}}}`)
	s.NetBox.Patch(s.VM("off"), `{"status": "offline"}`)
	s.NetBox.Patch(s.VM("grown"), `{"vcpus": 4}`)
	condemn(s, "doomed", "chosen")

	s.Resolve("qemu/104", model.Proxmox)
	expectPushes(s)
	s.VM("chosen").Expect("status", "active", "tags", "pvebox pvebox-managed", "pvebox_sync", "synced")
	s.SyncWith(engine.Request{OnDrift: model.Adopt})
	expectPushes(s, "config")
	s.VM("off").Expect("pvebox_sync", "waiting", "pvebox_message", "~left to an ordinary pass")

	s.Sync()
	expectGuests(s, map[int]string{101: "stopped", 102: "running", 103: "running", 104: "running"})
	expect(s, "the restarts", s.PVE.Guest(102).Restarts, 1)
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_sync", "synced")
}

// The command follows a long task up with more passes, which resolve nothing.
func TestThePassesAfterAResolveStopNothingEither(t *testing.T) {
	s := story(t, destroyNow, vm(101, "web"))
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"vcpus": 4, "memory": 4096}`)
	s.PVE.SetTaskDuration("qmconfig", 2500*time.Millisecond)
	expect(s, "the exit code", s.Run("resolve", "web", "--use", "proxmox", "--field", "memory").Code, 0)
	expectPushes(s, "config")
	s.VM("web").Expect("memory", "2048", "pvebox_message", "~the restart is left to an ordinary pass")
	s.Sync()
	expectPushes(s, "reboot")
}

func TestADestroyWithoutTheRightToMarkWaitsForAPerson(t *testing.T) {
	const config = "push: {allow: [power, destroy], destroy_after: 1s}"
	s := story(t, config, vm(101, "web"), vm(102, "stays"))
	s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Privileges: []string{"VM.PowerMgmt", "VM.Allocate"}})
	s.Manage("web")
	condemn(s, "web")
	s.Sync()
	expectPushes(s, "shutdown")
	time.Sleep(time.Second)
	held := s.Sync().Guard
	expectPushes(s)
	s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~VM.Config.Options")
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	expectGuests(s, map[int]string{101: "gone"})
}

func TestADestroyNamesTheBackupJobThatGoesWithIt(t *testing.T) {
	s := story(t, destroyNow, stopped(vm(101, "web")), vm(102, "stays"))
	for id, vmids := range map[string]string{"only-web": "101", "both": "101,102"} {
		_, err := s.PVE.Do("POST", "/cluster/backup", options{"id": id, "vmid": vmids, "schedule": "21:00"})
		s.Must(err)
	}
	s.Manage("web")
	condemn(s, "web")
	const warning = "with its disks; the backup job only-web names no other guest, and is deleted with it"
	expectText(s, "the plan", fmt.Sprint(s.Plan().Changes), warning+"}")
	s.Sync()
	expectText(s, "the journal", strings.Join(s.Journal("web"), "\n"), warning)
	jobs, err := s.PVE.Do("GET", "/cluster/backup", nil)
	s.Must(err)
	expect(s, "the jobs left", strings.Count(string(jobs), `"id"`), 1)
}

func TestOverwrittenNotesAreInTheJournalWhole(t *testing.T) {
	s := story(t, "", vm(101, "web", options{"description": "Shop"}))
	s.Manage("web")
	runbook := "# Runbook\n\n```sh\n  make *deploy*\n```\n" + strings.Repeat("- Check the queue, <b>then</b> the disk.\n", 125)
	// The two differ only past what a plan shows.
	for _, notes := range []string{runbook + "End one.", runbook + "End two."} {
		s.Must(s.PVE.Set(101, options{"description": notes}))
		s.Sync()
		expectOptions(s, 101, "description", "Shop")
		expectText(s, "the journal", strings.Join(s.Journal("web"), "\n"), "\n````\n"+notes+"\n````\n")
	}
}

func TestResolveReprievesAGuestThatCannotBeMerged(t *testing.T) {
	for name, obstruct := range map[string]func(*scene.Scene, bool){
		"its node is offline": func(s *scene.Scene, on bool) { s.Must(s.PVE.SetNodeOnline("pve2", !on)) },
		"its context has a fault": func(s *scene.Scene, on bool) {
			s.Intend(s.VM("web"), map[bool]string{true: `{"nonsense": 1}`, false: `{}`}[on])
		},
	} {
		t.Run(name, func(t *testing.T) {
			web := vm(101, "web")
			web.Node = "pve2"
			s := story(t, destroyLater, web, vm(102, "stays"))
			s.Manage("web")
			condemn(s, "web")
			s.Sync()
			obstruct(s, true)
			s.Resolve("qemu/101", model.Proxmox)
			obstruct(s, false)
			s.Configure(destroyNow)
			s.Sync()
			expectGuests(s, map[int]string{101: "stopped"})
		})
	}
}

func TestAGuestRestoredInAnotherClusterIsNotShutDown(t *testing.T) {
	s := fieldStory(t, scene.Options{
		Config:  destroyNow,
		Proxmox: pvesim.Spec{Cluster: "east", Guests: []pvesim.Guest{vm(101, "web"), vm(102, "stays")}},
		Others:  []pvesim.Spec{{Cluster: "west", Nodes: []pvesim.Node{{Name: "far", Address: "10.254.0.1/24"}}}},
	})
	s.Manage("web")
	backup, west := backUp(s, 101), s.Clusters[1]
	condemn(s, "web")
	s.Sync()
	s.Must(west.Restore(backup, "far"))
	s.Must(west.Power(101, pvesim.PowerOn))
	s.Sync()
	s.VM("web").Expect("cluster.name", "west", "pvebox_sync", "drifted")
	expect(s, "its power", west.Guest(101).Status, "running")
}

func TestABackupThatStopsAGuestSpendsNoShutdown(t *testing.T) {
	s := story(t, destroyNow, container(101, "web"), vm(102, "stays"))
	s.Manage("web")
	s.Must(s.PVE.Power(101, pvesim.PowerOff))
	s.Must(s.PVE.Lock(101, "backup"))
	condemn(s, "web")
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~pct unlock")
	s.Must(s.PVE.Lock(101, ""))
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Sync()
	expectGuests(s, map[int]string{101: "gone"})
}

func TestADestroyThatFailsOnceTheGuestIsGoneSaysSo(t *testing.T) {
	s := story(t, destroyNow, stopped(vm(101, "web")), vm(102, "stays"))
	s.Manage("web")
	condemn(s, "web")
	s.PVE.FailNextTask("qmdestroy", "storage 'local-lvm' is not online")
	release := s.PVE.HoldTasks("qmdestroy")
	s.Once(engine.Request{})
	s.Must(s.PVE.Destroy(101))
	release()
	s.Sync()
	s.Quiet()
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~is not online", "tags", "~pvebox-orphan")
	s.Resolve("qemu/101", model.Proxmox)
	s.VM("web").Expect("pvebox_sync", "synced", "pvebox_message", "~destroyed by pvebox")
}
