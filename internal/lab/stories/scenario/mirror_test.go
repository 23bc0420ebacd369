package scenario

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/estate"
	"pvebox/internal/lab/nbsim"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func expectHealthy(s *scene.Scene, report *model.Report) {
	s.T.Helper()
	for _, hold := range report.Holds {
		if !hold.Status.Healthy() {
			s.T.Errorf("%s is %s: %s %s", hold.Key, hold.Status, hold.Field, hold.Reason)
		}
	}
}

func TestAnEstateIsMirroredByOnePass(t *testing.T) {
	t.Parallel()
	spec, err := estate.New(estate.Options{Guests: 200, Nodes: 3, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	s := scene.Start(t, scene.Options{Proxmox: spec, NetBox: nbsim.Options{Plugin: true}})
	planned := s.Plan()
	report := s.Sync()
	expectHealthy(s, report)
	expect(s, "the number of changes", len(report.Changes), len(planned.Changes))
	s.NetBox.ExpectCount(scene.VMs, "fields=id", 200)
	s.NetBox.ExpectCount(scene.Devices, "", 3)
	s.Quiet()
	toNetBox := 0
	for _, r := range s.Wire.Requests() {
		if r.Side == model.NetBox {
			toNetBox++
		}
	}
	if toNetBox > 30 {
		t.Errorf("an unchanged pass sent %d requests to NetBox", toNetBox)
	}
}

func TestEveryVersionOfBothSides(t *testing.T) {
	for i, version := range nbsim.Versions() {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			spec, err := estate.New(estate.Options{Guests: 20, Seed: uint64(i), Major: 8 + i%2})
			if err != nil {
				t.Fatal(err)
			}
			spec.Guests = append(spec.Guests, vm(501, "web"))
			s := scene.Start(t, scene.Options{Proxmox: spec, NetBox: nbsim.Options{Version: version, MaxPageSize: 7}, Cluster: []string{"site: fra1"}})
			s.NetBoxToken = s.NetBox.V1Token
			s.Configure("")
			expectHealthy(s, s.Sync())
			s.Quiet()
			s.Interface("web", "net0").Expect("primary_mac_address.mac_address", mac(401))

			s.Manage("web")
			s.NetBox.Patch(s.VM("web"), `{"memory": 4096}`)
			s.Must(s.PVE.Set(501, options{"net1": "virtio=" + mac(999) + ",bridge=vmbr1,tag=7"}))
			s.Sync()
			expectOptions(s, 501, "memory", "4096")
			s.Interface("web", "net1").Expect("primary_mac_address.mac_address", mac(999), "untagged_vlan.vid", "7")
		})
	}
}

