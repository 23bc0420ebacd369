package pvesim_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"mime/multipart"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/fixtures"
	"pvebox/internal/lab/pvesim"
)

func names(rows map[string]options) []string { return slices.Sorted(maps.Keys(rows)) }

func TestListsAreFilteredSilently(t *testing.T) {
	c := start(t, twoGuests())
	must(t, c.sim.SetPool(101, "secret"))
	auditor, guests := pvesim.Grant{Role: "PVEAuditor"}, options{"type": "vm"}
	for i, g := range []struct {
		grants []pvesim.Grant
		want   []string
	}{
		{nil, nil},
		{[]pvesim.Grant{auditor}, []string{"100", "101"}},
		{[]pvesim.Grant{{Role: "PVEAuditor", NoPropagate: true}}, nil},
		{[]pvesim.Grant{auditor, {Path: "/pool/secret", Role: "NoAccess"}}, []string{"100"}},
		{[]pvesim.Grant{auditor, {Path: "/vms/100", Privileges: []string{"VM.PowerMgmt"}}}, []string{"101"}},
		{[]pvesim.Grant{{Path: "/pool/secret", Role: "PVEVMUser"}}, []string{"101"}},
	} {
		limited := c.granted(fmt.Sprintf("u%d@pve!t1", i), g.grants...)
		equal(t, fmt.Sprint("guests seen with ", g.grants), names(limited.index("vmid", "/cluster/resources", guests)), g.want)
		limited.fails(400, "VM 101 already exists", "GET", "/cluster/nextid", options{"vmid": "101"})
	}

	hidden := c.granted("hidden@pve!t1", pvesim.Grant{Privileges: []string{"VM.Audit"}}, pvesim.Grant{Path: "/vms/100", Role: "NoAccess"})
	held := get[map[string]map[string]int](hidden, "/access/permissions", nil)
	equal(t, "on /vms", held["/vms"], map[string]int{"VM.Audit": 1})
	equal(t, "/vms/100 is listed", held["/vms/100"] != nil, false)
	equal(t, "pool key", hidden.index("vmid", "/cluster/resources", guests)["101"]["pool"], "")
	equal(t, "interfaces", names(hidden.index("iface", "/nodes/pve1/network", nil)), []string{"eno1", "eno2", "eno3", "eno4"})
}

func TestNICNeedsBothBridges(t *testing.T) {
	c := start(t, twoGuests()).granted("net@pve!t1", pvesim.Grant{Privileges: []string{"VM.Config.Network"}},
		pvesim.Grant{Path: "/sdn/zones/localnetwork/vmbr1", Role: "PVESDNUser"})
	c.ok("PUT", vm+"/config", options{"net1": "virtio,bridge=vmbr1,tag=5"})
	c.fails(403, "/sdn/zones/localnetwork/vmbr0/10, SDN.Use", "PUT", vm+"/config", options{"net0": "virtio,bridge=vmbr1"})
	c.fails(403, "VM.Config.CPU", "PUT", vm+"/config", options{"cores": "2"})
}

func TestUsersTokensAndACLs(t *testing.T) {
	c := start(t, twoGuests())
	const user = "/access/users/ops@pve"
	c.fails(500, "no such group", "POST", "/access/users", options{"userid": "ops@pve", "groups": "team"})
	c.ok("POST", "/access/groups", options{"groupid": "team"})
	c.ok("POST", "/access/users", options{"userid": "ops@pve", "groups": "team"})
	equal(t, "groups in the list", c.index("userid", "/access/users", options{"full": "1"})["ops@pve"]["groups"], "team")
	equal(t, "groups alone", get[fixtures.Config](c, user, nil)["groups"].Text, `["team"]`)

	token := c.with("ops@pve!ci=" + decode[fixtures.Config](c, c.ok("POST", user+"/token/ci", nil))["value"].Text)
	c.fails(400, "already exists", "POST", user+"/token/ci", nil)
	c.fails(500, "role 'Nope' does not exist", "PUT", "/access/acl", options{"path": "/", "roles": "Nope", "users": "ops@pve"})
	c.ok("PUT", "/access/acl", options{"path": "/vms", "roles": "PVEAuditor", "tokens": "ops@pve!ci"})
	token.fails(403, "VM.Audit", "GET", vm+"/config", nil)
	c.ok("PUT", "/access/acl", options{"path": "/", "roles": "PVEAuditor", "groups": "team"})
	token.ok("GET", vm+"/config", nil)

	c.ok("DELETE", user, nil)
	token.fails(401, "", "GET", "/version", nil)
	equal(t, "subjects left", names(c.index("ugid", "/access/acl", nil)), []string{"pvebox@pve", pvesim.TokenID, "team"})
	c.fails(400, "invalid privilege 'VM.Monitor'", "POST", "/access/roles", options{"roleid": "Watcher", "privs": "VM.Monitor"})
}

