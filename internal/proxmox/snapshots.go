package proxmox

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
)

// ErrChanged means that a guest is no longer as its config was read.
var ErrChanged = errors.New("it changed during the pass")

// GuestSnapshot is a snapshot of a guest.
type GuestSnapshot struct {
	Name, Note string
	// Taken is zero if Proxmox does not say.
	Taken time.Time
}

// Snapshots lists a guest's, oldest first. Its config's digest covers them, so
// Proxmox is asked only when that has moved.
func (f Facts) Snapshots(ctx context.Context, g *Guest) ([]GuestSnapshot, error) {
	known, path := &f.client.facts.snapshots, g.Ref().path("snapshot")
	if snapshots, ok := known.get(g.VMID, g.Config["digest"]); ok {
		return snapshots, nil
	}
	entries, err := f.list(ctx, path, nil)
	if err != nil {
		return nil, err
	}
	// "current" stands for the guest itself.
	switch i := slices.IndexFunc(entries, func(e Config) bool { return e["name"] == "current" }); {
	case i < 0:
		return nil, &ReplyError{http.MethodGet, path, "it does not list the guest itself"}
	case cmp.Or(entries[i]["digest"], g.Config["digest"]) != g.Config["digest"]:
		return nil, ErrChanged
	}
	var snapshots []GuestSnapshot
	for _, e := range entries {
		// A container has the snapshot "vzdump" while it is backed up.
		if name := e["name"]; name != "current" && (name != "vzdump" || g.Lock == "") && e["snapstate"] != "prepare" {
			snapshots = append(snapshots, GuestSnapshot{Name: name, Note: e["description"], Taken: unixTime(e.Int("snaptime"))})
		}
	}
	slices.SortFunc(snapshots, func(a, b GuestSnapshot) int { return cmp.Or(a.Taken.Compare(b.Taken), cmp.Compare(a.Name, b.Name)) })
	known.put(g.VMID, g.Config["digest"], snapshots)
	return snapshots, nil
}
