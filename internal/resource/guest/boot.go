package guest

import (
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/proxmox"
)

// This file makes a new VM boot from its source.

// insertInstaller puts the source's ISO in a drive that neither the context nor a disk's row names.
func (d *design) insertInstaller() {
	for _, slot := range cdSlots {
		hasRow := slices.ContainsFunc(d.vm.Disks, func(row *netbox.Disk) bool { return strings.EqualFold(row.Name, slot) })
		if !hasRow && !d.intent.Has("disks."+slot) && !d.intent.Under("disks."+slot) {
			d.installer, d.pve.Config[slot] = slot, d.source.volume+",media=cdrom"
			return
		}
	}
	d.lack("source", errors.New("the ISO needs a CD-ROM drive, and every IDE slot is named by a disk or under disks; free one"))
}

// bootOrder is the boot disk, the installer and the first NIC. Proxmox would take
// the first disk and the first CD-ROM drive by slot, whatever is in them.
func (d *design) bootOrder() string {
	config := d.edit.config
	disk, _ := d.builder.bootRow()
	if !slices.Contains(diskSlots(model.KindQEMU, config), disk) {
		disk = bootDisk(model.KindQEMU, config)
	}
	return "order=" + strings.Join(lo.Compact([]string{disk, d.installer, lo.FirstOrEmpty(slotsIn(config, nicSlot))}), ";")
}

// followsDevices reports whether a pending boot order has only what Proxmox does
// to it by itself: it drops a device that is removed, and adds a new CD-ROM drive.
func followsDevices(boot proxmox.Pending, config proxmox.Config) bool {
	devices := func(value string) []string {
		return strings.FieldsFunc(proxmox.ParseProps(value, "legacy").Get("order"), func(r rune) bool { return r == ';' })
	}
	before := devices(boot.Current)
	kept := slices.DeleteFunc(slices.Clone(before), func(slot string) bool { return config[slot] == "" })
	after := slices.DeleteFunc(devices(boot.Value), func(slot string) bool {
		return config[slot] == "" || !slices.Contains(before, slot) && parseDrive(model.KindQEMU, config[slot]).isCD()
	})
	return !boot.Delete && len(before) > 0 && slices.Equal(kept, after)
}
