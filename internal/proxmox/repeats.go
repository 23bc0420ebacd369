package proxmox

import (
	"fmt"
	"hash/fnv"
	"reflect"
	"slices"
)

// Repeats reports whether a snapshot shows all as the one that it was recalled from does,
// but for the numbers that always move. It is false if the cluster log was not followed, or has news.
func (s *Snapshot) Repeats(earlier *Snapshot) bool {
	whole := func(s Snapshot) Snapshot {
		s.Nodes, s.Guests, s.log, s.quiet, s.want = nil, nil, nil, false, Want{}
		return s
	}
	return s.quiet && reflect.DeepEqual(whole(*s), whole(*earlier)) &&
		slices.EqualFunc(s.Nodes, earlier.Nodes, (*Node).repeats) && slices.EqualFunc(s.Guests, earlier.Guests, (*Guest).repeats)
}

func (n *Node) repeats(was *Node) bool {
	now := *n
	now.FreeMemory = was.FreeMemory
	return reflect.DeepEqual(&now, was)
}

func (g *Guest) repeats(was *Guest) bool {
	return g.Ref() == was.Ref() && g.trace.listed == was.trace.listed && g.trace.uptime >= was.trace.uptime && g.trace.heard == was.trace.heard &&
		g.Config["digest"] == was.Config["digest"] && g.Status == was.Status && g.RunState == was.RunState &&
		g.Unread == was.Unread && g.LiveUnread == was.LiveUnread
}

// noteLive keeps a hash of what the guest has just said of its addresses.
func (g *Guest) noteLive() {
	hash := fnv.New64a()
	fmt.Fprint(hash, g.Live)
	g.trace.heard = hash.Sum64()
}
