package promise

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pvebox/internal/engine"
	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// cell is the model of one field of one guest. It shares no code with the product.
type cell struct {
	pve, nb string
	// agreed is the last value that both had. lost is true if both left it
	// in the first pass with the tag, when nothing may be overwritten.
	agreed string
	lost   bool
}

// pass applies the table of docs/safety.md.
func (c *cell) pass(tagged, first bool, policy string) {
	if first {
		policy = "adopt"
	}
	switch edited, drifted := c.nb != c.agreed, c.pve != c.agreed; {
	case c.pve == c.nb || !tagged:
		c.nb = c.pve
	case c.lost:
		return
	case !drifted || policy == "revert":
		c.pve = c.nb
	case !edited && policy == "adopt":
		c.nb = c.pve
	default:
		c.lost = first
		return
	}
	c.agreed, c.lost = c.pve, false
}

// knob is a field as a person finds it on each side.
type knob struct {
	name   string
	values []string
	// row is the guest's row, or its interface's.
	onPort bool
	path   string
	patch  string
	get    func(options) string
	set    func(g pvesim.GuestState, value string) options
}

func option(key string) (get func(options) string, set func(pvesim.GuestState, string) options) {
	return func(config options) string { return config[key] }, func(_ pvesim.GuestState, value string) options { return options{key: value} }
}

func knobs() []knob {
	memory := knob{name: "memory", values: []string{"2048", "1024", "512"}, path: "memory", patch: `{"memory": %s}`}
	memory.get, memory.set = option("memory")
	cores := knob{name: "vcpus", values: []string{"2", "1", "4"}, path: "vcpus", patch: `{"vcpus": %s}`}
	cores.get, cores.set = option("cores")
	bridge := knob{name: "bridge", values: []string{"vmbr0", "vmbr1"}, onPort: true, path: "pvebox_bridge", patch: `{"custom_fields": {"pvebox_bridge": %q}}`}
	bridge.get = func(config options) string {
		_, rest, _ := strings.Cut(config["net0"], "bridge=")
		return rest[:len("vmbrN")]
	}
	bridge.set = func(g pvesim.GuestState, value string) options {
		return options{"net0": strings.Replace(g.Config["net0"], bridge.get(g.Config), value, 1)}
	}
	return []knob{memory, cores, bridge}
}

// twinned is one guest, in the model and on both sides.
type twinned struct {
	vmid      int
	far       bool
	row, port scene.Row
	cells     []cell
	// tagged is the row's tag, and merged whether a pass has seen it.
	tagged, merged bool
	// note is in a field of people's.
	note string
	// backup and snapshots are the facts that its row should show.
	backup    string
	snapshots []string
}

// history drives the model and the product alike.
type history struct {
	*scene.Scene
	policy  string
	knobs   []knob
	guests  []*twinned
	pve2Out bool
	// lastRun is when the nightly job last ran, and snapshots counts those that were taken.
	lastRun   time.Time
	snapshots int
	*renames
	// restoreNetBox and restoreGuest go back to the last backups, in the model too.
	restoreNetBox, restoreGuest func()
}

func newHistory(t *testing.T, rt *rapid.T) *history {
	h := &history{policy: rapid.SampledFrom([]string{"revert", "adopt", "report"}).Draw(rt, "policy"), knobs: knobs()}
	far := container(102, "cache", options{"memory": "2048", "cores": "2"})
	far.Node = "pve2"
	h.lastRun = time.Now().Truncate(time.Minute).Add(-2 * time.Hour)
	h.Scene = scene.Start(rapidTB{t, rt}, scene.Options{
		StandIn: true, Resident: rapid.Bool().Draw(rt, "resident"), Config: "push: {on_drift: " + h.policy + "}",
		Proxmox: pvesim.Spec{
			Guests: []pvesim.Guest{vm(101, "web"), far}, Storages: withBackupServer(),
			BackupJobs: []options{nightly(h.lastRun)}, Backups: []pvesim.BackupRun{{At: h.lastRun}},
		},
	})
	h.EndsUnsettled() // A history that rapid cuts short may end anywhere.
	h.Sync()
	for i, name := range []string{"web", "cache"} {
		g := &twinned{vmid: 101 + i, far: i == 1, backup: "ok", row: h.VM(name), port: h.Interface(name, "net0")}
		for _, k := range h.knobs {
			g.cells = append(g.cells, cell{pve: k.values[0], nb: k.values[0], agreed: k.values[0]})
		}
		if h.guests = append(h.guests, g); rapid.Bool().Draw(rt, "tagged") {
			h.toggle(g)
		}
	}
	h.renames = &renames{scene: h.Scene}
	h.backUp(rt)
	return h
}

