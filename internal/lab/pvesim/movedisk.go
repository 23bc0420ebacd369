package pvesim

import (
	"cmp"
	"strings"
)

// moveDisk copies a volume to another storage. A container is locked in its config meanwhile, and a VM only by its file.
func (s *Sim) moveDisk(c *call, g *guest) (reply, error) {
	key, target := c.params[g.kind.pick("disk", "volume")], c.params["storage"]
	if target == "" {
		return nil, die("both 'storage' and 'target-vmid' missing, either needs to be set")
	}
	err := firstError(s.require(c, "/storage/"+target, "Datastore.AllocateSpace"), s.lockFile(c, g), g.checkLock(), g.checkDigest(c), s.checkDiskMove(c, g, key))
	if err != nil {
		return nil, err
	}
	copying := s.guestJob(g, g.kind.pick("qmmove", "move_volume"), func() error {
		drive := g.parse(key, g.current[key])
		volID := drive[g.volumeField()]
		old := s.volumeOf(g, volID)
		if old == nil {
			return die("storage migration failed: volume '%s' does not exist", volID)
		}
		made, err := s.allocate(g, target, c.params["format"], volume{Size: old.Size, Origin: volID})
		if err != nil {
			return die("storage migration failed: %v", err)
		}
		before := g.current[key]
		drive[g.volumeField()] = made.VolID
		if g.current[key] = g.print(key, drive.without("format")); c.params.on("delete") {
			s.free(g, volID)
		} else {
			s.detach(g, key, before)
		}
		return nil
	})
	if g.kind == LXC {
		g.current["lock"], copying.ended = "disk", func() { delete(g.current, "lock") }
	}
	return s.spawn(c, copying)
}

func (s *Sim) checkDiskMove(c *call, g *guest, key string) error {
	drive := g.parse(key, g.current[key])
	volID := drive[g.volumeField()]
	storageID, _ := splitVolID(volID)
	switch {
	case g.kind == LXC && g.running:
		return die("cannot move volumes of a running container")
	case !g.isDrive(key) || !g.current.has(key):
		return die("disk '%s' does not exist", key)
	case drive["media"] == "cdrom" && !isCloudInit(volID):
		return die("you can't move a cdrom")
	case storageID == "":
		return die("unable to parse volume ID '%s'", volID)
	case g.kind == QEMU && storageID == c.params["storage"] && !c.params.has("format"):
		return die("you can't move to the same storage with same format")
	}
	for _, snapshot := range g.snapshots {
		if c.params.on("delete") && g.volID(key, snapshot[key]) == volID {
			return die("you can't move a %s with snapshots and delete the source", g.kind.pick("disk", "volume"))
		}
	}
	if g.kind == LXC {
		return nil // Its task finds out.
	}
	_, err := s.diskStorage(g, c.params["storage"])
	return err
}

// mappedStorage is where a migration puts a volume. One on shared storage stays, whatever is asked.
func (s *Sim) mappedStorage(c *call, g *guest, volID string) string {
	storageID, _ := splitVolID(volID)
	if s.keyFor(g.node, volID).node == "" {
		return storageID
	}
	var fallback string
	for entry := range strings.SplitSeq(c.params[g.kind.pick("targetstorage", "target-storage")], ",") {
		if from, to, isPair := strings.Cut(entry, ":"); isPair && from == storageID {
			return to
		} else if !isPair && entry != "1" {
			fallback = entry
		}
	}
	return cmp.Or(fallback, storageID)
}

// checkTargetStorage is what a migration needs of the storage that a volume goes to.
func (s *Sim) checkTargetStorage(c *call, g *guest, target *node, volID string) error {
	mapped := s.mappedStorage(c, g, volID)
	st, err := s.storageOn(target, mapped)
	if storageID, _ := splitVolID(volID); err != nil || mapped == storageID {
		return err
	}
	if !st.takes(g.diskContent()) {
		return die("storage '%s' does not support %s", mapped, g.kind.pick("vm images", "container directories"))
	}
	return firstError(s.requireOnGuest(c, g, "VM.Config.Disk"), s.require(c, "/storage/"+mapped, "Datastore.AllocateSpace"))
}

// carry takes a local volume to another node, and renames it if it changes its storage.
func (s *Sim) carry(c *call, g *guest, target *node, volID string) {
	storageID, _ := splitVolID(volID)
	moved := volID
	if mapped := s.mappedStorage(c, g, volID); mapped != storageID {
		suffix, _, _ := strings.Cut(volID[strings.LastIndex(volID, g.id()+"-")+len(g.id())+1:], ".")
		moved = mapped + ":" + s.storages[mapped].diskName(g, suffix, "")
	}
	s.moveVolume(s.guestKey(g, volID), s.keyFor(target, moved))
	for key, value := range g.current {
		if g.holdsVolume(key) && g.volID(key, value) == volID {
			g.current[key] = strings.Replace(value, volID, moved, 1)
		}
	}
}