func TestAVMAndAContainerInFull(t *testing.T) {
	scene.Core(t)
	web := vm(101, "web1", options{
		"sockets": "2", "memory": "current=4096", "onboot": "1", "tags": "prod;a.b;a+b;pvebox-managed", "description": "Front end\nof the shop",
		"net0": "virtio=" + strings.ToLower(mac(1)) + ",bridge=vmbr1,tag=30,trunks=10;20-21,mtu=9000", "net1": "e1000=" + mac(2) + ",bridge=vmbr0,link_down=1",
		"ipconfig0": "ip=192.0.2.5/24,gw=192.0.2.1,ip6=2001:db8::5/64", "scsi1": "shared:101/vm-101-disk-1.qcow2,size=104858K",
		"ide2": "local-lvm:vm-101-cloudinit,media=cdrom", "ide0": "none,media=cdrom", "efidisk0": "local-lvm:vm-101-disk-2,size=4M",
	})
	web.Pool, web.Node = "shop", "pve2"
	s := story(t, "", web, stopped(container(102, "cache", options{
		"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(3) + ",ip=192.0.2.6/24", "mp0": "local-lvm:vm-102-disk-1,mp=/data,size=2T", "mp1": "/tank,mp=/media",
	})), template("shared"))
	// netbox-proxbox brings roles of its own.
	roles := len(s.NetBox.List("dcim/device-roles", ""))
	expectHealthy(s, s.Sync())

	s.VM("web1").Expect("status", "active", "device.name", "pve2", "vcpus", "4", "memory", "4096", "disk", "32871",
		"comments", "Front end\nof the shop", "platform.name", "Debian 12", "tags", "a+b a.b prod pvebox", "pvebox_vmid", "101", "pvebox_kind", "qemu",
		"pvebox_pool", "shop", "pvebox_sync", "mirrored", "primary_ip4.address", "192.0.2.5/24", "primary_ip6.address", "2001:db8::5/64")
	if s.NetBox.AtLeast(5, 0) {
		s.VM("web1").Expect("start_on_boot", "on")
	}
	net0 := s.Interface("web1", "net0").Expect("mode", "tagged", "untagged_vlan.vid", "30", "mtu", "9000", "enabled", "true",
		"primary_mac_address.mac_address", mac(1), "pvebox_bridge", "vmbr1")
	expect(s, "the trunk", strings.Join(scene.Column(net0.Each("tagged_vlans"), "vid"), " "), "10 20 21")
	s.Interface("web1", "net1").Expect("enabled", "false", "mode", "")
	s.Disk("web1", "scsi1").Expect("size", "103", "pvebox_storage", "shared")
	s.NetBox.ExpectCount(scene.Disks, "virtual_machine_id="+s.VM("web1").String(), 2)

	s.VM("cache").Expect("status", "offline", "pvebox_kind", "lxc", "disk", "2105344", "platform.name", "Debian", "primary_ip4.address", "192.0.2.6/24")
	s.VM("debian-12").Expect("status", "offline", "pvebox_kind", "qemu-template")
	s.NetBox.One(scene.Clusters, "").Expect("name", "lab", "type.name", "Proxmox VE", "tags", "pvebox", "pvebox_sync", "mirrored")
	s.NetBox.One(scene.Devices, "name=pve1").Expect("cluster.name", "lab", "primary_ip4.address", "10.255.0.1/24")
	s.NetBox.ExpectCount("dcim/device-roles", "", roles+1)
	for _, list := range []string{"dcim/sites", "dcim/device-types", "dcim/manufacturers", "virtualization/cluster-types"} {
		s.NetBox.ExpectCount(list, "", 1)
	}
}

func TestChangesInProxmoxKeepTheirRows(t *testing.T) {
	s := story(t, "", stopped(vm(101, "web1", options{
		"tags": "prod;canary", "ipconfig0": "ip=192.0.2.5/24", "net1": "virtio=" + mac(9) + ",bridge=vmbr0,tag=10", "ipconfig1": "ip=198.51.100.5/24",
		"scsi1": "local-lvm:vm-101-disk-1,size=1G", "description": "old",
	})))
	s.Sync()
	row, net0 := s.NetBox.Tag(s.VM("web1"), "backup-gold"), s.Interface("web1", "net0")
	kept := s.Assign(s.Interface("web1", "net1"), "198.51.100.77/24")

	s.Must(s.PVE.Set(101, options{"name": "web2", "tags": "prod", "net0": "virtio=" + mac(8) + ",bridge=vmbr1,tag=20", "ipconfig0": "ip=192.0.2.6/24", "description": "new"}))
	s.Must(s.PVE.Unset(101, "net1", "ipconfig1", "scsi1"))
	s.Must(s.PVE.DoGuest(101, "PUT", "/resize", options{"disk": "scsi0", "size": "64G"}))
	s.Must(s.PVE.Migrate(101, "pve2"))
	s.Must(s.PVE.SetPool(101, "shop"))
	s.Sync()

	row.Again().Expect("name", "web2", "device.name", "pve2", "tags", "backup-gold prod pvebox", "disk", "65536", "comments", "new",
		"pvebox_pool", "shop", "primary_ip4.address", "192.0.2.6/24")
	net0.Again().Expect("primary_mac_address.mac_address", mac(8), "untagged_vlan.vid", "20", "pvebox_bridge", "vmbr1")
	kept.Again().Expect("assigned_object_id", "")
	s.NetBox.ExpectCount(scene.Interfaces, "", 1)
	s.NetBox.ExpectCount(scene.MACs, "", 1)
	s.NetBox.ExpectCount(scene.Tags, "slug=canary", 1)
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.5&address=198.51.100.5", 0)
}

