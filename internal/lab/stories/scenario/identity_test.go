package scenario

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestTwinsAndNamelessGuestsEachHaveARow(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web"), stopped(vm(205, "web", options{"scsi0": "local-lvm:vm-205-disk-0,size=8G"})), vm(105, "")))
	expectHealthy(s, s.Sync())
	first := s.VM("web").Expect("pvebox_vmid", "101", "status", "active", "disk", "32768")
	second := s.VM("web (205)").Expect("status", "offline", "disk", "8192")
	s.Interface("web (205)", "net0").Expect("primary_mac_address.mac_address", mac(105))
	nameless := s.VM("VM 105")
	s.Manage("VM 105", "web (205)")

	_, err := s.PVE.AddGuest(vm(100, "web"))
	s.Must(err)
	s.Must(s.PVE.Set(105, options{"name": "cache"}))
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.VM("web (100)").Expect("pvebox_vmid", "100")
	first.Again().Expect("name", "web")
	second.Again().Expect("name", "web (205)")
	nameless.Again().Expect("name", "cache")
}

func eastAndWest(east, west []pvesim.Guest, entries ...string) scene.Options {
	return scene.Options{
		Proxmox: pvesim.Spec{Cluster: "east", Guests: east, Nodes: []pvesim.Node{{Name: "pve1"}}},
		Others:  []pvesim.Spec{{Cluster: "west", Guests: west, Nodes: []pvesim.Node{{Name: "pve1", Address: "10.254.0.1/24"}}}},
		Cluster: entries,
	}
}

func TestClustersKeepToTheirOwnRowsAndVRFs(t *testing.T) {
	other := options{"smbios1": "uuid=00000000-0000-4000-8000-00000000beef", "net0": "virtio=" + mac(77) + ",bridge=vmbr0", "scsi0": "local-lvm:vm-100-disk-0,size=8G", "ipconfig0": "ip=192.0.2.8/24"}
	s := fieldStory(t, eastAndWest([]pvesim.Guest{reporting(vm(100, "monitor"), "192.0.2.8/24", "10.20.0.8/16")}, []pvesim.Guest{stopped(vm(100, "monitor", other))},
		"name: east, site: fra1, vrf: red, rules: [{match: {network: 10.20.0.0/16}, set: {vrf: storage}}]", "name: west, site: ams1, vrf: blue"))
	for _, name := range []string{"red", "blue", "storage"} {
		s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24", "vrf": %s}`, s.NetBox.Post("ipam/vrfs", `{"name": %q}`, name))
	}
	vmware := curate(s, "vsphere", "VMware ESXi")
	foreign := vmware.vm("monitor", "")
	vmware.port(foreign, "vNIC 1 (VM Network)", mac(0))
	foreign = foreign.Again()

	// Each cluster has a process of its own, and they take turns.
	both, entries := s.Clusters, []string{"name: east, site: fra1, vrf: red, rules: [{match: {network: 10.20.0.0/16}, set: {vrf: storage}}]", "name: west, site: ams1, vrf: blue"}
	for turn := range 4 {
		s.Clusters = both[turn%2 : turn%2+1]
		s.Configure("prune_after: 1s", entries[turn%2])
		if expectHealthy(s, s.Sync()); turn > 1 {
			s.ExpectNoWrites(model.NetBox)
		}
	}
	in := func(cluster string) scene.Row {
		return s.NetBox.One(scene.VMs, "cluster_id="+s.NetBox.One(scene.Clusters, "name="+cluster).String())
	}
	in("east").Expect("name", "monitor", "site.name", "fra1", "status", "active", "disk", "32768", "tags", "pvebox", "primary_ip4.address", "192.0.2.8/24")
	in("west").Expect("name", "monitor", "site.name", "ams1", "status", "offline", "disk", "8192", "tags", "pvebox", "primary_ip4.address", "192.0.2.8/24")
	expect(s, "the VRFs", fmt.Sprint(scene.Column(s.NetBox.List(scene.Addresses, "address=192.0.2.8"), "vrf.name")), "[red blue]")
	s.Address("10.20.0.8").Expect("vrf.name", "storage")
	foreign.Again().Expect("last_updated", foreign.Get("last_updated"))
}

