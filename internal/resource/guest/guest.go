package guest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/choose"
	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
	"pvebox/internal/resource/ipam"
	"pvebox/internal/resource/push"
)

// guest is one guest and its row, either of which may be missing.
type guest struct {
	*resource.Object
	all  *Guests
	kind model.Kind
	vmid int

	// pve is nil for a row with no guest.
	pve *proxmox.Guest
	// vm is blank, and stored false, for a guest with no row.
	vm     *netbox.VM
	stored bool
	// state is the row's, if it is this guest's.
	state  *model.State
	placed resource.Placed

	// What matching found.
	evidence            string
	candidates          []*netbox.VM
	emigrant, duplicate bool
	// copied is true if the row's state came from another row.
	copied bool
	// name is what the row is called if it is renamed, which it must be if renamed is set.
	name           string
	renamed, parks bool
	// nameWaits is true if the row keeps its name for this pass, whatever the guest is called.
	nameWaits bool

	intent intent.Guest
	recipe *recipe
	edit   edit
	queue  *push.Queue
	// blueprint is true if pve is only what a new guest would start from.
	blueprint bool
	// returned is true if the guest was gone and this pass finds it back, and replaced if it has another birthmark.
	returned, replaced bool
	// awaits is something of NetBox's that a build must not start without.
	awaits string
	// vnets are those that a blueprint is on, and that are still to be made.
	vnets []resource.Thing

	// machine is where the guest is, and cameFrom where its row had it if it has moved.
	machine  choose.Machine
	cameFrom *choose.Machine

	site   *netbox.Ref
	nics   []*nic
	disks  []*disk
	former []formerPart
	ports  []*ipam.Port
	// ofKinds are the requests of the registry's kinds.
	ofKinds []step
	// slots has where each new part of a person's goes.
	slots model.Slots
	// finish completes the plan once the addresses are settled.
	finish func()

	// Each part of its life has a type of its own.
	builder    builder
	seeds      seeder
	definition definitionReader
	absence    absence
	retirement retirer
	restart    restarter
	tasks      taskFollower
	requests   requester
	limits     limiter
	actions    actor
}

// assemble gives a guest the parts that it always has.
func assemble(g *guest) *guest {
	g.slots, g.limits.guest = model.Slots{}, g
	g.builder.guest, g.seeds.guest, g.definition.guest, g.absence.guest = g, g, g, g
	g.retirement.guest, g.restart.guest, g.tasks.guest, g.requests.guest = g, g, g, g
	g.actions.guest = g
	return g
}

func (all *Guests) newGuest(pve *proxmox.Guest, vm *netbox.VM) *guest {
	g := assemble(&guest{all: all, pve: pve, vm: vm, stored: vm != nil})
	if vm == nil {
		g.vm = &netbox.VM{}
	}
	if g.state = g.vm.State; pve != nil {
		g.kind, g.vmid = pve.Kind, pve.VMID
	} else if g.vmid = vmidIn(g.state); g.vmid != 0 {
		g.kind = model.Key(g.state.Key).Kind()
	}
	return g
}

// key is the guest's. A row goes by its id while it has no VMID, or another guest has that.
func (g *guest) key() model.Key {
	building := g.state != nil && g.state.Build != nil
	if g.pve == nil && (g.vmid == 0 || g.all.listed[g.vmid] != nil && !building) {
		return model.NewKey(model.KindRow, strconv.Itoa(g.vm.ID))
	}
	return model.GuestKey(g.kind, g.vmid)
}

// start makes the guest an object of the plan, with its row.
func (g *guest) start() {
	var stored *netbox.Row
	if g.stored {
		stored = &g.vm.Row
	}
	g.Managed = g.vm.Managed() && !g.emigrant
	r := g.Own(g.NewRow(netbox.VMs, netbox.StageVMs, stored, g.state, g.name))
	r.Next.Cluster = g.Plan.Name
	g.placed = resource.Placed{Row: r, Host: &g.vm.Host}
	g.queue = push.NewQueue(g.Object, g.tasks.watch)
	g.queue.VMID = g.vmid
	g.limits.begin()
	if g.retirement.forgetWithdrawn(); g.Managed {
		return
	}
	s := r.Next
	s.Build, s.Restart, s.Undo, s.Slots, s.Unfinished, s.Redrive = nil, nil, nil, nil, nil, false
	if !g.retirement.hasStrayMark() {
		s.Task, s.Failures = nil, nil
	}
}

// plan is for a guest that Proxmox lists.
func (g *guest) plan() {
	p := g.all.pass
	if !covers(p.Settings, g.pve) || g.vm.Tags.Has(model.TagIgnore) || g.pve.Unread == proxmox.NotAsked || g.state == nil && IsScratch(g.pve) {
		return
	}
	if p.Scope.Guests++; g.vm.Managed() {
		p.Scope.Managed++
	}
	if g.state != nil && g.state.Gone.IsZero() {
		p.Scope.Live++
	}
	if p.PushOnly && !g.vm.Managed() {
		return
	}
	if g.pve.Config == nil && g.state == nil {
		if !g.all.isBeingBuilt(g.vmid) {
			g.all.noteUnread(g.pve)
		}
		return
	}
	g.Object = p.NewObject(g.key(), cmp.Or(g.name, g.vm.Name))
	if p.Exporting && g.pve.Config != nil {
		g.Exporter = newExporter(g.all, g.pve)
	}
	switch {
	case g.candidates != nil:
		g.holdAmbiguous()
	case g.stored && g.TooNew(netbox.VMs, &g.vm.Row):
	case g.evidence != "" && g.Guarded():
		g.Ignored = true
	default:
		g.start()
		g.actions.begin()
		g.planPair()
		g.releaseParts()
	}
}