func TestPools(t *testing.T) {
	c := start(t, twoGuests())
	c.fails(500, "parent 'web'", "POST", "/pools", options{"poolid": "web/eu"})
	c.fails(500, "start with a letter", "POST", "/pools", options{"poolid": "1st"})
	c.ok("POST", "/pools", options{"poolid": "web"})
	c.ok("POST", "/pools", options{"poolid": "web/eu"})
	c.ok("PUT", "/pools", options{"poolid": "web", "vms": "100"})
	c.fails(500, "already a pool member", "PUT", "/pools", options{"poolid": "web", "vms": "100"})
	c.fails(500, "allow-move", "PUT", "/pools", options{"poolid": "web/eu", "vms": "100"})
	c.ok("PUT", "/pools", options{"poolid": "web/eu", "vms": "100", "allow-move": "1"})
	c.fails(501, "not implemented", "GET", "/pools/web/eu", nil)
	c.fails(500, "contains pool", "DELETE", "/pools", options{"poolid": "web"})
	c.fails(500, "contains VM 100", "DELETE", "/pools", options{"poolid": "web/eu"})
}

func TestNetworkStaging(t *testing.T) {
	const network = "/nodes/pve1/network"
	c := start(t, pvesim.Spec{})
	c.ok("POST", network, options{"iface": "bond0", "type": "bond", "slaves": "eno4 eno3", "bond_mode": "active-backup", "bond_xmit_hash_policy": "layer2"})
	c.ok("POST", network, options{
		"iface": "vmbr2", "type": "bridge", "bridge_ports": "bond0", "bridge_vlan_aware": "0", "comments": "lab",
		"cidr": "192.0.2.2/24", "cidr6": "2001:db8::2/64", "gateway": "192.0.2.1",
	})
	rows := c.index("iface", network, nil)
	equal(t, "staged", []string{rows["bond0"]["slaves"], rows["bond0"]["bond_xmit_hash_policy"], rows["vmbr2"]["bridge_vlan_aware"], rows["vmbr2"]["comments"]},
		[]string{"eno3 eno4", "", "1", "lab\n"})
	if changes := c.ok("GET", network, nil).Changes; !strings.Contains(changes, "+iface vmbr2 inet static\n") || c.sim.Node("pve1").Network["vmbr2"] != nil {
		t.Errorf("vmbr2 is not merely staged:\n%s", changes)
	}
	c.fails(400, "already used", "POST", network, options{"iface": "vmbr3", "type": "bridge", "bridge_ports": "eno1"})
	c.fails(400, "gateway already exists", "POST", network, options{"iface": "vmbr3", "type": "bridge", "cidr": "198.51.100.2/24", "gateway": "198.51.100.1"})
	c.fails(500, "unable to find bridge port 'none'", "POST", network, options{"iface": "vmbr3", "type": "bridge", "bridge_ports": "none"})
	c.fails(500, "is lower than", "PUT", network+"/vmbr1", options{"type": "bridge", "mtu": "9000"})
	c.fails(400, "conflicts", "PUT", network+"/vmbr2", options{"type": "bridge", "cidr": "192.0.2.2/24", "address": "192.0.2.2", "netmask": "24"})

	c.ok("PUT", network+"/vmbr2", options{"type": "bridge", "cidr": "192.0.2.2/24"})
	c.ok("PUT", network, nil)
	applied := c.sim.Node("pve1").Network["vmbr2"]
	equal(t, "applied", []string{applied["gateway"], applied["cidr6"], c.ok("GET", network, nil).Changes}, []string{"192.0.2.1", "", ""})

	c.ok("PUT", network+"/vmbr0", options{"type": "bridge", "comments": "oops"})
	equal(t, "without an address", c.index("iface", network, nil)["vmbr0"]["method"], "manual")
	c.ok("DELETE", network, nil)
	equal(t, "discarded", c.index("iface", network, nil)["vmbr0"]["cidr"], "10.255.0.1/24")
}

