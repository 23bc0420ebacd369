package proxmox

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pvebox/internal/model"
)

var netipValues = cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})

func TestSurvey(t *testing.T) {
	f := newFake(t)
	f.on("/access/users/sync@pve", refuse(403, "Permission check failed"))
	f.on("/access/users/sync@pve/token/box", data(`{"expire":"1900000000"}`))
	f.on("/cluster/resources", listing(vm(102, "pve1", "prelaunch"), vm(101, "pve1", "io-error"),
		`{"type":"lxc","vmid":"100","node":"pve2","name":"db","pool":"p","tags":"a;b","status":"stopped","template":1,"hastate":"stopped","lock":"backup"}`))
	c := f.client()
	got, err := c.Survey(t.Context())
	want := &Snapshot{
		Version: Version{9, 1}, Name: "prod", Quorate: true, SDNUnread: NotAsked,
		Identity: "sync@pve!box", TokenExpiry: time.Unix(1900000000, 0),
		Privileges: Privileges{"/": {"Sys.Audit": true, "VM.Audit": true, "SDN.Audit": true, "Pool.Audit": true}},
		Nodes: []*Node{
			{Name: "pve1", Online: true, Address: netip.MustParseAddr("192.0.2.11"), FreeMemory: 600, Unread: NotAsked},
			{Name: "pve2", Online: true, Address: netip.MustParseAddr("192.0.2.12"), Unread: NotAsked},
		},
		Guests: []*Guest{
			{VMID: 100, Kind: model.KindLXC, Node: "pve2", Name: "db", Pool: "p", Tags: []string{"a", "b"},
				Template: true, HA: true, Lock: "backup", Status: Stopped, Unread: NotAsked},
			{VMID: 101, Kind: model.KindQEMU, Node: "pve1", Status: Paused, Uptime: 100 * time.Second, Unread: NotAsked},
			{VMID: 102, Kind: model.KindQEMU, Node: "pve1", Status: PowerUnknown, Uptime: 100 * time.Second, Unread: NotAsked},
		},
	}
	if diff := cmp.Diff(want, got, netipValues, cmpopts.IgnoreUnexported(Guest{}, Snapshot{})); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if again, err := c.Survey(t.Context()); err != nil || !again.TokenExpiry.Equal(want.TokenExpiry) || f.count("/access/users") != 2 {
		t.Errorf("the expiry was not remembered: %v, %v", f.hits, err)
	}
}

func TestSurveyOfAStandaloneNode(t *testing.T) {
	f := newFake(t)
	f.on("/cluster/status", data(`[{"type":"node","name":"pve1","online":1}]`))
	if s := observe(t, f.client(), Want{}); !s.Standalone || !s.Quorate || s.Name != "pve1" || s.Guest(100).Config == nil {
		t.Errorf("got %+v", s)
	}
}

func TestSurveyFails(t *testing.T) {
	for _, c := range []struct {
		path  string
		reply http.HandlerFunc
		want  string
	}{
		{"/access/permissions", data(`{}`), "lacks Sys.Audit on / in Proxmox; run on a node: pveum acl modify / --roles PVEAuditor --users 'sync@pve' --tokens 'sync@pve!box'"},
		{"/access/permissions", data(`{"/":{"Sys.Audit":0},"/nodes":` + auditor + `}`), "lacks VM.Audit on /vms"},
		{"/access/permissions", raw(200, "<html>"), "check that the URL leads to Proxmox"},
		{"/cluster/resources", data(`null`), "it has no data"},
		{"/cluster/resources", data(`{}`), "wrong shape"},
		{"/cluster/resources", listing(`{"type":"qemu"}`), "no VMID"},
		{"/cluster/status", data(`[]`), "names no cluster"},
		{"/version", data(`{}`), "names no version"},
	} {
		f := newFake(t)
		f.on(c.path, c.reply)
		_, err := f.client().Survey(t.Context())
		wantText(t, err, c.want)
	}
}

