package guest

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/proxmox"
)

// This file gives a new guest what the wizard of Proxmox's web interface would. The
// API's own defaults are those of years ago, and current systems do not boot on them.

const (
	efiDisk   = "efidisk0"
	tpmDisk   = "tpmstate0"
	windows11 = "win11"
)

// system is the ostype of the platforms whose names match.
type system struct {
	name   *regexp.Regexp
	ostype string
}

// systems are tried in order. A platform that matches none is taken for Linux.
var systems = []system{
	{windows(`10|2016|2019`), "win10"},
	{windows(`8|2012`), "win8"},
	{windows(`7|2008\W*r2`), "win7"},
	{windows(`vista|2008`), "w2k8"},
	{windows(`xp|2003`), "wxp"},
	{windows(`2000`), "w2k"},
	{regexp.MustCompile(`(?i)\bwin(dows|\W*(11|2022|2025)\b)`), windows11},
	{regexp.MustCompile(`(?i)solaris`), "solaris"},
	{regexp.MustCompile(`(?i)bsd|pfsense|opnsense`), "other"},
}

func windows(releases string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)\bwin(dows)?\W*(server)?\W*(` + releases + `)(\D|$)`)
}

// ostypeOf is what Proxmox calls the system of a platform.
func ostypeOf(platform string) string {
	return lo.FindOrElse(systems, system{ostype: "l26"}, func(s system) bool { return s.name.MatchString(platform) }).ostype
}

// ostype is the context's, else the platform's.
func (g *builder) ostype() string {
	return cmp.Or(g.intent.Text("ostype"), ostypeOf(g.vm.Platform.Name))
}

// lacksVirtio reports whether the VM's installer sees neither a VirtIO disk nor such a NIC.
func (g *builder) lacksVirtio() bool {
	return g.kind == model.KindQEMU && strings.HasPrefix(g.ostype(), "w")
}

// diskBus is for the disks of a new VM that name no slot. The wizard's IDE is left to the CD-ROM drives.
func (g *builder) diskBus() string {
	meansSCSI := g.intent.Has("scsihw") || g.intent.Under("disks.scsi0") || strings.Contains(g.intent.Text("boot"), "scsi")
	if g.lacksVirtio() && !meansSCSI {
		return "sata"
	}
	return "scsi"
}

// followWizard fills in what neither the row nor its context speaks of. A clone is as its original.
func (d *design) followWizard() {
	switch {
	case d.source.way == byClone:
	case d.kind == model.KindQEMU:
		d.equipVM()
	case d.edit.config.Bool("unprivileged"):
		// The systemd of current distributions needs it.
		d.builder.suggestPart("features.nesting", "features", "", "nesting", "1")
	}
}

func (d *design) equipVM() {
	g, e := &d.builder, &d.edit
	g.suggest("ostype", g.ostype())
	if e.config["arch"] != "aarch64" {
		g.suggest("cpu", "x86-64-v2-AES")
	}
	if d.source.way == byImage {
		g.suggest("serial0", "socket") // Some cloud images panic without their console.
	}
	if e.config["ostype"] == windows11 {
		g.suggest("machine", "q35")
		g.suggest("bios", "ovmf")
		g.suggestStateDisk(tpmDisk)
	}
	if e.config["bios"] == "ovmf" {
		g.suggestStateDisk(efiDisk)
	}
	for _, slot := range diskSlots(d.kind, e.config) {
		if takesThread(e.config, slot) {
			g.suggestPart("disks."+slot+".iothread", slot, "file", "iothread", "1")
		}
	}
	for _, slot := range slotsIn(e.config, nicSlot) {
		if g.lacksVirtio() && !g.intent.Has("networks."+slot+".queues") {
			g.suggestPart("networks."+slot+".model", slot, "", "model", "e1000")
		}
	}
}

func takesThread(config proxmox.Config, slot string) bool {
	bus, _ := splitSlot(slot)
	return bus == "virtio" || bus == "scsi" && config["scsihw"] == "virtio-scsi-single"
}

// wizardAdds lists the keys of what a build would suggest, and a guest that exists does not have.
func wizardAdds(kind model.Kind, config proxmox.Config) (keys []string) {
	add := func(key string, lacking bool) {
		if lacking {
			keys = append(keys, key)
		}
	}
	if kind == model.KindLXC {
		add("features.nesting", config.Bool("unprivileged") && !proxmox.ParseProps(config["features"], "").Has("nesting"))
		return keys
	}
	isWindows11 := config["ostype"] == windows11
	add("ostype", config["ostype"] == "")
	add("cpu", config["cpu"] == "")
	add("machine", isWindows11 && config["machine"] == "")
	add("bios", isWindows11 && config["bios"] == "")
	add("disks."+tpmDisk+".storage", isWindows11 && config[tpmDisk] == "")
	add("disks."+efiDisk+".storage", config["bios"] == "ovmf" && config[efiDisk] == "")
	for _, slot := range diskSlots(kind, config) {
		add("disks."+slot+".iothread", takesThread(config, slot) && !parseDrive(kind, config[slot]).Has("iothread"))
	}
	return keys
}

// useCurrentFormats is for the firmware's disks that a build makes. Their formats can never be changed.
func (g *builder) useCurrentFormats() {
	e := &g.edit
	if e.isNew(tpmDisk) {
		g.suggestPart("disks.tpmstate0.version", tpmDisk, "file", "version", "v2.0")
	}
	if !e.isNew(efiDisk) {
		return
	}
	g.suggestPart("disks.efidisk0.efitype", efiDisk, "file", "efitype", "4m")
	// The keys turn Secure Boot on, which Windows 11 asks for, and with which many other systems do not boot.
	if e.config["ostype"] == windows11 && parseDrive(g.kind, e.config[efiDisk]).Get("efitype") == "4m" {
		g.suggestPart("disks.efidisk0.pre_enrolled_keys", efiDisk, "file", "pre-enrolled-keys", "1")
	}
}

// suggest sets an option, unless the context has its key, even as null.
func (g *builder) suggest(option, value string) {
	if !g.intent.Has(option) {
		g.edit.put(option, value)
	}
}

func (g *builder) suggestPart(key, option, bare, part, value string) {
	if !g.intent.Has(key) {
		_ = g.edit.putPart(option, bare, part, value) // The value is a plain word.
	}
}

func (g *builder) suggestStateDisk(slot string) {
	if g.edit.config[slot] != "" || g.intent.Has("disks."+slot+".storage") {
		return
	}
	if err := g.makeStateDisk(slot, ""); err != nil {
		g.HoldFor(slot, err)
	}
}

// makeStateDisk allocates one of the firmware's disks. Proxmox ignores the size.
func (g *builder) makeStateDisk(slot, storage string) error {
	storage, err := g.diskStorage(storage)
	if err == nil {
		g.edit.put(slot, storage+":1")
	}
	return err
}
