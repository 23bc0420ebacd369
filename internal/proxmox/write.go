package proxmox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

// Write is a request that changes something, as data. [Client.Submit] sends it.
type Write struct {
	// Path is below /api2/json; build it with [Path].
	Method, Path string
	Params       Params

	// iso, if set, is uploaded under the name file.
	iso  Imager
	file string
	// network, if set, is what a node must still have staged.
	network *stagedNetwork
	// member, if set, is a change to a backup job's guests, which is worked out as it is sent.
	member *jobMember
	// sdn, if set, is how the SDN must still stand.
	sdn *SDNReview
	// repools and powers are the VMIDs whose pool or power it changes, of which the client remembers something.
	repools, powers int
}

// Imager makes an ISO image. That can be slow, so it is left until the upload.
type Imager interface{ Image() ([]byte, error) }

// Post is a plain write, and so are Put and Delete.
func Post(path string, params Params) Write {
	return Write{Method: http.MethodPost, Path: path, Params: params}
}

// Put is like Post.
func Put(path string, params Params) Write {
	return Write{Method: http.MethodPut, Path: path, Params: params}
}

// Delete is like Post.
func Delete(path string, params Params) Write {
	return Write{Method: http.MethodDelete, Path: path, Params: params}
}

// slowestUpload, in bytes a second, sets how long an upload may take.
const slowestUpload = 256 << 10

// Submit sends a write, and returns its task, or "" if it was done at once.
func (c *Client) Submit(ctx context.Context, w Write) (UPID, error) {
	if strings.HasPrefix(w.Path, backupJobsPath) {
		return "", c.writeBackupJob(ctx, w)
	}
	r := request{method: w.Method, path: w.Path, params: w.Params}
	if w.iso != nil {
		image, err := w.iso.Image()
		if err != nil {
			return "", err
		}
		r.params = Params{"content": "iso", "checksum-algorithm": "sha256", "checksum": fmt.Sprintf("%x", sha256.Sum256(image))}
		r.file = &upload{name: NormalizeFileName(w.file), body: bytes.NewReader(image), size: int64(len(image))}
		r.limits = transport.Limits{Timeout: c.options.Timeout + time.Duration(len(image)/slowestUpload)*time.Second}
	}
	if err := c.checkStaged(ctx, w.network); err != nil {
		return "", err
	}
	if err := (SDNClient{c}).check(ctx, w.sdn); err != nil {
		return "", err
	}
	if c.agents.forget(w.powers); w.repools != 0 {
		c.repooled.Store(w.repools, true)
	}
	data, err := c.do(ctx, r)
	if err != nil || bytes.HasPrefix(data, []byte("{")) && !strings.HasPrefix(w.Path, "/nodes/") {
		return "", err // Some of the cluster's lists answer with the entry.
	}
	var task UPID
	if json.Unmarshal(data, &task) != nil || task != "" && !task.Valid() {
		return "", r.badReply("it names no task")
	}
	return task, nil
}

// with returns a copy with one more parameter, unless its value is empty.
func (p Params) with(key, value string) Params {
	more := lo.Assign(p)
	if value != "" {
		more[key] = value
	}
	return more
}

// Edit gives the parameters that set some options, and delete those that are "", unless the digest is stale.
func Edit(changed Params, digest string) Params {
	deleted := slices.Sorted(maps.Keys(lo.PickByValues(changed, []string{""})))
	return lo.OmitByKeys(changed, deleted).with("delete", strings.Join(deleted, ",")).with("digest", digest)
}

// Configure sets and deletes options. Callers add the digest. For a VM it is a
// task, since allocating or hot-plugging can outlast a request.
func (r Ref) Configure(params Params) Write {
	if r.Kind == model.KindLXC {
		return Put(r.path("config"), params)
	}
	return Post(r.path("config"), params)
}

// Resize grows a disk to a total size, so that repeating it adds nothing.
func (r Ref) Resize(slot string, mib int64, digest string) Write {
	return Put(r.path("resize"), Params{"disk": slot, "size": fmt.Sprintf("%dM", mib)}.with("digest", digest))
}

