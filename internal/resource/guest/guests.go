// Package guest is the handler for VMs, containers and their templates, with
// their interfaces and disks.
//
// [Plan] matches guests to rows. Each pair is then merged through the field
// tables (fields.go, nic.go, disk.go, options.go), which mirror into the rows and
// push into one edit. steps.go turns that edit into the next request, build.go
// creates a guest for a staged row, retire.go ends one, and gone.go deals with a
// row that has none.
package guest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/cluster"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/resource/node"
)

// Guests is the plan for all guests of a cluster, and all its virtual machines.
type Guests struct {
	pass    *resource.Plan
	cluster *cluster.Cluster
	nodes   *node.Nodes
	book    *ipam.Book

	// listed is each guest as fresh as the pass knows it, by VMID.
	listed map[int]*proxmox.Guest
	all    []*guest
	// vmids are those that a guest or a row has, or that this plan has given out.
	vmids map[int]bool
	// claimed VMIDs are asked for by a staged row, and promised memory is that of guests to be built, by node.
	claimed  map[int]bool
	promised map[string]int64
	// macs are the unassigned MAC rows that this plan takes.
	macs map[int]bool
	// fetching are the files that some build is downloading.
	fetching map[string]bool
	// holdings is the ledger before anything is planned, or nil if the config has no tenants.
	holdings *model.Ledger
	// unread counts the guests that could not be read, by node and reason.
	unread map[[2]string][]int
}

// Wanted picks the guests whose configs a pass needs, as far as the listing can tell.
func Wanted(s *model.Settings) func(*proxmox.Guest) bool {
	return func(g *proxmox.Guest) bool {
		named := g.Name != "" && !strings.HasSuffix(g.Name, strconv.Itoa(g.VMID))
		return !named || covers(s, g)
	}
}

func covers(s *model.Settings, g *proxmox.Guest) bool {
	return s.Covers(traitsOf(g)) && (!isTemplate(g) || !s.Skips("templates"))
}

// Prefetch asks for the guests whose rows have a request on record: planning will want them as they are now.
func Prefetch(e *observe.Estate) {
	for _, vm := range e.Inventory.VMs {
		if s := vm.State; s != nil && s.Task != nil && s.Build == nil && s.Cluster == e.Name && vm.Managed() && vm.Context != nil {
			if g := e.Proxmox.Guest(vmidIn(s)); g != nil && g.Config != nil {
				e.Live.Fresh.Find(g)
			}
		}
	}
}

// Plan starts the plan of each guest and each row.
func Plan(p *resource.Plan, c *cluster.Cluster, nodes *node.Nodes, book *ipam.Book) *Guests {
	all := &Guests{
		pass: p, cluster: c, nodes: nodes, book: book,
		listed: map[int]*proxmox.Guest{}, vmids: map[int]bool{}, fetching: map[string]bool{}, unread: map[[2]string][]int{},
		claimed: map[int]bool{}, promised: map[string]int64{}, macs: map[int]bool{},
	}
	for _, listed := range p.Proxmox.Guests {
		all.listed[listed.VMID], all.vmids[listed.VMID] = all.freshest(listed), true
	}
	paired, single := all.pair()
	all.checkIdentity(paired, single)
	all.chooseNames(paired)
	all.all = slices.Concat(paired, single)
	ledger{all}.open()
	for _, g := range paired {
		g.plan()
	}
	for _, g := range single {
		g.absence.planAlone()
	}
	for _, g := range all.all {
		if g.Object != nil && g.Row != nil {
			g.retirement.noteDestroy()
		}
	}
	ledger{all}.close()
	all.reportUnread()
	return all
}

// freshest returns a guest's fresh read if planning has asked for one. A config
// that Proxmox is still writing counts as unread.
func (all *Guests) freshest(listed *proxmox.Guest) *proxmox.Guest {
	unread := func(g *proxmox.Guest, why string) *proxmox.Guest {
		blind := *g
		blind.Config, blind.Unread = nil, why
		return &blind
	}
	g := listed
	if fresh := all.pass.Live.Fresh; fresh.Asked(listed) {
		var err error
		if g, err = fresh.Get(listed); err != nil {
			return unread(listed, err.Error())
		}
	}
	if lock := g.Config["lock"]; lock == "create" || lock == "clone" || lock == "destroyed" {
		return unread(g, "Proxmox is working on it ("+lock+")")
	}
	return g
}

