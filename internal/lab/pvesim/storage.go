package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pvebox/internal/lab/pvesim/schema"
)

type storage struct {
	id, kind string
	conf     Options
}

// storageType is what one storage plugin accepts. Each field is a list of words.
type storageType struct {
	content, defaultContent string
	fixed                   string // options that only a create takes
	needed, optional        string
	files, shared           bool
}

const (
	anyContent    = "images rootdir vztmpl iso backup snippets import"
	everyStorage  = "nodes disable content bwlimit"
	fileOptions   = "format mkdir create-base-path create-subdirs content-dirs prune-backups max-protected-backups preallocation snapshot-as-volume-chain "
	secretOptions = "password encryption-key master-pubkey keyring"
)

var storageTypes = map[string]storageType{
	"dir":         {anyContent, "images,rootdir", "path", "path", fileOptions + "shared is_mountpoint", true, false},
	"btrfs":       {anyContent, "images,rootdir", "path", "path", fileOptions + "is_mountpoint nocow", true, false},
	"nfs":         {anyContent, "images", "path server export", "server export", fileOptions + "options", true, true},
	"cifs":        {anyContent, "images", "path server share", "server share", fileOptions + "options username password domain smbversion subdir", true, true},
	"cephfs":      {"vztmpl iso backup snippets import", "backup", "path", "", fileOptions + "monhost username keyring subdir fuse fs-name options", true, true},
	"lvm":         {"images rootdir", "images", "vgname base", "vgname", "shared saferemove saferemove_throughput saferemove-stepsize tagged_only snapshot-as-volume-chain", false, false},
	"lvmthin":     {"images rootdir", "images,rootdir", "vgname thinpool", "vgname thinpool", "", false, false},
	"zfspool":     {"images rootdir", "images,rootdir", "pool", "pool", "blocksize sparse mountpoint", false, false},
	"rbd":         {"images rootdir", "images", "", "", "pool data-pool namespace monhost username keyring krbd", false, true},
	"iscsi":       {"images none", "images", "portal target", "portal target", "", false, true},
	"iscsidirect": {"images none", "images", "portal target", "portal target", "nowritecache", false, true},
	"zfs":         {"images", "images", "portal target pool blocksize iscsiprovider", "portal target pool iscsiprovider", "sparse nowritecache comstar_hg comstar_tg lio_tpg zfs-base-path", false, true},
	"pbs":         {"backup none", "backup", "server datastore", "server datastore", "username password port namespace fingerprint encryption-key master-pubkey prune-backups max-protected-backups", false, true},
	"esxi":        {"import", "import", "", "server username", "password port skip-cert-verification", false, false},
}

func (st *storage) shared() bool { return storageTypes[st.kind].shared || st.conf.on("shared") }

func (st *storage) holdsFiles() bool { return storageTypes[st.kind].files }

func (st *storage) takes(content string) bool {
	return slices.Contains(schema.SplitList(st.conf["content"]), content)
}

func (st *storage) isOn(n *node) bool {
	return st.conf["nodes"] == "" || slices.Contains(schema.SplitList(st.conf["nodes"]), n.Name)
}

// roundUp gives the size that a volume really gets: LVM allocates whole extents.
func (st *storage) roundUp(size int64) int64 {
	unit := int64(1 << 10)
	if strings.HasPrefix(st.kind, "lvm") {
		unit = 4 << 20
	}
	return (size + unit - 1) / unit * unit
}

func (s *Sim) storageOn(n *node, id string) (*storage, error) {
	switch st := s.storages[id]; {
	case st == nil:
		return nil, die("storage '%s' does not exist", id)
	case st.conf.on("disable"):
		return nil, die("storage '%s' is disabled", id)
	case !st.isOn(n):
		return nil, die("storage '%s' is not available on node '%s'", id, n.Name)
	default:
		return st, nil
	}
}