func TestPeoplesDataSurvives(t *testing.T) {
	scene.Core(t)
	s := story(t, "", reporting(vm(101, "web1", options{"description": "from Proxmox"}), "192.0.2.11/24"))
	s.Sync()
	tenant, platform := s.NetBox.Named("tenancy/tenants", "Shop"), s.NetBox.Named("dcim/platforms", "Debian 13")
	own := s.Assign(s.Interface("web1", "net0"), "192.0.2.10/24")
	s.NetBox.Patch(s.NetBox.Tag(s.VM("web1"), "backup-gold"),
		`{"tenant": %s, "platform": %s, "description": "Ask first", "comments": "Runbook", "primary_ip4": %s, "memory": 1}`, tenant, platform, own)

	s.Must(s.PVE.Set(101, options{"description": "changed", "tags": "prod", "ostype": "l24"}))
	s.Must(s.PVE.SetAgent(101, agent(101, "192.0.2.12/24")))
	s.Sync()
	s.VM("web1").Expect("tenant.name", "Shop", "platform.name", "Debian 13", "description", "Ask first", "comments", "Runbook",
		"tags", "backup-gold prod pvebox", "primary_ip4.address", "192.0.2.10/24", "memory", "2048")
	own.Again().Expect("assigned_object.name", "net0", "tags", "")
	s.ExpectNoWrites(model.Proxmox)
}

func TestNamesThatCollideOrDoNotFit(t *testing.T) {
	long := strings.Repeat("a", 60) + ".example.net"
	s := story(t, "", vm(101, "web"), vm(205, "WEB"), vm(102, "left"), vm(103, "right"), vm(104, long), vm(105, ""))
	s.Sync()
	s.VM("WEB (205)").Expect("pvebox_vmid", "205")
	s.NetBox.One(scene.VMs, "cf_pvebox_vmid=104").Expect("name", "~… (104)")
	left, right, nameless := s.VM("left"), s.VM("right"), s.VM("VM 105")

	_, err := s.PVE.AddGuest(vm(100, "web"))
	s.Must(err)
	s.Must(s.PVE.Set(102, options{"name": "right"}))
	s.Must(s.PVE.Set(103, options{"name": "left"}))
	s.Must(s.PVE.Set(105, options{"name": "cache"}))
	expectHealthy(s, s.Sync())
	s.VM("web").Expect("pvebox_vmid", "101")
	s.VM("web (100)").Expect("pvebox_vmid", "100")
	left.Again().Expect("name", "right")
	right.Again().Expect("name", "left")
	nameless.Again().Expect("name", "cache")
}

