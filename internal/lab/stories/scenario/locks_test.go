package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// patchAll edits the rows of several guests in one request.
func patchAll(s *scene.Scene, fields func(name string) string) {
	s.T.Helper()
	var items []string
	for _, row := range s.NetBox.List(scene.VMs, "") {
		items = append(items, fmt.Sprintf(`{"id": %s, %s}`, row, fields(row.Get("name"))))
	}
	if status, reply := s.NetBox.Try("PATCH", scene.VMs+"/", "["+strings.Join(items, ",")+"]"); status != 200 {
		s.T.Fatalf("editing: %d %s", status, reply)
	}
}

func manageAll(s *scene.Scene) {
	s.T.Helper()
	s.Sync()
	tagAll(s, s.NetBox.List(scene.VMs, ""))
	s.Sync()
}

func TestALockHoldsOnlyWhatItForbids(t *testing.T) {
	type lock struct {
		guest       func(int, string, ...options) pvesim.Guest
		name, holds string
		says        string
	}
	var locks []lock
	for _, name := range strings.Fields("backup clone create migrate rollback snapshot snapshot-delete suspending") {
		locks = append(locks, lock{vm, name, "waiting", "qm unlock"})
	}
	for _, name := range strings.Fields("backup create destroyed disk fstrim migrate rollback snapshot snapshot-delete") {
		locks = append(locks, lock{container, name, "waiting", "pct unlock"})
	}
	locks = append(locks, lock{vm, "suspended", "blocked", "hibernated"}, lock{container, "mounted", "blocked", "pct unmount"})
	var guests []pvesim.Guest
	for i, l := range locks {
		guests = append(guests, stopped(l.guest(101+i, fmt.Sprintf("%s-%d", l.name, i))))
	}
	s := fieldStory(t, scene.Options{Config: "guards: {max_changed: 1000}", Proxmox: pvesim.Spec{Guests: guests, Pools: []pvesim.Pool{{ID: "shop"}}}})
	manageAll(s)
	for i, l := range locks {
		s.Must(s.PVE.Lock(101+i, l.name))
	}
	each := func(check func(lock, scene.Row, pvesim.GuestState)) {
		for i, row := range s.NetBox.List(scene.VMs, "") {
			check(locks[i], row.Expect("pvebox_vmid", fmt.Sprint(101+i)), s.PVE.Guest(101+i))
		}
	}

	patchAll(s, func(string) string { return `"comments": "new", "custom_fields": {"pvebox_pool": "shop"}` })
	s.Sync()
	each(func(l lock, row scene.Row, g pvesim.GuestState) {
		row.Expect("pvebox_sync", l.holds, "pvebox_message", "~"+l.says)
		// Under these locks the config is only half there, and is not read.
		unread := slices.Contains([]string{"clone", "create", "destroyed"}, l.name)
		expect(s, "whether the pool was set under "+l.name, g.Pool == "shop", !unread)
	})

	patchAll(s, func(string) string { return `"status": "active"` })
	s.Sync()
	each(func(l lock, row scene.Row, g pvesim.GuestState) {
		expect(s, "whether it runs under "+l.name, g.Status == "running", l.holds == "blocked")
		if l.name == "suspended" {
			row.Expect("pvebox_sync", "synced")
		} else {
			row.Expect("pvebox_sync", l.holds)
		}
		s.Must(s.PVE.Lock(g.VMID, ""))
	})

	expectHealthy(s, s.Sync())
	each(func(l lock, _ scene.Row, g pvesim.GuestState) {
		expect(s, "the guest after "+l.name, g.Status+" "+strings.TrimSpace(g.Config["description"])+" "+g.Pool, "running new shop")
	})
}

func TestAHibernatedVMSaysWhyItIsNotDestroyed(t *testing.T) {
	s := story(t, allowAll, stopped(vm(101, "web", options{"lock": "suspended"})))
	s.Manage("web")
	s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), model.TagDestroy), `{"status": "decommissioning"}`)
	s.Sync()
	s.Advance(25 * time.Hour)
	s.Sync()
	expect(s, "whether the guest exists", s.PVE.Guest(101).Exists, true)
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~hibernated")
}

func TestAStoppedVMIsStartedDuringItsBackup(t *testing.T) {
	s := story(t, "", stopped(vm(101, "web")))
	s.Manage("web")
	// A backup runs a stopped VM's process, and holds it before its first instruction.
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Must(s.PVE.SetRunState(101, "prelaunch"))
	s.Must(s.PVE.Lock(101, "backup"))
	s.Quiet()
	s.NetBox.Patch(s.VM("web"), `{"status": "active"}`)
	expectHealthy(s, s.Sync())
	expect(s, "the guest", s.PVE.Guest(101).Status, "running")
}

