package promise

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// busy is a sync that pushes to one guest and mirrors into both.
var busy = story{
	name: "busy",
	options: with(func() pvesim.Spec {
		return pvesim.Spec{Guests: []pvesim.Guest{
			vm(101, "web", options{"onboot": "1"}),
			vm(102, "db", options{"net1": "virtio=" + mac(202) + ",bridge=vmbr1"}),
		}}
	}),
	before: func(s *scene.Scene) {
		s.Manage("web")
		s.NetBox.Patch(s.VM("web"), `{"comments": "first"}`)
		s.Must(s.PVE.Set(101, options{"tags": "prod"}))
		s.Must(s.PVE.Set(102, options{"tags": "prod", "description": "from Proxmox"}))
		s.Must(s.PVE.Unset(102, "net1"))
	},
	check: func(s *scene.Scene) { expect(s, "the description", s.PVE.Guest(101).Config["description"], "first") },
}

// edit is what a person does in mid-pass. It returns the check of what came of it.
type edit struct {
	name string
	do   func(*scene.Scene) (check func())
}

func inJournal(s *scene.Scene, vm, text string) bool {
	return slices.ContainsFunc(s.Journal(vm), func(entry string) bool { return strings.Contains(entry, text) })
}

var edits = []edit{
	{"in NetBox", func(s *scene.Scene) func() {
		s.NetBox.Patch(s.VM("web"), `{"comments": "second", "description": "Ask first"}`)
		s.NetBox.Patch(s.NetBox.Tag(s.VM("db"), "gold"), `{"comments": "Runbook"}`)
		ports := s.NetBox.List(scene.Interfaces, "name=net1")
		for _, port := range ports {
			s.NetBox.Patch(port, `{"description": "Backup LAN"}`)
		}
		return func() {
			s.VM("web").Expect("comments", "second", "description", "Ask first", "pvebox_sync", "synced")
			expect(s, "the description", s.PVE.Guest(101).Config["description"], "second")
			s.VM("db").Expect("comments", "Runbook", "tags", "gold prod pvebox")
		}
	}},
	{"in Proxmox", func(s *scene.Scene) func() {
		s.Must(s.PVE.Set(101, options{"description": "by hand", "cpuunits": "200"}))
		s.Must(s.PVE.Set(102, options{"memory": "4096"}))
		return func() {
			config := s.PVE.Guest(101).Config
			expect(s, "the description", config["description"], "first")
			expect(s, "whether the overwritten description is on record", inJournal(s, "web", "`by hand`"), true)
			expect(s, "an option that nobody owns", config["cpuunits"], "200")
			s.VM("db").Expect("memory", "4096")
		}
	}},
	{"a migration", func(s *scene.Scene) func() {
		rows := fmt.Sprint(s.NetBox.List(scene.VMs, ""))
		s.Must(s.PVE.Migrate(101, "pve2"))
		s.Must(s.PVE.Migrate(102, "pve2"))
		return func() {
			expect(s, "the rows", fmt.Sprint(s.NetBox.List(scene.VMs, "")), rows)
			s.VM("web").Expect("device.name", "pve2", "pvebox_sync", "synced")
			s.VM("db").Expect("device.name", "pve2", "tags", "prod pvebox", "status", "active")
			expect(s, "the node and description", s.PVE.Guest(101).Node+" "+s.PVE.Guest(101).Config["description"], "pve2 first")
			expect(s, "whether a row was ever orphaned", slices.ContainsFunc(s.Wire.Requests(), func(r scene.Request) bool {
				return strings.Contains(r.Body, `"gone":`)
			}), false)
		}
	}},
}

