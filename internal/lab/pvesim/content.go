package pvesim

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"path"
	"regexp"
	"slices"
	"strings"
)

const defaultFileSize = 2 * gib

// Download is what a URL holds. The simulator never fetches anything.
type Download struct {
	Data    []byte // what a checksum is compared with
	Size    int64  // of the disk, if it is an image; default: the length of Data, or 2 GiB
	Missing bool   // the download fails
}

// SetDownload says what a URL holds. Any other URL succeeds, with 2 GiB that fit every checksum.
func (s *Sim) SetDownload(url string, d Download) {
	defer s.lock()()
	s.remote[url] = d
}

// Appliances returns the container templates that the appliance index offers.
func Appliances() []string {
	return []string{
		"alpine-3.22-default_20250617_amd64.tar.xz", "debian-12-standard_12.7-1_amd64.tar.zst",
		"debian-13-standard_13.1-2_amd64.tar.zst", "ubuntu-24.04-standard_24.04-2_amd64.tar.zst",
	}
}

// AddFile puts an ISO, a container template or a disk image on a storage.
func (s *Sim) AddFile(f File) error {
	defer s.lock()()
	return s.addFile(f)
}

func (s *Sim) addFile(f File) error {
	storageID, name := splitVolID(f.VolID)
	content := path.Dir(name)
	if storageID == "" || !among(content, "iso vztmpl import snippets") {
		return fmt.Errorf("file %q is not of the form STORAGE:CONTENT/NAME, with iso, vztmpl, import or snippets as content", f.VolID)
	}
	if f.Node != "" && s.node(f.Node) == nil {
		return fmt.Errorf("file %s: there is no node %q", f.VolID, f.Node)
	}
	s.ensureStorage(storageID, true, content)
	for _, n := range s.nodes {
		if cmp.Or(f.Node, n.Name) == n.Name {
			s.putVolume(s.keyFor(n, f.VolID), volume{Content: content, Size: fileSize(f.Size, f.Data), Data: f.Data})
		}
	}
	return nil
}

func fileSize(size int64, data []byte) int64 { return cmp.Or(size, int64(len(data)), defaultFileSize) }

func (s *Sim) contentRoutes() []route {
	const base = " /nodes/{node}/storage/{storage}"
	put := s.needs("/storage/{storage}", "Datastore.AllocateTemplate")
	download := func(c *call) error { return firstError(put(c), s.mayReachNetwork(c)) }
	return []route{
		on("GET"+base+"/content", s.needs("/storage/{storage}", readStorage...), s.withStorage(s.listContent)),
		on("GET"+base+"/content/{volume}", nil, s.withStorage(s.getVolume)),
		on("DELETE"+base+"/content/{volume}", nil, s.withStorage(s.deleteVolume)),
		on("POST"+base+"/upload", put, s.withStorage(s.upload)),
		on("POST"+base+"/download-url", download, s.withStorage(s.downloadURL)),
		on("GET /nodes/{node}/aplinfo", nil, listAppliances),
		on("POST /nodes/{node}/aplinfo", put, s.withStorage(s.downloadAppliance)),
	}
}

func (s *Sim) mayReachNetwork(c *call) error {
	if s.can(c, "/", "Sys.Audit") && s.can(c, "/", "Sys.Modify") {
		return nil
	}
	return s.require(c, "/nodes/"+c.params["node"], "Sys.AccessNetwork")
}

func (v *volume) format() string {
	switch extension := strings.TrimPrefix(path.Ext(v.VolID), "."); {
	case v.Content == "iso":
		return "iso"
	case v.Content == "vztmpl":
		return cmp.Or(Options{"zst": "tzst", "xz": "txz", "bz2": "tbz"}[extension], "tgz")
	case among(extension, "qcow2 vmdk ova"):
		return extension
	}
	return "raw"
}

func (s *Sim) listContent(c *call, st *storage) (reply, error) {
	if !s.reach(c, st) {
		return nil, st.unreachable()
	}
	rows := s.archiveRows(c, st)
	for _, v := range s.volumesOn(c.node, st) {
		if cmp.Or(c.params["content"], v.Content) != v.Content || !st.takes(v.Content) ||
			c.params.number("vmid", v.VMID) != v.VMID || s.checkVolumeAccess(c, v.VolID) != nil {
			continue
		}
		row := object{"volid": v.VolID, "content": v.Content, "format": v.format(), "size": v.Size}
		if v.VMID != 0 {
			row["vmid"] = v.VMID
		}
		rows = append(rows, row)
	}
	return s.shuffled(rows), nil
}

// namedVolume takes a volume's name with or without its storage.
func (s *Sim) namedVolume(c *call, st *storage) volumeKey {
	return s.keyFor(c.node, st.id+":"+strings.TrimPrefix(c.params["volume"], st.id+":"))
}

func (s *Sim) getVolume(c *call, st *storage) (reply, error) {
	key := s.namedVolume(c, st)
	if err := s.checkVolumeAccess(c, key.volID); err != nil {
		return nil, err
	}
	v := s.volumes[key]
	if v == nil {
		return nil, die("volume_size_info on '%s' failed - no format", key.volID)
	}
	_, name := splitVolID(v.VolID)
	return object{"path": cmp.Or(st.conf["path"], "/dev/"+st.id) + "/" + name, "format": v.format(), "size": v.Size, "used": v.Size}, nil
}

