package pvesim

import (
	"cmp"
	"path"
	"strings"
)

// cloning is one clone, checked and ready to be made.
type cloning struct {
	source, copy *guest
	options      Options // the source's, when the clone was asked for
	full         bool
	storage      string
	format       string
	target       *node
}

func (s *Sim) cloneGuest(c *call, source *guest) (reply, error) {
	g, err := s.draft(c, source.kind, c.params.number("newid", 0))
	if err != nil {
		return nil, err
	}
	p := cloning{
		source: source, copy: g, options: source.current.clone(), storage: c.params["storage"], format: c.params["format"],
		full:   c.params.on("full") || !c.params.has("full") && !source.isTemplate(),
		target: s.node(cmp.Or(c.params["target"], source.node.Name)),
	}
	if name, given := c.params["snapname"]; given {
		if p.options = source.snapshots[name]; p.options == nil {
			return nil, die("snapshot '%s' does not exist", name)
		}
	}
	if err := firstError(s.lockFile(c, source), source.checkLock(), s.checkClone(c, p)); err != nil {
		return nil, err
	}
	locked := Options{"lock": "clone", "description": "qmclone temporary file"}
	if g.kind == LXC {
		locked = Options{"lock": "create"}
	}
	copying := job{kind: g.taskType("clone"), id: source.id(), run: func() error {
		if err := s.fillClone(c, p); err != nil {
			return die("clone failed: %v", err)
		}
		return nil
	}}
	if g.kind == LXC {
		copying.ended = func() { delete(source.current, "lock") }
	}
	upid, err := s.build(c, g, locked, copying)
	if err == nil && g.kind == LXC && !s.byPerson {
		source.current["lock"] = "disk"
	}
	return upid, err
}

