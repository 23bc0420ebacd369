package pvesim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// updateVM is PUT config, and POST config, which does the same in a task.
func (s *Sim) updateVM(c *call, g *guest) (reply, error) {
	e, err := readEdit(c, g)
	if err != nil {
		return nil, err
	}
	if i := slices.Index(e.deletes, "cdrom"); i >= 0 {
		e.deletes[i] = "ide2"
	}
	s.logUpdate(c, g)
	if err := s.prepareVMOptions(c, g, e.set); err != nil {
		return nil, err
	}
	for _, key := range e.deletes {
		if err := s.checkVMOption(c, g, key); err != nil {
			return nil, err
		}
	}
	if err := firstError(s.lockFile(c, g), g.checkDigest(c), g.checkLockFor(c), checkBalloon(g, e.set)); err != nil {
		return nil, err
	}
	if e.set.has("tags") {
		e.set["tags"] = s.normalTags(e.set["tags"])
	}
	if c.method == http.MethodPut {
		return nil, s.editVM(c, g, e)
	}
	upid, err := s.spawn(c, s.guestJob(g, "qmconfig", func() error { return s.editVM(c, g, e) }))
	if !c.params.has("background_delay") {
		return upid, err
	}
	s.settleTasks()
	switch t := s.tasks.byUPID[upid.(string)]; {
	case t.Running:
		return upid, nil
	case t.failed():
		return nil, die("failed to update VM %d: %s", g.vmid, t.ExitStatus)
	}
	return nil, nil
}

