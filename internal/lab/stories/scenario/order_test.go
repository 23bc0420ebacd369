package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// shop has a VM template on VLAN 10, a container template, a VM and a vnet.
func shop(t *testing.T) *scene.Scene {
	t.Helper()
	golden := template("shared")
	golden.Config["net0"] = taggedNIC(800, 10)
	bare := stopped(vm(902, "bare", options{"template": "1", "net0": "", "scsi0": "shared:base-902-disk-0,size=4G"}))
	s := fieldStory(t, scene.Options{Proxmox: pvesim.Spec{
		Nodes:  []pvesim.Node{{Name: "pve1", DNS: options{"search": "example.net"}}},
		Guests: []pvesim.Guest{golden, bare, stopped(container(901, "ct-base", options{"template": "1", "rootfs": "local-lvm:base-901-disk-0,size=8G"})), onVLAN(100, "old", 10)},
		Zones:  []pvesim.Zone{{ID: "z", Type: "vlan", VNets: []pvesim.VNet{{ID: "dmz", Tag: 50, Subnets: []pvesim.Subnet{{CIDR: "10.0.50.0/24", Gateway: "10.0.50.1"}}}}}},
	}})
	s.Sync()
	return s
}

// prefixOn enters 10.0.VID.0/24 on a VLAN of its own, with a gateway.
func prefixOn(s *scene.Scene, vid int, vrf string) scene.Row {
	s.T.Helper()
	vlan := s.NetBox.Post(scene.VLANs, `{"vid": %d, "name": "%s %[1]d"}`, vid, vrf)
	return addPrefix(s, fmt.Sprintf("10.0.%d.0/24", vid), vrf, `, "vlan": %s, "custom_fields": {"pvebox_gateway": "10.0.%d.1"}`, vlan, vid)
}

// order fills in the form, with some custom fields. It has no context.
func order(s *scene.Scene, name, fields string, values ...any) scene.Row {
	s.T.Helper()
	return s.NetBox.Post(scene.VMs, `{"name": %q, "cluster": %s, "status": "staged", "tags": [{"slug": %q}], "custom_fields": {%s}}`,
		name, s.NetBox.One(scene.Clusters, "name=lab"), model.TagManaged, fmt.Sprintf(fields, values...))
}

