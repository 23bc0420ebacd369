package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pvebox/internal/lab/pvesim"
	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// This file has what the stories of nodes and cluster resources share, and the one that uses them all.

const (
	hostSecrets = "secrets: {nas: {value: MARKER-one}, other: {value: MARKER-two}}\nsecrets_dir: tokens\n"
	allowHosts  = hostSecrets + "push: {allow: [configure, power, create, node-network, node, storage, access]}"
)

// hosts is a story in which the cluster and pve1 are tagged.
type hosts struct{ *scene.Scene }

func startHosts(t *testing.T, o scene.Options) hosts {
	t.Helper()
	t.Parallel()
	if o.Config == "" {
		o.Config = allowHosts
	}
	h := hosts{scene.Start(t, o)}
	h.Sync()
	h.NetBox.Tag(h.cluster(), model.TagManaged)
	h.NetBox.Tag(h.device("pve1"), model.TagManaged)
	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	return h
}

func hostsWith(t *testing.T, guests ...pvesim.Guest) hosts {
	t.Helper()
	return startHosts(t, hosting(guests...))
}

func (h hosts) cluster() scene.Row { return h.NetBox.One(scene.Clusters, "") }

func (h hosts) device(name string) scene.Row { return h.NetBox.One(scene.Devices, "name="+name) }

func (h hosts) port(node, name string) scene.Row {
	return h.NetBox.One(scene.DevicePorts, "device="+node+"&name="+name)
}

func (h hosts) addPort(node, name, kind string, more ...string) scene.Row {
	return h.NetBox.Post(scene.DevicePorts, `{"device": %s, "name": %q, "type": %q%s}`, h.device(node), name, kind, strings.Join(append([]string{""}, more...), ", "))
}

func (h hosts) declare(resources string) {
	h.NetBox.Patch(h.cluster(), `{"custom_fields": {"pvebox_resources": %s}}`, resources)
}

func (h hosts) context(context string) { h.Intend(h.device("pve1"), context) }

// do acts as a person in Proxmox.
func (h hosts) do(method, path string, params options) {
	h.T.Helper()
	_, err := h.PVE.Do(method, path, params)
	h.Must(err)
}

// rewire edits an interface of pve1 as a person, and applies that.
func (h hosts) rewire(method, name string, params options) {
	h.T.Helper()
	h.do(method, "/nodes/pve1/network/"+name, params)
	h.do("PUT", "/nodes/pve1/network", nil)
}

// listed gives a value of the entry of a list in Proxmox that has another, or "gone".
func (h hosts) listed(path, key, id, value string) string {
	h.T.Helper()
	raw, err := h.PVE.Do("GET", path, nil)
	h.Must(err)
	var entries []map[string]json.RawMessage
	h.Must(json.Unmarshal(raw, &entries))
	for _, e := range entries {
		if strings.Trim(string(e[key]), `"`) == id {
			return strings.Trim(string(e[value]), `"`)
		}
	}
	return "gone"
}

func (h hosts) wired(name, key string) string {
	if iface := h.PVE.Node("pve1").Network[name]; iface != nil {
		return iface[key]
	}
	return "gone"
}

func (h hosts) volumes(id string) []pvesim.Volume {
	return slices.DeleteFunc(h.PVE.Volumes(), func(v pvesim.Volume) bool { return v.VolID != id })
}

func (h hosts) expectRow(row scene.Row, status string, parts ...string) {
	h.T.Helper()
	row = row.Again().Expect("pvebox_sync", status)
	expectText(h.Scene, "the message", row.Get("pvebox_message"), parts...)
}