// releaseParts lets go of the merged NICs and disks, which are most of a plan's memory
// while it waits for the addresses. Only a request, or the news of a build, looks at them again.
func (g *guest) releaseParts() {
	if len(g.queue.Requests) > 0 || g.Row.Next.Order.Untold != "" {
		return
	}
	for _, op := range g.Ops {
		if op.Verb == netbox.Create && op.Stage == netbox.StageParts {
			op.Body.Seal()
		}
	}
	g.nics, g.disks = nil, nil
}

func (all *Guests) isBeingBuilt(vmid int) bool {
	return slices.ContainsFunc(all.pass.Inventory.VMs, func(vm *netbox.VM) bool { return vmidIn(vm.State) == vmid && vm.State.Build != nil })
}

func (g *guest) holdAmbiguous() {
	names := lo.Map(g.candidates, func(vm *netbox.VM, _ int) string { return fmt.Sprintf("%q (id %d)", vm.Name, vm.ID) })
	doubt := "its row could be " + strings.Join(names, " or ")
	if len(names) == 1 {
		doubt = "the row " + names[0] + " could be this guest's or another's"
	}
	g.Hold(model.Blocked, "", fmt.Sprintf("%s; set the field VMID to %d on the right row alone", doubt, g.vmid))
}

func (g *guest) planPair() {
	if g.pve.Config == nil {
		g.retirement.retireUnmerged()
		if g.all.noteUnread(g.pve); g.Managed {
			g.Hold(model.Waiting, "", "not read: "+g.pve.Unread+unlockHint(g.pve))
			g.Unsettled, g.finish = g.Row.Next.Build != nil || g.Row.Next.Task != nil, g.Finish
		} else if g.state != nil && !g.state.DestroyMarkedAt.IsZero() {
			g.finish = g.Finish // The wait ends now, whenever the mark can be taken off.
		}
		return
	}
	defer g.requests.propose()
	if g.Managed && !g.prepare() {
		g.retirement.retireUnmerged()
		return
	}
	g.Row.Next.Key = string(g.key())
	g.returned = !g.Row.Next.Gone.IsZero() || g.Row.Next.Destroyed
	reborn := g.checkBirthmark()
	g.merge()
	if g.Managed {
		g.requests.addRequests(reborn)
	} else {
		g.retirement.retireUnmerged()
		g.retirement.tellUnmanaged()
	}
	g.commitParts()
	g.Unsettled = g.Unsettled || g.emigrant && g.vm.Managed()
	g.finish = func() {
		g.retireParts()
		g.countAdoption()
		orderForm{g}.tellBuilt()
		g.Finish()
	}
}

// prepare reads a managed row's context, and finds out what became of its last
// request. It is false if the row must not be merged in this pass.
func (g *guest) prepare() bool {
	s := g.Row.Next
	if g.vm.Context == nil {
		// The row was edited while it was read.
		g.Unsettled = true
		return false
	}
	g.finish = g.Finish
	if s.Build != nil && g.vm.Status == plan.Decommissioning {
		s.Build = nil
	}
	if g.Building = s.Build != nil; g.Building {
		s.Build.Proven, s.Order.Untold = true, s.Build.Nonce
	}
	if s.Restart != nil || s.Task != nil || s.Unfinished != nil {
		g.Seen = model.Baseline{}
	}
	inFlight := s.Task != nil || s.Restart != nil || s.Undo != nil || g.Building || g.vm.Status == plan.Decommissioning
	if inFlight || s.Base["status"].Proxmox != g.power().Text {
		// The listing's status lags by seconds, and would undo a start or stop of pvebox's.
		g.wantFresh()
	}
	return !g.tasks.followTask() && !g.tasks.undo() && g.definition.readDefinition() && g.readIntent()
}

// wantFresh asks for the guest's live status and pending changes. If the pass has
// not read those yet, this plan is thrown away.
func (g *guest) wantFresh() { g.Plan.Live.Fresh.Find(g.Plan.Proxmox.Guest(g.vmid)) }

func (g *guest) readIntent() bool {
	key := g.Plan.Settings.ContextKey
	var problems []intent.Problem
	g.intent, problems = intent.Parse(g.definition.context(), key, g.kind)
	// A service's own faults hold only that service.
	problems = slices.DeleteFunc(problems, func(p intent.Problem) bool { return p.Within != nil })
	for _, problem := range problems {
		g.HoldFor("", fmt.Errorf("in the config context, %w", problem))
	}
	g.Drift = g.intent.Drift
	return orderForm{g}.read() && len(problems) == 0
}