// prepareVMOptions rewrites the values that Proxmox rewrites, and checks that the caller may set them.
func (s *Sim) prepareVMOptions(c *call, g *guest, set Options) error {
	if err := checkSSHKeys(unescape(set["sshkeys"])); err != nil {
		return err
	}
	if set.has("cdrom") {
		set["ide2"] = set["cdrom"] + ",media=cdrom"
		delete(set, "cdrom")
	}
	for _, key := range set.keys() {
		err := s.checkVMOption(c, g, key)
		switch {
		case err != nil:
		case family(key) == "net":
			nic := g.parse(key, set[key])
			if nic["macaddr"] == "" {
				nic["macaddr"] = s.newMAC(g.vmid, key)
			}
			set[key], err = g.print(key, nic), s.checkBridgeAccess(c, nic)
		case g.isDrive(key):
			err = s.checkDriveStorage(c, key, g.parse(key, set[key]))
		case key == "vmgenid" && set[key] == "1":
			set[key] = s.newUUID(g.id() + key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// vmPrivileges lists options by the privilege that setting them needs. Any other is for root alone.
var vmPrivileges = map[string]string{
	"VM.Config.CPU":     "cores cpu cpulimit cpuunits numa smp sockets vcpus",
	"VM.Config.Memory":  "memory balloon shares allow-ksm",
	"VM.Config.HWType":  "acpi hotplug kvm machine scsihw smbios tablet vga watchdog audio rng spice_enhancements amd-sev intel-tdx",
	"VM.Config.Options": "agent autostart bios description keyboard localtime migrate_downtime migrate_speed name onboot ostype protection reboot startdate startup tdf template tags",
	"VM.Config.Disk":    "boot bootdisk vmstatestorage",
	"VM.Config.Network": "net",
}

const cloudInitOptions = "cicustom cipassword citype ciuser ciupgrade nameserver searchdomain sshkeys ipconfig"

// checkVMOption is the check that needs only an option's name. Devices are checked with their values, later.
func (s *Sim) checkVMOption(c *call, g *guest, key string) error {
	name := family(key)
	switch {
	case c.isRoot(), g.holdsVolume(key), among(name, "serial usb hostpci virtiofs"):
		return nil
	case among(name, cloudInitOptions):
		return s.requireOnGuest(c, g, "VM.Config.Cloudinit", "VM.Config.Network")
	case key == "startup":
		if err := s.require(c, "/", "Sys.Modify"); err != nil {
			return err
		}
	}
	for privilege, names := range vmPrivileges {
		if among(name, names) {
			return s.requireOnGuest(c, g, privilege)
		}
	}
	return die("only root can set '%s' config", key)
}

// checkVMDevice is the check for adding or removing the device that value describes.
func (s *Sim) checkVMDevice(c *call, g *guest, key, value string) error {
	if c.isRoot() || value == "" {
		return nil
	}
	device := g.parse(key, value)
	switch name := family(key); {
	case isCloudInit(device["file"]):
		return firstError(s.requireOnGuest(c, g, "VM.Config.Cloudinit"), s.requireOnGuest(c, g, "VM.Config.CDROM"))
	case device["media"] == "cdrom":
		return s.requireOnGuest(c, g, "VM.Config.CDROM")
	case g.holdsVolume(key):
		return s.requireOnGuest(c, g, "VM.Config.Disk")
	case name == "net":
		return s.checkBridgeAccess(c, device)
	case name == "serial" && value != "socket", name == "usb" && device.has("host") && !strings.EqualFold(device["host"], "spice"):
		return die("only root can set '%s' config for real devices", key)
	case name == "hostpci" && device.has("host"):
		return die("only root can set '%s' config for non-mapped devices", key)
	case name == "hostpci" && device.has("romfile"):
		return die("only root can set '%s' config with a ROM file", key)
	case device.has("mapping"):
		path := "/mapping/" + strings.TrimPrefix(name, "host") + "/" + device["mapping"]
		return firstError(s.require(c, path, "Mapping.Use"), s.requireOnGuest(c, g, "VM.Config.HWType"))
	case among(name, "serial usb virtiofs"):
		return s.requireOnGuest(c, g, "VM.Config.HWType")
	}
	return nil
}

func checkBalloon(g *guest, set Options) error {
	if !set.has("memory") && !set.has("balloon") {
		return nil
	}
	after := Options{"memory": cmp.Or(set["memory"], g.latest("memory")), "balloon": cmp.Or(set["balloon"], g.latest("balloon"))}
	if after.number("balloon", 0) > g.memoryMiB(after) {
		return die("balloon value too large (must be smaller than assigned memory)")
	}
	return nil
}

// vmEditor carries one edit through a VM's pending section.
type vmEditor struct {
	*Sim
	c         *call
	g         *guest
	edit      edit
	bootOrder []string // as it was before the edit, which is what Proxmox goes by
	touched   map[string]bool
}

// editVM saves each option as pending, and then applies what it can. It is not
// atomic: after an error, what was saved stays pending.
func (s *Sim) editVM(c *call, g *guest, e edit) error {
	ed := vmEditor{s, c, g, e, schema.SplitList(g.parse("boot", g.current["boot"])["order"]), map[string]bool{}}
	for _, key := range e.revert {
		ed.dropPending(key)
	}
	for _, key := range e.deletes {
		if err := ed.remove(key); err != nil {
			return err
		}
	}
	for _, key := range e.set.keys() {
		if err := ed.set(key, e.set[key]); err != nil {
			return err
		}
	}
	if e.set.has("ostype") || e.set.has("machine") {
		if pinned := s.pinnedMachine(g, g.merged()); pinned != "" {
			g.pending["machine"] = pinned
		}
	}
	g.dropSettled()
	defer g.tidy()
	if g.running {
		return s.hotplugVM(g, ed.touched)
	}
	s.applyAllPending(g)
	g.rebuildCloudInit()
	return nil
}

// dropPending forgets a pending value, but not the volume that was made for it.
func (ed *vmEditor) dropPending(key string) {
	value, was := ed.g.pending[key]
	ed.g.revert(key)
	if was && ed.g.isDrive(key) && !slices.Contains(ed.g.volIDs(), ed.g.volID(key, value)) {
		ed.detach(ed.g, key, value)
	}
}

func (ed *vmEditor) setBootOrder(order []string) {
	ed.bootOrder, ed.touched["boot"] = order, true
	if ed.g.pending["boot"] = " "; len(order) > 0 {
		ed.g.pending["boot"] = "order=" + strings.Join(order, ";")
	}
}

func (ed *vmEditor) remove(key string) error {
	g := ed.g
	if !g.current.has(key) && !g.pending.has(key) {
		return nil
	}
	err := ed.checkVMDevice(ed.c, g, key, cmp.Or(g.current[key], g.pending[key]))
	if g.holdsVolume(key) {
		err = firstError(g.checkProtection(fmt.Sprintf("can't remove drive '%s'", key)), err)
	} else if key == "tags" {
		err = ed.checkTagAccess(ed.c, g.current[key], "")
	}
	if err != nil {
		return err
	}
	if i := slices.Index(ed.bootOrder, key); i >= 0 {
		ed.setBootOrder(slices.Delete(ed.bootOrder, i, i+1))
	}
	ed.dropPending(key)
	g.deletes[key], ed.touched[key] = ed.c.params.on("force"), true
	if family(key) == "unused" {
		ed.applyPending(g, key)
	}
	return nil
}

func (ed *vmEditor) set(key, value string) (err error) {
	g := ed.g
	if err := firstError(ed.checkVMDevice(ed.c, g, key, g.current[key]), ed.checkVMDevice(ed.c, g, key, value)); err != nil {
		return err
	}
	switch {
	case g.isDrive(key):
		value, err = ed.createDrive(g, key, value, g.merged())
	case key == "boot":
		value, err = ed.newBootOrder(value)
	case key == "tags":
		err = ed.checkTagAccess(ed.c, g.current[key], value)
	case key == "cipassword":
		value = ed.storedPassword(g, value, cmp.Or(ed.edit.set["ostype"], g.current["ostype"]))
	}
	if err == nil {
		value, err = g.stored(key, value)
	}
	if err != nil {
		return err
	}
	if !g.isDrive(key) || g.volID(key, value) != g.volID(key, g.pending[key]) {
		ed.dropPending(key)
	}
	g.pending[key], ed.touched[key] = value, true
	if drive := g.parse(key, value); drive["media"] == "cdrom" && !isCloudInit(drive["file"]) &&
		len(ed.bootOrder) > 0 && !slices.Contains(ed.bootOrder, key) {
		ed.setBootOrder(append(ed.bootOrder, key))
	}
	return nil
}

func (ed *vmEditor) newBootOrder(value string) (string, error) {
	g := ed.g
	devices := schema.SplitList(g.parse("boot", value)["order"])
	if len(devices) == 0 {
		return value, nil
	}
	for _, device := range devices {
		if g.latest(device) == "" && !ed.edit.set.has(device) || slices.Contains(ed.edit.deletes, device) {
			return "", die("invalid bootorder: device '%s' does not exist'", device)
		}
	}
	g.deletes["bootdisk"], ed.touched["bootdisk"] = false, true
	return "order=" + strings.Join(devices, ";"), nil
}

func isWindows(ostype string) bool { return strings.HasPrefix(ostype, "w") }

// storedPassword salts a password anew each time, so that it cannot be compared.
func (s *Sim) storedPassword(g *guest, password, ostype string) string {
	if g.password = password; isWindows(ostype) || strings.HasPrefix(password, "$") {
		return password
	}
	salt := s.draw(g.id() + "salt")
	return fmt.Sprintf("$5$%x$%x", salt[:4], sha256.Sum256(append(salt[:4:4], password...)))
}

// pinnedMachine returns the machine with a version that a Windows guest is given, or "".
func (s *Sim) pinnedMachine(g *guest, options Options) string {
	machine := g.parse("machine", options["machine"])
	board, floating := Options{"": "pc-i440fx", "pc": "pc-i440fx", "q35": "pc-q35"}[machine["type"]]
	if !floating || !isWindows(options["ostype"]) {
		return ""
	}
	machine["type"] = board + "-" + s.release().machine
	return g.print("machine", machine)
}