// enterEverything enters, in NetBox alone, one of each kind, and a VM and a container that use them.
func (h hosts) enterEverything() {
	bridge := h.addPort("pve1", "vmbr2", "bridge", `"mtu": 9000`)
	bond := h.addPort("pve1", "bond0", "lag", `"mtu": 9000`, `"bridge": `+bridge.String())
	for _, name := range []string{"eno3", "eno4"} {
		h.NetBox.Patch(h.port("pve1", name), `{"lag": %s}`, bond)
	}
	h.Assign(bridge, "198.51.100.1/24")
	h.context(`{
		"dns": {"search": "lab.example.net", "nameservers": ["192.0.2.54", "2001:DB8::53"]},
		"node": {"bonds": {"bond0": {"bond_mode": "802.3ad", "bond_xmit_hash_policy": "layer2+3"}}},
		"bridges": [{"iface": "vmbr2", "bridge_vlan_aware": true, "comments": "Guests"}],
		"images": [
			{"storage": "nas", "filename": "debian.qcow2", "url": "https://example.net/debian.qcow2"},
			{"storage": "nas", "filename": "alpine.tar.xz", "content": "vztmpl", "url": "https://example.net/alpine.tar.xz"}],
		"config_drives": [{"storage": "nas", "filename": "fw.iso",
			"content": {"/openstack/latest/user_data": "#cloud-config\nhostname: fw\n", "/openstack/latest/meta_data.json": "{}"}}]}`)
	h.declare(`{
		"pools": [{"poolid": "shop/web", "comment": "Front ends"}, {"poolid": "shop"}],
		"storage": [{"storage": "nas", "type": "cifs", "server": "nas.example.net", "share": "pve", "username": "pve", "password": "secret:nas",
			"content": "images,rootdir,iso,vztmpl,import"}],
		"users": [{"userid": "ops@pve", "email": "ops@example.net"}],
		"tokens": [{"userid": "ops@pve", "tokenid": "ci"}],
		"acls": [{"path": "/pool/shop/", "userid": "ops@pve", "role": "PVEVMUser"}, {"path": "/pool/shop", "userid": "ops@pve!ci", "role": "PVEVMUser"}]}`)
	more := []string{`"device": ` + h.device("pve1").String(), `"custom_fields": {"pvebox_pool": "shop/web"}`}
	h.Stage("fw", `{"source": {"image": "debian.qcow2"}, "storage": "nas", "bridge": "vmbr2", "disks": {"ide3": {"iso": "nas:iso/fw.iso"}}}`, more...)
	h.Stage("cache", `{"source": {"template": "alpine.tar.xz"}, "storage": "nas", "bridge": "vmbr2"}`, more...)
}

func (h hosts) expectEverything() {
	h.T.Helper()
	s, node := h.Scene, h.PVE.Node("pve1")
	for name, want := range map[string]options{
		"bond0": {"type": "bond", "autostart": "1", "slaves": "eno3 eno4", "mtu": "9000", "bond_mode": "802.3ad", "bond_xmit_hash_policy": "layer2+3"},
		"vmbr2": {"type": "bridge", "autostart": "1", "bridge_ports": "bond0", "mtu": "9000", "cidr": "198.51.100.1/24",
			"bridge_vlan_aware": "1", "bridge_vids": "2-4094", "comments": "Guests"},
	} {
		expect(s, name, fmt.Sprint(node.Network[name]), fmt.Sprint(want))
	}
	expect(s, "reloads", node.Reloads, 1)
	expect(s, "something staged", node.Staged != nil, false)
	expect(s, "the resolver", maps.Equal(node.DNS, options{"search": "lab.example.net", "dns1": "192.0.2.54", "dns2": "2001:db8::53"}), true)
	expect(s, "the pool's comment", h.listed("/pools", "poolid", "shop/web", "comment"), "Front ends")
	expect(s, "the token's grant", h.listed("/access/acl", "ugid", "ops@pve!ci", "path"), "/pool/shop")
	expect(s, "the user's grant", h.listed("/access/acl", "ugid", "ops@pve", "roleid"), "PVEVMUser")
	expect(s, "the guests", len(h.PVE.Guests()), 2)
	for _, g := range h.PVE.Guests() {
		expect(s, "the pool", g.Pool, "shop/web")
		expect(s, "the status", g.Status, "running")
		expectText(s, "the guest", fmt.Sprint(g.Config), "bridge=vmbr2", "nas:")
		if g.Kind == pvesim.QEMU {
			expectText(s, "the CD-ROM drive", g.Config["ide3"], "nas:iso/fw.iso")
		}
	}
}

