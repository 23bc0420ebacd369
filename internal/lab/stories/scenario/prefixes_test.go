package scenario

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

func TestNetBoxsIPAMPlacesAddressesAndVLANs(t *testing.T) {
	scene.Core(t)
	o := hosting(reporting(vm(101, "booked"), "192.0.2.10/24"),
		reporting(vm(102, "web", options{"net0": taggedNIC(2, 30), "net1": taggedNIC(3, 40), "net2": taggedNIC(4, 50)}), "192.0.2.11/24"))
	o.Config = "site: fra1"
	onEachRelease(t, o, func(s *scene.Scene) {
		red := addPrefix(s, "192.0.2.0/24", "red", `, "tenant": %s`, ensured(s, tenants, "shop"))
		addPrefix(s, "10.255.0.0/24", "management", "")
		booked := s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.10/24", "vrf": %s}`, red.Get("vrf.id"))
		siteGroup(s, "ams1", 30, 40)
		siteGroup(s, "fra1", 40)
		europe := ensured(s, "dcim/regions", "europe")
		s.NetBox.Patch(ensured(s, sites, "fra1"), `{"region": %s}`, child(s, "dcim/regions", "germany", europe, ""))
		addGroup(s, "asia", scopedTo("dcim.region", ensured(s, "dcim/regions", "asia")), 50)
		addGroup(s, "europe", scopedTo("dcim.region", europe), 50)

		expectHealthy(s, s.Sync())
		s.VM("booked").Expect("primary_ip4.id", booked.String())
		s.Address("192.0.2.11").Expect("vrf.name", "red", "tenant.name", "shop")
		s.Address("10.255.0.1").Expect("vrf.name", "management", "assigned_object.device.name", "pve1")
		s.NetBox.ExpectCount(scene.Addresses, "vrf_id=null", 0)
		s.Interface("web", "net0").Expect("untagged_vlan.id", s.NetBox.One(scene.VLANs, "vid=30&site=fra1").String())
		expectVLAN(s, "web", "net1", "fra1 40")
		expectVLAN(s, "web", "net2", "europe 50")
	})
}

func TestOverlappingVRFsAreToldApartByTheirLinks(t *testing.T) {
	s := fieldStory(t, scene.Options{Config: "site: fra1\ntenant: \"{pool}\"", Proxmox: pvesim.Spec{
		Guests: []pvesim.Guest{
			onVLAN(101, "tagged", 30, "192.0.2.8/24"), inPool("blue", reporting(vm(102, "owned"), "192.0.2.8/24")),
			reporting(vm(103, "sited"), "198.51.100.8/24"),
		},
		Nodes: []pvesim.Node{{Interfaces: []pvesim.Interface{
			{Name: "eno1", Type: "eth"}, {Name: "vmbr0", Type: "bridge", Options: options{"bridge_ports": "eno1", "cidr": "10.255.0.1/24"}},
			{Name: "vmbr0.30", Type: "vlan", Options: options{"cidr": "192.0.2.2/24"}},
		}}},
	}})
	// Two VLANs with that VID reach the site, and only the address tells which is meant.
	addGroup(s, "other", "", 30)
	addPrefix(s, "192.0.2.0/24", "red", `, "vlan": %s`, addGroup(s, "red", "", 30)[0])
	s.NetBox.Patch(ensured(s, "ipam/vrfs", "blue"), `{"tenant": %s}`, ensured(s, tenants, "blue"))
	addPrefix(s, "192.0.2.0/24", "blue", "")
	addPrefix(s, "198.51.100.0/24", "red", "%s", scopedTo("dcim.site", ensured(s, sites, "ams1")))
	addPrefix(s, "198.51.100.0/24", "blue", "%s", scopedTo("dcim.site", ensured(s, sites, "fra1")))

	expectHealthy(s, s.Sync())
	expectVLAN(s, "tagged", "net0", "red 30")
	for vm, vrf := range map[string]string{"tagged": "red", "owned": "blue", "sited": "blue"} {
		s.NetBox.One(scene.Addresses, "virtual_machine_id="+s.VM(vm).String()).Expect("vrf.name", vrf)
	}
	s.Address("192.0.2.2").Expect("vrf.name", "red")
}

