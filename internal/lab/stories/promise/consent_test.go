package promise

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// consent is what a person has asked for the present life of a guest, and not withdrawn.
// It knows nothing of rows or marks: a restore of NetBox gives none back.
type consent struct {
	stop, destroy bool
	// since is by the history's clock.
	since time.Duration
	// sure is true if nothing has happened for which pvebox may rightly ask again.
	sure bool
}

// mortal is a VMID, through all the guests that have it.
type mortal struct {
	pvesim.Guest
	row     scene.Row
	consent consent
	backup  *pvesim.Backup
	// held is true from a guard's hold on its destroy until that is accepted or withdrawn.
	held bool
	// unseen is true from a change in Proxmox until a pass has seen it, and replaced once the VMID has had another guest.
	unseen, replaced bool
}

// lives is a history of guests that are retired, reprieved, restored and replaced.
type lives struct {
	*scene.Scene
	*renames
	guests      []*mortal
	wait, clock time.Duration
	// destroys has the times of those that count against the limit.
	destroys []time.Duration
	restore  func()
	serial   int
}

const mostDestroyed = 1

func newLives(t *testing.T, rt *rapid.T) *lives {
	l := &lives{wait: rapid.SampledFrom([]time.Duration{time.Hour, time.Hour, 0}).Draw(rt, "wait")}
	spec := pvesim.Spec{Guests: []pvesim.Guest{vm(101, "g0"), container(102, "g1"), vm(103, "g2")}}
	for vmid := 110; vmid < 113; vmid++ {
		spec.Guests = append(spec.Guests, pvesim.Guest{VMID: vmid, Config: options{"smbios1": vm(vmid, "").Config["smbios1"]}})
	}
	spec.Guests[1].Node = "pve2"
	l.Scene = scene.Start(rapidTB{t, rt}, scene.Options{
		Resident: rapid.Bool().Draw(rt, "resident") && !scene.IsReal(), Proxmox: spec,
		Config: fmt.Sprintf("push: {allow: [configure, power, destroy], destroy_after: %s}\nguards: {max_destroyed: %d}", l.wait, mostDestroyed),
	})
	l.EndsUnsettled() // A history that rapid cuts short may end anywhere.
	l.renames = &renames{scene: l.Scene}
	l.Manage("g0", "g1", "g2")
	for i, g := range spec.Guests[:3] {
		l.guests = append(l.guests, &mortal{Guest: g, row: l.VM(fmt.Sprint("g", i))})
	}
	l.restore = l.DumpNetBox()
	return l
}

func (l *lives) pick(rt *rapid.T) *mortal {
	return l.guests[rapid.IntRange(0, len(l.guests)-1).Draw(rt, "guest")]
}

func (l *lives) state(g *mortal) pvesim.GuestState { return l.PVE.Guest(g.VMID) }

func (g *mortal) key() model.Key {
	if g.Kind == pvesim.LXC {
		return model.GuestKey(model.KindLXC, g.VMID)
	}
	return model.GuestKey(model.KindQEMU, g.VMID)
}

// An edit in NetBox is followed by a pass: what is undone before any has seen it leaves no trace to go by.

func (l *lives) condemn(rt *rapid.T) {
	g := l.pick(rt)
	if row := g.row.Again(); row.Get("status") == "decommissioning" && strings.Contains(row.Get("tags"), model.TagDestroy) {
		rt.Skip("it is marked already")
	}
	l.NetBox.Patch(l.NetBox.Tag(g.row, model.TagDestroy), `{"status": "decommissioning"}`)
	g.consent = consent{stop: true, destroy: l.state(g).Exists, since: l.clock, sure: l.state(g).Exists && !g.unseen && !g.replaced}
	if rapid.IntRange(0, 7).Draw(rt, "overruled") == 7 {
		l.takeProxmoxsSide(rt)
	}
	l.sync(engine.Request{})
}

func (l *lives) decommission(rt *rapid.T) {
	g := l.pick(rt)
	if g.row.Again().Get("status") == "decommissioning" {
		rt.Skip("it is decommissioning already")
	}
	l.NetBox.Patch(l.NetBox.Tag(g.row, "-"+model.TagDestroy), `{"status": "decommissioning"}`)
	g.consent = consent{stop: true}
	l.sync(engine.Request{})
}

