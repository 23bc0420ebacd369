package services

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

const (
	sdnAllow = "push: {allow: [configure, power, create, node-network, sdn]}"
	sdnLAN   = `{"zone": "lan", "type": "vlan", "bridge": "vmbr1", "vlan_group": "Guests"}`
)

// sdnStory is a cluster with a template and no SDN, and a NetBox with an empty VLAN group.
type sdnStory struct {
	*scene.Scene
	group, cluster scene.Row
}

func sdnStart(t *testing.T, o scene.Options) sdnStory {
	t.Helper()
	o.Proxmox.Guests = append(o.Proxmox.Guests, pvesim.Guest{VMID: 900, Node: "pve1", Config: pvesim.Options{
		"name": "debian", "template": "1", "scsi0": "shared:base-900-disk-0,size=4G", "ide2": "shared:vm-900-cloudinit,media=cdrom",
		"net0": "virtio=BC:24:11:00:09:00,bridge=vmbr0",
	}})
	if !strings.Contains(o.Config, "push:") {
		o.Config += "\n" + sdnAllow
	}
	s := sdnStory{Scene: scene.Start(t, o)}
	s.Sync()
	s.group, s.cluster = s.NetBox.Named("ipam/vlan-groups", "Guests"), s.NetBox.Tag(s.NetBox.One(scene.Clusters, ""), model.TagManaged)
	return s
}

// sdnBuilt has the VLAN "web" with one prefix, as a vnet and a subnet.
func sdnBuilt(t *testing.T, o scene.Options) (s sdnStory, vlan, prefix scene.Row) {
	t.Helper()
	s = sdnStart(t, o)
	s.zones(sdnLAN)
	vlan, prefix = s.network("web", 30)
	s.Sync()
	s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
	return s, vlan, prefix
}

func (s sdnStory) zones(entries ...string) {
	s.T.Helper()
	s.NetBox.Patch(s.cluster, `{"custom_fields": {"pvebox_resources": {"zones": [%s]}}}`, strings.Join(entries, ", "))
}

// network enters a tagged VLAN with the tagged prefix 10.0.VID.0/24.
func (s sdnStory) network(name string, vid int) (vlan, prefix scene.Row) {
	s.T.Helper()
	tags := fmt.Sprintf(`"tags": [{"slug": %q}]`, model.TagManaged)
	vlan = s.NetBox.Post(scene.VLANs, `{"vid": %d, "name": %q, "group": %s, %s}`, vid, name, s.group, tags)
	return vlan, s.NetBox.Post(scene.Prefixes, `{"prefix": "10.0.%d.0/24", "vlan": %s, %s, "custom_fields": {"pvebox_gateway": "10.0.%[1]d.1"}}`, vid, vlan, tags)
}

func (s sdnStory) order(name, node string, prefix scene.Row) scene.Row {
	s.T.Helper()
	return s.Stage(name, `{}`, fmt.Sprintf(`"device": %s, "custom_fields": {"pvebox_template": %s, "pvebox_network": %s}`,
		s.NetBox.One(scene.Devices, "name="+node), s.VM("debian"), prefix))
}

// byHand is a person's request to Proxmox's SDN.
func (s sdnStory) byHand(method, path string, params pvesim.Options) {
	s.T.Helper()
	_, err := s.PVE.Do(method, "/cluster/sdn"+path, params)
	s.Must(err)
}

// running lists the zones, the vnets with their tags, and the subnets with their gateways.
func (s sdnStory) running() (entries []string) {
	state := s.PVE.SDN()
	for i, table := range []map[string]pvesim.Options{state.Zones, state.VNets, state.Subnets} {
		for _, id := range slices.Sorted(maps.Keys(table)) {
			entries = append(entries, strings.TrimSuffix(id+":"+table[id][[]string{"", "tag", "gateway"}[i]], ":"))
		}
	}
	return entries
}