func TestAGuestIsOrderedWithOneForm(t *testing.T) {
	s := shop(t)
	prefixOn(s, 30, "blue")
	network, golden, team := prefixOn(s, 30, "red"), s.VM("debian-12"), s.NetBox.Named(tenants, "team-a")
	s.NetBox.Post("extras/config-contexts", `{"name": "site", "data": {"proxmox": {"source": {"iso": "other.iso"}, "cloud_init": {"user": "site"},
		"networks": {"net0": {"prefix": "192.0.2.0/24", "gateway": "192.0.2.1"}}}}}`)
	row := order(s, "web", `"pvebox_template": %s, "pvebox_network": %s, "pvebox_login": "ops", "pvebox_login_keys": %q`, golden, network, opsKey+"\r\n")
	s.NetBox.Patch(row, `{"vcpus": 4, "memory": 4096, "disk": 20480, "tenant": %s}`, team)
	expectText(s, "the plan", fmt.Sprint(s.Plan().Changes), "net0.vlan")
	s.Sync()

	vmid := built(s, "web", "active")
	expectOptions(s, vmid, "cores", "4", "memory", "4096", "scsi0", "~size=20G", "net0", "~bridge=vmbr1,tag=30", "ipconfig0", "ip=10.0.30.2/24,gw=10.0.30.1", "ciuser", "ops")
	expect(s, "its starts", s.PVE.Guest(vmid).Starts, 1)
	row.Again().Expect("primary_ip4.address", "10.0.30.2/24", "pvebox_sshkeys", opsKey, "pvebox_message", "")
	s.Address("10.0.30.2").Expect("tenant.name", "team-a", "dns_name", "web.example.net", "vrf.name", "red")
	expectVLAN(s, "web", "net0", "red 30")
	expectText(s, "the journal", strings.Join(s.Journal("web"), "\n"), "`net0.ip`: ", "→ `10.0.30.2/24`")
	s.NetBox.One(scene.Journal, "kind=success").Expect("comments", "~It is running.\n\nAddress: `10.0.30.2`")
	expectText(s, "explain", s.Run("explain", "web").Stdout, "(pvebox_template)", "(pvebox_network)", "(pvebox_login)", "(pvebox_login_keys)")

	// What it was ordered from may go, and the site's context does not take its place.
	s.NetBox.Tag(golden, model.TagIgnore)
	s.Must(s.PVE.Destroy(900))
	s.NetBox.Delete(golden)
	s.NetBox.Delete(network)
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_sync", "synced", "pvebox_message", "")

	s.NetBox.Patch(row, `{"custom_fields": {"pvebox_template": %s, "pvebox_network": %s}}`, s.VM("bare"), prefixOn(s, 40, "red"))
	s.Sync()
	expectPushes(s)
	row.Again().Expect("pvebox_message", "~Template: no effect", "pvebox_message", "~Network: no effect, as net0 has the address 10.0.30.2/24")

	// The way to move it that the message gives.
	s.NetBox.Patch(s.Interface("web", "net0"), `{"untagged_vlan": %s}`, s.NetBox.One(scene.VLANs, "vid=40"))
	s.NetBox.Delete(s.Address("10.0.30.2"))
	s.NetBox.Patch(row, `{"custom_fields": {"pvebox_template": null, "pvebox_login": null}}`)
	s.Sync()
	expectOptions(s, vmid, "net0", "~tag=40", "ipconfig0", "ip=10.0.40.2/24,gw=10.0.40.1", "ciuser", "site")
	expectText(s, "the journal", strings.Join(s.Journal("web"), "\n"), "`net0.ip`: `10.0.30.2/24` → `10.0.40.2/24`")
	expectText(s, "explain", s.Run("explain", "web").Stdout, "(config context)")
	s.NetBox.ExpectCount(scene.Journal, "kind=success", 1)
}

func TestANewGuestIsPutOnItsPrefixsNetwork(t *testing.T) {
	s := shop(t)
	network, dmz := prefixOn(s, 30, "red"), s.NetBox.One(scene.Prefixes, "prefix=10.0.50.0/24")
	plain := s.NetBox.Post(scene.Prefixes, `{"prefix": "192.0.2.0/24"}`)
	const form = `"pvebox_template": %s, "pvebox_network": %s`
	order(s, "on-vnet", form, s.VM("debian-12"), dmz)
	order(s, "no-vlan", form, s.VM("debian-12"), plain)
	order(s, "no-nic", form, s.VM("bare"), network)
	order(s, "ct", form+`, "pvebox_login": "ops"`, s.VM("ct-base"), network)
	s.Stage("by-context", `{"source": {"clone": "debian-12"}, "networks": {"net0": {"prefix": "10.0.30.0/24"}}}`)
	s.Sync()

	onVNet := built(s, "on-vnet", "active")
	expectOptions(s, onVNet, "net0", "~bridge=dmz", "ipconfig0", "ip=10.0.50.2/24,gw=10.0.50.1")
	expect(s, "a tag on the vnet", strings.Contains(s.PVE.Guest(onVNet).Config["net0"], "tag="), false)
	expectOptions(s, built(s, "no-vlan", "active"), "net0", "~tag=10", "ipconfig0", "ip=192.0.2.1/24")
	for _, name := range []string{"no-nic", "ct", "by-context"} {
		expectOptions(s, built(s, name, "active"), "net0", "~tag=30")
		s.VM(name).Expect("primary_ip4.address", "~10.0.30.")
		expectVLAN(s, name, "net0", "red 30")
	}
	s.VM("ct").Expect("pvebox_message", "~Login: no effect")
}