// ensureStorage makes a storage exist and take a kind of content, for a guest or file that is given.
func (s *Sim) ensureStorage(id string, files bool, content string) {
	if s.storages[id] == nil {
		s.storages[id] = &storage{id, "lvmthin", Options{"vgname": id, "thinpool": "data"}}
		if files {
			s.storages[id] = &storage{id, "dir", Options{"path": "/mnt/" + id}}
		}
	}
	if st := s.storages[id]; !st.takes(content) {
		st.conf["content"] = strings.TrimPrefix(st.conf["content"]+","+content, ",")
	}
}

func (s *Sim) storageRoutes() []route {
	allocate := s.needs("/storage", "Datastore.Allocate")
	return []route{
		on("GET /storage", nil, s.listStorages),
		on("POST /storage", allocate, s.createStorage),
		on("GET /storage/{storage}", s.needs("/storage/{storage}", "Datastore.Allocate"), s.withStorage(s.getStorage)),
		on("PUT /storage/{storage}", allocate, s.withStorage(s.updateStorage)),
		on("DELETE /storage/{storage}", allocate, s.withStorage(s.deleteStorage)),
		on("GET /nodes/{node}/storage", nil, s.listNodeStorages),
		on("GET /nodes/{node}/storage/{storage}/status", s.needs("/storage/{storage}", readStorage...),
			s.withStorage(func(c *call, st *storage) (reply, error) { return s.storageStatus(c, st), nil })),
	}
}

var readStorage = []string{"Datastore.Audit", "Datastore.AllocateSpace"}

// withStorage finds the storage that a path names, on the node if it names one.
func (s *Sim) withStorage(handle func(*call, *storage) (reply, error)) handler {
	return func(c *call) (reply, error) {
		id := c.params["storage"]
		if c.node != nil {
			if _, err := s.storageOn(c.node, id); err != nil {
				return nil, err
			}
		} else if s.storages[id] == nil {
			return nil, die("storage '%s' does not exist", id)
		}
		return handle(c, s.storages[id])
	}
}

func (s *Sim) storageDigest() string {
	var file strings.Builder
	for _, id := range sortedKeys(s.storages) {
		fmt.Fprintln(&file, *s.storages[id])
	}
	return digestOf(file.String())
}

func (s *Sim) shuffledList(list string) string {
	words := schema.SplitList(list)
	s.random.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
	return strings.Join(words, ",")
}

func (s *Sim) storageRow(st *storage) object {
	row := st.conf.without(strings.Fields(secretOptions)...).object(strings.Fields(
		"disable shared sparse krbd fuse mkdir port saferemove tagged_only nocow create-base-path create-subdirs max-protected-backups")...)
	row["storage"], row["type"], row["digest"] = st.id, st.kind, s.storageDigest()
	for _, key := range []string{"content", "nodes"} {
		if st.conf.has(key) {
			row[key] = s.shuffledList(st.conf[key])
		}
	}
	if st.shared() {
		row["shared"] = 1
	}
	return row
}

func (s *Sim) getStorage(_ *call, st *storage) (reply, error) { return s.storageRow(st), nil }

func (s *Sim) listStorages(c *call) (reply, error) {
	var rows []object
	for _, id := range sortedKeys(s.storages) {
		if st := s.storages[id]; cmp.Or(c.params["type"], st.kind) == st.kind && s.can(c, "/storage/"+id, readStorage...) {
			rows = append(rows, s.storageRow(st))
		}
	}
	return s.shuffled(rows), nil
}