// expectSDN checks all that is applied, and that nothing is left pending or locked.
func (s sdnStory) expectSDN(want ...string) {
	s.T.Helper()
	if state, got := s.PVE.SDN(), s.running(); !slices.Equal(got, want) || state.Pending || state.Locked {
		s.T.Fatalf("the SDN is %q (pending %v, locked %v), want %q; the cluster says %q", got, state.Pending, state.Locked, want, s.cluster.Again().Get("pvebox_message"))
	}
}

func (s sdnStory) expectCluster(status, message string) {
	s.T.Helper()
	s.cluster.Again().Expect("pvebox_sync", status, "pvebox_message", message)
}

func (s sdnStory) expectNIC(vmid int, want string) {
	s.T.Helper()
	if _, got, _ := strings.Cut(s.PVE.Guest(vmid).Config["net0"], ","); got != want {
		s.T.Errorf("net0 of %d is %q, want %q", vmid, got, want)
	}
}

func sdnIsApply(r scene.Request) bool {
	return r.IsWrite() && strings.HasSuffix(r.Path, "/cluster/sdn")
}

func (s sdnStory) expectApplies(want int) {
	s.T.Helper()
	if got := len(slices.DeleteFunc(s.Wire.Requests(), func(r scene.Request) bool { return !sdnIsApply(r) })); got != want {
		s.T.Errorf("the SDN was applied %d times, want %d", got, want)
	}
}

// beforeApply has somebody act once pvebox has decided to apply, and has put that on record.
func (s sdnStory) beforeApply(act func()) {
	s.Wire.Intercept(func(e scene.Exchange) {
		if e.Side == model.NetBox && strings.Contains(e.Body, `"SDN apply"`) {
			s.Wire.Intercept(nil)
			act()
		}
		e.Pass()
	})
}

func TestSDNAGuestIsBuiltOnTheVNetOfATaggedVLAN(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		s := sdnStart(t, o)
		s.zones(sdnLAN)
		vlan, prefix := s.network("Web", 30)
		s.NetBox.Post(scene.VLANs, `{"vid": 40, "name": "untagged", "group": %s}`, s.group)
		s.NetBox.Post(scene.Prefixes, `{"prefix": "10.0.31.0/24", "vlan": %s}`, vlan)
		row := s.order("shop", "pve2", prefix)
		plan := s.Plan()
		for _, part := range []string{"zone lan", "vnet web", "subnet 10.0.30.0/24 of web", "every node reloads", "{qemu/100 shop "} {
			if text := fmt.Sprint(plan.Changes, plan.Holds); !strings.Contains(text, part) {
				t.Errorf("the plan lacks %q: %s", part, text)
			}
		}

		if r := s.Run("sync", "--once"); r.Code != 0 {
			t.Fatalf("exit %d: %s%s", r.Code, r.Stdout, r.Stderr)
		}
		s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
		s.expectApplies(1)
		s.expectNIC(100, "bridge=web")
		s.expectCluster("synced", "")
		row.Again().Expect("status", "active", "pvebox_sync", "synced", "pvebox_message", "", "primary_ip4.address", "10.0.30.2/24")
		s.Interface("shop", "net0").Expect("untagged_vlan.id", vlan.String())
		s.NetBox.ExpectCount(scene.VLANs, "", 2)
		s.NetBox.ExpectCount(scene.Prefixes, "", 2)
		if r := s.Run("explain", "cluster/lab"); !strings.Contains(r.Stdout, "zones.lan.web.tag") {
			t.Errorf("explain: %s%s", r.Stdout, r.Stderr)
		}
	})
}