func TestAWrongOrderBlocksOnlyItsRow(t *testing.T) {
	s := shop(t)
	nb, golden := s.NetBox, s.VM("debian-12")
	abroad := nb.Post(scene.VMs, `{"name": "abroad", "cluster": %s}`, nb.Post(scene.Clusters, `{"name": "other", "type": %s}`, nb.Named("virtualization/cluster-types", "Other")))
	far := nb.Post(scene.Prefixes, `{"prefix": "10.0.70.0/24", "vlan": %s}`, nb.Post(scene.VLANs, `{"vid": 70, "name": "far", "site": %s}`, nb.Named(sites, "far")))
	with := func(more string, values ...any) string {
		return fmt.Sprintf(`"pvebox_template": %s, `, golden) + fmt.Sprintf(more, values...)
	}
	cases := [][2]string{
		{``, "choose a Template"},
		{`"pvebox_template": ` + s.VM("old").String(), `Template: "old" is not a template`},
		{`"pvebox_template": ` + abroad.String(), `Template: "abroad" is not in this row's cluster`},
		{with(`"pvebox_login": "ops: {a}"`), "Login: enter a user name"},
		{with(`"pvebox_login_keys": "hunter2"`), "Login keys: key 1 is not an OpenSSH public key"},
		{with(`"pvebox_network": %s`, far), "Network: 10.0.70.0/24 is on VLAN 70 of another site"},
		{with(`"pvebox_network": %s`, nb.Post(scene.Prefixes, `{"prefix": "10.0.0.0/8", "status": "container"}`)), "Network: 10.0.0.0/8 is a container"},
	}
	for i, c := range cases {
		order(s, fmt.Sprint("wrong", i), "%s", c[0])
	}
	nb.Tag(order(s, "untagged", `"pvebox_template": %s`, golden), "-"+model.TagManaged)
	order(s, "right", `"pvebox_template": %s`, golden)
	s.Sync()
	for i, c := range cases {
		s.VM(fmt.Sprint("wrong", i)).Expect("pvebox_sync", "blocked", "pvebox_message", "~"+c[1])
	}
	s.VM("untagged").Expect("pvebox_message", "~add the tag pvebox-managed")
	built(s, "right", "active")
	expect(s, "the guests", len(s.PVE.Guests()), 5)
	nb.One(scene.Journal, "kind=success").Expect("comments", "~no address yet")

	// A guest that exists is not moved, and gets no address that it could not use.
	s.Manage("old")
	nb.Patch(s.VM("old"), `{"custom_fields": {"pvebox_network": %s}}`, prefixOn(s, 30, "red"))
	s.Sync()
	expectPushes(s)
	s.VM("old").Expect("pvebox_sync", "blocked", "pvebox_message", "~Network: 10.0.30.0/24 is on VLAN 30, and net0 is not")
}

func TestAnUpgradeMovesNoGuestToItsPrefixsVLAN(t *testing.T) {
	golden := template("shared")
	golden.Config["net0"] = taggedNIC(800, 10)
	s := story(t, "", golden)
	s.AsReleased(func() {
		s.Sync()
		s.NetBox.Post(scene.Prefixes, `{"prefix": "10.0.30.0/24", "vlan": %s}`, s.NetBox.Post(scene.VLANs, `{"vid": 30, "name": "web"}`))
		s.Stage("web", `{"source": {"clone": "debian-12"}, "networks": {"net0": {"prefix": "10.0.30.0/24"}}}`)
		s.Sync()
	})
	s.Sync()
	expectPushes(s)
	expectOptions(s, built(s, "web", "active"), "net0", "~tag=10")
	s.VM("web").Expect("pvebox_message", "~10.0.30.0/24 is on VLAN 30, and net0 is not")
	s.Address("10.0.30.1").Expect("dns_name", "")
	expect(s, "a late word of the build", slices.ContainsFunc(s.Journal("web"), func(text string) bool { return strings.Contains(text, "has built") }), false)
}