func TestSurveyLooksForQuorum(t *testing.T) {
	alone, majority := newFake(t), newFake(t)
	alone.on("/cluster/status", data(`[{"type":"cluster","name":"prod","quorate":0},{"type":"node","name":"pve1","online":1}]`))
	o := alone.options()
	for url, want := range map[string]bool{majority.URL: true, deadURL(): false} {
		o.URLs = []string{alone.URL, url}
		if s := observe(t, New(o), Want{}); s.Quorate != want {
			t.Errorf("quorate is %v, want %v", s.Quorate, want)
		}
	}
}

func TestOnlyAClearAnswerProvesAVMIDFree(t *testing.T) {
	for _, c := range []struct {
		reply        http.HandlerFunc
		free, failed bool
	}{
		{data(`"100"`), true, false},
		{data(`100`), true, false},
		{raw(400, `{"message":"Parameter verification failed.","errors":{"vmid":"VM 100 already exists"}}`), false, false},
		{raw(400, `{"errors":{"vmid":"invalid format"}}`), false, true},
		{data(`"101"`), false, true},
		{data(`null`), false, true},
		{raw(200, `{}`), false, true},
	} {
		f := newFake(t)
		f.on(nextIDPath, c.reply)
		if free, err := f.client().IsFree(t.Context(), 100); free != c.free || (err != nil) != c.failed {
			t.Errorf("got %v, %v; want %v, failed %v", free, err, c.free, c.failed)
		}
	}
}

func TestNetworks(t *testing.T) {
	f := newFake(t)
	f.on("/nodes/pve1/network", raw(200, `{"changes":"+auto vmbr1\n","data":[{"iface":"vmbr1","type":"bridge","mtu":9000},{"iface":"eno1","type":"eth"}]}`))
	f.on("/nodes/pve2/network", raw(595, ""))
	f.on("/cluster/sdn/vnets", data(`[{"vnet":"b","zone":"overlay","tag":5000},{"vnet":"a","zone":"lan","tag":"20","alias":"Office"}]`))
	f.on("/cluster/sdn/zones", data(`[{"zone":"lan","type":"vlan"},{"zone":"overlay","type":"vxlan"}]`))
	f.on("/cluster/sdn/vnets/a/subnets", data(`[{"cidr":"192.0.2.0/24","gateway":"192.0.2.1"}]`))
	f.on("/cluster/sdn/vnets/b/subnets", data(`[]`), refuse(500, "broken"))
	s := observe(t, f.client(), Want{Networks: true})

	if n := s.Node("pve1"); n.Unread != "" || n.Staged != "+auto vmbr1\n" || n.Interfaces[0].Name != "eno1" || n.Interfaces[1].Options["mtu"] != "9000" {
		t.Errorf("got %+v", n)
	}
	wantText(t, s.Node("pve2").Unread, "595")
	if got, want := fmt.Sprint(s.VNets), "[{a 20 [{192.0.2.0/24 192.0.2.1}]} {b 0 []}]"; got != want || s.SDNUnread != "" {
		t.Errorf("got %s (%s), want %s", got, s.SDNUnread, want)
	}
	wantText(t, observe(t, f.client(), Want{Networks: true}).SDNUnread, "broken")

	f.on("/cluster/sdn/vnets", refuse(501, "Method 'GET /cluster/sdn/vnets' not implemented"))
	if s := observe(t, f.client(), Want{Networks: true}); s.SDNUnread != "" {
		t.Errorf("a host without SDN: %s", s.SDNUnread)
	}
}

func TestSilentlyFilteredListsAreMarked(t *testing.T) {
	f := newFake(t)
	f.on("/access/permissions", data(`{"/":{"Sys.Audit":1,"VM.Audit":1}}`))
	s := observe(t, f.client(), Want{Networks: true})
	wantText(t, s.Node("pve1").Unread, "SDN.Audit", "pveum")
	wantText(t, s.SDNUnread, "SDN.Audit")
	wantText(t, s.PoolsUnread, "Pool.Audit")
}
