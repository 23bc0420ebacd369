package pvesim

import (
	"cmp"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// checkDriveStorage checks, before anything is saved, that the caller may use what a drive names.
func (s *Sim) checkDriveStorage(c *call, key string, drive Options) error {
	volID := drive["file"]
	storageID, _ := splitVolID(volID)
	size, isNew := newDiskSize(volID)
	source, imports := drive["import-from"]
	switch {
	case imports && (!isNew || size != 0):
		return badParam(key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
	case volID == "none":
		return nil
	case volID == "cdrom":
		return s.require(c, "/", "Sys.Console")
	case !isNew && !strings.HasSuffix(volID, ":cloudinit"):
		return s.checkVolumeAccess(c, volID)
	}
	if err := s.require(c, "/storage/"+storageID, "Datastore.AllocateSpace"); err != nil {
		return err
	}
	if st := s.storages[storageID]; st == nil {
		return die("storage '%s' does not exist", storageID)
	} else if !st.takes("images") {
		return badParam("storage", "storage '%s' does not support vm images", storageID)
	}
	if !imports {
		return nil
	}
	if _, name := splitVolID(source); source[0] != '/' && ownerOf(source) == 0 && !strings.HasPrefix(name, "import/") {
		return badParam(key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, strings.Split(name, "/")[0])
	}
	return s.checkVolumeAccess(c, source)
}

// createDrive allocates what a drive asks for, and returns it with its volume's real size.
func (s *Sim) createDrive(g *guest, key, value string, others Options) (string, error) {
	drive := g.parse(key, value)
	volID := drive["file"]
	storageID, name := splitVolID(volID)
	size, isNew := newDiskSize(volID)
	var v *volume
	var err error
	switch {
	case storageID == "":
		if volID == "none" || volID == "cdrom" {
			delete(drive, "size")
		}
		return g.print(key, drive), nil
	case name == "cloudinit":
		if slot := g.cloudInitSlot(others); slot != "" && slot != key {
			return "", die("%s - cloud-init drive is already attached at '%s'", key, slot)
		}
		v, err = s.allocateCloudInit(g, storageID)
		drive["media"] = "cdrom"
		delete(drive, "format")
	case isNew:
		v, err = s.allocateDrive(g, key, drive, size)
		drive = drive.without("format", "import-from")
	default:
		if _, err = s.storageOn(g.node, storageID); err == nil {
			if v = s.volumeOf(g, volID); v == nil {
				err = die("volume '%s' does not exist", volID)
			} else if v.Content == "iso" && drive["media"] != "cdrom" && s.spec.Major >= 9 {
				err = die("%s: explicit 'media=cdrom' is required for iso images", key)
			}
		}
	}
	if err != nil {
		return "", err
	}
	if drive["file"] = v.VolID; name != "cloudinit" {
		drive["size"] = schema.FormatSize(v.Size)
	}
	return g.print(key, drive), nil
}

func (s *Sim) allocateDrive(g *guest, key string, drive Options, size int64) (*volume, error) {
	storageID, _ := splitVolID(drive["file"])
	v := volume{Size: size}
	if source := drive["import-from"]; source != "" {
		image := s.volumeOf(g, source)
		if image == nil {
			return nil, die("cannot import from '%s' - volume '%[1]s' does not exist", source)
		}
		v = volume{Size: image.Size, Origin: source}
	} else if key == "efidisk0" {
		v.Size = 128 << 10
		if drive["efitype"] == "4m" {
			v.Size = 528 << 10
		}
	} else if key == "tpmstate0" {
		v.Size = 4 << 20
	}
	if v.Size == 0 {
		return nil, die("unable to create an image of size 0")
	}
	return s.allocate(g, storageID, drive["format"], v)
}

// hotplugVM applies to a running VM what can be applied. Beyond the options
// that always apply, only those of this request are tried.
func (s *Sim) hotplugVM(g *guest, touched map[string]bool) error {
	const always = "name description tags onboot startup protection lock hookscript shares vmstatestorage " +
		"migrate_downtime migrate_speed template " + cloudInitOptions
	problems := schema.Problems{}
	for _, key := range g.pendingKeys() {
		applies := among(family(key), always)
		if !applies && touched[key] {
			var err error
			if applies, err = s.canHotplug(g, key); err != nil {
				problems[key] = "hotplug problem - " + err.Error()
				continue
			}
		}
		if applies {
			s.applyPending(g, key)
		}
	}
	if g.hotplugs("cloudinit") {
		g.rebuildCloudInit()
	}
	if len(problems) > 0 {
		return invalid(problems)
	}
	return nil
}

func (g *guest) hotplugs(feature string) bool {
	features := cmp.Or(g.current["hotplug"], "1")
	if features == "1" {
		features = "network,disk,usb"
	}
	return among(feature, strings.Join(schema.SplitList(features), " "))
}

func (s *Sim) canHotplug(g *guest, key string) (bool, error) {
	before, after := g.parse(key, g.current[key]), g.parse(key, g.pending[key])
	both := g.current.has(key) && g.pending.has(key)
	differ := func(keys string) bool {
		for name := range strings.FieldsSeq(keys) {
			if cmp.Or(before[name], "0") != cmp.Or(after[name], "0") {
				return true
			}
		}
		return false
	}
	switch name := family(key); {
	case among(key, "cpulimit cpuunits"):
		return true, nil
	case key == "balloon":
		return (g.current[key] == "0") == (g.pending[key] == "0"), nil
	case key == "hotplug":
		next := guest{conf: conf{current: g.pending}}
		return g.hotplugs("cpu") == next.hotplugs("cpu") && g.hotplugs("memory") == next.hotplugs("memory"), nil
	case key == "agent":
		return both && !differ("enabled type"), nil
	case key == "tablet":
		return g.hotplugs("usb"), nil
	case key == "vcpus" && g.hotplugs("cpu"):
		if g.pending.number(key, 0) > g.current.number("sockets", 1)*g.current.number("cores", 1) {
			return false, die("you can't add more vcpus than maxcpus")
		}
		return true, nil
	case key == "memory" && g.hotplugs("memory"):
		if g.memoryMiB(g.pending) < 1024 {
			return false, die("memory cannot be lower than 1024 MB")
		}
		return true, nil
	case name == "net":
		if !g.hotplugs("network") && (!both || differ("model macaddr mtu queues")) {
			return false, nil
		}
		return true, s.checkBridge(g.node, after["bridge"])
	case !g.isDrive(key):
		return false, nil
	case both && before["media"] == "cdrom":
		if after["media"] != "cdrom" {
			return false, die("unable to change media type")
		}
		return true, nil
	case both && !differ("file"):
		return !differ("aio cache discard iothread queues ro ssd product vendor"), nil
	default:
		return among(name, "scsi virtio") && g.hotplugs("disk"), nil
	}
}
