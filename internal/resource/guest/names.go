package guest

import (
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
)

// chooseNames gives each guest the name that it would have if its row were
// renamed now. A row keeps any name that still stands for its guest, so that a
// new namesake never renames an old one.
func (all *Guests) chooseNames(paired []*guest) {
	leaving := map[int]*guest{}
	for _, g := range paired {
		if g.stored && !g.emigrant && g.mirrorsName() && !g.keepsName() && !strings.EqualFold(g.vm.Name, g.plainName()) {
			leaving[g.vm.ID] = g
		}
	}
	deferRenames(paired, leaving)
	names := match.Names{}
	vacated := map[string]*guest{}
	for _, vm := range all.pass.Inventory.VMs {
		if g := leaving[vm.ID]; g != nil {
			vacated[strings.ToLower(vm.Name)] = g
		} else {
			names.Hold(vm.Name)
		}
	}
	for _, g := range paired {
		if g.pve.Config == nil || g.nameWaits || !covers(all.pass.Settings, g.pve) {
			continue
		}
		if g.name = g.vm.Name; g.stored && g.keepsName() && (!g.emigrant || !names[strings.ToLower(g.name)]) {
			names.Hold(g.name)
			continue
		}
		if g.stored && !g.emigrant && strings.EqualFold(g.vm.Name, g.plainName()) {
			g.name = g.plainName()
			continue
		}
		g.name, g.renamed = names.Take(g.plainName(), strconv.Itoa(g.vmid)), true
		if holder := vacated[strings.ToLower(g.name)]; holder != nil && holder != g {
			holder.parks = true
		}
	}
}

// deferRenames holds back each rename to the name of a guest that was not read.
// That guest may have been renamed too, and a stand-in, once given, would stay.
func deferRenames(paired []*guest, leaving map[int]*guest) {
	unsure := lo.FilterMap(paired, func(g *guest, _ int) (string, bool) { return g.vm.Name, g.stored && g.pve.Unread != "" })
	for i := 0; i < len(unsure); i++ {
		for id, g := range leaving {
			if strings.EqualFold(g.plainName(), unsure[i]) {
				g.nameWaits, unsure = true, append(unsure, g.vm.Name)
				delete(leaving, id)
			}
		}
	}
}

// plainName is the guest's name, and for one with none, a name that Proxmox would not take.
func (g *guest) plainName() string {
	switch name := nameOf(g.pve); {
	case name != "":
		return name
	case g.kind == model.KindLXC:
		return "CT " + strconv.Itoa(g.vmid)
	}
	return "VM " + strconv.Itoa(g.vmid)
}

// hasStandIn reports whether the row has a name that pvebox made up.
func (g *guest) hasStandIn() bool {
	id := strconv.Itoa(g.vmid)
	return g.vm.Name == "VM "+id || g.vm.Name == "CT "+id || strings.HasSuffix(g.vm.Name, " ("+id+")") || strings.Contains(g.vm.Name, " ("+id+", ")
}

// keepsName reports whether the row's name stands for the guest's.
func (g *guest) keepsName() bool {
	plain := g.plainName()
	if g.vm.Name == plain || g.vm.Name == match.StandIn(plain, strconv.Itoa(g.vmid)) {
		return true
	}
	if base, ok := g.state.Clone().Base["name"]; ok && !base.Lost {
		if base.Proxmox != model.Brief(nameOf(g.pve)) {
			return false
		}
		if base.NetBox == model.Brief(g.vm.Name) {
			return true
		}
		if g.vm.Managed() {
			return false // Even another spelling is an edit to push.
		}
	}
	// A guest with no name takes nobody's name away.
	return match.SameHost(plain, g.vm.Name) || nameOf(g.pve) == "" && g.state == nil
}

// mirrorsName reports whether the row is sure to follow its guest's name in this pass.
func (g *guest) mirrorsName() bool {
	p := g.all.pass
	return g.pve.Config != nil && covers(p.Settings, g.pve) && !p.Settings.Skips("name") && !p.Guarded[g.key()] &&
		!g.vm.Tags.Has(model.TagManaged) && !g.vm.Tags.Has(model.TagIgnore) && (g.state != nil || g.evidence != "")
}

// park moves the row's name aside, since another row takes it before this one is renamed.
func (g *guest) park() {
	op := &netbox.Op{Stage: netbox.StagePark, Verb: netbox.Patch, Model: netbox.VMs, Row: &g.vm.Ref}
	op.Body.Set("name", netbox.Text(match.StandIn(g.name, "was "+strconv.Itoa(g.vmid))))
	g.Write(op, model.Change{})
}
