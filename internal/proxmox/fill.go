package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

// maxStrikes is how many requests in a row may fail to reach a node before a pass
// gives it up. Timeouts cost more, and [nodeGate] allows fewer of them.
const maxStrikes = 3

// Want says what [Client.Fill] reads.
type Want struct {
	// Guest picks the guests to read; nil picks all.
	Guest func(*Guest) bool
	// Networks are the nodes' interfaces and the SDN.
	Networks bool
	// Addresses are those that running guests report.
	Addresses bool
	// AgentInterval is how long an unchanged guest that answered is left in peace.
	// Meanwhile its Live is nil. With 0 every guest is asked, silent ones aside,
	// and no answer is remembered: use it for a pass that only plans.
	AgentInterval time.Duration
	// Recall, if set, spares the guests that show no sign of a change.
	Recall *Recall
}

// Fill reads into a snapshot what a survey leaves out. A part that cannot be read
// is marked, and spoils no other. The error is for what spoils them all: the
// context ended, the credential was refused, or no URL can be reached.
func (c *Client) Fill(ctx context.Context, s *Snapshot, want Want) error {
	return c.fill(ctx, s, want, func(ctx context.Context, f *filler) []*Guest {
		f.want.Recall = nil // Or each snapshot would keep all that came before it.
		guests := f.recall(ctx, want.Recall, slices.DeleteFunc(slices.Clone(s.Guests), func(g *Guest) bool { return want.Guest != nil && !want.Guest(g) }))
		s.want = f.want
		return guests
	})
}

func (c *Client) fill(ctx context.Context, s *Snapshot, want Want, pick func(context.Context, *filler) []*Guest) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	f := &filler{client: c, snapshot: s, want: want, abort: abort, health: map[string]nodeHealth{}, recheck: map[string]func(){}}
	for _, node := range s.Nodes {
		f.recheck[node.Name] = sync.OnceFunc(func() { c.limiter.recheck(ctx, node.Name) })
	}
	guests := pick(ctx, f)

	var networks sync.WaitGroup
	if want.Networks {
		networks.Go(func() { f.abortIfFatal(s.fillSDN(ctx, c)) })
		for _, node := range s.Nodes {
			networks.Go(func() { f.network(ctx, node) })
		}
	}
	eachByNode(guests, func(g *Guest) { f.config(ctx, g) })
	f.followMoved(ctx)
	// Agents come last, so that silent ones never keep a config waiting.
	if want.Addresses {
		eachByNode(guests, func(g *Guest) { f.addresses(ctx, g) })
	}
	networks.Wait()
	err := context.Cause(ctx)
	if err != nil {
		// The caller drops this snapshot, and with it the answers.
		for _, g := range guests {
			if g.Live != nil {
				c.agents.forget(g.VMID)
			}
		}
	}
	return err
}

// eachByNode gives every node a queue of its own, so a slow one delays only its
// guests. The client's limits still bound the requests in flight.
func eachByNode(guests []*Guest, visit func(*Guest)) {
	byNode := map[string][]*Guest{}
	for _, g := range guests {
		byNode[g.Node] = append(byNode[g.Node], g)
	}
	var nodes sync.WaitGroup
	for _, queue := range byNode {
		nodes.Go(func() {
			var workers errgroup.Group
			workers.SetLimit(maxInFlight)
			for _, g := range queue {
				workers.Go(func() error { visit(g); return nil })
			}
			_ = workers.Wait() // no worker fails
		})
	}
	nodes.Wait()
}

// filler is one run of Fill.
type filler struct {
	client   *Client
	snapshot *Snapshot
	want     Want
	abort    context.CancelCauseFunc
	// recheck looks, once for each node, whether it has stopped hanging.
	recheck map[string]func()
	// agentDenied is set once Proxmox has confirmed that the privilege is needed.
	agentDenied atomic.Bool

	mu     sync.Mutex
	health map[string]nodeHealth
	moved  []*Guest
}

type nodeHealth struct {
	strikes int
	last    error
}