// pair returns a plan for each guest, and one for each row that has no guest.
func (all *Guests) pair() (paired, single []*guest) {
	p := all.pass
	guests := lo.Map(p.Proxmox.Guests, func(listed *proxmox.Guest, _ int) match.Guest { return identify(all.listed[listed.VMID]) })
	rows := make([]match.Row, len(p.Inventory.VMs))
	byID := make(map[int]*netbox.VM, len(rows))
	for i, vm := range p.Inventory.VMs {
		rows[i], byID[vm.ID] = all.identifyRow(vm), vm
		ledger{all}.confine(&rows[i], vm)
		all.vmids[rows[i].VMID], all.vmids[vmidIn(vm.State)] = true, true
	}
	found := match.Pair(guests, rows)

	for _, id := range guests {
		g := all.newGuest(all.listed[id.VMID], byID[found.Rows[id.VMID]])
		g.evidence = found.Evidence[id.VMID]
		if g.evidence != "" {
			g.state = nil
		}
		for _, candidate := range found.Candidates[id.VMID] {
			g.candidates = append(g.candidates, byID[candidate])
		}
		delete(byID, found.Rows[id.VMID])
		paired = append(paired, g)
	}
	all.welcomeEmigrants(paired)
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		g := all.newGuest(nil, byID[id])
		if g.duplicate = found.Duplicates[id]; found.Copies[id] {
			g.state, g.vmid, g.copied = nil, 0, true
		}
		single = append(single, g)
	}
	return paired, single
}

func identify(g *proxmox.Guest) match.Guest {
	return match.Guest{VMID: g.VMID, Kind: g.Kind, Name: nameOf(g), Birthmark: birthmark(g.Kind, g.Config), MACs: macs(g.Kind, g.Config), Read: g.Config != nil}
}

// Identify gives what tells each guest of a cluster from others.
func Identify(s *proxmox.Snapshot) []match.Guest {
	return lo.Map(s.Guests, func(g *proxmox.Guest, _ int) match.Guest { return identify(g) })
}

// Remembered gives the guests that some rows had in their last pass.
func Remembered(rows []*netbox.Row) []match.Guest {
	var guests []match.Guest
	for _, row := range rows {
		if vmid := vmidIn(row.State); vmid != 0 && row.State.Gone.IsZero() {
			guests = append(guests, match.Guest{VMID: vmid, Birthmark: row.State.Birthmark})
		}
	}
	return guests
}

func vmidIn(state *model.State) int {
	if state == nil {
		return 0
	}
	vmid, _ := strconv.Atoi(model.Key(state.Key).ID())
	return vmid
}

func (all *Guests) identifyRow(vm *netbox.VM) match.Row {
	row := match.Row{ID: vm.ID, Name: vm.Name, Serial: vm.Serial}
	row.VMID, _ = strconv.Atoi(vm.Custom[netbox.FieldVMID])
	switch state := vm.State; {
	case state != nil && state.Cluster != all.pass.Name:
		row.Closed = true
		return row
	case state != nil && state.Build != nil && !state.Build.Proven:
		// Until it is seen, only the nonce shows which guest is this row's.
		g := all.listed[vmidIn(state)]
		if row.Closed = true; g == nil || !hasNonce(g.Config["description"], state.Build.Nonce) && !wasMirrored(g, vm) && !all.wasConfigured(g, vm) {
			return row
		}
		fallthrough
	case vmidIn(state) != 0:
		row.Own = &match.Own{VMID: vmidIn(state), Kind: model.Key(state.Key).Kind(), Birthmark: state.Birthmark, Gone: !state.Gone.IsZero(), Stamped: state.Row != 0}
		if name, ok := state.Base["name"]; ok {
			row.Own.Name = &name
		}
	default:
		// A row that waits for a guest of its own never takes a stranger's.
		row.Closed = vm.Managed() && (vm.Status == plan.Planned || vm.Status == plan.Staged)
		row.Foreign = all.foreignVMID(vm)
	}
	row.MACs = lo.FlatMap(vm.Ports, func(port *netbox.Port, _ int) []string { return portMACs(port) })
	return row
}

// wasMirrored reports whether pvebox has already written a guest's MAC to a row:
// an overlapping process has then finished the build, and taken the nonce away.
func wasMirrored(g *proxmox.Guest, vm *netbox.VM) bool {
	return slices.ContainsFunc(vm.Ports, func(port *netbox.Port) bool {
		state := resource.PartState(&port.Part, vm.ID).Whole()
		return state != nil && slices.Contains(macs(g.Kind, g.Config), state.Base["mac"].Proxmox)
	})
}

// wasConfigured reports whether a guest has a row's name, and pvebox's credential ran its
// latest task: an overlapping process has then gone on with the build, but is yet to mirror it.
func (all *Guests) wasConfigured(g *proxmox.Guest, vm *netbox.VM) bool {
	if g.Config == nil || nameOf(g) != vm.Name {
		return false
	}
	tasks := all.pass.Live.Tasks.Find(proxmox.Ref{Node: g.Node, VMID: g.VMID})
	return len(tasks) > 0 && tasks[0].UPID.User() == all.pass.Proxmox.Identity && !strings.HasSuffix(tasks[0].Type, taskDestroy)
}

