package promise

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// listZone asks for the zone lan, with the vnet web and one subnet.
func listZone(s *scene.Scene) (vlan, prefix scene.Row) {
	s.Sync()
	nb := s.NetBox
	vlan = nb.Tag(nb.Post(scene.VLANs, `{"vid": 30, "name": "web", "group": %s}`, nb.Named("ipam/vlan-groups", "guests")), model.TagManaged)
	prefix = nb.Tag(nb.Post(scene.Prefixes, `{"prefix": "10.0.30.0/24", "vlan": %s, "custom_fields": {"pvebox_gateway": "10.0.30.1"}}`, vlan), model.TagManaged)
	nb.Patch(nb.Tag(nb.One(scene.Clusters, ""), model.TagManaged),
		`{"custom_fields": {"pvebox_resources": {"zones": [{"zone": "lan", "type": "vlan", "bridge": "vmbr1", "vlan_group": "guests"}]}}}`)
	return vlan, prefix
}

func expectVNet(s *scene.Scene, want string) {
	s.T.Helper()
	state := s.PVE.SDN()
	expect(s, "the vnet's tag and gateway", state.VNets["web"]["tag"]+" "+state.Subnets["lan-10.0.30.0-24"]["gateway"], want)
	expect(s, "whether the SDN is left pending or locked", state.Pending || state.Locked, false)
}

var sdnMade = story{
	name: "SDN apply", options: with(func() pvesim.Spec { return oneNode() }), usualReads: true,
	before: func(s *scene.Scene) { listZone(s) },
	check: func(s *scene.Scene) {
		expectVNet(s, "30 10.0.30.1")
		expect(s, "the reloads", s.PVE.Node("pve1").Reloads, 1)
	},
	// An edit that Proxmox refuses holds up only itself: the rest is applied, and it follows with an apply of its own.
	excused: func(s *scene.Scene) bool {
		journal := strings.Join(scene.Column(s.NetBox.List(scene.Journal, ""), "comments"), "\n")
		if s.PVE.Node("pve1").Reloads != 2 || !strings.Contains(journal, "the SDN edit request failed") {
			return false
		}
		expectVNet(s, "30 10.0.30.1")
		return true
	},
}

// sdnHistory edits a VLAN and its prefix, while somebody works in Proxmox and pvebox is stopped at random.
type sdnHistory struct {
	*scene.Scene
	vlan, prefix scene.Row
	vid          int
	gateway      string
	// marked is the VLAN's tag for removal, and plugged whether the guest is on the vnet.
	marked, plugged bool
	// edited and staged are somebody's pending edits of the SDN and of a node.
	edited, staged bool
}

func (h *sdnHistory) edit(rt *rapid.T) {
	switch rapid.SampledFrom([]string{"VID", "gateway", "mark"}).Draw(rt, "edit") {
	case "VID":
		h.vid = rapid.IntRange(30, 32).Draw(rt, "vid")
		h.NetBox.Patch(h.vlan, `{"vid": %d}`, h.vid)
	case "gateway":
		h.gateway = rapid.SampledFrom([]string{"", "10.0.30.1", "10.0.30.2"}).Draw(rt, "gateway")
		h.NetBox.Patch(h.prefix, `{"custom_fields": {"pvebox_gateway": %q}}`, h.gateway)
	default:
		h.mark(!h.marked)
	}
}

func (h *sdnHistory) mark(marked bool) {
	h.marked = marked
	h.NetBox.Tag(h.vlan, map[bool]string{false: "-"}[marked]+model.TagDestroy)
}

func (h *sdnHistory) pend(edited, staged bool) {
	do := func(method, path string, params options) { _, err := h.PVE.Do(method, path, params); h.Must(err) }
	if edited && !h.edited {
		do("POST", "/cluster/sdn/zones", options{"zone": "theirs", "type": "simple"})
	} else if h.edited && !edited {
		do("DELETE", "/cluster/sdn/zones/theirs", nil)
	}
	if staged && !h.staged {
		do("POST", "/nodes/pve1/network", options{"iface": "vmbr5", "type": "bridge"})
	} else if h.staged && !staged {
		do("DELETE", "/nodes/pve1/network", nil)
	}
	h.edited, h.staged = edited, staged
}

func (h *sdnHistory) person(rt *rapid.T) {
	if what := rapid.IntRange(0, 2).Draw(rt, "what"); what < 2 {
		h.pend(h.edited != (what == 0), h.staged != (what == 1))
		return
	}
	h.plugged = !h.plugged && h.PVE.SDN().VNets["web"] != nil
	h.Must(h.PVE.Set(101, options{"net0": "virtio=" + mac(101) + ",bridge=" + map[bool]string{true: "web", false: "vmbr0"}[h.plugged]}))
}

func (h *sdnHistory) pass(rt *rapid.T) {
	h.Kill(rapid.IntRange(1, 5).Draw(rt, "stopped at"), rapid.Bool().Draw(rt, "after"),
		func(r scene.Request) bool { return r.Side == model.Proxmox && r.IsWrite() })
	state := h.PVE.SDN()
	expect(h.Scene, "whether somebody's edit was applied", state.Zones["theirs"] != nil || h.PVE.Node("pve1").Network["vmbr5"] != nil, false)
	expect(h.Scene, "whether the guest has lost its vnet", h.plugged && state.VNets["web"] == nil, false)
	expect(h.Scene, "whether the SDN is locked", state.Locked, false)
}

func TestRandomSDNHistoriesApplyOnlyWhatNetBoxAsks(t *testing.T) {
	needLong(t)
	startRandom(t)
	rapid.Check(t, func(rt *rapid.T) {
		h := &sdnHistory{vid: 30, gateway: "10.0.30.1", Scene: scene.Start(rapidTB{t, rt}, scene.Options{
			StandIn: true, Config: allowAll, Proxmox: oneNode(vm(101, "web")),
		})}
		h.EndsUnsettled() // A history that rapid cuts short may end anywhere.
		h.vlan, h.prefix = listZone(h.Scene)
		for i := range rapid.IntRange(1, 12).Draw(rt, "passes") {
			if i > 0 {
				h.edit(rt)
			}
			if rapid.Bool().Draw(rt, "somebody at "+strconv.Itoa(i)) {
				h.person(rt)
			}
			h.pass(rt)
		}
		h.pend(false, false)
		h.mark(false)
		h.Advance(time.Hour)
		h.Sync()
		expectVNet(h.Scene, fmt.Sprint(h.vid, " ", h.gateway))
		h.Quiet()
	})
}
