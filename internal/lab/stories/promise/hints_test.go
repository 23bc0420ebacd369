package promise

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// hinted is the model of the MTU of one guest's NIC, which the listing does not show.
type hinted struct {
	vmid      int
	port      scene.Row
	nic       string
	container bool
	managed   bool
	pve, nb   string
	// due is true if the next pass must bring the two sides together. Any pass may.
	due bool
}

// hintHistory has a daemon that reads one guest a pass in turn, and loses hints in every way.
type hintHistory struct {
	*scene.Scene
	guests        []*hinted
	serial        int
	sinceFullPass time.Duration
}

func newHintHistory(t *testing.T, rt *rapid.T) *hintHistory {
	h, spec := &hintHistory{}, pvesim.Spec{}
	for i := range 6 {
		g := map[bool]func(int, string, ...options) pvesim.Guest{false: vm, true: container}[i%2 == 1](101+i, fmt.Sprint("guest", i))
		g.Node = fmt.Sprint("pve", 1+i/3)
		spec.Guests = append(spec.Guests, g)
	}
	h.Scene = scene.Start(rapidTB{t, rt}, scene.Options{StandIn: true, Resident: true, GuestsInTurn: 1, Proxmox: spec})
	h.EndsUnsettled() // A history that rapid cuts short may end anywhere.
	h.Manage("guest2", "guest3")
	for i := range 6 {
		h.guests = append(h.guests, &hinted{vmid: 101 + i, port: h.Interface(fmt.Sprint("guest", i), "net0"), nic: spec.Guests[i].Config["net0"], container: i%2 == 1, managed: i/2 == 1})
	}
	h.wait(time.Hour)
	h.pass(rt)
	return h
}

func (h *hintHistory) edit(rt *rapid.T) {
	h.serial++
	g, text := h.guests[rapid.IntRange(0, len(h.guests)-1).Draw(rt, "guest")], fmt.Sprint(1300+h.serial)
	switch rapid.SampledFrom([]string{"in Proxmox", "in the file", "in NetBox"}).Draw(rt, "where") {
	case "in Proxmox":
		h.Must(h.PVE.Set(g.vmid, options{"net0": g.nic + ",mtu=" + text}))
		g.pve, g.due = text, g.due || !g.container
	case "in the file":
		h.Must(h.PVE.Overwrite(g.vmid, options{"net0": g.nic + ",mtu=" + text}))
		g.pve = text
	default:
		h.NetBox.Patch(g.port, `{"mtu": %s}`, text)
		g.nb, g.due = text, true
	}
}

func (h *hintHistory) spoilLog(rt *rapid.T) {
	node := rapid.SampledFrom(h.PVE.NodeNames()).Draw(rt, "node")
	switch rapid.SampledFrom([]string{"a flood", "a few logins", "a restart"}).Draw(rt, "what") {
	case "a flood":
		h.PVE.LogIn(1500)
	case "a few logins":
		h.PVE.LogIn(3)
	default:
		h.Must(h.PVE.RestartClusterService(node))
		h.wait(2 * time.Second) // Proxmox drops the lines of the same second.
	}
}

func (h *hintHistory) wait(d time.Duration) {
	h.Advance(d)
	if h.sinceFullPass += d; h.sinceFullPass >= model.DefaultSettings().FullPassInterval {
		h.sinceFullPass = 0
		for _, g := range h.guests {
			g.due = true
		}
	}
}

// pass checks that each guest is as it was or as a full pass would leave it, and never anything else.
func (h *hintHistory) pass(rt *rapid.T) {
	h.SyncWith(engine.Request{Woken: rapid.Bool().Draw(rt, "woken")})
	for _, g := range h.guests {
		_, pve, _ := strings.Cut(h.PVE.Guest(g.vmid).Config["net0"], "mtu=")
		pve, _, _ = strings.Cut(pve, ",")
		nb := g.port.Again().Get("mtu")
		if !g.due && pve == g.pve && nb == g.nb {
			continue
		}
		if g.due = false; g.managed {
			g.pve = g.nb
		} else {
			g.nb = g.pve
		}
		expect(h.Scene, fmt.Sprintf("%d's MTU in Proxmox and NetBox", g.vmid), pve+"|"+nb, g.pve+"|"+g.nb)
	}
}

func TestRandomHistoriesWithLostHintsEndAsAFullPassWould(t *testing.T) {
	startRandom(t)
	rapid.Check(t, func(rt *rapid.T) {
		h := newHintHistory(t, rt)
		steps := []func(*rapid.T){h.edit, h.edit, h.edit, h.spoilLog, h.pass, func(rt *rapid.T) { h.wait(4 * time.Minute); h.pass(rt) }}
		for range map[bool]int{false: 8, true: 30}[scene.IsLong()] {
			steps[rapid.IntRange(0, len(steps)-1).Draw(rt, "step")](rt)
		}
		h.wait(model.DefaultSettings().FullPassInterval)
		h.pass(rt)
		h.Quiet()
	})
}
