package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
)

// Survey reads the cluster as a whole, in a fixed number of requests. It reads
// no guest's config and no network: [Client.Fill] does.
func (c *Client) Survey(ctx context.Context) (*Snapshot, error) {
	s, err := c.survey(ctx)
	if err != nil || s.Quorate {
		return s, err
	}
	// A node that is cut off still answers. Another URL may lead to the majority.
	alone := c.endpoints.entry.Load()
	for at := c.endpoints.after(alone); at != alone; at = c.endpoints.after(at) {
		c.endpoints.entry.Store(at)
		if other, err := c.survey(ctx); err == nil && other.Quorate {
			return other, nil
		}
	}
	c.endpoints.entry.Store(alone)
	return s, ctx.Err()
}

func (c *Client) survey(ctx context.Context) (*Snapshot, error) {
	// This request goes alone, so that a wrong URL or credential costs only one.
	privileges, err := readPrivileges(ctx, c)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Identity: c.account.identity(), Privileges: privileges, SDNUnread: NotAsked}
	if !privileges.Has("/", "Sys.Audit") {
		return nil, s.lacks("Sys.Audit", "/")
	}
	if !privileges.seesGuests() {
		return nil, s.lacks("VM.Audit", "/vms")
	}
	if !privileges.hasBelow("/pool", "Pool.Audit") {
		s.PoolsUnread = s.lacks("Pool.Audit", "/pool").Error()
	}

	var members, nodes []Config
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { s.Guests, err = c.List(ctx); return err })
	group.Go(func() (err error) { members, err = c.GetList(ctx, "/cluster/status", nil); return err })
	group.Go(func() (err error) { nodes, err = c.GetList(ctx, "/nodes", nil); return err })
	group.Go(func() (err error) { s.Version, err = readVersion(ctx, c); return err })

	group.Go(func() error { s.TokenExpiry = c.tokenExpiry(ctx, s.Identity); return nil })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := s.setMembers(members, nodes); err != nil {
		return nil, err
	}
	for _, g := range s.Guests {
		if !s.online(g.Node) {
			g.Status = PowerUnknown // the listing repeats a dead node's last word for minutes
		}
	}
	c.limiter.severalNodes.Store(len(s.Nodes) > 1)
	c.agents.keepOnly(s.Guests)
	return s, nil
}

// setMembers joins the cluster's status, which knows who is there, with the
// node list, which knows their memory.
func (s *Snapshot) setMembers(members, nodes []Config) error {
	s.Standalone, s.Quorate = true, true
	for _, m := range members {
		switch m["type"] {
		case "cluster":
			s.Name, s.Standalone, s.Quorate = m["name"], false, m.Bool("quorate")
		case "node":
			address, _ := netip.ParseAddr(m["ip"])
			s.Nodes = append(s.Nodes, &Node{Name: m["name"], Online: m.Bool("online"), Address: address, Unread: NotAsked})
		}
	}
	if s.Standalone && len(s.Nodes) == 1 {
		s.Name = s.Nodes[0].Name
	}
	if s.Name == "" || len(s.Nodes) == 0 {
		return &ReplyError{http.MethodGet, "/cluster/status", "it names no cluster or node"}
	}
	for _, n := range nodes {
		if node := s.Node(n["node"]); node != nil {
			node.Online = node.Online && n["status"] != "offline"
			node.FreeMemory = max(n.Int("maxmem")-n.Int("mem"), 0)
		}
	}
	slices.SortFunc(s.Nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// List reads the listing alone, by VMID. It leaves out, in silence, the guests
// that the credential may not see.
func (c *Client) List(ctx context.Context) ([]*Guest, error) {
	const path = "/cluster/resources"
	entries, err := get[[]struct {
		listedAs
		VMID, Uptime scalar
	}](ctx, c, path, Params{"type": "vm"})
	if err != nil {
		return nil, err
	}
	guests := make([]*Guest, 0, len(entries))
	for _, e := range entries {
		g := &Guest{
			VMID: int(e.VMID.int()), Kind: model.Kind(e.Type), Node: string(e.Node), Name: string(e.Name), Pool: string(e.Pool),
			Tags: SplitTags(string(e.Tags)), HA: e.HAState != "", Lock: string(e.Lock),
			Status: powerOf(string(e.Status)), Uptime: time.Duration(e.Uptime.int()) * time.Second, Unread: NotAsked,
		}
		g.Template, _ = ParseBool(string(e.Template))
		g.trace = trace{listed: e.listedAs, uptime: g.Uptime}
		if g.Kind != model.KindQEMU && g.Kind != model.KindLXC {
			continue
		}
		if g.VMID <= 0 || g.Node == "" {
			return nil, &ReplyError{http.MethodGet, path, "a guest has no VMID or node"}
		}
		guests = append(guests, g)
	}
	slices.SortFunc(guests, func(a, b *Guest) int { return cmp.Compare(a.VMID, b.VMID) })
	return guests, nil
}

func seconds(c Config, key string) time.Duration { return time.Duration(c.Int(key)) * time.Second }

const nextIDPath = "/cluster/nextid"

var takenPattern = regexp.MustCompile(`\d+ already exists`)

// IsFree reports whether no guest has a VMID. Unlike the listing it is not
// filtered by privileges, so with quorum it proves that a guest is gone.
func (c *Client) IsFree(ctx context.Context, vmid int) (bool, error) {
	id := strconv.Itoa(vmid)
	echo, err := get[scalar](ctx, c, nextIDPath, Params{"vmid": id})
	switch {
	case statusOf(err) == http.StatusBadRequest && says(err, takenPattern):
		return false, nil
	case err != nil:
		return false, err
	case string(echo) != id:
		return false, &ReplyError{http.MethodGet, nextIDPath, "it does not repeat the VMID"}
	}
	return true, nil
}

// NextID returns the lowest free VMID. It reserves nothing.
func (c *Client) NextID(ctx context.Context) (int, error) {
	text, err := get[scalar](ctx, c, nextIDPath, nil)
	if err != nil {
		return 0, err
	}
	id, err := strconv.Atoi(string(text))
	if err != nil || id <= 0 {
		return 0, &ReplyError{http.MethodGet, nextIDPath, "it is not a VMID"}
	}
	return id, nil
}

func readVersion(ctx context.Context, c *Client) (Version, error) {
	reply, err := c.Get(ctx, "/version", nil)
	if err != nil {
		return Version{}, err
	}
	var v Version
	if _, err := fmt.Sscanf(cmp.Or(reply["version"], reply["release"]), "%d.%d", &v.Major, &v.Minor); err != nil {
		return Version{}, &ReplyError{http.MethodGet, "/version", "it names no version"}
	}
	return v, nil
}