// foreignVMID is the VMID that another tool has recorded on a row, or 0.
func (all *Guests) foreignVMID(vm *netbox.VM) int {
	if all.pass.Catalog.Proxbox {
		if vmid := all.pass.Rows.ProxboxVMIDs.Find(vm.ID); vmid != 0 {
			return vmid
		}
	}
	texts := []string{vm.Custom["proxmox_vm_id"], vm.Custom["proxmox_vmid"], vm.Custom["proxmox_id"], vm.Custom["vmid"]}
	if vm.Tags.Has("type-proxmox") {
		texts = append(texts, vm.Custom["source_id"]) // netbox-ssot fills it for its other sources too.
	}
	if vm.Custom["autostart"] != "" && vm.Custom["replicated"] != "" {
		texts = append(texts, vm.Serial) // Those fields are netbox-pve-sync's.
	}
	for _, text := range texts {
		if vmid, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && vmid > 0 {
			return vmid
		}
	}
	return 0
}

// welcomeEmigrants gives a new guest the row that it had in another configured cluster.
func (all *Guests) welcomeEmigrants(paired []*guest) {
	if len(all.pass.Siblings) == 0 {
		return
	}
	taken := map[int]bool{}
	for _, g := range paired {
		if g.stored || g.candidates != nil {
			continue
		}
		for _, mark := range birthmark(g.kind, g.pve.Config) {
			if vm := all.pass.Rows.MovedGuests.Find(mark); vm != nil && !taken[vm.ID] && !g.stored && !vm.Tags.Has(model.TagIgnore) && (ledger{all}).mayBring(vm, g.pve) {
				taken[vm.ID] = true
				g.vm, g.stored, g.state, g.emigrant = vm, true, vm.State, true
			}
		}
	}
}

// checkIdentity stops the pass if no guest is one that the rows remember: this
// is then probably another cluster of the same name.
func (all *Guests) checkIdentity(paired, single []*guest) {
	var marks, missing []string
	for _, g := range paired {
		if g.pve.Config == nil && g.state != nil {
			return
		}
		marks = append(marks, birthmark(g.kind, g.pve.Config)...)
	}
	expected := slices.DeleteFunc(slices.Concat(paired, single), func(g *guest) bool {
		return g.state == nil || g.emigrant || g.state.Cluster != all.pass.Name || !g.state.Gone.IsZero() ||
			len(g.state.Birthmark) == 0 || g.state.Build != nil || g.state.Task != nil
	})
	for _, g := range expected {
		if match.Overlap(g.state.Birthmark, marks) {
			return
		}
		missing = append(missing, g.state.Birthmark...)
	}
	if len(missing) == 0 || len(marks) == 0 {
		return
	}
	// A row whose guest is only hidden from the token says nothing either way.
	for _, g := range expected {
		if all.listed[g.vmid] == nil && !all.pass.Live.Free.Find(g.vmid) {
			return
		}
	}
	if hash := model.Hash(append(missing, marks...)...)[:12]; !slices.Contains(all.pass.Accept, hash) && all.pass.Resolve == nil {
		all.pass.Fail(fmt.Errorf("none of the %d guests that NetBox has in the cluster %q is in this Proxmox, so it is probably another cluster "+
			"of the same name; give it a name of its own in the config, or if it is the same one, run: pvebox sync --once --accept %s", len(expected), all.pass.Name, hash))
	}
}

func (all *Guests) noteUnread(g *proxmox.Guest) {
	key := [2]string{g.Node, g.Unread}
	all.unread[key] = append(all.unread[key], g.VMID)
}

func (all *Guests) reportUnread() {
	for _, key := range slices.SortedFunc(maps.Keys(all.unread), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		vmids := all.unread[key]
		what := fmt.Sprintf("%d guests on node %s", len(vmids), key[0])
		if g := all.listed[vmids[0]]; len(vmids) == 1 {
			what = strings.TrimSpace(fmt.Sprintf("%s %s", model.GuestKey(g.Kind, g.VMID), nameOf(g))) + " on node " + key[0]
		}
		all.pass.NotRead(what, key[1])
	}
	if why := all.pass.Proxmox.PoolsUnread; why != "" && !all.pass.Settings.Skips("pool") {
		all.pass.NotRead("pools", why)
	}
}

// Finish completes the plan, once the addresses are settled.
func (all *Guests) Finish() {
	for _, g := range all.all {
		if g.finish != nil {
			g.retirement.closeLapse()
			g.actions.conclude()
			g.finish()
		}
	}
}