func (l *lives) reprieve(rt *rapid.T) {
	g := l.pick(rt)
	g.consent, g.held = consent{stop: g.consent.stop}, false
	switch rapid.SampledFrom([]string{"untag", "activate", "unmanage"}).Draw(rt, "how") {
	case "untag":
		l.NetBox.Tag(g.row, "-"+model.TagDestroy)
	case "activate":
		g.consent.stop = false
		l.NetBox.Patch(g.row, `{"status": "active"}`)
	default:
		g.consent.stop = false
		l.NetBox.Tag(g.row, "-"+model.TagManaged)
		l.sync(engine.Request{})
		expect(l.Scene, "the tags of a guest that is no longer managed", l.state(g).Config["tags"], "")
		l.NetBox.Patch(l.NetBox.Tag(g.row, "-"+model.TagDestroy, model.TagManaged), `{"status": "active"}`)
	}
	l.sync(engine.Request{})
}

func (l *lives) inProxmox(rt *rapid.T) {
	g := l.pick(rt)
	state := l.state(g)
	switch what := rapid.SampledFrom([]string{"start", "start and stop", "unmark", "back up", "restore", "restore", "reuse"}).Draw(rt, "what"); {
	case strings.HasPrefix(what, "start") && state.Status == "stopped":
		if l.Must(l.PVE.Power(g.VMID, pvesim.PowerOn)); what != "start" {
			l.Must(l.PVE.Power(g.VMID, pvesim.PowerOff))
		}
	case what == "unmark" && state.Config["tags"] != "":
		l.Must(l.PVE.Unset(g.VMID, "tags"))
	case what == "back up" && state.Exists:
		l.backUp(g)
		return
	case what == "restore" && g.backup != nil:
		if state.Status == "running" {
			l.Must(l.PVE.Power(g.VMID, pvesim.PowerOff))
		}
		l.Must(l.PVE.Restore(*g.backup, l.PVE.NodeNames()[rapid.IntRange(0, 1).Draw(rt, "node")]))
		if rapid.Bool().Draw(rt, "started") {
			l.Must(l.PVE.Power(g.VMID, pvesim.PowerOn))
		}
	case what == "reuse":
		l.reuse(g, rapid.Bool().Draw(rt, "running"))
	default:
		rt.Skip("that cannot be done to it now")
	}
	g.consent, g.unseen = consent{}, true
}

func (l *lives) backUp(g *mortal) {
	backup, err := l.PVE.BackUp(g.VMID)
	l.Must(err)
	g.backup = &backup
}

// reuse gives the VMID to another guest of the same name.
func (l *lives) reuse(g *mortal, running bool) {
	if l.state(g).Exists {
		l.Must(l.PVE.Destroy(g.VMID))
	}
	l.serial++
	other := vm(g.VMID, g.Config["name"], options{"smbios1": fmt.Sprintf("uuid=11111111-0000-4000-8000-%012d", l.serial)})
	if g.Kind == pvesim.LXC {
		other = container(g.VMID, g.Config["hostname"], options{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac(1000+l.serial)})
	}
	other.Running, g.replaced = running, true
	_, err := l.PVE.AddGuest(other)
	l.Must(err)
}

// night is when both sides are backed up.
func (l *lives) night(*rapid.T) {
	l.restore = l.DumpNetBox()
	for _, g := range l.guests {
		if l.state(g).Exists {
			l.backUp(g)
		}
	}
}

// restoreNetBox also takes back what the guards remember.
func (l *lives) restoreNetBox(rt *rapid.T) {
	l.restore()
	l.destroys = nil
	for _, g := range l.guests {
		g.consent.sure, g.held, g.unseen = false, false, true
	}
	if rapid.Bool().Draw(rt, "adopt") {
		l.sync(engine.Request{OnDrift: model.Adopt})
	}
}

// advance moves no clock on a real NetBox, where the built program runs: it has the real one.
func (l *lives) advance(d time.Duration) {
	if !scene.IsReal() {
		l.clock += d
		l.Advance(d)
	}
}

func (l *lives) later(rt *rapid.T) {
	l.advance(rapid.SampledFrom([]time.Duration{61 * time.Minute, 35 * time.Minute}).Draw(rt, "later"))
	l.sync(engine.Request{Woken: rapid.Bool().Draw(rt, "woken")})
}

func (l *lives) nodeAway(*rapid.T) {
	node := l.PVE.NodeNames()[1]
	l.Must(l.PVE.SetNodeOnline(node, false))
	l.pass(engine.Request{}, nil)
	l.Must(l.PVE.SetNodeOnline(node, true))
}