func TestSDNSimpleAndVXLANZones(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		s := sdnStart(t, o)
		s.zones(`{"zone": "nat", "type": "simple", "vlan_group": "guests", "nodes": ["pve1"]}`,
			`{"zone": "overlay", "type": "vxlan", "vlan_group": "tunnels", "peers": ["10.255.0.2", "10.255.0.1"], "mtu": 1450}`)
		_, inside := s.network("Büro $(2nd floor)", 30)
		s.group = s.NetBox.Named("ipam/vlan-groups", "Tunnels")
		s.NetBox.Tag(s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "vmbr7", "group": %s}`, s.group), model.TagManaged)
		_, tunnel := s.network("db", 31)
		s.order("one", "pve1", inside)
		s.Sync()
		s.order("two", "pve2", tunnel)
		astray := s.order("three", "pve2", inside)
		s.Sync()
		s.expectSDN("nat", "overlay", "db:31", "overla30:30", "vnet30", "nat-10.0.30.0-24:10.0.30.1", "overlay-10.0.31.0-24:10.0.31.1")
		if alias := s.PVE.SDN().VNets["vnet30"]["alias"]; alias != "B_ro _(2nd floor)" {
			t.Errorf("the alias is %q", alias)
		}
		s.expectNIC(100, "bridge=vnet30")
		s.expectNIC(101, "bridge=db")
		s.VM("one").Expect("pvebox_sync", "synced", "pvebox_message", "")
		astray.Again().Expect("pvebox_sync", "blocked", "pvebox_message", "~is not on the node pve2")

		s.zones(`{"zone": "nat", "type": "simple", "vlan_group": "guests", "nodes": ["pve2"]}`)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.expectCluster("blocked", "~the zone stays on pve1, since qemu/100 is on the vnet vnet30")
	})
}

func TestSDNFollowsEditsOfTheVLANAndThePrefix(t *testing.T) {
	s, vlan, prefix := sdnBuilt(t, scene.Options{Resident: true})
	row := s.order("shop", "pve1", prefix)
	s.Sync()

	// While the new VID cannot be applied, it is no edit of the guest's interface.
	s.byHand("POST", "/zones", pvesim.Options{"zone": "theirs", "type": "simple"})
	s.NetBox.Patch(vlan, `{"vid": 35, "name": "front"}`)
	s.NetBox.Patch(prefix, `{"custom_fields": {"pvebox_gateway": null}}`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.zones(`{"zone": "lan", "type": "vlan", "vlan_group": "Guests"}`)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.zones(sdnLAN)
	s.byHand("DELETE", "/zones/theirs", nil)
	s.Sync()
	s.expectSDN("lan", "web:35", "lan-10.0.30.0-24")
	s.expectApplies(1)
	s.expectNIC(100, "bridge=web")
	s.NetBox.ExpectCount(scene.VLANs, "", 1)
	s.NetBox.Tag(row, "-"+model.TagManaged)

	db, moving := s.network("db", 40)
	s.Sync()
	s.NetBox.Patch(moving, `{"vlan": %s}`, vlan)
	s.Sync()
	if vnet := s.PVE.SDN().Subnets["lan-10.0.40.0-24"]["vnet"]; vnet != "web" {
		t.Errorf("the subnet is on %q", vnet)
	}
	s.NetBox.Patch(moving, `{"prefix": "2001:db8::/64", "custom_fields": {"pvebox_gateway": "2001:DB8::1"}}`)
	s.NetBox.Patch(prefix, `{"prefix": "10.0.35.0/24"}`)
	s.Sync()
	s.expectSDN("lan", "db:40", "web:35", "lan-10.0.30.0-24", "lan-10.0.35.0-24", "lan-2001:db8::-64:2001:db8::1")
	s.expectCluster("blocked", "~qemu/100 has the address 10.0.30.2")
	s.NetBox.ExpectCount(scene.Prefixes, "", 2)

	// Neither untagging nor deleting a row removes anything.
	s.NetBox.Tag(prefix, "-"+model.TagManaged)
	s.NetBox.Delete(db)
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	s.expectCluster("synced", "")
}

func TestSDNAnEditOfAVLANOrPrefixCallsTheWebhook(t *testing.T) {
	calls := make(chan struct{}, 8)
	daemon := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls <- struct{}{} }))
	t.Cleanup(daemon.Close)
	s := sdnStart(t, scene.Options{StandIn: true})
	s.Sync()
	vlan, prefix := s.network("web", 30)
	_, err := s.Engine().NetBox().InstallWebhook(t.Context(), netbox.Hook{URL: daemon.URL, Secret: model.NewSecret("example")})
	s.Must(err)
	for _, row := range []scene.Row{vlan, prefix} {
		s.NetBox.Patch(row, `{"description": "edited"}`)
		select {
		case <-calls:
		case <-time.After(2 * time.Minute):
			t.Fatalf("no call for %s", row.List)
		}
	}
}

func TestSDNDriftFollowsThePolicy(t *testing.T) {
	s, _, prefix := sdnBuilt(t, scene.Options{})
	drift := func() {
		s.byHand("PUT", "/vnets/web", pvesim.Options{"tag": "31"})
		s.byHand("PUT", "/vnets/web/subnets/lan-10.0.30.0-24", pvesim.Options{"gateway": "10.0.30.9"})
		s.byHand("PUT", "", nil)
		s.Sync()
	}
	drift()
	s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")

	s.NetBox.Patch(s.cluster, `{"custom_fields": {"pvebox_resources": {"zones": [%s], "on_drift": {"zones.lan": "adopt"}}}}`, sdnLAN)
	drift()
	s.ExpectNoWrites(model.Proxmox)
	s.expectCluster("drifted", `~zones.lan.web.tag: changed in Proxmox to "31"`)
	prefix.Again().Expect("pvebox_gateway", "10.0.30.9", "vlan.vid", "30")
	s.NetBox.ExpectCount(scene.VLANs, "", 1)
	s.Resolve("cluster/lab", model.NetBox)
	s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.9")
}

func TestSDNMadeByHandIsAdoptedWithoutAWrite(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		o.Config = sdnAllow
		o.Proxmox.Zones = []pvesim.Zone{{ID: "lan", Type: "vlan", Bridge: "vmbr1", VNets: []pvesim.VNet{
			{ID: "dmz", Alias: "Theirs", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24", Gateway: "10.0.50.1"}}},
		}}, {ID: "outer", Type: "qinq", Bridge: "vmbr1", Tag: 7}}
		s := sdnStory{Scene: scene.Start(t, o)}
		s.Sync()
		if r := s.Run("adopt", "cluster/lab", "--yes"); r.Code != 0 {
			t.Fatalf("exit %d: %s%s", r.Code, r.Stdout, r.Stderr)
		}
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.cluster = s.NetBox.One(scene.Clusters, "").Expect("pvebox_resources.zones", `~"lan"`, "pvebox_sync", "synced")

		s.zones(sdnLAN)
		s.NetBox.Patch(s.NetBox.Tag(s.NetBox.One(scene.VLANs, ""), model.TagManaged), `{"group": %s}`, s.NetBox.Named("ipam/vlan-groups", "Guests"))
		prefix := s.NetBox.Tag(s.NetBox.One(scene.Prefixes, ""), model.TagManaged)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.expectCluster("synced", "")

		s.NetBox.Patch(prefix, `{"custom_fields": {"pvebox_gateway": "10.0.50.2"}}`)
		s.Sync()
		s.expectSDN("lan", "outer", "dmz:50", "lan-10.0.50.0-24:10.0.50.2")
	})
}

func TestSDNNeedsItsWordAndItsPrivilege(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		o.Config = "push: {allow: [configure, power, create]}"
		s := sdnStart(t, o)
		s.zones(sdnLAN)
		_, prefix := s.network("web", 30)
		row := s.order("shop", "pve1", prefix)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.expectCluster("blocked", `~add "sdn" to push.allow`)
		row.Again().Expect("pvebox_sync", "waiting", "pvebox_message", "~for the vnet web")

		// With a right on the zones alone, edits could be staged and never applied.
		s.Configure(sdnAllow)
		s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Path: "/sdn/zones", Role: "PVESDNAdmin"})
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.expectCluster("blocked", "~lacks SDN.Allocate on /sdn")
		if r := s.Run("doctor"); !strings.Contains(r.Stdout, "SDN.Allocate") {
			t.Errorf("doctor: %s", r.Stdout)
		}
		s.WithGrants(pvesim.Grant{Role: "PVEAuditor"}, pvesim.Grant{Path: "/sdn", Privileges: []string{"SDN.Audit", "SDN.Allocate"}})
		s.NetBox.Delete(row)
		s.Sync()
		s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
	})
}

func TestSDNBadInputBlocksOnlyItsOwnPart(t *testing.T) {
	s, _, _ := sdnBuilt(t, scene.Options{Config: "tenants: {team: {allow: [configure]}}"})
	_, outside := s.network("db", 40)
	s.NetBox.Patch(outside, `{"custom_fields": {"pvebox_gateway": "10.0.41.1"}}`)
	theirs, _ := s.network("team", 50)
	s.NetBox.Patch(theirs, `{"tenant": %s}`, s.NetBox.Named("tenancy/tenants", "team"))
	s.zones(sdnLAN, `{"zone": "typo", "type": "vxlan", "peers": ["10.0.0"]}`, `{"zone": "nobridge", "type": "vlan", "bridge": "vmbr9"}`,
		`{"zone": "nogroup", "type": "simple", "vlan_group": "Gusts"}`, `{"zone": "twice", "type": "simple", "vlan_group": "GUESTS"}`)
	s.Sync()
	s.expectSDN("lan", "nogroup", "twice", "db:40", "web:30", "lan-10.0.30.0-24:10.0.30.1")
	for _, message := range []string{
		"the peer 10.0.0 is not an address", "the node pve1 has no bridge vmbr9", `no VLAN group "Gusts"`, "the zone lan has that VLAN group already",
		"the gateway 10.0.41.1 is not in the prefix", "the tenant team may not change the SDN",
	} {
		s.expectCluster("blocked", "~"+message)
	}
}

func TestSDNManyNewVNetsWaitForAcceptance(t *testing.T) {
	s := sdnStart(t, scene.Options{Config: "guards: {max_created: 2}"})
	s.zones(sdnLAN)
	s.network("web", 30)
	hold := s.Sync().Guard
	if s.ExpectNoWrites(model.Proxmox); hold == nil {
		t.Fatal("no guard held three new entries")
	}
	s.SyncWith(engine.Request{Accept: []string{hold.Hash}})
	s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
}

func TestSDNNeverAppliesSomebodysPendingEdit(t *testing.T) {
	onBoth(t, 9, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		s, vlan, _ := sdnBuilt(t, o)
		do := func(method, path string, params pvesim.Options) func() {
			return func() { _, err := s.PVE.Do(method, path, params); s.Must(err) }
		}
		const subnet = "/cluster/sdn/vnets/web/subnets/lan-10.0.30.0-24"
		for i, edit := range []struct {
			says       string
			make, undo func()
		}{
			{"zone theirs", do("POST", "/cluster/sdn/zones", pvesim.Options{"zone": "theirs", "type": "simple"}), do("DELETE", "/cluster/sdn/zones/theirs", nil)},
			{"vnet web", do("PUT", "/cluster/sdn/vnets/web", pvesim.Options{"isolate-ports": "1"}), do("PUT", "/cluster/sdn/vnets/web", pvesim.Options{"delete": "isolate-ports"})},
			{"subnet 10.0.30.0/24", do("PUT", subnet, pvesim.Options{"snat": "1"}), do("PUT", subnet, pvesim.Options{"delete": "snat"})},
			{"controller bgp1", do("POST", "/cluster/sdn/controllers", pvesim.Options{"controller": "bgp1", "type": "evpn"}), do("DELETE", "/cluster/sdn/controllers/bgp1", nil)},
			{"network of the node pve2", do("POST", "/nodes/pve2/network", pvesim.Options{"iface": "vmbr5", "type": "bridge"}), do("DELETE", "/nodes/pve2/network", nil)},
		} {
			// It is there before pvebox begins, or comes in at the last moment.
			for late := range 2 {
				if late != i%2 && !scene.IsLong() {
					continue
				}
				before, vid := s.running(), 100+2*i+late
				if s.NetBox.Patch(vlan, `{"vid": %d}`, vid); late == 1 {
					s.beforeApply(edit.make)
				} else {
					edit.make()
				}
				if s.Sync(); late == 0 {
					s.ExpectNoWrites(model.Proxmox)
				}
				s.expectApplies(0)
				s.expectCluster("waiting", "~"+edit.says)
				if !slices.Equal(s.running(), before) || s.PVE.Node("pve2").Network["vmbr5"] != nil {
					t.Fatalf("%s was applied", edit.says)
				}
				edit.undo()
				s.Sync()
				s.expectSDN("lan", fmt.Sprint("web:", vid), "lan-10.0.30.0-24:10.0.30.1")
			}
		}
	})
}

func TestSDNWaitsForSomebodysLock(t *testing.T) {
	s, vlan, _ := sdnBuilt(t, scene.Options{})
	s.byHand("POST", "/lock", nil)
	s.NetBox.Patch(vlan, `{"vid": 31}`)
	s.Sync()
	s.expectCluster("waiting", "~somebody holds the lock")
	if writes := s.Wire.Writes(model.Proxmox); len(writes) != 1 || !s.PVE.SDN().Locked {
		t.Errorf("it must try once, and leave the lock: %v", writes)
	}
	s.byHand("DELETE", "/lock", pvesim.Options{"force": "1"})
	s.Sync()
	s.expectSDN("lan", "web:31", "lan-10.0.30.0-24:10.0.30.1")
}

func TestSDNTakesBackAnEditThatIsWithdrawn(t *testing.T) {
	s, vlan, _ := sdnBuilt(t, scene.Options{})
	s.network("db", 40)
	s.NetBox.Tag(vlan, model.TagDestroy)
	if !s.Kill(1, false, sdnIsApply) || !s.PVE.SDN().Pending {
		t.Fatal("nothing was left pending")
	}
	s.zones()
	s.Sync()
	s.expectApplies(0)
	s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
}

func TestSDNNeverRemovesAVNetInUse(t *testing.T) {
	onBoth(t, 8, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		o.Proxmox.Guests = []pvesim.Guest{{VMID: 100, Node: "pve2", Running: true, Config: pvesim.Options{
			"name": "theirs", "hotplug": "0", "net0": "virtio=BC:24:11:00:01:00,bridge=vmbr0",
		}}}
		s, vlan, _ := sdnBuilt(t, o)
		plug := func(bridge string) {
			s.Must(s.PVE.Set(100, pvesim.Options{"net0": "virtio=BC:24:11:00:01:00,bridge=" + bridge}))
		}
		restart := func() { s.Must(s.PVE.DoGuest(100, "POST", "/status/reboot", nil)) }
		expectKept := func(status, message string) {
			t.Helper()
			s.Sync()
			s.expectApplies(0)
			s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")
			s.expectCluster(status, "~"+message)
		}

		s.NetBox.Tag(vlan, model.TagDestroy)
		s.beforeApply(func() { plug("web") })
		s.Once(engine.Request{})
		s.expectApplies(0)
		s.Sync()
		expectKept("blocked", "qemu/100 is on the vnet web")
		restart()
		s.Must(s.PVE.Set(100, pvesim.Options{"net0": "e1000=BC:24:11:00:01:00,bridge=vmbr0"}))
		expectKept("blocked", "qemu/100 is on the vnet web") // until it restarts
		s.zones(`{"zone": "lan", "purged": true}`)
		expectKept("blocked", "qemu/100 is on the vnet web")
		restart()
		s.Must(s.PVE.SetNodeOnline("pve2", false))
		expectKept("waiting", "qemu/100, which may use it, cannot be read")
		s.Must(s.PVE.SetNodeOnline("pve2", true))

		s.zones(sdnLAN)
		s.Sync()
		s.expectSDN("lan")
		// The tag is spent: a vnet that somebody makes anew stays.
		s.byHand("POST", "/vnets", pvesim.Options{"vnet": "web", "zone": "lan", "tag": "30"})
		s.byHand("PUT", "", nil)
		s.Sync()
		s.ExpectNoWrites(model.Proxmox)
		s.NetBox.Tag(vlan, "-"+model.TagDestroy)
		s.Sync()
		s.zones(`{"zone": "lan", "purged": true}`)
		s.Sync()
		s.expectSDN()
		s.NetBox.ExpectCount(scene.Prefixes, "", 1)
	})
}

func TestSDNFollowsEachNodesReload(t *testing.T) {
	s := sdnStart(t, scene.Options{Proxmox: pvesim.Spec{Nodes: []pvesim.Node{{Name: "pve1"}, {Name: "pve2"}, {Name: "pve3"}}}})
	s.zones(sdnLAN)
	_, prefix := s.network("web", 30)
	failed, good, away := s.order("one", "pve1", prefix), s.order("two", "pve2", prefix), s.order("three", "pve3", prefix)
	s.PVE.FailNextTask("srvreload", "command 'ifreload -a' failed: exit code 1")
	s.Must(s.PVE.SetNodeOnline("pve3", false))
	s.Sync()
	s.expectCluster("failed", "~the node pve1 could not load the SDN: command 'ifreload -a' failed")
	good.Again().Expect("status", "active")
	failed.Again().Expect("status", "staged", "pvebox_message", "~for the vnet web")
	s.Advance(time.Hour)
	s.Quiet()

	s.byHand("PUT", "", nil)
	s.Sync()
	failed.Again().Expect("status", "active")
	s.expectCluster("synced", "~the node pve3 is offline")

	s.Must(s.PVE.SetNodeOnline("pve3", true))
	s.Sync()
	s.expectApplies(1)
	away.Again().Expect("status", "active")
	s.expectCluster("synced", "")
}

func TestSDNAndANodesNetworkTakeTurns(t *testing.T) {
	s := sdnStart(t, scene.Options{Proxmox: pvesim.Spec{Nodes: []pvesim.Node{{Name: "pve1"}}}})
	device := s.NetBox.Tag(s.NetBox.One(scene.Devices, ""), model.TagManaged)
	s.Sync()
	s.NetBox.Post(scene.DevicePorts, `{"device": %s, "name": "vmbr2", "type": "bridge"}`, device)
	s.zones(strings.Replace(sdnLAN, "vmbr1", "vmbr2", 1))
	vlan, _ := s.network("web", 30)
	s.Sync()
	s.expectSDN("lan", "web:30", "lan-10.0.30.0-24:10.0.30.1")

	release := s.PVE.HoldTasks("reloadnetworkall")
	s.NetBox.Patch(vlan, `{"vid": 31}`)
	s.Once(engine.Request{})
	s.NetBox.Patch(s.NetBox.One(scene.DevicePorts, "name=vmbr2"), `{"mtu": 1400}`)
	s.Once(engine.Request{})
	s.ExpectNoWrites(model.Proxmox)
	release()
	s.Sync()
	if mtu := s.PVE.Node("pve1").Network["vmbr2"]["mtu"]; mtu != "1400" {
		t.Errorf("the MTU is %q", mtu)
	}
}

// The fault suite stops pvebox at reads and at writes to NetBox too.
func TestSDNStoppedAtAnyWriteLeavesNoLock(t *testing.T) {
	if !scene.IsLong() {
		t.Skip("only in a long run")
	}
	onBoth(t, 9, func(t *testing.T, major int) {
		o := scene.Options{Proxmox: pvesim.Spec{Major: major}}
		s := sdnStart(t, o)
		isWrite := func(r scene.Request) bool { return r.Side == model.Proxmox && r.IsWrite() }
		s.network("web", 30)
		for n := range 8 {
			for i, zone := range []string{sdnLAN, `{"zone": "lan", "purged": true}`} {
				s.zones(zone)
				if !s.Kill(1+n/2, n%2 == 1, isWrite) || s.PVE.SDN().Locked {
					t.Fatalf("write %d was not sent, or left a lock", 1+n/2)
				}
				s.Sync()
				s.expectSDN([][]string{{"lan", "web:30", "lan-10.0.30.0-24:10.0.30.1"}, nil}[i]...)
			}
		}
	})
}
