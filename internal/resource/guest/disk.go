package guest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/match"
	"pvebox/internal/model"
	"pvebox/internal/netbox"
	"pvebox/internal/plan"
	"pvebox/internal/proxmox"
	"pvebox/internal/resource"
	"pvebox/internal/resource/intent"
)

// disk is one slot's volume and its virtual disk.
type disk struct {
	part
	drive drive
	// stored is blank if the row is to be created.
	stored *netbox.Disk
}

var storageName = regexp.MustCompile(`^` + intent.StorageName + `$`)

var diskFields = []resource.Field[*disk]{
	&resource.FieldOf[*disk, int64]{
		Name: "size", Doc: "`size`, in MiB, rounded up", Owner: model.OwnedByProxmox, Class: model.GrowOnly,
		Codec: resource.Number, Home: resource.Attribute("size", func(d *disk) int64 { return d.stored.Size }),
		Proxmox: (*disk).size, Exceeds: func(have, want int64) bool { return have > want },
		Push: func(d *disk, mib int64) error {
			if have, _ := d.size(); mib < have {
				return fmt.Errorf("a disk never shrinks; set its size back to %d", have)
			}
			d.guest.edit.grow(d.slot, mib)
			return nil
		},
	},
	&resource.FieldOf[*disk, string]{
		Name: "storage", Doc: "The volume's storage, in `pvebox_storage`; a move that is made in Proxmox is never undone",
		Owner: model.OwnedByProxmox, Class: model.Migrate, Permit: model.PermitMoveDisk, Traits: resource.Refilled,
		Codec: resource.Text, Home: resource.CustomField[*disk, string](netbox.FieldStorage),
		// A clone is made on one storage, whatever its template's.
		Proxmox: func(d *disk) (string, bool) {
			return d.drive.storage(), !d.guest.blueprint && !d.guest.builder.isInTransit()
		},
		Adopts: func(*disk) bool { return true }, Push: pushStorage,
	},
}

var errBadStorage = errors.New("a storage's name starts with a letter, and has letters, digits and ._- only")

func newDisk(g *guest, slot string) *disk {
	return &disk{part: part{guest: g, slot: slot}, drive: parseDrive(g.kind, g.pve.Config[slot]), stored: &netbox.Disk{}}
}

func (d *disk) size() (mib int64, known bool) {
	bytes, err := proxmox.ParseSize(d.drive.Get("size"))
	if mib := proxmox.MiB(bytes); err == nil && mib <= maxSize {
		return mib, true
	}
	return 0, false
}

func mergeDisks(g *guest) {
	g.builder.noteArrival()
	if g.Plan.Settings.Skips("disks") {
		return
	}
	var slots []match.Slot
	for _, slot := range diskSlots(g.kind, g.pve.Config) {
		d := newDisk(g, slot)
		size, _ := d.size()
		slots = append(slots, match.Slot{Key: slot, Aliases: []string{d.drive.volume}, Size: size})
		g.disks = append(g.disks, d)
	}
	rows := &partRows{guest: g, model: netbox.Disks, pattern: diskPattern(g.kind)}
	for _, row := range g.vm.Disks {
		rows.add(&row.Part, match.Part{Description: row.Description, Size: row.Size})
	}
	rows.pair(slots, match.Disks)
	for _, d := range g.disks {
		var i int
		if d.Row, i = rows.open(d.slot); i >= 0 {
			d.stored = g.vm.Disks[i]
		}
	}
	for i, row := range g.vm.Disks {
		if rows.isLeftOver(i) {
			leftOverDisk(rows, row, rows.parts[i].Key)
		}
	}
	g.disks = slices.DeleteFunc(g.disks, func(d *disk) bool { return !d.merge() })
}

// merge is false for a disk whose row is not written.
func (d *disk) merge() bool {
	g := d.guest
	if d.isTooNew("disk") {
		return false
	}
	size, known := d.size()
	if !known && d.drive.Has("size") {
		g.Remark(d.slot, "its size cannot be read; ask an operator to run: "+either(g.kind, "qm disk rescan", "pct rescan"))
		return !d.IsNew()
	}
	if d.IsNew() {
		// NetBox demands a size, even of a volume whose size Proxmox has not recorded.
		d.Set("size", netbox.Literal("0"))
		if g.Building && d.slot == bootDisk(g.kind, g.pve.Config) && known && g.definition.bootSize() > size {
			g.edit.grow(d.slot, g.definition.bootSize())
			g.Desire(resource.DesiredChange{FieldChange: model.FieldChange{Name: d.slot + ".size", Old: resource.Number.Format(size), New: resource.Number.Format(g.definition.bootSize()), Class: model.GrowOnly}})
		}
	}
	resource.Merge(d.Row, d, diskFields)
	return true
}

