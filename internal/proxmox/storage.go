package proxmox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"pvebox/internal/transport"
)

// slowestUpload, in bytes a second, sets how long an upload may take.
const slowestUpload = 256 << 10

// StorageStatus is a storage as one node sees it.
type StorageStatus struct {
	Name, Type string
	// Content is sorted.
	Content        []string
	Shared, Active bool
}

// Volume is a disk or file on a storage.
type Volume struct {
	// ID is like "local:iso/debian.iso".
	ID, Content string
	// Size is in bytes.
	Size int64
	// VMID is the owner, or 0.
	VMID int
}

// Storages lists a node's storages that the credential may see, by name.
func (c *Client) Storages(ctx context.Context, node string) ([]StorageStatus, error) {
	entries, err := c.GetList(ctx, Path("nodes", node, "storage"), nil)
	var storages []StorageStatus
	for _, e := range entries {
		content := strings.FieldsFunc(e["content"], func(r rune) bool { return r == ',' })
		slices.Sort(content)
		storages = append(storages, StorageStatus{
			Name: e["storage"], Type: e["type"], Content: content, Shared: e.Bool("shared"), Active: e.Bool("active"),
		})
	}
	slices.SortFunc(storages, func(a, b StorageStatus) int { return cmp.Compare(a.Name, b.Name) })
	return storages, err
}

// Content lists a storage's volumes by ID: those of one content type, or all for "".
func (c *Client) Content(ctx context.Context, node, storage, content string) ([]Volume, error) {
	entries, err := c.GetList(ctx, Path("nodes", node, "storage", storage, "content"), Params{}.with("content", content))
	var volumes []Volume
	for _, e := range entries {
		volumes = append(volumes, Volume{ID: e["volid"], Content: e["content"], Size: e.Int("size"), VMID: int(e.Int("vmid"))})
	}
	slices.SortFunc(volumes, func(a, b Volume) int { return cmp.Compare(a.ID, b.ID) })
	return volumes, err
}

// Download has the node fetch the parameter "url" into a storage.
func (c *Client) Download(ctx context.Context, node, storage string, params Params) (UPID, error) {
	return c.post(ctx, Path("nodes", node, "storage", storage, "download-url"), params)
}

// Upload streams size bytes into a storage, under [NormalizeFileName] of the
// name. It overwrites a file of that name. The checksum may be empty.
func (c *Client) Upload(ctx context.Context, node, storage, content, filename string, r io.Reader, size int64, sha256hex string) (UPID, error) {
	params := Params{"content": content}
	if sha256hex != "" {
		params["checksum-algorithm"], params["checksum"] = "sha256", sha256hex
	}
	return c.start(ctx, request{
		method: http.MethodPost, path: Path("nodes", node, "storage", storage, "upload"), params: params,
		file:   &upload{name: NormalizeFileName(filename), body: io.LimitReader(r, size), size: size},
		limits: transport.Limits{Timeout: c.options.Timeout + time.Duration(size/slowestUpload)*time.Second},
	})
}

// UploadISO uploads an image as a volume such as "local:iso/seed.iso", and has the node check its sum.
func (c *Client) UploadISO(ctx context.Context, node, volid string, image []byte) (UPID, error) {
	storage, file, _ := strings.Cut(volid, ":iso/")
	return c.Upload(ctx, node, storage, "iso", file, bytes.NewReader(image), int64(len(image)), fmt.Sprintf("%x", sha256.Sum256(image)))
}

// DeleteVolume destroys a volume, whether or not a guest uses it.
func (c *Client) DeleteVolume(ctx context.Context, node, volid string) (UPID, error) {
	storage, name, _ := strings.Cut(volid, ":")
	if storage == "" || name == "" {
		return "", fmt.Errorf("%q is not a volume ID, such as local:iso/debian.iso", volid)
	}
	return c.start(ctx, request{method: http.MethodDelete, path: Path("nodes", node, "storage", storage, "content", volid)})
}

// Appliances lists the file names in the node's index of container templates, sorted.
func (c *Client) Appliances(ctx context.Context, node string) ([]string, error) {
	entries, err := c.GetList(ctx, Path("nodes", node, "aplinfo"), nil)
	return column(entries, "template"), err
}

// DownloadAppliance has the node fetch a template of that index.
func (c *Client) DownloadAppliance(ctx context.Context, node, storage, template string) (UPID, error) {
	return c.post(ctx, Path("nodes", node, "aplinfo"), Params{"storage": storage, "template": template})
}
