package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// Storage is a shared storage, or one node's own.
type Storage struct {
	// Node is empty for a shared one.
	Name, Node, Type string
	// Nodes are those that have it, the ones on which it is active first.
	Nodes []string
	// Content is sorted.
	Content []string
	// Used and Total are in bytes. Total is 0 if no node that is online has measured it.
	Used, Total int64
}

// Storages lists the enabled storages by name and node. It leaves out, in silence,
// those that the credential may not see.
func (f Facts) Storages(ctx context.Context, s *Snapshot) (storages []Storage, err error) {
	if !s.Privileges.anywhere("Datastore.Audit") {
		return nil, s.lacks("Datastore.Audit", "/storage")
	}
	entries, err := f.list(ctx, "/cluster/resources", Params{"type": "storage"})
	measured := func(e Config) int64 {
		if !s.online(e["node"]) {
			return 0
		}
		return e.Int("maxdisk")
	}
	slices.SortFunc(entries, func(a, b Config) int {
		active := 0
		if a.Bool("shared") {
			active = cmp.Compare(min(measured(b), 1), min(measured(a), 1))
		}
		return cmp.Or(cmp.Compare(a["storage"], b["storage"]), active, cmp.Compare(a["node"], b["node"]))
	})
	for _, e := range entries {
		if last := len(storages) - 1; e.Bool("shared") && last >= 0 && storages[last].Name == e["storage"] {
			storages[last].Nodes = append(storages[last].Nodes, e["node"])
			continue
		}
		storage := Storage{
			Name: e["storage"], Type: e["plugintype"], Nodes: []string{e["node"]}, Used: e.Int("disk"), Total: measured(e),
			Content: slices.Sorted(strings.FieldsFuncSeq(e["content"], func(r rune) bool { return r == ',' })),
		}
		if !e.Bool("shared") {
			storage.Node = e["node"]
		}
		storages = append(storages, storage)
	}
	return storages, err
}

// AuditsStorage asks whether the credential would be shown a storage. Unlike [Privileges], that tells of a NoAccess.
func (f Facts) AuditsStorage(ctx context.Context, storage string) (bool, error) {
	path := "/storage/" + storage
	held, err := readFact[map[string]Config](ctx, f, "/access/permissions", Params{"path": path})
	_, audits := held[path]["Datastore.Audit"]
	return audits, err
}