func TestAnAmbiguousAddressIsHeldUntilAnyOfItsFixes(t *testing.T) {
	o := hosting(reporting(vm(101, "a"), "192.0.2.1/24"), reporting(vm(102, "b"), "192.0.2.2/24"), reporting(vm(103, "c"), "192.0.2.3/24"))
	o.Resident = true
	s := fieldStory(t, o)
	red, blue := addPrefix(s, "192.0.2.0/24", "red", ""), addPrefix(s, "192.0.2.0/24", "blue", "")
	s.Sync()
	s.Quiet()
	s.VM("a").Expect("pvebox_sync", "blocked", "memory", "2048", "pvebox_message",
		"~net0: 192.0.2.1 could be in 192.0.2.0/24 in the VRF red or 192.0.2.0/24 in the VRF blue; set the interface's VRF")
	s.NetBox.ExpectCount(scene.Addresses, "parent=192.0.2.0/24", 0)

	s.NetBox.Patch(s.Interface("a", "net0"), `{"vrf": %s}`, blue.Get("vrf.id"))
	s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.2/24", "vrf": %s}`, red.Get("vrf.id"))
	s.Sync()
	s.Address("192.0.2.1").Expect("vrf.name", "blue")
	s.VM("b").Expect("pvebox_sync", "mirrored", "primary_ip4.id", s.Address("192.0.2.2").String())
	s.VM("c").Expect("pvebox_sync", "blocked")

	s.NetBox.Delete(blue)
	expectHealthy(s, s.Sync())
	s.Address("192.0.2.3").Expect("vrf.name", "red")
	s.Address("192.0.2.1").Expect("vrf.name", "blue")
}

func TestAPrefixThatIsAddedLaterMovesNothing(t *testing.T) {
	s := story(t, "", reporting(vm(101, "old"), "192.0.2.1/24"), vm(102, "new"), vm(103, "rival"))
	s.Sync()
	first := s.Address("192.0.2.1")
	addPrefix(s, "192.0.2.0/24", "red", "")
	s.Quiet()

	s.Must(s.PVE.SetAgent(102, agent(102, "192.0.2.2/24")))
	s.Must(s.PVE.SetAgent(103, agent(103, "192.0.2.1/24")))
	s.Sync()
	s.Address("192.0.2.2").Expect("vrf.name", "red")
	s.VM("rival").Expect("pvebox_message", "~stays on old (net0)")

	s.Must(s.PVE.SetAgent(101, agent(101)))
	s.Sync()
	s.Address("192.0.2.1").Expect("id", first.String(), "vrf", "", "assigned_object.virtual_machine.name", "rival")
}

func TestAnAddressFollowsItsMachinesTenantButNotOverPeoples(t *testing.T) {
	s := story(t, `rules: [{match: {kind: qemu}, set: {tenant: "{pool}"}}]`,
		inPool("shop", reporting(vm(101, "web"), "192.0.2.1/24", "192.0.2.2/24", "192.0.2.3/24", "192.0.2.4/24", "192.0.2.5/24", "198.51.100.1/24")),
		inPool("lab", vm(102, "heir")))
	ensured(s, tenants, "shop")
	ensured(s, tenants, "lab")
	theirs := ensured(s, tenants, "theirs")
	addPrefix(s, "198.51.100.0/24", "red", `, "tenant": %s`, ensured(s, tenants, "network"))
	s.NetBox.Post(scene.Addresses, `[{"address": "192.0.2.4/24"}, {"address": "192.0.2.5/24", "tenant": %s}]`, theirs)
	owners := func(want string) {
		t.Helper()
		var got []string
		for _, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4", "192.0.2.5", "198.51.100.1"} {
			got = append(got, fmt.Sprint(scene.Column(s.NetBox.List(scene.Addresses, "address="+address), "tenant.name")))
		}
		expect(s, "the tenants", strings.Join(got, ""), want)
	}
	s.Sync()
	owners("[shop][shop][shop][shop][theirs][network]")

	s.NetBox.Patch(s.Address("192.0.2.2"), `{"tenant": %s}`, theirs)
	s.NetBox.Patch(s.Address("192.0.2.3"), `{"tenant": null}`)
	s.NetBox.Patch(s.VM("web"), `{"tenant": %s}`, ensured(s, tenants, "sales"))
	s.Sync()
	owners("[sales][theirs][][sales][theirs][network]")

	// A tenant of pvebox's keeps no row from being deleted, and leaves with it.
	s.Must(s.PVE.SetAgent(101, agent(101)))
	s.Must(s.PVE.SetAgent(102, agent(102, "192.0.2.1/24")))
	s.Sync()
	owners("[lab][theirs][][][theirs][]")
	s.NetBox.ExpectCount(scene.Addresses, "address=198.51.100.1", 0)
}

