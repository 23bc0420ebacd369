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

const allowActions = "push: {allow: [configure, power, create, snapshot, rollback, backup]}"

// ask sets an action on a row, as its form does.
func ask(s *scene.Scene, vm, action, name string) {
	s.T.Helper()
	s.NetBox.Patch(s.VM(vm), `{"custom_fields": {"pvebox_action": %q, "pvebox_action_name": %q}}`, action, name)
}

// expectOutcome checks that a row's action is cleared, and what the journal says of the last.
func expectOutcome(s *scene.Scene, vm string, parts ...string) {
	s.T.Helper()
	s.VM(vm).Expect("pvebox_action", "", "pvebox_action_name", "")
	outcomes := slices.DeleteFunc(s.Journal(vm), func(entry string) bool { return !strings.HasPrefix(entry, "The action") })
	if len(outcomes) == 0 {
		s.T.Fatalf("the journal of %s tells of no action: %q", vm, s.Journal(vm))
	}
	expectText(s, "the outcome", outcomes[len(outcomes)-1], parts...)
}

func TestActionsRunOnceEach(t *testing.T) {
	s := story(t, allowActions, vm(101, "web"), container(102, "cache"))
	s.Manage("web", "cache")
	for _, name := range []string{"web", "cache"} {
		for _, c := range []struct{ action, name, push, outcome string }{
			{"snapshot", "before", "snapshot", "`snapshot before`"},
			{"restart", "", "reboot", "`restart`"},
			{"restart", "", "reboot", "`restart`"},
			{"backup", "", "vzdump", "`backup`"},
			{"delete-snapshot", "before", "before", "`delete-snapshot before`"},
			{"snapshot", "", "snapshot", "`snapshot netbox-20"},
		} {
			ask(s, name, c.action, c.name)
			s.Sync()
			expectPushes(s, c.push)
			expectOutcome(s, name, c.outcome, "asked for, is done")
		}
		s.VM(name).Expect("pvebox_sync", "synced", "pvebox_message", "", "status", "active", "pvebox_snapshots", "~netbox")
	}
}

func TestARollbackIsMirroredAndNotReverted(t *testing.T) {
	s := story(t, allowActions, vm(101, "web"))
	s.Manage("web")
	ask(s, "web", "snapshot", "good")
	s.Sync()
	s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), "risky"), `{"memory": 8192}`)
	s.NetBox.Patch(s.Interface("web", "net0"), `{"mtu": 1400}`)
	s.Intend(s.VM("web"), `{"protection": true}`)
	s.Sync()
	ask(s, "web", "restart", "")
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "synced")

	// The task outlasts a pass, as it does on a real node.
	release := s.PVE.HoldTasks("qmrollback")
	ask(s, "web", "rollback", "good")
	s.Once(engine.Request{})
	expectPushes(s, "rollback")
	s.VM("web").Expect("pvebox_action", "", "pvebox_sync", "waiting")
	release()
	s.Sync()
	expectPushes(s)
	expectOutcome(s, "web", "`rollback good`", "is done")
	s.VM("web").Expect("memory", "2048", "status", "active", "tags", "pvebox pvebox-managed", "pvebox_sync", "synced")
	s.Interface("web", "net0").Expect("mtu", "")
	s.Quiet()

	// What changes in Proxmox from here on is drift again.
	s.Must(s.PVE.Set(101, options{"name": "other"}))
	s.Sync()
	expectOptions(s, 101, "name", "web", "memory", "2048")
}