// leftOverDisk deals with a row that has no volume: one that was detached, or is asked for.
func leftOverDisk(rows *partRows, stored *netbox.Disk, slot string) {
	g := rows.guest
	state := resource.PartState(&stored.Part, g.vm.ID)
	name := strings.ToLower(stored.Name)
	if stored.IsTooNew() || state != nil && slices.ContainsFunc(g.disks, func(d *disk) bool { return d.slot == slot }) {
		return
	}
	if state == nil || g.blueprint && state.Gone.IsZero() || g.Building && state.Gone.IsZero() && g.Row.Next.Slots[slot] == stored.ID {
		// Other tools make rows for CDs and EFI disks too.
		notDisk := match.IsSlot(name) && g.pve.Config[name] != "" && !g.Building
		if !notDisk && (slot != "" || rows.isWish(&stored.Part)) {
			addDisk(g, stored, cmp.Or(slot, diskSlotFor(rows, name)))
		}
		return
	}
	if g.Managed && state.Gone.IsZero() && g.Decide(resource.Presence{Name: slot, Alias: "disks", Now: onlyInNetBox, Was: &inBoth}) != plan.Mirror {
		g.Hold(model.Drifted, slot, "detached in Proxmox, and pvebox allocates no second volume; delete this disk's row, or ask an operator to attach it again")
		return
	}
	r := rows.newRow(&stored.Part, state, slot)
	g.former = append(g.former, formerPart{Row: r, keep: r.ReasonToKeep()})
}

func diskSlotFor(rows *partRows, name string) string {
	g := rows.guest
	if match.IsSlot(name) {
		return name
	}
	if g.kind == model.KindLXC && g.edit.config["rootfs"] == "" && !slices.ContainsFunc(rows.parts, func(p match.Part) bool { return strings.EqualFold(p.Name, "rootfs") }) {
		return "rootfs"
	}
	bus, _ := splitSlot(bootDisk(g.kind, g.edit.config))
	return rows.freeSlot(either(g.kind, cmp.Or(bus, g.builder.diskBus()), "mp"))
}

func addDisk(g *guest, stored *netbox.Disk, slot string) {
	switch {
	case !diskPattern(g.kind).MatchString(slot) || g.edit.config[slot] != "" || slot == "rootfs" && !g.blueprint:
		g.Hold(model.Blocked, stored.Name, "there is no such free slot; name the disk after one, such as "+either(g.kind, "scsi1", "mp0"))
	case stored.Size == 0:
		g.Hold(model.Blocked, slot, "a new disk needs a size, in MiB")
	case g.Allows(slot, model.PermitConfigure):
		volume, err := g.newVolume(model.Clean(stored.Custom[netbox.FieldStorage]), stored.Size)
		if err != nil {
			g.HoldFor(slot, err)
			return
		}
		g.edit.put(slot, volume)
		addition(g, slot, stored.ID, false)
	}
}

// newVolume asks Proxmox to allocate a volume, which it sizes in GiB.
func (g *guest) newVolume(storage string, mib int64) (string, error) {
	storage, err := g.diskStorage(storage)
	return storage + ":" + strconv.FormatFloat(float64(mib)/1024, 'f', -1, 64), err
}

// diskStorage is the one named, else the context's, else the boot disk's, else
// the node's only one for disks.
func (g *guest) diskStorage(named string) (string, error) {
	boot := parseDrive(g.kind, g.edit.config[bootDisk(g.kind, g.edit.config)])
	if storage := cmp.Or(named, g.intent.Text("storage"), boot.storage()); storage != "" {
		if !storageName.MatchString(storage) {
			return "", errBadStorage
		}
		return storage, nil
	}
	names, err := g.storagesFor(g.pve.Node, diskContent(g.kind))
	if err != nil || len(names) == 1 {
		return strings.Join(names, ""), err
	}
	return "", fmt.Errorf("it needs a storage; set %s on the disk, or storage in the config context (%s has: %s)",
		netbox.FieldStorage, g.pve.Node, listStorages(names))
}

// storagesFor lists a node's active storages that take a kind of content.
func (g *guest) storagesFor(node, content string) ([]string, error) {
	storages, err := g.Plan.Live.Storages.Get(node)
	names := lo.FilterMap(storages, func(s proxmox.StorageStatus, _ int) (string, bool) {
		return s.Name, s.Active && slices.Contains(s.Content, content)
	})
	return names, resource.Unreadable(err)
}