func TestAGuestThatMovesToAnotherClusterTakesItsRow(t *testing.T) {
	moved := func(vmid int, g pvesim.Guest) pvesim.Guest {
		g.VMID, g.Config["scsi0"] = vmid, fmt.Sprintf("local-lvm:vm-%d-disk-0,size=32G", vmid)
		return g
	}
	app := func() pvesim.Guest {
		return reporting(vm(101, "app", options{"net0": "virtio=" + mac(1) + ",bridge=vmbr1,tag=30"}), "192.0.2.9/24")
	}
	s := fieldStory(t, eastAndWest([]pvesim.Guest{app(), vm(102, "copied")}, []pvesim.Guest{vm(110, "local")}, "name: east, site: fra1", "name: west, site: ams1"))
	s.Sync()
	row := s.NetBox.Patch(s.VM("app"), `{"tenant": %s}`, s.NetBox.Named("tenancy/tenants", "Shop"))
	curator{Scene: s}.document(row)
	port := s.Interface("app", "net0")

	s.Must(s.PVE.Power(101, pvesim.PowerOff))
	s.Must(s.PVE.Destroy(101))
	for _, g := range []pvesim.Guest{moved(340, app()), moved(341, vm(102, "copied"))} {
		_, err := s.Clusters[1].AddGuest(g)
		s.Must(err)
	}
	s.Sync()
	s.Sync()
	s.VM("app").Expect("id", row.String(), "cluster.name", "west", "site.name", "ams1", "pvebox_vmid", "340", "tenant.name", "Shop",
		"status", "active", "tags", "pvebox", "pvebox_sync", "mirrored", "primary_ip4.address", "192.0.2.9/24")
	port.Again().Expect("untagged_vlan.vid", "30")
	expectText(s, "the journal", fmt.Sprint(s.Journal("app")), "Ask before a restart")
	s.NetBox.ExpectCount("tenancy/contact-assignments", "", 1)
	s.NetBox.ExpectCount(scene.VMs, "name=copied", 2)
}

func TestWhatPeopleSetOutlastsEveryKindOfPass(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web", options{"tags": "prod;canary"}), vm(110, "appliance", options{"agent": ""})))
	s.Sync()
	c := curator{Scene: s}
	spare := c.device("spare", "Proxmox", "")
	node := s.NetBox.Tag(s.NetBox.Patch(s.NetBox.One(scene.Devices, "name=pve1"), `{"device_type": %s, "role": %s}`, spare.Get("device_type.id"), spare.Get("role.id")), "leased")
	web := s.NetBox.Patch(s.NetBox.Tag(s.VM("web"), "backup-gold"), `{"role": %s}`, s.NetBox.Named("dcim/device-roles", "Database"))
	typed := c.primary(s.VM("appliance"), s.Interface("appliance", "net0"), "192.0.2.10/24")
	s.Sync()

	s.Must(s.PVE.Set(101, options{"tags": "prod", "memory": "4096"}))
	s.SyncWith(engine.Request{Only: []model.Key{"qemu/101"}})
	if sent := fmt.Sprint(s.Wire.Writes(model.NetBox)); strings.Contains(sent, `"role"`) {
		t.Errorf("a request names the role: %s", sent)
	}
	s.Must(s.PVE.Set(110, options{"agent": "1"}))
	s.Must(s.PVE.Power(110, pvesim.Reboot))
	s.Must(s.PVE.SetAgent(110, agent(110, "192.0.2.11/24")))
	s.Sync()
	web.Again().Expect("tags", "backup-gold prod pvebox", "role.name", "Database", "memory", "4096")
	s.NetBox.ExpectCount(scene.Tags, "slug=canary", 1)
	node.Again().Expect("device_type.model", "R650", "role.name", "Server", "tags", "leased pvebox")
	s.VM("appliance").Expect("primary_ip4.id", typed.String())
	expect(s, "the addresses", addressesOn(s, s.Interface("appliance", "net0")), "192.0.2.10/24 192.0.2.11/24")
}

