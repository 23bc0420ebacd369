package proxmox

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Refresh reads one guest as it is now, into a copy: config, live status and
// Detail, and with addresses also Live, however recently the agent was asked.
// It follows a guest that has migrated.
func (c *Client) Refresh(ctx context.Context, g *Guest, addresses bool) (*Guest, error) {
	fresh := &Guest{VMID: g.VMID, Kind: g.Kind, Node: g.Node, Pool: g.Pool, HA: g.HA}
	// Only the listing knows a guest's pool. It is large, so it is read only
	// where the caller's copy may predate a change.
	if _, repooled := c.repooled.Load(g.VMID); repooled {
		if _, err := fresh.locate(ctx, c); err != nil {
			return nil, err
		}
	}
	err := fresh.readDetail(ctx, c)
	if Moved(err) {
		found, listErr := fresh.locate(ctx, c)
		if listErr != nil {
			return nil, listErr // not Moved, which callers may take for gone
		}
		if found {
			err = fresh.readDetail(ctx, c)
		}
	}
	if err != nil {
		return nil, err
	}
	c.agents.forget(g.VMID)
	if addresses && reportsAddresses(fresh) {
		_ = fresh.readLive(ctx, c) // on a failure Live stays unknown
	}
	return fresh, nil
}

// locate takes a guest's node and pool from a new listing.
func (g *Guest) locate(ctx context.Context, c *Client) (found bool, err error) {
	listing, err := c.List(ctx)
	now := findGuest(listing, g.VMID)
	if now == nil || now.Kind != g.Kind {
		return false, err
	}
	g.Node, g.Pool = now.Node, now.Pool
	return true, nil
}

func (g *Guest) readDetail(ctx context.Context, c *Client) error {
	// The config goes first and alone: its digest is then no newer than the rest,
	// so a write based on a torn reading is refused as stale.
	if err := g.readConfig(ctx, c); err != nil {
		return err
	}
	g.Name = cmp.Or(g.Config["name"], g.Config["hostname"])
	var detail Detail
	ref := g.Ref()
	var group errgroup.Group
	group.Go(func() (err error) { detail.PID, err = g.readStatus(ctx, c); return err })
	group.Go(func() (err error) { detail.Pending, err = readPending(ctx, c, ref); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	g.Detail = &detail
	return nil
}

// readConfig sets a guest's config, and what the listing knows only with a lag.
func (g *Guest) readConfig(ctx context.Context, c *Client) error {
	path := g.Ref().path("config")
	config, err := c.Get(ctx, path, nil)
	if err != nil {
		return err
	}
	// Without this, a stray "{}" would read as a guest that lost every disk.
	if config["digest"] == "" {
		return &ReplyError{http.MethodGet, path, "it has no digest"}
	}
	delete(config, "lxc") // raw keys are never mirrored, and may hold a container's environment
	g.setConfig(config)
	return nil
}

func (g *Guest) setConfig(config Config) {
	g.Config, g.Tags, g.Template, g.Lock = config, SplitTags(config["tags"]), config.Bool("template"), config["lock"]
}

// readStatus sets a guest's power state from its node, with no lag.
func (g *Guest) readStatus(ctx context.Context, c *Client) (pid int, err error) {
	status, err := c.Get(ctx, g.Ref().path("status", "current"), nil)
	if err != nil {
		return 0, err
	}
	g.Status, g.Uptime = powerOf(status["status"]), seconds(status, "uptime")
	g.RunState = ""
	if state := status["qmpstatus"]; g.Status == Running && state != "" && state != "running" {
		g.Status, g.RunState = powerOf(state), state
		// With no backup or migration at work, these last until somebody resumes the VM.
		if status["lock"] == "" && (state == Prelaunch || state == "postmigrate") {
			g.Status = Paused
		}
	}
	if ha := status.object("ha"); ha != nil {
		g.HA = ha.Bool("managed")
	}
	return int(status.Int("pid")), nil
}

func readPending(ctx context.Context, c *Client, ref Ref) ([]Pending, error) {
	entries, err := c.GetList(ctx, ref.path("pending"), nil)
	var pending []Pending
	for _, e := range entries {
		// Delete is 2 for a forced one.
		if value, set := e["pending"]; set || e.Int("delete") > 0 {
			pending = append(pending, Pending{Key: e["key"], Current: e["value"], Value: value, Delete: e.Int("delete") > 0})
		}
	}
	slices.SortFunc(pending, func(a, b Pending) int { return cmp.Compare(a.Key, b.Key) })
	return pending, err
}

// Snapshots lists the names of a guest's snapshots, sorted.
func (c *Client) Snapshots(ctx context.Context, ref Ref) ([]string, error) {
	entries, err := c.GetList(ctx, ref.path("snapshot"), nil)
	// "current" stands for the guest itself.
	return slices.DeleteFunc(column(entries, "name"), func(name string) bool { return name == "current" }), err
}

// SnapshotOf names one snapshot of a guest.
type SnapshotOf struct {
	Guest Ref
	Name  string
}

// SnapshotConfig reads the config that a snapshot has kept.
func (c *Client) SnapshotConfig(ctx context.Context, s SnapshotOf) (Config, error) {
	return c.Get(ctx, s.Guest.path("config"), Params{"snapshot": s.Name})
}