func TestNodeNetworksAndSDN(t *testing.T) {
	t.Parallel()
	s := scene.Start(t, scene.Options{Proxmox: pvesim.Spec{
		Standalone: true,
		Nodes: []pvesim.Node{{Name: "solo", Address: "10.0.0.2/24", Interfaces: []pvesim.Interface{
			{Name: "eno1", Type: "eth"}, {Name: "eno2", Type: "eth"}, {Name: "eno3", Type: "eth"},
			{Name: "bond0", Type: "bond", Options: options{"slaves": "eno1 eno2", "mtu": "1500"}},
			{Name: "vmbr0", Type: "bridge", Options: options{"bridge_ports": "bond0", "cidr": "10.0.0.2/24", "comments": "uplink"}},
			{Name: "vmbr0.40", Type: "vlan", Options: options{"cidr": "10.0.40.2/24"}},
			{Name: "vmbr9", Type: "OVSBridge", Options: options{"ovs_ports": "eno3"}},
		}}},
		Zones:  []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24", Gateway: "10.0.50.1"}}}}}},
		Guests: []pvesim.Guest{vm(101, "web", options{"net0": "virtio=" + mac(1) + ",bridge=dmz"})},
	}})
	expectHealthy(s, s.Sync())
	port := func(name string) scene.Row { return s.NetBox.One(scene.DevicePorts, "name="+name) }
	port("eno1").Expect("lag.name", "bond0")
	port("eno3").Expect("bridge.name", "vmbr9")
	port("bond0").Expect("type", "lag", "bridge.name", "vmbr0", "mtu", "1500")
	port("vmbr0").Expect("type", "bridge", "description", "uplink")
	port("vmbr0.40").Expect("type", "virtual", "parent.name", "vmbr0")
	s.NetBox.One(scene.Clusters, "").Expect("name", "solo")
	s.NetBox.One(scene.Devices, "").Expect("primary_ip4.address", "10.0.0.2/24")
	s.NetBox.One(scene.Prefixes, "").Expect("prefix", "10.0.50.0/24", "vlan.vid", "50", "pvebox_gateway", "10.0.50.1")
	s.Interface("web", "net0").Expect("untagged_vlan.vid", "50", "pvebox_bridge", "dmz")

	_, err := s.PVE.Do("DELETE", "/nodes/solo/network/vmbr0.40", nil)
	s.Must(err)
	expectText(s, "what is unread", fmt.Sprint(s.Quiet().Unread), "not applied")
	_, err = s.PVE.Do("PUT", "/nodes/solo/network", nil)
	s.Must(err)
	s.Sync()
	s.NetBox.ExpectCount(scene.DevicePorts, "name=vmbr0.40", 0)
	s.NetBox.ExpectCount(scene.Addresses, "address=10.0.40.2", 0)
}

func TestARefusedRowSpoilsOnlyItself(t *testing.T) {
	for _, version := range []string{"4.4", "4.7"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			refuse := true
			s := scene.Start(t, scene.Options{
				Proxmox: pvesim.Spec{Guests: []pvesim.Guest{vm(101, "good"), vm(102, "bad"), vm(103, "lame", options{"net7": "virtio=" + mac(7) + ",bridge=vmbr0"})}},
				NetBox: nbsim.Options{Version: version, Validator: func(o nbsim.Object) error {
					if refuse && (o.Name == "bad" || o.Name == "net7") {
						return fmt.Errorf("house rule against %s", o.Name)
					}
					return nil
				}},
			})
			report := s.Sync()
			expect(s, "the result", report.Result(), model.ResultPartial)
			expectText(s, "the holds", fmt.Sprint(report.Holds), "house rule against bad")
			s.Interface("good", "net0")
			s.Interface("lame", "net0")
			s.VM("lame").Expect("pvebox_sync", "failed", "pvebox_message", "~house rule against net7")

			refuse = false
			expectHealthy(s, s.Sync())
			s.VM("lame").Expect("pvebox_sync", "mirrored", "pvebox_message", "")

			refuse = true
			s.Must(s.PVE.Set(102, options{"memory": "512"}))
			s.Sync()
			s.Sync()
			expect(s, "the entries on a row that refuses every write", len(s.Journal("bad")), 1)
			refuse = false
			s.Sync()
		})
	}
}

func TestAGuestMovesToAnotherSite(t *testing.T) {
	s := story(t, "rules: [{match: {node: pve1}, set: {site: fra1}}, {match: {node: pve2}, set: {site: ams1}}]",
		vm(101, "web", options{"net0": "virtio=" + mac(1) + ",bridge=vmbr1,tag=30"}))
	s.Sync()
	s.Must(s.PVE.Migrate(101, "pve2"))
	expectHealthy(s, s.Sync())
	s.VM("web").Expect("site.name", "ams1", "device.name", "pve2")
	s.NetBox.One(scene.VLANs, "site=ams1").Expect("id", s.Interface("web", "net0").Get("untagged_vlan.id"))
}