func TestABareClusterIsBuiltFromNetBoxAlone(t *testing.T) {
	scene.Core(t)
	h := startHosts(t, scene.Options{Config: hostSecrets})
	h.enterEverything()

	h.Sync()
	h.ExpectNoWrites(model.Proxmox)
	h.expectRow(h.cluster(), "blocked", `add "access" to push.allow`, `add "storage" to push.allow`)
	h.expectRow(h.device("pve1"), "blocked", `add "node-network" to push.allow`, `add "node" to push.allow`)
	h.expectRow(h.VM("fw"), "waiting", "for the pool shop/web")

	h.Configure(allowHosts)
	plan := h.Run("plan")
	expectText(h.Scene, "the plan", plan.Stdout, "storage nas", "token ops@pve!ci", "interface bond0", "for the storage nas")
	result := h.Run("sync", "--once")
	if result.Code != 0 {
		t.Fatalf("exit %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	t.Log(plan.Stdout, result.Stdout)
	toNetBox := ""
	for _, write := range h.Wire.Writes(model.NetBox) {
		toNetBox += write.Body
	}
	h.expectEverything()
	expectHealthy(h.Scene, h.Quiet())
	h.port("pve1", "vmbr2").Expect("description", "Guests")
	h.Address("198.51.100.1").Expect("assigned_object.name", "vmbr2")

	file := filepath.Join(h.Dir, "tokens", "lab", "ops@pve!ci")
	token, err := os.ReadFile(file)
	h.Must(err)
	info, err := os.Stat(file)
	h.Must(err)
	expect(h.Scene, "the file's mode", info.Mode().Perm(), 0o600)
	_, secret, _ := strings.Cut(strings.TrimSpace(string(token)), "=")
	expect(h.Scene, "a secret shown", strings.Contains(toNetBox+result.Stdout+result.Stderr, secret), false)
	expect(h.Scene, "a password shown", strings.Contains(plan.Stdout+result.Stdout+result.Stderr+string(h.cluster().JSON), "MARKER"), false)
	expect(h.Scene, "a login with the saved token", h.logsIn(strings.TrimSpace(string(token))), true)

	h.expectImage(h.volumes("nas:iso/fw.iso")[0].Data, "config-2", "/openstack/latest/user_data", "/openstack/latest/meta_data.json")
}

func (h hosts) logsIn(token string) bool {
	req, err := http.NewRequest(http.MethodGet, h.PVE.URL()+"/api2/json/version", nil)
	h.Must(err)
	req.Header.Set("Authorization", "PVEAPIToken="+token)
	resp, err := h.PVE.Client().Do(req)
	h.Must(err)
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// expectImage has a reader that is not pvebox's list an ISO.
func (h hosts) expectImage(image []byte, label string, files ...string) {
	h.T.Helper()
	if _, err := exec.LookPath("isoinfo"); err != nil {
		h.T.Log("isoinfo is not installed, so the config drive is not read")
		return
	}
	file := filepath.Join(h.Dir, "drive.iso")
	h.Must(os.WriteFile(file, image, 0o600))
	about, err := exec.Command("isoinfo", "-d", "-i", file).Output()
	h.Must(err)
	listing, err := exec.Command("isoinfo", "-R", "-f", "-i", file).Output()
	h.Must(err)
	h.T.Logf("%s%s", about, listing)
	expectText(h.Scene, "isoinfo's output", string(about)+string(listing), append(files, "Volume id: "+label+"\n")...)
}

func TestABuildOfEverythingCanBeKilledAtAnyWrite(t *testing.T) {
	toProxmox := func(r scene.Request) bool { return r.IsWrite() && r.Side == model.Proxmox }
	// The guests' own requests follow these.
	const writes = 14
	for n := 1; n <= writes; n++ {
		for _, after := range []bool{false, true} {
			if !scene.IsLong() && (n%2 == 0) == after {
				continue
			}
			t.Run(fmt.Sprint(n, after), func(t *testing.T) {
				h := startHosts(t, scene.Options{StandIn: true})
				h.enterEverything()
				expect(h.Scene, "killed", h.Kill(n, after, toProxmox), true)
				h.Sync()
				h.expectEverything()
				// Only a token's secret cannot be had again, and then the row says so.
				_, err := os.Stat(filepath.Join(h.Dir, "tokens", "lab", "ops@pve!ci"))
				if err != nil {
					h.expectRow(h.cluster(), "failed", "the token was made, but its secret is not in")
				} else {
					expectHealthy(h.Scene, h.Quiet())
				}
			})
		}
	}
}
