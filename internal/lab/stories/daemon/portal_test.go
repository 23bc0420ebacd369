package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"pvebox/internal/lab/pvesim"
)

const (
	vmList    = "/virtualization/virtual-machines/"
	portalKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops@example.net"
)

const portalSettings = `
push: {allow: [configure, power, create, destroy, snapshot, rollback], on_drift: adopt, destroy_after: 0s}
guards: {accept_in_netbox: true}
tenants:
  team-a: {quota: {guests: 30}}
`

// portal is a daemon that "pvebox setup" has prepared, and a member of one tenant's team.
type portal struct {
	*testing.T
	pve    cluster
	member person
}

func TestAPersonOrdersRunsAndRetiresGuestsWithFormsAlone(t *testing.T) {
	needs(t, "chromium")
	p := openPortal(t)
	page, vmid := p.order()
	p.snapshotRestartAndRollBack(page, vmid)
	p.settleAConflict(page, vmid)
	p.retire(page, vmid)
	if !testing.Short() {
		p.orderMany()
	}
}

func openPortal(t *testing.T) portal {
	pve := newCluster(t, "portal")
	pve.addTemplate(t)
	team := create(t, "tenancy/tenants", `{"name": "team-a", "slug": "team-a"}`)

	s := newService(t, portalSettings, pve)
	admin := append(slices.Clone(s.env), "PVEBOX_NETBOX_ADMIN_TOKEN="+netboxToken)
	tokenFile := filepath.Join(t.TempDir(), "token")
	mustRun(t, "", admin, binary, "setup", "--url", s.url, "--team", "team-a", "--token-file", tokenFile, "--yes")
	t.Cleanup(func() { must(t, lab("reset")) })
	token, err := os.ReadFile(tokenFile)
	must(t, err)
	s.env = append(s.env, "PVEBOX_NETBOX_TOKEN="+strings.TrimSpace(string(token)))

	vlan := create(t, "ipam/vlans", `{"vid": 30, "name": "team-a", "tenant": %d}`, team)
	create(t, "ipam/prefixes", `{"prefix": "10.0.30.0/24", "vlan": %d, "tenant": %d, "custom_fields": {"pvebox_gateway": "10.0.30.1"}}`, vlan, team)
	const password = "Portal-test-password-1"
	var groups struct{ Results []struct{ ID int } }
	must(t, json.Unmarshal(netbox(t, http.MethodGet, "users/groups/?name__ic=team-a", ""), &groups))
	create(t, "users/users", `{"username": "member", "password": %q, "groups": [%d]}`, password, groups.Results[0].ID)
	s.start()
	return portal{t, pve, logIn(t, "member", password)}
}

func (p portal) named(prefix string) []pvesim.GuestState {
	return lo.Filter(p.pve.Guests(), func(g pvesim.GuestState, _ int) bool { return strings.HasPrefix(g.Config["name"], prefix) })
}

func (p portal) expectOnTheTeamsNetwork(g pvesim.GuestState) {
	p.Helper()
	if g.Status != "running" || !strings.Contains(g.Booted["net0"], "tag=30") || !strings.HasPrefix(g.Booted["ipconfig0"], "ip=10.0.30.") {
		p.Errorf("%s is %s, and booted with %v", g.Config["name"], g.Status, g.Booted)
	}
}

func (p portal) order() (page string, vmid int) {
	m := p.member
	m.visit(vmList)
	m.follow("Add")
	if off := m.eval(`[...document.querySelectorAll("form [name^=cf_pvebox]:disabled")].map(e => e.name)`); off != "[]" {
		p.Errorf("the form has fields that cannot be filled in: %s", off)
	}
	m.enter("name", "web")
	m.choose("status", "Staged")
	m.choose("tags", "pvebox-managed")
	m.choose("cluster", "portal")
	m.choose("tenant", "team-a")
	m.enter("vcpus", "2")
	m.enter("memory", "2048")
	m.choose("cf_pvebox_template", "debian-12")
	m.choose("cf_pvebox_network", "10.0.30.0/24")
	m.enter("cf_pvebox_login", "ops")
	m.enter("cf_pvebox_login_keys", portalKey)
	m.keep("order-form", "Custom Fields", 400)
	m.submit("Create")

	page = m.path()
	m.awaits(page, "Status Active", "Sync synced", "10.0.30.2")
	m.keep("ordered-guest", "web", 1484)
	if m.eval(`document.querySelectorAll(".card .mdi-close-thick.text-danger, .card .text-danger .mdi-close-thick").length`) != "0" {
		p.Error("a healthy guest's page shows a red cross")
	}
	m.awaits(page+"journal/", "It is running", "10.0.30.2")
	m.keep("journal", "web", 700)
	guest := p.named("web")[0]
	p.expectOnTheTeamsNetwork(guest)
	return page, guest.VMID
}

