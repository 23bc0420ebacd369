package guest

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"pvebox/internal/model"
	"pvebox/internal/resource/intent"
)

// This file tells of wishes that are valid, but have no effect on this guest. They
// hold nothing up, so the row stays synced and has them in its message.

const noCloudInit = "the VM has no cloud-init drive; add one with disks.SLOT.cloud_init in the config context"

// createdBase starts the names of the baselines of what a container takes only as it is created.
const createdBase = "created."

var createOnlyKeys = []string{"cloud_init.ssh_keys", "cloud_init.password"}

// remarkIneffective names them, with one remark for each reason.
func (g *guest) remarkIneffective() {
	if !g.Managed || g.blueprint {
		return
	}
	byReason := map[string][]string{}
	add := func(name, reason string) {
		if reason != "" {
			byReason[reason] = append(byReason[reason], name)
		}
	}
	// An inherited context reaches guests of every shape, so only the row's own keys must fit this one.
	own := sync.OnceValue(func() intent.Guest { return g.definition.ownIntent(g.kind) })
	for _, setting := range g.intent.Settings {
		o := option{setting, g}
		if misfit := o.misfit(); misfit == "" {
			add(labelOf(setting), o.obstacle())
		} else if own().Has(o.Name) || o.Field != "" {
			add(labelOf(setting), misfit)
		}
	}
	if len(g.intent.Foreign) > 0 {
		for _, name := range own().Foreign {
			add(name, "this is a "+either(g.kind, "VM", "container")+", and that is for a "+either(g.kind, "container", "VM"))
		}
	}
	for _, n := range g.nics {
		for _, f := range []family{ipv4, ipv6} {
			if g.kind == model.KindQEMU && n.ipConfig().Has(f.ip) && g.lacksCloudInit() && n.hasAssigned(f) {
				add(n.slot+"."+f.ip, noCloudInit)
			}
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		g.Remark(model.Line(strings.Join(byReason[reason], ", "), 800), "no effect, as "+reason)
	}
}

// hasAssigned reports whether the NIC's static address is one that people have assigned.
func (n *nic) hasAssigned(f family) bool {
	row := n.assigned(f)
	return row != nil && slices.Contains(n.configured(), row.Address)
}

func (g *guest) lacksCloudInit() bool {
	return cloudInitDrive(g.edit.config) == "" && seedSlot(g.edit.config) == "" && (!g.Building || !g.seeds.needsSeed())
}

// misfit says why a key is not for a guest of this shape or origin, or is "".
func (o option) misfit() string {
	g := o.guest
	switch {
	case o.Value == "":
	case strings.HasPrefix(o.Path, "source."), o.Path == "start", o.Path == "cloud_init.drive":
		return o.buildMisfit()
	case strings.Contains(o.Path, ".*.") && !o.makes() && g.edit.config[o.Slot] == "":
		return "the guest has no " + o.Slot
	case strings.HasPrefix(o.Path, "disks.*.") && !o.makes() && parseDrive(g.kind, g.edit.config[o.Slot]).isCD():
		return o.Slot + " is a CD-ROM drive"
	case o.Part != "" && o.superseded():
		return "the interface has an assigned address"
	}
	return ""
}

// buildMisfit is misfit for a key that steers a build.
func (o option) buildMisfit() string {
	g, state := o.guest, o.guest.Row.Next
	way, _, _ := strings.Cut(state.Source, " ")
	wanted, err := readSource(g.intent)
	switch key := strings.TrimPrefix(o.Path, "source."); key {
	case byClone, byISO, byImage, byTemplate:
		// Any other change of source is held.
		if state.Definition != nil && err == nil && wanted.String() != state.Source {
			return "the guest was built from " + state.Source
		}
	case "cloud_init.drive":
		if way != "" && o.Value == "0" && !g.lacksCloudInit() {
			return "the VM has a drive already; remove it with disks.SLOT set to null"
		}
	case "full", "linked":
		if full, set := g.intent.Get("source.full"); key == "linked" && set && full.Value == o.Value {
			return "source.full says the opposite"
		} else if way != "" && way != byClone {
			return "the guest is no clone"
		}
	case "url", "storage":
		if way == byClone {
			return "a clone is made from no file"
		}
	case "checksum", "checksum_algorithm", "compression", "verify_certificates":
		if way == byClone || way != "" && wanted.url == "" {
			return "nothing is downloaded from a URL"
		}
	}
	if way == "" {
		return "pvebox did not build this guest"
	}
	return ""
}

// obstacle says why a key that fits the guest still does nothing, or is "".
func (o option) obstacle() string {
	g := o.guest
	switch {
	case o.Key == "onboot" && o.superseded() && (o.Value == "1") != g.edit.config.Bool("onboot"):
		return "the row's field Start on boot decides"
	case o.Value == "":
	case g.kind == model.KindQEMU && isCloudInitOption(o.Target()) && g.lacksCloudInit():
		return noCloudInit
	case g.kind == model.KindLXC && slices.Contains(createOnlyKeys, o.Path) && !o.wasCreatedWith():
		return "Proxmox sets root's login only while it creates a container from source.template; change it inside the container"
	}
	return ""
}

// wasCreatedWith reports whether the container got the key's value. One that an
// earlier release created has no record of it, and is taken to.
func (o option) wasCreatedWith() bool {
	state := o.guest.Row.Next
	got, known := state.Base[createdBase+o.Path]
	return strings.HasPrefix(state.Source, byTemplate+" ") && (!known || got.NetBox == model.Brief(o.Value))
}

// createdWith is the baseline of what a new guest takes only now: public keys, and the name of a secret.
func (d *design) createdWith() model.Baseline {
	if d.source.way != byTemplate {
		return nil
	}
	base := model.Baseline{}
	for _, key := range createOnlyKeys {
		base[createdBase+key] = model.Agreed(d.intent.Text(key), d.intent.Text(key))
	}
	return base
}