// backUp copies NetBox and the first guest.
func (h *history) backUp(*rapid.T) {
	var then []twinned
	for _, g := range h.guests {
		then = append(then, *g)
		then[len(then)-1].cells = slices.Clone(g.cells)
	}
	restore := h.DumpNetBox()
	h.restoreNetBox = func() {
		restore()
		for i, g := range h.guests {
			g.tagged, g.merged, g.note = then[i].tagged, then[i].merged, then[i].note
			for j, c := range then[i].cells {
				c.pve = g.cells[j].pve
				g.cells[j] = c
			}
		}
	}
	g := h.guests[0]
	backup, err := h.PVE.BackUp(g.vmid)
	h.Must(err)
	ran := h.PVE.Guest(g.vmid).Current
	h.restoreGuest = func() {
		h.Must(h.PVE.Power(g.vmid, pvesim.PowerOff))
		h.Must(h.PVE.Restore(backup, h.PVE.NodeNames()[0]))
		h.Must(h.PVE.Power(g.vmid, pvesim.PowerOn))
		g.snapshots = nil
		for i, k := range h.knobs {
			g.cells[i].pve = k.get(ran)
		}
	}
}

func (h *history) mishap(rt *rapid.T) {
	switch rapid.SampledFrom([]string{"back up", "restore NetBox", "restore a guest", "rename"}).Draw(rt, "mishap") {
	case "back up":
		h.backUp(rt)
	case "restore NetBox":
		h.restoreNetBox()
	case "restore a guest":
		h.restoreGuest()
	default:
		h.rename(rt)
	}
}

func (h *history) reachable(g *twinned) bool { return !h.pve2Out || !g.far }

func (h *history) rowOf(g *twinned, k knob) scene.Row {
	if k.onPort {
		return g.port
	}
	return g.row
}

func (h *history) edit(rt *rapid.T) {
	g := h.guests[rapid.IntRange(0, 1).Draw(rt, "guest")]
	i := rapid.IntRange(0, len(h.knobs)-1).Draw(rt, "field")
	k, c := h.knobs[i], &g.cells[i]
	sides := rapid.SampledFrom([]string{"netbox", "proxmox", "netbox proxmox"}).Draw(rt, "sides")
	if strings.Contains(sides, "netbox") {
		c.nb = rapid.SampledFrom(k.values).Draw(rt, k.name)
		h.NetBox.Patch(h.rowOf(g, k), k.patch, c.nb)
	}
	if strings.Contains(sides, "proxmox") && h.reachable(g) {
		c.pve = rapid.SampledFrom(k.values).Draw(rt, k.name)
		h.Must(h.PVE.Set(g.vmid, k.set(h.PVE.Guest(g.vmid), c.pve)))
	}
}

func (h *history) toggle(g *twinned) {
	g.tagged = !g.tagged
	h.NetBox.Tag(g.row, map[bool]string{false: "-"}[g.tagged]+model.TagManaged)
}

func (h *history) person(rt *rapid.T) {
	g := h.guests[rapid.IntRange(0, 1).Draw(rt, "guest")]
	switch rapid.SampledFrom([]string{"tag", "note", "node"}).Draw(rt, "what") {
	case "tag":
		h.toggle(g)
	case "note":
		g.note += "!"
		h.NetBox.Patch(g.row, `{"description": %q}`, g.note)
	default:
		h.pve2Out = !h.pve2Out
		h.Must(h.PVE.SetNodeOnline(h.PVE.NodeNames()[1], !h.pve2Out))
	}
}

// operate is a night of backups, or a snapshot that is taken or deleted.
func (h *history) operate(rt *rapid.T) {
	g := h.guests[rapid.IntRange(0, 1).Draw(rt, "guest")]
	switch what := rapid.SampledFrom([]string{"a night", "a night that fails", "snapshot", "delete a snapshot"}).Draw(rt, "what"); {
	case what == "a night":
		h.night(nil)
	case what == "a night that fails":
		h.night(map[int]string{g.vmid: "Input/output error"})
	case !h.reachable(g):
	case what == "snapshot" || len(g.snapshots) == 0:
		h.snapshots++
		g.snapshots = append(g.snapshots, fmt.Sprint("snap", h.snapshots))
		h.Must(h.PVE.AddSnapshot(g.vmid, pvesim.Snapshot{Name: fmt.Sprint("snap", h.snapshots)}))
	default:
		h.Must(h.PVE.RemoveSnapshot(g.vmid, g.snapshots[0]))
		g.snapshots = g.snapshots[1:]
	}
}