func TestAnActionThatCannotRunSaysWhy(t *testing.T) {
	s := story(t, allow("configure", "power", "snapshot", "rollback"), stopped(vm(101, "web")), vm(102, "mirrored"))
	s.Must(s.PVE.AddSnapshot(101, pvesim.Snapshot{Name: "there"}))
	s.Manage("web")
	for _, c := range []struct{ action, name, why string }{
		{"rollback", "", "it needs a snapshot"},
		{"rollback", "gone", "has no snapshot gone"},
		{"delete-snapshot", "../../101", "a snapshot's name has"},
		{"snapshot", "there", "already"},
		{"restart", "", "only a running guest"},
		{"use-proxmox", "memroy", "no such field"},
	} {
		ask(s, "web", c.action, c.name)
		s.Sync()
		expectPushes(s)
		expectOutcome(s, "web", "was not run", c.why)
		s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~"+c.why)
	}

	ask(s, "mirrored", "restart", "")
	ask(s, "web", "backup", "")
	s.Sync()
	expectPushes(s)
	expectOutcome(s, "mirrored", "was not run", "only mirrored")
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~"backup"`, "pvebox_action", "backup")

	// Neither a later edit nor the missing word makes the wish a new one.
	s.NetBox.Patch(s.VM("web"), `{"description": "edited since"}`)
	s.Advance(61 * time.Minute)
	s.Configure(allowActions)
	s.Sync()
	expectPushes(s)
	expectOutcome(s, "web", "was not run", "over an hour ago")
	s.VM("web").Expect("pvebox_sync", "synced")
}

func TestAFailedActionIsNotTriedAgain(t *testing.T) {
	s := story(t, allowActions, vm(101, "web"))
	s.Manage("web")
	s.PVE.FailNextTask("qmsnapshot", "snapshot feature is not available")
	ask(s, "web", "snapshot", "first")
	s.Sync()
	expectPushes(s, "snapshot")
	expectOutcome(s, "web", "failed", "snapshot feature is not available")
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~choose it again")
	s.Quiet()
	s.Advance(2 * time.Hour)
	s.Sync()
	expectPushes(s)
	s.VM("web").Expect("pvebox_sync", "synced")
}

func TestAClonedRowsActionIsNotRun(t *testing.T) {
	s := story(t, allowActions, template("local-lvm"))
	s.Sync()
	s.Stage("copy", `{"source": {"clone": "debian-12"}}`, `"custom_fields": {"pvebox_action": "snapshot", "pvebox_action_name": "copied"}`)
	s.Sync()
	expectOutcome(s, "copy", "was not run", "cloned or imported")
	s.VM("copy").Expect("status", "active", "pvebox_sync", "synced", "pvebox_snapshots", "")
}

func TestARestoredNetBoxRunsNoOldAction(t *testing.T) {
	s := story(t, allowActions, vm(101, "web"))
	s.Must(s.PVE.AddSnapshot(101, pvesim.Snapshot{Name: "good"}))
	s.Must(s.PVE.Set(101, options{"name": "renamed"}))
	s.Manage("renamed")
	name := "renamed"
	for _, c := range [][3]string{{"restart", "", "reboot"}, {"backup", "", "vzdump"}, {"rollback", "good", "rollback"}} {
		ask(s, name, c[0], c[1])
		restore := s.DumpNetBox()
		s.Sync()
		expectPushes(s, c[2])
		restore()
		s.Sync()
		expectPushes(s)
		name = s.PVE.Guest(101).Config["name"]
		expectOutcome(s, name, "was not run", "NetBox may have been restored")
	}
	expect(s, "the name", name, "web")

	ask(s, "web", "rollback", "good")
	s.Sync()
	expectPushes(s, "rollback")
}

const actionsReportDrift = "push: {on_drift: report}"

// dispute gives a guest's memory and comments other values on each side.
func dispute(s *scene.Scene, vmid int, name string) {
	s.T.Helper()
	s.Must(s.PVE.Set(vmid, options{"memory": "4096", "description": "From Proxmox"}))
	s.NetBox.Patch(s.VM(name), `{"memory": 8192, "comments": "From NetBox"}`)
	s.Sync()
	s.VM(name).Expect("pvebox_sync", "conflict", "pvebox_message", "~choose the Action use-netbox or use-proxmox")
}

func TestAConflictIsSettledFromNetBox(t *testing.T) {
	s := story(t, actionsReportDrift, stopped(vm(101, "web")))
	s.Manage("web")
	dispute(s, 101, "web")
	ask(s, "web", "use-netbox", "memory")
	s.Sync()
	expectOutcome(s, "web", "is done", "still to be settled")
	expectOptions(s, 101, "memory", "8192", "description", "~From Proxmox")

	ask(s, "web", "use-proxmox", "")
	s.Sync()
	expectPushes(s)
	s.VM("web").Expect("comments", "From Proxmox", "memory", "8192", "pvebox_sync", "synced")

	// The choice is spent.
	s.Must(s.PVE.Set(101, options{"memory": "512"}))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "drifted", "memory", "8192")
}

func TestAnOldChoiceOfNetBoxOverwritesNothing(t *testing.T) {
	s := story(t, actionsReportDrift, stopped(vm(101, "web")), container(102, "cache"))
	s.Manage("web", "cache")
	dispute(s, 101, "web")
	dispute(s, 102, "cache")
	ask(s, "web", "use-netbox", "")
	ask(s, "cache", "use-netbox", "")
	restore := s.DumpNetBox()
	s.Sync()
	expectPushes(s, "config", "config")
	s.Must(s.PVE.Set(101, options{"memory": "4096", "description": "From Proxmox"}))
	s.Must(s.PVE.Set(102, options{"memory": "512"}))
	restore()
	s.Sync()
	expectPushes(s)
	expectOutcome(s, "web", "was not run", "may have been restored")
	expectOutcome(s, "cache", "was not run", "has changed in Proxmox")
}

func TestAChoiceOfSideStopsNothing(t *testing.T) {
	s := story(t, destroyNow, stopped(vm(101, "web")), vm(102, "db"))
	s.Manage("web", "db")
	s.Intend(s.VM("web"), `{"on_drift": {"power": "report"}}`)
	s.Must(s.PVE.Power(101, pvesim.PowerOn))
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "drifted", "status", "offline")
	ask(s, "web", "use-netbox", "")
	condemn(s, "db")
	ask(s, "db", "use-proxmox", "")
	s.Sync()
	s.Sync()
	expectGuests(s, map[int]string{101: "running", 102: "running"})
	s.VM("db").Expect("status", "active", "tags", "pvebox pvebox-managed")
}

func TestRetryEndsThePauseAfterAFailure(t *testing.T) {
	s := story(t, allowActions, template("local-lvm"))
	s.Sync()
	s.Stage("web", `{"source": {"clone": "debian-12"}}`)
	for range 2 {
		s.PVE.FailNextTask("qmclone", "no space left")
		s.Sync()
	}
	s.Quiet()
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~choose the Action retry")
	ask(s, "web", "retry", "")
	s.Sync()
	expectOutcome(s, "web", "is done", "tried again")
	s.VM("web").Expect("pvebox_sync", "synced", "status", "active")
}

func TestTheGuardsCountActions(t *testing.T) {
	s := story(t, allowActions+"\nguards: {max_changed: 1}", vm(101, "web1"), vm(102, "web2"), vm(103, "web3"))
	s.Manage("web1", "web2", "web3")
	for i := range 3 {
		ask(s, fmt.Sprint("web", i+1), "restart", "")
	}
	held := s.Sync().Guard
	if expectPushes(s); held == nil {
		t.Fatal("no guard held three restarts")
	}
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	expectPushes(s, "reboot", "reboot", "reboot")
	expectOutcome(s, "web3", "is done")
}

func TestTheFastPathRunsActions(t *testing.T) {
	s := fieldStory(t, scene.Options{Config: allowActions, Resident: true, Proxmox: pvesim.Spec{Guests: []pvesim.Guest{vm(101, "web"), vm(102, "db")}}})
	s.Manage("web")
	s.Sync()
	ask(s, "web", "restart", "")
	s.SyncWith(engine.Request{Woken: true})
	expectPushes(s, "reboot")
	expectOutcome(s, "web", "is done")
	requests := s.Wire.Requests()
	at := func(part string) int {
		return slices.IndexFunc(requests, func(r scene.Request) bool { return r.Side == model.Proxmox && strings.Contains(r.Path, part) })
	}
	if at("/reboot") > at("/102/config") {
		t.Errorf("the restart waited for another guest to be read: %v", requests)
	}
}

func TestADestroyWaitsForItsFinalBackup(t *testing.T) {
	const config = "push: {allow: [configure, power, destroy%s], destroy_after: 0s, final_backup: local}"
	s := story(t, fmt.Sprintf(config, ""), vm(101, "web"))
	s.Manage("web")
	// This one is from before the guest stopped.
	s.Must(s.PVE.SetBackupJob(options{"vmid": "101", "storage": "local", "schedule": "02:00"}))
	s.Must(s.PVE.RunBackup(pvesim.BackupRun{}))
	condemn(s, "web")
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~"backup"`)

	s.Configure(fmt.Sprintf(config, ", backup"))
	s.PVE.FailNextTask("vzdump", "job errors")
	s.Sync()
	expectPushes(s, "vzdump")
	s.VM("web").Expect("pvebox_sync", "failed", "pvebox_message", "~job errors")

	release := s.PVE.HoldTasks("vzdump")
	s.Once(engine.Request{})
	s.Once(engine.Request{})
	expectPushes(s)
	expectGuests(s, map[int]string{101: "stopped"})

	// A backup that is gone again counts for nothing.
	release()
	s.PVE.Tasks()
	s.PVE.RemoveBackups(101)
	s.Sync()
	expectPushes(s, "vzdump", "101")
	expectGuests(s, map[int]string{101: "gone"})
}

