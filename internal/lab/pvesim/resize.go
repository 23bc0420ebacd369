package pvesim

import (
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// resizeDisk checks a container's request at once, and a VM's only in the task. A container's
// task writes the new size before it turns to the file system, and a VM's does so last.
func (s *Sim) resizeDisk(c *call, g *guest) (reply, error) {
	key := c.params["disk"]
	if g.kind == LXC {
		if err := firstError(s.requireOnGuest(c, g, "VM.Config.Options"), s.lockFile(c, g)); err != nil {
			return nil, err
		}
		if _, _, err := s.planResize(c, g); err != nil {
			return nil, err
		}
	}
	grow := s.guestJob(g, "resize", func() error {
		v, size, err := s.planResize(c, g)
		if err != nil || size == v.Size {
			return err
		}
		storageID, _ := splitVolID(v.VolID)
		drive := g.parse(key, g.current[key])
		v.Size, drive["size"] = s.storages[storageID].roundUp(size), schema.FormatSize(size)
		g.current[key] = g.print(key, drive)
		return nil
	})
	grow.writesFirst = g.kind == LXC
	return s.spawn(c, grow)
}

func (s *Sim) planResize(c *call, g *guest) (*volume, int64, error) {
	key := c.params["disk"]
	drive := g.parse(key, g.current[key])
	volID := drive[g.volumeField()]
	storageID, _ := splitVolID(volID)
	text, relative := strings.CutPrefix(c.params["size"], "+")
	size, valid := schema.ParseSize(text)
	if err := firstError(g.checkDigest(c), g.checkLockFor(c)); err != nil {
		return nil, 0, err
	}
	switch {
	case !valid:
		return nil, 0, badParam("size", "value does not match the regex pattern")
	case !g.isDrive(key) || !g.current.has(key):
		return nil, 0, die("disk '%s' does not exist", key)
	case drive["media"] == "cdrom":
		return nil, 0, die("you can't resize a cdrom")
	}
	_, err := s.storageOn(g.node, storageID)
	if err := firstError(err, s.require(c, "/storage/"+storageID, "Datastore.AllocateSpace")); err != nil {
		return nil, 0, err
	}
	v := s.volumeOf(g, volID)
	if v == nil {
		return nil, 0, die("Could not determine current size of volume '%s'", volID)
	}
	if relative {
		size += v.Size
	}
	switch {
	case size < v.Size:
		err = die("%s", g.kind.pick("shrinking disks is not supported", "unable to shrink disk size"))
	case size == v.Size && g.kind == LXC:
		err = die("disk is already at specified size")
	}
	return v, size, err
}