// reachable says why a node is not worth asking, or nil.
func (f *filler) reachable(node string) error {
	if !f.snapshot.online(node) {
		return fmt.Errorf("node %s is offline", node)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if health := f.health[node]; health.strikes >= maxStrikes {
		return fmt.Errorf("node %s does not answer: %w", node, health.last)
	}
	return nil
}

// on runs a read on a node, unless the node is given up, and keeps the score.
func (f *filler) on(node string, read func() error) error {
	if err := f.reachable(node); err != nil {
		return err
	}
	if recheck := f.recheck[node]; recheck != nil {
		recheck()
	}
	err := read()
	if _, hung := errors.AsType[*hungError](err); hung {
		return err
	}
	f.abortIfFatal(err)
	f.mu.Lock()
	defer f.mu.Unlock()
	if unanswered(err) {
		f.health[node] = nodeHealth{f.health[node].strikes + 1, err}
	} else {
		delete(f.health, node)
	}
	return err
}

func unanswered(err error) bool {
	_, lost := errors.AsType[*transport.Error](err)
	return lost || statusOf(err) >= http.StatusBadGateway
}

func (f *filler) abortIfFatal(err error) {
	if statusOf(err) == http.StatusUnauthorized || transport.Unsent(err) {
		f.abort(err)
	}
}

func reason(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (f *filler) network(ctx context.Context, node *Node) {
	const bridges = "/sdn/zones/localnetwork"
	err := f.on(node.Name, func() (err error) {
		node.Interfaces, node.Staged, err = f.client.Network(ctx, node.Name)
		return err
	})
	switch {
	case err != nil:
	case !f.snapshot.Privileges.hasBelow(bridges, "SDN.Audit", "SDN.Use"):
		err = fmt.Errorf("its bridges are hidden: %w", f.snapshot.lacks("SDN.Audit", bridges))
	case len(node.Interfaces) == 0:
		err = errors.New("it listed no interfaces")
	}
	node.Unread = reason(err)
}

func (f *filler) config(ctx context.Context, g *Guest) {
	g.Config, g.Live, g.LiveUnread, g.Remembered, g.trace.read = nil, nil, "", false, f.client.options.Now()
	err := f.on(g.Node, func() error { return g.readConfig(ctx, f.client) })
	g.Unread = reason(err)
	if err == nil && g.Status == PowerUnknown {
		// The listing knows nothing of a new guest for some seconds. If this fails
		// too, the status just stays unknown.
		err = f.on(g.Node, func() error { _, err := g.readStatus(ctx, f.client); return err })
	}
	if Moved(err) {
		g.Config, g.Status, g.Unread = nil, PowerUnknown, "it left node "+g.Node+" during the pass"
		f.mu.Lock()
		defer f.mu.Unlock()
		f.moved = append(f.moved, g)
	}
}

// followMoved looks once more for the guests that were not where the listing
// said. Those that it does not find stay unread.
func (f *filler) followMoved(ctx context.Context) {
	if len(f.moved) == 0 {
		return
	}
	listing, err := f.client.List(ctx)
	f.abortIfFatal(err)
	var found []*Guest
	for _, g := range f.moved {
		if now := findGuest(listing, g.VMID); now != nil && now.Kind == g.Kind {
			g.Node, g.Pool = now.Node, now.Pool
			found = append(found, g)
		}
	}
	eachByNode(found, func(g *Guest) { f.config(ctx, g) })
}

func (f *filler) addresses(ctx context.Context, g *Guest) {
	c, s := f.client, f.snapshot
	if g.Config == nil || g.Status == PowerUnknown {
		return
	}
	if !reportsAddresses(g) {
		c.agents.forget(g.VMID)
		return
	}
	if f.reachable(g.Node) != nil || !c.agents.due(g, c.options.Now(), f.want.AgentInterval) {
		return
	}
	// One 403 is enough for all the VMs that the privileges do not reach.
	privilege, path := s.Version.AgentPrivilege(), fmt.Sprintf("/vms/%d", g.VMID)
	if g.Kind == model.KindQEMU && f.agentDenied.Load() &&
		!s.Privileges.Has(path, privilege) && !s.Privileges.Has(path, "VM.GuestAgent.Unrestricted") {
		g.LiveUnread = agentDenial(s.Identity, privilege)
		return
	}
	f.ask(ctx, g)
}

// ask reads a guest's addresses, and notes when to do so again.
func (f *filler) ask(ctx context.Context, g *Guest) {
	c := f.client
	err := g.readLive(ctx, c)
	f.abortIfFatal(err)
	switch {
	case err == nil && f.want.AgentInterval > 0:
		c.agents.answered(g, c.options.Now())
	case err == nil:
		c.agents.forget(g.VMID)
	case g.LiveUnread != "" && g.Kind == model.KindQEMU:
		f.agentDenied.Store(true)
	case guestsFault(err):
		c.agents.silent(g, c.options.Now())
	}
	if unanswered(err) {
		// A guest can hang its own agent, so only a question that the node answers
		// by itself counts against the node.
		_ = f.on(g.Node, func() error { _, err := c.Get(ctx, g.Ref().path("config"), nil); return err })
	}
}
