package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// wiredHosts has a pve1 whose second bridge has some options.
func wiredHosts(t *testing.T, vmbr1 options) hosts {
	t.Helper()
	return startHosts(t, scene.Options{StandIn: true, Proxmox: pvesim.Spec{Nodes: []pvesim.Node{{Interfaces: []pvesim.Interface{
		{Name: "eno1", Type: "eth"}, {Name: "eno2", Type: "eth"}, {Name: "eno3", Type: "eth"},
		{Name: "vmbr0", Type: "bridge", Options: options{"autostart": "1", "bridge_ports": "eno1", "cidr": "10.255.0.1/24"}},
		{Name: "vmbr1", Type: "bridge", Options: withOptions(options{"autostart": "1", "bridge_ports": "eno2"}, []options{vmbr1})},
	}}}}})
}

// afterNetworkWrite runs a function once, after the first write with a method to a node's network.
func (h hosts) afterNetworkWrite(method string, then func()) {
	var once sync.Once
	h.Wire.Intercept(func(e scene.Exchange) {
		if e.Pass(); e.Method == method && strings.HasSuffix(e.Path, "/network") {
			once.Do(then)
		}
	})
}

func (h hosts) expectNetworkUntouched(node string) {
	h.T.Helper()
	expect(h.Scene, "reloads of "+node, h.PVE.Node(node).Reloads, 0)
	expect(h.Scene, "something staged on "+node, h.PVE.Node(node).Staged != nil, false)
}

func TestABridgeMovesOntoABondAndKeepsWhatPveboxDoesNotOwn(t *testing.T) {
	theirs := options{"cidr": "198.51.100.1/24", "gateway": "198.51.100.254", "cidr6": "2001:db8::1/64", "bridge_vlan_aware": "1", "bridge_vids": "10-20", "comments": "Theirs"}
	h := wiredHosts(t, theirs)
	bond := h.addPort("pve1", "bond0", "lag", `"mtu": 9000`, `"bridge": `+h.port("pve1", "vmbr1").String())
	h.NetBox.Patch(h.port("pve1", "eno2"), `{"lag": %s, "bridge": null}`, bond)
	h.NetBox.Patch(h.port("pve1", "eno3"), `{"lag": %s}`, bond)
	h.NetBox.Patch(h.port("pve1", "vmbr1"), `{"mtu": 9000}`)
	planned := h.Plan()
	expectHealthy(h.Scene, h.Sync())
	expectPushes(h.Scene, "vmbr1", "network", "vmbr1", "network")
	expectText(h.Scene, "the plan", fmt.Sprint(planned.Changes), "proxmox create interface bond0", "proxmox update interface vmbr1")
	want := withOptions(options{"type": "bridge", "autostart": "1", "bridge_ports": "bond0", "mtu": "9000"}, []options{theirs})
	expect(h.Scene, "vmbr1", fmt.Sprint(h.PVE.Node("pve1").Network["vmbr1"]), fmt.Sprint(want))

	h.NetBox.Patch(h.Address("198.51.100.1"), `{"address": "198.51.100.2/24"}`)
	for _, name := range []string{"bond0", "vmbr1"} {
		h.NetBox.Patch(h.port("pve1", name), `{"mtu": null}`)
	}
	expectHealthy(h.Scene, h.Sync())
	want = withOptions(want, []options{{"cidr": "198.51.100.2/24", "mtu": ""}})
	expect(h.Scene, "vmbr1", fmt.Sprint(h.PVE.Node("pve1").Network["vmbr1"]), fmt.Sprint(want))
	expect(h.Scene, "reloads", h.PVE.Node("pve1").Reloads, 2)

	// A missing row is never intent.
	h.NetBox.Delete(bond)
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.port("pve1", "eno3").Expect("lag.name", "bond0")

	h.context(`{"on_drift": {"interfaces": "adopt"}}`)
	h.rewire("PUT", "bond0", options{"type": "bond", "slaves": "eno2"})
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.port("pve1", "eno3").Expect("lag", "")
}

func TestWhatWouldCutANodeOffIsHeld(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(hosts)
		reason string
	}{
		"purge":   {func(h hosts) { h.context(`{"bridges": {"vmbr0": {"purged": true}}}`) }, "removing it could cut"},
		"boot":    {func(h hosts) { h.context(`{"bridges": {"vmbr0": {"autostart": false}}}`) }, "changing its autostart could cut"},
		"port":    {func(h hosts) { h.NetBox.Patch(h.port("pve1", "eno1"), `{"bridge": null}`) }, "taking a member out could cut"},
		"address": {func(h hosts) { h.NetBox.Patch(h.Address("10.255.0.1"), `{"address": "10.255.0.9/24"}`) }, "changing its cidr could cut"},
		"dhcp":    {func(h hosts) { h.NetBox.Patch(h.port("pve1", "vmbr1"), `{"mtu": 1400}`) }, "its address method is dhcp"},
	} {
		t.Run(name, func(t *testing.T) {
			h := wiredHosts(t, options{"method": "dhcp"})
			h.addPort("pve1", "vmbr2", "bridge")
			c.edit(h)
			h.Sync()
			h.ExpectNoWrites(model.Proxmox)
			h.expectRow(h.device("pve1"), "blocked", c.reason)
		})
	}
}

