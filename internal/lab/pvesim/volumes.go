package pvesim

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

const (
	gib           = 1 << 30
	cloudInitSize = 4 << 20
	unknownSize   = 8 * gib // of a volume whose config gives none
)

// Volume is a disk or a file on a storage.
type Volume struct {
	VolID   string
	Node    string // "" on shared storage
	Content string // images, rootdir, iso, vztmpl or import
	Size    int64  // bytes
	VMID    int    // the owner, by the volume's name
	Origin  string // the volume or URL that it was made from, if any
	Base    string // the volume that a linked clone depends on
	Data    []byte // of an upload
	// Generation counts the volumes that have had this name, so a disk that was destroyed and made again shows.
	Generation int
}

type volume = Volume

// volumeKey says where a volume is. Samples name the same volume with different
// sizes, so one that a guest was given but does not own is private to that guest.
type volumeKey struct {
	volID, node string
	privateTo   int
}

var ownedName = regexp.MustCompile(`(?:^|[:/])(?:vm|base|subvol|basevol)-(\d+)-[^/]*$`)

func ownerOf(volID string) int {
	m := ownedName.FindStringSubmatch(volID)
	if m == nil {
		return 0
	}
	vmid, _ := strconv.Atoi(m[1])
	return vmid
}

// splitVolID gives no storage for a path, "none" or "cdrom".
func splitVolID(volID string) (storageID, name string) {
	storageID, name, ok := strings.Cut(volID, ":")
	if !ok || strings.HasPrefix(volID, "/") {
		return "", volID
	}
	return storageID, name
}

func isCloudInit(volID string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.TrimSuffix(volID, ".qcow2"), ".raw"), "cloudinit")
}

func (s *Sim) keyFor(n *node, volID string) volumeKey {
	storageID, _ := splitVolID(volID)
	if st := s.storages[storageID]; st != nil && st.shared() {
		return volumeKey{volID: volID}
	}
	return volumeKey{volID: volID, node: n.Name}
}

func (s *Sim) guestKey(g *guest, volID string) volumeKey {
	if private := (volumeKey{volID: volID, privateTo: g.vmid}); s.volumes[private] != nil {
		return private
	}
	return s.keyFor(g.node, volID)
}

func (s *Sim) volumeOf(g *guest, volID string) *volume { return s.volumes[s.guestKey(g, volID)] }

func (s *Sim) putVolume(key volumeKey, v volume) *volume {
	counter := fmt.Sprint("volume", key)
	s.draws[counter]++
	v.VolID, v.Node, v.VMID, v.Generation = key.volID, key.node, ownerOf(key.volID), s.draws[counter]
	s.volumes[key] = &v
	return &v
}

// moveVolume renames a volume, or carries it to another node.
func (s *Sim) moveVolume(from, to volumeKey) {
	if v := s.volumes[from]; v != nil {
		delete(s.volumes, from)
		v.VolID, v.Node, s.volumes[to] = to.volID, to.node, v
	}
}

func (g *guest) isDrive(key string) bool {
	return among(family(key), g.kind.pick("ide sata scsi virtio efidisk tpmstate", "rootfs mp"))
}

func (g *guest) holdsVolume(key string) bool { return g.isDrive(key) || family(key) == "unused" }

// volumeField is the key that names the volume in a drive's property string.
func (g *guest) volumeField() string { return g.kind.pick("file", "volume") }

func (g *guest) volID(key, value string) string { return g.parse(key, value)[g.volumeField()] }

func (g *guest) diskContent() string { return g.kind.pick("images", "rootdir") }

// volIDs returns every volume on a storage that the config names, pending values included.
func (g *guest) volIDs() []string {
	var volIDs []string
	for _, options := range []Options{g.current, g.pending} {
		for key, value := range options {
			if !g.holdsVolume(key) {
				continue
			}
			volID := g.volID(key, value)
			if storageID, _ := splitVolID(volID); storageID != "" {
				volIDs = append(volIDs, volID)
			}
		}
	}
	slices.Sort(volIDs)
	return slices.Compact(volIDs)
}

// adoptVolumes makes the volumes and storages exist that a given config names.
func (s *Sim) adoptVolumes(g *guest) {
	for _, options := range []Options{g.current, g.pending} {
		for _, key := range options.keys() {
			if g.holdsVolume(key) {
				s.adoptVolume(g, g.parse(key, options[key]))
			}
		}
	}
}

func (s *Sim) adoptVolume(g *guest, drive Options) {
	volID := drive[g.volumeField()]
	storageID, name := splitVolID(volID)
	if storageID == "" || s.volumes[volumeKey{volID: volID, privateTo: g.vmid}] != nil {
		return
	}
	v := volume{Content: g.diskContent(), Size: unknownSize}
	if strings.HasPrefix(name, "iso/") {
		v.Content = "iso"
	}
	if size, ok := schema.ParseSize(drive["size"]); ok {
		v.Size = size
	} else if isCloudInit(volID) {
		v.Size = cloudInitSize
	}
	s.ensureStorage(storageID, strings.Contains(name, "/"), v.Content)
	key := s.keyFor(g.node, volID)
	if owner := ownerOf(volID); owner != 0 && owner != g.vmid {
		key = volumeKey{volID: volID, privateTo: g.vmid}
	}
	if s.volumes[key] == nil {
		s.putVolume(key, v)
	}
}

// diskName returns the name of a guest's volume, with a suffix such as "disk-0" or "cloudinit".
func (st *storage) diskName(g *guest, suffix, format string) string {
	switch {
	case st.holdsFiles():
		return fmt.Sprintf("%d/vm-%[1]d-%s.%s", g.vmid, suffix, cmp.Or(format, "raw"))
	case st.kind == "zfspool" && g.kind == LXC:
		return fmt.Sprintf("subvol-%d-%s", g.vmid, suffix)
	}
	return fmt.Sprintf("vm-%d-%s", g.vmid, suffix)
}