func TestABuildSaysThatItsTemplateIsLocked(t *testing.T) {
	s := story(t, "", stopped(container(901, "base", options{"template": "1", "rootfs": "local-lvm:base-901-disk-0,size=8G", "lock": "mounted"})))
	s.Sync()
	for _, name := range []string{"first", "second"} {
		s.Stage(name, `{"source": {"clone": "base"}}`)
	}
	s.Sync()
	expectPushes(s)
	s.VM("first").Expect("pvebox_sync", "blocked", "pvebox_message", "~pct unmount 901")

	// A container's clone locks its source, so the two take turns.
	s.Must(s.PVE.Lock(901, ""))
	release := s.PVE.HoldTasks("vzclone")
	expect(s, "the result", s.Once(engine.Request{}).Result(), model.ResultOK)
	release()
	s.Sync()
	built(s, "first", "active")
	built(s, "second", "active")
}

func TestEveryRunStateFollowsTheStatusOrSaysWhyNot(t *testing.T) {
	// For each of QEMU's states: what a row says when it is set to Offline, and when to Active.
	states := []struct{ name, offline, active string }{
		{"paused", "resume it first", ""},
		{"prelaunch", "resume it first", ""},
		{"suspended", "resume it first", ""},
		{"io-error", "force_stop", ""},
		{"watchdog", "force_stop", ""},
		{"postmigrate", "force_stop", ""},
		{"guest-panicked", "force_stop", "Resetting the Virtual Machine is required"},
		{"internal-error", "force_stop", "Resetting the Virtual Machine is required"},
	}
	var guests []pvesim.Guest
	for i, state := range states {
		for j, wish := range []string{"offline", "active"} {
			g := vm(101+2*i+j, wish+"-"+state.name)
			g.QMPStatus = state.name
			guests = append(guests, g)
		}
	}
	s := story(t, "guards: {max_changed: 1000}", guests...)
	manageAll(s)
	s.NetBox.ExpectCount(scene.VMs, "status=paused", len(guests))
	patchAll(s, func(name string) string { return fmt.Sprintf(`"status": %q`, strings.Split(name, "-")[0]) })
	s.Sync()
	for i, state := range states {
		s.VM("offline-"+state.name).Expect("pvebox_sync", "failed", "pvebox_message", "~"+state.offline)
		if row := s.VM("active-" + state.name); state.active != "" {
			row.Expect("pvebox_sync", "failed", "pvebox_message", "~"+state.active)
		} else {
			row.Expect("pvebox_sync", "synced")
			expect(s, "the guest that was "+state.name, s.PVE.Guest(102+2*i).Status, "running")
		}
	}

	patchAll(s, func(string) string {
		return `"status": "offline", "local_context_data": {"proxmox": {"force_stop": true}}`
	})
	expectHealthy(s, s.Sync())
	for _, g := range s.PVE.Guests() {
		expect(s, g.Config["name"], g.Status, "stopped")
	}
}

func TestAStatusThatCannotBePushedYetIsWaiting(t *testing.T) {
	s := story(t, "", vm(101, "web"))
	s.Manage("web")
	s.Must(s.PVE.SetRunState(101, "save-vm"))
	s.Quiet()
	s.NetBox.Patch(s.VM("web"), `{"status": "offline", "vcpus": 4}`)
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~save-vm", "pvebox_message", "~after a restart")

	s.Must(s.PVE.SetRunState(101, "running"))
	expectHealthy(s, s.Sync())
	expect(s, "the guest", s.PVE.Guest(101).Status, "stopped")
}

func TestAVMThatStartsFrozenIsPaused(t *testing.T) {
	s := story(t, "", stopped(vm(101, "web", options{"freeze": "1"})))
	s.Manage("web")
	for _, status := range []string{"paused", "active"} {
		s.NetBox.Patch(s.VM("web"), `{"status": "active"}`)
		s.Sync()
		s.VM("web").Expect("status", status, "pvebox_sync", "synced")
	}
}

func TestADecommissioningGuestSaysThatItsShutdownAwaitsABackup(t *testing.T) {
	s := story(t, "", vm(101, "web", options{"lock": "backup"}))
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"status": "decommissioning"}`)
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "waiting", "pvebox_message", "~backup")

	s.Must(s.PVE.Lock(101, ""))
	s.Sync()
	expect(s, "the guest", s.PVE.Guest(101).Status, "stopped")
}
