package guest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/observe"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// The VMIDs that Proxmox has.
const (
	minVMID = 100
	maxVMID = 999999999
)

// builder makes the guest of a staged row.
type builder struct{ *guest }

// planBuild is for a planned or staged row whose guest does not exist yet. Once
// it does, the usual merge completes it, with NetBox winning every field.
func (g *builder) planBuild() {
	if g.vm.Context == nil {
		g.Unsettled = true
		return
	}
	g.Building, g.finish = true, g.Finish
	g.Plan.Scope.Guests++
	if t := g.Row.Next.Task; g.tasks.followTask() {
		g.all.fetching[t.Target] = true
		return
	}
	holds := len(g.Holds)
	design := g.design()
	if g.vm.Status == plan.Planned {
		g.listLacks(holds)
		g.Examined = true
		return
	}
	if design != nil && design.vnets != nil && len(g.Holds) == holds+len(lo.Uniq(design.vnets)) {
		g.foresee(design)
	}
	if design == nil || len(g.Holds) > holds {
		return
	}
	g.requests.enqueue(design.steps)
	for i := range g.queue.Requests {
		r := &g.queue.Requests[i]
		r.Prepare, r.Custom, r.Follows = design.record, netbox.Attrs{netbox.FieldVMID: netbox.Literal(strconv.Itoa(design.vmid))}, true
	}
	g.queue.VMID = design.vmid
	if g.queue.Propose(); g.Push != nil {
		for _, changes := range [][]model.Change{g.Push.First, g.Push.Later} {
			for i := range changes {
				changes[i].Key = model.GuestKey(g.kind, design.vmid)
			}
		}
	}
}

// foresee tells the guards and the plan of a build that waits only for its vnets.
func (g *builder) foresee(d *design) {
	foreseen := &resource.Foreseen{Needs: d.vnets}
	for _, s := range d.steps {
		if !g.queue.Declare(g.requests.complete(s)) {
			return
		}
		for _, change := range s.Changes() {
			change.Object, change.Target = g.Object.Object, model.Proxmox
			change.Key = model.GuestKey(g.kind, d.vmid)
			foreseen.Changes = append(foreseen.Changes, change)
		}
	}
	g.Foreseen = foreseen
}

// listLacks turns what would hold a build into a list of things to do.
func (g *builder) listLacks(from int) {
	if len(g.Holds) == from {
		g.Hold(model.Waiting, "", "planned, and complete; set the status to Staged to build it")
	}
	for i := from; i < len(g.Holds); i++ {
		g.Holds[i].Status = model.Waiting
	}
}

// design is how a guest is to be made.
type design struct {
	// guest is a draft: the row merged with what the new guest starts from.
	*guest
	source source
	// installer is the slot of the source's ISO.
	installer string
	build     model.Build
	steps     []step
}

// design checks that the row is complete, and holds it for all that it lacks.
func (g *builder) design() *design {
	s, err := g.chooseSource()
	if g.Drift = nil; err != nil {
		if !errors.Is(err, errHeld) {
			g.HoldFor("source", err)
		}
		return nil
	}
	d := &design{source: s}
	if old := g.Row.Next.Build; old != nil {
		d.build = *old
	}
	// Two processes that read the same version of the row agree on the nonce, and so on whose guest it is.
	d.build.Nonce = cmp.Or(d.build.Nonce, model.Hash(g.Plan.Name, strconv.Itoa(g.vm.ID), g.vm.Stamp))
	var nodeErr, vmidErr error
	d.build.Node, nodeErr = g.chooseNode(d.build.Node)
	g.vmid, d.build.Chosen, vmidErr = g.chooseVMID()
	for field, err := range map[string]error{"device": nodeErr, "vmid": vmidErr} {
		if err != nil {
			g.HoldFor(field, err)
		}
	}
	slices.SortStableFunc(g.Holds, func(a, b model.Hold) int { return cmp.Compare(a.Field, b.Field) })
	if nodeErr != nil || !g.Allows("", model.PermitCreate) {
		return nil
	}
	if wait := g.requests.awaitedThing(d.build.Node, g.requests.buildNeeds(s)); wait != nil {
		g.HoldFor("", wait)
		return nil
	}
	d.draft(g.guest)
	for _, hold := range d.Holds {
		if !hold.Status.Healthy() {
			g.Hold(hold.Status, hold.Field, hold.Reason)
		}
	}
	g.limits.vetBuild(d)
	g.Unsettled, g.Fields = g.Unsettled || d.Unsettled, d.Fields
	return d
}

var errHeld = errors.New("already held")

