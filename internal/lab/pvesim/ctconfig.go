package pvesim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

// updateContainer is PUT config. Unlike a VM's, it saves nothing if it fails,
// but for a NIC that was already plugged in.
func (s *Sim) updateContainer(c *call, g *guest) (reply, error) {
	e, err := readEdit(c, g)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Concat(e.deletes, e.revert, e.set.keys()) {
		if err := s.checkContainerOption(c, g, key, e.set[key]); err != nil {
			return nil, err
		}
	}
	if err := firstError(s.lockFile(c, g), g.checkLock(), g.checkDigest(c), s.checkContainerEdit(g, e)); err != nil {
		return nil, err
	}
	before := g.clone()
	if plugged, err := s.editContainer(g, e); err != nil {
		g.conf = before
		maps.Copy(g.current, plugged)
		return nil, err
	}
	return nil, nil
}

// checkContainerOption checks that the caller may set an option, or with an empty value delete it.
func (s *Sim) checkContainerOption(c *call, g *guest, key, value string) error {
	if c.isRoot() {
		return nil
	}
	parts := g.parse(key, value)
	switch name := family(key); {
	case among(key, "cores cpulimit cpuunits"):
		return s.requireOnGuest(c, g, "VM.Config.CPU")
	case among(key, "memory swap"):
		return s.requireOnGuest(c, g, "VM.Config.Memory")
	case g.isDrive(key):
		return firstError(s.requireOnGuest(c, g, "VM.Config.Disk"), s.checkMountAccess(c, parts["volume"]))
	case name == "net":
		return firstError(s.requireOnGuest(c, g, "VM.Config.Network"),
			s.checkBridgeAccess(c, g.parse(key, g.current[key])), s.checkBridgeAccess(c, parts))
	case among(key, "nameserver searchdomain hostname"):
		return s.requireOnGuest(c, g, "VM.Config.Network")
	case name == "dev":
		return forbidden("configuring device passthrough is only allowed for root@pam")
	case key == "hookscript":
		return forbidden("changing the hookscript is only allowed for root@pam")
	case key == "features":
		return s.checkFeatures(c, g, parts)
	case key == "tags":
		return firstError(s.requireOnGuest(c, g, "VM.Config.Options"), s.checkTagAccess(c, g.current[key], value))
	}
	return s.requireOnGuest(c, g, "VM.Config.Options")
}

func (s *Sim) checkMountAccess(c *call, volID string) error {
	storageID, _ := splitVolID(volID)
	_, isNew := newDiskSize(volID)
	switch {
	case volID == "":
		return nil
	case strings.HasPrefix(volID, "/dev/"):
		return forbidden("mount point type device is only allowed for root@pam")
	case strings.HasPrefix(volID, "/"):
		return forbidden("mount point type bind is only allowed for root@pam")
	case isNew:
		return s.require(c, "/storage/"+storageID, "Datastore.AllocateSpace")
	}
	return s.checkVolumeAccess(c, volID)
}

func (s *Sim) checkFeatures(c *call, g *guest, after Options) error {
	before := g.parse("features", g.current["features"])
	switch {
	case !g.current.on("unprivileged"):
		return forbidden("changing feature flags for privileged container is only allowed for root@pam")
	case !maps.Equal(before.without("nesting"), after.without("nesting")):
		return forbidden("changing feature flags (except nesting) is only allowed for root@pam")
	case before["nesting"] != after["nesting"]:
		return s.requireOnGuest(c, g, "VM.Allocate")
	}
	return nil
}

func (s *Sim) checkContainerEdit(g *guest, e edit) error {
	for _, key := range e.deletes {
		switch {
		case among(key, "memory rootfs ostype"):
			return die("unable to delete required option '%s'", key)
		case key == "unprivileged":
			return die("unable to delete read-only option: '%s'", key)
		case g.holdsVolume(key) && g.current.on("protection"):
			return g.checkProtection(fmt.Sprintf("can't remove CT %d drive '%s'", g.vmid, key))
		}
	}
	for _, key := range e.set.keys() {
		switch {
		case key == "unprivileged":
			return die("unable to modify read-only option: '%s'", key)
		case g.isDrive(key) && g.current.on("protection"):
			return g.checkProtection(fmt.Sprintf("can't update CT %d drive '%s'", g.vmid, key))
		}
	}
	return nil
}