func TestAPoolWithNoTenantSpoilsOnlyItsGuest(t *testing.T) {
	s := story(t, "tenant: ops\n"+`rules: [{set: {tenant: "{pool}"}}]`,
		inPool("shop", vm(101, "web")), inPool("lab", reporting(vm(102, "test"), "192.0.2.2/24")), vm(103, "loose"), inPool("lab", vm(104, "lent")))
	ensured(s, tenants, "Shop")
	ops := ensured(s, tenants, "ops")
	s.Sync()
	s.VM("web").Expect("pvebox_sync", "mirrored", "tenant.name", "Shop")
	s.VM("loose").Expect("pvebox_sync", "mirrored", "tenant.name", "ops")
	s.NetBox.One(scene.Devices, "name=pve1").Expect("tenant.name", "ops")
	s.VM("test").Expect("pvebox_sync", "blocked", "tenant", "", "primary_ip4.address", "192.0.2.2/24", "pvebox_message", `~the tenant "lab", which NetBox does not have`)

	s.NetBox.Patch(s.VM("lent"), `{"tenant": %s}`, ops)
	s.Sync()
	s.VM("lent").Expect("pvebox_sync", "mirrored")

	ensured(s, tenants, "lab")
	s.Must(s.PVE.SetPool(101, "lab"))
	expectHealthy(s, s.Sync())
	expect(s, "the tenants", fmt.Sprint(scene.Column(s.NetBox.List(scene.VMs, ""), "tenant.name")), "[lab lab ops ops]")
	s.Address("192.0.2.2").Expect("tenant.name", "lab")

	// A pool that cannot be read is not a pool that was left.
	s.WithGrants(pvesim.Grant{Path: "/", Privileges: []string{"Sys.Audit", "VM.Audit", "VM.GuestAgent.Audit", "SDN.Audit"}})
	s.Sync()
	s.VM("web").Expect("tenant.name", "lab")
}

func TestPrimaryAddressesGetTheirGuestsFullName(t *testing.T) {
	s := story(t, "", reporting(vm(101, "Web", options{"searchdomain": "shop.example"}), "192.0.2.1/24", "192.0.2.9/24", "2001:db8::1/64"),
		container(102, "cache", options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(2) + ",ip=192.0.2.2/24"}),
		reporting(vm(103, "db.example.org"), "192.0.2.3/24"), reporting(vm(104, "mail"), "192.0.2.4/24"))
	s.Sync()
	s.Address("192.0.2.1").Expect("dns_name", "")
	s.NetBox.Patch(s.Address("192.0.2.4"), `{"dns_name": "mx.example.org"}`)
	s.Configure("networks: {dns_names: true}")
	s.Sync()
	for address, name := range map[string]string{
		"192.0.2.1": "web.shop.example", "2001:db8::1": "web.shop.example", "192.0.2.9": "",
		"192.0.2.2": "cache.example.net", "192.0.2.3": "db.example.org", "192.0.2.4": "mx.example.org",
	} {
		s.Address(address).Expect("dns_name", name)
	}

	s.Must(s.PVE.Set(101, options{"name": "www"}))
	s.Must(s.PVE.SetAgent(101, agent(101, "192.0.2.9/24")))
	s.Must(s.PVE.SetAgent(103, agent(103, "192.0.2.1/24")))
	s.Sync()
	s.Address("192.0.2.9").Expect("dns_name", "www.shop.example")
	s.Address("192.0.2.1").Expect("dns_name", "db.example.org")
	s.NetBox.ExpectCount(scene.Addresses, "address=192.0.2.3", 0)
}

