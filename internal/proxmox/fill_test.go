package proxmox

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pvebox/internal/model"
)

// populate lists running VMs from 100 up on pve1, all with the same replies.
func (f *fake) populate(n int, config, agent http.HandlerFunc, more ...string) {
	for vmid := 100; vmid < 100+n; vmid++ {
		more = append(more, vm(vmid, "pve1", "running"))
		f.on(fmt.Sprintf("/nodes/pve1/qemu/%d/config", vmid), config)
		f.on(fmt.Sprintf("/nodes/pve1/qemu/%d/agent/network-get-interfaces", vmid), agent)
	}
	f.on("/cluster/resources", listing(more...))
}

var withAgent = data(`{"digest":"d","agent":1}`)

func TestABadGuestSpoilsOnlyItself(t *testing.T) {
	f := newFake(t)
	f.populate(12, withAgent, data(agentData))
	bad := map[int]http.HandlerFunc{
		101: refuse(500, "broken"), 102: data(`{}`), 103: data(`[]`), 104: raw(595, ""),
		105: refuse(403, "Permission check failed (/vms/105, VM.Audit)"), 106: notHere(), 107: hangUp,
	}
	for vmid, reply := range bad {
		f.on(fmt.Sprintf("/nodes/pve1/qemu/%d/config", vmid), reply)
	}
	s := observe(t, f.client(), Want{Addresses: true, Guest: func(g *Guest) bool { return g.VMID != 111 }})
	for _, g := range s.Guests {
		if good := bad[g.VMID] == nil && g.VMID != 111; (g.Config != nil) != good || (g.Unread == "") != good || (g.Live != nil) != good {
			t.Errorf("got %+v", g)
		}
	}
}

func TestAnOfflineNodeIsNotAsked(t *testing.T) {
	f := newFake(t)
	f.on("/cluster/status", data(`[{"type":"cluster","name":"prod","quorate":1},{"type":"node","name":"pve1","online":0}]`))
	s := observe(t, f.client(), Want{Networks: true, Addresses: true})
	if g := s.Guest(100); g.Status != PowerUnknown || g.Unread != "node pve1 is offline" || s.Node("pve1").Unread != g.Unread || f.count("/nodes/") != 0 {
		t.Errorf("got %+v after %v", g, f.hits)
	}
}

func TestANodeThatStopsAnsweringIsGivenUp(t *testing.T) {
	f := newFake(t)
	f.populate(50, raw(596, ""), nil, vm(200, "pve2", "stopped"))
	f.on("/nodes/pve2/qemu/200/config", withAgent)
	s := observe(t, f.client(), Want{Addresses: true})
	if n := f.count("/nodes/pve1/"); n >= maxStrikes+maxInFlight || s.Guest(200).Config == nil {
		t.Errorf("%d requests to the dead node; the other's guest is %+v", n, s.Guest(200))
	}
	wantText(t, s.Guest(149).Unread, "node pve1 does not answer")

	f = newFake(t)
	f.populate(50, nil, raw(596, ""))
	for vmid := 100; vmid < 150; vmid++ {
		f.on(fmt.Sprintf("/nodes/pve1/qemu/%d/config", vmid), withAgent, raw(596, ""))
	}
	observe(t, f.client(), Want{Addresses: true})
	if n := f.count("/nodes/pve1/") - 50; n >= 2*(maxStrikes+maxInFlight) {
		t.Errorf("%d requests to a node that died after its configs were read", n)
	}
}

