package proxmox

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var snapshotNameForm = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{1,39}$`)

// IsSnapshotName reports whether Proxmox takes a name for a snapshot, and has no use of its own for it.
func IsSnapshotName(name string) bool {
	return snapshotNameForm.MatchString(name) && name != "current" && name != "vzdump" && !strings.EqualFold(name, "pending")
}

// DeleteSnapshot removes a snapshot, and leaves the guest as it is.
func (r Ref) DeleteSnapshot(name string) Write { return Delete(r.path("snapshot", name), nil) }

// RollBack stops the guest hard, and restores a snapshot's disks and config.
func (r Ref) RollBack(name string, start bool) Write {
	w := Post(r.path("snapshot", name, "rollback"), Params{})
	if w.powers = r.VMID; start {
		w.Params["start"] = "1"
	}
	return w
}

// BackUp makes a backup while the guest runs on, and prunes no older one. With no storage, the node's default takes it.
func (r Ref) BackUp(storage string) Write {
	params := Params{"vmid": strconv.Itoa(r.VMID), "mode": "snapshot", "compress": "zstd", "remove": "0"}
	if storage != "" { // Proxmox takes notes only with a storage.
		params["storage"], params["notes-template"] = storage, "{{guestname}}"
	}
	return Post(Path("nodes", r.Node, "vzdump"), params)
}

// BackupPlace is where a guest's backups may be.
type BackupPlace struct {
	Guest   Ref
	Storage string
}

// NewestBackup is when a guest's newest backup on a storage began, or zero.
func (c *Client) NewestBackup(ctx context.Context, at BackupPlace) (newest time.Time, err error) {
	path := Path("nodes", at.Guest.Node, "storage", at.Storage, "content")
	entries, err := c.GetList(ctx, path, Params{"content": "backup", "vmid": strconv.Itoa(at.Guest.VMID)})
	for _, e := range entries {
		// A backup server lists an unfinished backup with a size of 1.
		if taken := unixTime(e.Int("ctime")); int(e.Int("vmid")) == at.Guest.VMID && e.Int("size") != 1 && taken.After(newest) {
			newest = taken
		}
	}
	return newest, err
}
