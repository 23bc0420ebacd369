package guest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// This file makes a clone, and brings it to its node and its storage.

func (d *design) asClone(s step, params proxmox.Params) step {
	original := d.source.template
	if original.Lock != "" && d.vm.Status == plan.Staged {
		d.HoldFor("source", lockHold(original))
		d.Unsettled = d.Unsettled || original.Lock == lockCopying
	}
	full := d.builder.wantsFullClone()
	params["newid"], params["full"] = strconv.Itoa(d.vmid), intent.Digit(full)
	d.build.Relocates, d.build.Inherited = false, nil
	if !isTemplate(original) {
		d.build.Inherited = staticAddresses(d.kind, original.Config)
	}
	if storage := d.builder.namedStorage(); full && storage != "" {
		if !storageName.MatchString(storage) {
			d.lack("storage", errBadStorage)
		}
		params["storage"] = storage
	}
	if original.Node != d.build.Node {
		d.lack("source", d.route(params, full))
	}
	s.Kind, s.Node = taskClone, original.Node
	s.Write = original.Ref().Clone(params)
	return s
}

func (g *builder) wantsFullClone() bool {
	return g.intent.Bool("source.full", !g.intent.Bool("source.linked", false))
}

// checkOriginal says why a guest that is no template is not cloned. A copy gives away all of its data.
func (g *builder) checkOriginal(original *proxmox.Guest) error {
	if original == nil || isTemplate(original) {
		return nil
	}
	is := fmt.Sprintf("the guest %d is not a template", original.VMID)
	switch runs := original.Status != proxmox.Stopped; {
	case !g.Allows("source", model.PermitCloneGuest):
		return errors.New(is + "; name a template, or make it one")
	case !slices.ContainsFunc(g.all.all, func(o *guest) bool { return o.pve != nil && o.vmid == original.VMID && o.vm.Managed() }):
		return errors.New(is + ", and is copied only if its own row has the tag " + model.TagManaged + "; add that, or name a template")
	case !g.wantsFullClone():
		return errors.New(is + ", so a clone cannot be linked to it; ask for a full clone")
	case runs && g.kind == model.KindLXC:
		return errors.New(is + ", and Proxmox copies no running container; set its status to Offline first")
	case runs && original.Config[tpmDisk] != "":
		return errors.New(is + ", and Proxmox copies no running VM that has a TPM; set its status to Offline first")
	}
	return nil
}

func staticAddresses(kind model.Kind, config proxmox.Config) (found []string) {
	for _, slot := range slotsIn(config, nicSlot) {
		props := proxmox.ParseProps(config[ipOption(kind, slot)], "")
		found = append(found, props.Get(ipv4.ip), props.Get(ipv6.ip))
	}
	return slices.DeleteFunc(found, func(address string) bool { return !strings.Contains(address, "/") })
}

// dropInherited keeps a copy from starting with the addresses of its original.
func (g *builder) dropInherited() {
	e := &g.edit
	for _, n := range g.nics {
		key := ipOption(g.kind, n.slot)
		for f, automatic := range map[family]string{ipv4: "dhcp", ipv6: "auto"} {
			if slices.Contains(g.Row.Next.Build.Inherited, e.props(e.config, key, "").Get(f.ip)) && n.assigned(f) == nil {
				_, _ = e.putPart(key, "", f.ip, automatic), e.putPart(key, "", f.gw, "") // The values are plain words.
			}
		}
	}
}

// namedStorage is the one that the row wants a clone on, or "".
func (g *builder) namedStorage() string {
	_, named := g.bootRow()
	return cmp.Or(named, g.intent.Text("storage"))
}

