package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"
)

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
	volumes := lo.Map(entries, func(e Config, _ int) Volume {
		return Volume{ID: e["volid"], Content: e["content"], VMID: int(e.Int("vmid"))}
	})
	slices.SortFunc(volumes, func(a, b Volume) int { return cmp.Compare(a.ID, b.ID) })
	return volumes, err
}

// Appliances lists the file names in the node's index of container templates, sorted.
func (c *Client) Appliances(ctx context.Context, node string) ([]string, error) {
	entries, err := c.GetList(ctx, Path("nodes", node, "aplinfo"), nil)
	return column(entries, "template"), err
}

// column lists one key of each entry, sorted.
func column(entries []Config, key string) []string {
	values := lo.Map(entries, func(e Config, _ int) string { return e[key] })
	slices.Sort(values)
	return values
}
