package guest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
)

// What a guest that is not a clone gets where its row is silent. Sizes are MiB.
const (
	defaultCores  = 2
	defaultMemory = 4096
	defaultDisk   = 8192
)

// draft merges the row with what its guest would start from, in a plan of its
// own that is never applied. That finds all the row lacks, and for a guest that
// is not a clone gives the whole config to create it with.
func (d *design) draft(of *guest) {
	g := assemble(&guest{
		all: of.all, kind: of.kind, vmid: of.vmid, vm: of.vm, stored: true, intent: of.intent, recipe: of.recipe, blueprint: true,
		Object: &resource.Object{Object: of.Object.Object, Plan: of.Plan},
	})
	d.guest = g
	g.pve = &proxmox.Guest{VMID: g.vmid, Kind: g.kind, Node: d.build.Node, Status: proxmox.Stopped, Config: d.startingConfig()}
	g.state = &model.State{Version: model.StateVersion, Managed: true, Build: &d.build}
	g.start()
	g.Building = true

	// The file comes first, since a disk's options can be set only once it has its volume.
	var fetch []step
	if d.source.way != byClone {
		fetch = d.placeFile()
		d.giveDefaults()
	}
	g.merge()
	d.followWizard()
	g.builder.completeEdit()
	create := d.createStep()
	seed, snapshot := d.foresee()
	d.steps = slices.Concat(g.requests.configDriveSteps(), fetch, []step{create}, seed, registered{g}.foresee(precedesStart))
	if g.intent.Bool("start", true) && !g.edit.template {
		d.steps = append(d.steps, step{Change: model.Change{Action: model.ActionStart}})
	}
	d.steps = slices.Concat(d.steps, registered{g}.foresee(followsStart), snapshot)
}

func (d *design) startingConfig() proxmox.Config {
	if d.source.template != nil {
		return lo.OmitByKeys(d.source.template.Config, []string{"template", "description", "lock", "name", "hostname"})
	}
	config := proxmox.Config{"cores": strconv.Itoa(defaultCores), "memory": strconv.Itoa(defaultMemory)}
	maps.Copy(config, either(d.kind, proxmox.Config{"scsihw": "virtio-scsi-single"}, proxmox.Config{"swap": "0", "unprivileged": "1"}))
	return config
}

// giveDefaults adds a NIC and a boot disk where the row has none, and the source's file.
func (d *design) giveDefaults() {
	config := d.pve.Config
	d.edit = newEdit(d.kind, config)
	if len(d.vm.Ports) == 0 {
		for n := range 32 {
			slot := "net" + strconv.Itoa(n)
			if !d.intent.Has("networks."+slot) && (n == 0 || d.intent.Under("networks."+slot)) {
				config[slot] = d.blankNIC(slot)
			}
		}
	}
	boot, storage := d.builder.bootRow()
	switch {
	case d.source.way == byImage:
		volume, err := d.newVolume(storage, 0)
		d.lack(boot, err)
		config[boot] = volume + ",import-from=" + d.source.volume
	case d.kind == model.KindQEMU && len(d.vm.Disks) > 0:
	case d.kind == model.KindLXC && slices.ContainsFunc(d.vm.Disks, func(row *netbox.Disk) bool { return !strings.HasPrefix(strings.ToLower(row.Name), "mp") }):
	default:
		size := int64(defaultDisk)
		if len(d.vm.Disks) == 0 {
			size = cmp.Or(d.vm.Disk, size)
		}
		volume, err := d.newVolume("", size)
		d.lack(boot, err)
		config[boot] = volume
	}
	if d.source.way == byISO {
		d.insertInstaller()
	}
}

func (d *design) lack(field string, err error) {
	if err != nil {
		d.HoldFor(field, err)
	}
}

// bootRow returns the slot of the boot disk, and the storage that its row names.
func (g *builder) bootRow() (slot, storage string) {
	slot = either(g.kind, g.diskBus()+"0", "rootfs")
	var first *netbox.Disk
	for _, row := range g.vm.Disks {
		name := strings.ToLower(row.Name)
		if _, number := splitSlot(name); name == slot || first == nil && number == 0 && (g.kind == model.KindQEMU || !mountSlot.MatchString(name)) {
			first = row
		}
	}
	if first == nil {
		return slot, ""
	}
	if name := strings.ToLower(first.Name); g.kind == model.KindQEMU && driveSlot.MatchString(name) {
		slot = name
	}
	return slot, model.Clean(first.Custom[netbox.FieldStorage])
}

// createStep makes the guest. Its description carries the nonce.
func (d *design) createStep() step {
	e := &d.edit
	s := d.requests.newStep(taskCreate, model.ActionCreate, func(resource.DesiredChange) bool { return true })
	for i := range s.Change.Fields {
		s.Change.Fields[i].Old, s.Change.Fields[i].Class, s.Change.Fields[i].Reason = "", "", ""
	}
	s.Risk, s.Change.Note = plan.Creates, "from "+d.source.String()
	s.Change.Fields = append([]model.FieldChange{{Name: "device", New: d.build.Node}}, s.Change.Fields...)
	// The node is left out of what a guard hashes, as free memory moves by the second.
	if d.vm.Device.ID == 0 {
		s.Change.Fields = s.Change.Fields[1:]
	}
	s.Target = d.source.String()

	params := proxmox.Params{}
	if d.source.template == nil {
		params = proxmox.Params(maps.Clone(e.config))
	}
	params[nameOption(d.kind)] = e.config[nameOption(d.kind)]
	params["description"] = strings.TrimSpace(e.config["description"] + "\n\n" + nonceText(d.build.Nonce))
	if e.pool != "" {
		params["pool"] = e.pool
	}
	if d.source.template != nil {
		return d.asClone(s, params)
	}
	if d.kind == model.KindLXC {
		d.addContainerParams(params)
	} else if params["boot"] == "" {
		params["boot"] = d.bootOrder()
	}
	ref := d.pve.Ref()
	s.Write = ref.Create(params)
	return s
}

func (d *design) addContainerParams(params proxmox.Params) {
	params["ostemplate"] = d.source.volume
	// Proxmox 9 would make it unprivileged, and 8 would not.
	params["unprivileged"] = cmp.Or(params["unprivileged"], "0")
	if keys := d.intent.Text("cloud_init.ssh_keys"); keys != "" {
		params["ssh-public-keys"] = keys + "\n"
	}
	password, err := d.Plan.Secret(d.intent.Text("cloud_init.password"))
	if d.lack("cloud_init.password", err); password.IsSet() {
		params["password"] = password.Reveal()
	}
}
