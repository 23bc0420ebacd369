package scenario

import (
	"fmt"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// The token has only the rights that the manual demands: none on regions, site groups, locations or racks.
func TestEachKindOfScopeReachesItsMachines(t *testing.T) {
	kinds := []string{"dcim.region", "dcim.sitegroup", "dcim.site", "dcim.location", "dcim.rack", "virtualization.clustergroup", "virtualization.cluster"}
	nics := options{}
	for i := range kinds {
		nics[fmt.Sprint("net", i)] = taggedNIC(i+1, 10+i)
	}
	s := story(t, "", vm(101, "web", nics))
	nb, c := s.NetBox, curate(s, "lab", "Proxmox")
	europe, all := ensured(s, "dcim/regions", "europe"), ensured(s, "dcim/site-groups", "all")
	site := nb.Patch(ensured(s, sites, "fra1"), `{"region": %s, "group": %s}`, child(s, "dcim/regions", "germany", europe, ""), child(s, "dcim/site-groups", "core", all, ""))
	location := func(name string) scene.Row {
		return nb.Post("dcim/locations", `{"name": %q, "slug": %[1]q, "site": %s}`, name, site)
	}
	hall := location("hall")
	cage := child(s, "dcim/locations", "cage", hall, `, "site": `+site.String())
	rack := nb.Post("dcim/racks", `{"name": "r1", "site": %s, "location": %s}`, site, cage)
	c.device("pve1", "fra1", `, "location": %s, "rack": %s`, cage, rack)
	group := ensured(s, "virtualization/cluster-groups", "production")
	nb.Patch(c.cluster, `{"group": %s}`, group)
	here := []scene.Row{europe, all, site, hall, rack, group, c.cluster}
	elsewhere := []scene.Row{
		ensured(s, "dcim/regions", "asia"), ensured(s, "dcim/site-groups", "edge"), ensured(s, sites, "ams1"), location("cellar"),
		nb.Post("dcim/racks", `{"name": "r2", "site": %s}`, site), ensured(s, "virtualization/cluster-groups", "test"), curate(s, "esx", "VMware").cluster,
	}
	for i, kind := range kinds {
		addGroup(s, fmt.Sprint("far", i), scopedTo(kind, elsewhere[i]), 10+i)
		addGroup(s, fmt.Sprint("near", i), scopedTo(kind, here[i]), 10+i)
	}
	_, withhold := leastNetBox(s, false)
	s.Configure("")
	withhold()
	expectHealthy(s, s.Sync())
	for i := range kinds {
		expectVLAN(s, "web", fmt.Sprint("net", i), fmt.Sprintf("near%d %d", i, 10+i))
	}
}

func TestARackGroupsVLANTakesTheRightToViewRacks(t *testing.T) {
	s := story(t, "", onVLAN(101, "web", 30))
	if !s.NetBox.AtLeast(6, 0) {
		t.Skip("there are rack groups from NetBox 4.6")
	}
	row := ensured(s, "dcim/rack-groups", "row")
	curator{Scene: s}.device("pve1", "fra1", `, "rack": %s`, s.NetBox.Post("dcim/racks", `{"name": "r1", "site": %s, "group": %s}`, ensured(s, sites, "fra1"), row))
	addGroup(s, "row", scopedTo("dcim.rackgroup", row), 30)
	full := s.NetBoxToken
	leastNetBox(s, false)
	s.Configure("")
	expect(s, "the exit code", s.Run("sync", "--once").Code, 0)
	s.VM("web").Expect("pvebox_message", "~dcim.view_rack")
	expectText(s, "the diagnosis", examine(s).text(), "dcim.view_rack")
	s.NetBoxToken = full
	s.Configure("")
	s.Sync()
	expectVLAN(s, "web", "net0", "row 30")
}

func twoSites(t *testing.T, guests ...pvesim.Guest) *scene.Scene {
	t.Helper()
	return story(t, allowAll+"\nrules: [{match: {node: pve1}, set: {site: fra1}}, {match: {node: pve2}, set: {site: ams1}}]", guests...)
}

func TestAGuestThatMovesTakesTheVLANsOfItsNewSite(t *testing.T) {
	s := twoSites(t, vm(101, "web", options{"net0": taggedNIC(1, 30), "net1": taggedNIC(2, 40), "net2": taggedNIC(3, 50)}))
	siteGroup(s, "fra1", 30, 40, 50)
	ams1 := siteGroup(s, "ams1", 30, 40, 50)
	addGroup(s, "annex", scopedTo("dcim.site", ensured(s, sites, "ams1")), 40)
	stretched := siteGroup(s, "lon1", 50)[0]
	s.Sync()
	s.NetBox.Patch(s.Interface("web", "net2"), `{"untagged_vlan": %s}`, stretched)
	s.Must(s.PVE.Migrate(101, "pve2"))
	// It dies with the guest's row in the new site, and its interfaces as they were.
	killed := s.Kill(1, false, func(r scene.Request) bool { return r.IsWrite() && strings.Contains(r.Path, scene.Interfaces) })
	expect(s, "whether it was killed", killed, true)
	s.VM("web").Expect("site.name", "ams1")
	s.Sync()
	expectVLAN(s, "web", "net0", "ams1 30")
	expectVLAN(s, "web", "net2", "lon1 50")
	s.Quiet()
	s.VM("web").Expect("pvebox_sync", "blocked", "pvebox_message", `~net1.vlan: VLAN 40 could be "ams1 40"`)

	s.NetBox.Patch(s.Interface("web", "net1"), `{"untagged_vlan": %s}`, ams1[1])
	expectHealthy(s, s.Sync())
	s.Must(s.PVE.Migrate(101, "pve1"))
	expectHealthy(s, s.Sync())
	expectVLAN(s, "web", "net1", "fra1 40")
}

func TestAGuestThatIsMovedFromNetBoxTakesTheVLANsOfItsNewSite(t *testing.T) {
	s := twoSites(t, stopped(onVLAN(101, "web", 30)))
	siteGroup(s, "fra1", 30)
	siteGroup(s, "ams1", 30)
	s.Manage("web")
	s.NetBox.Patch(s.VM("web"), `{"device": %s, "site": %s}`, s.NetBox.One(scene.Devices, "name=pve2"), ensured(s, sites, "ams1"))
	expectHealthy(s, s.Sync())
	expectPushes(s, "migrate")
	expectVLAN(s, "web", "net0", "ams1 30")
}

func TestAnUpgradeMovesNoAddressOrVLANAndPushesNothing(t *testing.T) {
	const config = "site: fra1\ntenant: shop"
	o := hosting(onVLAN(101, "web", 30, "192.0.2.10/24"), reporting(vm(102, "rival"), "192.0.2.10/24"), container(103, "waits"),
		container(104, "static", options{"net0": "name=eth0,bridge=dmz,hwaddr=" + mac(4) + ",ip=10.0.50.9/24"}))
	o.Proxmox.Zones = []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24"}}}}}}
	s := fieldStory(t, o)
	ensured(s, tenants, "shop")
	addPrefix(s, "10.0.50.0/24", "red", "")
	s.NetBox.Post(scene.Addresses, `{"address": "192.0.2.10/24", "vrf": %s, "status": "reserved"}`, addPrefix(s, "192.0.2.0/24", "red", "").Get("vrf.id"))
	addPrefix(s, "198.51.100.0/24", "red", "")
	siteGroup(s, "ams1", 30, 50)
	leastNetBox(s, false)
	s.Configure(config)
	s.AsReleased(func() {
		s.Manage("web", "waits", "static")
		s.Intend(s.VM("waits"), `{"networks": {"net0": {"prefix": "198.51.100.0/24"}}}`)
		s.Sync()
	})
	expectVLAN(s, "web", "net0", "ams1 30")
	placed := func() string {
		var all []string
		for _, list := range []string{scene.Addresses, scene.VLANs, scene.Prefixes} {
			all = append(all, fmt.Sprint(scene.Column(s.NetBox.List(list, ""), "last_updated")))
		}
		return fmt.Sprint(all, scene.Column(s.NetBox.List(scene.Interfaces, ""), "untagged_vlan.id"))
	}
	before := placed()
	for range 2 {
		expect(s, "the exit code", s.Run("sync", "--once").Code, 0)
		expectPushes(s)
		expect(s, "the addresses, VLANs and prefixes", placed(), before)
	}

	// What the first release refused is not done until a person asks again.
	s.VM("waits").Expect("pvebox_sync", "blocked", "pvebox_message", "~pvebox resolve lxc/103 --use netbox")
	s.Resolve("lxc/103", model.NetBox)
	s.Sync()
	expectOptions(s, 103, "net0", "~ip=198.51.100.1/24")
}

func TestAnUnchangedPassAsksLittleMoreThanTheFirstReleaseDid(t *testing.T) {
	o := scene.Options{StandIn: true, Config: "site: fra1"}
	for i := range 200 {
		o.Proxmox.Guests = append(o.Proxmox.Guests, onVLAN(101+i, fmt.Sprint("vm", i), 30+i%2, fmt.Sprintf("192.0.2.%d/24", i+1)))
	}
	s := fieldStory(t, o)
	vlans := siteGroup(s, "fra1", 30, 31)
	addPrefix(s, "192.0.2.0/24", "red", `, "vlan": %s`, vlans[0])
	s.Sync()
	expectShortQueries(s)
	requests := func() int {
		s.Run("sync", "--once")
		s.ExpectNoWrites(model.NetBox)
		return countRequests(s.Wire.Requests(), model.NetBox)
	}
	now := requests()
	for _, path := range []string{"/prefixes/", "/vlan-groups/", "/vrfs/"} {
		expect(s, "whether it asks for "+path, strings.Contains(fmt.Sprint(s.Wire.Requests()), path), false)
	}
	s.AsReleased(func() {
		s.Sync()
		released := requests()
		t.Log("the first release sends", released)
		expectAtMost(s, "NetBox requests of an unchanged pass", now, released+2)
	})
	s.Sync()
}
