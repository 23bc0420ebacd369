package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"pvebox/internal/model"
	"pvebox/internal/transport"
)

const (
	// agentTimeout outlasts the 3 s in which Proxmox gives up on a silent agent.
	// Leaving sooner would free our slot but not its worker.
	agentTimeout  = 5 * time.Second
	maxAgentReply = 8 << 20
	// The wait before a silent agent is asked again doubles between these.
	firstAgentWait = 30 * time.Second
	lastAgentWait  = 16 * time.Minute
)

// reportsAddresses reports whether there is anything to ask. Asking a VM without
// an agent blocks a worker just as a silent one does.
func reportsAddresses(g *Guest) bool {
	return g.Status == Running && !g.Template &&
		(g.Kind == model.KindLXC || ParseProps(g.Config["agent"], "enabled").Bool("enabled", false))
}

// readLive asks a running guest for its interfaces. On any failure they stay
// unknown, and LiveUnread is set if a person can mend the cause.
func (g *Guest) readLive(ctx context.Context, c *Client) error {
	r := request{method: http.MethodGet, path: g.Ref().path("agent", "network-get-interfaces"),
		limits: transport.Limits{Timeout: min(agentTimeout, c.options.Timeout), MaxReply: maxAgentReply, Once: true}}
	if g.Kind == model.KindLXC {
		r.path = g.Ref().path("interfaces")
	}
	data, err := c.do(ctx, r)
	denied, isDenied := errors.AsType[*DeniedError](err)
	switch {
	case err == nil:
		g.Live = parseLive(data, nicMACs(g))
		g.noteLive()
	case isDenied && g.Kind == model.KindQEMU && denied.Privilege != "":
		privilege, _, _ := strings.Cut(denied.Privilege, "|")
		g.LiveUnread = agentDenial(denied.Identity, privilege)
	case isDenied:
		g.LiveUnread = "cannot read its addresses: " + denied.Error()
	}
	return err
}

// guestsFault reports whether asking the same guest again is likely to be as
// slow or as useless. A blip on the way there is not held against it.
func guestsFault(err error) bool {
	_, slow := errors.AsType[*transport.TimeoutError](err)
	_, flood := errors.AsType[*transport.TooLargeError](err)
	return slow && !transport.Unsent(err) || flood || statusOf(err) == http.StatusInternalServerError && !Moved(err)
}

// agentDenial is the same text for every VM, so that a report can group them.
func agentDenial(identity, privilege string) string {
	text := fmt.Sprintf("cannot ask the guest agent: %v", &DeniedError{Privilege: privilege, Path: "/vms", Identity: identity})
	if privilege == "VM.Monitor" {
		text += " (on Proxmox 8 that also allows running commands in guests)"
	}
	return text
}

// agentMemory paces the questions to guests across passes.
type agentMemory struct {
	mu     sync.Mutex
	guests map[int]agentRecord
}

type agentRecord struct {
	asked time.Time
	// wait is 0 if the guest answered.
	wait time.Duration
	// The rest is the guest as it was when asked.
	node, digest string
	uptime       time.Duration
}

// restarted reports whether the guest is in another run than the recorded one.
func (r agentRecord) restarted(g *Guest) bool { return g.Uptime < r.uptime || g.Node != r.node }

func (m *agentMemory) due(g *Guest, now time.Time, interval time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, known := m.guests[g.VMID]
	if !known || r.restarted(g) {
		delete(m.guests, g.VMID)
		return true
	}
	r.uptime = g.Uptime
	m.guests[g.VMID] = r
	since := now.Sub(r.asked)
	if r.wait > 0 {
		// Up to a quarter more, by VMID, so that silent agents do not all come due in one pass.
		return since < 0 || since >= r.wait+r.wait*time.Duration(g.VMID%16)/64
	}
	return since < 0 || since >= interval || r.digest != g.Config["digest"]
}

func (m *agentMemory) answered(g *Guest, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.guests[g.VMID] = agentRecord{asked: now, node: g.Node, digest: g.Config["digest"], uptime: g.Uptime}
}

func (m *agentMemory) silent(g *Guest, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wait := min(max(2*m.guests[g.VMID].wait, firstAgentWait), lastAgentWait)
	m.guests[g.VMID] = agentRecord{asked: now, wait: wait, node: g.Node, uptime: g.Uptime}
}

func (m *agentMemory) forget(vmid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.guests, vmid)
}

// keepOnly drops the guests that are gone or stopped.
func (m *agentMemory) keepOnly(listing []*Guest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.guests, func(vmid int, _ agentRecord) bool {
		g := findGuest(listing, vmid)
		return g == nil || g.Status == Stopped
	})
}