// checkBirthmark reports whether a managed row's guest may have been replaced.
func (g *guest) checkBirthmark() bool {
	s, id := g.Row.Next, identify(g.pve)
	own := match.Own{Birthmark: s.Birthmark}
	if g.state != nil {
		own.Kind = model.Key(g.state.Key).Kind()
	}
	if g.replaced = own.Reborn(id); g.Managed && !g.Building && g.replaced && !g.actions.vouchesForGuest() {
		s.Key = g.state.Key
		g.Hold(model.Conflict, "", "this may be another guest: its SMBIOS UUID or MACs are new, so nothing is pushed. "+g.actions.claimHint())
		return true
	}
	s.Birthmark = id.Birthmark
	return false
}

// merge decides every field of the guest and its parts.
func (g *guest) merge() {
	r := g.Row
	g.edit = newEdit(g.kind, g.pve.Config)
	g.placed.Returned()
	if r.IsNew() || g.emigrant {
		r.Op.Stage = netbox.StageVMs
		r.Set("cluster", netbox.To(g.all.cluster.Ref()))
	}
	if r.Note = cmp.Or(g.evidence, r.Note); g.emigrant {
		r.Note = "moved here from the cluster " + g.vm.Cluster.Name
	}
	if g.parks {
		g.park()
	}
	g.placed.Placement = placementOf(g.Plan, g.pve)
	ledger{g.all}.returnToTenant(g)

	resource.Merge(r, g, fields[g.kind])
	resource.Merge(r, g.placed, resource.PlacementFields)
	takeOverDeleted(g)
	g.placed.HoldMissingTenant()
	g.mergeSite()
	mergeTags(g)
	mergeCloudInit(g)
	showDefinition(g)
	r.Next.Strays = nil
	mergeNICs(g)
	mergeDisks(g)
	mergeOptions(g)
	orderForm{g}.explain()
	g.ofKinds = registered{g}.merge()
	r.Next.Slots, g.Merged = nil, true
}

// mergeSite keeps the row in its device's site, as NetBox demands.
func (g *guest) mergeSite() {
	r, nodes := g.Row, g.all.nodes
	device := nodes.Device(nodes.Name(g.vm.Device.ID))
	if r.Op.Body.Sets("device") {
		device = nodes.Device(g.pve.Node)
	} else if g.emigrant {
		r.Set("device", netbox.Null)
	}
	switch {
	case device != nil:
		g.site = device.Site
	case g.all.cluster.Site != nil:
		g.site = g.all.cluster.Site
	case g.vm.Site.ID != 0 && !g.emigrant:
		g.site = &netbox.Ref{ID: g.vm.Site.ID, Name: g.vm.Site.Name}
	default:
		g.site = g.Plan.Ensure(netbox.Sites, g.placed.Placement.Site)
	}
	if resource.IDOf(g.site) != g.vm.Site.ID || g.site != nil && g.site.ID == 0 {
		// The row goes first: its interfaces can have only VLANs of its site.
		r.Op.Stage = netbox.StageVMs
		r.Set("site", netbox.To(g.site))
		r.Changed("site", g.vm.Site.Name, resource.NameOf(g.site))
	}
	g.locate(device.Stored())
}

// commitParts writes the interfaces and disks, and enters the guest's addresses.
func (g *guest) commitParts() {
	building := g.Row.Next.Build != nil
	for _, n := range g.nics {
		n.commit()
	}
	for _, d := range g.disks {
		// While a row has no disks, its total says how large the boot disk is to be.
		if !building || !d.IsNew() {
			d.Commit()
		}
	}
	if building {
		return
	}
	holder := &ipam.Holder{Placed: g.placed, Traits: traitsOf(g.pve), Running: g.pve.Status == proxmox.Running, Ports: g.ports}
	if holder.NamesBoth = g.Plan.Settings.Networks.DNSNames; holder.NamesBoth || g.Row.Next.Named || g.Row.Next.Order.Addressed {
		holder.DNSName = g.dnsName()
	}
	g.all.book.Add(holder)
	if why := g.pve.LiveUnread; why != "" {
		g.Plan.NotRead("addresses inside guests", why)
	}
}

// countAdoption totals what a takeover changes in the fields that inventories read.
func (g *guest) countAdoption() {
	if g.evidence == "" {
		return
	}
	g.Adoption.Rows = 1
	var relabels []model.FieldChange
	for _, f := range g.Row.Fields {
		switch f.Name {
		case "name":
			g.Adoption.Names = 1
		case "status":
			g.Adoption.Statuses = 1
		case "primary_ip4", "primary_ip6":
			g.Adoption.PrimaryIPs = 1
		default:
			continue
		}
		// Filling an empty field takes nothing from anyone.
		if f.Old != "" {
			relabels = append(relabels, f)
		}
	}
	if relabels != nil {
		g.Risk(plan.Relabels, "", model.Change{Target: model.NetBox, Action: model.ActionAdopt, Fields: relabels, Note: g.evidence})
	}
}