// deleteVolume does not ask whether a guest uses the volume.
func (s *Sim) deleteVolume(c *call, st *storage) (reply, error) {
	if err := s.require(c, "/storage/"+st.id, "Datastore.Allocate"); err != nil {
		return nil, err
	}
	key := s.namedVolume(c, st)
	return s.spawn(c, job{kind: "imgdel", id: st.id, run: func() error { delete(s.volumes, key); return nil }})
}

var (
	unsafeInName   = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
	fileExtensions = map[string]*regexp.Regexp{
		"iso":    regexp.MustCompile(`(?i).\.(iso|img)$`),
		"vztmpl": regexp.MustCompile(`(?i).\.tar\.(gz|xz|zst|bz2)$`),
		"import": regexp.MustCompile(`.\.(qcow2|raw|vmdk|ova)$`),
	}
)

// newFileKey says where an upload or download goes, if the storage takes it.
func (s *Sim) newFileKey(c *call, st *storage, content, filename string) (volumeKey, error) {
	name := unsafeInName.ReplaceAllString(filename[strings.LastIndexAny(filename, `/\`)+1:], "_")
	var err error
	switch extension := fileExtensions[content]; {
	case !st.holdsFiles():
		err = die("can't upload to storage type '%s', not a file based storage!", st.kind)
	case extension == nil:
		err = badParam("content", "upload content type '%s' not allowed", content)
	case !extension.MatchString(name):
		err = badParam("filename", "wrong file extension")
	case !st.takes(content):
		err = die("storage '%s' is not configured for content-type '%s'", st.id, content)
	}
	return s.keyFor(c.node, st.id+":"+content+"/"+name), err
}

var checksums = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

// verify compares a call's checksum with data. Data that the simulator does not have fits any.
func verify(c *call, data []byte) error {
	algorithm := checksums[c.params["checksum-algorithm"]]
	if algorithm == nil || data == nil {
		return nil
	}
	h := algorithm()
	h.Write(data)
	if got := fmt.Sprintf("%x", h.Sum(nil)); !strings.EqualFold(got, c.params["checksum"]) {
		return die("checksum mismatch: got '%s' != expect '%s'", got, c.params["checksum"])
	}
	return nil
}

// upload overwrites silently. Its task runs on the node that took the request.
func (s *Sim) upload(c *call, st *storage) (reply, error) {
	if c.upload == nil {
		return nil, die("missing temporary file name")
	}
	key, err := s.newFileKey(c, st, c.params["content"], c.params["filename"])
	if err != nil {
		return nil, err
	}
	return s.spawnAs(c.user, s.node(c.entry), job{kind: "imgcopy", run: func() error {
		if err := verify(c, c.upload); err != nil {
			return err
		}
		s.putVolume(key, volume{Content: c.params["content"], Size: int64(len(c.upload)), Data: c.upload})
		return nil
	}}).UPID, nil
}

func (s *Sim) downloadURL(c *call, st *storage) (reply, error) {
	content, url := c.params["content"], c.params["url"]
	key, err := s.newFileKey(c, st, content, c.params["filename"])
	if err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "download", id: path.Base(key.volID), run: func() error {
		remote, old := s.remote[url], s.volumes[key]
		switch {
		case c.params.has("compression") && content != "iso":
			return die("decompression not supported for %s", content)
		case old != nil && (!c.params.has("checksum") || c.params.has("compression")):
			return die("refusing to override existing file '%s'", key.volID)
		case old != nil:
			return verify(c, old.Data)
		case remote.Missing:
			return die("download failed: exit code 8")
		}
		if err := verify(c, remote.Data); err != nil {
			return err
		}
		s.putVolume(key, volume{Content: content, Size: fileSize(remote.Size, remote.Data), Data: remote.Data, Origin: url})
		return nil
	}})
}

func listAppliances(*call) (reply, error) {
	var rows []object
	for _, template := range Appliances() {
		fields := strings.Split(template, "_")
		rows = append(rows, object{
			"template": template, "package": fields[0], "version": fields[1], "type": "lxc", "section": "system",
			"os": fields[0][:strings.LastIndex(fields[0], "-")], "architecture": "amd64", "headline": fields[0],
			"location": "http://images.example.net/system/" + template, "sha512sum": fmt.Sprintf("%x", sha512.Sum512([]byte(template))),
		})
	}
	return rows, nil
}

func (s *Sim) downloadAppliance(c *call, st *storage) (reply, error) {
	template := c.params["template"]
	if !slices.Contains(Appliances(), template) {
		return nil, badParam("template", "no such template")
	}
	key, err := s.newFileKey(c, st, "vztmpl", template)
	if err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "download", id: template, run: func() error {
		s.putVolume(key, volume{Content: "vztmpl", Size: 120 << 20, Origin: "aplinfo"})
		return nil
	}})
}