// chooseSource reads the context, and with the source also the kind of guest.
func (g *builder) chooseSource() (source, error) {
	key := g.Plan.Settings.ContextKey
	kinds := []model.Kind{model.KindQEMU, model.KindLXC}
	if kind := model.Kind(strings.TrimSuffix(g.vm.Custom[netbox.FieldKind], "-template")); slices.Contains(kinds, kind) {
		kinds = []model.Kind{kind}
	}
	if !g.definition.readDefinition() {
		return source{}, errHeld
	} else if g.recipe != nil {
		kinds = []model.Kind{model.KindQEMU}
	}
	var found []source
	var failure error
	for _, kind := range kinds {
		wanted, _ := intent.Parse(g.definition.context(), key, kind)
		orderForm{g.guest}.over(&wanted, kind)
		s, err := readSource(wanted)
		if s.kind = kind; err == nil && s.way == byClone {
			s.template, err = g.findOriginal(s.name, "source.clone")
		}
		switch {
		case err == nil && (s.template == nil || s.template.Kind == kind):
			found = append(found, s)
		case err == nil && len(kinds) == 1:
			failure = fmt.Errorf("the template %s is not of the kind under Kind; clear that field", s.name)
		case err != nil && (failure == nil || errors.Is(failure, errNoSource)):
			failure = err
		}
	}
	if g.kind = kinds[0]; len(found) > 0 {
		g.kind = found[0].kind
	}
	switch {
	case !g.readIntent():
		return source{}, errHeld
	case len(found) > 1:
		return source{}, errors.New("the config context has one for a VM and one for a container; choose a Kind, or set one of them to null")
	case len(found) == 0:
		return source{}, cmp.Or(failure, errNoSource)
	}
	return found[0], g.checkOriginal(found[0].template)
}

// chooseNode takes the row's device, or else of the online nodes that suit it best the one with most free memory.
func (g *builder) chooseNode(earlier string) (string, error) {
	p := g.Plan
	name := cmp.Or(g.device().Text, earlier)
	if name == "" {
		left := func(n *proxmox.Node) int64 { return n.FreeMemory - g.all.promised[n.Name] }
		if online := lo.Filter(p.Proxmox.Nodes, func(n *proxmox.Node, _ int) bool { return n.Online }); len(online) > 0 {
			name = slices.MaxFunc(online, func(a, b *proxmox.Node) int {
				return cmp.Or(cmp.Compare(g.suitability(a.Name), g.suitability(b.Name)), cmp.Compare(left(a), left(b)))
			}).Name
		}
	}
	switch node := p.Proxmox.Node(name); {
	case node == nil && name != "":
		return "", fmt.Errorf("the %s is not a node of this cluster; choose one that is, or none", name)
	case node == nil || !node.Online:
		return "", resource.Holdf(model.Waiting, "the node %s is offline", name)
	}
	if g.vm.Status == plan.Staged {
		g.all.promised[name] += cmp.Or(g.vm.Memory, defaultMemory) << 20
	}
	return name, nil
}

// chooseVMID takes the row's VMID, or else one that no guest and no row has. A
// stranger's is never taken.
func (g *builder) chooseVMID() (vmid int, chosen bool, err error) {
	p, build := g.Plan, g.Row.Next.Build
	vmid, _ = strconv.Atoi(g.vm.Custom[netbox.FieldVMID])
	if build != nil && g.vmid != vmid && g.vmid != 0 && !p.Live.Free.Find(g.vmid) {
		vmid = g.vmid // The guest may be there already, whatever the field says now.
	}
	if vmid == 0 {
		return g.freeVMID()
	}
	chosen = build != nil && build.Chosen && vmid == g.vmid
	holder := g.all.listed[vmid]
	free, err := p.Live.Free.Get(vmid)
	switch {
	case vmid < minVMID || vmid > maxVMID:
		return vmid, false, fmt.Errorf("a VMID is from %d to %d; correct the field VMID, or clear it", minVMID, maxVMID)
	case err != nil:
		return vmid, chosen, resource.Unreadable(err)
	case free && g.all.claimed[vmid]:
		return vmid, false, fmt.Errorf("another staged row has the VMID %d too; clear the field VMID to get a free one", vmid)
	case free:
		g.all.claimed[vmid] = g.vm.Status == plan.Staged
		return vmid, chosen, nil
	case build != nil && (holder == nil || holder.Config == nil):
		g.Unsettled = holder != nil
		return vmid, chosen, resource.Holdf(model.Waiting, "the VMID %s is in use, but that guest cannot be read yet; it may be this one", strconv.Itoa(vmid))
	case chosen && len(g.Outcomes()) > 0:
		// An overlapping process may have built it, which only a new read of the row can show.
		g.Unsettled = true
		return vmid, chosen, resource.Holdf(model.Waiting, "the VMID %s has just been taken; the next pass looks by whom", strconv.Itoa(vmid))
	case chosen:
		return g.freeVMID()
	}
	return vmid, false, fmt.Errorf("another guest has the VMID %d; clear the field VMID to get a free one", vmid)
}

