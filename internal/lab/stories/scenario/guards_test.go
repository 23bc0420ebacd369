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

// numbered is n running VMs with no disk, from g0 with VMID 101, on pve1 and pve2 in turn.
func numbered(n int, more ...options) (guests []pvesim.Guest, names []string) {
	for i := range n {
		g := vm(101+i, fmt.Sprint("g", i), append([]options{{"scsi0": "", "agent": ""}}, more...)...)
		g.Node = fmt.Sprint("pve", 1+i%2)
		guests, names = append(guests, g), append(names, g.Config["name"])
	}
	return guests, names
}

var noNIC = options{"net0": ""}

// expectHeld checks how many changes with an action a guard holds, and returns the request that accepts them.
func expectHeld(s *scene.Scene, r *model.Report, action model.Action, n int) engine.Request {
	s.T.Helper()
	if r.Guard == nil {
		s.T.Fatalf("no guard holds anything; the changes are %v", r.Changes)
	}
	held := slices.DeleteFunc(slices.Clone(r.Guard.Changes), func(c model.Change) bool { return c.Action != action })
	expect(s, "the number held to "+string(action), len(held), n)
	return engine.Request{Accept: []string{r.Guard.Hash}}
}

func TestDestroysCountBeforeTheShutdowns(t *testing.T) {
	guests, names := numbered(11, noNIC)
	s := story(t, destroyNow, guests...)
	s.Manage(names...)
	condemn(s, names[0])
	expectText(s, "the plan", fmt.Sprint(s.Plan().Changes), "proxmox stop", "proxmox destroy")
	condemn(s, names[1:10]...)
	accept := expectHeld(s, s.Plan(), model.ActionDestroy, 10)
	expectHeld(s, s.Sync(), model.ActionDestroy, 10)
	expectPushes(s)
	s.SyncWith(accept)
	expect(s, "the guests left", len(s.PVE.Guests()), 1)
}

func TestAHoldOutlastsAPlanThatShrinks(t *testing.T) {
	scene.Core(t)
	guests, names := numbered(7, noNIC)
	s := story(t, destroyNow, guests...)
	s.Manage(names...)
	condemn(s, names[:6]...)
	// A pass for one guest puts the whole hold on record.
	accept := expectHeld(s, s.SyncWith(engine.Request{Only: []model.Key{"qemu/107"}}), model.ActionDestroy, 6)

	s.Must(s.PVE.SetNodeOnline("pve2", false))
	expectHeld(s, s.Sync(), model.ActionDestroy, 3)
	expectPushes(s)
	s.SyncWith(accept)
	expectPushes(s)
	s.Must(s.PVE.SetNodeOnline("pve2", true))

	// Half are withdrawn, and one is accepted. What is left would pass every limit.
	for _, name := range []string{"g0", "g2", "g4"} {
		s.NetBox.Patch(s.VM(name), `{"status": "active"}`)
	}
	accept = expectHeld(s, s.Sync(), model.ActionDestroy, 3)
	accept.Only = []model.Key{"qemu/102"}
	s.SyncWith(accept)
	expectHeld(s, s.Sync(), model.ActionDestroy, 2)
	expect(s, "the guests left", len(s.PVE.Guests()), 6)

	// A hold ends with its cause: the same wish is a new one later.
	for _, name := range []string{"g3", "g5"} {
		s.NetBox.Patch(s.VM(name), `{"status": "active"}`)
	}
	s.Sync()
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_state.guards.held", "")
	condemn(s, "g3")
	s.Sync()
	expectGuests(s, map[int]string{104: "gone"})
}

func TestHeldOrphansStayHeldWhenSomeReturn(t *testing.T) {
	guests, _ := numbered(3, noNIC)
	s := story(t, "", guests...)
	s.Sync()
	for _, g := range guests {
		s.Must(s.PVE.Destroy(g.VMID))
	}
	expectHeld(s, s.Sync(), model.ActionOrphan, 3)
	_, err := s.PVE.AddGuest(guests[0])
	s.Must(err)
	s.SyncWith(expectHeld(s, s.Sync(), model.ActionOrphan, 2))
	s.NetBox.ExpectCount(scene.VMs, "tag="+model.TagOrphan, 2)
}