// MoveDisk copies a volume to another storage of its node, and then deletes the old one.
func (r Ref) MoveDisk(slot, storage, digest string) Write {
	params := Params{"storage": storage, "delete": "1"}.with("digest", digest)
	if r.Kind == model.KindLXC {
		return Post(r.path("move_volume"), params.with("volume", slot))
	}
	return Post(r.path("move_disk"), params.with("disk", slot))
}

// Create makes the guest.
func (r Ref) Create(params Params) Write {
	return Post(Path("nodes", r.Node, string(r.Kind)), params.with("vmid", strconv.Itoa(r.VMID))).intoPool(r.VMID)
}

// Clone copies the guest to the parameter "newid". The task has the source's id and node.
func (r Ref) Clone(params Params) Write {
	return Post(r.path("clone"), params).intoPool(int(Config(params).Int("newid")))
}

func (w Write) intoPool(vmid int) Write {
	if w.Params["pool"] != "" {
		w.repools = vmid
	}
	return w
}

// Verb is a change of power.
type Verb string

// The changes of power that pvebox makes.
const (
	Start    Verb = "start"
	Pause    Verb = "suspend"
	Resume   Verb = "resume"
	Shutdown Verb = "shutdown"
	Reboot   Verb = "reboot"
)

// Power changes the guest's. Under HA the task ends once the request is filed, so read the state afterwards.
func (r Ref) Power(verb Verb, params Params) Write {
	w := Post(r.path("status", string(verb)), params)
	w.powers = r.VMID
	return w
}

// Migrate moves the guest to the parameter "target".
func (r Ref) Migrate(params Params) Write { return Post(r.path("migrate"), params) }

// MakeTemplate converts a stopped guest, for good. For a container Proxmox runs
// a task but does not name it: the config shows when it is done.
func (r Ref) MakeTemplate() Write { return Post(r.path("template"), nil) }

// Destroy removes the guest with its volumes, and its entries in HA, replication
// and backup jobs. Backups stay, as do volumes that its config does not name.
func (r Ref) Destroy() Write { return Delete(r.path(), Params{"purge": "1"}) }

// RegenerateCloudInit rebuilds a VM's cloud-init drive from its config.
func (r Ref) RegenerateCloudInit() Write { return Put(r.path("cloudinit"), nil) }

// TakeSnapshot snapshots the guest's disks and config, without its memory.
func (r Ref) TakeSnapshot(name, description string) Write {
	return Post(r.path("snapshot"), Params{"snapname": name}.with("description", description))
}

// SetPool moves the guest from one pool to another in one request. An empty name is no pool.
func (r Ref) SetPool(from, to string) Write {
	w := Put("/pools", Params{"vms": strconv.Itoa(r.VMID), "poolid": to})
	if w.repools = r.VMID; to == "" {
		w.Params["poolid"], w.Params["delete"] = from, "1"
	} else if from != "" {
		w.Params["allow-move"] = "1"
	}
	return w
}

// Download has a node fetch the parameter "url" into a storage.
func Download(node, storage string, params Params) Write {
	return Post(Path("nodes", node, "storage", storage, "download-url"), params)
}

// DownloadAppliance has a node fetch a template of its appliance index.
func DownloadAppliance(node, storage, template string) Write {
	return Post(Path("nodes", node, "aplinfo"), Params{"storage": storage, "template": template})
}

// UploadISO stores an image as a volume such as "local:iso/seed.iso", in place of
// any file of that name, and has the node check its sum.
func UploadISO(node, volid string, iso Imager) Write {
	storage, file, _ := strings.Cut(volid, ":iso/")
	w := Post(Path("nodes", node, "storage", storage, "upload"), nil)
	w.iso, w.file = iso, file
	return w
}

// DeleteVolume destroys a volume, such as "local:iso/debian.iso", whether or not a guest uses it.
func DeleteVolume(node, volid string) Write {
	storage, _, _ := strings.Cut(volid, ":")
	return Delete(Path("nodes", node, "storage", storage, "content", volid), nil)
}
