package proxmox

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"pvebox/internal/model"
)

// start sends a write, and returns its task, or "" if it was done at once.
func (c *Client) start(ctx context.Context, r request) (UPID, error) {
	data, err := c.do(ctx, r)
	if err != nil {
		return "", err
	}
	var task UPID
	if json.Unmarshal(data, &task) != nil || task != "" && !task.Valid() {
		return "", r.badReply("it names no task")
	}
	return task, nil
}

// Write sends a request on any path, and returns its task if the reply names one.
func (c *Client) Write(ctx context.Context, method, path string, params Params) (UPID, error) {
	data, err := c.Send(ctx, method, path, params)
	if task := UPID(""); json.Unmarshal(data, &task) == nil && task.Valid() {
		return task, err
	}
	return "", err
}

func (c *Client) post(ctx context.Context, path string, params Params) (UPID, error) {
	return c.start(ctx, request{method: http.MethodPost, path: path, params: params})
}

func (c *Client) put(ctx context.Context, path string, params Params) (UPID, error) {
	return c.start(ctx, request{method: http.MethodPut, path: path, params: params})
}

// with returns a copy with one more parameter, unless its value is empty.
func (p Params) with(key, value string) Params {
	more := Params{}
	maps.Copy(more, p)
	if value != "" {
		more[key] = value
	}
	return more
}

// Configure sets and deletes options. Callers add the digest. For a VM it is a
// task, since allocating or hot-plugging can outlast a request.
func (c *Client) Configure(ctx context.Context, ref Ref, params Params) (UPID, error) {
	if ref.Kind == model.KindLXC {
		return c.put(ctx, ref.path("config"), params)
	}
	return c.post(ctx, ref.path("config"), params)
}

// Resize grows a disk to a total size, so that repeating it adds nothing.
func (c *Client) Resize(ctx context.Context, ref Ref, slot string, mib int64, digest string) (UPID, error) {
	return c.put(ctx, ref.path("resize"), Params{"disk": slot, "size": fmt.Sprintf("%dM", mib)}.with("digest", digest))
}

// Create makes the guest that ref names.
func (c *Client) Create(ctx context.Context, ref Ref, params Params) (UPID, error) {
	if params["pool"] != "" {
		c.markRepooled(ref.VMID)
	}
	return c.post(ctx, Path("nodes", ref.Node, string(ref.Kind)), params.with("vmid", strconv.Itoa(ref.VMID)))
}

// Clone copies a guest to the parameter "newid". The task has the source's id and node.
func (c *Client) Clone(ctx context.Context, source Ref, params Params) (UPID, error) {
	if params["pool"] != "" {
		c.markRepooled(int(Config(params).Int("newid")))
	}
	return c.post(ctx, source.path("clone"), params)
}

// Power sends one of start, shutdown, stop, reboot and resume. For a guest under
// HA the task ends once the request is filed, so read the state afterwards.
func (c *Client) Power(ctx context.Context, ref Ref, verb string, params Params) (UPID, error) {
	if !slices.Contains([]string{"start", "shutdown", "stop", "reboot", "resume"}, verb) {
		return "", fmt.Errorf("%q is not start, shutdown, stop, reboot or resume", verb)
	}
	c.agents.forget(ref.VMID)
	return c.post(ctx, ref.path("status", verb), params)
}

// Migrate moves a guest to the parameter "target".
func (c *Client) Migrate(ctx context.Context, ref Ref, params Params) (UPID, error) {
	return c.post(ctx, ref.path("migrate"), params)
}

// MakeTemplate converts a stopped guest, for good. For a container Proxmox runs
// a task but does not name it: the config shows when it is done.
func (c *Client) MakeTemplate(ctx context.Context, ref Ref) (UPID, error) {
	return c.post(ctx, ref.path("template"), nil)
}

// Destroy removes a guest with its volumes, and its entries in HA, replication
// and backup jobs. Backups stay, as do volumes that its config does not name.
func (c *Client) Destroy(ctx context.Context, ref Ref) (UPID, error) {
	return c.start(ctx, request{method: http.MethodDelete, path: ref.path(), params: Params{"purge": "1"}})
}

// RegenerateCloudInit rebuilds a VM's cloud-init drive from its config.
func (c *Client) RegenerateCloudInit(ctx context.Context, ref Ref) (UPID, error) {
	return c.put(ctx, ref.path("cloudinit"), nil)
}

// TakeSnapshot snapshots a guest's disks and config, without its memory.
func (c *Client) TakeSnapshot(ctx context.Context, ref Ref, name, description string) (UPID, error) {
	return c.post(ctx, ref.path("snapshot"), Params{"snapname": name}.with("description", description))
}

// Snapshots lists the names of a guest's snapshots, sorted.
func (c *Client) Snapshots(ctx context.Context, ref Ref) ([]string, error) {
	entries, err := c.GetList(ctx, ref.path("snapshot"), nil)
	// "current" stands for the guest itself.
	return slices.DeleteFunc(column(entries, "name"), func(name string) bool { return name == "current" }), err
}

// column lists one key of each entry, sorted.
func column(entries []Config, key string) []string {
	var values []string
	for _, e := range entries {
		values = append(values, e[key])
	}
	slices.Sort(values)
	return values
}

// SetPool moves a guest between pools in one request. An empty name is no pool.
func (c *Client) SetPool(ctx context.Context, vmid int, from, to string) error {
	if from == to {
		return nil
	}
	params := Params{"vms": strconv.Itoa(vmid), "poolid": to}
	if to == "" {
		params["poolid"], params["delete"] = from, "1"
	} else if from != "" {
		params["allow-move"] = "1"
	}
	c.markRepooled(vmid)
	_, err := c.Send(ctx, http.MethodPut, "/pools", params)
	return err
}

func (c *Client) markRepooled(vmid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.repooled[vmid] = true
}

func (c *Client) wasRepooled(vmid int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.repooled[vmid]
}