func TestATenantsActionsNeedItsOwnWords(t *testing.T) {
	s := story(t, allowActions+"\ntenants: {team-a: {allow: [snapshot, backup], storages: [local-lvm]}}", vm(101, "web"), vm(102, "other"))
	s.Must(s.PVE.SetBackupJob(options{"vmid": "101", "storage": "local", "schedule": "02:00"}))
	s.Sync()
	s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, s.NetBox.Named("tenancy/tenants", "team-a"))
	s.Manage("web")
	for action, push := range map[string]string{"snapshot": "snapshot", "backup": "vzdump"} {
		ask(s, "web", action, "mine")
		s.Sync()
		expectPushes(s, push)
	}
	for _, action := range []string{"rollback", "restart"} {
		ask(s, "web", action, "mine")
		s.Sync()
		expectPushes(s)
		s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", "~the tenant team-a may not")
	}

	// The next guest on its VMID is not the tenant's for the asking.
	s.Must(s.PVE.Set(101, options{"smbios1": "uuid=00000000-0000-4000-8000-000000000999"}))
	ask(s, "web", "use-proxmox", "")
	s.Sync()
	ask(s, "web", "snapshot", "theirs")
	s.Sync()
	expectPushes(s)
	expectOutcome(s, "web", "was not run")
}