func TestAnyNetworkEditLosesFurtherAddresses(t *testing.T) {
	c := start(t, pvesim.Spec{Nodes: []pvesim.Node{{Interfaces: []pvesim.Interface{
		{Name: "vmbr0", Type: "bridge", Options: options{"cidr": "192.0.2.2/24", "further_addresses": "198.51.100.2/24"}},
	}}}})
	c.ok("POST", "/nodes/pve1/network", options{"iface": "vmbr1", "type": "bridge"})
	if r := c.ok("GET", "/nodes/pve1/network", nil); !strings.Contains(r.Changes, "-\taddress 198.51.100.2/24") || strings.Contains(string(r.Data), "198.51") {
		t.Errorf("the address must show in the diff alone: %s", r.Body)
	}
}

func TestDNSAndSDN(t *testing.T) {
	c := start(t, pvesim.Spec{Zones: []pvesim.Zone{{ID: "lan", Type: "vlan", Bridge: "vmbr0", VNets: []pvesim.VNet{
		{ID: "dmz", Tag: 30, Subnets: []pvesim.Subnet{{CIDR: "10.0.0.0/24"}}},
	}}}})
	c.ok("PUT", "/nodes/pve1/dns", options{"search": "a.example b.example", "dns2": "192.0.2.54"})
	equal(t, "DNS", c.sim.Node("pve1").DNS, options{"search": "a.example", "dns1": "192.0.2.54"})

	equal(t, "subnet", c.index("subnet", "/cluster/sdn/vnets/dmz/subnets", nil)["lan-10.0.0.0-24"]["cidr"], "10.0.0.0/24")
	c.ok("PUT", "/cluster/sdn/vnets/dmz", options{"tag": "31"})
	tag := func(running string) string {
		return c.index("vnet", "/cluster/sdn/vnets", options{"running": running})["dmz"]["tag"]
	}
	equal(t, "edited and running", []string{tag("0"), tag("1")}, []string{"31", "30"})
	c.ok("PUT", "/cluster/sdn", nil)
	equal(t, "applied", tag("1"), "31")
}

func TestSDNTraps(t *testing.T) {
	const vnets = "/cluster/sdn/vnets"
	c := start(t, pvesim.Spec{Zones: []pvesim.Zone{{ID: "lan", Type: "vlan", Bridge: "vmbr0", VNets: []pvesim.VNet{
		{ID: "dmz", Tag: 30, Subnets: []pvesim.Subnet{{CIDR: "10.0.0.0/24"}}},
	}}}})
	c.fails(400, "tag 30 already exist", "POST", vnets, options{"vnet": "two", "zone": "lan", "tag": "30"})
	c.fails(400, "is not in subnet", "PUT", vnets+"/dmz/subnets/lan-10.0.0.0-24", options{"gateway": "10.0.1.1"})
	c.fails(400, "subnets exists", "DELETE", vnets+"/dmz", nil)
	c.ok("DELETE", vnets+"/dmz/subnets/lan-10.0.0.0-24", nil)
	c.ok("DELETE", vnets+"/dmz", nil)
	equal(t, "state", c.index("vnet", vnets, options{"pending": "1"})["dmz"]["state"], "deleted")
	c.fails(500, "does not exist", "GET", vnets+"/dmz/subnets", options{"running": "1"})

	c.fails(500, "pending changes", "POST", "/cluster/sdn/lock", nil)
	token := decode[string](c, c.ok("POST", "/cluster/sdn/lock", options{"allow-pending": "1"}))
	c.fails(500, "invalid lock token", "PUT", "/cluster/sdn", nil)
	c.ok("POST", "/nodes/pve2/network", options{"iface": "vmbr5", "type": "bridge"})
	c.ok("PUT", "/cluster/sdn", options{"lock-token": token})
	equal(t, "locked without release-lock", c.sim.SDN().Locked, true)
	equal(t, "what the node had staged is applied", c.sim.Node("pve2").Network["vmbr5"] != nil, true)
}