func TestAnUnclearMatchWaitsForAPerson(t *testing.T) {
	s := fieldStory(t, hosting(vm(101, "web"), vm(102, "db"), vm(103, "db"), vm(104, "clear")))
	c := curate(s, "lab", "Proxmox")
	a, b, db := c.vm("web.a.example", ""), c.vm("web.b.example", ""), c.vm("db", "")
	first, second := c.device("pve1", "fra1", ""), c.device("pve1", "ams1", "")
	expectText(s, "the holds", reasonsOf(s.Sync()), fmt.Sprintf(`"web.a.example" (id %s) or "web.b.example" (id %s)`, a, b),
		"could be this guest's or another's", fmt.Sprintf("pve1 in fra1 (id %s) or pve1 in ams1 (id %s)", first, second))
	s.NetBox.ExpectCount(scene.VMs, "", 4)
	s.NetBox.ExpectCount(scene.VMs, "tag=pvebox", 1)
	s.Quiet()

	s.NetBox.Patch(b, `{"custom_fields": {"pvebox_vmid": 101}}`)
	s.NetBox.Patch(db, `{"custom_fields": {"pvebox_vmid": 103}}`)
	s.NetBox.Patch(second, `{"cluster": %s}`, c.cluster)
	expectHealthy(s, s.Sync())
	a.Again().Expect("tags", "")
	b.Again().Expect("name", "web.b.example", "memory", "2048", "device.id", second.String())
	db.Again().Expect("name", "db", "pvebox_vmid", "103")
	s.VM("db (102)").Expect("pvebox_vmid", "102")
}

func TestATakeoverThatRelabelsManyRowsIsHeld(t *testing.T) {
	o := hosting(stopped(vm(101, "a")), stopped(vm(102, "b")), reporting(vm(103, "c"), "192.0.2.3/24"))
	o.Config = "guards: {max_adoption_edits: 1}"
	s := fieldStory(t, o)
	c := curate(s, "lab", "Proxmox")
	c.port(c.vm("old-name", ""), "eth0", mac(1))
	c.vm("b", "")
	c.vm("c", "")
	c.device("pve1", "fra1", "")
	held := s.Sync().Guard
	if held == nil {
		t.Fatal("nothing was held")
	}
	s.VM("old-name").Expect("status", "active", "tags", "")
	s.NetBox.ExpectCount(scene.VMs, "", 3)
	totals := s.Once(engine.Request{DryRun: true, Accept: []string{held.Hash}}).Adoption
	expect(s, "the totals", totals, model.Adoption{Rows: 2, Names: 1, Statuses: 2})
	s.SyncWith(engine.Request{Accept: []string{held.Hash}})
	s.VM("a").Expect("status", "offline")
}

func TestHandMadePartsKeepTheirRowsAndSpoilNoUpdate(t *testing.T) {
	s := fieldStory(t, hosting(reporting(vm(101, "web", options{"scsi0": "local-lvm:vm-101-disk-0,size=50G", "ipconfig0": "ip=192.0.2.52/24,gw=192.0.2.1"}), "192.0.2.52/24")))
	c := curate(s, "lab", "Proxmox")
	web := c.vm("web", `, "memory": 1024`)
	system, share, port := c.disk(web, "system", 50000), c.disk(web, "iSCSI share", 5000), c.port(web, "ens18", "")
	address := c.primary(web, port, "192.0.2.52/24")
	expectHealthy(s, s.Sync())
	web.Again().Expect("memory", "2048", "disk", "56200", "primary_ip4.id", address.String())
	system.Again().Expect("name", "system", "size", "51200")
	share.Again().Expect("last_updated", share.Get("last_updated"))
	s.NetBox.One(scene.Interfaces, "").Expect("id", port.String(), "name", "ens18", "primary_mac_address.mac_address", mac(1))

	s.Must(s.PVE.Unset(101, "scsi0", "net0", "ipconfig0"))
	s.Sync()
	system.Again().Expect("name", "system")
	address.Again().Expect("assigned_object_id", port.String())
}