func TestSomebodyElsesStagedChangesAreNeverApplied(t *testing.T) {
	h := hostsWith(t)
	theirs := func() { h.do("POST", "/nodes/pve1/network", options{"iface": "vmbr9", "type": "bridge"}) }
	theirs()
	h.addPort("pve1", "vmbr2", "bridge")
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.expectRow(h.device("pve1"), "waiting", "somebody has staged changes")

	h.do("DELETE", "/nodes/pve1/network", nil)
	h.afterNetworkWrite("POST", theirs)
	h.Sync()
	h.expectNetworkUntouched("pve1")
	h.expectRow(h.device("pve1"), "failed", "more than pvebox asked for", "vmbr9")

	expectHealthy(h.Scene, h.Sync())
	expect(h.Scene, "the bridges", h.wired("vmbr2", "type")+" "+h.wired("vmbr9", "type"), "bridge gone")
}

func TestARecordedEditThatWasNeverSentClaimsNothing(t *testing.T) {
	h := hostsWith(t)
	h.NetBox.Patch(h.port("pve1", "vmbr1"), `{"mtu": 1400}`)
	h.Kill(1, false, func(r scene.Request) bool { return r.IsWrite() && r.Side == model.Proxmox })
	h.do("PUT", "/nodes/pve1/network/vmbr1", options{"type": "bridge", "comments": "Theirs"})
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.expectRow(h.device("pve1"), "waiting", "somebody has staged changes")
}

func TestADeviceThatLosesItsTagNamesTheEditsThatAreStaged(t *testing.T) {
	cutShort := func(t *testing.T) hosts {
		t.Helper()
		h := hostsWith(t)
		h.addPort("pve1", "vmbr2", "bridge")
		h.Kill(1, false, func(r scene.Request) bool { return r.Method == http.MethodPut && strings.HasSuffix(r.Path, "/network") })
		h.NetBox.Tag(h.device("pve1"), "-"+model.TagManaged)
		h.Sync()
		h.ExpectNoWrites(model.Proxmox)
		h.expectRow(h.device("pve1"), "blocked", "are staged on the node (vmbr2)", "a reboot would apply them")
		h.Quiet()
		return h
	}
	t.Run("until the tag is back", func(t *testing.T) {
		h := cutShort(t)
		h.NetBox.Tag(h.device("pve1"), model.TagManaged)
		expectHealthy(h.Scene, h.Sync())
		expect(h.Scene, "the bridge", h.wired("vmbr2", "type"), "bridge")
	})
	t.Run("until a person has reverted them", func(t *testing.T) {
		h := cutShort(t)
		h.do("DELETE", "/nodes/pve1/network", nil)
		h.Sync()
		h.expectNetworkUntouched("pve1")
		h.expectRow(h.device("pve1"), "mirrored")
	})
}

func TestAnEditThatWouldLoseAHiddenAddressIsDiscarded(t *testing.T) {
	h := wiredHosts(t, options{"cidr": "198.51.100.1/24", "further_addresses": "198.51.100.7/24"})
	h.addPort("pve1", "vmbr2", "bridge")
	for range 2 {
		h.Sync()
		h.expectNetworkUntouched("pve1")
		h.expectRow(h.device("pve1"), "failed", "the address 198.51.100.7 would be lost")
	}
}

func TestNodesAreRewiredOneAtATime(t *testing.T) {
	h := startHosts(t, scene.Options{StandIn: true, Proxmox: pvesim.Spec{Nodes: []pvesim.Node{{}, {}, {}}}})
	for _, node := range []string{"pve2", "pve3"} {
		h.NetBox.Tag(h.device(node), model.TagManaged)
		h.addPort(node, "vmbr2", "bridge")
	}
	h.afterNetworkWrite("PUT", func() { h.Must(h.PVE.SetNodeOnline("pve2", false)) })
	for range 3 {
		h.Once(engine.Request{})
	}
	h.expectRow(h.device("pve2"), "failed", "has not come back")
	h.expectRow(h.device("pve3"), "waiting", "pve2 is not done")
	h.expectNetworkUntouched("pve3")

	h.Must(h.PVE.SetNodeOnline("pve2", true))
	expectHealthy(h.Scene, h.Sync())
	expect(h.Scene, "reloads", fmt.Sprint(h.PVE.Node("pve1").Reloads, h.PVE.Node("pve2").Reloads, h.PVE.Node("pve3").Reloads), "0 1 1")
}

func TestANetworkThatFailsToLoadStopsTheOthers(t *testing.T) {
	h := hostsWith(t)
	h.NetBox.Tag(h.device("pve2"), model.TagManaged)
	h.addPort("pve1", "vmbr2", "bridge")
	h.addPort("pve2", "vmbr2", "bridge")
	// Proxmox puts the file in place before it loads it.
	h.PVE.FailNextTask("srvreload", "command 'ifreload -a' failed: exit code 1")
	h.afterNetworkWrite("PUT", func() { h.do("PUT", "/nodes/pve1/network", nil) })
	h.Sync()
	h.expectRow(h.device("pve1"), "failed", "could not load it", "exit code 1")
	h.expectNetworkUntouched("pve2")
	h.Quiet()

	h.Resolve("node/pve1", model.Proxmox)
	expectHealthy(h.Scene, h.Sync())
	expect(h.Scene, "reloads of pve2", h.PVE.Node("pve2").Reloads, 1)
}