func TestAnAddressIsAllocatedFromAPrefixInAVRF(t *testing.T) {
	s := story(t, "", container(101, "cache"))
	s.Manage("cache")
	addPrefix(s, "192.0.2.0/24", "red", `, "tenant": %s, "custom_fields": {"pvebox_gateway": "192.0.2.1"}`, ensured(s, tenants, "shop"))
	blue := addPrefix(s, "192.0.2.0/24", "blue", `, "tenant": %s`, ensured(s, tenants, "lab"))
	s.Intend(s.VM("cache"), `{"networks": {"net0": {"prefix": "192.0.2.0/24"}}}`)
	s.Sync()
	s.VM("cache").Expect("pvebox_sync", "blocked", "pvebox_message", "~in the VRF red or 192.0.2.0/24 in the VRF blue")
	s.NetBox.Delete(blue)
	s.Sync()
	expectOptions(s, 101, "net0", "~ip=192.0.2.2/24", "net0", "~gw=192.0.2.1")
	s.Address("192.0.2.2").Expect("vrf.name", "red", "tenant.name", "shop")
}

func TestASubnetGoesToTheVRFOfItsPrefix(t *testing.T) {
	o := hosting(reporting(vm(101, "web", options{"net0": "virtio=" + mac(1) + ",bridge=dmz"}), "10.0.50.9/24", "10.1.0.9/24"))
	o.Config = "site: fra1"
	o.Proxmox.Zones = []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{
		{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24", Gateway: "10.0.50.1"}, {CIDR: "10.1.0.0/24"}}}, {ID: "idle", Tag: 60},
	}}}
	s := fieldStory(t, o)
	theirs := addPrefix(s, "10.0.50.0/24", "red", "")
	addPrefix(s, "10.1.0.0/16", "blue", `, "status": "container"`)
	siteGroup(s, "ams1", 50, 60)
	siteGroup(s, "fra1", 50, 60)
	expectHealthy(s, s.Sync())
	theirs.Again().Expect("pvebox_gateway", "10.0.50.1", "vlan.name", "fra1 50")
	s.NetBox.One(scene.Prefixes, "prefix=10.1.0.0/24").Expect("vrf.name", "blue")
	s.NetBox.ExpectCount(scene.Prefixes, "", 3)
	s.NetBox.ExpectCount(scene.VLANs, "", 4)
	s.Address("10.1.0.9").Expect("vrf.name", "blue")
	s.Quiet()
	expect(s, "whether an unchanged pass asks for groups", strings.Contains(fmt.Sprint(s.Wire.Requests()), "vlan-groups"), false)
}

func TestALargeTableOfPrefixesIsSearched(t *testing.T) {
	o := hosting(reporting(vm(101, "web"), "192.0.2.1/25", "192.0.2.200/25", "198.51.100.7/32", "2001:db8::1/64", "2001:db8::2/64"))
	o.StandIn = true
	s := fieldStory(t, o)
	var others []string
	for _, network := range manyAddresses("2001:db8:ffff:%d::/64", 600) {
		others = append(others, fmt.Sprintf(`{"prefix": %q}`, network))
	}
	s.NetBox.Post(scene.Prefixes, "[%s]", strings.Join(others, ","))
	for network, vrf := range map[string]string{"192.0.2.0/25": "a", "192.0.2.128/25": "b", "198.51.100.7/32": "c", "2001:db8::/48": "d"} {
		addPrefix(s, network, vrf, "")
	}
	s.Sync()
	expectShortQueries(s)
	for address, vrf := range map[string]string{"192.0.2.1": "a", "192.0.2.200": "b", "198.51.100.7": "c", "2001:db8::2": "d"} {
		s.Address(address).Expect("vrf.name", vrf)
	}
}

func TestATokenThatCannotViewIPAMSaysSoAndGoesOn(t *testing.T) {
	s := story(t, "site: fra1", onVLAN(101, "web", 30, "192.0.2.1/24"))
	siteGroup(s, "fra1", 30)
	_, withhold := leastNetBox(s, false)
	s.Configure("site: fra1")
	withhold("ipam.view_vlangroup", "ipam.view_prefix")
	report := s.Sync()
	expectHealthy(s, report)
	expectText(s, "what is unread", fmt.Sprint(report.Unread), "ipam.view_vlangroup", "ipam.view_prefix")
	s.VM("web").Expect("primary_ip4.address", "192.0.2.1/24", "pvebox_sync", string(model.Mirrored), "pvebox_message", "~VLAN 30 is left out")
	s.NetBox.ExpectCount(scene.VLANs, "", 1)
	expectText(s, "what is missing", examine(s).missing(), "ipam.view_vlangroup", "ipam.view_prefix")
	withhold()
	s.Sync()
	expectVLAN(s, "web", "net0", "fra1 30")
}