func (s *Sim) checkClone(c *call, p cloning) error {
	switch {
	case p.target == nil:
		return die("no such cluster node '%s'", c.params["target"])
	case !p.full && p.storage != "":
		return die("parameter 'storage' not allowed for linked clones")
	case !p.full && p.format != "":
		return die("parameter 'format' not allowed for linked clones")
	case p.full && p.source.kind == LXC && p.source.running && !c.params.has("snapname"):
		return die("Full clone of a running container is only possible from a snapshot")
	case p.full && p.source.running && !c.params.has("snapname") && p.options.has("tpmstate0"):
		return die("cannot clone TPM state while VM is running")
	}
	if p.storage != "" {
		st, err := s.diskStorage(p.copy, p.storage)
		if err != nil {
			return err
		}
		if p.target != p.source.node && !st.shared() {
			return die("can't clone to non-shared storage '%s'", p.storage)
		}
	}
	for _, key := range p.options.keys() {
		if err := s.checkClonedOption(c, p, key); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sim) checkClonedOption(c *call, p cloning, key string) error {
	g := p.source
	parts := g.parse(key, p.options[key])
	volID := parts[g.volumeField()]
	storageID, _ := splitVolID(volID)
	switch {
	case family(key) == "net":
		return s.checkBridgeAccess(c, parts)
	case among(family(key), "hostpci usb") && parts.has("host"):
		return s.checkVMDevice(c, g, key, p.options[key])
	case !g.isDrive(key) || volID == "none":
		return nil
	case p.target != g.node && s.keyFor(g.node, volID).node != "":
		return die("can't clone %s to node '%s' (%[1]s uses local storage)", g.kind.pick("VM", "CT"), p.target.Name)
	case parts["media"] == "cdrom" && !isCloudInit(volID):
		return nil
	case storageID == "":
		return die("unable to clone '%s': '%s' is on no storage", key, volID)
	}
	st, err := s.storageOn(g.node, storageID)
	if err != nil {
		return err
	}
	if !p.full && !isCloudInit(volID) && (st.kind == "lvm" || !strings.HasPrefix(path.Base(strings.TrimPrefix(volID, storageID+":")), "base")) {
		return die("Linked clone feature is not supported for '%s' (%s)", volID, key)
	}
	return s.require(c, "/storage/"+cmp.Or(p.storage, storageID), "Datastore.AllocateSpace")
}

// fillClone copies every option but those that identify the source, which it makes anew.
func (s *Sim) fillClone(c *call, p cloning) (err error) {
	g := p.copy
	for _, key := range rootFirst(p.options.without("template", "lock", "parent", "snaptime", "vmstate").keys()) {
		value := p.options[key]
		parts := g.parse(key, value)
		switch {
		case family(key) == "unused":
			continue
		case family(key) == "net":
			parts[g.kind.pick("macaddr", "hwaddr")] = s.newMAC(g.vmid, key)
			value = g.print(key, parts)
		case key == "vmgenid":
			value = s.newUUID(g.id() + key)
		case g.isDrive(key) && (parts["media"] != "cdrom" || isCloudInit(parts["file"])):
			if parts[g.volumeField()], err = s.cloneVolume(p, parts[g.volumeField()]); err != nil {
				return err
			}
			value = g.print(key, parts.without("format"))
		}
		g.current[key] = value
	}
	if g.kind == QEMU {
		smbios := g.parse("smbios1", g.current["smbios1"])
		smbios["uuid"] = s.newUUID(g.id() + "smbios1")
		g.current["smbios1"] = g.print("smbios1", smbios)
		g.current["name"] = cmp.Or(c.params["name"], "Copy-of-VM-"+cmp.Or(p.options["name"], p.source.id()))
	} else if c.params["hostname"] != "" {
		g.current["hostname"] = c.params["hostname"]
	}
	if description := c.params["description"]; description != "" {
		g.current["description"] = storedDescription(g.kind, description)
	}
	g.node, g.password, g.rootKeys = p.target, p.source.password, p.source.rootKeys
	s.firewalls.guests[g.vmid] = s.firewalls.of(p.source.vmid).clone()
	// The same software runs inside, but at other addresses.
	g.agent = p.source.agent
	g.agent.Interfaces, g.agent.Raw = nil, ""
	return nil
}

func (s *Sim) cloneVolume(p cloning, volID string) (string, error) {
	storageID, _ := splitVolID(volID)
	storageID = cmp.Or(p.storage, storageID)
	var made *volume
	var err error
	switch original := s.volumeOf(p.source, volID); {
	case isCloudInit(volID):
		made, err = s.allocateCloudInit(p.copy, storageID)
	case original == nil:
		err = die("volume '%s' does not exist", volID)
	default:
		v, format := volume{Size: original.Size, Origin: volID}, cmp.Or(p.format, original.format())
		if !p.full {
			v.Base, format = volID, "qcow2"
		}
		if st := s.storages[storageID]; st == nil || !st.holdsFiles() || p.copy.kind == LXC {
			format = ""
		}
		made, err = s.allocate(p.copy, storageID, format, v)
	}
	if err != nil {
		return "", err
	}
	return made.VolID, nil
}

// makeTemplate returns a UPID for a VM. For a container it runs a task too, but returns null.
func (s *Sim) makeTemplate(c *call, g *guest) (reply, error) {
	noun := g.kind.pick("VM", "CT")
	err := firstError(s.lockFile(c, g), g.checkLock())
	switch {
	case err != nil:
		return nil, err
	case len(g.snapshots) > 0:
		return nil, die("unable to create template, because %s contains snapshots", noun)
	case g.isTemplate():
		return nil, die("you can't convert a template to a template")
	case g.running:
		return nil, die("you can't convert a %s to template if %s is running", noun, g.kind.pick("VM", "the CT"))
	}
	upid, err := s.spawn(c, s.guestJob(g, g.taskType("template"), func() error {
		for _, key := range g.current.keys() {
			if volID := g.volID(key, g.current[key]); g.kind == LXC && g.isDrive(key) && strings.HasPrefix(volID, "/") {
				return die("unable to parse volume ID '%s'", volID)
			}
		}
		g.current["template"] = "1"
		s.renameToBase(g)
		return nil
	}))
	if g.kind == LXC {
		return nil, err
	}
	return upid, err
}

func (s *Sim) renameToBase(g *guest) {
	for _, key := range g.current.keys() {
		drive := g.parse(key, g.current[key])
		volID := drive[g.volumeField()]
		storageID, _ := splitVolID(volID)
		if st := s.storages[storageID]; !g.isDrive(key) || drive["media"] == "cdrom" || st == nil || st.kind == "lvm" {
			continue
		}
		cut := strings.LastIndexAny(volID, ":/") + 1
		from := s.guestKey(g, volID)
		to := from
		to.volID = volID[:cut] + strings.NewReplacer("vm-", "base-", "subvol-", "basevol-").Replace(volID[cut:])
		s.moveVolume(from, to)
		drive[g.volumeField()] = to.volID
		g.current[key] = g.print(key, drive)
	}
}