func (s *Sim) editContainer(g *guest, e edit) (plugged Options, err error) {
	for _, key := range slices.Concat(e.revert, e.deletes) {
		g.revert(key)
	}
	for _, key := range e.deletes {
		g.deletes[key] = false
	}
	for _, key := range e.set.keys() {
		value, err := s.containerValue(g, key, e.set[key])
		if err != nil {
			return nil, err
		}
		g.revert(key)
		g.pending[key] = value
	}
	g.dropSettled()
	// Everything that can fail comes first, so that no volume is freed by a write that fails.
	var ready []string
	plugged = Options{}
	for _, key := range g.pendingKeys() {
		if g.running && !g.appliesLive(key) {
			continue
		}
		if err := s.realise(g, key); err != nil {
			return plugged, badParam(key, "unable to apply pending change %s : %v", key, err)
		}
		if g.running && family(key) == "net" && g.pending.has(key) {
			plugged[key] = g.pending[key]
		}
		ready = append(ready, key)
	}
	for _, key := range ready {
		s.applyPending(g, key)
	}
	g.tidy()
	return plugged, nil
}

// containerValue rewrites a value as Proxmox does before it saves it.
func (s *Sim) containerValue(g *guest, key, value string) (string, error) {
	switch {
	case family(key) == "net":
		nic := g.parse(key, value)
		if nic["type"] = "veth"; nic["hwaddr"] == "" {
			nic["hwaddr"] = s.newMAC(g.vmid, key)
		}
		if nic.has("mtu") {
			if err := s.checkBridge(g.node, nic["bridge"]); err != nil {
				return "", err
			}
			if limit := g.node.network[nic["bridge"]].number("mtu", defaultMTU); nic.number("mtu", 0) > limit {
				return "", die("MTU size '%s' is bigger than bridge MTU '%d'", nic["mtu"], limit)
			}
		}
		value = g.print(key, nic)
	case g.isDrive(key):
		if storageID, _ := splitVolID(g.volID(key, value)); storageID != "" {
			if _, err := s.diskStorage(g, storageID); err != nil {
				return "", err
			}
		}
	case among(key, "nameserver searchdomain"):
		value = strings.Join(schema.SplitList(value), " ")
	case key == "tags":
		value = s.normalTags(value)
	}
	return g.stored(key, value)
}

func (g *guest) appliesLive(key string) bool {
	if family(key) == "mp" {
		return !g.current.has(key)
	}
	if _, removed := g.deletes[key]; removed && family(key) == "net" {
		return len(key) == len("net0") // Proxmox unplugs only net0 to net9
	}
	return among(family(key), "cores memory swap cpulimit cpuunits hostname tags description onboot startup "+
		"protection net unused lock hookscript template")
}

// realise does what a pending value needs before it can be current: plug a NIC, or find a mount point's volume.
func (s *Sim) realise(g *guest, key string) (err error) {
	value, isSet := g.pending[key]
	switch {
	case !isSet:
	case family(key) == "net" && g.running:
		err = s.checkBridge(g.node, g.parse(key, value)["bridge"])
	case family(key) == "mp":
		if value, err = s.createMount(g, key, value); err == nil {
			g.pending[key] = value
		}
	}
	return err
}

// createMount allocates what a mount point asks for, and returns it with its volume's real size.
func (s *Sim) createMount(g *guest, key, value string) (string, error) {
	mount := g.parse(key, value)
	storageID, _ := splitVolID(mount["volume"])
	if storageID == "" {
		return g.print(key, mount), nil
	}
	v := s.volumeOf(g, mount["volume"])
	if size, isNew := newDiskSize(mount["volume"]); isNew {
		var err error
		if v, err = s.allocate(g, storageID, "", volume{Size: size}); err != nil {
			return "", err
		}
	} else if v == nil {
		return "", die("volume '%s' does not exist", mount["volume"])
	}
	mount["volume"], mount["size"] = v.VolID, schema.FormatSize(v.Size)
	return g.print(key, mount), nil
}