// record saves the VMID and the nonce on the row, before anything is created.
func (d *design) record(state *model.State) {
	state.Key, state.Source, state.Build = string(model.GuestKey(d.kind, d.vmid)), d.source.String(), &d.build
	state.Slots, state.Managed = d.slots, true
	state.Definition, state.Seed, state.Unfinished = d.recipe.origin(), nil, nil
	state.Base, state.Birthmark, state.Strays = d.createdWith(), nil, nil
	state.Gone, state.Destroyed = time.Time{}, false
	state.EndRetirement()
}

// completeEdit adds to a new guest's edit what nobody has to ask for.
func (g *builder) completeEdit() {
	e := &g.edit
	if !g.blueprint && hasNonce(e.config["description"], g.Row.Next.Build.Nonce) {
		e.put("description", comments(e.config))
	}
	g.useCurrentFormats()
	g.dropInherited()
	for i, slot := range slotsIn(e.config, nicSlot) {
		key := ipOption(g.kind, slot)
		addressed := e.props(e.config, key, "").Has("ip") || e.props(e.config, key, "").Has("ip6") || g.intent.Has("networks."+slot+".ip")
		if !addressed && (g.kind == model.KindLXC || i == 0 && g.intent.Under("cloud_init") && g.intent.Bool("cloud_init.drive", true)) {
			_ = e.putPart(key, "", "ip", "dhcp") // The value is a plain word.
		}
	}
	g.enableAgent()
	needsDrive := g.kind == model.KindQEMU && !g.seeds.needsSeed() && g.intent.Bool("cloud_init.drive", true) && cloudInitDrive(e.config) == "" &&
		slices.ContainsFunc(e.keys(), isCloudInitOption)
	if !needsDrive {
		return
	}
	storage, err := g.diskStorage("")
	switch slot := g.freeDriveSlot(); {
	case err != nil:
		g.HoldFor("cloud_init", err)
	case slot == "":
		g.Hold(model.Blocked, "cloud_init", "every IDE slot is in use; name one for the drive with disks.SLOT.cloud_init")
	default:
		e.put(slot, storage+":cloudinit")
	}
}

// cdSlots are where pvebox puts a CD-ROM drive, by preference.
var cdSlots = []string{"ide2", "ide0", "ide3", "ide1", "sata5"}

// freeDriveSlot is a slot for cloud-init's CD-ROM drive, or "".
func (g *builder) freeDriveSlot() string {
	return lo.FindOrElse(cdSlots, "", func(slot string) bool { return g.edit.config[slot] == "" && !g.intent.Has("disks."+slot) })
}

// buildSteps adds what ends a build, and ends it when nothing is left.
func (g *builder) buildSteps(steps []step) []step {
	r, build := g.Row, g.Row.Next.Build
	if g.Plan.Proxmox.Node(g.device().Text) != nil {
		build.Node = g.device().Text
	}
	steps, ok := g.withTransit(steps)
	if !ok {
		return nil
	}
	if build.Fetched != "" {
		steps = slices.Insert(steps, 0, g.discardStep()...)
	}
	if len(steps) > 0 || g.awaits != "" || !g.Status().Healthy() {
		return steps
	}
	starts := g.vm.Status == plan.Active || g.vm.Status == plan.Staged && g.intent.Bool("start", true)
	if starts && !isTemplate(g.pve) && g.pve.Status == proxmox.Stopped {
		if first, delays := (registered{g.guest}).mergeNew(precedesStart); len(first) > 0 || delays {
			return first
		}
		return []step{g.requests.powerStep(proxmox.Start)}
	}
	r.Next.Build, g.Building = nil, false
	g.mergeSource()
	status := cmp.Or(g.power().Text, plan.Active)
	if g.vm.Status == plan.Staged {
		r.Set("status", netbox.Text(status))
		r.Changed("status", plan.Staged, status)
		r.SetMirroredBase("status", model.Agreed(status, status))
	} else {
		r.SetBase("status", model.Agreed(status, string(g.vm.Status)))
	}
	return registered{g.guest}.finishBuild(build)
}

// discardStep deletes an image that was fetched only to be imported.
func (g *builder) discardStep() []step {
	build := g.Row.Next.Build
	storage, _, _ := strings.Cut(build.Fetched, ":")
	volumes, err := g.Plan.Live.Volumes.Get(observe.StorageContent{Node: g.pve.Node, Storage: storage, Content: "import"})
	if err != nil {
		g.HoldFor("source", resource.Unreadable(err))
		return nil
	}
	if !slices.ContainsFunc(volumes, func(v proxmox.Volume) bool { return v.ID == build.Fetched }) {
		build.Fetched = ""
		return nil
	}
	s, volume := g.requests.newStep(taskDiscard, model.ActionDelete, nil), build.Fetched
	s.Change.Part = "image " + volume
	s.Write = proxmox.DeleteVolume(g.pve.Node, volume)
	return []step{s}
}