func TestFillFailsWhenNothingCanBeRead(t *testing.T) {
	for want, spoil := range map[string]func(*fake){
		"401":                func(f *fake) { f.on("/nodes/pve1/qemu/100/config", raw(401, "")) },
		"connection refused": func(f *fake) { f.Close() },
	} {
		f := newFake(t)
		c := f.client()
		s, err := c.Survey(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		c.endpoints.http.CloseIdleConnections()
		spoil(f)
		wantText(t, c.Fill(t.Context(), s, Want{}), want)
	}
}

func TestAMovedGuestIsFollowed(t *testing.T) {
	f := newFake(t)
	f.on("/cluster/resources", listing(vm(100, "pve1", "running")), listing(vm(100, "pve2", "unknown")))
	f.on("/nodes/pve1/qemu/100/config", notHere())
	f.on("/nodes/pve2/qemu/100/config", data(`{"digest":"d","tags":"new"}`))
	f.on("/nodes/pve2/qemu/100/status/current", data(`{"status":"running","qmpstatus":"paused"}`))
	if g := observe(t, f.client(), Want{Addresses: true}).Guest(100); g.Node != "pve2" || g.Unread != "" || g.Status != Paused || g.Tags[0] != "new" {
		t.Errorf("got %+v", g)
	}
}

func TestOnlyRunningAgentsAreAsked(t *testing.T) {
	for _, c := range []struct {
		status, agent string
		asked         int
	}{{"running", "enabled=1,type=virtio", 1}, {"running", "0,fstrim_cloned_disks=1", 0}, {"running", "", 0}, {"stopped", "1", 0}, {"paused", "1", 0}} {
		f := newFake(t)
		f.on("/cluster/resources", listing(vm(100, "pve1", c.status)))
		f.on("/nodes/pve1/qemu/100/config", data(`{"digest":"d","agent":"`+c.agent+`"}`))
		if g := observe(t, f.client(), Want{Addresses: true}).Guest(100); f.count(agentPath) != c.asked || len(g.Live) != c.asked {
			t.Errorf("%+v: asked %d times, got %v", c, f.count(agentPath), g.Live)
		}
	}
}

func TestThePaceOfAgents(t *testing.T) {
	f := newFake(t)
	now := time.Now()
	o := f.options()
	o.Now = func() time.Time { return now }
	c := New(o)
	silent := refuse(500, "QEMU guest agent is not running")
	for _, step := range []struct {
		name        string
		after       time.Duration
		path        string
		reply       http.HandlerFunc
		asked, live bool
	}{
		{"at first", 0, "", nil, true, true},
		{"within the interval", 4 * time.Minute, "", nil, false, false},
		{"after it", time.Minute, "", nil, true, true},
		{"a new config", 0, "/nodes/pve1/qemu/100/config", withAgent, true, true},
		{"falls silent", 5 * time.Minute, agentPath, silent, true, false},
		{"within the first wait", 25 * time.Second, "", nil, false, false},
		{"after it", 15 * time.Second, "", nil, true, false},
		{"the wait has doubled", 40 * time.Second, "", nil, false, false},
		{"a restart", 0, "/cluster/resources", listing(strings.Replace(vm(100, "pve1", "running"), `"uptime":100`, `"uptime":5`, 1)), true, false},
		{"a stop", 0, "/cluster/resources", listing(vm(100, "pve1", "stopped")), false, false},
		{"a start", 0, "/cluster/resources", listing(vm(100, "pve1", "running")), true, false},
		{"a blip on the way", 40 * time.Second, agentPath, raw(595, ""), true, false},
		{"is not held against it", 0, agentPath, data(agentData), true, true},
	} {
		now = now.Add(step.after)
		if step.path != "" {
			f.on(step.path, step.reply)
		}
		before := f.count(agentPath)
		g := observe(t, c, Want{Addresses: true, AgentInterval: 5 * time.Minute}).Guest(100)
		if asked := f.count(agentPath) > before; asked != step.asked || (g.Live != nil) != step.live || g.LiveUnread != "" {
			t.Errorf("%s: asked %v, live %v %s", step.name, asked, g.Live, g.LiveUnread)
		}
	}
}

func TestAPassWithNoIntervalUsesUpNoAnswer(t *testing.T) {
	c := newFake(t).client()
	for _, interval := range []time.Duration{0, 0, time.Hour} {
		if observe(t, c, Want{Addresses: true, AgentInterval: interval}).Guest(100).Live == nil {
			t.Errorf("not asked with the interval %v", interval)
		}
	}
}

func TestHostileAgentsSpoilNoOther(t *testing.T) {
	f, spare := newFake(t), newFake(t)
	f.populate(8, withAgent, hang)
	f.on(agentPath, data(`"`+strings.Repeat("x", maxAgentReply)+`"`))
	f.on("/nodes/pve1/qemu/107/agent/network-get-interfaces", data(agentData))
	o := f.options()
	o.URLs, o.Timeout = append(o.URLs, spare.URL), 500*time.Millisecond
	c := New(o)
	for range 2 {
		if s := observe(t, c, Want{Addresses: true}); s.Guest(107).Live == nil || s.Guest(101).Live != nil || s.Guest(101).Config == nil {
			t.Errorf("got %+v and %+v", s.Guest(107), s.Guest(101))
		}
	}
	if f.count(agentPath) != 1 || f.count("/nodes/pve1/qemu/101/agent") != 1 || spare.count("/") != 0 {
		t.Errorf("a bad agent was asked again: %v, and at the spare URL %v", f.hits, spare.hits)
	}
}

func TestAMissingAgentPrivilegeIsNamed(t *testing.T) {
	for version, names := range map[string]string{"8.4.1": "VM.Monitor", "9.0.3": "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted"} {
		f := newFake(t)
		f.on("/version", data(`{"version":"`+version+`"}`))
		f.populate(20, withAgent, refuse(403, "Permission check failed (/vms/100, "+names+")"))
		s := observe(t, f.client(), Want{Addresses: true})
		wantText(t, s.Guest(100).LiveUnread, "lacks "+s.Version.AgentPrivilege()+" on /vms")
		if last := s.Guest(119); last.LiveUnread != s.Guest(100).LiveUnread || last.Config == nil || f.count("/nodes/pve1/") > 20+maxInFlight {
			t.Errorf("got %+v after %d requests", last, f.count("/nodes/pve1/"))
		}
	}
}

func TestRefresh(t *testing.T) {
	f := newFake(t)
	f.on("/nodes/pve1/lxc/100/config", notHere())
	f.on("/cluster/resources", listing(`{"type":"lxc","vmid":100,"node":"pve2","pool":"old"}`), listing(`{"type":"lxc","vmid":100,"node":"pve2","pool":"new"}`))
	f.on("/nodes/pve2/lxc/100/config", data(`{"digest":"d","hostname":"db","lxc":[["lxc.environment","KEY=1"]]}`))
	f.on("/nodes/pve2/lxc/100/status/current", data(`{"status":"running","pid":"42","uptime":7,"ha":{"managed":1}}`))
	f.on("/nodes/pve2/lxc/100/pending", data(`[{"key":"swap","value":0,"pending":512},{"key":"cores","value":1},{"key":"mp0","value":"a","delete":2}]`))
	f.on("/nodes/pve2/lxc/100/interfaces", data(`[{"name":"lo"}]`))
	f.on("/pools", data(`null`))
	c := f.client()
	old := &Guest{VMID: 100, Kind: model.KindLXC, Node: "pve1"}
	got, err := c.Refresh(t.Context(), old, true)
	want := &Guest{
		VMID: 100, Kind: model.KindLXC, Node: "pve2", Name: "db", Pool: "old", HA: true, Status: Running, Uptime: 7 * time.Second,
		Config: Config{"digest": "d", "hostname": "db"}, Live: []LiveInterface{{Name: "lo"}},
		Detail: &Detail{PID: 42, Pending: []Pending{{Key: "mp0", Current: "a", Delete: true}, {Key: "swap", Current: "0", Value: "512"}}},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Guest{}, Snapshot{})); err != nil || diff != "" || old.Node != "pve1" {
		t.Fatal(err, diff, old)
	}

	if _, err := c.Submit(t.Context(), (Ref{VMID: 100}).SetPool("old", "new")); err != nil {
		t.Fatal(err)
	}
	if got, err := c.Refresh(t.Context(), got, false); err != nil || got.Pool != "new" || got.Live != nil {
		t.Errorf("after a change of pool: %+v, %v", got, err)
	}
	f.on("/cluster/resources", listing())
	if _, err := c.Refresh(t.Context(), old, false); !Moved(err) {
		t.Errorf("a guest that is gone: %v", err)
	}
}