func TestStorageConfig(t *testing.T) {
	c := start(t, twoGuests())
	c.fails(500, "required option 'share'", "POST", "/storage", options{"storage": "smb", "type": "cifs", "server": "nas"})
	c.ok("POST", "/storage", options{"storage": "smb", "type": "cifs", "server": "nas", "share": "pve", "password": "example"})
	equal(t, "password served and kept", []string{c.index("storage", "/storage", nil)["smb"]["password"], c.sim.Storage("smb").Options["password"]}, []string{"", "example"})
	c.ok("PUT", "/storage/local-lvm", options{"content": "iso,images"})
	equal(t, "content", c.sim.Storage("local-lvm").Options["content"], "images")
	c.fails(500, "unexpected property", "PUT", "/storage/local-lvm", options{"sparse": "1"})
	c.fails(500, "fixed parameter 'server'", "PUT", "/storage/smb", options{"server": "nas"})
	c.ok("DELETE", "/storage/local-lvm", nil)
	c.ok("DELETE", "/storage/local", nil)
	equal(t, "left", names(c.index("storage", "/storage", nil)), []string{"local", "shared", "smb"})
}

func TestUploadAndDownload(t *testing.T) {
	const local = "/nodes/pve1/storage/local"
	c := start(t, pvesim.Spec{})
	upload := func(data string, fields ...string) response {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for pair := range slices.Chunk(fields, 2) {
			must(t, form.WriteField(pair[0], pair[1]))
		}
		file, err := form.CreateFormFile("filename", "my seed.iso")
		must(t, err)
		_, err = file.Write([]byte(data))
		must(t, err)
		must(t, form.Close())
		return c.send("POST", local+"/upload", form.FormDataContentType(), &body)
	}
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte("two")))
	equal(t, "first", c.failure(upload("one", "content", "iso")), "")
	equal(t, "second", c.failure(upload("two", "content", "iso", "checksum-algorithm", "sha256", "checksum", sum)), "")
	equal(t, "wrong order", upload("two", "content", "iso", "checksum", sum, "checksum-algorithm", "sha256").Status, 501)
	equal(t, "snippet", upload("two", "content", "snippets").Status, 400)
	stored := c.sim.Volumes()[0]
	equal(t, "stored", []string{stored.VolID, string(stored.Data)}, []string{"local:iso/my_seed.iso", "two"})
	c.ok("DELETE", local+"/content/local:iso/my_seed.iso", nil)

	const url = "https://images.example.net/disk"
	c.sim.SetDownload(url, pvesim.Download{Data: []byte("two")})
	download := func(more options) options {
		params := options{"url": url, "content": "import", "filename": "disk.qcow2"}
		maps.Copy(params, more)
		return params
	}
	c.fails(400, "extension", "POST", local+"/download-url", download(options{"filename": "disk.img"}))
	c.fails(200, "decompression", "POST", local+"/download-url", download(options{"compression": "gz"}))
	c.fails(200, "checksum mismatch", "POST", local+"/download-url", download(options{"checksum-algorithm": "sha256", "checksum": "00"}))
	c.ok("POST", local+"/download-url", download(nil))
	c.fails(200, "existing file", "POST", local+"/download-url", download(nil))
	c.ok("POST", local+"/download-url", download(options{"checksum-algorithm": "sha256", "checksum": sum}))
	equal(t, "on pve1", names(c.index("volid", local+"/content", nil)), []string{"local:import/disk.qcow2"})
	equal(t, "on pve2", names(c.index("volid", "/nodes/pve2/storage/local/content", nil)), nil)
}