// configure checks options against the storage's type, and sets them.
func (st *storage) configure(options Options, creating bool) error {
	t := storageTypes[st.kind]
	for _, key := range options.keys() {
		if !among(key, strings.Join([]string{everyStorage, t.fixed, t.needed, t.optional}, " ")) {
			return die("unexpected property '%s'", key)
		}
		if !creating && among(key, t.fixed) {
			return die("can't change value of fixed parameter '%s'", key)
		}
	}
	maps.Copy(st.conf, options)
	for key := range strings.FieldsSeq(t.needed) {
		if st.conf[key] == "" {
			return die("missing value for required option '%s'", key)
		}
	}
	content := schema.SplitList(cmp.Or(st.conf["content"], t.defaultContent))
	content = slices.DeleteFunc(content, func(kind string) bool { return !among(kind, t.content+" none") })
	slices.Sort(content)
	st.conf["content"] = strings.Join(slices.Compact(content), ",")
	maps.DeleteFunc(st.conf, func(key, value string) bool { return value == "" || key == "disable" && value == "0" })
	if t.files && !st.conf.has("path") {
		st.conf["path"] = "/mnt/pve/" + st.id
	}
	return nil
}

func (s *Sim) createStorage(c *call) (reply, error) {
	st := &storage{c.params["storage"], c.params["type"], Options{}}
	if _, known := storageTypes[st.kind]; !known {
		return nil, badParam("type", "value '%s' does not have a value in the enumeration", st.kind)
	}
	if s.storages[st.id] != nil {
		return nil, die("create storage failed: storage ID '%s' already defined", st.id)
	}
	if err := st.configure(c.params.without("storage", "type"), true); err != nil {
		return nil, die("create storage failed: %v", err)
	}
	s.storages[st.id] = st
	return object{"storage": st.id, "type": st.kind}, nil
}

func (s *Sim) updateStorage(c *call, st *storage) (reply, error) {
	if sent := c.params["digest"]; sent != "" && sent != s.storageDigest() {
		return nil, die("update storage failed: %s", modifiedMessage)
	}
	deletes := schema.SplitList(c.params["delete"])
	for _, key := range deletes {
		if t := storageTypes[st.kind]; among(key, t.fixed+" "+t.needed) {
			return nil, die("update storage failed: unable to delete fixed or required option '%s'", key)
		}
		if c.params.has(key) {
			return nil, die("update storage failed: cannot set and delete property '%s' at the same time!", key)
		}
	}
	updated := &storage{st.id, st.kind, st.conf.without(deletes...)}
	if err := updated.configure(c.params.without("storage", "delete", "digest"), false); err != nil {
		return nil, die("update storage failed: %v", err)
	}
	*st = *updated
	return object{"storage": st.id, "type": st.kind}, nil
}

// deleteStorage does not look for guests' volumes, and "local" comes back with its defaults.
func (s *Sim) deleteStorage(_ *call, st *storage) (reply, error) {
	delete(s.storages, st.id)
	s.access.revoke(func(path string, _ subject, _ string) bool { return path == "/storage/"+st.id })
	if st.id == "local" {
		s.storages[st.id] = &storage{st.id, "dir", Options{"path": "/var/lib/vz", "content": "backup,images,iso,rootdir,snippets,vztmpl"}}
	}
	return nil, nil
}

// volumesOn returns what a node sees on a storage, by name.
func (s *Sim) volumesOn(n *node, st *storage) []*volume {
	var found []*volume
	for key, v := range s.volumes {
		if cmp.Or(key.node, n.Name) == n.Name && key.privateTo == 0 && strings.HasPrefix(key.volID, st.id+":") {
			found = append(found, v)
		}
	}
	slices.SortFunc(found, func(a, b *volume) int { return cmp.Compare(a.VolID, b.VolID) })
	return found
}

func (s *Sim) listNodeStorages(c *call) (reply, error) {
	var rows []object
	for _, id := range sortedKeys(s.storages) {
		st, content := s.storages[id], schema.SplitList(c.params["content"])
		switch {
		case cmp.Or(c.params["storage"], id) != id,
			len(content) > 0 && !slices.ContainsFunc(content, st.takes),
			c.params.on("enabled") && (st.conf.on("disable") || !st.isOn(c.node)),
			!s.can(c, "/storage/"+id, readStorage...):
		default:
			rows = append(rows, s.storageStatus(c, st))
		}
	}
	return s.shuffled(rows), nil
}