// finalStorage is where a clone ends up that cannot stay on its original's storage.
func (g *builder) finalStorage(node string) (string, error) {
	names, err := g.storagesFor(node, diskContent(g.kind))
	switch named := g.namedStorage(); {
	case err != nil:
		return "", err
	case named != "":
		return named, g.checkStorage(node, named)
	case len(names) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("the node %s lacks the template's storage; set %s on the boot disk, or storage in the config context (it has: %s)",
		node, netbox.FieldStorage, listStorages(names))
}

// route finds the way to another node. Proxmox clones straight there only within
// shared storage. Otherwise the clone is made beside its original, and then moved.
func (d *design) route(params proxmox.Params, full bool) error {
	original, named := d.source.template, params["storage"]
	here, hereErr := d.Plan.Live.Storages.Get(original.Node)
	there, thereErr := d.Plan.Live.Storages.Get(d.build.Node)
	if err := cmp.Or(hereErr, thereErr); err != nil {
		return resource.Unreadable(err)
	}
	has := func(node []proxmox.StorageStatus, name string) bool {
		return slices.ContainsFunc(node, func(s proxmox.StorageStatus) bool { return s.Name == name && s.Active })
	}
	isShared := func(name string) bool {
		return slices.ContainsFunc(here, func(s proxmox.StorageStatus) bool { return s.Name == name && s.Shared })
	}
	storagesOf := func(slots []string) []string {
		return lo.Compact(lo.Map(slots, func(slot string, _ int) string { return parseDrive(d.kind, original.Config[slot]).storage() }))
	}
	read := storagesOf(volumeSlots(d.kind, original.Config))
	written := read
	if named != "" {
		written = []string{named}
	}
	stranded := slices.ContainsFunc(written, func(name string) bool { return has(here, name) && !has(there, name) })
	// A CD-ROM drive, too, ties the clone to its node.
	local := !lo.EveryBy(read, isShared) || !lo.EveryBy(storagesOf(slotsIn(original.Config, driveSlot)), isShared)
	switch {
	case d.vm.Device.ID == 0 && (stranded || local && !full):
		d.build.Node = original.Node
		return nil
	case !full && (stranded || local):
		return errors.New("a linked clone on local storage stays on " + original.Node + "; choose that device, or a full clone")
	case stranded, named != "" && !has(here, named):
		if _, err := d.builder.finalStorage(d.build.Node); err != nil {
			return err
		}
		// A migration leaves a volume on shared storage where it is.
		if slices.ContainsFunc(read, isShared) && !d.Allows("source", model.PermitMoveDisk) {
			return errors.New("the template's disks are on shared storage, and the clone's must be moved from there to the storage of " + d.build.Node)
		}
		d.build.Relocates, written = true, read
		delete(params, "storage")
	}
	if !local && lo.EveryBy(written, isShared) {
		params["target"] = d.build.Node
	}
	return nil
}

// volumeSlots lists the disks, and those of the firmware.
func volumeSlots(kind model.Kind, config proxmox.Config) []string {
	return append(diskSlots(kind, config), lo.Filter([]string{efiDisk, tpmDisk}, func(slot string, _ int) bool { return config[slot] != "" })...)
}

// isInTransit reports whether a clone's volumes have yet to reach their storage.
func (g *builder) isInTransit() bool { return g.Building && g.Row.Next.Build.Relocates }

// noteArrival ends the transit. From then on each disk follows its own row.
func (g *builder) noteArrival() {
	if build := g.Row.Next.Build; !g.blueprint && g.isInTransit() && build.Node == g.pve.Node {
		storage, err := g.finalStorage(build.Node)
		build.Relocates = err != nil || len(g.slotsOff(storage)) > 0
	}
}

func (g *builder) slotsOff(storage string) []string {
	return slices.DeleteFunc(volumeSlots(g.kind, g.pve.Config), func(slot string) bool {
		return slices.Contains([]string{storage, ""}, parseDrive(g.kind, g.pve.Config[slot]).storage())
	})
}

// withTransit puts first what brings a new guest to its node and its storage. It is false if that is held.
func (g *builder) withTransit(steps []step) ([]step, bool) {
	node := g.Row.Next.Build.Node
	away := node != g.pve.Node
	if !g.isInTransit() {
		if away && g.edit.node == "" {
			steps = slices.Insert(steps, 0, g.requests.migrateStep(node))
		}
		return steps, true
	}
	storage, err := g.finalStorage(node)
	switch {
	case err != nil:
		g.HoldFor("storage", err)
		return nil, false
	case away:
		s := g.requests.migrateStep(node)
		s.Write.Params[either(g.kind, "targetstorage", "target-storage")], s.Change.Part = storage, "to the storage "+storage
		return slices.Insert(steps, 0, s), true
	case !g.Allows("storage", model.PermitMoveDisk):
		return nil, false
	}
	moves := lo.Map(g.slotsOff(storage), func(slot string, _ int) step {
		s := g.requests.moveStep(slot, storage)
		s.Change.Part = slot + " to the storage " + storage
		return s
	})
	return append(moves, steps...), true
}