// diskStorage returns a storage on which the guest's node can allocate its disks.
func (s *Sim) diskStorage(g *guest, storageID string) (*storage, error) {
	st, err := s.storageOn(g.node, storageID)
	if err == nil && !st.takes(g.diskContent()) {
		err = die("storage '%s' does not support %s", storageID, g.kind.pick("vm images", "container directories"))
	}
	return st, err
}

// allocate makes a new volume under the lowest free disk number.
func (s *Sim) allocate(g *guest, storageID, format string, v volume) (*volume, error) {
	st, err := s.diskStorage(g, storageID)
	if err != nil {
		return nil, err
	}
	if format != "" && format != "raw" && !st.holdsFiles() {
		return nil, die("unsupported format '%s'", format)
	}
	taken := map[string]bool{}
	for key, other := range s.volumes {
		if other.VMID == g.vmid && strings.HasPrefix(key.volID, storageID+":") && cmp.Or(key.node, g.node.Name) == g.node.Name {
			_, number, _ := strings.Cut(path.Base(key.volID), "-disk-")
			taken[strings.TrimSuffix(number, path.Ext(number))] = true
		}
	}
	number := 0
	for taken[strconv.Itoa(number)] {
		number++
	}
	name := st.diskName(g, fmt.Sprint("disk-", number), format)
	if _, base := splitVolID(v.Base); base != "" && st.kind != "lvmthin" {
		name = base + "/" + name
	}
	v.Content, v.Size = g.diskContent(), st.roundUp(v.Size)
	return s.putVolume(s.keyFor(g.node, storageID+":"+name), v), nil
}

func (s *Sim) allocateCloudInit(g *guest, storageID string) (*volume, error) {
	st, err := s.diskStorage(g, storageID)
	if err != nil {
		return nil, err
	}
	key := s.keyFor(g.node, storageID+":"+st.diskName(g, "cloudinit", "qcow2"))
	if s.volumes[key] != nil {
		return nil, die("disk image '%s' already exists", key.volID)
	}
	return s.putVolume(key, volume{Content: "images", Size: cloudInitSize}), nil
}

func (s *Sim) owns(g *guest, volID string) bool {
	return ownerOf(volID) == g.vmid || s.guestKey(g, volID).privateTo != 0
}

// free destroys a volume, if the guest owns it.
func (s *Sim) free(g *guest, volID string) {
	if s.owns(g, volID) {
		delete(s.volumes, s.guestKey(g, volID))
	}
}

// detach keeps a drive's volume as unusedN. A cloud-init drive is destroyed instead.
func (s *Sim) detach(g *guest, key, value string) {
	drive := g.parse(key, value)
	volID := drive[g.volumeField()]
	if isCloudInit(volID) {
		s.free(g, volID)
		return
	}
	if drive["media"] == "cdrom" || !s.owns(g, volID) {
		return
	}
	g.forgetUnused(volID)
	for i := 0; ; i++ {
		if slot := fmt.Sprint("unused", i); !g.current.has(slot) {
			g.current[slot] = volID
			return
		}
	}
}

func (g *guest) forgetUnused(volID string) {
	for key, value := range g.current {
		if family(key) == "unused" && value == volID {
			delete(g.current, key)
		}
	}
}

// applyPending makes one pending change current, and looks after the volume that it displaces.
func (s *Sim) applyPending(g *guest, key string) {
	old, hadValue := g.current[key]
	value, isSet := g.pending[key]
	forced := g.deletes[key]
	g.revert(key)
	if delete(g.current, key); isSet {
		g.current[key] = value
	}
	switch {
	case family(key) == "unused" && hadValue && !isSet:
		s.free(g, g.volID(key, old))
	case !g.isDrive(key):
	case forced:
		s.free(g, g.volID(key, old))
	default:
		g.forgetUnused(g.volID(key, value))
		if hadValue && !slices.Contains(g.volIDs(), g.volID(key, old)) {
			s.detach(g, key, old)
		}
	}
}

// pendingKeys returns the options that wait to be deleted, then those that wait to be set.
func (c conf) pendingKeys() []string { return append(sortedKeys(c.deletes), c.pending.keys()...) }

func (s *Sim) applyAllPending(g *guest) {
	for _, key := range g.pendingKeys() {
		s.applyPending(g, key)
	}
}

// checkVolumeAccess is what a caller needs to use an existing volume.
func (s *Sim) checkVolumeAccess(c *call, volID string) error {
	storageID, name := splitVolID(volID)
	if storageID == "" {
		if c.isRoot() {
			return nil
		}
		return die("Only root can pass arbitrary filesystem paths.")
	}
	if s.storages[storageID] == nil {
		return die("storage '%s' does not exist", storageID)
	}
	if s.can(c, "/storage/"+storageID, "Datastore.Allocate") {
		return nil
	}
	if err := s.require(c, "/storage/"+storageID, "Datastore.AllocateSpace", "Datastore.Audit"); err != nil {
		return err
	}
	if owner := ownerOf(name); owner != 0 {
		return s.require(c, fmt.Sprint("/vms/", owner), "VM.Config.Disk")
	}
	return nil
}

// newDiskSize reads the "32" of "local-lvm:32", which asks for a new volume of that many GiB.
func newDiskSize(volID string) (size int64, isNew bool) {
	storageID, name := splitVolID(volID)
	size, ok := schema.ParseSize(name + "G")
	return size, ok && storageID != ""
}