func TestDestroysAreCountedOverAnHour(t *testing.T) {
	guests, names := numbered(6, noNIC)
	s := story(t, destroyNow, guests...)
	s.Manage(names...)
	for _, name := range names[:3] {
		condemn(s, name)
		s.Sync()
		s.NetBox.Delete(s.VM(name))
	}
	condemn(s, "g3")
	expectHeld(s, s.Sync(), model.ActionDestroy, 1)
	expect(s, "the guests left", len(s.PVE.Guests()), 3)

	s.Advance(time.Hour)
	condemn(s, "g4")
	expectHeld(s, s.Sync(), model.ActionDestroy, 1)
	expectGuests(s, map[int]string{104: "running", 105: "gone"})
}

func TestAnAcceptanceLastsThroughLongTasksAndIsThenSpent(t *testing.T) {
	guests, names := numbered(5, noNIC)
	s := fieldStory(t, scene.Options{Resident: true, Config: destroyNow + "\nguards: {max_changed: 3}", Proxmox: pvesim.Spec{Guests: guests}})
	s.Manage(names...)
	s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"cpulimit": 2}}}`)
	s.SyncWith(expectHeld(s, s.Sync(), model.ActionUpdate, 5))
	for _, g := range guests {
		s.Must(s.PVE.Unset(g.VMID, "cpulimit"))
	}
	s.SyncWith(expectHeld(s, s.Sync(), model.ActionUpdate, 5))

	condemn(s, names[:4]...)
	release := s.PVE.HoldTasks("qmshutdown")
	s.Once(expectHeld(s, s.Sync(), model.ActionDestroy, 4))
	release()
	s.Sync()
	expect(s, "the guests left", len(s.PVE.Guests()), 1)
}

func TestPushesAreAShareOfTheManagedGuests(t *testing.T) {
	managed, names := numbered(12)
	others, _ := numbered(48, noNIC)
	s := story(t, "", append(managed, others[12:]...)...)
	s.Manage(names...)
	s.Must(s.PVE.Lock(101, "backup"))
	s.Must(s.PVE.Lock(102, "backup"))
	s.NetBox.Post("extras/config-contexts", `{"name": "all", "data": {"proxmox": {"networks": {"net0": null}}}}`)
	report := s.Sync()
	expectHeld(s, report, model.ActionUpdate, 12)
	expectText(s, "the reason", fmt.Sprint(report.Guard.Reasons), "12 of 12 managed guests")
	expectPushes(s)
}

func TestAClustersResourcesPassTheGuards(t *testing.T) {
	s := story(t, allow("access"))
	s.Sync()
	declare := func(more string) {
		users := make([]string, 21)
		for i := range users {
			users[i] = fmt.Sprintf(`{"userid": "u%d@pve"%s}`, i, more)
		}
		s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged), `{"custom_fields": {"pvebox_resources": {"users": [%s]}}}`, strings.Join(users, ","))
	}
	for _, step := range []struct {
		more   string
		action model.Action
	}{{"", model.ActionCreate}, {`, "enable": false`, model.ActionUpdate}, {`, "purged": true`, model.ActionDelete}} {
		declare(step.more)
		accept := expectHeld(s, s.Sync(), step.action, 21)
		expectPushes(s)
		s.NetBox.One(scene.Clusters, "").Expect("pvebox_sync", "blocked", "pvebox_message", "~guard")
		s.SyncWith(accept)
		expect(s, "the pushes", len(s.Wire.Writes(model.Proxmox)), 21)
	}
}

// Nodes are rewired one at a time, so no pass has more than one to push.
func TestNodesThatWaitTheirTurnCountForTheGuards(t *testing.T) {
	s := fieldStory(t, scene.Options{Resident: true, Config: allow("node-network") + "\nguards: {max_changed: 1}"})
	s.Sync()
	for _, device := range s.NetBox.List(scene.Devices, "") {
		s.NetBox.Tag(device, model.TagManaged)
	}
	s.Sync()
	for _, port := range s.NetBox.List(scene.DevicePorts, "name=vmbr1") {
		s.NetBox.Patch(port, `{"mtu": 1400}`)
	}
	accept := expectHeld(s, s.Sync(), model.ActionUpdate, 2)
	expectPushes(s)
	s.Once(accept)
	s.Sync()
	expect(s, "the MTUs", s.PVE.Node("pve1").Network["vmbr1"]["mtu"]+" "+s.PVE.Node("pve2").Network["vmbr1"]["mtu"], "1400 1400")
}

// No such route answers with a task today, but one that does must be heard out.
func TestTheTaskOfAClustersRequestIsRead(t *testing.T) {
	s := story(t, allow("power", "access"), stopped(vm(101, "web")))
	s.Manage("web")
	s.PVE.FailNextTask("qmstart", "the pool file is damaged")
	s.NetBox.Patch(s.VM("web"), `{"status": "active"}`)
	s.Sync()
	failed := s.PVE.Tasks()[0].UPID
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.IsWrite() && strings.HasSuffix(e.Path, "/pools") {
			e.ServeUnheard()
			_, _ = fmt.Fprintf(e.Writer, `{"data": %q}`, failed)
			return
		}
		e.Pass()
	})
	s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged), `{"custom_fields": {"pvebox_resources": {"pools": [{"poolid": "shop"}]}}}`)
	s.Sync()
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_sync", "failed", "pvebox_message", "~the pool file is damaged")
	s.Quiet()
	s.Resolve("cluster/lab", model.Proxmox)
	s.NetBox.One(scene.Clusters, "").Expect("pvebox_sync", "synced")
}

func TestNothingButAWithdrawalEndsAHold(t *testing.T) {
	for name, detour := range map[string]func(*scene.Scene){
		"one guest is adopted": func(s *scene.Scene) {
			s.SyncWith(engine.Request{OnDrift: model.Adopt, Only: []model.Key{"qemu/101"}})
		},
		"pushing is turned off": func(s *scene.Scene) {
			s.Configure(allow())
			s.Sync()
			s.Configure(destroyNow)
		},
		"the guests are protected": func(s *scene.Scene) {
			for _, flag := range []string{"1", "0"} {
				for vmid := 102; vmid < 105; vmid++ {
					s.Must(s.PVE.Set(vmid, options{"protection": flag}))
				}
				s.Sync()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			guests, names := numbered(5, noNIC)
			s := story(t, destroyNow, guests...)
			s.Manage(names...)
			for _, g := range guests {
				s.Must(s.PVE.Power(g.VMID, pvesim.PowerOff))
			}
			s.Sync()
			condemn(s, names[:4]...)
			expectHeld(s, s.Sync(), model.ActionDestroy, 4)
			s.NetBox.Patch(s.VM("g0"), `{"status": "offline"}`)
			detour(s)
			expectHeld(s, s.Sync(), model.ActionDestroy, 3)
			expect(s, "the guests left", len(s.PVE.Guests()), 5)
		})
	}
}

func TestWhatOnlyWaitsCountsForTheGuards(t *testing.T) {
	guests, names := numbered(5, noNIC)
	s := story(t, destroyNow+"\nguards: {max_changed: 4}", guests...)
	s.Manage(names...)
	s.Must(s.PVE.Lock(101, "backup"))
	condemn(s, names[:4]...)
	expectHeld(s, s.Sync(), model.ActionDestroy, 4)
	s.VM("g0").Expect("pvebox_message", "~locked")

	s.Must(s.PVE.Lock(101, ""))
	for i, name := range names {
		s.NetBox.Patch(s.NetBox.Tag(s.VM(name), "-"+model.TagDestroy), "%s", []string{`{"status": "offline"}`, `{"status": "active", "comments": "New"}`}[i%2])
	}
	expectHeld(s, s.SyncWith(engine.Request{OnDrift: model.Adopt}), model.ActionStop, 3)
	expectPushes(s)
	s.Sync()
}

// A guest that waits for its pool counts only once that is there, a round later.
func TestALaterRoundCountsWithTheFirst(t *testing.T) {
	s := story(t, allow("create", "access")+"\nguards: {max_created: 1}", template("shared"))
	s.Sync()
	s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged)
	s.Sync()
	s.NetBox.Patch(s.NetBox.One(scene.Clusters, ""), `{"custom_fields": {"pvebox_resources": {"pools": [{"poolid": "shop"}]}}}`)
	s.Stage("first", `{"source": {"clone": "debian-12"}}`)
	s.Stage("second", `{"source": {"clone": "debian-12"}}`, `"custom_fields": {"pvebox_pool": "shop"}`)
	expectHeld(s, s.Sync(), model.ActionCreate, 1)
	expect(s, "the guests", len(s.PVE.Guests()), 2)
}