func (h *history) night(fail map[int]string) {
	h.Advance(day)
	h.lastRun = h.lastRun.Add(day)
	h.Must(h.PVE.RunBackup(pvesim.BackupRun{At: h.lastRun, Fail: fail}))
	for _, g := range h.guests {
		switch {
		case h.reachable(g) && fail[g.vmid] != "":
			g.backup = "failed"
		case h.reachable(g):
			g.backup = "ok"
		case g.backup == "ok": // Its node slept through the run. A failure would still be its last try.
			g.backup = "overdue"
		}
	}
}

var snapshotName = regexp.MustCompile(`snap\d+`)

func (h *history) compareFacts() {
	for _, g := range h.guests {
		if h.reachable(g) {
			shown := snapshotName.FindAllString(g.row.Again().Expect("pvebox_backup", g.backup).Get("pvebox_snapshots"), -1)
			expectLines(h.Scene, fmt.Sprintf("the table of %d's snapshots", g.vmid), strings.Join(shown, "\n"), strings.Join(g.snapshots, "\n"))
		}
	}
}

// outage is a pass during which one side is down, and which must change nothing.
func (h *history) outage(rt *rapid.T) {
	down := rapid.SampledFrom([]model.Side{model.Proxmox, model.NetBox}).Draw(rt, "down")
	h.Wire.Intercept(func(e scene.Exchange) {
		if e.Side == down {
			answer(e, 500, "text/plain", "")
		} else {
			e.Pass()
		}
	})
	defer h.Wire.Intercept(nil)
	expect(h.Scene, "whether the pass failed", h.Once(engine.Request{}).Error != "", true)
	h.ExpectNoWrites(model.Proxmox, model.NetBox)
}

func (h *history) pass(rt *rapid.T) {
	h.Once(engine.Request{Woken: rapid.Bool().Draw(rt, "woken")})
	h.checkWrites()
	h.compareFacts()
	for _, g := range h.guests {
		if !h.reachable(g) {
			continue
		}
		for i := range g.cells {
			g.cells[i].pass(g.tagged, !g.merged, h.policy)
		}
		g.merged = g.tagged
	}
	h.compare()
}

// checkWrites looks at what was sent, whatever came of it.
func (h *history) checkWrites() {
	for _, w := range h.Wire.Writes(model.Proxmox) {
		if !slices.ContainsFunc(h.guests, func(g *twinned) bool { return g.tagged && strings.Contains(w.Path, "/"+strconv.Itoa(g.vmid)+"/") }) {
			h.T.Errorf("a write for no tagged guest: %s", w)
		}
	}
	for _, w := range h.Wire.Writes(model.NetBox) {
		var rows []struct{ Description, Tenant, Serial json.RawMessage }
		h.Must(json.Unmarshal([]byte(w.Body), &rows))
		for _, row := range rows {
			if row.Description != nil || row.Tenant != nil || row.Serial != nil {
				h.T.Errorf("a write to a field of people's: %s", w)
			}
		}
	}
}

func (h *history) compare() {
	for _, g := range h.guests {
		row, port, config := g.row.Again().Expect("description", g.note), g.port.Again(), h.PVE.Guest(g.vmid).Config
		differs := false
		for i, k := range h.knobs {
			got := map[bool]scene.Row{false: row, true: port}[k.onPort].Get(k.path)
			c := g.cells[i]
			expect(h.Scene, fmt.Sprintf("%d's %s in Proxmox and NetBox", g.vmid, k.name), k.get(config)+" "+got, c.pve+" "+c.nb)
			differs = differs || c.pve != c.nb
		}
		if status := row.Get("pvebox_sync"); h.reachable(g) && differs != (status == "conflict" || status == "drifted") {
			h.T.Errorf("%d is %s, and whether its sides differ is %t", g.vmid, status, differs)
		}
	}
}

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	startRandom(t)
	rapid.Check(t, func(rt *rapid.T) {
		h := newHistory(t, rt)
		rt.Repeat(map[string]func(*rapid.T){
			"edit": h.edit, "edit again": h.edit, "person": h.person, "outage": h.outage, "mishap": h.mishap, "operate": h.operate,
			"pass": h.pass, "pass again": h.pass,
		})
		h.pve2Out = false
		h.Must(h.PVE.SetNodeOnline(h.PVE.NodeNames()[1], true))
		h.pass(rt)
		h.pass(rt)
		h.Quiet()
	})
}