func TestAPersonActsBetweenAnyTwoRequests(t *testing.T) {
	t.Parallel()
	points, _ := dumpOf(t, busy)
	if scene.IsReal() {
		points = slices.DeleteFunc(points, func(p point) bool { return p.n > 1 || p.route != "PATCH.virtualization.virtual-machines" })
	}
	for n, e := range edits {
		t.Run(e.name, func(t *testing.T) {
			// Each write meets every edit. Outside a long run, the reads take turns.
			var chosen []point
			for i, p := range points {
				if (p.write || scene.IsLong() || i%len(edits) == n) && (n == 0 || !scene.IsReal()) {
					chosen = append(chosen, p)
				}
			}
			each(t, chosen, func(t *testing.T, at point) {
				s := busy.start(t)
				checks := make(chan func(), 1)
				if !before(s, at, func() { checks <- e.do(s) }) {
					t.Fatal("the sync did not come to this request")
				}
				attempt(s)
				(<-checks)()
			})
		})
	}
}

// NetBox's DELETE takes no condition, so only what lands before the last look is safe.
func TestAnAddressAssignedInMidPassSurvivesItsInterface(t *testing.T) {
	if scene.IsReal() {
		t.Skip("this story runs on the stand-in alone")
	}
	t.Parallel()
	points, _ := dumpOf(t, busy)
	deletion := slices.IndexFunc(points, func(p point) bool { return p.route == "DELETE.virtualization.interfaces" })
	each(t, slices.DeleteFunc(points[:deletion], func(p point) bool {
		return !strings.Contains(p.route, "interfaces") && !strings.Contains(p.route, "ipam")
	}),
		func(t *testing.T, at point) {
			s := busy.start(t)
			port := s.Interface("db", "net1")
			before(s, at, func() { s.Assign(port, "198.51.100.7/24") })
			s.Sync()
			s.Address("198.51.100.7")
		})
}

func TestRowsComeAndGoBetweenPages(t *testing.T) {
	t.Parallel()
	var guests []pvesim.Guest
	for i := range 9 {
		guests = append(guests, vm(101+i, fmt.Sprint("vm", i), options{"ipconfig0": fmt.Sprintf("ip=192.0.2.%d/24", i+1)}))
	}
	s := scene.Start(t, scene.Options{Proxmox: oneNode(), NetBox: nbsim.Options{MaxPageSize: 2}})
	s.Sync()
	// People's rows have the lowest ids, so that removing one moves all others up a page.
	cluster, theirs := s.NetBox.One(scene.Clusters, ""), make(chan scene.Row, 1000)
	var serial atomic.Int64
	enter := func() {
		row := s.NetBox.Post(scene.VMs, `{"name": "theirs%d", "cluster": %s}`, serial.Add(1), cluster)
		s.NetBox.Post(scene.Disks, `{"name": "disk", "size": 1, "virtual_machine": %s}`, row)
		s.Assign(s.NetBox.Post(scene.Interfaces, `{"name": "eth0", "virtual_machine": %s}`, row), fmt.Sprintf("10.1.0.%d/16", row.ID()))
		theirs <- row
	}
	for range 20 {
		enter()
	}
	for _, g := range guests {
		_, err := s.PVE.AddGuest(g)
		s.Must(err)
	}
	s.Sync()

	var turns atomic.Int64
	s.Wire.Intercept(func(e scene.Exchange) {
		if turn := strings.Contains(e.Path, "id__gt"); turn && turns.Add(1)%3 == 0 && turns.Load() < 60 {
			s.NetBox.Delete(<-theirs)
			enter()
		}
		e.Pass()
	})
	s.Quiet()
	expect(s, "whether rows changed between pages", turns.Load() > 30, true)
}

func TestALostRaceIsPlannedAgainWithoutIfMatch(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: oneNode(vm(101, "db")), NetBox: nbsim.Options{Version: "4.4"}})
	s.Sync()
	s.Must(s.PVE.Set(101, options{"tags": "prod", "description": "from Proxmox"}))
	before(s, point{route: "POST.extras.tags", n: 1}, func() { s.NetBox.Patch(s.NetBox.Tag(s.VM("db"), "gold"), `{"comments": "Runbook"}`) })
	s.VM("db").Expect("comments", "Runbook", "tags", "gold prod pvebox")
	s.ExpectNoWrites(model.Proxmox)
}