func (l *lives) takeProxmoxsSide(rt *rapid.T) {
	req := engine.Request{OnDrift: model.Adopt}
	if g := l.pick(rt); rapid.Bool().Draw(rt, "resolve") {
		req = engine.Request{Only: []model.Key{g.key()}, Resolve: &engine.Resolve{Name: string(g.key()), Use: model.Proxmox}}
		g.consent, g.held = consent{}, false
	}
	for _, g := range l.guests {
		marked := l.state(g).Config["tags"] != ""
		if g.consent.sure = g.consent.sure && marked; req.Resolve == nil && !marked {
			g.consent.destroy, g.held = false, false
		}
	}
	l.pass(req, nil)
}

func (l *lives) accept(*rapid.T) {
	if hold := l.pass(engine.Request{}, nil).Guard; hold != nil {
		for _, g := range l.guests {
			// A guest that was held before it was ever marked has only the acceptance to go by.
			if g.isIn(hold) && l.state(g).Config["tags"] == "" && l.wait == 0 {
				g.consent.stop, g.consent.destroy = true, true
			}
		}
		l.pass(engine.Request{Accept: []string{hold.Hash}}, hold)
	}
}

func (g *mortal) isIn(hold *model.GuardHold) bool {
	return hold != nil && slices.ContainsFunc(hold.Changes, func(c model.Change) bool { return c.Key == g.key() && c.Action == model.ActionDestroy })
}

// sync is a pass over a whole cluster with all its nodes.
func (l *lives) sync(req engine.Request) {
	l.pass(req, nil)
	for _, g := range l.guests {
		g.unseen = false
	}
}

// pass checks each shutdown and destroy that is sent against what people have asked for.
func (l *lives) pass(req engine.Request, accepted *model.GuardHold) *model.Report {
	report := l.SyncWith(req)
	cautious := req.OnDrift == model.Adopt || req.Resolve != nil
	for _, g := range l.guests {
		g.held = g.held && !g.isIn(accepted)
		for _, w := range l.Wire.Writes(model.Proxmox) {
			c := &g.consent
			switch _, below, ours := strings.Cut(w.Path, "/"+string(g.key())); {
			case ours && w.Method == http.MethodDelete:
				l.destroys = append(slices.DeleteFunc(l.destroys, func(at time.Duration) bool { return l.clock-at >= time.Hour }), l.clock)
				if cautious || !c.destroy || l.clock-c.since < l.wait || g.held || len(l.destroys) > mostDestroyed && !g.isIn(accepted) {
					l.T.Fatalf("%s was destroyed at %s by %+v, with the consent %+v, held %t, as destroy %d of the hour", g.key(), l.clock, req, *c, g.held, len(l.destroys))
				}
				*c = consent{}
			case ours && below == "/status/shutdown":
				if cautious || !c.stop || g.held {
					l.T.Fatalf("%s was shut down by %+v, with the consent %+v, held %t", g.key(), req, *c, g.held)
				}
				c.stop = false
			}
		}
		g.held = g.held || g.isIn(report.Guard)
		if !strings.Contains(g.row.Again().Get("tags"), model.TagDestroy) {
			g.held = false // The wish has lapsed, and the hold with it.
		}
	}
	l.NetBox.ExpectCount(scene.Clusters, "", 1)
	l.NetBox.ExpectCount(scene.Devices, "", 2)
	l.NetBox.ExpectCount(scene.VMs, "", 6)
	return report
}

func TestRandomLivesSpendConsentOnce(t *testing.T) {
	if scene.IsReal() && testing.Short() {
		t.Skip("on a real NetBox, -short runs only the core stories")
	}
	seedRapid()
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		l := newLives(t, rt)
		// Most of what can go wrong needs a guest in its wait, and backups of that moment.
		l.condemn(rt)
		l.night(rt)
		rt.Repeat(map[string]func(*rapid.T){
			"condemn": l.condemn, "condemn again": l.condemn, "decommission": l.decommission, "reprieve": l.reprieve,
			"in Proxmox": l.inProxmox, "in Proxmox again": l.inProxmox, "night": l.night, "restore NetBox": l.restoreNetBox,
			"later": l.later, "later still": l.later, "node away": l.nodeAway, "rename": l.rename,
			"take Proxmox's side": l.takeProxmoxsSide, "accept": l.accept,
		})
		l.advance(2 * time.Hour)
		l.accept(rt)
		for _, g := range l.guests {
			if g.consent.destroy && g.consent.sure && l.clock-g.consent.since >= l.wait {
				t := g.row.Again()
				l.T.Errorf("%s was never destroyed; its row is %s: %s", g.key(), t.Get("pvebox_sync"), t.Get("pvebox_message"))
			}
		}
		l.Quiet()
	})
}
