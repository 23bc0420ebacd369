package proxmox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"pvebox/internal/model"
)

// LogPrivilege is what the cluster log takes, on "/". Without it Proxmox shows only the caller's own lines.
const LogPrivilege = "Sys.Syslog"

const (
	// hintLife is how long a guest is read in each pass after a hint. The log's line comes
	// before the config is saved, and an agent answers only a while after the start.
	hintLife = 3 * time.Minute
	// containerHaste is how much sooner a container's turn comes: its edits leave no line in the log.
	containerHaste = 4
)

// Recall lets [Client.Fill] take from an earlier snapshot the guests that nothing hints at,
// and mark them Remembered. Some edits leave no trace, so the caller must have such a guest
// read before it acts on it, and must start afresh from time to time.
type Recall struct {
	// Earlier is nil if every guest is to be read.
	Earlier *Snapshot
	// Share is how many guests are read in turn, with no hint.
	Share int
	// Edited guests are read for a reason of the caller's, by VMID.
	Edited map[int]bool
	// AgentsInTurn has an agent asked whenever its guest is read, and only then.
	AgentsInTurn bool
}

// trace is what a later pass needs in order to do without reading a guest.
type trace struct {
	listed listedAs
	uptime time.Duration
	// read is when its config was read. It is read again until that is after hinted.
	read, hinted time.Time
	// heard is a hash of the addresses that it last reported.
	heard uint64
}

// listedAs is all that the listing says of a guest, but for what moves by itself.
type listedAs struct {
	Type, Node, Name, Pool, Tags, Template, HAState, Lock, Status scalar
	MaxCPU, MaxMem, MaxDisk                                       scalar
}

// recall fills in the guests that need not be read, and returns the others.
func (f *filler) recall(ctx context.Context, r *Recall, guests []*Guest) []*Guest {
	s, now := f.snapshot, f.client.options.Now()
	// A node that is cut off hears nothing of the others' lines.
	if r == nil || len(guests) <= r.Share || !s.Quorate || !s.Privileges.Has("/", LogPrivilege) {
		return guests
	}
	earlier := cmp.Or(r.Earlier, &Snapshot{})
	mark, news, err := readLog(ctx, f.client, earlier.log)
	if err != nil {
		return guests
	}
	if s.log, s.quiet = mark, news.complete && !news.busy; r.AgentsInTurn {
		f.want.AgentInterval = 0
	}
	var unhinted []*Guest
	for _, g := range guests {
		was := earlier.Guest(g.VMID)
		at, named := news.named[g.VMID]
		switch {
		case earlier.log == nil:
			g.trace.hinted = at.Add(hintLife)
		case named || !g.looksLike(was):
			g.trace.hinted = now.Add(hintLife)
		default:
			g.trace.read, g.trace.hinted, g.trace.heard = was.trace.read, was.trace.hinted, was.trace.heard
			passing := g.trace.read.Before(g.trace.hinted) || g.Status == PowerUnknown || was.Config["lock"] != ""
			if news.complete && !passing && !r.Edited[g.VMID] && !f.isAgentDue(r, g, was) {
				unhinted = append(unhinted, g)
			}
		}
	}
	for _, g := range notYetDue(unhinted, r.Share, now) {
		was := earlier.Guest(g.VMID)
		g.setConfig(was.Config)
		g.Remembered, g.Unread, g.LiveUnread = true, "", was.LiveUnread
	}
	return slices.DeleteFunc(guests, func(g *Guest) bool { return g.Remembered })
}

// notYetDue leaves out the share of some guests that has waited longest.
func notYetDue(guests []*Guest, share int, now time.Time) []*Guest {
	waited := func(g *Guest) time.Duration {
		if g.Kind == model.KindLXC {
			return containerHaste * now.Sub(g.trace.read)
		}
		return now.Sub(g.trace.read)
	}
	slices.SortFunc(guests, func(a, b *Guest) int { return cmp.Or(cmp.Compare(waited(b), waited(a)), a.VMID-b.VMID) })
	return guests[min(share, len(guests)):]
}

// looksLike reports whether the listing shows a guest as it did when that was last read.
func (g *Guest) looksLike(was *Guest) bool {
	return was != nil && was.Config != nil && !was.trace.read.IsZero() && g.trace.listed == was.trace.listed && g.trace.uptime >= was.trace.uptime
}

// isAgentDue reports whether a guest is to be read for its addresses' sake.
func (f *filler) isAgentDue(r *Recall, g, was *Guest) bool {
	if r.AgentsInTurn || !f.want.Addresses {
		return false
	}
	known := *g
	known.Config = was.Config
	return reportsAddresses(&known) && f.client.agents.due(&known, f.client.options.Now(), f.want.AgentInterval)
}

// Confirm reads some remembered guests, as [Client.Fill] would have. Each is replaced
// in the snapshot, so that nothing which was known of the old one is taken for the new.
func (c *Client) Confirm(ctx context.Context, s *Snapshot, picks func(*Guest) bool) error {
	var guests []*Guest
	for i, g := range s.Guests {
		if g.Remembered && picks(g) {
			s.Guests[i] = new(*g)
			guests = append(guests, s.Guests[i])
		}
	}
	want := s.want
	want.Networks = false
	return c.fill(ctx, s, want, func(context.Context, *filler) []*Guest { return guests })
}

// Inherit fills a survey with the configs and networks of an earlier snapshot, and reads
// nothing. It uses up no hint: a later [Recall] of either snapshot reads the same guests.
func (s *Snapshot) Inherit(earlier *Snapshot) {
	s.SDN, s.VNets, s.LeavingVNets, s.SDNUnread = earlier.SDN, earlier.VNets, earlier.LeavingVNets, earlier.SDNUnread
	s.log, s.want = earlier.log, earlier.want
	for _, node := range s.Nodes {
		if was := earlier.Node(node.Name); was != nil && node.Online {
			node.Interfaces, node.Staged, node.Unread = was.Interfaces, was.Staged, was.Unread
		}
	}
	for _, g := range s.Guests {
		if was := earlier.Guest(g.VMID); was != nil && was.Ref() == g.Ref() && s.online(g.Node) {
			g.Config, g.Unread, g.LiveUnread, g.Remembered, g.trace = was.Config, was.Unread, was.LiveUnread, was.Remembered, was.trace
		}
	}
}