func (p portal) act(page, action, name string) {
	p.Helper()
	p.member.edit(page, func() {
		p.member.choose("cf_pvebox_action", action)
		p.member.enter("cf_pvebox_action_name", name)
	})
}

func (p portal) snapshotRestartAndRollBack(page string, vmid int) {
	m := p.member
	p.act(page, "snapshot", "before-update")
	eventually(p.T, "the snapshot is there", func() bool { return slices.Contains(p.pve.Guest(vmid).Snapshots, "before-update") })
	m.awaits(page, "Snapshots", "before-update", "Sync synced")

	m.edit(page, func() { m.enter("vcpus", "4") })
	m.awaits(page, "pending-reboot")
	p.act(page, "restart", "")
	m.awaits(page, "Sync synced")
	if g := p.pve.Guest(vmid); g.Restarts != 1 || g.Booted["cores"] != "4" {
		p.Errorf("after a restart: %d restarts, and it booted with %v", g.Restarts, g.Booted)
	}

	p.act(page, "rollback", "before-update")
	m.awaits(page, "Virtual CPUs 2", "Status Active", "Sync synced")
	eventually(p.T, "it runs again, as it was", func() bool {
		g := p.pve.Guest(vmid)
		return g.Status == "running" && g.Booted["cores"] == "2"
	})
}

func (p portal) settleAConflict(page string, vmid int) {
	m := p.member
	m.edit(page, func() {
		m.enter("memory", "4096")
		must(p.T, p.pve.Set(vmid, pvesim.Options{"memory": "3072"}))
	})
	m.awaits(page, "conflict", "use-netbox")
	p.act(page, "use-netbox", "")
	eventually(p.T, "Proxmox has the row's memory", func() bool { return p.pve.Guest(vmid).Config["memory"] == "4096" })
	m.awaits(page, "pending-reboot")
}

func (p portal) retire(page string, vmid int) {
	m := p.member
	m.edit(page, func() { m.choose("status", "Decommissioning") })
	eventually(p.T, "it is shut down", func() bool { return p.pve.Guest(vmid).Status == "stopped" })
	m.awaits(page, "pvebox-destroy")
	m.edit(page, func() { m.choose("tags", "pvebox-destroy") })
	m.awaits(page, "destroyed by pvebox")
	if p.pve.Guest(vmid).Exists {
		p.Error("the guest is still there")
	}
}

func (p portal) orderMany() {
	csv := "name,status,tags,cluster,tenant,cf_pvebox_template.name,cf_pvebox_network.prefix\n"
	for i := range 25 {
		csv += fmt.Sprintf("batch-%02d,staged,pvebox-managed,portal,team-a,debian-12,10.0.30.0/24\n", i)
	}
	p.member.visit(vmList)
	p.member.follow("Import")
	p.member.enter("data", csv)
	p.member.submit("Submit")

	operator := logIn(p.T, "lab", labPassword(p.T))
	operator.visit("/virtualization/clusters/")
	operator.follow("portal")
	page := operator.path()
	held := operator.awaits(page, "blocked", "25 guests")
	operator.keep("held-plan", "Custom Fields", 720)
	if early := p.named("batch-"); len(early) > 0 {
		p.Fatalf("%d guests were built while the plan was held", len(early))
	}
	operator.edit(page, func() {
		operator.enter("cf_pvebox_accept", regexp.MustCompile(`enter (\w+) under`).FindStringSubmatch(held)[1])
	})

	for i := range 25 {
		eventually(p.T, "another guest runs", func() bool {
			return lo.CountBy(p.named("batch-"), func(g pvesim.GuestState) bool { return g.Status == "running" }) > i
		})
	}
	p.member.awaits(vmList+"?q=batch-&status=active&cf_pvebox_sync=synced", "Results 25")
	built := p.named("batch-")
	if addresses := lo.UniqBy(built, func(g pvesim.GuestState) string { return g.Booted["ipconfig0"] }); len(built) != 25 || len(addresses) != 25 {
		p.Errorf("%d guests were built, with %d addresses", len(built), len(addresses))
	}
	for _, g := range built {
		p.expectOnTheTeamsNetwork(g)
	}
	operator.awaits(page+"journal/?kind=warning", "held")
	var warnings struct{ Count int }
	must(p.T, json.Unmarshal(netbox(p.T, http.MethodGet, "extras/journal-entries/?kind=warning&q=held", ""), &warnings))
	if warnings.Count != 1 {
		p.Errorf("the hold was told %d times", warnings.Count)
	}
}
